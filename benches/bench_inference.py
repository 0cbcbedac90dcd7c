"""Inference on a model that is already fitted, against R and statsmodels."""

import json
import shutil
import subprocess
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from statsmodels.api import GLM, Logit, families
from statsmodels.stats import sandwich_covariance as sandwich

import fastlogit as fl
import simulate

ROWS = 100_000
IN_R = """
data <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
model <- glm(y ~ ., binomial, data)
seconds <- system.time(answer <- suppressMessages({call}))[["elapsed"]]
cat(jsonlite::toJSON(list(seconds = seconds, answer = answer), digits = NA, auto_unbox = TRUE))
"""
# Our call, R's, and the tolerance: R interpolates its bounds.
WORK = {
    "profile intervals": (lambda model: model.confint(), "confint(model)", 1e-4),
    "anova": (
        lambda model: model.anova()["statistic"],
        'anova(model, test = "LRT")$Deviance[-1]',
        1e-4,
    ),
    "drop1": (
        lambda model: model.drop1()["statistic"],
        'drop1(model, test = "LRT")$LRT[-1]',
        1e-4,
    ),
}
each_work = pytest.mark.parametrize("work", WORK)


@pytest.fixture(scope="module")
def data():
    return simulate.table(ROWS, 18, [3, 5])


@each_work
def test_fastlogit(race, data, work):
    model, (call, _, tolerance) = fl.glm("y ~ .", data), WORK[work]
    workload = f"{work}, 100k × 20 terms"
    goal = None if work == "anova" else 30
    race(workload, "fastlogit", lambda: call(model), goal=goal, tolerance=tolerance)


@each_work
@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_r(race, data, work, tmp_path):
    data.to_csv(path := tmp_path / "data.csv", index=False)
    (script := tmp_path / "run.R").write_text(IN_R.format(call=WORK[work][1]))

    # One run takes long enough to time, so it is not repeated.
    @cache
    def run():
        return json.loads(subprocess.check_output(["Rscript", script, path]))

    race(
        f"{work}, 100k × 20 terms",
        "R",
        run,
        answer=lambda result: np.array(result["answer"]),
        clock=lambda result: result["seconds"],
    )


# Each takes the model and the clusters, and gives estimates or standard errors.
AFTER_THE_FIT = {
    "marginal effects": (
        lambda model, _: model.marginal_effects()[["effect", "se"]],
        lambda fit, _: fit.get_margeff().summary_frame().iloc[:, :2],
    ),
    "robust errors": (
        lambda model, _: model.robust("HC0").se,
        lambda fit, _: np.sqrt(np.diag(sandwich.cov_white_simple(fit, use_correction=False))),
    ),
    "clustered errors": (
        lambda model, clusters: model.robust("HC1", cluster=clusters).se,
        lambda fit, clusters: np.sqrt(np.diag(sandwich.cov_cluster(fit, clusters))),
    ),
}


@pytest.mark.parametrize("entrant", ["fastlogit", "statsmodels"])
@pytest.mark.parametrize("rows", [1000, 200_000])
@pytest.mark.parametrize("work", AFTER_THE_FIT)
def test_after_the_fit(race, work, rows, entrant):
    X, y = simulate.matrix(rows, 20)
    clusters = np.random.default_rng(0).integers(0, rows // 20, rows)
    ours, theirs = AFTER_THE_FIT[work]
    if entrant == "fastlogit":
        run = partial(ours, fl.glm_fit(X, y), clusters)
    else:
        run = partial(theirs, Logit(y, np.c_[np.ones(rows), X]).fit(disp=False), clusters)
    race(f"{work}, {rows:,} × 20", entrant, run, tolerance=1e-4)


def hosmer_lemeshow(X, y, coefficients):
    p = 1 / (1 + np.exp(-X @ coefficients))
    bins = np.searchsorted(np.quantile(p, np.arange(1, 10) / 10), p)
    rows, events, expected = (np.bincount(bins, values) for values in (None, y, p))
    return np.sum((events - expected) ** 2 / (expected * (1 - expected / rows)))


# Our call, the peer, and its call on a fit by statsmodels.
DIAGNOSTICS = {
    "deviance residuals": (fl.Model.residuals, "statsmodels", lambda fit: fit.resid_deviance),
    "Cook's distance": (
        fl.Model.cooks_distance,
        "statsmodels",
        lambda fit: fit.get_influence().cooks_distance[0],
    ),
    "Hosmer-Lemeshow test": (
        lambda model: model.hosmer_lemeshow().statistic,
        "NumPy",
        lambda fit: hosmer_lemeshow(fit.model.exog, fit.model.endog, fit.params),
    ),
}


@pytest.mark.parametrize("is_ours", [True, False], ids=["fastlogit", "peer"])
@pytest.mark.parametrize("rows", [500, 1_000_000])
@pytest.mark.parametrize("work", DIAGNOSTICS)
def test_diagnostics(race, work, rows, is_ours):
    (X, y), (ours, peer, theirs) = simulate.matrix(rows, 8), DIAGNOSTICS[work]
    if is_ours:
        run = partial(ours, fl.glm_fit(X, y))
    else:
        fit = GLM(y, np.c_[np.ones(rows), X], families.Binomial()).fit()

        def run():
            fit._cache.clear()
            return theirs(fit)

    race(f"{work}, {rows:,} × 8", "fastlogit" if is_ours else peer, run, tolerance=1e-4)


# Our call, and statsmodels' on its fit to the dummies.
MANY_LEVELS = {
    "Wald test": (
        lambda model: model.wald_test("g").statistic,
        lambda fit: fit.wald_test(np.eye(len(fit.params))[2:], scalar=True).statistic,
    ),
    "robust errors": (
        lambda model: model.robust("HC0").se,
        lambda fit: np.sqrt(np.diag(sandwich.cov_white_simple(fit, use_correction=False))),
    ),
}


@pytest.mark.parametrize("entrant", ["fastlogit", "statsmodels"])
@pytest.mark.parametrize("work", MANY_LEVELS)
def test_a_factor_of_many_levels(race, work, entrant):
    (X, y), (ours, theirs) = simulate.matrix(40_000, 1), MANY_LEVELS[work]
    data = pd.DataFrame({"x": X[:, 0], "g": pd.Categorical(np.arange(40_000) % 500), "y": y})
    if entrant == "fastlogit":
        run = partial(ours, fl.glm("y ~ x + g", data))
    else:
        dummies = np.c_[np.ones(len(y)), X, pd.get_dummies(data["g"], drop_first=True)]
        run = partial(theirs, Logit(y, dummies).fit(disp=False))
    race(f"{work}, 40,000 rows, 500 levels", entrant, run, tolerance=1e-3)
