"""The `race` fixture: one entrant's run of one workload."""

import time

import numpy as np
import pytest

SECONDS_PER_ENTRANT = 1.2


@pytest.fixture
def race(benchmark):
    def enter(workload, entrant, run, *, answer=np.asarray, goal=None, tolerance=1e-6, clock=None):
        """Time `run()`.

        `answer` turns its result into numbers, which must be within `tolerance` (relative to
        1 + their size) of those of the entrant "fastlogit". That entrant states `goal` and
        `tolerance`. An entrant in another program gives `clock`, which reads from the result
        the seconds that it measured itself.
        """
        started = time.perf_counter()
        result = run()
        seconds = time.perf_counter() - started
        calls = max(1, int(1e-3 / seconds)) * 10 if seconds < 1e-3 else 1
        rounds = int(np.clip(SECONDS_PER_ENTRANT / (seconds * calls), 1 + (seconds < 10), 200))
        last = benchmark.pedantic(run, rounds=rounds, iterations=calls)
        benchmark.extra_info.update(
            workload=workload,
            entrant=entrant,
            answer=np.asarray(answer(result), dtype=float).ravel()[:5000].tolist(),
            goal=goal,
            tolerance=tolerance,
            seconds=min(clock(result), clock(last)) if clock else None,
        )

    return enter
