"""Random effects by Laplace's approximation, against gpboost and the glmm package.

Rows come in no order, and groups are uneven. Each fit includes its standard errors.
"""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl
import simulate

# Rows, numeric columns, each grouping's levels, whether x0 has a random slope, and the goal.
SHAPES = {
    "mixed, 200k × 10, 5,000 intercepts": (200_000, 10, [5000], False, 10),
    "mixed, 100k × 11, 2,000 intercepts and slopes": (100_000, 11, [2000], True, 10),
    "mixed, 100k × 10, 2,000 crossed with 300": (100_000, 10, [2000, 300], False, 5),
}
# gpboost stops its search early.
TOLERANCE = 2e-3


@cache
def problem(rows, columns, levels, has_slope):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns)) + 0.5 * rng.standard_normal((rows, 1))
    log_odds = X @ (rng.standard_normal(columns) / np.sqrt(columns)) - 1
    data = {f"x{j}": X[:, j] for j in range(columns)}
    terms = list(data)
    for j, count in enumerate(levels):
        shares = rng.gamma(2, size=count)
        data[f"g{j}"] = codes = rng.choice(count, rows, p=shares / shares.sum())
        log_odds += rng.normal(0, 0.8, count)[codes]
        if has_slope:
            log_odds += rng.normal(0, 0.4, count)[codes] * X[:, 0]
        terms.append(f"(1 + x0 | g{j})" if has_slope else f"(1 | g{j})")
    data["y"] = simulate.draw_events(rng, log_odds)
    return "y ~ " + " + ".join(terms), pd.DataFrame(data).copy()


def of(workload):
    rows, columns, levels, has_slope, _ = SHAPES[workload]
    return problem(rows, columns, tuple(levels), has_slope)


def fit(formula, data, nodes=1):
    model = fl.mixed(formula, data, nodes)
    return [model.coef, model.se]


@pytest.mark.parametrize("workload", SHAPES)
def test_fastlogit(race, workload):
    formula, data = of(workload)
    goal = SHAPES[workload][-1]
    race(workload, "fastlogit", lambda: fit(formula, data), goal=goal, tolerance=TOLERANCE)


@pytest.mark.parametrize("workload", SHAPES)
def test_glmm(race, workload):
    glmm = pytest.importorskip("glmm")
    formula, data = of(workload)
    data = data.astype({name: "category" for name in data if name.startswith("g")})

    def run():
        model = glmm.fit(data, formula, "binomial")
        return [model.beta, model.se]

    race(workload, "glmm", run)


# gpboost has no correlation between a slope and its intercept, and for crossed effects it is
# slower than glmm and gives a stochastic approximation.
@pytest.mark.parametrize("workload", list(SHAPES)[:1])
def test_gpboost(race, workload):
    gpboost = pytest.importorskip("gpboost")
    _, data = of(workload)
    X = np.column_stack([np.ones(len(data)), data.filter(like="x")])
    groups, y = data.filter(like="g").to_numpy(), data["y"].to_numpy()

    def run():
        model = gpboost.GPModel(group_data=groups, likelihood="bernoulli_logit")
        model.fit(y=y, X=X)
        return model.get_coef(std_err=True, format_pandas=False)

    race(workload, "gpboost", run)


@pytest.mark.parametrize("nodes", [1, None])
@pytest.mark.parametrize("rows", [200_000, 2_000_000])
def test_growth(race, rows, nodes):
    formula, data = problem(rows, 10, (rows // 40,), False)
    method = "Laplace" if nodes else "quadrature"
    race(f"mixed by {method}, {rows:,} × 10", "fastlogit", lambda: fit(formula, data, nodes))
