"""What formulas mean beyond R's answers, and what a mistake in one gets."""

import contextlib
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastlogit as fl
from fastlogit.design.frame import prepare_formula
from fastlogit.formula.deparse import number_text
from fastlogit.plan.schema import Plan

DATA = pd.DataFrame(
    {
        "y": [0, 1, 1] * 10,
        "x": np.linspace(1, 9, 30) ** 2,
        "k": [4, 6, 8, 4, 6] * 6,
        "g": list("abcab") * 6,
        "unit price": np.arange(30.0),
        "年齢": np.arange(30) % 7,
        "उम्र": np.arange(30) % 4,
    }
)


def names(formula, data=DATA, **options):
    return list(prepare_formula(formula, data, **options).names[1:])


def refusal(formula, data=DATA):
    """The message, and the part of the formula that its carets are under."""
    with pytest.raises(fl.FormulaError) as caught:
        prepare_formula(formula, data)
    message, line, carets = str(caught.value).split("\n")
    return message, line[carets.index("^") : len(carets)]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ C(k)", ["C(k)6", "C(k)8"]),
        ("y ~ C(g, Sum)", ["C(g, Sum)1", "C(g, Sum)2"]),
        ("y ~ C(k, Treatment(6))", ["C(k, Treatment(6))4", "C(k, Treatment(6))8"]),
        ("y ~ C(k, Treatment(2))", ["C(k, Treatment(2))4", "C(k, Treatment(2))6"]),
        (
            "y ~ C(g, Treatment(reference='c'))",
            [f'C(g, Treatment(reference = "c")){level}' for level in "ab"],
        ),
        ("y ~ C(k, levels=[8, 6, 4])", [f"C(k, levels = c(8, 6, 4)){level}" for level in (6, 4)]),
        ("y ~ Q('unit price') + np.log(x) + I(x**2)", ["`unit price`", "np.log(x)", "I(x^2)"]),
        ("y ~ poly(x, 2, raw=True)", [f"poly(x, 2, raw = True){power}" for power in (1, 2)]),
    ],
)
def test_what_statsmodels_users_type_works(formula, expected):
    assert names(formula) == expected


def test_names_may_be_in_any_script():
    assert names("y ~ 年齢:उम्र") == ["年齢:उम्र"]


def test_a_column_wins_over_a_constant_of_its_name():
    data = DATA.assign(T=DATA["x"], sum=DATA["x"].where(DATA["x"] > 5))
    frame = prepare_formula("y ~ T + I(pi*x) + C(g, sum)", data)
    assert [name for name, _ in frame.plan.inputs] == ["T", "x", "g"]
    assert frame.n_missing == 0


def test_the_dot_leaves_out_the_weights_and_the_offset():
    data = DATA[["y", "x", "k", "年齢"]]
    assert names("y ~ .", data, weights="k", offset="年齢") == ["x"]


def test_a_column_that_is_taken_away_is_never_read():
    data = DATA[["y", "x"]].assign(day=pd.Timestamp("2020-01-01"), gaps=np.nan)
    assert names("y ~ . - day - gaps", data) == ["x"]


def test_a_power_outside_i_crosses_as_in_r_and_warns_every_time():
    for _ in range(2):
        with pytest.warns(fl.DataWarning, match=r"write I\(x\^2\)"):
            assert names("y ~ x + x**2") == ["x"]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (100000, "1e+05"),
        (123000, "123000"),
        (0.0001, "1e-04"),
        (0.00012, "0.00012"),
        (0.1 + 0.2, "0.3"),
        (1 / 3, "0.333333333333333"),
        (-2.5e-12, "-2.5e-12"),
    ],
)
def test_numbers_are_written_as_r_writes_them(value, text):
    assert number_text(float(value)) == text


@pytest.mark.parametrize(
    ("formula", "place", "advice"),
    [
        ("y ~ x + Unit_price", "Unit_price", "Did you mean 'unit price'?"),
        ("y ~ . - xx", "xx", "no column 'xx'"),
        ("y ~ unit price", "price", "backticks"),
        ("y ~ lgo(x)", "lgo(x)", "Did you mean 'log'?"),
        ("y ~ __import__('os')", "__import__('os')", "no function"),
        ("y ~ poly(x, dgree = 2)", "dgree", "Did you mean 'degree'?"),
        ("y ~ sqrt(x, 2)", "2", "too many"),
        ("y ~ pmin(x, 2, na.rm = TRUE)", "TRUE", "no argument 'na.rm'"),
        ("y ~ ns(x, df = 3, df = 4)", "df", "twice"),
        ("y ~ ns(x, df = 5, knots = 20)", "5", "make df = 2"),
        ("y ~ ns(x, knots = 500)", "500", "between the boundaries"),
        ("y ~ bs(x, df = 2)", "2", "from 3"),
        ("y ~ poly(x, 2.5)", "2.5", "whole number"),
        ("y ~ poly(x, k)", "k", "one column"),
        ("y ~ log(poly(x, 2))", "poly(x, 2)", "several columns"),
        ("y ~ log(factor(k))", "factor(k)", "a factor"),
        ("y ~ cut(x)", "cut(x)", "'breaks'"),
        ("y ~ cut(x, c(0, 5, 5, 99))", "c(0, 5, 5, 99)", "differ"),
        ("y ~ factor(g, labels = c('p', 'q'))", "c('p', 'q')", "3 levels, but 2 labels"),
        ("y ~ relevel(g, ref = 'B')", "'B'", "Did you mean 'b'?"),
        ("y ~ relevel(factor(k), ref = 6)", "6", 'in quotes: "6"'),
        ("y ~ C(g, summ)", "summ", "Did you mean 'sum'?"),
        ("y ~ C(g, contr.sum(3))", "contr.sum(3)", "alone"),
        ("y ~ I(x == 'a')", "'a'", "holds numbers"),
        ("y ~ I(k == c(4, 6))", "c(4, 6)", "%in%"),
        ("y ~ I(1 < x < 3)", "<", "do not chain"),
        ("y ~ I(x > 1 and k > 4)", "and", "'&'"),
        ("y ~ I(g = 'a')", "g", "no argument"),
        ("y ~ ifelse(x > 5, x, NA)", "NA", "subset="),
        ("y ~ x/100", "100", "I(x/100)"),
        ("y ~ x^0.5", "0.5", "I(x^0.5)"),
        ("y ~ x:1", "1", "each side"),
        ("y ~ x + (1 | g)", "(1 | g)", "fl.mixed"),
        ("y ~ 'unit price'", "'unit price'", "backticks"),
        ("y ~ x + y", "y", "also be a predictor"),
        ("y ~ g*offset(x)", "offset(x)", "interaction"),
        ("y ~ g - offset(x)", "offset(x)", "offset(-x)"),
        ("y ~ 0", "0", "no coefficient"),
        ("y ~ log(x", "(", "never closed"),
        ("y ~ x)", ")", "closes nothing"),
        ("y ~ `x", "`", "never closed"),
        ("y ~ x, k", ",", "'+'"),
        ("y ~ x ~ k", "~", "only one"),
        ("y ~ x − 1", "−", "MINUS SIGN"),
        ("y ~ df$x", "$", "name alone"),
        ("y ~ x +", "", "ends"),
        ("~ x", "~", "response is missing"),
        ("y = x", "y = x", "needs '~'"),
        ("cbind(y) ~ x", "cbind(y)", "two columns"),
    ],
)
def test_a_mistake_gets_carets_and_advice(formula, place, advice):
    message, marked = refusal(formula)
    assert marked == place
    assert advice in message


def test_carets_allow_for_wide_characters():
    with pytest.raises(fl.FormulaError) as caught:
        prepare_formula("y ~ 年齢 + z", DATA)
    assert str(caught.value).endswith("  y ~ 年齢 + z\n" + " " * 13 + "^")


def test_a_name_with_signs_in_it_gets_its_backticks_offered():
    message, _ = refusal("y ~ pre-tax", DATA.assign(**{"pre-tax": 1.0}))
    assert "`pre-tax`" in message


WIDE = {"y": [0, 1], **{f"x{j}": [0.0, 1.0] for j in range(400)}}


@pytest.mark.parametrize(
    ("formula", "limit"),
    [
        ("y ~ " + "x1 + " * 50_000 + "x1", "200,000"),
        ("y ~ " + "(" * 5000 + "x1" + ")" * 5000, "100 levels"),
        ("y ~ " + "-" * 5000 + "x1", "100 levels"),
        ("y ~ I(" + "x1^" * 5000 + "2)", "100 levels"),
        ("y ~ " + "abs(" * 90 + "x1" + ")" * 90, "32 nested"),
        ("y ~ I(" + "x1/" * 5000 + "2)", "32 nested"),
        ("y ~ I(x1" + " %% x2" * 30 + ")", "limit is"),
        ("y ~ .^3", "50,000"),
        ("y ~ .^1e300", "50,000"),
        ("y ~ " + "*".join(f"x{j}" for j in range(40)), "50,000"),
        ("y ~ " + ":".join(f"x{j}" for j in range(40)), "32 variables"),
        ("y ~ cut(x1, 1:1e9)", "10,000"),
        ("y ~ I(x1 %in% c(" + "1:9999, " * 20_000 + "0))", "5,000,000"),
        ("y ~ ns(x1, 1e9)", "201"),
        ("y ~ poly(x1, 1e9)", "25"),
    ],
    ids=lambda value: value[:20],
)
def test_a_formula_past_a_limit_is_refused_with_the_limit(formula, limit):
    with pytest.raises(fl.FormulaError, match=limit):
        prepare_formula(formula, WIDE)


def test_long_and_deep_formulas_within_the_limits_work():
    total = " + ".join(f"x{j}" for j in range(400))
    assert len(names(f"y ~ {total} + I({total})", WIDE)) == 401
    assert len(names("y ~ " + "abs(" * 32 + "x1" + ")" * 32, WIDE)) == 1


def test_too_many_coefficients_are_refused_before_they_are_named():
    data = {"y": np.arange(2000) % 2, "a": np.arange(2000), "b": np.arange(2000)}
    with pytest.raises(fl.DataError, match=r"4,000,001 coefficients.*limit is 2,000,000"):
        prepare_formula("y ~ factor(a):factor(b)", data)
    with pytest.raises(fl.DataError, match="limit for sum contrasts is 1,000"):
        prepare_formula("y ~ C(a, sum)", data)
    with pytest.raises(fl.DataError, match="200,000,000 characters"):
        prepare_formula(f"y ~ factor(a):{'z' * 150_000}", data | {"z" * 150_000: data["a"]})
    with pytest.raises(fl.DataError, match="5,000,000 numbers"):
        prepare_formula("y ~ " + "+".join(f"C(a %% {n}, sum)" for n in range(990, 999)), data)


def test_a_design_larger_than_memory_is_refused(monkeypatch):
    monkeypatch.setattr("os.sysconf", lambda name: 4096, raising=False)
    rows = np.arange(200_000)
    data = {"y": rows % 2, "x": rows / 7, "g": rows % 100}
    assert len(names("y ~ x + factor(g)", data)) == 100
    with pytest.raises(fl.DataError, match=r"needs 0.1 GiB.*largest is ns\(x, 80\)"):
        prepare_formula("y ~ ns(x, 80) + x:factor(g)", data)


def test_a_degree_that_loses_accuracy_is_refused():
    data = {"y": np.arange(2000) % 2, "x": np.exp(np.linspace(0, 4, 2000) ** 2 / 2)}
    assert len(names("y ~ poly(x, 8)", data)) == 8
    with pytest.raises(fl.DataError, match="accurately on these values beyond degree"):
        prepare_formula("y ~ poly(x, 20)", data)
    with pytest.raises(fl.DataError, match="more than 3 different values, and there are 3"):
        prepare_formula("y ~ poly(k, 3)", DATA)


@pytest.mark.parametrize("term", ["ns(abs(huge))", "scale(huge)", "cut(huge, 3)", "ns(tiny)"])
def test_values_at_the_edge_of_floats_are_refused_without_a_warning(term):
    data = DATA.assign(huge=DATA["x"] * 2e306, tiny=DATA["x"] * 1e-312)
    with pytest.raises(fl.DataError, match="overflows"):
        prepare_formula(f"y ~ {term}", data)


PIECES = [
    *"xkg.012+-*/:^(),=!<&|`'\\ ",
    *["I(", "log(", "factor(", "cut(", "ns(", "bs(", "poly(", "C(", "c(", "scale(", "offset("],
    *["%in%", "%%", "'a'", "Inf", "NULL", "TRUE", "1e999", "\ud800", "\0"],
]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10), st.integers(0, 2))
def test_any_text_is_refused_or_reads_back_from_its_deparse(pieces, brackets):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fl.DataWarning)
        first = None
        with contextlib.suppress(fl.FormulaError, fl.DataError):
            first = prepare_formula("y ~ " + "".join(pieces) + ")" * brackets, DATA)
        assert first is None or prepare_formula(first.formula, DATA).plan == first.plan


def test_a_repeated_fit_shares_its_plan_only_while_the_data_agrees():
    def plan(g, formula="y ~ g"):
        return prepare_formula(formula, {"y": [0, 1, 0, 1], "g": g}).plan

    assert plan(list("abab")) is plan(list("bbaa"))
    assert plan(list("acac")).names[1] == "gc"
    assert plan(pd.Categorical(list("abab"), ["b", "a"])).names[1] == "ga"
    assert plan(pd.Categorical(list("abab"), ["b", "a"], ordered=True)).names[1] == "ga"
    assert plan([0, 1, 1, 0]).names[1] == "g"
    assert plan([False, True, True, False]).names[1] == "gTRUE"
    assert plan([1, 2, 3, 4], "y ~ scale(g)") != plan([1, 2, 3, 5], "y ~ scale(g)")


def test_a_plan_describes_its_terms_and_survives_pickling():
    plan = prepare_formula("y ~ g*log(x)", DATA).plan
    assert [(term.name, plan.names[term.columns]) for term in plan.terms] == [
        ("g", ("gb", "gc")),
        ("log(x)", ("log(x)",)),
        ("g:log(x)", ("gb:log(x)", "gc:log(x)")),
    ]
    assert plan.inputs == (("g", "text"), ("x", "number"))
    assert pickle.loads(pickle.dumps(plan)) == plan
    assert Plan.for_matrix(["a", "b"], False).names == ("a", "b")
    with pytest.raises(AttributeError):
        plan.data = {}
