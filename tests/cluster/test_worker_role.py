"""The role of the guide, and the URLs that are not handed to workers."""

from contextlib import closing

import psycopg
import pytest
from sqlalchemy import make_url

from cluster.nodes import worker_role
from veilmatch_core.errors import ConfigError
from veilmatch_dbserver.cluster.role import url_for_workers
from veilmatch_dbserver.storage.database import Database
from veilmatch_dbserver.storage.migrating import migrate


@pytest.fixture
def database(postgres_url, tmp_path):
    with closing(Database(postgres_url, tmp_path)) as database:
        with database.writing() as connection:
            migrate(connection)
        yield database


@pytest.fixture
def theirs(database, postgres_url):
    with worker_role(postgres_url) as url:
        yield url


def test_the_guides_role_is_accepted_and_sees_no_subject(database, theirs):
    assert url_for_workers(database, theirs, local=False) == theirs
    with psycopg.connect(theirs, autocommit=True) as connection:
        for statement in ("TABLE names", "TABLE templates", "TABLE audit", "DELETE FROM pages"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("GRANT SELECT ON names TO {}", "can read `names`"),
        ("GRANT SELECT (subject) ON templates TO PUBLIC", "can read `templates`"),
        ("ALTER ROLE {0} NOINHERIT; GRANT pg_read_all_data TO {0}", "can read `names`"),
        ("GRANT UPDATE ON ciphertexts TO {}", "can change `ciphertexts`"),
        ("REVOKE SELECT ON pages FROM {}", "cannot read `pages`"),
    ],
)
def test_other_rights_are_refused(database, theirs, change, cause):
    with database.writing() as connection:
        connection.exec_driver_sql(change.format(make_url(theirs).username))
    with pytest.raises(ConfigError, match=cause):
        url_for_workers(database, theirs, local=False)


def test_other_urls_are_refused_without_showing_a_password(database, theirs, postgres_url):
    elsewhere = make_url(theirs).set(database="postgres").render_as_string(hide_password=False)
    for url, cause in [
        (None, "set `ray.database`"),
        ("sqlite:///other.db", "set `ray.database`"),
        (postgres_url, "can read `names`"),
        (elsewhere, "same server and database"),
        (theirs + "_missing", "cannot be reached"),
    ]:
        with pytest.raises(ConfigError, match=cause) as refusal:
            url_for_workers(database, url, local=True)
        assert make_url(theirs).password not in str(refusal.value)


def test_sqlite_serves_only_local_workers(tmp_path):
    with closing(Database("sqlite:///data/x.db", tmp_path)) as database:
        assert url_for_workers(database, None, local=True) == f"sqlite:///{tmp_path}/data/x.db"
        with pytest.raises(ConfigError, match="need PostgreSQL"):
            url_for_workers(database, None, local=False)
