// A gallery's settings as the fields of a form, for a new gallery and for a change.
//
// `edits` holds only what was typed, so only that is sent. `gallery` has the present values.
import { Failure, jsonIn } from "../api.js";
import { h } from "../render.js";
import { checkbox, input, labelled } from "../widgets.js";

const COSINE = { min: -1, max: 1, step: "any" };
const RATE = { min: 0, max: 0.5, step: "any", required: true };
const COUNT = { min: 1, max: 1e9, step: 1 };
const NUMBERS = {
  threshold: ["Verify threshold", COSINE],
  identify_threshold: ["Search threshold", COSINE],
  fmr: ["False match rate", RATE],
  fpir: ["False hit rate", RATE],
  dim: ["Values in an embedding", COUNT],
  max_failures: ["Failures before a delay", COUNT],
  retry_delay: ["Delay, in seconds", { min: 0, max: 86400, step: "any", required: true }],
  lock_after: ["Failures before a lock", { ...COUNT, required: true }],
  retain_days: ["Days to keep an unused subject", { min: 0, max: 36500, step: "any" }],
};
const SWITCHES = {
  unique: ["One face, one subject", "Refuse to enrol a face that another subject has."],
  hide_scores: ["Hide scores", "Keep scores and decisions from the authentication server."],
};

/** Returns the functions that make a form's fields. Their ids start with `prefix`. */
export function fieldsOf(prefix, edits, gallery) {
  const editing = (name) => (value) => { edits[name] = value; };
  const text = (name) => edits[name] ?? String(gallery[name] ?? "");
  return {
    text,
    number(name, hint) {
      const [label, limits] = NUMBERS[name];
      const properties = { type: "number", ...limits };
      const control = input(`${prefix}-${name}`, text(name), editing(name), properties);
      return labelled(label, control, hint);
    },
    switch(name) {
      const [label, hint] = SWITCHES[name];
      const isOn = edits[name] ?? gallery[name];
      return labelled(label, checkbox(`${prefix}-${name}`, isOn, editing(name)), hint);
    },
    calibration(hint) {
      const onchange = ({ target }) => editing("calibration")(target.files[0]);
      const properties = { key: edits, id: `${prefix}-calibration`, type: "file", accept: ".json" };
      return labelled("Calibration", h("input", { ...properties, onchange }), hint);
    },
  };
}

/** Returns the edited settings as the API takes them, with null for a field that was emptied. */
export async function settingsIn(edits) {
  const settings = {};
  for (const [name, value] of Object.entries(edits)) {
    if (name in NUMBERS) settings[name] = value === "" ? null : Number(value);
    if (name in SWITCHES) settings[name] = value;
  }
  if (edits.calibration) {
    const calibration = await jsonIn(edits.calibration);
    if (calibration?.constructor !== Object) throw new Failure("NotACalibration");
    settings.calibration = calibration;
  }
  return settings;
}
