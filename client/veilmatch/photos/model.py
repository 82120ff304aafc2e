"""A detector and a recogniser, loaded together under one profile."""

import functools
import os
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from veilmatch.photos.extra import require_extra
from veilmatch.photos.samples import Photo
from veilmatch.photos.threads import PHOTOS_AT_ONCE
from veilmatch.photos.weights import FilePath, Sources, checked_sha256
from veilmatch_core.errors import InvalidArgument, WrongModel
from veilmatch_core.models import PROFILES, ModelProfile, profile_named, with_weights

if TYPE_CHECKING:
    from veilmatch.photos.detector import Detector
    from veilmatch.photos.recogniser import Recogniser

_loading = threading.Lock()
_photos_in_memory = threading.Semaphore(PHOTOS_AT_ONCE)


@dataclass(frozen=True)
class FaceModel:
    """Turns photos into embeddings. Threads may share one."""

    profile: ModelProfile
    detector: "Detector"
    recogniser: "Recogniser"

    @staticmethod
    def load(
        model: str | None = None,
        *,
        detector: FilePath | None = None,
        recogniser: FilePath | None = None,
    ) -> "FaceModel":
        """The model with this profile name or pin. A recogniser alone is taken as ArcFace-style.

        VEILMATCH_MODEL, VEILMATCH_DETECTOR and VEILMATCH_RECOGNISER are the arguments' defaults.
        Other files come from the folder VEILMATCH_MODELS if that is set, and else from the hub.
        """
        return _load(_profile(model), Sources.chosen(detector, recogniser))

    @staticmethod
    def for_pin(pin: str | None) -> "FaceModel":
        """The model for a gallery with this pin, loaded once per process as `load` would.

        Raises WrongModel if the weights at hand are others, or the pin is a free label.
        """
        if pin and not profile_named(pin):
            raise WrongModel(
                f"the gallery is pinned to {pin!r}, which is no model profile, so photos cannot "
                "be embedded for it; pass embeddings from that model"
            )
        with _loading:
            return _load_once(_profile(pin), Sources.chosen())

    @property
    def pin(self) -> str:
        """What a gallery is pinned to: the profile, the dimension and the hash of the weights."""
        return self.profile.pin

    @property
    def dim(self) -> int:
        return self.profile.dim

    def embed(self, photo: Photo) -> NDArray[np.float32]:
        """The embedding of the photo's face, not normalised.

        Raises an InvalidPhoto unless the photo shows one face well enough to tell people apart.
        """
        from veilmatch.photos.quality import require_recognisable

        with _photos_in_memory:
            face = self.detector.face_in(photo)
            require_recognisable(face)
            return self.recogniser.embed(face)


def _profile(model: str | None) -> ModelProfile:
    name = model or os.environ.get("VEILMATCH_MODEL") or "arcface"
    profile = profile_named(name)
    if profile is None:
        raise InvalidArgument(
            f"there is no model profile {name!r}; choose one of {', '.join(PROFILES)}, "
            "or give your own ONNX file as the recogniser"
        )
    return profile


def _load(profile: ModelProfile, sources: Sources) -> FaceModel:
    require_extra()
    from veilmatch.photos.detector import Detector
    from veilmatch.photos.recogniser import Recogniser

    if profile == PROFILES["arcface"] and not sources.holds(profile.weights):
        profile = PROFILES["auraface"]
    path = sources.recogniser_file(profile.weights)
    sha256 = checked_sha256(path, profile.weights)
    recogniser = Recogniser(path, profile.preprocessing)
    if profile.weights.sha256 is None:  # Listed weights are listed with their own preprocessing.
        recogniser.require_discerning()
    detector = Detector(sources.detector_file())
    return FaceModel(with_weights(profile, sha256, recogniser.dim), detector, recogniser)


_load_once = functools.cache(_load)
