"""The report's section for a model with supervised bins."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from .. import plots
from ..data.table import as_table
from ..effects.rows import holds_rows
from ..results.result import FitResult
from ..scorecard.bins import binned_factors, bins
from ..scorecard.card import Scorecard, scorecard
from ..scorecard.drift import psi
from ..util.errors import DataError, UnsupportedError
from . import page

_MOST_PICTURES, _SIZE = 24, (5.05, 3.4)


def section(model: FitResult, test: Any) -> Iterator[str]:
    """The points, each variable's bins, and the drift from the training rows to the test rows."""
    try:
        names = list(binned_factors(model))
    except UnsupportedError:
        return
    card = None
    try:
        card = scorecard(model)
        yield from (page.heading("Points"), page.frame(card.table))
    except UnsupportedError as error:
        yield from (page.note(f"No points are shown: {error}"), page.frame(bins(model)))
    yield page.heading("Bins")
    yield page.side_by_side(
        page.picture(partial(plots.bins, model, name), f"The bins of {name}", _SIZE)
        for name in names[:_MOST_PICTURES]
    )
    if len(names) > _MOST_PICTURES:
        yield page.note(f"{_MOST_PICTURES} of the {len(names):,} variables are drawn.")
    yield page.heading("Stability")
    if test is None or not holds_rows(model):
        yield page.note("This compares the training rows with test rows, and needs both.")
        return
    try:
        drift = _drift(model, card, as_table(test))
    except (DataError, UnsupportedError) as error:
        yield page.note(f"Not shown: {error}")
        return
    yield page.note(
        "The population stability index from the training rows to the test rows. Under 0.1 is "
        "usually read as stable, and over 0.25 as a large shift."
    )
    if model.settings.weight_type or model.response.grouped:
        yield page.note("Each row counts once here, whatever its weight or its trials.")
    yield page.frame(drift.to_frame())


def _drift(model: FitResult, card: Scorecard | None, test: Any) -> Any:
    assert model.training is not None
    frame = model.training.in_memory("a measure of drift")
    used = frame.used
    before = {name: frame.table.to_numpy(name)[used] for name, _ in model.plan.inputs}
    inputs = psi(before, test)
    if card is None:
        return inputs
    score = psi(card.points(before, unseen="nan"), card.points(test, unseen="nan"))
    return pd.concat([pd.Series({"(Score)": score}, name=inputs.name), inputs])
