import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fastlogit as fl

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 2)) * [10, 30_000] + [40, 70_000]
STANDARD = (X - X.mean(axis=0)) / X.std(axis=0)
y = (rng.logistic(size=300) < STANDARD @ [1.5, 0.8] - 0.5).astype(int)


def test_each_step_is_the_textbooks():
    design, theta = np.c_[np.ones(300), STANDARD], np.random.default_rng(7).normal(0, 0.01, 3)
    costs = []
    for _ in range(25):
        theta -= 0.3 * design.T @ (expit(design @ theta) - y) / 300
        p = expit(design @ theta)
        costs.append(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))
    with pytest.warns(fl.ConvergenceWarning, match="stopped short.*Raise n_iter"):
        fitted = fl.LogisticRegressionGD(0.3, 25, random_state=7).fit(X, y)
    np.testing.assert_allclose(fitted.cost_, costs, rtol=1e-12)
    np.testing.assert_allclose(fitted.net_input(X), design @ theta, atol=1e-12)


def test_coefficients_are_on_the_scale_of_the_data():
    fitted, exact = fl.LogisticRegressionGD(random_state=0).fit(X, y), fl.glm_fit(X, y)
    np.testing.assert_allclose([fitted.intercept_, *fitted.coef_], exact.coef, rtol=1e-7)
    np.testing.assert_allclose(
        fitted.predict_proba(X), np.c_[1 - exact.fitted, exact.fitted], atol=1e-8
    )
    assert fitted.sigmoid(0) == 0.5


def test_tables_are_matched_by_name_and_labels_are_kept():
    table, labels = pd.DataFrame(X, columns=["age", "salary"]), np.where(y, "yes", "no")
    fitted = fl.LogisticRegressionGD(random_state=0).fit(table, labels)
    expected = np.where(fl.glm_fit(X, y).fitted >= 0.5, "yes", "no")
    assert list(fitted.predict(table[["salary", "age"]])) == list(expected)


def test_a_rate_that_overshoots_says_so():
    with pytest.warns(fl.ConvergenceWarning, match="overshoot.*Lower l_rate, or pass standardize"):
        fl.LogisticRegressionGD(n_iter=200, random_state=0, standardize=False).fit(X, y)


def test_a_rate_that_overflows_is_an_error():
    with pytest.raises(fl.ConvergenceError, match="Lower l_rate"):
        fl.LogisticRegressionGD(1e305, 50, standardize=False).fit(X, y)


def test_separated_classes_are_not_blamed_on_the_step_count():
    with pytest.warns(fl.ConvergenceWarning, match="separate the classes"):
        fl.LogisticRegressionGD(n_iter=100).fit(X, X[:, 0] > 40)


def test_the_accelerated_solver_names_its_remedy_when_it_runs_out_of_steps():
    with pytest.raises(fl.ConvergenceError, match='solver="irls"'):
        fl.glm_fit(X, y, solver="gd", max_iter=3)


@pytest.mark.parametrize(
    "settings", [{"l_rate": 0}, {"l_rate": np.nan}, {"n_iter": 0}, {"n_iter": 2.5}]
)
def test_settings_are_checked(settings):
    with pytest.raises(fl.DataError, match=next(iter(settings))):
        fl.LogisticRegressionGD(**settings).fit(X, y)


def test_predicting_before_fitting_is_an_error():
    with pytest.raises(fl.DataError, match="not been fitted"):
        fl.LogisticRegressionGD().predict(X)


def test_standardize_is_true_or_false():
    with pytest.raises(fl.DataError, match="standardize must be True or False"):
        fl.LogisticRegressionGD(standardize="no").fit(X, y)
