"""From a photo to an embedding, on the client's side.

    model = FaceModel.load()
    embedding = model.embed("ada.jpg")

Importing this package needs no extra. Loading a model or reading a photo needs `photos`.
"""

from veilmatch.photos.errors import (
    DamagedPhoto,
    FaceTooSmall,
    InvalidPhoto,
    NoFace,
    PhotoTooLarge,
    SeveralFaces,
)
from veilmatch.photos.folders import embed_folder
from veilmatch.photos.model import FaceModel
from veilmatch.photos.samples import Photo, is_photo
from veilmatch_core.models import PROFILES, ModelProfile, profile_named, same_model

__all__ = [
    "PROFILES",
    "DamagedPhoto",
    "FaceModel",
    "FaceTooSmall",
    "InvalidPhoto",
    "ModelProfile",
    "NoFace",
    "Photo",
    "PhotoTooLarge",
    "SeveralFaces",
    "embed_folder",
    "is_photo",
    "profile_named",
    "same_model",
]
