"""Output for readers: tables for a paper, and a model's report as one page of HTML."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..results.training import training_of
from ..util.atomic import atomic_path
from ..util.checks import check_share
from ..util.errors import DataError, UnsupportedError, require

if TYPE_CHECKING:
    from ..results.result import FitResult


def report(
    model: FitResult,
    path: str | os.PathLike[str],
    data: Any = None,
    *,
    test: Any = None,
    per: Any = None,
    threshold: float = 0.5,
    title: str = "Logistic regression",
) -> None:
    """Write one page of HTML, which needs no other file: fit, effects, diagnostics, validation.

    Args:
        data: The training rows, for a loaded model. Any other rows serve as `test`.
        test: The rows to validate on. Without them the training rows are used, and the page says
            so. For a model of a matrix, this and `data` are pairs ``(X, y)``.
        per: The units of the odds ratios and marginal effects, as in ``{"income": 10_000}``.
        threshold: The probability from which a row is predicted to be the event.
    """
    with atomic_path(path) as scratch, open(scratch, "w", encoding="utf-8") as file:
        file.write(html_of(model, data, test=test, per=per, threshold=threshold, title=title))


def html_of(
    model: FitResult, data: Any, *, test: Any, per: Any, threshold: float, title: str
) -> str:
    """The page that :func:`report` writes."""
    from . import page, sections

    require("matplotlib", "plot")
    check_share("threshold", threshold, ends=True)
    if data is not None:
        try:
            model = replace(model, training=training_of(model, data))
        except (DataError, UnsupportedError):
            if test is not None:
                raise
            test = data
    if sections.has_rows(model):
        training_of(model)
    tested = None
    if test is not None:
        tested = model.evaluate(*test if isinstance(test, tuple) else [test], threshold=threshold)
    parts = {
        "Fit": sections.fit(model),
        "Effects": sections.effects(model, per, None if sections.has_rows(model) else test),
        "Diagnostics": sections.diagnostics(model),
        "Validation": sections.validation(model, tested, threshold),
    }
    subtitle = model.formula or f"A matrix of {len(model.plan.inputs):,} columns"
    return page.document(str(title), subtitle, parts)
