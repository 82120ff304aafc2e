import json
import os
import signal
import subprocess
from contextlib import nullcontext

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from accuracy.people import people
from support import INTERRUPTIBLE_COMMAND, SCHEMES, eventually, veilmatch
from veilmatch import Gallery
from veilmatch.local import LocalDeployment
from veilmatch_bench.accuracy.reference import Reference
from veilmatch_bench.accuracy.samples import Samples
from veilmatch_bench.accuracy.trial import NOBODY, Disagreement, Plan, spread, verdict
from veilmatch_cli.commands.demo import demo
from veilmatch_cli.demo import SAMPLE_SIZE
from veilmatch_core.errors import VeilmatchError
from veilmatch_core.parameters import parameters_for
from veilmatch_core.schemes import scheme_for
from veilmatch_core.templates import clear_templates, similarity_at_cosine


def reference_for(scheme, embeddings, subjects):
    samples = Samples.checked(embeddings, subjects)
    return Reference(scheme_for(scheme, parameters_for(128), samples.dim), samples)


@pytest.fixture
def invoke(deployment, client, tmp_path, monkeypatch):
    """The command in this process, on servers that are running already."""
    monkeypatch.setattr(
        "veilmatch.local.temporary_deployment", lambda *_, **__: nullcontext(deployment)
    )

    def invoke(embeddings, subjects, *options):
        np.savez(tmp_path / "a.npz", embeddings=embeddings, subjects=subjects)
        return CliRunner().invoke(demo, [str(tmp_path / "a.npz"), *options])

    return invoke


def test_with_no_file_it_says_that_the_data_is_synthetic_and_leaves_nothing(tmp_path):
    printed = veilmatch("demo", env={"TMPDIR": str(tmp_path)}).stdout
    for text in ("Synthetic", "Rank-1", "Identify among 80", "8.0 KB", "equal those in the clear"):
        assert text in printed
    assert "sealed samples" in printed and "a probe 5.3 KB" in printed
    assert len(printed.splitlines()) <= 24 and max(map(len, printed.splitlines())) <= 80
    assert not any(tmp_path.iterdir())


def test_the_client_can_encrypt_under_the_public_key(tmp_path):
    embeddings, subjects = people(4, 2, noise=0.3)
    np.savez(file := tmp_path / "a.npz", embeddings=embeddings, subjects=subjects)
    result = json.loads(veilmatch("demo", file, "--encryption", "public-key", "--json").stdout)
    assert result["encryption"] == "public-key"
    assert all(cost["bytes_to_database"] > 65536 for cost in result["costs"].values())
    assert result["agreement"]["equal"] == result["agreement"]["decisions"] > 0


def test_ctrl_c_stops_the_servers_and_leaves_nothing(tmp_path):
    with subprocess.Popen(
        [*INTERRUPTIBLE_COMMAND, "demo", "--scheme", "ntru", "--security", "256"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    ) as process:
        assert any(line.startswith("Processes") for line in process.stdout)
        servers = psutil.Process(process.pid).children()
        assert len(servers) == 2 and any(tmp_path.iterdir())
        # Python drops an interrupt that comes as an import ends, so wait until those are over.
        with LocalDeployment(*tmp_path.glob("veilmatch-*")).client() as admin:
            gallery = admin.gallery(eventually(admin.galleries)[0].name)
            eventually(lambda: gallery.info().subjects == 80)
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode == 2 and "Interrupted" in errors and "Traceback" not in errors
    assert not any(server.is_running() for server in servers) and not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("scheme", "scores"),
    [("ckks", "--no-hide-scores"), *((s, "--hide-scores") for s in SCHEMES[1:])],
)
def test_rank_1_is_found_below_the_threshold_too(invoke, scheme, scores):
    embeddings, subjects = people(20, 2, dim=130, noise=2)
    done = invoke(embeddings, subjects, "--scheme", scheme, scores, "--json")
    assert done.exit_code == 0, done.exception
    result = json.loads(done.stdout)
    templates = clear_templates(reference_for(scheme, embeddings, subjects).scheme.kind, embeddings)
    clear = np.round(templates[1::2] @ templates[::2].T, 9)
    rank1, accepted = (result["accuracy"][name] for name in ("rank1", "genuine_accepted"))
    assert rank1["clear_all"] == np.mean(clear.argmax(axis=1) == np.arange(20)) < 1
    assert abs(rank1["encrypted"] - rank1["clear"]) <= result["agreement"]["tolerated"] / 19
    assert accepted["encrypted"] < rank1["encrypted"]
    assert result["agreement"]["decisions"] > 60 and result["agreement"]["wrong"] == 0
    assert (result["hide_scores"], result["fmr"]) == (scores == "--hide-scores", None)


def test_a_wrong_decision_fails_the_demo(invoke, monkeypatch):
    verify = Gallery.verify
    monkeypatch.setattr(Gallery, "verify", lambda self, _, probe: verify(self, 0, probe))
    done = invoke(*people(4, 2, noise=0.3))
    assert isinstance(done.exception, Disagreement) and "Wrong: 0" not in done.stdout
    assert "Wrong:" in done.stdout


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (people(5, 1), [], "no subject has two samples"),
        (people(1, 5), [], "one subject only"),
        (people(3, 2, dim=2048), ["--scheme", "bfv"], "bfv takes 4 to 1024 values"),
        ((np.zeros((4, 8)), [0, 0, 1, 1]), [], "row 1: the embedding of subject '0' is all zeros"),
    ],
)
def test_bad_data_is_named_before_any_server_starts(invoke, data, options, cause):
    done = invoke(*data, *options)
    assert isinstance(done.exception, VeilmatchError) and cause in str(done.exception)
    assert "Starting" not in done.stderr


@pytest.mark.parametrize(
    ("found", "scores", "tolerance", "expected"),
    [
        (1, [0.6, 0.7], 0, "equal"),
        (NOBODY, [0.1, 0.49], 0, "equal"),
        (1, [0.7, 0.7], 0, "tolerated"),
        (1, [0.7, 0.6999], 0, "wrong"),
        (1, [0.7, 0.6999], 1e-3, "tolerated"),
        (1, [0.7, 0.698], 1e-3, "wrong"),
        (0, [0.4995], 1e-3, "tolerated"),
        (0, [0.4995], 0, "wrong"),
        (0, [0.498], 1e-3, "wrong"),
        (NOBODY, [0.5005], 1e-3, "tolerated"),
        (NOBODY, [0.5], 0, "wrong"),
        (NOBODY, [0.502], 1e-3, "wrong"),
    ],
)
def test_verdicts_at_a_threshold_of_one_half(found, scores, tolerance, expected):
    assert verdict(found, np.array(scores), 0.5, tolerance) == expected


def test_a_spread_sample_keeps_the_rate_of_the_whole():
    scores = np.random.default_rng(0).normal(size=4740)
    sample = scores[spread(scores, 48)]
    assert len(set(sample)) == 48 and sorted(spread(scores[:7], 48)) == [*range(7)]
    for threshold in (-2, 0, 0.7):
        assert abs(np.mean(sample > threshold) - np.mean(scores > threshold)) <= 1 / 48


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_gallery_maps_the_cosine_back_to_the_threshold(scheme):
    reference = reference_for(scheme, *people(80, 2))
    for threshold in (reference.threshold, *reference.search_thresholds[:-1]):
        mapped = similarity_at_cosine(reference.scheme.kind, reference.cosine(threshold))
        assert mapped == pytest.approx(threshold, abs=1e-9)


@pytest.mark.parametrize(("scheme", "rank1"), [("ckks", 98.04), ("bfv", 97.76), ("ntru", 97.68)])
def test_on_lfw_the_sample_has_the_known_rank_1(faces, scheme, rank1):
    with np.load(faces / "lfw_edgeface.npz") as file:
        reference = reference_for(scheme, file["embeddings"], file["subjects"])
    right = reference.overview.first == reference.samples.labels[reference.probes]
    searched = Plan.of(reference, SAMPLE_SIZE).searched
    assert 100 * right.mean() == pytest.approx(rank1, abs=0.005)
    assert abs(right[searched].mean() - right.mean()) <= 1 / len(searched)
