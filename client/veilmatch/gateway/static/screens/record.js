// One subject's record, and what can be done with them.
import { go } from "../address.js";
import { call } from "../api.js";
import { forgetAttempt } from "../capture.js";
import { perform } from "../feedback.js";
import { legible, moment } from "../format.js";
import { h } from "../render.js";
import { may, newGallery, state } from "../state.js";
import { erase, mayReadRecords, recordOf, unlock } from "../subject-actions.js";
import { button, card, facts, loaded } from "../widgets.js";

/** Returns the open record. `reloadList` runs after an erasure. */
export function recordView(reloadList) {
  const { gallery } = state;
  const { subject } = gallery.record;
  const close = () => { gallery.record = null; };
  const reload = () => {
    if (gallery.record?.subject === subject) gallery.record = recordOf(subject);
  };
  const erased = () => {
    if (gallery.record?.subject === subject) close();
    reloadList();
  };
  const focused = { id: "record", key: subject, tabindex: -1, mounted: (card) => card.focus() };
  return card(focused, legible(subject), button("Close", close, { class: "plain" }),
    mayReadRecords()
      ? loaded(gallery.record, (record) => [summary(record), templates(record, reload)])
      : h("p", { class: "hint" }, "This token may erase a subject, but not read their record."),
    actions(gallery.record, reload, erased));
}

export function lockEnd(until) {
  return until ? `Until ${moment(until)}` : "Until an administrator unlocks them";
}

export function summary(record) {
  const { locked, locked_until, failures_in_a_row, failures_today } = record;
  return facts(
    ["Enrolled", moment(record.enrolled_at)],
    ["Templates", record.templates.length],
    ["Last match", record.last_match_at ? moment(record.last_match_at) : "Never"],
    ["Lock", locked ? h("b", { class: "error" }, lockEnd(locked_until)) : "Not locked"],
    ["Failures", `${failures_in_a_row} in a row, ${failures_today} within a day`],
    record.retained_until && ["Erased if unused by", moment(record.retained_until)],
  );
}

function templates({ subject, templates, template_times }, reload) {
  const row = (template_id, place) => h("li", { key: template_id },
    h("span", {}, moment(template_times[template_id]), " ", h("code", {}, template_id.slice(0, 8))),
    may("erase") && templates.length > 1 && button(
      "Erase",
      () => erase({ subject, template_id }, reload),
      { class: "plain danger", "aria-label": `Erase template ${place + 1}` },
    ));
  return [h("h3", {}, "Templates, oldest first"), h("ul", { class: "rows" }, templates.map(row))];
}

function actions({ subject, value: record }, reload, erased) {
  const canErase = may("erase") && (record || !mayReadRecords());
  return h("div", { class: "actions" },
    record && may("verify") && button("Verify", () => useOnFaces(subject, "verify")),
    record && may("enrol") && button("Add a face", () => useOnFaces(subject, "enrol")),
    record?.locked && may("administer") && button("Unlock", () => unlock(subject, reload)),
    may("audit") && button("Events", () => showEvents(subject)),
    may("audit") && button("Export", () => download(subject)),
    canErase && button("Erase subject", () => erase({ subject }, erased), { class: "danger" }));
}

function useOnFaces(subject, mode) {
  Object.assign(state.gallery.form, { mode, typed: subject, picked: subject });
  forgetAttempt();
  go({ screen: "faces" });
}

function showEvents(subject) {
  state.gallery.filter = { ...newGallery().filter, subject };
  go({ screen: "audit" });
}

function download(subject) {
  const query = { gallery: state.gallery.name, subject };
  return perform(`Exporting ${legible(subject)}`, async () => {
    const held = JSON.stringify(await call("GET", "subject/export", { query }), null, 2);
    const href = URL.createObjectURL(new Blob([held], { type: "application/json" }));
    Object.assign(document.createElement("a"), { href, download: "subject.json" }).click();
    URL.revokeObjectURL(href);
    const detail = `Your downloads have all that this gallery holds on ${legible(subject)}.`;
    return { tone: "good", title: "Exported", detail };
  });
}
