"""The experiments on one data set, and what they found."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from numpy.typing import ArrayLike

from veilmatch_bench.accuracy import experiments
from veilmatch_bench.accuracy.comparisons import (
    Pairing,
    compare,
    compare_fused,
    count_pairs,
    score_vectors,
)
from veilmatch_bench.accuracy.encodings import Templates, encode, encode_in_segments
from veilmatch_bench.accuracy.fisher import Population, Separation, SingularCovariance, separation
from veilmatch_bench.accuracy.identification import Identification, identify
from veilmatch_bench.accuracy.rates import Roc
from veilmatch_bench.accuracy.samples import Samples
from veilmatch_bench.accuracy.sections import Section, merged_data
from veilmatch_core.calibration import Calibration
from veilmatch_core.errors import InvalidArgument, WrongDimension, WrongModel
from veilmatch_core.templates import TemplateKind, as_rows

FORMAT_VERSION = 1
DEEP_MODEL = "deep model"
FUSION = "fusion"


@dataclass(frozen=True)
class Accuracy:
    verification: Roc
    identification: Identification


@dataclass(frozen=True)
class Evaluation:
    """`templates` has the keys float, integer, binary, integer_segments and binary_segments.

    It is empty where scores were evaluated. `separations` has one entry for each matcher.
    """

    facts: Mapping[str, str | int | None]
    templates: Mapping[str, Accuracy] = field(default_factory=dict)
    separations: Mapping[str, Separation] = field(default_factory=dict)
    notes: Sequence[str] = ()
    further: Sequence[Section] = ()

    def with_section(self, section: Section) -> Self:
        """Adds a section to the terminal's tables, the JSON and the report."""
        return replace(self, further=(*self.further, section))

    def with_matcher(self, name: str, mated: ArrayLike, non_mated: ArrayLike) -> Self:
        """Adds another matcher's scores, or vectors of scores, to the table of separations."""
        return replace(self, separations={**self.separations, name: separation(mated, non_mated)})

    def with_note(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    @property
    def rocs(self) -> dict[str, Roc]:
        """Verification by each kind of template, or without those by each matcher."""
        by_kind = {name: found.verification for name, found in self.templates.items()}
        return by_kind or {name: found.roc for name, found in self.separations.items()}

    def labelled_facts(self) -> list[tuple[str, str]]:
        return [
            (
                name.replace("non_", "non-").replace("_", " ").capitalize(),
                f"{value:,}" if isinstance(value, int) else value,
            )
            for name, value in self.facts.items()
            if value is not None
        ]

    def sections(self) -> list[Section]:
        sections = [experiments.verification(self.rocs)]
        if self.templates:
            searches = {name: found.identification for name, found in self.templates.items()}
            sections.append(experiments.identification(searches))
        if self.separations:
            sections.append(experiments.separability(self.separations))
        return [*sections, *self.further]

    def as_json(self) -> dict[str, Any]:
        found = merged_data(self.sections())
        return {"version": FORMAT_VERSION, **self.facts, **found, "notes": list(self.notes)}


def evaluate(
    embeddings: Any,
    subjects: Iterable[object],
    *,
    model: str | None = None,
    name: str = DEEP_MODEL,
    pairing: Pairing | str = Pairing.ALL,
    calibration: Calibration | None = None,
    fuse_with: Mapping[str, Any] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Evaluation:
    """Compares labelled embeddings in the clear, as each kind of template.

    With a `calibration`, integer and binary templates are those of a calibrated gallery.
    `fuse_with` holds other models' embeddings of the same photos, by name. `name` is what the
    table of separations calls this one.
    """
    samples = Samples.checked(embeddings, subjects)
    if pairing not in list(Pairing):
        raise InvalidArgument(f"the pairing is {' or '.join(Pairing)}, not {pairing!r}")
    pairing = Pairing(pairing)
    if not samples.mated_pairs:
        raise InvalidArgument(
            "no subject has two samples, so there is no mated pair to evaluate; add second photos, "
            "or run `veilmatch calibrate`, which needs only one of each person"
        )
    if calibration is not None:
        _require_fitting(calibration, samples.dim, model)
    standardisation = calibration.standardisation if calibration else None
    models = _models(name, samples, fuse_with or {})

    encoders = {
        kind.value: partial(encode, kind, samples, standardisation) for kind in TemplateKind
    } | {
        f"{kind}{experiments.SEGMENTS}": partial(encode_in_segments, kind, samples)
        for kind in (TemplateKind.INTEGER, TemplateKind.BINARY)
    }
    steps = len(encoders) + 1
    progress = progress or (lambda done, total: None)
    progress(0, steps)
    separations, notes = _separations(models, samples, pairing)
    accuracies: dict[str, Accuracy] = {}
    for done, (key, encoder) in enumerate(encoders.items(), 1):
        progress(done, steps)
        templates = encoder()
        accuracies[key] = Accuracy(
            compare(templates, samples, pairing), identify(templates, samples)
        )
    progress(steps, steps)

    mated, non_mated = count_pairs(samples, pairing)
    facts: dict[str, str | int | None] = {
        "model": model,
        "samples": len(samples),
        "subjects": samples.subjects,
        "dimension": samples.dim,
        "pairing": pairing.value,
        "mated_pairs": mated,
        "non_mated_pairs": non_mated,
    }
    if calibration:
        notes.append("Integer and binary templates are standardised by the calibration.")
    return Evaluation(facts, accuracies, separations, notes)


def evaluate_scores(mated: ArrayLike, non_mated: ArrayLike) -> Evaluation:
    """Judges any matcher by a score, or a vector of scores, for each comparison."""
    found = separation(mated, non_mated)
    facts = {"mated_pairs": found.roc.mated.total, "non_mated_pairs": found.roc.non_mated.total}
    return Evaluation(facts, separations={"scores": found})


def _require_fitting(calibration: Calibration, dim: int, model: str | None) -> None:
    if calibration.dim != dim:
        raise WrongDimension(f"the calibration is for {calibration.dim} values, not {dim}")
    if model and calibration.model and model != calibration.model:
        raise WrongModel(f"the calibration is for the model {calibration.model!r}, not {model!r}")


def _models(name: str, samples: Samples, others: Mapping[str, Any]) -> dict[str, Samples]:
    models = {name: samples}
    for other, embeddings in others.items():
        if other in (name, FUSION):
            raise InvalidArgument(f"the name {other!r} is taken; give each model its own")
        rows = as_rows(embeddings)
        if len(rows) != len(samples):
            raise InvalidArgument(
                f"{other} has {len(rows):,} embeddings and {name} has {len(samples):,}; "
                "fusion needs the same photos in the same order"
            )
        models[other] = Samples.checked(rows, samples.labels)
    return models


def _separations(
    models: Mapping[str, Samples], samples: Samples, pairing: Pairing
) -> tuple[dict[str, Separation], list[str]]:
    """Each model's cosine, and all of them fused. One model's singular scores are only noted."""

    def of(chosen: list[Templates]) -> Separation:
        population = Population(
            count_pairs(samples, pairing),
            lambda weights: compare_fused(chosen, weights.tolist(), samples, pairing),
        )
        return separation(*score_vectors(chosen, samples, pairing), population)

    floats = {name: encode(TemplateKind.FLOAT, rows) for name, rows in models.items()}
    separations, notes = {}, []
    for name, templates in floats.items():
        try:
            separations[name] = of([templates])
        except SingularCovariance as error:
            notes.append(f"No separability for {name}: {error}.")
    if len(floats) > 1:
        separations[FUSION] = of(list(floats.values()))
    return separations, notes
