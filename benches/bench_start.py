"""Starting up, in a new process."""

import os
import subprocess
import sys

import pytest

IMPORTS = {
    "fastlogit": "fastlogit",
    "rustystats": "rustystats",
    "scikit-learn": "sklearn.linear_model",
    "statsmodels": "statsmodels.formula.api",
}


@pytest.mark.parametrize("entrant", IMPORTS)
def test_import(race, entrant):
    command = [sys.executable, "-c", f"import {IMPORTS[entrant]}"]
    # An installed package has its bytecode.
    cached = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    race("start Python and import", entrant, lambda: subprocess.call(command, env=cached))
