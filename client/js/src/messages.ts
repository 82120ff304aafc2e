/** Reads and writes the messages of challenges.proto and keys.proto, by their fields' numbers. */

import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import * as base64url from "jose/base64url";
import { InvalidChallenge } from "./errors.js";

const CHALLENGE_PREFIX = "veilmatch-challenge-1.";
const ANSWER_PREFIX = "veilmatch-answer-1.";
const MAX_TEXT_LENGTH = 32_768;

export interface SignedSealingKey {
  sealingKey: Uint8Array;
  signature: Uint8Array;
}

export interface ChallengeMessage {
  bytes: Uint8Array;
  key: SignedSealingKey;
  action: string;
  gallery: string;
  subject: string;
  scheme: string;
  dim: number;
  model: string;
  mean: number[];
  spread: number[];
}

export interface Sealed {
  padded: Uint8Array;
  nonce: Uint8Array;
  shares: Uint8Array;
  seal: Uint8Array;
}

/** One message's fields. As in Protocol Buffers, a field that is absent is empty or zero. */
class Fields {
  readonly #bytes = new Map<number, Uint8Array>();
  readonly #numbers = new Map<number, number>();

  constructor(message: Uint8Array) {
    const reader = new BinaryReader(message);
    while (reader.pos < reader.len) {
      const [field, type] = reader.tag();
      if (type === WireType.LengthDelimited) this.#bytes.set(field, reader.bytes());
      else if (type === WireType.Varint) this.#numbers.set(field, Number(reader.int64()));
      else reader.skip(type, field);
    }
  }

  number(field: number): number {
    return this.#numbers.get(field) ?? 0;
  }

  bytes(field: number): Uint8Array {
    return this.#bytes.get(field) ?? new Uint8Array();
  }

  text(field: number): string {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(this.bytes(field));
  }

  doubles(field: number): number[] {
    const reader = new BinaryReader(this.bytes(field));
    return Array.from({ length: Math.ceil(reader.len / 8) }, () => reader.double());
  }
}

/** Returns a challenge's fields, none of which is checked yet. */
export function parseChallenge(text: unknown): ChallengeMessage {
  if (typeof text !== "string" || !text.trimStart().startsWith(CHALLENGE_PREFIX)) {
    throw new InvalidChallenge(
      `this is no challenge, which is text that begins ${CHALLENGE_PREFIX}`,
    );
  }
  if (text.length > MAX_TEXT_LENGTH) {
    throw new InvalidChallenge(`the challenge is longer than ${MAX_TEXT_LENGTH} characters`);
  }
  try {
    const bytes = base64url.decode(text.trim().slice(CHALLENGE_PREFIX.length));
    const fields = new Fields(bytes);
    const key = new Fields(fields.bytes(1));
    return {
      bytes,
      key: { sealingKey: key.bytes(1), signature: key.bytes(2) },
      action: fields.text(3),
      gallery: fields.text(4),
      subject: fields.text(5),
      scheme: fields.text(6),
      dim: fields.number(7),
      model: fields.text(8),
      mean: fields.doubles(9),
      spread: fields.doubles(10),
    };
  } catch (cause) {
    throw new InvalidChallenge("the challenge is cut short or altered", { cause });
  }
}

/** Returns the fields of a SealingKey. Check its signature first. */
export function parseSealingKey(bytes: Uint8Array) {
  const fields = new Fields(bytes);
  return { security: fields.number(2), publicKey: fields.bytes(3), expires: fields.number(5) };
}

/** Returns an Answer as text. */
export function writeAnswer(challengeId: Uint8Array, sealed: Sealed, model: string): string {
  const sample = message(sealed.padded, sealed.nonce, sealed.shares, sealed.seal);
  const answer = message(challengeId, sample, new TextEncoder().encode(model));
  return ANSWER_PREFIX + base64url.encode(answer);
}

/** Returns a message that has these bytes as its fields 1, 2 and so on. */
function message(...fields: Uint8Array[]): Uint8Array {
  const writer = new BinaryWriter();
  for (const [i, bytes] of fields.entries()) {
    if (bytes.length) writer.tag(i + 1, WireType.LengthDelimited).bytes(bytes);
  }
  return writer.finish();
}
