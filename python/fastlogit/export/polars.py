"""Steps as a Polars expression."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import polars.selectors as cs

from ..util.errors import UnsupportedError
from .program import translate
from .steps import CONDITIONS, Intervals, LevelKey, Step, Target

if TYPE_CHECKING:
    from ..results.result import FitResult

TARGET = Target("Polars", ("log1p", "probit"))


def normal_distribution(values: pl.Series) -> pl.Series:
    from scipy.special import ndtr

    return pl.Series(ndtr(values.to_numpy()), nan_to_null=True)


FUNCTIONS: dict[str, Callable[..., pl.Expr]] = {
    **CONDITIONS,
    **{name: getattr(pl.Expr, name) for name in ("exp", "sqrt", "abs", "floor", "tanh", "log1p")},
    "sin": pl.Expr.sin,
    "cos": pl.Expr.cos,
    "not": operator.invert,
    "+": lambda *addends: functools.reduce(operator.add, addends),
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "negate": operator.neg,
    "power": operator.pow,
    "ln": pl.Expr.log,
    "min": pl.min_horizontal,
    "max": pl.max_horizontal,
    "where": lambda test, yes, no: pl.when(test).then(yes).otherwise(no),
    "digits": lambda number: number.cast(pl.Int64, strict=False).cast(pl.String),
    "coalesce": pl.coalesce,
    "present": pl.Expr.is_not_null,
    "probit": lambda eta: eta.map_batches(normal_distribution, pl.Float64, is_elementwise=True),
}


def expression(model: FitResult, type: str, unseen: str) -> pl.Expr:
    guards, results, name, shared, _ = translate(model, TARGET, type, unseen)
    spell = speller({})
    if list(results) == [name]:
        value = spell(results[name])
    elif shared := [step for step in shared if not step.is_constant]:
        # Polars would otherwise compute these again in every place that reads them.
        fields = {step: f"shared_{number}" for number, step in enumerate(shared)}
        from_fields = speller(fields)
        by_class = pl.struct(from_fields(own).alias(label) for label, own in results.items())
        value = in_scope((spell(step).alias(field) for step, field in fields.items()), by_class)
    else:
        value = pl.struct(spell(result).alias(label) for label, result in results.items())
    if guards:
        value = pl.when(pl.all_horizontal(map(spell, guards))).then(value)
    elif not model.plan.inputs:
        value = pl.repeat(value, pl.len())
    return value.alias(name) if list(results) == [name] else value.struct.unnest()


def speller(fields: Mapping[Step, str]) -> Callable[[Step], pl.Expr]:
    """A function from steps to expressions, which reads some steps from these fields of a scope."""

    @functools.cache
    def spell(step: Step) -> pl.Expr:
        if step in fields:
            return pl.field(fields[step])
        if step.op == "scope":
            named = (spell(own.args[0]).alias(own.detail) for own in step.args[1:])
            return in_scope(named, spell(step.args[0]))
        return code(step, [spell(arg) for arg in step.args])

    return spell


def in_scope(fields: Iterable[pl.Expr], body: pl.Expr) -> pl.Expr:
    """The value of `body`, which reads these expressions by ``pl.field``."""
    return pl.struct(fields).struct.with_fields(result=body).struct.field("result")


def code(step: Step, args: list[pl.Expr]) -> pl.Expr:
    detail = step.detail
    match step.op:
        case "constant" if step.kind == "number":
            return pl.lit(None if math.isnan(detail) else detail, pl.Float64)
        case "constant":
            return pl.lit(detail)
        case "column" | "parsed":
            if detail.name == "*" or (detail.name.startswith("^") and detail.name.endswith("$")):
                raise UnsupportedError(
                    f"Polars takes the column name {detail.name!r} for a pattern. "
                    "Rename it, and fit again."
                )
            dtype = pl.String if step.kind == "text" else pl.Float64
            return pl.col(detail.name).cast(dtype, strict=False)
        case "typed":
            # An expression can see a column's type only by failing to select the column.
            text = cs.string(include_categorical=True) | cs.enum()
            number = cs.numeric() | cs.boolean()
            column = cs.by_name(detail.name) & (text if detail.kind == "text" else number)
            return pl.any_horizontal(column.is_not_null(), False)
        case "absent":
            is_null = pl.col(detail[0].name).is_null()
            return (
                is_null if detail[0].kind == "text" else is_null | args[0].is_nan().fill_null(False)
            )
        case "named":
            return pl.field(detail)
        case "in":
            return args[0].is_in(literals(detail))
        case "select":
            return select(args, *detail)
        case "/" if step.args[1].is_constant:
            # Polars would multiply by a constant's reciprocal, which makes floor(49 / 49) 0.
            return args[0] / (args[0] * 0.0 + args[1])
    return FUNCTIONS[step.op](*args)


def literals(values: Any) -> list[Any]:
    return [value if isinstance(value, str) else float(value) for value in values]


def select(values: list[pl.Expr], keys: tuple[LevelKey | Intervals, ...], table: Any) -> pl.Expr:
    entries = pl.Series(np.ravel(table), nan_to_null=True)
    if len(keys) == 1 and isinstance(keys[0], LevelKey):
        return values[0].replace_strict(literals(keys[0].values), entries, default=None)
    index = position(values[0], keys[0])
    for value, key, length in zip(values[1:], keys[1:], table.shape[1:], strict=True):
        index = index * length + position(value, key)
    return pl.lit(entries).gather(index)


def position(value: pl.Expr, key: LevelKey | Intervals) -> pl.Expr:
    if isinstance(key, LevelKey):
        positions = range(len(key.values))
        return value.replace_strict(literals(key.values), positions, default=None)
    breaks = pl.lit(pl.Series(key.breaks, dtype=pl.Float64))
    return breaks.search_sorted(value, "left" if key.right else "right").cast(pl.Int64)
