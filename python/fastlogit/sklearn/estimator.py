"""The drop-in for one penalty."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import _fit_context
from sklearn.utils.validation import validate_data

from sklearn import linear_model

from .. import _core
from ..families.layout import ParameterLayout
from ..results.parameters import Estimates
from ..util.errors import DataError
from ..util.typing import Floats
from .release import RELEASE, refuse_unknown
from .sample import is_plain, read_sample
from .solver import keep, solve


class Binary:
    """What the two estimators share."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.classifier_tags.multi_class = tags.array_api_support = False
        return tags

    def decision_function(self, X: Any) -> Any:
        """Each row's log odds of `classes_[1]`."""
        slopes, is_named = getattr(self, "coef_", None), hasattr(self, "feature_names_in_")
        if is_plain(slopes) and len(self.coef_) == 1 and not hasattr(X, "tocsr"):
            checked = X
            if is_named or not is_plain(X):
                checked = validate_data(self, X, reset=False, ensure_all_finite=False)
            if (log_odds := _log_odds(checked, self.intercept_, self.coef_)) is not None:
                return log_odds
        return super().decision_function(X)  # type: ignore[misc]


def _log_odds(X: Any, intercept: Any, slopes: Any) -> Any:
    """From one read of X. None leaves it to scikit-learn to convert X, or to say what is wrong."""
    if not (is_plain(X) and X.flags.aligned and X.shape[1] == slopes.shape[1]):
        return None
    coefficients = np.concatenate([intercept, slopes], None, dtype=np.float64)
    estimates = Estimates(ParameterLayout(len(coefficients)), coefficients, None)
    out = np.empty(len(X))
    try:
        request = out, True, None, None, None
        _core.predict_matrix(estimates.for_scoring, True, "logit", "raise", X, request)
    except ValueError:
        return None
    return (
        None
        if np.isnan(out).any()
        else out.astype(np.result_type(X, slopes, intercept), copy=False)
    )


class LogisticRegression(Binary, linear_model.LogisticRegression):  # type: ignore[misc]
    """:class:`sklearn.linear_model.LogisticRegression` for two classes, with the same parameters.

    One solver fits every `l1_ratio`, so `solver`, `dual` and `random_state` are only hints, except
    that "liblinear" penalises the intercept as it does in scikit-learn.
    """

    @_fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit to a dense or sparse X and two classes y. `params` are routed to callbacks."""
        refuse_unknown(self, linear_model.LogisticRegression)
        alpha, l1_ratio = RELEASE.penalty(self)
        sample = read_sample(self, X, y, sample_weight)
        RELEASE.name_solver(self, l1_ratio > 0, sample)
        task = None
        if params or hasattr(self, "_skl_callbacks") or hasattr(self, "_parent_callback_ctx"):
            at_start, at_end = RELEASE.callback_metadata(self, sample, params)
            task = self._init_callback_context(max_subtasks=0)
            task.call_on_fit_task_begin(estimator=self, X=sample.X, y=sample.y, metadata=at_start)
        coefficients, iterations = solve(self, sample, [alpha], l1_ratio, self._warm_start())
        keep(self, coefficients[0], sample.X.dtype)
        self.n_iter_ = np.array(iterations, np.int32)
        if task is not None:
            task.call_on_fit_task_end(
                estimator=self,
                X=sample.X,
                y=sample.y,
                metadata=at_end,
                reconstruction_attributes={},
            )
        return self

    def _warm_start(self) -> Floats | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        slopes = self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_
        if slopes.size != self.n_features_in_:
            raise DataError(
                f"warm_start needs the {slopes.size} features of the last fit, but X has "
                f"{self.n_features_in_}."
            )
        return np.append(self.intercept_[: int(self.fit_intercept)], slopes).astype(np.float64)
