"""Predictions for a source's rows, and their evaluation."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ..data.sources import open_source
from ..data.sources.base import Source, require_columns
from ..data.sources.chunks import Chunk
from ..data.table import Table
from ..util.checks import check_share
from ..validation.bins import Bins
from ..validation.evaluation import Evaluation, part_of, weight_type_of
from ..validation.outcomes import Part

if TYPE_CHECKING:
    from ..results.result import FitResult

EXACT_ROWS = 1 << 23
"""Up to this many rows, an evaluation keeps each one's probability."""


def _chosen(model: FitResult, source: Source, more: Iterable[object]) -> Source:
    kinds = dict(model.plan.inputs)
    return source.select([*kinds, *(name for name in more if isinstance(name, str))], kinds)


def predict_source(
    predict: Callable[..., Any], model: FitResult, data: Any, offset: Any, **options: Any
) -> Any:
    """`predict` on each chunk: a lazy result for a Dask DataFrame, and otherwise an array."""
    source = _chosen(model, open_source(data, threads=options["threads"]), [offset])
    if (table := source.in_memory()) is not None:
        return predict(model, table, offset=offset, **options)
    require_columns(source, offset=offset)
    # Dask looks through a task's arguments, and the training rows cannot be pickled.
    bare = replace(model, training=None)
    return source.collect(partial(_predicted, predict, bare, {**options, "offset": offset}))


def _predicted(
    predict: Callable[..., Any], model: FitResult, options: dict[str, Any], table: Table
) -> Any:
    return predict(model, table, **options | {"threads": table.threads})


def evaluate_source(
    model: FitResult, data: Any, threshold: float, weight_type: str | None, **options: Any
) -> Evaluation:
    """`Model.evaluate`, in memory that does not grow with the rows."""
    check_share("threshold", threshold, ends=True)
    source, y, weights = open_source(data), options["y"], options["weights"]
    own_weights = model.settings.weights_column if weights is None else None
    response = model.response._replace(trials_column=None).columns if y is None else [y]
    named = [weights, options["offset"], own_weights if own_weights in source.names else None]
    source = _chosen(model, source, [*response, *named])
    if (table := source.in_memory()) is not None:
        return model.evaluate(table, threshold=threshold, weight_type=weight_type, **options)
    given = None if weights is False else weights
    require_columns(source, y=y, weights=given, offset=options["offset"])
    shape = source.rough_shape()
    is_long = shape is not None and shape[0] > EXACT_ROWS
    work = partial(_part, model, options, float(threshold) if is_long else None)
    found = source.reduce(work, partial(_gathered, threshold=threshold), "Evaluating")
    if isinstance(found, Part):
        weight_type = weight_type_of(model, found, weights, weight_type)
        return Evaluation.of(found, model.response, threshold, weight_type)
    weight_type = weight_type_of(model, found.outline, weights, weight_type)
    return found.evaluation(model.response, weight_type)


def _part(
    model: FitResult, options: dict[str, Any], threshold: float | None, chunk: Chunk
) -> Part | Bins:
    part = part_of(model, chunk.table, **options)
    return part if threshold is None else Bins.of(part, threshold)


def _gathered(results: Iterable[Any], threshold: float) -> Part | Bins:
    """The parts end to end while they are few, and in bins once they are not."""
    pending: list[Any] = []
    size, is_binned = 0, False
    for result in results:
        if is_binned and isinstance(result, Part):
            result = Bins.of(result, threshold)
        is_binned = isinstance(result, Bins)
        pending.append(result)
        # A bin takes about as much memory as eight rows.
        size += 8 * len(result.keys) if is_binned else len(result.events)
        if size > EXACT_ROWS:
            bins = (own if is_binned else Bins.of(own, threshold) for own in pending)
            pending, size, is_binned = [Bins.join(list(bins))], 0, True
    return Bins.join(pending) if is_binned else Part.join(pending)
