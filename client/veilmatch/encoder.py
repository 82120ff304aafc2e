"""From a face to the templates of one gallery."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from veilmatch.photos import FaceModel
from veilmatch.samples import Embeddings, Face, Sealed, embeddings_of, require_one
from veilmatch_core.arrays import Integers
from veilmatch_core.calibration import Calibration
from veilmatch_core.parameters import parameters_for
from veilmatch_core.schemes import scheme_for
from veilmatch_core.templates import TemplateKind
from veilmatch_proto.v1 import database_pb2 as pb

# A profile's name is loaded, and a function called, at the first photo.
ModelSource = FaceModel | str | Callable[[], FaceModel] | None


class Encoder:
    def __init__(self, gallery: pb.Gallery, face_model: ModelSource) -> None:
        self.ref = pb.GalleryRef(name=gallery.name, id=gallery.id)
        self.scheme = scheme_for(gallery.scheme, parameters_for(gallery.security), gallery.dim)
        self._pin, self._face_model = gallery.model or None, face_model
        ranked, calibration = (
            self.scheme.kind is not TemplateKind.FLOAT,
            gallery.settings.calibration,
        )
        self._standardisation = (
            Calibration.from_json(calibration).standardisation if ranked and calibration else None
        )

    def face_model(self) -> FaceModel:
        if callable(self._face_model):
            self._face_model = self._face_model()
        if isinstance(self._face_model, FaceModel):
            return self._face_model
        return FaceModel.for_pin(self._face_model or self._pin)

    def embeddings(self, face: Face) -> Embeddings:
        return embeddings_of(face, self.scheme.dim, self.face_model)

    def templates(self, rows: NDArray[Any], first_row: int | None = None) -> Integers:
        return self.scheme.templates(rows, self._standardisation, first_row)

    def single(self, face: Face) -> tuple[Integers | None, pb.Sample]:
        """Returns one face's template, and a sample that so far names only the face's model.

        A device's answer is a whole sample already, and gives no template.
        """
        if isinstance(face, Sealed):
            return None, pb.Sample(answer=face.answer)
        rows, model = require_one(self.embeddings(face))
        return self.templates(rows), pb.Sample(model=model)
