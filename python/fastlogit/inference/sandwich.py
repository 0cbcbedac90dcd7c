"""Robust covariances, as R's sandwich package gives them."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .. import _core
from ..fitting.refits import Refits
from ..results.training import Training, check_unchanged, sandwich_root, training_of
from ..util.errors import DataError, NotFiniteError, UnsupportedError, check_choice
from ..util.typing import Floats
from .clusters import Clusters, ClusterScores, adjusted_filling
from .common import refuse_whole_leverage

if TYPE_CHECKING:
    from ..results.result import FitResult

_LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
# With more coefficients, correcting the fit's covariance takes longer than fitting again.
_NARROW = 100


def robust(
    model: FitResult, type: str | None = None, *, cluster: Any = None, data: Any = None
) -> FitResult:
    """The same model with a sandwich covariance, which all its errors, tests and intervals use.

    Args:
        type: "HC0", "HC1", "HC2" or "HC3". As in R, the default is "HC3", or "HC0" with clusters.
        cluster: A column's name, or a label for each row of the data. Rows with one label may
            depend on each other.
        data: The training rows, which a loaded model needs.
    """
    if type is None:
        type = "HC3" if cluster is None else "HC0"
    check_choice("type", type, _LEVERAGE_POWERS)
    model.covariance_root()
    power, size, rank = _LEVERAGE_POWERS[type], model.statistics.sample_size, model.statistics.rank
    if type == "HC1" and size <= rank:
        raise UnsupportedError("HC1 needs more rows than coefficients, and this model has no more.")
    training, clusters = training_of(model, data, check=False), None
    if cluster is not None and (power or training.passes is None):
        prepared = training.in_memory("clustered HC2 or HC3, unlike HC0 and HC1,")
        clusters = Clusters.of(prepared, cluster, training.threads)
    root = None
    if not power and rank <= _NARROW and (cluster is None or (clusters and clusters.size > rank)):
        root = _without_refit(model, training, clusters)
    if root is None:
        root = _by_refit(model, training, clusters or cluster, power)
    if type == "HC1":
        root *= math.sqrt((size - (cluster is not None)) / (size - rank))
    root.setflags(write=False)

    if cluster is not None:
        name = cluster if isinstance(cluster, str) else getattr(cluster, "name", None)
        type += ", clustered" + (f" by {name}" if name else "")
    settings = model.settings._replace(covariance=type)
    estimates = model.estimates._replace(covariance_root=root)
    described = model.columns, model.formula, model.response
    return model.__class__(*described, settings, estimates, model.statistics, training)


def _without_refit(
    model: FitResult, training: Training, clusters: Clusters | None
) -> Floats | None:
    """A root of HC0, unless that is singular."""
    fit, meat, is_frequency = training.fit, None, model.settings.weight_type == "frequency"
    assert fit is not None, "only a penalised model has none"
    if clusters:
        meat = _scores(model, training, fit, clusters).meat()
        meat *= clusters.size / (clusters.size - 1)
    try:
        root, deviance, distance = _core.robust_root(training.rows, fit, is_frequency, meat)
    except NotFiniteError:
        return None
    check_unchanged(model, training, deviance, distance)
    return root


def _by_refit(model: FitResult, training: Training, cluster: Any, power: int) -> Floats:
    """`cluster` is None, `Clusters`, or for rows that are not in memory a column's name."""
    fit, most = Refits(replace(model, training=training)).exact(), None
    if cluster is None:
        if power:
            _check_leverage(model, training, fit)
        is_frequency = model.settings.weight_type == "frequency"
        filling = training.rows.sandwich_filling(fit, power, is_frequency)
    else:
        if power:
            count = _several(cluster.size)
            filling = adjusted_filling(training, fit, model.link, cluster, power)
        else:
            scores = _scores(model, training, fit, cluster)
            count = _several(len(scores.dense))
            filling = scores.filling(fit) * count / (count - 1)
        # The clusters' scores sum to 0, so in any further axes there is only rounding.
        most = count - (not model.settings.firth)
    return sandwich_root(fit.covariance_root(), filling, most)


def _scores(model: FitResult, training: Training, fit: _core.Fit, cluster: Any) -> ClusterScores:
    request = _core.cluster_request(fit, model.link)
    if training.passes is None:
        return ClusterScores.of(request, training.in_memory("a cluster"), cluster, training.threads)
    from .chunked import scores_by_cluster

    return scores_by_cluster(training.passes, request, cluster).scores


def _several(count: int) -> int:
    if count < 2:
        raise DataError("all the rows are in one cluster, and a covariance needs at least two.")
    return count


def _check_leverage(model: FitResult, training: Training, fit: _core.Fit) -> None:
    # Otherwise a row that fits itself exactly is separated, and has no part in the covariance.
    if not (model.response.grouped or model.settings.firth):
        return
    if training.passes is None:
        refuse_whole_leverage(training, training.used(training.rows.leverage(fit)))
    else:
        from .chunked import check_leverage

        check_leverage(training.passes, fit, model.link)
