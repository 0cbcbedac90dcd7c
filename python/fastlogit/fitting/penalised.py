"""The core's elastic net, with its arguments and its failures in the user's terms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..data.table import Mask
from ..design.frame import ModelFrame
from ..design.rows import rows_of
from ..plan.names import find_name
from ..results.path import Solutions
from ..results.training import design_times
from ..util.errors import ConvergenceError, DataError, SeparationError, listing, suggestion
from ..util.typing import Floats
from .options import FitOptions

TOLERANCE = 1e-7
_MOST_ITERATIONS = 200
# Unpenalised columns are copied out while they hold no more numbers than this.
_MOST_COPIED = 50_000_000


class Objective(NamedTuple):
    """All that defines a penalised fit, but for the rows' weights and the penalty's size."""

    frame: ModelFrame
    options: FitOptions
    factors: Floats
    bounds: Floats | None = None
    aliased: tuple[int, ...] = ()
    """Unpenalised columns that earlier ones determine. They are held at 0, or they would drift."""

    def path(
        self, frame: ModelFrame, rows: _core.Rows, penalties: list[float] | tuple[int, float]
    ) -> tuple["Objective", Solutions]:
        """:meth:`solve` for a frame's rows, and the objective with their aliased columns held."""
        is_open = np.ones((len(self.factors), 2), bool)
        if self.bounds is not None:
            is_open = np.isinf(self.bounds)
        aliased = self._check_unpenalised(frame, rows, is_open[:, 0] & is_open[:, 1])
        objective = self._replace(aliased=aliased)
        found = objective.solve(rows, penalties)
        if self.bounds is not None and (is_open[:, 0] != is_open[:, 1])[self.factors == 0].any():
            # A coefficient that has left its only bound is as free as one with none.
            has_left = (found.coefficients[-1, :, None] != self.bounds).all(axis=1)
            self._check_unpenalised(frame, rows, is_open.any(axis=1) & has_left)
        return objective, found

    def solve(
        self,
        rows: _core.Rows,
        penalties: list[float] | tuple[int, float],
        start: Floats | None = None,
    ) -> Solutions:
        """Fit at these penalties, or at a sequence given by its length and its `min_ratio`."""
        options, factors = self.options, self.factors.copy()
        factors[list(self.aliased)] = np.inf
        try:
            sizes, coefficients, deviances, iterations, converged = _core.elastic_net(
                rows,
                penalties,
                options.l1_ratio,
                factors,
                standardize=options.standardize,
                tol=options.tol or TOLERANCE,
                max_iter=options.max_iter or _MOST_ITERATIONS,
                start=start,
                bounds=self.bounds,
                threads=options.threads,
            )
        except SeparationError as error:
            raise self._separation(np.array(error.args[1])) from None
        if not all(converged):
            failed = converged.index(False)
            raise ConvergenceError(
                f"the fit with the penalty {sizes[failed]:.4g} had not converged after "
                f"{iterations[failed]} iterations. Raise max_iter or the penalty, or look for "
                "extreme values in the predictors and the offset."
            )
        return Solutions(sizes, coefficients.reshape(len(sizes), -1), deviances, iterations)

    def _check_unpenalised(
        self, frame: ModelFrame, rows: _core.Rows, is_unbounded: Mask
    ) -> tuple[int, ...]:
        """Refuse unpenalised columns that separate some rows, and give those that are aliased.

        The ordinary fit finds both exactly, where the penalised solver would stall.
        """
        link, threads, width = self.options.link, self.options.threads, len(self.factors)
        is_free = is_unbounded & (self.factors == 0)
        if not is_free[frame.intercept :].any():
            return ()
        columns, equations = np.flatnonzero(is_free), len(frame.response.classes) - 1
        if len(columns) * max(len(frame.y), width) <= _MOST_COPIED:
            copied = design_times(frame, 1.0 * (np.arange(width)[:, None] == columns), threads)
            has_intercept = frame.intercept and bool(is_free[0])
            design = _core.Design.from_matrix(copied[:, has_intercept:], has_intercept)
            checked, omitted = rows_of(replace(frame, design=design), link, threads), []
        else:
            checked, omitted = rows, np.flatnonzero(~np.tile(is_free, equations)).tolist()
            columns = np.arange(width)
        if len(columns) * equations > _core.MOST_COLUMNS:
            return ()
        influence = np.zeros(width)
        try:
            fit = checked.fit(omitted=omitted)
        except SeparationError as error:
            influence[columns] = error.args[1]
        else:
            if fit.separation is None:
                return tuple(sorted({int(columns[at % len(columns)]) for at in fit.aliased}))
            influence[columns] = fit.separation[1].any(axis=1).reshape(equations, -1).any(axis=0)
        raise self._separation(influence)

    def _separation(self, influence: Floats) -> SeparationError:
        least = 0.01 * influence[self.frame.intercept :].max()
        terms = self.frame.plan.terms
        names = [term.name for term in terms if influence[term.columns].max(initial=0) > least]
        return SeparationError(
            f"some rows of {self.frame.response.name} are predicted perfectly by "
            f"{listing(names)}, whose penalty factor is 0, so no finite estimate exists. Give "
            "a factor above 0."
        )


def by_column(frame: ModelFrame, given: Any, argument: str) -> list[tuple[int | slice, Any]]:
    """The entries of a dict by term or coefficient, each with its design columns.

    The terms' come first, so that a coefficient's own entry is applied last.
    """
    places: dict[str, int | slice] = {name: at for at, name in enumerate(frame.names)}
    places |= {term.name: term.columns for term in frame.plan.terms}
    entries = []
    for name, value in given.items():
        if (found := find_name(name, places) if isinstance(name, str) else None) is None:
            raise DataError(
                f"{argument} names {name!r}, which is not a term or a coefficient."
                f"{suggestion(name, places)}"
            )
        entries.append((places[found], value))
    return sorted(entries, key=lambda entry: isinstance(entry[0], int))


def factors_of(frame: ModelFrame, given: Any = None) -> Floats:
    """Each design column's penalty factor. As in glmnet, the slopes' have a mean of 1."""
    first = int(frame.intercept)
    factors = np.ones(frame.design.n_columns)
    factors[:first] = 0
    if given is None:
        return factors
    own = factors[first:]
    if isinstance(given, Mapping) or hasattr(given, "keys"):
        for columns, factor in by_column(frame, given, "penalty_factors"):
            factors[columns] = numbers_of(factor, "penalty_factors", ())
        if factors[:first].any():
            raise DataError("the intercept is never penalised. Leave it out of penalty_factors.")
    else:
        own[:] = numbers_of(given, "penalty_factors", own.shape)
    if not (own >= 0).all() or not ((own > 0) & (own < np.inf)).any():
        raise DataError("penalty_factors must be 0 or more, and some must be finite and above 0.")
    own /= np.where(own < np.inf, own, 1).mean()
    return factors


def degrees_of_freedom(rows: _core.Rows, is_kept: Any, options: FitOptions) -> int:
    """The parameters that a fit counts, given which it keeps as equations × columns.

    For a lasso this is the rank of the columns that it keeps, which estimates what it spends.
    """
    if options.l1_ratio == 1:
        count = sum(_core.rank_of(rows, np.flatnonzero(kept).tolist()) for kept in is_kept)
    else:
        count = int(is_kept.sum())
    # Only the differences between the classes' coefficients matter.
    return count - (int(is_kept.all(axis=0).sum()) if len(is_kept) > 1 else 0)


def numbers_of(given: Any, argument: str, shape: tuple[int, ...] | None = None) -> Floats:
    """An argument as an array of floats."""
    try:
        values = np.asarray(given).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise DataError(f"{argument} must be numbers, not {given!r}.") from None
    if shape is not None and values.shape != shape:
        wanted = f"{shape[0]:,} numbers, one for each column but the intercept" if shape else ""
        raise DataError(f"{argument} must hold {wanted or 'one number for each name'}.")
    return values
