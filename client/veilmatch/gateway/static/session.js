// Signing in and out, and watching the servers in between. The token lives as long as the tab.
import { forgetAddress } from "./address.js";
import { call, pause } from "./api.js";
import { stopCamera } from "./capture.js";
import { reloadGalleries } from "./galleries.js";
import { explained } from "./messages.js";
import { catchUp, followAddress } from "./navigation.js";
import { changed, startAfresh, state } from "./state.js";

const SECONDS_BETWEEN_CHECKS = { ready: 5, notReady: 2 };
const PATIENCE_SECONDS = 10;

export function signIn(secret) {
  startAfresh();
  state.secret = secret;
  sessionStorage.setItem("token", secret);
  followAddress();
  watch(state);
}

export function resume() {
  const secret = sessionStorage.getItem("token");
  if (secret) signIn(secret);
}

/** Ends the visit, with its camera and its requests. `refusal` is why the token was not taken. */
export function signOut(refusal) {
  sessionStorage.removeItem("token");
  if (state.session) forgetAddress();
  stopCamera();
  startAfresh();
  if (refusal) state.signIn.refusal = explained(refusal);
}

async function watch(visit) {
  while (visit === state) {
    if (!document.hidden || !visit.health) await check(visit);
    changed();
    await pause(SECONDS_BETWEEN_CHECKS[visit.health?.ready ? "ready" : "notReady"]);
  }
}

async function check(visit) {
  try {
    visit.session ??= await call("GET", "session", { seconds: PATIENCE_SECONDS });
    const { grants, ...health } = await status();
    Object.assign(visit, { grants, health });
    if (!visit.galleries?.isPending) reloadGalleries().then(catchUp);
  } catch (failure) {
    const isOnlyBusy = ["RateLimited", "Overloaded"].includes(failure.name);
    if (!(isOnlyBusy && visit.health)) {
      visit.health = { ready: false, failure, problems: [], warnings: [] };
    }
  }
}

async function status() {
  try {
    return await call("GET", "status", { seconds: PATIENCE_SECONDS });
  } catch (failure) {
    if (failure.reply.ready === false) return failure.reply;
    throw failure;
  }
}
