"""Fits a calibration, and checks the method on people whom the fit has not seen."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from veilmatch_bench.accuracy.comparisons import compare
from veilmatch_bench.accuracy.encodings import encode
from veilmatch_bench.accuracy.fitting import Fit, fit, observed_rate
from veilmatch_bench.accuracy.identification import best_scores_as_strangers
from veilmatch_bench.accuracy.intervals import (
    Estimate,
    clustered_rate,
    false_match_rate,
    false_non_match_rate,
)
from veilmatch_bench.accuracy.samples import Samples
from veilmatch_bench.accuracy.sections import Table, percent, scientific
from veilmatch_core.calibration import DEFAULT_FMR, DEFAULT_FPIR, Calibration, checked_rate
from veilmatch_core.errors import InvalidArgument
from veilmatch_core.templates import Standardisation, TemplateKind

FORMAT_VERSION = 1
MIN_SUBJECTS = 10
SAMPLES_PER_SUBJECT = 10
GALLERY_SIZES = (10, 100, 1_000, 10_000, 100_000, 1_000_000)
_ERRORS_TO_CONFIRM = 30  # Doddington's rule: 30 errors put a rate within 30%, at 90% confidence.


@dataclass(frozen=True)
class Search:
    """`fnir` is the share of mated pairs under the threshold. `fpir` is from the check."""

    gallery_size: int
    threshold: float
    extrapolated: bool
    fnir: float | None
    fpir: Estimate | None


@dataclass(frozen=True)
class Thresholds:
    """One kind of template's thresholds. `fmr` is from the check, `fnmr` from all pairs."""

    threshold: float
    fmr: Estimate
    fnmr: Estimate | None
    searches: Sequence[Search]


@dataclass(frozen=True)
class CalibrationResult:
    """`calibration` is fitted on all subjects; the check fits on one half and tests the other."""

    calibration: Calibration
    fmr: float
    fpir: float
    templates: Mapping[TemplateKind, Thresholds]
    outliers: int  # Non-mated pairs far above the fitted tail.

    @property
    def subjects_needed(self) -> int:
        """So many that the half held out has 30 / fmr pairs of subjects."""
        return 2 * math.ceil((1 + math.sqrt(1 + 8 * _ERRORS_TO_CONFIRM / self.fmr)) / 2)

    @property
    def confirmed(self) -> bool:
        return self.calibration.subjects >= self.subjects_needed and not self._exceeded

    @property
    def _exceeded(self) -> list[TemplateKind]:
        return [kind for kind, found in self.templates.items() if found.fmr.low > self.fmr]

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if self.calibration.subjects < self.subjects_needed:
            warnings.append(
                f"The data is too small to confirm FMR {scientific(self.fmr)}: that takes "
                f"{self.subjects_needed:,} people, and there are {self.calibration.subjects:,}. "
                "The thresholds lean to the strict side, so more people will usually lower them."
            )
        if self._exceeded:
            warnings.append(
                f"The check's FMR was above {scientific(self.fmr)} for "
                f"{', '.join(self._exceeded)} templates. Check the labels, add people, "
                "or give the gallery a lower fmr."
            )
        if self.outliers:
            warnings.append(
                f"In {self.outliers:,} of the impostor comparisons, the two photos are far more "
                "alike than the fitted tail allows. Look for twins, or one person under two ids: "
                "the thresholds do not keep such pairs apart."
            )
        if self.templates[TemplateKind.FLOAT].searches[0].fnir is None:
            warnings.append(
                "Nobody has two photos, so how many genuine users would be missed is not known."
            )
        return warnings

    def as_json(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "model": self.calibration.model,
            "subjects": self.calibration.subjects,
            "fmr": self.fmr,
            "fpir": self.fpir,
            "confirmed": self.confirmed,
            "subjects_needed": self.subjects_needed,
            **{kind.value: asdict(found) for kind, found in self.templates.items()},
            "warnings": self.warnings,
        }

    def tables(self) -> list[Table]:
        verification = Table(
            f"Verification at FMR {scientific(self.fmr)}",
            ["", "Threshold", "Held-out FMR (95% interval)", "Genuine missed (95% interval)"],
            [
                [kind, f"{found.threshold:.3f}", _interval(found.fmr), _interval(found.fnmr)]
                for kind, found in self.templates.items()
            ],
        )
        search = Table(
            f"Search at FPIR {scientific(self.fpir)}",
            ["", "Gallery", "Threshold", "Basis", "Genuine missed", "Held-out FPIR (95% interval)"],
            [
                [
                    "" if place else kind,
                    f"{search.gallery_size:,}",
                    f"{search.threshold:.3f}",
                    "extrapolated" if search.extrapolated else "observed",
                    percent(search.fnir),
                    _interval(search.fpir),
                ]
                for kind, found in self.templates.items()
                for place, search in enumerate(found.searches)
            ],
        )
        return [verification, search]


def _interval(found: Estimate | None) -> str:
    if found is None:
        return "-"
    show = scientific if found.rate < 0.005 else percent
    return f"{show(found.rate)} ({show(found.low)} to {show(found.high)})"


def calibrate(
    embeddings: Any,
    subjects: Iterable[object],
    *,
    model: str | None = None,
    fmr: float = DEFAULT_FMR,
    fpir: float = DEFAULT_FPIR,
) -> CalibrationResult:
    """One photo of each person is enough, and the first ten are used.

    The calibration serves every rate: `fmr` and `fpir` choose what is checked and reported.
    """
    fmr, fpir = checked_rate(fmr, "fmr"), checked_rate(fpir, "fpir")
    samples = Samples.checked(embeddings, subjects)
    if samples.subjects < MIN_SUBJECTS:
        raise InvalidArgument(
            f"the data is too small to calibrate: it holds {samples.subjects} subjects, "
            f"and {MIN_SUBJECTS} or more are needed; one photo of each is enough"
        )
    encode(TemplateKind.INTEGER, samples)  # So that a bad row is named by its place in the input.
    samples = samples.where(samples.places < SAMPLES_PER_SUBJECT)
    whole = fit(samples, model)
    calibration = whole.calibration

    order = np.random.default_rng(0).permutation(samples.subjects)
    held_out = order[samples.labels] < samples.subjects // 2
    trial = fit(samples.where(~held_out), model).calibration
    unseen = samples.where(held_out)
    templates = {kind: _thresholds(kind, whole, trial, unseen, fmr, fpir) for kind in TemplateKind}
    impostors = whole.rocs[TemplateKind.FLOAT].non_mated
    unlikely = calibration.tails[TemplateKind.FLOAT].similarity_at(0.01 / impostors.total)
    return CalibrationResult(calibration, fmr, fpir, templates, impostors.count_reaching(unlikely))


def _thresholds(
    kind: TemplateKind, whole: Fit, trial: Calibration, unseen: Samples, fmr: float, fpir: float
) -> Thresholds:
    """`trial` was fitted without the subjects of `unseen`."""
    calibration, mated = whole.calibration, whole.rocs[kind].mated
    templates = encode(kind, unseen, trial.standardisation)

    def search(size: int) -> Search:
        threshold = calibration.search_threshold(kind, fpir, size)
        measured = None
        if size < unseen.subjects:
            best = best_scores_as_strangers(templates, unseen, size)
            hits = unseen.by_subject(best >= trial.search_threshold(kind, fpir, size))
            measured = clustered_rate(hits, unseen.sizes)
        extrapolated = fpir / size < observed_rate(calibration.subjects)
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
    """The lowest threshold that at most `fmr` of this data's impostor pairs reach.

    Nothing is fitted: with fewer than 1 / fmr pairs it is just above the highest impostor score.
    """
    fmr = checked_rate(fmr, "fmr")
    samples = Samples.checked(embeddings, subjects)
    return compare(encode(kind, samples, standardisation), samples).non_mated.threshold_at(fmr)
