"""Files and queries that are read in batches give the model that the table gives."""

import io
import json
import os
import pickle
import sys
import threading

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastlogit as fl
from fastlogit.cli import main
from fastlogit.data.files.parquet import ParquetFile
from fastlogit.data.sources import base, stream
from fastlogit.util import progress
from fastlogit.validation import bins, chunked
from in_chunks import FORMULA, assert_same_fit, rows, write_parts

KINDS = ["file", "folder", "pattern", "list", "csv", "polars", "duckdb"]


@pytest.fixture(scope="module")
def data():
    return rows()


@pytest.fixture(scope="module")
def expected(data):
    return fl.glm(FORMULA, data)


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    return write_parts(data, tmp_path_factory.mktemp("parquet"))


@pytest.fixture(scope="module")
def sources(data, folder, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    data.to_parquet(other / "all.parquet", row_group_size=700)
    with duckdb.connect() as connection:
        yield {
            "file": other / "all.parquet",
            "folder": folder,
            "pattern": f"{folder}/part-*.parquet",
            "list": [folder / f"part-{number}.parquet" for number in range(12)],
            "csv": write_parts(data, other / "csv", "csv", 2),
            "polars": pl.scan_parquet(other / "all.parquet"),
            "duckdb": connection.read_parquet(str(other / "all.parquet")),
        }


@pytest.fixture(scope="module")
def model(folder):
    return fl.glm(FORMULA, folder, memory=0)


@pytest.fixture
def no_room(monkeypatch):
    """The budget of the calls that take no `memory`."""
    monkeypatch.setattr(base, "BUDGET", 0)


@pytest.fixture
def reads(monkeypatch):
    """The columns of each whole read of a Parquet file."""
    seen, original = [], ParquetFile.batches

    def counted(self, columns, *options):
        yield from original(self, columns, *options)
        seen.append(set(columns))

    monkeypatch.setattr(ParquetFile, "batches", counted)
    return seen


@pytest.mark.parametrize("memory", [0, "1 GB"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_source_gives_the_tables_fit(sources, expected, kind, memory):
    model = fl.glm(FORMULA, sources[kind], memory=memory)
    assert_same_fit(model, expected)
    assert (model.training.frame is None) == (memory == 0)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ g * x + ns(z, 3) + factor(count)", {}),
        ("y ~ x + g", {"weights": "count", "subset": "recent", "event": "no"}),
        ("y ~ x + g", {"weights": "share"}),
        ("y ~ x + offset(log(z))", {"offset": "share"}),
        ("cbind(count, 3 - count) ~ x + g", {}),
        ("I(z > median(z)) ~ x + recent", {}),
        ("y ~ x + g", {"link": "probit"}),
        ("y ~ x + g", {"link": "cloglog", "threads": 1}),
        ("y ~ x + g", {"firth": True}),
        ("y ~ x", {"solver": "gd"}),
        ("y ~ x", {"start": [0, 1]}),
        ("y ~ x + I(2 * x)", {}),
        ("y ~ 1", {}),
        ("y ~ .", {}),
    ],
)
def test_formulas_and_options_mean_the_same_in_batches(data, folder, formula, options):
    model = fl.glm(formula, folder, memory=0, **options)
    assert_same_fit(model, fl.glm(formula, data, **options))


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_a_penalty_means_the_same_in_batches(data, folder, l1_ratio):
    options = {"penalty": 0.01, "l1_ratio": l1_ratio}
    model = fl.glm(FORMULA, folder, memory=0, **options)
    np.testing.assert_allclose(model.coef, fl.glm(FORMULA, data, **options).coef, atol=1e-6)


def test_a_source_within_the_budget_is_read_once_and_only_for_its_columns(folder, reads, expected):
    model = fl.glm(FORMULA, folder)
    assert reads == [{"y", "x", "z", "g"}] * 12
    np.testing.assert_allclose(model.fitted, expected.fitted)


@pytest.mark.parametrize(
    ("formula", "rate", "most"),
    [("y ~ x + g", 0.3, 3), ("y ~ x + g", 0.002, 4), ("y ~ g + offset(x / 2)", 0.3, 3)],
)
def test_a_long_source_takes_few_reads(tmp_path, reads, formula, rate, most):
    rng = np.random.default_rng(1)
    x = np.sort(rng.normal(size=600_000))
    data = pd.DataFrame({"x": x, "g": rng.choice(list("abc"), len(x))})
    data["y"] = rng.random(len(x)) < rate * 2 / (1 + np.exp(-x))
    data.to_parquet(tmp_path / "long.parquet")
    model = fl.glm(formula, tmp_path / "long.parquet", memory="1 MB")
    assert_same_fit(model, fl.glm(formula, data))
    assert 2 < len(reads) <= most


@pytest.mark.parametrize("fit", [fl.multinomial, fl.ordinal])
def test_a_long_source_of_several_classes_takes_few_reads_too(tmp_path, reads, fit):
    rng = np.random.default_rng(1)
    x = np.sort(rng.normal(size=300_000))
    data = pd.DataFrame({"x": x, "y": np.digitize(x + rng.logistic(size=len(x)), [-1, 1, 6])})
    data.to_parquet(tmp_path / "long.parquet")
    assert_same_fit(fit("y ~ x", tmp_path / "long.parquet", memory=0), fit("y ~ x", data))
    assert len(reads) <= 5


@pytest.mark.parametrize("seed", range(int(os.environ.get("FASTLOGIT_TEST_SEEDS", 4))))
def test_the_sample_does_not_make_the_order_of_rows_matter(tmp_path, seed):
    rng = np.random.default_rng(seed)
    data = rows(3000, seed).dropna().assign(time=lambda data: 1.7e9 + rng.random(len(data)) * 1e4)
    data["grade"] = np.digitize(data.x + rng.logistic(size=len(data)), [-1, 1, 5])
    sentinels = rng.choice(data.index, rng.integers(1, 200), replace=False)
    data.loc[sentinels, ["x", "y", "grade"]] = rng.choice([999, 99999999]), "yes", 3
    fit, response, options = [
        (fl.glm, "y", {}),
        (fl.glm, "y", {"firth": True}),
        (fl.multinomial, "grade", {}),
        (fl.ordinal, "grade", {}),
    ][seed % 4]
    formula = f"{response} ~ x + time + recent"
    expected = fit(formula, data, **options)
    for key in ("x", response):
        folder = write_parts(data.sort_values(key, ascending=key != "x"), tmp_path / key, parts=4)
        assert_same_fit(fit(formula, folder, memory=0, **options), expected)


def test_the_sample_of_a_query_of_unknown_length_is_bounded(monkeypatch):
    from fastlogit.design import sample

    sizes, original = [], sample.join
    monkeypatch.setattr(sample, "join", lambda p: sizes.append(sum(map(len, p))) or original(p))
    monkeypatch.setattr(sample, "_CELLS", 0)
    monkeypatch.setattr(sample, "_FEWEST_ROWS", 500)
    monkeypatch.setattr(stream, "_BATCH_CELLS", 0)
    data = rows(100_000)
    model = fl.glm(FORMULA, pl.from_pandas(data).lazy(), memory=0)
    assert_same_fit(model, fl.glm(FORMULA, data))
    assert 500 < sizes[0] < 500 * np.log(100_000 / 4096) + 100


def test_threads_do_not_change_a_bit(folder, model):
    assert fl.glm(FORMULA, folder, memory=0, threads=1).coef.equals(model.coef)


def test_separation_is_found_across_batches(data, tmp_path):
    data = data.assign(y=data.y.where(data.g != "west", "no"), leak=lambda d: d.y == "yes")
    write_parts(data, tmp_path)
    with pytest.warns(fl.SeparationWarning, match="gwest"):
        model, expected = fl.glm(FORMULA, tmp_path, memory=0), fl.glm(FORMULA, data)
    assert_same_fit(model, expected)
    with pytest.raises(fl.SeparationError, match="'leak'"):
        fl.glm("y ~ x + leak", tmp_path, memory=0)


def test_inference_equals_that_in_memory(data, folder, model, expected):
    def same(result):
        np.testing.assert_allclose(result(model), result(expected), rtol=1e-3)

    assert str(model.summary()).count("gsouth") == 1
    same(lambda m: m.odds_ratios(method="wald").iloc[:, :3])
    same(lambda m: m.confint())
    same(lambda m: m.drop1()["statistic"])
    same(lambda m: m.anova()["statistic"])
    same(lambda m: m.lr_test().statistic)
    for kind in ("HC0", "HC1", "HC2", "HC3"):
        same(lambda m, kind=kind: m.robust(kind).se)
    for cluster in ("school", "g"):
        same(lambda m, cluster=cluster: m.robust("HC1", cluster=cluster).se)
    test = model.lr_test(fl.glm("y ~ x + g", folder, memory=0))
    assert test.statistic == pytest.approx(expected.lr_test(fl.glm("y ~ x + g", data)).statistic)


@pytest.mark.parametrize("memory", [0, "1 GB"])
@pytest.mark.parametrize("kind", ["csv", "polars", "duckdb"])
def test_a_cluster_need_not_be_in_the_formula(sources, expected, kind, memory):
    robust = fl.glm(FORMULA, sources[kind], memory=memory).robust(cluster="school")
    np.testing.assert_allclose(robust.se, expected.robust(cluster="school").se, rtol=1e-3)


def test_a_group_that_fits_itself_has_no_hc3(data, folder, tmp_path):
    formula = "cbind(count, 3 - count) ~ x + g"
    robust = fl.glm(formula, folder, memory=0).robust()
    np.testing.assert_allclose(robust.se, fl.glm(formula, data).robust().se, rtol=1e-3)
    data = data.copy()
    data.loc[4321, ["g", "count", "x"]] = "alone", 1, 0.0
    with pytest.raises(fl.UnsupportedError, match="row 4321 alone"):
        fl.glm(formula, write_parts(data, tmp_path), memory=0).robust()


def test_a_loaded_model_takes_a_source_as_its_rows(no_room, sources, model, expected):
    loaded = pickle.loads(pickle.dumps(model))
    table = loaded.drop1(data=sources["polars"])
    np.testing.assert_allclose(table["statistic"], expected.drop1()["statistic"], rtol=1e-5)
    with pytest.raises(fl.DataError, match=r"not the 5,9.. rows"):
        loaded.drop1(data=sources["polars"].tail(5000))


def test_what_needs_the_rows_in_memory_says_so(no_room, data, folder, sources, model):
    for call in (
        lambda: model.fitted,
        model.residuals,
        model.predict,
        lambda: model.robust("HC3", cluster="school"),
        lambda: fl.elastic_net(FORMULA, sources["polars"]),
    ):
        with pytest.raises(fl.UnsupportedError, match="rows in memory"):
            call()
    with pytest.raises(fl.DataError, match="Read the data first"):
        fl.split(sources["polars"], "y", seed=1)
    with pytest.raises(fl.UnsupportedError, match="weights= must be a column's name"):
        fl.glm(FORMULA, folder, weights=data["count"].to_numpy())
    with pytest.raises(fl.UnsupportedError, match="cluster= must be a column's name"):
        model.robust(cluster=data.school)


@pytest.mark.parametrize("kind", KINDS)
def test_predictions_and_evaluation_equal_those_in_memory(no_room, data, sources, expected, kind):
    np.testing.assert_allclose(expected.predict(sources[kind]), expected.predict(data), rtol=1e-12)
    found = expected.evaluate(sources[kind], threshold=0.3).to_dict()
    assert found == pytest.approx(expected.evaluate(data, threshold=0.3).to_dict())


def test_classes_and_intervals_come_in_batches_too(no_room, data, folder, expected):
    table = pa.Table.from_pandas(data)
    classes = expected.predict(folder, "class")
    assert classes.tolist() == expected.predict(table, "class").tolist()
    upper = expected.predict_interval(folder)["upper"]
    np.testing.assert_array_equal(upper, expected.predict_interval(table)["upper"])


@pytest.mark.parametrize("kind", ["folder", "duckdb"])
@pytest.mark.parametrize("weights", [None, "count", "share"])
def test_a_long_evaluation_is_binned(no_room, monkeypatch, data, sources, expected, kind, weights):
    monkeypatch.setattr(chunked, "EXACT_ROWS", 1000)
    monkeypatch.setattr(bins, "MOST_BINS", 2000)
    found, exact = (
        expected.evaluate(rows, threshold=0.3, weights=weights) for rows in (sources[kind], data)
    )
    assert found.description.startswith(exact.description)
    assert "bins of probability" in str(found)
    assert found.confusion_matrix.to_dict() == pytest.approx(exact.confusion_matrix.to_dict())
    assert found.log_loss == pytest.approx(exact.log_loss)
    assert (found.auc, found.brier_score) == pytest.approx((exact.auc, exact.brier_score), abs=1e-4)
    assert found.roc.se == pytest.approx(exact.roc.se, rel=1e-3)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ log(z)", {}, "row 4321"),
        ("y ~ z", {"weights": "z"}, "row 4321 has -1"),
        ("y ~ count", {"missing": "raise"}, "'count' is missing in row 5000"),
        ("y ~ z", {"weights": "cuont"}, "Did you mean 'count'"),
        ("y ~ z", {"subset": "count"}, "subset must be True or False"),
        ("g ~ z", {}, "must have two values"),
    ],
)
def test_faults_are_placed_among_all_the_rows(data, tmp_path, formula, options, message):
    data = data.astype({"count": float})
    data.loc[4321, "z"], data.loc[5000, "count"] = -1, np.nan
    with pytest.raises(fl.DataError, match=message):
        fl.glm(formula, write_parts(data, tmp_path), memory=0, **options)
    assert not [thread for thread in threading.enumerate() if "fastlogit-chunk" in thread.name]


@pytest.mark.parametrize("memory", [0, None])
def test_a_source_without_rows_is_refused(data, tmp_path, sources, memory):
    empty = write_parts(data[:0], tmp_path, parts=2)
    for source in (empty, sources["polars"].head(0), sources["duckdb"].limit(0)):
        with pytest.raises(fl.DataError, match="no rows to fit"):
            fl.glm(FORMULA, source, memory=memory)


def test_a_query_that_changes_is_refused(sources):
    shuffled = sources["polars"].with_columns(pl.col("x").shuffle())
    with pytest.raises(fl.DataError, match="LazyFrame changed between two reads"):
        fl.glm(FORMULA, shuffled, memory=0)
    with pytest.raises(fl.DataError, match="relation changed between two reads"):
        fl.glm(FORMULA, sources["duckdb"].filter("random() < 0.5"), memory=0)
    renamed = sources["duckdb"].project("count > 1 AS y, (random() * 1e9)::INT AS k")
    with pytest.raises(fl.DataError, match="changed between two reads"):
        fl.glm("y ~ factor(k)", renamed.limit(40), memory=0)


def test_a_query_may_give_its_rows_in_any_order(sources, expected):
    assert_same_fit(fl.glm(FORMULA, sources["duckdb"].order("random()"), memory=0), expected)
    with pytest.raises(fl.DataError, match="another order"):
        fl.glm(FORMULA, sources["duckdb"].order("random()")).robust(cluster="school")


def test_a_file_that_changes_is_refused(data, tmp_path, monkeypatch):
    from fastlogit.fitting import chunked as fit

    model = fl.glm(FORMULA, write_parts(data, tmp_path), memory=0)
    (tmp_path / "part-3.parquet").unlink()
    with pytest.raises(fl.DataError, match="has been changed"):
        model.drop1()
    monkeypatch.setattr(fit, "rough_fit", lambda *_: data.to_parquet(tmp_path / "part-7.parquet"))
    with pytest.raises(fl.DataError, match=r"part-7\.parquet' changed between two reads"):
        fl.glm(FORMULA, tmp_path, memory=0)


@pytest.mark.parametrize("memory", [0, None])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda part: part.drop(columns="z"), r"b\.parquet' lacks 'z'"),
        (lambda part: part.assign(new=1), r"b\.parquet' also has 'new'"),
        (lambda part: part.astype({"z": str}), r"'z' is .*string in .*b\.parquet"),
    ],
)
def test_files_whose_columns_disagree_are_refused(data, tmp_path, change, message, memory):
    data.to_parquet(tmp_path / "a.parquet")
    change(data).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(fl.DataError, match=message):
        fl.glm(FORMULA, tmp_path, memory=memory)


@pytest.mark.parametrize("memory", [0, None])
def test_files_may_store_a_column_in_different_ways(data, tmp_path, memory):
    parts = [
        data[:500].assign(g=None),
        data[:3000].assign(z=lambda part: part.z.round().astype("int32")),
        data[:0],
        data[3000:].iloc[:, ::-1],
    ]
    for number, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{number}.parquet")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "_staging.parquet").touch()
    assert_same_fit(fl.glm(FORMULA, tmp_path, memory=memory), fl.glm(FORMULA, pd.concat(parts)))


@pytest.mark.parametrize("memory", [0, None])
def test_categories_are_those_of_all_the_files_in_their_order(data, tmp_path, memory):
    for name, levels in {"a": ["west", "south"], "b": ["north", "East"]}.items():
        part = data[data.g.isin(levels)].astype({"g": pd.CategoricalDtype(levels)})
        part.to_parquet(tmp_path / f"{name}.parquet")
    whole = data.astype({"g": pd.CategoricalDtype(["west", "south", "north", "East"])})
    for formula in (FORMULA, "y ~ relevel(g, 'East')"):
        assert_same_fit(fl.glm(formula, tmp_path, memory=memory), fl.glm(formula, whole))


@pytest.mark.parametrize("memory", [0, None])
def test_ranked_categories_must_agree(data, tmp_path, memory):
    levels = ["west", "south", "north", "East"]
    for name, order in {"a": levels, "b": levels[::-1]}.items():
        ranked = data.astype({"g": pd.CategoricalDtype(order, ordered=True)})
        ranked.to_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(fl.DataError, match=r"ranked categories 'East', .* from row 6000"):
        fl.glm(FORMULA, tmp_path, memory=memory)


@pytest.mark.parametrize("memory", [0, None])
def test_a_late_cell_decides_the_kind_of_a_csv_column(data, tmp_path, memory):
    data = data.assign(k=data["count"].astype(str))
    data.loc[4400:4600, "k"] = "4+"
    model = fl.glm("y ~ x + k", write_parts(data, tmp_path, "csv", 2), memory=memory)
    assert_same_fit(model, fl.glm("y ~ x + k", data))


@pytest.mark.parametrize("memory", [0, None])
def test_folders_named_for_a_value_make_a_column(data, tmp_path, memory):
    data.to_parquet(tmp_path, partition_cols=["g", "count"])
    formula = "y ~ x + g + count"
    for place in (tmp_path, f"{tmp_path}/*/*/*.parquet"):
        assert_same_fit(fl.glm(formula, place, memory=memory), fl.glm(formula, data))


def test_bad_places_and_budgets_are_refused(data, folder, tmp_path):
    with pytest.raises(fl.DataError, match=r"has no \.parquet or \.csv files"):
        fl.glm(FORMULA, tmp_path)
    with pytest.raises(fl.DataError, match="no file matches"):
        fl.glm(FORMULA, f"{tmp_path}/*.csv")
    with pytest.raises(fl.DataError, match="mixture of CSV and Parquet"):
        fl.glm(FORMULA, [folder, write_parts(data, tmp_path, "csv", 1)])
    with pytest.raises(fl.DataError, match="none of a CSV file's options"):
        fl.glm(FORMULA, fl.csv(folder, sep=";"))
    for memory in ("lots", "4", -1, True, float("nan")):
        with pytest.raises(fl.DataError, match="memory must be"):
            fl.glm(FORMULA, folder, memory=memory)
    with pytest.raises(fl.DataError, match="Leave it out"):
        fl.glm(FORMULA, data, memory="1 GB")


def test_progress_shows_on_a_terminal(folder, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    fl.glm(FORMULA, folder, memory=0)
    assert "Pass 1" in terminal.getvalue()
    assert "Pass 2" in terminal.getvalue()


def test_the_command_line_fits_scores_and_evaluates_folders(data, expected, tmp_path, capsys):
    parts, saved, out = (str(tmp_path / name) for name in ("parts", "m.json", "out.parquet"))
    data.to_parquet(parts, partition_cols=["g"])
    assert main(["fit", parts, FORMULA, "--memory", "1kB", "-o", saved]) == 0
    assert "Deviance Residuals" not in capsys.readouterr().out
    assert_same_fit(fl.load(saved), expected)
    assert main(["evaluate", saved, parts, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["auc"] == pytest.approx(expected.evaluate(data).auc)
    assert main(["score", saved, parts, "-o", out]) == 0
    scored = pd.read_parquet(out)
    assert len(scored) == len(data)
    np.testing.assert_allclose(scored.probability, expected.predict(scored), rtol=1e-5)
