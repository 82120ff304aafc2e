// The screen that reads the gallery's audit log, by time, subject, token and action.
import { loading } from "../api.js";
import { counted, legible, moment } from "../format.js";
import { h } from "../render.js";
import { may, newGallery, state } from "../state.js";
import { subjectLink } from "../subject-actions.js";
import { button, card, input, labelled, loaded, pager, select, table } from "../widgets.js";

const PAGE = 25;
const HITS_SHOWN = 5;
const ACTIONS = [
  "enrol", "verify", "identify", "erase", "unlock", "import", "dedupe",
  "list subjects", "show subject", "export subject", "create gallery", "update gallery",
];

export const auditScreen = {
  id: "audit",
  title: "Audit log",
  isOffered: () => may("audit"),
  load: () => list(queryOf(state.gallery), []),
  read: () => state.gallery.events,
  view: () => card({ id: "audit" }, "Audit log", null,
    filterForm(state.gallery), loaded(state.gallery.events, page)),
};

function queryOf({ name, filter, record }) {
  const instant = (local) => (local ? new Date(local).toISOString() : null);
  const isFromRecord = filter.subject === record?.subject; // Then its spaces are meant.
  return {
    gallery: name,
    subject: isFromRecord ? filter.subject : filter.subject.trim() || null,
    token: filter.token.trim() || null,
    action: filter.action || null,
    since: instant(filter.since),
    until: instant(filter.until),
  };
}

/** Reads the page that follows the last of these cursors, and one event more if there is one. */
function list(query, cursors) {
  const paged = { ...query, cursor: cursors.at(-1), limit: PAGE + 1 };
  state.gallery.events = loading("audit", paged, { query, cursors });
}

function filterForm(gallery) {
  const { filter } = gallery;
  const editing = (name) => (value) => { filter[name] = value; };
  const field = (label, name, properties) =>
    labelled(label, input(`filter-${name}`, filter[name], editing(name), properties));
  const time = { type: "datetime-local", max: "9999-12-31T23:59" };
  const actions = [["", "Any"], ...ACTIONS.map((action) => [action, action])];
  const clear = () => {
    gallery.filter = newGallery().filter;
    auditScreen.load();
  };
  return h("form", { class: "filters", onsubmit: auditScreen.load },
    field("Subject", "subject"),
    field("Token", "token"),
    labelled("Action", select("filter-action", filter.action, editing("action"), actions)),
    field("From", "since", time),
    field("Before", "until", time),
    h("div", { class: "pair" }, h("button", { class: "primary" }, "Show"), button("Clear", clear)));
}

function page(events) {
  const { query, cursors } = state.gallery.events;
  const shown = events.slice(0, PAGE);
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const extent = `${counted(shown.length, "event")}, newest first, with times in ${zone}`;
  return [
    shown.length > 0 && table(["Time", "Action", "Subject", "Outcome", "By"], shown.map(row)),
    pager(
      shown.length ? extent : "No event fits.",
      cursors.length > 0 && (() => list(query, cursors.slice(0, -1))),
      events.length > PAGE && (() => list(query, [...cursors, shown.at(-1).cursor])),
      ["Newer", "Older"],
    ),
  ];
}

function row(event) {
  const outcome = event.outcome.replace(/(?<=[a-z])[A-Z]/g, " $&").toLowerCase();
  const by = event.token ? `token ${legible(event.token)}` : `client ${legible(event.client)}`;
  const cells = [moment(event.time), event.action, subjectsOf(event), outcome, by];
  return { key: event.cursor, cells };
}

/** Whoever is not enrolled, or may not be named to this token, appears by their pseudonym. */
function subjectsOf({ subject, subject_id, hits, hit_ids }) {
  const found = hits.map((hit, place) => [hit, hit_ids[place]]);
  const named = new Map([[subject, subject_id], ...found]);
  named.delete("");
  const one = ([pseudonym, id]) =>
    id === null ? h("code", { title: "A pseudonym" }, pseudonym.slice(0, 8)) : subjectLink(id);
  const rest = named.size - HITS_SHOWN;
  if (!named.size) return null;
  return h("span", { class: "names" },
    [...named].slice(0, HITS_SHOWN).map(one), rest > 0 && `and ${rest} more`);
}
