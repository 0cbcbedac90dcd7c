"""Fits on a cluster of two worker processes, to rows that it already holds."""

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl
import simulate

ROWS, COLUMNS, PARTITIONS = 8_000_000, 11, 8
WORKLOAD = "glm, Dask, 8M × 12"


def partition(number):
    X, y = simulate.matrix(ROWS // PARTITIONS, COLUMNS, seed=0)
    # One model for all the partitions, and other outcomes in each.
    flipped = np.random.default_rng(number).random(len(y)) < 0.02
    return pd.DataFrame(X).add_prefix("x").assign(y=np.where(flipped, 1 - y, y))


@pytest.fixture
def frame():
    dd, distributed = pytest.importorskip("dask.dataframe"), pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster),
    ):
        parts = dd.from_map(partition, range(PARTITIONS)).persist()
        distributed.wait(parts)
        yield parts


def arrays(frame):
    import dask
    from distributed import wait

    X, y = (part.to_dask_array(lengths=True) for part in (frame.drop(columns="y"), frame.y))
    wait(held := dask.persist(X, y))
    return held


def test_cluster_fastlogit(race, frame):
    race(WORKLOAD, "fastlogit", lambda: fl.glm("y ~ .", frame).coef, goal=10)


@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
def test_cluster_dask_ml(race, frame, solver):
    linear_model = pytest.importorskip("dask_ml.linear_model")
    X, y = arrays(frame)

    def run():
        # It always has a penalty, so that is made negligible. Its default tolerance is tighter
        # than Newton's method needs to agree, and would cost it another step.
        model = linear_model.LogisticRegression(solver=solver, C=1e12, tol=1e-3)
        model.fit(X, y)
        return np.r_[model.intercept_, model.coef_]

    race(WORKLOAD, f"dask-ml {solver}", run)
