"""What the methods share: their results, their refusals, and ways to read the training rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data.selection import Vector
from ..data.table import Table, vector_table
from ..design.frame import ModelFrame
from ..plan.schema import Term
from ..results.training import Training
from ..text import rformat
from ..util.checks import read_names
from ..util.errors import DataError, UnsupportedError, suggestion
from ..util.typing import Floats

if TYPE_CHECKING:
    from ..results.result import FitResult

WHOLE_LEVERAGE = 1 - 1e-7
"""Above this, a row or a cluster fits itself exactly."""


class ChiSquared(NamedTuple):
    """A test whose statistic has a chi-squared distribution."""

    statistic: float
    df: int
    p_value: float
    method: str

    @classmethod
    def of(cls, statistic: float, df: int, method: str) -> ChiSquared:
        """With no degrees of freedom there is nothing to test, and the p-value is NaN."""
        from scipy.special import chdtrc

        if df == 0:
            return cls(0.0, 0, np.nan, method)
        statistic = float(max(statistic, 0.0))
        return cls(statistic, int(df), float(chdtrc(df, statistic)), method)

    def __repr__(self) -> str:
        statistic, (p_value,) = (
            rformat.number(self.statistic, 5),
            rformat.p_values([self.p_value], 4),
        )
        relation = "" if p_value.startswith("<") else "= "
        return f"{self.method}: chi-squared = {statistic} on {self.df} df, p {relation}{p_value}"


def require_likelihood(model: FitResult, what: str, remedy: str) -> None:
    """Refuse a model whose likelihood supports no inference."""
    model.covariance_root()
    if model.settings.covariance != "model":
        is_sampled = model.settings.weight_type == "sampling"
        cause = "sampling weights" if is_sampled else "a robust covariance"
        raise UnsupportedError(
            f"{what} needs the likelihood, which is not valid for a model with {cause}. {remedy}"
        )


def table_of(model: FitResult, key: str, labels: Sequence[Any], **columns: Any) -> Any:
    """A pandas table, or a structured array if the model's results are arrays."""
    if not model.settings.labelled:
        fields = {key: np.asarray(labels), **columns}
        dtype = [(name, values.dtype) for name, values in fields.items()]
        return np.rec.fromarrays(list(fields.values()), dtype=dtype)
    import pandas as pd

    return pd.DataFrame(columns, index=pd.Index(labels, name=key))


def columns_of_terms(terms: Iterable[Term]) -> list[int]:
    """The positions of these terms' coefficients."""
    return [column for term in terms for column in range(term.columns.start, term.columns.stop)]


def terms_named(model: FitResult, names: str | Iterable[str]) -> list[Term]:
    """The model's terms of these names."""
    known = {term.name: term for term in model.plan.terms}
    names = read_names("terms", names)
    for name in names:
        if name not in known:
            raise DataError(f"the model has no term {name!r}.{suggestion(name, known)}")
    return [known[name] for name in names]


def normalised(matrix: Floats) -> tuple[Floats, Floats]:
    """The matrix with rows of length 1, and the lengths that they had. A row of zeros stays."""
    lengths = np.linalg.norm(matrix, axis=1)
    lengths[lengths == 0] = 1
    return matrix / lengths[:, None], lengths


def weights_of(training: Training) -> Floats:
    """The prior weight times the trials, of each row that counts."""
    prepared = training.in_memory("a value for each row")
    return np.ones(len(prepared.y)) if prepared.weights is None else training.used(prepared.weights)


def repeats_of(training: Training) -> Floats:
    """How many independent rows each row that counts stands for."""
    prepared, weights = training.in_memory("a value for each row"), weights_of(training)
    if prepared.weight_type != "frequency":
        return np.ones(len(weights))
    return weights if prepared.trials is None else weights / training.used(prepared.trials)


def refuse_whole_leverage(training: Training, leverage: Floats) -> None:
    """Refuse HC2 and HC3 if a row that counts fits itself exactly."""
    leverage = leverage / repeats_of(training)
    if leverage.max() > WHOLE_LEVERAGE:
        prepared = training.in_memory("leverage")
        rows = training.used(np.arange(len(prepared.y), dtype=float))
        row = getattr(prepared.table, "first_row", 0) + int(rows[leverage.argmax()])
        raise UnsupportedError(
            f"row {row} alone decides a coefficient, so HC2 and HC3 divide by zero. Use HC0 or "
            "HC1, or merge its level with another."
        )


def vector_of(values: Any, argument: str, prepared: ModelFrame) -> Vector:
    """An argument that names a training column, or has a value for each of the data's rows."""
    table, n_rows = prepared.table, len(prepared.y)
    if isinstance(values, str):
        if not isinstance(table, Table):
            raise DataError(f"with a matrix, {argument} must be the values, not a column's name.")
        return table, values
    vector = vector_table(values, argument)
    if vector.n_rows != n_rows:
        raise DataError(
            f"{argument} has {vector.n_rows:,} values, but the data has {n_rows:,} rows. Give one "
            "for each row, even those that the fit left out."
        )
    if isinstance(table, Table):
        table.check_aligned(values, argument)
    return vector, argument
