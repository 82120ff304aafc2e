/**
 * Refuses a face that shows too little to tell people apart.
 *
 * A recogniser maps the faces that it cannot read to a few common directions, so two such photos
 * match whoever is in them. docs/photos.md specifies these measures and their limits.
 */

import { type Fault, PoorPhoto } from "./errors.js";
import { aligned, type Face } from "./face.js";
import { mirrored, type Rgb } from "./resampling.js";

/** Rows and columns of the aligned face, without their ends. */
type Region = readonly [top: number, bottom: number, left: number, right: number];

const SIZE = 112;
const INNER_FACE: Region = [40, 104, 28, 84];
const UPPER_FACE: Region = [40, 66, 28, 84]; // A white mask leaves it alone.
const NOSE_AND_MOUTH: Region = [70, 100, 42, 70];
const CHEEKS: Region[] = [
  [68, 82, 28, 42],
  [68, 82, 70, 84],
];
const EYES: Region[] = [
  [47, 57, 30, 47],
  [47, 57, 65, 82],
];

// The pixels are one array, in which these steps lead to the neighbours.
const RIGHT = 1;
const DOWN = SIZE;
// A step for each direction, with the least sharpness that is taken along it.
const LEAST_SHARPNESS = [
  { step: 2 * RIGHT, least: 0.18 },
  { step: 2 * DOWN, least: 0.22 },
  { step: DOWN + RIGHT, least: 0.14 },
  { step: DOWN - RIGHT, least: 0.14 },
];
const NOISE_IN_CURVATURE = 1.4; // How much of the fine curvature is put down to each unit of noise.
const TINY = 1e-3; // It keeps the measures of a blank face finite.

/** The measures of one face. Grey values run from 0 to 255. */
export interface Quality {
  /** The spread of the grey values. */
  contrast: number;
  /** The share of pixels around the eyes that are white. */
  burntOut: number;
  /** The share of pixels that differ from a neighbour more than skin does. */
  harshness: number;
  /** How much lighter the eyes are than the cheeks, relative to the contrast. */
  eyeLightness: number;
  /** Relative to the detail of the whole face, as are the next three. */
  mouthDetail: number;
  cheekDetail: number;
  eyeDetail: number;
  grain: number;
  /** The share of pixels whose neighbours are alike, as within a block. */
  flatness: number;
  /** In the worst direction, as a multiple of the least that is taken. */
  sharpness: number;
}

/** Throws PoorPhoto, with the first fault that is found. */
export function requireRecognisable(face: Face): void {
  const fault = faultOf(measure(aligned(face, SIZE)), face.score);
  if (fault) throw new PoorPhoto(fault);
}

export function faultOf(quality: Quality, score: number): Fault | undefined {
  if (quality.contrast < 24) return "dark";
  if (quality.burntOut > 0.3) return "washed-out";
  if (quality.harshness > 0.06) return "harsh";
  if (quality.grain > 0.55) return "grainy";
  // Where a good photo can come close on a measure, the detector's doubt is asked for too.
  if (quality.mouthDetail < 0.45 || (quality.cheekDetail > 0.7 && score < 0.915)) return "covered";
  if (quality.eyeDetail < 0.6) return "eyes-hidden";
  if (quality.sharpness < 1) return "blurred";
  if (quality.flatness > (score < 0.9 ? 0.08 : 0.15)) return "coarse";
  if (quality.eyeLightness > 0.1 && score < 0.9) return "glare";
  if (score < 0.85) return "unclear";
  return undefined;
}

export function measure({ data }: Rgb): Quality {
  const greys = Float32Array.from(
    { length: SIZE * SIZE },
    (_, at) => 0.299 * data[3 * at] + 0.587 * data[3 * at + 1] + 0.114 * data[3 * at + 2],
  );
  const [smooth, smoother] = [blurred(greys, 1), blurred(greys, 3)];

  // Each of these gives a value for the pixel at an index.
  const grey = (at: number) => greys[at];
  const detail = (at: number) => Math.abs(smooth[at] - smoother[at]);
  const across = (at: number) => Math.abs(greys[at + RIGHT] - greys[at - RIGHT]);
  const down = (at: number) => Math.abs(greys[at + DOWN] - greys[at - DOWN]);
  const curvature = (at: number, step: number) =>
    Math.abs(smooth[at + step] + smooth[at - step] - 2 * smooth[at]);

  const meanDetail = mean(over(INNER_FACE, detail)) + TINY;
  const noise = median(over(INNER_FACE, (at) => Math.abs(greys[at] - smooth[at])));
  const inner = over(INNER_FACE, grey);
  const contrast = quantile(inner, 0.95) - quantile(inner, 0.05);
  const [eyeGrey, cheekGrey] = [EYES, CHEEKS].map((pair) =>
    mean(pair.map((region) => mean(over(region, grey)))),
  );
  const eyes = EYES.map((eye) => median(over(eye, (at) => curvature(at, 4 * RIGHT))));
  // The curvature over one step, less the part that noise explains, against that over three.
  const sharpness = (step: number) => {
    const [fine, coarse] = [1, 3].map((n) =>
      mean(over(INNER_FACE, (at) => curvature(at, n * step) ** 2)),
    );
    return Math.sqrt(Math.max(fine - (NOISE_IN_CURVATURE * noise) ** 2, 0) / (coarse + TINY));
  };
  return {
    contrast,
    burntOut: share(UPPER_FACE, (at) => grey(at) >= 247),
    harshness: share(INNER_FACE, (at) => Math.max(across(at), down(at)) > 110),
    eyeLightness: (eyeGrey - cheekGrey) / (contrast + TINY),
    mouthDetail: median(over(NOSE_AND_MOUTH, detail)) / meanDetail,
    cheekDetail: Math.min(...CHEEKS.map((cheek) => median(over(cheek, detail)))) / meanDetail,
    eyeDetail: Math.max(...eyes) / meanDetail,
    grain: noise / meanDetail,
    flatness: share(INNER_FACE, (at) => across(at) + down(at) < contrast / 100),
    sharpness: Math.min(...LEAST_SHARPNESS.map(({ step, least }) => sharpness(step) / least)),
  };
}

/** Returns the values of a region's pixels. */
function over([top, bottom, left, right]: Region, valueAt: (at: number) => number): number[] {
  const values = [];
  for (let y = top; y < bottom; y++) {
    for (let x = left; x < right; x++) values.push(valueAt(y * DOWN + x));
  }
  return values;
}

function share(region: Region, holdsAt: (at: number) => boolean): number {
  return mean(over(region, (at) => Number(holdsAt(at))));
}

function mean(values: number[]): number {
  return values.reduce((sum, value) => sum + value) / values.length;
}

function median(values: number[]): number {
  return quantile(values, 0.5);
}

/** Interpolates between the two nearest values, as NumPy does. */
function quantile(values: number[], fraction: number): number {
  const sorted = Float64Array.from(values).sort();
  const rank = fraction * (sorted.length - 1);
  const [below, above] = [sorted[Math.floor(rank)], sorted[Math.ceil(rank)]];
  return below + (above - below) * (rank % 1);
}

/** Returns the greys under a Gaussian kernel that ends at three deviations. */
function blurred(greys: Float32Array, deviation: number): Float32Array {
  const reach = 3 * deviation;
  const bell = Array.from({ length: 2 * reach + 1 }, (_, n) =>
    Math.exp(-((n - reach) ** 2) / (2 * deviation ** 2)),
  );
  const total = bell.reduce((sum, weight) => sum + weight);
  const columns = Array.from({ length: SIZE + 2 * reach }, (_, x) => mirrored(x - reach, SIZE));
  // This blurs the rows and writes them as columns, so done twice it blurs both.
  const pass = (values: Float32Array) => {
    const result = new Float32Array(values.length);
    for (let y = 0; y < SIZE; y++) {
      for (let x = 0; x < SIZE; x++) {
        let sum = 0;
        for (let n = 0; n < bell.length; n++) sum += bell[n] * values[y * DOWN + columns[x + n]];
        result[x * DOWN + y] = sum / total;
      }
    }
    return result;
  };
  return pass(pass(greys));
}
