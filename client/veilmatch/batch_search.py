"""Batch search: a search for each of many faces, of which some may be unusable."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from veilmatch.connection import Connection
from veilmatch.encoder import Encoder
from veilmatch.pacing import paced
from veilmatch.photos import is_photo
from veilmatch.photos.samples import checked_path
from veilmatch.results import Identification, Trace
from veilmatch.samples import Embeddings, Face, require_one
from veilmatch_core.arrays import Integers
from veilmatch_core.errors import (
    InvalidArgument,
    InvalidEmbedding,
    LimitExceeded,
    Overloaded,
    RateLimited,
    VeilmatchError,
    WrongModel,
)
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_service.contexts import SEARCHES_IN_A_CALL

Faces = Iterable[Face] | os.PathLike[str]

_LONGEST_WAIT_SECONDS = 2  # A limit that lasts longer, such as the hourly one, is raised.
_NO_CALL = Trace(0, 0, 0, 0, 0, 0, 0, 0)


class Identifications(list[Identification]):
    """One answer for each face, in the order of the faces."""

    @property
    def rejected(self) -> dict[int, VeilmatchError]:
        """These are the faces that could not be searched for, by index, each with the cause."""
        return {i: answer.error for i, answer in enumerate(self) if answer.error}


class _Probe(NamedTuple):
    template: Integers
    model: str | None


class BatchSearch:
    """Sends faces a few to a call, since the server then reads its index once for them all."""

    def __init__(self, connection: Connection, encoder: Encoder, top: int) -> None:
        self._connection, self._encoder, self._top = connection, encoder, top
        self._in_a_call = SEARCHES_IN_A_CALL

    def answers(self, faces: Faces) -> Iterator[Identification]:
        """Returns an iterator of the answers, which searches only as they are asked for."""
        if isinstance(faces, Iterator):  # Its next face may be long in coming, as a camera's is.
            self._in_a_call = 1
        return self._answers(map(self._probe_of, _one_by_one(self._encoder, faces)))

    def _answers(self, probes: Iterator[_Probe | VeilmatchError]) -> Iterator[Identification]:
        while few := list(islice(probes, self._in_a_call)):
            found = self._search([probe for probe in few if isinstance(probe, _Probe)])
            for probe in few:
                yield next(found) if isinstance(probe, _Probe) else _rejection(probe)

    def _probe_of(self, face: Face) -> _Probe | VeilmatchError:
        """Returns the face's probe, or else the fault that this face has."""
        try:
            rows, model = require_one(self._encoder.embeddings(face))
            if np.isnan(rows).all():  # As a file's unreadable row is.
                raise InvalidEmbedding(f"it is not {self._encoder.scheme.dim:,} finite numbers")
            return _Probe(self._encoder.templates(rows), model)
        except InvalidArgument as error:
            return error

    def _search(self, probes: list[_Probe]) -> Iterator[Identification]:
        """Yields the answers. A fault that all faces would meet is raised.

        Once a refusal may be due to one face or to their number, each face goes on its own.
        """
        if len(probes) > 1:
            try:
                yield from self._call(probes)
                return
            except (LimitExceeded, Overloaded, RateLimited, WrongModel):
                self._in_a_call = 1
        for probe in probes:
            try:
                yield from paced(partial(self._call, [probe]), _LONGEST_WAIT_SECONDS)
            except WrongModel as error:
                yield _rejection(error)

    def _call(self, probes: list[_Probe]) -> list[Identification]:
        samples = [pb.Sample(model=probe.model) for probe in probes]
        request = pb.IdentifyManyRequest(gallery=self._encoder.ref, probes=samples, top=self._top)
        templates = [probe.template for probe in probes]
        reply, trace = self._connection.send_searches(request, self._encoder.scheme, templates)
        return [Identification(search.subjects, trace) for search in reply.searches]


def _one_by_one(encoder: Encoder, faces: Faces) -> Iterable[Face]:
    """Returns the rows of a table or of a file of embeddings, or else the items as they come."""
    if isinstance(faces, str | os.PathLike) and not is_photo(faces):
        from veilmatch.files import read_probes

        saved = read_probes(checked_path(faces), encoder.scheme.dim)
        return (Embeddings(row[None], saved.model) for row in saved.embeddings)
    shape = getattr(faces, "shape", ())
    if isinstance(faces, Embeddings) or len(shape) == 2:
        rows, model = encoder.embeddings(faces)
        return (Embeddings(row[None], model) for row in rows)
    is_one_embedding = shape == (encoder.scheme.dim,) and np.asarray(faces).dtype.kind in "fiu"
    if (
        is_one_embedding
        or isinstance(faces, str | bytes | Mapping | set | frozenset)
        or not isinstance(faces, Iterable)
    ):
        raise InvalidArgument(
            "a batch search takes a sequence of faces, or a table or file with one in each row; "
            "use identify for one face"
        )
    return faces


def _rejection(error: VeilmatchError) -> Identification:
    answer = Identification((), _NO_CALL)
    answer.error = type(error)(*error.args)  # Without the traceback, whose frames hold the face.
    return answer
