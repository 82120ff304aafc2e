// Starts the console, and draws it again whenever the state has changed.
import { followAddress } from "./navigation.js";
import { draw } from "./render.js";
import { resume, signOut } from "./session.js";
import { page } from "./shell.js";
import { changed } from "./state.js";

let isScheduled = false;

function redraw() {
  isScheduled = false;
  const focused = document.activeElement;
  draw(document.body, [page()], changed);
  const isFocusLost = !focused.isConnected && document.activeElement === document.body;
  if (isFocusLost) document.querySelector("main").focus({ preventScroll: true });
}

addEventListener("statechange", () => {
  if (!isScheduled) requestAnimationFrame(redraw);
  isScheduled = true;
});
addEventListener("hashchange", followAddress);
addEventListener("tokenrefused", ({ detail }) => signOut(detail));
resume();
changed();
