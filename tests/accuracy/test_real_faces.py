import numpy as np
import pytest

from accuracy.people import pair_scores
from veilmatch_bench.accuracy import calibrate, evaluate
from veilmatch_core.templates import TemplateKind, clear_templates

# In percent: EER, FNMR at FMR 1e-3 and 1e-4, and rank-1, from an independent computation.
PUBLISHED = {
    "lfw_edgeface": {
        "float": (0.69, 1.25, 2.76, 98.04),
        "integer": (0.74, 1.54, 3.29, 97.76),
        "binary": (0.79, 1.69, 3.77, 97.68),
    },
    "lfw_facenet": {
        "float": (1.97, 10.90, 25.15, 91.22),
        "integer": (2.15, 12.22, 27.33, 90.06),
        "binary": (2.13, 12.77, 28.48, 90.04),
    },
}
COSINE_AT_1E_4 = {"lfw_edgeface": 0.327, "lfw_facenet": 0.631}


def load(faces, name):
    with np.load(faces / f"{name}.npz") as file:
        return file["embeddings"], file["subjects"]


@pytest.mark.parametrize("name", PUBLISHED)
def test_lfw_gives_the_known_rates(faces, name):
    result = evaluate(*load(faces, name)).as_json()
    assert result["float"]["threshold_at_fmr"]["1e-4"] == pytest.approx(
        COSINE_AT_1E_4[name], abs=5e-4
    )
    for kind, expected in PUBLISHED[name].items():
        found, fnmr = result[kind], result[kind]["fnmr_at_fmr"]
        rates = 100 * np.array([found["eer"], fnmr["1e-3"], fnmr["1e-4"], found["rank1"]])
        # Whole-number scores tie: one step of the threshold, or a few tied ranks, may differ.
        tolerance = 0.01 if kind == "float" else [0.015, 0.02, 0.5, 0.07]
        assert (abs(rates - expected) <= tolerance).all(), (kind, rates)


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_calibration_on_half_of_lfw_holds_for_the_other_half(faces, name):
    embeddings, subjects = load(faces, name)
    seen = np.isin(subjects, np.unique(subjects)[::2])
    calibration = calibrate(embeddings[seen], subjects[seen], fmr=1e-3).calibration
    subjects = subjects[~seen]
    firsts = np.unique(subjects, return_index=True)[1]
    for kind in TemplateKind:
        templates = clear_templates(kind, embeddings[~seen], calibration.standardisation)
        templates = templates.astype(np.float32)
        impostors = pair_scores(templates, subjects)[1]
        assert 0.5e-3 < np.mean(impostors >= calibration.threshold(kind, 1e-3)) < 2e-3
        for size in (100, 800):
            gallery = firsts[:size]
            hits = templates @ templates[gallery].T >= calibration.search_threshold(
                kind, 0.01, size
            )
            strangers_hit = (hits & (subjects[:, None] != subjects[gallery])).any(axis=1)
            assert strangers_hit.mean() <= 0.025


def test_forty_people_give_usable_thresholds_that_hold_for_others(faces):
    calibration = calibrate(*load(faces, "orl_edgeface")).calibration
    embeddings, subjects = (column[:2000] for column in load(faces, "lfw_edgeface"))
    for kind in TemplateKind:
        templates = clear_templates(kind, embeddings, calibration.standardisation)
        mated, non_mated = pair_scores(templates.astype(np.float32), subjects)
        assert np.mean(non_mated >= calibration.threshold(kind, 1e-4)) < 1e-4
        assert np.mean(mated >= calibration.threshold(kind, 1e-4)) > 0.8
