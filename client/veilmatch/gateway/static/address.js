// The gallery and the screen are in the page's address, so a reload or a link returns to them.
// No subject id is, since the browser's history outlasts a visit.
import { state } from "./state.js";

export function addressed() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return { gallery: fields.get("gallery"), screen: fields.get("screen") };
}

export function linkTo({ gallery = state.gallery.name, screen = state.screen }) {
  const given = Object.entries({ gallery, screen }).filter(([, value]) => value !== null);
  return `#${new URLSearchParams(given)}`;
}

/** Goes to another gallery or screen. With `replace`, Back does not return to this one. */
export function go(place, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", linkTo(place));
  dispatchEvent(new Event("hashchange"));
}

export function forgetAddress() {
  history.replaceState(null, "", location.pathname);
}
