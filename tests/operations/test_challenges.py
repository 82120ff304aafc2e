"""Challenges over time, across servers, and through outages, repeats and rotations."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import func, select, update

import veilmatch as vm
from devices import answer
from lossy_proxy import Fault, LossyProxy
from operations.sites import database_of, is_ready, second_server, settings_of
from support import configure, eventually, new_gallery, people
from veilmatch.connection import given_origin
from veilmatch_dbserver.storage import challenges, schema
from veilmatch_service.challenges import ANSWER
from veilmatch_service.origins import Origin, new_id

[ADA] = people(1)
COUNT = select(func.count()).select_from(schema.challenges)


def age(deployment, gallery, seconds):
    issued = schema.challenges.c.issued_ns
    older = update(schema.challenges).values(issued_ns=issued - seconds * 10**9)
    with database_of(deployment) as database, database.writing() as connection:
        connection.execute(older.filter_by(gallery_id=gallery._ref.id))


def stored(deployment, gallery):
    with database_of(deployment) as database, database.reading() as connection:
        return connection.scalar(COUNT.filter_by(gallery_id=gallery._ref.id))


def verify_as(origin, gallery, sealed):
    reset = given_origin.set(origin)
    try:
        return gallery.verify("ada", sealed)
    finally:
        given_origin.reset(reset)


@pytest.mark.parametrize("seconds", [121, -3600], ids=["late", "the clock was set back"])
def test_a_challenge_expires_and_is_dropped_but_its_call_keeps_its_outcome(
    deployment, client, seconds
):
    gallery, origin = new_gallery(client), Origin()
    gallery.enrol("ada", ADA)
    in_time, late = (answer(gallery, "verify", "ada", ADA) for _ in range(2))
    assert verify_as(origin, gallery, in_time)
    age(deployment, gallery, seconds)
    with pytest.raises(vm.ChallengeExpired, match="over 120 s old"):
        gallery.verify("ada", late)
    eventually(lambda: stored(deployment, gallery) == 0)
    assert verify_as(origin, gallery, in_time)


def test_only_the_newest_challenges_are_kept_and_only_live_ones_used(own, monkeypatch):
    monkeypatch.setattr(challenges, "MOST_KEPT", 3)
    with database_of(own) as database, database.writing() as connection:
        schema.challenges.create(connection, checkfirst=True)
        for number in range(5):
            challenges.add(connection, bytes([number]), challenges.Purpose(1, "identify", ""), "k")
        used = [challenges.use_up(connection, bytes([number]), b"call") for number in range(5)]
        assert [row is not None for row in used] == [False, False, True, True, True]
        monkeypatch.setattr(challenges, "_LIFETIME_NS", 0)
        assert challenges.use_up(connection, bytes([4]), b"call") is None


def test_an_answer_whose_reply_is_lost_takes_effect_once(deployment, client):
    gallery = new_gallery(client)
    sealed = answer(gallery, "enrol", "ada", ADA)
    with (
        closing(LossyProxy(settings_of(deployment).listen)) as proxy,
        vm.Client.from_config(proxy.folder_for(deployment.admin)) as backend,
    ):
        relayed = backend.gallery(gallery.name)
        proxy.fault = Fault("vanish", from_bytes=4000, until=gallery.subjects)
        template = relayed.enrol("ada", sealed)
    assert proxy.struck["vanish"] == 1 and gallery.templates("ada") == [template]


def test_outages_backups_and_rotations(own, admin, tmp_path):
    own.start()
    gallery, origin = new_gallery(admin), Origin(sample_id=new_id())
    gallery.enrol("ada", ADA)
    sealed = answer(gallery, "verify", "ada", ADA)
    own.stop("authserver")
    with pytest.raises(vm.Unavailable):
        verify_as(origin, gallery, sealed)
    # It was used up before the authentication server was asked, and a crash does not undo that.
    own.stop("dbserver", kill=True)
    own.start()
    eventually(lambda: is_ready(admin))
    with pytest.raises(vm.ChallengeExpired, match="answered already"):
        gallery.verify("ada", sealed)
    with pytest.raises(vm.InvalidArgument, match="another request"):
        verify_as(origin, gallery, vm.Sealed(sealed.answer[:-4] + "AAAA"))
    assert verify_as(origin, gallery, sealed)

    before = answer(gallery, "verify", "ada", ADA), answer(gallery, "enrol", "ada", ADA)
    admin.backup(tmp_path / "backup")
    assert ANSWER.read(before[0].answer)[0].challenge_id not in (tmp_path / "backup").read_bytes()
    admin.rotate_key()
    for call, sealed in zip((gallery.verify, gallery.enrol), before, strict=True):
        with pytest.raises(vm.ChallengeExpired, match="rotated; ask for a new one"):
            call("ada", sealed)
    assert gallery.verify("ada", answer(gallery, "verify", "ada", ADA))


def test_of_two_servers_that_get_an_answer_at_once_one_takes_it(own, admin, postgres_url):
    configure(own.folder / "dbserver", database=postgres_url)
    own.start()
    second_server(own)
    gallery = new_gallery(admin)
    gallery.enrol("ada", ADA)

    def verify(through, sealed):
        try:
            return through.verify("ada", sealed).match
        except vm.ChallengeExpired:
            return False

    with vm.Client.from_config(own.folder / "admin2") as other, ThreadPoolExecutor(4) as threads:
        both = [gallery, other.gallery(gallery.name)]
        assert verify(both[1], answer(gallery, "verify", "ada", ADA))
        for _ in range(15):
            sealed = answer(gallery, "verify", "ada", ADA)
            assert sum(threads.map(verify, both * 2, [sealed] * 4)) == 1
