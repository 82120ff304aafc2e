"""What `veilmatch bench` reports and checks. No test asserts a speed."""

import json
import shutil

import pytest

from support import veilmatch
from veilmatch_bench.timing import Plan
from veilmatch_bench.timing.clock import WrongAnswer, timed
from veilmatch_bench.timing.crowd import Crowd

TINY = ("--runs", 3, "--seconds", 0, "--dim", 128, "--security", 128, "--ntru-size", 16)
SMALL_JOBS = ("--job-sizes", 24, "--probes", 3)


def test_a_small_run_reports_every_part(tmp_path):
    said = veilmatch(
        "bench", *TINY, "--sizes", "40,100", *SMALL_JOBS, "--erased", 0.1, "--paper", "-o", tmp_path
    ).stdout
    report = json.loads((tmp_path / "bench.json").read_text())
    found = {(m["work"], m["system"], m["scores"]) for m in report["measurements"]}
    for scheme in ("ckks", "bfv", "ntru"):
        assert {
            (w, scheme, s) for w in ("verification", "search") for s in ("hidden", "visible")
        } <= found
        assert {(w, scheme, None) for w in ("key generation", "encryption", "enrolment")} <= found
        assert ("verification", f"Kolberg et al., {scheme.upper()}", "visible") in found
    assert all(size["sample_bytes"] < 3000 for size in report["sizes"][:3])
    assert {"HTTP gateway", "veilmatch verify", "signed match"} <= {work for work, _, _ in found}
    sent = {
        m["encryption"]: m["breakdown"]["client_bytes"]
        for m in report["measurements"]
        if (m["work"], m["system"]) == ("verification", "ckks")
    }
    assert sent["sealed"] < 3000 < 65536 < report["sizes"][3]["sample_bytes"] < sent["public-key"]
    jobs = {job["work"]: job for job in report["jobs"]}
    assert list(jobs) == [
        "import, with the first search",
        "search",
        "identify_many",
        "unique enrolment",
        "duplicates of newcomers",
        "listing",
        "key rotation",
        "backup",
        "veilmatch restore",
    ]
    assert set(jobs["key rotation"]["processor_seconds"]) == {"client", "dbserver", "authserver"}
    assert jobs["key rotation"]["processor_seconds"]["authserver"] > 0
    assert said.index("Default settings") < said.index("Long jobs") < said.index("Other settings")
    for row in report["measurements"]:
        assert row["yardsticks"] == row["median_ms"] / report["yardstick"]["median_ms"] > 0
    for text in (
        "yardstick",
        "Boddeti",
        "HERS",
        "Verifications, scores visible",
        "Memory",
        "Restart",
        "4 at once",
    ):
        assert text in said
    assert {path.name for path in tmp_path.glob("*.png")} == {"search.png", "verification.png"}


def test_photos_are_timed_from_a_folder_and_through_the_gateway(tmp_path, faces, monkeypatch):
    shutil.copytree(faces / "orl" / "s01", tmp_path / "ada", copy_function=shutil.copyfile)
    monkeypatch.setenv("VEILMATCH_MODELS", str(faces / "models" / "default"))
    monkeypatch.setenv("VEILMATCH_RECOGNISER", str(faces / "models" / "edgeface_xs.onnx"))
    options = ("--only", "photos", "--photos", tmp_path, "--json")
    folder, command, *over_http = json.loads(veilmatch("bench", *TINY, *options).stdout)["jobs"]
    assert (folder["count"], command["count"], len(over_http)) == (10, 1, 2)
    assert over_http[1]["processor_seconds"]["gateway"] > 0


def test_a_wrong_answer_stops_the_benchmark(deployment, client):
    crowd = Crowd(deployment, client, "ckks", 128)
    crowd.gallery.enrol_many(*crowd.newcomers(16))
    plan = Plan(runs=4, seconds=600)
    for trial in (crowd.verification, crowd.search):
        assert [bool(answer) for answer in timed(plan, trial)[1]] == [True, False] * 2
    crowd.gallery.update(threshold=0.999, identify_threshold=0.999)
    for trial in (crowd.verification, crowd.search):
        with pytest.raises(WrongAnswer):
            timed(plan, trial)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--sizes", "1k"), "whole numbers"),
        (("--sizes", "3"), "16 to"),
        (("--job-sizes", "3"), "16 to"),
        (("--only", "photos"), "needs --photos"),
        (("--dim", "2048"), "bfv takes"),
        (("--erased", "2"), "erased share"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(options, cause):
    assert cause in veilmatch("bench", *options, expect=2).stderr
