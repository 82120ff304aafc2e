"""One self-contained HTML page, and its plots as files. Importing this needs the `report` extra."""

import base64
import io
from importlib.resources import files
from pathlib import Path

import numpy as np
from scipy.special import ndtr, ndtri

from veilmatch_bench.accuracy.evaluation import Evaluation
from veilmatch_bench.accuracy.sections import Axis, Plot
from veilmatch_core.arrays import Floats
from veilmatch_core.errors import MissingExtra

try:
    import jinja2
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, NullLocator
except ImportError:
    raise MissingExtra.named("report", "A report with plots") from None

_PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's.
_DET_TICKS = np.array([1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95])
_EDGE = 1e-12


def render_html(result: Evaluation, source: str = "") -> str:
    """`source` names the data under the heading."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64_svg"] = lambda plot: base64.b64encode(render_svg(plot)).decode()
    page = environment.from_string((files(__package__) / "report.html").read_text("utf-8"))
    return page.render(result=result, sections=result.sections(), source=source)


def write_plots(result: Evaluation, folder: Path | str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for section in result.sections():
        for plot in section.plots:
            Path(folder, f"{plot.name}.svg").write_bytes(render_svg(plot))


def render_svg(plot: Plot) -> bytes:
    with matplotlib.rc_context(
        {
            "axes.edgecolor": "#9aa4b1",
            "axes.spines.right": False,
            "axes.spines.top": False,
            "font.size": 9,
            "svg.hashsalt": "veilmatch",
            "text.parse_math": False,
        }
    ):
        figure = Figure(figsize=(5.2, 3.9), layout="constrained")
        _draw(plot, figure.add_subplot())
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _draw(plot: Plot, axes: Axes) -> None:
    xs, ys = ([np.asarray(getattr(line, c), dtype=np.float64) for line in plot.lines] for c in "xy")
    for place, (line, x, y) in enumerate(zip(plot.lines, xs, ys, strict=True)):
        colour = _PALETTE[(place if line.colour is None else line.colour) % len(_PALETTE)]
        axes.plot(x, y, "--" if line.dashed else "-", color=colour, lw=1.1 if line.dashed else 1.7)
    all_x, all_y = np.concatenate(xs), np.concatenate(ys)
    shown = np.ones(len(all_x), dtype=np.bool_)
    if plot.x.scale == "deviate":
        shown = (all_x >= _DET_TICKS[0]) & (all_x <= 0.5)
    _scale(axes, "x", plot.x, all_x[shown])
    _scale(axes, "y", plot.y, all_y[shown])
    axes.set_title(plot.title, loc="left", fontweight="bold")
    axes.grid(color="#e6e9ee")
    legend = axes.legend(axes.lines, [line.label for line in plot.lines], edgecolor="none")
    legend.set_in_layout(False)


def _scale(axes: Axes, which: str, axis: Axis, values: Floats) -> None:
    ruler = axes.xaxis if which == "x" else axes.yaxis
    ruler.set_label_text(axis.label if axis.scale == "linear" else f"{axis.label} (%)")
    if axis.scale == "deviate":
        set_scale = axes.set_xscale if which == "x" else axes.set_yscale
        set_scale("function", functions=(lambda p: ndtri(np.clip(p, _EDGE, 1 - _EDGE)), ndtr))
        ticks = _ticks_around(values[values > 0])
        ruler.set_ticks(ticks)
        ruler.set_minor_locator(NullLocator())
        axes.set(**{f"{which}lim": (ticks[0], ticks[-1])})
    if axis.scale != "linear":
        ruler.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:g}"))


def _ticks_around(rates: Floats) -> Floats:
    """The stretch of a DET axis that holds these rates, and at least three ticks."""
    low, high = (rates.min(), rates.max()) if rates.size else (1e-3, 0.2)
    first = np.clip(np.searchsorted(_DET_TICKS, low, side="right") - 1, 0, len(_DET_TICKS) - 3)
    return _DET_TICKS[first : max(np.searchsorted(_DET_TICKS, high), first + 2) + 1]
