"""The command on a short file and a long one, beside scripts that do the same.

Each entrant is a new process, so start-up counts. The peers use pandas, pyarrow or Polars.
"""

import json
import subprocess
import sys

import polars as pl
import pytest

import fastlogit as fl
import simulate

FORMULA = "y ~ ."
FIT = {
    "pandas + glum": """
import json, sys, glum, pandas as pd
X = pd.read_csv(sys.argv[1], engine="pyarrow")
y = X.pop("y")
X = X.astype({name: "category" for name in X if name.startswith("g")})
model = glum.GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True)
model.fit(X, y).std_errors(X, y, robust=False)
print(json.dumps([model.intercept_, *model.coef_]))
""",
    "pandas + fl.glm": """
import json, sys, fastlogit as fl, pandas as pd
print(json.dumps(fl.glm("y ~ .", pd.read_csv(sys.argv[1])).coef.tolist()))
""",
    "pyarrow + fl.glm": """
import json, sys, fastlogit as fl, pyarrow.csv
data = pyarrow.csv.read_csv(sys.argv[1])
print(json.dumps(fl.glm("y ~ .", data).estimates.coefficients.tolist()))
""",
    "Polars + fl.glm": """
import json, sys, fastlogit as fl, polars as pl
print(json.dumps(fl.glm("y ~ .", pl.read_csv(sys.argv[1])).estimates.coefficients.tolist()))
""",
}
SCORE = {
    "pandas + predict": """
import sys, fastlogit as fl, pandas as pd
data = pd.read_csv(sys.argv[2])
data.assign(probability=fl.load(sys.argv[1]).predict(data)).to_csv(sys.argv[3], index=False)
""",
    "pyarrow + predict": """
import sys, fastlogit as fl, pyarrow.csv
data = pyarrow.csv.read_csv(sys.argv[2])
scored = data.append_column("probability", [fl.load(sys.argv[1]).predict(data)])
pyarrow.csv.write_csv(scored, sys.argv[3])
""",
    "Polars + to_polars": """
import sys, fastlogit as fl, polars as pl
pl.scan_csv(sys.argv[2]).with_columns(fl.load(sys.argv[1]).to_polars()).sink_csv(sys.argv[3])
""",
}


@pytest.fixture(params=[5_000, 3_000_000])
def rows(request):
    return request.param


@pytest.fixture
def folder(tmp_path, monkeypatch, rows):
    # An installed package has its bytecode.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    data = simulate.table(rows, 8, [4, 12, 50]).round(4)
    pl.from_pandas(data).write_csv(tmp_path / "data.csv")
    fl.glm(FORMULA, data).save(tmp_path / "model.json")
    yield tmp_path
    for path in tmp_path.iterdir():
        path.unlink()


def python(folder, *arguments):
    return lambda: subprocess.check_output([sys.executable, *arguments], cwd=folder)


@pytest.mark.parametrize("entrant", ["fastlogit", *FIT])
def test_fit_a_csv(race, folder, rows, entrant):
    workload = f"fit a CSV of {rows:,} rows"
    if entrant in FIT:
        race(workload, entrant, python(folder, "-c", FIT[entrant], "data.csv"), answer=json.loads)
        return
    race(
        workload,
        entrant,
        python(folder, "-m", "fastlogit", "fit", "data.csv", FORMULA, "--json"),
        answer=lambda text: [row["estimate"] for row in json.loads(text)["coefficients"]],
        tolerance=1e-4,
    )


@pytest.mark.parametrize("entrant", ["fastlogit", *SCORE])
def test_score_a_csv(race, folder, rows, entrant):
    command = ["-m", "fastlogit", "score", "model.json", "data.csv", "-o", "out.csv"]
    if entrant in SCORE:
        command = ["-c", SCORE[entrant], "model.json", "data.csv", "out.csv"]
    race(
        f"score a CSV of {rows:,} rows",
        entrant,
        python(folder, *command),
        answer=lambda _: pl.read_csv(folder / "out.csv", n_rows=5000)["probability"],
        tolerance=1e-10,
    )
