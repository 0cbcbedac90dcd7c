"""What happened in some rows, and what a model said of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.selection import Selection, as_vector
from ..data.table import Mask, Table, as_table
from ..design.arguments import response_table
from ..design.folds import whole_if_near
from ..design.frame import ModelFrame
from ..families.response import Response, as_level
from ..likelihoods.grouped import prior_weights
from ..metrics.inputs import total
from ..metrics.losses import log_loss_terms
from ..results.result import FitResult
from ..scoring.inputs import has_names
from ..scoring.predict import predict
from ..scoring.scorer import Unseen
from ..util.errors import DataError
from ..util.typing import Floats, Label


class Outcomes(NamedTuple):
    """The response and the weights, with a value for each row of the data."""

    shares: Floats
    """What :meth:`Response.read` gives, with NaN in each row that does not count."""
    trials: Floats | None = None
    weights: Floats | None = None
    unused: Mask | None = None
    """The rows that have no weight or no trials, as opposed to a missing value."""

    @classmethod
    def of(cls, frame: ModelFrame, rows: Any) -> "Outcomes":
        """Those of some rows that a fit uses."""
        columns = frame.trials, prior_weights(frame)
        trials, weights = (None if values is None else values[rows] for values in columns)
        return cls(frame.y[rows], trials, weights)


class Predictions(NamedTuple):
    """The event's probability in each row, or a column for each class. NaN where there is none."""

    values: Floats
    link: str | None = None
    """If given, the values are on its scale, where the log loss of extreme ones stays exact."""

    @classmethod
    def of(
        cls,
        model: FitResult,
        data: Any,
        offset: Any = None,
        unseen: Unseen = "raise",
        classes: Sequence[Label] | None = None,
    ) -> "Predictions":
        """A model's predictions, with the columns in the order of `classes` if it has several."""
        model.require("probabilities", "An evaluation")
        if model.offers("two_classes"):
            eta = predict(model, data, "link", unseen=unseen, offset=offset)
            return cls(np.asarray(eta), model.link)
        probabilities = np.asarray(predict(model, data, unseen=unseen, offset=offset))
        return cls(in_columns(probabilities, model.classes, classes or model.classes))

    @property
    def probabilities(self) -> Floats:
        """The values as probabilities."""
        link, values = self.link, self.values
        return values if link is None else _core.link_term(link, "probability", values)

    def losses(self, actual: NDArray[Any]) -> Floats:
        """Each row's log loss, given whether it is the event, or its class's position."""
        if self.values.ndim == 2:
            with np.errstate(divide="ignore"):
                losses: Floats = -np.log(self.values[np.arange(len(actual)), actual])
            return losses
        if self.link is None:
            return log_loss_terms(actual, self.values)
        if self.link == "cloglog":
            event = _core.link_term(self.link, "event_loss", self.values)
            return np.where(actual, event, _core.link_term(self.link, "other_loss", self.values))
        return _core.link_term(self.link, "event_loss", self.values * (2.0 * actual - 1))


class EvaluationChunk(NamedTuple):
    """All that an evaluation needs of one chunk of rows.

    A grouped row is here once for each class that it has, with that class's count.
    """

    actual: NDArray[Any]
    """Whether each is the event or, beside a column for each class, its class's position."""
    probabilities: Floats
    counts: Floats | None
    weights: Floats | None
    loss: float
    rows: int
    missing: int

    @classmethod
    def of(cls, outcomes: Outcomes, predictions: Predictions) -> "EvaluationChunk":
        """From the rows that have both an outcome and a prediction."""
        shares, counts, weights, unused = outcomes
        values = predictions.values
        left_out = is_missing(shares) | is_missing(values)
        rows = len(shares) - int(np.count_nonzero(left_out))
        missing = len(shares) - rows - (0 if unused is None else int(np.count_nonzero(unused)))
        chosen: Any = np.flatnonzero(~left_out) if rows < len(shares) else slice(None)
        actual, counts = shares[chosen], None if counts is None else counts[chosen]
        if counts is not None and (actual.ndim == 2 or values.shape[1:] in ((), (2,))):
            by_class = actual if actual.ndim == 2 else np.column_stack([1 - actual, actual])
            present, actual = np.nonzero(by_class > 0)
            counts = whole_if_near(by_class[present, actual] * counts[present])
            chosen = np.flatnonzero(~left_out)[present]
        actual = actual == 1 if values.ndim == 1 else actual.astype(np.intp)
        predictions = predictions._replace(values=values[chosen])
        weights = None if weights is None else weights[chosen]
        loss = total(predictions.losses(actual), product(counts, weights))
        return cls(actual, predictions.probabilities, counts, weights, loss, rows, missing)

    @classmethod
    def join(cls, parts: Sequence["EvaluationChunk"]) -> "EvaluationChunk":
        """Merge the parts of several chunks."""
        fields: list[Any] = list(zip(*parts, strict=True))
        arrays = [None if own[0] is None else np.concatenate(own) for own in fields[:4]]
        return cls._make([*arrays, *map(sum, fields[4:])])


def is_missing(values: Floats) -> Mask:
    """The rows that are NaN, or that have a NaN in any column."""
    return np.isnan(values if values.ndim == 1 else values.sum(axis=1))


def in_columns(probabilities: Floats, own: Sequence[Label], wanted: Sequence[Label]) -> Floats:
    """The probabilities of the classes `own`, in the order `wanted`. Any other class has 0."""
    if tuple(own) == tuple(wanted):
        return probabilities
    positions = {label: position for position, label in enumerate(wanted)}
    ordered = np.zeros((len(probabilities), len(wanted)))
    ordered[:, [positions[label] for label in own]] = probabilities
    return ordered


def product(first: Floats | None, second: Floats | None) -> Floats | None:
    """The product of two kinds of weight, either of which may be absent."""
    return second if first is None else first if second is None else first * second


def source_of(data: Any) -> Any:
    """Data with named columns as a Table, so that it is read once; a matrix as it is."""
    return as_table(data) if has_names(data) else data


def default_weights(model: FitResult, source: Any, weights: Any) -> Any:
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
        response = _response_in(response, exprs)
    elif not is_table:
        raise DataError("a matrix does not hold the response. Pass it as y=.")

    response = response._replace(trials_column=None)
    complete = holder.complete_rows(response.columns)
    if not n_rows or (complete is not None and not complete.any()):
        # A column with no values has no kind, so it cannot be compared with the classes.
        shares = np.full(n_rows, np.nan)
        trials = shares if response.counts else None
    else:
        shares, trials = response.observe(holder)
    unused = given = None
    if trials is not None:
        unused = np.isnan(trials) if complete is None else np.isnan(trials) & complete
    if weights is not None:
        rows = Selection(()).rows(table, weights=as_vector(weights, "weights", table))
        given = rows.weights
        if rows.keep is not None:
            shares = np.where(rows.keep, shares.T, np.nan).T
            unused = given == 0 if unused is None else unused | (given == 0)
    if response.grouped and trials is None:
        if given is None:
            raise DataError(
                f"{response.name} is a proportion. Pass its trials as weights=, or if it has none, "
                "a weight of 1 for each row."
            )
        trials, given = given, None
    return Outcomes(shares, trials, given, unused)


def _response_in(response: Response, exprs: tuple[dict[str, Any], ...]) -> Response:
    """The response as it is read from `y`, which is one column or counts."""
    classes = response.classes
    if len(exprs) > 1:
        if len(exprs) != len(classes):
            raise DataError(f"y has {len(exprs)} columns, but there are {len(classes)} classes.")
        by_name = {expr["column"]: expr for expr in exprs}
        if by_name.keys() == set(map(str, classes)):
            exprs = tuple(by_name[str(label)] for label in classes)
            exprs = exprs[::-1] if len(exprs) == 2 else exprs
    is_grouped = len(exprs) > 1 or (response.grouped and classes == (0, 1))
    values = tuple((as_level(label),) for label in classes)
    return response._replace(exprs=exprs, grouped=is_grouped, values=values)
