"""Plots of a run. They need the `report` extra."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from veilmatch_bench.timing.results import Measurement, Results


def _label(m: Measurement) -> str:
    return f"veilmatch {m.system.upper()}, scores {m.scores}" if m.breakdown else m.system


def search_plot(searches: Iterable[Measurement]) -> Figure:
    """Draws visible scores dashed, in the colour of the same scheme's hidden ones."""
    series, colours = defaultdict(list), dict[str, str]()
    for m in searches:
        series[_label(m)].append(m)
    figure = Figure(figsize=(9, 4.8), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="Templates", ylabel="Search (ms)")
    for label, points in series.items():
        colour = colours.setdefault(points[0].system, f"C{len(colours)}")
        style = "o-" if points[0].scores == "hidden" else "o--" if points[0].breakdown else "s:"
        sizes, times = [m.templates for m in points], [m.timing.median_ms for m in points]
        axes.plot(sizes, times, style, color=colour, label=label, markersize=4)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def verification_plot(results: Results) -> Figure:
    plan = results.plan
    own = [
        m
        for m in results.of("verification")
        if m.security == plan.security_levels[0] and m.encryption in (plan.encryption, None)
    ]
    bars = {_label(m): m.timing.median_ms for m in own} | {"Yardstick": results.yardstick.median_ms}
    figure = Figure(figsize=(8, 1 + 0.35 * len(bars)), layout="constrained")
    axes = figure.add_subplot(xlabel="Verification (ms)")
    colours = ["C0" if label.startswith("veilmatch") else "C7" for label in bars]
    axes.bar_label(axes.barh(list(bars), list(bars.values()), color=colours), fmt="%.1f", padding=3)
    axes.invert_yaxis()
    return figure


def write_plots(results: Results, folder: Path) -> None:
    if results.of("verification"):
        verification_plot(results).savefig(folder / "verification.png", dpi=130)
    if searches := results.of("search"):
        search_plot(searches).savefig(folder / "search.png", dpi=130)
