"""Robust covariances, as R's sandwich package gives them."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .. import _core
from ..errors import DataError, UnsupportedError, check_choice
from ..estimates import Floats
from ..training import Training, sandwich_root
from .clusters import Clusters, ClusterScores, adjusted_filling
from .common import refuse_whole_leverage
from .refits import Refits

if TYPE_CHECKING:
    from ..model import Model

_LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


def robust(
    model: Model, type: str | None = None, *, cluster: Any = None, data: Any = None
) -> Model:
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
    refits, power = Refits(model, data), _LEVERAGE_POWERS[type]
    training, fit = refits.training, refits.exact()
    size, rank = model.statistics.sample_size, model.statistics.rank
    if type == "HC1" and size <= rank:
        raise UnsupportedError("HC1 needs more rows than coefficients, and this model has no more.")
    if cluster is None:
        if power:
            _check_leverage(model, training, fit)
        is_frequency = model.settings.weight_type == "frequency"
        filling = training.rows.sandwich_filling(fit, power, is_frequency)
        filling *= size / (size - rank) if type == "HC1" else 1
        root, description = sandwich_root(fit.covariance_root(), filling), type
    else:
        filling, count = _cluster_filling(model, training, fit, cluster, power)
        filling *= (size - 1) / (size - rank) if type == "HC1" else 1
        # The clusters' scores sum to 0, so in any further axes there is only rounding.
        root = sandwich_root(fit.covariance_root(), filling, count - (not model.settings.firth))
        name = cluster if isinstance(cluster, str) else getattr(cluster, "name", None)
        description = f"{type}, clustered" + (f" by {name}" if name else "")
    root.setflags(write=False)
    return replace(
        model,
        settings=model.settings._replace(covariance=description),
        estimates=model.estimates._replace(covariance_root=root),
        training=training,
    )


def _cluster_filling(
    model: Model, training: Training, fit: _core.Fit, cluster: Any, power: int
) -> tuple[Floats, int]:
    """The filling, and the number of clusters."""
    request = _core.cluster_request(fit, model.link)
    if training.passes is not None and not power:
        from .chunked import scores_by_cluster

        labels, scores = scores_by_cluster(training.passes, request, cluster)
        count = _several(len(labels))
    else:
        prepared = training.in_memory("clustered HC2 or HC3, unlike HC0 and HC1,")
        clusters = Clusters.of(prepared, cluster, training.threads)
        count = _several(clusters.size)
        if power:
            return adjusted_filling(training, fit, model.link, clusters, power), count
        scores = ClusterScores.of(request, prepared, clusters, training.threads)
    return scores.filling(fit) * count / (count - 1), count


def _several(count: int) -> int:
    if count < 2:
        raise DataError("all the rows are in one cluster, and a covariance needs at least two.")
    return count


def _check_leverage(model: Model, training: Training, fit: _core.Fit) -> None:
    # Otherwise a row that fits itself exactly is separated, and has no part in the covariance.
    if not (model.response.grouped or model.settings.firth):
        return
    if training.passes is None:
        refuse_whole_leverage(training, training.used(training.rows.leverage(fit)))
    else:
        from .chunked import check_leverage

        check_leverage(training.passes, fit, model.link)
