"""What the database server needs from the authentication server for each key, fetched once."""

import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple, TypeVar

from veilmatch_core.errors import ProtocolError
from veilmatch_core.keys import EvaluationKeys, PublicKey
from veilmatch_core.protocols import oblivious_transfer
from veilmatch_core.ring import Evaluator
from veilmatch_dbserver.authservers import AuthServers
from veilmatch_proto.v1.authentication_pb2 import KeyId, Ticket, TransferCapsules
from veilmatch_proto.v1.keys_pb2 import SignedPublicKey, SignedSealingKey
from veilmatch_service import signed_keys
from veilmatch_service.statuses import from_other_server

T = TypeVar("T")

_RENEWAL_SECONDS = 3600


class BaseTransfers(NamedTuple):
    """This server's seeds, and a ticket with the authentication server's that only it can open."""

    seeds: oblivious_transfer.ReceiverSeeds
    ticket: Ticket

    def __repr__(self) -> str:
        return f"BaseTransfers({self.ticket.key_id})"


class Keyring:
    def __init__(self, folder: Path, authservers: AuthServers) -> None:
        self._folder, self._authservers = folder, authservers
        self._signed: dict[str, SignedPublicKey] = {}
        self._sealing_keys: dict[str, tuple[float, SignedSealingKey]] = {}  # With when to renew.
        self._evaluators: dict[str, Evaluator] = {}
        self._transfers: dict[str, BaseTransfers] = {}
        self._loading = threading.Lock()

    def signed(self, key_id: str) -> SignedPublicKey:
        """Returns the public key as clients get it, once its signature has been checked here."""
        if (signed := self._signed.get(key_id)) is None:
            signed = self._authservers.ask(lambda stub: stub.GetPublicKey, KeyId(id=key_id))
            with from_other_server():
                if signed_keys.verified(signed, self._folder).id != key_id:
                    raise ProtocolError("the authentication server sent another key than was asked")
            self._signed[key_id] = signed
        return signed

    def sealing_key(self, key_id: str) -> SignedSealingKey:
        """Returns the key that clients seal to, with a signature that has most of its life left."""
        renew_at, signed = self._sealing_keys.get(key_id, (0, SignedSealingKey()))
        if time.time() >= renew_at:
            signed = self._authservers.ask(lambda stub: stub.GetSealingKey, KeyId(id=key_id))
            key = signed_keys.verified_sealing_key(signed, self._folder)
            if key.key_id != key_id:
                raise ProtocolError("the authentication server sent another key than was asked")
            renew_at = key.expires - signed_keys.SEALING_KEY_SECONDS + _RENEWAL_SECONDS
            self._sealing_keys[key_id] = (renew_at, signed)
        return signed

    @from_other_server()
    def fetch(self, key_id: str) -> tuple[PublicKey, EvaluationKeys]:
        """Returns all that an evaluator is made from. None of it is secret."""
        public = signed_keys.verified(self.signed(key_id), self._folder)
        keys = self._authservers.ask(lambda stub: stub.GetEvaluationKeys, KeyId(id=key_id))
        return public, EvaluationKeys.from_bytes(
            public.parameters, keys.relinearisation, keys.galois
        )

    def evaluator(self, key_id: str) -> Evaluator:
        return self._once(self._evaluators, key_id, lambda: Evaluator(*self.fetch(key_id)))

    def base_transfers(self, key_id: str) -> BaseTransfers:
        """Returns the base transfers for hidden comparisons. They last as long as this key."""

        def run() -> BaseTransfers:
            return BaseTransfers(*self.run_base_transfers(key_id, oblivious_transfer.encapsulate))

        return self._once(self._transfers, key_id, run)

    @from_other_server()
    def run_base_transfers(
        self, key_id: str, encapsulate: Callable[[bytes], tuple[T, bytes]]
    ) -> tuple[T, Ticket]:
        """Carries new base transfers for whoever encapsulates, and returns what that kept."""
        offer = self._authservers.ask(lambda stub: stub.OfferTransferKeys, KeyId(id=key_id))
        kept, capsules = encapsulate(offer.public_keys)
        request = TransferCapsules(capsules=capsules, secret=offer.secret)
        return kept, self._authservers.ask(lambda stub: stub.OpenTransferCapsules, request)

    def _once(self, held: dict[str, T], key_id: str, make: Callable[[], T]) -> T:
        if (found := held.get(key_id)) is None:
            self.signed(key_id)  # Outside the lock, so that callers do not queue for an outage.
            with self._loading:
                found = held[key_id] = held.get(key_id) or make()
        return found

    def keep_only(self, key_ids: Collection[str]) -> None:
        for held in (self._signed, self._sealing_keys, self._evaluators, self._transfers):
            for key_id in set(held).difference(key_ids):
                held.pop(key_id, None)
