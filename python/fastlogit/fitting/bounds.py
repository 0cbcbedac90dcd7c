"""Bounds on coefficients.

The penalised solver takes bounds itself. Without a penalty it is only asked which bounds bind. The
ordinary fit then holds those coefficients there, and gives the others their standard errors.
"""

from collections.abc import Callable
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..design.frame import ModelFrame
from ..util.checks import read_dict
from ..util.errors import ConvergenceError, DataError, SeparationError, UnsupportedError
from ..util.typing import Floats
from .options import FitOptions
from .penalised import TOLERANCE, by_column, factors_of

# Under separation the solver never converges, but by then it has long met the bounds that bind.
_MOST_ITERATIONS = 60


def bounds_of(frame: ModelFrame, options: FitOptions) -> Floats | None:
    """A row with the least and the greatest value of each coefficient, or None if all are free."""
    own = frame.plan.bounds if frame.formula is not None else {}
    if options.bounds is None and not own:
        return None
    if frame.response.distribution != "binomial":
        raise UnsupportedError("only a model of two classes can have bounds on its coefficients.")
    given = {} if options.bounds is None else options.bounds
    given = read_dict("bounds", given, '{"income": (None, 0)}')
    bounds = np.tile([-np.inf, np.inf], (frame.design.n_columns, 1))
    for columns, pair in by_column(frame, given, "bounds"):
        bounds[columns] = _read_pair(pair)
    for columns, pair in by_column(frame, own, "bounds"):
        bounds[columns] = bounds[columns].clip(*_read_pair(pair))
    return bounds if np.isfinite(bounds).any() else None


def _read_pair(pair: object) -> tuple[float, float]:
    if isinstance(pair, list | tuple | np.ndarray) and np.iterable(pair) and len(pair) == 2:
        low, high = (
            -np.inf if pair[0] is None else pair[0],
            np.inf if pair[1] is None else pair[1],
        )
        are_numbers = isinstance(low, Real) and isinstance(high, Real)
        if are_numbers and low <= high and low < np.inf and high > -np.inf:
            return float(low), float(high)
    raise DataError(
        "each of bounds must be a pair (least, greatest), with None for no limit, such as "
        f"(0, None). {pair!r} is not."
    )


def at_bound(coefficients: Floats, bounds: Floats | None) -> tuple[int, ...]:
    """The positions of the coefficients that equal one of their bounds."""
    if bounds is None:
        return ()
    return tuple(np.flatnonzero((coefficients[:, None] == bounds).any(axis=1)).tolist())


def fit_within(
    frame: ModelFrame,
    options: FitOptions,
    rows: _core.Rows,
    start: Floats | None,
    bounds: Floats | None,
) -> tuple[_core.Fit, tuple[int, ...]]:
    """The maximum of the likelihood within any bounds, and the positions that those hold."""

    def fit_holding(held: dict[int, float]) -> _core.Fit:
        fixed = sorted(held.items())
        return rows.fit(options.method, start, options.tol, options.max_iter, fixed=fixed)

    if bounds is None:
        return rows.fit(options.method, start, options.tol, options.max_iter), ()
    try:
        if not _broken(fit := fit_holding({}), bounds):
            return fit, ()
    except SeparationError:
        pass
    if options.firth:
        raise UnsupportedError(
            "Firth's estimate is outside the bounds, and cannot be held within them. Leave out "
            "firth=True, or use a penalty."
        )
    _, found, (deviance,), _, _ = _core.elastic_net(
        rows,
        [0.0],
        0.0,
        factors_of(frame),
        standardize=False,
        tol=TOLERANCE / 10,
        max_iter=_MOST_ITERATIONS,
        bounds=bounds,
        threads=options.threads,
    )
    held = {position: float(found[position]) for position in at_bound(found, bounds)}
    fit = _hold_the_rest(fit_holding, held, bounds)
    if fit.deviance > deviance + 1e-6 * (1 + deviance):
        raise ConvergenceError(
            "the bounds that bind could not be determined, because bounded columns depend on "
            "each other or separate the classes. Remove one of them, or add a small penalty."
        )
    return fit, tuple(sorted(held))


def _hold_the_rest(
    fit_holding: Callable[[dict[int, float]], _core.Fit], held: dict[int, float], bounds: Floats
) -> _core.Fit:
    """Add to `held` until the fit is within the bounds.

    Where columns are aliased or separate some rows, the likelihood is flat in some directions, and
    the ordinary fit can pass a bound that the penalised solver stopped short of.
    """
    while True:
        fit = fit_holding(held)
        broken = [item for item in _broken(fit, bounds).items() if item[0] not in held]
        if not broken:
            return fit
        held.update(broken[:1])


def _broken(fit: _core.Fit, bounds: Floats) -> dict[int, float]:
    """The bounds that a fit passes, or would pass on its way to infinity."""
    values: NDArray[np.float64] = fit.coefficients
    if (separation := fit.separation) is not None:
        direction = np.where(separation[1].any(axis=1), separation[0], 0.0)
        values = np.where(direction == 0, values, np.copysign(np.inf, direction))
    within = values.clip(bounds[:, 0], bounds[:, 1])
    return {int(position): float(within[position]) for position in np.flatnonzero(within != values)}
