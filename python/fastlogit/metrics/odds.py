"""What multiplying the odds does to probabilities."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.column import index_of
from ..util.checks import check_number
from ..util.errors import DataError
from .inputs import check_aligned, check_probabilities, read_numbers

if TYPE_CHECKING:
    import pandas as pd


def shift_odds(p: ArrayLike, odds_ratio: ArrayLike) -> Any:
    """Find the probability whose odds are `odds_ratio` times those of `p`.

    Args:
        p: One probability, or many.
        odds_ratio: One ratio, or one for each probability.

    Returns:
        A number for numbers, a Series with the same index for a Series, and otherwise an array.

    Examples:
        >>> round(fl.shift_odds(0.2, 2), 3)
        0.333
    """
    given: dict[str, Any] = {"p": p, "odds_ratio": odds_ratio}
    if vectors := {name: values for name, values in given.items() if np.ndim(values) == 1}:
        check_aligned(**vectors)
    base, ratio = (
        read_numbers(values if name in vectors else np.ravel(values), name, missing=True).reshape(
            np.shape(values)
        )
        for name, values in given.items()
    )
    check_probabilities(base, "p")
    if ((ratio <= 0) | (ratio == np.inf)).any():
        raise DataError("odds_ratio must be finite and above 0. For a coefficient, pass its exp.")
    raised = base * ratio
    shifted = raised / (raised + (1 - base))
    for values in vectors.values():
        if (index := index_of(values)) is not None and shifted.ndim == 1:
            return type(values)(shifted, index=index)
    return shifted if shifted.ndim else float(shifted)


def shift_odds_table(odds_ratio: float, p: ArrayLike | None = None) -> "pd.DataFrame":
    """Tabulate what one odds ratio does to several probabilities.

    Args:
        odds_ratio: The ratio.
        p: The probabilities to start from. By default 0.1, 0.2, ... 0.9.

    Returns:
        Each probability `before` and `after`, their `difference` and their `risk_ratio`.

    Examples:
        >>> fl.shift_odds_table(3, [0.25, 0.5])["after"].tolist()
        [0.5, 0.75]
    """
    import pandas as pd

    check_number("odds_ratio", odds_ratio, "above 0", lambda ratio: ratio > 0)
    before = np.arange(1, 10) / 10 if p is None else read_numbers(np.ravel(p), "p")
    after = shift_odds(before, odds_ratio)
    columns = {
        "odds_ratio": odds_ratio,
        "before": before,
        "after": after,
        "difference": after - before,
        "risk_ratio": odds_ratio / (before * odds_ratio + (1 - before)),
    }
    return pd.DataFrame(columns)
