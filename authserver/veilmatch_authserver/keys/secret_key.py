"""One secret key for all three schemes. SEAL does everything that touches its ring part."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import seal

from veilmatch_authserver.keys import ntru_secret
from veilmatch_core import sealio, wire
from veilmatch_core.keys import EvaluationKeys, PublicKey
from veilmatch_core.parameters import Parameters
from veilmatch_proto.v1 import stored_pb2
from veilmatch_service import signed_keys


@dataclass(frozen=True, eq=False)
class SecretKey:
    public: PublicKey = field(repr=False)
    rlwe: wire.KeyWords = field(repr=False)
    ntru: ntru_secret.NtruSecret = field(repr=False)
    predecessor_id: str

    @classmethod
    def generate(cls, parameters: Parameters, predecessor: PublicKey | None = None) -> Self:
        generator, n = seal.KeyGenerator(sealio.context(parameters)), parameters.degree
        rlwe = sealio.residues(generator.create_public_key().to_string(), 2, 3, n)
        ntru, ntru_public = ntru_secret.generate()
        created_ns = max(time.time_ns(), predecessor.created_ns + 1 if predecessor else 0)
        return cls(
            PublicKey(parameters, rlwe, ntru_public, created_ns),
            sealio.residues(generator.secret_key().to_string(), 3, n),
            ntru,
            predecessor.id if predecessor else "",
        )

    @classmethod
    def from_message(cls, message: stored_pb2.SecretKey) -> Self:
        public = signed_keys.from_message(message.public_key)
        rlwe = wire.key_from_bytes(message.rlwe, public.parameters)
        return cls(
            public, rlwe, ntru_secret.NtruSecret.from_bytes(message.ntru), message.predecessor_id
        )

    def insecure_to_message(self) -> stored_pb2.SecretKey:
        return stored_pb2.SecretKey(
            public_key=signed_keys.to_message(self.public),
            predecessor_id=self.predecessor_id,
            rlwe=self.rlwe.tobytes(),
            ntru=self.ntru.to_bytes(),
        )

    @property
    def id(self) -> str:
        return self.public.id

    @property
    def parameters(self) -> Parameters:
        return self.public.parameters

    @cached_property
    def _seal(self) -> tuple[Any, Any]:
        context = sealio.context(self.parameters)
        return context, sealio.load_key_polynomial(context, self.rlwe)

    @cached_property
    def _decryptor(self) -> Any:
        return seal.Decryptor(*self._seal)

    @cached_property
    def _heads_of_frames(self) -> dict[int, bytes]:
        """For one prime and for two: all that comes before c1 in SEAL's form of (0, c1)."""
        zeros = (np.zeros((2, primes, self.parameters.degree), np.uint64) for primes in (1, 2))
        return {len(z[1]): sealio.ciphertext_frame(self._seal[0], z)[: -z[1].nbytes] for z in zeros}

    def times_secret(self, c1: wire.Words) -> wire.KeyWords:
        """c1 * s, in NTT form: the decryption of (0, c1)."""
        frame = self._heads_of_frames[len(c1)] + c1.astype("<u8").data
        ciphertext = self._seal[0].from_cipher_str(frame)
        return sealio.residues(self._decryptor.decrypt(ciphertext).to_bytes(), *c1.shape)

    @cached_property
    def evaluation_keys(self) -> EvaluationKeys:
        generator, n = seal.KeyGenerator(*self._seal), self.parameters.degree
        steps = {pow(3, step, 2 * n): step for step in range(1, n // 2)} | {2 * n - 1: 0}
        galois = []
        for element in self.parameters.galois_elements:
            generator.create_galois_keys([steps[element]], keys := seal.GaloisKeys())
            galois.append(
                sealio.switching_key(keys.to_string(), n, empty_after=n - 1 - element // 2)
            )
        relinearisation = sealio.switching_key(generator.create_relin_keys().to_string(), n)
        return EvaluationKeys(relinearisation, np.stack(galois))
