"""Telling the user about separation: which terms, and which way each coefficient goes."""

from collections.abc import Sequence

import numpy as np

from .. import _core
from ..design.frame import ModelFrame
from ..plan.schema import Term
from ..util.errors import ConvergenceError, SeparationError, SeparationWarning, listing, warn
from ..util.typing import Floats

_REMEDY = "Fit with firth=True or a penalty"
# Finding which of more terms than this are needed would take too many refits.
_MOST_PRUNED = 8
_ROUNDING = 1e-7


def complete_separation(
    prepared: ModelFrame, influence: Sequence[float], rows: _core.Rows | None
) -> SeparationError:
    """The error, naming a few terms that separate by themselves where `rows` can be refitted."""
    terms = prepared.plan.terms
    ranked = sorted(terms, key=lambda term: -sum(influence[term.columns]))

    def separate(kept: Sequence[Term]) -> bool:
        others = (term.columns for term in terms if term not in kept)
        omitted = [column for span in others for column in range(span.start, span.stop)]
        try:
            return rows is not None and not rows.fit(omitted=omitted)
        except (SeparationError, ConvergenceError) as error:
            return isinstance(error, SeparationError)

    counts = (count for count in (1, 2, 4, _MOST_PRUNED) if count < len(ranked))
    needed = next((ranked[:count] for count in counts if separate(ranked[:count])), ranked)
    if 2 < len(needed) <= _MOST_PRUNED:
        for term in needed[::-1]:
            if separate(fewer := [other for other in needed if other is not term]):
                needed = fewer
    verb = "separates" if len(needed) == 1 else "together separate"
    return SeparationError(
        f"{listing([term.name for term in needed])} {verb} the two classes of "
        f"{prepared.response.name} completely, so no finite estimate exists. {_REMEDY}, or check "
        "whether a predictor gives the response away."
    )


def diverging_columns(
    direction: Floats, free_directions: Floats, constraints: Floats
) -> tuple[tuple[int, int], ...]:
    """The columns with no finite estimate, and the sign that all separating directions give each.

    By Farkas's lemma, a coefficient has one sign in all of them exactly if, with that sign, it is
    a mix of the constraints with no negative share.
    """
    columns = np.flatnonzero(free_directions.any(axis=1))
    signs = np.sign(direction[columns])
    # On orthonormal axes, a small miss is rounding and not a matter of the predictors' units.
    rows, sizes, axes = np.linalg.svd(constraints, full_matrices=False)
    wanted = free_directions[columns] * signs[:, None]
    targets = wanted @ axes.T / np.maximum(sizes, 1e-13 * sizes[0])
    targets /= np.maximum(np.linalg.norm(targets, axis=1, keepdims=True), 1e-300)
    if len(rows) < len(axes.T):
        is_certain = np.zeros(len(columns), dtype=bool)
    elif len(rows) == len(axes):
        is_certain = (targets @ rows.T > -_ROUNDING).all(axis=1)
    else:
        from scipy.optimize import nnls

        distinct, which = np.unique(targets.round(12), axis=0, return_inverse=True)
        misses = np.array([nnls(rows.T, target)[1] for target in distinct])
        is_certain = misses[which.ravel()] < _ROUNDING
    return tuple(zip(columns.tolist(), (signs * is_certain).astype(int).tolist(), strict=True))


def warn_of_separation(prepared: ModelFrame, diverging: Sequence[tuple[int, int]]) -> None:
    """Name the terms and the coefficients that have no finite estimate."""
    columns = np.zeros(len(names := prepared.names), dtype=bool)
    columns[[column for column, _ in diverging]] = True
    terms = [term.name for term in prepared.plan.terms if columns[term.columns].any()]
    warn(
        f"{listing(terms)} predict{'s' * (len(terms) == 1)} {prepared.response.name} perfectly in "
        f"some rows, so there is no finite estimate of "
        f"{listing([names[column] for column, _ in diverging])}. The other coefficients and the "
        f"predictions are right. {_REMEDY}, or merge levels, to get finite ones.",
        SeparationWarning,
    )
