"""What a run measures."""

from dataclasses import dataclass
from pathlib import Path

from veilmatch.encryption import EncryptionName
from veilmatch_core.errors import InvalidArgument

PARTS = ("schemes", "search", "load", "interfaces", "batches", "upkeep", "baselines")
_LARGEST_GALLERY = 20_000_000


@dataclass(frozen=True)
class Plan:
    parts: tuple[str, ...] = PARTS
    schemes: tuple[str, ...] = ("ckks", "bfv", "ntru")
    security_levels: tuple[int, ...] = (128, 256)  # All but the per-scheme table take the first.
    encryptions: tuple[EncryptionName, ...] = ("sealed", "public-key")  # Likewise.
    dim: int = 512
    sizes: tuple[int, ...] = (1024, 4096, 16384)
    ntru_size: int = 1000
    job_sizes: tuple[int, ...] = (1000, 10_000)  # For the parts "batches" and "upkeep".
    probes: int = 32  # In one batch search, and the newcomers in a search for duplicates.
    photos: Path | None = None  # A labelled folder, for the part "photos".
    erased: float = 0.0  # This share of each gallery's templates is erased before the search.
    runs: int = 40  # Of a quick call. Slow ones stop after `seconds`, but run at least three times.
    seconds: float = 1.5
    paper: bool = False
    workers: int = 1  # Of each server, in the part "load".
    ray_workers: tuple[int, ...] = (1, 2)  # For the part "ray", which runs only if asked for.

    def __post_init__(self) -> None:
        sizes = (*self.sizes, *self.job_sizes, self.ntru_size)
        if not (self.sizes and self.job_sizes and all(16 <= n <= _LARGEST_GALLERY for n in sizes)):
            raise InvalidArgument(f"a gallery to time holds 16 to {_LARGEST_GALLERY:,} templates")
        if self.dim < 64:
            raise InvalidArgument("synthetic people need at least 64 values to be told apart")
        if not 0 <= self.erased <= 0.9:
            raise InvalidArgument("the erased share is 0 to 0.9")
        if "photos" in self.parts and self.photos is None:
            raise InvalidArgument(
                "the part photos needs --photos, with a subfolder for each person"
            )

    @property
    def encryption(self) -> EncryptionName:
        """This is the way for all but the per-scheme table. Imports and interfaces always seal."""
        return self.encryptions[0]

    @property
    def public_key_clients(self) -> bool:
        """This says whether the database server must take ciphertexts that the client made."""
        return "public-key" in self.encryptions
