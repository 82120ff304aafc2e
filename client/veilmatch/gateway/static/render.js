// Makes the document look like a description, and touches only what differs.
// So focus, typing and a playing video survive a redraw. Strings become text, and never markup.

const LIVE = ["value", "checked"]; // The user changes these, so they are compared with the element.
const HOOKS = ["key", "mounted", "drawn"];
const descriptions = new WeakMap();

/**
 * Describes an element. A property is an attribute, a handler such as `onclick`, or one of:
 * - `key`: an element whose key changes is made anew;
 * - `mounted`, `drawn`: they get the element after its first draw, and after every draw.
 * A child that is false or null keeps its place, so that its siblings keep their elements.
 */
export function h(tag, properties, ...children) {
  return { tag, properties, children: children.flat(Infinity) };
}

/** Draws the children into the parent. `afterEvent` runs after each event that was handled. */
export function draw(parent, children, afterEvent = () => {}) {
  const pass = { hooks: [], afterEvent };
  drawChildren(parent, children, pass);
  for (const hook of pass.hooks) hook();
}

function drawChildren(parent, children, pass) {
  children.forEach((child, place) => {
    const old = parent.childNodes[place];
    const node = child?.tag ? drawElement(old, child, pass) : drawText(old, child);
    if (!old) parent.append(node);
    else if (node !== old) old.replaceWith(node);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function drawText(old, child) {
  const text = child === false ? "" : String(child ?? "");
  return old instanceof Text && old.data === text ? old : new Text(text);
}

function drawElement(old, description, pass) {
  const { tag, properties, children } = description;
  const before = descriptions.get(old);
  const isKept = before?.tag === tag && before.properties.key === properties.key;
  const element = isKept ? old : document.createElement(tag);
  drawChildren(element, children, pass);
  for (const name of Object.keys({ ...(isKept && before.properties), ...properties })) {
    if (!HOOKS.includes(name)) set(element, name, properties[name], pass.afterEvent);
  }
  for (const hook of [!isKept && properties.mounted, properties.drawn]) {
    if (hook) pass.hooks.push(() => hook(element));
  }
  descriptions.set(element, description);
  return element;
}

function set(element, name, value, afterEvent) {
  if (name.startsWith("on")) {
    element[name] = value ? (event) => handle(event, value, afterEvent) : null;
  } else if (LIVE.includes(name)) {
    if (element[name] !== value) element[name] = value ?? "";
  } else if (value === false || value === null || value === undefined) {
    element.removeAttribute(name);
  } else if (element.getAttribute(name) !== String(value)) {
    element.setAttribute(name, value);
  }
}

async function handle(event, handler, afterEvent) {
  if (event.type === "submit") event.preventDefault();
  afterEvent();
  await handler(event);
  afterEvent();
}
