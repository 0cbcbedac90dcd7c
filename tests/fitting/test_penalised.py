import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats

import fastlogit as fl
from fastlogit import _core
from fastlogit.design.frame import prepare_matrix
from fastlogit.design.rows import rows_of
from fastlogit.fitting.glm import estimate
from fastlogit.fitting.options import FitOptions

RATIOS = [0, 0.5, 1]


def simulate(rows, columns, *, density=None, intercept=-0.5, seed=0):
    rng = np.random.default_rng(seed)
    if density:
        X = sparse.random_array((rows, columns), density=density, rng=rng, format="csr")
    else:
        X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    eta = intercept + X[:, :10] @ rng.normal(size=min(columns, 10))
    y = (rng.random(rows) < special.expit(eta)).astype(float)
    if not density:
        X = (X + rng.normal(size=columns)) * 10 ** rng.uniform(-2, 2, columns)
    return X, y


def scores(link, eta, y):
    if link == "logit":
        return y * special.expit(-eta) - (1 - y) * special.expit(eta)
    if link == "probit":
        z = np.where(y == 1, eta, -eta)
        return (2 * y - 1) * np.exp(stats.norm.logpdf(z) - special.log_ndtr(z))
    hazard = np.exp(eta)
    return y * hazard * np.exp(-hazard) / -np.expm1(-hazard) - (1 - y) * hazard


def assert_optimal(X, y, coef, penalty, l1_ratio, *, link="logit", weights=None, offset=0):
    """The subgradient of glmnet's objective holds 0, to a small share of the penalty."""
    coef = np.asarray(coef)
    weights = np.ones(len(y)) if weights is None else weights
    weights = weights / weights.sum()
    has_intercept = len(coef) > X.shape[1]
    slopes = coef[int(has_intercept) :]
    pull = weights * scores(link, X @ slopes + coef[0] * has_intercept + offset, y)
    mean = X.T @ weights
    deviation = np.sqrt(((X * X).T @ weights - mean**2).clip(0))
    varies = deviation > 1e-6 * abs(mean)
    gradient = (X.T @ pull - has_intercept * mean * pull.sum())[varies] / deviation[varies]
    standard = (slopes * deviation)[varies]
    gradient -= penalty * (1 - l1_ratio) * standard
    bound = penalty * l1_ratio
    miss = np.where(standard == 0, abs(gradient) - bound, abs(gradient - bound * np.sign(standard)))
    rounding = np.finfo(float).eps * weights @ (abs(X) @ abs(slopes))
    assert miss.max() < min(1e-6, 1e-3 * penalty) + rounding
    assert not has_intercept or (abs(pull.sum()) < 1e-6 and not slopes[~varies].any())


@pytest.mark.parametrize("l1_ratio", RATIOS)
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize(
    "shape", [(300, 8, None), (40, 400, None), (1500, 300, None), (1500, 5000, 0.004)]
)
def test_every_kind_of_design_reaches_the_optimum(shape, link, l1_ratio):
    X, y = simulate(*shape[:2], density=shape[2])
    rng = np.random.default_rng(1)
    options = {"link": link, "weights": rng.integers(0, 4, len(y)), "offset": rng.random(len(y))}
    for intercept in (True, False):
        model = fl.glm_fit(X, y, penalty=0.004, l1_ratio=l1_ratio, intercept=intercept, **options)
        assert_optimal(X, y, model.coef, 0.004, l1_ratio, **options)


@pytest.mark.parametrize("l1_ratio", RATIOS)
@pytest.mark.parametrize(
    "shape", [(2000, 30, None), (50, 300, None), (260, 600, None), (400, 3000, 0.01)]
)
def test_every_point_of_a_path_is_optimal(shape, l1_ratio):
    X, y = simulate(*shape[:2], density=shape[2])
    path = fl.elastic_net_fit(X, y, l1_ratio=l1_ratio, penalties=25)
    for penalty, coef in zip(path.penalties, path.coef, strict=True):
        assert_optimal(X, y, coef, penalty, l1_ratio)
    assert l1_ratio == 0 or (path.nonzero[0] == 0 and path.nonzero[1] > 0)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("kind", ["plain", "repeated rows", "sentinel", "sparse"])
def test_a_ridge_on_few_rows_is_the_ridge_on_copies_of_them(kind, standardize):
    X, y = simulate(30, 150, density=0.6 if kind == "sparse" else None)
    if kind == "repeated rows":
        X[20:] = X[:10]
    elif kind == "sentinel":
        X[3, 7] = 1e6
    factors = np.r_[0, np.inf, np.linspace(0.5, 2, 148)]
    options = {"l1_ratio": 0, "penalties": np.geomspace(10, 0.01, 9), "standardize": standardize}
    few, copies = (
        fl.elastic_net_fit(X[rows], y[rows], penalty_factors=factors, tol=1e-9, **options).coef
        for rows in (np.arange(30), np.arange(300) % 30)
    )
    assert_allclose(few, copies, atol=1e-7)


@pytest.mark.parametrize("gap", [0, 1e-8, 1e-4])
@pytest.mark.parametrize("shape", [(250, 20), (900, 80), (150, 120)])
def test_a_long_path_is_optimal_where_columns_nearly_repeat(shape, gap):
    for seed in range(4):
        X, y = simulate(*shape, seed=seed)
        X = np.hstack([X, X * (1 + gap * np.random.default_rng(seed).normal(size=shape))])
        path = fl.elastic_net_fit(X, y)
        for penalty, coef in zip(path.penalties, path.coef, strict=True):
            assert_optimal(X, y, coef, penalty, 1)


@pytest.mark.parametrize("shape", [(3000, 150), (200, 600)])
def test_of_two_equal_neighbours_the_lasso_keeps_only_the_first(shape):
    X, y = simulate(*shape)
    slopes = np.asarray(fl.elastic_net_fit(X.repeat(2, axis=1), y, min_ratio=0.02).coef)[:, 1:]
    assert slopes[-1, ::2].any() and not slopes[:, 1::2].any()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(2101, 67), (701, 403), (67, 4101)])
def test_a_matrix_that_is_read_in_place_reaches_the_optimum(shape, dtype, order):
    X, y = simulate(*shape)
    X, rng = np.asarray(X, dtype, order), np.random.default_rng(1)
    options = {"weights": rng.integers(0, 3, len(y)), "offset": rng.random(len(y))}
    for intercept, given in [(True, {}), (False, options)]:
        model = fl.glm_fit(X, y, penalty=0.01, intercept=intercept, **given)
        assert_optimal(X.astype(float), y, model.coef, 0.01, 0, **given)
    holed = X.copy("K")
    holed[options["weights"].argmin(), 5] = np.nan
    model = fl.glm_fit(holed, y, penalty=0.01, **options)
    assert_optimal(X.astype(float), y, model.coef, 0.01, 0, **options)


def awkward(kind):
    X, y = simulate(400, 6)
    if kind == "rare":
        return simulate(20_000, 6, intercept=-13)
    if kind == "powers":
        return np.vander(np.linspace(10, 20, 400), 7)[:, :-1], y
    extra = {
        "constant": np.full((400, 2), [0.0, 0.1]),
        "duplicate": X[:, :3] * [1, -2, 1],
        "aliased": X[:, :3] @ [1.0, 2.0, -1.0],
        "separated": y + np.linspace(0, 0.5, 400),
        "quasi": y * (np.arange(400) < 30),
        "outlier": np.r_[1e9, np.sin(np.arange(399))],
    }
    return np.column_stack([X, extra[kind]]), y


@pytest.mark.parametrize("l1_ratio", RATIOS)
@pytest.mark.parametrize(
    "kind",
    ["constant", "duplicate", "aliased", "separated", "quasi", "outlier", "rare", "powers"],
)
def test_awkward_data_reaches_the_optimum(kind, l1_ratio):
    X, y = awkward(kind)
    for penalty in (1e-2, 1e-5, 1e-8):
        model = fl.glm_fit(X, y, penalty=penalty, l1_ratio=l1_ratio)
        assert_optimal(X, y, model.coef, penalty, l1_ratio)


@pytest.mark.parametrize("l1_ratio", RATIOS)
def test_a_factor_too_wide_for_a_hessian_reaches_the_optimum(l1_ratio):
    rng = np.random.default_rng(0)
    shop, x = rng.permutation(60_000) % 20_000, rng.normal(size=60_000)
    y = (rng.random(60_000) < special.expit(x + rng.normal(size=20_000)[shop])).astype(float)
    data = {"y": y, "x": x, "shop": shop, "town": shop // 10}
    model = fl.glm("y ~ x + factor(shop) + factor(town)", data, penalty=1e-3, l1_ratio=l1_ratio)
    dummies = [sparse.eye_array(c.max() + 1, format="csr")[c] for c in (shop, shop // 10)]
    X = sparse.hstack([sparse.csr_array(x[:, None]), *dummies], format="csr")
    assert_optimal(X, y, model.coef, 1e-3, l1_ratio)


@pytest.mark.parametrize("l1_ratio", RATIOS)
def test_rare_levels_of_rare_events_do_not_overshoot(l1_ratio):
    rng = np.random.default_rng(0)
    level, x = rng.zipf(1.3, 40_000) % 6000, 2 * rng.normal(size=40_000)
    y = (rng.random(40_000) < special.expit(x - 4)).astype(float)
    X = sparse.hstack([sparse.csr_array(x[:, None]), sparse.eye_array(6000, format="csr")[level]])
    model = fl.glm_fit(X, y, penalty=1e-3, l1_ratio=l1_ratio, max_iter=30)
    assert_optimal(X.tocsr(), y, model.coef, 1e-3, l1_ratio)


@pytest.mark.parametrize("l1_ratio", RATIOS)
def test_storage_and_threads_do_not_change_the_answer(l1_ratio):
    X, y = simulate(30_000, 5000, density=0.002)
    options = {"penalty": 0.005, "l1_ratio": l1_ratio}
    assert_array_equal(
        fl.glm_fit(X, y, threads=1, **options).coef, fl.glm_fit(X.tocsc(), y, **options).coef
    )
    X, y = simulate(5000, 300)
    dense = fl.glm_fit(X, y, **options).coef
    assert_array_equal(fl.glm_fit(X, y, threads=1, **options).coef, dense)
    assert_allclose(X @ fl.glm_fit(X[::-1], y[::-1], **options).coef[1:], X @ dense[1:], atol=1e-6)
    X, y = simulate(200, 300, density=0.05)
    assert_allclose(
        fl.glm_fit(X, y, **options).coef, fl.glm_fit(X.toarray(), y, **options).coef, atol=1e-6
    )


@pytest.mark.parametrize(("columns", "l1_ratio"), [(20, 1), (5000, 0)])
def test_rows_in_parts_give_the_same_fit(columns, l1_ratio):
    X, y = simulate(600, columns, density=0.05)
    parts = [rows_of(prepare_matrix(X[k::2], y[k::2]), "logit") for k in (0, 1)]
    whole = prepare_matrix(X, y)
    rows = _core.Rows.remote(whole.design, lambda ask: [p.serve(ask) for p in parts], "logit")
    model = estimate(whole, FitOptions(penalty=0.01, l1_ratio=l1_ratio), rows)
    assert_optimal(X, y, model.coef, 0.01, l1_ratio)


@pytest.mark.parametrize("shape", [(200, 5), (40, 100)])
def test_rows_with_a_missing_value_are_left_out(shape):
    X, y = simulate(*shape)
    expected = fl.elastic_net_fit(X[1:], y[1:], penalties=10).coef
    X[0, 3] = np.nan
    assert_allclose(fl.elastic_net_fit(X, y, penalties=10).coef, expected, rtol=1e-4)


def test_without_an_intercept_a_constant_column_serves_as_one():
    X, y = simulate(200, 4)
    own = fl.glm_fit(np.c_[np.ones(200), X], y, intercept=False, penalty=0.02, l1_ratio=0.5)
    assert_allclose(own.coef, fl.glm_fit(X, y, penalty=0.02, l1_ratio=0.5).coef, rtol=1e-6)


@pytest.mark.parametrize("l1_ratio", RATIOS)
def test_a_huge_penalty_leaves_only_the_intercept(l1_ratio):
    X, y = simulate(200, 2)
    model = fl.glm_fit(X, y, penalty=1e308, l1_ratio=l1_ratio)
    assert_allclose(model.coef, [special.logit(y.mean()), 0, 0], atol=1e-12)


def test_a_start_changes_only_the_iterations():
    X, y = simulate(200, 4)
    cold = fl.glm_fit(X, y, penalty=0.01)
    assert fl.glm_fit(X, y, penalty=0.01, start=cold.coef).iterations == 0
    assert_allclose(fl.glm_fit(X, y, penalty=0.01, start=[1e6] * 5).coef, cold.coef, rtol=1e-7)
    with pytest.raises(fl.ConvergenceError, match="Raise max_iter"):
        fl.glm_fit(X, y, penalty=0.01, max_iter=1)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("kind", ["separated", "quasi"])
def test_an_unpenalised_column_that_separates_is_named(kind, link):
    X, y = awkward(kind)
    for column in (X[:, 6], 1 - X[:, 6]):
        with pytest.raises(fl.SeparationError, match="perfectly by 'x7'"):
            fl.elastic_net_fit(np.c_[X[:, :6], column], y, penalty_factors={"x7": 0}, link=link)


@pytest.fixture(scope="module")
def table():
    X, y = simulate(500, 4)
    data = pd.DataFrame(X, columns=list("abcd"))
    return data.assign(g=np.resize(list("uvw"), 500), y=y)


@pytest.fixture(scope="module")
def path(table):
    return fl.elastic_net("y ~ .", table, cv=5, seed=1)


def test_a_penalised_model_predicts_and_saves_but_has_no_tests(table, tmp_path):
    model = fl.glm("y ~ .", table, penalty=0.02, l1_ratio=0.5)
    model.save(tmp_path / "model.json")
    assert_allclose(fl.load(tmp_path / "model.json").predict(table), model.fitted)
    assert "no valid standard errors" in " ".join(repr(model.summary()).split())
    assert "Coefficients" in repr(model)
    for ask in (lambda: model.se, lambda: model.p_values, model.confint, model.drop1):
        with pytest.raises(fl.UnsupportedError, match="penalised"):
            ask()


def test_only_the_lasso_has_an_aic_and_it_counts_duplicates_once():
    X, y = awkward("duplicate")
    single, double = (fl.glm_fit(M, y, penalty=0.03, l1_ratio=1) for M in (X[:, :6], X))
    assert 1 < np.count_nonzero(single.coef) < 7
    assert single.aic == pytest.approx(single.deviance + 2 * np.count_nonzero(single.coef))
    assert double.aic == pytest.approx(single.aic)
    ridge = fl.glm_fit(X, y, penalty=0.03)
    assert np.isnan([ridge.aic, ridge.bic]).all()


def test_a_paths_model_is_the_fit_at_that_penalty(path, table):
    assert_array_equal(path.model("min").coef, path.coef.loc[path.cv.penalty_min])
    assert path.model("1se").settings.penalty == path.cv.penalty_1se > path.cv.penalty_min
    between = fl.glm("y ~ .", table, penalty=0.0123, l1_ratio=1)
    assert_allclose(path.model(0.0123).coef, between.coef, rtol=1e-5)
    assert_allclose(path.model(0.0123).fitted, between.fitted, rtol=1e-5)
    assert list(path.table()) == ["nonzero", "deviance", "explained", "cv_loss", "cv_se"]
    assert "1se" in repr(path)


def test_folds_are_stratified_and_repeatable(path, table):
    assert np.ptp(np.bincount(path.cv.folds, table.y)) <= 1
    assert_array_equal(fl.elastic_net("y ~ .", table, cv=5, seed=1).cv.loss, path.cv.loss)


def test_a_fold_may_hold_one_class_and_unused_rows_have_no_fold():
    X, y = simulate(30, 2)
    cv = fl.elastic_net_fit(X, y, penalties=[0.05], cv=29, subset=np.arange(30) > 0).cv
    losses = []
    for row in range(1, 30):
        model = fl.glm_fit(X, y, penalty=0.05, l1_ratio=1, subset=~np.isin(range(30), [0, row]))
        losses.append(-2 * np.log(abs(1 - y[row] - model.predict(X[[row]]))))
    assert cv.folds[0] == -1
    assert cv.loss[0] == pytest.approx(np.mean(losses), rel=1e-6)


def test_a_terms_factor_covers_its_levels_unless_one_has_its_own(table):
    by_name = fl.elastic_net("y ~ a + g", table, penalty_factors={"gw": 3, "g": 0})
    by_place = fl.elastic_net("y ~ a + g", table, penalty_factors=[1, 0, 0, 3])
    assert_array_equal(by_name.coef, by_place.coef)
    assert list(by_name.coef.iloc[0, 1:] != 0) == [False, True, True, False]


def test_a_pickled_path_keeps_its_choices_and_no_rows(path):
    again = pickle.loads(pickle.dumps(path))
    assert_array_equal(again.model("min").coef, path.model("min").coef)
    with pytest.raises(fl.UnsupportedError, match="no training rows"):
        again.model(0.5)


def test_a_path_notices_changed_data():
    X, y = simulate(100, 3)
    path = fl.elastic_net_fit(X, y)
    X *= 2
    with pytest.raises(fl.DataError, match="has been changed"):
        path.model(0.01)
    with pytest.raises(fl.UnsupportedError, match="cv=10"):
        path.model("min")


def test_the_plots_show_the_path_and_the_choices(path):
    from matplotlib.figure import Figure

    lines = path.plot(ax=Figure().add_subplot()).get_lines()
    assert len(lines) == path.nonzero[-1]
    for line in lines:
        assert_array_equal(line.get_ydata(), path.coef[line.get_label()])
    ax = path.plot_cv(ax=Figure().add_subplot())
    assert_array_equal(ax.get_lines()[0].get_ydata(), path.cv.loss)
    assert [line.get_xdata()[0] for line in ax.get_lines()[-2:]] == list(path.cv[2:4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratio": 2}, "l1_ratio must be"),
        ({"penalties": [0.1, 0]}, "above 0"),
        ({"penalties": "auto"}, "must be numbers"),
        ({"penalties": 0}, "at least 1"),
        ({"penalties": [0.1], "min_ratio": 0.1}, "penalties were given"),
        ({"seed": 1}, "no cv"),
        ({"cv": 1}, "cv must"),
        ({"cv": np.zeros(500)}, "only one value"),
        ({"cv": "y"}, "without fold 0, .* both outcomes"),
        ({"standardize": "no"}, "True, False or"),
        ({"penalty_factors": {"gx": 1}}, "not a term"),
        ({"penalty_factors": [1, 2]}, "7 numbers"),
        ({"penalty_factors": {"a": -1}}, "0 or more"),
        ({"penalty_factors": np.zeros(7)}, "above 0"),
    ],
)
def test_bad_arguments_are_refused(table, options, message):
    with pytest.raises(fl.DataError, match=message):
        fl.elastic_net("y ~ .", table, **options)
