"""No effect depends on the order of rows, levels or terms, even with empty cells and separation."""

import os
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import fastlogit as fl

SEEDS = range(int(os.environ.get("FASTLOGIT_SEEDS", 12)))
TERMS = [["a", "b", "x"], ["a * b", "x"], ["a * x", "b"], ["a", "b * flag", "poly(x, 2)"]]


def awkward(seed):
    """Small and sorted, with an empty cell in some, and levels of one outcome in others."""
    rng = np.random.default_rng(seed)
    a, b = rng.choice([*"pqr"], 300, p=[0.6, 0.3, 0.1]), rng.choice([*"uvw"], 300)
    data = pd.DataFrame({"a": a, "b": b, "x": np.sort(rng.normal(size=300))})
    data["flag"] = rng.integers(0, 2, 300)
    data["y"] = rng.random(300) < expit(data["x"] + (a == "q") - data["flag"])
    if rng.random() < 0.5:
        data = data[(a != rng.choice([*"pqr"])) | (b != rng.choice([*"uvw"]))]
    if rng.random() < 0.5:
        data.loc[data["a"] == rng.choice([*"qr"]), "y"] = False
    if rng.random() < 0.3:
        data.loc[(data["b"] == "w") & (data["a"] != "r"), "y"] = True
    return data, TERMS[seed % len(TERMS)]


def fit(terms, data, **options):
    with warnings.catch_warnings(action="ignore", category=fl.SeparationWarning):
        return fl.glm("y ~ " + " + ".join(terms), data, tol=1e-13, **options)


def effects(model):
    tables = [
        model.marginal_effects(variables="x")[["effect", "se"]],
        model.marginal_effects(step=0.5, variables="x")[["effect", "se"]],
        model.effect_curve("a").sort_index()[["probability", "se"]],
        model.contrast("b", values=[*"uvw"], pairs="all")[["estimate", "se"]],
        model.contrast("b", values=[*"uv"], by="a").sort_index()[["estimate", "se"]],
    ]
    return np.vstack(tables)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_rows_levels_and_terms_changes_no_effect(seed):
    data, terms = awkward(seed)
    other = data.sample(frac=1, random_state=seed).assign(x=lambda rows: rows["x"] + 1000)
    other = other.astype({"a": pd.CategoricalDtype([*"rpq"]), "b": pd.CategoricalDtype([*"wvu"])})
    assert_allclose(effects(fit(terms[::-1], other)), effects(fit(terms, data)), 1e-4, 1e-7)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_average_is_given_exactly_where_each_of_its_predictions_is(seed):
    data, terms = awkward(seed)
    model = fit(terms, data)
    means = [model.predict(data.assign(a=a), unseen="nan").mean(skipna=False) for a in "pqr"]
    assert_allclose(model.effect_curve("a")["probability"], means, atol=1e-9)


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_counts_give_the_effects_and_the_table_of_repeated_rows(seed):
    data, terms = awkward(seed)
    data = data.assign(n=np.random.default_rng(seed).integers(1, 4, len(data)))
    counted, repeated = (
        fit(terms, data, weights="n"),
        fit(terms, data.loc[data.index.repeat(data.n)]),
    )
    assert_allclose(effects(counted), effects(repeated), 1e-4, 1e-7)
    tables = (fl.table(model, method="wald").cells[:-2] for model in (counted, repeated))
    assert next(tables) == next(tables)


def test_a_partly_nested_design_has_no_effect_of_either_factor():
    cells = [("control", "none", 4), ("A", "low", 7), ("A", "high", 12), ("B", "low", 9)]
    rows = [(arm, dose, int(i < events)) for arm, dose, events in cells for i in range(20)]
    data = pd.DataFrame(rows, columns=["arm", "dose", "y"])
    for doses in ["none", "low", "high"], ["none", "high", "low"]:
        orders = {"arm": ["control", "A", "B"], "dose": doses}
        model = fl.glm(
            "y ~ arm + dose", data.astype({k: pd.CategoricalDtype(v) for k, v in orders.items()})
        )
        assert model.marginal_effects()["effect"].isna().all()
        assert model.odds_ratios()["odds_ratio"][1:].isna().all()
        treated = model.contrast("arm", values=["A", "B"], by="dose")["estimate"]
        assert treated["low"].item() == pytest.approx(9 / 20 - 7 / 20)
        assert np.isnan(treated["none"].item())
