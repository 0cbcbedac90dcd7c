"""Fit folders of Parquet files, and print the time, the reads and the peak memory of each fit.

`python benches/larger_than_memory.py FOLDER 25 50 100` fits the first 25, 50 and 100 million
rows. It first writes those that FOLDER lacks, which take 80 MB a million.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

FILE_ROWS = 5_000_000
NUMBERS, LEVELS = 9, (5, 50)


def write(path, seed):
    """Nine correlated numbers on different scales, two text columns and a rare event."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    import simulate

    shared, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    X = rng.standard_normal((NUMBERS, FILE_ROWS)) + 0.7 * rng.standard_normal(FILE_ROWS)
    X[::4] = np.exp(0.5 * X[::4]) - 1.2
    log_odds = shared.normal(0, 0.4, NUMBERS) @ X - 3
    X *= 10 ** shared.uniform(-1, 2, (NUMBERS, 1))
    columns = {f"x{j}": x for j, x in enumerate(X)}
    for j, count in enumerate(LEVELS):
        shares = 1 / np.arange(1, count + 1) ** 0.8
        codes = rng.choice(count, FILE_ROWS, p=shares / shares.sum())
        log_odds += shared.normal(0, 0.4, count)[codes]
        columns[f"g{j}"] = pa.array([f"level_{code:03}" for code in range(count)]).take(codes)
    columns["y"] = simulate.draw_events(rng, log_odds)
    pq.write_table(pa.table(columns), scratch := path.with_suffix(".partial"))
    scratch.rename(path)


def fit(paths):
    import fastlogit as fl

    started = time.perf_counter()
    model = fl.glm("y ~ .", paths)
    seconds, passes = time.perf_counter() - started, model.training.passes
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    print(
        f"{model.nobs:>11,} rows: {seconds:5.1f} s, {seconds / model.nobs * 1e9:3.0f} ns a row, "
        f"{passes.source.reads if passes else 1} reads, {peak / 1e6:,.0f} MB at the peak"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("millions", type=int, nargs="+", help="multiples of 5")
    parser.add_argument("--step", choices=("write", "fit"), help="do only this")
    args = parser.parse_args()
    for millions in args.millions:
        paths = [args.folder / f"part-{n}.parquet" for n in range(millions * 10**6 // FILE_ROWS)]
        if args.step == "fit":
            fit(paths)
        elif args.step == "write":
            args.folder.mkdir(parents=True, exist_ok=True)
            for seed, path in enumerate(paths):
                if not path.exists():
                    write(path, seed)
        else:
            # Each has its own process, so that the peak is that of one fit.
            for step in ("write", "fit"):
                command = [sys.executable, __file__, args.folder, str(millions), "--step", step]
                subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
