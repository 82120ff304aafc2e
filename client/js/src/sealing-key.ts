/** The authentication server's public key: its signature, and HPKE (RFC 9180) to it. */

import { KEM_MLKEM768_X25519, KEM_MLKEM1024_P384 } from "@panva/hpke-noble";
import { AEAD_AES_256_GCM, CipherSuite, concat, KDF_HKDF_SHA256, KDF_HKDF_SHA384 } from "hpke";
import { importX509 } from "jose/key/import";
import { InvalidArgument, WrongKey } from "./errors.js";
import { parseSealingKey, type SignedSealingKey } from "./messages.js";

const SIGNED_PREFIX = "veilmatch sealing key 1\n";
const SCALAR_BYTES = 32;

export interface SealingKey {
  suite: CipherSuite;
  publicKey: Uint8Array;
}

/** Returns the key, if the authority has signed it and the signature has not expired. */
export async function verifiedKey(
  signed: SignedSealingKey,
  authority: string,
): Promise<SealingKey> {
  const text = concat(new TextEncoder().encode(SIGNED_PREFIX), signed.sealingKey);
  const isSigned = await crypto.subtle.verify(
    { name: "ECDSA", hash: "SHA-256" },
    await signerOf(authority),
    withoutDer(signed.signature),
    new Uint8Array(text),
  );
  if (!isSigned) throw new WrongKey("the challenge's key is not signed by this authority");
  const { security, publicKey, expires } = parseSealingKey(signed.sealingKey);
  if (expires * 1000 < Date.now()) {
    throw new WrongKey(
      "the challenge's key has expired: it is a retired key, or this device's clock is ahead",
    );
  }
  return { suite: suiteFor(security), publicKey };
}

/** Returns the seed encrypted so that it opens only with the secret key and this `info`. */
export async function sealSeed(
  { suite, publicKey }: SealingKey,
  seed: Uint8Array,
  info: Uint8Array,
): Promise<Uint8Array> {
  const recipient = await suite.DeserializePublicKey(publicKey);
  const { encapsulatedSecret, ciphertext } = await suite.Seal(recipient, seed, { info });
  return concat(encapsulatedSecret, ciphertext);
}

function suiteFor(security: number): CipherSuite {
  if (security === 128)
    return new CipherSuite(KEM_MLKEM768_X25519, KDF_HKDF_SHA256, AEAD_AES_256_GCM);
  if (security === 256)
    return new CipherSuite(KEM_MLKEM1024_P384, KDF_HKDF_SHA384, AEAD_AES_256_GCM);
  throw new WrongKey(`the challenge's key is of ${security} bits, which needs a newer package`);
}

async function signerOf(authority: string): Promise<CryptoKey> {
  try {
    return await importX509(authority.trim(), "ES256");
  } catch (cause) {
    throw new InvalidArgument(
      "the option `authority` must be the text of authserver-authority.pem",
      {
        cause,
      },
    );
  }
}

/**
 * Returns an ECDSA signature's r and s side by side, as WebCrypto takes them. DER has them as
 * `30 length 02 length r 02 length s`. It checks nothing, since false numbers fail to verify.
 */
export function withoutDer(der: Uint8Array): Uint8Array<ArrayBuffer> {
  const endOfR = 4 + der[3];
  const r = der.subarray(4, endOfR).subarray(-SCALAR_BYTES);
  const s = der.subarray(endOfR + 2).subarray(-SCALAR_BYTES);
  const raw = new Uint8Array(2 * SCALAR_BYTES);
  raw.set(r, SCALAR_BYTES - r.length);
  raw.set(s, 2 * SCALAR_BYTES - s.length);
  return raw;
}
