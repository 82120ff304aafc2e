"""Limits on failed verifications of one subject, after NIST SP 800-63B.

An attempt is counted as a failure before it runs, and taken back on a match. So neither parallel
requests nor a crash give an attempt for free. Beside the limits on failures in a row, a subject has
100 failures a day, which bounds a client that can clear the others with a matching probe.

Copies of one call share one attempt, and only one of them gives its decision.
"""

import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from sqlalchemy import Connection, Row

from veilmatch_core.errors import SubjectLocked, VeilmatchError
from veilmatch_dbserver.access.receipts import Receipt
from veilmatch_dbserver.gallery import Gallery
from veilmatch_dbserver.settings import Settings
from veilmatch_dbserver.storage import attempts, outcomes
from veilmatch_service.shared import Tally

_POLL_SECONDS = 0.01  # An attempt that ends in another process wakes nobody here.


class RunningAttempts:
    """This server's attempts in progress, for each subject. Any of them may yet match."""

    def __init__(self, counts: Tally) -> None:
        self.counts = counts  # Those of all its processes.
        self.changed = threading.Condition()


class _NotAllowed(Exception):
    """It rolls back the transaction of an attempt that the limits do not allow."""


class Throttle:
    """Runs one call's verification within the attempt limits of its gallery."""

    def __init__(self, running: RunningAttempts, receipt: Receipt) -> None:
        self._running, self._receipt, self._database = running, receipt, receipt.database

    def attempt(self, gallery: Gallery, pseudonym: bytes, verify: Callable[[], bool]) -> bool:
        """Returns what `verify` decides, or raises SubjectLocked or Repeated without calling it.

        The attempt is spent when the call's receipt is, and is otherwise given back.
        """
        if not gallery.settings.max_failures:
            self._receipt.require_open()
            return verify()
        key = attempts.key_of(gallery.id, pseudonym)
        self._charge(key, gallery.settings)
        self._receipt.afterwards.callback(self._leave, key)
        match = verify()

        def spend(connection: Connection) -> None:
            if match:
                attempts.matched(connection, key)

        self._receipt.spend = spend
        return match

    def _charge(self, key: bytes, settings: Settings) -> None:
        """Pays for the attempt, and waits if the limits are reached only by attempts in progress.

        Those are counted and read while the transaction holds the subject's row, so that no other
        process can come between a charge and its count.
        """
        running, others = self._running, 0
        with running.changed:
            while True:
                with suppress(_NotAllowed), ExitStack() as unless_committed:
                    with self._database.committing() as connection:
                        must_pay = self._receipt.join_attempt(connection)
                        if must_pay and not attempts.charge(connection, key, settings):
                            others = running.counts.total(key)
                            raise _NotAllowed
                        running.counts.add(1, key)
                        unless_committed.callback(running.counts.add, -1, key)
                    unless_committed.pop_all()
                    return
                if others:
                    while running.counts.total(key) == others:
                        running.changed.wait(_POLL_SECONDS)
                    continue
                with self._database.autocommitting() as connection:
                    attempts.rewind(connection, key)
                    counts = attempts.state(connection, key)
                if counts is not None:  # Or another server has just cleared it.
                    raise _refusal(settings, counts)

    def _leave(self, key: bytes) -> None:
        """Gives back an attempt that gave no decision, since an outage must lock nobody out."""
        try:
            if not self._receipt.is_spent:
                with suppress(VeilmatchError), self._database.committing() as connection:
                    if outcomes.release(connection, self._receipt.copy):
                        attempts.refund(connection, key)
        finally:
            with self._running.changed:
                self._running.counts.add(-1, key)
                self._running.changed.notify_all()


def _refusal(settings: Settings, counts: Row[Any]) -> SubjectLocked:
    now = time.time_ns()
    left_of_day = (counts.day_began_ns + attempts.DAY_NS - now) / 1e9
    if counts.day_failures >= attempts.FAILURES_A_DAY and left_of_day > 0:
        cause, wait = f"{counts.day_failures} verifications failed within a day", left_of_day
    elif counts.failures >= settings.lock_after:
        return SubjectLocked(
            f"the subject is disabled after {counts.failures} failed verifications in a row; "
            "an administrator can run `veilmatch unlock`"
        )
    else:
        cause = f"{counts.failures} verifications failed in a row"
        wait = settings.retry_delay - (now - counts.last_ns) / 1e9
    seconds = max(1, math.ceil(wait))
    return SubjectLocked(f"{cause}; try again in {seconds} s", retry_after=seconds)
