import json
import os

import numpy as np
import pytest

from accuracy.people import people
from support import SCHEMES, veilmatch
from veilmatch_bench.accuracy import calibrate
from veilmatch_bench.accuracy.linkage import Linkability, Stored, lanes_of
from veilmatch_bench.accuracy.protected import evaluate_protected
from veilmatch_core import ntru
from veilmatch_core.errors import InvalidArgument
from veilmatch_core.ntru import with_spare_bits
from veilmatch_core.parameters import parameters_for
from veilmatch_core.schemes import scheme_for
from veilmatch_core.templates import clear_templates


def test_evaluate_protected_with_a_calibration(tmp_path):
    embeddings, subjects = people(60, 2, noise=0.6, offset=1)
    kept = (subjects < 12) | (np.arange(len(subjects)) % 2 == 0)
    np.savez(tmp_path / "a.npz", embeddings=embeddings[kept], subjects=subjects[kept])
    (tmp_path / "c.json").write_text(calibrate(embeddings, subjects).calibration.to_json())
    options = ["--calibration", tmp_path / "c.json", "--report", tmp_path / "a.html", "--json"]
    result = json.loads(veilmatch("evaluate", tmp_path / "a.npz", "--protected", *options).stdout)
    for scheme, kind in zip(SCHEMES, ("float", "integer", "binary"), strict=True):
        found, renewal = result["protected"][scheme], result["renewability"][scheme]
        assert found["wrong"] == 0 and found["decisions"] >= 60
        assert found["rank1"]["encrypted"] == result[kind]["rank1"]
        assert found["genuine_accepted"]["encrypted"] == found["genuine_accepted"]["clear"] > 0.5
        assert renewal["old_key_gone"]
        assert (renewal["decisions"], renewal["decisions_changed"]) == (24, 0)
        for linkability in (result["unlinkability"][scheme], renewal["linkability"]):
            assert linkability["unprotected"] > 0.8 > linkability["shuffled_mean"]
    page = (tmp_path / "a.html").read_text("utf-8")
    assert all(title in page for title in ("Under encryption", "Unlinkability", "Renewability"))


@pytest.mark.parametrize("name", SCHEMES)
def test_stored_ciphertexts_are_unlinkable_unless_randomness_is_repeated(deployment, client, name):
    scheme, count = scheme_for(name, parameters_for(128), 64), 320
    faces = people(count, 2, noise=0.4)[0]
    stored, clear = [], []
    for side in (0, 1):
        gallery = client.create_gallery(f"linkage-{name}-{side}", name, 64, threshold=0.5)
        gallery.enrol_many(range(count), faces[side::2])
        stored.append(Stored.read(deployment.folder / "dbserver", gallery.name, scheme))
        clear.append(Stored.unprotected(scheme, scheme.templates(faces[side::2])))
    found = Linkability.of(Stored.scores(*stored), Stored.scores(*clear))
    assert max(found.ciphertexts, found.shuffled_mean) < 0.15 < 0.9 < found.unprotected

    # The second gallery as it would be, had it used the first one's randomness.
    repeated = Stored(stored[0].fractions - clear[0].fractions + clear[1].fractions)
    assert Linkability.of(stored[0].scores(repeated), Stored.scores(*clear)).ciphertexts > 0.9


@pytest.mark.parametrize("name", SCHEMES)
def test_the_coefficients_that_are_read_are_those_of_the_template(name):
    class NoEncryption:
        def encrypt_phases(self, phases):
            c0 = phases % np.array(scheme.parameters.primes)[:, None]
            return np.stack([c0, 0 * c0]).astype("<u4").tobytes()

    scheme = scheme_for(name, parameters_for(128), 300)
    rows = scheme.templates(people(scheme.lanes, 1, 300)[0])
    if name == "ntru":
        lanes = lanes_of(scheme, ntru.pack(2048 * with_spare_bits(rows)))
    else:
        lanes = lanes_of(scheme, scheme.encrypt(NoEncryption(), rows))
    assert np.array_equal(lanes, Stored.unprotected(scheme, rows).fractions)


def test_data_that_cannot_be_measured_is_refused_before_any_server_starts():
    with pytest.raises(InvalidArgument, match="two subjects with two samples"):
        evaluate_protected(people(3, 1)[0], [0, 0, 1])
    with pytest.raises(InvalidArgument, match="takes 2 to 2048 values"):
        evaluate_protected(*people(3, 2, dim=4096))


@pytest.mark.skipif(not os.environ.get("VEILMATCH_LONG"), reason="set VEILMATCH_LONG=1")
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("model", ["edgeface", "facenet"])
def test_a_gallery_calibrated_on_half_of_lfw_holds_for_the_other_half(faces, client, model, scheme):
    with np.load(faces / f"lfw_{model}.npz") as file:
        embeddings, subjects = file["embeddings"], file["subjects"]
    seen = np.isin(subjects, np.unique(subjects)[::2])
    calibration = calibrate(embeddings[seen], subjects[seen], fmr=1e-3).calibration
    embeddings, subjects = embeddings[~seen], subjects[~seen]
    firsts = np.unique(subjects, return_index=True)[1]
    kind = scheme_for(scheme, parameters_for(128), 512).kind
    templates = clear_templates(kind, embeddings, calibration.standardisation)

    def hits_of_strangers(size, fpir, count):
        name, enrolled = f"{model}-{scheme}-{size}-{fpir}", firsts[:size]
        gallery = client.create_gallery(name, scheme, calibration=calibration, fpir=fpir)
        gallery.enrol_many(range(size), embeddings[enrolled])
        strangers = np.flatnonzero(~np.isin(subjects, subjects[enrolled]))
        probes = np.random.default_rng(0).choice(strangers, count, replace=False)
        hits = np.zeros((count, size), dtype=bool)
        for row, probe in zip(hits, probes, strict=True):
            row[[*map(int, gallery.identify(embeddings[probe], top=size))]] = True
        margins = templates[probes] @ templates[enrolled].T
        margins -= calibration.search_threshold(kind, fpir, size)
        assert (abs(margins[hits != (margins >= 0)]) < (1e-3 if scheme == "ckks" else 0)).all()
        return hits

    # Among 100 templates, FPIR 0.1 is the threshold for FMR 1e-3, and a search is 100 comparisons.
    fmr = hits_of_strangers(100, 0.1, 300).mean()
    fpirs = [
        hits_of_strangers(size, 0.01, n).any(axis=1).mean() for size, n in ((100, 200), (800, 80))
    ]
    print(model, scheme, fmr, fpirs)
    assert 0.5e-3 <= fmr <= 2e-3 and max(fpirs) <= 0.025
