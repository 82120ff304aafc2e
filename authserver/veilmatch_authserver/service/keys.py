"""The calls that hand out public keys, and that make, copy and destroy secret ones."""

from pathlib import Path

from google.protobuf.empty_pb2 import Empty

from veilmatch_authserver.keys import files
from veilmatch_authserver.keys.store import KeyStore
from veilmatch_core.errors import ProtocolError
from veilmatch_proto.v1 import authentication_pb2 as pb
from veilmatch_proto.v1 import keys_pb2
from veilmatch_service import certificates, signed_keys
from veilmatch_service.calls import Context
from veilmatch_service.folders import Role
from veilmatch_service.mutex import Mutex
from veilmatch_service.observability import log


class KeyCalls:
    """These calls manage the keys, and decrypt nothing."""

    def __init__(self, folder: Path, keys: KeyStore) -> None:
        self._keys, self._changing = keys, Mutex(folder)  # One worker at a time changes the keys.
        self._authority = certificates.Authority.load(folder, Role.AUTHSERVER)
        self._expires = certificates.identity_of(folder).expires

    def ListKeys(self, request: Empty, context: Context) -> pb.KeyList:
        """Returns the ids of the keys that this replica holds, and when its certificate expires."""
        ids = [key.id for key in self._keys.all()]
        return pb.KeyList(ids=ids, certificate_expires=self._expires)

    def GetSealingKey(self, request: pb.KeyId, context: Context) -> keys_pb2.SignedSealingKey:
        """Returns the HPKE public key that goes with this key, signed with a fresh expiry."""
        key = self._keys.get(request.id)
        return signed_keys.sign_sealing_key(key.public, key.sealing.public_key, self._authority)

    def GetPublicKey(self, request: pb.KeyId, context: Context) -> keys_pb2.SignedPublicKey:
        """Returns the public key with this id, signed by this server's authority."""
        return signed_keys.sign(self._keys.get(request.id).public, self._authority)

    def GetEvaluationKeys(self, request: pb.KeyId, context: Context) -> keys_pb2.EvaluationKeys:
        """Returns the public keys that the database server computes with, under this key."""
        keys = self._keys.get(request.id).ring.evaluation_keys
        return keys_pb2.EvaluationKeys(
            relinearisation=keys.relinearisation.tobytes(), galois=keys.galois.tobytes()
        )

    def CreateSuccessor(self, request: pb.KeyId, context: Context) -> pb.WrappedKey:
        """Returns the key that replaces this one, encrypted for the other replicas."""
        key = self._keys.get(request.id)
        with self._changing:
            successor = self._keys.successor_of(key)
        return pb.WrappedKey(
            id=successor.id, predecessor_id=key.id, body=files.wrap(successor, key)
        )

    def InstallKey(self, request: pb.WrappedKey, context: Context) -> Empty:
        """Stores a key that `CreateSuccessor` returned on another replica."""
        with self._changing:
            self._keys.add(files.unwrap(request.body, self._keys.get(request.predecessor_id)))
        return Empty()

    def DestroyKey(self, request: pb.DestroyKeyRequest, context: Context) -> Empty:
        """Overwrites and removes a key, provided that this replica holds the current one."""
        with self._changing:
            if self._keys.get(request.current_id).id == request.id:
                raise ProtocolError("the current key is never destroyed")
            self._keys.destroy(request.id)
        log.info("secret key destroyed", key_id=request.id)
        return Empty()
