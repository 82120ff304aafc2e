// The screen that finds subjects, beside the record of one.
import { loading, pause } from "../api.js";
import { counted, legible } from "../format.js";
import { h } from "../render.js";
import { may, state } from "../state.js";
import { recordOf } from "../subject-actions.js";
import { button, card, input, labelled, loaded, pager } from "../widgets.js";
import { recordView } from "./record.js";

const PAGE = 25;
const BATCH = 5000; // So many ids are read at once, and their pages turn without a call.
const TYPING_PAUSE_SECONDS = 0.2;

const batchOf = (offset) => Math.floor(offset / BATCH);

export const subjectsScreen = {
  id: "subjects",
  title: "Subjects",
  isOffered: () => may("enrol", "audit", "erase"),
  load,
  read: () => (may("enrol") ? state.gallery.subjects : {}),
  view: () => h("div", { class: state.gallery.record ? "split opened" : "split" },
    card({ id: "subjects" }, "Subjects", null, may("enrol") ? listing() : lookUp()),
    state.gallery.record && recordView(load)),
};

function load() {
  const { subjects, record } = state.gallery;
  list(subjects);
  if (record) open(record.subject);
}

/** Reads the batch that holds this offset. Without a search, `cursors` has each batch's start. */
function list(place) {
  if (!may("enrol")) return;
  const { gallery } = state;
  const { offset, contains, cursors } =
    place ?? { offset: 0, contains: gallery.search.trim(), cursors: [null] };
  const batch = batchOf(offset);
  const [path, query] = contains
    ? ["subjects", { contains, offset: batch * BATCH }]
    : ["subjects/page", { cursor: cursors[batch] }];
  const read = loading(path, { gallery: gallery.name, limit: BATCH, ...query },
    { offset, contains, cursors, value: gallery.subjects?.value });
  gallery.subjects = read;
  read.done.then(() => {
    if (read.failure || read !== state.gallery.subjects) return;
    const isWholeGallery = !contains && batch === 0 && !read.value.cursor;
    if (isWholeGallery) read.value.subjects.sort();
    if (offset > 0 && idsOnPage(read).length === 0) list();
  });
}

function idsOnPage({ offset, value }) {
  return value.subjects.slice(offset % BATCH, (offset % BATCH) + PAGE);
}

function turnTo(offset) {
  const read = state.gallery.subjects;
  if (read.isPending) return;
  const batch = batchOf(read.offset);
  const cursors = [...read.cursors.slice(0, batch + 1), read.value.cursor];
  if (batchOf(offset) === batch) read.offset = offset;
  else list({ offset, contains: read.contains, cursors });
}

/** A search reads every id of the gallery, so it waits for the typing and for the one before. */
async function searchFor(text) {
  const { gallery } = state;
  gallery.search = text;
  await Promise.all([pause(TYPING_PAUSE_SECONDS), gallery.subjects?.done]);
  if (gallery === state.gallery && gallery.search === text) list();
}

function open(subject) {
  state.gallery.record = recordOf(subject);
}

function listing() {
  const { search, subjects: read, record } = state.gallery;
  const row = (subject) => h("li", { key: subject }, button(legible(subject), () => open(subject), {
    class: "plain name",
    "aria-current": subject === record?.subject,
  }));
  return [
    labelled("Find a subject", input("search", search, searchFor, { type: "search" })),
    loaded(read, () => [h("ul", { class: "rows" }, idsOnPage(read).map(row)), pages(read)]),
  ];
}

function pages(read) {
  const { offset, value: { subjects, total, cursor } } = read;
  const known = total ?? batchOf(offset) * BATCH + subjects.length;
  return pager(
    read.isPending ? "Loading…" : range(read, known),
    offset > 0 && (() => turnTo(offset - PAGE)),
    Boolean(offset + PAGE < known || cursor) && (() => turnTo(offset + PAGE)),
  );
}

function range(read, known) {
  const { offset, contains, value: { cursor } } = read;
  if (!known) return contains ? "No id contains that." : "Nobody is enrolled yet.";
  const all = `${cursor ? "over " : ""}${counted(known, "subject")}`;
  if (known <= PAGE) return all;
  const order = !contains && (cursor || known > BATCH) ? ", not sorted" : "";
  return `${offset + 1} to ${offset + idsOnPage(read).length} of ${all}${order}`;
}

function lookUp() {
  const { gallery } = state;
  const id = input("search", gallery.search, (text) => { gallery.search = text; }, {
    required: true,
    pattern: ".*\\S.*",
  });
  return h("form", { class: "stack", onsubmit: () => open(gallery.search.trim()) },
    labelled("Subject", id, "This token may not list subjects, so give the whole id."),
    h("button", { class: "primary" }, "Open"));
}
