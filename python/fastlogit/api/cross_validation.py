"""How a formula does on rows that it was not fitted to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..data.split import assign_folds, codes_of, take_rows
from ..data.table import Table, as_table
from ..design.frame import prepare_formula
from ..scoring.scorer import UNSEEN, Unseen
from ..text import numbers as text
from ..util.checks import check_share
from ..util.errors import DataError, Error, check_choice
from ..util.progress import progress
from ..util.typing import Floats
from ..validation.comparison import table_of
from ..validation.evaluation import Evaluation
from ..validation.outcomes import Outcomes, Part, Predictions
from .glm import glm

if TYPE_CHECKING:
    import pandas as pd

    from ..model import Model

_ROW_OPTIONS = ("weights", "offset", "subset", "event", "weight_type", "missing")
_SHOWN = ("auc", "log_loss", "brier_score", "accuracy", "no_information_rate")


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation:
    """Each row's prediction by the model that did not see it, and how good those are."""

    models: tuple[Model, ...]
    evaluations: tuple[Evaluation, ...]
    """Each model on the fold that was held out of it."""
    pooled: Evaluation
    """All the held-out predictions together."""
    fold: NDArray[np.intp]
    """Each row's fold from 0, or -1 if the fits leave it out."""
    probability: Any
    """Each row's held-out probability, or NaN."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row of figures for each fold."""
        return table_of(dict(enumerate(self.evaluations)), "fold")

    @property
    def mean(self) -> pd.Series[float]:
        """Each figure's mean over the folds in which it exists."""
        return self.table.mean()

    @property
    def sd(self) -> pd.Series[float]:
        """Each figure's standard deviation over those folds."""
        return self.table.std()

    def __repr__(self) -> str:
        import pandas as pd

        shown = [*_SHOWN, "sensitivity", "specificity"]
        columns = {"mean": self.mean, "sd": self.sd, "pooled": pd.Series(self.pooled.to_dict())}
        return (
            f"{len(self.models)}-fold cross-validation of {self.models[0].formula}\n"
            f"{self.pooled.description}; classes at {self.pooled.threshold:g}\n\n"
            + pd.DataFrame(columns).loc[shown].to_string(float_format=text.figure)
        )


def cross_validate(
    formula: str,
    data: Any,
    *,
    folds: Any = 10,
    groups: Any = None,
    seed: Any = None,
    threshold: float = 0.5,
    unseen: Unseen = "raise",
    **options: Any,
) -> CrossValidation:
    """Fit a formula once without each fold, and judge it on that fold.

    Each fit learns its own levels, means and knots, so nothing leaks from the held-out rows.

    Args:
        folds: A number of random folds, stratified by the response; or each row's fold, as a
            column's name or an array. Those are numbered as they first appear.
        groups: A column's name or an array. Rows of one group stay in one fold.
        seed: The seed of the random folds.
        threshold: The probability from which a row is predicted to be the event.
        unseen: As in `predict`, for a level or a cell that only the held-out fold has.
        options: Passed to `glm`. Weights apply to the figures too.
    """
    check_share("threshold", threshold, ends=True)
    check_choice("unseen", unseen, UNSEEN)
    table = as_table(data)
    whole = prepare_formula(formula, table, **{k: options[k] for k in _ROW_OPTIONS if k in options})
    used = np.ones(table.n_rows, bool) if whole.weights is None else whole.weights > 0
    fold = np.full(table.n_rows, -1)
    fold[used] = _folds(table, whole.y[used], used, folds, groups, seed)
    # Every fit takes the weights and the event alike, whichever rows it happens to see.
    event = None if whole.response.grouped else whole.response.event
    options |= {"weight_type": whole.weight_type, "event": event, "subset": None}
    offset = options["offset"] if whole.external_offset else None

    models, parts, probability = [], [], np.full(table.n_rows, np.nan)
    with progress("Cross-validating", int(fold.max()) + 1, "folds") as advance:
        for number in range(fold.max() + 1):
            rows = np.flatnonzero(fold == number)
            try:
                model = _fit(formula, table, np.flatnonzero(used & (fold != number)), options)
                predictions = Predictions(_held_out(model, table, rows, offset, unseen), model.link)
            except Error as error:
                raise type(error)(f"with fold {number} held out, {error}") from None
            parts.append(Part.of(Outcomes.of(whole, rows), predictions))
            probability[rows] = predictions.probabilities
            models.append(replace(model, training=None))
            advance(1)

    joined = Part.join(parts)
    joined = joined._replace(missing=joined.missing + whole.n_missing)
    *evaluations, pooled = (
        Evaluation.of(part, whole.response, threshold, whole.weight_type)
        for part in (*parts, joined)
    )
    return CrossValidation(
        tuple(models), tuple(evaluations), pooled, fold, _by_row(probability, table)
    )


def _folds(table: Table, y: Floats, used: Any, folds: Any, groups: Any, seed: Any) -> Any:
    if not hasattr(folds, "__len__"):
        codes = None if groups is None else codes_of(groups, "groups", table, needed=used)[used]
        return assign_folds(y, folds, groups=codes, seed=seed)
    if groups is not None or seed is not None:
        raise DataError("folds already gives each row's fold, so groups and seed have no use.")
    codes = codes_of(folds, "folds", table, needed=used)[used]
    numbers = np.cumsum(np.bincount(codes) > 0) - 1
    if not numbers[-1]:
        raise DataError("folds has only one value. Give at least two folds.")
    return numbers[codes]


def _fit(formula: str, table: Table, rows: NDArray[np.intp], options: dict[str, Any]) -> Model:
    """The rows are copied, because under `subset` a spline learns from the others too, as in R."""
    given = {name: options.get(name) for name in ("weights", "offset")}
    arrays = {k: take_rows(v, rows) for k, v in given.items() if not isinstance(v, str | None)}
    return glm(formula, take_rows(table, rows), **options | arrays)


def _held_out(model: Model, table: Table, rows: Any, offset: Any, unseen: Unseen) -> Floats:
    own = None if offset is None else take_rows(offset, rows)
    try:
        return np.asarray(model.predict(take_rows(table, rows), "link", unseen=unseen, offset=own))
    except DataError:
        # This names the row by its place in the data.
        model.predict(table, unseen=unseen, offset=offset)
        raise


def _by_row(values: Floats, table: Table) -> Any:
    if table.index is None:
        return values
    import pandas as pd

    return pd.Series(values, table.index, name="probability", copy=False)
