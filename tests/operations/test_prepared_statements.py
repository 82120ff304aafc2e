"""Transactions and statements that go straight to the driver fail as whole ones do."""

from contextlib import closing

import pytest
from sqlalchemy import Column, Integer, MetaData, Table, Text, bindparam, insert, select

from veilmatch_core.errors import StorageError, Unavailable
from veilmatch_dbserver.storage import prepared
from veilmatch_dbserver.storage.database import Database

NOTES = Table("notes", MetaData(), Column("id", Integer, primary_key=True), Column("note", Text))
add = prepared.Prepared(insert(NOTES).values(id=bindparam("id"), note=bindparam("note")))


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    on_sqlite = request.param == "sqlite"
    url = "sqlite:///data/db" if on_sqlite else request.getfixturevalue("postgres_url")
    with closing(Database(url, tmp_path)) as database:
        with database.writing() as connection:
            NOTES.create(connection)
        yield database


def stored(database):
    with database.reading() as connection:
        return list(connection.scalars(select(NOTES.c.id)))


@pytest.mark.parametrize("kind", ["writing", "committing"])
def test_a_failure_rolls_back_and_leaves_no_transaction_open(database, kind):
    transaction = getattr(database, kind)
    with pytest.raises(StorageError) as failure, transaction() as connection:
        add(connection, id=1, note="secret")
        add(connection, id=1, note="secret")
    assert "secret" not in str(failure.value)
    with pytest.raises(KeyboardInterrupt), transaction() as connection:
        add(connection, id=2, note="")
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), transaction() as connection:
        add(connection, id=3, note="")
        connection.execute(insert(NOTES).values(id=4))
        raise KeyboardInterrupt
    with transaction() as connection:
        add(connection, id=5, note="")
    assert stored(database) == [5]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_connection_that_is_lost_before_its_commit_is_an_outage(database):
    with pytest.raises(Unavailable), database.writing() as connection:
        add(connection, id=1, note="")
        [(process,)] = prepared.run(connection, "SELECT pg_backend_pid()")
        with database.reading() as other:
            prepared.run(other, "SELECT pg_terminate_backend(%s, 60000)", [process])
    with database.writing() as connection:
        add(connection, id=2, note="")
    assert stored(database) == [2]
