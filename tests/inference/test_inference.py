"""What inference refuses, and what must agree whatever the form of the data."""

import _thread
import pickle
import signal
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastlogit as fl
from fastlogit import _core
from fastlogit.fitting import refits
from fastlogit.results.training import Training, prepare_again, rows_of
from inference_cases import data_set, quietly

BIRTHS = data_set("birthwt")
FORMULA = "low ~ age + lwt + factor(race) + smoke + ht"
MODEL = fl.glm(FORMULA, BIRTHS)
NUMBERS = ["age", "lwt", "ftv", "smoke", "ht"]
NEED_LIKELIHOOD = {
    "profile": lambda model: model.confint(method="profile"),
    "lr_test": fl.Model.lr_test,
    "as_smaller": MODEL.lr_test,
    "drop1": fl.Model.drop1,
    "anova": fl.Model.anova,
    "step": fl.Model.step,
}


def test_chosen_coefficients_are_profiled_alone():
    chosen = MODEL.confint(0.8, coefficients=["smoke", "factor(race)", 0])
    assert list(chosen.index) == ["smoke", "factor(race)2", "factor(race)3", "(Intercept)"]
    assert chosen.equals(MODEL.confint(0.8).loc[chosen.index])
    with pytest.raises(fl.DataError, match="Did you mean 'smoke'"):
        MODEL.confint(coefficients="smok")
    with pytest.raises(fl.DataError, match="between 0 and 1"):
        MODEL.confint(95)


def test_a_level_with_no_events_gets_the_exact_bound():
    data = {"y": [0] * 10 + [0, 1] * 5, "g": ["a"] * 10 + ["b"] * 10}
    # Ten rows without an event have the deviance -20 log(1 - p).
    upper = np.log(np.expm1(3.841458820694124 / 20))
    bounds = quietly(fl.glm, "y ~ 0 + g", data).confint()
    assert_allclose(bounds.loc["ga"], [-np.inf, upper], rtol=1e-7)
    bounds = quietly(fl.glm, "y ~ g", data).confint()
    assert_allclose(bounds.loc["(Intercept)"], [-np.inf, upper], rtol=1e-7)
    assert bounds.loc["gb"].iloc[1] == np.inf


@pytest.mark.parametrize("seed", [36, 39, 630, 712, 1305, 2343])
def test_profiles_of_tiny_separated_levels_do_not_depend_on_the_order_of_rows(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({"x": random.normal(size=29).round(1), "g": list("a" * 20 + "bbbcccddd")})
    data["y"] = np.r_[random.integers(0, 2, 20), 1, 1, 1, random.integers(0, 2, 6)]
    bounds = quietly(fl.glm, "y ~ x * g", data).confint()
    assert list(bounds.loc["x:gb"]) == [-np.inf, np.inf]
    assert_allclose(bounds, quietly(fl.glm, "y ~ x * g", data[::-1]).confint(), rtol=1e-4)


def test_a_coefficient_of_undetermined_sign_has_no_bounds():
    data = {"y": [0] * 6 + [0, 1] * 3, "g": list("aaabbbcccccc")}
    assert list(quietly(fl.glm, "y ~ g", data).confint().loc["gb"]) == [-np.inf, np.inf]


@pytest.mark.parametrize("name", NEED_LIKELIHOOD)
def test_likelihood_methods_refuse_robust_and_sampled_models(name):
    for model in (MODEL.robust(), fl.glm(FORMULA, BIRTHS, weights="share")):
        with pytest.raises(fl.UnsupportedError, match=r"not valid.*wald"):
            NEED_LIKELIHOOD[name](model)


@pytest.mark.parametrize(
    "method",
    ["confint", "lr_test", "drop1", "anova", "step", "wald_test", "robust", "leverage", "vif"],
)
def test_a_penalised_model_refuses(method):
    penalised = replace(MODEL, estimates=MODEL.estimates._replace(covariance_root=None))
    with pytest.raises(fl.UnsupportedError, match="penalised"):
        getattr(penalised, method)()


def test_a_robust_covariance_reaches_everything_downstream():
    model = MODEL.robust("HC1", cluster="site")
    assert model.confint().equals(model.confint(method="wald"))
    assert_allclose(model.drop1(test="wald").loc["age", "p_value"], model.p_values["age"])
    assert "HC1, clustered by site" in repr(model.wald_test("age"))
    assert "HC1, clustered by site" in repr(model.summary())
    assert not np.allclose(model.predict_interval(BIRTHS), MODEL.predict_interval(BIRTHS))
    assert pickle.loads(pickle.dumps(model)).se.equals(model.se)
    assert model.robust("HC2").se.equals(MODEL.robust("HC2").se)
    assert model.vif().equals(MODEL.vif())


@pytest.mark.parametrize(
    ("smaller", "options", "message"),
    [
        ("low ~ ui", {}, "not nested"),
        ("low ~ log(age)", {}, "not nested"),
        ("low ~ age + offset(ui)", {}, "not nested"),
        ("low ~ age", {"subset": BIRTHS.index > 0}, "different rows, 189 and 188"),
        ("ui ~ age", {}, "their response"),
        ("low ~ age", {"weights": "copies"}, "their weights"),
        ("low ~ age", {"link": "probit"}, "link"),
        (FORMULA + " + ui", {}, "more coefficients"),
    ],
)
def test_models_that_cannot_be_compared_are_refused(smaller, options, message):
    with pytest.raises(fl.DataError, match=message):
        MODEL.lr_test(fl.glm(smaller, BIRTHS, **options))


def test_rows_are_compared_and_not_only_counted():
    gaps = BIRTHS.assign(lwt=BIRTHS["lwt"].mask(BIRTHS.index == 3))
    larger = fl.glm("low ~ age + lwt", gaps)
    with pytest.raises(fl.DataError, match="their rows"):
        larger.lr_test(fl.glm("low ~ age", gaps, subset=gaps.index != 4))
    test = larger.lr_test(fl.glm("low ~ age", gaps.dropna()))
    assert test.statistic == pytest.approx(larger.drop1("lwt")["statistic"].item())


def test_firth_models_are_compared_under_the_larger_penalty():
    larger, smaller, other = (
        fl.glm(f"low ~ {terms}", BIRTHS, firth=True)
        for terms in ("age + factor(ptl)", "age", "age + I(ptl > 0)")
    )
    expected = larger.drop1()["statistic"]["factor(ptl)"]
    assert larger.lr_test(smaller).statistic == pytest.approx(expected)
    with pytest.raises(fl.UnsupportedError, match="same names"):
        larger.lr_test(other)


def test_aliased_columns_do_not_change_a_firth_analysis():
    aliased = fl.glm("low ~ factor(race) + age + I(race == 2)", BIRTHS, firth=True)
    plain = fl.glm("low ~ factor(race) + age", BIRTHS, firth=True)
    assert_allclose(aliased.confint()[:-1], plain.confint(), rtol=1e-5)
    assert_allclose(aliased.anova()[:-1], plain.anova(), rtol=1e-5)
    recoded = fl.glm("low ~ I(race == 3) + age + I(race == 2)", BIRTHS, firth=True)
    assert_allclose(aliased.drop1()[:2], recoded.drop1()[:2], rtol=1e-5)
    assert aliased.drop1()["df"].iloc[2] == 0


@pytest.mark.parametrize(
    ("same", "rhs"),
    [
        ("smoke = ht = 0.5", None),
        ("-smoke + 1/2 == 0, `ht`*2 = 1, ht = smoke", None),
        (["1e1 smoke = 5", "ht / 4 = .125"], None),
        ([[0, 0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 0, 1, -1]], [0.5, 0]),
        (pd.DataFrame({"ht": [1, 0], "smoke": [0, 1]}), 0.5),
    ],
)
def test_a_hypothesis_can_be_written_in_many_ways(same, rhs):
    names = ["smoke", "ht"]
    distance = MODEL.coef[names] - 0.5
    expected = distance @ np.linalg.solve(MODEL.vcov.loc[names, names], distance)
    assert MODEL.wald_test(same, rhs)[:2] == (pytest.approx(expected), 2)


def test_names_in_hypotheses_may_hold_operators():
    data = BIRTHS.assign(g=BIRTHS["race"].map({1: "a", 2: "b", 3: "b - c, d"}))
    model = fl.glm("low ~ g + I(age - 1) * smoke", data)
    for name in model.names:
        assert model.wald_test(f"{name} = 0").p_value == pytest.approx(model.p_values[name])
    assert model.wald_test("g = 0") == model.wald_test("gb, gb - c, d")
    assert model.wald_test() == model.wald_test(model.names[1:])


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("smok = 0", "Did you mean 'smoke'"),
        ("age * lwt = 0", "not linear"),
        ("age =", "should be here"),
        ("age lwt", "operator"),
        ("age / 0", "not finite"),
        ("factor(race) = 1", "only be tested against 0"),
        ("age = 0, age = 1", "contradict"),
        ("age = age", "says nothing"),
        ([1, 2], "each of the 7 coefficients"),
        ([], "each of the 7 coefficients"),
    ],
)
def test_a_bad_hypothesis_says_what_is_wrong(hypothesis, message):
    with pytest.raises(fl.Error, match=message):
        MODEL.wald_test(hypothesis)


def test_wald_tests_refuse_what_cannot_be_estimated():
    separated = quietly(fl.glm, "low ~ age + factor(ptl)", BIRTHS)
    with pytest.raises(fl.UnsupportedError, match="no finite estimate"):
        separated.wald_test("factor(ptl)")
    assert separated.drop1(test="wald")["p_value"].isna().tolist() == [False, True]
    with pytest.raises(fl.UnsupportedError, match="clusters"):
        MODEL.robust(cluster=BIRTHS["site"] % 3).wald_test("age, lwt, smoke")


def test_cluster_labels_of_any_type_stay_aligned_with_dropped_rows():
    gaps = BIRTHS.assign(age=BIRTHS["age"].mask(BIRTHS["site"] == 0))
    model, site = fl.glm(FORMULA, gaps), BIRTHS["site"]
    expected = fl.glm(FORMULA, gaps.dropna()).robust(cluster="site").se
    text = "school " + site.astype(str)
    kinds = "site", site.mask(site == 0), list(text), text.astype("category"), -site.to_numpy() / 3
    for labels in kinds:
        assert_allclose(model.robust(cluster=labels).se, expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ("sight", "no column 'sight'"),
        (BIRTHS["site"].mask(BIRTHS.index == 5), "missing in row 5"),
        (BIRTHS["site"][1:], "188 values"),
        (BIRTHS["site"][::-1], "index"),
        (np.zeros(189), "one cluster"),
        (BIRTHS["site"] + 2**60, "to text"),
    ],
)
def test_bad_clusters_are_refused(cluster, message):
    with pytest.raises(fl.DataError, match=message):
        MODEL.robust(cluster=cluster)


def test_a_leverage_of_one_is_never_divided_by():
    with pytest.raises(fl.UnsupportedError, match="one cluster alone"):
        MODEL.robust("HC3", cluster="race")
    data = {"k": [3, 5, 4, 2], "n": [9, 9, 9, 9], "g": list("aaab")}
    grouped = fl.glm("cbind(k, n - k) ~ g", data)
    with pytest.raises(fl.UnsupportedError, match="row 3 alone"):
        grouped.robust("HC3")
    assert np.isnan(grouped.cooks_distance()).tolist() == [False, False, False, True]


def simulated(rows):
    random = np.random.default_rng(1)
    data = pd.DataFrame({"x": random.normal(50, 3, rows), "g": random.integers(0, 60, rows)})
    data["y"] = random.random(rows) < 1 / (1 + np.exp(10 - data["x"] / 5))
    return data.assign(h=random.choice(list("abc"), rows), id=random.integers(0, rows // 2, rows))


@pytest.mark.parametrize("cluster", ["id", "g"])
def test_cluster_sums_of_factors_equal_those_of_their_dummies(cluster):
    data = simulated(20_000)
    model = fl.glm("y ~ factor(g) + x + x:h", data)
    dummies = [pd.get_dummies(data[name], drop_first=True).to_numpy(float) for name in "gh"]
    x = data[["x"]].to_numpy()
    X = np.hstack([np.ones_like(x), dummies[0], x, x * dummies[1]])
    p = model.fitted.to_numpy()
    sums = pd.DataFrame(X * (data["y"].to_numpy() - p)[:, None]).groupby(data[cluster]).sum()
    half = sums.to_numpy() @ np.linalg.inv(X.T * p * (1 - p) @ X)
    expected = np.sqrt((half**2).sum(axis=0) * len(sums) / (len(sums) - 1))
    assert_allclose(model.robust(cluster=cluster).se, expected, rtol=1e-5)


@pytest.mark.parametrize("value", [30.0, np.nan])
@pytest.mark.parametrize(
    "work",
    [
        lambda model: model.robust("HC0"),
        lambda model: model.robust("HC3"),
        lambda model: model.robust(cluster=BIRTHS["site"]),
        lambda model: model.fitted,
        fl.Model.hosmer_lemeshow,
        fl.Model.binned_residuals,
    ],
)
def test_passes_that_check_the_rows_themselves_notice_a_change(work, value):
    X = np.array(BIRTHS[NUMBERS], dtype=float)
    model = fl.glm_fit(X, BIRTHS["low"].to_numpy())
    X[5, 0] = value
    with pytest.raises(fl.DataError, match="changed since"):
        work(model)


def test_columns_of_one_name_but_other_values_are_not_nested():
    smaller = fl.glm("low ~ age", BIRTHS.assign(age=BIRTHS["age"].mask(BIRTHS.index == 7, 99)))
    with pytest.raises(fl.DataError, match="not nested"):
        MODEL.lr_test(smaller)


def test_bins_of_many_rows_are_those_of_pandas():
    data = simulated(150_000)
    model = fl.glm("y ~ x", data)
    expected = model.residuals("response").groupby(pd.qcut(model.fitted, 37), observed=True)
    found = model.binned_residuals(bins=37)
    assert_array_equal(found["weight"], expected.size())
    assert_allclose(found["residual"], expected.mean(), rtol=1e-9)


@pytest.mark.parametrize("type", ["HC2", "HC3"])
def test_clusters_of_one_row_give_the_errors_of_rows(type):
    model = fl.glm("y ~ x + h", simulated(2000))
    assert_allclose(model.robust(type, cluster=np.arange(2000)).se, model.robust(type).se, 1e-9)


def test_passes_alone_serve_rows_that_are_elsewhere():
    def remote(model):
        chunks = [prepare_again(model, chunk) for chunk in (BIRTHS[:100], BIRTHS[100:])]
        parts = [rows_of(chunk, "logit") for chunk in chunks]
        rows = _core.Rows.remote(chunks[0].design, lambda r: [p.serve(r) for p in parts], "logit")
        return replace(model, training=Training(rows, rows.fit(), None))

    model, smaller = remote(MODEL), fl.glm("low ~ smoke + factor(race)", BIRTHS)
    for method in ("confint", "drop1", "anova"):
        assert_allclose(getattr(model, method)(), getattr(MODEL, method)(), rtol=1e-5)
    assert_allclose(model.robust("HC3").se, MODEL.robust("HC3").se, rtol=1e-6)
    assert model.lr_test(remote(smaller)) == MODEL.lr_test(smaller)
    assert model.pseudo_r2("nagelkerke") == MODEL.pseudo_r2("nagelkerke")


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray, sparse.csr_array])
def test_a_matrix_gives_what_a_formula_does(form):
    gaps = BIRTHS.assign(age=BIRTHS["age"].mask(BIRTHS.index == 2))
    X, y, site = form(gaps[NUMBERS]), gaps["low"].to_numpy(), gaps["site"].to_numpy()
    model, same = fl.glm_fit(X, y), fl.glm(f"low ~ {' + '.join(NUMBERS)}", gaps)
    assert isinstance(model.confint(), pd.DataFrame if form is pd.DataFrame else np.ndarray)
    assert_allclose(model.confint(), same.confint(), rtol=1e-6)
    assert_allclose(model.drop1()["p_value"], same.drop1()["p_value"], rtol=1e-6)
    assert_allclose(model.vif()["gvif"], same.vif()["gvif"], rtol=1e-4)
    for type in ("HC1", "HC2"):
        assert_allclose(*(m.robust(type, cluster=site).se for m in (model, same)), rtol=1e-6)
    best, kept = model.step(), list(same.step().names[1:])
    assert_allclose(best.predict(form(BIRTHS[kept])), same.step().predict(BIRTHS), rtol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(best)).coef, best.coef)
    assert model.lr_test(best)[:2] == pytest.approx(same.lr_test(same.step())[:2])
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.confint(data=(X, y)), model.confint(), rtol=1e-6)


def test_selection_keeps_the_rows_the_weights_and_the_offset():
    gaps = BIRTHS.assign(ftv=BIRTHS["ftv"].mask(BIRTHS.index < 9), shift=BIRTHS["ui"] / 2)
    weights = gaps["copies"].to_numpy()
    best = fl.glm("low ~ lwt + ftv + ht", gaps, weights=weights, offset="shift").step(
        criterion="bic"
    )
    same = fl.glm("low ~ lwt + ht", gaps[9:], weights=weights[9:], offset="shift")
    assert (best.formula, best.nobs, best.bic) == (same.formula, 180, pytest.approx(same.bic))
    assert_allclose(best.predict(gaps.drop(columns="ftv")), same.predict(gaps), rtol=1e-6)
    with pytest.raises(fl.DataError, match="'ftv' is missing in 9 of"):
        fl.glm("low ~ lwt", gaps).step("~ . + ftv")


def test_a_scope_can_be_written_in_many_ways():
    data = BIRTHS[["low", *NUMBERS]]
    null = fl.glm("low ~ 1", data)
    expected = null.step("~ " + " + ".join(NUMBERS), direction="forward").formula
    assert null.step(NUMBERS, direction="forward").formula == expected
    assert null.step("low ~ .", direction="forward").formula == expected
    assert fl.glm("low ~ .", data).step(direction="forward").formula == expected


def test_selection_recodes_a_factor_that_takes_the_place_of_another():
    data = data_set("Mroz")
    best = fl.glm("lfp ~ 0 + hc + wc + age + k5", data).step()
    assert best.aic == pytest.approx(fl.glm("lfp ~ hc + wc + age + k5", data).step().aic)
    assert best.names == ("wcno", "wcyes", "age", "k5")


def test_a_firth_search_lowers_the_aic_of_firth_fits():
    best = fl.glm("low ~ lwt + ftv + factor(ptl)", BIRTHS, firth=True).step()
    assert best.coef.equals(fl.glm("low ~ lwt + factor(ptl)", BIRTHS, firth=True).coef)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "ui"}, "does not have"),
        ({"scope": "~ . + ui", "direction": "backward"}, "no scope"),
        ({"scope": "~ . + offset(ui)"}, "offset"),
        ({"scope": "ui ~ ftv"}, "response"),
        ({"scope": 3}, "must be text"),
        ({"scope": "~ . + bwt"}, "'bwt' separates"),
    ],
)
def test_a_bad_search_is_refused(options, message):
    with pytest.raises(fl.Error, match=message):
        MODEL.step(**options)


def test_vif_marks_aliased_terms_and_is_right_for_the_rest():
    vif = fl.glm("low ~ age + lwt + total", BIRTHS).vif()
    covariance = fl.glm("low ~ age + lwt", BIRTHS).vcov.to_numpy()[1:, 1:]
    expected = 1 / (1 - covariance[0, 1] ** 2 / np.diag(covariance).prod())
    assert_allclose(vif["gvif"], [expected, expected, np.inf])
    assert_allclose(vif["adjusted"], np.sqrt(vif["gvif"]))


def test_binned_residuals_are_means_within_quantiles():
    table = MODEL.binned_residuals("lwt", bins=4)
    p, bins = MODEL.fitted, pd.qcut(BIRTHS["lwt"], 4)
    rows = pd.DataFrame({"x": BIRTHS["lwt"], "r": BIRTHS["low"] - p, "v": p * (1 - p)})
    groups = rows.groupby(bins, observed=True)
    assert_allclose(table[["mean", "residual"]], groups[["x", "r"]].mean())
    assert_allclose(table["bound"], 1.96 * np.sqrt(groups["v"].sum()) / groups.size(), rtol=1e-4)


def test_hosmer_lemeshow_refuses_what_it_cannot_test():
    with pytest.raises(fl.DataError, match="at least 3 groups"):
        fl.glm("low ~ smoke", BIRTHS).hosmer_lemeshow()
    with pytest.raises(fl.UnsupportedError, match="independent"):
        MODEL.robust(cluster="site").hosmer_lemeshow()


@pytest.fixture
def side_by_side(monkeypatch):
    monkeypatch.setattr(refits, "_SHORTEST_JOB_SECONDS", 0)
    monkeypatch.setattr(refits, "_LONGEST_FIT_SECONDS", np.inf)
    monkeypatch.setattr(_core, "thread_count", lambda cap: cap or 3)


def test_results_do_not_depend_on_the_threads(side_by_side):
    data = simulated(30_000)
    one, many = (fl.glm("y ~ x + h", data, threads=threads) for threads in (1, None))
    assert_array_equal(one.confint(), many.confint())
    assert_array_equal(one.robust(cluster="g").se, many.robust(cluster="g").se)
    used = refits.Refits(one).each(lambda _: threading.current_thread(), range(9), "")
    assert set(used) == {threading.current_thread()}


def test_ctrl_c_stops_refits_on_other_threads(side_by_side, request):
    # A background job starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    runner, started = refits.Refits(MODEL), []

    def fit_for_ever(job):
        started.append(job)
        if job == 2:
            _thread.interrupt_main()
        while job > 1:
            runner.fit()

    with pytest.raises(KeyboardInterrupt):
        runner.each(fit_for_ever, range(50), "")
    assert len(started) < 6
    for thread in [thread for thread in threading.enumerate() if "refit" in thread.name]:
        thread.join(5)
        assert not thread.is_alive()


def test_the_binned_residual_plot_marks_the_bins_outside_the_band():
    from matplotlib.figure import Figure

    model = fl.glm("switch ~ arsenic + distance", data_set("Wells"))
    table = model.binned_residuals("arsenic")
    ax = fl.plots.binned_residuals(model, "arsenic", ax=Figure().add_subplot())
    outside = table[table["residual"].abs() > table["bound"]]
    assert (ax.get_xlabel(), len(outside) > 0) == ("arsenic", True)
    assert_allclose(ax.lines[-1].get_xydata(), outside[["mean", "residual"]])


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_bounds_under_separation_raise_the_deviance_by_the_quantile(link):
    data = BIRTHS.assign(low=BIRTHS["low"].mask((BIRTHS["race"] == 2), 1))
    model = quietly(fl.glm, "low ~ lwt + factor(race) + factor(ptl)", data, link=link)
    bounds = model.confint()
    assert bounds.loc["factor(race)2"].iloc[1] == np.inf
    data["held"] = bounds.loc["factor(race)2"].iloc[0] * (data["race"] == 2)
    held = quietly(fl.glm, "low ~ lwt + I(race == 3) + factor(ptl)", data, link=link, offset="held")
    assert held.deviance - model.deviance == pytest.approx(3.841459, abs=1e-5)
