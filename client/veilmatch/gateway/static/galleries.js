// The list of galleries.
import { go } from "./address.js";
import { loading } from "./api.js";
import { state } from "./state.js";

/** Reads the list again. The first is chosen only if none was, and never for a lost one. */
export async function reloadGalleries() {
  const read = loading("galleries", {}, { value: state.galleries?.value });
  state.galleries = read;
  await read.done;
  if (read === state.galleries && state.gallery.name === null && read.value?.length) {
    go({ gallery: read.value[0].name }, { replace: true });
  }
}
