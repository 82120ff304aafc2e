/** Lists each thing that the login sends, in plain words and exactly as it was sent. */

import { call } from "./api.js";

const SEALED = ["A sealed description of your face", "It holds no picture, and works only once."];
const MEANINGS = {
  challenge: ["Your name", "And whether you are signing up or signing in."],
  "sign-up": SEALED,
  "sign-in": SEALED,
  session: [
    "The proof that you matched",
    "The face servers signed it. It says nothing of your looks.",
  ],
};

export function clearReceipt() {
  document.querySelector("#sent").replaceChildren();
}

/** Posts to the backend, and shows the person what went. */
export function send(path, body) {
  const [what, explanation] = MEANINGS[path];
  const text = JSON.stringify(body);
  const item = document.querySelector("#sent-item").content.cloneNode(true);
  item.querySelector("strong").textContent = what;
  item.querySelector("p").textContent = explanation;
  item.querySelector("summary").textContent = `See the ${text.length.toLocaleString()} bytes`;
  item.querySelector("pre").textContent = text;
  document.querySelector("#sent").append(item);
  document.querySelector("#nothing-sent").hidden = true;
  return call("POST", path, body);
}
