"""The curves that judge scores. Each takes a result, an evaluation, or a dict of those by name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..metrics.calibration import Calibration
from ..metrics.decision import DecisionCurve
from ..metrics.gains import Gains, PrecisionRecall
from ..metrics.roc import Roc
from ..util.errors import DataError
from ..validation.evaluation import Evaluation
from ..validation.multiclass import MulticlassEvaluation
from .canvas import EVENT, GUIDE, OTHER, SQUARE, axes, entry, named, percent, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Result = TypeVar("Result")
OneOrMore: TypeAlias = Result | Mapping[Any, Result]
Scored: TypeAlias = Roc | PrecisionRecall | Gains | Evaluation

_STEPS = 1000
_UNIT = (-0.02, 1.02)


def roc(results: OneOrMore[Scored] | MulticlassEvaluation, *, ax: Axes | None = None) -> Axes:
    """Draw ROC curves, with their areas. Several classes get one each, against the rest.

    Args:
        results: What `fl.roc` or `model.evaluate` gave. Or a dict of those by name.
        ax: The matplotlib Axes to draw on. By default those of a new figure.

    Returns:
        The Axes.

    Examples:
        >>> fl.plots.roc(fl.roc([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8])).get_ylabel()
        'Sensitivity'
    """
    curves = _curves(results)
    ax = axes(ax, "1 − specificity", "Sensitivity", size=SQUARE)
    ax.plot([0, 1], [0, 1], **GUIDE)
    for name, curve in curves.items():
        points = _visible(curve)
        ax.plot(curve.fpr[points], curve.tpr[points], label=entry(name, f"AUC {curve.auc:.3f}"))
    ax.set(xlim=_UNIT, ylim=_UNIT, aspect="equal")
    ax.legend(loc="lower right")
    return ax


def precision_recall(
    results: OneOrMore[Scored] | MulticlassEvaluation, *, ax: Axes | None = None
) -> Axes:
    """Draw precision against recall, with the average precision and the prevalence.

    Args:
        results: What `fl.roc` or `model.evaluate` gave. Or a dict of those by name.
        ax: The matplotlib Axes to draw on. By default those of a new figure.

    Returns:
        The Axes.

    Examples:
        >>> fl.plots.precision_recall(fl.roc([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8])).get_ylabel()
        'Precision'
    """
    curves = _curves(results)
    ax = axes(ax, "Recall", "Precision", size=SQUARE)
    for name, curve in curves.items():
        found, points = PrecisionRecall(curve), _visible(curve)[1:] - 1
        recall, precision = found.recall[points], found.precision[points]
        label = entry(name, f"average precision {found.average_precision:.3f}")
        ax.step(np.r_[0, recall], np.r_[precision[0], precision], where="pre", label=label)
        ax.axhline(found.prevalence, **GUIDE)
    ax.set(xlim=_UNIT, ylim=_UNIT, aspect="equal")
    ax.legend()
    return ax


def gains(results: OneOrMore[Scored] | MulticlassEvaluation, *, ax: Axes | None = None) -> Axes:
    """Draw the share of positives that is found against the share of rows that is taken.

    Args:
        results: What `fl.gains` or `model.evaluate` gave. Or a dict of those by name.
        ax: The matplotlib Axes to draw on. By default those of a new figure.

    Returns:
        The Axes.

    Examples:
        >>> fl.plots.gains(fl.gains([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8])).get_ylabel()
        'Positives found'
    """
    curves = _curves(results)
    ax = axes(ax, "Rows taken, highest scores first", "Positives found", size=SQUARE)
    ax.plot([0, 1], [0, 1], **GUIDE)
    for name, curve in curves.items():
        share, gain = _gains(curve)
        ax.plot(share, gain, label=entry(name, f"top 10% finds {np.interp(0.1, share, gain):.0%}"))
        prevalence = curve.tp[-1] / (curve.tp[-1] + curve.fp[-1])
        ax.plot([0, prevalence, 1], [0, 1, 1], ":", color=GUIDE["color"], linewidth=1, zorder=1)
    ax.set(xlim=_UNIT, ylim=_UNIT, aspect="equal")
    percent(ax.xaxis, ax.yaxis)
    ax.legend(loc="lower right")
    return ax


def lift(results: OneOrMore[Scored] | MulticlassEvaluation, *, ax: Axes | None = None) -> Axes:
    """Draw how many times commoner positives are in the rows that are taken than in all.

    Args:
        results: What `fl.gains` or `model.evaluate` gave. Or a dict of those by name.
        ax: The matplotlib Axes to draw on. By default those of a new figure.

    Returns:
        The Axes.

    Examples:
        >>> fl.plots.lift(fl.gains([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8])).get_ylabel()
        'Cumulative lift'
    """
    curves = _curves(results)
    ax = axes(ax, "Rows taken, highest scores first", "Cumulative lift")
    ax.axhline(1, **GUIDE)
    shares = np.arange(1, 201) / 200
    for name, curve in curves.items():
        lifts = np.interp(shares, *_gains(curve)) / shares
        ax.plot(shares, lifts, label=entry(name, f"{np.interp(0.1, shares, lifts):.2f} at 10%"))
    ax.set_ylim(0, max(ax.get_ylim()[1], 1.05 * ax.dataLim.ymax))
    percent(ax.xaxis)
    ax.legend(loc="upper right")
    return ax


def ks(result: Scored, *, ax: Axes | None = None) -> Axes:
    """Draw the distribution of the score in each class, and the widest gap between them.

    Args:
        result: What `fl.roc` or `model.evaluate` gave.
        ax: The matplotlib Axes to draw on. By default those of a new figure.

    Returns:
        The Axes.

    Examples:
        >>> fl.plots.ks(fl.roc([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8])).get_ylabel()
        'Share of the class below the score'
    """
    curve = _curve(result)
    ax = axes(ax, "Score", "Share of the class below the score")
    widest = int(np.abs(curve.tpr - curve.fpr).argmax()) or 1
    points = np.union1d(_visible(curve)[1:], widest)
    scores = curve.thresholds[np.r_[1, points]]
    for rate, label, colour in (
        (curve.fpr, curve.classes.negative, OTHER),
        (curve.tpr, curve.classes.positive, EVENT),
    ):
        ax.step(
            scores,
            1 - np.r_[0, rate[points]],
            where="post",
            color=colour,
            label=plain(f"Actual {label}"),
        )
    at, ends = curve.thresholds[widest], [1 - curve.tpr[widest], 1 - curve.fpr[widest]]
    ax.plot([at, at], ends, "k_-", label=f"KS {curve.ks:.3f} at {at:.3g}")
    percent(ax.yaxis)
    ax.legend(loc="lower right")
    return ax


def calibration(results: OneOrMore[Calibration | Evaluation], *, ax: Axes | None = None) -> Axes:
    """Draw observed rates against predicted probabilities, smoothed and in bins, with 95% limits.

    Args:
        results: What `fl.calibration` or `model.evaluate` gave. Or a dict of those by name.
        ax: The matplotlib Axes to draw on. By default those of a new figure.

    Returns:
        The Axes.

    Examples:
        >>> result = fl.calibration([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8])
        >>> fl.plots.calibration(result).get_ylabel()
        'Observed rate'
    """
    found = {
        name: result.calibration if isinstance(result, Evaluation) else result
        for name, result in named(results).items()
    }
    if not all(isinstance(result, Calibration) for result in found.values()):
        raise DataError("this plot needs the result of fl.calibration or of model.evaluate.")
    ax = axes(ax, "Predicted probability", "Observed rate", size=SQUARE)
    colours = []
    for name, result in found.items():
        predicted, observed, lower, upper = result.curve.to_numpy().T[1:]
        label = entry(name, f"slope {result.slope:.2f}, intercept {result.intercept:z.2f}")
        errors = np.array([observed - lower, upper - observed])
        bins = ax.errorbar(
            predicted, observed, errors, fmt="o", markersize=4, elinewidth=1, label=label
        )
        colours.append(bins.lines[0].get_color())
    # Rare events would be lost in a corner of the unit square.
    top = min(1.1 * max(ax.dataLim.xmax, ax.dataLim.ymax), 1)
    for result, colour in zip(found.values(), colours, strict=True):
        predicted, observed, lower, upper = result.smooth.to_numpy().T
        ax.plot(predicted, observed, color=colour)
        ax.fill_between(predicted, lower, upper, color=colour, alpha=0.15, linewidth=0)
    ax.axline((0, 0), (top, top), **GUIDE)
    limits = (-0.02 * top, 1.02 * top)
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    percent(ax.xaxis, ax.yaxis)
    ax.legend(loc="upper left")
    return ax


def decision_curve(
    results: OneOrMore[DecisionCurve | Evaluation], *, ax: Axes | None = None
) -> Axes:
    """Draw the net benefit at each threshold, beside those of treating all and none.

    Args:
        results: What `fl.decision_curve` or `model.evaluate` gave. Or a dict of those by name.
        ax: The matplotlib Axes to draw on. By default those of a new figure.

    Returns:
        The Axes.

    Examples:
        >>> curve = fl.decision_curve([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8])
        >>> fl.plots.decision_curve(curve).get_ylabel()
        'Net benefit'
    """
    found = {name: getattr(own, "decision_curve", own) for name, own in named(results).items()}
    if not all(isinstance(curve, DecisionCurve) for curve in found.values()):
        raise DataError("this plot needs the result of fl.decision_curve or of model.evaluate.")
    ax = axes(ax, "Threshold probability", "Net benefit")
    for name, curve in found.items():
        table = curve.table.sort_index()
        ax.plot(table["net_benefit"], label="Model" if name is None else plain(name))
    ax.plot(table["treat_all"], label="Treat all", **GUIDE)
    ax.axhline(0, label="Treat none", color="0.2", linewidth=1, zorder=1)
    # A net benefit far below 0 only says that treating nobody is better.
    top = max(ax.dataLim.ymax, 1e-3)
    ax.set_ylim(-0.2 * top, 1.1 * top)
    percent(ax.xaxis)
    ax.legend(loc="upper right")
    return ax


def _curves(results: Any) -> dict[Any, Roc]:
    if isinstance(results, MulticlassEvaluation):
        areas = results.by_class["auc"].dropna()
        return {label: results.against_rest(label).roc for label in areas.index}
    return {name: _curve(result) for name, result in named(results).items()}


def _curve(result: Any) -> Roc:
    if isinstance(result, MulticlassEvaluation):
        raise DataError("this plot is of one class against the rest. Pass against_rest(label).")
    curve = getattr(result, "roc", result)
    if not isinstance(curve, Roc):
        raise DataError(
            f"this plot needs the result of fl.roc or model.evaluate, not {type(result).__name__}."
        )
    return curve


def _visible(curve: Roc) -> NDArray[np.intp]:
    """The points that keep the curve's shape to a thousandth, with both ends of every jump."""
    levels = np.linspace(0, 1, _STEPS + 1)
    ends = np.r_[np.searchsorted(curve.tpr, levels), np.searchsorted(curve.fpr, levels)]
    return np.unique(np.r_[ends, ends - 1, len(curve.tpr) - 1].clip(min=0))


def _gains(curve: Roc) -> tuple[Any, Any]:
    points = _visible(curve)
    taken = curve.tp[points] + curve.fp[points]
    return taken / taken[-1], curve.tpr[points]
