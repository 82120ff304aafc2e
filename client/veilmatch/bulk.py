"""The administrator's bulk path: whole pages, packed and encrypted here, with no admission."""

import hmac
import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from veilmatch.connection import Connection
from veilmatch.encoder import Encoder
from veilmatch.folder import IMPORT_KEY
from veilmatch.photos import InvalidPhoto
from veilmatch.results import ImportReport
from veilmatch.samples import Embeddings, Face, require_one
from veilmatch_core.encryption import Encryptor
from veilmatch_core.errors import (
    InvalidArgument,
    InvalidEmbedding,
    LimitExceeded,
    VeilmatchError,
    WrongModel,
)
from veilmatch_core.names import MAX_TEMPLATES_PER_SUBJECT, checked_name
from veilmatch_core.templates import Integers, as_rows
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_service import folders

Progress = Callable[[int, int], None]

_REQUEST_BYTES = 4 << 20
_ROWS_AT_ONCE = 512


class _Row(NamedTuple):
    subject: str
    template_id: str
    template: Integers


def enrol_many(
    connection: Connection,
    encoder: Encoder,
    subjects: Iterable[object],
    faces: Iterable[Face],
    model: str | None,
    progress: Progress | None,
) -> ImportReport:
    """Everything is checked before anything is sent."""
    if any(isinstance(column, str | bytes | os.PathLike) for column in (subjects, faces)):
        raise InvalidArgument("enrol_many takes a list of subjects, and a face for each")
    names = [
        checked_name(subject)
        for subject in (subjects.tolist() if hasattr(subjects, "tolist") else subjects)
    ]
    (rows, found_model), rejected = _gathered(encoder, faces)
    if len(names) != len(rows) + len(rejected):
        raise InvalidArgument(
            f"there are {len(names):,} subjects for {len(rows) + len(rejected):,} faces"
        )
    names = [name for i, name in enumerate(names) if i not in rejected]
    for subject, count in Counter(names).most_common(1):
        if count > MAX_TEMPLATES_PER_SUBJECT:
            raise LimitExceeded(
                f"subject {subject!r} has more than {MAX_TEMPLATES_PER_SUBJECT:,} templates"
            )
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        encoder.templates(rows[start : start + _ROWS_AT_ONCE], first_row=start)
    importer = _Importer(connection, encoder, found_model or model)
    enrolled = importer.send_all(
        importer.new_rows(names, rows, progress or (lambda done, total: None))
    )
    if progress:
        progress(len(rows), len(rows))
    return ImportReport(enrolled, len(rows) - enrolled, rejected)


def _gathered(
    encoder: Encoder, faces: Iterable[Face]
) -> tuple[Embeddings, dict[int, VeilmatchError]]:
    """An array is taken as it is. In a list, a bad photo is reported and the rest goes on."""
    dim = encoder.scheme.dim
    if len(getattr(faces, "shape", ())) == 2:
        return Embeddings(as_rows(faces, dim), None), {}
    rows, models, rejected = [np.empty((0, dim), np.float32)], set(), dict[int, VeilmatchError]()
    for i, face in enumerate(faces):
        try:
            one = require_one(encoder.embeddings(face))
        except InvalidPhoto as error:
            rejected[i] = error
        except InvalidEmbedding as error:
            raise type(error)(f"embedding {i + 1}: {error}") from None
        else:
            rows.append(one.rows)
            models.update([one.model] if one.model else [])
    if len(models) > 1:
        raise WrongModel(f"the faces are from several models: {', '.join(sorted(models))}")
    return Embeddings(np.concatenate(rows), models.pop() if models else None), rejected


class _Importer:
    def __init__(self, connection: Connection, encoder: Encoder, model: str | None) -> None:
        self._connection, self._encoder, self._model = connection, encoder, model
        self._secret = folders.read(connection.folder, IMPORT_KEY)

    def _template_id(self, subject: str, template: Integers) -> str:
        """The same on every run from this folder, and to the server as good as random."""
        content = f"{self._encoder.ref.id} {subject}\n".encode() + template.astype("<i4").tobytes()
        return hmac.digest(self._secret, content, "sha256")[:16].hex()

    def new_rows(
        self, names: list[str], embeddings: np.ndarray, progress: Progress
    ) -> Iterator[_Row]:
        seen: set[str] = set()
        for start in range(0, len(names), _ROWS_AT_ONCE):
            progress(start, len(names))
            subjects = names[start : start + _ROWS_AT_ONCE]
            templates = self._encoder.templates(embeddings[start : start + _ROWS_AT_ONCE])
            ids = list(map(self._template_id, subjects, templates))
            request = pb.TemplateIds(gallery=self._encoder.ref, ids=ids)
            new = set(self._connection.call(lambda stub: stub.FindNewTemplates, request).ids)
            for row in map(_Row, subjects, ids, templates):
                if row.template_id in new and row.template_id not in seen:
                    seen.add(row.template_id)
                    yield row

    def send_all(self, rows: Iterator[_Row]) -> int:
        """Encrypts one request while the server stores the one before.

        Returns how many were new.
        """
        scheme, enrolled = self._encoder.scheme, 0
        size = _REQUEST_BYTES // scheme.page_bytes * scheme.lanes
        with ThreadPoolExecutor(1) as sender:
            sending: Future[int] | None = None
            while True:
                batch = list(itertools.islice(rows, size))
                whole = batch[: len(batch) - len(batch) % scheme.lanes]
                request = self._pages(whole, self._connection.encryptor())
                enrolled += sending.result() if sending else 0
                sending = sender.submit(self._send, request, whole)
                if len(batch) < size:
                    # The last few go singly, into free lanes, so that small imports waste no pages.
                    return (
                        enrolled + sending.result() + sum(map(self._send_one, batch[len(whole) :]))
                    )

    def _pages(self, rows: list[_Row], encryptor: Encryptor) -> pb.ImportRequest:
        scheme = self._encoder.scheme
        templates = np.array([row.template for row in rows])
        pages = (templates[at : at + scheme.lanes] for at in range(0, len(rows), scheme.lanes))
        return pb.ImportRequest(
            gallery=self._encoder.ref,
            key_id=encryptor.public_key.id,
            pages=[scheme.encrypt(encryptor, page) for page in pages],
            subjects=[row.subject for row in rows],
            template_ids=[row.template_id for row in rows],
            model=self._model,
        )

    def _send(self, request: pb.ImportRequest, rows: list[_Row]) -> int:
        def attempt(encryptor: Encryptor) -> int:
            current = (
                request
                if request.key_id == encryptor.public_key.id
                else self._pages(rows, encryptor)
            )
            return self._connection.call(lambda stub: stub.ImportPages, current, long=True).enrolled

        return self._connection.with_current_key(attempt) if rows else 0

    def _send_one(self, row: _Row) -> int:
        def request(encryptor: Encryptor) -> pb.EnrolRequest:
            sample = self._encoder.sample(encryptor, row.template[None], self._model)
            return pb.EnrolRequest(
                gallery=self._encoder.ref,
                subject=row.subject,
                template=sample,
                template_id=row.template_id,
            )

        self._connection.send(lambda stub: stub.Enrol, request)
        return 1
