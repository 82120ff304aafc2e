"""A gallery: what it is pinned to, and the thresholds at which it decides.

A *cosine* is between two embeddings. A *similarity* is between two templates of the gallery's
scheme, and is what the servers compare. Under CKKS they are the same.
"""

import dataclasses
import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import NormalDist
from typing import Self

import numpy as np

from veilmatch_core.calibration import Calibration
from veilmatch_core.errors import InvalidArgument, WrongDimension, WrongModel
from veilmatch_core.models import PROFILES, profile_named, same_model
from veilmatch_core.schemes import Scheme
from veilmatch_core.templates import TemplateKind, similarity_at_cosine
from veilmatch_dbserver.settings import RATES, SEARCH, VERIFICATION, Floors, Settings

_CHANCE_DEVIATE = -NormalDist().inv_cdf(1e-3)
_CHANCE_FROM_DIM = 64  # In fewer dimensions, random vectors reach useful thresholds too.
_COSINE_STEPS = 10_000

_parsed_calibration = lru_cache(maxsize=64)(Calibration.from_json)
_similarity_at_cosine = lru_cache(maxsize=8192)(similarity_at_cosine)


@dataclass(frozen=True)
class Gallery:
    """One gallery as the catalog holds it. A threshold's `name` is VERIFICATION or SEARCH."""

    id: int
    name: str
    scheme: Scheme
    model: str | None
    settings: Settings
    floors: Floors
    searched: bool = False  # Only from its first search on does a gallery have an index.

    @cached_property
    def calibration(self) -> Calibration | None:
        text = self.settings.calibration
        return None if text is None else _parsed_calibration(text)

    @property
    def searchable(self) -> bool:
        return self.settings.identify_threshold is not None or self.settings.calibration is not None

    @property
    def indexable(self) -> bool:
        """This says whether a search of the gallery is possible, and goes through an index."""
        return self.searchable and self.scheme.has_index

    def check_model(self, offered: str | None) -> None:
        """Raises WrongModel if a sample with this label does not fit the gallery's pin."""
        if self.model and offered and not same_model(self.model, offered):
            raise WrongModel(
                f"gallery {self.name!r} is pinned to model "
                f"{self.model}, and this is from {offered:.256}"
            )

    def for_probe(self, offered: str | None) -> Self:
        """Returns the gallery as it decides on a probe with this label, or raises WrongModel.

        A gallery without a pin is taken to hold the probe's model, whose floor then applies.
        """
        self.check_model(offered)
        return dataclasses.replace(self, model=offered) if offered and not self.model else self

    def is_narrowed_by(self, offered: str | None) -> bool:
        """Says whether an accepted label names the model more exactly than the pin does."""
        profile = profile_named(self.model)
        loose = self.model is None or (profile is not None and profile.weights.sha256 is None)
        return loose and offered not in (None, self.model)

    def check_calibration(self, before: "Gallery | None" = None) -> None:
        """Refuses a calibration that does not fit the gallery, or would change its templates.

        Integer and binary templates are ranked after the calibration's mean and spread.
        """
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
        """Returns the similarity that a verification must reach."""
        return self.in_effect(VERIFICATION, 1)

    def require_searchable(self) -> None:
        """Refuses a gallery that has no threshold for searches, before any work is spent on one."""
        self.search_threshold(0)

    def search_threshold(self, templates: int) -> float:
        """Returns the similarity that a hit must reach, in a search of this many templates."""
        return self.in_effect(SEARCH, templates)

    def in_effect(self, name: str, templates: int) -> float:
        """Returns the similarity that the settings ask for, or a floor where that is higher."""
        return max(self.asked(name, templates), self._highest_floor(name, templates))

    def lowest_cosine(self, name: str, templates: int) -> float:
        """Returns the lowest cosine at which any call could make this gallery decide."""
        return self.cosine(self._highest_floor(name, templates))

    def _highest_floor(self, name: str, templates: int) -> float:
        lowest = -1.0
        if not self.floors[name].overridden:
            calibrated = getattr(self.settings, name) is None
            lowest = max(self.model_floor, self.chance_cosine if calibrated else -1.0)
        return max(self.stored_floor(name, templates), self.similarity(lowest))

    def asked(self, name: str, templates: int) -> float:
        """Returns the similarity that the settings alone give this threshold."""
        cosine, rate = getattr(self.settings, name), getattr(self.settings, RATES[name])
        return self._similarity_for(name, cosine, rate, templates)

    def stored_floor(self, name: str, templates: int) -> float:
        """Returns the similarity under which only the host can put this threshold."""
        floor = self.floors[name]
        return self._similarity_for(name, floor.cosine, floor.rate, templates)

    def _similarity_for(
        self, name: str, cosine: float | None, rate: float, templates: int
    ) -> float:
        if cosine is not None:
            return self.similarity(cosine)
        if self.calibration is None:
            raise InvalidArgument(
                f"gallery {self.name!r} cannot be searched without an identify_threshold or a "
                "calibration; set one with `veilmatch gallery update`"
            )
        if name == VERIFICATION:
            return self.calibration.threshold(self.scheme.kind, rate)
        return self.calibration.search_threshold(self.scheme.kind, rate, templates)

    @cached_property
    def known_model_floor(self) -> float:
        """The floor of the weights that the pin or the calibration names, as a cosine, or -1."""
        profiles = map(
            profile_named, (self.model, self.calibration.model if self.calibration else None)
        )
        return max(p.threshold_floor if p and p.threshold_floor else -1.0 for p in profiles)

    @cached_property
    def model_floor(self) -> float:
        """The highest floor of any weights that the gallery may hold, as a cosine, or -1.

        The bare pin `arcface` stands for the default weights, until an enrolment names others.
        """
        admitted = (
            p.threshold_floor or -1.0
            for p in PROFILES.values()
            if self.model and p.dim == self.scheme.dim and same_model(self.model, p.pin)
        )
        return max([self.known_model_floor, *admitted])

    @property
    def chance_cosine(self) -> float:
        """The cosine that 1 in 1,000 random vectors reaches, by Fisher's transformation, or -1."""
        dim = self.scheme.dim
        return math.tanh(_CHANCE_DEVIATE / math.sqrt(dim - 3)) if dim >= _CHANCE_FROM_DIM else -1.0

    def similarity(self, cosine: float) -> float:
        """Returns the similarity of this gallery's templates at this cosine."""
        return _similarity_at_cosine(self.scheme.kind, cosine)

    def cosine(self, similarity: float) -> float:
        """Returns the lowest cosine, to four places, that gives this similarity or more."""
        steps = range(-_COSINE_STEPS, _COSINE_STEPS)
        found = bisect_left(steps, similarity, key=lambda i: self.similarity(i / _COSINE_STEPS))
        return (found - _COSINE_STEPS) / _COSINE_STEPS
