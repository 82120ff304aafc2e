import { generateKeyPairSync, sign, verify } from "node:crypto";
import { afterEach, expect, test, vi } from "vitest";
import { readChallenge } from "../src/challenge.js";
import {
  type Action,
  checkChallenge,
  type SealOptions,
  seal,
  VeilmatchError,
} from "../src/index.js";
import { writeAnswer } from "../src/messages.js";
import { contextOf } from "../src/seal.js";
import { withoutDer } from "../src/sealing-key.js";
import { split } from "../src/splitting.js";
import { templateOf } from "../src/templates.js";
import { type Drawn, drawnFor, fromHex, toHex, vectors } from "./vectors.js";

type Texts = "name" | "challenge" | "model" | "challenge_id" | "context" | "seal" | "answer";

const {
  authserver_authority: authority,
  answered,
  refused,
} = vectors<{
  authserver_authority: string;
  answered: (Drawn & Record<Texts, string> & { action: Action; embedding: number[] })[];
  refused: { name: string; challenge: string; error: string }[];
}>("challenges");
const [{ challenge, embedding }] = answered;
const options: SealOptions = { action: "verify", authority };

/** Returns "sealed" or the name of the error. The arguments may be of any type, as in JavaScript. */
async function outcome(...given: unknown[]): Promise<string> {
  try {
    await seal(...(given as Parameters<typeof seal>));
    return "sealed";
  } catch (error) {
    expect(error).toBeInstanceOf(VeilmatchError);
    return (error as Error).name;
  }
}

afterEach(() => {
  vi.unstubAllGlobals();
});

test.each(answered)("the answer is Python's: $name", async (vector) => {
  const { action, model } = vector;
  const { id, info, standardisation } = await readChallenge(vector.challenge, {
    action,
    authority,
  });
  const context = await contextOf(id, model);
  expect([id, context].map(toHex)).toEqual([vector.challenge_id, vector.context]);
  const template = templateOf(vector.embedding, info.scheme, info.dim, standardisation);
  const drawn = drawnFor(vector);
  const parts = await split(template, info.scheme, info.dim, context, drawn);
  const sealed = { ...parts, nonce: drawn.nonce, seal: fromHex(vector.seal) };
  expect(writeAnswer(id, sealed, model)).toBe(vector.answer);

  const fresh = () => seal(vector.challenge, vector.embedding, { action, authority, model });
  const [first, second] = [await fresh(), await fresh()];
  expect(first).toHaveLength(vector.answer.length);
  expect(first).not.toBe(second);
});

test.each(refused)("a challenge is refused if $name", async (vector) => {
  expect(await outcome(vector.challenge, embedding, options)).toBe(vector.error);
  await expect(checkChallenge(vector.challenge, options)).rejects.toHaveProperty(
    "name",
    vector.error,
  );
});

test("a challenge says what it is for, and must be the expected one", async () => {
  const expected = { ...options, gallery: "users", subject: "Zoe\u0308" };
  expect(await checkChallenge(` ${challenge}\n`, expected)).toEqual({
    action: "verify",
    gallery: "users",
    subject: "Zoë",
    scheme: "ckks",
    dim: 10,
  });
  for (const other of [{ gallery: "staff" }, { subject: "Ada" }, { subject: "" }]) {
    expect(await outcome(challenge, embedding, { ...expected, ...other })).toBe("InvalidChallenge");
  }
});

test("damage anywhere in a challenge gives a typed error, or an answer to another", async () => {
  const { id } = await readChallenge(challenge, options);
  for (let at = 0; at < challenge.length - 1; at += at < 80 || at > 1700 ? 1 : 37) {
    const swapped = challenge[at] === "_" ? "A" : "_";
    const start = challenge.slice(0, at);
    for (const damaged of [start, start + swapped + challenge.slice(at + 1)]) {
      await readChallenge(damaged, options).then(
        (read) => expect(read.id).not.toEqual(id),
        (error) => expect(error).toBeInstanceOf(VeilmatchError),
      );
    }
  }
}, 60_000);

test("bad arguments are typed errors", async () => {
  for (const text of [undefined, { challenge }, "", answered[0].answer, challenge.repeat(20)]) {
    expect(await outcome(text, embedding, options)).toBe("InvalidChallenge");
  }
  const changes = [
    { action: undefined },
    { authority: undefined },
    { authority: "x" },
    { model: 1 },
  ];
  for (const given of [undefined, null, ...changes.map((change) => ({ ...options, ...change }))]) {
    expect(await outcome(challenge, embedding, given)).toBe("InvalidArgument");
  }
  const broken = [Number.NaN, Infinity, "1", null].map((value) => [value, ...embedding.slice(1)]);
  for (const face of [null, "0123456789", new Float32Array(10), new Array(10), ...broken]) {
    expect(await outcome(challenge, face, options)).toBe("InvalidEmbedding");
  }
  expect(await outcome(challenge, embedding.slice(1), options)).toBe("WrongDimension");
  expect(await outcome(challenge, Float32Array.from(embedding), options)).toBe("sealed");
});

test("a made-up calibration does not decide whether an embedding is refused", () => {
  // Rounding ties a quarter of the values, and one more if the third value is near zero.
  const mean = [2 ** 60, 2 ** 60, 2 ** 48, 0, 0, 0, 0, 0];
  const spread = [1, 1, 2 ** -12, 1, 1, 1, 1, 1];
  for (const third of [3, 0]) {
    const template = templateOf([1, 2, third, 4, 5, 6, 7, 8], "bfv", 8, { mean, spread });
    expect(template).toEqual([-3, -3, -1, -1, 1, 1, 3, 3]);
  }
});

test("a page without WebCrypto is told to use HTTPS", async () => {
  vi.stubGlobal("crypto", {});
  expect(await outcome(challenge, embedding, options)).toBe("InsecureContext");
});

test("signatures of every length leave DER intact", () => {
  const { privateKey, publicKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const text = Buffer.from("text");
  const checker = { key: publicKey, dsaEncoding: "ieee-p1363" } as const;
  // About one number in 512 is so small that DER drops a byte of it.
  for (const unseen = new Set(["r31", "r32", "r33", "s31", "s32", "s33"]); unseen.size; ) {
    const der = sign("sha256", text, privateKey);
    const lengths = [`r${der[3]}`, `s${der[5 + der[3]]}`];
    if (lengths.filter((length) => unseen.delete(length)).length) {
      expect(verify("sha256", text, checker, withoutDer(der))).toBe(true);
    }
  }
}, 60_000);
