"""Cross-validation of a path. A fold is the same design, with no weight on the held-out rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.split import assign_folds, codes_of
from ..data.table import Table
from ..design.frame import ModelFrame
from ..results.training import rows_of
from ..util.errors import DataError, SeparationError
from ..util.progress import progress
from ..util.typing import Floats
from .penalised import Objective


class Validation(NamedTuple):
    """The held-out deviance for each unit of weight, at each penalty."""

    loss: Floats
    se: Floats
    """The standard error of `loss`, from its spread over the folds."""
    penalty_min: float
    """The penalty with the least loss."""
    penalty_1se: float
    """The largest penalty whose loss is within one standard error of the least."""
    folds: NDArray[np.intp]
    """Each row's fold from 0, or -1 if the row was not used."""


def folds_of(prepared: ModelFrame, cv: Any, seed: Any) -> NDArray[np.intp]:
    """Each row's fold, from a number of folds, a column's name or a label for each row."""
    rows = len(prepared.y)
    used = np.ones(rows, bool) if prepared.weights is None else prepared.weights > 0
    folds = np.full(rows, -1, np.intp)
    if not hasattr(cv, "__len__"):
        if not isinstance(cv, int | np.integer) or cv < 2:
            raise DataError(f"cv must be 2 or more folds, or each row's fold, not {cv!r}.")
        folds[used] = assign_folds(prepared.y[used], int(cv), seed=seed)
        return folds
    if seed is not None:
        raise DataError("cv already gives each row's fold, so seed has no use.")
    table = prepared.table if isinstance(prepared.table, Table) else Table((), rows, lambda _: None)
    folds[used] = np.unique_inverse(codes_of(cv, "cv", table, needed=used)[used]).inverse_indices
    if folds.max() < 1:
        raise DataError("cv has only one value. Give at least two folds.")
    return folds


def validate(
    objective: Objective, rows: _core.Rows, penalties: Floats, folds: NDArray[np.intp]
) -> Validation:
    """Refit the path without each fold in turn, as ``cv.glmnet`` does."""
    prepared, controls, count = objective.prepared, objective.controls, int(folds.max()) + 1
    weights = np.ones(len(folds)) if prepared.weights is None else prepared.weights
    sizes = np.bincount(folds + 1, weights)[1:]
    losses = np.empty((count, len(penalties)))
    with progress("Cross-validating", count, "folds") as advance:
        for fold in range(count):
            others = replace(prepared, weights=np.where(folds == fold, 0.0, weights))
            try:
                found = objective.solve(
                    rows_of(others, controls.link, controls.threads), penalties.tolist()
                )
            except (DataError, SeparationError) as error:
                raise type(error)(f"without fold {fold}, {error}") from None
            # A fold may hold only one class, and so cannot be rows of its own.
            held_out = _core.deviances(rows, found.coefficients) - found.deviances
            losses[fold] = held_out / sizes[fold]
            advance(1)
    loss = np.average(losses, 0, sizes)
    se = np.sqrt(np.average((losses - loss) ** 2, 0, sizes) / (count - 1))
    best = int(loss.argmin())
    simplest = int(np.argmax(loss <= loss[best] + se[best]))
    return Validation(loss, se, float(penalties[best]), float(penalties[simplest]), folds)
