"""The bulk path: many rows under one seal, which the servers admit and encrypt as whole pages.

A unique import takes a search for each row, so it sends its rows one by one, in their order.
"""

import hmac
import itertools
import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from google.protobuf.message import Message

from veilmatch.connection import Connection, Method, next_origin
from veilmatch.encoder import Encoder
from veilmatch.encryption import Encryption
from veilmatch.folder import IMPORT_KEY
from veilmatch.pacing import paced
from veilmatch.photos import InvalidPhoto, is_photo
from veilmatch.photos.threads import started_ahead
from veilmatch.results import ImportReport
from veilmatch.samples import Embeddings, Face, require_one
from veilmatch_core.arrays import Integers
from veilmatch_core.errors import (
    DuplicateFace,
    InvalidArgument,
    InvalidEmbedding,
    LimitExceeded,
    VeilmatchError,
    WrongModel,
)
from veilmatch_core.models import same_model
from veilmatch_core.names import MAX_TEMPLATES_PER_SUBJECT, checked_name
from veilmatch_core.templates import as_rows
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_service import folders
from veilmatch_service.origins import Origin

Progress = Callable[[int, int], None]
T = TypeVar("T")

_VALUES_IN_A_REQUEST = 2**17  # With more, the servers spend their time on page faults.
_REQUESTS_AT_ONCE = 2
_MOST_IN_A_REQUEST = 2048
_ROWS_AT_ONCE = 512
_FREED_BLOCK_BYTES = 16 << 20
_NOT_COLUMNS = (str, bytes, Mapping, set, frozenset)


class Options(NamedTuple):
    """Which rows an import leaves out. Where `unique` is None, the gallery's setting holds."""

    include_erased: bool
    unique: bool | None


class _Row(NamedTuple):
    number: int  # Among the rows that have an embedding.
    subject: str
    template_id: str
    template: Integers


class _Sent(NamedTuple):
    """A request of whole pages that is under way."""

    last_template_id: str
    enrolled: Future[int]


def enrol_many(
    connection: Connection,
    encoder: Encoder,
    subjects: Iterable[object],
    faces: Iterable[Face],
    model: str | None,
    progress: Progress | None,
    options: Options,
) -> ImportReport:
    """Everything is checked before anything is sent."""
    for column in (subjects, faces):
        if isinstance(column, _NOT_COLUMNS) or not isinstance(column, Iterable):
            raise InvalidArgument(
                "enrol_many takes a sequence of subjects and a face for each, in the same order, "
                f"not {type(column).__name__}"
            )
    names = _names(subjects)
    if isinstance(faces, Sized):  # Before any photo is embedded.
        _require_pairs(len(names), len(faces))
    (rows, model), rejected = _gathered(encoder, faces, model)
    _require_pairs(len(names), len(rows) + len(rejected))
    indices = [i for i in range(len(names)) if i not in rejected]
    names = [names[i] for i in indices]
    for subject, count in Counter(names).most_common(1):
        if count > MAX_TEMPLATES_PER_SUBJECT:
            raise LimitExceeded(
                f"subject {subject!r} has more than {MAX_TEMPLATES_PER_SUBJECT:,} templates"
            )
    if len(rows) > _ROWS_AT_ONCE:
        _keep_freed_memory()
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        encoder.templates(rows[start : start + _ROWS_AT_ONCE], first_row=start)
    progress = progress or (lambda done, total: None)
    importer = _Importer(connection, encoder, model, options)
    enrolled = importer.send(names, rows, progress)
    progress(len(rows), len(rows))
    duplicates = {indices[number]: others for number, others in importer.duplicates.items()}
    skipped = len(rows) - enrolled - len(importer.erased) - len(duplicates)
    return ImportReport(enrolled, skipped, rejected, sorted(set(importer.erased)), duplicates)


def _keep_freed_memory() -> None:
    """Spares each request the page faults for its arrays, which are a quarter of a client's work.

    glibc keeps twice as much freed memory as the largest block that it has been given back.
    """
    np.empty(_FREED_BLOCK_BYTES, np.uint8)


def _names(subjects: Any) -> list[str]:
    if getattr(subjects, "shape", ())[1:] == (1,):  # A table of one column.
        subjects = np.asarray(subjects)[:, 0]
    names: list[str] = []
    try:
        for subject in subjects.tolist() if hasattr(subjects, "tolist") else subjects:
            names.append(checked_name(subject))
    except InvalidArgument as error:
        raise InvalidArgument(f"subject {len(names) + 1}: {error}") from None
    return names


def _require_pairs(subjects: int, faces: int) -> None:
    if subjects != faces:
        raise InvalidArgument(f"there are {subjects:,} subjects for {faces:,} faces")


def _gathered(
    encoder: Encoder, faces: Iterable[Face], model: str | None
) -> tuple[Embeddings, dict[int, VeilmatchError]]:
    """An array is taken as it is. In a list, a bad photo is reported and the rest goes on."""
    dim = encoder.scheme.dim
    model = None if model is None else checked_name(model, "model name")
    if len(getattr(faces, "shape", ())) == 2:
        return Embeddings(as_rows(faces, dim), model), {}
    rows, rejected = [np.empty((0, dim), np.float32)], dict[int, VeilmatchError]()
    for i, embed in enumerate(_embedders(encoder, faces)):
        try:
            one = require_one(embed())
            if rejected:  # The check of all rows would no longer know its place.
                encoder.templates(one.rows)
        except InvalidPhoto as error:
            rejected[i] = error
            continue
        except InvalidEmbedding as error:
            raise type(error)(f"embedding {i + 1}: {error}") from None
        if model and one.model and not same_model(model, one.model):
            raise WrongModel(f"face {i + 1} is from model {one.model}, and the others from {model}")
        model = one.model or model
        rows.append(one.rows)
    return Embeddings(np.concatenate(rows), model), rejected


def _embedders(encoder: Encoder, faces: Iterable[Face]) -> Iterator[Callable[[], Embeddings]]:
    """Returns a function for each face that gives its embedding, or raises.

    Only a list of paths or bytes is read ahead: a generator may close or overwrite what it gave.
    """
    if isinstance(faces, Sequence) and faces and all(map(_is_stored_photo, faces)):
        encoder.face_model()  # It is loaded once, before the threads need it.
        return (future.result for future in started_ahead(encoder.embeddings, faces))
    return (partial(encoder.embeddings, face) for face in faces)


def _is_stored_photo(face: Face) -> bool:
    return isinstance(face, str | os.PathLike | bytes) and is_photo(face)


class _Importer:
    def __init__(
        self, connection: Connection, encoder: Encoder, model: str | None, options: Options
    ) -> None:
        self._connection, self._encoder, self._model = connection, encoder, model
        self._secret = folders.read(connection.folder, IMPORT_KEY)
        self._include_erased, self._unique = options
        self.erased: list[str] = []  # The subject of each row that was left out as erased.
        self.duplicates: dict[int, list[str]] = {}  # Who has the face of each row left out so.
        self._refused: dict[str, list[str]] = {}  # The same by template id, for rows that repeat.

    def send(self, names: list[str], embeddings: np.ndarray, progress: Progress) -> int:
        """Sends the rows that the gallery lacks, and returns how many were enrolled."""
        if (unique := self._unique) is None:
            request = pb.GetGalleryRequest(gallery=self._encoder.ref)
            unique = self._call(lambda stub: stub.GetGallery, request).settings.unique
        rows, enrolled = self._new_rows(names, embeddings, progress), 0
        if not unique:
            return self._send_pages(rows)
        for row in rows:
            progress(row.number, len(names))
            enrolled += self._send_one(row, long=True)
        return enrolled

    def _call(self, method: Method[T], request: Message) -> T:
        return paced(lambda: self._connection.call(method, request))

    def _template_id(self, subject: str, template: Integers) -> str:
        """The same on every run from this folder, and to the server as good as random."""
        content = f"{self._encoder.ref.id} {subject}\n".encode() + template.astype("<i4").tobytes()
        return hmac.digest(self._secret, content, "sha256")[:16].hex()

    def _new_rows(
        self, names: list[str], embeddings: np.ndarray, progress: Progress
    ) -> Iterator[_Row]:
        seen: set[str] = set()
        for start in range(0, len(names), _ROWS_AT_ONCE):
            progress(start, len(names))
            subjects = names[start : start + _ROWS_AT_ONCE]
            templates = self._encoder.templates(embeddings[start : start + _ROWS_AT_ONCE])
            ids = list(map(self._template_id, subjects, templates))
            checked = () if self._include_erased else subjects
            request = pb.TemplateIds(gallery=self._encoder.ref, ids=ids, subjects=checked)
            found = self._call(lambda stub: stub.FindNewTemplates, request)
            new, erased = set(found.ids), set(found.erased)
            for row in map(_Row, itertools.count(start), subjects, ids, templates):
                if row.template_id in self._refused:
                    self.duplicates[row.number] = self._refused[row.template_id]
                if row.template_id in erased:
                    self.erased.append(row.subject)
                if row.template_id in new and row.template_id not in seen:
                    seen.add(row.template_id)
                    yield row

    def _send_pages(self, rows: Iterator[_Row]) -> int:
        """Sends the rows, and returns how many were new.

        It seals one request while the servers admit a second and store a third.
        """
        scheme, enrolled = self._encoder.scheme, 0
        fitting = min(_VALUES_IN_A_REQUEST // (scheme.planes * scheme.dim), _MOST_IN_A_REQUEST)
        size, under_way = fitting - fitting % scheme.lanes, deque[_Sent]()
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as senders:
            while True:
                batch = list(itertools.islice(rows, size))
                if whole := batch[: len(batch) - len(batch) % scheme.lanes]:
                    send = self._prepare(whole, under_way[-1] if under_way else None)
                    if len(under_way) == _REQUESTS_AT_ONCE:
                        enrolled += under_way.popleft().enrolled.result()
                    under_way.append(_Sent(whole[-1].template_id, senders.submit(send)))
                if len(batch) < size:
                    break
        enrolled += sum(sent.enrolled.result() for sent in under_way)
        # The last few go singly, into free lanes, so that small imports waste no pages.
        return enrolled + sum(map(self._send_one, batch[len(whole) :]))

    def _prepare(self, rows: list[_Row], previous: _Sent | None) -> Callable[[], int]:
        """Seals the rows now, and returns a function that sends them and counts the new ones.

        They are stored after those of the previous request, and not at all if that one fails.
        """
        scheme, templates = self._encoder.scheme, np.array([row.template for row in rows])
        request = pb.ImportRequest(
            gallery=self._encoder.ref,
            subjects=[row.subject for row in rows],
            template_ids=[row.template_id for row in rows],
            templates=pb.Sample(model=self._model),
            include_erased=self._include_erased,
            allow_duplicates=self._unique is False,
            after_template_id=previous.last_template_id if previous else "",
        )
        sealed_with, origin = self._connection.sealing.get(), next_origin()
        sealed_with.fill(request, scheme, templates)

        def attempt(origin: Origin, current: Encryption) -> pb.ImportReply:
            if current is not sealed_with:
                current.fill(request, scheme, templates)
            return self._connection.call(
                lambda stub: stub.Import, request, long=True, origin=origin
            )

        def send() -> int:
            reply = self._connection.sealing.use(partial(attempt, origin))
            if reply.too_early and previous:
                previous.enrolled.result()
                request.ClearField("after_template_id")
                reply = self._connection.sealing.use(partial(attempt, origin.part(1)))
            self.erased += [rows[i].subject for i in reply.erased]
            return reply.enrolled

        return send

    def _send_one(self, row: _Row, *, long: bool = False) -> int:
        request = pb.EnrolRequest(
            gallery=self._encoder.ref,
            subject=row.subject,
            template=pb.Sample(model=self._model),
            template_id=row.template_id,
            imported=True,
            unique=self._unique,
            include_erased=self._include_erased,
        )
        scheme, template = self._encoder.scheme, row.template[None]
        try:
            reply, _ = paced(
                lambda: self._connection.send(
                    lambda stub: stub.Enrol, request, scheme, template, long=long, sealed=True
                )
            )
        except DuplicateFace as found:
            self.duplicates[row.number] = self._refused[row.template_id] = found.subjects
            return 0
        if reply.erased:
            self.erased.append(row.subject)
        return int(not reply.erased)
