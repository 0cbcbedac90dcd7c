"""Predictions for a source's rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ..data.known import inputs_of
from ..data.sources import open_source
from ..data.sources.base import Source, require_columns
from ..data.table import Table
from .groups import expanded

if TYPE_CHECKING:
    from ..results.result import FitResult


def select_inputs(model: FitResult, source: Source, more: Iterable[object]) -> Source:
    """The model's inputs, and those of `more` that are the names of columns."""
    kinds, levels = inputs_of(expanded(model).plan)
    return source.select([*kinds, *(name for name in more if isinstance(name, str))], kinds, levels)


def predict_source(
    predict: Callable[..., Any], model: FitResult, data: Any, offset: Any, **options: Any
) -> Any:
    """`predict` on each chunk: a lazy result for a Dask DataFrame, and otherwise an array."""
    source = select_inputs(model, open_source(data, threads=options["threads"]), [offset])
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
