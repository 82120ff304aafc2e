"""The check that comes before any import of the `photos` extra's libraries."""

from importlib.util import find_spec

from veilmatch_core.errors import MissingExtra


def require_extra() -> None:
    if not all(map(find_spec, ("cv2", "huggingface_hub", "onnxruntime", "pi_heif", "PIL"))):
        raise MissingExtra.named("photos", "Reading photos")
