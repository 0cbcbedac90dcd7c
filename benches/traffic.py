"""Print the bytes that go to and from one Dask partition in the largest pass of a fit."""

import pickle

import dask
import dask.dataframe as dd

import fastlogit as fl
import simulate
from fastlogit.data.sources import dask as cluster

SHAPES = [(11, ()), (9, (5, 50)), (100, ()), (8, (4, 12, 50, 200, 800))]


def largest_pass(numbers, levels):
    run, sizes = cluster._run, []

    def measured(work, chunks, title):
        results = run(work, chunks, title)
        if title not in ("Reading", "Pass 1"):
            sizes.append((len(pickle.dumps(work)), len(pickle.dumps(results[0]))))
        return results

    frame = dd.from_pandas(simulate.table(400_000, numbers, levels, intercept=0), npartitions=2)
    cluster._run = measured
    try:
        with dask.config.set(scheduler="sync"):
            return len(fl.glm("y ~ .", frame).names), *map(max, zip(*sizes, strict=True))
    finally:
        cluster._run = run


if __name__ == "__main__":
    for numbers, levels in SHAPES:
        width, out, back = largest_pass(numbers, levels)
        print(f"{numbers} numbers, levels {levels}: {width} columns, {out:,} out, {back:,} back")
