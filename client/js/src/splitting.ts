/**
 * Splits a template m between the two servers. The database server gets y = m + r, the
 * authentication server the seed of the pad r, and each gets shares of <y, r> and <a, r>, with
 * which they check the template's length. JavaScript's big integers are not constant-time.
 */

import { concat } from "hpke";
import type { Scheme } from "./templates.js";

const PRIME = 2n ** 192n - 2n ** 64n - 1n;
const ELEMENT_WORDS = 3; // A number modulo PRIME takes three words of 64 bits.
const SEED_BYTES = 32;
const NOISE_BOUND = 256;

/** All that one sample draws at random. None of it may ever serve twice. */
export interface Randomness {
  seed: Uint8Array;
  nonce: Uint8Array;
  /** Under CKKS, it keeps the template's squared length from naming the face. */
  noise: number[];
}

/** Returns new randomness, from the system's generator. */
export function freshRandomness(scheme: Scheme, dim: number): Randomness {
  const bytes = () => crypto.getRandomValues(new Uint8Array(SEED_BYTES));
  // The remainder of 64 bits is within 2^-55 of uniform.
  const words = crypto.getRandomValues(new BigUint64Array(scheme === "ckks" ? dim : 0));
  const noise = Array.from(
    words,
    (word) => Number(word % BigInt(2 * NOISE_BOUND + 1)) - NOISE_BOUND,
  );
  return { seed: bytes(), nonce: bytes(), noise };
}

/** Returns the database server's part of the template, and the `info` that binds the seal to it. */
export async function split(
  template: number[],
  scheme: Scheme,
  dim: number,
  context: Uint8Array,
  { seed, nonce, noise }: Randomness,
) {
  const m =
    scheme === "ckks" ? template.map((x, i) => Math.floor((x + noise[i] + 32) / 64)) : template;
  const vectors = m.length / dim;
  const fromSeed = await stream(seed, m.length + 2 * vectors * ELEMENT_WORDS);
  const words = fromSeed.slice(0, m.length);
  const theirShares = elementsOf(fromSeed.slice(m.length));

  const isXor = scheme === "ntru";
  const r = words.map((word) => (isXor ? word % 2n : 2n ** 62n + word / 4n));
  const y = m.map((value, i) => (isXor ? BigInt(value) ^ r[i] : BigInt(value) + r[i]));
  const padded = isXor ? Uint8Array.from(y, Number) : bytesOf(y);

  const maskSeed = await digest("mask", context, nonce, padded);
  const a = elementsOf(await stream(maskSeed, m.length * ELEMENT_WORDS));
  const products: bigint[] = [];
  for (let start = 0; start < m.length; start += dim) {
    const pad = r.slice(start, start + dim);
    for (const vector of [y, a]) {
      products.push(pad.reduce((sum, value, i) => sum + value * vector[start + i], 0n));
    }
  }
  const ours = products.map((product, i) => (((product - theirShares[i]) % PRIME) + PRIME) % PRIME);
  const shares = bytesOf(ours.flatMap((share) => [share, share >> 64n, share >> 128n]));
  return { padded, shares, info: await digest("info", maskSeed, shares) };
}

/** Returns SHA-256 of the label and the parts, each after its length, so that none can shift. */
export async function digest(label: string, ...parts: Uint8Array[]): Promise<Uint8Array> {
  const all = [new TextEncoder().encode(`veilmatch ${label} 1`), ...parts];
  const framed = concat(...all.flatMap((part) => [bytesOf([BigInt(part.length)]), part]));
  return new Uint8Array(await crypto.subtle.digest("SHA-256", new Uint8Array(framed)));
}

/** Returns the first words of AES-256's key stream in counter mode. */
async function stream(seed: Uint8Array, count: number): Promise<bigint[]> {
  const key = await crypto.subtle.importKey("raw", new Uint8Array(seed), "AES-CTR", false, [
    "encrypt",
  ]);
  const mode = { name: "AES-CTR", counter: new Uint8Array(16), length: 64 };
  const view = new DataView(await crypto.subtle.encrypt(mode, key, new Uint8Array(8 * count)));
  return Array.from({ length: count }, (_, i) => view.getBigUint64(8 * i, true));
}

/** Returns each three words as one number, least significant first. */
function elementsOf(words: bigint[]): bigint[] {
  return Array.from({ length: words.length / ELEMENT_WORDS }, (_, i) => {
    const at = ELEMENT_WORDS * i;
    return words[at] | (words[at + 1] << 64n) | (words[at + 2] << 128n);
  });
}

/** Returns the low 64 bits of each number, little-endian. */
function bytesOf(words: bigint[]): Uint8Array {
  const view = new DataView(new ArrayBuffer(8 * words.length));
  for (const [i, word] of words.entries()) view.setBigUint64(8 * i, word, true);
  return new Uint8Array(view.buffer);
}
