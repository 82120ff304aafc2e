"""The application's own data: accounts, attempts under way, and sessions. None of it is a face.

A cookie is a random secret, and only its hash is stored.
"""

import hashlib
import secrets
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

ATTEMPT_SECONDS = 3 * 60  # A little longer than a challenge lasts.
SESSION_SECONDS = 15 * 60

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS accounts (subject PRIMARY KEY, name UNIQUE COLLATE NOCASE)",
    "CREATE TABLE IF NOT EXISTS attempts (id PRIMARY KEY, action, name, subject, expires)",
    """CREATE TABLE IF NOT EXISTS sessions (
        id PRIMARY KEY, subject REFERENCES accounts ON DELETE CASCADE, matched_at, expires)""",
)


class Attempt(NamedTuple):
    """A sign-up or sign-in that one browser has begun."""

    id: str
    name: str
    subject: str


class Session(NamedTuple):
    name: str
    subject: str
    matched_at: int
    expires: float


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        for statement in _SCHEMA:
            self._run(statement)

    def subject_of(self, name: str) -> str | None:
        """Returns the random id under which the gallery holds this account's face."""
        row = self._run("SELECT subject FROM accounts WHERE name = ?", name)
        return row[0] if row else None

    def add_account(self, name: str, subject: str) -> bool:
        """Returns whether the name was free."""
        statement = "INSERT OR IGNORE INTO accounts VALUES (?, ?) RETURNING subject"
        return self._run(statement, subject, name) is not None

    def remove_account(self, subject: str) -> None:
        """Ends its sessions too, in every browser."""
        self._run("DELETE FROM accounts WHERE subject = ?", subject)

    def begin_attempt(self, action: str, name: str, subject: str) -> str:
        """Returns the attempt's cookie."""
        cookie, now = secrets.token_urlsafe(), time.time()
        self._run("DELETE FROM attempts WHERE expires < ?", now)
        values = _hashed(cookie), action, name, subject, now + ATTEMPT_SECONDS
        self._run("INSERT INTO attempts VALUES (?, ?, ?, ?, ?)", *values)
        return cookie

    def attempt(self, cookie: str, action: str) -> Attempt | None:
        query = "SELECT id, name, subject FROM attempts WHERE id = ? AND action = ? AND expires > ?"
        row = self._run(query, _hashed(cookie), action, time.time())
        return Attempt(*row) if row else None

    def end_attempt(self, attempt: Attempt) -> bool:
        """Returns True to only one caller, however many race."""
        return self._run("DELETE FROM attempts WHERE id = ? RETURNING id", attempt.id) is not None

    def open_session(self, subject: str, matched_at: int) -> str | None:
        """Returns the session's cookie, or None if the account is gone."""
        cookie, now = secrets.token_urlsafe(), time.time()
        self._run("DELETE FROM sessions WHERE expires < ?", now)
        statement = """INSERT INTO sessions SELECT ?, subject, ?, ? FROM accounts WHERE subject = ?
            RETURNING id"""
        opened = self._run(statement, _hashed(cookie), matched_at, now + SESSION_SECONDS, subject)
        return cookie if opened else None

    def session(self, cookie: str) -> Session | None:
        query = """SELECT name, subject, matched_at, expires
            FROM sessions JOIN accounts USING (subject) WHERE id = ? AND expires > ?"""
        row = self._run(query, _hashed(cookie), time.time())
        return Session(*row) if row else None

    def end_session(self, cookie: str) -> None:
        self._run("DELETE FROM sessions WHERE id = ?", _hashed(cookie))

    def _run(self, statement: str, *values: object) -> Any:
        """Runs one statement as a transaction, and returns its first row or None."""
        with closing(sqlite3.connect(self._path)) as connection, connection:
            connection.execute("PRAGMA foreign_keys = ON")
            return next(iter(connection.execute(statement, values).fetchall()), None)


def _hashed(cookie: str) -> str:
    return hashlib.sha256(cookie.encode()).hexdigest()
