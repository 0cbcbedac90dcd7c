"""Lasso paths, the sparse ridge, and the drop-in for scikit-learn."""

import shutil
import subprocess

import numpy as np
import pytest
from scipy import sparse

import fastlogit as fl
import simulate

GLMNET = """
suppressMessages(library(glmnet))
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y"); x <- matrix(read("x"), length(y), byrow = TRUE); lambda <- read("lambda")
time <- system.time(fit <- glmnet(x, y, "binomial", lambda = lambda, thresh = {threshold}))
writeBin(c(time[["elapsed"]], as.matrix(coef(fit))), "out")
"""


def words(rows, columns, entries, *, seed=0):
    """Sparse rows whose columns are as unevenly common as words."""
    rng = np.random.default_rng(seed)
    shares = 1 / (10 + np.arange(columns)) ** 0.9
    drawn = np.repeat(
        rng.permutation(columns), rng.multinomial(rows * entries, shares / shares.sum())
    )
    indices = rng.permutation(drawn.astype(np.int32))
    starts = np.arange(0, len(indices) + 1, entries, dtype=np.int32)
    X = sparse.csr_array((rng.uniform(0.5, 1.5, len(indices)), indices, starts), (rows, columns))
    X.sum_duplicates()
    return X, simulate.draw_events(rng, X @ rng.normal(0, 1.5 / entries**0.5, columns) - 1)


@pytest.mark.parametrize("entrant", ["fastlogit", "glmnet", "glmnet at its default threshold"])
@pytest.mark.parametrize(("rows", "columns", "goal"), [(100_000, 100, 5), (500, 10_000, None)])
def test_lasso_path(race, tmp_path, rows, columns, goal, entrant):
    X, y = simulate.matrix(rows, columns)
    largest = fl.elastic_net_fit(X, y, penalties=1).penalties[0]
    penalties = largest * np.geomspace(1, 1e-4 if rows > columns else 1e-2, 100)
    workload = f"lasso path, {rows:,} × {columns:,}, 100 penalties"

    def answer(coef):
        """The linear predictors of some rows, at every penalty."""
        return coef[:, :1] + coef[:, 1:] @ X[:50].T

    if entrant == "fastlogit":
        run = lambda: fl.elastic_net_fit(X, y, penalties=penalties).coef  # noqa: E731
        return race(workload, entrant, run, answer=answer, goal=goal, tolerance=1e-3)
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    for name, values in {"x": X, "y": y, "lambda": penalties}.items():
        values.tofile(tmp_path / name)
    script = GLMNET.format(threshold=1e-10 if entrant == "glmnet" else 1e-7)

    def run_r():
        subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True)
        return np.fromfile(tmp_path / "out")

    return race(
        workload,
        entrant,
        run_r,
        answer=lambda out: answer(out[1:].reshape(100, -1)),
        clock=lambda out: out[0],
    )


def estimator(entrant, **options):
    from sklearn.linear_model import LogisticRegression

    from fastlogit.sklearn import LogisticRegression as DropIn

    if entrant == "fastlogit":
        return DropIn(**options)
    return LogisticRegression(**{"solver": entrant, "max_iter": 10_000} | options)


@pytest.mark.parametrize("entrant", ["fastlogit", "newton-cg", "lbfgs"])
def test_sparse_ridge(race, entrant):
    X, y = words(500_000, 200_000, 40)
    model = estimator(entrant, tol=1e-8)
    race(
        "ridge, sparse 500,000 × 200,000, 40 entries a row",
        entrant,
        lambda: model.fit(X, y).coef_,
        goal=4,
        tolerance=1e-2,
    )


def standardised(rows, columns):
    X, y = simulate.matrix(rows, columns, intercept=-1)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


SHAPES = {
    "100 × 4": lambda: standardised(100, 4),
    "200,000 × 30": lambda: standardised(200_000, 30),
    "20,000 × 500": lambda: standardised(20_000, 500),
    "200 × 20,000": lambda: standardised(200, 20_000),
    "sparse 20,000 × 50,000": lambda: words(20_000, 50_000, 50),
}


@pytest.mark.parametrize("entrant", ["fastlogit", "scikit-learn"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("shape", SHAPES)
def test_drop_in(race, shape, l1_ratio, entrant):
    """Both run at the default tolerance, so they are judged by the objective that they reach."""
    X, y = SHAPES[shape]()
    solver = "liblinear" if l1_ratio else "lbfgs"
    model = estimator(entrant, solver=solver, l1_ratio=l1_ratio)

    def objective(model):
        loss = np.logaddexp(0, (1 - 2 * y) * model.decision_function(X)).sum()
        return loss + (abs(model.coef_) if l1_ratio else model.coef_**2 / 2).sum()

    workload = f"drop-in, {'lasso' if l1_ratio else 'ridge'}, {shape}"
    race(workload, entrant, lambda: model.fit(X, y), answer=objective, tolerance=0.05)
