"""Crops a face as a recogniser expects it, and embeds it with ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from veilmatch.photos.detector import Face
from veilmatch.photos.geometry import Pixels, similarity_map, warp
from veilmatch_core.errors import ConfigError
from veilmatch_core.models import Preprocessing

# Where ArcFace's training data has the five landmarks, as fractions of its 112 pixels.
_ARCFACE_LANDMARKS = (
    np.array(
        [
            [38.2946, 51.6963],
            [73.5318, 51.5014],
            [56.0252, 71.7366],
            [41.5493, 92.3655],
            [70.7299, 92.2041],
        ]
    )
    / 112
)
_BOX_MARGIN = np.array([0.15, 0.08])  # Added on each side, as fractions of width and height.


def crop(face: Face, preprocessing: Preprocessing) -> Pixels:
    size = preprocessing.size
    if preprocessing.crop == "landmarks":
        matrix = similarity_map(face.landmarks, _ARCFACE_LANDMARKS * size)
    else:
        margin = (face.box[1] - face.box[0]) * _BOX_MARGIN
        first = np.maximum(face.box[0] - margin, 0)
        last = np.minimum(face.box[1] + margin, face.pixels.shape[1::-1])
        scale = size / (last - first)
        matrix = np.column_stack([np.diag(scale), -first * scale])
    return warp(face.pixels, matrix, size, size)


class Recogniser:
    """A network from one image, channels first or last, to one vector. Threads may share one."""

    def __init__(self, path: Path, preprocessing: Preprocessing) -> None:
        self._preprocessing = preprocessing
        size = preprocessing.size
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Its failures reach us as errors.
        # Spinning threads would take the cores from detection and encryption.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            self._input = self._session.get_inputs()[0]
            output = self._run(np.zeros((size, size, 3), np.uint8))
        except Exception as error:  # ONNX Runtime's errors have no narrower common base.
            raise ConfigError(
                f"{path} is not an ONNX recogniser of {size} x {size} RGB images; check the file, "
                f"and that the model profile is its own ({' '.join(str(error).split())})"
            ) from error
        if output.ndim != 1:
            raise ConfigError(f"{path} is no recogniser: it gives {output.shape}, not one vector")
        self.dim = len(output)

    def embed(self, face: Face) -> NDArray[np.float32]:
        return self._run(crop(face, self._preprocessing))

    def _run(self, pixels: Pixels) -> NDArray[np.float32]:
        batch = (pixels[None].astype(np.float32) - 127.5) / self._preprocessing.spread
        if self._input.shape[-1] != 3:
            batch = batch.transpose(0, 3, 1, 2)
        if self._input.type == "tensor(float16)":
            batch = batch.astype(np.float16)
        outputs = self._session.run(None, {self._input.name: batch})
        return np.asarray(outputs[0], dtype=np.float32).squeeze()
