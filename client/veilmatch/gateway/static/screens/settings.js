// The screen that shows a gallery's settings, and changes or deletes the gallery.
import { go } from "../address.js";
import { call, loading } from "../api.js";
import { confirmed, perform } from "../feedback.js";
import { counted, legible, size } from "../format.js";
import { reloadGalleries } from "../galleries.js";
import { h } from "../render.js";
import { isSearchable, may, state } from "../state.js";
import { button, card, facts, loaded } from "../widgets.js";
import { fieldsOf, settingsIn } from "./setting-fields.js";

const RATE_OF = { threshold: "fmr", identify_threshold: "fpir" };

export const settingsScreen = {
  id: "settings",
  title: "Settings",
  isOffered: () => true,
  load: () => { state.gallery.details = loading("gallery", { gallery: state.gallery.name }); },
  read: () => state.gallery.details,
  view: () => loaded(state.gallery.details, (details) =>
    h("div", { class: "split" }, inEffect(details), may("administer") && changeForm(details))),
};

function inEffect(details) {
  const { subjects, templates, stored_bytes, max_failures, retry_delay, retain_days } = details;
  return card({ id: "in-effect" }, "In effect", null,
    facts(
      ["Verify threshold", threshold(details, "threshold")],
      ["Search threshold", threshold(details, "identify_threshold")],
      ["Failed verifications", max_failures
        ? `A delay of ${counted(retry_delay, "second")} after ${max_failures} in a row, and a ` +
          `lock after ${details.lock_after}`
        : "No limits"],
      ["Unused subjects", retain_days ? `Erased after ${counted(retain_days, "day")}` : "Kept"],
      ["One face, one subject", details.unique ? "Yes" : "Only if an enrolment asks"],
      ["Scores", details.hide_scores ? "Hidden" : "Seen by the authentication server"],
      ["Face model", details.model?.split("/")[0] ?? "Not set"],
      ["Embeddings", counted(details.dim, "value")],
      ["Encryption", `${details.scheme.toUpperCase()}, with ${details.security}-bit security`],
      subjects !== null && ["Subjects", counted(subjects, "subject")],
      subjects !== null && ["Stored", `${counted(templates, "template")}, ${size(stored_bytes)}`],
    ),
    h("p", { class: "hint" },
      "A threshold is how alike two faces must be, as a cosine up to 1. A higher one lets fewer " +
      "strangers pass, and turns more of the right people away."),
    may("administer") && h("div", { class: "actions" },
      button("Delete gallery", () => remove(details), { class: "danger" })));
}

function threshold(details, name) {
  const [asked, rate] = [details[name], details[RATE_OF[name]]];
  const cosine = details[`${name}_in_effect`];
  if (cosine === null) return isSearchable(details) ? "From the calibration" : "Search is off";
  if (asked === null) return `${cosine}, from the calibration at a rate of ${rate}`;
  return cosine > asked + 1e-4 ? `${cosine}, a floor above the setting of ${asked}` : cosine;
}

function changeForm(details) {
  const { gallery } = state;
  const fields = fieldsOf("setting", gallery.edits, details);
  const isCalibrated = details.calibrated || Boolean(gallery.edits.calibration);
  const thresholdField = (name) => fields.number(name, thresholdHint(details, name, isCalibrated));
  const rateField = (name, hint) =>
    details.calibrated && fields.text(name) === "" && fields.number(RATE_OF[name], hint);
  return card({ id: "change" }, "Change", null,
    h("form", { class: "stack", onsubmit: () => save(gallery, details) },
      h("div", { class: "fields" },
        thresholdField("threshold"),
        thresholdField("identify_threshold"),
        rateField("threshold", "A stranger's chance of passing a verification."),
        rateField("identify_threshold", "A stranger's chance of any hit in a search."),
        fields.number("max_failures", "Blank: no limits on failures."),
        fields.number("retry_delay", "The wait before each further attempt."),
        fields.number("lock_after", "Then only “Unlock” lets them try again."),
        fields.number("retain_days", "Since a match or an enrolment. Blank: for ever.")),
      fields.calibration("Blank: it stays as it is. A new one takes over from both thresholds."),
      fields.switch("unique"),
      fields.switch("hide_scores"),
      details.templates > 0 && h("p", { class: "hint" },
        "This gallery holds templates, so only whoever runs the database server can weaken it."),
      h("div", { class: "pair" },
        button("Undo edits", () => { gallery.edits = {}; }),
        h("button", { class: "primary" }, "Save"))));
}

function thresholdHint(details, name, isCalibrated) {
  const floor = details[`${name}_floor`];
  const lowest = details.templates > 0 && floor !== null ? ` The lowest allowed is ${floor}.` : "";
  if (isCalibrated) return `Blank: the calibration sets it.${lowest}`;
  return details[name] === null ? "Blank: search is off." : `Blank: it stays as it is.${lowest}`;
}

/** Returns the changes to send. A threshold is either a cosine or a calibration's rate. */
async function changesIn(edits, details) {
  const changes = await settingsIn(edits);
  for (const [name, rate] of Object.entries(RATE_OF)) {
    if (changes[name] === null) delete changes[name];
    else if (name in changes || details[name] !== null) delete changes[rate];
  }
  return changes;
}

function save(gallery, details) {
  const query = { gallery: gallery.name };
  return perform(`Changing ${legible(gallery.name)}`, async () => {
    const changes = await changesIn(gallery.edits, details);
    if (!Object.keys(changes).length) {
      gallery.edits = {};
      return { tone: "warning", title: "Nothing to save", detail: "No setting was changed." };
    }
    if (changes.retain_days) {
      const { retain_days } = changes;
      const { subjects } = await call("GET", "retention", { query: { ...query, retain_days } });
      changes.erase_overdue = subjects > 0;
      if (subjects > 0 && !(await mayEraseOverdue(gallery.name, subjects))) return null;
    }
    gallery.details = { value: await call("PATCH", "gallery", { query, body: changes }) };
    gallery.edits = {};
    reloadGalleries();
    return { tone: "good", title: "Saved", detail: `${legible(gallery.name)} is changed.` };
  });
}

function mayEraseOverdue(name, count) {
  return confirmed({
    title: `Erase ${counted(count, "subject")} from the gallery ${legible(name)} now?`,
    detail: "They have been unused for longer than that. This cannot be undone.",
    yes: "Save and erase",
  });
}

async function remove({ name, subjects }) {
  const isWanted = await confirmed({
    title: `Delete the gallery ${legible(name)}?`,
    detail: `That erases all its subjects (${counted(subjects, "subject")} when this screen was ` +
      "loaded). It cannot be undone, and no backup brings them back.",
    yes: "Delete for good",
  });
  if (!isWanted) return;
  await perform(`Deleting ${legible(name)}`, async () => {
    await call("DELETE", "gallery", { query: { gallery: name } });
    if (state.gallery.name === name) go({ gallery: null, screen: null }, { replace: true });
    await reloadGalleries();
    return { tone: "good", title: "Deleted", detail: `The gallery ${legible(name)} is gone.` };
  });
}
