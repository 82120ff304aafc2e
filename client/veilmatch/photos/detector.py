"""Finds the one face that a photo is of, with YuNet."""

import threading
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from veilmatch.photos.errors import FaceTooSmall, NoFace, SeveralFaces
from veilmatch.photos.geometry import Pixels, Points, warp
from veilmatch.photos.reading import MAX_SIDE, read_picture
from veilmatch.photos.samples import Photo
from veilmatch_core.errors import ConfigError

MIN_FACE_WIDTH = 32  # In pixels of the original photo.
LIKE_SIZE = 0.6  # A face this wide, relative to the widest, is its rival.
_MIN_SCORE = 0.6
_SHARP_WIDTHS = (48, 200)  # Landmarks are taken only from a face seen at about these widths.
_CLOSE_UP_WIDTH = 96


@dataclass(frozen=True)
class Face:
    """A face within RGB `pixels`. Points are (x, y), and left is the viewer's left."""

    pixels: Pixels
    box: Points  # The top left and bottom right corners.
    landmarks: Points  # Left eye, right eye, nose, left and right corner of the mouth.
    seen_at: float  # The scale at which the detector saw the pixels.

    @property
    def width(self) -> float:
        return float(self.box[1, 0] - self.box[0, 0])

    def is_same(self, other: "Face") -> bool:
        """Whether each box holds the other's centre."""
        offset = np.abs(self.box.mean(axis=0) - other.box.mean(axis=0))
        return all((2 * offset < face.box[1] - face.box[0]).all() for face in (self, other))


def _merged(faces: list[Face], others: list[Face]) -> list[Face]:
    return faces + [face for face in others if not any(map(face.is_same, faces))]


class Detector:
    """Threads may share one."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        # OpenCV 5 prints a warning about compute targets whenever it makes this detector.
        log_level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        try:
            self._net = cv2.FaceDetectorYN.create(str(path), "", (64, 64), _MIN_SCORE)
            self._net.detect(np.zeros((64, 64, 3), np.uint8))
        except cv2.error as error:
            raise ConfigError(
                f"{path} is not a YuNet detector that OpenCV can run; use its 2023mar ONNX file"
            ) from error
        finally:
            cv2.utils.logging.setLogLevel(log_level)

    def face_in(self, photo: Photo) -> Face:
        """The face that is clearly the largest. Raises an InvalidPhoto if there is none."""
        picture = read_picture(photo)
        faces = sorted(self._faces(picture.pixels), key=lambda face: -face.width)
        if not faces:
            raise NoFace("no face was found in the photo; use an upright, well-lit, frontal one")
        largest = faces[0]
        if (width := int(largest.width * picture.reduction)) < MIN_FACE_WIDTH:
            raise FaceTooSmall(
                f"the face is {width} pixels wide, and at least {MIN_FACE_WIDTH} are needed; "
                "move closer, or use a larger photo"
            )
        if (count := sum(face.width >= LIKE_SIZE * largest.width for face in faces)) > 1:
            raise SeveralFaces(f"the photo shows {count} faces of like size; crop it to one")
        if (gain := picture.reduction) > 1 and largest.width < _CLOSE_UP_WIDTH:
            pixels = read_picture(photo, MAX_SIDE).pixels
            box, landmarks = largest.box * gain, largest.landmarks * gain
            largest = Face(pixels, box, landmarks, largest.seen_at / gain)
        return self._close_up(largest)

    def _faces(self, pixels: Pixels) -> list[Face]:
        """YuNet misses faces that are large, cut off or tiny, so it looks at several scales."""
        size = np.array(pixels.shape[1::-1])
        side = int(size.max())
        scale = min(1, 640 / side)
        faces = self._look(pixels, np.zeros(2), size, scale)
        # Without this look, a bystander could be taken for a subject who fills the frame.
        if not faces or side > _SHARP_WIDTHS[1]:
            margin = np.full(2, side / 4)
            faces = _merged(faces, self._look(pixels, -margin, size + 2 * margin, 128 / side))
        # If the largest face so far was hard to see, its rivals may have been missed.
        if not any(face.width * scale >= _SHARP_WIDTHS[0] for face in faces):
            faces = _merged(self._look(pixels, np.zeros(2), size, min(2, 1920 / side)), faces)
        return faces

    def _close_up(self, face: Face) -> Face:
        """The same face, with landmarks found at a size that suits the detector."""
        if _SHARP_WIDTHS[0] <= face.width * face.seen_at <= _SHARP_WIDTHS[1]:
            return face
        size = np.full(2, 2.5 * face.width)
        corner = face.box.mean(axis=0) - size / 2
        again = self._look(face.pixels, corner, size, _CLOSE_UP_WIDTH / face.width)
        return next(filter(face.is_same, again), face)

    def _look(self, pixels: Pixels, corner: Points, size: Points, scale: float) -> list[Face]:
        """The faces in a window, which may reach past the edges, seen at this scale."""
        width, height = np.maximum(np.ceil(size * scale), 64).astype(int).tolist()
        view = warp(pixels, scale * np.column_stack([np.eye(2), -corner]), width, height)
        with self._lock:
            self._net.setInputSize((width, height))
            _, rows = self._net.detect(cv2.cvtColor(view, cv2.COLOR_RGB2BGR))
        found = np.empty((0, 15)) if rows is None else np.asarray(rows, dtype=np.float64)
        found[:, 2:4] += found[:, :2]
        points = found[:, :14].reshape(-1, 7, 2) / scale + corner
        return [Face(pixels, face[:2], face[2:], scale) for face in points]
