"""Public keys, fetched from the authentication server and checked against its signature."""

import threading
from collections.abc import Collection
from pathlib import Path

from veilmatch_core.errors import ProtocolError
from veilmatch_core.keys import EvaluationKeys, PublicKey
from veilmatch_core.ring import Evaluator
from veilmatch_dbserver.authservers import AuthServers
from veilmatch_proto.v1.authentication_pb2 import KeyId
from veilmatch_proto.v1.keys_pb2 import SignedPublicKey
from veilmatch_service import signed_keys
from veilmatch_service.statuses import from_other_server


class Keyring:
    def __init__(self, folder: Path, authservers: AuthServers) -> None:
        self._folder, self._authservers = folder, authservers
        self._signed: dict[str, SignedPublicKey] = {}
        self._evaluators: dict[str, Evaluator] = {}
        self._loading = threading.Lock()

    def signed(self, key_id: str) -> SignedPublicKey:
        if (signed := self._signed.get(key_id)) is None:
            signed = self._authservers.ask(lambda stub: stub.GetPublicKey, KeyId(id=key_id))
            with from_other_server():
                if signed_keys.verified(signed, self._folder).id != key_id:
                    raise ProtocolError("the authentication server sent another key than was asked")
            self._signed[key_id] = signed
        return signed

    def fetch(self, key_id: str) -> tuple[PublicKey, EvaluationKeys]:
        """All that an evaluator is made from. None of it is secret."""
        public = signed_keys.verified(self.signed(key_id), self._folder)
        keys = self._authservers.ask(lambda stub: stub.GetEvaluationKeys, KeyId(id=key_id))
        with from_other_server():
            return public, EvaluationKeys.from_bytes(
                public.parameters, keys.relinearisation, keys.galois
            )

    def evaluator(self, key_id: str) -> Evaluator:
        if (evaluator := self._evaluators.get(key_id)) is None:
            self.signed(key_id)  # Outside the lock, so that callers do not queue for an outage.
            with self._loading:
                evaluator = self._evaluators.get(key_id) or Evaluator(*self.fetch(key_id))
                self._evaluators[key_id] = evaluator
        return evaluator

    def keep_only(self, key_ids: Collection[str]) -> None:
        for held in (self._signed, self._evaluators):
            for key_id in set(held).difference(key_ids):
                held.pop(key_id, None)
