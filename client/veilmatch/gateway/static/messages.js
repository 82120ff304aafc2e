// Failures and warnings in the words of this page. The servers' own words speak of commands.
import { counted, sentence } from "./format.js";

const ASK = "Ask whoever runs the servers.";
const COMMAND = /veilmatch [a-z]|--[a-z]|pip install|config\.toml/;
const SETTING_NAMES = {
  identify_threshold: "search threshold",
  max_failures: "number of failures before a delay",
  lock_after: "number of failures before a lock",
  retry_delay: "delay",
  retain_days: "number of days to keep a subject",
  fmr: "false match rate",
  fpir: "false hit rate",
};

function later({ retryAfter }) {
  if (!retryAfter) return "Try again later.";
  const minutes = Math.ceil(retryAfter / 60);
  const wait = minutes > 2 ? counted(minutes, "minute") : counted(retryAfter, "second");
  return `Try again in ${wait}.`;
}

const BY_NAME = {
  NoReply: () => "No reply came from the gateway. Check your connection.",
  BadToken: ({ message }) => message.includes("expired")
    ? "This token has expired. Ask whoever runs the gateway for a new one."
    : "This token is unknown or was revoked. Ask whoever runs the gateway for one.",
  NoFaceGiven: () => "Press “Start camera” or “Choose a file” first.",
  NoCamera: () => "The camera did not start. Allow this page to use it, or press “Choose a file”.",
  NotAnEmbedding: () =>
    "This file is not one embedding, a list of numbers. Press “Choose a file” for another.",
  NotACalibration: () => "This file is not a calibration. Choose another under “Calibration”.",
  WrongModel: () => "This does not come from the gallery's face model, which “Settings” names.",
  UnknownGallery: () => "This gallery no longer exists. Choose another under “Gallery”.",
  UnknownSubject: () => "Nobody is enrolled under this id in this gallery.",
  SubjectLocked: (failure) => failure.retryAfter
    ? `This subject is locked after too many failures. ${later(failure)}`
    : "This subject is locked after too many failures. An administrator can press “Unlock” " +
      "under “Locked”.",
  RateLimited: (failure) => `Too many requests were made. ${later(failure)}`,
  Overloaded: (failure) => `The servers are busy. ${later(failure)}`,
  LivenessUnavailable: () => "The liveness check gave no answer. Try again.",
  Unavailable: () => "A server cannot be reached. “Health” shows when it is back.",
  DeadlineExceeded: () => "A server took too long to answer. “Health” shows its state.",
};

/** Returns a server's text with this page's names for settings, and without its commands. */
export function reworded(text) {
  const clauses = text.split(/(?<=[.;]) /);
  const command = clauses.findIndex((clause, place) => place > 0 && COMMAND.test(clause));
  const kept = (command < 0 ? text : clauses.slice(0, command).join(" "))
    .replace(/(?<=^| )\w+(?=[ ,:]|$)/g, (word) =>
      Object.hasOwn(SETTING_NAMES, word) ? SETTING_NAMES[word] : word)
    .replaceAll("no call may", "this page may not")
    .replaceAll("or None", "or blank");
  return command < 0 ? sentence(kept) : `${sentence(kept)} ${ASK}`;
}

export function explained(failure) {
  const name = failure.message.startsWith("the calibration cannot be used")
    ? "NotACalibration"
    : failure.name;
  return BY_NAME[name]?.(failure) ?? reworded(failure.message);
}

/** Returns what is left to say of an erasure, whose templates match no more in any case. */
export function purgeNote({ purged }) {
  return purged
    ? "The stored data is gone."
    : "The purge is pending: the encrypted data is still on disk. The database server removes " +
      "it by itself as soon as it can, which needs the authentication server.";
}
