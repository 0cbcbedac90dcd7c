"""The population stability index."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ..data import sources
from ..data.matrix import is_table
from ..data.table import Table, as_table, vector_table
from ..util.errors import DataError
from ..util.typing import Data, Floats, Vector

if TYPE_CHECKING:
    import pandas as pd

# Levels below both limits share a bin, since chance alone makes their shares differ severalfold.
_FEWEST_ROWS, _LEAST_SHARE = 20, 0.01


@overload
def psi(expected: pd.DataFrame, actual: Data, bins: int | Vector = ...) -> pd.Series[float]: ...
@overload
def psi(expected: Vector | Data, actual: Vector | Data, bins: int | Vector = ...) -> Any: ...
def psi(expected: Vector | Data, actual: Vector | Data, bins: int | Vector = 10) -> Any:
    """Measure how far a score, or each column of a table, has shifted between two samples.

    The population stability index is the sum over bins of ``(a - e) * log(a / e)``, for a bin's
    shares of the two samples. Under 0.1 is usually read as stable, and over 0.25 as a large shift.
    Missing values are a bin, and a bin that one sample lacks counts there as half a row.

    Args:
        expected: The values, or the table, that a model was built on.
        actual: The later ones. Tables are compared on the columns that both have.
        bins: How many quantiles of `expected` to cut numbers at, or the inner breaks themselves.
            Each level of text or of a categorical is a bin, except that those with under 20 rows
            and under 1% of the rows, in both samples together, share one.

    Returns:
        The index or, for tables, a Series of it by column, from the highest down.

    Examples:
        >>> round(fl.psi(["a", "a", "b", "b"], ["a", "b", "b", "b"]), 4)
        0.2747
    """
    breaks = _read_bins(bins)
    if not (_is_whole_table(expected) or _is_whole_table(actual)):
        before, after = (vector_table(values, "values") for values in (expected, actual))
        return _index(before, after, "values", breaks)
    import pandas as pd

    before, after = as_table(expected), as_table(actual)
    if not (names := [name for name in before.names if name in set(after.names)]):
        raise DataError("expected and actual have no column in common, so nothing can be compared.")
    for table in (before, after):
        table.expect(names)
    values = [_index(before, after, name, breaks) for name in names]
    return pd.Series(values, names, float, "psi").sort_values(ascending=False, kind="stable")


def _is_whole_table(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], Mapping)
    if isinstance(data, Mapping | Table) or sources.is_source(data):
        return True
    return is_table(data) and len(data.shape) == 2


def _read_bins(bins: Any) -> int | Floats:
    if isinstance(bins, Integral) and 2 <= int(bins) <= 10_000:
        return int(bins)
    try:
        breaks = np.asarray(bins, float)
    except (TypeError, ValueError):
        breaks = np.empty(0)
    if breaks.ndim != 1 or not len(breaks) or np.isnan(breaks).any():
        raise DataError(f"bins must be a whole number from 2 to 10,000, or breaks, not {bins!r}.")
    return np.unique(breaks)


def _index(before: Table, after: Table, name: str, bins: int | Floats) -> float:
    tables, expr = (before, after), {"column": name}
    if not (before.n_rows and after.n_rows):
        raise DataError("expected and actual must each have some rows.")
    masks = [table.complete_rows([name]) for table in tables]
    filled = [
        table for table, mask in zip(tables, masks, strict=True) if mask is None or mask.any()
    ]
    if len({table.kind(name) == "text" for table in filled}) > 1:
        raise DataError(f"{name!r} is text in one sample and numbers in the other. Convert one.")
    if any(table.kind(name) != "number" or table.categories(name) for table in filled):
        found = [dict(zip(*table.distinct(expr, None, name)[:2], strict=True)) for table in tables]
        levels = sorted(found[0] | found[1])
        counts = np.array([[own.get(level, 0) for level in levels] for own in found], float)
        is_rare = counts.sum(axis=0) < min(_FEWEST_ROWS, _LEAST_SHARE * counts.sum())
        counts = np.column_stack([counts[:, ~is_rare], counts[:, is_rare].sum(axis=1)])
    else:
        values: list[Any] = [
            np.sort(own.numbers(expr, None, name)) if own in filled else [] for own in tables
        ]
        breaks = _quantile_breaks(values[0], bins) if isinstance(bins, int) else bins
        ends = [np.searchsorted(own, [*breaks, np.inf], side="right") for own in values]
        counts = np.diff(ends, prepend=0).astype(float)
    sizes = np.array([[before.n_rows], [after.n_rows]])
    counts = np.hstack([counts, sizes - counts.sum(axis=1, keepdims=True)])
    shares = np.maximum(counts[:, counts.any(axis=0)], 0.5) / sizes
    return float((shares[1] - shares[0]) @ np.log(shares[1] / shares[0]))


def _quantile_breaks(ordered: Any, bins: int) -> Floats:
    """Inner breaks at quantiles. A value that fills a whole quantile is set apart on both sides."""
    if not len(present := ordered[: np.searchsorted(ordered, np.inf)]):
        return np.empty(0)
    points = np.quantile(present, np.linspace(0, 1, bins + 1))
    tied = points[1:][points[1:] == points[:-1]]
    return np.unique([*points[1:-1], *tied, *np.nextafter(tied, -np.inf)])
