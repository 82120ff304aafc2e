"""A device without a certificate answers challenges, through a backend that uses the SDK."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import veilmatch as vm
from devices import answer, authority_of, edited, skewed_calibration
from operations.sites import add_device
from signed import claims_of
from support import SCHEMES, again, new_gallery, people, raw
from veilmatch import Sealed, device
from veilmatch_proto.v1 import database_pb2 as pb
from veilmatch_proto.v1.challenges_pb2 import Challenge
from veilmatch_service import certificates, challenges
from veilmatch_service.challenges import ANSWER, CHALLENGE
from veilmatch_service.folders import Role

ADA, GRACE, STRANGER = people(3)


@pytest.fixture
def users(client):
    gallery = new_gallery(client)
    gallery.enrol("ada", ADA)
    gallery.enrol("grace", GRACE)
    return gallery


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_device_enrols_verifies_and_is_found(client, scheme):
    gallery = new_gallery(client, scheme)
    gallery.enrol("Zoë", answer(gallery, "enrol", "Zoe\u0308", ADA))
    assert gallery.verify("Zoë", again(ADA))
    gallery.require_match("Zoë", answer(gallery, "verify", "Zoë", again(ADA)))
    with pytest.raises(vm.NoMatch):
        gallery.require_match("Zoë", answer(gallery, "verify", "Zoë", STRANGER))
    assert gallery.identify(answer(gallery, "identify", None, again(ADA)), top=3) == ["Zoë"]


def test_the_conditions_of_an_enrolment_hold(users):
    with pytest.raises(vm.DuplicateFace) as refused:
        users.enrol(7, answer(users, "enrol", 7, again(ADA)), unique=True)
    assert refused.value.subjects == ["ada"]
    users.enrol(7, answer(users, "enrol", 7, STRANGER), unique=True)
    with pytest.raises(vm.NoMatch):
        users.enrol("ada", answer(users, "enrol", "ada", STRANGER), must_match=True)
    options = {"must_match": True, "replace": True, "unique": True}
    newest = users.enrol("ada", answer(users, "enrol", "ada", again(ADA)), **options)
    assert users.templates("ada") == [newest]


def test_a_match_is_signed_and_failures_lock_the_subject(client):
    gallery = new_gallery(client, max_failures=1)
    gallery.enrol("ada", ADA)
    result = gallery.verify(
        "ada", answer(gallery, "verify", "ada", ADA), audience="payments", nonce="n-1"
    )
    assert claims_of(result.token, client.jwks())["nonce"] == "n-1"
    assert not gallery.verify("ada", answer(gallery, "verify", "ada", STRANGER))
    with pytest.raises(vm.SubjectLocked):
        gallery.verify("ada", answer(gallery, "verify", "ada", ADA))


def test_asyncio(deployment, users):
    async def sign_in():
        async with vm.AsyncClient.from_config(deployment.admin) as client:
            gallery = await client.gallery(users.name)
            challenge = await gallery.challenge("verify", "ada")
            text = device.seal(challenge, ADA, action="verify", authority=authority_of(users))
            return await gallery.verify("ada", Sealed(text + "\n"))

    assert asyncio.run(sign_in()).match


def test_an_answer_serves_one_call(users):
    sealed = answer(users, "verify", "ada", ADA)

    def verify(_):
        try:
            return users.verify("ada", sealed).match
        except vm.ChallengeExpired as error:
            return str(error)

    with ThreadPoolExecutor(6) as threads:
        first, *others = sorted(threads.map(verify, range(6)), key=str)
    assert first is True
    assert set(others) == {"the challenge was answered already; ask for a new one"}


def test_a_second_answer_to_one_challenge_is_refused(users):
    challenge, options = users.challenge("verify", "ada"), {"authority": authority_of(users)}
    wrong, right = (device.seal(challenge, f, action="verify", **options) for f in (GRACE, ADA))
    assert not users.verify("ada", Sealed(wrong))
    with pytest.raises(vm.ChallengeExpired):
        users.verify("ada", Sealed(right))


def test_an_answer_serves_no_other_subject_action_or_gallery(client, users):
    sealed, other = answer(users, "verify", "ada", ADA), new_gallery(client)
    for cause, misuse in [
        ("subject", lambda: users.verify("grace", sealed)),
        ("action", lambda: users.enrol("ada", sealed)),
        ("action", lambda: users.identify(sealed)),
        ("gallery", lambda: other.verify("ada", sealed)),
    ]:
        with pytest.raises(vm.InvalidAnswer, match=f"another {cause}$"):
            misuse()
    assert users.verify("ada", sealed)


def test_the_relay_cannot_send_an_answer_as_a_sample_of_its_own(client, users):
    message, _ = ANSWER.read(answer(users, "verify", "ada", ADA).answer)
    sample = pb.Sample(key_id=client.status().key_id, sealed=message.sealed)
    with pytest.raises(vm.MalformedCiphertext, match="does not open"):
        raw(client, "Verify", pb.VerifyRequest(gallery=users._ref, subject="ada", probe=sample))


def test_the_relay_cannot_alter_a_challenge(users):
    """It shows the device a verification, and tries to enrol the face with the answer."""
    real = users.challenge("enrol", "mallory")
    shown = edited(CHALLENGE, real, lambda challenge: setattr(challenge, "action", "verify"))
    text = device.seal(shown, STRANGER, action="verify", authority=authority_of(users))
    with pytest.raises(vm.ChallengeExpired, match="not issued here"):
        users.enrol("mallory", Sealed(text))
    real_id = challenges.id_of(CHALLENGE.read(real)[1])
    text = edited(ANSWER, text, lambda message: setattr(message, "challenge_id", real_id))
    with pytest.raises(vm.InvalidAnswer, match="does not open"):
        users.enrol("mallory", Sealed(text))


def test_a_made_up_calibration_does_not_decide_whether_the_device_answers(client):
    """Rounding ties a quarter of the values, and one more if the face's next value is near zero."""
    gallery, face = new_gallery(client, "bfv"), ADA / np.linalg.norm(ADA)
    mean, spread = np.zeros(512), np.ones(512)
    mean[:128], mean[128], spread[128] = 2.0**60, 2.0**48, 2.0**-12
    made_up = Challenge(mean=mean, spread=spread)
    shown = edited(CHALLENGE, gallery.challenge("verify", "ada"), lambda c: c.MergeFrom(made_up))
    for value in (0.1, 0):
        face[128] = value
        text = device.seal(shown, face, action="verify", authority=authority_of(gallery))
        with pytest.raises(vm.ChallengeExpired, match="not issued here"):
            gallery.verify("ada", Sealed(text))


def test_no_altered_answer_passes_or_counts_against_the_backend_or_the_subject(client, tmp_path):
    name = new_gallery(client, max_failures=1).name
    _, backend = add_device(client, tmp_path, "enrol", "verify", "identify")
    changes = [lambda text: text[:-4], lambda text: text + "AAAA", lambda text: text + "="]
    for at in (19, 30, 70, 3000, 5560, 5620, 5700, -100, -1):  # These reach every part.
        changes.append(lambda t, at=at: t[:at] + "AB"[t[at] == "A"] + t[at:][1:])
    for part in ("padded", "nonce", "shares", "seal"):
        for fill in (lambda old: b"", lambda old: bytes(len(old)), lambda old: b"\xff" * len(old)):

            def overwrite(message, part=part, fill=fill):
                setattr(message.sealed, part, fill(getattr(message.sealed, part)))

            changes.append(lambda text, overwrite=overwrite: edited(ANSWER, text, overwrite))
    with backend:
        gallery = backend.gallery(name)
        gallery.enrol("ada", ADA)
        for change in changes:
            for action, subject, call in [
                ("verify", "ada", lambda face: gallery.verify("ada", face)),
                ("enrol", "ada", lambda face: gallery.enrol("ada", face, unique=True)),
                ("identify", None, gallery.identify),
            ]:
                altered = Sealed(change(answer(gallery, action, subject, ADA).answer))
                with pytest.raises(vm.InvalidAnswer):
                    call(altered)
        assert gallery.verify("ada", answer(gallery, "verify", "ada", ADA))


def test_an_altered_copy_uses_the_challenge_up(users):
    """Were both passed on, the authentication server could solve for the template."""
    sealed = answer(users, "verify", "ada", ADA)
    altered = edited(ANSWER, sealed.answer, lambda m: setattr(m.sealed, "shares", bytes(48)))
    with pytest.raises(vm.InvalidAnswer, match="does not open"):
        users.verify("ada", Sealed(altered))
    with pytest.raises(vm.ChallengeExpired):
        users.verify("ada", sealed)


def test_a_device_is_held_to_the_pin_and_cannot_set_one(client, users):
    users.enrol("eve", answer(users, "enrol", "eve", STRANGER, model="her own"))
    assert users.info().model is None
    pinned = new_gallery(client, model="ours")
    with pytest.raises(vm.WrongModel):
        pinned.enrol("ada", answer(pinned, "enrol", "ada", ADA, model="another"))
    with pytest.raises(vm.InvalidAnswer, match="not printable"):
        pinned.enrol("ada", answer(pinned, "enrol", "ada", ADA, model="a\nforged line"))
    pinned.enrol("ada", answer(pinned, "enrol", "ada", ADA, model="ours"))


def test_a_challenge_needs_its_role_and_shows_nobody_to_be_enrolled(client, users, tmp_path):
    _, door = add_device(client, tmp_path, f"verify:{users.name}")
    with door:
        gallery = door.gallery(users.name)
        assert not gallery.verify("nobody", answer(gallery, "verify", "nobody", ADA))
        for asked in [("enrol", "ada"), ("identify",)]:
            with pytest.raises(vm.PermissionDenied):
                gallery.challenge(*asked)


def test_bad_arguments_are_named(client, users):
    for asked in [("erase", "ada"), ([], "ada"), ("verify",), ("enrol", ""), ("identify", "ada")]:
        with pytest.raises(vm.InvalidArgument, match=r"action|subject"):
            users.challenge(*asked)
    with pytest.raises(vm.InvalidArgument, match="the action is"):
        raw(client, "IssueChallenge", pb.ChallengeRequest(gallery=users._ref, action="administer"))
    unsearchable = client.create_gallery(f"{users.name}-2", threshold=0.4)
    with pytest.raises(vm.InvalidArgument, match="cannot be searched"):
        unsearchable.challenge("identify")
    prefix = ANSWER.write(b"")
    for text in [None, {}, b"", "", users.challenge("identify"), prefix + "\ud800", prefix * 2000]:
        with pytest.raises(vm.InvalidAnswer):
            Sealed(text)
    [refused] = users.identify_many([answer(users, "identify", None, ADA)])
    assert "take an answer" in str(refused.error)


def test_the_device_checks_the_key_and_the_action(users, tmp_path, monkeypatch):
    challenge, ours = users.challenge("enrol", "ada"), authority_of(users)
    certificates.Authority.create(tmp_path, Role.AUTHSERVER)
    foreign = (tmp_path / Role.AUTHSERVER.authority).read_text()
    with pytest.raises(vm.WrongKey, match="not signed"):
        device.seal(challenge, ADA, action="enrol", authority=foreign)
    with pytest.raises(vm.InvalidArgument, match=r"authserver-authority\.pem"):
        device.seal(challenge, ADA, action="enrol", authority=tmp_path)
    with pytest.raises(vm.InvalidChallenge, match="not to 'verify'"):
        device.seal(challenge, ADA, action="verify", authority=ours)
    for change in (lambda c: c.mean.append(0), lambda c: setattr(c, "dim", 1 << 30)):
        with pytest.raises(vm.InvalidChallenge, match="gallery"):
            device.seal(edited(CHALLENGE, challenge, change), ADA, action="enrol", authority=ours)
    in_two_days = time.time() + 2 * 86_400
    monkeypatch.setattr(time, "time", lambda: in_two_days)
    with pytest.raises(vm.WrongKey, match="expired"):
        device.seal(challenge, ADA, action="enrol", authority=ours)


def test_the_device_answers_only_for_the_gallery_and_the_subject_that_it_expects(client, users):
    expected = {"action": "enrol", "authority": authority_of(users), "gallery": users.name}
    decoys = new_gallery(client)
    with pytest.raises(vm.InvalidChallenge, match="another gallery"):
        device.seal(decoys.challenge("enrol", 7), STRANGER, **expected)
    with pytest.raises(vm.InvalidChallenge, match="another subject"):
        device.seal(users.challenge("enrol", 8), STRANGER, subject=7, **expected)
    for subject in (7, "Zoe\u0308"):
        text = device.seal(users.challenge("enrol", subject), STRANGER, subject=subject, **expected)
        users.enrol(subject, Sealed(text))
        assert users.verify(subject, STRANGER)


def test_the_longest_challenge_and_answer_fit_the_limit(client):
    name, face = "\U0001f600" * 256, people(1, 2048)[0]
    calibration = skewed_calibration(1024)
    for scheme, dim, settings in [("bfv", 1024, {"calibration": calibration}), ("ckks", 2048, {})]:
        gallery = client.create_gallery(name, scheme, dim, model=name, threshold=0.5, **settings)
        try:
            gallery.enrol(name, answer(gallery, "enrol", name, face[:dim], model=name))
            assert gallery.verify(name, face[:dim])
        finally:
            client.delete_gallery(name)


@given(st.binary(max_size=40), st.text(max_size=3))
def test_text_is_read_as_it_was_written_or_refused(body, suffix):
    text = ANSWER.write(body) + suffix
    try:
        _, read = ANSWER.read(text)
    except vm.InvalidAnswer:
        return
    assert ANSWER.write(read) == text.strip()
