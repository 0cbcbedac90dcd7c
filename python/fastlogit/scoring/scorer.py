"""Scoring one record at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from .._core import Scorer
from ..util.errors import UnsupportedError, check_choice

if TYPE_CHECKING:
    from ..results.result import FitResult

Unseen = Literal["raise", "nan", "reference", "zero"]
UNSEEN = ("raise", "nan", "reference", "zero")


def scorer(model: FitResult, unseen: Unseen = "raise") -> Scorer:
    """An object whose `score` and `contributions` take a dict of raw values, or a list of dicts.

    It gives exactly what `predict` gives, and threads can share it. `unseen` is as in `predict`.
    """
    if model.settings.external_offset:
        raise UnsupportedError(
            "this model's offset was an array, which a record does not hold. Fit it again with "
            "the offset as a column, or call predict(data, offset=...)."
        )
    return compiled_scorer(model, unseen)


def check_unseen(model: FitResult, unseen: str) -> None:
    """Refuse a way of scoring new levels that does not exist, or has no meaning for this model."""
    check_choice("unseen", unseen, UNSEEN)
    if unseen == "zero" and not model.settings.penalty:
        raise UnsupportedError(
            'unseen="zero" needs a penalty: without one, a level with no effect is just the '
            'reference level. Write lump(g) to pool new levels with rare ones, or pass "reference".'
        )


def compiled_scorer(model: FitResult, unseen: Unseen) -> Scorer:
    """The model's plan and coefficients as the core runs them, made once for each `unseen`."""
    check_unseen(model, unseen)
    made: dict[str, Scorer] = vars(model).setdefault("_scorers", {})
    if unseen not in made:
        made[unseen] = Scorer(model.plan.compiled, model.estimates.for_scoring, model.link, unseen)
    return made[unseen]
