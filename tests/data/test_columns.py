"""Every kind of table and column reads the same."""

import datetime
import subprocess
import sys
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastlogit import DataError, glm
from fastlogit.data.table import as_table, vector_table

X = {"column": "x"}
NUMBERS = [3, None, 1, 0, 3]
TEXT = ["b", None, "", "a string too long to lie inline", "é", "b"]
TRUTHS = [True, None, False]


def call(function, *arguments):
    return {"call": [function, [a if isinstance(a, dict) else {"value": a} for a in arguments]]}


def sliced_chunks(values, arrow_type):
    padded = pa.array([values[0], *values]).cast(arrow_type)
    return pa.chunked_array([padded[1:3], padded[:0], padded[3:]])


def read(values):
    return vector_table(values, "x").numbers(X, None, "x")


@pytest.mark.parametrize(
    "values",
    [
        NUMBERS,
        (np.int8(3), pd.NA, Decimal(1), np.float32(0), 3.0),
        np.array(NUMBERS, dtype=float)[:, None],
        np.ma.masked_equal([3, 9, 1, 0, 3], 9),
        *(np.array(NUMBERS, dtype=dtype) for dtype in ["f2", "f4", ">f8", np.longdouble, object]),
        *(
            pd.Series(NUMBERS, dtype=dtype)
            for dtype in ["f8", "Int8", "UInt64", "Float32", "int16[pyarrow]", "category", "Sparse"]
        ),
        *(pl.Series(NUMBERS).cast(t) for t in [pl.UInt8, pl.Int128, pl.Float32, pl.Decimal(9, 2)]),
        *(
            sliced_chunks(NUMBERS, t)
            for t in [pa.int32(), pa.float16(), pa.decimal128(25, 3), pa.decimal256(70, 40)]
        ),
        pa.array(NUMBERS).dictionary_encode(),
    ],
    ids=lambda values: f"{type(values).__name__}-{getattr(values, 'dtype', '')}",
)
def test_numbers_read_the_same_from_every_source(values):
    table = vector_table(values, "x")
    assert table.kind("x") == "number"
    np.testing.assert_array_equal(read(values), [3, np.nan, 1, 0, 3])
    assert table.complete_rows(["x"], None).tolist() == [True, False, True, True, True]
    assert table.distinct(X, None, "x") == ([3, 1, 0], [2, 1, 1], [0, 2, 3])


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "?"])
def test_strided_and_read_only_arrays_are_read_in_place(dtype):
    values = (np.arange(3000) % 101).astype(dtype).reshape(-1, 3)[::-1, 1]
    values.flags.writeable = False
    np.testing.assert_array_equal(read(values), values.astype(float))


def test_an_unaligned_field_of_a_record_array_is_read():
    records = np.array([(1, 2.5, "a"), (3, 4.5, "b")], [("a", "i1"), ("x", "f8"), ("g", "O")])
    assert as_table(records).distinct({"column": "g"}, None, "g")[0] == ["a", "b"]
    assert as_table(records).numbers(X, None, "x").tolist() == [2.5, 4.5]


def test_a_decimal_is_the_nearest_float():
    digits = ["0.1", "1234567.891", "0.123456789012345678901234567"]
    assert read(pa.array([Decimal(d) for d in digits])).tolist() == [float(d) for d in digits]


@pytest.mark.parametrize(
    "values",
    [
        TEXT,
        [np.nan if text is None else np.str_(text) for text in TEXT],
        *(
            pd.Series(TEXT, dtype=dtype)
            for dtype in [object, "string[python]", "string[pyarrow]", "category"]
        ),
        pd.Series(TEXT),
        *(pl.Series(TEXT, dtype=t) for t in [pl.String, pl.Categorical, pl.Object]),
        *(sliced_chunks(TEXT, t) for t in [pa.string(), pa.large_string(), pa.string_view()]),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (TEXT[:3], TEXT[3:])]),
        pa.array(TEXT).dictionary_encode(null_encoding="encode"),
    ],
    ids=lambda values: f"{type(values).__name__}-{getattr(values, 'dtype', '')}",
)
def test_text_reads_the_same_from_every_source(values):
    table = vector_table(values, "x")
    assert table.kind("x") == "text"
    assert np.flatnonzero(~table.complete_rows(["x"], None)).tolist() == [1]
    assert table.distinct(X, None, "x") == (["b", *TEXT[2:5]], [2, 1, 1, 1], [0, 2, 3, 4])


@pytest.mark.parametrize(
    "values",
    [
        TRUTHS,
        [np.True_, np.nan, np.False_],
        pd.array(TRUTHS, dtype="boolean"),
        pd.Categorical(TRUTHS),
        pl.Series(TRUTHS),
        pa.array([False, *TRUTHS])[1:],
    ],
)
def test_logical_values_read_the_same_from_every_source(values):
    assert vector_table(values, "x").kind("x") == "logical"
    np.testing.assert_array_equal(read(values), [1, np.nan, 0])


@pytest.mark.parametrize("make", [list, np.array, pa.array, pl.Series])
def test_a_long_column_with_many_levels_is_counted_exactly(make):
    draws = np.random.default_rng(0).zipf(1.1, 150_000)
    texts = [f"{draw % 90_000:x}" * (1 + draw % 7) for draw in draws.tolist()]
    keep = np.arange(len(texts)) % 3 > 0
    values, counts, rows = vector_table(make(texts), "x").distinct(X, keep, "x")
    expected = Counter(text for text, kept in zip(texts, keep, strict=True) if kept)
    assert list(zip(values, counts, strict=True)) == list(expected.items())
    assert [texts[row] for row in rows] == values


def test_only_a_categorical_with_an_order_of_its_own_has_categories():
    table = as_table(
        {
            "pandas": pd.Categorical(["a", "c"], ["c", "b", "a"], ordered=True),
            "enum": pl.Series(["a", "c"], dtype=pl.Enum(["c", "b", "a"])),
            "arrow": pa.DictionaryArray.from_arrays([2, 0], ["c", "b", "a"]),
            "polars": pl.Series(["c", "a"], dtype=pl.Categorical),
            "plain": ["c", "a"],
            "cut": pd.cut([1, 5], [0, 2, 9]),
        }
    )
    own = ["c", "b", "a"]
    expected = [own, own, None, None, None, ["(0, 2]", "(2, 9]"]]
    assert [table.categories(name) for name in table.names] == expected
    assert [name for name in table.names if table.typed(name).ordered] == ["pandas", "cut"]


COLUMNS = {"x": [1.5, 2.5], "when": [datetime.timedelta(1)] * 2}


@pytest.mark.parametrize(
    "data",
    [
        COLUMNS,
        [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)],
        pd.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS),
        pa.table(COLUMNS),
        pa.record_batch(COLUMNS),
        pa.table(COLUMNS).to_reader(max_chunksize=1),
    ],
    ids=lambda data: type(data).__name__,
)
def test_an_unusable_column_matters_only_when_it_is_asked_for(data):
    table = as_table(data)
    assert (list(table.names), table.n_rows) == (["x", "when"], 2)
    assert table.numbers(X, None, "x").tolist() == [1.5, 2.5]
    assert table.complete_rows(["x"], None) is None
    with pytest.raises(DataError, match=r"'when'.*cannot use"):
        table.kind("when")
    with pytest.raises(DataError, match=r"no column 'wen'\. Did you mean 'when'"):
        table.kind("wen")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1, None, "a"]}, "mixes kinds of value: it has 1 in row 0 and 'a' in row 2"),
        ({"x": ["a", True]}, "'a' in row 0 and True in row 1"),
        ({"x": [np.timedelta64(1, "ns")]}, "type timedelta64 in row 0"),
        ({"x": ["\ud800"]}, "not valid Unicode"),
        ({"x": np.array([1j])}, "type complex128"),
        ({"x": np.ones((2, 2))}, "must be one column"),
        ({"x": pa.array([[1]])}, "type list"),
        ({"x": [1, 2], "y": [1]}, "'y' has 1 rows, but 'x' has 2"),
        ({"x": 1.0}, "single value"),
        ({"x": pd.Series([1, 2]), "y": pd.Series([1, 2], [1, 0])}, "index of 'y' differs"),
        ([{"x": 1}, {"y": 1}], "row 1 has no key 'x'"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "2 columns named 'x'"),
        (pl.Series([1]), "not a table"),
        (np.ones(3), "not ndarray"),
    ],
)
def test_bad_data_says_what_is_wrong(data, message):
    with pytest.raises(DataError, match=message):
        as_table(data).kind("x")


def test_pandas_and_polars_need_no_pyarrow():
    script = """if True:
        import sys
        sys.modules["pyarrow"] = None
        import pandas, polars
        from fastlogit.data.table import as_table
        for library in pandas, polars:
            table = as_table(library.DataFrame({"x": ["a", None, "a"]}))
            assert table.distinct({"column": "x"}, None, "x") == (["a"], [2], [0])
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_value_out_of_its_domain_is_a_fault_only_in_a_kept_row():
    table = as_table({"x": [1.0, None, 0.0, np.inf]})
    table.first_row = 100
    keep = np.array([True, True, False, False])
    np.testing.assert_array_equal(table.numbers(call("log", X), keep, "l"), [0] + [np.nan] * 3)
    with pytest.raises(
        DataError, match=r"'log\(x\)' has no finite value in row 102, where 'x' is 0"
    ):
        table.numbers(call("log", X), None, "log(x)")
    with pytest.raises(DataError, match="'x' is infinite in row 103"):
        table.distinct(X, None, "x")


def test_only_ifelse_recovers_from_leaving_a_domain():
    table = as_table({"x": [0.0, 1.0, 0.0], "z": [1, 1, None]})
    guarded = call("ifelse", call(">", X, 0), call("+", call("log", X), {"column": "z"}), -1)
    np.testing.assert_array_equal(table.numbers(guarded, None, "e"), [-1, 1, np.nan])
    for hidden in call("exp", call("log", X)), call(">", call("/", 1, X), 0):
        with pytest.raises(DataError, match="row 0"):
            table.numbers(hidden, None, "e")


@pytest.mark.parametrize(
    ("right", "include_lowest", "expected"),
    [
        (True, False, [None, 0, 0, 1]),
        (True, True, [0, 0, 0, 1]),
        (False, False, [0, 0, 1, None]),
        (False, True, [0, 0, 1, 1]),
    ],
)
def test_bins_close_their_ends_as_cut_does(right, include_lowest, expected):
    expr = {
        "bin": {"expr": X, "breaks": [0, 2, 4], "right": right, "include_lowest": include_lowest}
    }
    table, inside = as_table({"x": [0, 1, 2, 4]}), np.array([bin is not None for bin in expected])
    np.testing.assert_array_equal(table.numbers(expr, inside, "cut"), np.array(expected, float))
    if not inside.all():
        with pytest.raises(DataError, match=f"row {expected.index(None)}"):
            table.numbers(expr, None, "cut")


def test_text_is_compared_across_columns_and_chosen_by_ifelse():
    table = as_table({"x": ["a", "b", "c"], "y": pl.Series(["a", "c", "d"])})
    same = call("==", X, {"column": "y"})
    assert table.numbers(same, None, "e").tolist() == [1, 0, 0]
    assert table.distinct(call("ifelse", same, "same", X), None, "e")[0] == ["same", "b", "c"]
    assert table.numbers({"in": {"expr": X, "values": ["c", "z"]}}, None, "e").tolist() == [0, 0, 1]
    with pytest.raises(DataError, match="'x' holds text"):
        table.numbers(X, None, "x")


def test_integers_too_large_to_tell_apart_are_not_merged_into_one_level():
    with pytest.raises(DataError, match="cannot be told apart"):
        as_table({"x": np.array([2**53, 2**53 + 1])}).distinct(X, None, "x")


def test_a_long_sum_is_not_too_deep():
    expr = X
    for _ in range(200):
        expr = call("+", expr, X)
    assert as_table({"x": [2]}).numbers(expr, None, "sum").tolist() == [402]


def test_with_values_replaces_columns_and_leaves_the_table_alone():
    table = as_table(pd.DataFrame({"x": [1, 2], "g": ["a", "b"]}, index=[7, 8]))
    changed = table.with_values({"g": "c", "x": np.array([5.0, 6.0])})
    assert changed.distinct({"column": "g"}, None, "g") == (["c"], [2], [0])
    assert changed.numbers(X, None, "x").tolist() == [5, 6]
    assert table.with_values({"g": 0.5}).numbers(X, None, "x").tolist() == [1, 2]
    assert changed.index is table.index
    with pytest.raises(DataError, match="1 rows"):
        table.with_values({"x": [1]})


@pytest.mark.parametrize("values", [[1.0, 2.0, 3.0], np.arange(3), ["a", "b", "a"]])
def test_a_lone_surrogate_in_a_name_or_a_level_is_a_data_error(values):
    with pytest.raises(DataError, match=r"name 'a\\udc80' is not valid Unicode"):
        glm("y ~ .", {"y": [0, 1, 1], "a\udc80": values})
    with pytest.raises(DataError, match="'g' has text that is not valid Unicode in row 1"):
        glm("y ~ g", {"y": [0, 1, 1], "g": ["a", np.str_("\udc80"), "b"]})


@pytest.mark.parametrize("threads", [1, None])
def test_a_long_column_of_shared_and_separate_strings_keeps_every_row(threads):
    codes = np.random.default_rng(0).integers(20_000, size=150_000)
    texts = np.array([f"{code:05}" for code in range(20_000)], object)[codes]
    texts[::3] = texts[::3].astype(str)
    texts[70_000] = None
    table = as_table({"x": texts})
    table.threads = threads
    levels, counts, _ = table.distinct(X, None, "x")
    assert dict(zip(levels, counts, strict=True)) == Counter(filter(None, texts))
    found = table.numbers(call("==", X, texts[-1]), None, "x")
    expected = np.where(np.arange(150_000) == 70_000, np.nan, codes == codes[-1])
    np.testing.assert_array_equal(found, expected)
    texts[140_000] = 7
    with pytest.raises(DataError, match=r"row 140,?000"):
        read(texts)
