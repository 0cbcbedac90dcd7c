"""Splines and polynomials, alone or multiplied by each other and by factors.

Between its knots such a term is one polynomial in its curves' variables. So a row looks up that
polynomial's coefficients, and no basis function is ever computed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..util.typing import Floats
from .arithmetic import HUGE, Arithmetic
from .steps import Intervals, Keyed, Step, constant, select

Curve = tuple[dict[str, Any], Step]
"""A variable of the plan, and the value that it is a function of."""
LookUp = Callable[[Floats, Sequence[Keyed]], Step]
"""Gives a row's entry of a table whose axes are the term's factors and then these keys."""


def sum_over_curves(
    arithmetic: Arithmetic, curves: Sequence[Curve], table: Floats, look_up: LookUp
) -> Step:
    """Sum a table over its leading axes, each weighted by the columns of one curve."""
    if not curves:
        return look_up(table, ())
    bases = [padded(variable["coefficients"]) for variable, _ in curves]
    # Only the outermost pieces are unbounded, so they decide how far out a value may lie.
    degree = sum(max(len(trimmed(basis[:, end].T)) for end in (0, -1)) - 1 for basis in bases)
    size = np.nansum(abs(table)) * np.prod([abs(basis).sum() for basis in bases])
    if degree:
        reach = (HUGE / max(1.0, float(size))) ** (1 / degree) / 2
        curves = [(curve, arithmetic.within(x, curve["scale"] * reach)) for curve, x in curves]

    def nested(depth: int, table: Floats, pieces: Sequence[Keyed]) -> Step:
        if depth == len(curves):
            return look_up(table, pieces)
        (variable, x), by_piece = curves[depth], np.tensordot(bases[depth], table, (0, 0))
        key, origins, scale = Intervals(variable["breaks"]), variable["origins"], variable["scale"]
        if key.breaks and not arithmetic.target.branches:
            by_power = trimmed(np.moveaxis(by_piece, 0, -1))
            weights = [nested(depth + 1, each, [*pieces, (x, key)]) for each in by_power]
            return arithmetic.polynomial(x, select([(x, key)], np.array(origins)), scale, weights)
        entries = [
            arithmetic.polynomial(
                x, constant(origin), scale, [nested(depth + 1, w, pieces) for w in trimmed(piece)]
            )
            for origin, piece in zip(origins, by_piece, strict=True)
        ]
        return Step("select", (x,), ((key,), entries)) if key.breaks else entries[0]

    value = nested(0, table, ())
    return replace(value, bound=min(value.bound, HUGE))


def padded(bases: list[list[list[float]]]) -> Floats:
    """A curve's coefficients by column, piece and power."""
    terms = max(len(piece) for basis in bases for piece in basis)
    return np.array([[piece + [0.0] * (terms - len(piece)) for piece in basis] for basis in bases])


def trimmed(by_power: Floats) -> Floats:
    """Coefficients whose first axis is the power, up to the highest power that is used."""
    used = np.flatnonzero(np.nan_to_num(by_power).reshape(len(by_power), -1).any(axis=1))
    return by_power[: used.max(initial=0) + 1]
