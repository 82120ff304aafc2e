/** Gets a model's file from the browser's cache or from its address, and checks its hash. */

import { InsecureContext, InvalidArgument } from "../errors.js";
import { ConfigError, WrongModel } from "./errors.js";

/** The name of the cache, in the browser's Cache Storage, that holds the models. */
export const MODEL_CACHE = "veilmatch-models";

/** The address of an ONNX file, or its bytes. */
export type ModelFile = string | URL | Uint8Array;

/** In bytes. The total is undefined while it is not known, as for a compressed download. */
export interface Progress {
  loaded: number;
  total: number | undefined;
}

export interface Wanted {
  role: "detector" | "recogniser";
  file: ModelFile;
  sha256: string;
  cache: boolean;
  signal: AbortSignal | undefined;
  onProgress: (progress: Progress) => void;
}

type Bytes = Uint8Array<ArrayBuffer>;

export async function checkedWeights(wanted: Wanted): Promise<Bytes> {
  const { role, file, sha256 } = wanted;
  if (!(typeof file === "string" || file instanceof URL || file instanceof Uint8Array)) {
    throw new InvalidArgument(`give the ${role} as the address of its ONNX file, or as its bytes`);
  }
  if (!globalThis.crypto?.subtle) {
    throw new InsecureContext("a hash needs WebCrypto: serve the page over HTTPS or on localhost");
  }
  const isKept = wanted.cache && !(file instanceof Uint8Array);
  // The cache is checked like a download, so a damaged copy is replaced.
  let bytes = isKept ? await fromCache(sha256) : undefined;
  if (!bytes || (await hashOf(bytes)) !== sha256) {
    bytes = file instanceof Uint8Array ? new Uint8Array(file) : await download(file, wanted);
    const found = await hashOf(bytes);
    if (found !== sha256) {
      throw new WrongModel(
        `the ${role} is another model, or is damaged: its SHA-256 is ${found}, and ${sha256} is ` +
          "wanted; check what its address serves",
      );
    }
    if (isKept) await toCache(sha256, bytes);
  }
  wanted.onProgress({ loaded: bytes.length, total: bytes.length });
  return bytes;
}

async function hashOf(bytes: Bytes): Promise<string> {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

async function download(address: string | URL, wanted: Wanted): Promise<Bytes> {
  const { role, signal, onProgress } = wanted;
  try {
    // The browser's HTTP cache would hold a second copy, or go on serving a wrong file.
    const response = await fetch(address, { signal, cache: wanted.cache ? "no-store" : "default" });
    if (!response.ok || !response.body) throw new Error(`HTTP status ${response.status}`);
    const { headers } = response;
    const length = headers.has("Content-Encoding") ? 0 : Number(headers.get("Content-Length"));
    let loaded = 0;
    const counter = new TransformStream<Bytes, Bytes>({
      transform(chunk, controller) {
        loaded += chunk.length;
        onProgress({ loaded, total: loaded <= length ? length : undefined });
        controller.enqueue(chunk);
      },
    });
    return new Uint8Array(await new Response(response.body.pipeThrough(counter)).arrayBuffer());
  } catch (cause) {
    signal?.throwIfAborted();
    throw new ConfigError(`could not download the ${role} from ${address} (${cause})`, { cause });
  }
}

// The cache only saves time. Node has none, and a browser may deny it or have no room.

const cacheKey = (sha256: string) => `/sha256/${sha256}`;

async function fromCache(sha256: string): Promise<Bytes | undefined> {
  try {
    const response = await caches.match(cacheKey(sha256), { cacheName: MODEL_CACHE });
    return response && new Uint8Array(await response.arrayBuffer());
  } catch {
    return undefined;
  }
}

async function toCache(sha256: string, bytes: Bytes): Promise<void> {
  try {
    await (await caches.open(MODEL_CACHE)).put(cacheKey(sha256), new Response(bytes));
  } catch {
    // The model is downloaded again next time.
  }
}
