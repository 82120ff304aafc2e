// The parts that several screens are built from.
import { explained } from "./messages.js";
import { h } from "./render.js";

export function button(text, onclick, properties = {}) {
  return h("button", { type: "button", onclick, ...properties }, text);
}

/** Returns a handler that ignores the second click of a double click. */
export function singleClick(onclick) {
  return (event) => (event.detail > 1 ? event.preventDefault() : onclick?.());
}

export function card(properties, title, actions, ...children) {
  return h("section", { "aria-label": title, ...properties, class: "card" },
    h("div", { class: "heading" }, h("h2", {}, title), actions), children);
}

/** Returns a control under its label, and over a hint that describes it. It needs an id. */
export function labelled(label, control, hint) {
  const { id } = control.properties;
  if (hint) control.properties["aria-describedby"] = `${id}-hint`;
  return h("div", { class: control.properties.type === "checkbox" ? "field check" : "field" },
    h("label", { for: id }, label),
    control,
    hint && h("p", { id: `${id}-hint`, class: "hint" }, hint));
}

export function input(id, value, onchange, properties = {}) {
  const verbatim = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const oninput = ({ target }) => onchange(target.value);
  return h("input", { id, ...verbatim, ...properties, value, oninput });
}

export function checkbox(id, checked, onchange, properties = {}) {
  const oninput = ({ target }) => onchange(target.checked);
  return h("input", { id, type: "checkbox", ...properties, checked, oninput });
}

/** Returns a list to choose from. Each option is a value and its text. */
export function select(id, chosen, onchange, options) {
  return h("select", { id, value: chosen, oninput: ({ target }) => onchange(target.value) },
    options.map(([value, text]) => h("option", { key: value, value }, text)));
}

/** Returns a list of names and their values. An entry that is not a pair is left out. */
export function facts(...entries) {
  return h("dl", { class: "facts" }, entries.filter(Array.isArray).map(
    ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

/** Returns a table. On a phone each row is a block, whose cells carry their headings. */
export function table(headings, rows) {
  return h("table", {},
    h("thead", {}, h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)))),
    h("tbody", {}, rows.map(({ key, cells }) => h("tr", { key },
      cells.map((cell, place) => h("td", { "data-heading": headings[place] }, cell))))));
}

/** Returns the buttons that turn pages. One without an action is greyed, and keeps its focus. */
export function pager(text, back, onward, [backText, onwardText] = ["Previous", "Next"]) {
  const turn = (label, action) => button(label, action, { "aria-disabled": !action });
  return h("div", { class: "pager" },
    h("p", { class: "hint", role: "status" }, text),
    Boolean(back || onward) && [turn(backText, back), turn(onwardText, onward)]);
}

/** Returns the view of a read's value, or says that it failed or has yet to come. */
export function loaded(read, view) {
  if (read?.failure) return h("p", { class: "error", role: "alert" }, explained(read.failure));
  if (!read?.value) return h("p", { class: "hint spinner", role: "status" }, "Loading…");
  return h("div", { class: "stack", "aria-busy": read.isPending }, view(read.value));
}

/** Returns a modal dialog, which is open while it has contents. */
export function dialog(id, title, oncancel, contents) {
  const drawn = (element) => {
    if (!contents) element.close();
    else if (!element.open) element.showModal();
  };
  return h("dialog", { id, "aria-labelledby": `${id}-title`, drawn, oncancel },
    contents && h("div", { class: "stack" }, h("h2", { id: `${id}-title` }, title), contents));
}
