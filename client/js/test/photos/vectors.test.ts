/** Each step gives what Python's does. tests/browser/make_photo_vectors.py writes the vectors. */

import { readFileSync } from "node:fs";
import { inflateSync } from "node:zlib";
import { expect, test } from "vitest";
import { Detector } from "../../src/photos/detector.js";
import { PoorPhoto } from "../../src/photos/errors.js";
import { aligned, boxed, type Detection } from "../../src/photos/face.js";
import { rotation } from "../../src/photos/geometry.js";
import { pinOf, profileOf, YUNET_SHA256 } from "../../src/photos/profiles.js";
import { faultOf, measure, type Quality } from "../../src/photos/quality.js";
import { open, reduced } from "../../src/photos/reading.js";
import { blackImage, Frame, type Rgb } from "../../src/photos/resampling.js";

interface Search {
  width: number;
  height: number;
  looks: { size: [number, number]; found: Detection[] }[];
  face?: Detection;
  placement?: number[];
  error?: string;
  message?: string;
}

interface Vectors {
  detector: [string];
  profiles: { model: string; pin: string; preprocessing: object }[];
  readings: { photo: Rgb; factor: number; result: Rgb }[];
  photo: [Rgb];
  crops: { degrees: number; face: Detection; aligned: Rgb; boxed: Rgb }[];
  measures: { aligned: Rgb; quality: Quality }[];
  faults: { quality: Quality; scores: number[]; advice: (string | null)[] }[];
  searches: Search[];
}

const text = readFileSync(new URL("../../../../docs/vectors/photos.json", import.meta.url), "utf8");
const vectors: Vectors = JSON.parse(
  text.replace(/"([a-z]+)_([a-z])([a-z]+)":/g, (_, a, b, c) => `"${a}${b.toUpperCase()}${c}":`),
  (_, value) => {
    if (!value?.deflated) return value;
    const data = new Uint8ClampedArray(inflateSync(Buffer.from(value.deflated, "base64")));
    return { data, width: value.width, height: value.height };
  },
);

function expectNear(made: ArrayLike<number>, wanted: ArrayLike<number>, tolerance: number) {
  expect(made.length).toBe(wanted.length);
  const errors = Array.from(made, (value, n) => Math.abs(value - wanted[n]));
  expect(Math.max(...errors)).toBeLessThanOrEqual(tolerance);
}

function numbersOf({ box, landmarks, score }: Detection): number[] {
  return [box.left, box.top, box.width, box.height, ...landmarks.flat(), score];
}

/** Runs a search in which the network finds what it found in Python, and counts its looks. */
async function replay({ width, height, looks }: Search, quick: boolean) {
  let count = 0;
  const detector = new Detector(async (view) => {
    const { size, found } = looks[count++];
    expectNear([view.width, view.height], size, 1); // A whole number may be rounded up by chance.
    return found;
  });
  const picture = await open(blackImage(width, height));
  const outcome = await detector.faceIn(picture, quick).catch((error: Error) => error);
  return { outcome, count };
}

test("the detector has Python's hash", () => {
  expect(YUNET_SHA256).toBe(vectors.detector[0]);
});

test.each(vectors.profiles)("the profile of $model", ({ model, pin, preprocessing }) => {
  expect(pinOf(profileOf(model))).toBe(pin);
  expect(profileOf(model).preprocessing).toEqual(preprocessing);
});

test.each(vectors.readings)("reading %#", async ({ photo, factor, result }) => {
  expectNear(reduced(await open(photo), factor).data, result.data, 1);
});

test.each(vectors.crops)("crop %#, turned by $degrees degrees", (wanted) => {
  const frame = new Frame(vectors.photo[0], rotation(wanted.degrees));
  const face = { ...wanted.face, frame, seenAt: 1 };
  expectNear(aligned(face, 16).data, wanted.aligned.data, 1);
  expectNear(boxed(face, 16).data, wanted.boxed.data, 1);
});

test.each(vectors.measures)("measures %#", ({ aligned, quality }) => {
  const made = measure(aligned);
  expect(Object.keys(made)).toEqual(Object.keys(quality));
  expectNear(Object.values(made), Object.values(quality), 1e-3);
});

test.each(vectors.faults)("advice %#", ({ quality, scores, advice }) => {
  const faults = scores.map((score) => faultOf(quality, score));
  expect(faults.map((fault) => (fault ? new PoorPhoto(fault).message : null))).toEqual(advice);
});

test.each(vectors.searches)("search %# in $width x $height pixels", async (search) => {
  const { outcome, count } = await replay(search, false);
  if (outcome instanceof Error) {
    expect([outcome.name, outcome.message]).toEqual([search.error, search.message]);
  } else {
    expectNear(numbersOf(outcome), search.face ? numbersOf(search.face) : [], 1e-3);
    expectNear(outcome.frame.placement, search.placement ?? [], 1e-3);
  }
  expect(count).toBe(search.looks.length);
});

test.each(vectors.searches)(
  "quick search %# gives up early, or is the full one",
  async (search) => {
    const quick = await replay(search, true);
    if (search.looks.slice(0, 2).some(({ found }) => found.length > 0)) {
      const facts = ({ outcome, count }: typeof quick) => [
        outcome instanceof Error ? outcome.message : numbersOf(outcome),
        count,
      ];
      expect(facts(quick)).toEqual(facts(await replay(search, false)));
    } else {
      expect(quick).toMatchObject({ outcome: { name: "NoFace" }, count: 2 });
    }
  },
);
