// Which screens there are, and which one is shown.
//
// A screen has an `id`, a `title`, `isOffered` and `view`. If it reads from the gateway, `load`
// starts that, and `read` returns the loading.
import { addressed } from "./address.js";
import { stopCamera } from "./capture.js";
import { answer } from "./feedback.js";
import { auditScreen } from "./screens/audit.js";
import { duplicatesScreen } from "./screens/duplicates.js";
import { facesScreen } from "./screens/faces.js";
import { healthScreen } from "./screens/health.js";
import { locksScreen } from "./screens/locks.js";
import { settingsScreen } from "./screens/settings.js";
import { subjectsScreen } from "./screens/subjects.js";
import { changed, chosenGallery, newGallery, state } from "./state.js";

const OF_A_GALLERY = [
  facesScreen,
  subjectsScreen,
  locksScreen,
  duplicatesScreen,
  auditScreen,
  settingsScreen,
];

export function offeredScreens() {
  const screens = chosenGallery() ? OF_A_GALLERY.filter((screen) => screen.isOffered()) : [];
  return [...screens, healthScreen];
}

/** Returns the screen that was asked for, or else the gallery's first, or nothing. */
export function currentScreen() {
  const offered = offeredScreens();
  return offered.find(({ id }) => id === state.screen) ?? (chosenGallery() && offered[0]);
}

export function followAddress() {
  const { gallery, screen } = addressed();
  if (gallery !== state.gallery.name) state.gallery = newGallery(gallery);
  Object.assign(state, { screen, notice: null });
  answer(false);
  stopUnseenCamera();
  currentScreen()?.load?.();
  scrollTo(0, 0);
  changed();
}

/** Follows a new list of galleries: it loads a screen that has nothing yet, or met an outage. */
export function catchUp() {
  stopUnseenCamera();
  const screen = currentScreen();
  const read = screen?.read?.();
  if (!read || read.failure?.isUncertain) screen?.load?.();
}

function stopUnseenCamera() {
  if (currentScreen() !== facesScreen) stopCamera();
}
