"""Arithmetic, comparisons and logic, on constants at once and on columns as the plan's steps."""

import numpy as np

from ..plan.expr import ON_CONSTANTS, call, one_of, reduce_shallowly
from ..plan.levels import label_of
from ..util.errors import listing, suggestion
from . import limits
from .deparse import deparse
from .levels import Occurs
from .parser import COMPARISONS, Node
from .values import Column, Constant, Scope, Value, matching, too_deep

Operand = tuple[Value, Node]

_LOGIC = ("!", "&", "|")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def apply(function: str, operands: list[Operand], node: Node, scope: Scope) -> Value:
    """One of the plan's functions of numbers. An associative one takes any number of operands."""
    kind = "logical" if function in _LOGIC or function in COMPARISONS else "number"
    constants = [v.values for v, _ in operands if isinstance(v, Constant) and v.kind != "text"]
    if len(constants) < len(operands):
        convert = scope.truth if function in _LOGIC else scope.number
        exprs = [convert(*operand) for operand in operands]
        if len(exprs) <= 2:
            return Column(call(function, *exprs), kind)
        return Column(reduce_shallowly(function, exprs), kind)
    if len({len(values) for values in constants} - {1}) > 1:
        raise node.error("these constants have different lengths.")
    with np.errstate(all="ignore"):
        result = ON_CONSTANTS[function](*constants[:2])
        for values in constants[2:]:
            result = ON_CONSTANTS[function](result, values)
    if np.isnan(result).any():
        raise node.error("this is not a number.")
    return Constant(tuple(result.astype(np.float64).tolist()), kind)


def chain(node: Node, values: list[Value], scope: Scope) -> Value:
    """Operands joined by operators of equal precedence."""
    operands = list(zip(values, node.args, strict=True))
    operators = set(node.labels)
    if "||" in operators:
        raise node.error("write '|' for 'or'.")
    if len(operands) > 2 and operators in ({"*"}, {"&"}, {"|"}):
        return apply(node.text, operands, node, scope)
    if len(operands) > 2 and operators <= {"+", "-"}:
        for position, operator in enumerate(node.labels, 1):
            if operator == "-":
                operands[position] = apply("negate", [operands[position]], node, scope), node
        return apply("+", operands, node, scope)
    if len(node.labels) > limits.DEPTH:
        raise too_deep(node)
    left = operands[0]
    for operator, right in zip(node.labels, operands[1:], strict=True):
        left = _binary(operator, left, right, node, scope), node
    return left[0]


def sequence(start: float, stop: float, step: float, node: Node) -> Constant:
    """R's ``seq(start, stop, by = step)``."""
    steps = (stop - start) / step + 1e-10 if step else -1
    if not 0 <= steps < limits.CONSTANTS:
        raise node.error(f"a sequence must reach its end within {limits.CONSTANTS:,} values.")
    values = start + step * np.arange(int(steps) + 1.0)
    return Constant(tuple(values.clip(min(start, stop), max(start, stop)).tolist()))


def _binary(operator: str, left: Operand, right: Operand, node: Node, scope: Scope) -> Value:
    if operator == ":":
        ends = [scope.number(*operand).get("value") for operand in (left, right)]
        if ends[0] is None or ends[1] is None:
            raise node.error("inside a function, ':' only makes a range of numbers, as in 1:5.")
        return sequence(ends[0], ends[1], 1 if ends[0] <= ends[1] else -1, node)
    if operator == "%in%":
        if isinstance(left[0], Constant) or not isinstance(right[0], Constant):
            raise node.error('%in% needs a column, then constants, as in g %in% c("a", "b").')
        return _is_in(scope.per_row(*left), left[1], right[0], right[1], scope)
    if operator in ("%/%", "%%"):
        quotient = apply("floor", [(apply("/", [left, right], node, scope), node)], node, scope)
        if operator == "%/%":
            return quotient
        whole = apply("*", [(quotient, node), right], node, scope)
        return apply("-", [left, (whole, node)], node, scope)
    if operator in COMPARISONS:
        if isinstance(left[0], Constant):
            operator, left, right = _MIRRORED.get(operator, operator), right, left
        return _compare(operator, left, right, node, scope)
    return apply(operator, [left, right], node, scope)


def _is_in(column: Column, own: Node, wanted: Constant, node: Node, scope: Scope) -> Column:
    groups = matching(scope.plain(column, own), wanted, node)
    values = tuple(dict.fromkeys(value for group in groups for value in group))
    if column.factor and column.factor.labels and not all(groups):
        label, labels = label_of(wanted.values[groups.index([])], wanted.kind), column.labels()
        hint = suggestion(label, labels) or f" The levels are {listing([*dict.fromkeys(labels)])}."
        raise node.error(f"there is no level {label!r}.{hint}")
    if column.kind == "text" or (column.factor and not column.factor.labels):
        declared = column.factor.order if column.factor else None
        scope.check(Occurs(column.expr, deparse(own), column.kind, True, declared, wanted=values))
    return Column(one_of(column.expr, values), "logical")


def _compare(operator: str, left: Operand, right: Operand, node: Node, scope: Scope) -> Value:
    column, other = left[0], right[0]
    if not isinstance(column, Column):
        return apply(operator, [left, right], node, scope)
    equality = operator in ("==", "!=")
    if isinstance(other, Constant):
        scope.per_row(*right)
        if equality and (column.factor or "text" in (column.kind, other.kind)):
            equal = _is_in(column, left[1], other, right[1], scope)
            return equal if operator == "==" else Column(call("!", equal.expr), "logical")
        if column.factor and column.factor.ordered and column.factor.order:
            labels, label = (
                scope.plain(column, left[1]).labels(),
                label_of(other.values[0], other.kind),
            )
            if label not in labels:
                raise right[1].error(f"there is no level {label!r}.{suggestion(label, labels)}")
            ranks = {label: rank for rank, label in enumerate(dict.fromkeys(labels))}
            holds = ON_CONSTANTS[operator]([ranks[each] for each in labels], ranks[label])
            chosen = (v for v, kept in zip(column.factor.order, holds, strict=True) if kept)
            return Column(one_of(column.expr, chosen), "logical")
    elif isinstance(other, Column) and equality:
        relabelled = any(side.factor and side.factor.labels for side in (column, other))
        if (column.kind == "text") == (other.kind == "text") and not relabelled:
            return Column(call(operator, column.expr, other.expr), "logical")
    return apply(operator, [left, right], node, scope)
