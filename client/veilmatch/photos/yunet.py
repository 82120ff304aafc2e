"""Runs YuNet in OpenCV, for several threads at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from veilmatch.photos.geometry import Pixels
from veilmatch_core.errors import ConfigError

_MOST_PIXELS_IN_PARALLEL = 640 * 640  # A copy keeps the memory of the last image that it saw.
_loading = threading.Lock()


class Networks:
    """Copies of the network, since each serves one thread at a time. Large images share one."""

    def __init__(self, path: Path, least_score: float) -> None:
        self._path, self._least_score = path, least_score
        try:
            self._weights = np.fromfile(path, np.uint8)  # All copies are of the file as it is now.
        except OSError as error:
            raise ConfigError(f"cannot read the detector {path}: {error.strerror}") from None
        self._for_large, self._large_in_use = self._load(), threading.Lock()
        self._idle: list[cv2.FaceDetectorYN] = []

    def detect(self, pixels: Pixels) -> NDArray[np.float64]:
        """Returns a row for each face: its corner, its size, five landmarks and its score."""
        height, width, _ = pixels.shape
        with self._borrowed(height * width) as network:
            network.setInputSize((width, height))
            _, rows = network.detect(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
        return np.empty((0, 15)) if rows is None else np.asarray(rows, dtype=np.float64)

    @contextmanager
    def _borrowed(self, pixels: int) -> Iterator[cv2.FaceDetectorYN]:
        if pixels > _MOST_PIXELS_IN_PARALLEL:
            with self._large_in_use:
                yield self._for_large
            return
        try:
            network = self._idle.pop()
        except IndexError:
            network = self._load()
        yield network
        self._idle.append(network)

    def _load(self) -> cv2.FaceDetectorYN:
        with _loading:
            # OpenCV 5 prints a warning about compute targets whenever it makes this detector.
            log_level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
            try:
                network = cv2.FaceDetectorYN.create(
                    "onnx", self._weights, np.empty(0, np.uint8), (64, 64), self._least_score
                )
                network.detect(np.zeros((64, 64, 3), np.uint8))
            except cv2.error as error:
                raise ConfigError(
                    f"{self._path} is not a YuNet detector that OpenCV can run; use its 2023mar "
                    "ONNX file"
                ) from error
            finally:
                cv2.utils.logging.setLogLevel(log_level)
        return network
