"""Learning from chunks of rows gives the plan that the whole table gives."""

import pickle
from functools import reduce

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl
from fastlogit.data.table import as_table
from fastlogit.design.frame import learn, prepare_formula
from fastlogit.formula.builder import PlanBuilder, PlanOptions


def shipped(value):
    return pickle.loads(pickle.dumps(value))


def learn_in_chunks(formula, data, size, weights=None, weight_type=None):
    """The plan, the response, and the size of the largest result in each read of the rows."""
    tables = [as_table(data[start : start + size]) for start in range(0, len(data), size)]
    for position, table in enumerate(tables):
        table.first_row = position * size
    settings = PlanOptions(weights is not None, weights, weight_type=weight_type)
    builder = PlanBuilder.start(formula, tables[0], settings)
    reads = []

    def fold(statistics):
        chunks = [shipped(builder.selection).rows(table) for table in tables]
        answers = [
            reduce(statistic.merge, [shipped(statistic.partial(rows)) for rows in chunks])
            for statistic in shipped(statistics)
        ]
        reads.append(max(len(pickle.dumps(answer)) for answer in answers))
        return answers

    return *learn(builder, fold, weight_type=weight_type)[:2], reads


def up_to_rounding(data):
    if isinstance(data, dict):
        return {key: up_to_rounding(part) for key, part in data.items()}
    if isinstance(data, list):
        return [up_to_rounding(part) for part in data]
    return pytest.approx(data, rel=1e-7, abs=1e-9) if isinstance(data, float) else data


@pytest.fixture(scope="module")
def data():
    """Sorted, so that early chunks have one class, one level, one value or nothing but gaps."""
    rng = np.random.default_rng(1)
    x = np.sort(rng.lognormal(size=600))
    return pd.DataFrame(
        {
            "y": np.where(np.arange(600) < 300, "no", "Yes"),
            "x": np.where(np.arange(600) < 60, np.nan, x),
            "time": 1.7e9 + np.sort(rng.integers(0, 3600, 600)),
            "k": np.arange(600) // 100,
            "g": np.repeat(["c", "B", "a"], 200),
            "w": np.r_[np.ones(599), 0.5],
        }
    )


@pytest.mark.parametrize(
    ("formula", "rounds"),
    [
        ("y ~ g*x + factor(k)", 1),
        ("y ~ scale(x) + poly(x, 5) + poly(time, 3) + poly(k, 4)", 1),
        ("y ~ ns(x, 4) + bs(time, df = 6) + ns(x, knots = 1)", 1),
        ("y ~ relevel(g, 'c') + I(scale(x)*scale(k)) + offset(scale(time))", 1),
        ("cbind(k, 5 - k) ~ g", 1),
        ("I(k/5) ~ g", 1),
        ("y ~ cut(x, 3) + poly(scale(x), 2)", 2),
        ("I(x > median(x)) ~ g", 2),
    ],
)
@pytest.mark.filterwarnings("ignore:.*whole number")
@pytest.mark.parametrize("weight_type", ["sampling", "frequency"])
def test_chunks_give_the_same_plan_in_few_rounds(data, formula, rounds, weight_type):
    whole = prepare_formula(formula, data, weights="w", weight_type=weight_type)
    plan, response_info, reads = learn_in_chunks(formula, data, 47, "w", weight_type)
    assert plan.data == up_to_rounding(whole.plan.data)
    assert response_info == (whole.response, whole.weight_type, whole.n_missing)
    assert len(reads) == rounds


def test_quantiles_of_many_values_are_exact_in_bounded_memory():
    x = np.random.default_rng(2).standard_t(3, 400_000)
    data = pd.DataFrame({"y": np.arange(len(x)) % 2, "x": x})
    plan, _, reads = learn_in_chunks("y ~ ns(x, 7)", data, 90_000)
    assert plan == prepare_formula("y ~ ns(x, 7)", data).plan
    expected = np.quantile(x, np.linspace(0, 1, 8))
    assert plan.data["variables"][0]["breaks"] == pytest.approx(expected, rel=1e-12)
    assert len(reads) == 2
    assert max(reads) < 1_100_000


def test_errors_count_rows_and_values_over_all_chunks(data):
    text = data.assign(t=[*map(str, range(500)), "n/a", *map(str, range(99))])
    with pytest.raises(fl.DataError, match="row 500 has 'n/a'"):
        learn_in_chunks("y ~ t", text, 47)
    with pytest.raises(fl.DataError, match=r"'a' \(200 rows\), 'B' \(200 rows\), 'c' \(200 rows\)"):
        learn_in_chunks("g ~ k", data, 47)
