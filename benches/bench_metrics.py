"""The area under the ROC curve for scores of several shapes, the other metrics, and plots."""

import io
import json
import shutil
import subprocess
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fastlogit as fl
import simulate
from sklearn import calibration, linear_model, metrics, model_selection

SHAPES = {
    "probabilities": lambda log_odds: 1 / (1 + np.exp(-log_odds)),
    "log odds": lambda log_odds: log_odds,
    "tied": lambda log_odds: np.round(600 - 30 * log_odds),
    "clustered": lambda log_odds: np.round(log_odds) + 1e-9 * log_odds,
    "near 0 and 1": lambda log_odds: 1 / (1 + np.exp(-20 * (log_odds + 1.5))),
}


def scores(rows, shape="probabilities"):
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-1.5, 1.3, rows)
    return simulate.draw_events(rng, log_odds), SHAPES[shape](log_odds)


def sort_and_search(y, score):
    events = y == 1
    ones, zeros = np.sort(score[events]), np.sort(score[~events])
    twice = sum(np.searchsorted(zeros, ones, side).sum() for side in ("left", "right"))
    return twice / (2 * len(ones) * len(zeros))


AREAS = {"fastlogit": fl.auc, "NumPy": sort_and_search, "scikit-learn": metrics.roc_auc_score}
OTHERS = {
    "ROC curve": (
        lambda y, p: fl.roc(y, p).tpr[1:],
        lambda y, p: metrics.roc_curve(y, p, drop_intermediate=False)[1][1:],
    ),
    "log loss": (fl.log_loss, metrics.log_loss),
    "average precision": (
        lambda y, p: fl.precision_recall(y, p).average_precision,
        metrics.average_precision_score,
    ),
    "calibration curve": (
        lambda y, p: fl.calibration(y, p).curve["observed"],
        lambda y, p: calibration.calibration_curve(y, p, n_bins=10, strategy="quantile")[0],
    ),
    "confusion matrix": (
        lambda y, p: fl.confusion_matrix(y, p >= 0.5).tp,
        lambda y, p: metrics.confusion_matrix(y, p >= 0.5)[1, 1],
    ),
}


@pytest.mark.parametrize(
    ("shape", "entrant"),
    [("probabilities", "scikit-learn")]
    + [(shape, entrant) for shape in SHAPES for entrant in ("fastlogit", "NumPy")],
)
def test_auc(race, shape, entrant):
    y, score = scores(10_000_000, shape)
    race(
        f"auc, 10M scores, {shape}",
        entrant,
        lambda: AREAS[entrant](y, score),
        goal=8 if shape == "probabilities" else None,
    )


@pytest.mark.parametrize("entrant", AREAS)
def test_auc_of_few_rows(race, entrant):
    y, score = scores(1000)
    race("auc, 1,000 scores", entrant, lambda: AREAS[entrant](y, score))


@pytest.mark.parametrize("entrant", ["fastlogit", "scikit-learn"])
@pytest.mark.parametrize("metric", OTHERS)
def test_metric(race, metric, entrant):
    y, p = scores(2_000_000)
    race(f"{metric}, 2M rows", entrant, lambda: OTHERS[metric][entrant != "fastlogit"](y, p))


def evaluated(model, data):
    found = model.evaluate(data)
    return found.auc, found.log_loss, found.accuracy


def evaluated_by_peer(peer, data):
    y, p = data["y"], peer.predict_proba(data.drop(columns="y"))[:, 1]
    return metrics.roc_auc_score(y, p), metrics.log_loss(y, p), metrics.accuracy_score(y, p >= 0.5)


def unpenalised():
    return linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)


@pytest.mark.parametrize("entrant", ["fastlogit", "scikit-learn"])
@pytest.mark.parametrize("rows", [500, 1_000_000])
@pytest.mark.parametrize("work", ["evaluate", "stratified split", "5-fold cross-validation"])
def test_validation(race, work, rows, entrant):
    data, folds = simulate.table(rows, 8, []), np.arange(rows) % 5
    X, y = data.drop(columns="y"), data["y"]
    model = fl.glm("y ~ .", data) if entrant == "fastlogit" else unpenalised().fit(X, y)
    ours, theirs = {
        "evaluate": (lambda: evaluated(model, data), lambda: evaluated_by_peer(model, data)),
        "stratified split": (
            lambda: len(fl.split(data, "y", seed=1)[0]),
            lambda: len(model_selection.train_test_split(data, stratify=y, random_state=1)[0]),
        ),
        "5-fold cross-validation": (
            lambda: fl.cross_validate("y ~ .", data, folds=folds).table["auc"],
            lambda: model_selection.cross_val_score(
                unpenalised(), X, y, scoring="roc_auc", cv=model_selection.PredefinedSplit(folds)
            ),
        ),
    }[work]
    race(f"{work}, {rows:,} rows", entrant, ours if entrant == "fastlogit" else theirs)


IN_RMS = """
suppressMessages(library(rms))
model <- lrm(y ~ ., read.csv(commandArgs(TRUE)), x = TRUE, y = TRUE)
seconds <- system.time(found <- validate(model, B = 200))[["elapsed"]]
answer <- found[c("Dxy", "B", "Slope"), "index.corrected"] * c(0.5, 1, 1) + c(0.5, 0, 0)
cat(jsonlite::toJSON(list(seconds = seconds, answer = answer), auto_unbox = TRUE, digits = NA))
"""


@pytest.mark.parametrize("entrant", ["fastlogit", "rms"])
def test_bootstrap(race, entrant, tmp_path):
    data, workload = simulate.table(10_000, 20, []), "200 bootstrap validations, 10,000 × 20"
    if entrant == "fastlogit":
        model = fl.glm("y ~ .", data)
        # The two draw different resamples, so they agree only within the noise of those.
        race(workload, entrant, lambda: model.validate()["corrected"][:3], goal=100, tolerance=5e-3)
        return
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    data.to_csv(path := tmp_path / "data.csv", index=False)
    run = cache(lambda: json.loads(subprocess.check_output(["Rscript", "-e", IN_RMS, path])))
    race(workload, entrant, run, answer=lambda own: own["answer"], clock=lambda own: own["seconds"])


@cache
def fitted_rows():
    data = simulate.table(2_000_000, 3, [])
    return fl.glm("y ~ .", data), data


def drawn(draw):
    """The last line's highest point, once the picture has been rendered."""
    ax = (figure := Figure()).add_subplot()
    draw(ax)
    figure.savefig(io.BytesIO(), format="png")
    return np.max(ax.lines[-1].get_ydata())


def every_row_and_curve(model, data, ax):
    ax.plot(data["x0"], data["y"], ".")
    steps = np.linspace(data["x0"].min(), data["x0"].max(), 250)
    ax.plot(steps, model.predict(pd.DataFrame({"x0": steps, **data[["x1", "x2"]].median()})))


@pytest.mark.parametrize("entrant", ["fastlogit", "scikit-learn"])
def test_plot_of_roc(race, entrant):
    y, p = scores(2_000_000)
    draw = {
        "fastlogit": lambda ax: fl.roc(y, p).plot(ax=ax),
        "scikit-learn": lambda ax: metrics.RocCurveDisplay.from_predictions(y, p, ax=ax),
    }[entrant]
    race("ROC plot, 2M rows", entrant, lambda: drawn(draw))


@pytest.mark.parametrize("entrant", ["fastlogit", "matplotlib, every row"])
def test_plot_of_fit(race, entrant):
    model, data = fitted_rows()

    def draw(ax):
        if entrant == "fastlogit":
            fl.plots.fitted_curve(model, data, "x0", ax=ax)
        else:
            every_row_and_curve(model, data, ax)

    race("fitted curve over 2M rows", entrant, lambda: drawn(draw))
