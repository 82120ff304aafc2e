"""The SDK for asyncio.

Each call runs the synchronous one on a thread, so the loop never waits. The one exception is
`require_match`.
"""

import asyncio
import functools
import inspect
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from veilmatch.batch_search import Faces, Identifications
from veilmatch.bulk import Progress
from veilmatch.client import Client, FilePath
from veilmatch.duplicates import Duplicates
from veilmatch.encoder import ModelSource
from veilmatch.encryption import EncryptionName
from veilmatch.gallery import Gallery, Subject
from veilmatch.results import Identification
from veilmatch.samples import Face
from veilmatch_core.errors import InvalidArgument

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S")


@functools.cache
def _threads(process: int) -> ThreadPoolExecutor:
    """Returns this process's own pool, since threads do not survive a fork."""
    return ThreadPoolExecutor(32, "veilmatch")


class _Wrapper(Generic[S]):
    def __init__(self, synchronous: S) -> None:
        self._synchronous = synchronous


_Call = Callable[Concatenate[_Wrapper[S], P], Coroutine[Any, Any, T]]


def _awaitable(method: Callable[Concatenate[S, P], T]) -> _Call[S, P, T]:
    @functools.wraps(method)
    async def call(self: _Wrapper[S], /, *args: P.args, **kwargs: P.kwargs) -> T:
        bound = functools.partial(method, self._synchronous, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(_threads(os.getpid()), bound)

    return call


class _Undecided(Coroutine[Any, Any, T]):
    """A coroutine with no truth value. A plain one is true, so a forgotten `await` would admit."""

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._coroutine = coroutine

    def __bool__(self) -> bool:
        """Raises unless a task has taken this up: from Python 3.12 on, a task's repr asks too."""
        if inspect.getcoroutinestate(self._coroutine) != inspect.CORO_CREATED:
            return False
        with suppress(RuntimeError):  # Without a running loop there are no tasks.
            if any(task.get_coro() is self for task in asyncio.all_tasks()):
                return False
        raise InvalidArgument("this call has decided nothing yet; await it")

    def __await__(self) -> Generator[Any, None, T]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()


def _decision(method: Callable[Concatenate[S, P], T]) -> _Call[S, P, T]:
    start = _awaitable(method)

    @functools.wraps(method)
    def call(self: _Wrapper[S], /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]:
        return _Undecided(start(self, *args, **kwargs))

    return call


class AsyncGallery(_Wrapper[Gallery]):
    def __init__(self, gallery: Gallery) -> None:
        super().__init__(gallery)
        self.name, self.scheme, self.dim = gallery.name, gallery.scheme, gallery.dim
        self.model = gallery.model

    checked = _awaitable(Gallery.checked)
    challenge = _awaitable(Gallery.challenge)
    enrol = _awaitable(Gallery.enrol)
    enrol_many = _awaitable(Gallery.enrol_many)
    verify = _decision(Gallery.verify)
    identify = _decision(Gallery.identify)
    duplicates_step = _awaitable(Gallery.duplicates_step)
    subjects = _awaitable(Gallery.subjects)
    subject_page = _awaitable(Gallery.subject_page)
    lock_page = _awaitable(Gallery.lock_page)
    subject = _awaitable(Gallery.subject)
    export_subject = _awaitable(Gallery.export_subject)
    preview_retention = _awaitable(Gallery.preview_retention)
    templates = _awaitable(Gallery.templates)
    erase = _awaitable(Gallery.erase)
    unlock = _awaitable(Gallery.unlock)
    update = _awaitable(Gallery.update)
    info = _awaitable(Gallery.info)

    async def identify_many(self, faces: Faces, top: int = 5) -> Identifications:
        """Returns one list of ids for each face: see `Gallery.identify_many`."""
        return Identifications([answer async for answer in self.identify_each(faces, top)])

    async def identify_each(self, faces: Faces, top: int = 5) -> AsyncIterator[Identification]:
        """Yields the answers of `identify_many` as they come."""
        answers = await _awaitable(Gallery.identify_each)(self, faces, top)
        following = _awaitable(lambda _: next(answers, None))
        while (answer := await following(self)) is not None:
            yield answer

    async def duplicates(
        self,
        *,
        since: datetime | None = None,
        cursor: str | None = None,
        progress: Progress | None = None,
    ) -> Duplicates:
        """Returns what `Gallery.duplicates` does. If it is cancelled, it takes no further step."""
        left = threading.Event()

        def after_step(done: int, total: int) -> None:
            if left.is_set():
                raise asyncio.CancelledError
            if progress:
                progress(done, total)

        try:
            run = _awaitable(Gallery.duplicates)
            return await run(self, since=since, cursor=cursor, progress=after_step)
        finally:
            left.set()

    def require_match(self, subject: Subject, probe: Face) -> Coroutine[Any, Any, None]:
        """Raises NoMatch before it returns, so that a forgotten `await` admits nobody.

        The event loop therefore waits for it. `await verify(...)` leaves the loop free.
        """
        self._synchronous.require_match(subject, probe)
        return asyncio.sleep(0)


def _opening(
    method: Callable[Concatenate[Client, P], Gallery],
) -> Callable[Concatenate[Client, P], AsyncGallery]:
    @functools.wraps(method)
    def call(client: Client, /, *args: P.args, **kwargs: P.kwargs) -> AsyncGallery:
        return AsyncGallery(method(client, *args, **kwargs))

    return call


class AsyncClient(_Wrapper[Client]):
    @classmethod
    def from_config(
        cls,
        folder: FilePath,
        *,
        timeout: float | None = None,
        face_model: ModelSource = None,
        encryption: EncryptionName = "sealed",
    ) -> Self:
        return cls(
            Client.from_config(
                folder, timeout=timeout, face_model=face_model, encryption=encryption
            )
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = _awaitable(Client.close)
    create_gallery = _awaitable(_opening(Client.create_gallery))
    gallery = _awaitable(_opening(Client.gallery))
    galleries = _awaitable(Client.galleries)
    delete_gallery = _awaitable(Client.delete_gallery)
    status = _awaitable(Client.status)
    public_key = _awaitable(Client.public_key)
    jwks = _awaitable(Client.jwks)
    renew_signing_key = _awaitable(Client.renew_signing_key)
    rotate_key = _awaitable(Client.rotate_key)
    backup = _awaitable(Client.backup)
    audit = _awaitable(Client.audit)
    export_subject = _awaitable(Client.export_subject)
    add_client = _awaitable(Client.add_client)
    clients = _awaitable(Client.clients)
    revoke_client = _awaitable(Client.revoke_client)
    resume_client = _awaitable(Client.resume_client)
