"""Analyses of models whose formulas fill in missing values, lump levels or learn bins."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastlogit as fl

KINDS = {
    "binary": (fl.glm, "y ~ {}"),
    "multinomial": (fl.multinomial, "grade ~ {}"),
    "ordinal": (fl.ordinal, "grade ~ {}"),
    "conditional": (fl.conditional, "y ~ {} + strata(site)"),
    "absorbed": (fl.glm, "y ~ {} | site"),
    "mixed": (fl.mixed, "y ~ {} + (1 | site)"),
}
TERMS = {"keep": "x + noise + g", "drop": "bins(x, 4) + lump(g, min_count = 170)"}


@pytest.fixture(scope="module")
def data():
    random, size = np.random.default_rng(0), 600
    x, site = random.normal(size=size), random.integers(0, 12, size)
    latent = x + np.sin(site) + random.logistic(size=size)
    return pd.DataFrame(
        {
            "y": latent > 0,
            "grade": np.digitize(latent, [-1, 1]),
            "x": np.where(random.random(size) < 0.1, np.nan, x),
            "noise": np.where(random.random(size) < 0.1, np.nan, np.cos(np.arange(size))),
            "g": random.choice(list("abcd"), size, p=[0.5, 0.3, 0.1, 0.1]),
            "site": site,
            "count": random.integers(1, 4, size),
        }
    )


def fit(kind, missing, data, **options):
    function, formula = KINDS[kind]
    return function(formula.format(TERMS[missing]), data, missing=missing, **options)


@pytest.mark.parametrize("missing", TERMS)
@pytest.mark.parametrize("kind", KINDS)
def test_counts_give_the_analyses_of_repeated_rows(data, kind, missing):
    counted = fit(kind, missing, data, weights="count")
    repeated = fit(kind, missing, data.loc[data.index.repeat(data["count"])])
    analyses = [
        lambda model: model.anova(by="variable")["statistic"],
        lambda model: model.odds_ratios(by="variable", method="wald")[["odds_ratio", "lower"]],
        lambda model: model.step(criterion="bic").coef,
    ]
    if kind != "conditional":
        analyses.append(lambda model: model.marginal_effects()[["effect", "se"]])
    for analysis in analyses:
        assert_allclose(analysis(counted), analysis(repeated), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_keeps_missing_values_in_its_refits(data, kind):
    model = fit(kind, "keep", data)
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.step(data=data).formula == model.step().formula
    options = {"crude": True, "method": "wald"}
    assert fl.table(loaded, data=data, **options).cells == fl.table(model, **options).cells


def test_bins_that_share_a_coefficient_have_no_errors_of_their_own(data):
    model = fl.glm("y ~ bins(x, 4) + g", data)
    ratios, effects = model.odds_ratios(by="variable"), model.marginal_effects()
    for table in (ratios, effects):
        is_bin = table.index.str.startswith("bins")
        assert is_bin.sum() > 1
        assert (table["p_value"].isna() == is_bin).all()
        assert (table["lower"].isna() == is_bin).all()
    for table in (ratios, effects, model.contrast("x"), model.effect_curve("g", by="x")):
        assert "factor(bins(x))" in " ".join(table.notes)
    assert model.effect_curve("x")["se"].isna().all()
    assert model.effect_curve("g", by="x")["se"].isna().all()
    # The variable keeps its test.
    assert fl.table(model).cells[1][-1] == "<0.001"


def test_bins_with_a_coefficient_each_have_the_errors_of_their_counts(data):
    for formula, rows in (("y ~ factor(bins(x, 4))", data), ("y ~ bins(x, 2)", data.dropna())):
        model = fl.glm(formula, rows)
        bins = model.bins()
        variances = (bins["rate"] * (1 - bins["rate"]) / bins["count"]).to_numpy()
        expected = np.sqrt(variances[1:] + variances[0])
        assert_allclose(model.marginal_effects()["se"], expected, rtol=1e-3)


def test_a_curve_along_a_binned_number_has_a_point_for_each_bin(data):
    model = fl.glm("y ~ bins(x, 4)", data)
    assert_allclose(model.effect_curve("x")["probability"], model.bins()["rate"], rtol=1e-6)
    assert model.effect_curve("x", values=[-1, 1]).index.tolist() == [-1, 1]
    both = fl.glm("y ~ cut(x, 3) + g", data)
    for at in ("median", {"g": "a"}):
        assert len(both.effect_curve("x", at=at)) == 3


def test_a_report_counts_the_test_rows_that_it_cannot_score(data, tmp_path):
    model = fl.glm("y ~ g", data[data["g"] != "d"])
    model.report(tmp_path / "report.html", test=data)
    new = (data["g"] == "d").sum()
    assert f"({new} more lack a response or a prediction)" in (tmp_path / "report.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("kind", "words"), [("mixed", "Intraclass correlation"), ("ordinal", "Parallel slopes")]
)
def test_a_report_has_what_is_special_to_its_model(data, tmp_path, kind, words):
    function, formula = KINDS[kind]
    function(formula.format("x"), data).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert words in page
    assert "Not shown" not in page


def test_numbers_print_without_the_noise_of_their_last_bits(data):
    model = fl.glm("y ~ income", data.assign(income=1e4 * data["x"]))
    assert "10,561.2 " in str(model.effect_curve("income", values=[10561.22449]))
    card = fl.glm("y ~ bins(x, 2) + g", data).scorecard()
    assert f" {data['x'].isna().sum()} " in str(card.table)


def test_a_column_that_predicts_perfectly_is_not_taken_for_useless():
    # The flag marks 200 rows, all events. Of the 800 others, 200 are events.
    row = np.arange(1000)
    rows = {"y": row < 400, "flag": 1.0 * (row < 200), "leak": row, "noise": row % 2}
    strength = fl.information_value(rows, "y")
    # A bin with one class is given ten rows at the overall rate: 4 events and 6 others.
    expected = 0.5 * np.log((204 / 400) / (6 / 600)) - 0.5 * np.log(0.5)
    assert strength["flag"] == pytest.approx(expected)
    assert strength["leak"] > strength["flag"]
    assert strength["noise"] == 0


def test_rare_levels_do_not_pass_for_drift():
    before, after = np.random.default_rng(0).zipf(1.2, (2, 5000)).astype(str)
    assert fl.psi(before, after) < 0.05


def test_a_ratio_at_its_bound_says_so(data):
    ratios = fl.glm("y ~ x + g", data, bounds={"x": (None, 0)}).odds_ratios()
    assert ratios["sentence"].str.contains("held at a bound").tolist() == [0, 1, 0, 0, 0]


def test_default_odds_ratios_outlive_a_profile_that_fails(data, monkeypatch):
    def fail(*_):
        raise fl.ConvergenceError("the profile could not be followed")

    model = fl.glm("y ~ x + g", data)
    monkeypatch.setattr("fastlogit.inference.profile.Profiles.bounds", fail)
    assert str(model.odds_ratios()) == str(model.odds_ratios(method="wald"))
    with pytest.raises(fl.ConvergenceError):
        model.odds_ratios(method="profile")
