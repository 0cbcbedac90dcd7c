"""Fitting a formula to a source."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..data.selection import Rows, Selection
from ..data.sources.base import Source, require_columns
from ..data.sources.chunks import Chunk, Types, check_types
from ..design.arguments import RowOptions
from ..design.chunked import Passes
from ..design.frame import DesignSpec, formula_settings, learn, prepare_formula
from ..design.sample import ChunkSample, rough_fit, sample_rows
from ..formula.builder import PlanBuilder, PlanOptions, columns_used
from ..formula.statistics import Statistic
from ..formula.terms import lay_out
from ..results.result import FitResult
from ..util.errors import FormulaError
from .glm import estimate
from .options import FitOptions


def fit_source(formula: str, source: Source, choices: RowOptions, options: FitOptions) -> FitResult:
    """Fit in memory if the columns fit the source's budget, and otherwise in passes."""
    weights, offset, subset, _, weight_type, missing = choices
    full_coding = bool(options.penalty)
    settings = formula_settings(formula, weights, offset, weight_type, missing, (), full_coding)
    try:
        layout = lay_out(
            formula, tuple(source.names), (*settings.named_columns, *source.index_names)
        )
    except FormulaError as error:
        raise FormulaError(str(error).replace("\n", source.advice() + "\n", 1)) from None
    named = [name for name in (weights, subset) if isinstance(name, str)]
    source = source.select([*columns_used(layout, settings), *named])
    if (table := source.in_memory()) is not None:
        frame = prepare_formula(formula, table, *choices, full_coding=full_coding)
        return estimate(frame, options)

    require_columns(source, weights=weights, offset=offset, subset=subset)
    source.hold()
    spec, sample = source.with_retry(lambda: _learn(formula, source, settings, choices))
    sampled = start = None
    if not options.penalty and options.start is None:
        sampled = sample_rows(sample, spec, options.link, options.threads)
    if sampled is not None:
        is_binomial = spec.response_info.response.distribution == "binomial"
        start = rough_fit(sampled, is_binomial)
        # A sample of several classes that cannot be fitted may lack one of them.
        sampled = sampled if is_binomial or start is not None else None
    passes = Passes(source, spec, options.link, sampled)
    with passes.sharing_reads(lambda rows: rows.fit(options.method, start)):
        started = options if start is None else options._replace(start=start)
        model = estimate(passes.described, started, passes.rows())
    return replace(model, training=model.training and model.training._replace(passes=passes))


def _learn(
    formula: str, source: Source, settings: PlanOptions, choices: RowOptions
) -> tuple[DesignSpec, list[ChunkSample]]:
    """How to prepare a chunk, and the sample that the first read draws."""
    builder = PlanBuilder.start(formula, source.header(), settings)
    selection = builder.selection._replace(subset_column=choices.subset)
    chunks, sample = source.chunk_count(), list[ChunkSample]()

    def read_rows(statistics: Sequence[Statistic]) -> Sequence[Any]:
        draw = partial(ChunkSample.draw, outcome=builder.outcome, chunks=chunks)
        visit = partial(
            _partial_results,
            source.types,
            selection,
            choices.missing,
            statistics,
            None if sample else draw,
        )
        merged: list[Any] = []
        for answers, piece in source.map(visit, f"Pass {source.reads + 1}"):
            if piece is not None:
                sample.append(piece)
            pairs = zip(statistics, merged, answers, strict=False)
            merged = [statistic.merge(*pair) for statistic, *pair in pairs] or answers
        return merged

    spec = learn(builder, read_rows, event=choices.event, weight_type=choices.weight_type)
    return spec._replace(selection=selection), sample


def _partial_results(
    types: Types,
    selection: Selection,
    missing: str,
    statistics: Sequence[Statistic],
    draw: Callable[[Chunk, Rows], ChunkSample | None] | None,
    chunk: Chunk,
) -> tuple[list[Any], ChunkSample | None]:
    check_types(chunk.table, types)
    rows = selection.rows(chunk.table, missing)
    partials = [statistic.partial(rows) for statistic in statistics]
    return partials, draw(chunk, rows) if draw else None
