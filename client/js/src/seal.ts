/** The two calls of the package: check a challenge, and answer it. */

import { type ChallengeInfo, type Expectations, readChallenge } from "./challenge.js";
import { InvalidArgument } from "./errors.js";
import { writeAnswer } from "./messages.js";
import { sealSeed } from "./sealing-key.js";
import { digest, freshRandomness, split } from "./splitting.js";
import { templateOf } from "./templates.js";

export interface SealOptions extends Expectations {
  /** The pin of the model that made the embedding. The server refuses another than the gallery's. */
  model?: string | undefined;
}

/**
 * Returns what a challenge asks for, after the checks that `seal` makes of it. Call it while the
 * camera opens: it names the gallery's model, and takes on the set-up that slows a first `seal`.
 *
 * @throws {WrongKey} if the authority did not sign the challenge's key, or that key has expired.
 * @throws {InvalidChallenge} if the challenge is malformed, or not the expected one.
 */
export async function checkChallenge(
  challenge: string,
  expected: Expectations,
): Promise<ChallengeInfo> {
  const { key, info } = await readChallenge(challenge, expected);
  await sealSeed(key, new Uint8Array(), new Uint8Array()); // It has the curve build its tables.
  return info;
}

/**
 * Returns the answer to a challenge: opaque text, which the application's backend passes on.
 * It serves one call, and neither the backend nor any one server can read the embedding from it.
 *
 * @throws {WrongKey} if the authority did not sign the challenge's key, or that key has expired.
 * @throws {InvalidChallenge} if the challenge is malformed, or not the expected one.
 * @throws {InvalidEmbedding} if the embedding describes no face, or has the wrong length.
 */
export async function seal(
  challenge: string,
  embedding: ArrayLike<number>,
  options: SealOptions,
): Promise<string> {
  const { id, key, info, standardisation } = await readChallenge(challenge, options);
  const model = options.model ?? "";
  if (typeof model !== "string") throw new InvalidArgument("model must be text");
  const template = templateOf(embedding, info.scheme, info.dim, standardisation);
  const context = await contextOf(id, model);
  const drawn = freshRandomness(info.scheme, info.dim);
  const parts = await split(template, info.scheme, info.dim, context, drawn);
  const sealedSeed = await sealSeed(key, drawn.seed, parts.info);
  return writeAnswer(id, { ...parts, nonce: drawn.nonce, seal: sealedSeed }, model);
}

/** Returns what an answer's seal is bound to: the whole challenge, and the face model. */
export function contextOf(challengeId: Uint8Array, model: string): Promise<Uint8Array> {
  return digest("answer", challengeId, new TextEncoder().encode(model));
}
