// The dialog that creates a gallery.
import { go } from "../address.js";
import { call } from "../api.js";
import { working } from "../feedback.js";
import { reloadGalleries } from "../galleries.js";
import { explained } from "../messages.js";
import { h } from "../render.js";
import { state } from "../state.js";
import { button, dialog, input, labelled, select } from "../widgets.js";
import { fieldsOf, settingsIn } from "./setting-fields.js";

const DEFAULT_MODEL = "auraface";
const SCHEMES = [["ckks", "CKKS: real numbers"], ["bfv", "BFV: integers"], ["ntru", "NTRU: bits"]];

export const mayCreate = () => state.grants.some(({ role }) => role === "administer");

export function newGalleryButton(properties) {
  const open = () => { state.creation = { name: "", scheme: "ckks", edits: {} }; };
  return mayCreate() && button("New gallery", open, properties);
}

export function newGalleryDialog() {
  const close = () => { state.creation = null; };
  return dialog("create", "New gallery", close, state.creation && form(state.creation, close));
}

function form(creation, close) {
  const fields = fieldsOf("new", creation.edits, { unique: false });
  const editing = (name) => (value) => { creation[name] = value; };
  const mounted = (element) => element.scrollIntoView({ block: "nearest" });
  return h("form", { class: "stack", onsubmit: () => create(creation) },
    labelled("Name", input("new-name", creation.name, editing("name"), { required: true })),
    h("p", { class: "hint" },
      "For photos, the name is enough. Your own embeddings need a threshold or a calibration."),
    h("div", { class: "fields" },
      fields.number("threshold", "Blank: the calibration's, or else the face model's."),
      fields.number("identify_threshold", "Blank: likewise. If neither has one, search is off."),
      labelled("Scheme", select("new-scheme", creation.scheme, editing("scheme"), SCHEMES)),
      fields.number("dim", "Blank: the calibration's or the model's, or 512.")),
    fields.calibration("Blank: none. It sets thresholds from a sample of your own people."),
    fields.switch("unique"),
    creation.refusal && h("p", { class: "error", role: "alert", mounted }, creation.refusal),
    h("div", { class: "pair" },
      button("Cancel", close),
      h("button", { class: "primary", "aria-disabled": creation.isPending }, "Create")));
}

async function create(creation) {
  if (creation.isPending) return;
  const visit = state;
  Object.assign(creation, { isPending: true, refusal: null });
  try {
    const body = await bodyOf(creation, visit.session.model);
    const { name } = await working("Creating a gallery", () => call("POST", "galleries", { body }));
    await reloadGalleries();
    if (creation === state.creation) {
      state.creation = null;
      go({ gallery: name, screen: null });
    }
  } catch (failure) {
    creation.refusal = failure.message.startsWith("no threshold is safe")
      ? "This face model has no threshold of its own. Fill in “Verify threshold”."
      : explained(failure);
  }
  creation.isPending = false;
}

async function bodyOf({ name, scheme, edits }, gatewayModel) {
  const settings = await settingsIn(edits);
  const needsThresholds = (settings.threshold ?? null) === null && !settings.calibration;
  const model = gatewayModel ?? (needsThresholds ? DEFAULT_MODEL : null);
  return { name: name.trim(), scheme, model, ...settings };
}
