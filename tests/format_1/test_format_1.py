"""What release 0.1.0 stored opens, whole."""

import hashlib
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from frozen_formats import SOURCES, put_in_place
from signed import claims_of
from support import again, people
from veilmatch import Calibration, PermissionDenied, UnknownSubject
from veilmatch.files import read_labelled
from veilmatch.gateway.tokens import Tokens
from veilmatch_core.models import PROFILES

FROZEN = Path(__file__).with_name("frozen")
DATABASE = "veilmatch.db"
FACES = read_labelled(FROZEN / "people.csv").embeddings


@pytest.mark.parametrize("source", SOURCES)
def test_it_opens_verifies_and_rotates(own, source, request):
    put_in_place(own, FROZEN, source, request)
    own.start()
    with own.client() as admin:
        settings = {(g.name, g.calibrated, g.hide_scores, g.model) for g in admin.galleries()}
        assert settings == {
            ("ckks", False, True, "synthetic"),
            ("bfv", True, True, None),
            ("ntru", False, False, None),
        }
        assert {c.name: c.state for c in admin.clients()}.items() >= {
            ("lost", "revoked"),
            ("door", "active"),
        }
        assert [event.outcome for event in admin.audit(action="verify")] == ["no match"] * 3
        for gallery in map(admin.gallery, ("ckks", "bfv", "ntru")):
            subjects = {str(i): FACES[i] for i in range(40) if i != 3} | {"Zoë": FACES[40]}
            assert gallery.subjects() == sorted(subjects)
            assert sorted(gallery.subject_page().subjects) == sorted(subjects)
            assert gallery.subject("Zoë").last_match_at is None
            assert gallery.preview_retention(0.01) == 0
            assert all(
                gallery.verify(subject, again(face, 0.95)) for subject, face in subjects.items()
            )
            assert not gallery.verify("Zoë", FACES[0])
            token = gallery.verify("Zoë", FACES[40], audience="payments").token
            assert claims_of(token, admin.jwks())["sub"] == "Zoë"
            assert gallery.identify(again(FACES[40], 0.95)) == ["Zoë"]
            assert gallery.identify(FACES[3]) == []
            with pytest.raises(UnknownSubject):
                gallery.verify(3, FACES[3])
            # Sealed samples go beside the ciphertexts that clients made, under the same key.
            gallery.enrol("returned", FACES[3])
            assert (
                gallery.enrol_many(
                    ["twin"] * 32, [again(FACES[5], 0.9, i) for i in range(32)]
                ).enrolled
                == 32
            )
            assert gallery.identify(FACES[3]) == ["returned"]
            assert gallery.identify(FACES[5]) == ["5", "twin"]
        [old_key] = own.folder.glob("authserver/keys/*")
        admin.rotate_key()
        assert not old_key.exists()
        for gallery in map(admin.gallery, ("ckks", "bfv", "ntru")):
            found = gallery.identify_many([again(FACES[i], 0.95) for i in (0, 17, 39, 40)])
            assert found == [["0"], ["17"], ["39"], ["Zoë"]]


def test_a_clients_files_open(tmp_path):
    assert Calibration.from_json((FROZEN / "calibration.json").read_bytes()).subjects == 300
    saved = read_labelled(FROZEN / "people.npz")
    assert (saved.subjects, saved.model) == (["0", "1", "2", "3"], "synthetic")
    assert (saved.embeddings == FACES[:4]).all()
    (tmp_path / "tokens").mkdir()
    shutil.copy(
        FROZEN / "token.json",
        tmp_path / "tokens" / f"{hashlib.sha256(b'vm_test').hexdigest()}.json",
    )
    assert Tokens(tmp_path).recognise("vm_test").may("ckks", "verify")


def test_its_galleries_take_their_floors_from_their_settings(own):
    put_in_place(own, FROZEN, "folders")
    # As if 0.1.0 had also made a gallery for the default model, at the threshold its docs showed.
    with closing(sqlite3.connect(own.folder / "dbserver/data" / DATABASE)) as database, database:
        database.execute(
            "INSERT INTO galleries SELECT 1, 'photos', scheme, 512, ?, "
            "replace(settings, '0.6', '0.33') FROM galleries WHERE name = 'ckks'",
            [PROFILES["auraface"].pin],
        )
    own.start()
    with own.client() as admin:
        for name, setting, floor, beyond in [
            ("ckks", "threshold", 0.55, 0.549),
            ("ntru", "identify_threshold", 0.55, 0.549),
            ("bfv", "fmr", 1e-6, 1.1e-6),
            ("bfv", "fpir", 1e-5, 1.1e-5),
        ]:
            assert getattr(admin.gallery(name).update(**{setting: floor}), setting) == floor
            with pytest.raises(PermissionDenied, match="floor"):
                admin.gallery(name).update(**{setting: beyond})
        photos, face = admin.gallery("photos"), people(1)[0]
        photos.enrol("ada", face)
        assert photos.verify("ada", again(face, 0.39)) and not photos.identify(again(face, 0.38))
        assert (photos.info().threshold, photos.info().threshold_in_effect) == (0.33, 0.385)
        assert sum("'photos'" in warning for warning in admin.status().warnings) == 2
