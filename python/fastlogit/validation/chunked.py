"""The evaluation of a source's rows, in memory that does not grow with them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any, cast

from ..data.sources import open_source
from ..data.sources.base import require_columns
from ..data.sources.chunks import Chunk
from ..results.result import FitResult
from ..scoring.chunked import select_inputs
from ..util.checks import check_share
from ..util.errors import UnsupportedError
from ..util.typing import Data
from .bins import Bins
from .evaluation import Evaluation, chunk_of, evaluate, evaluation_of, weight_type_of
from .multiclass import MulticlassEvaluation
from .outcomes import EvaluationChunk

EXACT_ROWS = 1 << 23
"""Up to this many rows, an evaluation keeps each one's probability."""


def evaluate_source(
    model: FitResult, data: Any, threshold: float, weight_type: Any, **options: Any
) -> Evaluation | MulticlassEvaluation:
    """`Model.evaluate`, in memory that does not grow with the rows."""
    check_share("threshold", threshold, ends=True)
    source, y, weights = open_source(data), options["y"], options["weights"]
    own_weights = model.settings.weights_column if weights is None else None
    response = (
        model.response._replace(trials_column=None).columns
        if y is None
        else [y] * isinstance(y, str)
    )
    named = [weights, options["offset"], own_weights if own_weights in source.names else None]
    source = select_inputs(model, source, [*response, *named])
    classes = {value for own in model.response.values for value in own if isinstance(value, str)}
    if (
        classes
        and len(response) == 1
        and model.response.exprs == ({"column": model.response.name},)
    ):
        # As for a predictor, a CSV file's cells are read as the text that the model knows.
        kinds, levels = {response[0]: "text"}, {response[0]: classes}
        source = source.select(
            source.columns, {**source.kinds, **kinds}, {**source.levels, **levels}
        )
    if (table := source.in_memory()) is not None:
        return evaluate(
            model, cast(Data, table), threshold=threshold, weight_type=weight_type, **options
        )
    given = None if weights is False else weights
    require_columns(source, y=y, weights=given, offset=options["offset"])
    shape = source.rough_shape()
    is_long = shape is not None and shape[0] > EXACT_ROWS and model.offers("two_classes")
    work = partial(_part, model, options, float(threshold) if is_long else None)
    found = source.reduce(work, partial(_gathered, threshold=threshold), "Evaluating")
    if isinstance(found, EvaluationChunk):
        weight_type = weight_type_of(model, found, weights, weight_type)
        return evaluation_of(found, model.response, threshold, weight_type)
    weight_type = weight_type_of(model, found.outline, weights, weight_type)
    return found.evaluation(model.response, weight_type)


def _part(
    model: FitResult, options: dict[str, Any], threshold: float | None, chunk: Chunk
) -> EvaluationChunk | Bins:
    part = chunk_of(model, chunk.table, **options)
    return part if threshold is None else Bins.of(part, threshold)


def _gathered(results: Iterable[Any], threshold: float) -> EvaluationChunk | Bins:
    """The parts end to end while they are few, and in bins once they are not."""
    pending: list[Any] = []
    size, is_binned = 0, False
    for result in results:
        if is_binned and isinstance(result, EvaluationChunk):
            result = Bins.of(result, threshold)
        is_binned = isinstance(result, Bins)
        pending.append(result)
        # A bin takes about as much memory as eight rows.
        size += 8 * len(result.keys) if is_binned else len(result.actual)
        if size > EXACT_ROWS:
            if not is_binned and result.probabilities.ndim == 2:
                raise UnsupportedError(
                    "an evaluation of several classes keeps every probability, and so is limited "
                    f"to {EXACT_ROWS:,} rows. Evaluate a sample of the rows."
                )
            bins = (own if is_binned else Bins.of(own, threshold) for own in pending)
            pending, size, is_binned = [Bins.join(list(bins))], 0, True
    return Bins.join(pending) if is_binned else EvaluationChunk.join(pending)
