"""What tests give back, and which models may have them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import rformat
from ..errors import DataError, UnsupportedError, suggestion
from ..estimates import Floats
from ..plan import Term

if TYPE_CHECKING:
    from ..model import Model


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


def require_likelihood(model: Model, what: str, remedy: str) -> None:
    """Refuse a model whose likelihood supports no inference."""
    model.covariance_root()
    if model.settings.covariance != "model":
        is_sampled = model.settings.weight_type == "sampling"
        cause = "sampling weights" if is_sampled else "a robust covariance"
        raise UnsupportedError(
            f"{what} needs the likelihood, which is not valid for a model with {cause}. {remedy}"
        )


def table_of(model: Model, key: str, labels: Sequence[Any], **columns: Any) -> Any:
    """A pandas table, or a structured array if the model's results are arrays."""
    if not model.settings.labelled:
        return np.rec.fromarrays([labels, *columns.values()], names=[key, *columns])
    import pandas as pd

    return pd.DataFrame(columns, index=pd.Index(labels, name=key))


def columns_of_terms(terms: Iterable[Term]) -> list[int]:
    """The positions of these terms' coefficients."""
    return [column for term in terms for column in range(term.columns.start, term.columns.stop)]


def terms_named(model: Model, names: str | Iterable[str]) -> list[Term]:
    """The model's terms of these names."""
    known = {term.name: term for term in model.plan.terms}
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in known:
            raise DataError(f"the model has no term {name!r}.{suggestion(name, known)}")
    return [known[name] for name in names]


def normalised(matrix: Floats) -> tuple[Floats, Floats]:
    """The matrix with rows of length 1, and the lengths that they had. A row of zeros stays."""
    lengths = np.linalg.norm(matrix, axis=1)
    lengths[lengths == 0] = 1
    return matrix / lengths[:, None], lengths
