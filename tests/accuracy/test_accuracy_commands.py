import json
import shutil

import numpy as np
import pytest
from pyeer.eer_stats import calculate_roc, get_eer_values

from accuracy.people import people
from support import veilmatch
from veilmatch_core.calibration import Calibration


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    embeddings, subjects = people(30, 4)
    np.savez(tmp_path / "a.npz", embeddings=embeddings, subjects=subjects)

    def run(*arguments, code=0, env=None):
        done = veilmatch(*arguments, env=env, expect=code)
        assert "Warning" not in done.stderr
        return done.stderr if code else done.stdout

    return run


def test_evaluate_writes_json_a_report_and_scores_that_others_read(run, tmp_path):
    outputs = ["--report", "a.html", "--plots", "plots", "--write-scores", "scores"]
    result = json.loads(run("evaluate", "a.npz", "--json", *outputs, env={}))
    assert (tmp_path / "a.html").read_text("utf-8").count("data:image/svg+xml") == 4
    assert (tmp_path / "plots/det.svg").read_text("utf-8").count("<svg") == 1
    for kind in ("float", "integer", "binary"):
        assert 0.5 < result[kind]["rank1"] <= 1
        genuine, impostor = (
            np.loadtxt(tmp_path / f"scores/{kind}-{name}.txt") for name in ("genuine", "impostor")
        )
        _, fmr, fnmr = calculate_roc(list(genuine), list(impostor))
        assert get_eer_values(fmr, fnmr)[3] == pytest.approx(result[kind]["eer"])
    again = json.loads(run("evaluate", "--scores", "scores/binary.txt", "--json"))
    assert again["scores"]["eer"] == pytest.approx(result["binary"]["eer"])
    assert again["non_mated_pairs"] == result["non_mated_pairs"] == 6960


def test_evaluate_fuses_files_whose_rows_line_up(run, tmp_path):
    embeddings, subjects = people(30, 4, seed=1)
    np.savez(tmp_path / "b.npz", embeddings=embeddings, subjects=subjects)
    np.savez(tmp_path / "c.npz", embeddings=embeddings, subjects=subjects[::-1])
    printed = run("evaluate", "a.npz", "b.npz")
    assert all(text in printed for text in ("Rank-1", "integer (paper)", "2: b.npz", "fusion"))
    assert "do not line up" in run("evaluate", "a.npz", "c.npz", code=2)


def test_calibrate_writes_a_file_and_says_that_the_data_is_small(run, tmp_path):
    assert "too small to confirm FMR 1e-4" in run("calibrate", "a.npz")
    calibration = Calibration.from_json((tmp_path / "calibration.json").read_bytes())
    result = json.loads(run("calibrate", "a.npz", "-o", "b.json", "--fmr", "1e-2", "--json"))
    assert result["integer"]["threshold"] == calibration.threshold("integer", 1e-2)
    assert "standardised" in run("evaluate", "a.npz", "--calibration", "b.json")


def test_columns_are_chosen_by_options(run, tmp_path):
    embeddings, badges = people(30, 4)
    np.savez(tmp_path / "b.npz", x=embeddings, badge=badges, name=badges // 2, site=badges % 2)
    assert "--subject" in run("calibrate", "b.npz", "--group", "site", code=2)
    options = ["b.npz", "--subject", "badge", "--group", "site"]
    assert "Within each group" in run("calibrate", *options)
    groups = json.loads(run("calibrate", *options, "--json"))["groups"]
    assert {name: group["subjects"] for name, group in groups.items()} == {"0": 15, "1": 15}
    rows = [f"{n % 2},{n % 2 + n / 100},{n % 7 / 10}\n" for n in range(40)]
    (tmp_path / "s.csv").write_text("same,cosine,quality\n" + "".join(rows))
    assert "'cosine', 'quality'" in run("evaluate", "--scores", "s.csv", code=2)
    printed = run("evaluate", "--scores", "s.csv", "--score", "cosine", "--json")
    assert json.loads(printed)["scores"]["eer"] == 0


def test_ids_that_are_too_alike_are_refused_until_they_are_trusted(run, tmp_path):
    embeddings, labels = people(100, np.r_[25, [1] * 99], dim=256, noise=0.7)
    np.savez(tmp_path / "b.npz", embeddings=embeddings, subjects=np.arange(len(labels)))
    assert "--trust-ids" in run("calibrate", "b.npz", code=2)
    assert not (tmp_path / "calibration.json").exists()
    assert "Fitted on 124 subjects" in run("calibrate", "b.npz", "--trust-ids")


def test_the_input_is_never_overwritten(run):
    assert "is the input" in run("calibrate", "a.npz", "-o", "a.npz", code=2)


def test_a_photo_folder_brings_the_classical_baselines(run, tmp_path, faces):
    for subject in ("s01", "s02", "s03"):
        (tmp_path / "photos" / subject).mkdir(parents=True)
        for photo in sorted((faces / "orl" / subject).iterdir())[:5]:
            shutil.copy(photo, tmp_path / "photos" / subject)
    detector, recogniser = (next(faces.glob(f"models/{name}*")) for name in ("face_", "edgeface"))
    printed = run(
        "evaluate", "photos", "--detector", detector, "--recogniser", recogniser, "--json"
    )
    matchers = json.loads(printed)["separability"]
    assert {name: len(found["weights"]) for name, found in matchers.items()} == {
        "deep model": 1,
        "fixations": 6,
        "whole-face": 1,
    }
    assert matchers["deep model"]["beta"] < matchers["whole-face"]["beta"]
