"""Print the time and the added peak memory of fits of growing size. Linux only."""

import ctypes
import time
from pathlib import Path

import fastlogit as fl
import simulate


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(name, size, work):
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, seconds = megabytes("VmRSS"), []
    for _ in range(3):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    added = megabytes("VmHWM") - before
    print(
        f"{name}: {min(seconds) * 1e3:.0f} ms, {added:.0f} MB beside {size / 2**20:.0f} MB of data"
    )


def measure_rows(rows):
    X, y = simulate.matrix(rows, 24)
    measure(f"glm_fit, {rows:,} × 24", X.nbytes, lambda: fl.glm_fit(X, y))
    model = fl.glm_fit(X, y)
    measure(f"predict, {rows:,} × 24", X.nbytes, lambda: model.predict(X))
    data = simulate.table(rows, 8, [4, 12, 50, 200, 800])
    size = data.memory_usage(deep=True).sum()
    measure(f"glm, {rows:,} rows, five factors", size, lambda: fl.glm("y ~ .", data))


if __name__ == "__main__":
    for rows in (1_000_000, 3_000_000, 10_000_000):
        measure_rows(rows)
