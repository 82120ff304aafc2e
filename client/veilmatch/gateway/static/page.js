// Signing in, and the three calls that carry a face.
import { call, token } from "./api.js";
import * as capture from "./capture.js";
import { $, announce, handler } from "./dom.js";
import * as galleries from "./galleries.js";
import * as trace from "./trace.js";

const MODES = {
  enrol: {
    verb: "Enrol",
    hint: "Store an encrypted template of this face.",
    outcome: (_, subject) => ["good", "Enrolled", `A template of ${subject} is stored.`],
  },
  verify: {
    verb: "Verify",
    hint: "Is this the person they claim to be?",
    outcome: ({ match }, subject) => match
      ? ["good", "Match", `This is ${subject}.`]
      : ["bad", "No match", `This face was not accepted as ${subject}.`],
  },
  identify: {
    verb: "Identify",
    hint: "Search the whole gallery for this face.",
    outcome: ({ subjects }) => subjects.length
      ? ["good", "Found", subjects.join("\n")]
      : ["bad", "Nobody found", "No subject is above the threshold."],
  },
};
const modes = $("#face").elements.mode;

function showMode() {
  const { verb, hint } = MODES[modes.value];
  $("#go").textContent = verb;
  $("#hint").textContent = hint;
  $("#subject-field").className = ($("#subject").disabled = modes.value === "identify") ? "off" : "";
  announce("", "");
}

function offerModes() {
  for (const radio of modes) radio.disabled = !galleries.may(radio.value);
  const allowed = [...modes].filter((radio) => !radio.disabled);
  if (allowed.length && !allowed.some((radio) => radio.checked)) allowed[0].checked = true;
  showMode();
}

async function submit() {
  const gallery = galleries.chosen(), mode = modes.value, subject = $("#subject").value;
  if ($("#go").ariaDisabled) return;
  if (!gallery) throw new Error("Make a gallery first.");
  $("#go").ariaDisabled = "true"; // Unlike `disabled`, it keeps the keyboard's focus.
  announce("", "Working…");
  try {
    const body = await capture.bodyWith({ gallery: gallery.name, ...mode !== "identify" && { subject } });
    const reply = await call("POST", mode, { body });
    const [tone, title, detail] = MODES[mode].outcome(reply, subject);
    announce(tone, title, detail);
    trace.record({
      mode,
      label: `${new Date().toLocaleTimeString()} · ${MODES[mode].verb} · ${title}`,
      photo: body instanceof FormData,
      hideScores: gallery.hide_scores,
      trace: reply.trace,
    });
  } finally {
    $("#go").ariaDisabled = null;
  }
  $("#result").scrollIntoView({ block: "nearest" });
  if (mode === "enrol") await handler(galleries.listSubjects, $("#count"))();
}

function showSignedIn(signedIn) {
  $("#sign-in").hidden = signedIn;
  $("#desk").hidden = $("#sign-out").hidden = !signedIn;
  if (!signedIn) $("#token").focus();
}

async function enter() {
  const session = await call("GET", "session");
  showSignedIn(true);
  await handler(() => galleries.open(session))();
}

function leave(reason = "") {
  token.forget();
  capture.clear();
  trace.clear();
  for (const list of ["#subjects", "#gallery", "#facts"]) $(list).replaceChildren();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  $("#subject").value = "";
  $("#sign-in .error").textContent = reason;
  showSignedIn(false);
}

$("#sign-in").onsubmit = handler(async () => {
  token.set($("#token").value.trim());
  $("#token").value = "";
  await enter();
  $("#face [name=mode]:checked").focus();
}, $("#sign-in .error"));
$("#sign-out").onclick = () => leave();
$("#subject").oninput = () => announce("", "");
$("#face").onsubmit = handler(submit);
for (const radio of modes) radio.onchange = showMode;
addEventListener("gallerychosen", offerModes);
addEventListener("signedout", ({ detail }) => leave(detail));

showMode();
if (token.get()) enter().catch((error) => leave(error.message));
else showSignedIn(false);
