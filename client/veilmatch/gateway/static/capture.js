// Where a face comes from: the camera, a photo, or an embedding in a JSON file.
import { $, announce, handler } from "./dom.js";

const video = $("#video"), preview = $("#preview");
let file = null;

function show(state, caption) {
  $("#viewer").className = state;
  video.hidden = state !== "camera";
  preview.hidden = state !== "photo";
  $("#caption").textContent = caption;
  $("#camera").textContent = state === "camera" ? "Stop camera" : "Start camera";
}

export function clear() {
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = file = null;
  URL.revokeObjectURL(preview.src);
  preview.removeAttribute("src");
  show("", "Start the camera, or drop a photo here");
  announce("", ""); // An outcome must not stand beside another face.
}

async function toggleCamera() {
  if (video.srcObject) return clear();
  const wanted = { video: { facingMode: "user", width: { ideal: 1280 } } };
  const stream = await navigator.mediaDevices.getUserMedia(wanted).catch((error) => {
    throw new Error(`The camera did not start (${error.message}). Choose a file instead.`);
  });
  clear();
  video.srcObject = stream;
  await video.play();
  show("camera", "Look at the camera");
}

const isEmbedding = () => file?.name.toLowerCase().endsWith(".json");

function choose(chosen) {
  if (!chosen) return;
  clear();
  file = chosen;
  show("", file.name);
  if (!isEmbedding()) preview.src = URL.createObjectURL(file);
}

function frame() {
  const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
  canvas.getContext("2d").drawImage(video, 0, 0);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 });
}

/** A request's body: these fields and the present face. */
export async function bodyWith(fields) {
  if (isEmbedding()) return { ...fields, embedding: JSON.parse(await file.text()) };
  if (!file && video.hidden) throw new Error("Start the camera or choose a file first.");
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.set(name, value);
  form.set("photo", file ?? await frame(), "photo");
  return form;
}

// A photo that the browser cannot draw, such as HEIC, is shown by name and sent all the same.
preview.onload = () => show("photo", file.name);
$("#camera").onclick = handler(toggleCamera);
$("#upload").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => {
  choose(target.files[0]);
  target.value = "";
};
$("#viewer").ondragover = (event) => event.preventDefault();
$("#viewer").ondrop = (event) => {
  event.preventDefault();
  choose(event.dataTransfer.files[0]);
};
clear();
