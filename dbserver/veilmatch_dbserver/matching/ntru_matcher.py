"""NTRU: adding ciphertexts gives template XOR probe, whose bits are counted under a pad."""

from collections.abc import Collection, Sequence

from veilmatch_core import ntru
from veilmatch_core.arrays import Integers
from veilmatch_core.ntru import NtruCiphertexts
from veilmatch_core.protocols import admission, ntru_count, refresh, transciphering
from veilmatch_core.ring import Ciphertext, Ciphertexts
from veilmatch_core.schemes import Ntru
from veilmatch_core.schemes.base import PaddedRows
from veilmatch_dbserver.matching.matcher import Lane, Matcher
from veilmatch_dbserver.page import Page
from veilmatch_proto.v1 import authentication_pb2 as pb
from veilmatch_service.messages import ciphertexts_from_message, concealed_to_message
from veilmatch_service.statuses import from_other_server


class NtruMatcher(Matcher[Ntru, NtruCiphertexts]):
    """A probe is held as one NTRU ciphertext, and each lane of a page is another."""

    def transcipher(self, request: pb.TranscipherRequest) -> pb.TranscipherReply:
        return self.authservers.ask(lambda stub: stub.TranscipherBits, request)

    @from_other_server()
    def transciphered_probes(
        self, padded: PaddedRows, reply: pb.TranscipherReply
    ) -> list[NtruCiphertexts]:
        encrypted_pads = (self.scheme.unpack(pads.body, len(padded)) for pads in reply.ntru_pads)
        return [transciphering.flip_padded(padded, pads) for pads in encrypted_pads]

    def transciphered_pages(self, padded: PaddedRows, reply: pb.TranscipherReply) -> list[bytes]:
        [templates] = self.transciphered_probes(padded, reply)  # A probe is like any template.
        body, size = ntru.pack(templates), self.scheme.page_bytes
        return [body[at : at + size] for at in range(0, len(body), size)]

    def admit(
        self, key_id: str, body: bytes, probe_key_ids: Collection[str]
    ) -> dict[str, NtruCiphertexts]:
        template, evaluator = self.scheme.unpack(body, 1), self.keyring.evaluator(key_id)
        pads, recoded = self._recode(key_id, template, admit=True)
        planes = admission.plane_evidence(evaluator, self.scheme, pads, recoded)
        request = pb.PlaneEvidence(scheme=self.scheme_id, planes=concealed_to_message(planes))
        self.authservers.ask(lambda stub: stub.AdmitPlanes, request)
        return {other: self._refresh(template, key_id, other) for other in probe_key_ids}

    def _products(
        self, key_id: str, probe: NtruCiphertexts, lanes: Sequence[Lane]
    ) -> list[Ciphertext]:
        differences = ntru.xor(self._templates_in(lanes), probe)
        return ntru_count.count(self.scheme, *self._recode(key_id, differences))

    def with_template(self, page: bytes, lane: int, template: bytes) -> bytes:
        return page[: lane * len(template)] + template + page[(lane + 1) * len(template) :]

    def extract(self, lanes: Sequence[Lane]) -> list[bytes]:
        size = self.scheme.ciphertext_bytes
        return [page.body[lane * size : (lane + 1) * size] for page, lane in lanes]

    def stored_as_probes(
        self, lanes: Sequence[Lane], key_ids: Collection[str]
    ) -> list[dict[str, NtruCiphertexts]]:
        stored = ((page.key_id, self._templates_in([(page, lane)])) for page, lane in lanes)
        return [
            {other: self._refresh(template, key_id, other) for other in key_ids}
            for key_id, template in stored
        ]

    def refresh(self, pages: Sequence[Page], to_key_id: str) -> list[bytes]:
        bodies = {page.id: bytes(self.scheme.page_bytes) for page in pages}
        for key_id in {page.key_id for page in pages}:
            lanes = [(p, lane) for p in pages if p.key_id == key_id for lane in p.live_lanes]
            fresh = self._refresh(self._templates_in(lanes), key_id, to_key_id)
            for (page, lane), template in zip(lanes, fresh, strict=True):
                bodies[page.id] = self.with_template(bodies[page.id], lane, ntru.pack(template))
        return list(bodies.values())

    def _templates_in(self, lanes: Sequence[Lane]) -> NtruCiphertexts:
        return self.scheme.unpack(b"".join(self.extract(lanes)), len(lanes))

    def _pad(self, key_id: str, ciphertexts: NtruCiphertexts) -> tuple[Integers, pb.PaddedBits]:
        pads, padded = ntru_count.pad(self.keyring.evaluator(key_id).public_key, ciphertexts)
        body = ntru.pack(padded)
        return pads, pb.PaddedBits(scheme=self.scheme_id, key_id=key_id, ciphertexts=body)

    def _recode(
        self, key_id: str, ciphertexts: NtruCiphertexts, admit: bool = False
    ) -> tuple[Integers, Ciphertexts]:
        """Returns fresh pads, and the bits under those pads as signs in ring ciphertexts."""

        def pad() -> tuple[Integers, pb.RecodeRequest]:
            pads, padded = self._pad(key_id, ciphertexts)
            return pads, pb.RecodeRequest(padded=padded, admit=admit)

        pads, reply = self.authservers.exchange(lambda stub: stub.Recode, pad)
        count = ntru_count.recoded_count(self.scheme, len(ciphertexts))
        return pads, ciphertexts_from_message(reply, self.scheme.parameters, count)

    def _refresh(
        self, ciphertexts: NtruCiphertexts, key_id: str, to_key_id: str
    ) -> NtruCiphertexts:
        """Returns the ciphertexts under another key, or as they are if the key is the same."""
        if key_id == to_key_id:
            return ciphertexts

        def pad() -> tuple[Integers, pb.RefreshBitsRequest]:
            pads, padded = self._pad(key_id, ciphertexts)
            return pads, pb.RefreshBitsRequest(padded=padded, to_key_id=to_key_id)

        pads, reply = self.authservers.exchange(lambda stub: stub.RefreshBits, pad)
        with from_other_server():
            return refresh.unpad_bits(pads, self.scheme.unpack(reply.body, len(ciphertexts)))
