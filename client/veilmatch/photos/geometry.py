"""Resampling that the detector, the recognisers and the baselines share."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Points = NDArray[np.float64]
Affine = NDArray[np.float64]  # A 2x3 matrix, which maps (x, y, 1) to (x, y).


@dataclass(frozen=True)
class Frame:
    """RGB pixels, and the map that places them in a plane, so that a turn copies nothing."""

    pixels: Pixels
    placement: Affine = field(default_factory=lambda: np.eye(2, 3))
    _halvings: dict[int, Pixels] = field(default_factory=dict, init=False, compare=False)

    @property
    def bounds(self) -> tuple[Points, Points]:
        """The top left corner and the size of the rectangle that holds all the pixels."""
        bottom, right = np.array(self.pixels.shape[:2]) - 1
        corners = self.placement @ [[0, right, 0, right], [0, 0, bottom, bottom], [1, 1, 1, 1]]
        return corners.min(axis=1), np.ptp(corners, axis=1) + 1

    def view(self, matrix: Affine, width: int, height: int) -> Pixels:
        """The plane under an affine map, black where there are no pixels, and without aliasing."""
        times, matrix = 0, matrix @ np.vstack([self.placement, [0, 0, 1]])
        while abs(np.linalg.det(matrix[:, :2])) < 0.25:
            times += 1
            matrix[:, :2] *= 2
        return np.asarray(cv2.warpAffine(self._halved(times), matrix, (width, height)))

    def _halved(self, times: int) -> Pixels:
        """The pixels, smoothed and halved this many times. A frame's views share that work."""
        if times and times not in self._halvings:
            self._halvings[times] = np.asarray(cv2.pyrDown(self._halved(times - 1)))
        return self._halvings[times] if times else self.pixels


def rotation(degrees: float) -> Affine:
    """A turn about the origin. Quarter turns are exact, so that they blur nothing."""
    cos, sin = np.round([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], 12)
    return np.array([[cos, -sin, 0], [sin, cos, 0]])


def similarity_map(source: Points, target: Points) -> Affine:
    """The rotation, scale and shift that bring `source` nearest to `target`, by least squares."""
    (gain, shift), *_ = np.linalg.lstsq(np.vander(source @ [1, 1j], 2), target @ [1, 1j])
    return np.array([[gain.real, -gain.imag, shift.real], [gain.imag, gain.real, shift.imag]])
