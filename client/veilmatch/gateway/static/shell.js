// The whole page: the header, the bar that is always in view, the menu and the current screen.
import { go, linkTo } from "./address.js";
import { noticeView, questionView } from "./feedback.js";
import { legible } from "./format.js";
import { currentScreen, offeredScreens } from "./navigation.js";
import { h } from "./render.js";
import { healthBadge, healthBanner } from "./screens/health.js";
import { mayCreate, newGalleryButton, newGalleryDialog } from "./screens/new-gallery.js";
import { signInView } from "./screens/sign-in.js";
import { signOut } from "./session.js";
import { chosenGallery, state } from "./state.js";
import { button, card, select } from "./widgets.js";

/** The key is the visit, so that no element outlives the person who signed in. */
export function page() {
  const body = state.secret ? signedIn() : h("main", {}, signInView());
  return h("div", { key: state }, header(), body);
}

function header() {
  return h("header", { class: "top" },
    h("h1", {}, h("img", { src: "/static/icon.svg", alt: "", width: 30, height: 30 }), "veilmatch"),
    h("p", { id: "who" }, state.session && ["Signed in as ", h("b", {}, state.session.token)]),
    h("a", { class: "plain", href: "/docs", target: "_blank" }, "API"),
    state.secret && button("Sign out", () => signOut(), { class: "plain" }));
}

function signedIn() {
  const screen = currentScreen();
  return [
    bar(),
    h("div", { class: "frame" },
      menu(screen),
      h("main", { tabindex: -1 },
        healthBanner(),
        h("div", { key: state.gallery },
          h("div", { key: screen, class: "screen" }, screen ? screen.view() : noGallery())))),
    noticeView(),
    questionView(),
    newGalleryDialog(),
  ];
}

function bar() {
  const options = (state.galleries?.value ?? []).map(({ name }) => [name, legible(name)]);
  const chosen = chosenGallery()?.name ?? "";
  const labels = new Set([...state.work].map(({ label }) => label));
  return h("div", { class: "bar", role: "region", "aria-label": "Gallery and health" },
    h("label", { for: "gallery" }, "Gallery"),
    select("gallery", chosen, (gallery) => go({ gallery: gallery || null }),
      chosen ? options : [["", "None"], ...options]),
    newGalleryButton({ class: "plain" }),
    h("p", { id: "work", role: "status" },
      labels.size > 0 && h("span", { class: "spinner" }, `${[...labels].join(", ")}…`)),
    healthBadge());
}

function menu(current) {
  const link = (screen) => h("a", {
    key: screen,
    href: linkTo({ screen: screen.id }),
    "aria-current": screen === current && "page",
  }, screen.title);
  return h("nav", { "aria-label": "Screens" }, offeredScreens().map(link));
}

function noGallery() {
  const say = (title, text) => card({ id: "no-gallery" }, title, null, h("p", {}, text));
  if (!state.galleries?.value) {
    const isAway = state.health?.failure || state.galleries?.failure;
    return isAway
      ? say("Waiting for the servers", "The galleries appear by themselves when they are back.")
      : h("p", { class: "hint spinner" }, "Loading…");
  }
  if (state.gallery.name !== null) {
    return say("No such gallery",
      `This token has no gallery ${legible(state.gallery.name)}. Choose one under “Gallery”.`);
  }
  return say("No gallery yet", mayCreate()
    ? "A gallery holds one group of people. Press “New gallery” to make the first."
    : "This token has a role on no gallery that exists. Ask an administrator to make one.");
}
