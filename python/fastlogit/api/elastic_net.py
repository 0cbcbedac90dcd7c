"""Whole paths of penalised fits."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from ..data.table import as_table
from ..design.frame import ModelFrame, prepare_formula
from ..fitting.glm import penalised_model
from ..fitting.options import FitOptions
from ..fitting.penalised import TOLERANCE, Objective, Solutions, factors_of, numbers_of
from ..fitting.penalised_cv import Validation, folds_of, validate
from ..model import Model
from ..results.training import rows_of
from ..text import rformat
from ..util.checks import check_count, check_number
from ..util.errors import DataError, UnsupportedError, check_choice
from ..util.typing import Floats, Link
from .fit import with_matrix

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_PENALTIES = 100_000
_PRINTED_ROWS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """The fits at falling penalties. It borrows the training rows, to fit at any other penalty."""

    names: tuple[str, ...]
    """The coefficients' names."""
    intercept: bool
    null_deviance: float
    _labelled: bool
    _solutions: Solutions
    _validation: Validation | None
    _source: tuple[Objective, _core.Rows] | dict[float, Model]
    """The rows, or after pickling the models that cross-validation chose."""

    @property
    def penalties(self) -> Floats:
        """glmnet's lambdas, from the largest."""
        return self._solutions.penalties

    @property
    def coef(self) -> Any:
        """A row of coefficients for each penalty, on the data's own scale, intercept first."""
        if not self._labelled:
            return self._solutions.coefficients
        import pandas as pd

        index = pd.Index(self.penalties, name="penalty")
        return pd.DataFrame(self._solutions.coefficients, index, list(self.names))

    @property
    def deviance(self) -> Floats:
        """The training rows' deviance at each penalty."""
        return self._solutions.deviances

    @property
    def nonzero(self) -> Any:
        """How many coefficients are not 0 at each penalty, without the intercept."""
        return np.count_nonzero(self._solutions.coefficients[:, self.intercept :], axis=1)

    @property
    def cv(self) -> Validation:
        """The cross-validated `loss` and its `se`, `penalty_min`, `penalty_1se` and the `folds`."""
        if self._validation is None:
            raise UnsupportedError("this path was not cross-validated. Fit it with cv=10.")
        return self._validation

    def model(self, penalty: float | str = "1se") -> Model:
        """The model at "min", at "1se", or at any penalty: fitted there, never interpolated."""
        if isinstance(penalty, str):
            check_choice("penalty", penalty, ("min", "1se"))
            penalty = self.cv.penalty_min if penalty == "min" else self.cv.penalty_1se
        check_number("penalty", penalty, "above 0", lambda value: value > 0)
        if isinstance(self._source, dict):
            if penalty not in self._source:
                raise UnsupportedError(
                    'a pickled path holds no training rows, and only the models "min" and "1se". '
                    "Take other models before pickling it."
                )
            return self._source[penalty]
        (objective, rows), found = self._source, self._solutions
        at = int(np.abs(np.log(found.penalties / penalty)).argmin())
        deviance = rows.deviance_at(found.coefficients[at])
        slack = 10 * (objective.controls.tol or TOLERANCE) * self.null_deviance
        if not math.isclose(deviance, found.deviances[at], abs_tol=slack):
            raise DataError("the data has been changed since the path was fitted. Fit it again.")
        if found.penalties[at] != penalty:
            found, at = objective.solve(rows, [float(penalty)], found.coefficients[at]), 0
        controls = objective.controls._replace(penalty=penalty)
        coefficients = found.coefficients[at].copy()
        return Model.of(
            penalised_model(objective.prepared, controls, rows, coefficients, found.iterations[at])
        )

    def table(self) -> pd.DataFrame:
        """By penalty: `nonzero`, `deviance`, the share `explained`, and `cv_loss` and `cv_se`."""
        import pandas as pd

        return pd.DataFrame(self._columns()).set_index("penalty")

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Each coefficient against the penalty."""
        from ..plots.path import coefficient_path

        return coefficient_path(self, ax=ax)

    def plot_cv(self, *, ax: Axes | None = None) -> Axes:
        """The cross-validated loss against the penalty."""
        from ..plots.path import validation_curve

        return validation_curve(self, ax=ax)

    def _columns(self) -> dict[str, Any]:
        columns = {
            "penalty": self.penalties,
            "nonzero": self.nonzero,
            "deviance": self.deviance,
            "explained": (1 - self.deviance / self.null_deviance).round(12) + 0.0,
        }
        if self._validation is not None:
            columns |= {"cv_loss": self.cv.loss, "cv_se": self.cv.se}
        return columns

    def _choices(self) -> dict[str, float]:
        if self._validation is None:
            return {}
        return {"min": self.cv.penalty_min, "1se": self.cv.penalty_1se}

    def __repr__(self) -> str:
        count, choices = len(self.penalties), self._choices()
        spread = np.linspace(0, count - 1, _PRINTED_ROWS).round().astype(int)
        shown = np.union1d(spread, np.flatnonzero(np.isin(self.penalties, [*choices.values()])))
        cells = [
            [name, *(f"{value:.4g}" if value < 1e4 else f"{value:.0f}" for value in values[shown])]
            for name, values in self._columns().items()
        ]
        marks = (", ".join(k for k in choices if choices[k] == p) for p in self.penalties[shown])
        rows = list(zip(*cells, ["", *marks], strict=True))
        lines = rformat.aligned(rows, ">" * len(cells) + "<", gap=2)
        return "\n".join([f"Elastic net path, {len(shown)} of {count} penalties:", *lines])

    def __getstate__(self) -> dict[str, Any]:
        models = {penalty: self.model(penalty) for penalty in self._choices().values()}
        return self.__dict__ | {"_source": models}


def elastic_net(
    formula: str,
    data: Any,
    *,
    l1_ratio: float = 1,
    penalties: Any = 100,
    min_ratio: float | None = None,
    penalty_factors: Any = None,
    standardize: bool = True,
    cv: Any = None,
    seed: Any = None,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    event: object = None,
    link: Link = "logit",
    weight_type: str | None = None,
    missing: str = "drop",
    tol: float | None = None,
    max_iter: int | None = None,
    threads: int | None = None,
) -> Path:
    """Fit a lasso, ridge or elastic net at a whole sequence of penalties, as glmnet does.

    Arguments that are not listed are those of :func:`glm`.

    Args:
        l1_ratio: The lasso's share of the penalty, glmnet's alpha. The rest is the ridge's.
        penalties: glmnet's lambdas, or how many to take from its sequence. That starts where every
            coefficient is 0, and ends early once the deviance has stopped falling.
        min_ratio: The sequence's last penalty as a share of its first. By default 1e-4, or 0.01
            if there are more columns than rows.
        penalty_factors: Multipliers of the penalty: a dict by term or coefficient, or one for each
            coefficient but the intercept. 0 leaves one unpenalised, and infinity leaves it out.
        standardize: Penalise the coefficients that columns of unit variance would have.
        cv: A number of stratified folds; or each row's fold, as values or a column's name.
        seed: Makes the folds repeatable.
        tol: The objective is minimised to within about its square, as a share. By default 1e-7.
        max_iter: Newton's steps at each penalty, by default 200.
    """
    controls = FitOptions(link, "irls", False, 1, l1_ratio, None, tol, max_iter, threads)
    request = _Request(controls, penalties, min_ratio, penalty_factors, standardize, cv, seed)
    if isinstance(formula, str):
        data = as_table(data)
        data.threads = threads
    prepared = prepare_formula(
        formula,
        data,
        weights=weights,
        offset=offset,
        subset=subset,
        event=event,
        weight_type=weight_type,
        missing=missing,
    )
    return request.fit(prepared)


def elastic_net_fit(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    l1_ratio: float = 1,
    penalties: Any = 100,
    min_ratio: float | None = None,
    penalty_factors: Any = None,
    standardize: bool = True,
    cv: Any = None,
    seed: Any = None,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    event: object = None,
    link: Link = "logit",
    weight_type: str | None = None,
    missing: str = "drop",
    tol: float | None = None,
    max_iter: int | None = None,
    threads: int | None = None,
) -> Path:
    """:func:`elastic_net` for a dense or sparse matrix, as :func:`glm_fit` takes it."""
    controls = FitOptions(link, "irls", False, 1, l1_ratio, None, tol, max_iter, threads)
    request = _Request(controls, penalties, min_ratio, penalty_factors, standardize, cv, seed)
    return with_matrix(
        request.fit,
        X,
        y,
        intercept=intercept,
        weights=weights,
        offset=offset,
        subset=subset,
        event=event,
        weight_type=weight_type,
        missing=missing,
    )


@dataclass
class _Request:
    """A path's own arguments, which are checked before any data is read."""

    controls: FitOptions
    penalties: Any
    min_ratio: float | None
    factors: Any
    standardize: bool
    cv: Any
    seed: Any

    def __post_init__(self) -> None:
        self.controls.check()
        if not isinstance(self.standardize, bool | np.bool_):
            raise DataError(f"standardize must be True or False, not {self.standardize!r}.")
        if self.cv is None and self.seed is not None:
            raise DataError("seed chooses the folds, but no cv was given.")
        if self.min_ratio is not None:
            check_number("min_ratio", self.min_ratio, "between 0 and 1", lambda v: 0 < v < 1)
        if isinstance(self.penalties, int | np.integer):
            check_count("penalties", self.penalties)
            if self.penalties > _MOST_PENALTIES:
                raise DataError(f"a sequence is limited to {_MOST_PENALTIES:,} penalties.")
            return
        if self.min_ratio is not None:
            raise DataError("min_ratio shapes the default sequence, but the penalties were given.")
        values = np.atleast_1d(numbers_of(self.penalties, "penalties"))
        if values.ndim != 1 or not len(values) or not ((values > 0) & (values < np.inf)).all():
            raise DataError(
                "penalties must be a count, or a list of finite numbers above 0. For no penalty, "
                "call glm."
            )
        self.penalties = sorted(values.tolist(), reverse=True)

    def fit(self, prepared: ModelFrame) -> Path:
        factors = factors_of(prepared, self.factors)
        objective = Objective(prepared, self.controls, factors, bool(self.standardize))
        folds = None if self.cv is None else folds_of(prepared, self.cv, self.seed)
        rows = rows_of(prepared, self.controls.link, self.controls.threads)
        null_deviance, _, count, _ = rows.baseline()
        penalties = self.penalties
        if not isinstance(penalties, list):
            is_wide = count < len(factors) - prepared.intercept
            penalties = int(penalties), self.min_ratio or (0.01 if is_wide else 1e-4)
        found = objective.solve(rows, penalties)
        for values in found[:3]:
            values.setflags(write=False)
        validation = None if folds is None else validate(objective, rows, found.penalties, folds)
        described = prepared.names, prepared.intercept, null_deviance, prepared.labelled
        return Path(*described, found, validation, (objective, rows))
