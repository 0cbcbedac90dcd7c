"""Thirty numerically hard data sets, whose answers were computed to 60 digits."""

import json

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl
from exact import Exact, assert_is_exact
from reference import TESTS

TRUTH = json.loads((TESTS / "cases" / "truth.json").read_text())
pytestmark = pytest.mark.usefixtures("either_solve")


def cases(*outcomes):
    return [name for name, truth in TRUTH.items() if truth["outcome"] in outcomes]


def fit(name, copies=1):
    truth = TRUTH[name]
    data = pd.read_csv(TESTS / "cases" / f"{name}.csv", engine="pyarrow")
    data = pd.concat([data] * copies, ignore_index=True)
    weights = {"weights": truth["weights"], "weight_type": truth["weights"] and "frequency"}
    return fl.glm(truth["formula"], data, offset=truth["offset"], **weights)


def assert_is_true(model, name, copies=1):
    truth = TRUTH[name]
    coef, se = (np.array(list(truth[key].values())) for key in ("coef", "se"))
    columns = [model.names.index(column) for column in truth["coef"]]
    # A column known to six digits fixes the deviance no better.
    deviance_error = 1e-7 if name.startswith("collinear") else 1e-9
    exact = Exact(coef, se / np.sqrt(copies), truth["deviance"] * copies)
    assert_is_exact(model, exact, columns, deviance_error)
    assert model.null_deviance == pytest.approx(truth["null_deviance"] * copies, rel=1e-9)
    others = model.coef.drop(list(truth["coef"]))
    assert list(others.index[others.isna()]) == truth["aliased"]
    assert np.sign(others.dropna()).to_dict() == truth["diverging"]
    assert not np.isfinite(others).any()
    assert model.se[others.index].isna().all()


@pytest.mark.parametrize("name", cases("finite", "aliased"))
def test_the_estimate_is_exact(name):
    assert_is_true(fit(name), name)


@pytest.mark.parametrize("name", sorted(set(cases("finite", "aliased")) - {"collinear_1e10"}))
def test_the_estimate_is_exact_at_a_size_that_starts_from_a_sample(name):
    assert_is_true(fit(name, copies=150), name, copies=150)


@pytest.mark.parametrize("copies", [1, 150])
@pytest.mark.parametrize(("name", "term"), [("sep_quasi", "x3"), ("sep_level", "g")])
def test_quasi_complete_separation_is_named_and_the_rest_is_exact(name, term, copies):
    with pytest.warns(fl.SeparationWarning, match=f"^'{term}' predicts y"):
        assert_is_true(fit(name, copies), name, copies)


@pytest.mark.parametrize("copies", [1, 150])
@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("sep_complete", "'x1' sep"),
        ("sep_zero_weights", "'x1' sep"),
        ("sep_complete_two", "'x.' and 'x.'"),
    ],
)
def test_complete_separation_is_an_error_that_names_the_terms(name, terms, copies):
    with pytest.raises(fl.SeparationError, match=f"^{terms}.*firth=True or a penalty"):
        fit(name, copies)


def test_a_response_that_never_varies_is_an_error():
    with pytest.raises(fl.DataError, match=r"0 \(300 rows\)"):
        fit("all_zero")
