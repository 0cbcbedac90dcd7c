"""Which effects the data determine, where coefficients are aliased or diverge."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.table import Mask
from ..util.typing import Floats

if TYPE_CHECKING:
    from ..results.result import FitResult
    from .population import Population


def is_aliased(model: FitResult, columns: Any, gradients: Floats) -> Mask:
    """For each effect of the terms in `columns`, whether their aliasing leaves it open."""
    is_open = np.zeros(len(gradients), bool)
    own = set(np.ravel(columns).tolist()) if model.estimates.relations else set()
    for relation in model.estimates.relations:
        if relation.columns[-1] in own:
            # The slack is in a row's units, which a gradient does not have.
            is_open |= relation._replace(slack=0.0).is_broken_by(gradients)
    return is_open


def is_unlike_training(rows: Population, columns: Any = ()) -> bool:
    """Whether other terms than those in `columns` are held where no prediction is determined."""
    return any(relation.columns[-1] not in columns for relation in rows.broken)


def is_unsettled(model: FitResult, values: Floats, gradients: Floats) -> Mask:
    """For each effect, whether it still changes as diverging coefficients go on growing."""
    if model.estimates.direction is None:
        return np.zeros(len(values), bool)
    return np.asarray(np.abs(gradients @ model.estimates.direction) > 1e-3 * np.abs(values) + 1e-9)


def diverging_among(model: FitResult, columns: Any) -> dict[int, int]:
    """Those of `columns` that have no finite estimate, with their signs."""
    among = set(np.ravel(columns).tolist()) if model.estimates.diverging else set()
    return {column: sign for column, sign in model.estimates.diverging if column in among}
