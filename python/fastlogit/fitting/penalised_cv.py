"""Cross-validation of a path. A fold is the same design, with no weight on the held-out rows."""

import numpy as np

from .. import _core
from ..design.folds import Folds
from ..design.rows import rows_of
from ..results.path import PathValidation
from ..util.errors import DataError, SeparationError
from ..util.progress import progress
from ..util.typing import Floats
from .penalised import Objective


def validate(objective: Objective, penalties: Floats, folds: Folds) -> PathValidation:
    """Refit the path on each fold's training rows, and score its test rows."""
    link, threads, count = objective.options.link, objective.options.threads, len(folds)
    losses, sizes = np.empty((count, len(penalties))), np.empty(count)
    with progress("Cross-validating", count, "folds") as advance:
        for number, (train, test) in enumerate(folds):
            try:
                _, found = objective.path(train, rows_of(train, link, threads), penalties.tolist())
            except (DataError, SeparationError) as error:
                raise type(error)(f"without fold {number}, {error}") from None
            sizes[number] = len(test.y) if test.weights is None else test.weights.sum()
            losses[number] = _core.deviances(rows_of(test, link, threads), found.coefficients)
            advance(1)
    losses /= sizes[:, None]
    loss = np.average(losses, 0, sizes)
    se = np.sqrt(np.average((losses - loss) ** 2, 0, sizes) / (count - 1 or np.nan))
    best = int(loss.argmin())
    simplest = int(np.argmax(loss <= loss[best] + np.nan_to_num(se[best])))
    return PathValidation(
        loss, se, float(penalties[best]), float(penalties[simplest]), folds.labels
    )
