"""A sample that is drawn while the plan is learnt, and whose fit starts the solver close by.

It only saves reads: the estimate is that of all the rows, wherever the solver starts.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.selection import Rows
from ..data.sources.chunks import Chunk, join, take
from ..formula.outcome import Outcome
from ..plan.expr import one_of
from ..util.errors import ConvergenceError, DataError, SeparationError
from ..util.typing import Floats
from .frame import DesignSpec
from .rows import rows_of

_CELLS = 1 << 20
_FEWEST_ROWS = 1 << 14
_USUAL_SHARE, _LARGEST_SHARE = 1 / 128, 1 / 16
_MOST_QUOTAS = 8
_MOST_STRATA = 20


class ChunkSample(NamedTuple):
    """Some rows of one chunk, and how many of its rows each stands for."""

    data: Any
    weights: Floats

    @classmethod
    def draw(
        cls, chunk: Chunk, rows: Rows, outcome: Outcome | None, chunks: int | None
    ) -> ChunkSample | None:
        """A share of the sample for one of so many chunks, equally from each class."""
        if not (count := rows.count()):
            return None
        # Where their number is unknown, the shares fall off, and their sum grows as its logarithm.
        share = 1 / (chunks or 1 + chunk.first_row / len(chunk.data))
        quota = share * max(_CELLS // len(chunk.table.names), _FEWEST_ROWS)
        # The longer a read takes, the more a closer start is worth.
        quota = min(max(quota, count * _USUAL_SHARE), _MOST_QUOTAS * quota, count * _LARGEST_SHARE)
        strata, generator = _strata(rows, outcome), np.random.default_rng(0)
        each = max(1, int(quota) // max(2, len(strata)))
        positions, weights = [], []
        for members in strata:
            if size := min(each, len(members)):
                # One from each of equal stretches, which suits sorted and periodic rows alike.
                stride = len(members) / size
                picks = ((np.arange(size) + generator.random(size)) * stride).astype(np.intp)
                positions.append(members.take(picks, mode="clip"))
                weights.append(np.full(size, stride))
        return cls(take(chunk.data, np.concatenate(positions)), np.concatenate(weights))


def _strata(rows: Rows, outcome: Outcome | None) -> list[NDArray[np.intp]]:
    """The rows that are used, class by class if the classes are few."""
    used = np.ones(rows.table.n_rows, bool) if rows.keep is None else rows.keep
    marks = [used]
    if outcome is not None and len(outcome.exprs) == 2:
        has_events = rows.numbers(outcome.exprs[0], outcome.name) > 0
        marks = [has_events & used, ~has_events & used]
    elif outcome is not None and len(outcome.exprs) == 1:
        expr, table = outcome.exprs[0], rows.table
        if len(classes := table.distinct(expr, rows.keep, outcome.name)[0]) <= _MOST_STRATA:
            marks = [table.numbers(one_of(expr, [own]), rows.keep, "") == 1 for own in classes]
    return list(map(np.flatnonzero, marks))


def sample_rows(
    pieces: Sequence[ChunkSample], spec: DesignSpec, link: str, threads: int | None
) -> _core.Rows | None:
    """The sample as the solver takes it. None if it has a fault, which the whole will show."""
    try:
        frame = spec.prepare(Chunk(join([piece.data for piece in pieces]), threads=threads).table)
    except DataError:
        return None
    weights = np.concatenate([piece.weights for piece in pieces])
    if frame.weights is not None:
        weights *= frame.weights
    # Firth's penalty is then worth half a row of the class that is drawn most fully.
    weights /= np.quantile(weights, 0.25) or 1
    return rows_of(replace(frame, weights=weights, trials=None), link, threads)


def rough_fit(rows: _core.Rows, is_binomial: bool) -> Floats | None:
    """Finite coefficients, even if the sample is separated where the whole is not."""
    for method in ("irls", "firth") if is_binomial else ("irls",):
        with suppress(ConvergenceError, DataError, SeparationError):
            fit = rows.fit(method, max_iter=30)
            if fit.separation is None:
                return fit.coefficients
    return None
