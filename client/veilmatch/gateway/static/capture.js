// Where a face comes from: the camera, a photo, or an embedding in a JSON file.
//
// A face is a File. A frame of the camera becomes one at the moment that it is sent.
import { Failure, jsonIn } from "./api.js";
import { changed, state } from "./state.js";

export const FRAME_NAME = "The frame that was sent";

/** Takes the outcome away, as must happen whenever the face or the question changes. */
export function forgetAttempt() {
  Object.assign(state.gallery, { attempt: null, recalled: null });
}

export function stopCamera() {
  stop(state.camera?.stream);
  state.camera = null;
}

function stop(stream) {
  for (const track of stream?.getTracks() ?? []) track.stop();
}

export async function startCamera() {
  const camera = { stream: null, video: null };
  Object.assign(state, { camera, file: null });
  forgetAttempt();
  try {
    const video = { facingMode: "user", width: { ideal: 1280 } };
    camera.stream = await navigator.mediaDevices.getUserMedia({ video });
  } catch {
    return giveUp(camera);
  }
  camera.stream.getVideoTracks()[0].onended = () => giveUp(camera);
  if (camera !== state.camera) stop(camera.stream); // It was stopped while it started.
}

function giveUp(camera) {
  if (camera !== state.camera) return;
  stopCamera();
  state.gallery.attempt ??= { failure: new Failure("NoCamera") };
  changed();
}

export function chooseFile(file) {
  if (!file) return;
  stopCamera();
  forgetAttempt();
  state.file = file;
}

/** Returns the chosen file, or what the camera sees now, or null. */
export function presentFace() {
  const video = state.camera?.video;
  if (!video?.videoWidth) return state.file;
  const canvas = document.createElement("canvas");
  Object.assign(canvas, { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  // Unlike `toBlob` this does not wait, so nothing comes between the press and its frame.
  const encoded = canvas.toDataURL("image/jpeg", 0.92).split(",")[1];
  const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  return new File([bytes], FRAME_NAME, { type: "image/jpeg" });
}

export function isEmbedding(face) {
  return face.name.toLowerCase().endsWith(".json");
}

/** Returns the body of a request with these fields and this face. */
export async function bodyWith(fields, face) {
  if (isEmbedding(face)) {
    const embedding = await jsonIn(face);
    if (!Array.isArray(embedding) || !embedding.every(Number.isFinite)) {
      throw new Failure("NotAnEmbedding");
    }
    return { ...fields, embedding };
  }
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.set(name, value);
  form.set("photo", face, "photo");
  return form;
}
