"""``bins()``: intervals or groups of levels that are chosen to fit the response."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..data.selection import Rows
from ..plan.expr import Expr, bin_of, call
from ..plan.levels import label_of
from ..util.errors import UnsupportedError
from ..util.typing import Floats
from . import limits
from .arguments import Call, Function
from .counts import CountedLevel, Counts, class_counts, commonest, counted_levels, with_levels
from .missing import add_missing, check_fills_nothing
from .statistics import Quantiles, Statistic
from .values import Column, Constant, Value

# The search is over the cells between this many quantiles.
_CELLS = 100
_GRID = tuple(np.linspace(0, 1, _CELLS + 1)[1:].tolist())
# The event rate of a level with fewer rows is too noisy to place it by, so such levels are pooled.
_FEWEST_ROWS = 20
_NAMED_LEVELS = 6
_DIRECTIONS = {"increasing": (True, False), "decreasing": (False, True)}


class Rules(NamedTuple):
    """What the bins of one variable must satisfy."""

    most_bins: int
    least_share: float
    directions: tuple[bool, bool]
    """Whether the event rate may rise from a bin to the next, and whether it may fall."""
    is_monotone: bool


@dataclass(frozen=True)
class CellCounts(Statistic):
    """Each class's count between each two `edges`, at each special value, and where missing."""

    expr: Expr
    label: str = field(repr=False)
    edges: tuple[float, ...]
    special: tuple[float, ...]
    classes: tuple[Expr, ...]

    def partial(self, rows: Rows) -> Floats:
        x = rows.table.numbers(self.expr, rows.keep, self.label)
        counts = class_counts(rows, self.classes, self.label)
        return np.array(_core.cell_sums(x, self.edges, self.special, counts, rows.table.threads)).T

    def merge(self, earlier: Floats, later: Floats) -> Floats:
        return earlier + later

    def finalize(self, answer: Floats) -> tuple[Counts, ...]:
        return tuple(map(tuple, answer.tolist()))


def best_cuts(counts: Floats, rules: Rules, total: float, unit: float) -> list[int]:
    """The cells at which the second and later bins start, given each cell's count of each class.

    A bin's share is of `total`, and `unit` is the count that one observation has on average.
    """
    # A bin must earn what AIC charges for its rates. A turn in the trend must earn what BIC charges
    # for a place and a size, or noise would pass for a pattern. More classes have no one trend.
    rates, log_n = counts.shape[1] - 1, math.log(max(total / unit, 1))
    turn_cost = math.inf if rules.is_monotone else log_n
    costs = (1.0, turn_cost) if rates == 1 else (rates * log_n / 2, 0.0)
    least = rules.least_share * total / unit * (1 - 1e-12)
    search = rules.most_bins, least, rules.directions
    if (cuts := _core.best_cuts(counts / unit, *search, costs)) or rates > 1:
        return cuts
    # The core wants both classes in every bin, which would leave a perfect predictor with one bin.
    # A trace of each class lifts that rule, and BIC's charge keeps a chance run of one class out.
    return _core.best_cuts(counts / unit + 1e-9, *search, (max(log_n, 1.0), turn_cost))


def _bins(args: Call) -> Value:
    column, rules, scope = args.column("x"), _rules(args), args.scope
    check_fills_nothing(column, args)
    is_number = column.kind == "number" and not column.factor
    if "special" in args and not is_number:
        raise args.error("special", "only numbers have special values. Levels are binned already.")
    binned = (_intervals if is_number else _groups)(column, rules, args)
    scope.remark(
        "The bins were chosen to fit the response, so standard errors and p-values are too small. "
        "Judge the model on rows that it has not seen."
    )
    assert binned.factor is not None
    has_two_classes = len(scope.classes(args.node)) == 2
    if rules.is_monotone and not has_two_classes:
        raise UnsupportedError(f"{args.label} is monotone in the rate of one of two classes only.")
    factor = binned.factor._replace(
        contrasts="evidence" if has_two_classes else None, is_monotone=rules.is_monotone
    )
    return binned._replace(factor=factor)


def _rules(args: Call) -> Rules:
    most = args.whole("max_bins", 2, limits.BINS, default=20)
    share = args.within("min_share", 0, 0.5, default=0.05)
    trend = args.constant("monotone") if "monotone" in args else Constant((0.0,), "logical")
    if trend.kind != "text":
        return Rules(most, share, (True, True), args.flag("monotone", False))
    if len(trend.values) != 1 or trend.values[0] not in _DIRECTIONS:
        raise args.error("monotone", '\'monotone\' must be TRUE, "increasing" or "decreasing".')
    return Rules(most, share, _DIRECTIONS[str(trend.values[0])], True)


def _intervals(column: Column, rules: Rules, args: Call) -> Column:
    """A number in intervals that are open at both ends, with its special values set apart."""
    scope, label = args.scope, args.label
    special = tuple(sorted(set(args.numbers("special")))) if "special" in args else ()
    if len(special) > limits.SPECIAL_VALUES:
        raise args.error("special", f"the limit is {limits.SPECIAL_VALUES} special values.")

    def quantiles() -> tuple[float, ...]:
        statistic = Quantiles(column.expr, label, _GRID, scope.frequencies(), used_only=True)
        statistic = replace(statistic, interpolate=False, excluded=special)
        found: tuple[float, ...] = scope.learn(statistic)
        return found

    steps: list[Callable[[], Any]] = [quantiles, lambda: scope.classes(args.node), scope.unit]
    points, classes, unit = scope.each(lambda step: step(), steps)
    edges = tuple(sorted(set(points))[:-1])
    counts = np.array(scope.learn(CellCounts(column.expr, label, edges, special, classes)))
    cells, apart = np.split(counts, [len(edges) + 1])
    cuts = best_cuts(cells, rules, counts.sum(), unit)
    breaks = [-math.inf, *(edges[cut - 1] for cut in cuts), math.inf]
    sums = np.add.reduceat(cells, [0, *cuts]) / unit
    names = [f"({a},{b}]".replace("Inf]", "Inf)") for a, b in pairwise(_break_texts(breaks))]
    levels = [
        CountedLevel(name, {float(at): tuple(own)})
        for at, (name, own) in enumerate(zip(names, sums.tolist(), strict=True))
    ]
    middle = levels[int(np.searchsorted(np.cumsum(sums.sum(axis=1)), sums.sum() / 2))]
    *special_counts, missing = map(tuple, (apart / unit).tolist())
    add_missing(levels, missing, middle)
    if not any(cells.ravel()):
        del levels[0]
    unknown = next(level for level in levels if None in level.values)
    expr = bin_of(column.expr, breaks, True, False)
    for code, (value, own) in enumerate(zip(special, special_counts, strict=True), len(names)):
        expr = call("ifelse", call("==", column.expr, value), float(code), expr)
        if any(own):
            levels.append(CountedLevel(label_of(value, "number"), {float(code): own}))
        else:
            unknown.values[float(code)] = own
    levels.sort(key=lambda level: next(iter(level.values)) is None)
    return with_levels(Column(expr), levels)


def _break_texts(breaks: list[float]) -> list[str]:
    """The breaks in full if they are short, and otherwise to as few digits as tell them apart."""
    exact = [label_of(value, "number") for value in breaks]
    for digits in range(6, 18):
        texts = [
            text if len(text) <= 10 or value % 1 == 0 else f"{value:.{digits}g}"
            for value, text in zip(breaks, exact, strict=True)
        ]
        if len(set(texts)) == len(texts):
            break
    return texts


def _groups(column: Column, rules: Rules, args: Call) -> Column:
    """A factor's levels in groups: neighbours in its own order, or else in order of event rate."""
    scope = args.scope
    classes, unit = scope.classes(args.node), scope.unit()
    levels, missing = counted_levels(
        scope.plain(column, args.nodes["x"]), args.label, scope, classes
    )
    levels = [
        CountedLevel(label, {value: tuple(n / unit for n in own) for value, own in values.items()})
        for label, values in levels
    ]
    rarest = min(levels, key=lambda level: (level.size, level.label))
    cells = [[level] for level in levels]
    if not (column.factor and column.factor.ordered):
        if len(classes) > 2:
            raise UnsupportedError(
                f"{args.label} orders levels by the rate of one of two classes. Write lump()."
            )
        rare = [level for level in levels if level.size < _FEWEST_ROWS]
        cells = [[level] for level in levels if level.size >= _FEWEST_ROWS] + [rare] * bool(rare)
        cells.sort(key=lambda cell: (_rate(cell), min(level.label for level in cell)))
        rules = rules._replace(directions=(True, False))
    counts = np.array([sum(level.counts for level in cell) for cell in cells])
    sizes = counts.sum(axis=1)
    starts = np.arange(len(cells))
    if len(cells) > _CELLS:
        starts = np.unique((np.cumsum(sizes) - sizes) * _CELLS // sizes.sum(), return_index=True)[1]
    missing = tuple(n / unit for n in missing)
    cuts = best_cuts(np.add.reduceat(counts, starts), rules, sizes.sum() + sum(missing), 1.0)
    position = {level.label: at for at, level in enumerate(levels)}
    groups = []
    for start, stop in pairwise([0, *starts[cuts], len(cells)]):
        members = [level for cell in cells[start:stop] for level in cell]
        members.sort(key=lambda level: position[level.label])
        label = ", ".join(level.label for level in members[:_NAMED_LEVELS])
        label += f" and {len(members) - _NAMED_LEVELS:,} more" * (len(members) > _NAMED_LEVELS)
        groups.append(CountedLevel(label, {v: n for own in members for v, n in own.values.items()}))
    usual = next(iter(commonest(levels).values))
    add_missing(groups, missing, next(group for group in groups if usual in group.values))
    return with_levels(column, groups, pooled=(next(iter(rarest.values)),), ordered=False)


def _rate(levels: list[CountedLevel]) -> float:
    others, events = sum(level.counts for level in levels)  # type: ignore[misc]
    return round(float(events / (others + events)), 12)


FUNCTIONS = {"bins": Function("x max_bins * min_share monotone special", _bins)}
