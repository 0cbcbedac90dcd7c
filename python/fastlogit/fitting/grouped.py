"""What fits with absorbed effects and fits to matched sets have in common."""

import numpy as np

from .. import _core
from ..design.frame import ModelFrame
from ..likelihoods.absorbed import AbsorbedRows
from ..likelihoods.conditional import ConditionalRows
from ..results.parameters import AliasConstraint, Estimates
from ..results.result import FitResult
from ..results.training import Training
from ..util.arrays import read_only
from ..util.errors import SeparationError, UnsupportedError, listing
from .glm import layout_of, settings_of, statistics_of
from .options import FitOptions
from .sandwich import sampling_root
from .separation import complete_separation, with_separation

# A new row may miss a relation by this share of its parts, which is more than float32 rounds by.
_SHARE = 1e-6
_REMEDY = "Drop the term"


def fit_slopes(
    rows: AbsorbedRows | ConditionalRows, options: FitOptions, n_effects: int
) -> tuple[FitResult, _core.GroupedFit]:
    """The result, without its groups or remarks. `n_effects` of those count towards its rank."""
    frame = rows.frame
    if frame.plan.bounds:
        raise UnsupportedError(
            f"{listing(list(frame.plan.bounds))} needs a bounded coefficient, which a model of "
            "matched sets or absorbed effects cannot have. Use cut() instead."
        )
    layout = layout_of(frame, options)
    names = frame.names[int(layout.omits_intercept) :]
    start = None if options.start is None else options.start_for(names)
    try:
        fit = rows.fit("irls", start, options.tol, options.max_iter)
    except SeparationError as error:
        raise _separation(rows, options, error.args[1]) from None
    is_sampled = frame.weight_type == "sampling"
    root = sampling_root(rows, fit) if is_sampled else fit.covariance_root()
    relations = []
    for _, weights in fit.dependences()[: len(fit.aliased)]:
        positions = np.flatnonzero(weights[: layout.size])
        columns = (positions + layout.omits_intercept).tolist()
        slack = 1e-9 * float(np.median(abs(weights[layout.size :]))) if n_effects else 0.0
        relations.append(AliasConstraint(columns, weights[positions].tolist(), _SHARE, slack))
    estimates = Estimates(layout, read_only(fit.coefficients), read_only(root), tuple(relations))
    estimates = with_separation(estimates, fit.separation, frame, _REMEDY)
    rank = layout.size - len(relations) + n_effects
    result = FitResult(
        frame.columns,
        frame.formula,
        frame.response,
        settings_of(frame, options, "HC0" if is_sampled else "model"),
        estimates,
        statistics_of(frame, rows, fit.deviance, rank, fit.iterations),
        Training(rows, fit, frame, options.threads),
    )
    return result, fit


def _separation(
    rows: AbsorbedRows | ConditionalRows, options: FitOptions, influence: list[float]
) -> SeparationError:
    frame = rows.frame
    groups = " and ".join(grouping.spec.name for grouping in frame.groupings)
    if not any(influence):
        return SeparationError(
            f"the effects of {groups} separate the two classes of {frame.response.name} "
            "completely, so nothing is left to estimate. Absorb fewer factors."
        )
    error = complete_separation(frame, influence, rows, layout_of(frame, options), _REMEDY)
    return SeparationError(f"within the levels of {groups}, {error}")


def rows_left_out(frame: ModelFrame, result: FitResult) -> int:
    """How many of the rows that count in `frame` the fit did not use."""
    given = len(frame.y) if frame.weights is None else int(np.count_nonzero(frame.weights))
    return given - result.statistics.rows
