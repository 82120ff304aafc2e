"""From a photo in any ordinary form to upright 8-bit RGB pixels."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from veilmatch.photos.errors import DamagedPhoto, InvalidPhoto, PhotoTooLarge
from veilmatch.photos.samples import FORMATS, Photo, is_photo

MAX_BYTES = 256 * 2**20
MAX_PIXELS = 80_000_000
MAX_SIDE = 32_000

pi_heif.register_heif_opener()


@dataclass(frozen=True)
class Picture:
    """`pixels` is HxWx3. One of them is as wide as `reduction` pixels of the original."""

    pixels: NDArray[np.uint8]
    reduction: float


def read_picture(photo: Photo, enough_side: int = 2000) -> Picture:
    """A large photo is reduced by a whole factor, but its long side not below `enough_side`.

    The size is checked before any pixel is decoded. Of an animation, the first frame is read.
    """
    if isinstance(photo, str | os.PathLike):
        try:
            with Path(photo).open("rb") as file:
                return _decode(file, enough_side)
        except OSError as error:
            raise InvalidPhoto(f"cannot read the photo {photo}: {error.strerror}") from None
    if isinstance(photo, bytes | bytearray | memoryview):
        return _decode(io.BytesIO(photo), enough_side)
    if not is_photo(photo):
        what = f"{photo.dtype} {photo.shape}" if isinstance(photo, np.ndarray) else type(photo)
        raise InvalidPhoto(
            "a photo is a path, bytes, a Pillow image, or an array of integer pixels "
            f"(HxW, HxWx3 in RGB order, or HxWx4), not {what}"
        )
    if isinstance(photo, np.ndarray):
        _check_size(photo.shape[1], photo.shape[0])
        return _decode(Image.fromarray(_eight_bits(photo).squeeze()), enough_side)
    return _decode(photo, enough_side)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise _too_large(f"{width} x {height} pixels")


def _too_large(size: str) -> PhotoTooLarge:
    return PhotoTooLarge(
        f"the photo has {size}, and the limits are {MAX_PIXELS // 10**6} megapixels, "
        f"{MAX_SIDE} pixels a side and {MAX_BYTES // 2**20} MiB; scale it down"
    )


def _decode(source: IO[bytes] | Image.Image, enough_side: int) -> Picture:
    try:
        image = source if isinstance(source, Image.Image) else _open(source)
        _check_size(*image.size)
        side = max(image.size)
        if image is not source and (factor := side // enough_side) > 1:
            # A JPEG then decodes straight to a fraction of its size.
            image.draft(None, (max(1, image.width // factor), max(1, image.height // factor)))
        image = _as_rgb(ImageOps.exif_transpose(image))
        image = image.reduce(max(1, max(image.size) // enough_side))
        return Picture(np.asarray(image), side / max(image.size))
    except (InvalidPhoto, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_large("too many pixels") from None
    except UnidentifiedImageError:
        raise DamagedPhoto(
            f"the file is damaged or is not a photo; use one of {', '.join(FORMATS)}"
        ) from None
    except Exception as error:  # Pillow's decoders raise many types on corrupt data.
        raise DamagedPhoto(f"the photo is damaged ({error}); copy or take it again") from None


def _open(file: IO[bytes]) -> Image.Image:
    if (size := file.seek(0, os.SEEK_END)) > MAX_BYTES:
        raise _too_large(f"{size} bytes")
    return Image.open(file, formats=list(FORMATS))


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bits(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """The top eight of the bits in use, so that 10, 12 and 16-bit data all keep their range."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "f":
        pixels = (pixels * (255 if pixels.max() <= 1 else 1)).astype(np.int32)
    shift = max(0, int(pixels.max()).bit_length() - 8)
    return np.asarray(np.maximum(pixels, 0) >> shift, dtype=np.uint8)
