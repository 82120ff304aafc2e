"""A gallery: what it is pinned to, and the settings that can change."""

import dataclasses
import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from veilmatch_core.calibration import DEFAULT_FMR, DEFAULT_FPIR, Calibration, checked_rate
from veilmatch_core.errors import InvalidArgument, WrongDimension, WrongModel
from veilmatch_core.models import profile_named, same_model
from veilmatch_core.schemes import Scheme
from veilmatch_core.templates import TemplateKind, similarity_at_cosine

_parsed_calibration = lru_cache(maxsize=64)(Calibration.from_json)
_similarity_at_cosine = lru_cache(maxsize=256)(similarity_at_cosine)


@dataclass(frozen=True)
class Settings:
    """database.proto says what each of these means."""

    threshold: float | None = None
    identify_threshold: float | None = None
    calibration: str | None = None
    fmr: float = DEFAULT_FMR
    fpir: float = DEFAULT_FPIR
    hide_scores: bool = True
    max_failures: int = 5
    retry_delay: float = 30.0
    lock_after: int = 50

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    def changed(self, **changes: Any) -> Self:
        """A new calibration or rate takes over from a fixed threshold, unless both are given."""
        for rate, threshold in (("fmr", "threshold"), ("fpir", "identify_threshold")):
            if rate in changes and threshold in changes:
                raise InvalidArgument(f"give {rate} or {threshold}, not both")
            if rate in changes and not (self.calibration or "calibration" in changes):
                raise InvalidArgument(f"{rate} needs a calibration: see `veilmatch calibrate`")
            if rate in changes or "calibration" in changes:
                changes.setdefault(threshold, None)
        if changes.get("max_failures", 0) > self.lock_after:
            changes.setdefault("lock_after", changes["max_failures"])
        settings = dataclasses.replace(self, **changes)
        settings._check()
        return settings

    def _check(self) -> None:
        if self.threshold is None and self.calibration is None:
            raise InvalidArgument(
                "no threshold is safe for every model. Give the gallery a calibration (run "
                "`veilmatch calibrate` on embeddings or photos of your users), a model whose "
                "profile carries a threshold, or a `threshold` as a cosine similarity"
            )
        for name in ("threshold", "identify_threshold"):
            if (value := getattr(self, name)) is not None and not -1 <= value <= 1:
                raise InvalidArgument(f"{name} is a cosine similarity from -1 to 1, not {value}")
        checked_rate(self.fmr, "fmr")
        checked_rate(self.fpir, "fpir")
        if not 0 <= self.retry_delay <= 86400:
            raise InvalidArgument(f"retry_delay is 0 to 86,400 seconds, not {self.retry_delay}")
        if not max(self.max_failures, 1) <= self.lock_after < 2**31:
            raise InvalidArgument("lock_after must be at least max_failures, and under 2^31")


@dataclass(frozen=True)
class Gallery:
    id: int
    name: str
    scheme: Scheme
    model: str | None
    settings: Settings

    @cached_property
    def calibration(self) -> Calibration | None:
        text = self.settings.calibration
        return None if text is None else _parsed_calibration(text)

    @property
    def searchable(self) -> bool:
        return self.settings.identify_threshold is not None or self.settings.calibration is not None

    def check_model(self, offered: str | None) -> None:
        if self.model and offered and not same_model(self.model, offered):
            raise WrongModel(
                f"gallery {self.name!r} is pinned to model "
                f"{self.model}, and this is from {offered:.256}"
            )

    def is_narrowed_by(self, offered: str | None) -> bool:
        """Whether an accepted model says more than the gallery's pin does."""
        profile = profile_named(self.model)
        loose = self.model is None or (profile is not None and profile.weights.sha256 is None)
        return loose and offered not in (None, self.model)

    def check_calibration(self, before: "Gallery | None" = None) -> None:
        """Integer and binary templates are ranked after the calibration's mean and spread."""
        new, old = self.calibration, before and before.calibration
        if new is not None and new.dim != self.scheme.dim:
            raise WrongDimension(
                f"the calibration is for {new.dim} values, the gallery holds {self.scheme.dim}"
            )
        self.check_model(new.model if new else None)
        if before is None or new is None or self.scheme.kind is TemplateKind.FLOAT:
            return
        if not old or not np.array_equal(
            dataclasses.astuple(old.standardisation), dataclasses.astuple(new.standardisation)
        ):
            raise InvalidArgument(
                f"a {self.scheme.name} gallery's templates depend on its calibration, so another "
                "one needs a new gallery; fmr, fpir and the thresholds can change in place"
            )

    def threshold(self) -> float:
        """Verification's, as a similarity of this scheme's templates."""
        if self.settings.threshold is not None:
            return _similarity_at_cosine(self.scheme.kind, self.settings.threshold)
        assert self.calibration is not None
        return self.calibration.threshold(self.scheme.kind, self.settings.fmr)

    def search_threshold(self, templates: int) -> float:
        if self.settings.identify_threshold is not None:
            return _similarity_at_cosine(self.scheme.kind, self.settings.identify_threshold)
        if self.calibration is None:
            raise InvalidArgument(
                f"gallery {self.name!r} cannot be searched without an identify_threshold or a "
                "calibration; set one with `veilmatch gallery update`"
            )
        return self.calibration.search_threshold(self.scheme.kind, self.settings.fpir, templates)
