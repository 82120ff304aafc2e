"""Calls that arrive more than once: the cases that random calls rarely reach."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import func, select, update

import veilmatch as vm
from lossy_proxy import Fault, LossyProxy
from operations.sites import (
    add_device,
    database_of,
    found_in_files,
    outcome,
    restart,
    second_server,
    settings_of,
    wait_until_purged,
)
from support import again, configure, eventually, frozen, new_gallery, people
from veilmatch.connection import given_origin
from veilmatch_dbserver.storage import schema
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_service.origins import Origin, new_id

ADA, GRACE, STRANGER = people(3)


@contextmanager
def named(origin):
    """Makes the SDK's calls with this origin, as the gateway does."""
    reset = given_origin.set(origin)
    try:
        yield
    finally:
        given_origin.reset(reset)


def send(client, method, request, origin=None):
    """Sends a request as a client on the wire format does, with or without a call id."""
    metadata = origin and origin.to_metadata()
    return client._connection.link.call(
        lambda stub: getattr(stub, method)(request, metadata=metadata)
    )


def sealed(gallery, request, face):
    template, _ = gallery._encoder.single(face)
    request.gallery.CopyFrom(gallery._ref)
    gallery._connection.sealing.get().fill(request, gallery._encoder.scheme, template)
    return request


def scalar(site, statement):
    with database_of(site) as database, database.reading() as connection:
        return connection.scalar(statement)


def outcomes_of(client, gallery, action):
    return [event.outcome for event in client.audit(gallery=gallery.name, action=action)]


@pytest.mark.parametrize("max_failures", [2, None])
def test_an_id_gives_no_free_attempt_and_no_match_for_another_probe(client, max_failures):
    gallery = new_gallery(client, max_failures=max_failures)
    gallery.enrol("ada", ADA)
    right, wrong = (sealed(gallery, pb.VerifyRequest(subject="ada"), f) for f in (ADA, STRANGER))
    matched, failed = Origin(), Origin()
    for _ in range(3):
        assert send(client, "Verify", right, matched).match
        assert not send(client, "Verify", wrong, failed).match
    for request, origin in [(wrong, matched), (right, failed)]:
        with pytest.raises(vm.InvalidArgument, match="another request"):
            send(client, "Verify", request, origin)
    # One who calls two probes the same only hears the first one's answer again.
    with named(Origin(sample_id=new_id())):
        assert not gallery.verify("ada", STRANGER) and not gallery.verify("ada", ADA)
    logged = outcomes_of(client, gallery, "verify")
    assert logged == ["no match", "InvalidArgument", "InvalidArgument", "no match", "match"]
    assert outcome(gallery, "ada", ADA) == ("wait" if max_failures else True)


def test_another_client_does_not_get_the_outcome_of_an_id(client, tmp_path):
    gallery, origin = new_gallery(client), Origin()
    gallery.enrol("ada", ADA)
    request = sealed(gallery, pb.IdentifyRequest(top=1), ADA)
    assert send(client, "Identify", request, origin).subjects == ["ada"]
    _, device = add_device(client, tmp_path, "verify")
    with device, pytest.raises(vm.PermissionDenied):
        send(device, "Identify", request, origin)


def test_a_client_without_ids_works_and_its_repeated_enrolment_stays_erased(client):
    gallery = new_gallery(client)
    request = sealed(gallery, pb.EnrolRequest(subject="ada", template_id=new_id()), ADA)
    assert not any(send(client, "Enrol", request).erased for _ in range(2))
    assert gallery.erase("ada").templates == 1
    assert send(client, "Enrol", request).erased and gallery.subjects() == []
    with pytest.raises(vm.InvalidArgument, match="32 random hex digits"):
        send(client, "Enrol", request, Origin("1"))


def test_a_repeat_is_answered_past_the_rate_limit_and_strikes_once(client, tmp_path):
    gallery = new_gallery(client)
    gallery.enrol("ada", ADA)
    request, origin = pb.EraseRequest(gallery=gallery._ref, subject="ada"), Origin()
    _, slow = add_device(client, tmp_path, "erase", calls_per_second=0.001)
    with slow:
        assert [send(slow, "Erase", request, origin).templates for _ in range(2)] == [1, 1]
        with pytest.raises(vm.RateLimited) as refused:
            send(slow, "Erase", request, Origin())
    assert 0 < refused.value.retry_after <= 1000
    broken = sealed(gallery, pb.VerifyRequest(subject="ada"), ADA)
    broken.probe.sealed.nonce = bytes(32)
    _, device = add_device(client, tmp_path, "verify")
    with device:
        for _ in range(4):
            with pytest.raises(vm.MalformedCiphertext):
                send(device, "Verify", broken, origin)
        assert device.status()


def test_records_hold_no_erased_id_outlive_a_restart_and_expire(own, admin):
    own.start()
    gallery, subject = new_gallery(admin), f"ada-{secrets.token_hex(8)}"
    enrolling, searching, refused = (Origin(sample_id=new_id()) for _ in range(3))
    with named(enrolling):
        template = gallery.enrol(subject, ADA)
    gallery.enrol("twin", again(ADA))
    with named(searching):
        assert gallery.identify(ADA) == [subject, "twin"]
    with named(refused), pytest.raises(vm.NotFound, match=subject):
        gallery.erase(subject, new_id())
    gallery.erase(subject)
    wait_until_purged(admin)
    assert not found_in_files(own.folder / "dbserver", [subject.encode()])
    restart(own, kill=True)
    admin.rotate_key()
    with named(enrolling):
        assert gallery.enrol(subject, ADA) == template
    with named(searching):
        assert gallery.identify(ADA) == ["twin"]
    assert gallery.subjects() == ["twin"] and outcomes_of(admin, gallery, "identify") == ["match"]
    with database_of(own) as database, database.writing() as connection:
        connection.execute(update(schema.outcomes).values(expires_ns=0))
    eventually(lambda: not scalar(own, select(func.count()).select_from(schema.outcomes)))


def test_copies_that_run_at_once_on_two_servers_share_one_attempt(own, admin, postgres_url):
    configure(own.folder / "dbserver", database=postgres_url)
    own.start()
    second_server(own)
    gallery = new_gallery(admin, max_failures=1)
    gallery.enrol("ada", ADA)
    request, origin = sealed(gallery, pb.VerifyRequest(subject="ada"), STRANGER), Origin()
    holders = select(func.max(schema.outcomes.c.holders))
    with vm.Client.from_config(own.folder / "admin2") as other, ThreadPoolExecutor() as pool:
        with frozen(own, "authserver"):
            copies = [
                pool.submit(send, c, "Verify", request, origin) for c in (admin, other, admin)
            ]
            eventually(lambda: scalar(own, holders) == 2)
        assert [copy.result().match for copy in copies] == [False] * 3
    assert scalar(own, select(schema.attempts.c.day_failures)) == 1
    assert outcomes_of(admin, gallery, "verify") == ["no match"]


def test_a_rotation_whose_reply_is_lost_destroys_one_key(own, admin):
    own.start()
    new_gallery(admin).enrol("ada", ADA)
    with (
        closing(LossyProxy(settings_of(own).listen)) as proxy,
        vm.Client.from_config(proxy.folder_for(own.admin)) as client,
    ):
        old = client.status().key_id
        proxy.fault = Fault("vanish", until=lambda: admin.audit(action="rotate key"))
        rotation = client.rotate_key()
    assert (rotation.old_key_id, rotation.new_key_id) == (old, admin.status().key_id)
    assert proxy.struck["vanish"] == len(admin.audit(action="rotate key")) == 1
    assert own.log("authserver").read_text().count("secret key destroyed") == 1


def test_copies_of_a_rotation_on_two_servers_agree(own, admin, postgres_url):
    configure(own.folder / "dbserver", database=postgres_url)
    own.start()
    second_server(own)
    gallery = new_gallery(admin)
    gallery.enrol_many(range(64), people(64))

    def rotate(client, origin):
        with named(origin):
            return client.rotate_key()

    with vm.Client.from_config(own.folder / "admin2") as other, ThreadPoolExecutor() as pool:
        for origin in (first := Origin(), Origin(), Origin()):
            old = admin.status().key_id
            rotations = set(pool.map(rotate, (admin, other), (origin, origin)))
            assert rotations == {vm.Rotation(old, current := admin.status().key_id)}
        rotate(other, first)
    assert admin.status().key_id == current and len(admin.audit(action="rotate key")) == 3
    assert gallery.identify(people(64)[7]) == ["7"]


def test_another_request_under_a_used_id_writes_no_event_past_the_rate(client, tmp_path):
    gallery, origin = new_gallery(client), Origin()
    gallery.enrol("ada", ADA)
    name, slow = add_device(client, tmp_path, "erase", calls_per_second=0.001)
    with slow:
        send(slow, "Erase", pb.EraseRequest(gallery=gallery._ref, subject="ada"), origin)
        with pytest.raises(vm.RateLimited):
            send(slow, "Erase", pb.EraseRequest(gallery=gallery._ref, subject="bob"), origin)
    assert len(client.audit(client=name)) == 1


def test_a_repeated_replacement_writes_to_the_ledger_only_what_is_missing(deployment, client):
    gallery, origin = new_gallery(client), Origin(sample_id=new_id())
    gallery.enrol_many(["ada", "ada"], [ADA, again(ADA)])
    ledger = deployment.folder / "dbserver" / settings_of(deployment).ledger
    before = ledger.read_bytes()

    def lines_added():
        with named(origin):
            assert gallery.enrol("ada", GRACE, replace=True).replaced.templates == 2
        return ledger.read_bytes().removeprefix(before).count(b"\n")

    assert [lines_added(), lines_added()] == [2, 2]
    ledger.write_bytes(before)  # As if the server had died after the commit.
    assert lines_added() == 2


def test_a_repeated_step_that_names_anyone_has_its_own_event(client):
    gallery, origin = new_gallery(client), Origin()
    gallery.enrol("ada", ADA)
    with named(origin):
        assert gallery.duplicates() == gallery.duplicates() == []
    gallery.enrol("twin", ADA)
    with named(origin):
        assert gallery.duplicates() == [("ada", "twin")]
    events = client.audit(gallery=gallery.name, action="dedupe")
    assert [event.hit_ids for event in events] == [("ada", "twin"), ()]


def test_each_page_of_one_request_is_a_call_of_its_own(client, monkeypatch):
    gallery = new_gallery(client)
    gallery.enrol_many(["a", "b", "c"], [ADA, GRACE, STRANGER])
    monkeypatch.setattr("veilmatch.records.LARGEST_PAGE", 1)
    with named(Origin()):
        assert gallery.subjects(locked=False) == ["a", "b", "c"]
