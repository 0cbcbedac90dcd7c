"""A sample that is drawn while the plan is learnt, and whose fit starts the solver close by."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..data.selection import Rows
from ..data.sources.chunks import Chunk, join, take
from ..formula.outcome import Outcome
from ..formula.values import one_of
from ..util.errors import ConvergenceError, DataError, SeparationError
from ..util.typing import Floats
from .frame import DesignSpec

_CELLS = 1 << 20
_FEWEST_ROWS = 1 << 14
_USUAL_SHARE, _LARGEST_SHARE = 1 / 128, 1 / 16
_MOST_QUOTAS = 8
# The solver centres its columns on the first few rows. A sample that starts with the same ones
# shows what it will ask of the whole.
_LEADING_ROWS = 8


class Piece(NamedTuple):
    """Some rows of one chunk, and how many of its rows each stands for."""

    data: Any
    weights: Floats

    @classmethod
    def draw(
        cls, chunk: Chunk, rows: Rows, outcome: Outcome | None, chunks: int | None
    ) -> Piece | None:
        """A share of the sample for one of so many chunks, half from each class."""
        used = None if rows.keep is None else np.flatnonzero(rows.keep)
        if not (count := rows.count()):
            return None
        # Where their number is unknown, the shares fall off, and their sum grows as its logarithm.
        share = 1 / (chunks or 1 + chunk.first_row / len(chunk.data))
        quota = share * max(_CELLS // len(chunk.table.names), _FEWEST_ROWS)
        # The longer a read takes, the more a closer start is worth.
        quota = min(max(quota, count * _USUAL_SHARE), _MOST_QUOTAS * quota, count * _LARGEST_SHARE)
        each = max(1, int(quota) // 2)
        marks = _classes(rows, outcome)[slice(None) if rows.keep is None else rows.keep]
        generator = np.random.default_rng(0)
        positions = [np.arange(min(count, _LEADING_ROWS) if chunk.first_row == 0 else 0)]
        weights = [np.ones(len(positions[0]))]
        for members in map(np.flatnonzero, (marks, ~marks)):
            if size := min(each, len(members)):
                # One from each of equal stretches, which suits sorted and periodic rows alike.
                stride = len(members) / size
                picks = ((np.arange(size) + generator.random(size)) * stride).astype(np.intp)
                positions.append(members.take(picks, mode="clip"))
                weights.append(np.full(size, stride))
        chosen = np.concatenate(positions)
        return cls(take(chunk.data, chosen if used is None else used[chosen]), np.hstack(weights))


def _classes(rows: Rows, outcome: Outcome | None) -> Any:
    """True in the rows of one class, before it is known which is the event."""
    if outcome is None:
        return np.zeros(rows.table.n_rows, bool)
    expr, first = outcome.exprs[0], 0 if rows.keep is None else int(np.argmax(rows.keep))
    if outcome.kind == "text":
        one_row = np.zeros(rows.table.n_rows, bool)
        one_row[first] = True
        expr = one_of(expr, rows.table.distinct(expr, one_row, outcome.name)[0])
    values = rows.numbers(expr, outcome.name)
    return values == (0 if len(outcome.exprs) == 2 else values[first])


def sample_rows(
    pieces: Sequence[Piece], recipe: DesignSpec, link: str, threads: int | None
) -> _core.Rows | None:
    """The sample as the solver takes it. None if it has a fault, which the whole will show."""
    if recipe.findings.response.distribution != "binomial":
        # The draw is balanced between two classes, and may miss a third.
        return None
    try:
        table = Chunk(join([piece.data for piece in pieces]), threads=threads).table
        prepared = recipe.prepare(table)
    except DataError:
        return None
    weights = np.concatenate([piece.weights for piece in pieces])
    if prepared.weights is not None:
        weights *= prepared.weights
    # Firth's penalty is then worth half a row of the class that is drawn most fully.
    weights /= np.quantile(weights, 0.25) or 1
    return _core.Rows(prepared.design, prepared.y, weights, prepared.offset, None, link, threads)


def rough_fit(rows: _core.Rows) -> Floats | None:
    """Finite coefficients, even if the sample is separated where the whole is not."""
    for method in ("irls", "firth"):
        with suppress(ConvergenceError, DataError, SeparationError):
            fit = rows.fit(method, max_iter=30)
            if fit.separation is None:
                return fit.coefficients
    return None
