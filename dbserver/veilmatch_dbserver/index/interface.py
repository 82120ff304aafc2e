"""The work of a search that can be spread out. One shard does it all, or Ray's share it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

from veilmatch_core.ring import Ciphertext
from veilmatch_core.schemes import Scheme
from veilmatch_dbserver.index.scanner import Probe
from veilmatch_dbserver.matching.hidden import HiddenDecider
from veilmatch_dbserver.scores import EncryptedScores, Found, Scan
from veilmatch_dbserver.threads import Caller
from veilmatch_proto.v1.database_pb2 import Shard as ShardStatus


class Index(Protocol):
    builds_ahead: bool  # Whether a gallery is warmed even before its first search.

    def scan(
        self,
        gallery_id: int,
        scheme: Scheme,
        reversed_probes: Mapping[str, Ciphertext],
        visible: bool,
        caller: Caller,
    ) -> Scan:
        """Returns scores for all that was committed before this call, in page order.

        Visible ones come as `ConcealedScores`, so that the shards do that work as well.
        """

    def search(
        self,
        gallery_id: int,
        probes: Sequence[Probe],
        decider: HiddenDecider,
        threshold_for: Callable[[int], float],
    ) -> tuple[Found[EncryptedScores], float]:
        """Returns the hits among the same scores, kept hidden, and the threshold that they reach.

        That follows from the number of templates. Each batch of scores is compared where it is
        computed, and at once. Each probe's hits are in the order of pages.
        """

    def warm(self, galleries: Mapping[int, Scheme]) -> None:
        """Brings these galleries up to date if writing has paused, and drops all others."""

    def forget(self, gallery_id: int, scheme: Scheme, page_numbers: Collection[int]) -> None:
        """On return, the index and its cache no longer hold what these pages held before."""

    def drop(self, gallery_id: int) -> None:
        """On return, the index and its cache hold nothing of this deleted gallery."""

    def status(self) -> list[ShardStatus]: ...

    def problems(self) -> list[str]:
        """Returns why a search would fail or wait now. It answers from memory, and at once."""

    def warnings(self, index_bytes: int) -> list[str]:
        """Returns what an operator should see to, given the size of all that can be searched."""

    def close(self) -> None: ...
