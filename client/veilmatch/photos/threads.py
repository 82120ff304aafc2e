"""Works on several photos at once, and gives the results in the photos' order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

PHOTOS_AT_ONCE = 8  # Decoded and reduced, each takes up to 64 MB with its halvings.


def started_ahead(work: Callable[[T], U], photos: Iterable[T]) -> Iterator[Future[U]]:
    """Yields the future of `work(photo)` for each photo, while the next few are under way.

    Decoders, the detector and the recogniser all release the GIL, so this uses every core.
    """
    threads, started = min(os.cpu_count() or 1, PHOTOS_AT_ONCE), deque[Future[U]]()
    with ThreadPoolExecutor(threads, "photos") as pool:
        for photo in photos:
            started.append(pool.submit(work, photo))
            if len(started) > threads:
                yield started.popleft()
        yield from started
