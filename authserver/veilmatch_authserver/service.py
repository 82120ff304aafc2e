"""The calls of authentication.proto."""

from collections.abc import Iterator
from pathlib import Path

from google.protobuf.empty_pb2 import Empty

from veilmatch_authserver import hidden, reencryption, visible
from veilmatch_authserver.admission import require_admitted
from veilmatch_authserver.keys import files
from veilmatch_authserver.keys.store import KeyStore
from veilmatch_core.errors import ProtocolError
from veilmatch_proto.v1 import authentication_pb2 as pb
from veilmatch_proto.v1 import authentication_pb2_grpc, keys_pb2
from veilmatch_service import certificates, signed_keys
from veilmatch_service.calls import Context
from veilmatch_service.folders import Role
from veilmatch_service.observability import log


class AuthenticationService(authentication_pb2_grpc.AuthenticationServicer):
    def __init__(self, folder: Path, keys: KeyStore) -> None:
        self._keys = keys
        self._authority = certificates.Authority.load(folder, Role.AUTHSERVER)
        self._expires = certificates.identity_of(folder).expires

    def Admit(self, request: pb.Admission, context: Context) -> Empty:
        require_admitted(self._keys, request)
        return Empty()

    def Decide(
        self, request_iterator: Iterator[pb.DecideRequest], context: Context
    ) -> Iterator[pb.DecideReply]:
        for request in request_iterator:
            if request.HasField("admission"):
                require_admitted(self._keys, request.admission)
            if request.visible.scores:
                ranking = visible.rank(self._keys, request.visible, request_iterator)
                yield pb.DecideReply(ranking=ranking)
            elif request.scores.scores:
                yield from hidden.compare(self._keys, request.scores, request_iterator)
            else:
                raise ProtocolError("a decision starts with scores")

    def Recode(self, request: pb.RecodeRequest, context: Context) -> pb.Ciphertexts:
        return reencryption.recode(self._keys, request)

    def Refresh(self, request: pb.RefreshRequest, context: Context) -> pb.Ciphertexts:
        return reencryption.refresh(self._keys, request)

    def RefreshBits(self, request: pb.RefreshBitsRequest, context: Context) -> pb.Ciphertexts:
        return reencryption.refresh_bits(self._keys, request)

    def ListKeys(self, request: Empty, context: Context) -> pb.KeyList:
        ids = [key.id for key in self._keys.all()]
        return pb.KeyList(ids=ids, certificate_expires=self._expires)

    def GetPublicKey(self, request: pb.KeyId, context: Context) -> keys_pb2.SignedPublicKey:
        return signed_keys.sign(self._keys.get(request.id).public, self._authority)

    def GetEvaluationKeys(self, request: pb.KeyId, context: Context) -> keys_pb2.EvaluationKeys:
        keys = self._keys.get(request.id).evaluation_keys
        return keys_pb2.EvaluationKeys(
            relinearisation=keys.relinearisation.tobytes(), galois=keys.galois.tobytes()
        )

    def CreateSuccessor(self, request: pb.KeyId, context: Context) -> pb.WrappedKey:
        key = self._keys.get(request.id)
        successor = self._keys.successor_of(key)
        return pb.WrappedKey(
            id=successor.id, predecessor_id=key.id, sealed=files.wrap(successor, key)
        )

    def InstallKey(self, request: pb.WrappedKey, context: Context) -> Empty:
        self._keys.add(files.unwrap(request.sealed, self._keys.get(request.predecessor_id)))
        return Empty()

    def DestroyKey(self, request: pb.DestroyKeyRequest, context: Context) -> Empty:
        if self._keys.get(request.current_id).id == request.id:
            raise ProtocolError("the current key is never destroyed")
        self._keys.destroy(request.id)
        log.info("secret key destroyed", key_id=request.id)
        return Empty()
