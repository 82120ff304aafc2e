// The screen that finds subjects with the same face, and lets each pair be reviewed.
import { call, pause } from "../api.js";
import { working } from "../feedback.js";
import { counted, legible } from "../format.js";
import { explained } from "../messages.js";
import { h } from "../render.js";
import { chosenGallery, isSearchable, may, state } from "../state.js";
import { erase, mayReadRecords, recordOf, subjectLink } from "../subject-actions.js";
import { button, card, loaded, pager } from "../widgets.js";
import { summary } from "./record.js";

const PAGE = 20;

export const duplicatesScreen = {
  id: "duplicates",
  title: "Duplicates",
  isOffered: () => may("identify"),
  view: () => card({ id: "duplicates" }, "Duplicates", null,
    h("p", { class: "hint" },
      "The servers compare the stored templates with each other, still encrypted. A pair may be " +
      "one person under two ids, or two people who look alike."),
    isSearchable(chosenGallery())
      ? reviewView(state.gallery.review)
      : h("p", {}, "This needs a search threshold, and “Settings” shows none for this gallery.")),
};

function start() {
  // A pair is known by its JSON. One that is set aside stays in `seen`, so it does not come back.
  state.gallery.review = { seen: new Set(), pairs: [], offset: 0, step: null, compared: null };
  return run(state.gallery.review);
}

/** Takes steps until the search has finished, or is stopped, or another gallery is chosen. */
async function run(review) {
  const turn = {};
  const gallery = state.gallery.name;
  Object.assign(review, { turn, failure: null });
  await working("Finding duplicates", async () => {
    while (review === state.gallery.review && review.turn === turn && !review.step?.finished) {
      try {
        const query = { gallery, cursor: review.step?.cursor };
        const step = await call("GET", "duplicates", { query });
        if (review.turn === turn) add(review, step);
      } catch (failure) {
        if (failure.retryAfter) await pause(failure.retryAfter);
        else if (review.turn === turn) Object.assign(review, { turn: null, failure });
      }
    }
  });
}

function add(review, step) {
  review.step = step;
  if (step.finished) review.turn = null;
  for (const pair of step.pairs) {
    if (!review.seen.has(JSON.stringify(pair))) review.pairs.push(pair);
    review.seen.add(JSON.stringify(pair));
  }
}

function drop(review, isSettled) {
  review.pairs = review.pairs.filter((pair) => !isSettled(pair));
  if (review.offset >= review.pairs.length) review.offset = 0;
}

function reviewView(review) {
  return [
    h("div", { class: "actions" }, mainButton(review)),
    review && progress(review),
    review?.failure && h("p", { class: "error", role: "alert" }, explained(review.failure)),
    review && pairList(review),
  ];
}

function mainButton(review) {
  if (review?.turn) return button("Stop", () => { review.turn = null; });
  if (review && !review.step?.finished) return button("Continue", () => run(review));
  return button("Find duplicates", start, { class: "primary" });
}

function progress({ step, turn }) {
  if (!step) return turn && h("p", { class: "hint spinner" }, "Starting…");
  const { done, total, finished } = step;
  const stage = finished ? "Finished" : `${turn ? "Compared" : "Stopped after"} ${done} of`;
  return h("label", { class: "stack hint" },
    `${stage}${finished ? ":" : ""} ${counted(total, "template")}.`,
    h("progress", { max: total || 1, value: finished ? total || 1 : done }));
}

function pairList(review) {
  const { pairs, offset } = review;
  const turn = (by) => () => { review.offset += by; };
  return [
    h("ul", { class: "pairs" }, pairs.slice(offset, offset + PAGE).map((p) => pairView(review, p))),
    pager(
      `${counted(pairs.length, "pair")} to review${review.step?.finished ? "" : " so far"}.`,
      offset > 0 && turn(-PAGE),
      offset + PAGE < pairs.length && turn(PAGE),
    ),
  ];
}

function pairView(review, pair) {
  const records = review.compared?.pair === pair && review.compared.records;
  const compare = () => {
    review.compared = records ? null : { pair, records: pair.map((subject) => recordOf(subject)) };
  };
  const side = (subject, place) => h("div", { class: "stack" },
    h("div", { class: "heading" },
      h("h3", {}, subjectLink(subject)),
      may("erase") && button(
        "Erase",
        () => erase({ subject }, () => drop(review, (other) => other.includes(subject))),
        { class: "plain danger", "aria-label": `Erase ${legible(subject)}` },
      )),
    records && loaded(records[place], summary));
  return h("li", { key: pair, class: "stack" },
    h("div", { class: "sides" }, pair.map(side)),
    h("div", { class: "actions" },
      mayReadRecords() && button(records ? "Hide records" : "Compare records", compare),
      button("Set aside", () => drop(review, (other) => other === pair))));
}
