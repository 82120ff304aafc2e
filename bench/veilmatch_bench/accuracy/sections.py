"""A part of a result, in a form that the terminal, JSON and the HTML report can all show."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Axis:
    """`percent` and `deviate` show fractions as percentages, the latter on the scale of a DET."""

    label: str
    scale: Literal["linear", "percent", "deviate"] = "linear"


@dataclass(frozen=True)
class Line:
    label: str
    x: ArrayLike
    y: ArrayLike
    dashed: bool = False
    colour: int | None = None  # A place in the palette; by default the line's own place.


@dataclass(frozen=True)
class Plot:
    name: str  # The stem of its file.
    title: str
    x: Axis
    y: Axis
    lines: Sequence[Line]


@dataclass(frozen=True)
class Section:
    """`text` and `plots` go into the report, and `data` into the top level of the JSON."""

    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    plots: Sequence[Plot] = ()
    data: Mapping[str, Any] = field(default_factory=dict)


def merged_data(sections: Iterable[Section]) -> dict[str, Any]:
    """Joins the sections' data, one level deep, so that each can add to a kind of template."""
    merged: dict[str, Any] = {}
    for section in sections:
        for key, value in section.data.items():
            merged[key] = {**merged[key], **value} if key in merged else value
    return merged


def percent(rate: float | None) -> str:
    if rate is None:
        return "-"
    return f"{rate:.4%}" if 0 < rate < 1e-4 else f"{rate:.2%}"


def scientific(rate: float) -> str:
    """As 1e-4 or 2.5e-3."""
    mantissa, exponent = f"{rate:.1e}".split("e")
    return f"{mantissa.removesuffix('.0')}e{int(exponent)}" if rate else "0"
