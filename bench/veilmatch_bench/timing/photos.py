"""From photos: a whole folder, and one photo's way to a decision, small and large."""

import base64
import io
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from veilmatch.local import temporary_deployment
from veilmatch.photos import FaceModel, InvalidPhoto, embed_folder
from veilmatch.photos.folders import labelled_photos
from veilmatch_bench.timing.clock import checked
from veilmatch_bench.timing.gateway import http_verifier, running_gateway
from veilmatch_bench.timing.interfaces import exit_code
from veilmatch_bench.timing.results import Results
from veilmatch_bench.timing.stopwatch import Stopwatch
from veilmatch_core.errors import InvalidFile

_SIZES = ((640, 480), (4000, 3000))  # A webcam's and a phone's.
_THRESHOLD = 0.7  # Far above strangers, and far below two copies of one photo.


def _resized(photo: Path, size: tuple[int, int]) -> bytes:
    with Image.open(photo) as image:
        upright = ImageOps.exif_transpose(image).convert("RGB")
    ImageOps.pad(upright, size, color="grey").save(jpeg := io.BytesIO(), "JPEG", quality=90)
    return jpeg.getvalue()


def _first_usable(model: FaceModel, photos: list[Path]) -> tuple[Path, list[bytes]]:
    """Returns the first photo that the model takes as it is and at each size, with those JPEGs."""
    for photo in photos:
        try:
            model.embed(photo)
            for jpeg in (jpegs := [_resized(photo, size) for size in _SIZES]):
                model.embed(jpeg)
        except InvalidPhoto:
            continue
        return photo, jpegs
    raise InvalidFile("no photo in the folder shows one face clearly at both sizes")


def measure(results: Results, folder: Path) -> None:
    """Takes the face model that the environment chooses, as the gateway and the command do."""
    model, photos = FaceModel.load(), labelled_photos(folder)
    photo, jpegs = _first_usable(model, photos)
    embedding = model.embed(photo)
    with (
        temporary_deployment(results.plan.security_levels[0]) as deployment,
        deployment.client() as client,
    ):
        gallery = client.create_gallery("photos", model=model, threshold=_THRESHOLD)
        gallery.enrol("first", photo)
        stopwatch = Stopwatch(results, deployment, model.profile.name, 1)
        embed_all = partial(embed_folder, folder, model, on_error=lambda path, error: None)
        stopwatch.once(
            "a folder of photos",
            len(photos),
            "photo",
            (embed_all, lambda rows: any(np.array_equal(embedding, r) for r in rows.embeddings)),
        )
        cold = partial(exit_code, "verify", "photos", "first", photo, "--config", deployment.admin)
        stopwatch.once("veilmatch verify, with a photo", 1, "photo", (cold, lambda code: not code))
        with running_gateway(deployment.admin) as gateway, http_verifier(gateway, "photos") as ask:
            stopwatch.other_parties = {"gateway": gateway.pid}
            for (width, height), jpeg in zip(_SIZES, jpegs, strict=True):
                trial = (partial(ask, "first", photo=base64.b64encode(jpeg).decode()), bool)
                checked(trial)  # The gateway loads its model at the first photo.
                work = f"photo of {width} x {height} to a decision, over HTTP"
                stopwatch.repeatedly(work, 1, "photo", trial)
