// The screen that shows who is locked, and until when.
import { loading } from "../api.js";
import { counted, legible } from "../format.js";
import { h } from "../render.js";
import { chosenGallery, may, state } from "../state.js";
import { subjectLink, unlock } from "../subject-actions.js";
import { button, card, loaded, pager, table } from "../widgets.js";
import { lockEnd } from "./record.js";

const PAGE = 50;

export const locksScreen = {
  id: "locks",
  title: "Locked",
  isOffered: () => may("enrol"),
  load: () => list([]),
  read: () => state.gallery.locks,
  view: () => card({ id: "locks" }, "Locked subjects",
    button("Refresh", locksScreen.load, { class: "plain" }),
    h("p", { class: "hint" }, rule(chosenGallery())),
    loaded(state.gallery.locks, page)),
};

/** Reads the page that follows the last of these cursors. */
function list(cursors) {
  const { gallery } = state;
  const query = { gallery: gallery.name, cursor: cursors.at(-1), limit: PAGE };
  gallery.locks = loading("locks", query, { cursors });
}

function rule({ max_failures, retry_delay, lock_after }) {
  if (!max_failures) return "This gallery has no limits on failed verifications.";
  return `After ${counted(max_failures, "failure")} in a row, each attempt waits ` +
    `${counted(retry_delay, "second")}. After ${lock_after}, it takes an administrator.`;
}

function page({ locks, cursor }) {
  const { cursors } = state.gallery.locks;
  const canUnlock = may("administer");
  const unlockButton = (subject) => button("Unlock", () => unlock(subject, locksScreen.load), {
    class: "plain",
    "aria-label": `Unlock ${legible(subject)}`,
  });
  const row = ({ subject, until }) => ({
    key: subject,
    cells: [subjectLink(subject), lockEnd(until), ...(canUnlock ? [unlockButton(subject)] : [])],
  });
  const headings = ["Subject", "Locked", ...(canUnlock ? ["Action"] : [])];
  return [
    locks.length > 0 && table(headings, locks.map(row)),
    pager(
      locks.length ? `${counted(locks.length, "subject")} on this page` : "Nobody is locked.",
      cursors.length > 0 && (() => list(cursors.slice(0, -1))),
      cursor && (() => list([...cursors, cursor])),
    ),
  ];
}
