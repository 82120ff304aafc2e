"""Open galleries, kept so that a request costs one call to the database server."""

from collections.abc import Callable
from typing import TypeVar

from veilmatch.client import Client
from veilmatch.gallery import Gallery
from veilmatch_core.errors import ConfigError, InvalidEmbedding, UnknownGallery, WrongModel

T = TypeVar("T")

# How a handle fails when its gallery was made anew, with perhaps another scheme, size or model.
# Each is raised before anything is stored or compared.
_STALE = (UnknownGallery, InvalidEmbedding, WrongModel, ConfigError)


class Handles:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._open: dict[str, Gallery] = {}

    def use(self, name: str, action: Callable[[Gallery], T]) -> T:
        """Runs the action, and again on a fresh handle if the kept one may be out of date."""
        if kept := self._open.get(name):
            try:
                return action(kept)
            except _STALE:
                self._open.pop(name, None)
        fresh = self._open[name] = self._client.gallery(name)
        return action(fresh)
