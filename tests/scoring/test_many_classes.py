"""Every way of scoring a multinomial or an ordinal model gives the same answer."""

import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlogit as fl
from classes import model, simulate, table
from engines import ENGINES

KINDS = ["multinomial", "penalised", "ordinal", "cloglog", "iris", "empty cell", "threshold"]


@cache
def case(kind):
    """A model, and new rows of which some are missing, unseen, far out or undetermined."""
    data, terms = simulate(0), "y ~ ns(x, 2) + g + w"
    new = data.head(40).assign(x=[np.nan, 1e4, -1e4, *data.x[3:40]], g=[*data.g[:39], "new"])
    warnings.simplefilter("ignore", fl.SeparationWarning)
    match kind:
        case "multinomial" | "penalised":
            return fl.multinomial(terms, data, penalty=0.01 * (kind == "penalised")), new
        case "ordinal":
            return fl.ordinal(f"{terms} + offset(x / 3)", data), new
        case "cloglog":
            return fl.ordinal(terms, data, "cloglog"), new
        case "iris":
            between = pd.DataFrame({"Petal.Length": [2.5, 1.0], "Petal.Width": [0.8, 2.0]})
            return model("iris"), pd.concat(
                [table("iris")[list(between)], between], ignore_index=True
            )
        case "empty cell":
            kept = data[((data.g != "a") | (data.w != 1)) & ((data.g != "b") | (data.y != 0))]
            return fl.multinomial("y ~ x + g * I(w == 1)", kept[kept.g != "d"]), new
    rows = pd.DataFrame({"g": list("aaaabbbb"), "y": [1, 1, 1, 2, 2, 2, 3, 3]})
    return fl.ordinal("y ~ g", rows), rows


@pytest.mark.parametrize("type", ["response", "link"])
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", KINDS)
def test_an_export_agrees_with_predict(kind, engine, type):
    fitted, new = case(kind)
    expected = fitted.predict(new, type, unseen="nan")
    assert_allclose(engine(fitted, new, type=type), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_records_and_saved_models_get_the_same_bits(kind, tmp_path):
    fitted, new = case(kind)
    expected = fitted.predict(new, unseen="nan")
    assert_allclose(expected.dropna().sum(axis=1), 1)
    fitted.save(tmp_path / "model.json")
    loaded = fl.load(tmp_path / "model.json")
    assert loaded.predict(new, unseen="nan").equals(expected)
    scores = pickle.loads(pickle.dumps(loaded.scorer("nan"))).score(new.to_dict("records"))
    assert list(scores[0]) == list(fitted.classes)
    assert_array_equal(pd.DataFrame(scores), expected)
    if kind != "penalised":
        assert loaded.se.equals(fitted.se) and loaded.vcov.equals(fitted.vcov)


def test_the_class_is_the_likeliest():
    fitted, new = model("women"), table("women").assign(hincome=lambda data: data.hincome.shift())
    found, expected = fitted.predict(new, "class"), fitted.predict(new)[1:].idxmax(axis=1)
    assert pd.isna(found[0]) and found[1:].tolist() == expected.tolist()
    with pytest.raises(fl.UnsupportedError, match="likeliest"):
        fitted.predict(new, "class", threshold=0.3)


def test_contributions_add_up_to_each_equation():
    fitted, new = model("women"), table("women").head(1)
    parts = fitted.scorer().contributions(new.to_dict("records")[0])
    totals = {label: sum(own.values()) for label, own in parts.items()}
    assert totals == pytest.approx(fitted.predict(new, "link").iloc[0].to_dict())


@pytest.mark.parametrize("fit", [fl.multinomial, fl.ordinal])
def test_the_interval_of_a_saturated_model_is_that_of_a_proportion(fit):
    counts = np.array([20, 50, 30])
    fitted = fit("y ~ 1", {"y": np.repeat([1, 2, 3], counts)})
    found, p = fitted.predict_interval(pd.DataFrame({"row": [0]})).iloc[0], counts / 100
    assert_allclose(found["se"], np.sqrt(p * (1 - p) / 100), rtol=1e-4)
    log_odds = np.log(p / (1 - p)) + 1.959963985 / np.sqrt(100 * p * (1 - p))
    assert_allclose(found["upper"], 1 / (1 + np.exp(-log_odds)), rtol=1e-4)


@pytest.mark.parametrize("fit", [fl.multinomial, fl.ordinal])
def test_the_intervals_of_two_classes_are_the_binomial_s(fit):
    data = simulate(0, classes=2)
    found = fit("y ~ x + g", data).predict_interval(data).xs(1, axis=1, level=1)
    assert_allclose(found, fl.glm("y ~ x + g", data).predict_interval(data), atol=1e-4)
