"""The core's multinomial and ordinal fits, against their likelihoods written out in NumPy."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, log_softmax, ndtr

import fastlogit as fl
from fastlogit import _core

approx = pytest.approx
CDFS = {"logit": expit, "probit": ndtr, "cloglog": lambda z: -np.expm1(-np.exp(z))}
KINDS = [("multinomial", "logit"), *(("ordinal", link) for link in CDFS)]
each_kind = pytest.mark.parametrize("family, link", KINDS)


def simulate(n=400, p=3, classes=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p))
    latent = X @ np.linspace(1, -0.5, p) + random.logistic(size=n)
    cuts = np.quantile(latent, np.arange(1, classes) / classes)
    return X, np.searchsorted(cuts, latent).astype(float)


def rows_of(X, y, family, link="logit", weights=None, offset=None, trials=None, threads=None):
    if sparse.issparse(X):
        design = _core.Design.from_csr(
            X.indptr.astype(np.int64), X.indices, X.data, X.shape[1], True
        )
    else:
        design = _core.Design.from_matrix(X, True)
    classes = y.shape[1] if y.ndim == 2 else int(y.max()) + 1
    return _core.Rows(design, y, weights, offset, trials, link, threads, family, classes)


def log_probabilities(flat, X, y, family, link="logit", offset=0.0):
    """Of each row's own class."""
    codes, p = y.astype(int), X.shape[1]
    if family == "multinomial":
        matrix = flat.reshape(-1, p + 1).T
        eta = matrix[0] + X @ matrix[1:] + np.reshape(offset, (-1, 1))
        return log_softmax(np.c_[np.zeros(len(X)), eta], axis=1)[np.arange(len(X)), codes]
    eta, bounds = X @ flat[:p] + offset, np.r_[-np.inf, flat[p:], np.inf]
    with np.errstate(over="ignore"):
        return np.log(CDFS[link](bounds[codes + 1] - eta) - CDFS[link](bounds[codes] - eta))


def derivatives(function, at, h=1e-4):
    """The gradient and the Hessian, by central differences."""
    steps = h * np.eye(len(at))

    def gradient(point):
        return np.array([function(point + step) - function(point - step) for step in steps]) / (
            2 * h
        )

    return gradient(at), np.array([gradient(at + s) - gradient(at - s) for s in steps]) / (2 * h)


def covariance(fit):
    root = fit.covariance_root()
    return root @ root.T


@each_kind
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_the_fit_is_the_maximum_and_inverts_the_information(family, link, storage):
    X, y = simulate()
    random = np.random.default_rng(1)
    weights, offset = random.integers(0, 4, len(y)) / 2, random.normal(2, 0.5, len(y))
    rows = rows_of(storage(X + 3), y, family, link, weights, offset)
    fit = rows.fit()

    def log_likelihood(flat):
        return weights @ log_probabilities(flat, X + 3, y, family, link, offset)

    gradient, hessian = derivatives(log_likelihood, fit.coefficients)
    assert gradient @ np.linalg.solve(-hessian, gradient) < 1e-8
    assert fit.deviance == approx(-2 * log_likelihood(fit.coefficients), abs=1e-6)
    assert np.linalg.eigvals(-hessian @ covariance(fit)).real == approx(1, abs=2e-3)
    assert fit.standard_errors() == approx(np.sqrt(np.diag(covariance(fit))))
    assert rows.deviance_at(fit.coefficients) == approx(fit.deviance)
    assert rows.recheck(fit) == approx((fit.deviance, 0), abs=1e-4)


@each_kind
@pytest.mark.parametrize("with_offset", [False, True])
def test_the_null_deviance_is_that_of_a_model_without_columns(family, link, with_offset):
    X, y = simulate()
    offset = X[:, 0].copy() if with_offset else None
    null = rows_of(X[:, :0], y, family, link, offset=offset).fit()
    assert rows_of(X, y, family, link, offset=offset).baseline()[0] == approx(null.deviance)


@pytest.mark.parametrize("family, sign", [("multinomial", 1), ("ordinal", -1)])
def test_two_classes_give_the_binomial_fit(family, sign):
    X, y = simulate(classes=2)
    binomial, found = fl.glm_fit(X, y), rows_of(X, y, family).fit().coefficients
    found = found if family == "multinomial" else np.r_[sign * found[-1], found[:-1]]
    assert found == approx(binomial.coef, abs=1e-6)


def test_counts_fit_as_repeated_rows():
    X, y = simulate(p=2)
    X = X.round()
    distinct, which = np.unique(X, axis=0, return_inverse=True)
    counts = np.zeros((len(distinct), 4))
    np.add.at(counts, (which.ravel(), y.astype(int)), 1)
    totals = counts.sum(axis=1)
    grouped = rows_of(
        distinct, counts / totals[:, None], "multinomial", "logit", totals, None, totals
    )
    single = rows_of(X, y, "multinomial")
    assert grouped.fit().coefficients == approx(single.fit().coefficients, abs=1e-6)
    assert covariance(grouped.fit()) == approx(covariance(single.fit()), rel=2e-3, abs=1e-6)
    explained = [rows.baseline()[0] - rows.fit().deviance for rows in (grouped, single)]
    assert explained[0] == approx(explained[1])


@each_kind
def test_a_held_position_leaves_the_others_at_their_maximum(family, link):
    X, y = simulate()
    X += 5
    rows = rows_of(X, y, family, link)
    full = rows.fit().coefficients
    for position, value in enumerate(full + 1.5):
        fit = rows.fit(start=full if position % 2 else None, fixed=[(position, value)])
        assert fit.coefficients[position] == approx(value)
        assert fit.standard_errors()[position] == approx(0, abs=1e-12)
        steps = 1e-6 * np.delete(np.eye(len(full)), position, axis=0)
        up, down = (
            np.array([rows.deviance_at(fit.coefficients + sign * step) for step in steps])
            for sign in (1, -1)
        )
        assert (up - down) / 2e-6 == approx(0, abs=0.02)
    assert rows.fit(fixed=list(enumerate(full))).deviance == approx(rows.fit().deviance)


@each_kind
def test_aliased_columns_are_dropped_from_every_equation(family, link):
    X, y = simulate()
    wide = np.c_[X[:, :2], X[:, 0] - X[:, 1] + 1, np.full(len(y), 7.0), X[:, 2]]
    rows = rows_of(wide, y, family, link)
    fit, plain = rows.fit(), rows_of(X, y, family, link).fit()
    assert fit.aliased == ([2, 3] if family == "ordinal" else [3, 4, 9, 10, 15, 16])
    assert np.delete(fit.coefficients, fit.aliased) == approx(plain.coefficients, abs=1e-6)
    errors = np.delete(fit.standard_errors(), fit.aliased)
    assert errors == approx(plain.standard_errors(), rel=1e-3)
    assert [relation[0] for relation in rows.relations(fit)] == [[0, 1, 2, 3], [0, 4]]


@each_kind
def test_powers_of_a_year_fit_as_those_of_the_centred_year(family, link):
    X, y = simulate()
    year = np.round(5 * X[:, 0])
    raw, centred = (
        rows_of(np.c_[t, t**2, t**3, X[:, 1]], y, family, link).fit() for t in (year + 2000, year)
    )
    cubic = 2 if family == "ordinal" else 3
    assert raw.aliased == []
    assert raw.deviance == approx(centred.deviance, abs=1e-4)
    assert raw.standard_errors()[cubic] == approx(centred.standard_errors()[cubic], rel=1e-3)


def test_sentinels_in_two_classes_tie_their_slopes_together():
    X, y = simulate(classes=3)
    X[:, 0] *= np.where(y == 1, 1, -1) * np.sign(X[:, 0])
    X[:, 0] = np.abs(X[:, 0]) * (y > 0) + np.random.default_rng(1).normal(size=len(y))
    fits = []
    for sentinel in (1e4, 99999999):
        X[:4, 0], y[:4] = sentinel, [1, 2, 1, 2]
        fits.append(rows_of(X, y, "multinomial").fit())
    assert fits[1].coefficients == approx(fits[0].coefficients, abs=1e-3)
    assert fits[1].standard_errors() == approx(fits[0].standard_errors(), rel=1e-3)


@each_kind
def test_a_level_of_one_class_is_separated(family, link):
    X, y = simulate()
    level = (np.arange(len(y)) < 9) * 1.0
    y[:9] = 3
    fit = rows_of(np.c_[X, level], y, family, link).fit()
    rest = rows_of(X[9:], y[9:], family, link).fit()
    direction, free, _ = fit.separation
    diverging = [3] if family == "ordinal" else [4, 9, 14]
    assert np.flatnonzero(free.any(axis=1)).tolist() == diverging
    assert direction[diverging[-1]] > 0
    assert fit.deviance == approx(rest.deviance)
    assert np.delete(fit.coefficients, diverging) == approx(rest.coefficients, abs=1e-5)
    assert np.delete(fit.standard_errors(), diverging) == approx(rest.standard_errors(), rel=1e-3)
    limit = log_probabilities(fit.coefficients, np.c_[X, level], y, family, link)
    assert limit[:9] == approx(0, abs=1e-15)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_one_separated_class_leaves_the_fit_of_the_others(family):
    X, y = simulate(classes=3)
    # An ordinal model's slopes are shared, so only a column that is flat in the others can do it.
    X[:, 1] = np.where(y == 0, -1 - X[:, 1] ** 2, X[:, 1] ** 2 if family == "multinomial" else 0)
    fit, others = rows_of(X, y, family).fit(), y > 0
    assert fit.deviance == approx(fl.glm_fit(X[others], y[others] - 1).deviance)
    assert -2 * log_probabilities(fit.coefficients, X, y, family).sum() == approx(fit.deviance)


@each_kind
def test_complete_separation_is_an_error(family, link):
    X, _ = simulate()
    with pytest.raises(fl.SeparationError) as caught:
        rows_of(X, np.digitize(X[:, 1], [-0.5, 0.5]) * 1.0, family, link).fit()
    assert np.argmax(caught.value.args[1]) == 2


@pytest.mark.parametrize("link", CDFS)
def test_a_class_for_every_row(link):
    X, y = simulate(n=300, classes=300)
    fit = rows_of(X, y, "ordinal", link).fit()
    (scales, carries), partial = fit.threshold_root(), fit.covariance_root(whole=False)
    own = np.diag(scales)
    for k in range(len(own) - 2, -1, -1):
        own[k] += carries[k] * own[k + 1]
    whole = partial @ partial.T
    whole[3:, 3:] += own @ own.T
    assert partial.shape == (302, 3)
    assert np.allclose(whole, covariance(fit))
    for step in 1e-3 * np.random.default_rng(0).normal(size=(3, 302)) @ fit.covariance_root().T:
        up, down = (
            -2 * log_probabilities(fit.coefficients + s, X, y, "ordinal", link).sum()
            for s in (step, -step)
        )
        assert up - down == approx(0, abs=1e-6)
        assert up + down - 2 * fit.deviance == approx(
            2 * step @ np.linalg.solve(whole, step), rel=1e-2
        )


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_threads_and_parts_give_the_same_fit(family):
    X, y = simulate(n=60_000, p=4, classes=3)
    one, many = (rows_of(X, y, family, threads=threads).fit() for threads in (1, None))
    assert (one.coefficients == many.coefficients).all()
    assert (one.covariance_root() == many.covariance_root()).all()

    order = np.argsort(y)
    designs = [_core.Design.from_matrix(X[part], True) for part in np.split(order, 4)]
    parts = [
        _core.Rows(design, y[part], None, None, None, "logit", None, family, 3)
        for design, part in zip(designs, np.split(order, 4), strict=True)
    ]
    remote = _core.Rows.remote(
        designs[0],
        lambda request: [part.serve(request) for part in parts],
        "logit",
        None,
        family,
        3,
    ).fit()
    assert (remote.coefficients - one.coefficients) / one.standard_errors() == approx(0, abs=1e-4)
    assert remote.standard_errors() == approx(one.standard_errors(), rel=1e-3)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
@pytest.mark.parametrize("y", [[0, 1, 3, 3], [0, 1, 2, 2.5], [0, 1, 2, -1], [[0.5, 0.2, 0.1]] * 4])
def test_a_response_that_is_not_every_class_is_refused(family, y):
    with pytest.raises(fl.DataError):
        rows_of(np.arange(4.0)[:, None], np.array(y, dtype=float), family).fit()
