"""Matched sets and absorbed effects: rows in no order, and for the latter in uneven groups."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl

CHOICE = [f"x{j}" for j in range(10)]
PANEL = [f"x{j}" for j in range(5)]


@cache
def choices(sets=100_000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5 * sets, len(CHOICE)))
    utility = (X @ np.linspace(-0.5, 0.5, len(CHOICE)) + rng.gumbel(size=len(X))).reshape(sets, 5)
    data = pd.DataFrame(X, columns=CHOICE).assign(
        y=1 * (utility == utility.max(axis=1, keepdims=True)).ravel(),
        set=np.repeat(np.arange(sets), 5),
        option=np.tile(np.arange(5), sets),
    )
    return data.sample(frac=1, random_state=0).reset_index(drop=True).copy()


@cache
def panel(rows=2_000_000):
    rng = np.random.default_rng(0)
    counts = rows // 20, rows // 1000
    firm, year = ((count * rng.random(rows) ** 1.3).astype(int) for count in counts)
    effects = rng.normal(0, 0.7, counts[0])[firm] + rng.normal(0, 0.5, counts[1])[year]
    X = rng.normal(size=(rows, len(PANEL))) + 0.3 * effects[:, None]
    y = rng.logistic(size=rows) < X @ np.linspace(-0.5, 0.5, len(PANEL)) + effects
    return pd.DataFrame(X, columns=PANEL).assign(y=1 * y, firm=firm, year=year)


def fit_conditional(data):
    model = fl.conditional(f"y ~ {' + '.join(CHOICE)} + strata(set)", data)
    return model.coef, model.se


def fit_absorbed(data, factors="firm + year"):
    model = fl.glm(f"y ~ {' + '.join(PANEL)} | {factors}", data)
    return model.coef, model.se


@pytest.mark.parametrize("entrant", ["fastlogit", "xlogit"])
def test_conditional(race, entrant):
    data = choices()
    if entrant == "xlogit":
        xlogit = pytest.importorskip("xlogit")
        # It needs each set's rows together, and is not charged for sorting them.
        data = data.sort_values(["set", "option"])

    def peer():
        model = xlogit.MultinomialLogit()
        model.fit(data[CHOICE], data.y, CHOICE, data.option, data.set, verbose=0)
        return model.coeff_, model.stderr

    run = (lambda: fit_conditional(data)) if entrant == "fastlogit" else peer
    race("conditional, 100k sets of 5, 10 numbers", entrant, run, goal=25, tolerance=1e-3)


@pytest.mark.parametrize("entrant", ["fastlogit", "fereg"])
def test_absorbed(race, entrant):
    data = panel()

    def peer():
        formula, lean = f"y ~ {' + '.join(PANEL)} | firm + year", {"copy_data": False, "lean": True}
        fereg = pytest.importorskip("fereg")
        model = fereg.feglm(formula, data, "logit", vcov="iid", ssc=fereg.ssc(k_adj=False), **lean)
        return model.coef(), model.se()

    run = (lambda: fit_absorbed(data)) if entrant == "fastlogit" else peer
    race("absorbed, 2M × 5, factors of 100k and 2,000 levels", entrant, run, goal=5, tolerance=1e-3)
