"""The types that a user's checker infers. mypy checks this file, and nothing runs it."""

from typing import Any, assert_type

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import fastlogit as fl


def use(table: pd.DataFrame, matrix: NDArray[np.float64]) -> None:
    model = assert_type(fl.glm("y ~ x", table), fl.Model)
    assert_type(model.predict(table), "pd.Series[Any]")
    assert_type(model.predict(matrix), NDArray[Any])
    scorer = assert_type(model.scorer(), fl.Scorer)
    assert_type(scorer.score({"x": 1}), float)
    path = assert_type(fl.elastic_net("y ~ x", table), fl.Path)
    assert_type(path.model("min"), fl.Model)
