"""The deployer's own check that a face is live. veilmatch has none."""

import asyncio
import inspect
import pkgutil
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from veilmatch_core.errors import ConfigError, PermissionDenied, Unavailable
from veilmatch_service.challenges import Action
from veilmatch_service.observability import log_fault


class NotLive(PermissionDenied):
    """The liveness check refused the sample, which was then neither compared nor enrolled."""


class LivenessUnavailable(Unavailable):
    """The liveness check gave no answer, so the sample was neither compared nor enrolled."""


@dataclass(frozen=True)
class Attempt:
    """What a liveness hook is asked about.

    One of `photo` and `embedding` is set, or neither for a device's answer to a challenge.
    """

    action: Action
    gallery: str
    subject: str | None  # None in a search.
    token: str  # The token's name.
    photo: bytes | None = field(repr=False)  # As uploaded, and not yet decoded.
    embedding: list[float] | None = field(repr=False)
    evidence: str | None = field(repr=False)  # Whatever the caller sent for the hook.


Hook = Callable[[Attempt], bool | Awaitable[bool]]


def load_hook(name: str) -> Hook:
    """From MODULE:FUNCTION."""
    try:
        hook: Hook = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f"cannot load the liveness hook {name!r}: {error}. "
            "Give MODULE:FUNCTION, with the module installed or on PYTHONPATH"
        ) from None
    if not callable(hook):
        raise ConfigError(f"the liveness hook {name!r} is no function; give MODULE:FUNCTION")
    return hook


class Liveness:
    """Fails closed: only the answer True, in time, lets an attempt go on."""

    def __init__(self, hook: Hook, seconds: float) -> None:
        self._hook, self._seconds = hook, seconds
        self._threads = ThreadPoolExecutor(32, "liveness")

    async def _ask(self, attempt: Attempt) -> object:
        answer = await asyncio.wrap_future(self._threads.submit(self._hook, attempt))
        return await answer if inspect.isawaitable(answer) else answer

    async def require(self, attempt: Attempt) -> None:
        try:
            async with asyncio.timeout(self._seconds):
                answer = await self._ask(attempt)
        except (Exception, SystemExit) as error:
            log_fault(error, "liveness")
            raise LivenessUnavailable(
                f"the liveness hook failed with {type(error).__name__}"
            ) from None
        if answer is False:
            raise NotLive("the liveness check refused this sample")
        if answer is not True:
            raise LivenessUnavailable(
                f"the liveness hook must return True or False, not {type(answer)}"
            )
