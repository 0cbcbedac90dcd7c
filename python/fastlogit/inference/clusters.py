"""The rows' scores, summed by cluster."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.split import stable_order
from ..design.frame import ModelFrame
from ..results.training import Training
from ..util.errors import DataError, UnsupportedError
from ..util.typing import Floats
from .common import WHOLE_LEVERAGE, repeats_of, vector_of, weights_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# HC2 and HC3 hold a number for each row and coefficient.
_MOST_CELLS = 1 << 28
_CELLS_AT_A_TIME = 1 << 20


class Clusters(NamedTuple):
    """Each row's cluster, numbered from 0 as they first appear in the rows that count."""

    codes: NDArray[np.uint32]
    size: int

    @classmethod
    def of(cls, prepared: ModelFrame, cluster: Any, threads: int | None = None) -> Clusters:
        """From a column's name, or a label for each row."""
        table, name = vector_of(cluster, "cluster", prepared)
        keep = None if prepared.weights is None else prepared.weights > 0
        codes, size = _core.group_codes(table.column(name), keep, threads)
        lost = codes >= size if keep is None else (codes >= size) & keep
        if lost.any():
            raise DataError(
                f"the cluster is missing in row {table.first_row + int(np.argmax(lost))}, which "
                "the model uses. Fill it in, or leave the row out of the fit."
            )
        return cls(codes, size)


class ClusterScores(NamedTuple):
    """A row for each cluster, and a column for each slot of the fit's working basis."""

    indexed: csr_array | None
    """The slots of factors' levels and of a sparse matrix, if there are many."""
    dense: Floats

    @classmethod
    def of(
        cls, request: bytes, prepared: ModelFrame, clusters: Clusters, threads: int | None = None
    ) -> ClusterScores:
        """The sums over these rows. `request` is from ``_core.cluster_request``."""
        outcomes = prepared.y, prepared.weights, prepared.offset
        indexed, width, dense = _core.cluster_scores(
            request, prepared.design, outcomes, *clusters, threads
        )
        if not width:
            return cls(None, dense)
        from scipy.sparse import csr_array

        return cls(csr_array(indexed, shape=(clusters.size, width)), dense)

    def meat(self) -> Floats:
        """The sum of the clusters' outer products."""
        indexed: Any = self.indexed
        meat: Floats = self.dense.T @ self.dense
        if indexed is not None:
            if is_full := 16 * indexed.nnz > np.prod(indexed.shape):
                indexed = indexed.toarray()
            own, across = indexed.T @ indexed, indexed.T @ self.dense
            meat = np.block([[own if is_full else own.toarray(), across], [across.T, meat]])
        return meat

    def filling(self, fit: _core.Fit) -> Floats:
        """The meat in the axes of the fit's covariance root, as ``Rows.sandwich_filling`` is."""
        root = _core.root_by_slot(fit)
        filling: Floats = root.T @ self.meat() @ root
        return filling


class LabelledScores(NamedTuple):
    """The sums over a chunk of the rows, which can be pickled and merged with other chunks'."""

    labels: list[Any]
    scores: ClusterScores

    @classmethod
    def of(cls, request: bytes, chunk: ModelFrame, column: str) -> LabelledScores:
        """The sums by the labels in a column of the chunk's table."""
        scores = ClusterScores.of(request, chunk, Clusters.of(chunk, column))
        keep = None if chunk.weights is None else chunk.weights > 0
        return cls(chunk.table.distinct({"column": column}, keep, column)[0], scores)

    @classmethod
    def merged(cls, parts: Sequence[LabelledScores]) -> LabelledScores:
        """The sums over all these parts' rows."""
        from scipy.sparse import csr_array, vstack

        known: dict[Any, int] = {}
        codes = [known.setdefault(label, len(known)) for part in parts for label in part.labels]
        places = np.array(codes, dtype=int), np.arange(len(codes))
        gather = csr_array((np.ones(len(codes)), places), shape=(len(known), len(codes)))
        blocks = [part.scores.indexed for part in parts if part.scores.indexed is not None]
        indexed = csr_array(gather @ vstack(blocks)) if blocks else None
        dense = gather @ np.vstack([part.scores.dense for part in parts])
        return cls(list(known), ClusterScores(indexed, dense))


def adjusted_filling(
    training: Training, fit: _core.Fit, link: str, clusters: Clusters, power: int
) -> Floats:
    """The filling of HC2 (`power` 1) or HC3 (2), as R's vcovCL defines them.

    A cluster's scores are multiplied by (I − ZZ'W)^(−power/2), where Z is its rows of the design
    times the covariance root. That needs no matrix the size of the cluster: see `_grown`.
    """
    prepared, root = training.in_memory("clustered HC2 or HC3"), fit.covariance_root()
    weights, repeats, rank = weights_of(training), repeats_of(training), root.shape[1]
    if len(weights) * rank > _MOST_CELLS:
        raise UnsupportedError(
            f"clustered HC2 and HC3 are limited to {_MOST_CELLS:,} rows × coefficients. Use HC0 or "
            "HC1, which have no limit."
        )
    eta = training.used(training.rows.linear_predictor(fit.coefficients))
    scores, information = score_and_information(link, eta, training.used(prepared.y))
    # Separated rows have no leverage, and no part in the covariance.
    leverage = training.used(training.rows.leverage(fit))
    repeats = repeats * (leverage > 0)
    weights = weights * (repeats > 0)
    scores, information = weights * scores, weights * information
    unit_scores = np.divide(scores, repeats, out=np.zeros(len(scores)), where=repeats > 0)
    plain = _core.Rows(
        prepared.design, prepared.y, prepared.weights, None, None, link, training.threads
    )
    whitened = np.empty((len(weights), rank))
    for axis in range(rank):
        whitened[:, axis] = training.used(plain.linear_predictor(root[:, axis]))

    filling = np.zeros((rank, rank))
    for rows in _equal_clusters(clusters.codes[clusters.codes < clusters.size], rank):
        z, own = whitened.take(rows, axis=0), information[rows]
        pull = _sum_rows(z, own * unit_scores[rows])
        grown = _grown(z, own, pull, power, float(leverage[rows].sum(axis=1).max()))
        sums = _sum_rows(z, scores[rows] + repeats[rows] * _times(z, grown))
        filling += sums.T @ sums
    return filling


def _grown(z: Floats, information: Floats, pull: Floats, power: int, bound: float) -> Floats:
    """f(Z'WZ) times each cluster's `pull`, where f(h) is ((1 − h)^(−power/2) − 1) / h.

    No eigenvalue is above `bound`. Among many clusters that is small, and f's series is short.
    """
    if bound < 0.1:
        term = total = pull * (power / 2)
        for order in range(1, math.ceil(-12 / math.log10(max(bound, 1e-12)))):
            term = _sum_rows(z, information * _times(z, term)) * ((power / 2 + order) / (order + 1))
            total = total + term
        return total
    _, sizes, axes = np.linalg.svd(np.sqrt(information)[..., None] * z, full_matrices=False)
    if (leverages := sizes**2).max() > WHOLE_LEVERAGE:
        raise UnsupportedError(
            "one cluster alone decides a coefficient, as when the model has a term for the "
            "clusters, so HC2 and HC3 divide by zero. Use HC0 or HC1."
        )
    spare = 1 - leverages
    return _sum_rows(axes, _times(axes, pull) / (spare if power == 2 else spare + np.sqrt(spare)))


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def _sum_rows(matrices: Floats, weights: Floats) -> Floats:
    return (weights[:, None] @ matrices)[:, 0]


def score_and_information(link: str, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
    p, q, density = (
        _core.link_term(link, t, eta) for t in ("probability", "complement", "density")
    )
    ratio = np.divide(density, p * q, out=np.zeros(len(eta)), where=p * q > 0)
    return ratio * (y * q - (1 - y) * p), ratio * density


def _equal_clusters(codes: NDArray[np.uint32], width: int) -> Iterator[NDArray[np.intp]]:
    """The clusters in batches of one size: for each, a matrix of its clusters' rows."""
    order, sizes = stable_order(codes), np.bincount(codes)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        firsts, step = starts[sizes == size], max(1, _CELLS_AT_A_TIME // (size * width))
        for first in range(0, len(firsts), step):
            yield order[firsts[first : first + step, None] + np.arange(size)]
