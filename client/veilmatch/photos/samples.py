"""Tells a photo from an embedding, without reading either."""

import os
import sys
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL.Image import Image

Photo: TypeAlias = Union[str, os.PathLike[str], bytes, bytearray, memoryview, NDArray[Any], "Image"]

FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "HEIF": (".heic", ".heif", ".hif"),
    "AVIF": (".avif",),
    "TIFF": (".tif", ".tiff"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "PPM": (".pgm", ".ppm", ".pnm"),
}
_SUFFIXES = {suffix for suffixes in FORMATS.values() for suffix in suffixes}


def is_photo(sample: object) -> bool:
    """Whether this is bytes, a Pillow image, an array of pixels or a path with a photo's suffix.

    Pixels are integers, HxWx3 (RGB), HxWx4 (RGBA), or grey as HxW or HxWx1. Quantised embeddings
    can look like grey, so grey must also have no negative value, no side under 16, and no side
    more than three times the other. Floats and lists are never photos.
    """
    if isinstance(sample, str | os.PathLike):
        return PurePath(sample).suffix.lower() in _SUFFIXES
    if isinstance(sample, np.ndarray):
        return _holds_pixels(sample)
    pillow = sys.modules.get("PIL.Image")  # Whoever holds an image has imported it.
    return isinstance(sample, (bytes, bytearray, memoryview, getattr(pillow, "Image", bytes)))


def _holds_pixels(array: NDArray[Any]) -> bool:
    if array.dtype.kind not in "iu" or array.ndim < 2:
        return False
    short, long = sorted(array.shape[:2])
    if array.shape[2:] in ((3,), (4,)):
        return bool(short > 1)
    grey = array.shape[2:] in ((), (1,))
    return bool(grey and short >= 16 and long <= 3 * short and array.min() >= 0)
