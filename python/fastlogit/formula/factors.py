"""The formula language's functions that make and change factors."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from ..plan.expr import Expr, bin_of, call, one_of, reduce_shallowly
from ..plan.levels import Level, label_of
from ..util.errors import listing, suggestion
from . import limits
from .arguments import Call, Function, bind
from .levels import Levels, is_number
from .parser import Node
from .stateful import spread_of
from .values import Column, Constant, Factor, Value, matching

_CONTRASTS = {
    spelling: name
    for name in ("treatment", "sum", "poly", "helmert")
    for spelling in (name.title(), f"contr.{name}", name)
}


def _with_order(column: Column, args: Call) -> tuple[Factor, tuple[Level, ...]]:
    """The column's factor, and its levels. As in R, rows that the fit leaves out count here."""
    factor = column.factor or Factor()
    if factor.order is not None:
        return factor, factor.order
    every, used = (Levels(column.expr, args.label, column.kind, flag) for flag in (True, False))
    order = args.scope.learn(every, used)
    return factor._replace(order=order), order


def _rearranged(factor: Factor, order: list[Level]) -> Factor:
    labels = None
    if factor.labels and factor.order:
        labels = tuple(map(dict(zip(factor.order, factor.labels, strict=True)).__getitem__, order))
    return factor._replace(order=tuple(order), labels=labels, is_order_lost=False)


def _with_levels(column: Column, args: Call) -> Column:
    """The column as a factor, with the argument `levels` if it is given."""
    factor = column.factor or Factor()
    if "levels" in args:
        groups = matching(column, args.constant("levels"), args.nodes["levels"])
        order = [value for group in groups for value in group]
        if len(set(order)) < len(order):
            raise args.error("levels", "a level is listed twice.")
        if not all(groups):
            raise args.error("levels", "one of these is not a level of the factor.")
        factor = _rearranged(factor, order)._replace(listed=True)
    return column._replace(factor=factor)


def _factor(ordered: bool, args: Call) -> Value:
    column = _with_levels(args.column("x"), args)
    factor = column.factor or Factor()
    if "labels" in args:
        factor, _ = _with_order(column, args)
        old = column._replace(factor=factor).labels()
        distinct = list(dict.fromkeys(old))
        renamed = dict(zip(distinct, _labels(args, len(distinct), prefix=True), strict=True))
        factor = factor._replace(labels=tuple(renamed[label] for label in old))
    # Only an order that the formula itself declares brings R's polynomial contrasts.
    contrasts = "poly" if ordered or args.flag("ordered", factor.contrasts == "poly") else None
    ordered = ordered or args.flag("ordered", factor.ordered)
    return column._replace(
        factor=factor._replace(ordered=ordered, contrasts=contrasts, is_text=False)
    )


def _labels(args: Call, count: int, *, prefix: bool) -> list[str]:
    constant = args.constant("labels")
    labels = [label_of(value, constant.kind) for value in constant.values]
    if prefix and len(labels) == 1 < count:
        return [f"{labels[0]}{position + 1}" for position in range(count)]
    if len(labels) != count:
        raise args.error("labels", f"there are {count} levels, but {len(labels)} labels.")
    return labels


def _put_first(column: Column, reference: Value, node: Node, args: Call, *, base: int) -> Column:
    """Make a level the reference. A number is its position, counted from `base`."""
    if not isinstance(reference, Constant) or len(reference.values) != 1:
        raise node.error("the reference must be one level, in quotes.")
    factor, order = _with_order(column, args)
    labels = column._replace(factor=factor).labels()
    distinct = list(dict.fromkeys(labels))
    (value,) = reference.values
    label = label_of(value, reference.kind)
    if reference.kind == "logical" or (reference.kind == "text" and label in ("True", "False")):
        label = label if label in distinct else label.upper()
    # patsy, which counts from 0, takes a number for a level if there is such a level.
    if reference.kind == "number" and (base == 1 or label not in distinct):
        if value not in range(base, base + len(distinct)):
            raise node.error(
                f"a number here is a position among the {len(distinct)} levels. "
                f'To name a level, put it in quotes: "{label}".'
            )
        label = distinct[int(value) - base]
    if label not in distinct:
        hint = suggestion(label, distinct) or f" The levels are {listing(distinct)}."
        raise node.error(f"there is no level {label!r}.{hint}")
    pairs = sorted(zip(order, labels, strict=True), key=lambda pair: pair[1] != label)
    return column._replace(factor=_rearranged(factor, [value for value, _ in pairs]))


def _relevel(args: Call) -> Value:
    column = args.column("x")
    if column.kind == "number" and not column.factor:
        raise args.error("x", "relevel() needs a factor. Put factor() round this.")
    if column.factor and column.factor.ordered and column.factor.contrasts == "poly":
        raise args.error("x", "an ordered factor has no reference: use factor(x, ordered = FALSE).")
    return _put_first(column, args.value("ref"), args.nodes["ref"], args, base=1)


def _with_contrasts(args: Call) -> Value:
    """R's ``C(g, sum)``, and patsy's ``C(g, Sum)`` and ``C(g, Treatment("b"))``."""
    column = _with_levels(args.column("object"), args)
    if (node := args.nodes.get("contr")) is None:
        return column
    if node.kind not in ("name", "text", "call") or node.text not in _CONTRASTS:
        hint = suggestion(node.text, _CONTRASTS)
        raise node.error(f"the contrasts must be treatment, sum, poly or helmert.{hint}")
    if node.args and node.text != "Treatment":
        raise node.error(f"write {node.text} alone. To choose a reference level, use relevel().")
    for reference in bind(node, "reference").values():
        column = _put_first(column, args.evaluate(reference, args.scope), reference, args, base=0)
    factor = column.factor or Factor()
    return column._replace(factor=factor._replace(contrasts=_CONTRASTS[node.text]))


def _positions(column: Column, args: Call) -> tuple[Expr, list[str]]:
    """Each row's level counted from 1, or 0 for any other value; and the levels' labels."""
    factor, order = _with_order(args.scope.plain(column, args.node), args)
    groups: dict[str, list[Level]] = {}
    for value, label in zip(order, column._replace(factor=factor).labels(), strict=True):
        groups.setdefault(label, []).append(value)
    if not 0 < len(groups) <= limits.NUMBERED_LEVELS:
        raise args.node.error(
            f"{args.node.text}() takes factors of 1 to {limits.NUMBERED_LEVELS} levels, and one "
            f"has {len(groups):,}. Compute it as a column first."
        )
    ranks = enumerate(groups.values(), 1)
    addends = [call("*", one_of(column.expr, values), float(rank)) for rank, values in ranks]
    return reduce_shallowly("+", addends), list(groups)


def level_numbers(column: Column, args: Call) -> Column:
    """A factor's levels as the numbers 1, 2 and so on. Any other value is out of the domain."""
    if column.factor and column.factor.is_text:
        return _labels_as_numbers(column, args)
    position, labels = _positions(column, args)
    if all(map(is_number, labels)) and labels != [str(k + 1) for k in range(len(labels))]:
        raise args.error(
            "x",
            f"R would number these levels from 1, and not read {listing(labels)} as numbers. "
            "For those numbers, write as.numeric(as.character(x)).",
        )
    breaks = [float(k) for k in range(len(labels) + 1)]
    return Column(call("+", bin_of(position, breaks, True, False), 1.0))


def _labels_as_numbers(column: Column, args: Call) -> Column:
    """R's ``as.numeric(as.character(f))``."""
    if column.kind == "number" and not (column.factor and column.factor.labels):
        return Column(column.expr)
    factor, order = _with_order(args.scope.plain(column, args.node), args)
    labels = column._replace(factor=factor).labels()
    if (stray := next((label for label in labels if not is_number(label)), None)) is not None:
        raise args.error("x", f"the level {stray!r} is not a number.")
    if not 0 < len(order) <= limits.NUMBERED_LEVELS:
        raise args.error(
            "x", f"this has {len(order):,} values. Convert the column to numbers first."
        )
    pairs = zip(order, labels, strict=True)
    addends = [call("*", one_of(column.expr, [value]), float(label)) for value, label in pairs]
    # Dividing by 0 puts a new value out of the domain.
    return Column(call("/", reduce_shallowly("+", addends), one_of(column.expr, order)))


def _as_character(args: Call) -> Value:
    column = args.column("x")
    factor = column.factor or Factor()
    # Text has no order of its own, but labels need the values that they belong to.
    kept = factor._replace(ordered=False, contrasts=None) if factor.labels else Factor()
    return column._replace(factor=kept._replace(is_text=True))


def _interaction(args: Call) -> Value:
    """A level for each combination, the first factor varying fastest."""
    if not 2 <= len(args.values) <= limits.INTERACTION:
        raise args.node.error(f"interaction() needs from 2 to {limits.INTERACTION} factors.")
    parts = args.scope.each(lambda name: _positions(args.column(name), args), args.values)
    if (count := math.prod(len(labels) for _, labels in parts)) > limits.CONSTANTS:
        raise args.node.error(f"the limit is {limits.CONSTANTS:,} combinations. Use ':' for more.")
    args.scope.spend(count, args.node)
    addends, cells, stride = [], {0.0: list[str]()}, 1.0
    for position, labels in parts:
        addends.append(call("*", position, stride))
        cells = {
            key + stride * rank: [*earlier, label]
            for rank, label in enumerate(labels, 1)
            for key, earlier in cells.items()
        }
        stride *= len(labels) + 1
    names = tuple(map(".".join, cells.values()))
    return Column(reduce_shallowly("+", addends), "number", Factor(tuple(cells), names))


def _cut(args: Call) -> Value:
    expr, breaks = args.numeric("x"), sorted(args.numbers("breaks", finite=False))
    right, include_lowest = args.flag("right", True), args.flag("include.lowest", False)
    digits, ordered = args.whole("dig.lab", 1, 17, default=3), args.flag("ordered_result", False)
    if len(breaks) == 1:
        count = args.whole("breaks", 2, limits.CONSTANTS)
        _, low, high, _, _ = spread_of(args)
        margin = ((high - low) or abs(low) or 1) / 1000
        ends = (low, high) if low < high else (low - margin, high + margin)
        breaks = [low - margin, *np.linspace(*ends, count + 1)[1:-1].tolist(), high + margin]
    args.scope.spend(len(breaks), args.node)
    if len(set(breaks)) < len(breaks):
        raise args.error("breaks", f"the breaks must all differ, and are {listing(breaks)}.")
    binned = bin_of(expr, _opened(breaks, args), right, include_lowest)
    if args.values.get("labels") == Constant((0.0,), "logical"):
        if ordered:
            raise args.error("ordered_result", "labels = FALSE gives numbers, not a factor.")
        return Column(call("+", binned, 1.0))
    if "labels" in args:
        labels = _labels(args, len(breaks) - 1, prefix=False)
    else:
        labels = _interval_labels(breaks, digits, right, include_lowest)
    order = tuple(map(float, range(len(labels))))
    factor = Factor(order, tuple(labels), ordered=ordered, contrasts="poly" if ordered else None)
    return Column(binned, "number", factor)


def _opened(breaks: list[float], args: Call) -> list[float]:
    """The breaks, with each end that was learnt from the rows made infinite to take new rows."""
    if len(args.constant("breaks").values) == 1:
        return [-math.inf, *breaks[1:-1], math.inf]
    learnt = set(_learnt_constants(args.nodes["breaks"], args))
    if not learnt.intersection((breaks[0], breaks[-1])):
        return breaks
    spread = spread_of(args)
    low = -math.inf if breaks[0] in learnt and breaks[0] <= spread.low else breaks[0]
    high = math.inf if breaks[-1] in learnt and breaks[-1] >= spread.high else breaks[-1]
    return [low, *breaks[1:-1], high]


def _learnt_constants(node: Node, args: Call) -> Iterator[Level]:
    """Those of a constant's values that come from a summary of the rows."""
    if node.kind == "group" or (node.kind, node.text) == ("call", "c"):
        for arg in node.args:
            yield from _learnt_constants(arg, args)
    elif any(part.kind == "name" and part.text in args.scope.columns for part in node.parts()):
        value = args.evaluate(node, args.scope)
        yield from value.values if isinstance(value, Constant) else ()


def _interval_labels(breaks: list[float], digits: int, right: bool, closed: bool) -> list[str]:
    for precision in range(digits, max(12, digits) + 1):
        ends = [f"{value + 0.0:.{precision}g}".replace("inf", "Inf") for value in breaks]
        if len(set(ends)) == len(ends):
            break
    else:
        return [f"Range_{position}" for position in range(1, len(breaks))]
    if breaks[0] == -math.inf and breaks[-1] == math.inf:
        # R pads the infinities to the same width.
        ends[-1] = " Inf"
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if closed and right:
        labels[0] = f"[{labels[0][1:]}"
    elif closed:
        labels[-1] = f"{labels[-1][:-1]}]"
    return labels


FUNCTIONS = {
    "factor": Function("x levels labels * ordered", partial(_factor, False)),
    "as.factor": Function("x", partial(_factor, False)),
    "as.character": Function("x", _as_character),
    "as.ordered": Function("x", partial(_factor, True)),
    "interaction": Function("...", _interaction),
    "ordered": Function("x levels labels", partial(_factor, True)),
    "relevel": Function("x ref", _relevel),
    "C": Function("object contr * levels", _with_contrasts),
    "cut": Function("x breaks labels include.lowest right dig.lab ordered_result", _cut),
}
