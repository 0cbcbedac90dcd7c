"""What robust covariances need of rows that are not in memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from ..data.sources.base import require_columns
from ..design.frame import ModelFrame
from ..results.training import Training, rows_of
from ..util.typing import Floats
from .clusters import LabelledScores, score_and_information
from .common import refuse_whole_leverage, weights_of

if TYPE_CHECKING:
    from ..design.chunked import Passes

_FEW_LABELS = 1 << 16


def scores_by_cluster(passes: Passes, request: bytes, cluster: Any) -> LabelledScores:
    """One read. Memory grows with the clusters, not with the rows."""
    require_columns(passes.source, cluster=cluster)
    work = partial(LabelledScores.of, request, column=cluster)
    return passes.reduce(work, _merged, [cluster], "Summing clusters")


def _merged(parts: Iterator[LabelledScores]) -> LabelledScores:
    pending, size = [], 0
    for part in parts:
        pending.append(part)
        # Merging only when the labels have doubled keeps the work linear.
        if (size := size + len(part.labels)) > 2 * len(pending[0].labels) + _FEW_LABELS:
            pending = [LabelledScores.merged(pending)]
            size = len(pending[0].labels)
    return LabelledScores.merged(pending)


def check_leverage(passes: Passes, fit: _core.Fit, link: str) -> None:
    """Refuse a row that fits itself exactly. One read."""
    work = partial(_check_chunk, fit.coefficients, fit.covariance_root(), link)
    passes.reduce(work, list, [], "Finding leverage")


def _check_chunk(coefficients: Floats, root: Floats, link: str, chunk: ModelFrame) -> None:
    # The core's solvers want both classes, which a chunk may lack and η does not depend on.
    halves = replace(chunk, y=np.full(len(chunk.y), 0.5), trials=None)
    training = Training(rows_of(halves, link, chunk.table.threads), None, chunk)
    if not len(weights := weights_of(training)):
        return
    eta = training.used(training.rows.linear_predictor(coefficients))
    plain = rows_of(replace(halves, offset=None), link, chunk.table.threads)
    variance = sum(training.used(plain.linear_predictor(axis)) ** 2 for axis in root.T)
    leverage = weights * score_and_information(link, eta, eta * 0)[1] * variance
    refuse_whole_leverage(training, leverage)
