"""One table gives one model, wherever it is stored."""

import datetime
import json
import os

import dask
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import fastlogit as fl
from fastlogit.cli import main
from in_chunks import assert_same_fit, write_parts

SEEDS = int(os.environ.get("FASTLOGIT_TEST_SEEDS", 3))
LEVELS = [["b", "a", "C"], ["007", "7", "012"], ['a, "b"', "é\nf", "None"], ["low", "mid", "high"]]
CLASSES = [[0, 1], [False, True], ["no", "yes"], ["Bad", "good"], [1, 2]]


def random_table(seed):
    """With gaps, a late decimal, a sentinel, and rows that are sorted by anything."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(300, 600))
    x, g = rng.normal(size=n), rng.integers(0, 3, n)
    data = pd.DataFrame(
        {
            "y": np.array(CLASSES[seed % len(CLASSES)])[1 * (rng.logistic(size=n) < x + g - 1)],
            "x": np.where(rng.random(n) < 0.05, np.nan, x * 10.0 ** rng.integers(-3, 4)),
            "k": np.where(np.arange(n) == n - 1, 0.5, rng.integers(0, 9, n)),
            "time": 1.7e9 + rng.integers(0, 10**6, n),
            "g": np.where(rng.random(n) < 0.05, None, np.array(LEVELS[seed % len(LEVELS)])[g]),
            "flag": rng.random(n) < 0.5,
            "day": pd.to_datetime(rng.choice(["2021-03-01", "2020-12-31"], n)),
        }
    )
    data.loc[rng.integers(n), "k"] = 9999
    return data.sort_values(rng.choice(["y", "g", "x"]), ascending=seed % 2 == 0)


def stored(write, path):
    write(path)
    return path


def plain_containers(data, folder):
    """Those in which no order of levels is declared."""
    texts = [name for name in data if pd.api.types.is_string_dtype(data[name].dropna())]
    table, frame = pa.Table.from_pandas(data), pl.from_pandas(data)
    coded = frame.cast(dict.fromkeys(texts, pl.Categorical))
    dictionaries = table
    for name in texts:
        at = table.column_names.index(name)
        dictionaries = dictionaries.set_column(at, name, pc.dictionary_encode(table[name]))
    named = data.rename_axis("id")
    return {
        "dict": frame.to_dict(as_series=False),
        "records": frame.to_dicts(),
        "pandas on Arrow": data.convert_dtypes(dtype_backend="pyarrow"),
        "Polars": frame,
        "Polars categoricals": coded,
        "Arrow": table,
        "Arrow dictionaries": dictionaries,
        "Arrow stream": table.to_reader(100),
        "lazy": coded.lazy(),
        "DuckDB": duckdb.from_df(data),
        "Dask": dd.from_pandas(data, npartitions=3, sort=False),
        "pandas' CSV": stored(lambda path: data.to_csv(path, index=False), folder / "a.csv.gz"),
        "CSV files": write_parts(data, folder / "csv", "csv", 3),
        "pandas' Parquet": stored(named.to_parquet, folder / "a.parquet"),
        "Polars' Parquet": stored(coded.write_parquet, folder / "b.parquet"),
        "Arrow's Parquet": stored(lambda path: pq.write_table(dictionaries, path), folder / "c"),
        "Dask's Parquet": stored(dd.from_pandas(data, npartitions=3).to_parquet, folder / "dask"),
        "partitions": stored(
            lambda path: pq.write_to_dataset(table, path, partition_cols=["g", "flag"]),
            folder / "p",
        ),
    }


def declared_containers(data, folder):
    """Those that keep a declared order."""
    orders = {name: list(data[name].cat.categories) for name in data.select_dtypes("category")}
    frame = pl.from_pandas(data).cast(dict.fromkeys(orders, pl.String))
    enums = frame.cast({name: pl.Enum(order) for name, order in orders.items()})
    return {
        "Polars": enums,
        "lazy": enums.lazy(),
        "Arrow": pa.Table.from_pandas(data),
        "Polars' Arrow": enums.to_arrow(),
        "DuckDB": duckdb.from_df(data),
        "Dask": dd.from_pandas(data, npartitions=3, sort=False),
        "Parquet files": write_parts(data, folder / "parts", parts=3),
        "Polars' Parquet": stored(enums.write_parquet, folder / "b.parquet"),
    }


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_container_gives_the_same_model(tmp_path, seed, is_declared):
    data, formula = random_table(seed), "y ~ g + flag + . - day + factor(day)"
    if is_declared:
        texts = {name: sorted(data[name].dropna().unique(), reverse=True) for name in ("g", "y")}
        types = {k: pd.CategoricalDtype(v) for k, v in texts.items() if isinstance(v[0], str)}
        data = data.astype(types)
    expected = fl.glm(formula, data)
    containers = (declared_containers if is_declared else plain_containers)(data, tmp_path)
    for name, container in containers.items():
        is_source = isinstance(container, os.PathLike) or name in ("lazy", "DuckDB", "Dask")
        for memory in [None, 0][: 1 + is_source]:
            with dask.config.set(scheduler="synchronous"):
                model = fl.glm(formula, container, memory=memory)
            assert (name, model.names, repr(model.event)) == (
                name,
                expected.names,
                repr(expected.event),
            )
            assert_same_fit(model, expected)


def rows(n=600):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice(["low", "mid", "high"], n)})
    data["k"] = rng.integers(1, 4, n)
    return data.assign(y=(rng.logistic(size=n) < data.x + (data.g == "mid") + (data.k == 2)) * 1)


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
@pytest.mark.parametrize("memory", [None, 0])
def test_categories_that_each_part_found_for_itself_are_sorted(tmp_path, memory):
    data = rows().sort_values(["y", "k"], ascending=False, ignore_index=True)
    data["y"] = np.where(data.y, "yes", "no")
    types = dict.fromkeys(["y", "k"], "category")
    frame = dd.from_pandas(data, npartitions=5).astype(types)
    with dask.config.set(scheduler="synchronous"):
        frame.to_parquet(tmp_path, schema=None)
        for source in (frame, tmp_path):
            assert_same_fit(
                fl.glm("y ~ .", source, memory=memory), fl.glm("y ~ .", data.astype(types))
            )


def test_a_stored_index_can_still_be_named(tmp_path):
    rows().set_index("k").to_parquet(path := tmp_path / "a.parquet")
    assert_same_fit(fl.glm("y ~ k", path), fl.glm("y ~ k", rows()))


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_a_table_with_a_log_of_removed_files_is_refused(tmp_path, log):
    rows().to_parquet(tmp_path, partition_cols=["k"])
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).write_text("{}")
    for place in (tmp_path, tmp_path / "k=1", f"{tmp_path}/*/*.parquet"):
        with pytest.raises(fl.DataError, match=r"pl\.scan_.*DuckDB"):
            fl.glm("y ~ x", place)


def test_no_file_of_a_folder_is_passed_over_in_silence(tmp_path):
    data = rows()
    data[:300].to_parquet(tmp_path / "part-0.parquet")
    data[300:].astype({"g": "category"}).to_parquet(tmp_path / "000000_0")
    (tmp_path / "README").write_text("Notes")
    assert_same_fit(fl.glm("y ~ g", tmp_path), fl.glm("y ~ g", data))
    (tmp_path / "more.orc").write_text("ORC")
    with pytest.warns(fl.DataWarning, match=r"more\.orc"):
        fl.glm("y ~ g", tmp_path)


def test_a_null_partition_is_missing(tmp_path):
    data = rows()[["y", "k"]].assign(k=lambda data: data.k.mask(data.index % 10 == 0))
    for key, part in data.groupby("k", dropna=False):
        (folder := tmp_path / f"k={'NULL' if np.isnan(key) else int(key)}").mkdir()
        part[["y"]].to_parquet(folder / "data_0.parquet", index=False)
    assert_same_fit(fl.glm("y ~ k", tmp_path), fl.glm("y ~ k", data))


def test_score_keeps_partition_keys_as_they_are(tmp_path, capsys):
    keys = {"zip": "02134", "account": "1234567890123456789"}
    rows()[:2].assign(**keys).to_parquet(tmp_path / "parts", partition_cols=list(keys))
    fl.glm("y ~ x", rows()).save(tmp_path / "m.json")
    assert main(["score", str(tmp_path / "m.json"), str(tmp_path / "parts"), "--json"]) == 0
    assert keys.items() <= json.loads(capsys.readouterr().out)[0].items()


TIMES = ["2020-01-01", "2020-01-01 12:30:00", None, "2020-01-01 12:30:00.250"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda times: times,
        lambda times: times.to_numpy("M8[ms]"),
        lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda times: [None if time is pd.NaT else time.to_pydatetime() for time in times],
        pl.from_pandas,
        pa.array,
    ],
)
def test_a_time_has_one_label_in_every_library(convert):
    table = fl.data.table.vector_table(
        convert(pd.to_datetime(pd.Series(TIMES), format="mixed")), "t"
    )
    assert (table.to_numpy("t").tolist(), table.typed("t").is_date) == (TIMES, True)


def test_dates_and_periods_are_levels_and_clusters_but_not_numbers(tmp_path):
    data = rows().assign(day=lambda data: [datetime.date(2020, k, 1) for k in data.k])
    data["month"] = pd.to_datetime(data.day).dt.to_period("M")
    data.to_parquet(path := tmp_path / "a.parquet")
    expected, plain = fl.glm("y ~ factor(k)", data), fl.glm("y ~ x", data)
    for source in (data, path):
        for name, label in (("day", "2020-02-01"), ("month", "2020-02")):
            model = fl.glm(f"y ~ C({name})", source)
            assert model.names[1] == f"C({name}){label}"
            np.testing.assert_allclose(model.predict(source), expected.predict(data))
            robust = fl.glm("y ~ x", source).robust(cluster=name)
            np.testing.assert_allclose(robust.se, plain.robust(cluster="k").se)
            with pytest.raises(fl.DataError, match="holds dates"):
                fl.glm(f"y ~ {name}", source)


def test_arrow_s_encodings_are_read_and_its_extensions_refused():
    data = rows()
    encoded = pa.table({"y": data.y, "k": pc.run_end_encode(pa.array(data.k))})
    assert_same_fit(fl.glm("y ~ k", encoded), fl.glm("y ~ k", data))
    field = pa.field("k", pa.int64(), metadata={"ARROW:extension:name": "acme.code"})
    unknown = pa.table([data.y, data.k], pa.schema([("y", pa.int64()), field]))
    with pytest.raises(fl.DataError, match=r"acme\.code"):
        fl.glm("y ~ k", unknown)


@pytest.mark.parametrize("encode", [lambda values: values, pc.dictionary_encode])
def test_text_that_is_not_utf8_is_refused(encode):
    g = encode(pa.array([b"M\xfcller", b"M\xf6ller", b"Abel"] * 200).view(pa.string()))
    with pytest.raises(fl.DataError, match="encoding"):
        fl.glm("y ~ g", pa.table({"g": g, "y": rows().y}))
    with pytest.raises(fl.DataError):
        fl.glm("y ~ g", rows()).predict(pa.table({"g": g}))


def test_names_that_differ_in_case_or_have_two_levels():
    data, expected = rows(), fl.glm("y ~ x", rows())
    assert_same_fit(fl.glm("y ~ x", duckdb.from_df(data).project('y, k AS "X", x')), expected)
    nested = pd.DataFrame({("x", "mean"): data.x, ("y", ""): data.y})
    np.testing.assert_allclose(fl.glm("y ~ .", nested).coef, expected.coef)


@pytest.mark.parametrize("memory", [None, 0])
def test_an_order_that_parquet_lost_is_not_guessed(tmp_path, memory):
    """The odds of the class that was declared last are 1 to 3 where x is 0, and 3 to 1 at 1."""
    data = pd.DataFrame(
        {"x": [0] * 4 + [1] * 4, "y": pd.Categorical([2, 2, 2, 1, 2, 1, 1, 1], [2, 1])}
    )
    data["flag"] = pd.Categorical(2 - data.y.astype(int), [1, 0])
    data.to_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(fl.DataError, match=r"Parquet does not keep.*event=2 or event=1"):
        fl.glm("y ~ x", path, memory=memory)
    with pytest.raises(fl.DataError, match=r"Parquet does not keep.*order="):
        fl.ordinal("y ~ x", path, memory=memory)
    for model in (
        fl.glm("y ~ x", data),
        fl.glm("y ~ x", path, event=1, memory=memory),
        fl.glm("factor(y, levels = c(2, 1)) ~ x", path, memory=memory),
        fl.glm("flag ~ x", path, memory=memory),
        fl.ordinal("y ~ x", path, order=[2, 1], memory=memory),
    ):
        assert model.coef["x"] == pytest.approx(np.log(9))
