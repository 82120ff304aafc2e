export const $ = (selector) => document.querySelector(selector);

/** An element. Strings among its children become text, and never markup. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Shows an outcome. The tone is "good", "bad", "warning" or "". */
export function announce(tone, title, detail = "") {
  $("#result").className = tone;
  $("#result strong").textContent = title;
  $("#result span").textContent = detail;
}

/** An event handler whose failure is shown in `place`, or else as the outcome. */
export const handler = (action, place) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  try {
    if (place) place.textContent = "";
    await action(event);
  } catch (error) {
    const message = error.message.replace(/^./, (first) => first.toUpperCase());
    if (place) place.textContent = message;
    else announce("warning", "Not done", message);
  }
};
