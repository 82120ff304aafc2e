"""Fits a calibration, and checks the method on people whom the fit has not seen."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from veilmatch_bench.accuracy.calibration_result import (
    CalibrationResult,
    Group,
    Rates,
    Search,
    Thresholds,
)
from veilmatch_bench.accuracy.comparisons import compare
from veilmatch_bench.accuracy.encodings import encode
from veilmatch_bench.accuracy.fitting import Fit, fit
from veilmatch_bench.accuracy.identification import best_scores_as_strangers
from veilmatch_bench.accuracy.intervals import (
    clustered_rate,
    false_match_rate,
    false_non_match_rate,
)
from veilmatch_bench.accuracy.repeats import Repeats, find_repeats
from veilmatch_bench.accuracy.samples import Samples
from veilmatch_core.calibration import DEFAULT_FMR, DEFAULT_FPIR, Calibration, checked_rate
from veilmatch_core.errors import InvalidArgument, LimitExceeded
from veilmatch_core.names import checked_name
from veilmatch_core.templates import Standardisation, TemplateKind

MIN_SUBJECTS = 10
MAX_GROUPS = 100
SAMPLES_PER_SUBJECT = 10
GALLERY_SIZES = (10, 100, 1_000, 10_000, 100_000, 1_000_000)


def calibrate(
    embeddings: Any,
    subjects: Iterable[object],
    *,
    model: str | None = None,
    groups: Iterable[object] | None = None,
    trust_ids: bool = False,
    fmr: float = DEFAULT_FMR,
    fpir: float = DEFAULT_FPIR,
) -> CalibrationResult:
    """Fits thresholds on each person's first ten photos. One photo of each is enough.

    People who stand under several ids are found and counted once, and data in which that cannot be
    decided is refused. `trust_ids` says that every id is a different person, and skips the search.
    With `groups`, one for each row, the thresholds are those of the worst-served group. The
    calibration serves every rate: `fmr` and `fpir` choose what is checked and reported.
    """
    fmr, fpir = checked_rate(fmr, "fmr"), checked_rate(fpir, "fpir")
    subjects = [checked_name(subject) for subject in subjects]
    samples = Samples.checked(embeddings, subjects, groups)
    _require_enough(samples)
    encode(TemplateKind.INTEGER, samples)  # So that a bad row is named by its place in the input.
    samples = samples.where(samples.places < SAMPLES_PER_SUBJECT)
    ids = list(dict.fromkeys(subjects))
    repeats = Repeats(np.arange(len(ids))) if trust_ids else find_repeats(samples, ids)
    same_person: dict[int, list[str]] = {}
    for person, name in zip(repeats.people.tolist(), ids, strict=True):
        same_person.setdefault(person, []).append(name)
    samples = samples.merged(repeats.people)
    samples = samples.where(samples.places < SAMPLES_PER_SUBJECT)
    _require_enough(samples, " once the ids that show the same person are merged")
    whole = fit(samples, model, repeats.share)
    calibration = whole.calibration

    order = np.random.default_rng(0).permutation(samples.subjects)
    held_out = order[samples.labels] < samples.subjects // 2
    trial = fit(samples.where(~held_out), model, repeats.share).calibration
    unseen = samples.where(held_out)
    templates = {kind: _thresholds(kind, whole, trial, unseen, fmr, fpir) for kind in TemplateKind}
    impostors = whole.rocs[TemplateKind.FLOAT].non_mated
    unlikely = calibration.tails[TemplateKind.FLOAT].similarity_at(0.01 / impostors.total)
    return CalibrationResult(
        calibration,
        fmr,
        fpir,
        templates,
        outliers=impostors.count_reaching(unlikely),
        groups={name: _group(name, part, whole, fmr) for name, part in samples.by_group()},
        repeats=[names for names in same_person.values() if len(names) > 1],
    )


def _require_enough(samples: Samples, condition: str = "") -> None:
    if samples.subjects < MIN_SUBJECTS:
        raise InvalidArgument(
            f"the data is too small to calibrate: it holds {samples.subjects} subjects{condition}, "
            f"and {MIN_SUBJECTS} or more are needed; one photo of each is enough"
        )
    if samples.groups is not None and len(np.unique(samples.groups)) > MAX_GROUPS:
        raise LimitExceeded(f"there are more than {MAX_GROUPS} groups; is it the right column?")
    for name, part in samples.by_group():
        if part.subjects < MIN_SUBJECTS:
            raise InvalidArgument(
                f"the group {name!r} holds {part.subjects} subjects{condition}, and each needs "
                f"{MIN_SUBJECTS} or more; add people to it, or join it with another"
            )


def _group(name: str, part: Samples, whole: Fit, fmr: float) -> Group:
    def rates(kind: TemplateKind) -> Rates:
        templates = encode(kind, part, whole.calibration.standardisation)
        threshold = whole.calibration.threshold(kind, fmr)
        return Rates(
            whole.group_tails[name][kind].similarity_at(fmr),
            false_match_rate(templates, part, threshold),
            false_non_match_rate(templates, part, threshold),
        )

    return Group(part.subjects, {kind: rates(kind) for kind in TemplateKind})


def _thresholds(
    kind: TemplateKind, whole: Fit, trial: Calibration, unseen: Samples, fmr: float, fpir: float
) -> Thresholds:
    """Returns one kind's thresholds, and checks `trial`, which was fitted without `unseen`."""
    calibration, mated = whole.calibration, whole.rocs[kind].mated
    templates = encode(kind, unseen, trial.standardisation)

    def search(size: int) -> Search:
        threshold = calibration.search_threshold(kind, fpir, size)
        measured = None
        if size < unseen.subjects:
            best = best_scores_as_strangers(templates, unseen, size)
            hits = unseen.by_subject(best >= trial.search_threshold(kind, fpir, size))
            measured = clustered_rate(hits, unseen.sizes)
        extrapolated = fpir / size < whole.observed_rate
        missed = mated.share_below(threshold) if mated.total else None
        return Search(size, threshold, extrapolated, missed, measured)

    threshold = calibration.threshold(kind, fmr)
    return Thresholds(
        threshold,
        false_match_rate(templates, unseen, trial.threshold(kind, fmr)),
        false_non_match_rate(whole.templates[kind], whole.samples, threshold),
        [search(size) for size in GALLERY_SIZES],
    )


def impostor_similarity(
    kind: TemplateKind,
    embeddings: Any,
    subjects: Iterable[object],
    fmr: float,
    standardisation: Standardisation | None = None,
) -> float:
    """Returns the lowest threshold that at most `fmr` of this data's impostor pairs reach.

    Nothing is fitted: with fewer than 1 / fmr pairs it is just above the highest impostor score.
    """
    fmr = checked_rate(fmr, "fmr")
    samples = Samples.checked(embeddings, subjects)
    return compare(encode(kind, samples, standardisation), samples).non_mated.threshold_at(fmr)
