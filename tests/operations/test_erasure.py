import random
import re
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import numpy as np
import psycopg
import pytest
from sqlalchemy import insert, make_url

from operations.sites import (
    database_of,
    decryptable,
    found_in_files,
    fragments,
    ids,
    phases,
    secret_keys,
    stored_pages,
    wait_until_purged,
    warned,
)
from support import SCHEMES, again, configure, eventually, frozen, new_gallery, people, veilmatch
from veilmatch_core.encryption import Encryptor
from veilmatch_core.errors import NotFound, UnknownGallery, UnknownSubject
from veilmatch_core.ring import Evaluator, ring_for
from veilmatch_core.schemes import scheme_for
from veilmatch_core.wire import ciphertext_from_bytes
from veilmatch_dbserver.index.blocks import orbit
from veilmatch_dbserver.page import Page
from veilmatch_dbserver.storage import pages, schema, space, templates
from veilmatch_dbserver.storage.database import Database
from veilmatch_dbserver.storage.migrating import migrate
from veilmatch_dbserver.storage.pseudonyms import Pseudonyms
from veilmatch_dbserver.storage.templates import Template

FACES = people(5)


def first_lane(site, gallery):
    """Pieces of what decrypts to the first template: its lane under NTRU, and else its page."""
    body = stored_pages(site, gallery)[0].body
    return fragments(body[: len(body) // 8], 256) if gallery.scheme == "ntru" else fragments(body)


def check_erasure(site, admin, scheme):
    [key], gallery, folder = secret_keys(site), new_gallery(admin, scheme), site.folder / "dbserver"
    ada, traces = f"ada-{scheme}-lovelace", set()
    for subject, face in zip([ada, ada, "bob", "cy"], FACES, strict=False):
        gallery.enrol(subject, face)
        traces |= first_lane(site, gallery)
    on_sqlite = (folder / "data").exists()
    assert found_in_files(folder, traces) or not on_sqlite

    def held():
        return decryptable(key, gallery, stored_pages(site), FACES).tolist()

    assert held() == [True, True, True, True, False]
    first, second = gallery.templates(ada)
    with pytest.raises(NotFound):
        gallery.erase("bob", first)
    assert gallery.erase(ada, first).templates == 1
    assert gallery.templates(ada) == [second]
    assert not gallery.verify(ada, FACES[0]) and gallery.verify(ada, again(FACES[1]))
    assert gallery.erase(ada).templates == 1
    assert gallery.identify(FACES[1]) == []
    with pytest.raises(UnknownSubject):
        gallery.verify(ada, FACES[1])
    wait_until_purged(admin)
    assert held() == [False, False, True, True, False]
    assert not found_in_files(folder, {*traces, ada.encode()})

    gallery.enrol(dee := f"dee-{scheme}-newcomer", FACES[4])
    [page] = stored_pages(site, gallery)
    assert page.live == 0b1101, "the first erased lane is used again"
    assert [gallery.identify(again(face)) for face in FACES] == [[], [], ["bob"], ["cy"], [dee]]

    admin.delete_gallery(gallery.name)
    with pytest.raises(UnknownGallery):
        gallery.verify("bob", FACES[2])
    wait_until_purged(admin)
    assert stored_pages(site) == []
    assert not found_in_files(folder, {*fragments(page.body), dee.encode()})


def test_erasing_a_template_a_subject_and_a_gallery_then_with_the_authserver_down(site, admin):
    for scheme in SCHEMES:
        check_erasure(site, admin, scheme)

    galleries = [new_gallery(admin, scheme) for scheme in SCHEMES]
    for gallery in galleries:
        gallery.enrol_many(["ada", "bob"], FACES[:2])
    site.stop("authserver")
    outcomes = [gallery.erase("ada") for gallery in galleries]
    assert [(erasure.templates, erasure.purged) for erasure in outcomes[:2]] == [(1, False)] * 2
    assert warned(admin, "still hold erased templates")
    for gallery in galleries:
        with pytest.raises(UnknownSubject):
            gallery.verify("ada", FACES[0])
    site.stop("dbserver", kill=True)
    site.start()
    wait_until_purged(admin)
    for gallery in galleries:
        found = decryptable(*secret_keys(site), gallery, stored_pages(site, gallery), FACES[:2])
        assert found.tolist() == [False, True]
        assert gallery.verify("bob", again(FACES[1]))

    with database_of(site) as database, database.snapshot() as long_read:
        long_read.exec_driver_sql("SELECT count(*) FROM names").all()
        eventually(lambda: not cycle(galleries[0]).purged)
        assert warned(admin, "not purged yet")
    wait_until_purged(admin)


def test_erasures_do_not_wait_for_a_frozen_authentication_server(own, admin):
    own.start()
    gallery, faces, subjects = new_gallery(admin), people(168), ids(168)
    gallery.enrol_many(subjects, faces)
    # A refresh would wait for 20 s, and the server takes 64 calls at a time.
    with frozen(own, "authserver"), own.client(timeout=10) as hasty, ThreadPoolExecutor(32) as pool:
        erasures = list(pool.map(hasty.gallery(gallery.name).erase, subjects[::2]))
        assert {(erasure.templates, erasure.purged) for erasure in erasures} == {(1, False)}
        assert warned(hasty, "still hold erased templates")
    wait_until_purged(admin)
    held = decryptable(*secret_keys(own), gallery, stored_pages(own), faces)
    assert held.tolist() == [False, True] * 84
    assert gallery.erase(subjects[1]).purged


@pytest.fixture
def plain_role(postgres_url):
    """The database's URL for an owner who is no superuser, and so sees little of other roles."""
    url = make_url(postgres_url)
    with psycopg.connect(postgres_url, autocommit=True) as superuser:
        superuser.execute(f"CREATE ROLE {url.database} LOGIN PASSWORD 'test'")
        superuser.execute(f"ALTER DATABASE {url.database} OWNER TO {url.database}")
        yield url.set(username=url.database, password="test").render_as_string(hide_password=False)
        superuser.execute(f"REASSIGN OWNED BY {url.database} TO current_user")
        superuser.execute(f"DROP ROLE {url.database}")


def test_another_roles_snapshot_holds_up_a_purge(own, admin, postgres_url, plain_role):
    configure(own.folder / "dbserver", database=plain_role)
    own.start()
    gallery = new_gallery(admin)
    gallery.enrol_many(["ada", "bob", "cy"], FACES[:3])
    assert gallery.erase("cy").purged
    with psycopg.connect(postgres_url) as dump:
        dump.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        dump.execute("SELECT 1")
        assert not gallery.erase("ada").purged
        assert (b"ada",) in dump.execute("SELECT name FROM names").fetchall()
        assert warned(admin, "not purged yet")
    wait_until_purged(admin)
    assert gallery.erase("bob").purged


def cycle(gallery):
    gallery.enrol("visitor", FACES[4])
    return gallery.erase("visitor")


def best_score_in_block(key, path, face):
    """Searches a file of the block cache as the server would, and decrypts every score."""
    ring, scheme = ring_for(key.parameters), scheme_for("ckks", key.parameters, len(face))
    evaluator, depth = Evaluator(key.public, key.ring.evaluation_keys), int(path.name.split("-")[1])
    shape = ring.empty_tiles(1 << depth).shape
    block = np.frombuffer(bytearray(path.read_bytes()[-4 * np.prod(shape) :]), np.int32)
    body = scheme.encrypt(Encryptor(key.public), scheme.templates(face[None]))
    probe = evaluator.reverse(ring.from_coefficients(ciphertext_from_bytes(body, key.parameters)))
    query = orbit(evaluator, scheme.layout, probe, depth, map)
    product = evaluator.relinearise(ring.scan([block.reshape(shape)], [query])[0][0])
    return phases(key, ring.to_words(ring.to_coefficients(product))).max() / (
        scheme.squared_length << depth
    )


def test_the_secret_key_and_every_file_reveal_no_erased_template_or_id(own, admin):
    if shutil.disk_usage(own.folder).free < 4 << 30:
        pytest.skip("the block cache is not written on a disk with little room")
    own.start()
    subjects = [f"{name}-{secrets.token_hex(i % 40)}." for i, name in enumerate(ids(33_000))]
    gallery, faces, folder = new_gallery(admin), people(len(subjects)), own.folder / "dbserver"
    gallery.enrol_many(subjects, faces)
    assert gallery.identify(faces[3]) == [subjects[3]]
    [key], traces = secret_keys(own), fragments(stored_pages(own)[0].body, 8192)

    def cached(face):
        blocks = folder.glob("cache/*/0/0-*.block")
        return max(best_score_in_block(key, path, face) for path in blocks) > 0.9

    assert cached(faces[3]) and found_in_files(folder, [subjects[3].encode()])
    old_blocks = set(folder.glob("cache/*/0/0-*.block"))
    purged = gallery.erase(subjects[3]).purged
    assert not any(path.exists() for path in old_blocks) or not purged
    assert gallery.identify(faces[3]) == []
    assert gallery.identify(again(faces[2])) == [subjects[2]]
    assert gallery.verify(subjects[4], again(faces[4]))
    assert cached(faces[2]) and not cached(faces[3])

    erased = {3, *range(20_000, 20_030), *range(100, len(subjects), 9000)}
    for i in sorted(erased - {3}):
        gallery.erase(subjects[i])
    wait_until_purged(admin)
    stored = stored_pages(own)
    assert decryptable(key, gallery, stored, faces[2:4]).tolist() == [True, False]
    assert not found_in_files(folder / "data", traces)
    with frozen(own, "dbserver"):  # It rewrites the names by itself, which a reader could miss.
        files = [p for p in own.folder.rglob("*") if p.is_file() and p.suffix != ".block"]
        spelled = {int(n) for p in files for n in re.findall(rb"subject-(\d{6})", p.read_bytes())}
    assert spelled >= set(range(len(subjects))) - erased and not spelled & erased


def test_sqlite_keeps_no_stale_copy_after_thousands_of_erasures(tmp_path):
    """Two galleries fill the same tables by turns, so that erasing one moves the other's rows."""
    chance, database = random.Random(0), Database("sqlite:///data/db", tmp_path)
    subjects, marker = ids(16_000), b"first lane"
    with closing(database):
        space.make_shrinkable(database)
        with database.writing() as connection:
            migrate(connection)
            Pseudonyms(b"").claim(connection)
            connection.execute(insert(schema.keys).values(id="k", security=128, revision=0))
            for number in (0, 1):
                row = {"id": number, "scheme": "", "dim": 0, "settings": ""}
                connection.execute(insert(schema.galleries), row)
            for number in range(len(subjects) // 8):
                gallery_id, places = number % 2, range(8 * number, 8 * number + 8)
                page = Page(number, gallery_id, number, "k", b"", 255, 0, 0, False, 0)
                pages.add(connection, [page.holding(marker.ljust(9856 * (1 + gallery_id)))])
                placed = {
                    i: Template(i.to_bytes(16), subjects[i] + "." * (i % 90), i.to_bytes(16))
                    for i in places
                }
                templates.add(connection, gallery_id, placed, places.stop)
        kept = [i for i in range(len(subjects)) if i // 8 % 2]
        chance.shuffle(kept)
        with database.writing() as connection:
            while templates.delete_some(connection, 0) or pages.delete_some(connection, 0, 128, 1):
                pass
        for _ in range(4):  # Dropping rows and shrinking must leave no copy for later erasures.
            assert space.drop_erased_names(database) == len(kept)
            with database.writing() as connection:
                for _ in range(500):
                    assert templates.erase(connection, 1, 8, kept.pop().to_bytes(16), None, 1)
        assert database.purge()
        content = b"".join(path.read_bytes() for path in tmp_path.glob("data/*"))
    assert sorted(map(int, re.findall(rb"subject-(\d{6})", content))) == sorted(kept)
    assert content.count(marker) == len(subjects) // 16


def test_a_purge_on_sqlite_outwaits_a_short_read_and_lets_writers_by(tmp_path, monkeypatch):
    monkeypatch.setattr("veilmatch_dbserver.storage.database._SHORT_READ_SECONDS", 60)

    def write(statement):
        with database.writing() as connection:
            connection.exec_driver_sql(statement)

    with closing(Database("sqlite:///db", tmp_path)) as database, ThreadPoolExecutor(1) as pool:
        write("CREATE TABLE notes (note)")
        with database.snapshot() as read:
            read.exec_driver_sql("SELECT * FROM notes").all()
            write("INSERT INTO notes VALUES (1)")
            purge = pool.submit(database.purge)
            assert not wait([purge], timeout=0.3).done
            write("INSERT INTO notes VALUES (2)")
        assert purge.result() and (tmp_path / "db-wal").stat().st_size == 0


def test_postgresql_keeps_no_id_in_its_statistics_nor_after_a_rewrite(own, admin, postgres_url):
    configure(own.folder / "dbserver", database=postgres_url)
    own.start()
    gallery, subjects = new_gallery(admin), ids(64)
    gallery.enrol_many(subjects, people(64))
    traces = {subjects[0].encode(), *first_lane(own, gallery)}
    with database_of(own) as database, database.reading() as connection:

        def in_tables():
            connection.exec_driver_sql("CHECKPOINT")
            files = connection.exec_driver_sql(
                "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class "
                "WHERE relkind IN ('r', 't', 'i') AND NOT relisshared"
            )
            content = b"".join(files.scalars())
            return {trace for trace in traces if trace in content}

        connection.exec_driver_sql("ANALYZE")
        assert subjects[0].encode() in in_tables()
        statistics = "SELECT attname FROM pg_stats WHERE tablename = 'names'"
        assert connection.exec_driver_sql(statistics).scalars().all() == ["id"]
        veilmatch("erase", gallery.name, subjects[0], config=own.admin)

        def rewritten():
            connection.exec_driver_sql("VACUUM FULL names, ciphertexts")
            return not in_tables()

        eventually(rewritten)
    assert gallery.verify(subjects[1], people(64)[1])
