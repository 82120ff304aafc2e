"""Adds, recognises, suspends and revokes clients."""

import json
import re
import time
from typing import Any

from sqlalchemy import Connection, insert, select, update

from veilmatch_core.errors import (
    AlreadyExists,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Unauthenticated,
)
from veilmatch_dbserver.client import Client, State
from veilmatch_dbserver.storage import audit, revisions
from veilmatch_dbserver.storage.catalog import Catalog
from veilmatch_dbserver.storage.ledger import Kind
from veilmatch_dbserver.storage.outcomes import Settle
from veilmatch_dbserver.storage.schema import clients
from veilmatch_dbserver.storage.store import Store
from veilmatch_service.certificates import Identity
from veilmatch_service.folders import Role
from veilmatch_service.roles import ClientRole, Grant

STRIKES = 3
STRIKE_SECONDS = 3600


def recognise(store: Store, catalog: Catalog, identity: Identity) -> Client:
    """Returns the active client behind a certificate. An administrator's registers itself."""
    client = catalog.clients.get(identity.id)
    if client is None and identity.role is Role.ADMIN:
        client = _register_admin(store, identity)
    if client is None:
        raise Unauthenticated("this certificate is not registered; see `veilmatch clients add`")
    if client.state is State.REVOKED:
        raise Unauthenticated(f"client {client.name!r} was revoked")
    if client.state is State.SUSPENDED:
        raise PermissionDenied(
            f"client {client.name!r} is suspended for sending malformed ciphertexts; "
            "an administrator can run `veilmatch clients resume`"
        )
    if identity.expires > client.certificate_expires:  # It was renewed.
        with store.database.writing() as connection:
            _change(connection, client, certificate_expires=identity.expires)
    return client


def _register_admin(store: Store, identity: Identity) -> Client:
    revoked = any(e.kind is Kind.CLIENT and e.ids == [identity.id] for e in store.ledger.entries())
    with revisions.changing(store.database) as (connection, _):
        known = store.catalog.within(connection).clients
        if identity.id in known:
            return known[identity.id]
        taken = any(client.name == "admin" for client in known.values())
        name = f"admin-{identity.id[:8]}" if taken else "admin"
        state = State.REVOKED if revoked else State.ACTIVE
        grants = (Grant(ClientRole.ADMINISTER, None),)
        client = Client(name, grants, 0, 0, identity.id, identity.expires, state)
        _insert(connection, client)
    return client


def _insert(connection: Connection, client: Client) -> None:
    revisions.change_catalog(connection)
    connection.execute(insert(clients), client.to_row())


def _change(connection: Connection, client: Client, **values: Any) -> None:
    revisions.change_catalog(connection)
    unrevoked = clients.c.state != State.REVOKED.value
    connection.execute(update(clients).where(clients.c.id == client.id, unrevoked).values(**values))


def add(store: Store, connection: Connection, client: Client) -> None:
    """Registers a client in this transaction, under a name that no unrevoked one has."""
    if not re.fullmatch("[0-9a-f]{32}", client.id):
        raise InvalidArgument("a client's id is 32 hex digits")
    if client.name == audit.HOST:
        raise InvalidArgument(f"the audit log keeps the name {audit.HOST} for the server's host")
    if not client.grants:
        raise InvalidArgument(f"a client needs at least one role: {', '.join(ClientRole)}")
    if not all(0 <= limit < 1e9 for limit in (client.calls_per_second, client.misses_per_hour)):
        raise InvalidArgument("a client's limits are positive numbers, or 0 for none")
    revisions.take(connection)
    known = store.catalog.within(connection).clients
    if known.get(client.id) == client:  # The request was sent again, without a call id.
        return
    if client.id in known or any(
        other.name == client.name and other.state is not State.REVOKED for other in known.values()
    ):
        raise AlreadyExists(f"there is a client {client.name!r} already; revoke it first")
    _insert(connection, client)


def named(catalog: Catalog, name: str) -> Client:
    for client in catalog.clients.values():
        if client.name == name and client.state is not State.REVOKED:
            return client
    raise NotFound(f"there is no unrevoked client {name!r}; `veilmatch clients list` shows them")


def revoke(store: Store, client: Client, settle: Settle) -> None:
    """Revokes a client for good, and notes that in the ledger."""
    with store.database.writing() as connection:
        _change(connection, client, state=State.REVOKED.value)
        settle(connection, None)
        store.ledger.record(connection, Kind.CLIENT, client.id)


def resume(connection: Connection, client: Client) -> None:
    """Lifts a client's suspension in this transaction, and forgets its strikes."""
    _change(connection, client, state=State.ACTIVE.value, strikes="[]")


def strike(store: Store, client: Client) -> None:
    """Counts a malformed ciphertext. Whoever could lift a suspension is not suspended."""
    if client.may(None, ClientRole.ADMINISTER):
        return
    with revisions.changing(store.database) as (connection, _):
        earlier = connection.execute(select(clients.c.strikes).where(clients.c.id == client.id))
        now = time.time()
        times = [min(at, now) for at in json.loads(earlier.scalar_one())]  # A clock can go back.
        strikes = [*(at for at in times if at > now - STRIKE_SECONDS), now]
        suspension = {"state": State.SUSPENDED.value} if len(strikes) >= STRIKES else {}
        _change(connection, client, strikes=json.dumps(strikes), **suspension)
