// Numbers, times and ids as people read them.

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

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

/** Returns an id with its outer and doubled spaces marked, since they make it another id. */
export function legible(id) {
  return id.replace(/^\s+|\s+$|\s{2,}/g, (spaces) => "␣".repeat(spaces.length));
}

export function sentence(text) {
  return text.replace(/^./, (first) => first.toUpperCase()).replace(/[.;]?$/, ".");
}
