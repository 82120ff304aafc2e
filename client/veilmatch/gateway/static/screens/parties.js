// What each party received and learned in one request. docs/threat-model.md has the full account.
import { counted, duration, legible, size } from "../format.js";
import { MODES, outcomeOf } from "../outcomes.js";
import { h } from "../render.js";
import { state } from "../state.js";
import { card, facts, select } from "../widgets.js";

// These are raised before anything of the face leaves the gateway.
const STOPPED_AT_THE_GATEWAY = [
  "NoFace", "SeveralFaces", "FaceTooSmall", "PoorPhoto", "DamagedPhoto", "PhotoTooLarge",
  "InvalidPhoto", "InvalidEmbedding", "WrongDimension", "NotLive", "LivenessUnavailable",
];

export function partiesView() {
  const { history, attempt, recalled } = state.gallery;
  const shown = recalled ?? attempt?.received;
  return card({ id: "trace" }, "What each party received",
    history.length > 0 && historyList(history, shown),
    shown
      ? account(shown)
      : h("p", { class: "hint" }, "After each request, this shows who saw what."));
}

function historyList(history, shown) {
  const label = (request) => [
    request.time.toLocaleTimeString(),
    `${MODES[request.mode].verb} ${legible(request.fields.subject ?? "")}`.trim(),
    outcomeOf(request).title,
  ].join(" · ");
  const place = history.indexOf(shown);
  const options = history.map((request, each) => [String(each), label(request)]);
  const recall = (each) => { state.gallery.recalled = history[each]; };
  const list = select("history", place < 0 ? "" : String(place), recall,
    place < 0 ? [["", "Earlier requests"], ...options] : options);
  list.properties["aria-label"] = "Request";
  return list;
}

function account(request) {
  if (request.failure) return refusal(request);
  const { trace } = request.reply;
  const isHidden = trace ? trace.scores_hidden : request.settings.hide_scores;
  return [
    h("p", { class: isHidden ? "summary good" : "summary warning" }, isHidden
      ? "Neither server saw the face or the score."
      : "Neither server saw the face. But this gallery shows scores to the authentication server."),
    h("p", { class: "hint" },
      "A score says how alike two faces are. ",
      trace
        ? "The database server reported in this reply whether scores were hidden. "
        : "Whether scores were hidden is taken from the gallery's settings: the reply's own " +
          "report shows how much is enrolled, so only a token that may enrol gets it. ",
      "All this holds while the two servers are run apart: together they could read a template."),
    h("div", { class: "parties" },
      gateway(request, trace), database(request, trace), authentication(request, trace, isHidden)),
    trace && timeline(trace),
  ];
}

function refusal(request) {
  const { title, detail } = outcomeOf(request);
  return [
    h("p", { class: "summary warning" }, `${title}. ${detail}`),
    h("p", { class: "hint" }, whoSawARefusal(request.failure)),
  ];
}

function whoSawARefusal({ name }) {
  if (name === "NotAnEmbedding") return "The file never left this browser.";
  if (STOPPED_AT_THE_GATEWAY.includes(name)) {
    return "Only this gateway saw what was sent. Nothing of it reached either server.";
  }
  return "The face went no further than this gateway. The database server may have received it " +
    "scrambled, and learned the subject's id and this outcome. A refusal carries no fuller report.";
}

function party(id, title, seconds, received, learned, unseen) {
  return h("article", { id, class: id },
    h("h3", {}, title, seconds !== undefined && h("b", {}, duration(seconds))),
    facts(["Received", received], ["Learned", learned], ["Never saw", unseen]));
}

const sized = (text, bytes) => (bytes === undefined ? `${text}.` : `${text} (${size(bytes)}).`);
const gatewaySeconds = (trace) =>
  trace.liveness_seconds + trace.photo_seconds + trace.client_seconds;

function gateway({ mode, wasEmbedding }, trace) {
  return party("client", "This gateway", trace ? gatewaySeconds(trace) : undefined,
    sized(wasEmbedding ? "An embedding: the face as numbers" : "A photo", trace?.bytes_to_gateway),
    `The face, ${mode === "identify" ? "" : "the subject's id, "}and the answer. It keeps none.`,
    "A score, or any stored template.");
}

function database({ mode, fields, reply }, trace) {
  const subject = legible(fields.subject ?? "");
  const learned = {
    enrol: () => `That ${subject} was enrolled. It stores a template that it cannot read.`,
    verify: () => `That a face ${reply.match ? "matched" : "did not match"} ${subject}.`,
    identify: () => reply.subjects.length
      ? "Which subjects the face matched, and in what order."
      : "That a search found nobody.",
  };
  return party("database", "Database server", trace?.database_seconds,
    sized("The face's numbers, scrambled with a one-time secret that it cannot open",
      trace?.bytes_to_database),
    learned[mode](),
    "The face, or a score.");
}

function authentication({ mode, settings }, trace, isHidden) {
  const learned = {
    enrol: "That an enrolment took place, and how many templates it was checked against.",
    verify: "That a verification took place, and how many templates the subject has.",
    identify: "That a search took place, the gallery's size, and whether several subjects matched.",
  };
  const scores = isHidden ? "any scores under random masks" : "any scores, which it decrypts";
  return party("authentication", "Authentication server", trace?.authentication_seconds,
    sized(`The one-time secret without the scrambled numbers, and ${scores}`,
      trace?.bytes_to_authentication),
    [
      learned[mode],
      !isHidden && " Also each score, and so the answer.",
      settings.scheme === "ntru" && " Under NTRU it can tell when a stored template recurs.",
    ],
    `The face, ${isHidden ? "a score, the answer, " : ""}or the subject's id.`);
}

function timeline(trace) {
  const seconds = {
    client: gatewaySeconds(trace),
    network: trace.network_seconds,
    database: trace.database_seconds,
    authentication: trace.authentication_seconds,
  };
  const total = Object.values(seconds).reduce((sum, part) => sum + part);
  const part = ([name, spent]) =>
    h("span", { class: name, drawn: (span) => { span.style.flexGrow = spent * 1e6; } });
  return [
    h("div", { class: "timeline", "aria-hidden": true }, Object.entries(seconds).map(part)),
    h("p", { class: "hint" },
      `${duration(total)} in all, with ${duration(seconds.network)} on the way to the database ` +
      `server and back, and ${counted(trace.rounds, "round")} between the two servers.`),
  ];
}
