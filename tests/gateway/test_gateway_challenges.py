"""A backend relays a device's answers through the gateway."""

import pytest

from devices import authority_of
from signed import claims_of
from support import again, new_gallery, people
from veilmatch import device

ADA, STRANGER = people(2)


@pytest.fixture
def answered(client, http):
    """Returns the body of a request whose face is a device's answer."""
    name = new_gallery(client).name

    def body(action, face, **subject):
        asked = {"gallery": name, **subject}
        reply = http.post("challenge", json=asked | {"action": action}).json()
        assert reply["expires_in"] == 120
        options = {"action": action, "authority": authority_of(client)}
        return asked | {"answer": device.seal(reply["challenge"], face, **options)}

    return body


def refusal(reply):
    return reply.status_code, reply.json()["error"]


def test_a_device_signs_up_once_signs_in_and_is_found(client, http, answered):
    def sign_up(subject, face):
        return http.post("enrol", json=answered("enrol", face, subject=subject) | {"unique": True})

    assert sign_up("ada", ADA).status_code == 201
    assert refusal(sign_up("ada2", again(ADA))) == (409, "DuplicateFace")
    body = answered("verify", again(ADA), subject="ada") | {"audience": "payments"}
    assert claims_of(http.post("verify", json=body).json()["token"], client.jwks())["sub"] == "ada"
    stranger = answered("verify", STRANGER, subject="ada")
    assert http.post("verify", json=stranger).json()["match"] is False
    assert http.post("identify", json=answered("identify", ADA)).json()["subjects"] == ["ada"]
    body = answered("identify", ADA)
    batch = {"gallery": body.pop("gallery"), "faces": [body, body]}
    first, second = http.post("identify-many", json=batch).json()["results"]
    assert (first["subjects"], second["error"]) == (["ada"], "ChallengeExpired")


def test_a_repeat_is_answered_and_a_replay_is_refused(http, answered):
    body, key = answered("enrol", ADA, subject="ada"), {"Idempotency-Key": "relayed"}
    first, repeat = (http.post("enrol", json=body, headers=key).json() for _ in range(2))
    assert first["template_id"] == repeat["template_id"]
    assert refusal(http.post("enrol", json=body)) == (422, "ChallengeExpired")
    another = answered("enrol", ADA, subject="ada")
    assert refusal(http.post("enrol", json=another, headers=key)) == (422, "InvalidArgument")


def test_the_hook_gets_only_evidence_and_its_refusal_reaches_no_server(http, answered):
    body = answered("enrol", ADA, subject="ada")
    assert refusal(http.post("enrol", json=body | {"evidence": "refuse"})) == (403, "NotLive")
    assert http.post("enrol", json=body | {"evidence": "no face"}).status_code == 201


def test_bad_requests(http, holder, new_token, answered):
    body = answered("verify", ADA, subject="ada")
    for change, error in [
        ({"subject": "grace"}, "InvalidAnswer"),
        ({"answer": "hello"}, "InvalidAnswer"),
        ({"embedding": ADA.tolist()}, "InvalidArgument"),
        ({"model": "ours"}, "InvalidArgument"),
    ]:
        assert refusal(http.post("verify", json=body | change)) == (422, error)
    asked = {"gallery": body["gallery"], "action": "enrol", "subject": "ada"}
    for change in [{"action": "administer"}, {"subject": None}, {"action": "identify"}]:
        assert refusal(http.post("challenge", json=asked | change)) == (422, "InvalidArgument")
    door = holder(new_token("verify"))
    assert refusal(door.post("challenge", json=asked)) == (403, "PermissionDenied")
    assert door.post("challenge", json=asked | {"action": "verify"}).status_code == 200
