"""The calls that use a secret key. Each decrypts, takes one step of a protocol, and replies."""

import itertools
import os
from collections.abc import Iterator

import numpy as np
from cryptography.exceptions import InvalidTag
from google.protobuf.empty_pb2 import Empty

from veilmatch_authserver.keys import wrapping
from veilmatch_authserver.keys.store import KeyStore
from veilmatch_authserver.phases import decrypt, decrypt_with_indices, encrypt
from veilmatch_core import ntru, randomness
from veilmatch_core.arrays import Integers
from veilmatch_core.errors import MalformedCiphertext, ProtocolError
from veilmatch_core.protocols import (
    admission,
    comparison,
    ntru_count,
    oblivious_transfer,
    ranking,
    refresh,
    sealing,
    transciphering,
)
from veilmatch_core.schemes import Ntru, RingScheme, Scheme
from veilmatch_core.schemes.base import PadRows
from veilmatch_proto.v1 import authentication_pb2 as pb
from veilmatch_service.calls import Context
from veilmatch_service.messages import scheme_from_message
from veilmatch_service.statuses import from_other_server

_OFFER, _SEEDS = b"secret of an offer", b"seeds of the base transfers"  # What a ticket can hold.


def _refuse_if_any(failed_checks: set[str]) -> None:
    """Does not say which check failed, since that would tell a client more about the decryption."""
    if failed_checks:
        raise MalformedCiphertext(
            "the ciphertext was refused at admission: it is not a well-formed template under "
            "this key"
        )


class ProtocolCalls:
    """These calls are the authentication server's steps in `veilmatch_core.protocols`."""

    _keys: KeyStore

    def TranscipherRing(
        self, request: pb.TranscipherRequest, context: Context
    ) -> pb.TranscipherReply:
        """Returns the answer to a sealed sample's checks, and its pads under CKKS or BFV."""
        scheme = scheme_from_message(request.scheme, RingScheme)  # type: ignore[type-abstract]
        pads, answer = self._unseal(scheme, request)
        phases = transciphering.negated_pads(scheme, pads, reverse=request.as_probe)
        encrypted = [encrypt(self._keys.get(key_id), phases) for key_id in request.to_key_ids]
        return pb.TranscipherReply(answer=answer, ring_pads=encrypted)

    def TranscipherBits(
        self, request: pb.TranscipherRequest, context: Context
    ) -> pb.TranscipherReply:
        """Returns the answer to a sealed sample's checks, and its pads under NTRU."""
        scheme = scheme_from_message(request.scheme, Ntru)
        pads, answer = self._unseal(scheme, request)
        keys = (self._keys.get(key_id).public for key_id in request.to_key_ids)
        bodies = (ntru.pack(transciphering.encrypt_pads(key, pads)) for key in keys)
        encrypted = [pb.NtruCiphertexts(body=body) for body in bodies]
        return pb.TranscipherReply(answer=answer, ntru_pads=encrypted)

    def AdmitRing(self, request: pb.RingEvidence, context: Context) -> Empty:
        """Raises MalformedCiphertext unless the evidence shows a CKKS or BFV template."""
        scheme = scheme_from_message(request.scheme, RingScheme)  # type: ignore[type-abstract]
        phases = (decrypt(self._keys, part) for part in (request.support, request.products))
        _refuse_if_any(admission.failed_ring_checks(scheme, *phases))
        return Empty()

    def AdmitPlanes(self, request: pb.PlaneEvidence, context: Context) -> Empty:
        """Raises MalformedCiphertext unless the evidence shows an NTRU template."""
        scheme = scheme_from_message(request.scheme, Ntru)
        _refuse_if_any(admission.failed_plane_checks(scheme, decrypt(self._keys, request.planes)))
        return Empty()

    def OfferTransferKeys(self, request: pb.KeyId, context: Context) -> pb.TransferKeys:
        """Returns fresh public keys for the base transfers, and their secret as a ticket."""
        secret = os.urandom(randomness.SEED_BYTES)
        return pb.TransferKeys(
            public_keys=oblivious_transfer.offer_keys(secret),
            secret=self._ticket(request.id, secret, _OFFER),
        )

    @from_other_server()
    def OpenTransferCapsules(self, request: pb.TransferCapsules, context: Context) -> pb.Ticket:
        """Returns this server's seeds from the base transfers, as a ticket for `Compare`."""
        secret = self._from_ticket(request.secret, _OFFER)
        seeds = oblivious_transfer.decapsulate(secret, request.capsules)
        return self._ticket(request.secret.key_id, seeds.to_bytes(), _SEEDS)

    @from_other_server()
    def Compare(self, request: pb.ComparisonRequest, context: Context) -> pb.GarbledRows:
        """Returns the garbled comparison of each masked score, or of each pair's difference."""
        seeds = oblivious_transfer.SenderSeeds.from_bytes(self._from_ticket(request.seeds, _SEEDS))
        shares = comparison.authentication_shares(
            self._keys.get(request.seeds.key_id).parameters,
            comparison.Precision(request.gain, request.bits),
            np.concatenate([decrypt(self._keys, part) for part in request.masked_scores]),
            np.frombuffer(request.pairs, "<u2").reshape(-1, 2) if request.pairs else None,
        )
        choices = oblivious_transfer.Choices(request.nonce, request.corrections)
        rows = comparison.respond(seeds, shares, choices)
        return pb.GarbledRows(nonce=rows.nonce, body=rows.body)

    def Rank(self, request_iterator: Iterator[pb.VisibleScores], context: Context) -> pb.Ranking:
        """Returns which of the visible scores reach the threshold, best first."""
        first = next(request_iterator)
        parts = (p for each in itertools.chain([first], request_iterator) for p in each.scores)
        scheme = scheme_from_message(first.scheme, Scheme)  # type: ignore[type-abstract]
        hits = ranking.rank(scheme, first.threshold, (decrypt(self._keys, part) for part in parts))
        return pb.Ranking(hits=hits.tolist())

    def Recode(self, request: pb.RecodeRequest, context: Context) -> pb.RingCiphertexts:
        """Returns padded NTRU bits as signs in ring ciphertexts, where they can be counted."""
        scheme, padded_messages, noise = self._decrypt_bits(request.padded)
        if request.admit:
            _refuse_if_any(admission.failed_noise_checks(scheme, noise))
        key = self._keys.get(request.padded.key_id)
        return encrypt(key, ntru_count.recode(scheme, padded_messages))

    def Refresh(self, request: pb.RefreshRequest, context: Context) -> pb.RingCiphertexts:
        """Returns masked pages encrypted anew under the key that is asked for."""
        scheme = scheme_from_message(request.scheme, RingScheme)  # type: ignore[type-abstract]
        pages = (decrypt_with_indices(self._keys, page) for page in request.pages)
        phases = np.array([refresh.renew_lanes(scheme, *page) for page in pages])
        return encrypt(self._keys.get(request.to_key_id), phases)

    def RefreshBits(self, request: pb.RefreshBitsRequest, context: Context) -> pb.NtruCiphertexts:
        """Returns padded NTRU templates encrypted anew under the key that is asked for."""
        _, padded_messages, _ = self._decrypt_bits(request.padded)
        public_key = self._keys.get(request.to_key_id).public.ntru
        return pb.NtruCiphertexts(body=ntru.pack(ntru.encrypt(public_key, padded_messages)))

    def _unseal(self, scheme: Scheme, request: pb.TranscipherRequest) -> tuple[PadRows, bytes]:
        """Returns a sealed sample's pads, and the answer to its checks."""
        seed = self._keys.get(request.key_id).sealing.open(request.seal, request.info)
        checks = sealing.CheckRequest(request.seal, request.info, request.masked)
        with from_other_server():
            return sealing.answer_checks(scheme, seed, checks)

    @from_other_server()
    def _decrypt_bits(self, padded: pb.PaddedBits) -> tuple[Ntru, Integers, Integers]:
        """Returns the scheme, and the messages and the noise of at least one NTRU ciphertext."""
        scheme, body = scheme_from_message(padded.scheme, Ntru), padded.ciphertexts
        ciphertexts = scheme.unpack(body, max(1, len(body) // scheme.ciphertext_bytes))
        return scheme, *self._keys.get(padded.key_id).ntru.decrypt(ciphertexts)

    def _ticket(self, key_id: str, secret: bytes, purpose: bytes) -> pb.Ticket:
        body = wrapping.encrypt(self._keys.get(key_id).ticket_key, secret, purpose)
        return pb.Ticket(key_id=key_id, body=body)

    def _from_ticket(self, ticket: pb.Ticket, purpose: bytes) -> bytes:
        try:
            return wrapping.decrypt(self._keys.get(ticket.key_id).ticket_key, ticket.body, purpose)
        except InvalidTag:
            raise ProtocolError("the ticket was not made by a replica of this server") from None
