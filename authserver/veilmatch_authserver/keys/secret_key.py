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
from veilmatch_core.stock import Stock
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
    def _head_of_frame(self) -> bytes:
        """All that comes before c1 in SEAL's form of (0, c1)."""
        zero = np.zeros((2, 2, self.parameters.degree), dtype=np.uint64)
        return sealio.ciphertext_frame(self._seal[0], zero)[: -zero[1].nbytes]

    def times_secret(self, c1: wire.Words) -> wire.KeyWords:
        """c1 * s, in NTT form: the decryption of (0, c1)."""
        frame = self._head_of_frame + c1.astype("<u8").tobytes()
        ciphertext = self._seal[0].from_cipher_str(frame)
        return sealio.residues(self._decryptor.decrypt(ciphertext).to_bytes(), *c1.shape)

    @cached_property
    def zeros(self) -> Stock[wire.KeyWords]:
        """Encryptions of zero in NTT form, under the secret key, which makes the least noise."""
        context, n = self._seal[0], self.parameters.degree
        encryptor, zero = seal.Encryptor(*self._seal), seal.CKKSEncoder(context).encode(0.0, 1.0)
        return Stock(
            lambda: sealio.residues(encryptor.encrypt_symmetric(zero).to_string(), 2, 2, n), size=16
        )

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
