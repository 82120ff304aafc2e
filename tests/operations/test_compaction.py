"""Disk, backups and searches follow the live templates, however many have come and gone."""

import itertools
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from operations.sites import (
    copy_server,
    database_of,
    decryptable,
    found_in_files,
    fragments,
    ids,
    is_ready,
    secret_keys,
    stored_pages,
    wait_until_purged,
)
from support import SCHEMES, again, configure, eventually, frozen, new_gallery, people, veilmatch
from veilmatch_dbserver.storage import schema

LANES = 8


def rows(site, table):
    with database_of(site) as database, database.reading() as connection:
        return connection.execute(select(func.count()).select_from(table)).scalar_one()


def bytes_on_disk(site):
    """The size of SQLite's file, or of PostgreSQL's tables of templates."""
    with database_of(site) as database, database.reading() as connection:
        if database.is_sqlite:
            return (site.folder / "dbserver/data/veilmatch.db").stat().st_size
        return connection.exec_driver_sql("SELECT pg_total_relation_size('ciphertexts')").scalar()


def erase_all(site, admin, gallery, subjects):
    """On PostgreSQL a long transaction in any database, or an ANALYZE, can delay a purge."""
    with ThreadPoolExecutor(8) as pool:
        erasures = list(pool.map(gallery.erase, subjects))
    with database_of(site) as database:
        assert all(erasure.purged for erasure in erasures) or not database.is_sqlite
    wait_until_purged(admin)


def test_rounds_of_import_and_erasure_leave_only_what_lives(site, admin):
    """In the first round a survivor stays in every page, and in the second whole pages go."""
    [key], faces, folder = secret_keys(site), people(128), site.folder / "dbserver"
    for scheme in SCHEMES:
        gallery, subjects = new_gallery(admin, scheme), ids(128, scheme)
        kept = [*range(0, 64, LANES + 1), *range(120, 128)]
        for rows_now in (range(64), range(64, 128)):
            gallery.enrol_many([subjects[i] for i in rows_now], faces[rows_now])
            traces = fragments(stored_pages(site, gallery)[-1].body, 4096)
            erase_all(site, admin, gallery, [subjects[i] for i in rows_now if i not in kept])
        eventually(lambda gallery=gallery: len(stored_pages(site, gallery)) == 2)
        held = decryptable(key, gallery, stored_pages(site, gallery), faces)
        assert held.nonzero()[0].tolist() == kept
        for i in kept[::3]:
            assert gallery.identify(again(faces[i])) == [subjects[i]]
            assert gallery.verify(subjects[i], again(faces[i]))
        assert gallery.identify(faces[1]) == []

        erase_all(site, admin, gallery, subjects[120:])  # Their old page must be gone as well.
        assert not decryptable(key, gallery, stored_pages(site, gallery), faces[120:]).any()
        assert not found_in_files(folder, {*traces, *(s.encode() for s in subjects[120:])})

    doomed = new_gallery(admin)
    doomed.enrol_many(ids(1024), people(1024))
    eventually(lambda: bytes_on_disk(site) > 8e6)
    admin.delete_gallery(doomed.name)
    eventually(lambda: rows(site, schema.names) == 3 * LANES and rows(site, schema.pages) == 3)
    assert rows(site, schema.galleries) == 3
    eventually(lambda: bytes_on_disk(site) < 2e6)
    veilmatch("backup", backup := site.folder / "backup", config=site.admin)
    assert backup.stat().st_size < 400_000
    assert gallery.identify(again(faces[0])) == [subjects[0]]


def test_a_file_of_the_first_release_shrinks_and_keeps_no_erased_id(own, admin):
    own.start()
    gallery, doomed, subjects = new_gallery(admin), new_gallery(admin), ids(400)
    gallery.enrol_many(subjects, faces := people(400))
    doomed.enrol_many(ids(1024, "doomed"), people(1024))
    own.stop("dbserver")
    with database_of(own) as database, database.maintaining() as connection:
        connection.exec_driver_sql("PRAGMA auto_vacuum = NONE")
        connection.exec_driver_sql("VACUUM")
        assert not connection.exec_driver_sql("PRAGMA auto_vacuum").scalar()
    own.start("dbserver")
    admin.delete_gallery(doomed.name)
    eventually(lambda: bytes_on_disk(own) < 5e6 and rows(own, schema.names) == 400)
    erase_all(own, admin, gallery, subjects[::10])
    with frozen(own, "dbserver"):  # It rewrites the names by itself, which a reader could miss.
        content = b"".join(path.read_bytes() for path in own.folder.glob("dbserver/data/*"))
    spelled = sorted(name.decode() for name in re.findall(rb"(?:subject|doomed)-\d{6}", content))
    assert set(spelled) == set(subjects) - set(subjects[::10])
    assert gallery.identify(again(faces[399])) == [subjects[399]]


def check_searches_during_compaction(eraser, searcher):
    """Templates move from the second segment into the first, until the second is gone."""
    gallery, faces, subjects = new_gallery(eraser, dim=2048), people(1040, 2048), ids(1040)
    gallery.enrol_many(subjects, faces)
    same, done = searcher.gallery(gallery.name), threading.Event()

    def search():
        for i in itertools.cycle(range(1039, 960, -7)):
            assert same.identify(faces[i]) == [subjects[i]]
            assert same.verify(subjects[i], faces[i])
            if done.is_set():
                return

    assert same.identify(faces[0]) == subjects[:1]
    with ThreadPoolExecutor(2) as pool:
        searches = [pool.submit(search) for _ in range(2)]
        try:
            for subject in subjects[:66]:
                gallery.erase(subject)
            eventually(lambda: gallery.info().stored_bytes == 487 << 16)
        finally:
            done.set()
        for each in searches:
            each.result()
    wait_until_purged(eraser)
    eventually(lambda: sum(shard.bytes for shard in searcher.status().shards) == 487 << 16)
    assert sum(shard.templates for shard in searcher.status().shards) == 974


def test_searches_on_another_server_stay_exact_while_templates_move(own, admin, postgres_url):
    configure(own.folder / "dbserver", database=postgres_url)
    address = copy_server(own, "dbserver", "dbserver-2")
    own.start("authserver", "dbserver", "dbserver-2")
    configure(own.admin, dbserver=address)
    with own.client() as second:
        eventually(lambda: is_ready(second))
        check_searches_during_compaction(admin, second)


def test_searches_on_ray_shards_stay_exact_while_templates_move(own, admin):
    pytest.importorskip("ray")
    own.launch("authserver")
    own.launch("dbserver", ["--ray", "local"])
    own.wait_until_ready()
    check_searches_during_compaction(admin, admin)
