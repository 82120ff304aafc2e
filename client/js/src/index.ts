/**
 * Seals a face on the user's own device, so that no server sees it.
 *
 * ```js
 * const answer = await seal(challenge, embedding, { action: "verify", gallery: "staff", authority });
 * ```
 *
 * The project's docs/wire-format.md explains each step.
 */

export type { Action, ChallengeInfo, Expectations } from "./challenge.js";
export * from "./errors.js";
export { checkChallenge, type SealOptions, seal } from "./seal.js";
export type { Scheme } from "./templates.js";
