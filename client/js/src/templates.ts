/** From an embedding to the integers that a scheme encrypts. */

import { InvalidEmbedding, WrongDimension } from "./errors.js";

const DIMENSIONS = { ckks: [2, 2048], bfv: [4, 1024], ntru: [4, 1024] };
const CKKS_SCALE = 2 ** 26;

export type Scheme = keyof typeof DIMENSIONS;

/** The mean and spread of a model's unit vectors are taken out before they are ranked. */
export interface Standardisation {
  mean: number[];
  spread: number[];
}

/** Says whether a gallery can have this scheme and this many values in an embedding. */
export function isGallery(scheme: string, dim: number): scheme is Scheme {
  if (!Object.hasOwn(DIMENSIONS, scheme)) return false;
  const [fewest, most] = DIMENSIONS[scheme as Scheme];
  return fewest <= dim && dim <= most;
}

/** Returns the embedding as the scheme's integers, or refuses one that describes no face. */
export function templateOf(
  embedding: ArrayLike<number>,
  scheme: Scheme,
  dim: number,
  standardisation?: Standardisation,
): number[] {
  const unit = unitVector(embedding, dim);
  if (scheme === "ckks") return unit.map((value) => Math.round(value * CKKS_SCALE));
  // No refusal depends on the standardisation. Whoever relays a challenge can make one up, and
  // would read a value of the embedding from whether the device answers.
  refuseTies(unit);
  const quartiles = quartilesOf(standardisation ? standardised(unit, standardisation) : unit);
  if (scheme === "bfv") return quartiles.map((quartile) => 2 * quartile - 3);
  return [0, 1, 2].flatMap((plane) => quartiles.map((quartile) => Number(quartile > plane)));
}

function unitVector(embedding: ArrayLike<number>, dim: number): number[] {
  if (typeof embedding !== "object" || typeof embedding?.length !== "number") {
    throw new InvalidEmbedding("an embedding must be an array or a typed array of numbers");
  }
  if (embedding.length !== dim) {
    throw new WrongDimension(
      `the embedding has ${embedding.length} values, the gallery holds ${dim}; ` +
        "use the model that the gallery was made for",
    );
  }
  const values = Array.from(embedding);
  if (!values.every(Number.isFinite)) {
    throw new InvalidEmbedding("the embedding must hold finite numbers only");
  }
  if (values.every((value) => value === values[0])) {
    throw new InvalidEmbedding("the embedding is constant: all its values are equal");
  }
  // The largest is taken out first, so that the length cannot overflow.
  const largest = Math.max(...values.map(Math.abs));
  const scaled = values.map((value) => value / largest);
  const length = Math.hypot(...scaled);
  return scaled.map((value) => value / length);
}

function standardised(unit: number[], { mean, spread }: Standardisation): number[] {
  return unit.map((value, i) => (value - mean[i]) / spread[i]);
}

/** Ties across a quartile's edge are ranked by position, which says nothing about a face. */
function refuseTies(values: number[]): void {
  const dim = values.length;
  const sorted = Float64Array.from(values).sort();
  const tiedAtEdges = [1, 2, 3]
    .map((quarter) => Math.ceil((quarter * dim) / 4))
    .filter((edge) => sorted[edge - 1] === sorted[edge])
    .map((edge) => sorted[edge]);
  if (values.filter((value) => tiedAtEdges.includes(value)).length > dim / 4) {
    throw new InvalidEmbedding("the embedding has too many equal values to be ranked");
  }
}

/** Returns each value's quartile, 0 to 3. Equal values keep their order, as sorting is stable. */
function quartilesOf(values: number[]): number[] {
  const order = [...values.keys()].sort((i, j) => values[i] - values[j]);
  const quartiles = new Array<number>(values.length);
  for (const [place, i] of order.entries()) quartiles[i] = Math.floor((4 * place) / values.length);
  return quartiles;
}
