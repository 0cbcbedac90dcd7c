"""The area under the ROC curve for scores of several shapes, the other metrics, and plots."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

import fastlogit as fl
import simulate

SHAPES = {
    "probabilities": lambda log_odds: 1 / (1 + np.exp(-log_odds)),
    "log odds": lambda log_odds: log_odds,
    "tied": lambda log_odds: np.round(600 - 30 * log_odds),
    "clustered": lambda log_odds: np.round(log_odds) + 1e-9 * log_odds,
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
    race(f"auc, 10M scores, {shape}", entrant, lambda: AREAS[entrant](y, score), goal=5)


@pytest.mark.parametrize("entrant", AREAS)
def test_auc_of_few_rows(race, entrant):
    y, score = scores(1000)
    race("auc, 1,000 scores", entrant, lambda: AREAS[entrant](y, score))


@pytest.mark.parametrize("entrant", ["fastlogit", "scikit-learn"])
@pytest.mark.parametrize("metric", OTHERS)
def test_metric(race, metric, entrant):
    y, p = scores(2_000_000)
    race(f"{metric}, 2M rows", entrant, lambda: OTHERS[metric][entrant != "fastlogit"](y, p))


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
