"""The core's elastic net, with its failures put in the user's terms."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..design.frame import ModelFrame
from ..util.errors import ConvergenceError, DataError, SeparationError, listing, suggestion
from ..util.typing import Floats
from .options import FitOptions

TOLERANCE = 1e-7
_MOST_ITERATIONS = 200


class Solutions(NamedTuple):
    """An entry, or a row, for each penalty."""

    penalties: Floats
    coefficients: Floats
    deviances: Floats
    iterations: list[int]


class Objective(NamedTuple):
    """All that defines a penalised fit, but for the rows' weights and the penalty's size."""

    prepared: ModelFrame
    controls: FitOptions
    factors: Floats
    standardize: bool = True

    def solve(
        self,
        rows: _core.Rows,
        penalties: list[float] | tuple[int, float],
        start: Floats | None = None,
    ) -> Solutions:
        """Fit at these penalties, or at a count of them whose last is a share of the first."""
        controls = self.controls
        try:
            sizes, coefficients, deviances, iterations, converged = _core.elastic_net(
                rows,
                penalties,
                controls.l1_ratio,
                self.factors,
                standardize=self.standardize,
                tol=controls.tol or TOLERANCE,
                max_iter=controls.max_iter or _MOST_ITERATIONS,
                start=start,
                threads=controls.threads,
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

    def _separation(self, influence: Floats) -> SeparationError:
        least = 0.01 * influence[self.prepared.intercept :].max()
        terms = self.prepared.plan.terms
        names = [term.name for term in terms if influence[term.columns].max(initial=0) > least]
        return SeparationError(
            f"some rows of {self.prepared.response.name} are predicted perfectly by "
            f"{listing(names)}, whose penalty factor is 0, so no finite estimate exists. Give "
            "a factor above 0."
        )


def factors_of(prepared: ModelFrame, given: Any = None) -> Floats:
    """Each coefficient's penalty factor. As in glmnet, the slopes' have a mean of 1."""
    first = int(prepared.intercept)
    factors = np.ones(prepared.design.n_columns)
    factors[:first] = 0
    if given is None:
        return factors
    own = factors[first:]
    if isinstance(given, Mapping) or hasattr(given, "keys"):
        places: dict[Any, Any] = {name: at for at, name in enumerate(prepared.names) if at >= first}
        places |= {term.name: term.columns for term in prepared.plan.terms}
        # A coefficient's own factor wins over its term's.
        for name, factor in sorted(
            given.items(), key=lambda item: type(places.get(item[0])) is int
        ):
            if name not in places:
                raise DataError(
                    f"penalty_factors names {name!r}, which is not a term or a penalised "
                    f"coefficient.{suggestion(name, places)}"
                )
            factors[places[name]] = numbers_of(factor, "penalty_factors", ())
    else:
        own[:] = numbers_of(given, "penalty_factors", own.shape)
    if not (own >= 0).all() or not ((own > 0) & (own < np.inf)).any():
        raise DataError("penalty_factors must be 0 or more, and some must be finite and above 0.")
    own /= np.where(own < np.inf, own, 1).mean()
    return factors


def numbers_of(given: Any, argument: str, shape: tuple[int, ...] | None = None) -> Floats:
    """An argument as an array of floats."""
    try:
        values = np.asarray(given).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise DataError(f"{argument} must be numbers, not {given!r}.") from None
    if shape is not None and values.shape != shape:
        wanted = (
            f"{shape[0]:,} numbers, one for each coefficient but the intercept" if shape else ""
        )
        raise DataError(f"{argument} must hold {wanted or 'one number for each name'}.")
    return values
