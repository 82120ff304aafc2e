"""The test holds an administrator's folder for its own deployment, and makes only public calls.

Each attack on the secret key succeeds with its protection switched off, and fails by default.
"""

import os
import secrets
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.empty_pb2 import Empty

import veilmatch as vm
from operations.sites import secret_keys
from support import SCHEMES, configure, new_gallery, people, raw
from veilmatch import local
from veilmatch_core.parameters import parameters_for
from veilmatch_core.protocols import bounds
from veilmatch_core.ring import ring_for, times_monomial
from veilmatch_core.schemes import scheme_for
from veilmatch_core.schemes.ckks import SCALE
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_service import contexts

CKKS = scheme_for("ckks", parameters_for(128), 512)
RING, N = ring_for(CKKS.parameters), CKKS.parameters.degree
ADA, BOB = people(2)


def true_secret(site):
    """The ternary secret, read from the authentication server's folder to judge an attack."""
    [key] = secret_keys(site)
    return RING.to_coefficients(key.ring.words[:2].astype(float))[0].astype(int)


def start(site, monkeypatch, checked):
    if not checked:
        script = Path(__file__).with_name("unchecked_imports.py")
        monkeypatch.setattr(local, "COMMAND", (sys.executable, script))
    site.launch("dbserver", env=None if checked else os.environ)
    site.start("authserver")


def crafted(c0, scale, shift):
    """Returns the ciphertext (c0, scale / X^shift), whose phase is c0 + scale * s / X^shift."""
    c1 = times_monomial(scale * np.eye(1, N)[0], -shift)
    return RING.to_words(np.array([[c0, c0], [c1, c1]], float)).tobytes()


def import_crafted_pages(client, gallery):
    """Each lane holds the key from some coefficient on, so a one-hot probe asks for its sign."""
    key_id = client.status().key_id
    for sign in (1, -1):
        shifts = np.arange(128)
        subjects = [f"{sign} {start + shift}" for shift in shifts for start in range(0, N, 512)]
        pages = b"".join(crafted(np.zeros(N), sign * SCALE, shift) for shift in shifts)
        request = pb.ImportRequest(
            gallery={"name": gallery.name},
            subjects=subjects,
            template_ids=[secrets.token_hex(16) for _ in subjects],
            templates={"key_id": key_id, "ciphertext": pages},
        )
        with suppress(vm.InvalidArgument):
            raw(client, "Import", request)


def key_from_crafted_pages(client):
    gallery, guess = new_gallery(client), np.zeros(N, int)
    import_crafted_pages(client, gallery)
    for at in range(0, 512, 128):
        for subject in gallery.identify(np.eye(512)[at], top=1000):
            sign, index = map(int, subject.split())
            guess[index + at] = sign
    return guess


@pytest.mark.parametrize("protection", ["default", "public-key clients", "off"])
def test_crafted_pages_give_away_the_key_only_if_imports_are_not_sealed(
    own, protection, monkeypatch
):
    configure(own.folder / "dbserver", public_key_clients=protection == "public-key clients")
    start(own, monkeypatch, checked=protection != "off")
    with own.client() as client:
        guess = key_from_crafted_pages(client)
    assert np.array_equal(guess, true_secret(own)) if protection == "off" else not guess.any()


def key_from_duplicates(client):
    """The one-hot probes are stored too, and a pair names the coefficient and its sign."""
    gallery, guess, starts = new_gallery(client), np.zeros(N, int), range(0, 512, 128)
    import_crafted_pages(client, gallery)
    since = datetime.now(UTC)
    gallery.enrol_many([f"at {at}" for at in starts], np.eye(512)[starts])
    for subject, probe in gallery.duplicates(since=since):
        sign, index = map(int, subject.split())
        guess[index + int(probe.split()[1])] = sign
    return guess


def template_from_duplicates(client, victim):
    """Rows of five times the length match as at a fifth of the threshold, and add up to a face."""
    gallery, rows = new_gallery(client, dim=128), people(192, 128, seed=1)
    gallery.enrol("victim", victim)
    subjects = list(map(str, range(len(rows))))
    ids = [secrets.token_hex(16) for _ in subjects]
    request = pb.ImportRequest(subjects=subjects, template_ids=ids)
    try:
        too_long = 5 * gallery._encoder.scheme.templates(rows)
        raw(client, "Import", sealed(client, gallery, request, too_long))
    except vm.MalformedCiphertext:
        gallery.enrol_many(subjects, rows)
        with pytest.raises(vm.PermissionDenied):  # Nor can it lower the threshold itself.
            gallery.update(identify_threshold=0.3)
    return rows[[int(row) for row, other in gallery.duplicates() if other == "victim"]].sum(0)


@pytest.mark.parametrize("admission", ["on", "off"])
def test_duplicates_give_away_the_key_and_a_template_only_without_admission(
    own, admission, monkeypatch
):
    start(own, monkeypatch, checked=admission != "off")
    [victim] = people(1, 128)
    with own.client() as client:
        key, template = key_from_duplicates(client), template_from_duplicates(client, victim)
    if admission == "off":
        assert np.array_equal(key, true_secret(own))
        assert template @ victim / np.linalg.norm(template) / np.linalg.norm(victim) > 0.45
    else:
        assert not key.any() and not template.any()


def key_from_refusals(client, indices):
    """A probe's noise is 100 times the key, and one value is refused by that noise's sign."""
    gallery, key_id = new_gallery(client), client.status().key_id
    gallery.enrol("ada", ADA)

    def refused(sign, index):
        c0 = CKKS.in_lanes(CKKS.templates(ADA[None]))
        c0[512] = sign * (bounds.support_limit(CKKS.parameters) - 50)
        probe = {"key_id": key_id, "ciphertext": crafted(c0, 100, index - 512)}
        try:
            raw(
                client,
                "Verify",
                pb.VerifyRequest(gallery={"name": gallery.name}, subject="ada", probe=probe),
            )
        except (vm.MalformedCiphertext, vm.PermissionDenied):
            return True
        return False

    return np.array([refused(1, index) - refused(-1, index) for index in indices])


@pytest.mark.parametrize("protection", ["default", "off"])
def test_refusals_give_away_the_key_only_to_public_key_clients(own, protection):
    if protection == "off":
        configure(own.folder / "dbserver", public_key_clients=True)
    own.start()
    indices = range(0, N, 64)
    with own.client() as client:
        guess = key_from_refusals(client, indices)
    right = (guess == true_secret(own)[indices]).mean()
    assert right > 0.85 if protection == "off" else not guess.any()


def test_the_call_that_took_pages_unchecked_is_gone(client):
    def call(stub):
        channel = client._connection.link.links[0]._connected().channel
        return channel.unary_unary("/veilmatch.v1.Database/ImportPages", Empty.SerializeToString)

    with pytest.raises(vm.ProtocolError, match="UNIMPLEMENTED"):
        client._connection.call(call, Empty())


def sealed(client, gallery, request, templates=None):
    """Returns the request with a sample that was sealed for it, as the SDK does it."""
    scheme = gallery._encoder.scheme
    templates = scheme.templates(ADA[None]) if templates is None else templates
    request.gallery.CopyFrom(gallery._ref)
    client._connection.sealing.get().fill(request, scheme, templates)
    return request


def calls():
    return {
        "Verify": pb.VerifyRequest(subject="ada"),
        "Identify": pb.IdentifyRequest(top=5),
        "Enrol": pb.EnrolRequest(subject="eve", template_id=secrets.token_hex(16)),
    }


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_seal_serves_only_the_call_that_it_was_made_for(client, scheme):
    gallery, other = new_gallery(client, scheme), new_gallery(client, scheme)
    for each in (gallery, other):
        each.enrol_many(["ada", "bob"], np.array([ADA, BOB]))
    requests = {method: sealed(client, gallery, request) for method, request in calls().items()}

    def changed(method, **changes):
        fields = {field.name: value for field, value in requests[method].ListFields()}
        return method, type(requests[method])(**fields | changes)

    probe = requests["Verify"].probe
    relabelled = pb.Sample(key_id=probe.key_id, sealed=probe.sealed, model="another")
    for method, request in [
        *(changed(method, gallery=other._ref) for method in requests),
        changed("Verify", subject="bob"),
        changed("Verify", conceal_unknown=True),
        changed("Verify", probe=relabelled),
        changed("Verify", probe=requests["Identify"].probe),
        changed("Verify", probe=requests["Enrol"].template),
        changed("Identify", top=6),
        changed("Identify", probe=probe),
        changed("Enrol", subject="mallory"),
        changed("Enrol", template_id=secrets.token_hex(16)),
        changed("Enrol", template=probe),
    ]:
        with pytest.raises(vm.MalformedCiphertext, match="seal does not open"):
            raw(client, method, request)
    assert gallery.subjects() == other.subjects() == ["ada", "bob"]
    assert raw(client, "Verify", requests["Verify"]).match
    assert raw(client, "Identify", requests["Identify"]).subjects == ["ada"]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_broken_sample_is_a_typed_error_in_every_call(client, scheme):
    gallery = new_gallery(client, scheme)
    gallery.enrol("ada", ADA)
    good = gallery._encoder.scheme.templates(ADA[None])
    for method, request in calls().items():
        for templates, damage, error, cause in [
            (good * 0, {}, vm.MalformedCiphertext, "its length"),
            (np.r_[good, good], {}, vm.MalformedCiphertext, "bytes"),
            (good, {"seal": b"cut"}, vm.MalformedCiphertext, "seal has 3 bytes"),
            (good, {"nonce": bytes(32)}, vm.MalformedCiphertext, "does not open"),
            (good, {"key_id": "0" * 32}, vm.WrongKey, "fetch"),
        ]:
            sample = contexts.sample_in(sealed(client, gallery, request, templates))
            for name, value in damage.items():
                setattr(sample if name == "key_id" else sample.sealed, name, value)
            with pytest.raises(error, match=cause):
                raw(client, method, request)
    assert gallery.subjects() == ["ada"] and gallery.verify("ada", ADA)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_an_import_with_one_bad_or_moved_row_stores_nothing(client, scheme):
    gallery, subjects = new_gallery(client, scheme), list(map(str, range(16)))
    templates = gallery._encoder.scheme.templates(people(16))

    def importing(rows):
        ids = [secrets.token_hex(16) for _ in subjects]
        return sealed(client, gallery, pb.ImportRequest(subjects=subjects, template_ids=ids), rows)

    one_wrong, swapped, cut = templates.copy(), importing(templates), importing(templates)
    one_wrong[11] = 0 if scheme == "ntru" else 30 * one_wrong[11]
    swapped.subjects[:2] = ["1", "0"]
    del cut.subjects[8:], cut.template_ids[8:]
    for request, cause in [
        (importing(one_wrong), "template 12 was refused"),
        (swapped, "does not open"),
        (cut, "bytes"),
    ]:
        with pytest.raises(vm.MalformedCiphertext, match=cause):
            raw(client, "Import", request)
    assert gallery.info().templates == 0
    assert raw(client, "Import", importing(templates)).enrolled == 16
