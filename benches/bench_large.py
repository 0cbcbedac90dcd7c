"""Fits on a cluster of two worker processes, to rows that it already holds."""

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl
import simulate

# Partitions of a million rows, numbers, and the levels of text columns.
SHAPES = {"numbers": (8, 11, ()), "factors": (2, 9, (5, 50))}


def partition(number, numbers, levels):
    part = simulate.table(1_000_000, numbers, levels)
    # The partitions share one model, and differ in some outcomes.
    flipped = np.random.default_rng(number).random(len(part)) < 0.02
    return part.assign(y=np.where(flipped, 1 - part.y, part.y))


@pytest.fixture(params=SHAPES)
def workload(request):
    """Its name, and its DataFrame."""
    dd, distributed = pytest.importorskip("dask.dataframe"), pytest.importorskip("distributed")
    count, numbers, levels = SHAPES[request.param]
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        # Left to itself, Dask sometimes gives one entrant's workers five partitions and three.
        workers = sorted(client.nthreads())
        parts = [
            client.submit(partition, number, numbers, levels, workers=workers[number % 2])
            for number in range(count)
        ]
        frame = dd.from_delayed(parts).persist()
        distributed.wait(frame)
        yield f"glm, Dask, {count}M × 12, {request.param}", frame


def test_dask_fastlogit(race, workload):
    name, frame = workload
    race(name, "fastlogit", lambda: fl.glm("y ~ .", frame).coef, goal=10)


def test_dask_ml(race, workload):
    """Newton's method is its quickest solver that agrees. Its matrix is made before the clock."""
    linear_model = pytest.importorskip("dask_ml.linear_model")
    import dask
    import dask.dataframe as dd
    from distributed import wait

    name, frame = workload
    texts = [column for column in frame.columns if column.startswith("g")]
    levels = {g: pd.CategoricalDtype(sorted(frame[g].unique().compute())) for g in texts}
    coded = frame.drop(columns="y").astype(levels)
    coded = dd.get_dummies(coded, drop_first=True, dtype=float) if levels else coded
    X, y = dask.persist(*(part.to_dask_array(lengths=True) for part in (coded, frame.y)))
    wait([X, y])

    def run():
        # The default tolerance is tighter than agreement needs, and would cost it more steps.
        model = linear_model.LogisticRegression(solver="newton", C=1e12, tol=1e-3).fit(X, y)
        return np.r_[model.intercept_, model.coef_]

    race(name, "dask-ml", run)
