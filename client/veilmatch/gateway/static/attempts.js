// Enrolling, verifying and identifying.
//
// An attempt holds its own face, fields and reply, so an outcome is never drawn without its face.
import { Failure, call } from "./api.js";
import { bodyWith, isEmbedding, presentFace } from "./capture.js";
import { confirmed, working } from "./feedback.js";
import { legible } from "./format.js";
import { MODES, outcomeOf } from "./outcomes.js";
import { chosenGallery, isSearchable, may, safeOptions, state } from "./state.js";

const HISTORY_LENGTH = 50;

export function offeredModes() {
  const canSearch = isSearchable(chosenGallery());
  return Object.keys(MODES).filter((mode) => may(mode) && (mode !== "identify" || canSearch));
}

/** Returns the form as it would be sent, within the token's roles and the gallery's settings. */
export function effectiveForm() {
  const { mode, typed, picked, mustMatch, unique, replace } = state.gallery.form;
  const modes = offeredModes();
  return {
    mode: modes.includes(mode) ? mode : modes[0],
    subject: typed === picked ? picked : typed.trim(), // An id from a record is taken as it is.
    must_match: mustMatch || (replace && !may("erase")),
    unique: unique ?? chosenGallery().unique,
    replace,
  };
}

/** Says whether a press must be ignored: the request is on its way, or would enrol twice. */
export function isSpent(attempt) {
  if (!attempt) return false;
  return attempt.isPending || (attempt.mode === "enrol" && attempt.reply?.erased === false);
}

export async function submit() {
  const { gallery } = state;
  const { attempt } = gallery;
  if (isSpent(attempt)) return;
  if (attempt?.isInDoubt) return send(attempt);
  const face = presentFace();
  if (!face) {
    gallery.attempt = { failure: new Failure("NoFaceGiven") };
    return;
  }
  const { mode, subject, ...options } = effectiveForm();
  const fields = {
    gallery: gallery.name,
    ...(mode !== "identify" && { subject }),
    ...(mode === "enrol" && options),
  };
  if (gallery.form.unique === null) delete fields.unique; // The server knows its present setting.
  await send({ mode, fields, face });
}

/** Sends a request, or again an enrolment that is *in doubt*: it may have been stored. */
async function send({ mode, fields, face, isInDoubt }) {
  const visit = state;
  const { gallery } = visit;
  const attempt = { mode, fields, face, isPending: true, settings: chosenGallery() };
  const key = mode === "enrol" ? keyFor(gallery, attempt) : null;
  Object.assign(gallery, { attempt, recalled: null });
  try {
    attempt.reply = await working(MODES[mode].doing, async () =>
      call("POST", mode, { body: await bodyWith(fields, face), key }));
  } catch (failure) {
    attempt.failure = failure;
  }
  const isUnanswered = attempt.failure?.isUncertain || (isInDoubt && attempt.failure?.retryAfter);
  attempt.isInDoubt = mode === "enrol" && Boolean(isUnanswered);
  Object.assign(attempt, { isPending: false, time: new Date() });
  if (gallery.unanswered?.key === key && !attempt.isInDoubt) gallery.unanswered = null;

  if (attempt === state.gallery.attempt) await conclude(gallery, attempt);
  else if (mode === "enrol") visit.notice = noticeOfEarlier(attempt); // It changed the gallery.
}

/** Returns a new idempotency key, or the same again for an enrolment that has had no answer. */
function keyFor(gallery, { fields, face }) {
  const request = JSON.stringify([fields, face.name, face.size]);
  if (gallery.unanswered?.request !== request) {
    gallery.unanswered = { request, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  }
  return gallery.unanswered.key;
}

async function conclude(gallery, attempt) {
  const { face, ...faceless } = attempt;
  const received = { ...faceless, wasEmbedding: isEmbedding(face) };
  attempt.received = received;
  gallery.history = [received, ...gallery.history].slice(0, HISTORY_LENGTH);
  if (attempt.mode === "enrol" && attempt.reply) Object.assign(gallery.form, safeOptions());
  if (attempt.failure?.name === "NoMatch") await offerToEnrolAnyway(attempt);
}

async function offerToEnrolAnyway({ mode, fields, face }) {
  if (fields.replace && !may("erase")) return;
  const subject = legible(fields.subject);
  const isWanted = await confirmed({
    title: `This face does not match ${subject}. Enrol it anyway?`,
    detail: `Whoever has this face could then pass as ${subject} in the gallery ` +
      `${legible(fields.gallery)}.${fields.replace ? " Their templates would be erased." : ""}`,
    yes: "Enrol anyway",
  });
  if (isWanted) await send({ mode, fields: { ...fields, must_match: false }, face });
}

function noticeOfEarlier(attempt) {
  const { tone, title, detail } = outcomeOf(attempt);
  const { subject, gallery } = attempt.fields;
  return {
    tone,
    title: `Earlier enrolment of ${legible(subject)} in ${legible(gallery)}: ${title}`,
    detail: attempt.isInDoubt ? "Their record shows whether it was stored." : detail,
  };
}
