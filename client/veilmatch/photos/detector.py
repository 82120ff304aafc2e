"""Finds the one face that a photo is of, and which way is up, with YuNet."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from veilmatch.photos.errors import FaceTooSmall, NoFace, SeveralFaces
from veilmatch.photos.face import Face
from veilmatch.photos.geometry import Frame, Pixels, Points, rotation
from veilmatch.photos.reading import MAX_SIDE, read_picture, rereadable
from veilmatch.photos.samples import Photo
from veilmatch.photos.yunet import Networks

MIN_FACE_WIDTH = 32  # In pixels of the original photo.
LIKE_SIZE = 0.6  # A face this wide, relative to the widest, is its rival.
_MIN_SCORE = 0.6
_SHARP_WIDTHS = (48, 200)  # Landmarks are taken only from a face seen at about these widths.
_CLOSE_UP_WIDTH = 96
# The turns that are tried, in degrees, each group with the score that ends the search after it.
# YuNet gives an upside-down face up to 0.90, and one that lies any other way less.
_TURNS = (((0,), 0.91), ((180,), 0.88), ((90, 270), 0.88), ((45, 135, 225, 315), 0))


def _merged(faces: list[Face], others: list[Face]) -> list[Face]:
    return faces + [face for face in others if not any(map(face.is_same, faces))]


def _in_full_detail(face: Face, photo: Photo, reduction: float) -> Face:
    """The same face, with its surroundings read again from a photo that had been reduced."""
    turn = face.frame.placement[:, :2]
    centre, reach = turn.T @ face.centre * reduction, 2 * face.width * reduction
    left, top = np.maximum(centre - reach, 0).astype(int).tolist()
    right, bottom = (centre + reach).astype(int).tolist()
    pixels = read_picture(photo, MAX_SIDE, np.s_[top:bottom, left:right]).pixels
    frame = Frame(pixels, np.column_stack([turn, turn @ [left, top]]))
    box, landmarks = face.box * reduction, face.landmarks * reduction
    return replace(face, frame=frame, box=box, landmarks=landmarks, seen_at=0)


class Detector:
    """The YuNet network, with the search around it. Threads may share one."""

    def __init__(self, path: Path) -> None:
        self._networks = Networks(path, _MIN_SCORE)

    def face_in(self, photo: Photo) -> Face:
        """The face that is clearly the largest. Raises an InvalidPhoto if there is none."""
        photo = rereadable(photo)
        picture = read_picture(photo)
        faces = self._upright_faces(picture.pixels)
        if not faces:
            raise NoFace("no face was found in the photo; face the camera, in good light")
        largest = faces[0]
        if (width := int(largest.width * picture.reduction)) < MIN_FACE_WIDTH:
            raise FaceTooSmall(
                f"the face is {width} pixels wide, and at least {MIN_FACE_WIDTH} are needed; "
                "move closer, or use a larger photo"
            )
        if len(faces) > 1:
            raise SeveralFaces(f"the photo shows {len(faces)} faces of like size; crop it to one")
        if picture.reduction > 1 and largest.width < _CLOSE_UP_WIDTH:
            return self._close_up(_in_full_detail(largest, photo, picture.reduction))
        return largest

    def _upright_faces(self, pixels: Pixels) -> list[Face]:
        """The largest face and its rivals, under the turn that gives it the highest score."""
        best: list[Face] = []
        for turns, enough in _TURNS:
            for degrees in turns:
                faces = self._largest_faces(Frame(pixels, rotation(degrees)), degrees % 90 == 0)
                if faces and (not best or faces[0].score > best[0].score):
                    best = faces
            if best and best[0].score >= enough:
                break
        return best

    def _largest_faces(self, frame: Frame, seek_tiny: bool) -> list[Face]:
        """The largest face, and then its rivals.

        YuNet misses faces that are large, cut off or tiny, so it looks at several scales.
        """
        corner, size = frame.bounds
        side = int(size.max())
        scale = min(1, 640 / side)
        faces = self._look(frame, corner, size, scale)
        # Without this look, a bystander could be taken for a subject who fills the frame.
        if not faces or side > _SHARP_WIDTHS[1]:
            margin = side / 4
            afar = self._look(frame, corner - margin, size + 2 * margin, 128 / side)
            faces = _merged(faces, afar)
        # If the largest face so far was hard to see, its rivals may have been missed.
        hard_to_see = not any(face.width * scale >= _SHARP_WIDTHS[0] for face in faces)
        if hard_to_see and (faces or seek_tiny):
            faces = _merged(self._look(frame, corner, size, min(2, 1920 / side)), faces)
        if not faces:
            return []
        largest, *others = sorted(faces, key=lambda face: -face.width)
        rivals = [face for face in others if face.width >= LIKE_SIZE * largest.width]
        return [self._close_up(largest), *rivals]

    def _close_up(self, face: Face) -> Face:
        """The same face, with landmarks and a score found at a size that suits the detector."""
        if _SHARP_WIDTHS[0] <= face.width * face.seen_at <= _SHARP_WIDTHS[1]:
            return face
        size = np.full(2, 2.5 * face.width)
        again = self._look(face.frame, face.centre - size / 2, size, _CLOSE_UP_WIDTH / face.width)
        return next(filter(face.is_same, again), face)

    def _look(self, frame: Frame, corner: Points, size: Points, scale: float) -> list[Face]:
        """The faces in a window, which may reach past the edges, seen at this scale."""
        width, height = np.maximum(np.ceil(size * scale), 64).astype(int).tolist()
        view = frame.view(scale * np.column_stack([np.eye(2), -corner]), width, height)
        found = self._networks.detect(view)
        found[:, 2:4] += found[:, :2]
        points = found[:, :14].reshape(-1, 7, 2) / scale + corner
        return [
            Face(frame, face[:2], face[2:], score, scale)
            for face, score in zip(points, found[:, 14].tolist(), strict=True)
        ]
