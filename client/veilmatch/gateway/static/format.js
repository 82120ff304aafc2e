// Numbers, times and ids as people read them.

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const UNSEEN = /\p{Default_Ignorable_Code_Point}|[^\S ]/gu; // And every space but the plain one.

export function counted(count, noun, plural = `${noun}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
}

/** Returns a time of the API in the browser's zone. */
export function moment(time) {
  return TIME.format(new Date(time));
}

export function duration(seconds) {
  return `${(seconds * 1000).toFixed(seconds < 0.1 ? 1 : 0)} ms`;
}

export function size(bytes) {
  if (bytes < 1e3) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/**
 * Returns an id with all that cannot be seen marked: outer and doubled spaces, and unseen characters.
 * Each makes it another id, and some would reverse the sentence that the id stands in.
 */
export function legible(id) {
  const code = (unseen) => unseen.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  return id
    .replace(UNSEEN, (unseen) => `⟨U+${code(unseen)}⟩`)
    .replace(/^ +| +$| {2,}/g, (spaces) => "␣".repeat(spaces.length));
}

export function sentence(text) {
  return text.replace(/^./, (first) => first.toUpperCase()).replace(/[.;]?$/, ".");
}
