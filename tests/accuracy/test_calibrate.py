import numpy as np
import pytest
from scipy.stats import binomtest

from accuracy.people import pair_scores, people
from veilmatch_bench.accuracy import calibrate, impostor_similarity
from veilmatch_bench.accuracy.intervals import clustered_rate
from veilmatch_core.calibration import Calibration
from veilmatch_core.errors import InvalidArgument
from veilmatch_core.templates import TemplateKind, clear_templates


def impostor_scores(calibration, kind, offset):
    embeddings, labels = people(1200, 1, offset=offset, seed=99)
    return pair_scores(clear_templates(kind, embeddings, calibration.standardisation), labels)[1]


@pytest.fixture(scope="module")
def large():
    return calibrate(*people(600, 2, offset=1.5), fmr=1e-3, fpir=0.05)


@pytest.mark.parametrize("kind", TemplateKind)
def test_the_rate_holds_for_new_people(large, kind):
    calibration = Calibration.from_json(large.calibration.to_json())
    fmr = np.mean(impostor_scores(calibration, kind, 1.5) >= calibration.threshold(kind, 1e-3))
    assert 0.5e-3 < fmr < 1.5e-3
    check = large.templates[kind].fmr
    assert check.low < check.rate < check.high
    assert check.low < 1e-3


def test_enough_data_confirms_the_rate(large):
    assert large.confirmed
    assert large.warnings == []


@pytest.mark.parametrize("kind", TemplateKind)
def test_misses_are_those_of_the_written_thresholds(large, kind):
    embeddings, labels = people(600, 2, offset=1.5)
    templates = clear_templates(kind, embeddings, large.calibration.standardisation)
    mated, found = pair_scores(templates, labels)[0], large.templates[kind]
    assert found.fnmr.rate == pytest.approx(np.mean(mated < found.threshold))
    for search in found.searches:
        assert search.threshold == large.calibration.search_threshold(
            kind, 0.05, search.gallery_size
        )
        assert search.fnir == pytest.approx(np.mean(mated < search.threshold), abs=0.002)
    assert 0.01 < found.searches[1].fpir.rate < 0.1
    assert found.searches[2].fpir is None


@pytest.mark.parametrize("seed", range(5))
def test_forty_badge_photos_give_strict_thresholds_and_a_warning(seed):
    result = calibrate(*people(40, 1, offset=1.5, seed=seed))
    assert not result.confirmed
    assert "too small to confirm FMR 1e-4" in result.warnings[0]
    assert "Nobody has two photos" in result.warnings[-1]
    calibration = result.calibration
    for kind in TemplateKind:
        threshold = calibration.threshold(kind, 1e-4)
        assert np.mean(impostor_scores(calibration, kind, 1.5) >= threshold) < 1e-4
        assert threshold < calibration.search_threshold(kind, 1e-3, 10**8) < 1


def test_one_person_under_two_ids_is_pointed_out_and_moves_no_threshold():
    embeddings, labels = people(200, 2, noise=0.3)
    clean = calibrate(embeddings, labels)
    labels[1] = 1000
    mislabelled = calibrate(embeddings, labels)
    assert (clean.outliers, mislabelled.outliers) == (0, 1)
    assert "under two ids" in mislabelled.warnings[-1]
    thresholds = [found.templates["float"].threshold for found in (clean, mislabelled)]
    assert thresholds[0] == pytest.approx(thresholds[1], abs=0.005)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (people(1, 5), {}, "one subject only"),
        (people(9, 5), {}, "too small to calibrate"),
        (people(20, 1), {"fmr": 0}, "fmr must be"),
        (people(20, 1), {"fpir": 2}, "fpir must be"),
        ((people(1, 20, noise=0)[0], range(20)), {}, "same embedding"),
    ],
)
def test_unusable_input_names_the_cause(data, options, cause):
    with pytest.raises(InvalidArgument, match=cause):
        calibrate(*data, **options)


def test_an_interval_is_exact_for_independent_trials_and_wider_for_clustered_ones():
    errors = np.repeat([1.0, 0.0], [10, 90])
    exact = binomtest(10, 100).proportion_ci()
    for photos in (1, 20):
        found = clustered_rate(errors * photos, np.full(100, photos))
        assert (found.low, found.high) == pytest.approx((exact.low, exact.high))
    assert clustered_rate(np.zeros(100), np.full(100, 20)).high == pytest.approx(0.036, abs=1e-3)


@pytest.mark.parametrize("kind", TemplateKind)
@pytest.mark.parametrize("fmr", [1e-2, 1e-9])
def test_impostor_similarity_is_the_lowest_that_keeps_the_rate(kind, fmr):
    embeddings, labels = people(50, 2)
    scores = pair_scores(clear_templates(kind, embeddings), labels)[1]
    threshold = impostor_similarity(kind, embeddings, labels, fmr)
    assert np.mean(scores >= threshold) <= fmr < np.mean(scores >= threshold - 1e-5)
