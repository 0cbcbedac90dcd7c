"""The rules for responses, levels, missing values, weights and matrices."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import fastlogit as fl
from fastlogit.data.table import as_table
from fastlogit.design.frame import prepare_formula, prepare_matrix
from fastlogit.results import file

X = np.arange(12.0).reshape(6, 2) ** 2
Y = np.array([0, 1, 0, 1, 1, 0])
NAN = np.nan


def frame(**columns):
    return pd.DataFrame({"y": Y, "x": X[:, 0], **columns})


def prepare(formula="y ~ x", columns=None, **options):
    return prepare_formula(formula, frame(**columns or {}), **options)


def two(other, event):
    return [event if value else other for value in Y]


@pytest.mark.parametrize(
    ("y", "other", "event"),
    [
        (Y, 0, 1),
        (Y == 1, False, True),
        (two("no", "Yes"), "no", "Yes"),
        (two(-1, 1), -1, 1),
        (two(1.5, 2.5), 1.5, 2.5),
        (pd.Categorical(two("well", "ill"), ["unused", "well", "ill"]), "well", "ill"),
        (pd.Categorical(two(0, 1), [1, 0]), 0, 1),
    ],
)
def test_the_event_is_one_true_or_the_second_level_unless_it_is_named(y, other, event):
    for make in (lambda **o: prepare(columns={"y": y}, **o), lambda **o: prepare_matrix(X, y, **o)):
        plain, swapped = make(), make(event=other)
        assert repr((plain.response.other, plain.response.event)) == repr((other, event))
        assert (swapped.response.event, swapped.response.other) == (other, event)
        assert_array_equal(plain.y, Y)
        assert_array_equal(swapped.y, 1 - Y)
        assert plain.weights is plain.trials is plain.offset is plain.weight_type is None


def test_an_event_that_is_not_a_class_is_refused():
    with pytest.raises(fl.DataError, match="Did you mean 'Yes'"):
        prepare(columns={"y": two("No", "Yes")}, event="yes")
    with pytest.raises(fl.DataError, match="grouped"):
        prepare("cbind(y, 2 - y) ~ x", event=0)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1] * 6, r"has 1 \(6 rows\)"),
        (list("aabbbc"), r"'a' \(2 rows\), 'b' \(3 rows\), 'c' \(1 row\)"),
        ([0, 1, 2, 2, 1, 1], r"0 \(1 row\), 1 \(3 rows\), 2 \(2 rows\)"),
        ([0, 0.5, 1, 1, 1, 1], "pass the numbers of trials as weights="),
    ],
)
def test_a_response_without_two_values_is_refused_with_their_counts(y, message):
    with pytest.raises(fl.DataError, match=message):
        prepare(columns={"y": y})
    with pytest.raises(fl.DataError, match=message):
        prepare_matrix(X, np.array(y))


def test_counts_and_weighted_proportions_are_the_same_grouped_response():
    s, n = np.array([1, 0, 3, 2, 0, 4]), np.array([4, 2, 3, 8, 0, 5])
    columns = {"s": s, "n": n, "p": s / np.maximum(n, 1)}
    for frame in (
        prepare("cbind(s, n - s) ~ x", columns),
        prepare("p ~ x", columns, weights="n"),
        prepare("s/n ~ x", columns, weights=n),
        prepare_matrix(X, np.c_[s, n - s]),
        prepare_matrix(X, columns["p"], weights=n),
    ):
        assert frame.response.grouped
        assert (frame.weight_type, frame.n_missing) == (None, 0)
        assert_array_equal(frame.weights, n)
        assert_array_equal(frame.trials[n > 0], n[n > 0])
        assert_array_equal(frame.y * n, s)


def test_weights_multiply_the_trials_of_counts():
    frame = prepare("cbind(y, 2) ~ x", weights=np.arange(1, 7))
    assert_array_equal(frame.weights, (Y + 2) * np.arange(1, 7))
    assert_array_equal(frame.trials, Y + 2)
    assert frame.weight_type == "frequency"


def test_counts_that_cannot_be_counts_are_pointed_out():
    with pytest.raises(fl.DataError, match=r"failures .* negative, but row 1 has -1"):
        prepare("cbind(y, 1 - 2*y) ~ x")
    with pytest.raises(fl.DataError, match="no successes"):
        prepare("cbind(0*y, 3) ~ x")
    with pytest.warns(fl.DataWarning, match="whole number"):
        prepare("cbind(y/3, 2) ~ x")


@pytest.mark.parametrize(
    ("weights", "given", "expected"),
    [
        ([1, 2, 3, 0, 1, 1], None, "frequency"),
        ([1, 2, 3, 0, 1, 1.25], None, "sampling"),
        ([1, 2, 3, 0, 1, 1], "sampling", "sampling"),
        ([1, 2, 3, 0, 1, 1.25], "frequency", "frequency"),
    ],
)
def test_whole_weights_are_frequencies_and_none_is_rounded(weights, given, expected):
    by_name = prepare(columns={"w": weights}, weights="w", weight_type=given)
    for frame in (by_name, prepare_matrix(X, Y, weights=weights, weight_type=given)):
        assert frame.weight_type == expected
        assert_array_equal(frame.weights, weights)
    assert by_name.weights_column == "w"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 1, -2, 1, 1, 1]}, "negative, but row 2 has -2"),
        ({"weights": [1, 1, np.inf, 1, 1, 1]}, "row 2"),
        ({"offset": [1, 1, np.inf, 1, 1, 1]}, "row 2"),
        ({"weights": [1, 1]}, "2 values, but the data has 6 rows"),
        ({"weights": list("abcdef")}, "must be numbers"),
        ({"weights": np.zeros(6)}, "no rows"),
        ({"weights": 2}, "a value for each row"),
        ({"subset": [0, 1, 2, 3, 4, 5]}, "True or False"),
        ({"weight_type": "sampling"}, "no weights were given"),
        ({"weights": Y + 1, "weight_type": "freqency"}, "Did you mean 'frequency'"),
        ({"missing": "omit"}, "'drop', 'raise' or 'keep'"),
        ({"offset": "xx"}, "no column 'xx'|not a column's name"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(fl.DataError, match=message):
        prepare(**options)
    with pytest.raises(fl.DataError, match=message):
        prepare_matrix(X, Y, **options)


@pytest.mark.parametrize("argument", ["weights", "offset", "subset"])
def test_a_series_with_another_index_is_never_matched_by_position(argument):
    values = pd.Series(True, index=range(6)[::-1])
    for attempt in (
        lambda: prepare(**{argument: values}),
        lambda: prepare_matrix(pd.DataFrame(X), Y, **{argument: values}),
        lambda: prepare_matrix(X, pd.Series(Y), **{argument: values}),
        lambda: prepare_matrix(pd.DataFrame(X), pd.Series(Y, index=values.index)),
        lambda: prepare_matrix(pd.DataFrame(X), pd.DataFrame({"y": Y}, index=values.index)),
    ):
        with pytest.raises(fl.DataError, match="index"):
            attempt()


def test_series_must_agree_with_each_other_when_the_data_has_no_index():
    weights = pd.Series(1.0, index=range(6))
    with pytest.raises(fl.DataError, match="index"):
        prepare_matrix(X, Y, weights=weights, offset=weights[::-1])


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_rows_with_a_missing_value_are_left_out_and_counted(table):
    data = {
        "y": ["a", "b", None, "a", "b", "a", "b", "a"],
        "x": [1, 2, 3, None, 5, 6, 7, None],
        "unused": [None, *range(7)],
    }
    frame = prepare_formula(
        "y ~ x",
        table(data),
        weights=[1, 2, 3, 4, NAN, 6, 7, 8],
        offset=[10, 20, 30, 40, 50, NAN, 70, 80],
        subset=np.arange(8) < 7,
    )
    assert frame.n_missing == 4
    assert_array_equal(frame.weights, [1, 2, 0, 0, 0, 0, 7, 0])
    assert_array_equal(frame.offset[[0, 1, 6]], [10, 20, 70])
    assert_array_equal(frame.y[[0, 1, 6]], [0, 1, 1])


def test_missing_values_can_be_refused_by_column_and_row():
    columns = {"z": pd.array([1, 2, 3, pd.NA, 5, 6], "Int64")}
    with pytest.raises(fl.DataError, match="'z' is missing in row 3"):
        prepare("y ~ x + z", columns, missing="raise")
    assert prepare("y ~ z", columns, missing="raise", subset=np.arange(6) != 3).n_missing == 0


def test_an_empty_column_is_named_when_it_leaves_no_rows():
    with pytest.raises(fl.DataError, match="no values in 'z'"):
        prepare("y ~ x + z", {"z": NAN})


def test_offsets_add_up_and_only_an_array_is_external():
    named, array = prepare("y ~ offset(x)", offset="x"), prepare("y ~ offset(x)", offset=Y)
    assert_array_equal(named.offset, 2 * X[:, 0])
    assert_array_equal(array.offset, X[:, 0] + Y)
    assert (named.external_offset, array.external_offset) == (False, True)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ log(x)", r"log\(x\).* row 0"),
        ("y ~ z", r"'z'.* row 4"),
        ("y ~ ns(z, 2)", "row 4"),
        ("y ~ cut(x, c(0, 20, 200))", r"cut\(.* row 0"),
        ("y ~ factor(g, levels = c('a', 'b'))", "'c' in row 2"),
        ("y ~ log(t)", "holds text: row 3 has 'n/a'"),
        ("y ~ day", "'day' holds dates"),
        ("y ~ one", "only the level 'a'"),
    ],
)
def test_unusable_values_are_refused_by_term_and_row(formula, message):
    columns = {
        "z": [1, 2, 3, 4, np.inf, 6],
        "g": list("abcabc"),
        "t": ["1", "2", "3", "n/a", "5", "6"],
        "day": pd.Timestamp("2020-01-01"),
        "one": "a",
    }
    with pytest.raises(fl.DataError, match=message):
        prepare(formula, columns)


def test_a_row_that_is_left_out_may_be_outside_the_domain():
    assert prepare("y ~ log(x)", subset=X[:, 0] > 0).weights[0] == 0
    with pytest.raises(fl.DataError, match="remove them from the data itself"):
        prepare("y ~ scale(log(x))", subset=X[:, 0] > 0)


def test_levels_are_sorted_ignoring_case_and_come_from_the_rows_that_are_used():
    g = ["Yes", "no", "Maybe", "no", "gone", "Yes"]
    weights = [1, 1, 1, 1, 0, 1]
    assert prepare("y ~ 0 + g", {"g": g}, weights=weights).names == ("gMaybe", "gno", "gYes")
    own = pd.Categorical(g, ["gone", "Yes", "never", "no", "Maybe"])
    assert prepare("y ~ 0 + g", {"g": own}, weights=weights).names == ("gYes", "gno", "gMaybe")


def test_transforms_learn_from_rows_that_are_left_out_too():
    assert prepare("y ~ scale(x)", subset=X[:, 0] < 50).plan == prepare("y ~ scale(x)").plan


def test_numbers_that_show_alike_are_one_level():
    names = prepare("y ~ 0 + factor(z)", {"z": [0.3, 0.1 + 0.2, 1e5, 1e5, 2, 2]}).names
    assert names == ("factor(z)0.3", "factor(z)2", "factor(z)100000")


def test_levels_that_differ_in_case_or_spaces_are_kept_apart_with_a_warning():
    for _ in range(2):
        with pytest.warns(fl.DataWarning, match="'AA', 'Aa' and 'aa'; 'b' and 'b '"):
            names = prepare("y ~ 0 + g", {"g": ["AA", "Aa", "aa", "b", "b ", "b"]}).names
        assert names == ("gaa", "gAa", "gAA", "gb", "gb ")


def text_data(cells):
    return pd.DataFrame({"y": np.arange(len(cells)) % 2, "t": cells})


def test_a_valid_cell_is_not_blamed_for_one_in_a_row_that_is_left_out():
    data = text_data(["kg", *(str(row % 25) for row in range(99))])
    data.loc[0, "y"] = None
    with pytest.raises(fl.DataError, match=r"numbers: every row that is used .* such as units"):
        prepare_formula("y ~ t", data)


@pytest.mark.parametrize("cell", ["n/a", "1,234", "12,5", "kg"])
def test_numbers_held_as_text_are_refused_unless_declared_a_factor(cell):
    cells = [str(row % 25) for row in range(100)]
    cells[7] = cells[60] = cell
    data = text_data(cells)
    with pytest.raises(
        fl.DataError, match=f"'t' is text, but looks like numbers: row 7 has '{cell}'"
    ):
        prepare_formula("y ~ t", data)
    assert len(prepare_formula("y ~ factor(t)", data).names) == 26
    assert len(prepare_formula("y ~ t", data.astype({"t": "category"})).names) == 26


def test_a_column_of_decimal_commas_is_refused():
    with pytest.raises(fl.DataError, match="row 0 has '0,5'"):
        prepare_formula("y ~ t", text_data([f"{row % 25},5" for row in range(100)]))


def test_a_few_numerals_are_an_ordinary_factor():
    names = prepare_formula("y ~ t", text_data(["0", "1", "2"] * 30 + ["3+"])).names
    assert names == ("(Intercept)", "t1", "t2", "t3+")


def test_an_identifier_is_refused_unless_declared_grouped_or_weighted():
    data = text_data([f"id{row}" for row in range(30)])
    with pytest.raises(fl.DataError, match="'t' looks like an identifier"):
        prepare_formula("y ~ t", data)
    for exempt in (
        prepare_formula("y ~ factor(t)", data),
        prepare_formula("y ~ t", data.astype({"t": "category"})),
        prepare_formula("y ~ t", data, weights=np.ones(30)),
        prepare_formula("cbind(y, 2) ~ t", data),
    ):
        assert len(exempt.names) == 30


def saved(response):
    return file._response(json.loads(json.dumps(response._asdict())))


def test_a_saved_response_observes_new_rows():
    response = saved(prepare(columns={"y": two("No", "Yes")}, event="No").response)
    y, trials = response.observe(as_table({"y": ["Yes", None, "No"]}))
    assert_array_equal(y, [0, NAN, 1])
    assert trials is None
    with pytest.raises(fl.DataError, match="'yes' in row 1"):
        response.observe(as_table({"y": ["No", "yes"]}))
    with pytest.raises(fl.DataError, match="is 2 in row 0"):
        prepare().response.observe(as_table({"y": [2, 1]}))


@pytest.mark.parametrize(("left", "weights"), [("cbind(y, n - y)", None), ("y/n", "n")])
def test_a_saved_grouped_response_observes_trials(left, weights):
    response = saved(prepare(f"{left} ~ x", {"n": 4}, weights=weights).response)
    y, trials = response.observe(as_table({"y": [1, None, 0], "n": [5, 2, 0]}))
    assert_array_equal(y, [0.2, NAN, NAN])
    assert_array_equal(trials, [5, NAN, NAN])


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i2", "u1", "?"])
def test_a_matrix_is_borrowed_whatever_its_strides(dtype):
    matrix = np.arange(48).reshape(12, 4).astype(dtype)[::-2, 1::2]
    frame = prepare_matrix(matrix, Y)
    assert frame.table is matrix
    assert frame.names == frame.plan.names == ("(Intercept)", "x1", "x2")
    assert not frame.labelled


@pytest.mark.parametrize(
    "matrix",
    [X.tolist(), X.astype(">f8"), X.astype("f2"), X.astype("u8"), X.astype(object)],
    ids=["list", "big-endian", "float16", "uint64", "object"],
)
def test_other_matrices_are_converted(matrix):
    assert_array_equal(prepare_matrix(matrix, Y.tolist()).table, X)


def test_a_sparse_matrix_has_its_repeated_entries_summed_in_a_copy():
    matrix = scipy.sparse.csr_array(([1.0, 2.0], [1, 1], [0, 2, 2, 2, 2, 2, 2]), shape=(6, 2))
    assert prepare_matrix(matrix, Y).table.data.tolist() == [3]
    assert matrix.nnz == 2


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_as_a_matrix_is_labelled(table):
    frame = prepare_matrix(table({"a": [1, 2, None, 4, 5, 6], "b": Y == 1}), Y, intercept=False)
    assert (frame.names, frame.labelled, frame.n_missing) == (("a", "b"), True, 1)


def test_one_dimension_is_one_column():
    assert prepare_matrix(X[:, 0], Y[:, None]).names == ("(Intercept)", "x1")
    assert prepare_matrix(pd.Series(X[:, 0], name="age"), Y).names == ("(Intercept)", "age")


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (X[:5], "y has 6 values, but X has 5 rows"),
        (X.reshape(6, 2, 1), "shape"),
        (X.astype(complex), "complex128"),
        (X.astype(str), "must be real numbers"),
        ([[1, 2], [3]], "rectangle"),
        ([[1, None]] * 5 + [[2, "7"]], "'7' in row 5, column 1"),
        (frame(g=list("abcabc")), "'g' of X holds text"),
    ],
)
def test_a_matrix_that_is_not_numbers_is_refused(matrix, message):
    with pytest.raises(fl.DataError, match=message):
        prepare_matrix(matrix, Y)


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array, scipy.sparse.csc_matrix])
def test_checking_rows_drops_nan_and_names_an_infinity(kind):
    matrix = X.copy()
    matrix[2, 1] = NAN
    assert prepare_matrix(kind(matrix), Y).weights is None
    checked = prepare_matrix(kind(matrix), Y, check_rows=True)
    assert_array_equal(checked.weights, [1, 1, 0, 1, 1, 1])
    assert checked.n_missing == 1
    with pytest.raises(fl.DataError, match="column 1 of X is missing in row 2"):
        prepare_matrix(kind(matrix), Y, check_rows=True, missing="raise")
    matrix[4, 0] = -np.inf
    with pytest.raises(fl.DataError, match="-inf in row 4, column 0"):
        prepare_matrix(kind(matrix), Y, check_rows=True)
    assert prepare_matrix(kind(matrix), Y, check_rows=True, subset=np.arange(6) != 4).n_missing == 1


def test_arrays_are_prepared_without_pandas():
    code = (
        "import sys; from fastlogit.design.frame import prepare_matrix;"
        "prepare_matrix([[1], [2]], ['a', 'b'], weights=[1, 2]).plan;"
        "assert not {'pandas', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
