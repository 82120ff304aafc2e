"""What requests and replies hold. No field is ever taken as a path."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from veilmatch.photos.samples import from_base64
from veilmatch.results import Erasure, Trace
from veilmatch_core.calibration import DEFAULT_FMR, DEFAULT_FPIR
from veilmatch_service.roles import Grant

MAX_VALUES = 65_536


def _digits_of_integer(name: object) -> object:
    return str(name) if type(name) is int else name


def _bytes_of_text(photo: object) -> object:
    return from_base64(photo) if isinstance(photo, str) else photo


Name = Annotated[
    str,
    BeforeValidator(_digits_of_integer, json_schema_input_type=str | int),
    Field(description="Any printable text, up to 256 characters. An integer means its digits."),
]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class FaceRequest(Strict):
    """Give a photo, an embedding, or a device's answer to a challenge."""

    gallery: Name
    photo: Annotated[bytes | None, BeforeValidator(_bytes_of_text)] = Field(
        None, description="A file in a form. In JSON, base64 or a data URL."
    )
    embedding: Annotated[list[float], Field(max_length=MAX_VALUES, fail_fast=True)] | None = Field(
        None, description="In JSON only."
    )
    answer: str | None = Field(None, description="What the device made of a challenge, unchanged.")
    model: str | None = Field(
        None, max_length=256, description="The pin of the model that made the embedding."
    )
    evidence: str | None = Field(None, description="Passed to the liveness hook, and not kept.")

    @model_validator(mode="after")
    def _one_face(self) -> Self:
        if sum(face is not None for face in (self.photo, self.embedding, self.answer)) != 1:
            raise ValueError("give exactly one of photo, embedding and answer")
        if self.answer is not None and self.model is not None:
            raise ValueError("model labels an embedding; an answer names its own")
        if self.photo is not None and self.model is not None:
            raise ValueError("model labels an embedding; a photo is embedded by the gallery's")
        return self


class SubjectRequest(FaceRequest):
    subject: Name


class VerifyRequest(SubjectRequest):
    audience: str | None = Field(None, description="The service that a match is signed for.")
    nonce: str | None = Field(None, description="It is copied into the signed result.")


class EnrolRequest(SubjectRequest):
    template_id: str | None = Field(
        None, description="32 random hex digits. A request repeated with them is stored once."
    )
    unique: bool | None = Field(
        None, description="Refuse a face that another subject has. By default, as the gallery says."
    )
    must_match: bool = Field(False, description="Refuse a face that is not this subject's.")
    replace: bool = Field(False, description="Erase the subject's other templates.")


class IdentifyRequest(FaceRequest):
    top: int = Field(5, description="At most this many subjects.")


class Settings(Strict):
    """What is left out keeps its default, or its present value."""

    threshold: float | None = Field(None, description="A cosine similarity.")
    identify_threshold: float | None = Field(None, description="Likewise, for searches.")
    calibration: dict[str, Any] | None = Field(
        None, description="The contents of the file that `veilmatch calibrate` writes."
    )
    fmr: float | None = Field(
        DEFAULT_FMR,
        description="If calibrated: a stranger's chance of passing a verification.",
    )
    fpir: float | None = Field(
        DEFAULT_FPIR, description="If calibrated: a stranger's chance of any hit in a search."
    )
    hide_scores: bool = Field(True, description="Whether the authentication server sees no score.")
    unique: bool = Field(False, description="Whether enrolments are unique unless they say not.")
    retain_days: float | None = Field(
        None,
        description="Erase a subject this long after their last match or enrolment. Null: never.",
    )
    max_failures: int | None = Field(
        5, description="Failures in a row that start the delay. Null turns attempt limits off."
    )
    retry_delay: float | None = Field(30, description="That delay, in seconds.")
    lock_after: int = Field(50, description="Failures in a row that disable a subject.")


def _describe_update(schema: dict[str, Any]) -> None:
    """Takes out the defaults of a new gallery, which a generated client would otherwise send."""
    schema["examples"] = [{"max_failures": 3}]
    for name in Settings.model_fields:
        del schema["properties"][name]["default"]


class Update(Settings):
    """What is left out keeps its present value."""

    model_config = ConfigDict(json_schema_extra=_describe_update)

    erase_overdue: bool = Field(
        False, description="Without it, a retain_days that would erase anyone at once is refused."
    )


class NewGallery(Settings):
    """It needs a threshold, a calibration, or a model whose profile carries thresholds."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"model": "auraface"}]})

    name: Name
    scheme: str = Field("ckks", description="ckks, bfv or ntru.")
    dim: int | None = Field(None, description="By default the model's or calibration's, or 512.")
    model: str | None = Field(None, description="A profile's name, a pin or a free label.")


@dataclass(frozen=True)
class RequestTrace(Trace):
    """What each party received and spent. Only a token that may enrol is shown it."""

    bytes_to_gateway: int
    liveness_seconds: float
    photo_seconds: float


class Enrolled(BaseModel):
    template_id: str
    erased: bool = Field(description="This template_id was erased earlier, so nothing was stored.")
    replaced: Erasure | None = Field(description="The templates that `replace` erased, if any.")
    trace: RequestTrace | None


class Verified(BaseModel):
    match: bool
    token: str | None = Field(None, description="A JWT, on a match with an audience.")
    trace: RequestTrace | None


class Identified(BaseModel):
    subjects: list[str] = Field(description="Best first, each once.")
    trace: RequestTrace | None


class Subjects(BaseModel):
    subjects: list[str]
    total: int = Field(description="How many fit `contains`, on all pages.")


class RetentionPreview(BaseModel):
    subjects: int = Field(description="How many would be erased at once.")


class Session(BaseModel):
    token: str = Field(description="The token's name.")
    grants: tuple[Grant, ...]
    expires: datetime | None
    liveness: bool = Field(description="Whether a liveness hook is installed.")
    model: str | None = Field(description="The pin of the face model, if one was chosen at start.")


class Health(BaseModel):
    ready: bool


class Readiness(Health):
    problems: list[str] = Field(description="Shown to a token that administers every gallery.")
    warnings: list[str] = Field(description="Likewise.")
    grants: list[Grant] = Field(
        description="The token's, as far as the gateway's own certificate has them too."
    )


class Failure(BaseModel):
    """An error is never a decision."""

    error: str = Field(description="The name of the SDK's error, such as NoFace.")
    message: str
    subjects: list[str] | None = Field(
        None, description="With DuplicateFace: who has the face, if the token may identify."
    )
