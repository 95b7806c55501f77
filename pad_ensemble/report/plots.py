"""The plots, each as the source of an SVG image.

No name from the user's data enters a plot: titles and legends are HTML, where any script wraps and stays text.
"""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from pad_ensemble.core.arrays import Flags, Floats, as_floats
from pad_ensemble.metrics import logit
from pad_ensemble.metrics.roc import tally_of
from pad_ensemble.report.contents import Measured, Model, Part
from pad_ensemble.report.pictures import data_uri
from pad_ensemble.workspace.records import Training

INK, FAINT = "#1c2430", "#c3cad4"
CLASS_COLOURS = {"live": "#0f7ba8", "attack": "#d9600e", "unlabelled": "#7a8494"}
# Okabe and Ito's colours, which stay apart for colour-blind readers.
CURVE_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "pad-ensemble",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "text.parse_math": False,
    "axes.edgecolor": FAINT,
    "axes.labelcolor": "#566070",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e9ecf1",
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in {"color": FAINT, "labelcolor": "#566070"}.items()},
}
FEWEST_BINS, MOST_BINS = 20, 60
# A curve keeps a point for each step of this many standard deviations along either axis of the DET plot.
CURVE_STEP = 0.02
DET_TICKS = np.array([1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8])

Curves = Mapping[Model, tuple[Floats, Floats]]


@contextmanager
def house_style() -> Iterator[None]:
    """Plots are drawn inside this. The user's own matplotlib settings neither apply nor change."""
    with matplotlib.style.context(["default", STYLE]):
        yield


def curve_colours(measured: Measured) -> dict[Model, str]:
    """The few curves that get a colour: the leader, then members before other fusions. The rest are faint."""
    others = [each for each in measured.ranked if each is not measured.leader]
    others.sort(key=lambda each: (each is not measured.best_on_val, each.kind != "member"))
    return {measured.leader: INK} | dict(zip(others, CURVE_COLOURS, strict=False))


def roc_and_det(measured: Measured) -> tuple[str, str]:
    curves = {model: error_curve(*model.readable(measured.part)) for model in measured.models}
    return _roc(measured, curves), _det(measured, curves)


def error_curve(scores: Floats, is_attack: Flags) -> tuple[Floats, Floats]:
    """APCER and BPCER at rising thresholds: under two thousand points, however many samples there are."""
    rates = np.array(tally_of(scores, is_attack)[1].error_rates)
    moves = np.diff(np.floor(_deviates(rates) / CURVE_STEP)).any(axis=0)
    apcer, bpcer = rates[:, np.append(moves, True) | np.insert(moves, 0, True)]
    return apcer, bpcer


def distribution(model: Model, part: Part, width: float = 4.8, height: float = 2.3) -> str:
    """Each class's scores. All the plots of one model share their axis, so that a shift between splits shows."""
    on_axis = logit if model.scale == "probability" else as_floats
    threshold = float(on_axis(model.threshold))
    ends = on_axis([np.nanquantile(scores, [0.001, 0.999]) for scores in model.scores.values()])
    low, high = min(ends.min(), threshold), max(ends.max(), threshold)
    room = 0.03 * (high - low) or 1
    bins = int(np.clip(2 * np.sqrt(len(part.samples)), FEWEST_BINS, MOST_BINS))
    edges = np.linspace(low - room, high + room, bins + 1)

    axes, scores = _axes(width, height, left=0.2), model.scores[part.name]
    for label, rows in part.classes.items():
        values = on_axis(scores[rows & ~np.isnan(scores)]).clip(low, high)
        shares = np.histogram(values, edges)[0] / max(len(values), 1)
        # The square root keeps the tails in sight, and the errors are in the tails.
        axes.stairs(np.sqrt(shares), edges, fill=True, color=CLASS_COLOURS[label], alpha=0.55)
    axes.axvline(threshold, color=INK, linewidth=1, linestyle="--")
    if model.scale == "probability":
        _probability_ticks(axes, edges[0], edges[-1])
    axes.set(xlim=edges[[0, -1]], yticks=[], xlabel="p_attack" if model.scale == "probability" else "raw score")
    axes.spines["left"].set_visible(False)
    return _source(axes)


def training_curves(training: Training) -> str:
    """A fold's copy has only its loss, since it never looks at what it holds out."""
    steps, losses, eers = (
        [point[key] for point in training.history if key in point] for key in ("step", "loss", "eer")
    )
    axes = _axes(3.6, 1.7, left=0.5, right=0.55)
    curves = [(axes, losses, INK)]
    if eers:
        curves.append((axes.twinx(), eers, CURVE_COLOURS[2]))
        curves[-1][0].yaxis.set_major_formatter(_percent_tick)
    for each, values, colour in curves:
        each.plot(steps, values, color=colour, linewidth=1.4, marker="o" if len(steps) < 30 else "", markersize=3)
        each.tick_params(axis="y", labelcolor=colour)
        each.yaxis.set_major_locator(MaxNLocator(3))
        each.set_ylim(min(0, *values), 1.12 * max(0, *values) or 0.01)
    axes.axvline(training.best_step, color=FAINT, linewidth=5, alpha=0.6, zorder=0)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set(xlabel="step", xlim=(0, 1.04 * max(steps)))
    return _source(axes)


def _roc(measured: Measured, curves: Curves) -> str:
    metric, split = measured.metric, measured.part.selection
    if metric.positive == "attack":
        negative, count = "live", split.live
        points = {model: (bpcer[::-1], 1 - apcer[::-1]) for model, (apcer, bpcer) in curves.items()}
    else:
        negative, count = "attack", split.attack
        points = {model: (apcer, 1 - bpcer) for model, (apcer, bpcer) in curves.items()}
    least = min(1 / count, metric.fpr if metric.name == "tpr" else 1, 0.1) / 1.5
    decades = 10.0 ** np.arange(np.ceil(np.log10(least)), 1)
    # Good curves hug the top, so the axis spans only what the coloured ones miss where the metric is read.
    missed = max(1 - np.interp(max(metric.fpr, 1 / count), *points[model]) for model in curve_colours(measured))
    span = float(np.clip(1.6 * missed, 0.005, 1))

    axes = _curve_axes(measured, {model: (fpr.clip(min=least / 10), tpr) for model, (fpr, tpr) in points.items()})
    if metric.name == "tpr":
        axes.axvline(metric.fpr, color=INK, linewidth=0.8, linestyle="--")
    axes.set(xscale="log", xlim=(least, 1), ylim=(1 - span, 1 + 0.02 * span))
    axes.set(xlabel=f"FPR: {negative} samples called {metric.positive}", ylabel=f"TPR: {metric.positive} samples found")
    axes.set_xticks(decades, [np.format_float_positional(rate, 8, trim="-") for rate in decades])
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(_percent_tick)
    return _source(axes)


def _det(measured: Measured, curves: Curves) -> str:
    split = measured.part.selection
    axes = _curve_axes(measured, {model: (_deviates(x), _deviates(y)) for model, (x, y) in curves.items()})
    worst_eer = max(model.figures.eer for model in curve_colours(measured))
    limits = _deviates(np.array([min(0.7 / max(split.live, split.attack), 0.01), np.clip(4 * worst_eer, 0.25, 0.9)]))
    axes.plot(limits, limits, color=INK, linewidth=0.8, linestyle="--")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_deviates(DET_TICKS), [_percent_tick(rate) for rate in DET_TICKS])
    axes.set(xlim=limits, ylim=limits, xlabel="APCER: attacks let in", ylabel="BPCER: live faces turned away")
    return _source(axes)


def _curve_axes(measured: Measured, points: Curves) -> Axes:
    axes, colours = _axes(4.8, 3.4, left=0.78), curve_colours(measured)
    axes.grid()
    for model, (across, up) in points.items():
        prominence = 2 if model is measured.leader else 1 if model in colours else 0
        width = (0.7, 1.2, 2.2)[prominence]
        axes.plot(across, up, color=colours.get(model, FAINT), linewidth=width, zorder=2 + prominence)
    return axes


def _probability_ticks(axes: Axes, low: float, high: float) -> None:
    """The finest set of round probabilities that leaves room for its labels."""
    choices: Sequence[Sequence[float]] = (
        [0.4, 0.3, 0.2, 0.1],
        [0.25, 0.1, 0.01],
        [0.1, 0.01, 1e-3],
        [0.01, 1e-4],
        [1e-3, 1e-6],
    )
    for tails in choices:
        ticks = [tick for tick in (*tails, 0.5, *(1 - tail for tail in tails)) if low <= logit(tick) <= high]
        if len(ticks) < 2:
            ticks = (1 / (1 + np.exp(-np.linspace(low, high, 5)[1::2]))).tolist()
        if np.diff(np.sort(logit(ticks))).min() > (high - low) / 8:
            break
    axes.set_xticks(logit(ticks), [np.format_float_positional(tick, 6, trim="-") for tick in ticks])


def _deviates(rates: Floats) -> Floats:
    return ndtri(rates.clip(1e-9, 1 - 1e-9))


def _percent_tick(rate: float, _place: float = 0) -> str:
    return f"{100 * rate:g}%"


def _axes(width: float, height: float, left: float, right: float = 0.2) -> Axes:
    """Sizes are in inches. Fixed margins spare a layout pass, which would double the time of each plot."""
    bottom, top = 0.48, 0.08
    box = (left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height)
    return Figure(figsize=(width, height)).add_axes(box)


def _source(axes: Axes) -> str:
    figure, drawing = axes.get_figure(root=True), io.StringIO()
    assert figure is not None
    figure.savefig(
        drawing, format="svg", transparent=True, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
    )
    # A tenth of a point is finer than a screen shows, and the digits past it are half of the file.
    svg = re.sub(r'(?<= d=")[^"]+', lambda path: re.sub(r"(\.\d)\d+", r"\1", path[0]), drawing.getvalue())
    return data_uri("image/svg+xml", svg.encode())
