"""Every way of scoring a multinomial or an ordinal model gives the same answer."""

import pickle
import sqlite3
import warnings
from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlogit as fl
from classes import model, simulate, table
from engines import ENGINES, SQL_ENGINES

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


@pytest.fixture(autouse=True)
def stages_even_for_few_classes(monkeypatch):
    monkeypatch.setattr("fastlogit.export.sql.SQLite.most_repeats", 0)


@pytest.mark.parametrize("type", ["response", "link"])
@pytest.mark.parametrize(
    ("engine", "options"),
    [(own, {}) for own in ENGINES] + [(own, {"table": "data"}) for own in SQL_ENGINES],
)
@pytest.mark.parametrize("kind", KINDS)
def test_an_export_agrees_with_predict(kind, engine, options, type):
    fitted, new = case(kind)
    expected = fitted.predict(new, type, unseen="nan")
    assert_allclose(engine(fitted, new, type=type, **options), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("engine", SQL_ENGINES)
@pytest.mark.parametrize("fit", [fl.multinomial, fl.ordinal])
def test_a_whole_query_joins_levels_and_keeps_repeated_missing_and_invalid_rows(fit, engine):
    data = simulate(0).assign(g=lambda rows: [f"g{row % 33}" for row in range(len(rows))])
    data = data.assign(w=data.w.mask(data.index % 9 == 0), size=np.exp(data.x))
    warnings.simplefilter("ignore", fl.SeparationWarning)
    fitted = fit("y ~ log(size) + g + impute(w)", data)
    new = pd.concat([data.head(40)] * 2, ignore_index=True)
    expected = fitted.predict(new).to_numpy(copy=True)
    new.loc[3, "size"], new.loc[4, "g"], expected[3:5] = -1.0, "new", np.nan
    assert_allclose(engine(fitted, new, table="data"), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("engine", SQL_ENGINES)
def test_a_whole_query_of_hundreds_of_classes_has_the_linear_predictor_once(engine):
    counts = 1 + np.arange(500) % 3
    y = np.repeat(np.arange(500), counts)
    fitted = fl.ordinal("y ~ x", {"y": np.tile(y, 2), "x": np.repeat([-1.0, 1.0], len(y))})
    found = engine(fitted, pd.DataFrame({"x": [1.0, -1.0]}), table="data")
    assert_allclose(found, [counts / counts.sum()] * 2, rtol=1e-6)
    dialect = engine.__name__.removeprefix("in_")
    assert fitted.to_sql(dialect, table="data").replace("`", '"').count('"x"') < 20


@pytest.mark.parametrize("engine", SQL_ENGINES)
def test_values_beyond_the_most_that_a_query_shares_are_spelt_in_place(engine, monkeypatch):
    monkeypatch.setattr("fastlogit.export.sql.MOST_SHARED", 1)
    fitted, new = case("empty cell")
    expected = fitted.predict(new, unseen="nan")
    assert_allclose(engine(fitted, new, table="data"), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.filterwarnings("ignore::fastlogit.DataWarning")
def test_sqlite_does_not_score_rows_alike_that_only_a_collation_makes_equal():
    rows = {"g": ["a"] * 4 + ["A"] * 4, "y": [1, 1, 2, 3, 1, 2, 3, 3]}
    query = fl.multinomial("y ~ g", rows).to_sql("sqlite", table="data")
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE data (g text COLLATE NOCASE)")
        database.execute("INSERT INTO data VALUES ('a'), ('A')")
        found = {level: shares for level, *shares in database.execute(query)}
    assert_allclose([found["a"], found["A"]], np.array([[2, 1, 1], [1, 1, 2]]) / 4, rtol=1e-6)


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
