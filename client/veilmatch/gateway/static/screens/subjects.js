// The screen that finds subjects, beside the record of one.
import { loading } from "../api.js";
import { counted, legible } from "../format.js";
import { h } from "../render.js";
import { may, state } from "../state.js";
import { recordOf } from "../subject-actions.js";
import { button, card, input, labelled, loaded, pager } from "../widgets.js";
import { recordView } from "./record.js";

const PAGE = 25;
const TYPING_PAUSE_MS = 200;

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
  list(subjects?.offset ?? 0);
  if (record) open(record.subject);
}

function list(offset) {
  if (!may("enrol")) return;
  const { gallery } = state;
  const query = { gallery: gallery.name, contains: gallery.search.trim(), offset, limit: PAGE };
  const read = loading("subjects", query, { offset, value: gallery.subjects?.value });
  gallery.subjects = read;
  read.done.then(() => {
    const isPastTheEnd = offset > 0 && read.value?.subjects.length === 0;
    if (isPastTheEnd && read === state.gallery.subjects) list(0);
  });
}

function searchFor(text) {
  const { gallery } = state;
  gallery.search = text;
  setTimeout(() => {
    if (gallery === state.gallery && gallery.search === text) list(0);
  }, TYPING_PAUSE_MS);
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
    loaded(read, ({ subjects, total }) => [
      h("ul", { class: "rows" }, subjects.map(row)),
      pager(
        read.isPending ? "Loading…" : range(read.offset, subjects.length, total),
        read.offset > 0 && (() => list(read.offset - PAGE)),
        read.offset + PAGE < total && (() => list(read.offset + PAGE)),
      ),
    ]),
  ];
}

function range(offset, shown, total) {
  if (!total) return state.gallery.search ? "No id contains that." : "Nobody is enrolled yet.";
  const all = counted(total, "subject");
  return shown === total ? all : `${offset + 1} to ${offset + shown} of ${all}`;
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
