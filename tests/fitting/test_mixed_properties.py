"""What must not change a mixed model."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlogit as fl
from mixed_cases import clinics

TERMS = ["(1 | g)", "(1 + x | g)", "(1 + x || g)", "(1 | g) + (1 | h)", "(1 | h/g)", "(kind | h)"]
pytestmark = pytest.mark.parametrize(("seed", "term"), list(enumerate(TERMS)))


def fit(term, data, fixed="x + kind", **options):
    return fl.mixed(f"y ~ {fixed} + {term}", data, **options)


def assert_same(model, data, other, other_data):
    assert model.log_likelihood == pytest.approx(other.log_likelihood, abs=1e-5)
    assert_allclose(np.sort(model.icc()), np.sort(other.icc()), atol=1e-5)
    for effects in ("fitted", "average"):
        ours, theirs = (
            model.predict(data, effects=effects),
            other.predict(other_data, effects=effects),
        )
        assert_allclose(ours, theirs, atol=1e-5)
    assert model.z["x"] == pytest.approx(other.z["x"], rel=5e-4)


def test_the_order_of_rows_and_the_container(seed, term):
    data = clinics(seed=seed)
    model = fit(term, data)
    for other in (
        data.sort_values(["y", "x"]),
        pl.from_pandas(data.sample(frac=1, random_state=0)),
    ):
        assert_same(model, data, fit(term, other), data)


def test_the_labels_of_groups_and_the_order_of_levels_and_terms(seed, term):
    data = clinics(seed=seed)
    relabelled = data.assign(
        g=[f"clinic {group * 37 % 101}" for group in data["g"]],
        h=[-1e9 * int(site[-1]) for site in data["h"]],
        kind=data["kind"].map({"a": "z", "b": "m", "c": "a"}),
    )
    reordered = "(1 | h) + (1 | g)" if term == "(1 | g) + (1 | h)" else term
    other = fit(reordered, relabelled, "kind + x")
    assert_same(fit(term, data), data, other, relabelled)


def test_a_column_s_origin_and_unit(seed, term):
    data = clinics(seed=seed)
    # An uncorrelated slope is tied to its origin.
    moved = data.assign(x=86_400 * data["x"] + (0 if "||" in term else 1.7e9))
    assert_same(fit(term, data), data, fit(term, moved), moved)


def test_counts_for_repeated_rows(seed, term):
    data = clinics(seed=seed).assign(n=np.random.default_rng(seed).integers(0, 4, 320))
    repeated = data.loc[data.index.repeat(data["n"])]
    assert_same(fit(term, repeated), repeated, fit(term, data, weights="n"), repeated)


def test_rows_that_are_left_out(seed, term):
    data = clinics(seed=seed)
    spoilt = data.assign(x=data["x"].mask(data.index % 9 == 0), g=data["g"].mask(data.index < 5))
    spoilt.loc[spoilt.index % 7 == 0, "x"] = 99_999_999
    is_used = spoilt.index % 7 != 0
    kept = spoilt[is_used].dropna(subset=["x", "g"] if "g" in term else ["x"])
    assert_same(fit(term, kept), kept, fit(term, spoilt, subset=is_used), kept)


def test_an_offset_for_a_known_coefficient(seed, term):
    data = clinics(seed=seed)
    model, shifted = fit(term, data), fit(term, data, offset=3 * data["x"].to_numpy() + 20)
    assert_allclose(shifted.coef + np.array([20, 3, 0, 0]), model.coef, atol=1e-4)
    for effects in ("fitted", "zero", "average"):
        assert_allclose(shifted.predict(effects=effects), model.predict(effects=effects), atol=1e-5)


def test_thousands_of_rows_fit_as_the_few_that_they_repeat(seed, term):
    data = clinics(seed=seed).assign(copies=25)
    many = data.loc[data.index.repeat(25)]
    assert_same(fit(term, data, weights="copies"), data, fit(term, many), data)


def test_the_number_of_threads(seed, term):
    data = clinics(300, 30, seed=seed)
    one, all_ = (fit(term, data, threads=threads) for threads in (1, None))
    assert_array_equal([*one.coef, *one.se, *one.sd], [*all_.coef, *all_.se, *all_.sd])
