import contextlib
import sqlite3
import warnings
from dataclasses import replace
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import engines
import fastlogit as fl
from engines import ENGINES, SQL_ENGINES, in_onnxruntime, in_polars, in_postgresql, in_sqlite

each_engine = pytest.mark.parametrize("engine", ENGINES)

FORMULAS = [
    "x + n + g + flag",
    "0 + g + x:h",
    "x * g * h",
    "x:p:n + g / p + flag:g",
    "I(n / k) + I(n %/% 49) + I(n %% 7) + I(-x - (p - n) / 3)",
    "log(p) + log2(k) + log10(p + 1) + log1p(p) + sqrt(p) + exp(-x^2) + abs(x)",
    "I(log10(n) >= 3) + I(log2(n) %/% 1) + log1p(p / 1e12)",
    "I(p^x) + I(p^0.5) + I(x^3) + I(k^-2) + I(2^x) + I((-1)^k)",
    "pmin(x, 0.5, p) + pmax(n, 100) + I(flag * x)",
    "I(x > 0 & p <= 1 | !flag) + I(k != 2) + I(g == h) + I(g != 'a') + I(k %in% c(1, 4))",
    "ifelse(x > 0, log(x), ifelse(x < -1, sqrt(-1 - x), 1 / p)) + ifelse(flag, g, 'other')",
    "scale(x) + poly(p, 4) + poly(k, 2, raw = TRUE)",
    "ns(x, df = 4) + bs(p, df = 6) + bs(n, degree = 1, knots = c(49, 500))",
    "ns(x, df = 3) * g + poly(p, 2):bs(n, df = 4)",
    "cut(x, c(-Inf, -1, 0, 1, Inf)) * h + cut(k, c(0, 1, 3, 5, 9))",
    "cut(k, c(1, 2, 4, 5), right = FALSE, include.lowest = TRUE) + cut(p, c(0, 1, 2, 100))",
    "factor(k) + relevel(g, ref = 'c') + factor(h, levels = c('b', 'a'), labels = c('B', 'A'))",
    "C(g, contr.sum) * x + C(factor(k), contr.poly) + factor(k > 2):h",
    "sin(2 * pi * x) + cos(n / 7) + plogis(x) + qlogis(p / 100) + trunc(x) + round(p, 1)",
    "interaction(g, flag) + as.numeric(factor(h))",
    "x + I(2 * x) + offset(log(p))",
]


@cache
def sample(rows=600):
    rng = np.random.default_rng(5)
    x = rng.normal(size=rows)
    return pd.DataFrame(
        {
            "x": x,
            "p": rng.lognormal(0, 0.5, rows),
            "n": rng.choice([1, 8, 49, 98, 147, 343, 512, 999, 1000, 1001], rows),
            "k": rng.integers(1, 6, rows),
            "g": rng.choice(["a", "b", "c"], rows),
            "h": rng.choice(["a", "b"], rows),
            "flag": rng.random(rows) < 0.4,
            "y": rng.random(rows) < 1 / (1 + np.exp(-x)),
        }
    )


@cache
def hard_rows():
    """Ordinary rows, each with one cell that is missing, unseen, on an edge or extreme."""
    edges = [np.nan, np.inf, -np.inf, 0.0, -1.0, 1.0, 2.0, 27.2, -40.0, 800.0, -800.0, 1e6, -1e6]
    cells = {
        "x": [*edges, 5e-324, -1e-200],
        "p": [*edges, 5e-324, 1e-200],
        "n": [None, 0, -49],
        "k": [None, 0, 6, 9, 10],
        "g": [None, "A", "z", "a "],
        "h": [None, "c"],
        "flag": [None],
    }
    rows = [
        {**row, name: value}
        for row in sample().head(3).to_dict("records")
        for name, values in cells.items()
        for value in values
    ]
    return pd.DataFrame(rows).astype({"n": "Int64", "k": "Int64", "flag": "boolean"})


@cache
def fitted(terms, link="logit"):
    return fl.glm(f"y ~ {terms}", sample(), link=link)


def row_by_row(model, data, **options):
    """`predict`, with NaN for each row that it refuses."""
    expected = np.full(len(data), np.nan)
    for row in range(len(data)):
        with contextlib.suppress(fl.DataError):
            expected[row] = model.predict(data.iloc[[row]], **options).iloc[0]
    return expected


@cache
def on_hard_rows(terms):
    """An infinite input gives no answer, even in a branch of `ifelse` that is not taken."""
    model = fitted(terms)
    inputs = hard_rows()[[column.name for column in model.plan.inputs]]
    infinite = np.isinf(inputs.select_dtypes(float)).any(axis=1)
    return np.where(infinite, np.nan, row_by_row(model, hard_rows()))


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-10)


@each_engine
@pytest.mark.parametrize("terms", FORMULAS)
def test_an_export_agrees_with_predict_and_is_missing_where_it_has_no_answer(engine, terms):
    model, rows = fitted(terms), sample().head(150)
    expected = np.concatenate([model.predict(rows), on_hard_rows(terms)])
    assert_same(engine(model, pd.concat([rows, hard_rows()], ignore_index=True)), expected)


@each_engine
@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_extreme_log_odds_reach_their_limits_and_keep_small_probabilities(engine, link):
    model = fitted("x", link)
    data = pd.DataFrame({"x": [-1e299, -1e4, -900, -760, -300, -50, -20, 5, 50, 760, 1e4, 1e299]})
    np.testing.assert_allclose(engine(model, data), model.predict(data), rtol=1e-10, atol=1e-300)


@each_engine
def test_a_step_that_overflows_is_missing_and_one_that_underflows_is_zero(engine):
    model = fitted("I(x * p) + I(x / p) + exp(x)")
    data = pd.DataFrame(
        {"x": [-1e200, -1e200, 710, 1e-200, 1e-200], "p": [1e200, 1e-200, 1, 1e-200, 1e200]}
    )
    expected = row_by_row(model, data)
    assert np.isnan(expected).tolist() == [True, True, True, False, False]
    assert_same(engine(model, data), expected)


@each_engine
def test_the_linear_predictor_is_exported_for_any_link(engine):
    model = fitted("x + g", "probit")
    assert_same(engine(model, sample(), type="link"), model.predict(sample(), type="link"))


@pytest.mark.parametrize("engine", [*SQL_ENGINES, in_onnxruntime])
def test_probit_is_refused_by_name_where_it_cannot_be_exact(engine):
    with pytest.raises(fl.UnsupportedError, match=r'probit.*type="link"'):
        engine(fitted("x + g", "probit"), sample())


def test_polars_computes_probit():
    model = fitted("x + g", "probit")
    assert_same(in_polars(model, hard_rows()), row_by_row(model, hard_rows()))


@each_engine
def test_quotes_and_backslashes_stay_text(engine):
    levels = ["it's", 'say "hi"', "back\\", "\\'; DROP TABLE data; --", "50%s ?", "naïve\n表", "`"]
    names = {"x": 'a "b\\', "g": "it's `g`; --", "p": "probability", "k": "step_1"}
    data = sample().assign(g=np.resize(levels, len(sample())))[[*names, "y"]].rename(columns=names)
    model = fl.glm("y ~ .", data)
    assert_same(engine(model, data), model.predict(data))


def with_random_coefficients(model):
    values = np.random.default_rng(1).normal(0, 0.3, len(model.names))
    return replace(model, estimates=model.estimates._replace(coefficients=values))


@cache
def large_model():
    rng = np.random.default_rng(2)
    data = sample(6000).assign(g=[f"level {i % 600}" for i in range(6000)], k=np.arange(6000) % 299)
    data["y"] = rng.random(6000) < 0.5
    formula = "y ~ g + factor(k) + ns(x, df = 120) + cut(p, 3) + h:bs(n + p, df = 30)"
    return with_random_coefficients(fl.glm(formula, data)), data.head(700)


@each_engine
def test_hundreds_of_levels_and_knots_are_within_the_engine_s_limits(engine):
    model, data = large_model()
    assert_same(engine(model, data), model.predict(data))


@each_engine
def test_a_matrix_of_over_a_thousand_columns_is_within_the_engine_s_limits(engine):
    X = np.random.default_rng(3).normal(0, 0.1, (20, 1010))
    model = with_random_coefficients(fl.glm_fit(X, np.arange(20) % 2, penalty=1))
    data = pd.DataFrame(X, columns=model.names[1:])
    assert_same(engine(model, data), model.predict(X))


@each_engine
def test_a_separated_model_exports_its_finite_predictions(engine):
    data = sample().assign(y=sample().y & (sample().g != "a"))
    with pytest.warns(fl.SeparationWarning):
        model = fl.glm("y ~ x + g", data)
    assert_same(engine(model, data), model.predict(data))


@pytest.mark.parametrize("engine", [*SQL_ENGINES, in_polars])
def test_a_model_with_only_an_intercept_gives_the_mean_for_each_row(engine):
    assert_same(engine(fitted("1"), sample()), np.full(len(sample()), sample().y.mean()))


def test_an_offset_that_was_an_array_is_refused():
    model = fl.glm("y ~ x", sample(), offset=sample().p.to_numpy())
    with pytest.raises(fl.UnsupportedError, match="offset"):
        model.to_sql("duckdb")


@pytest.mark.parametrize(
    ("dialect", "names"),
    [("duckdb", ["a", "A"]), ("sqlite", ["a", "A"]), ("postgresql", ["a" * 64, "a" * 65])],
)
def test_names_that_an_engine_confuses_are_refused(dialect, names):
    data = sample()[["x", "p", "y"]].set_axis([*names, "y"], axis=1)
    with pytest.raises(fl.UnsupportedError, match="apart"):
        fl.glm("y ~ .", data).to_sql(dialect)


def test_a_name_that_polars_takes_for_a_pattern_is_refused():
    with pytest.raises(fl.UnsupportedError, match="pattern"):
        fl.glm("y ~ .", sample()[["x", "y"]].rename(columns={"x": "^x$"})).to_polars()


def test_an_unknown_dialect_is_refused_with_the_nearest():
    with pytest.raises(fl.DataError, match="Did you mean 'sqlite'"):
        fitted("x").to_sql("sqlite3")


@pytest.mark.parametrize("engine", [*SQL_ENGINES, in_polars])
def test_a_column_of_the_wrong_type_is_missing_unless_it_only_names_levels(engine):
    model, rows = fitted("x + I(g != 'a') + factor(k) + flag:I(flag * p)"), sample()[:3]
    for wrong in {"x": "1.5"}, {"g": 1}, {"flag": "true"}:
        assert np.isnan(engine(model, rows.assign(**wrong))).tolist() == [True] * 3
    assert_same(engine(model, rows.assign(k=rows.k.astype(str))), model.predict(rows))


def test_polars_does_not_take_a_date_for_its_count_of_days():
    dates = pl.DataFrame({"x": [1, 2]}).cast(pl.Date)
    assert dates.select(fitted("x").to_polars()).to_series().to_list() == [None, None]


def test_sqlite_takes_neither_text_for_zero_nor_an_absent_column_for_text():
    model = fl.glm("y ~ factor(k)", sample().assign(k=sample().k - 1))
    expected = [model.predict({"k": [1]})[0], np.nan, np.nan]
    assert_same(in_sqlite(model, pd.DataFrame({"k": ["1", "", "n/a"]})), expected)
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(model, pd.DataFrame({"other": [1.0]}))


def test_postgresql_does_not_compute_a_constant_branch_that_is_out_of_its_domain():
    model = fitted("ifelse(p > 0, x, x / 0 + log(p))")
    assert_same(in_postgresql(model, hard_rows()), row_by_row(model, hard_rows()))


def test_categoricals_and_enums_are_matched_by_name():
    model = fitted("x + g")
    expected = model.predict({"x": [1.0, 1.0], "g": ["c", "z"]}, unseen="nan")
    for dtype in (pl.Categorical, pl.Enum(["z", "c"])):
        frame = pl.LazyFrame({"x": [1, 1], "g": pl.Series(["c", "z"], dtype=dtype)})
        assert_same(frame.with_columns(model.to_polars()).collect()["probability"], expected)
    rows = "SELECT 1 AS x, unnest(['c', 'z'])::ENUM('z', 'c') AS g"
    with duckdb.connect() as connection:
        scored = connection.sql(f"SELECT {model.to_sql('duckdb')} FROM ({rows})").fetchall()
    assert_same(np.array(scored, dtype=float).ravel(), expected)


@pytest.mark.parametrize(
    ("connect", "dialect"), [(sqlite3.connect, "sqlite"), (duckdb.connect, "duckdb")]
)
def test_a_collation_that_ignores_case_does_not_merge_levels(connect, dialect):
    data = sample().assign(g=np.resize(["AA", "Aa", "aa"], len(sample())))
    with warnings.catch_warnings(action="ignore"):
        model = fl.glm("y ~ g + I(g == 'Aa'):x + I(g == h):x", data)
    new = {"g": ["AA", "Aa", "aa", "aA"], "h": ["aa"] * 4, "x": [1.0] * 4}
    with contextlib.closing(connect(":memory:")) as connection:
        connection.execute("CREATE TABLE t (g TEXT COLLATE NOCASE, h TEXT COLLATE NOCASE, x REAL)")
        connection.executemany(
            "INSERT INTO t VALUES (?, ?, ?)", list(zip(*new.values(), strict=True))
        )
        scored = connection.execute(f"SELECT {model.to_sql(dialect)} FROM t").fetchall()
    assert_same(np.array(scored, dtype=float).ravel(), model.predict(new, unseen="nan"))


def test_a_level_of_one_column_does_not_hide_a_missing_value_of_another_in_onnx():
    data = sample().assign(g=np.resize(["", "a", "b"], len(sample())))
    model = fl.glm("y ~ g + I(h == 'a')", data)
    new = pd.DataFrame({"g": ["", "a"], "h": ["a", None]})
    assert_same(in_onnxruntime(model, new), [model.predict(new)[0], np.nan])


@pytest.mark.parametrize("engine", [*SQL_ENGINES, in_polars])
def test_text_levels_are_matched_with_a_column_of_floats_as_predict_matches_them(engine):
    levels = ["2005", "2006.0", "1.5", "07", "-3", "other"]
    model = fl.glm("y ~ x + factor(g)", sample().assign(g=np.resize(levels, len(sample()))))
    data = pd.DataFrame({"x": 1.0, "g": [2005, 2006, 1.5, 7, -3, 2005.5, 1e300, np.inf, np.nan]})
    expected = row_by_row(model, data)
    assert np.isfinite(expected).tolist() == [True] * 3 + [False, True] + [False] * 4
    assert_same(engine(model, data), expected)


@pytest.mark.parametrize("engine", [*SQL_ENGINES, in_polars])
def test_stray_text_among_numeric_levels_is_missing(engine):
    model = fitted("factor(k)")
    data = pd.DataFrame({"k": ["1", "2.0", "unknown", "", "1e999", "3e0", "9" * 400, None]})
    assert_same(engine(model, data), model.predict(data, unseen="nan"))


@pytest.mark.parametrize("terms", ["g", "I(g == 'a  ')", "I(g == h)"])
def test_postgresql_keeps_the_padding_of_fixed_width_text(terms, monkeypatch):
    monkeypatch.setitem(engines.POSTGRES_TYPES, "O", "char(3)")
    fetched = sample().assign(g=sample().g.str.ljust(3), h=sample().h.str.ljust(3))
    model = fl.glm(f"y ~ x + {terms}", fetched)
    assert_same(in_postgresql(model, sample()), model.predict(fetched))


@pytest.mark.parametrize(
    "term",
    [
        "I(x * 1.00000004)",
        "I(x / 0.99999998)",
        "I(1.00000004 / p)",
        "I((x * 1e-60 - 1e-60) * 1e60)",
    ],
)
def test_onnxruntime_keeps_constants_that_are_one_or_zero_as_float32(term):
    assert_same(in_onnxruntime(fitted(term), sample()), fitted(term).predict(sample()))


@each_engine
def test_splines_multiplied_by_splines_numbers_and_factors(engine):
    model = with_random_coefficients(fitted("ns(x, 3):k:bs(p, df = 4):h"))
    data = pd.concat([sample().head(50), hard_rows().query("not abs(x) > 50 and not abs(p) > 50")])
    assert_same(engine(model, data), row_by_row(model, data))


@pytest.mark.parametrize("engine", SQL_ENGINES)
def test_a_whole_query_joins_long_tables_of_levels(engine):
    data = sample(6000).assign(g=[f"it's {i % 100}" for i in range(6000)], n=np.arange(6000) % 41)
    data = data.assign(zip=(np.arange(6000) % 53).astype(str), lookup_0_key0=data.p)
    model = fl.glm(
        "y ~ g * h + factor(n) * ns(x, 2) + factor(zip) + lookup_0_key0", data, penalty=0.1
    )
    new = data.head(300).assign(g=lambda new: new.g.mask(new.k == 1).mask(new.k == 2, "new"))
    assert model.to_sql(table="data").count("LEFT JOIN") == 3
    assert_same(engine(model, new, table="data"), model.predict(new, unseen="nan"))


@each_engine
def test_a_cross_of_many_levels_is_exported_in_one_expression(engine):
    rows = np.arange(3000)
    data = sample(3000).assign(g=[f"it's {i % 301}" for i in rows], n=rows % 299)
    model = fl.glm("y ~ g:factor(n) + g:x", data, penalty=0.1)
    new = data.head(200).assign(g=lambda new: new.g.mask(new.k == 1).mask(new.k == 2, "new"))
    new.loc[new.k == 3, "n"] = 0
    assert_same(engine(model, new), model.predict(new, unseen="nan"))
    # A CASE of the 3,000 cells takes DuckDB minutes to plan.
    assert "list_position" in model.to_sql("duckdb")


@each_engine
def test_a_chain_of_ifelse_may_nest_in_either_branch(engine):
    term = "x"
    for i in range(20):
        branches = (term, i) if i % 4 else (i, term)
        term = f"ifelse(x {'>' if i % 4 else '<'} {i / 10 - 2:.1f}, {branches[0]}, {branches[1]})"
    assert_same(engine(fitted(term), sample()), fitted(term).predict(sample()))
