// What several screens do with a subject: open their record, unlock them, erase them.
import { go } from "./address.js";
import { call, loading } from "./api.js";
import { confirmed, perform } from "./feedback.js";
import { counted, legible } from "./format.js";
import { purgeNote } from "./messages.js";
import { may, state } from "./state.js";
import { button } from "./widgets.js";

export const mayReadRecords = () => may("enrol", "audit");

/** Starts to read a subject's record. A token that may only erase gets one with just the id. */
export function recordOf(subject) {
  if (!mayReadRecords()) return { subject };
  return loading("subject", { gallery: state.gallery.name, subject }, { subject });
}

/** Returns the subject's id, as a button that opens their record if the token may read it. */
export function subjectLink(subject) {
  if (!mayReadRecords()) return legible(subject);
  const open = () => {
    state.gallery.record = { subject }; // The screen reads it.
    go({ screen: "subjects" });
  };
  return button(legible(subject), open, { class: "plain name" });
}

/** Unlocks the subject. `reload` runs afterwards, also if the outcome is not known. */
export function unlock(subject, reload) {
  const query = { gallery: state.gallery.name, subject };
  return perform(`Unlocking ${legible(subject)}`, async () => {
    await call("POST", "unlock", { query }).finally(whileChosen(reload));
    const record = await call("GET", "subject", { query });
    const name = `${legible(subject)} in ${legible(query.gallery)}`;
    if (record.locked) {
      const detail = `${name} is at the day's limit of failures, which only time lifts.`;
      return { tone: "warning", title: "Still locked", detail };
    }
    return { tone: "good", title: "Unlocked", detail: `${name} can be verified again.` };
  });
}

/** Asks, and then erases the subject or one template. `erased` runs if that was done. */
export async function erase({ subject, template_id }, erased) {
  const query = { gallery: state.gallery.name, subject, template_id };
  const what = `${template_id ? "a template of " : ""}${legible(subject)}`;
  const where = `the gallery ${legible(query.gallery)}`;
  const afterwards = whileChosen(erased);
  const isWanted = await confirmed({
    title: `Erase ${what} from ${where}?`,
    detail: "This cannot be undone, and no backup brings it back.",
    yes: "Erase for good",
  });
  if (!isWanted) return;
  await perform(`Erasing ${what}`, async () => {
    const erasure = await call("DELETE", "subject", { query });
    afterwards();
    const templates = counted(erasure.templates, "template");
    return {
      tone: erasure.purged ? "good" : "warning",
      title: erasure.purged ? "Erased" : "Erased, purge pending",
      detail: `${templates} of ${legible(subject)} in ${where} can no longer match. ` +
        purgeNote(erasure),
    };
  });
}

/** Returns a function that runs the action only if the present gallery is still the chosen one. */
function whileChosen(action) {
  const { gallery } = state;
  return () => gallery === state.gallery && action();
}
