import { call } from "./api.js";

const $ = (selector) => document.querySelector(selector);
const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString([], { timeStyle: "short" });

async function leave(path, destination) {
  try {
    await call("DELETE", path);
    location.replace(destination);
  } catch (error) {
    $("#problem").textContent = error.message;
  }
}

$("#sign-out").addEventListener("click", () => leave("session", "/"));
$("#erase").addEventListener("click", () => $("dialog").showModal());
$("dialog").addEventListener("submit", ({ submitter }) => {
  if (submitter.value === "erase") leave("account", "/#erased");
});

try {
  const account = await call("GET", "account");
  $("#name").textContent = account.name;
  $("#subject").textContent = account.subject;
  $("#matched-at").textContent = clock(account.matched_at);
  $("#expires").textContent = clock(account.expires);
} catch (error) {
  $("#problem").textContent = error.message;
}
