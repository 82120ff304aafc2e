// What the three actions on a face are called, and what their replies mean.
import { counted, legible } from "./format.js";
import { explained, purgeNote } from "./messages.js";

export const MODES = {
  enrol: { verb: "Enrol", doing: "Enrolling", hint: "Store an encrypted template of this face." },
  verify: { verb: "Verify", doing: "Verifying", hint: "Is this the person they claim to be?" },
  identify: { verb: "Identify", doing: "Searching", hint: "Search the gallery for this face." },
};

const outcome = (tone, title, detail) => ({ tone, title, detail });
const listed = (subjects) => subjects.map(legible).join(", ");

/** Returns the tone, title and detail of an attempt. */
export function outcomeOf({ mode, fields, isPending, isInDoubt, reply, failure }) {
  if (isPending) return outcome("busy", `${MODES[mode].doing}…`, "");
  if (isInDoubt) {
    const advice = "Press “Enrol” again: the face is stored only once.";
    return outcome("warning", "Not confirmed", `${explained(failure)} ${advice}`);
  }
  const subject = legible(fields?.subject ?? "");
  if (mode === "enrol") return reply ? enrolled(reply, subject) : notEnrolled(failure, subject);
  if (failure) return outcome("warning", "No decision", explained(failure));
  if (mode === "verify") {
    return reply.match
      ? outcome("good", "Match", `This is ${subject}.`)
      : outcome("bad", "No match", `This face was not accepted as ${subject}.`);
  }
  if (!reply.subjects.length) return outcome("bad", "Nobody found", "No subject has this face.");
  const order = reply.subjects.length > 1 ? "Best first: " : "This is ";
  return outcome("good", "Found", `${order}${listed(reply.subjects)}.`);
}

function enrolled({ erased, replaced }, subject) {
  if (erased) {
    const detail = "It was stored earlier, and erased since. Press “Enrol” to store it anew.";
    return outcome("warning", "Not enrolled", detail);
  }
  const stored = `A template of ${subject} is stored.`;
  if (!replaced) return outcome("good", "Enrolled", stored);
  const erasure = `It replaces ${counted(replaced.templates, "template")}. ${purgeNote(replaced)}`;
  return outcome(replaced.purged ? "good" : "warning", "Enrolled", `${stored} ${erasure}`);
}

function notEnrolled(failure, subject) {
  switch (failure.name) {
    case "NoMatch":
      return outcome("bad", "Not enrolled", `This face does not match ${subject}.`);
    case "DuplicateFace": {
      const others = listed(failure.reply.subjects) || "another subject";
      return outcome("bad", "Not enrolled", `This face is already enrolled as ${others}.`);
    }
    case "UnknownSubject": {
      const detail = `There is no ${subject} yet. Untick “Replace earlier templates” to add them.`;
      return outcome("warning", "Not enrolled", detail);
    }
    default:
      return outcome("warning", "Not enrolled", explained(failure));
  }
}
