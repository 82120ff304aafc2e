import numpy as np
import pytest

from accuracy.people import pair_scores, people
from veilmatch_bench.accuracy import (
    Axis,
    Line,
    Plot,
    Section,
    SingularCovariance,
    Table,
    calibrate,
    evaluate,
    separation,
)
from veilmatch_bench.accuracy.report import render_html
from veilmatch_core.errors import InvalidArgument, LimitExceeded, WrongDimension, WrongModel
from veilmatch_core.templates import TemplateKind, clear_templates

# More rows than one tile holds, in no order, and some subjects with one photo.
SHUFFLE = np.random.default_rng(1).permutation(1600)[:1200]
EMBEDDINGS, LABELS = (column[SHUFFLE] for column in people(400, 4))
FIRSTS = np.sort(np.unique(LABELS, return_index=True)[1])
SMALL = people(20, 3)


@pytest.fixture(scope="module")
def result():
    return evaluate(EMBEDDINGS, LABELS)


def scores_in(distribution):
    return np.repeat(distribution.levels, distribution.counts)


def assert_same_scores(roc, mated, non_mated):
    np.testing.assert_allclose(scores_in(roc.mated), np.sort(mated), atol=5e-6)
    np.testing.assert_allclose(scores_in(roc.non_mated), np.sort(non_mated), atol=5e-6)


@pytest.mark.parametrize("kind", TemplateKind)
def test_every_pair_is_scored_once_as_the_service_scores_it(result, kind):
    expected = pair_scores(clear_templates(kind, EMBEDDINGS), LABELS)
    assert_same_scores(result.templates[kind].verification, *expected)


def test_the_papers_quantiser_uses_fixed_segments_and_squared_distance():
    embeddings, labels = SMALL
    units = clear_templates(TemplateKind.FLOAT, embeddings)
    segments = np.digitize(units, np.quantile(units, [0.25, 0.5, 0.75]))
    steps = abs(segments[:, None] - segments)[np.triu_indices(len(labels), 1)]
    templates = evaluate(embeddings, labels).templates
    for name, scores in (
        ("integer_segments", 1 - 0.4 * (steps**2).mean(axis=1)),
        ("binary_segments", 1 - 2 / 3 * steps.mean(axis=1)),
    ):
        roc = templates[name].verification
        found = np.sort(np.append(scores_in(roc.mated), scores_in(roc.non_mated)))
        np.testing.assert_allclose(found, np.sort(scores), atol=5e-6)


def test_the_papers_pairing_takes_impostors_from_first_samples():
    units = clear_templates(TemplateKind.FLOAT, EMBEDDINGS)
    mated, non_mated = pair_scores(units, LABELS)[0], pair_scores(units[FIRSTS], LABELS[FIRSTS])[1]
    found = evaluate(EMBEDDINGS, LABELS, pairing="paper")
    assert_same_scores(found.templates["float"].verification, mated, non_mated)
    assert found.facts["non_mated_pairs"] == len(non_mated)


def test_identification_agrees_with_a_plain_search(result):
    units = clear_templates(TemplateKind.FLOAT, EMBEDDINGS)
    scores = np.delete(units, FIRSTS, axis=0) @ units[FIRSTS].T
    own = np.delete(LABELS, FIRSTS)[:, None] == LABELS[FIRSTS]
    ranks = (scores >= scores[own][:, None]).sum(axis=1)
    strangers = np.where(own, -1, scores).max(axis=1)
    threshold = np.sort(strangers)[-1 - len(strangers) // 10]
    found = result.as_json()["float"]
    assert found["rank1"] == np.mean(ranks == 1)
    assert found["cmc"] == [np.mean(ranks <= rank) for rank in range(1, 51)]
    assert found["fnir_at_fpir"]["1e-1"] == np.mean((ranks > 1) | (scores[own] <= threshold))


def test_fusion_is_the_fisher_projection_of_both_models_scores():
    (first, labels), (second, _) = people(60, 4), people(60, 4, dim=32, seed=1)
    found = evaluate(first, labels, name="a", fuse_with={"b": second}).separations
    pairs = [pair_scores(clear_templates(TemplateKind.FLOAT, x), labels) for x in (first, second)]
    expected = separation(*map(np.column_stack, zip(*pairs, strict=True)))
    assert found["fusion"].weights == pytest.approx(expected.weights, abs=1e-5)
    assert found["fusion"].beta == pytest.approx(expected.beta, abs=1e-5)
    assert found["fusion"].eer == pytest.approx(expected.eer, abs=1e-3)
    assert found["fusion"].eer < min(found["a"].eer, found["b"].eer)
    with pytest.raises(SingularCovariance):
        evaluate(first, labels, fuse_with={"copy": first})
    with pytest.raises(InvalidArgument, match="same photos"):
        evaluate(first, labels, fuse_with={"short": second[1:]})


def test_a_calibration_standardises_the_templates():
    embeddings, labels = people(40, 3, offset=2)
    calibration = calibrate(embeddings, labels, model="a").calibration
    templates = clear_templates(TemplateKind.INTEGER, embeddings, calibration.standardisation)
    found = evaluate(embeddings, labels, calibration=calibration).templates["integer"]
    assert_same_scores(found.verification, *pair_scores(templates, labels))
    with pytest.raises(WrongModel):
        evaluate(embeddings, labels, model="b", calibration=calibration)
    with pytest.raises(WrongDimension):
        evaluate(embeddings[:, :32], labels, calibration=calibration)


@pytest.mark.parametrize(
    ("subjects", "cause"),
    [
        (["ada"] * 60, "one subject only"),
        (range(60), "no mated pair"),
        (SMALL[1][1:], "59 labels for 60 embeddings"),
    ],
)
def test_unusable_labels_name_the_cause(subjects, cause):
    with pytest.raises(InvalidArgument, match=cause):
        evaluate(SMALL[0], subjects)


@pytest.mark.parametrize("measure", [evaluate, calibrate])
def test_a_bad_row_is_named(measure):
    embeddings = EMBEDDINGS.copy()
    embeddings[1100, 3] = np.nan
    with pytest.raises(InvalidArgument, match="embedding 1101 contains NaN"):
        measure(embeddings, LABELS)


def test_too_many_rows_are_refused():
    with pytest.raises(LimitExceeded, match="250,000"):
        evaluate(np.broadcast_to(SMALL[0][0], (250_001, 64)), range(250_001))


def test_one_mated_pair_gives_rates_and_a_note():
    found = evaluate(SMALL[0][1:4], ["ada", "ada", "bob"])
    assert found.as_json()["float"]["rank1"] == 1
    assert "singular" in found.notes[0]
    assert "singular" in render_html(found)


def test_a_further_section_reaches_json_and_report_as_text():
    hostile = "<img src=x onerror=alert(1)> $\\frac$"
    plot = Plot("more", hostile, Axis("x"), Axis("y"), [Line(hostile, [0, 1], [0, 1])])
    data = {"float": {"agreement": 1.0}, "more": 7}
    section = Section("More", hostile, [Table(hostile, [hostile], [[hostile]])], [plot], data)
    found = evaluate(*SMALL, model=hostile, name=hostile).with_section(section)
    assert found.as_json()["more"] == 7
    assert {"agreement", "eer", "rank1"} <= found.as_json()["float"].keys()
    page = render_html(found, hostile)
    assert "<h2>More</h2>" in page
    assert "<img src=x" not in page
    assert page.count("<img ") == page.count('src="data:image/svg+xml;base64,') == 5
