"""Writes what Python's photo code gives for drawn inputs, which the JavaScript must give too.

Run `python -m browser.make_photo_vectors` in `tests` after changing how photos are read.
"""

import base64
import io
import json
import zlib
from dataclasses import asdict
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from veilmatch.photos import PROFILES, InvalidPhoto, profile_named, quality
from veilmatch.photos.detector import Detector
from veilmatch.photos.face import Face
from veilmatch.photos.geometry import Frame, rotation
from veilmatch.photos.reading import read_picture
from veilmatch_core.models import YUNET

PATH = Path(__file__).parents[2] / "docs" / "vectors" / "photos.json"
# Where the landmarks lie in a face's box, as fractions of its sides.
LANDMARKS = np.array([[0.3, 0.38], [0.72, 0.35], [0.5, 0.55], [0.35, 0.75], [0.68, 0.73]])


def drawn(width, height, channels, cell, seed):
    """Returns coloured squares, each `cell` pixels wide, over a slope."""
    rows, columns = np.mgrid[:height, :width]
    cells = np.random.default_rng(seed).integers(0, 160, (height, width, channels))
    slope = 95 * columns[..., None] // width
    return (cells[rows // cell, columns // cell] + slope).astype(np.uint8)


def packed(pixels):
    data = base64.b64encode(zlib.compress(pixels.tobytes(), 9)).decode()
    return {"width": pixels.shape[1], "height": pixels.shape[0], "deflated": data}


def unpacked(image):
    return np.frombuffer(zlib.decompress(base64.b64decode(image["deflated"])), np.uint8)


def placed(face):
    (left, top), (width, height) = face.box[0].tolist(), (face.box[1] - face.box[0]).tolist()
    box = {"left": left, "top": top, "width": width, "height": height}
    return {"box": box, "landmarks": face.landmarks.tolist(), "score": face.score}


def face_in_box(frame, corner, size, score=1):
    corner, size = np.array(corner, float), np.array(size, float)
    return Face(frame, np.array([corner, corner + size]), corner + LANDMARKS * size, score)


def profiles():
    hashes = ["0" * 64, *filter(None, (profile.weights.sha256 for profile in PROFILES.values()))]
    names = [name for name, profile in PROFILES.items() if profile.weights.sha256]
    for model in names + [f"{name}/128@sha256:{one}" for name in PROFILES for one in hashes]:
        profile = profile_named(model)
        yield {"model": model, "pin": profile.pin, "preprocessing": asdict(profile.preprocessing)}


def readings():
    for channels, factor in ((1, 1), (3, 2), (4, 1), (4, 3)):
        pixels = drawn(20, 17, channels, 3, seed=channels)
        Image.fromarray(pixels.squeeze()).save(file := io.BytesIO(), "PNG")
        result = read_picture(file.getvalue(), 20 // factor).pixels
        yield {"photo": packed(pixels), "factor": factor, "result": packed(result)}


def crops(photo):
    """Faces that are enlarged, halved once or twice, turned, and cut off by the edge."""
    for degrees, width in ((0, 9), (0, 30), (90, 22), (180, 70), (315, 41)):
        frame = Frame(photo, rotation(degrees))
        corner, size = frame.bounds
        face = face_in_box(frame, corner + size / 2 - width / 2, [width, 1.25 * width])
        cut = {"aligned": packed(face.aligned(16)), "boxed": packed(face.boxed(16))}
        yield {"degrees": degrees, "face": placed(face), **cut}


def measures():
    coarse, fine = drawn(112, 112, 3, 14, seed=1), drawn(112, 112, 3, 4, seed=2)
    glaring = np.minimum(coarse.astype(int) * 3, 255).astype(np.uint8)
    for pixels in (coarse, fine, glaring, np.zeros_like(coarse)):
        yield {"aligned": packed(pixels), "quality": quality.measure(pixels)._asdict()}


def faults():
    """Each measure of a good face, moved to just either side of its limits, at several scores."""
    good = quality.Quality(100, 0, 0, -0.2, 0.9, 0.4, 2, 0.2, 0.01, 2)
    limits = [24], [0.3], [0.06], [0.1], [0.45], [0.7], [0.6], [0.55], [0.08, 0.15], [1]
    changes = [
        {name: round(limit * side, 6)}
        for name, values in zip(good._fields, limits, strict=True)
        for limit in values
        for side in (0.999, 1.001)
    ]
    scores = [0.849, 0.851, 0.899, 0.901, 0.914, 0.916]
    # With several faults at once, the order in which they are looked for decides.
    ruined = {"contrast": 0, "burnt_out": 1, "harshness": 1, "grain": 1, "mouth_detail": 0}
    ruined |= {"eye_detail": 0, "sharpness": 0, "flatness": 1, "eye_lightness": 1}
    changes += [dict(list(ruined.items())[first:]) for first in range(len(ruined))]
    for change in changes:
        measured = good._replace(**change)
        advice = [_advice(measured, score) for score in scores]
        yield {"quality": measured._asdict(), "scores": scores, "advice": advice}


def _advice(measured, score):
    with mock.patch.object(quality, "measure", return_value=measured):
        try:
            quality.require_recognisable(mock.Mock(score=score))
        except InvalidPhoto as error:
            return str(error)
    return None


class _ChanceNetwork:
    """Stands in for YuNet: finds faces by chance, and records each look."""

    def __init__(self, random):
        self._random, self._eagerness, self.looks = random, random.choice([0.03, 0.4, 0.9]), []

    def detect(self, view):
        random, faces, sides = self._random, [], np.array(view.shape[1::-1])
        for chance, spread in ((self._eagerness, 0.02), (self._eagerness / 4, 0.3)):
            if random.random() < chance:
                size = random.choice([20, 44, 52, 90, 210]) * np.array([1, 1.25])
                corner = sides * random.normal(0.5, spread, 2) - size / 2
                score = round(random.uniform(0.86, 0.93), 3)
                faces.append(face_in_box(None, corner.round(), size, score))
        self.looks.append({"size": sides.tolist(), "found": list(map(placed, faces))})
        rows = [[*f.box[0], *(f.box[1] - f.box[0]), *f.landmarks.flat, f.score] for f in faces]
        return np.array(rows).reshape(-1, 15)


def searches():
    """Which windows are looked at, and which face or refusal comes of what they show."""
    sizes = [(92, 112), (300, 190), (700, 120), (4100, 60)]
    for seed in range(32):
        width, height = sizes[seed % len(sizes)]
        network = _ChanceNetwork(np.random.default_rng(seed))
        with mock.patch("veilmatch.photos.detector.Networks", return_value=network):
            detector = Detector(Path())
        try:
            face = detector.face_in(Image.new("RGB", (width, height)))
            outcome = {"face": placed(face), "placement": face.frame.placement.ravel().tolist()}
        except InvalidPhoto as error:
            outcome = {"error": type(error).__name__, "message": str(error)}
        yield {"width": width, "height": height, "looks": network.looks, **outcome}


def make():
    photo = drawn(61, 47, 3, 5, seed=0)
    vectors = {
        "detector": [YUNET.sha256],
        "profiles": profiles(),
        "readings": readings(),
        "photo": [packed(photo)],
        "crops": crops(photo),
        "measures": measures(),
        "faults": faults(),
        "searches": searches(),
    }
    text = json.dumps({name: list(cases) for name, cases in vectors.items()})
    return json.loads(text, parse_float=lambda digits: round(float(digits), 6))


if __name__ == "__main__":
    sections = (
        f'"{name}": [\n' + ",\n".join(json.dumps(case, separators=",:") for case in cases) + "\n]"
        for name, cases in make().items()
    )
    PATH.write_text("{\n" + ",\n".join(sections) + "\n}\n", encoding="utf-8")
