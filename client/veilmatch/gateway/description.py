"""Adds to the OpenAPI document what FastAPI cannot see: the token, and each call's errors.

A call's errors follow from its fields, so a new route is described without a list of its own.
"""

import inspect
from collections import defaultdict
from typing import Any

from veilmatch.gateway.failures import UnsupportedMediaType, status_of
from veilmatch.gateway.liveness import LivenessUnavailable, NotLive
from veilmatch.gateway.tokens import BadToken
from veilmatch.photos import errors as photos
from veilmatch_core import errors

Errors = tuple[type[errors.VeilmatchError], ...]

_WITH_A_TOKEN: Errors = (BadToken, errors.PermissionDenied, errors.RateLimited, errors.Overloaded)
_WITH_A_BODY: Errors = (errors.LimitExceeded, UnsupportedMediaType)
_OF_THE_SERVERS: Errors = (errors.Unavailable, errors.DeadlineExceeded)
_WITH_THE_FIELD: dict[str, Errors] = {
    "gallery": (errors.UnknownGallery,),
    "name": (errors.AlreadyExists,),
    "subject": (errors.UnknownSubject,),
    "photo": (
        photos.NoFace,
        photos.SeveralFaces,
        photos.FaceTooSmall,
        photos.PoorPhoto,
        photos.DamagedPhoto,
        photos.PhotoTooLarge,
    ),
    "embedding": (errors.InvalidEmbedding, errors.WrongDimension, errors.WrongModel),
    "answer": (errors.InvalidAnswer, errors.ChallengeExpired),
    "evidence": (NotLive, LivenessUnavailable),
    "unique": (errors.DuplicateFace,),
    "must_match": (errors.NoMatch,),
}
_WITH_A_SUBJECT_AND_A_FACE: Errors = (errors.SubjectLocked,)
# What a call's fields suggest, but it never raises.
_NEVER: dict[str, Errors] = {
    "create_gallery": (errors.DuplicateFace,),
    "update_gallery": (errors.DuplicateFace,),
    "challenge": (errors.UnknownSubject,),
    "export_subject": (errors.UnknownSubject,),
    "read_audit": (errors.UnknownGallery, errors.UnknownSubject),
    "show_session": _OF_THE_SERVERS,
    "check_health": _OF_THE_SERVERS,
}
_FAILURE = {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}}


def completed(document: dict[str, Any]) -> dict[str, Any]:
    """Adds both to the document, in place, and returns it. A route's own response is kept."""
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    for methods in document["paths"].values():
        for operation in methods.values():
            by_status = defaultdict(list)
            for kind in _errors_of(operation):
                meaning = (inspect.getdoc(kind) or "").partition("\n")[0]
                by_status[str(status_of(kind))].append(f"- `{kind.__name__}`: {meaning}")
            for status, lines in by_status.items():
                response = {"description": "\n".join(lines), "content": _FAILURE}
                operation["responses"].setdefault(status, response)
    return document


def _errors_of(operation: dict[str, Any]) -> list[type[errors.VeilmatchError]]:
    fields = {each["name"] for each in operation.get("parameters", []) if each["in"] == "query"}
    bodies = operation.get("requestBody", {}).get("content", {})
    fields.update(name for body in bodies.values() for name in body["schema"].get("properties", {}))
    kinds = [
        *(() if operation.get("security") == [] else _WITH_A_TOKEN),
        *((errors.InvalidArgument,) if fields else ()),
        *(_WITH_A_BODY if bodies else ()),
        *(kind for field, more in _WITH_THE_FIELD.items() if field in fields for kind in more),
        *(_WITH_A_SUBJECT_AND_A_FACE if {"subject", "photo"} <= fields else ()),
        *_OF_THE_SERVERS,
    ]
    return [kind for kind in kinds if kind not in _NEVER.get(operation["operationId"], ())]
