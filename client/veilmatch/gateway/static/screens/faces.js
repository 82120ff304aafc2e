// The screen for enrolling, verifying and identifying.
import { effectiveForm, isSpent, offeredModes, submit } from "../attempts.js";
import { chooseFile, forgetAttempt, startCamera, stopCamera } from "../capture.js";
import { MODES } from "../outcomes.js";
import { h } from "../render.js";
import { chosenGallery, isSearchable, may, state } from "../state.js";
import { button, checkbox, input, labelled, singleClick } from "../widgets.js";
import { partiesView } from "./parties.js";
import { viewer } from "./viewer.js";

const FILE_TYPES = "image/*,.heic,.heif,.json";

export const facesScreen = {
  id: "faces",
  title: "Faces",
  isOffered: () => offeredModes().length > 0,
  view: () => [
    h("form", { id: "face", class: "card", "aria-label": "Faces", onsubmit: submit },
      viewer(), controls()),
    partiesView(),
  ],
};

/** Returns a handler that changes one field of the form. */
function editing(name) {
  return (value) => {
    state.gallery.form[name] = value;
    forgetAttempt();
  };
}

function controls() {
  const form = effectiveForm();
  const subject = input("subject", state.gallery.form.typed, editing("typed"), {
    required: true,
    pattern: ".*\\S.*",
  });
  return h("div", { class: "stack" },
    modeTabs(form.mode),
    h("p", { class: "hint" }, MODES[form.mode].hint),
    sources(),
    form.mode !== "identify" && labelled("Subject", subject),
    form.mode === "enrol" && enrolmentOptions(form),
    button(MODES[form.mode].verb, singleClick(), {
      id: "go",
      type: "submit",
      class: "primary",
      "aria-disabled": isSpent(state.gallery.attempt), // Unlike `disabled`, it keeps the focus.
    }),
    !state.session.liveness && h("p", { class: "hint" },
      "This gateway has no liveness check, so a picture of a face passes for the face."));
}

function modeTabs(chosen) {
  const tab = (mode) => h("label", { key: mode },
    h("input", {
      type: "radio",
      name: "mode",
      checked: mode === chosen,
      oninput: () => editing("mode")(mode),
    }),
    h("span", {}, MODES[mode].verb));
  return h("div", { class: "tabs", role: "radiogroup", "aria-label": "Action" },
    offeredModes().map(tab));
}

function sources() {
  const onchange = ({ target }) => {
    chooseFile(target.files[0]);
    target.value = "";
  };
  return h("div", { class: "pair" },
    cameraButton(),
    button("Choose a file", ({ target }) => target.nextSibling.click(), { id: "upload" }),
    h("input", { id: "file", type: "file", accept: FILE_TYPES, hidden: true, onchange }));
}

function cameraButton() {
  if (!state.camera) return button("Start camera", startCamera);
  return button("Stop camera", () => {
    stopCamera();
    forgetAttempt();
  });
}

function enrolmentOptions({ must_match, unique, replace }) {
  const canSearch = isSearchable(chosenGallery());
  const isForced = replace && !may("erase"); // Or anyone's templates could be erased.
  return h("fieldset", { class: "stack", "aria-label": "Conditions" },
    labelled("Must match the subject",
      checkbox("must-match", must_match, editing("mustMatch"), { disabled: isForced }),
      "If they are enrolled, check that it is their face."),
    labelled("Must be nobody else's face",
      checkbox("unique", unique, editing("unique"), { disabled: !canSearch }),
      canSearch ? "Refuse it if another subject has it." : "This gallery has no search threshold."),
    labelled("Replace earlier templates",
      checkbox("replace", replace, editing("replace")),
      "Erase the subject's others, for good."));
}
