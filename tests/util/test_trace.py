"""The trace from which `benches/threads.py` counts tasks."""

import os
import subprocess
import sys

SCRIPT = """if True:
    import numpy as np, fastlogit as fl
    rng = np.random.default_rng(0)
    print(fl.glm_fit(rng.normal(size=(400_000, 20)), rng.random(400_000) < 0.5).coef.tobytes())
"""


def test_a_trace_lists_the_tasks_of_each_loop_and_changes_no_bit():
    def run(**settings):
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.run(command, env=os.environ | settings, capture_output=True, check=True)

    plain, traced = run(), run(FASTLOGIT_TRACE="1", FASTLOGIT_THREADS="32")
    assert (traced.stdout, plain.stderr) == (plain.stdout, b"")
    assert max(len(line.split()[2:]) for line in traced.stderr.splitlines()) >= 32
