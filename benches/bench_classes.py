"""Multinomial and ordinal fits, with standard errors wherever the entrant gives them."""

import json
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest

import fastlogit as fl
import simulate

# R times the fit alone, with the matrix already in memory. The slopes come last.
IN_R = """
suppressMessages(library(rms))
numbers <- readBin(commandArgs(TRUE), "double", {rows} * ({columns} + 1))
all <- matrix(numbers, {rows})
x <- all[, -1]
y <- as.integer(all[, 1])
seconds <- system.time(fit <- {call})[["elapsed"]]
cat(jsonlite::toJSON(list(seconds = seconds, answer = unname(tail(coef(fit), {columns}))),
                     digits = NA, auto_unbox = TRUE))
"""
ORDINAL = {
    "few": ("500k × 20, 6 classes", (500_000, 20, 6), 75, "lrm.fit(x, y, compstats = FALSE)"),
    "many": (
        "50k × 10, 5,000 classes",
        (50_000, 10, 5_000),
        None,
        "orm.fit(x, y, compstats = FALSE)",
    ),
}


def ours(model):
    assert len(model.se)
    return np.asarray(model.coef)


@pytest.mark.parametrize("entrant", ["fastlogit", "scikit-learn", "statsmodels"])
def test_multinomial(race, entrant):
    X, y = simulate.unordered(500_000, 20, 5)

    def with_scikit_learn():
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8).fit(X, y)
        by_class = np.c_[model.intercept_, model.coef_]
        return by_class[1:] - by_class[0]

    def with_statsmodels():
        from statsmodels.api import MNLogit

        result = MNLogit(y, design, check_rank=False).fit(disp=False)
        assert result.bse.size
        return result.params.T

    design = np.c_[np.ones(len(X)), X] if entrant == "statsmodels" else None
    peers = {"scikit-learn": with_scikit_learn, "statsmodels": with_statsmodels}
    run = peers.get(entrant, lambda: ours(fl.multinomial_fit(X, y)))
    race("multinomial, 500k × 20, 5 classes", entrant, run, goal=25, tolerance=1e-5)


@pytest.mark.parametrize("entrant", ["fastlogit", "rms"])
@pytest.mark.parametrize("shape", ORDINAL)
def test_ordinal(race, shape, entrant, tmp_path):
    name, (rows, columns, classes), goal, call = ORDINAL[shape]
    X, y = simulate.ordered(rows, columns, classes)
    workload = f"ordinal, {name}"
    if entrant == "fastlogit":
        run = lambda: ours(fl.ordinal_fit(X, y))[:columns]  # noqa: E731
        race(workload, entrant, run, goal=goal, tolerance=1e-4)
        return
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    np.c_[y, X].T.tofile(path := tmp_path / "numbers")
    (script := tmp_path / "run.R").write_text(IN_R.format(rows=rows, columns=columns, call=call))

    # One run takes long enough to time, so it is not repeated.
    @cache
    def in_r():
        return json.loads(subprocess.check_output(["Rscript", script, path]))

    race(
        workload,
        entrant,
        in_r,
        answer=lambda result: np.array(result["answer"]),
        clock=lambda result: result["seconds"],
    )
