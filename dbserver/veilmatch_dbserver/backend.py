"""The parts that every operation works with."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, Self

from veilmatch_core.schemes import Ntru, RingScheme
from veilmatch_dbserver.authservers import AuthServers
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.index.interface import Index
from veilmatch_dbserver.keyring import Keyring
from veilmatch_dbserver.matching.decider import Decider
from veilmatch_dbserver.matching.hidden import HiddenDecider
from veilmatch_dbserver.matching.matcher import Matcher
from veilmatch_dbserver.matching.ntru_matcher import NtruMatcher
from veilmatch_dbserver.matching.ring_matcher import RingMatcher
from veilmatch_dbserver.matching.visible import VisibleDecider
from veilmatch_dbserver.storage.store import Store


@dataclass(frozen=True)
class Backend:
    store: Store
    authservers: AuthServers
    keyring: Keyring
    index: Index
    pool: Executor  # For work that alternates with the authentication server.

    def metered(self) -> Self:
        return replace(self, authservers=self.authservers.metered())

    def matcher(self, gallery: Gallery) -> Matcher[Any, Any]:
        scheme = gallery.scheme
        if isinstance(scheme, Ntru):
            return NtruMatcher(
                scheme, self.keyring, self.authservers, self.store.database, self.pool
            )
        assert isinstance(scheme, RingScheme)
        return RingMatcher(scheme, self.keyring, self.authservers, self.index)

    def decider(self, gallery: Gallery) -> Decider:
        if gallery.settings.hide_scores:
            return HiddenDecider(
                gallery.scheme, self.keyring, self.authservers, self.index.blind, self.pool
            )
        return VisibleDecider(gallery.scheme, self.keyring, self.authservers)
