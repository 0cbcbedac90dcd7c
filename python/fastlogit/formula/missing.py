"""The formula language's functions for missing values and rare levels, and ``missing="keep"``."""

from collections.abc import Collection, Mapping

from ..plan.expr import Expr, any_missing, call, missing_test, substitute, tested_columns
from ..plan.levels import Level
from ..util.errors import counted
from .arguments import Call, Function
from .counts import CountedLevel, Counts, MissingPatterns, commonest, counted_levels, with_levels
from .deparse import name_text
from .statistics import Quantiles
from .values import Column, Curve, Factor, Scope, Value

_POOL = "Other"
_USUAL_SHARE = 0.01


def _is_missing(column: Column, scope: Scope) -> Expr:
    """Whether a row has no value of the column."""
    return missing_test(column.expr, scope.columns) or {"value": 0.0}


def _is_na(args: Call) -> Value:
    column = args.scope.plain(args.column("x"), args.nodes["x"])
    if (test := missing_test(column.expr, args.scope.columns)) is None:
        raise args.error("x", "this is never missing.")
    return Column(test, "logical")


def _coalesce(args: Call) -> Value:
    """The first argument that is not missing."""
    if len(args.values) < 2:
        raise args.node.error("coalesce() needs two or more arguments, as in coalesce(x, 0).")
    scope, first = args.scope, args.column("0")
    columns = [scope.per_row(value, args.nodes[name]) for name, value in args.values.items()]
    if any(column.factor and column.factor.labels for column in columns):
        raise args.node.error("coalesce() cannot join factors with labels. Write addNA() instead.")
    kinds = {column.kind for column in columns}
    if "text" in kinds and len(kinds) > 1:
        raise args.node.error("the arguments of coalesce() must all be text, or all be numbers.")
    expr = columns[-1].expr
    for column in reversed(columns[:-1]):
        expr = call("ifelse", _is_missing(column, scope), expr, column.expr)
    factor, fills = first.factor, [column.expr.get("value") for column in columns[1:]]
    if factor and factor.order:
        order = None if None in fills else tuple(dict.fromkeys([*factor.order, *fills]))
        factor = Factor(order, contrasts=factor.contrasts)
    return Column(expr, first.kind if len(kinds) == 1 else "number", factor)


def _typical(column: Column, label: str, scope: Scope) -> tuple[Level, str]:
    """The median of a number or the commonest level of a factor, and a phrase that says which."""
    if column.kind == "number" and not column.factor:
        frequencies = scope.frequencies()
        (median,) = scope.learn(Quantiles(column.expr, label, (0.5,), frequencies, used_only=True))
        return median, f"the median, {median:.6g}"
    level = commonest(counted_levels(column, label, scope)[0])
    value = next(value for value in level.values if value is not None)
    return value, f"the commonest level, {level.label}"


def _impute(args: Call) -> Value:
    column = args.scope.plain(args.column("x"), args.nodes["x"])
    value, phrase = _typical(column, args.label, args.scope)
    args.scope.remark(f"{args.label} fills a missing value with {phrase}.")
    return column._replace(expr=call("ifelse", _is_missing(column, args.scope), value, column.expr))


def add_missing(levels: list[CountedLevel], missing: Counts, typical: CountedLevel) -> None:
    """Give missing rows a level of their own or, if training had none, the `typical` one."""
    if any(None in level.values for level in levels):
        return
    if not any(missing):
        typical.values[None] = missing
        return
    label = "<NA>" if any(level.label == "NA" for level in levels) else "NA"
    levels.append(CountedLevel(label, {None: missing}))


def check_fills_nothing(column: Column, args: Call) -> None:
    """Refuse a level for missing rows where those are not simply the rows that lack a column."""
    if any(tested_columns(column.expr)):
        raise args.error("x", f"{args.node.text}() handles missing values itself: leave them in.")


def _add_na(args: Call) -> Value:
    column = args.column("x")
    # `ifany` is only checked: a level that no row has is always dropped.
    args.flag("ifany", False)
    check_fills_nothing(column, args)
    levels, missing = counted_levels(column, args.label, args.scope)
    typical = commonest(levels)
    if not any(missing):
        args.scope.remark(
            f"{args.label} was never missing, so a new row that is gets the level {typical.label}."
        )
    add_missing(levels, missing, typical)
    return with_levels(column, levels)


def _lump(args: Call) -> Value:
    column = args.column("x")
    least = args.within("min_count", 0, float("inf"), default=0)
    share = args.within("min_share", 0, 1, default=0 if "min_count" in args else _USUAL_SHARE)
    levels, _ = counted_levels(column, args.label, args.scope)
    least = max(least, share * sum(level.size for level in levels) * (1 - 1e-12))
    rare = [level for level in levels if level.size < least]
    if rare:
        rare += [level for level in levels if level.label == _POOL and level.size >= least]
        pool = CountedLevel(_POOL, {v: own for level in rare for v, own in level.values.items()})
        levels = [*(own for own in levels if own.size >= least and own.label != _POOL), pool]
        done = f"pools {counted(len(rare), 'level')} as {_POOL}, which a new level joins"
    else:
        pool = min(levels, key=lambda level: (level.size, level.label))
        done = f"found no rare level, so a new level is scored as the rarest, {pool.label}"
    args.scope.remark(f"{args.label} {done}.")
    return with_levels(column, levels, pooled=(next(iter(pool.values)),))


def keep_missing(
    values: Mapping[str, Column | Curve],
    gaps: Mapping[str, Collection[str]],
    scope: Scope,
    *,
    indicate: bool,
) -> tuple[dict[str, Column | Curve], dict[str, Column]]:
    """The variables with their missing values filled, and the indicators that go with them.

    `gaps` has, for each variable, the columns whose missing values it does not handle itself.
    """
    columns = tuple(dict.fromkeys(column for own in gaps.values() for column in own))
    if not columns:
        return dict(values), {}
    patterns = dict(zip(columns, scope.learn(MissingPatterns(columns)), strict=True))
    # Columns that are missing in the same rows share one indicator: several would be aliased.
    together: dict[str, list[str]] = {}
    for column, (count, first) in patterns.items():
        if count and indicate:
            together.setdefault(first, []).append(column)
    readers = {column: [name for name in gaps if column in gaps[name]] for column in together}
    own_level = {
        readers[first][0]: first
        for first, group in together.items()
        if len(group) == len(readers[first]) == len(gaps[readers[first][0]]) == 1
        and _is_factor(values[readers[first][0]], gaps[readers[first][0]])
    }
    phrases: dict[str, str] = {}

    def filled(name: str) -> Column | Curve:
        value = values[name]
        if isinstance(value, Column) and _is_factor(value, gaps[name]):
            levels, missing = counted_levels(value, name, scope)
            typical = commonest(levels)
            phrases.update(dict.fromkeys(gaps[name], f"the commonest level, {typical.label}"))
            add_missing(levels, missing if name in own_level else (0.0,), typical)
            return with_levels(value, levels)
        fills = scope.each(lambda own: _typical(scope.columns[own], own, scope), gaps[name])
        exprs = {}
        for column, (fill, phrases[column]) in zip(gaps[name], fills, strict=True):
            exprs[column] = call("ifelse", {"missing": column}, fill, {"column": column})
        return value._replace(expr=substitute(value.expr, exprs))

    complete = dict(zip(values, scope.each(filled, values), strict=True))
    indicators = {}
    for first, group in together.items():
        rows = f"missing in {counted(patterns[first][0], 'row')}"
        if first in own_level.values():
            scope.remark(f"{first} is {rows}, so missing is a level of its own.")
            continue
        tests = " | ".join(f"is.na({name_text(column)})" for column in group)
        name = tests if len(group) == 1 else f"I({tests})"
        indicators[name] = Column(any_missing(group), "logical")
        for column in group:
            scope.remark(
                f"{column} is {rows}, and there gets {phrases[column]} and the term {name}."
            )
    if not all(count for count, _ in patterns.values()):
        scope.remark(
            "A predictor that was never missing in training gets its median or commonest level."
        )
    return complete, indicators


def _is_factor(value: Column | Curve, gaps: Collection[str]) -> bool:
    """Whether it is a factor that can take the rows which lack any of its columns as a level."""
    if isinstance(value, Curve) or not gaps or any(tested_columns(value.expr)):
        return False
    is_flag = value.kind == "logical" and "column" in value.expr
    return is_flag or value.kind == "text" or value.factor is not None


FUNCTIONS = {
    "is.na": Function("x", _is_na),
    "addNA": Function("x ifany", _add_na),
    "coalesce": Function("...", _coalesce),
    "impute": Function("x", _impute),
    "lump": Function("x min_count * min_share", _lump),
}
