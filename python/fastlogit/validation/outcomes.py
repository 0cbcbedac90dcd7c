"""What happened in some rows, and what a model said of them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from ..data.selection import Selection, as_vector
from ..data.table import Mask, Table, as_table
from ..design.frame import ModelFrame, response_table
from ..families.response import Response, as_level
from ..metrics.inputs import total
from ..metrics.losses import surprise
from ..results.result import FitResult
from ..scoring.predict import has_names
from ..util.errors import DataError
from ..util.typing import Floats

if TYPE_CHECKING:
    pass


class Outcomes(NamedTuple):
    """A value for each row of the data."""

    shares: Floats
    """The share of events; NaN in a row that does not count."""
    trials: Floats | None = None
    weights: Floats | None = None
    unused: Mask | None = None
    """The rows that have no weight or no trials, as opposed to a missing value."""

    @classmethod
    def of(cls, prepared: ModelFrame, rows: Any) -> "Outcomes":
        """Those of some rows that a fit uses."""
        trials, weights = None if prepared.trials is None else prepared.trials[rows], None
        if prepared.weight_type is not None and prepared.weights is not None:
            weights = prepared.weights[rows] / (1 if trials is None else trials)
        return cls(prepared.y[rows], trials, weights)


class Predictions(NamedTuple):
    """A value for each row of the data; NaN where there is none."""

    values: Floats
    link: str | None = None
    """If given, the values are on its scale, where the log loss of extreme ones stays exact."""

    @property
    def probabilities(self) -> Floats:
        """The event's probabilities."""
        link, values = self.link, self.values
        return values if link is None else _core.link_term(link, "probability", values)

    def losses(self, events: Mask) -> Floats:
        """Each row's log loss."""
        if self.link is None:
            return surprise(events, self.values)
        if self.link == "cloglog":
            event = _core.link_term(self.link, "event_loss", self.values)
            return np.where(events, event, _core.link_term(self.link, "other_loss", self.values))
        return _core.link_term(self.link, "event_loss", self.values * (2.0 * events - 1))


class Part(NamedTuple):
    """All that an evaluation needs of one chunk of rows: nine bytes a row, without weights.

    A grouped row is here as two, one of its events and one of its non-events.
    """

    events: Mask
    probabilities: Floats
    counts: Floats | None
    weights: Floats | None
    loss: float
    rows: int
    missing: int

    @classmethod
    def of(cls, outcomes: Outcomes, predictions: Predictions) -> "Part":
        """From the rows that have both an outcome and a prediction."""
        shares, trials, weights, unused = outcomes
        values, counts = predictions.values, None
        left_out = np.isnan(shares + values)
        rows = len(shares) - int(np.count_nonzero(left_out))
        missing = len(shares) - rows - (0 if unused is None else int(np.count_nonzero(unused)))
        chosen: Any = np.flatnonzero(~left_out) if rows < len(shares) else slice(None)
        if trials is None:
            events = shares[chosen] == 1
        else:
            chosen = np.flatnonzero(~left_out)
            successes = _unrounded(shares[chosen] * trials[chosen])
            counts = np.r_[successes, trials[chosen] - successes]
            present = np.flatnonzero(counts > 0)
            events, counts, chosen = present < rows, counts[present], np.tile(chosen, 2)[present]
        predictions = predictions._replace(values=values[chosen])
        weights = None if weights is None else weights[chosen]
        loss = total(predictions.losses(events), product(counts, weights))
        return cls(events, predictions.probabilities, counts, weights, loss, rows, missing)

    @classmethod
    def join(cls, parts: Sequence["Part"]) -> "Part":
        """The part of all the rows of one or more."""
        fields: list[Any] = list(zip(*parts, strict=True))
        arrays = [None if own[0] is None else np.concatenate(own) for own in fields[:4]]
        return cls._make([*arrays, *map(sum, fields[4:])])


def product(first: Floats | None, second: Floats | None) -> Floats | None:
    """Of two kinds of weight, either of which may be absent."""
    return second if first is None else first if second is None else first * second


def source_of(data: Any) -> Any:
    """Data with named columns as a Table, so that it is read once; a matrix as it is."""
    return as_table(data) if has_names(data) else data


def default_weights(model: "FitResult", source: Any, weights: Any) -> Any:
    """The fit's column of weights, where none are given and the data has it. False is none."""
    column = model.settings.weights_column
    if weights is None and isinstance(source, Table) and column in source.names:
        return column
    return None if weights is False else weights


def observe(response: Response, source: Any, n_rows: int, y: Any, weights: Any) -> Outcomes:
    """The response in `source`, or in `y` if that is given, with the weights."""
    is_table = isinstance(source, Table)
    table = source if is_table else Table((), n_rows, lambda _: None)
    holder = table
    if y is not None:
        exprs: tuple[dict[str, Any], ...] = ({"column": y},)
        if not isinstance(y, str):
            holder, (_, exprs, *_) = response_table(y, table, n_rows)
            table = table if is_table else holder
        response = response._replace(
            exprs=exprs,
            grouped=response.grouped or len(exprs) == 2,
            values=tuple((as_level(label),) for label in response.classes),
        )
    elif not is_table:
        raise DataError("a matrix does not hold the response. Pass it as y=.")

    response = response._replace(trials_column=None)
    complete = holder.complete_rows(response.columns)
    if not n_rows or (complete is not None and not complete.any()):
        # A column with no values has no kind, so it cannot be compared with the classes.
        shares = np.full(n_rows, np.nan)
        trials = shares if len(response.exprs) == 2 else None
    else:
        shares, trials = response.observe(holder)
    unused = given = None
    if trials is not None:
        unused = np.isnan(shares) if complete is None else np.isnan(shares) & complete
    if weights is not None:
        rows = Selection(()).rows(table, weights=as_vector(weights, "weights", table))
        given = rows.weights
        if rows.keep is not None:
            shares = np.where(rows.keep, shares, np.nan)
            unused = given == 0 if unused is None else unused | (given == 0)
    if response.grouped and trials is None:
        if given is None:
            raise DataError(f"{response.name} is a proportion. Pass its trials as weights=.")
        trials, given = given, None
    return Outcomes(shares, trials, given, unused)


def _unrounded(counts: Floats) -> Floats:
    """Whole numbers again, where dividing and multiplying by the trials has blurred them."""
    whole = np.rint(counts)
    return np.where(np.abs(counts - whole) <= 1e-12 * whole, whole, counts)
