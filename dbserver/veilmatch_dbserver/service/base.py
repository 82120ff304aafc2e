"""The state that all of the database server's calls share."""

import re
from collections.abc import Callable

from veilmatch_core.errors import InvalidArgument
from veilmatch_dbserver.access.concurrency import ConcurrencyLimit
from veilmatch_dbserver.access.gate import AuditedCall, Gate, Reply
from veilmatch_dbserver.access.throttle import RunningAttempts
from veilmatch_dbserver.backend import Backend
from veilmatch_dbserver.folder import DatabaseSettings
from veilmatch_dbserver.operations.erasure import Eraser
from veilmatch_service.rates import Rates
from veilmatch_service.shared import SharedState


class Calls:
    def __init__(
        self,
        backend: Backend,
        eraser: Eraser,
        settings: DatabaseSettings,
        certificate_expires: int,
        shared: SharedState,
    ) -> None:
        self.store, self.eraser, self.settings = backend.store, eraser, settings
        self.certificate_expires, self.shared = certificate_expires, shared
        self.gate = Gate(backend, Rates(shared.levels))
        self.attempts = RunningAttempts(shared.attempts)
        # Searches get at most half of the calls, so that there is always room to verify.
        running, admitted = settings.threads + 1, max(1, settings.max_calls // 2)
        self.searches = ConcurrencyLimit("searches", running, admitted, spare=running)
        self.rotations = ConcurrencyLimit("rotations", running=1, admitted=2)


def as_recorded(reply_type: type[Reply]) -> Callable[[AuditedCall, bytes], Reply]:
    """Returns what answers a repeated call with the very reply that its receipt holds."""
    return lambda _, recorded: reply_type.FromString(recorded)


def token_of(template_id: str) -> bytes:
    if not re.fullmatch("[0-9a-fA-F]{32}", template_id):
        raise InvalidArgument("a template id is 32 hex digits")
    return bytes.fromhex(template_id)
