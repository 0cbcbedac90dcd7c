"""Logistic regression by the textbook's gradient descent."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from ..design.arguments import RowOptions
from ..design.frame import ModelFrame
from ..design.rows import rows_of
from ..families.layout import ParameterLayout
from ..fitting.glm import settings_of, statistics_of
from ..fitting.options import FitOptions
from ..model import Model
from ..results.parameters import Estimates
from ..util.checks import check_count, check_flags, check_number
from ..util.errors import ConvergenceError, ConvergenceWarning, DataError, SeparationError, warn
from ..util.typing import Floats, Matrix
from .fit import with_matrix

# The descent has converged if it is within this many standard errors of the estimate.
_CONVERGED = 0.01


class LogisticRegressionGD:
    """Batch gradient descent on the mean log loss, from a small random start.

    Args:
        l_rate: Each step is this many times the gradient.
        n_iter: The number of steps.
        random_state: The seed of the start.
        standardize: Descend on columns of mean 0 and variance 1. The coefficients are on the
            scale of the data either way, so new data needs no scaling.

    Attributes:
        coef_: A slope for each column.
        intercept_: The intercept.
        cost_: The mean log loss after each step.
        classes_: The response's two labels, the event second.
        model_: The result as a :class:`Model`, to save, export or evaluate.

    Examples:
        >>> X, y = [[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1]
        >>> descent = fl.LogisticRegressionGD(n_iter=2000, random_state=0).fit(X, y)
        >>> round(descent.intercept_, 3), descent.coef_.round(3)
        (-0.693, array([1.386]))
    """

    coef_: Floats
    intercept_: float
    cost_: Floats
    classes_: NDArray[Any]
    model_: Model

    def __init__(
        self,
        l_rate: float = 0.1,
        n_iter: int = 10_000,
        random_state: "int | np.random.Generator | None" = None,
        standardize: bool = True,
    ) -> None:
        self.l_rate = l_rate
        self.n_iter = n_iter
        self.random_state = random_state
        self.standardize = standardize

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Run the descent. If it does not reach the maximum likelihood, a warning says why.

        Args:
            X: A matrix or a table of numbers, with no column for the intercept.
            y: Each row's class, of two.

        Returns:
            This object, fitted.

        Examples:
            >>> X, y = [[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1]
            >>> descent = fl.LogisticRegressionGD(n_iter=2000).fit(X, y)
            >>> descent.cost_[[-1]].round(4)
            array([0.6365])
        """
        check_number("l_rate", self.l_rate, "above 0", lambda rate: rate > 0)
        check_count("n_iter", self.n_iter)
        check_flags(standardize=self.standardize)
        try:
            np.random.default_rng(self.random_state)
        except (TypeError, ValueError):
            raise DataError(
                f"random_state must be a whole number from 0, not {self.random_state!r}."
            ) from None
        with_matrix(self._descend, X, y, True, RowOptions())
        return self

    @staticmethod
    def sigmoid(z: ArrayLike) -> Floats:
        """The logistic function.

        Args:
            z: Log odds.

        Returns:
            The probabilities, in the shape of `z`.

        Examples:
            >>> fl.LogisticRegressionGD.sigmoid([0, 2]).round(3)
            array([0.5  , 0.881])
        """
        values = np.asarray(z, dtype=float)
        return _core.link_term("logit", "probability", values.ravel()).reshape(values.shape)[()]

    def net_input(self, X: Matrix) -> Floats:
        """The linear predictor.

        Args:
            X: A matrix with the columns that were fitted.

        Returns:
            Each row's log odds of the event.

        Examples:
            >>> X, y = [[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1]
            >>> descent = fl.LogisticRegressionGD(n_iter=2000).fit(X, y)
            >>> descent.net_input([[0], [1]]).round(3)
            array([-0.693,  0.693])
        """
        return np.asarray(self._fitted().predict(X, "link"))

    def predict_proba(self, X: Matrix) -> Floats:
        """The probabilities of the two classes.

        Args:
            X: A matrix with the columns that were fitted.

        Returns:
            A row for each row of `X`, and a column for each of `classes_`.

        Examples:
            >>> X, y = [[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1]
            >>> descent = fl.LogisticRegressionGD(n_iter=2000).fit(X, y)
            >>> descent.predict_proba([[1]]).round(3)
            array([[0.333, 0.667]])
        """
        log_odds = self.net_input(X)
        return np.column_stack([self.sigmoid(-log_odds), self.sigmoid(log_odds)])

    def predict(self, X: Matrix) -> NDArray[Any]:
        """The likelier class.

        Args:
            X: A matrix with the columns that were fitted.

        Returns:
            One of `classes_` for each row.

        Examples:
            >>> X, y = [[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1]
            >>> descent = fl.LogisticRegressionGD(n_iter=2000).fit(X, y)
            >>> descent.predict([[0], [1]])
            array([0, 1])
        """
        return np.asarray(self._fitted().predict(X, "class"))

    def _fitted(self) -> Model:
        if not hasattr(self, "model_"):
            raise DataError("this LogisticRegressionGD has not been fitted. Call fit(X, y) first.")
        return self.model_

    def _descend(self, frame: ModelFrame) -> None:
        rows, width = rows_of(frame, "logit"), frame.design.n_columns
        start = np.random.default_rng(self.random_state).normal(0, 0.01, width).tolist()
        coefficients, costs = rows.descend(start, self.l_rate, self.n_iter, bool(self.standardize))
        if len(costs) < self.n_iter or not np.isfinite([*coefficients, costs[-1]]).all():
            raise ConvergenceError(f"the steps overflowed. Lower l_rate{self._or_standardize}.")
        deviance = rows.deviance_at(coefficients)
        statistics = statistics_of(frame, rows, deviance, width, self.n_iter)
        described = frame.columns, None, frame.response
        settings = settings_of(frame, FitOptions(solver="gd"))
        self.model_ = Model(
            *described, settings, Estimates(ParameterLayout(width), coefficients, None), statistics
        )
        self.intercept_, self.coef_ = float(coefficients[0]), coefficients[1:].copy()
        self.cost_ = costs
        self.classes_ = np.array([frame.response.other, frame.response.event])
        if diagnosis := self._diagnosis(rows, deviance):
            warn(diagnosis, ConvergenceWarning)

    @property
    def _or_standardize(self) -> str:
        return "" if self.standardize else ", or pass standardize=True"

    def _diagnosis(self, rows: _core.Rows, deviance: float) -> str | None:
        try:
            exact = rows.fit()
        except SeparationError:
            exact = None
        if exact is None or exact.separation:
            return (
                "the predictors separate the classes, so the coefficients grow with n_iter and "
                "never settle. glm_fit with firth=True or a penalty gives finite ones."
            )
        if deviance - exact.deviance <= _CONVERGED**2:
            return None
        best = self.cost_[-1] * exact.deviance / deviance
        costs = f"the cost is {self.cost_[-1]:.6g} where it could be {best:.6g}"
        if (np.diff(self.cost_[len(self.cost_) // 2 :]) > 1e-12).any():
            return f"the steps overshoot, and {costs}. Lower l_rate{self._or_standardize}."
        return f"the descent stopped short: {costs}. Raise n_iter or l_rate{self._or_standardize}."
