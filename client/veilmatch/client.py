"""The client: galleries, and the administration of a deployment."""

import dataclasses
import functools
import json
import os
import shutil
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, Unpack

from google.protobuf.empty_pb2 import Empty

from veilmatch import records, settings
from veilmatch.bulk import Progress
from veilmatch.connection import Connection
from veilmatch.encoder import ModelSource
from veilmatch.encryption import EncryptionName
from veilmatch.folder import ClientSettings, create_client_folder
from veilmatch.gallery import Gallery, Subject
from veilmatch.photos import FaceModel
from veilmatch.records import SubjectExport, Time
from veilmatch.results import (
    AuditEvent,
    ClientInfo,
    ExportedKey,
    GalleryInfo,
    Rotation,
    ShardInfo,
    Status,
)
from veilmatch.settings import GallerySettings
from veilmatch_core import sealio
from veilmatch_core.errors import (
    AlreadyExists,
    ConfigError,
    ProtocolError,
    StorageError,
    VeilmatchError,
    WrongDimension,
)
from veilmatch_core.models import profile_named
from veilmatch_core.names import checked_name
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_service import certificates, folders
from veilmatch_service.roles import Grant

FilePath = str | os.PathLike[str]

DEFAULT_DIM = 512


class Client:
    """A connection to the database server, which threads may share.

    It connects at the first call, and again after a restart or a fork.
    """

    def __init__(self, connection: Connection, face_model: ModelSource = None) -> None:
        self._connection = connection
        self._face_model = functools.cache(face_model) if callable(face_model) else face_model

    @classmethod
    def from_config(
        cls,
        folder: FilePath,
        *,
        timeout: float | None = None,
        face_model: ModelSource = None,
        encryption: EncryptionName = "sealed",
    ) -> Self:
        """Takes a folder that `veilmatch init` or `veilmatch clients add` wrote.

        `timeout` overrides both of the folder's. Photos are embedded by `face_model`, or else by
        the model that each gallery is pinned to. With `encryption="public-key"` the client makes
        its own ciphertexts, which the database server must be set to take.
        """
        if not isinstance(folder, str | os.PathLike):
            raise ConfigError(f"a client needs the path of its folder, not {type(folder).__name__}")
        path = Path(folder).expanduser().absolute()
        path = path.parent if path.name == folders.CONFIG else path
        config = ClientSettings.read(path)
        if timeout is not None:
            config = dataclasses.replace(config, timeout=timeout, long_timeout=timeout)
        return cls(Connection(path, config, encryption), face_model)

    def close(self) -> None:
        self._connection.link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def create_gallery(
        self,
        name: str,
        scheme: str = "ckks",
        dim: int | None = None,
        *,
        model: str | FaceModel | None = None,
        **options: Unpack[GallerySettings],
    ) -> Gallery:
        """Creates a gallery, and returns it.

        It needs a `calibration`, a `threshold`, or a `model` whose profile carries one, as the
        default model "auraface" does. With none of them, the client's face model is taken.
        The dimension and the model default to the calibration's. Without either, `dim` is 512.
        """
        calibration = options["calibration"] = settings.calibration_in(options)
        face_model = model if isinstance(model, FaceModel) else self._face_model
        if model is None and calibration is None and options.get("threshold") is None:
            model = face_model() if callable(face_model) else face_model
        pin = model.pin if isinstance(model, FaceModel) else model
        if pin is None and calibration:
            pin = calibration.model
        pin = None if pin is None else checked_name(pin, "model name")
        profile = profile_named(pin)
        if profile and not calibration:
            if options.get("threshold") is None and options.get("fmr") is None:
                options["threshold"] = profile.threshold
            if options.get("identify_threshold") is None and options.get("fpir") is None:
                options["identify_threshold"] = profile.identify_threshold
        if dim is None:
            dim = source.dim if (source := calibration or profile) else DEFAULT_DIM
        dim = settings.whole_number("dim", dim)
        if profile and profile.weights.sha256 and profile.dim != dim:
            raise WrongDimension(f"model {profile.name} gives {profile.dim} values, not {dim}")
        request = pb.CreateGalleryRequest(
            name=checked_name(name, "gallery name"),
            scheme=checked_name(scheme, "scheme").lower(),
            dim=dim,
            model=profile.pin if profile else pin,
            settings=settings.to_message(options),
        )
        described = self._connection.call(lambda stub: stub.CreateGallery, request)
        return Gallery(self._connection, described, face_model)

    def gallery(self, name: str, *, face_model: ModelSource = None) -> Gallery:
        """Opens an existing gallery. `face_model` overrides the client's."""
        request = pb.GetGalleryRequest(
            gallery=pb.GalleryRef(name=checked_name(name, "gallery name"))
        )
        described = self._connection.call(lambda stub: stub.GetGallery, request)
        return Gallery(self._connection, described, face_model or self._face_model)

    def galleries(self) -> list[GalleryInfo]:
        """Lists the galleries on which this client has a role."""
        reply = self._connection.call(lambda stub: stub.ListGalleries, Empty())
        return list(map(settings.info_from, reply.galleries))

    def delete_gallery(self, name: str) -> None:
        """Erases the gallery with all its subjects."""
        ref = pb.GalleryRef(name=checked_name(name, "gallery name"))
        self._connection.call(lambda stub: stub.DeleteGallery, ref, long=True)

    def status(self) -> Status:
        """Says whether calls can be served, or raises Unavailable if the server is away."""
        reply = self._connection.call(lambda stub: stub.GetStatus, Empty())
        shards = [ShardInfo(s.name, s.ready, s.templates, s.bytes) for s in reply.shards]
        messages = (list(reply.problems), list(reply.warnings))
        return Status(
            not reply.problems,
            *messages,
            reply.version,
            reply.key_id,
            reply.security,
            reply.rotating,
            shards,
            _grants(reply.grants),
        )

    def public_key(self) -> ExportedKey:
        """Returns the current public key, once its signature has been checked."""
        key = self._connection.public_key()
        frame = sealio.public_key_frame(key.parameters, key.rlwe)
        return ExportedKey(key.id, key.parameters.security, frame)

    def jwks(self) -> dict[str, Any]:
        """Returns the public keys that check a verification's token, as a JSON Web Key Set."""
        return dict(json.loads(self._connection.call(lambda stub: stub.GetJwks, Empty()).json))

    def renew_signing_key(self, *, revoke: bool = False) -> str:
        """Replaces the key that signs tokens, and returns the new one's `kid`.

        Earlier keys stay in `jwks` until their tokens have expired. `revoke` withdraws them now.
        """
        request = pb.RenewalRequest(revoke=bool(revoke))
        return self._connection.call(lambda stub: stub.RenewSigningKey, request).key_id

    def rotate_key(self, progress: Progress | None = None) -> Rotation:
        """Moves all templates to a new key and destroys the old, which earlier backups need.

        Calls go on meanwhile. If it breaks off, call it again. `progress` gets pages (done, total).
        """

        def follow(steps: Iterable[pb.RotationProgress]) -> Rotation:
            step = pb.RotationProgress()
            for step in steps:
                if progress:
                    progress(step.pages if step.finished else step.pages_done, step.pages)
            if not step.finished:
                raise ProtocolError("the rotation broke off; run it again")
            return Rotation(step.old_key_id, step.new_key_id)

        return self._connection.follow(lambda stub: stub.RotateKey, Empty(), follow)

    def backup(self, path: FilePath) -> int:
        """Writes a consistent backup while the server runs, and returns its size in bytes."""
        if Path(path).exists():
            raise AlreadyExists(f"{path} exists, and is not overwritten")

        def save(pieces: Iterable[pb.BackupPiece]) -> None:
            folders.write_private(Path(path), (piece.data for piece in pieces))

        try:
            self._connection.follow(lambda stub: stub.Backup, Empty(), save)
        except OSError as error:
            raise StorageError(f"cannot write {path}: {error.strerror}") from None
        return Path(path).stat().st_size

    def audit(
        self,
        *,
        gallery: str | None = None,
        subject: Subject | None = None,
        client: str | None = None,
        action: str | None = None,
        token: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        cursor: str | None = None,
        limit: int = 100,
    ) -> list[AuditEvent]:
        """Returns the newest events that fit the filters, newest first.

        A client with the role `audit` on only some galleries must name one of them. A subject
        fits every search that returned them, and `token` is the name of a gateway's token.
        Events are from `since` on and before `until`. An event's `cursor` gives those after it.
        """
        given = {"gallery": gallery, "subject": subject, "client": client}
        given |= {"action": action, "token": token}
        filters = {
            name: checked_name(value, name) for name, value in given.items() if value is not None
        }
        request = pb.AuditFilter(
            limit=settings.whole_number("limit", limit),
            since_ns=records.nanoseconds_of("since", since),
            until_ns=records.nanoseconds_of("until", until),
            before_id=records.event_id_in(cursor),
            **filters,
        )
        parts = self._connection.collect(lambda stub: stub.ReadAudit, request)
        return [records.event_from(event) for part in parts for event in part.events]

    def export_subject(self, subject: Subject) -> SubjectExport:
        """Returns all that any gallery holds under this id. It needs `audit` on every gallery."""
        return records.export(self._connection, None, checked_name(subject))

    def add_client(
        self,
        name: str,
        folder: FilePath,
        roles: Iterable[str | tuple[str, str | None]],
        *,
        calls_per_second: float | None = 500,
        misses_per_hour: float | None = 1000,
    ) -> ClientInfo:
        """Registers a client and writes its folder. This one's must hold the clients' authority.

        A role is administer, enrol, verify, identify, erase or audit. It is written "verify:staff"
        or ("verify", "staff") for one gallery, and alone for all. `misses_per_hour` limits searches
        that find nobody. None lifts a limit.
        """
        grants = map(Grant.parse, [roles] if isinstance(roles, str) else roles)
        request = pb.ClientRecord(
            name=checked_name(name, "client name"),
            grants=[pb.Grant(**vars(grant)) for grant in grants],
            calls_per_second=_rate("calls_per_second", calls_per_second),
            misses_per_hour=_rate("misses_per_hour", misses_per_hour),
        )
        path, connection = Path(folder).expanduser(), self._connection
        try:
            create_client_folder(path, connection.folder, connection.settings.dbserver)
        except OSError as error:
            raise ConfigError(f"cannot write {path}: {error.strerror}") from None
        identity = certificates.identity_of(path)
        request.id, request.certificate_expires = identity.id, identity.expires
        try:
            return _client_info(self._connection.call(lambda stub: stub.AddClient, request))
        except VeilmatchError:
            shutil.rmtree(path)
            raise

    def clients(self) -> list[ClientInfo]:
        return list(
            map(_client_info, self._connection.call(lambda stub: stub.ListClients, Empty()).clients)
        )

    def revoke_client(self, name: str) -> None:
        """Revokes a client for good, from its very next call, even on an open connection."""
        request = pb.ClientName(name=checked_name(name, "client name"))
        self._connection.call(lambda stub: stub.RevokeClient, request)

    def resume_client(self, name: str) -> None:
        """Lifts the suspension that malformed ciphertexts brought on a client."""
        request = pb.ClientName(name=checked_name(name, "client name"))
        self._connection.call(lambda stub: stub.ResumeClient, request)


def _rate(name: str, limit: float | None) -> float:
    return 0 if limit is None else settings.number(name, limit)


def _grants(grants: Iterable[pb.Grant]) -> list[tuple[str, str | None]]:
    return [(grant.role, grant.gallery or None) for grant in grants]


def _client_info(record: pb.ClientRecord) -> ClientInfo:
    limits = (record.calls_per_second or None, record.misses_per_hour or None)
    return ClientInfo(
        record.name,
        record.state,
        _grants(record.grants),
        *limits,
        datetime.fromtimestamp(record.certificate_expires, UTC),
    )
