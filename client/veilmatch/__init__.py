"""Face verification on encrypted templates. No photo or embedding leaves this process in the clear.

    with Client.from_config("deploy/admin") as client:
        staff = client.create_gallery("staff", threshold=0.33, identify_threshold=0.45)
        staff.enrol("ada", embedding)
        if staff.verify("ada", probe):
            ...

Every failure raises a subclass of `VeilmatchError`, and none reads as a match.
"""

from veilmatch.aio import AsyncClient, AsyncGallery
from veilmatch.batch_search import Identifications
from veilmatch.client import Client
from veilmatch.duplicates import Duplicates, DuplicatesStep
from veilmatch.gallery import Gallery
from veilmatch.photos import FaceModel, InvalidPhoto, PoorPhoto
from veilmatch.records import Lock, LockPage, SubjectExport, SubjectPage, SubjectRecord
from veilmatch.results import (
    AuditEvent,
    ClientInfo,
    Erasure,
    GalleryInfo,
    Identification,
    ImportReport,
    Rotation,
    Status,
    TemplateId,
    Trace,
    Verification,
)
from veilmatch.samples import Sealed
from veilmatch_core.calibration import Calibration
from veilmatch_core.errors import (
    AlreadyExists,
    ChallengeExpired,
    ConfigError,
    DamagedPage,
    DeadlineExceeded,
    DuplicateFace,
    InvalidAnswer,
    InvalidArgument,
    InvalidChallenge,
    InvalidEmbedding,
    InvalidFile,
    LimitExceeded,
    MalformedCiphertext,
    MissingExtra,
    NoMatch,
    NotFound,
    Overloaded,
    PermissionDenied,
    ProtocolError,
    RateLimited,
    StorageError,
    SubjectLocked,
    Unauthenticated,
    Unavailable,
    UnknownGallery,
    UnknownSubject,
    VeilmatchError,
    WrongDimension,
    WrongKey,
    WrongModel,
)

__all__ = [
    "AlreadyExists",
    "AsyncClient",
    "AsyncGallery",
    "AuditEvent",
    "Calibration",
    "ChallengeExpired",
    "Client",
    "ClientInfo",
    "ConfigError",
    "DamagedPage",
    "DeadlineExceeded",
    "DuplicateFace",
    "Duplicates",
    "DuplicatesStep",
    "Erasure",
    "FaceModel",
    "Gallery",
    "GalleryInfo",
    "Identification",
    "Identifications",
    "ImportReport",
    "InvalidAnswer",
    "InvalidArgument",
    "InvalidChallenge",
    "InvalidEmbedding",
    "InvalidFile",
    "InvalidPhoto",
    "LimitExceeded",
    "Lock",
    "LockPage",
    "MalformedCiphertext",
    "MissingExtra",
    "NoMatch",
    "NotFound",
    "Overloaded",
    "PermissionDenied",
    "PoorPhoto",
    "ProtocolError",
    "RateLimited",
    "Rotation",
    "Sealed",
    "Status",
    "StorageError",
    "SubjectExport",
    "SubjectLocked",
    "SubjectPage",
    "SubjectRecord",
    "TemplateId",
    "Trace",
    "Unauthenticated",
    "Unavailable",
    "UnknownGallery",
    "UnknownSubject",
    "VeilmatchError",
    "Verification",
    "WrongDimension",
    "WrongKey",
    "WrongModel",
]
