"""Data large enough to start from a sample, above all where that sample misleads."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastlogit as fl
from exact import assert_is_exact, maximum_likelihood

ROWS = 135_000


def simulate(rows=ROWS, columns=6, intercept=-1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + 0.7 * rng.normal(size=(rows, 1))
    log_odds = intercept + X @ rng.normal(0, 1 / np.sqrt(columns), columns)
    return X, (rng.logistic(size=rows) < log_odds).astype(float)


def check(X, y, **options):
    exact = maximum_likelihood(np.c_[np.ones(len(y)), X], y, **options)
    assert_is_exact(fl.glm_fit(X, y, **options), exact)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_each_link_with_weights_and_an_offset(link):
    X, y = simulate()
    rng = np.random.default_rng(1)
    check(X, y, link=link, weights=rng.integers(0, 4, ROWS), offset=rng.normal(0, 0.3, ROWS))


@pytest.mark.parametrize(
    "key", [lambda X, y: y, lambda X, y: X[:, 0]], ids=["response", "predictor"]
)
def test_sorted_rows(key):
    X, y = simulate()
    order = np.argsort(key(X, y))
    check(X[order], y[order])


def test_rare_events():
    check(*simulate(intercept=-8))


def test_a_column_that_the_sample_sees_only_as_zero():
    X, y = simulate(intercept=-3)
    X[:, 2] = 0
    X[600:612, 2], y[600:612] = 1, [1] * 11 + [0]
    check(X, y)


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("size", [1e3, 1e8])
def test_an_outlier_that_the_sample_misses(size, label):
    X, y = simulate()
    X[700, 1], y[700] = size, label
    check(X, y)


def test_a_sample_with_the_opposite_effect():
    X, y = simulate()
    sampled = np.arange(ROWS) // 512 % 16 == 0
    y[sampled] = X[sampled, 0] < 0
    check(X, y)


def test_a_heavy_weight_that_the_sample_misses():
    X, y = simulate()
    weights = np.ones(ROWS)
    weights[700:703] = 1e6
    check(X, y, weights=weights)


def test_a_column_aliased_in_all_but_one_row():
    X, y = simulate()
    X[:, 3] = X[:, 0] + X[:, 1]
    assert np.isnan(fl.glm_fit(X, y).coef).tolist() == [False] * 4 + [True] + [False] * 2
    X[700:702, 3] += 1
    y[700:702] = 0, 1
    check(X, y)


def test_plenty_of_rows_take_one_step_from_the_sample():
    X, y = simulate(400_000, 3)
    check(X, y)
    assert fl.glm_fit(X, y).iterations == 1


@pytest.mark.parametrize("first_row", [0, 700], ids=["sampled", "not sampled"])
@pytest.mark.parametrize("term", ["rare", "factor(rare)", "x:factor(rare)"])
def test_one_step_is_not_enough_for_a_rare_column_among_plenty_of_rows(term, first_row):
    X, y = simulate(150_000, 1)
    rare = np.zeros(len(y))
    rare[first_row : first_row + 40] = 1
    y[first_row : first_row + 6] = 1
    model = fl.glm(f"y ~ x + {term}", {"y": y, "x": X[:, 0], "rare": rare})
    column = rare * X[:, 0] if ":" in term else rare
    assert_is_exact(model, maximum_likelihood(np.c_[np.ones(len(y)), X, column], y))


def test_a_design_wide_enough_to_reuse_its_hessian():
    check(*simulate(30_000, 130, intercept=0))


def test_factors_with_rare_levels_match_their_dummies():
    X, y = simulate(40_000, 2, intercept=-3)
    rng = np.random.default_rng(1)
    g, h = rng.integers(1, 39, len(y)), rng.integers(0, 3, len(y))
    g[700:705], y[700:705], g[900:903], y[900:903] = 0, [1, 1, 1, 1, 0], 39, [1, 0, 1]
    data = pd.DataFrame({"y": y, "a": X[:, 0], "b": X[:, 1], "g": g, "h": h})
    G, H = np.eye(40)[g, 1:], np.eye(3)[h, 1:]
    exact = maximum_likelihood(np.c_[np.ones(len(y)), X[:, 0], G, X[:, 1], H, H * X[:, 1:]], y)
    assert_is_exact(fl.glm("y ~ a + factor(g) + b * factor(h)", data), exact)


def test_nested_factors_alias_the_later_columns():
    _, y = simulate(30_000)
    town = np.random.default_rng(1).integers(0, 240, len(y))
    model = fl.glm("y ~ factor(region) + factor(town)", {"y": y, "town": town, "region": town // 3})
    assert list(model.coef.index[model.coef.isna()]) == [
        f"factor(town){n}" for n in range(5, 240, 3)
    ]
    np.testing.assert_allclose(
        model.fitted, pd.Series(y).groupby(town).transform("mean"), atol=1e-7
    )


@pytest.mark.parametrize(
    "store",
    [
        np.asfortranarray,
        lambda X: X.astype(np.float32),
        lambda X: np.asfortranarray(X.astype(np.int64)),
        lambda X: X.astype(np.int8),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: np.c_[X, X][:, : X.shape[1]],
        lambda X: X[::-1].copy()[::-1],
    ],
)
def test_storage_does_not_change_a_bit(store):
    X, y = simulate(30_011, 11)
    X = (X * 4).round()
    np.testing.assert_array_equal(fl.glm_fit(store(X), y).vcov, fl.glm_fit(X, y).vcov)


def test_a_sparse_matrix_gives_the_dense_fit():
    X, y = simulate(30_000, 9)
    X[np.abs(X) < 1] = 0
    assert_is_exact(
        fl.glm_fit(sparse.csr_array(X), y), maximum_likelihood(np.c_[np.ones(len(y)), X], y)
    )


def test_a_missing_value_outside_the_sample_drops_its_row():
    X, y = simulate()
    X[700, 2] = np.nan
    model = fl.glm_fit(X, y)
    assert model.nobs == ROWS - 1
    assert_is_exact(
        model, maximum_likelihood(np.delete(np.c_[np.ones(ROWS), X], 700, 0), np.delete(y, 700))
    )
    X[700, 2] = np.inf
    with pytest.raises(fl.DataError, match="row 700"):
        fl.glm_fit(X, y)


def test_too_many_coefficients_are_refused_at_once():
    X = sparse.eye_array(10_001, format="csr")
    with pytest.raises(fl.DataError, match="limited to 10000"):
        fl.glm_fit(X, np.arange(10_001) % 2)


def test_aliased_columns_are_found_throughout_a_wide_design():
    X, y = simulate(3000, 300, intercept=0)
    X[:, 100], X[:, 290] = X[:, 3] - X[:, 50], X[:, 7] + X[:, 200]
    kept = np.delete(np.arange(301), [101, 291])
    exact = maximum_likelihood(np.c_[np.ones(len(y)), X][:, kept], y)
    model = fl.glm_fit(X, y)
    assert model.estimates.aliased == [101, 291]
    assert_is_exact(model, exact, kept)


def test_a_rare_indicator_that_the_first_step_would_throw_far_out():
    X, y = simulate(50_000, 2, intercept=-4)
    rare = np.argsort(X[:, 0])[[0, 1, 2, 3, 4]]
    y[rare] = [0, 1, 1, 1, 1]
    X = np.c_[X, np.isin(np.arange(len(y)), rare)]
    check(X, y)
    assert fl.glm_fit(X, y).iterations < 15


def test_an_outlier_on_the_thin_side_of_cloglog():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 1))
    y = (rng.logistic(size=50_000) < 4 * X[:, 0]).astype(float)
    X[700], y[700] = 150, 0
    model = fl.glm_fit(X, y, link="cloglog")
    eta = model.predict(X, type="link")
    hazard = np.exp(eta)
    score = np.c_[np.ones(len(y)), X].T @ np.where(y, hazard / np.expm1(hazard), -hazard)
    assert np.abs(score * model.se).max() < 1e-3


@pytest.mark.parametrize("storage", ["dense", "sparse", "factors", "classes"])
def test_threads_that_share_one_wide_hessian_give_the_same_bits(storage):
    from scipy import sparse

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2500, 407)), rng.integers(0, 2, 2500)
    data = {
        "x": X[:, 0],
        "y": y,
        **{f"g{j}": rng.choice(list("abcdefghijklmnopqrstuvwxy"), 2500) for j in range(20)},
    }
    fit = {
        "dense": lambda threads: fl.glm_fit(X, y, threads=threads),
        "sparse": lambda threads: fl.glm_fit(sparse.csr_matrix(X * (X > 1.2)), y, threads=threads),
        "factors": lambda threads: fl.glm("y ~ .", data, threads=threads),
        "classes": lambda threads: fl.multinomial_fit(
            X[:, :80], X[:, -4:].argmax(1), threads=threads
        ),
    }[storage]
    one, many = fit(1), fit(None)
    assert np.array_equal(one.coef, many.coef)
    assert np.array_equal(one.se, many.se)


@pytest.mark.parametrize("terms", ["x + g + h + k", "g + x:h + k", "x:g + z:h"])
def test_threads_that_share_a_large_table_of_two_factors_give_the_dense_fit(terms):
    rng, rows = np.random.default_rng(0), 40_000
    sizes = {"g": 150, "h": 120, "k": 3}
    codes = {name: (size * rng.random(rows) ** 2).astype(int) for name, size in sizes.items()}
    x, z = rng.normal(size=(2, rows))
    y = rng.logistic(size=rows) < x
    data = {"x": x, "z": z, "y": y} | {name: pd.Categorical(own) for name, own in codes.items()}
    one, many = (fl.glm(f"y ~ {terms}", data, threads=threads) for threads in (1, None))
    assert np.array_equal(one.coef, many.coef)
    assert np.array_equal(one.se, many.se)

    def column(name):
        parts = (data[p] if p in "xz" else codes[p[0]] == int(p[1:]) for p in name.split(":"))
        return np.prod(list(parts), axis=0, dtype=float)

    dense = fl.glm_fit(np.column_stack([column(name) for name in one.names[1:]]), y)
    assert np.allclose((one.coef - dense.coef) / dense.se, 0, atol=2e-4)
    assert np.allclose(one.se, dense.se, rtol=2e-3)
