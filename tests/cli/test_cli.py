import csv
import errno
import gzip
import io
import json
import os
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastlogit as fl
from engines import ENGINES
from fastlogit.cli import COMMANDS, main

FORMULA = "y ~ ns(x, df = 3) + code * flag + log(n)"
PROGRAM = [sys.executable, "-m", "fastlogit"]


def sample(rows=400):
    rng = np.random.default_rng(6)
    x = rng.normal(size=rows).round(3)
    return pd.DataFrame(
        {
            "x": x,
            "n": rng.integers(1, 50, rows),
            "code": rng.choice(["007", "7", "A1"], rows),
            "flag": rng.random(rows) < 0.5,
            "y": (rng.random(rows) < 1 / (1 + np.exp(-x))).astype(int),
        }
    )


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample().to_csv("data.csv", index=False)
    model = fl.glm(FORMULA, sample())
    model.save("model.json")
    return model


@pytest.fixture
def run(capsys):
    def command(*arguments, status=0):
        """Standard output; or if it is to fail, its one line of standard error."""
        try:
            ended = main(arguments)
        except SystemExit as exit:
            ended = exit.code
        out, err = capsys.readouterr()
        assert (ended, err.count("\n")) == (status, int(status > 0)), err
        return err if status else out

    return command


def write(name, text):
    with open(name, "w", encoding="utf-8", newline="") as file:
        file.write(text)
    return name


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def probabilities(text, **options):
    return pl.read_csv(io.StringIO(text), columns=["probability"], **options).to_series().to_numpy()


@pytest.mark.parametrize("engine", ENGINES)
def test_every_interface_gives_the_same_probabilities(model, run, engine):
    data = sample()
    data.loc[3, "x"], data.loc[5, "code"] = np.nan, None
    data.to_csv("new.csv", index=False)
    data.to_parquet("new.parquet")
    expected = model.predict(data)
    assert expected.isna().sum() == 2
    score = model.scorer().score
    for same in (
        model.predict(pl.from_pandas(data)),
        model.predict(pa.Table.from_pandas(data)),
        model.predict(data.to_dict("list")),
        model.predict("new.csv"),
        model.predict("new.parquet"),
        fl.load("model.json").predict(data),
        [score(record) for record in data.to_dict("records")],
        probabilities(run("score", "model.json", "new.csv")),
        probabilities(run("score", "model.json", "new.parquet")),
    ):
        np.testing.assert_array_equal(same, expected)
    np.testing.assert_allclose(engine(model, data), expected, rtol=0, atol=1e-10)


def test_fit_prints_the_summary_and_saves_the_model(model, run):
    assert run("fit", "data.csv", FORMULA, "-o", "new.json") == f"{model.summary()}\n"
    pd.testing.assert_series_equal(fl.load("new.json").coef, model.coef)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (["--link", "probit"], {"link": "probit"}),
        (["--weights", "n", "--weight-type=sampling"], {"weights": "n", "weight_type": "sampling"}),
        (["--event", "0", "--offset", "x"], {"event": 0, "offset": "x"}),
        (["--penalty", "0.1"], {"penalty": 0.1}),
        (["--penalty=0.1", "--standardize=none"], {"penalty": 0.1, "standardize": False}),
        (["--bounds", "flag=1:"], {"bounds": {"flag": (1, None)}}),
        (["--family", "quasibinomial"], {"family": "quasibinomial"}),
        (["--missing", "keep"], {"missing": "keep"}),
        (["--memory", "100"], {}),
    ],
)
def test_fit_takes_the_options_of_glm(run, arguments, options):
    found = strict_json(run("fit", "data.csv", "y ~ flag", "--json", *arguments))
    expected = fl.glm("y ~ flag", sample(), **options)
    estimates = {row["term"]: row["estimate"] for row in found["coefficients"]}
    assert estimates == pytest.approx(expected.coef.to_dict())


def test_the_event_is_read_as_the_response_s_kind(run):
    assert (
        strict_json(run("fit", "data.csv", "flag ~ x", "--event=FALSE", "--json"))["event"] is False
    )
    sample().replace({"code": {"A1": "x", "7": "x"}}).to_csv("two.csv")
    assert strict_json(run("fit", "two.csv", "code ~ x", "--event=007", "--json"))["event"] == "007"


@pytest.mark.parametrize(
    ("response", "event"), [("factor(y)", 0), ('ifelse(y > 0, "1", "0")', "0"), ("I(y > 0)", False)]
)
def test_the_event_of_a_computed_response_is_read_as_its_kind(run, response, event):
    found = strict_json(run("fit", "data.csv", f"{response} ~ x", "--event=0", "--json"))["event"]
    assert (found, type(found)) == (event, type(event))


def test_json_has_null_for_an_aliased_coefficient(run):
    last = strict_json(run("fit", "data.csv", "y ~ x + I(2 * x)", "--json"))["coefficients"][-1]
    assert last == {"term": "I(2 * x)", "estimate": None, "se": None, "z": None, "p_value": None}


def test_a_warning_is_one_line():
    write("case.csv", "y,g\n" + "0,a\n1,a\n0,A\n1,A\n")
    done = subprocess.run([*PROGRAM, "fit", "case.csv", "y ~ g"], capture_output=True, text=True)
    assert done.returncode == 0
    assert done.stderr.startswith("fastlogit: warning: ")
    assert done.stderr.count("\n") == 1


def test_evaluate_prints_what_the_method_gives(model, run):
    expected = model.evaluate(sample(), threshold=0.3, weights="n")
    arguments = "evaluate", "model.json", "data.csv", "--threshold", "0.3", "--weights", "n"
    assert run(*arguments) == f"{expected}\n"
    assert strict_json(run(*arguments, "--json")) == expected.to_dict()


def test_json_has_null_for_the_area_of_one_class(run):
    sample().query("y == 1").to_csv("events.csv")
    assert strict_json(run("evaluate", "model.json", "events.csv", "--json"))["auc"] is None


AWKWARD = (
    'id,x,note,n,code,flag\n0012,1.50,"a, ""b""",3,007,TRUE\n'
    '9007199254740993,1e-1,"two\nlines é",4,7,false\n,NA, =1+1 ,5,007,true\n'
)


def test_score_keeps_the_input_s_cells_and_takes_types_from_the_model(model, run):
    scored = list(csv.reader(io.StringIO(run("score", "model.json", write("in.csv", AWKWARD)))))
    assert [row[:-1] for row in scored] == list(csv.reader(io.StringIO(AWKWARD)))
    rows = {"x": [1.5, 0.1], "n": [3, 4], "code": ["007", "7"], "flag": [True, False]}
    expected = [repr(value) for value in model.predict(rows).tolist()]
    assert [row[-1] for row in scored] == ["probability", *expected, ""]


def test_score_writes_as_the_input_was_written(model, run):
    sample().to_csv("in.csv", sep=";", decimal=",", index=False)
    scored = run("score", "model.json", "in.csv", "--decimal", ",")
    np.testing.assert_array_equal(
        probabilities(scored, separator=";", decimal_comma=True), model.predict(sample())
    )


def test_the_cells_of_several_files_are_quoted_where_they_need_it(run):
    os.mkdir("parts")
    write("parts/1.csv", AWKWARD)
    write("parts/2.csv", AWKWARD)
    header, rows = run("score", "model.json", "parts/1.csv").split("\n", 1)
    assert run("score", "model.json", "parts") == f"{header}\n{rows}{rows}"


def test_json_holds_any_of_parquet_s_types(run):
    extra = {
        "int": [2**60 + 1, None],
        "float": pa.array([0.5, float("inf")], pa.float32()),
        'a "name"': pa.array(['é"\n', None]).dictionary_encode(),
        "list": [[1, 2], None],
        "day": pa.array([0, None], pa.date32()),
    }
    pq.write_table(pa.table(sample(2).to_dict("list") | extra), "in.parquet")
    first, second = strict_json(run("score", "model.json", "in.parquet", "--json"))
    assert [first[name] for name in extra] == [2**60 + 1, 0.5, 'é"\n', [1, 2], "1970-01-01"]
    assert [second[name] for name in extra] == [None] * 5
    assert first["flag"] is bool(sample(2).flag[0])


def test_report_takes_a_folder(run):
    fl.glm("y ~ x", sample()).save("small.json")
    os.mkdir("parts")
    sample()[:100].to_csv("parts/1.csv", index=False)
    sample()[100:].to_csv("parts/2.csv", index=False)
    assert "Validation" in run("report", "small.json", "parts")


def test_score_writes_gzip_json_and_parquet(model, run):
    for name in ("out.csv.gz", "out.parquet"):
        assert run("score", "model.json", "data.csv", "-o", name) == ""
    with gzip.open("out.csv.gz", "rt") as file:
        np.testing.assert_array_equal(probabilities(file.read()), model.predict(sample()))
    np.testing.assert_array_equal(
        pq.read_table("out.parquet")["probability"], model.predict(sample())
    )
    rows = strict_json(run("score", "model.json", write("in.csv", AWKWARD), "--json"))
    assert (rows[0]["id"], rows[2]["probability"]) == ("0012", None)


def test_parquet_keeps_its_types(run):
    data = sample().astype({"code": "category", "n": "int16"}).assign(day=pd.Timestamp(2020, 1, 2))
    data.to_parquet("in.parquet")
    run("score", "model.json", "in.parquet", "-o", "out.parquet", "--column", "p")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet").drop(columns="p"), data)


def test_a_file_with_no_rows_gives_a_header(run):
    write("in.csv", "x,n,code,flag\n")
    assert run("score", "model.json", "in.csv") == "x,n,code,flag,probability\n"
    assert strict_json(run("score", "model.json", "in.csv", "--json")) == []


def test_a_model_with_no_inputs_scores_every_row(run):
    fl.glm("y ~ 1", sample()).save("null.json")
    scored = probabilities(run("score", "null.json", "data.csv"))
    np.testing.assert_allclose(scored, np.full(400, sample().y.mean()))


def test_a_late_error_names_its_row_and_leaves_the_old_output(run):
    write("in.csv", "x,n,code,flag\n" + "1,2,7,true\n" * 140_000 + "1,2,new,true\n")
    write("out.csv", "old")
    before = sorted(os.listdir())
    assert "row 140000" in run("score", "model.json", "in.csv", "-o", "out.csv", status=1).replace(
        "140,000", "140000"
    )
    assert (sorted(os.listdir()), os.path.getsize("out.csv")) == (before, 3)
    scored = probabilities(run("score", "model.json", "in.csv", "--unseen", "nan"))
    assert np.flatnonzero(np.isnan(scored)).tolist() == [140_000]


def test_standard_input_is_scored_quietly_until_the_pipe_closes():
    rows = b"x,n,code,flag\n" + b"1,2,7,true\n" * 50_000
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*PROGRAM, "score", "model.json", "-"], **pipes) as process:
        process.stdin.write(rows)
        process.stdin.close()
        assert process.stdout.readline() == b"x,n,code,flag,probability\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_export_writes_what_the_methods_do(model, run, tmp_path):
    sql = run("export", "model.json", "--to", "sql", "--dialect", "sqlite")
    assert sql == model.to_sql("sqlite") + "\n"
    run("export", "model.json", "--to", "onnx", "-o", "a.onnx")
    model.to_onnx("b.onnx")
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["fit", "absent.csv", "y ~ x"], 1, "'absent.csv': No such file"),
        (["fit", "data.csv", "y ~ x + cod"], 1, "Did you mean 'code'? In: y ~ x + -->cod"),
        (["fit", "data.csv", "y ~ x", "--sep", ";"], 1, "--sep"),
        (["fit", "data.csv", "y ~ x", "-o", "absent/model.json"], 1, "'absent/model.json'"),
        (["fit", "data.parquet", "y ~ x", "--skip", "1"], 1, "takes no skip"),
        (["fit", "data.csv", "y ~ x", "-o", "./data.csv"], 1, "would replace the input"),
        (["score", "model.json", "data.csv", "-o", "model.json"], 1, "would replace the input"),
        (["score", "model.json", "data.csv", "-o", "out.xlsx"], 1, "spreadsheet"),
        (["fit", "data.csv", "y ~ x", "--event", "yes"], 1, "--event yes is not a value"),
        (["fit", "data.csv"], 2, "FORMULA"),
        (["score", "data.csv", "data.csv"], 1, "model"),
        (["score", "model.json", "data.csv", "--column", "x"], 1, "already has a column 'x'"),
        (["export", "model.json", "--to", "onnx", "--dialect", "sqlite"], 1, "--dialect"),
        ([], 2, "COMMAND"),
    ],
)
def test_an_error_is_one_line_that_names_its_cause(run, arguments, status, cause):
    assert cause in run(*arguments, status=status)


@pytest.mark.parametrize("module", COMMANDS)
def test_help_shows_examples(run, module):
    assert module.EXAMPLES[0] in run(module.__name__.rpartition(".")[2], "--help")


def test_starting_loads_no_heavy_library():
    heavy = "{'pandas', 'scipy', 'duckdb', 'pyarrow', 'onnx', 'polars', 'tqdm'}"
    script = f"import sys, fastlogit.cli as c; c.build_parser(); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_fitting_and_scoring_load_neither_pandas_nor_scipy():
    sample().to_parquet("data.parquet")
    script = """
import sys
from fastlogit.cli import main
for file in ("data.csv", "data.parquet"):
    main(["fit", file, "y ~ x + code"])
    main(["score", "model.json", file])
sys.exit(" ".join({"pandas", "scipy"} & set(sys.modules)) or None)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("arguments", "fit"),
    [
        (
            ["code ~ x", "--family", "multinomial", "--reference", "7"],
            lambda data: fl.multinomial("code ~ x", data, "7"),
        ),
        (
            ["I(n %% 3) ~ x", "--family", "multinomial", "--reference", "2"],
            lambda data: fl.multinomial("I(n %% 3) ~ x", data, 2),
        ),
        (
            ["code ~ x", "--family", "ordinal", "--order", "A1, 007,7", "--link", "cloglog"],
            lambda data: fl.ordinal("code ~ x", data, "cloglog", ["A1", "007", "7"]),
        ),
        (
            ["I(n %% 3) ~ x", "--family", "ordinal", "--order", "2,1,0"],
            lambda data: fl.ordinal("I(n %% 3) ~ x", data, order=[2, 1, 0]),
        ),
        (["y ~ x | code"], lambda data: fl.glm("y ~ x | code", data)),
        (["flag ~ x + (1 | n)", "--nodes", "1"], lambda d: fl.mixed("flag ~ x + (1 | n)", d, 1)),
    ],
)
def test_every_kind_of_model_is_fitted_scored_evaluated_and_exported(run, arguments, fit):
    expected = fit(sample())
    found = strict_json(run("fit", "data.csv", *arguments, "--json", "-o", "new.json"))
    estimates = {row["term"]: row["estimate"] for row in found["coefficients"]}
    assert estimates == pytest.approx(expected.coef.to_dict())
    assert run("fit", "data.csv", *arguments) == f"{expected.summary()}\n"
    scored = pd.read_csv(io.StringIO(run("score", "new.json", "data.csv"))).filter(
        like="probability"
    )
    np.testing.assert_allclose(scored.squeeze(), expected.predict(sample()))
    figures = strict_json(run("evaluate", "new.json", "data.csv", "--json"))
    assert figures["log_loss"] == pytest.approx(expected.evaluate(sample()).log_loss)
    sql = run("export", "new.json", "--to", "sql", "--table", "t")
    assert sql.startswith(("SELECT", "WITH"))


def test_a_message_of_the_core_names_the_flag_too(run):
    assert "Raise --max-iter" in run("fit", "data.csv", "y ~ x", "--max-iter=1", status=1)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("y;x\n" + "0;1,5\n1;2,5\n1;1,5\n0;2,5\n", "--decimal ','"),
        ("Loans\ny,x\n" + "0,1\n1,2\n1,1\n0,2\n", "--skip 1"),
        ("y,x\n" + "0,1\n1,2\n1,1\n0,2\n" + "Total\n", "--rows 4"),
        ("y,x\n" + "0,'1'\n1,'2'\n1,'1'\n0,'2'\n", '--quote "\'"'),
        ("y   x\n" + "0   1\n1  20\n1   1\n0  20\n", "--sep whitespace"),
        ("y,x\n" + '0,"1,000"\n1,2\n1,"1,000"\n0,2\n', "--numbers x"),
    ],
)
def test_a_message_names_the_flag_that_works(run, content, advice):
    message = run("fit", write("in.csv", content), "y ~ x", status=1)
    assert advice in message
    assert "fl.csv" not in message
    assert strict_json(run("fit", "in.csv", "y ~ x", "--json", *shlex.split(advice)))["nobs"] == 4


def test_a_closed_pipe_on_windows_ends_quietly(tmp_path, monkeypatch, capsys):
    class Closed(io.FileIO):
        is_broken = True

        def write(self, data):
            if self.is_broken:
                raise OSError(errno.EINVAL, "Invalid argument")
            return len(data)

    with io.TextIOWrapper(io.BufferedWriter(raw := Closed(tmp_path / "out", "w"))) as stream:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            patch.setattr(sys, "platform", "win32")
            status = main(["export", "model.json", "--to", "sql"])
        raw.is_broken = False
    assert (status, capsys.readouterr().err) == (141, "")


def test_a_conditional_model_scores_its_linear_predictor(run):
    found = strict_json(run("fit", "data.csv", "y ~ x + strata(n)", "--json", "-o", "new.json"))
    slope = fl.conditional("y ~ x + strata(n)", sample()).coef["x"]
    assert found["coefficients"][0]["estimate"] == pytest.approx(slope)
    scored = pd.read_csv(io.StringIO(run("score", "new.json", "data.csv")))
    np.testing.assert_allclose(scored["link"], slope * sample().x)
    assert "--type link" in run("score", "new.json", "data.csv", "--type=response", status=1)
    assert "conditional" in run("evaluate", "new.json", "data.csv", status=1)


def test_the_advice_about_long_ids_can_be_followed(run):
    rows = zip([2**53] * 4 + [2**53 + 1] * 4, [0, 0, 0, 1, 0, 1, 1, 1], strict=True)
    write("ids.csv", "id,y\n" + "".join(f"{number},{y}\n" for number, y in rows))
    assert "use --text" in run("fit", "ids.csv", "y ~ factor(id)", status=1)
    run("fit", "ids.csv", "y ~ factor(id)", "--text", "id", "-o", "ids.json")
    np.testing.assert_allclose(fl.load("ids.json").coef, [-np.log(3), np.log(9)])
