"""A lack of memory is an exception, and never ends the interpreter."""

import subprocess
import sys

import pytest

SCRIPT = """
import resource, numpy as np, fastlogit as fl
rng, rows = np.random.default_rng(0), 400_000
data = {name: rng.integers(0, 4500, rows) for name in "gh"}
data |= {"f": data["g"] % 60, "x": rng.normal(size=rows), "y": rng.integers(0, 2, rows)}
fl.glm("y ~ x | f", data).coef
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
pages = int(open("/proc/self/statm").read().split()[0])
cap = pages * resource.getpagesize() + 100 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for fit, formula in [
    (fl.glm, "y ~ factor(g) + factor(h)"),
    (fl.glm, "y ~ x * factor(f) | g + h"),
    (fl.conditional, "y ~ x * factor(f) + strata(h)"),
]:
    try:
        fit(formula, data)
    except MemoryError:
        print("refused")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the address space as Linux does")
def test_fits_that_need_more_memory_than_there_is_raise_memory_error():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=60
    )
    assert done.stdout.split() == ["refused"] * 3, done.stderr[-500:]
