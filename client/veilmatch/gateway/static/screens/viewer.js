// The face with its outcome. While there is an attempt, its own face covers the camera.
import { FRAME_NAME, chooseFile, forgetAttempt, isEmbedding } from "../capture.js";
import { verdict } from "../feedback.js";
import { outcomeOf } from "../outcomes.js";
import { h } from "../render.js";
import { state } from "../state.js";
import { button } from "../widgets.js";

export function viewer() {
  const { camera, gallery: { attempt } } = state;
  const face = attempt?.face ?? state.file;
  const ondrop = (event) => {
    event.preventDefault();
    chooseFile(event.dataTransfer.files[0]);
  };
  return h("figure", { id: "viewer" },
    h("div", { class: "picture", ondragover: (event) => event.preventDefault(), ondrop },
      camera?.stream && liveVideo(camera, Boolean(face)),
      face ? still(face) : h("img", { class: "guide", src: "/static/guide.svg", alt: "" }),
      h("p", { id: "caption" }, face?.name ?? prompt(camera)),
      camera && face && button("Back to the camera", forgetAttempt)),
    h("div", { id: "result", role: "status" },
      attempt ? outcome(attempt) : h("p", { class: "hint" }, "The outcome appears here.")));
}

function prompt(camera) {
  if (!camera) return "Start the camera, or drop a photo here";
  return camera.isPlaying ? "Look at the camera" : "Starting the camera…";
}

function liveVideo(camera, isCovered) {
  return h("video", {
    key: camera,
    autoplay: true,
    playsinline: true,
    "aria-label": "Camera",
    "aria-hidden": isCovered,
    onplaying: () => { camera.isPlaying = true; },
    mounted: (video) => {
      camera.video = Object.assign(video, { muted: true, srcObject: camera.stream });
    },
  });
}

/** A photo that the browser cannot draw, such as HEIC, is shown by its name alone. */
function still(face) {
  const mounted = (image) => {
    image.src = URL.createObjectURL(face);
    image.onerror = () => { image.style.display = "none"; };
    image.decode().catch(() => {}).then(() => URL.revokeObjectURL(image.src));
  };
  return h("div", { key: face, class: face.name === FRAME_NAME ? "still mirrored" : "still" },
    isEmbedding(face) ? h("p", {}, "An embedding") : h("img", { alt: "The face", mounted }));
}

/** On a phone the button is below the face, so each outcome brings the face back into view. */
function outcome(attempt) {
  const mounted = (element) => element.closest("figure").scrollIntoView({ block: "nearest" });
  return h("div", { key: attempt.reply ?? attempt.failure ?? attempt, mounted },
    verdict(outcomeOf(attempt)));
}
