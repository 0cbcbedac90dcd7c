"""Strata, bars, and the coding of factors under a penalty."""

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl
from fastlogit import _core
from fastlogit.data.table import as_table
from fastlogit.design.frame import prepare_formula
from fastlogit.formula.groups import NO_GROUP
from fastlogit.plan.schema import Plan
from fastlogit.results.groups import GroupEffects

EVERY = ("strata", "absorbed", "random")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    n = 300
    frame = pd.DataFrame(
        {
            "y": rng.integers(0, 2, n),
            "x": rng.normal(size=n),
            "firm": rng.choice(["b", "B2", "c", "a"], n),
            "year": rng.choice([2001.0, 1999.0, 1e9, 0.5], n),
            "size": pd.Categorical(rng.choice(["s", "m", "l"], n), ["s", "unused", "m", "l"]),
        }
    )
    frame.loc[[3, 7], "firm"] = None
    return frame


def columns_of(frame):
    """For each column, the deviance with its coefficient at 1 and the others at 0."""
    width = len(frame.names)
    rows = _core.Rows(frame.design, frame.y, frame.weights, None, None, "logit", 1)
    return [rows.deviance_at(unit) for unit in np.eye(width)]


@pytest.mark.parametrize(
    "formula, expected",
    [
        ("y ~ x + strata(firm, year)", [("strata", "firm:year")]),
        ("y ~ x | firm + year^size", [("absorbed", "firm"), ("absorbed", "year:size")]),
        ("y ~ (1 | firm/year) + x", [("random", "firm"), ("random", "year:firm")]),
        ("y ~ . - size + (x || firm) + (0 + x | year)", [("random", "firm"), ("random", "year")]),
    ],
)
def test_groupings_leave_the_ordinary_terms_and_share_the_missing_rows(data, formula, expected):
    frame = prepare_formula(formula, data, specials=EVERY)
    assert frame.names == ("(Intercept)", "x")
    assert [(own.spec.kind, own.spec.name) for own in frame.groupings] == expected
    assert frame.n_missing == 2
    used = data.dropna()
    for grouping in frame.groupings:
        assert np.flatnonzero(grouping.codes == NO_GROUP).tolist() == [3, 7]
        assert grouping.count == len(used[list(grouping.spec.keys)].drop_duplicates())
        for key, values in zip(grouping.spec.keys, grouping.levels, strict=True):
            assert values[grouping.codes[used.index]].tolist() == used[key].tolist()


def test_groups_are_in_the_order_of_a_factor_s_levels(data):
    groupings = prepare_formula("y ~ x | firm + year + size", data, specials=EVERY).groupings
    effects = [GroupEffects.of(own, as_table(data), np.zeros((own.count, 1))) for own in groupings]
    assert [own.labels for own in effects] == [
        ["a", "b", "B2", "c"],
        ["0.5", "1999", "2001", "1000000000"],
        ["s", "m", "l"],
    ]


def test_a_random_effect_has_its_own_plan(data):
    formula = "y ~ x + (scale(x) + size || firm) + (0 + x | year)"
    first, second = prepare_formula(formula, data, specials=EVERY).groupings
    assert first.spec.plan.names == ("(Intercept)", "scale(x)", "sizem", "sizel")
    assert (second.spec.plan.names, second.design.n_columns) == (("x",), 1)
    assert (first.spec.correlated, second.spec.correlated) == (False, True)


@pytest.mark.parametrize(
    "formula, advice",
    [
        ("y ~ x + strata(firm)", "fl.conditional"),
        ("y ~ x + (1 | firm)", "fl.mixed"),
        ("y ~ x:(1 | firm)", "added to the other terms"),
        ("y ~ x * strata(firm)", "term of its own"),
        ("y ~ x > 1 | year > 2", r"I\(a \| b\)"),
        ("y ~ x | firm | year", "one '|'"),
        ("y ~ I(x > 1 || year > 2)", "write '|'"),
    ],
)
def test_a_misplaced_grouping_is_refused(data, formula, advice):
    with pytest.raises(fl.FormulaError, match=advice):
        prepare_formula(formula, data, specials=("absorbed",))


@pytest.mark.parametrize("term", ["firm:size", "firm:poly(x, 2):size", "I(x > 0):firm:size"])
def test_full_coding_keeps_every_level_and_only_the_cells_that_occur(data, term):
    data = data[(data.firm != "b") | (data["size"] != "m")]
    frame = prepare_formula(f"y ~ firm + {term}", data, full_coding=True)
    assert frame.names[1:5] == ("firma", "firmb", "firmB2", "firmc")
    whole = prepare_formula(f"y ~ 0 + {term}", data)
    every = dict(zip(whole.names, columns_of(whole), strict=True))
    own = {frozenset(name.split(":")): value for name, value in every.items()}
    found = dict(zip(frame.names[5:], columns_of(frame)[5:], strict=True))
    assert not any("firmb" in name and "sizem" in name for name in found)
    assert len(found) == len(every) * 11 // 12
    for name, value in found.items():
        assert value == pytest.approx(own[frozenset(name.split(":"))])


@pytest.mark.parametrize(
    "damage",
    [{"cells": [1, 0]}, {"cells": [0, 99]}, {"cells": [0]}, {"parts": [{"variable": 0}] * 40}],
)
def test_damaged_cells_are_refused(data, damage):
    plan = prepare_formula("y ~ firm:size", data, full_coding=True).plan.data
    term = plan["terms"][0] | {"columns": ["a", "b"]} | damage
    with pytest.raises(fl.FormatError):
        _ = Plan(plan | {"terms": [term]}).compiled
