"""Several models, of this library or of others, on the same rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.selection import values_of
from ..data.split import take_rows
from ..data.table import Table
from ..families.response import Response
from ..formula.levels import in_order
from ..results.result import FitResult
from ..util.errors import DataError, listing
from ..util.typing import Label
from .evaluation import Evaluation
from .outcomes import Part, Predictions, default_weights, observe, source_of

if TYPE_CHECKING:
    import pandas as pd

    from ..scoring.scorer import Unseen

COLUMNS = (
    *("nobs", "auc", "log_loss", "brier_score", "accuracy", "no_information_rate"),
    *("sensitivity", "specificity", "ppv", "tn", "fp", "fn", "tp"),
)


def compare(
    models: Mapping[Any, Any],
    data: Any,
    y: Any = None,
    *,
    threshold: float = 0.5,
    weights: Any = None,
    offset: Any = None,
    unseen: Unseen = "raise",
) -> pd.DataFrame:
    """A row of figures for each model, all on the rows that every one of them can score.

    A model is one of this library's, a `LogisticRegressionGD`, or a fitted classifier with
    scikit-learn's `predict_proba` and `classes_`. The other arguments are those of `evaluate`.
    `y` is needed only if no model was fitted by a formula.
    """
    import pandas as pd

    if not isinstance(models, Mapping) or not models:
        raise DataError('models must be a dict of names and models, such as {"small": model}.')
    models = {name: unwrap(model) for name, model in models.items()}
    own = [model for model in models.values() if isinstance(model, FitResult)]
    if offset is not None and not any(model.settings.external_offset for model in own):
        raise DataError("offset= is only for a model whose offset was an array. Leave it out.")
    source, response = source_of(data), shared_response(models, y)
    predictions = {
        name: predictions_of(model, data, source, response.event, offset, unseen)
        for name, model in models.items()
    }
    columns = {default_weights(model, source, None) for model in own} - {None}
    if weights is None and len(columns) > 1:
        raise DataError(f"the models have the weights {listing(sorted(columns))}. Pass weights=.")
    weights = (
        next(iter(columns), None) if weights is None else None if weights is False else weights
    )
    unscored = np.isnan(sum(values for values, _ in predictions.values()))
    outcomes = observe(response, source, len(unscored), y, weights)
    outcomes = outcomes._replace(shares=np.where(unscored, np.nan, outcomes.shares))
    table = table_of(
        {
            name: Evaluation.of(Part.of(outcomes, scored), response, threshold)
            for name, scored in predictions.items()
        },
        "model",
    )
    table["positive"] = pd.Series(response.event, table.index)
    return table


def table_of(evaluations: Mapping[Any, Evaluation], index: str) -> pd.DataFrame:
    """A row of the chief figures for each evaluation."""
    import pandas as pd

    rows = [evaluation.to_dict() for evaluation in evaluations.values()]
    labels = pd.Index(list(evaluations), name=index, tupleize_cols=False)
    return pd.DataFrame(rows, labels, list(COLUMNS))


def unwrap(model: Any) -> Any:
    """A Model, or a fitted classifier that gives the probabilities of two classes."""
    from ..api.descent import LogisticRegressionGD

    if isinstance(model, LogisticRegressionGD):
        return model._fitted()
    if isinstance(model, FitResult) or (
        hasattr(model, "predict_proba") and np.shape(getattr(model, "classes_", ())) == (2,)
    ):
        return model
    raise DataError(
        f"{type(model).__name__} is not a fitted model of two classes. It needs predict_proba "
        "and classes_, as scikit-learn's classifiers have."
    )


def shared_response(models: Mapping[Any, Any], y: Any) -> Response:
    """The response that all the models predict."""
    own = {name: model for name, model in models.items() if isinstance(model, FitResult)}
    if not own:
        if y is None:
            raise DataError("no model names the response. Pass it as y=.")
        classes = np.asarray(next(iter(models.values())).classes_).tolist()
        other, event = in_order(classes, "text" if isinstance(classes[0], str) else "number")
        return Response(y if isinstance(y, str) else "y", (other, event))
    first = min(own, key=lambda name: own[name].formula is None)
    response = own[first].response
    for name, model in own.items():
        theirs, is_named = model.response, model.formula is not None and y is None
        if theirs.event != response.event or (is_named and theirs.exprs != response.exprs):
            raise DataError(
                f"{first!r} predicts {response.name} = {response.event!r}, but {name!r} predicts "
                f"{theirs.name} = {theirs.event!r}. Compare models of one event."
            )
    return response


def predictions_of(
    model: Any, data: Any, source: Any, event: Label, offset: Any = None, unseen: Unseen = "raise"
) -> Predictions:
    """What a model from :func:`unwrap` says of the event. `source` is ``source_of(data)``."""
    if isinstance(model, FitResult):
        offset = offset if model.settings.external_offset else None
        eta = model.predict(source, "link", unseen=unseen, offset=offset)
        return Predictions(np.asarray(eta), model.link)
    classes = np.asarray(model.classes_).tolist()
    if event not in classes:
        raise DataError(
            f"{type(model).__name__} predicts {listing(classes)}, but the event is {event!r}. "
            "Fit it to the same labels."
        )
    column = classes.index(event)
    if not isinstance(source, Table):
        return Predictions(np.array(model.predict_proba(data)[:, column], np.float64))
    if not hasattr(model, "feature_names_in_"):
        raise DataError(
            f"{type(model).__name__} was fitted to an array, so its columns cannot be found by "
            "name. Fit it to a DataFrame, or pass a matrix with y=."
        )
    names = list(model.feature_names_in_)
    complete = source.complete_rows(names)
    rows = np.arange(source.n_rows) if complete is None else np.flatnonzero(complete)
    values = np.full(source.n_rows, np.nan)
    features = take_rows(_frame(data, source, names), rows)
    values[rows] = model.predict_proba(features)[:, column]
    return Predictions(values)


def _frame(data: Any, table: Table, names: list[str]) -> Any:
    """These columns as a data frame: the user's own kind, if the data is one."""
    import pandas as pd

    if hasattr(data, "dtypes"):
        return data[names]
    return pd.DataFrame(
        {
            name: table.to_numpy(name)
            if table.kind(name) == "text"
            else values_of((table, name), None)
            for name in names
        }
    )
