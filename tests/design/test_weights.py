"""Whole weights pass for counts only where they could not be a survey's."""

import numpy as np
import pytest

import fastlogit as fl
from fastlogit.design.weights import WeightSummary


def survey(rows=500):
    rng = np.random.default_rng(0)
    return {
        "x": rng.normal(size=rows),
        "y": rng.integers(0, 2, rows),
        "w": rng.integers(500, 9000, rows),
    }


def test_large_and_varied_whole_weights_need_their_kind():
    with pytest.raises(fl.DataError, match="weight_type"):
        fl.glm("y ~ x", survey(), weights="w")
    sampled, counted = (
        fl.glm("y ~ x", survey(), weights="w", weight_type=kind)
        for kind in ("sampling", "frequency")
    )
    assert (sampled.se / counted.se > 50).all()


@pytest.mark.parametrize("seed", range(40))
def test_the_rule_is_that_of_all_the_rows_however_they_are_split(seed):
    rng = np.random.default_rng(seed)
    weights = rng.integers(rng.integers(1, 12), rng.integers(29, 42), rng.integers(98, 106)) * 1.0
    is_doubtful = len(weights) > 100 and len(set(weights)) > 20 and np.median(weights) >= 20
    first, second = map(WeightSummary.of, np.split(weights, [rng.integers(len(weights))]))
    if is_doubtful:
        with pytest.raises(fl.DataError, match="weight_type"):
            first.merge(second).kind(is_grouped=False)
    else:
        assert first.merge(second).kind(is_grouped=False) == "frequency"
