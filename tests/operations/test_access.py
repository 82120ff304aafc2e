import json
import secrets
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from operations.sites import add_device, outcome, warned
from support import SCHEMES, again, new_gallery, on_host, people, raw, veilmatch
from veilmatch import Client
from veilmatch_core.errors import (
    AlreadyExists,
    InvalidArgument,
    InvalidEmbedding,
    MalformedCiphertext,
    PermissionDenied,
    RateLimited,
    Unauthenticated,
    UnknownSubject,
)
from veilmatch_proto.v1 import database_pb2 as pb

ADA, BOB, STRANGER = people(3)


@pytest.fixture
def staff(client):
    gallery = new_gallery(client)
    gallery.enrol("ada", ADA)
    return gallery


def allowed(calls):
    passed = set()
    for name, call in calls.items():
        with suppress(PermissionDenied):
            call()
            passed.add(name)
    return passed


@pytest.mark.parametrize(
    ("role", "expected"),
    [
        ("verify", "verify"),
        ("identify", "identify"),
        ("enrol", "enrol subjects templates"),
        ("erase", "erase"),
        ("audit", "audit"),
        ("administer", "verify identify enrol subjects templates import unlock update erase audit"),
    ],
)
def test_a_role_allows_its_own_calls_in_its_own_gallery(client, staff, tmp_path, role, expected):
    other, (name, device) = (
        new_gallery(client),
        add_device(client, tmp_path, f"{role}:{staff.name}"),
    )
    with device:
        gallery = device.gallery(staff.name)
        calls = {
            "verify": lambda: gallery.verify("ada", ADA),
            "identify": lambda: gallery.identify(ADA),
            "enrol": lambda: gallery.enrol("bob", BOB),
            "subjects": gallery.subjects,
            "templates": lambda: gallery.templates("ada"),
            "import": lambda: gallery.enrol_many(range(8), people(8, seed=5)),
            "unlock": lambda: gallery.unlock("ada"),
            "update": lambda: gallery.update(threshold=0.5),
            "erase": lambda: gallery.erase("ada"),
            "open another": lambda: device.gallery(other.name),
            "delete another": lambda: device.delete_gallery(other.name),
            "create": lambda: new_gallery(device),
            "clients": device.clients,
            "add": lambda: raw(device, "AddClient", pb.ClientRecord(name="x")),
            "revoke": lambda: device.revoke_client("admin"),
            "resume": lambda: device.resume_client(name),
            "audit": lambda: device.audit(gallery=staff.name, subject="ada"),
            "audit another": lambda: device.audit(gallery=other.name),
            "audit all": device.audit,
            "backup": lambda: device.backup(tmp_path / "backup"),
            "rotate": device.rotate_key,
        }
        assert allowed(calls) == set(expected.split())
        assert [listed.name for listed in device.galleries()] == [staff.name]


def test_roles_are_spelled_as_on_the_command_line_or_as_pairs(client, tmp_path):
    roles = ["Verify:a:b", ("erase", "c"), ["audit", None], "enrol"]
    added = client.add_client(secrets.token_hex(4), tmp_path / "a", roles)
    assert added.grants == [("verify", "a:b"), ("erase", "c"), ("audit", None), ("enrol", None)]
    for bad in ("verify:", ":staff", "read", ("verify", ""), ("verify", "a", "b"), 7):
        with pytest.raises(InvalidArgument):
            client.add_client("never", tmp_path / "b", [bad])
    assert not (tmp_path / "b").exists()


def test_revocation_holds_on_an_open_connection(deployment, client, staff, tmp_path):
    name, config = f"door-{secrets.token_hex(4)}", deployment.admin
    veilmatch(
        "clients", "add", name, tmp_path / "a", "--role", f"verify:{staff.name}", config=config
    )
    with pytest.raises(AlreadyExists):
        client.add_client(name, tmp_path / "b", "verify")
    with Client.from_config(tmp_path / "a") as door:
        gallery = door.gallery(staff.name)
        assert gallery.verify("ada", ADA)
        veilmatch("clients", "revoke", name, config=config)
        client.add_client(name, tmp_path / "b", "verify")
        with pytest.raises(Unauthenticated, match="revoked"):
            gallery.verify("ada", ADA)
    listed = json.loads(veilmatch("clients", "list", "--json", config=config).stdout)
    assert sorted(c["state"] for c in listed if c["name"] == name) == ["active", "revoked"]
    with pytest.raises(InvalidArgument, match="itself"):
        client.revoke_client("admin")


def test_attempt_limits_default_to_those_of_nist(deployment, client):
    gallery = client.create_gallery(f"g-{secrets.token_hex(4)}", threshold=0.4)
    gallery.enrol("ada", ADA)
    info = gallery.info()
    assert (info.max_failures, info.retry_delay, info.lock_after) == (5, 30, 50)
    faces = [*[STRANGER] * 4, ADA, *[STRANGER] * 5, ADA]
    expected = [*[False] * 4, True, *[False] * 5, "wait"]
    assert [outcome(gallery, "ada", face) for face in faces] == expected
    on_host(deployment, gallery, retry_delay=0)
    assert [outcome(gallery, "ada", STRANGER) for _ in range(46)] == [False] * 45 + ["disabled"]
    assert outcome(gallery, "ada", ADA) == "disabled"
    gallery.unlock("ada")
    assert gallery.verify("ada", ADA)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_client_that_only_verifies_cannot_tell_who_is_enrolled(client, tmp_path, scheme):
    gallery = new_gallery(client, scheme, max_failures=2, retry_delay=3600)
    with add_device(client, tmp_path, "verify")[1] as device:
        door = device.gallery(gallery.name)
        assert not door.verify("in an empty gallery", ADA)
        gallery.enrol("ada", ADA)
        traces = [door.verify(subject, STRANGER).trace for subject in ("ada", "nobody")]
        assert len({(t.rounds, t.bytes_from_authentication) for t in traces}) == 1
        assert [outcome(door, "ada", STRANGER) for _ in range(2)] == [False, "wait"]
        assert [outcome(door, "nobody", ADA) for _ in range(2)] == [False, "wait"]
        assert door.info().subjects is None
        with pytest.raises(UnknownSubject):
            gallery.verify("nobody", ADA)
        gallery.enrol("nobody", BOB)
        assert door.verify("nobody", BOB)


def test_a_client_is_held_to_its_rate_of_calls(client, tmp_path):
    with add_device(client, tmp_path, "verify", calls_per_second=0.001)[1] as device:
        device.galleries()
        with pytest.raises(RateLimited, match="calls a second"):
            device.galleries()


def test_only_searches_that_find_nobody_are_limited(client, staff, tmp_path):
    with add_device(client, tmp_path, "identify", misses_per_hour=3)[1] as device:
        gallery = device.gallery(staff.name)
        assert [gallery.identify(ADA) for _ in range(5)] == [["ada"]] * 5
        with ThreadPoolExecutor(8) as pool:
            searches = [pool.submit(gallery.identify, STRANGER) for _ in range(8)]
    assert Counter(type(s.exception()) for s in searches) == {type(None): 3, RateLimited: 5}


def test_three_malformed_ciphertexts_suspend_and_bad_embeddings_never(client, staff, tmp_path):
    name, device = add_device(client, tmp_path, "verify")
    with device:
        gallery, key_id = device.gallery(staff.name), device.status().key_id
        for bad in (np.zeros(512), np.full(512, np.nan), np.ones(512), ADA[:100]):
            with pytest.raises(InvalidEmbedding):
                gallery.verify("ada", bad)
        for body in (b"short", b"\xff" * 65536, bytes(65536)):
            assert gallery.verify("ada", ADA)
            request = pb.VerifyRequest(
                gallery=pb.GalleryRef(name=staff.name),
                subject="ada",
                probe=pb.Sample(key_id=key_id, ciphertext=body),
            )
            with pytest.raises(MalformedCiphertext):
                raw(device, "Verify", request)
        with pytest.raises(PermissionDenied, match="suspended"):
            gallery.verify("ada", ADA)
        assert warned(client, f"{name}' is suspended")
        client.resume_client(name)
        assert gallery.verify("ada", ADA)


def test_a_gallery_update_holds_from_the_next_call(deployment, staff):
    probe = again(ADA, 0.6)
    assert staff.verify("ada", probe) and staff.identify(probe)
    staff.update(threshold=0.7)
    assert not staff.verify("ada", probe) and staff.identify(probe)
    staff.update(threshold=0.5, identify_threshold=0.7)
    on_host(deployment, staff, hide_scores=False)
    assert staff.verify("ada", probe) and not staff.identify(probe)
    for bad in ({"threshold": 1.5}, {"fmr": 1e-3}, {"max_failures": 9, "lock_after": 3}):
        with pytest.raises(InvalidArgument):
            staff.update(**bad)
    assert staff.info().threshold == 0.5


def test_the_audit_log_says_who_did_what_under_pseudonyms(deployment, client, staff, tmp_path):
    name, device = add_device(client, tmp_path, "verify")
    with device:
        gallery = device.gallery(staff.name)
        assert gallery.verify("ada", ADA) and not gallery.verify("ada", STRANGER)
        with pytest.raises(PermissionDenied):
            gallery.erase("ada")
    staff.erase("ada")
    said = veilmatch("audit", "--gallery", staff.name, "--json", config=deployment.admin).stdout
    assert [(e["client"], e["action"], e["outcome"]) for e in reversed(json.loads(said))] == [
        ("admin", "create gallery", "ok"),
        ("admin", "enrol", "ok"),
        (name, "verify", "match"),
        (name, "verify", "no match"),
        (name, "erase", "PermissionDenied"),
        ("admin", "erase", "ok"),
    ]
    assert '"ada"' not in said and len(client.audit(gallery=staff.name, subject="ada")) == 4


def test_an_administrator_of_one_gallery_imports_whole_pages(client, staff, tmp_path):
    name, device = add_device(client, tmp_path, ("administer", staff.name))
    with device:
        gallery = device.gallery(staff.name)
        for expected in (17, 0):
            assert gallery.enrol_many(range(17), people(17, seed=5)).enrolled == expected
    events = [(event.action, event.outcome) for event in client.audit(client=name)]
    assert events == [("enrol", "ok"), ("import", "16 enrolled")]


def test_nobody_imports_pages_that_it_encrypted_itself(client, staff):
    request = pb.ImportRequest(
        gallery=pb.GalleryRef(name=staff.name),
        templates=pb.Sample(key_id=client.status().key_id, ciphertext=bytes(65536)),
        subjects=list("abcdefgh"),
        template_ids=[secrets.token_hex(16) for _ in range(8)],
    )
    with pytest.raises(InvalidArgument, match="no sealed sample"):
        raw(client, "Import", request)
    assert staff.subjects() == ["ada"]


def test_a_client_that_may_not_list_subjects_gets_no_sizes_in_its_trace(client, staff, tmp_path):
    with add_device(client, tmp_path, "verify", "identify")[1] as device:
        gallery = device.gallery(staff.name)
        for answer in (gallery.verify("ada", ADA), gallery.identify(ADA)):
            assert answer and answer.trace.bytes_to_authentication == answer.trace.rounds == 0
            assert answer.trace.scores_hidden
    assert staff.verify("ada", ADA).trace.rounds == 2


def test_a_refused_enrolment_pins_no_model(client, staff):
    sample = pb.Sample(key_id=client.status().key_id, ciphertext=bytes(65536), model="theirs")
    request = pb.EnrolRequest(
        gallery=pb.GalleryRef(name=staff.name), subject="eve", template=sample, template_id="0" * 32
    )
    with pytest.raises(MalformedCiphertext):
        raw(client, "Enrol", request)
    assert staff.info().model is None
