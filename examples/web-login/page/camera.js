/** Watches the camera, and guides the person until it shows their face well. */

import { InvalidPhoto } from "veilmatch/photos";
import { Refusal } from "./api.js";

const PATIENCE_MS = 60_000; // A challenge lasts two minutes.
const PAUSE_MS = 300; // Between two looks, so that the advice can be read and the page responds.

// By the error's name, or by the fault of a PoorPhoto.
const ADVICE = {
  NoFace: "Look at the camera, with light on your face.",
  SeveralFaces: "One person at a time, please.",
  FaceTooSmall: "Come closer.",
  dark: "Too dark. Turn towards a light.",
  "washed-out": "Too bright. Step out of direct light.",
  harsh: "The light is too harsh. Find a more even one.",
  grainy: "The picture is grainy. Find more light.",
  covered: "Uncover your nose and mouth.",
  "eyes-hidden": "Show your eyes, and hold still.",
  blurred: "Come closer, and hold still.",
  coarse: "Come closer, and show your whole face.",
  glare: "There is glare on your eyes. Turn a little.",
  unclear: "Look straight at the camera.",
};

/**
 * Returns the embedding of a good frame, and the time at which the frame was taken.
 * The camera is on only until then.
 */
export async function readFace(model, video, advise, signal) {
  const stream = await openCamera();
  try {
    video.srcObject = stream;
    await video.play();
    const deadline = performance.now() + PATIENCE_MS;
    let wasGood = false;
    while (performance.now() < deadline) {
      signal.throwIfAborted();
      const takenAt = performance.now();
      try {
        const embedding = await model.embed(video, { quick: true });
        // The second good frame in a row is used: by then the person and the exposure have settled.
        if (wasGood) return { embedding, takenAt };
        wasGood = true;
        advise("Hold still.");
      } catch (error) {
        if (!(error instanceof InvalidPhoto)) throw error;
        wasGood = false;
        advise(ADVICE[error.fault ?? error.name] ?? "Waiting for the camera.");
      }
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
    throw new Refusal("The camera did not see your face clearly. Nothing of it was sent.");
  } finally {
    for (const track of stream.getTracks()) track.stop();
    video.srcObject = null;
  }
}

async function openCamera() {
  try {
    return await navigator.mediaDevices.getUserMedia({
      video: { facingMode: "user", width: 640, height: 480 },
    });
  } catch (error) {
    throw new Refusal(
      error.name === "NotAllowedError"
        ? "This page may not use the camera. Allow it in your browser, and try again."
        : "No camera is available. Connect one, or close the program that uses it.",
    );
  }
}
