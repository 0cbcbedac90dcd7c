"""Scoring arrays, tables and single records."""

import numpy as np
import pytest
from scipy.special import expit

import fastlogit as fl
import simulate

TRAINING_ROWS = 100_000


@pytest.mark.parametrize("entrant", ["fastlogit", "numpy", "scikit-learn"])
@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f8", "F"), ("f4", "C")])
def test_predict_array(race, entrant, dtype, order):
    X, y = simulate.matrix(4_000_000, 24)
    X = X.astype(dtype, order, copy=False)
    model = fl.glm_fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS])
    intercept, slopes = model.coef[0], model.coef[1:]
    if entrant == "scikit-learn":
        from sklearn.linear_model import LogisticRegression

        peer = LogisticRegression()
        peer.intercept_, peer.coef_, peer.classes_ = model.coef[:1], slopes[None], np.arange(2)
    run = {
        "fastlogit": lambda: model.predict(X),
        "numpy": lambda: expit(X @ slopes + intercept),
        "scikit-learn": lambda: peer.predict_proba(X)[:, 1],
    }
    goal = 2 if (dtype, order) == ("f8", "C") else None
    race(f"predict, 4M × 24 {X.dtype}, {order} order", entrant, run[entrant], goal=goal)


def fitted_table(rows, levels):
    """New rows, their model, its slopes by column, and its effects by column and level."""
    data = simulate.table(rows, 8, levels)
    model = fl.glm("y ~ .", data[:TRAINING_ROWS])
    data, coef = data.drop(columns="y"), model.coef
    slopes = {name: float(coef[name]) for name in data if name.startswith("x")}
    effects = {
        name: {level: float(coef.get(name + level, 0)) for level in data[name].unique()}
        for name in data
        if name.startswith("g")
    }
    return data, model, slopes, effects


@pytest.mark.parametrize("entrant", ["fastlogit", "polars"])
@pytest.mark.parametrize(
    ("rows", "kind"),
    [
        (2_000_000, "pandas"),
        (2_000_000, "Polars"),
        (500_000, "categorical pandas"),
        (100, "Polars"),
    ],
)
def test_predict_table(race, entrant, rows, kind):
    import polars as pl

    data, model, slopes, effects = fitted_table(max(rows, TRAINING_ROWS), [4, 12, 50, 200])
    data = data[:rows].astype(dict.fromkeys(effects, "category") if "categorical" in kind else {})
    frame = pl.from_pandas(data)
    log_odds = pl.lit(model.coef.iloc[0])
    for name, slope in slopes.items():
        log_odds += pl.col(name) * slope
    for name, by_level in effects.items():
        log_odds += pl.col(name).replace_strict(by_level, return_dtype=pl.Float64)
    # Polars is given its own frame in every race: converting pandas would slow it.
    run = {
        "fastlogit": lambda: model.predict(data if "pandas" in kind else frame),
        "polars": lambda: frame.lazy().select(1 / (1 + (-log_odds).exp())).collect().to_series(),
    }
    size = "2M" if rows == 2_000_000 else f"{rows:,}"
    race(
        f"predict, {size} {kind} rows", entrant, run[entrant], goal=4 if kind == "pandas" else None
    )


@pytest.mark.parametrize("entrant", ["fastlogit", "scipy"])
def test_predict_splines(race, entrant):
    from scipy.interpolate import PPoly

    data = simulate.table(1_000_000, 3, [])
    model = fl.glm("y ~ ns(x0, 4) + ns(x1, 4) + ns(x2, 4)", data[:TRAINING_ROWS])
    # The peer has each term already summed into one piecewise polynomial.
    curves = {}
    for name in ("x0", "x1", "x2"):
        knots = data[name][:TRAINING_ROWS].quantile(np.linspace(0, 1, 5)).tolist()
        points = np.array([knots[0] - 1, *knots, knots[-1] + 1])
        grid = points[:-1, None] + np.diff(points)[:, None] * np.linspace(0, 1, 4)
        records = [{"x0": 0, "x1": 0, "x2": 0, name: x} for x in grid.ravel()]
        parts = [part[f"ns({name}, 4)"] for part in model.scorer().contributions(records)]
        pieces = zip(grid, np.reshape(parts, grid.shape), strict=True)
        curves[name] = PPoly(np.transpose([np.polyfit(x - x[0], y, 3) for x, y in pieces]), points)
    intercept = model.coef.iloc[0]
    run = {
        "fastlogit": lambda: model.predict(data),
        "scipy": lambda: expit(
            intercept + sum(curve(data[name]) for name, curve in curves.items())
        ),
    }
    race("predict, 1M rows, three splines", entrant, run[entrant])


@pytest.mark.parametrize("entrant", ["fastlogit", "onnxruntime"])
def test_score_record(race, entrant, tmp_path):
    data, model, _, _ = fitted_table(TRAINING_ROWS, [4, 12, 50])
    record, score = data[:1].to_dict("records")[0], model.scorer().score
    if entrant == "fastlogit":
        race("score, one dict of 11 fields", entrant, lambda: score(record), goal=50)
        return
    import onnxruntime

    model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    dtypes = {name: object if isinstance(value, str) else float for name, value in record.items()}
    # The peer's inputs are ready before the clock starts.
    inputs = {name: np.array([value], dtypes[name]) for name, value in record.items()}
    race("score, one dict of 11 fields", entrant, lambda: session.run(None, inputs)[0])
