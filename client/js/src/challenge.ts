/** Checks a challenge, which comes through a backend that the device need not trust. */

import { InsecureContext, InvalidArgument, InvalidChallenge } from "./errors.js";
import { type ChallengeMessage, parseChallenge } from "./messages.js";
import { type SealingKey, verifiedKey } from "./sealing-key.js";
import { digest } from "./splitting.js";
import { isGallery, type Scheme, type Standardisation } from "./templates.js";

const ACTIONS = ["enrol", "verify", "identify"] as const;

export type Action = (typeof ACTIONS)[number];

/** What the device requires of a challenge. */
export interface Expectations {
  /** What the person agreed to do. A challenge for another action is refused. */
  action: Action;
  /** The text of authserver-authority.pem. Ship it with your code, and never with a challenge. */
  authority: string;
  /** If given, another gallery is refused. Give it: hits among a backend's decoys show the face. */
  gallery?: string | undefined;
  /** If given, a challenge for another subject is refused. */
  subject?: string | number | undefined;
}

/** What a challenge asks for. If any of it was changed on the way, the answer will be refused. */
export interface ChallengeInfo {
  action: Action;
  gallery: string;
  /** A search has none. */
  subject: string | undefined;
  scheme: Scheme;
  /** The number of values in an embedding. */
  dim: number;
  /** The name or pin of the gallery's face model, if it has one. */
  model: string | undefined;
}

export interface CheckedChallenge {
  id: Uint8Array;
  key: SealingKey;
  info: ChallengeInfo;
  standardisation: Standardisation | undefined;
}

/** Returns the challenge's parts, once its key is verified and it is the expected one. */
export async function readChallenge(
  text: string,
  expected: Expectations,
): Promise<CheckedChallenge> {
  if (!globalThis.crypto?.subtle) {
    throw new InsecureContext("sealing needs WebCrypto: serve the page over HTTPS or on localhost");
  }
  if (!ACTIONS.includes(expected?.action)) {
    throw new InvalidArgument('the option `action` must be "enrol", "verify" or "identify"');
  }
  const message = parseChallenge(text);
  const key = await verifiedKey(message.key, expected.authority);
  for (const name of ["action", "gallery", "subject"] as const) {
    const wanted = expected[name];
    if (wanted !== undefined && message[name] !== String(wanted).normalize("NFC")) {
      throw new InvalidChallenge(`the challenge is for another ${name} than "${wanted}"`);
    }
  }
  const { gallery, subject, scheme, dim, model } = message;
  if (!isGallery(scheme, dim)) {
    throw new InvalidChallenge("the challenge's scheme and dimension describe no gallery");
  }
  return {
    id: await digest("challenge id", message.bytes),
    key,
    info: {
      action: expected.action,
      gallery,
      subject: subject || undefined,
      scheme,
      dim,
      model: model || undefined,
    },
    standardisation: standardisationIn(message),
  };
}

function standardisationIn({ mean, spread, dim }: ChallengeMessage): Standardisation | undefined {
  if (!mean.length && !spread.length) return undefined;
  const fits = mean.length === dim && spread.length === dim;
  if (!fits || ![...mean, ...spread].every(Number.isFinite) || Math.min(...spread) <= 0) {
    throw new InvalidChallenge("the challenge's calibration does not fit its gallery");
  }
  return { mean, spread };
}
