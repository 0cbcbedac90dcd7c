"""Living in someone else's process: threads, fork, signals, imports and instruction sets."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastlogit as fl

DATA = """
import numpy as np, fastlogit as fl
rng = np.random.default_rng(0)
X = rng.normal(size=(60_000, 13))
y = rng.logistic(size=60_000) < X[:, 0]
table = {"y": y, "a": X[:, 0], "b": X[:, 1], "g": rng.choice(list("abcdefg"), 60_000)}
def results():
    models = [fl.glm_fit(X, y, link=link) for link in ("logit", "probit", "cloglog")]
    models.append(fl.glm_fit(X[:, :5].astype(np.float32), y))
    numbers = [[*m.coef, *m.se, m.deviance] for m in models]
    factors = fl.glm("y ~ a * g + b", table)
    return sum(numbers, [*factors.estimates.coefficients, *factors.standard_errors()])
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")


def run(script, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("FASTLOGIT_", "OMP_"))}
    command, environment = [sys.executable, "-c", script], inherited | environment
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (finished.returncode, finished.stderr) == (0, "")
    return finished.stdout.strip()


def test_results_are_the_same_bits_for_any_number_of_threads():
    script = DATA + "print(np.array(results()).tobytes().hex())"
    assert len({run(script, FASTLOGIT_THREADS=count) for count in ("1", "2", "7")}) == 1


def test_wide_and_grouped_fits_are_the_same_bits_for_any_number_of_threads():
    script = (
        DATA
        + """
import hashlib
from scipy import sparse
words = sparse.random_array((60_000, 50_000), density=4e-4, format="csr", rng=rng)
scores = words @ rng.normal(size=50_000) + rng.logistic(size=60_000)
labels = np.array([f"g{k}" for k in range(300)], object)[rng.integers(300, size=180_000)]
long = {"y": np.tile(y, 3), "a": rng.normal(size=180_000), "g": labels}
models = [
    fl.glm_fit(words, scores > 0, penalty=1e-2),
    fl.glm_fit(words, scores > 0, penalty=2e-3, l1_ratio=1),
    fl.multinomial_fit(words, np.digitize(scores, [-1, 1]), penalty=3e-3, l1_ratio=1),
    fl.glm_fit(rng.normal(size=(1000, 3000)), y[:1000], penalty=1e-2, l1_ratio=1),
    fl.mixed("y ~ a + (1 + a | g)", long),
]
print(hashlib.sha256(b"".join(m.estimates.coefficients.tobytes() for m in models)).hexdigest())
"""
    )
    assert len({run(script, FASTLOGIT_THREADS=count) for count in ("1", "2", "7")}) == 1


@pytest.mark.parametrize("level", ["avx512", "avx2", "neon"])
def test_each_instruction_set_agrees_with_the_portable_code(level):
    if run("import fastlogit; print(fastlogit._core.simd_level())", FASTLOGIT_SIMD=level) != level:
        pytest.skip(f"this processor has no {level}")
    script = DATA + "print(np.array(results()).tolist())"
    ours, portable = (json.loads(run(script, FASTLOGIT_SIMD=name)) for name in (level, "portable"))
    np.testing.assert_allclose(ours, portable, rtol=1e-10, atol=1e-13)


@on_linux
@pytest.mark.parametrize(
    ("environment", "argument", "helpers"),
    [
        ({"FASTLOGIT_THREADS": "3"}, None, 2),
        ({"FASTLOGIT_THREADS": "3"}, 1, 0),
        ({"FASTLOGIT_THREADS": "1"}, 4, 0),
        ({"OMP_NUM_THREADS": "1"}, None, 0),
    ],
)
def test_thread_caps_hold(environment, argument, helpers):
    script = f"""{DATA}
import os
before = len(os.listdir("/proc/self/task"))
fl.glm_fit(X, y, threads={argument}), fl.glm("y ~ a + g", table, threads={argument})
print(len(os.listdir("/proc/self/task")) - before)"""
    assert run(script, **environment) == str(helpers)


@on_linux
def test_a_forked_child_can_fit_and_predict():
    script = f"""{DATA}
import os, signal, warnings
warnings.simplefilter("ignore", DeprecationWarning)
expected, model = results(), fl.glm_fit(X, y)
if os.fork() == 0:
    signal.alarm(60)
    os._exit(results() != expected or not np.allclose(model.predict(X), model.fitted))
print(os.wait()[1])"""
    assert run(script, FASTLOGIT_THREADS="3") == "0"


@on_linux
@pytest.mark.parametrize("rows", [300, 60_000])
def test_ctrl_c_stops_a_fit_that_would_never_end_and_other_threads_run_meanwhile(rows):
    script = f"""{DATA}
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    fl.LogisticRegressionGD(n_iter=10**12).fit(X[:{rows}], y[:{rows}])
except KeyboardInterrupt:
    print(fl.glm_fit(X, y).nobs)"""
    assert run(script) == "60000"


def test_many_threads_can_fit_and_share_a_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 4))
    y = rng.logistic(size=30_000) < X[:, 0]
    model = fl.glm_fit(X, y)

    def work(_):
        return np.r_[fl.glm_fit(X, y).coef, model.predict(X), model.residuals()].tobytes()

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(work, range(24))) == {work(0)}


def test_arrays_are_fitted_without_importing_anything_heavy():
    script = f"""{DATA}
import sys
model = fl.glm_fit(X, y)
model.p_values, model.vcov, model.predict(X), str(model.summary())
print([name for name in ("pandas", "scipy", "matplotlib", "pyarrow") if name in sys.modules])"""
    assert run(script) == "[]"
