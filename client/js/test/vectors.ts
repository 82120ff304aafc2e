import { readFileSync } from "node:fs";

/** Returns one of the files of vectors that Python's tests check too. */
export function vectors<Contents>(name: string): Contents {
  const file = new URL(`../../../docs/vectors/${name}.json`, import.meta.url);
  return JSON.parse(readFileSync(file, "utf8"));
}

export const fromHex = (hex: string) => new Uint8Array(Buffer.from(hex, "hex"));
export const toHex = (bytes: Uint8Array) => Buffer.from(bytes).toString("hex");

export interface Drawn {
  seed: string;
  nonce: string;
  noise: number[] | null;
}

/** Returns the randomness that a vector was made with. */
export function drawnFor({ seed, nonce, noise }: Drawn) {
  return { seed: fromHex(seed), nonce: fromHex(nonce), noise: noise ?? [] };
}
