"""Binning, fitting and scaling a scorecard.

optbinning pins old libraries, so it runs in an environment of its own, whose Python is named by
OPTBINNING_PYTHON: `pip install optbinning "ortools<9.16" pyarrow`.
"""

import os
import subprocess

import numpy as np
import pytest

import fastlogit as fl
import simulate

WORKLOAD = "bin, fit and scale a scorecard, 500,000 × 20"
OPTBINNING = """
import sys, time
import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

X = pd.read_parquet(sys.argv[1])
y = X.pop("y").to_numpy(int)
scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
card = Scorecard(BinningProcess(list(X), n_jobs=-1), LogisticRegression(), "pdo_odds", scale)
started = time.perf_counter()
card.fit(X, y).table()
print(time.perf_counter() - started, roc_auc_score(y, -card.score(X)))
"""


@pytest.fixture(scope="module")
def data():
    return simulate.table(500_000, 20, [])


def test_fastlogit(race, data):
    formula = "y ~ " + " + ".join(f"bins({name})" for name in data.columns.drop("y"))

    def build():
        card = fl.glm(formula, data).scorecard()
        return card, card.table

    def auc(built):
        return fl.auc(data["y"], -built[0].points(data))

    race(WORKLOAD, "fastlogit", build, answer=auc, goal=25, tolerance=2e-3)


def test_optbinning(race, data, tmp_path):
    if not (python := os.environ.get("OPTBINNING_PYTHON")):
        pytest.skip("OPTBINNING_PYTHON names no environment")
    data.to_parquet(path := tmp_path / "rows.parquet")

    def build():
        done = subprocess.run([python, "-c", OPTBINNING, path], capture_output=True, check=True)
        return np.array(done.stdout.split()[-2:], float)

    race(WORKLOAD, "optbinning", build, answer=lambda out: out[1], clock=lambda out: out[0])
