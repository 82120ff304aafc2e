"""Resampling that the detector, the recognisers and the baselines share."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Points = NDArray[np.float64]


def warp(pixels: Pixels, matrix: NDArray[Any], width: int, height: int) -> Pixels:
    """The image under a 2x3 affine map, black where there is none, and without aliasing."""
    matrix = matrix.astype(np.float64)
    while abs(np.linalg.det(matrix[:, :2])) < 0.25:
        pixels = np.asarray(cv2.pyrDown(pixels))
        matrix[:, :2] *= 2
    return np.asarray(cv2.warpAffine(pixels, matrix, (width, height)))


def similarity_map(source: Points, target: Points) -> NDArray[np.float64]:
    """The rotation, scale and shift that bring `source` nearest to `target`, by least squares."""
    (gain, shift), *_ = np.linalg.lstsq(np.vander(source @ [1, 1j], 2), target @ [1, 1j])
    return np.array([[gain.real, -gain.imag, shift.real], [gain.imag, gain.real, shift.imag]])
