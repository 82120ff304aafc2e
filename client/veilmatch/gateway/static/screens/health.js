// The servers' health, in a word on every screen and in full on its own, and who is signed in.
import { linkTo } from "../address.js";
import { counted, legible, moment } from "../format.js";
import { explained, reworded } from "../messages.js";
import { h } from "../render.js";
import { state } from "../state.js";
import { card, facts } from "../widgets.js";

const TOKEN_WARNING_DAYS = 3;
const ROLES = {
  administer: "Do everything",
  enrol: "Enrol, and read subjects' records",
  verify: "Verify",
  identify: "Identify, and find duplicates",
  erase: "Erase",
  audit: "Read the audit log and subjects' records",
};

export const healthScreen = {
  id: "health",
  title: "Health",
  view: () => h("div", { class: "split" }, servers(), state.session && signedIn(state.session)),
};

function problems() {
  const { health } = state;
  if (!health || health.ready) return [];
  if (health.failure?.name === "Unavailable") return ["The database server cannot be reached."];
  if (health.failure) return [explained(health.failure)];
  return health.problems.length
    ? health.problems.map(reworded)
    : ["A server is not ready, so requests may fail. An administrator can see why."];
}

function warnings() {
  const expires = state.session?.expires;
  const endsSoon = expires && new Date(expires) - Date.now() < TOKEN_WARNING_DAYS * 86_400_000;
  return [
    ...(state.health?.warnings ?? []).map(reworded),
    ...(endsSoon ? [`Your token expires on ${moment(expires)}. Ask for a lasting one.`] : []),
  ];
}

function inAWord() {
  if (!state.health) return ["busy", "Checking"];
  if (!state.health.ready) return ["bad", "Not ready"];
  const count = warnings().length;
  return count ? ["warning", counted(count, "warning")] : ["good", "Ready"];
}

export function healthBadge() {
  const [tone, word] = inAWord();
  return h("a", { id: "health", class: `badge ${tone}`, href: linkTo({ screen: "health" }) },
    h("span", { class: "unseen" }, "Servers: "), word);
}

/** Returns the gravest problem or warning, for the top of every other screen. */
export function healthBanner() {
  const [first, ...others] = [...problems(), ...warnings()];
  const isShown = first && state.screen !== healthScreen.id;
  const [tone] = inAWord();
  return h("div", { id: "banner", role: "status" },
    isShown && h("p", { class: `summary ${tone}` },
      first,
      tone === "bad" && " This page keeps trying.",
      others.length > 0 && ` “Health” lists ${others.length} more.`));
}

function servers() {
  const line = (tone) => (text) => h("li", { class: `summary ${tone}` }, text);
  const seesAll = state.grants.some(({ role, gallery }) => role === "administer" && !gallery);
  return card({ id: "servers" }, "Health", null,
    h("ul", { class: "stack" },
      state.health?.ready && line("good")("Both servers are ready."),
      problems().map(line("bad")),
      warnings().map(line("warning"))),
    h("p", { class: "hint" }, seesAll
      ? "This is checked every few seconds. Warnings also name the servers' unfinished work, " +
        "such as a purge or a key rotation, and certificates that expire soon."
      : "This is checked every few seconds. The servers' reasons and warnings are shown only to " +
        "an administrator of every gallery."));
}

function signedIn({ token, expires, liveness, grants }) {
  const allowed = ({ role, gallery }) =>
    h("li", {}, `${ROLES[role]}, in ${gallery === null ? "every gallery" : legible(gallery)}`);
  const isNarrowed = grants.some((own) =>
    !state.grants.some(({ role, gallery }) => role === own.role && gallery === own.gallery));
  return card({ id: "session" }, "Signed in", null,
    facts(
      ["Token", token],
      ["Expires", expires ? moment(expires) : "Never"],
      ["May", h("ul", {}, state.grants.map(allowed))],
      ["Liveness check", liveness ? "On" : "None"],
    ),
    isNarrowed && state.health?.ready && h("p", { class: "hint" },
      "The token has further roles, but this gateway's own certificate does not."));
}
