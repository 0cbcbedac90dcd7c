"""Predictions of mixed models, by every way of scoring."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import engines
import fastlogit as fl
from mixed_cases import INVERSE_LINKS, average_probability, clinics

DATA = clinics(12, 30).assign(k=lambda rows: rows.index % 2)
# Known groups, a new g, a new h, both new, and a missing group.
NEW = pd.concat(
    [DATA[:3].assign(**change) for change in ({}, {"g": 77}, {"h": "new"}, {"g": 77, "h": "new"})]
    + [DATA[:1].assign(g=np.nan)],
    ignore_index=True,
)
TERMS = ["(1 | g)", "(1 + x | g) + (1 | h)", "(1 | h/k)", "(0 + kind | g:k)"]


@cache
def fitted(term, link="logit"):
    return fl.mixed(f"y ~ x + kind + offset(x / 2) + {term}", DATA, link=link)


@pytest.mark.parametrize("link", INVERSE_LINKS)
def test_a_row_is_averaged_over_just_the_effects_that_it_lacks(link):
    model, rows = fitted("(1 + x | g) + (1 | h)", link), NEW[:12]
    typical = model.predict(rows, type="link", effects="zero")
    by_g = model.random_effects("g")["estimate"].unstack(0).reindex(rows["g"]).to_numpy()
    by_h = model.random_effects("h")["estimate"].reindex(rows["h"]).to_numpy()
    design = np.column_stack([np.ones(12), rows["x"]])
    own = np.column_stack([np.vecdot(design, by_g), by_h])
    of_g = np.vecdot(design @ model.groups[0].covariance, design)
    variances = np.column_stack([of_g, np.full(12, model.sd["h:(Intercept)"] ** 2)])
    lacking = np.sqrt((variances * np.isnan(own)).sum(axis=1))
    expected = average_probability(typical + np.nansum(own, axis=1), lacking, link)
    assert_allclose(model.predict(rows), expected, rtol=1e-9)
    assert_allclose(INVERSE_LINKS[link](model.predict(rows, type="link")), expected, rtol=1e-9)
    average = average_probability(typical, np.sqrt(variances.sum(axis=1)), link)
    assert_allclose(model.predict(rows[["x", "kind"]], effects="average"), average, rtol=1e-9)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_the_average_holds_however_wide_the_spread_or_rare_the_event(link):
    model = fl.mixed("y ~ offset(shift) + (0 + x | g)", DATA.assign(shift=0.0), link=link)
    sds, shifts = np.meshgrid([1e-3, 0.5, 2, 5.9, 6.1, 40], [-25, -4, 0, 3])
    rows = {"x": sds.ravel() / model.sd.iloc[0], "shift": shifts.ravel()}
    expected = average_probability(model.coef.iloc[0] + shifts.ravel(), sds.ravel(), link)
    assert_allclose(model.predict(rows, effects="average"), expected, rtol=1e-8)


@pytest.mark.parametrize("effects", ["fitted", "zero", "average"])
@pytest.mark.parametrize("term", TERMS)
def test_the_scorer_and_a_loaded_model_give_the_same_bits(term, effects, tmp_path):
    model = fitted(term)
    expected, records = model.predict(NEW, effects=effects), NEW.to_dict("records")
    assert np.isnan(expected).sum() == (effects == "fitted" and "g" in term)
    model.save(path := tmp_path / "model.json")
    assert_array_equal(fl.load(path).predict(NEW, effects=effects), expected)
    assert str(fl.load(path).summary()) == str(model.summary())
    scorer = pickle.loads(pickle.dumps(model.scorer(effects=effects)))
    assert_array_equal(scorer.score(records), expected)
    sums = [sum(parts.values()) for parts in scorer.contributions(records)]
    assert_allclose(sums, model.predict(NEW, "link", effects=effects), atol=1e-12)
    terms = model.predict(NEW, "terms", effects=effects)
    assert_allclose(terms, pd.DataFrame(scorer.contributions(records))[terms.columns], atol=1e-11)
    assert_allclose(terms.sum(axis=1, skipna=False), sums, atol=1e-11)
    assert_allclose(model.predict(effects=effects), model.predict(DATA, effects=effects))


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgresql", "polars", "onnxruntime"])
@pytest.mark.parametrize(
    ("term", "link", "effects", "type"),
    [
        (TERMS[0], "logit", "fitted", "response"),
        (TERMS[0], "cloglog", "average", "response"),
        (TERMS[1], "logit", "fitted", "link"),
        (TERMS[1], "probit", "fitted", "link"),
        (TERMS[1], "logit", "zero", "response"),
        (TERMS[2], "logit", "fitted", "response"),
    ],
)
def test_every_export_agrees(engine, term, link, effects, type):
    model = fitted(term, link)
    found = getattr(engines, f"in_{engine}")(model, NEW, effects=effects, type=type)
    assert_allclose(found, model.predict(NEW, type, effects=effects), atol=1e-8)


def test_a_file_of_rows_is_scored_in_batches(tmp_path):
    model = fitted(TERMS[1])
    NEW.to_csv(path := tmp_path / "rows.csv", index=False)
    for effects in ("fitted", "average"):
        assert_allclose(model.predict(path, effects=effects), model.predict(NEW, effects=effects))


def test_intervals_are_for_a_typical_group_only():
    model = fitted(TERMS[0])
    found = model.predict_interval({"x": [0.0], "kind": ["a"]}, type="link", effects="zero")
    assert found["se"][0] == pytest.approx(model.se.iloc[0])
    with pytest.raises(fl.UnsupportedError, match='effects="zero"'):
        model.predict_interval(NEW)


def test_effects_must_be_a_choice_that_the_model_has():
    with pytest.raises(fl.DataError, match="average"):
        fitted(TERMS[0]).predict(effects="mean")
    with pytest.raises(fl.UnsupportedError, match="random effects"):
        fl.glm("y ~ x", DATA).predict(DATA, effects="zero")


@pytest.mark.parametrize(
    "change",
    [
        {"effects": [[1.0]]},
        {"covariance": [[-1.0]]},
        {"levels": [["a"] * 12]},
        {"levels": [[1] * 12]},
        {"blocks": [2]},
        {"keys": []},
        {"keys": [{"name": "g", "expr": {"nothing": 1}, "kind": "number", "renamed": []}]},
        {"terms": [{}]},
        {"unknown": 1},
    ],
)
def test_a_damaged_grouping_is_refused(change, tmp_path):
    fitted(TERMS[0]).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text(encoding="utf-8"))
    document["groups"][0] |= change
    path.write_text(json.dumps(document), encoding="utf-8")
    with pytest.raises(fl.FormatError):
        fl.load(path).predict(NEW)
