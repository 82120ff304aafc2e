"""Model profiles, and the pins that tie a gallery to one.

A pin is `NAME/DIM@sha256:HASH`, with the hash of the recogniser's file as it was loaded.
docs/photos.md gives the licence of each profile's weights.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

_PIN = re.compile(r"(?P<name>[a-z0-9-]+)/(?P<dim>[1-9][0-9]{0,5})@sha256:(?P<sha256>[0-9a-f]{64})")


@dataclass(frozen=True)
class Weights:
    """An ONNX file: its name in a models folder, and where known its hash and place on the hub."""

    file_name: str
    sha256: str | None = None
    repository: str | None = None
    revision: str | None = None  # The commit of the repository that is downloaded.


@dataclass(frozen=True)
class Preprocessing:
    """What a recogniser is fed: RGB, as (pixel - mean) / spread, `size` pixels square."""

    crop: Literal["landmarks", "box"]
    size: int
    mean: float
    spread: float


@dataclass(frozen=True)
class ModelProfile:
    """A recogniser. Without a hash, it stands for any weights with this preprocessing.

    The thresholds are cosines, and are None unless they were measured with these weights.
    No gallery that holds this model's templates decides at a cosine under `threshold_floor`.
    """

    name: str
    weights: Weights
    preprocessing: Preprocessing
    dim: int = 512
    threshold: float | None = None
    identify_threshold: float | None = None
    threshold_floor: float | None = None

    @property
    def pin(self) -> str:
        """The label that ties a gallery to these weights, or the name if any weights will do."""
        sha256 = self.weights.sha256
        return f"{self.name}/{self.dim}@sha256:{sha256}" if sha256 else self.name

    def admits(self, other: "ModelProfile") -> bool:
        """Whether a gallery of this profile may hold embeddings made under the other one."""
        same_weights = self.weights.sha256 in (None, other.weights.sha256)
        return same_weights and self.preprocessing == other.preprocessing


_ARCFACE = Preprocessing("landmarks", 112, 127.5, 127.5)
_FACENET = Preprocessing("box", 160, 127.5, 128.0)
_SFACE = Preprocessing("landmarks", 112, 0.0, 1.0)

YUNET = Weights(
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    "opencv/face_detection_yunet",
    "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
)
_AURAFACE = Weights(
    "glintr100.onnx",
    "a7933ea5330113b01c9b60351d8f4c33003f145d8470ac5f0e52ee2effe25c60",
    "fal/AuraFace-v1",
    "af6d057c9b0ec4071d4c49c80e3539258798b609",
)
_EDGEFACE = Weights(
    "edgeface_xs.onnx",
    "031b356a7f3a26edf42d85b5c1db620559f420797a1986a26e145ec011b7a8bb",
)

PROFILES = {
    profile.name: profile
    for profile in (
        # Measured by the irlume project (archledger/irlume, docs/FAIRNESS.md) on these weights:
        # LFW's strangers pass 0.50 at a rate of 3e-5, and 0.385 at a rate of 1e-4.
        ModelProfile("auraface", _AURAFACE, _ARCFACE, threshold=0.5, threshold_floor=0.385),
        ModelProfile("arcface", Weights("arcface.onnx"), _ARCFACE),
        ModelProfile("facenet", Weights("facenet.onnx"), _FACENET),
        ModelProfile("sface", Weights("sface.onnx"), _SFACE, dim=128),
        ModelProfile("edgeface-xs", _EDGEFACE, _ARCFACE, threshold=0.327, identify_threshold=0.5),
    )
}


def with_weights(profile: ModelProfile, sha256: str, dim: int) -> ModelProfile:
    """The profile of these weights under `profile`'s preprocessing: a listed one, if any."""
    weights = replace(profile.weights, sha256=sha256, repository=None, revision=None)
    own = ModelProfile(profile.name, weights, profile.preprocessing, dim)
    return next((listed for listed in PROFILES.values() if own.admits(listed)), own)


def profile_named(name_or_pin: str | None) -> ModelProfile | None:
    """The profile that a name or a pin refers to, or None for any other label."""
    pin = _PIN.fullmatch(name_or_pin or "")
    if pin and pin["name"] in PROFILES:
        return with_weights(PROFILES[pin["name"]], pin["sha256"], int(pin["dim"]))
    return PROFILES.get((name_or_pin or "").lower())


def same_model(pinned: str, offered: str) -> bool:
    """Whether input labelled `offered` may go into a gallery pinned to `pinned`.

    Weights and preprocessing must agree. The bare names `arcface`, `facenet` and `sface` fix no
    weights: as `pinned` they admit any of their kind, and as `offered` they do not satisfy a pin.
    A free label agrees only with itself.
    """
    wanted, got = profile_named(pinned), profile_named(offered)
    return wanted.admits(got) if wanted and got else pinned == offered
