"""The ring's secret key. SEAL generates it, and does every multiplication by it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import seal

from veilmatch_core import sealio, wire
from veilmatch_core.keys import EvaluationKeys
from veilmatch_core.parameters import Parameters


@dataclass(frozen=True, eq=False)
class RingSecret:
    """The ternary polynomial s that CKKS and BFV share, in NTT form."""

    parameters: Parameters
    words: wire.KeyWords = field(repr=False)

    @cached_property
    def _context(self) -> Any:
        return sealio.context(self.parameters)

    @cached_property
    def _decryptor(self) -> Any:
        return seal.Decryptor(self._context, sealio.load_key_polynomial(self._context, self.words))

    @cached_property
    def _bytes_before_c1(self) -> dict[int, bytes]:
        """By the number of primes, this is how SEAL's form of a ciphertext (0, c1) begins."""
        zeros = (np.zeros((2, primes, self.parameters.degree), np.uint64) for primes in (1, 2))
        return {len(z[1]): sealio.ciphertext_frame(self._context, z)[: -z[1].nbytes] for z in zeros}

    def times(self, c1: wire.Words) -> wire.KeyWords:
        """Returns c1 * s in NTT form, which SEAL computes as the decryption of (0, c1)."""
        frame = self._bytes_before_c1[len(c1)] + c1.astype("<u8").data
        ciphertext = self._context.from_cipher_str(frame)
        return sealio.residues(self._decryptor.decrypt(ciphertext).to_bytes(), *c1.shape)

    @cached_property
    def evaluation_keys(self) -> EvaluationKeys:
        """These are the public keys for relinearisation and automorphisms, made at first use."""
        secret = sealio.load_key_polynomial(self._context, self.words)
        generator, n = seal.KeyGenerator(self._context, secret), self.parameters.degree
        # SEAL asks for rotations: k steps are the element 3^k, and 0 steps the element 2N - 1.
        steps = {pow(3, step, 2 * n): step for step in range(1, n // 2)} | {2 * n - 1: 0}
        galois = []
        for element in self.parameters.galois_elements:
            generator.create_galois_keys([steps[element]], keys := seal.GaloisKeys())
            galois.append(
                sealio.switching_key(keys.to_string(), n, empty_after=n - 1 - element // 2)
            )
        relinearisation = sealio.switching_key(generator.create_relin_keys().to_string(), n)
        return EvaluationKeys(relinearisation, np.stack(galois))


def generate(parameters: Parameters) -> tuple[RingSecret, wire.KeyWords]:
    """Returns a new secret, and the public key that goes with it."""
    generator, n = seal.KeyGenerator(sealio.context(parameters)), parameters.degree
    secret = RingSecret(parameters, sealio.residues(generator.secret_key().to_string(), 3, n))
    return secret, sealio.residues(generator.create_public_key().to_string(), 2, 3, n)
