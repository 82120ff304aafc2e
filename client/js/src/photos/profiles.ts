/**
 * Model profiles, and the pins that tie a gallery to one.
 *
 * A pin is `NAME/DIM@sha256:HASH`, with the hash of the recogniser's file.
 */

import { InvalidArgument } from "../errors.js";

/** What a recogniser is fed: RGB, as (pixel - mean) / spread, `size` pixels square. */
export interface Preprocessing {
  crop: "landmarks" | "box";
  size: number;
  mean: number;
  spread: number;
}

/** A recogniser with known weights. */
export interface Profile {
  name: string;
  dim: number;
  sha256: string;
  preprocessing: Preprocessing;
}

/** The hash of face_detection_yunet_2023mar.onnx. */
export const YUNET_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4";

const ARCFACE: Preprocessing = { crop: "landmarks", size: 112, mean: 127.5, spread: 127.5 };
const PREPROCESSING = new Map<string, Preprocessing>([
  ["auraface", ARCFACE],
  ["arcface", ARCFACE],
  ["facenet", { crop: "box", size: 160, mean: 127.5, spread: 128 }],
  ["sface", { crop: "landmarks", size: 112, mean: 0, spread: 1 }],
  ["edgeface-xs", ARCFACE],
]);
const LISTED: Profile[] = [
  { name: "auraface", sha256: "a7933ea5330113b01c9b60351d8f4c33003f145d8470ac5f0e52ee2effe25c60" },
  {
    name: "edgeface-xs",
    sha256: "031b356a7f3a26edf42d85b5c1db620559f420797a1986a26e145ec011b7a8bb",
  },
].map((weights) => ({ ...weights, dim: 512, preprocessing: ARCFACE }));
const PIN = /^([a-z0-9-]+)\/([1-9][0-9]{0,5})@sha256:([0-9a-f]{64})$/;

/** Returns the profile that a pin refers to, or a name that fixes the weights. */
export function profileOf(model: string): Profile {
  const named = LISTED.find(({ name }) => name === String(model).toLowerCase());
  if (named) return named;
  const [, name, dim, sha256] = PIN.exec(model) ?? [];
  const preprocessing = PREPROCESSING.get(name);
  if (!preprocessing) {
    throw new InvalidArgument(
      `the model ${JSON.stringify(model)} names no weights whose hash could be checked; give ` +
        `${LISTED.map(({ name }) => name).join(", ")}, or the pin that Python's FaceModel gives`,
    );
  }
  const same = LISTED.find((one) => one.sha256 === sha256 && one.preprocessing === preprocessing);
  return same ?? { name, dim: Number(dim), sha256, preprocessing };
}

export function pinOf({ name, dim, sha256 }: Profile): string {
  return `${name}/${dim}@sha256:${sha256}`;
}
