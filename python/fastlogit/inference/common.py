"""What the tests and diagnostics share: their results, and ways to name terms and read rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from .. import _core
from ..data.selection import TableColumn, read_vector
from ..data.table import Table
from ..design.frame import ModelFrame
from ..likelihoods.grouped import prior_weights
from ..plan.names import find_name
from ..plan.schema import Term
from ..results.result import FitResult
from ..results.training import Training
from ..text import rformat
from ..util.checks import read_names
from ..util.errors import DataError, suggestion
from ..util.typing import Floats

# For a model of an array, these are a record array and an array.
if TYPE_CHECKING:
    import pandas as pd

    Frame: TypeAlias = pd.DataFrame
    Column: TypeAlias = pd.Series[float]
else:
    Frame = Column = Any

WHOLE_LEVERAGE = 1 - 1e-7
"""Above this leverage, a row or a cluster fits itself exactly."""


class HypothesisTest(NamedTuple):
    """A chi-squared test or, where `df_denominator` is not None, an F test."""

    statistic: float
    df: int
    p_value: float
    method: str
    df_denominator: float | None = None

    @classmethod
    def of(
        cls, chi_squared: float, df: int, method: str, df_denominator: float | None = None
    ) -> HypothesisTest:
        """The test of a chi-squared statistic, which for an F test is divided by `df`.

        With no degrees of freedom there is nothing to test, and the p-value is NaN.
        """
        from scipy.special import chdtrc, fdtrc

        if df == 0:
            return cls(0.0, 0, np.nan, method, df_denominator)
        statistic, df = float(max(chi_squared, 0.0)), int(df)
        if df_denominator is None:
            return cls(statistic, df, float(chdtrc(df, statistic)), method)
        p_value = float(fdtrc(df, df_denominator, statistic / df))
        return cls(statistic / df, df, p_value, method, df_denominator)

    def __repr__(self) -> str:
        name, df = "chi-squared", str(self.df)
        if self.df_denominator is not None:
            name, df = "F", f"{df} and {round(self.df_denominator, 1):.10g}"
        (p_value,) = rformat.p_values([self.p_value], 4)
        relation = "" if p_value.startswith("<") else "= "
        statistic = rformat.number(self.statistic, 5)
        return f"{self.method}: {name} = {statistic} on {df} df, p {relation}{p_value}"


def table_of(model: FitResult, key: str, labels: Sequence[Any], **columns: Any) -> Frame:
    """A pandas table, or a record array if the model's results are arrays."""
    if not model.settings.labelled:
        fields = {key: np.asarray(labels), **columns}
        dtype = [(name, values.dtype) for name, values in fields.items()]
        return np.rec.fromarrays(list(fields.values()), dtype=dtype)  # type: ignore[return-value]
    import pandas as pd

    return pd.DataFrame(columns, index=pd.Index(labels, name=key))


def table_of_tests(
    model: FitResult, key: str, labels: Sequence[str], tests: Sequence[HypothesisTest], **more: Any
) -> Frame:
    """A row for each test. F tests have a column `df_denominator` too."""
    columns = {"df": np.array([test.df for test in tests], dtype=int)}
    if any(test.df_denominator is not None for test in tests):
        columns["df_denominator"] = np.array([test.df_denominator for test in tests], float)
    statistic, p_value = np.reshape([(test.statistic, test.p_value) for test in tests], (-1, 2)).T
    return table_of(model, key, labels, **columns, **more, statistic=statistic, p_value=p_value)


def is_plain_glm(model: FitResult) -> bool:
    """Whether the model is of two classes and has no groups, so that R's `glm` would fit it."""
    return model.family.name == "binomial" and not model.groups


def positions_of(model: FitResult, terms: Iterable[Term]) -> list[int]:
    """The positions of these terms' coefficients, in all the model's equations."""
    return [at for term in terms for at in model.estimates.layout.positions(term.columns)]


def slope_positions(model: FitResult) -> list[int]:
    """The positions of all the coefficients but intercepts and thresholds."""
    return model.estimates.layout.positions(slice(int(model.columns.intercept), None))


def terms_named(model: FitResult, names: str | Iterable[str]) -> list[Term]:
    """The model's terms of these names."""
    known = {term.name: term for term in model.plan.terms}
    terms = []
    for name in read_names("terms", names):
        if (found := find_name(name, known)) is None:
            raise DataError(f"the model has no term {name!r}.{suggestion(name, known)}")
        terms.append(known[found])
    return terms


def weights_of(training: Training) -> Floats:
    """The prior weight times the trials, of each row that counts."""
    frame = training.in_memory("a value for each row")
    return training.used(frame.row_weights)


def repeats_of(training: Training) -> Floats:
    """How many independent rows each row that counts stands for."""
    frame = training.in_memory("a value for each row")
    repeats = prior_weights(frame) if frame.weight_type == "frequency" else None
    return training.used(np.ones(len(frame.y)) if repeats is None else repeats)


def score_and_information(link: str, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The score and the Fisher information of one binary trial about its linear predictor."""
    terms = "probability", "complement", "density"
    p, q, density = (_core.link_term(link, term, eta) for term in terms)
    ratio = np.divide(density, p * q, out=np.zeros(len(eta)), where=p * q > 0)
    return ratio * (y * q - (1 - y) * p), ratio * density


def vector_of(values: Any, argument: str, frame: ModelFrame) -> TableColumn:
    """An argument that names a training column, or has a value for each of the data's rows."""
    if isinstance(frame.table, Table):
        return read_vector(values, argument, frame.table)
    if isinstance(values, str):
        raise DataError(f"with a matrix, {argument} must be the values, not a column's name.")
    return read_vector(values, argument, Table((), len(frame.y), lambda _: None))
