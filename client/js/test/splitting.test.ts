import { expect, test } from "vitest";
import { InvalidEmbedding } from "../src/errors.js";
import { freshRandomness, split } from "../src/splitting.js";
import { type Scheme, type Standardisation, templateOf } from "../src/templates.js";
import { type Drawn, drawnFor, fromHex, toHex, vectors } from "./vectors.js";

interface TemplateCase extends Record<Scheme, number[] | null> {
  name: string;
  embedding: number[];
  calibration?: Standardisation;
}

interface SealedCase extends Drawn {
  name: string;
  scheme: Scheme;
  dim: number;
  templates: number[][];
  context: string;
  info: string;
  sample: { padded: string; shares: string };
}

const { templates } = vectors<{ templates: TemplateCase[] }>("vectors");
const { accepted } = vectors<{ accepted: SealedCase[] }>("sealed");

test.each(templates)("the templates are Python's: $name", (vector) => {
  const { embedding, calibration } = vector;
  for (const scheme of ["ckks", "bfv", "ntru"] as const) {
    const make = () => templateOf(embedding, scheme, embedding.length, calibration);
    if (vector[scheme]) expect(make()).toEqual(vector[scheme]);
    else expect(make).toThrow(InvalidEmbedding);
  }
});

test.each([2 ** -1000, 2 ** 1022])("a template does not depend on the scale %d", (scale) => {
  const [{ embedding, ckks }] = templates;
  const scaled = embedding.map((value) => value * scale);
  expect(templateOf(scaled, "ckks", scaled.length)).toEqual(ckks);
});

test.each(accepted)("the shares are Python's: $scheme $name", async (vector) => {
  const { templates, scheme, dim, context, sample } = vector;
  const parts = await split(templates.flat(), scheme, dim, fromHex(context), drawnFor(vector));
  const computed = [parts.padded, parts.shares, parts.info].map(toHex);
  expect(computed).toEqual([sample.padded, sample.shares, vector.info]);
});

test("randomness is fresh, and the noise takes each value from -256 to 256", () => {
  const draws = Array.from({ length: 20 }, () => freshRandomness("ckks", 2048));
  expect(new Set(draws.flatMap(({ seed, nonce }) => [seed, nonce].map(toHex))).size).toBe(40);
  const everyValue = Array.from({ length: 513 }, (_, i) => i - 256);
  expect(new Set(draws.flatMap(({ noise }) => noise))).toEqual(new Set(everyValue));
});
