"""What release 0.2.0 stored opens, whole."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from frozen_formats import SOURCES, put_in_place
from signed import claims_of
from support import again
from veilmatch import Calibration, DuplicateFace, PermissionDenied, SubjectLocked
from veilmatch.files import read_labelled
from veilmatch.gateway.tokens import Tokens

FROZEN = Path(__file__).with_name("frozen")
FACES = read_labelled(FROZEN / "people.npz").embeddings
ENROLLED = {str(i): FACES[i] for i in range(40) if i not in (3, 4)} | {"Zoë": FACES[40]}


@pytest.mark.parametrize("source", SOURCES)
def test_it_opens_serves_and_rotates(own, source, request):
    put_in_place(own, FROZEN, source, request)
    own.start()
    with own.client() as admin:
        ckks, bfv, ntru = map(admin.gallery, ("ckks", "bfv", "ntru"))
        assert (ckks.info().model, ckks.info().retain_days) == ("synthetic", 36500)
        assert bfv.info().calibrated and bfv.info().unique and not ntru.info().hide_scores
        with pytest.raises(PermissionDenied, match="floor"):
            ckks.update(threshold=0.549)
        clients = {client.name: client for client in admin.clients()}
        assert (clients["lost"].state, clients["door"].state) == ("revoked", "active")
        assert set(clients["door"].grants) == {
            (role, "ckks") for role in ("verify", "erase", "audit")
        }
        outcomes = [event.outcome for event in admin.audit(gallery="ckks", action="verify")]
        assert outcomes == ["match", *["no match"] * 5, "match"]
        assert ckks.subjects(locked=True) == ["7"]
        with pytest.raises(SubjectLocked):
            ckks.verify("7", FACES[7])
        ckks.unlock("7")
        with pytest.raises(DuplicateFace):
            bfv.enrol("another", FACES[9])

        kept = json.loads((FROZEN / "results.json").read_text())
        token = ckks.verify("0", FACES[0], audience="payments").token
        published = kept["jwks"] if source == "folders" else admin.jwks()  # A restore renews them.
        assert claims_of(token, published)["sub"] == "0"
        ckks.enrol("late twin", again(FACES[6], 0.9))
        assert ckks.duplicates(cursor=kept["cursor"]) == [("6", "late twin")]

        for gallery in (ckks, bfv, ntru):
            assert set(gallery.subjects()) - {"twin", "late twin"} == set(ENROLLED)
            assert gallery.subject("Zoë").last_match_at and not gallery.subject("1").last_match_at
            assert gallery.enrol_many(["3", "4"], FACES[3:5]).enrolled == 0  # They were erased.
            assert gallery.identify_many(FACES[2:5]) == [["2"], [], []]
        admin.rotate_key()
        for gallery in (ckks, bfv, ntru):
            assert all(gallery.verify(name, again(face, 0.95)) for name, face in ENROLLED.items())
            assert not gallery.verify("Zoë", FACES[0])


def test_a_clients_files_open(tmp_path):
    assert Calibration.from_json((FROZEN / "calibration.json").read_bytes()).subjects == 300
    saved = read_labelled(FROZEN / "people.npz")
    assert (saved.subjects, saved.model) == ([str(i) for i in range(44)], "synthetic")
    (tmp_path / "tokens").mkdir()
    record = tmp_path / "tokens" / f"{hashlib.sha256(b'vm_test').hexdigest()}.json"
    shutil.copy(FROZEN / "token.json", record)
    token = Tokens(tmp_path).recognise("vm_test")
    assert token.expires and token.may("ckks", "erase") and not token.may("bfv", "erase")
