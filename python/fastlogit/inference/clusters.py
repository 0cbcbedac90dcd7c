"""The rows' scores, summed by cluster.

Rows may be grouped in several ways at once: by two kinds of cluster, or by stratum and primary
unit. One pass sums the scores in each *cell*, a combination of labels that occurs, and the sums of
any one grouping follow from those.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.selection import TableColumn
from ..data.table import vector_table
from ..design.frame import ModelFrame
from ..fitting.sandwich import own_scores
from ..results.likelihood import Codes, Optimum
from ..results.training import Training
from ..util.errors import DataError
from ..util.typing import Floats
from .common import vector_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FEW_CELLS = 1 << 16


class ClusterLabels(NamedTuple):
    """An argument that labels the rows."""

    argument: str
    labels: Any
    """A column's name, or a label for each row of the data."""


class Partition(NamedTuple):
    """Each item's group, numbered from 0. An item in no group has a code of `size` or more."""

    codes: Codes
    size: int

    @classmethod
    def of(cls, labels: TableColumn, keep: NDArray[np.bool_] | None = None) -> Partition:
        """The groups of the kept rows, in order of first appearance."""
        table, name = labels
        return cls(*_core.group_codes(table.column(name), keep, table.threads))

    @classmethod
    def crossed(cls, partitions: Sequence[Partition]) -> Partition:
        """The combinations of groups that occur."""
        cells, *others = partitions
        for other in others:
            keep = (cells.codes < cells.size) & (other.codes < other.size)
            pairs = cells.codes.astype(np.int64) * other.size + other.codes
            cells = cls.of((vector_table(pairs * keep, "cell"), "cell"), keep)
        return cells

    def members(self) -> NDArray[np.intp]:
        """One item of each group."""
        members = np.zeros(self.size + 1, np.intp)
        members[np.minimum(self.codes, self.size)] = np.arange(len(self.codes))
        return members[:-1]

    def holds(self, marks: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Whether each group has a marked item."""
        return np.bincount(self.codes[marks], minlength=self.size) > 0


class Scores(NamedTuple):
    """A row for each group, and a column for each of the bread's axes' rows."""

    indexed: csr_array | None
    """The first columns, if they are many and sparse: a group meets few of a factor's levels."""
    dense: Floats

    def summed(self, groups: Partition) -> Scores:
        """The sums of the rows in each group."""
        from scipy.sparse import csc_array

        count = len(groups.codes)
        entries = np.ones(count), groups.codes, np.arange(count + 1)
        return self._times(csc_array(entries, shape=(groups.size, count)).tocsr())

    def scaled(self, factors: Floats) -> Scores:
        """Each row times its factor."""
        from scipy.sparse import csr_array

        steps = np.arange(len(factors) + 1)
        return self._times(csr_array((factors, steps[:-1], steps), shape=(len(factors),) * 2))

    def meat(self) -> Floats:
        """The sum of the rows' outer products."""
        indexed: Any = self.indexed
        meat: Floats = self.dense.T @ self.dense
        if indexed is not None:
            if is_full := 16 * indexed.nnz > np.prod(indexed.shape):
                indexed = indexed.toarray()
            own, across = indexed.T @ indexed, indexed.T @ self.dense
            meat = np.block([[own if is_full else own.toarray(), across], [across.T, meat]])
        return meat

    def _times(self, matrix: Any) -> Scores:
        return Scores(None if self.indexed is None else matrix @ self.indexed, matrix @ self.dense)


class CellScores(NamedTuple):
    """The scores of the cells of some groupings."""

    scores: Scores
    is_used: NDArray[np.bool_]
    """Whether the model uses any of the cell's rows."""
    groupings: list[Partition]
    """For each grouping, each cell's group."""
    labels: list[list[Any]] | None = None
    """For each grouping, its groups' labels, by which the cells of several chunks are merged."""


def cells_of(
    training: Training, fit: Optimum, link: str, groupings: Sequence[ClusterLabels], all_rows: bool
) -> CellScores:
    """One pass. Memory grows with the cells, not with the rows.

    With `all_rows`, rows that the model leaves out make cells too, whose scores are 0.
    """
    if not isinstance(fit, _core.Fit):
        frame = training.in_memory("clustered errors")
        cells, is_used, groups = cells_in(frame, groupings, all_rows)
        return CellScores(Scores(None, own_scores(training.rows, fit, *cells)), is_used, groups)
    request, is_chunked = _core.cluster_request(fit, link), training.frame is None
    work = partial(_of_chunk, request, groupings, all_rows, is_chunked, training.threads)
    return training.reduce(work, _merged, groupings, "Summing clusters")


def cells_in(
    frame: ModelFrame, groupings: Sequence[ClusterLabels], all_rows: bool
) -> tuple[Partition, NDArray[np.bool_], list[Partition]]:
    """Each row's cell, whether each cell is used, and each cell's group in each grouping."""
    is_used = frame.keep
    partitions = []
    for argument, labels in groupings:
        table, name = vector = vector_of(labels, argument, frame)
        partition = Partition.of(vector, None if all_rows else is_used)
        is_lost = partition.codes >= partition.size
        if (is_lost := is_lost if is_used is None else is_lost & is_used).any():
            raise DataError(
                f"{name!r} is missing in row {table.first_row + int(np.argmax(is_lost))}, which "
                "the model uses. Fill it in, or leave the row out of the fit."
            )
        partitions.append(partition)
    cells = Partition.crossed(partitions)
    used = cells.holds(is_used) if all_rows and is_used is not None else np.ones(cells.size, bool)
    if len(partitions) == 1:
        return cells, used, [Partition(np.arange(cells.size, dtype=np.uint32), cells.size)]
    members = cells.members()
    return cells, used, [Partition(own.codes[members], own.size) for own in partitions]


def _of_chunk(
    request: bytes,
    groupings: Sequence[ClusterLabels],
    all_rows: bool,
    with_labels: bool,
    threads: int | None,
    frame: ModelFrame,
) -> CellScores:
    from scipy.sparse import csr_array

    cells, is_used, groups = cells_in(frame, groupings, all_rows)
    outcomes = frame.y, frame.weights, frame.offset
    entries, width, dense = _core.cluster_scores(request, frame.design, outcomes, *cells, threads)
    scores = Scores(csr_array(entries, shape=(cells.size, width)) if width else None, dense)
    if not with_labels:
        return CellScores(scores, is_used, groups)
    table, keep = frame.table, None if all_rows else frame.keep
    labels = [
        table.distinct({"column": name}, table.complete_rows([name], keep), name)[0]
        for _, name in groupings
    ]
    return CellScores(scores, is_used, groups, labels)


def _merged(parts: Iterator[CellScores]) -> CellScores:
    pending, size = [], 0
    for part in parts:
        pending.append(part)
        # Merging only when the cells have doubled keeps the work linear.
        if (size := size + len(part.is_used)) > 2 * len(pending[0].is_used) + _FEW_CELLS:
            pending = [_merged_at_once(pending)]
            size = len(pending[0].is_used)
    return _merged_at_once(pending)


def _merged_at_once(parts: Sequence[CellScores]) -> CellScores:
    from scipy.sparse import csr_array, vstack

    if len(parts) == 1:
        return parts[0]
    labels, partitions = [], []
    for grouping in range(len(parts[0].groupings)):
        known: dict[Any, int] = {}
        codes = []
        for part in parts:
            own = cast(list[list[Any]], part.labels)[grouping]
            renumbered = np.array([known.setdefault(label, len(known)) for label in own], np.uint32)
            codes.append(renumbered[part.groupings[grouping].codes])
        labels.append(list(known))
        partitions.append(Partition(np.concatenate(codes), len(known)))
    cells = Partition.crossed(partitions)
    blocks = [part.scores.indexed for part in parts if part.scores.indexed is not None]
    dense = np.vstack([part.scores.dense for part in parts])
    scores = Scores(csr_array(vstack(blocks)) if blocks else None, dense).summed(cells)
    is_used = cells.holds(np.concatenate([part.is_used for part in parts]))
    members = cells.members()
    groups = [Partition(own.codes[members], own.size) for own in partitions]
    return CellScores(scores, is_used, groups, labels)
