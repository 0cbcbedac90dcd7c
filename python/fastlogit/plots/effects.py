"""Pictures of what a model says about its variables."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from ..effects import wording
from ..effects.predictors import columns_of_model
from ..results.result import FitResult
from ..util.errors import DataError
from .canvas import GUIDE, axes, caption, check_model, named, percent, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 100
_NO_RATIOS = ("baseline odds", "part of a curve", "contrast of levels")


def forest(results: Any, per: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Odds ratios with their intervals, on a log scale.

    `results` is a model, its table of odds ratios or some of that table's rows, or a dict of those
    by name. `per` and `options` go to each model's `odds_ratios`. The intercept, and the
    coefficients of curves and contrasts, are no odds ratios and are left out.
    """
    tables = {name: _ratios(result, per, options) for name, result in named(results).items()}
    labels = list(dict.fromkeys(label for table in tables.values() for label in table.index))
    if not 0 < len(labels) <= MOST_ROWS:
        raise DataError(
            f"there are {len(labels):,} odds ratios to draw, and the plot takes 1 to {MOST_ROWS}. "
            "Pass some rows of model.odds_ratios(), or at= for a variable in a curve."
        )
    height = 1.1 + len(labels) * (0.2 + 0.12 * len(tables))
    ax = axes(ax, "Odds ratio (log scale)", "", size=(7, height))
    every = np.concatenate([[1], *(table.to_numpy().ravel() for table in tables.values())])
    logs = np.log(every[(every > 1e-100) & (every < 1e100)])
    margin = 0.08 * (np.ptp(logs) or 1)
    limits = np.exp(logs.min() - margin), np.exp(logs.max() + margin)
    ax.set(xscale="log", xlim=limits, ylim=(len(labels) - 0.5, -0.5))
    ax.axvline(1, **GUIDE)
    for k, (name, table) in enumerate(tables.items()):
        y = np.array([labels.index(label) for label in table.index]) + _dodge(k, len(tables), 0.6)
        ratio, *ends = table.to_numpy().T
        (points,) = ax.plot(np.where(ratio > 0, ratio, np.nan), y, "o", ms=5, label=plain(name))
        colour = points.get_color()
        if ends:
            ax.hlines(y, *np.clip(ends, *limits), color=colour)
        for limit, marker, side in zip(limits, "<>", (-1, 1), strict=True):
            beyond = y[(side * (table.to_numpy() - limit) > 0).any(axis=1)]
            ax.plot(np.full(len(beyond), limit), beyond, marker, color=colour, clip_on=False)
    ax.set_yticks(range(len(labels)), [plain(label) for label in labels])
    _mark_ratios(ax, *limits)
    if None not in tables:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def effect(
    model: FitResult,
    variable: str,
    by: Any = None,
    at: Any = "average",
    data: Any = None,
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The probability along one variable, with its interval: `model.effect_curve` as a picture."""
    check_model(model)
    curve = model.effect_curve(variable, by, at, data, **options)
    groups = {None: curve}
    if curve.index.nlevels > 1:
        groups = {k: g.droplevel(0) for k, g in curve.groupby(level=0, sort=False)}  # type: ignore[misc]
    ax = axes(ax, variable, f"Probability of {wording.event_of(model)}", size=(6, 4))
    for k, (name, group) in enumerate(groups.items()):
        label = None if name is None else plain(wording.value(name))
        p, *rest = group.to_numpy().T
        if columns_of_model(model.plan)[variable].is_discrete:
            x = np.arange(len(p)) + _dodge(k, len(groups), 0.4)
            ax.errorbar(x, p, np.abs(rest[1:] - p) if rest else None, fmt="o", label=label)
            _mark_levels(ax, [plain(wording.value(level)) for level in group.index])
        else:
            (line,) = ax.plot(group.index, p, label=label)
            if rest:
                ax.fill_between(group.index, *rest[1:], color=line.get_color(), alpha=0.2, lw=0)
    percent(ax.yaxis)
    if None not in groups:
        ax.legend(title=plain(curve.index.names[0]))
    if len(model.plan.inputs) > curve.index.nlevels:
        others = {"average": "Averaged over the rows", "median": "Others at their medians"}
        caption(ax, others[at] if isinstance(at, str) else f"At {wording.setting(dict(at), 4)}")
    return ax


def _ratios(result: Any, per: Any, options: dict[str, Any]) -> Any:
    """The figures of the rows that are odds ratios, under labels that say what they compare."""
    if isinstance(result, FitResult):
        result = result.odds_ratios(per, **options)
    elif not {"odds_ratio", "comparison"} <= set(getattr(result, "columns", ())):
        raise DataError(f"this plot needs a model or its odds ratios, not {type(result).__name__}.")
    elif per is not None or options:
        raise DataError("a table's units and intervals are settled. Pass these to odds_ratios.")
    table = result[~result["comparison"].str.startswith(_NO_RATIOS)]
    labels = []
    for name, comparison in table["comparison"].items():
        # A level may hold " vs " itself.
        levels = (comparison[: match.start()] for match in re.finditer(" vs ", comparison))
        variable = min((name.removesuffix(level) for level in levels), key=len, default=name)
        labels.append(f"{variable}: {comparison}")
    return table.filter(["odds_ratio", "lower", "upper"]).set_axis(labels)


def _dodge(k: int, count: int, width: float) -> float:
    return (k - (count - 1) / 2) * width / count


def _mark_levels(ax: Axes, labels: list[str]) -> None:
    every = -(-len(labels) // 30)
    is_crowded = max(map(len, labels)) * len(labels) > 45
    style: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(0, len(labels), every), labels[::every], **style if is_crowded else {})
    ax.set_xlim(-0.5, len(labels) - 0.5)


def _mark_ratios(ax: Axes, low: float, high: float) -> None:
    """Ticks in plain decimals, about as dense however wide the range is."""
    from matplotlib import ticker

    decades = np.log10(high / low)
    locator: ticker.Locator = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
    if decades > 0.8:
        locator = ticker.LogLocator(subs=(1, 2, 5) if decades < 2.8 else (1,), numticks=7)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.xaxis.set_major_formatter(lambda value, _: wording.amount(value))
