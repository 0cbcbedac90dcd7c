"""Fitting a formula to a source."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..data.selection import Rows, Selection
from ..data.sources.base import Source, require_columns
from ..data.sources.chunks import Chunk, Types, check_types
from ..design.chunked import Passes
from ..design.frame import DesignSpec, formula_settings, learn, prepare_formula
from ..design.sample import Piece, rough_fit, sample_rows
from ..formula.builder import PlanBuilder, Settings, columns_used
from ..formula.statistics import Question
from ..formula.terms import lay_out
from ..results.result import FitResult
from ..util.errors import FormulaError
from .glm import estimate
from .options import FitOptions, RowOptions


def fit_source(
    formula: str, source: Source, choices: RowOptions, controls: FitOptions
) -> FitResult:
    """Fit in memory if the columns fit the source's budget, and otherwise in passes."""
    weights, offset, subset, _, weight_type, missing = choices
    full_coding = bool(controls.penalty)
    settings = formula_settings(formula, weights, offset, weight_type, missing, (), full_coding)
    try:
        layout = lay_out(formula, tuple(source.names), (*settings[1:3], *source.index_names))
    except FormulaError as error:
        raise FormulaError(str(error).replace("\n", source.advice() + "\n", 1)) from None
    named = [name for name in (weights, subset) if isinstance(name, str)]
    source = source.select([*columns_used(layout, settings), *named])
    if (table := source.in_memory()) is not None:
        frame = prepare_formula(formula, table, **choices._asdict(), full_coding=full_coding)
        return estimate(frame, controls)

    require_columns(source, weights=weights, offset=offset, subset=subset)
    source.hold()
    spec, sample = source.with_retry(lambda: _learn(formula, source, settings, choices))
    sampled = start = None
    if not controls.penalty and controls.start is None:
        sampled = sample_rows(sample, spec, controls.link, controls.threads)
    if sampled is not None:
        is_binomial = spec.findings.response.distribution == "binomial"
        start = rough_fit(sampled, is_binomial)
        # A sample of several classes that cannot be fitted may lack one of them.
        sampled = sampled if is_binomial or start is not None else None
    passes = Passes(source, spec, controls.link, sampled)
    with passes.sharing_reads(lambda rows: rows.fit(controls.method, start)):
        started = controls if start is None else controls._replace(start=start)
        model = estimate(passes.described, started, passes.rows())
    return replace(model, training=model.training and model.training._replace(passes=passes))


def _learn(
    formula: str, source: Source, settings: Settings, choices: RowOptions
) -> tuple[DesignSpec, list[Piece]]:
    """How to prepare a chunk, and the sample that the first read draws."""
    builder = PlanBuilder.start(formula, source.header(), settings)
    selection = builder.selection._replace(subset_column=choices.subset)
    chunks, sample = source.chunk_count(), list[Piece]()

    def fold(questions: Sequence[Question]) -> Sequence[Any]:
        draw = partial(Piece.draw, outcome=builder.outcome, chunks=chunks)
        ask = partial(
            _ask, source.types, selection, choices.missing, questions, None if sample else draw
        )
        merged: list[Any] = []
        for answers, piece in source.map(ask, f"Pass {source.reads + 1}"):
            if piece is not None:
                sample.append(piece)
            pairs = zip(questions, merged, answers, strict=False)
            merged = [question.merge(*pair) for question, *pair in pairs] or answers
        return merged

    spec = learn(builder, fold, event=choices.event, weight_type=choices.weight_type)
    return spec._replace(selection=selection), sample


def _ask(
    types: Types,
    selection: Selection,
    missing: str,
    questions: Sequence[Question],
    draw: Callable[[Chunk, Rows], Piece | None] | None,
    chunk: Chunk,
) -> tuple[list[Any], Piece | None]:
    check_types(chunk.table, types)
    rows = selection.rows(chunk.table, missing)
    return [question.ask(rows) for question in questions], draw(chunk, rows) if draw else None
