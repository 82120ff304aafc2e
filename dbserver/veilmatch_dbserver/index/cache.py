"""Blocks on disk: deep ones to spare a restart their building, and all that outgrow memory.

Any of them may be deleted, and is then built again from the pages.
"""

import hashlib
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from veilmatch_core.ring import Ring, TiledCiphertexts
from veilmatch_dbserver.index.blocks import Block, BlockId
from veilmatch_service.observability import log

_FIRST_LINE = b"veilmatch block 2\n"
LEAST_DEPTH = 7  # Galleries with shallower blocks are indexed within a second or two.
_SPARE_BYTES = 2 << 30  # The cache must never be what fills the database's disk.


def _checksum(name: str, tiled: TiledCiphertexts) -> bytes:
    """Covers the shape as well, since a processor with other vectors tiles a block otherwise."""
    digest = hashlib.sha256(f"{name} {tiled.shape}".encode())
    digest.update(tiled.data)
    return digest.digest()


class SegmentCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, block_id: BlockId) -> Path:
        return self._folder / ("-".join(map(str, block_id)) + ".block")

    def load(self, block_id: BlockId, ring: Ring) -> Block | None:
        """Returns the block if its file is there and whole. A damaged file is deleted."""
        with suppress(OSError), self._path(block_id).open("rb") as file:
            head, tiled = file.read(len(_FIRST_LINE) + 32), ring.empty_tiles(1 << block_id.depth)
            file.readinto(tiled.data)
            if head == _FIRST_LINE + _checksum(block_id.digest, tiled):
                return Block(block_id, tiled)
            self._path(block_id).unlink()
        return None

    def save(self, block: Block) -> None:
        """Writes the block, unless it is there already or the disk has little room."""
        if block.damaged or self._path(block.id).exists():
            return
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(self._folder).free > _SPARE_BYTES:
                with self._path(block.id).open("wb") as file:
                    file.write(_FIRST_LINE + _checksum(block.id.digest, block.tiled))
                    file.write(block.tiled.data)
        except OSError as error:
            log.warning("a block could not be cached", cause=error.strerror)

    def keep_only(self, block_ids: Collection[BlockId]) -> None:
        for path in set(self._folder.glob("*.block")) - set(map(self._path, block_ids)):
            path.unlink(missing_ok=True)

    def drop(self, page_numbers: Collection[int]) -> None:
        for path in self._folder.glob("*.block"):
            first, depth, key_id, digest = path.stem.split("-")
            if any(map(BlockId(int(first), int(depth), key_id, digest).covers, page_numbers)):
                path.unlink(missing_ok=True)


class BlockCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def of(self, gallery_id: int, segment: int) -> SegmentCache:
        return SegmentCache(self._folder / f"gallery-{gallery_id}" / str(segment))

    def segments(self, gallery_id: int) -> set[int]:
        """Returns the numbers of the gallery's segments that have a block here."""
        blocks = self._folder.glob(f"gallery-{gallery_id}/[0-9]*/*.block")
        return {int(path.parent.name) for path in blocks}

    def drop_galleries(self, chosen: Callable[[int], bool]) -> None:
        for path in self._folder.glob("gallery-[0-9]*"):
            if chosen(int(path.name.removeprefix("gallery-"))):
                shutil.rmtree(path, ignore_errors=True)
