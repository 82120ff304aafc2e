"""What `calibrate` found, and how it is shown: as tables, warnings and JSON."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from veilmatch_bench.accuracy.intervals import Estimate
from veilmatch_bench.accuracy.sections import Table, percent, scientific
from veilmatch_core.calibration import DEFAULT_FMR, HIGHEST_RATE, Calibration
from veilmatch_core.templates import TemplateKind

FORMAT_VERSION = 1
_REPEATS_SHOWN = 3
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
class Rates:
    """A threshold for verification, with a measured FMR and FNMR."""

    threshold: float
    fmr: Estimate
    fnmr: Estimate | None


@dataclass(frozen=True)
class Thresholds(Rates):
    """One kind of template's thresholds. `fmr` is from the check, `fnmr` from all pairs."""

    searches: Sequence[Search]


@dataclass(frozen=True)
class Group:
    """One group's figures, from the comparisons among its own subjects.

    A threshold is the one that the group alone would need. Rates are at the one that all are given.
    """

    subjects: int
    templates: Mapping[TemplateKind, Rates]


@dataclass(frozen=True)
class CalibrationResult:
    """`calibration` is fitted on all subjects; the check fits on one half and tests the other."""

    calibration: Calibration
    fmr: float
    fpir: float
    templates: Mapping[TemplateKind, Thresholds]
    outliers: int  # Non-mated pairs far above the fitted tail.
    groups: Mapping[str, Group]
    repeats: Sequence[Sequence[str]]  # The ids of each person who was found under several.

    @property
    def subjects_needed(self) -> int:
        """Returns how many people it takes for the half held out to have 30 / fmr pairs."""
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
        if self.groups:
            name, smallest = min(self.groups.items(), key=lambda item: item[1].subjects)
            if smallest.subjects < self.subjects_needed // 2:
                warnings.append(
                    f"The group {name!r} has {smallest.subjects:,} people, and measuring this FMR "
                    f"in a group takes {self.subjects_needed // 2:,}. A small group gets a strict "
                    "threshold, which then applies to everybody."
                )
        if self.repeats:
            examples = "; ".join(
                " and ".join(map(repr, ids[:2])) for ids in self.repeats[:_REPEATS_SHOWN]
            )
            warnings.append(
                f"{sum(map(len, self.repeats)):,} ids seem to stand for repeated people, such as "
                f"{examples}. The fit counted each person once, and --json lists them. If they "
                "are different people, such as twins, give --trust-ids."
            )
        median = self.calibration.threshold(TemplateKind.FLOAT, HIGHEST_RATE)
        if 1 - self.calibration.threshold(TemplateKind.FLOAT, DEFAULT_FMR) < (1 - median) / 10:
            warnings.append(
                "The thresholds are so high that hardly anybody will match. Check that no person "
                "stands under several ids, and add people."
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
            "groups": {
                name: {"subjects": group.subjects}
                | {kind.value: asdict(rates) for kind, rates in group.templates.items()}
                for name, group in self.groups.items()
            },
            "repeats": self.repeats,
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
        return [verification, *([self._group_table()] if self.groups else []), search]

    def _group_table(self) -> Table:
        return Table(
            "Within each group, at the threshold above",
            ["", "Group", "People", "Needs", "FMR (95% interval)", "Genuine missed (95% interval)"],
            [
                [
                    "" if place else kind,
                    name,
                    f"{group.subjects:,}",
                    f"{group.templates[kind].threshold:.3f}",
                    _interval(group.templates[kind].fmr),
                    _interval(group.templates[kind].fnmr),
                ]
                for kind in self.templates
                for place, (name, group) in enumerate(self.groups.items())
            ],
        )


def _interval(found: Estimate | None) -> str:
    if found is None:
        return "-"
    show = scientific if found.rate < 0.005 else percent
    return f"{show(found.rate)} ({show(found.low)} to {show(found.high)})"
