import { checkChallenge, seal } from "veilmatch";
import { FaceModel } from "veilmatch/photos";
import { Refusal } from "./api.js";
import { readFace } from "./camera.js";
import { clearReceipt, send } from "./receipt.js";

// These are written into the code when it is built. Fetched later, they would prove nothing.
const AUTHORITY = import.meta.env.VITE_AUTHORITY;
const GALLERY = import.meta.env.VITE_GALLERY;
const MODEL = import.meta.env.VITE_MODEL;

const $ = (selector) => document.querySelector(selector);
let loadingModel;

/** Signs up, if the action is "enrol", or else signs in. */
async function run(action, name, signal) {
  show("loading", "Loading the face model. It is kept for next time.");
  const model = await loadModel();

  show("busy", "Starting the camera.");
  const { challenge } = await send("challenge", { action, name });
  const expected = { action, authority: AUTHORITY, gallery: GALLERY };
  await checkChallenge(challenge, expected); // Nobody poses for a challenge that would be refused.
  const advise = (advice) => show("camera", advice);
  const { embedding, takenAt } = await readFace(model, $("video"), advise, signal);

  show("busy", "Checking.");
  const sealingAt = performance.now();
  const answer = await seal(challenge, embedding, { ...expected, model: model.pin });
  performance.measure("seal", { start: sealingAt });
  signal.throwIfAborted();

  if (action === "enrol") {
    await send("sign-up", { answer });
    show("done", "Your account is ready. Now sign in.");
  } else {
    const { token } = await send("sign-in", { answer });
    performance.measure("frame to decision", { start: takenAt });
    await send("session", { token });
    show("signed-in", "It is you. You are signed in.");
  }
}

function loadModel() {
  loadingModel ??= FaceModel.load({
    model: MODEL,
    recogniser: "/models/recogniser.onnx",
    detector: "/models/detector.onnx",
    onProgress({ loaded, total }) {
      if (total) $("progress").value = loaded / total;
    },
  }).catch((cause) => {
    loadingModel = undefined; // The next attempt tries again.
    throw new Refusal("The face model could not be loaded. Please try again.", { cause });
  });
  return loadingModel;
}

/** The style sheet shows and hides the page's parts by its state. */
function show(state, words) {
  $("#login").dataset.state = state;
  if ($("#status").textContent !== words) $("#status").textContent = words;
}

// The download begins while the name is typed. A failure is reported when the model is needed.
$("#name").addEventListener("focus", () => loadModel().catch(() => {}), { once: true });

$("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const cancelling = new AbortController();
  $("#cancel").onclick = () => cancelling.abort();
  clearReceipt();
  try {
    await run(event.submitter.value, $("#name").value, cancelling.signal);
  } catch (error) {
    if (error === cancelling.signal.reason)
      show("ready", "Cancelled. Nothing of your face was sent.");
    else if (error instanceof Refusal) show("refused", error.message);
    else show("refused", "Something went wrong. Please reload the page.");
    if (error.name !== "AbortError") console.warn(error);
  }
  $($("#login").dataset.state === "signed-in" ? "#onward" : "form .primary").focus();
});

if (location.hash === "#erased") {
  show("done", "Your account and the description of your face are erased.");
  history.replaceState(null, "", "/");
}
