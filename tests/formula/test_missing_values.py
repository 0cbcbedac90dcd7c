"""Missing values and rare levels are handled in the plan, so every way of scoring agrees."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastlogit as fl
from engines import ENGINES, SQL_ENGINES


def rows(seed, n=1500):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.lognormal(size=n), "z": rng.normal(size=n), "w": rng.normal(size=n)}
    )
    data["g"] = rng.choice(["a", "b", "NA"], n, p=[0.3, 0.5, 0.2])
    data["k"] = rng.choice([1.0, 2.0, 5.0], n)
    data["many"] = [f"m{k}" for k in np.minimum(rng.zipf(1.3, n), 60)]
    data["y"] = (rng.logistic(size=n) < np.log(data.x) + data.z + (data.g == "a")) * 1
    for name in ("x", "z", "g", "k"):
        data[name] = data[name].mask(rng.random(n) < 0.15)
    data["twin"] = rng.normal(size=n) + 0 * data.x
    data["code"] = data.x.mask(rng.random(n) < 0.1, -1.0)
    return data


TRAIN, NEW = rows(0), rows(1, 300)
NEW.loc[:9, "w"] = np.nan
NEW.loc[5:14, "many"] = ["new", None] * 5
NEW.loc[20:29, "twin"] = np.nan
NEW.loc[30:33, "code"] = -2.0
MODELS = [
    ("g + lump(many, 30)", "keep"),
    ("is.na(x) + impute(log(x)) + addNA(g)*coalesce(z, 0) + addNA(factor(k))", "drop"),
    (
        "ifelse(is.na(x), mean(x, na.rm = TRUE), x) + coalesce(g, 'none') + impute(many == 'm1')",
        "drop",
    ),
    ("sqrt(coalesce(x, z^2)) + addNA(cut(w, 3)):addNA(g)", "drop"),
    ("addNA(lump(many, min_count = 30)) + lump(many, 90):impute(z)", "drop"),
    ("ns(x, 3) + twin + z*g + w + factor(k) + lump(many, 30)", "keep"),
    ("log(x) + cut(z, 3) + I(g == 'a') + I(k > 1):poly(w, 2)", "keep"),
    ("bins(code, special = c(-1, -2)) + bins(g) + bins(many) + factor(bins(z)) + bins(w)", "drop"),
]
each_model = pytest.mark.parametrize("terms, missing", MODELS)


def same(model, expected):
    assert model.nobs == expected.nobs
    assert_allclose(model.coef, expected.coef, rtol=1e-7)


def test_the_functions_give_the_fit_of_columns_that_were_mended_beforehand():
    mended = TRAIN.assign(
        gap=TRAIN.x.isna(), x=TRAIN.x.fillna(TRAIN.x.median()), z=TRAIN.z.fillna(0)
    )
    mended["g"] = pd.Categorical(TRAIN.g.fillna("none"), ["a", "b", "NA", "none"])
    model = fl.glm("y ~ is.na(x) + impute(x) + coalesce(z, 0) + addNA(g)", TRAIN)
    same(model, fl.glm("y ~ gap + x + z + g", mended))
    assert model.names[-2:] == ("addNA(g)NA", "addNA(g)<NA>")
    kept = fl.glm("y ~ x + g", TRAIN, missing="keep")
    same(kept, fl.glm("y ~ x + g + gap", mended))
    assert kept.names[-1] == "is.na(x)TRUE"
    assert (
        f"x is missing in {mended.gap.sum()} rows, and there gets the median"
        in kept.plan.remarks[0]
    )


def test_a_row_is_left_out_only_if_no_argument_of_coalesce_has_a_value():
    either = TRAIN.assign(v=TRAIN.x.fillna(TRAIN.z))
    model = fl.glm("y ~ scale(coalesce(x, z))", TRAIN)
    same(model, fl.glm("y ~ scale(v)", either))
    assert model.predict(TRAIN).isna().tolist() == either.v.isna().tolist()
    with pytest.raises(fl.DataError, match=r"coalesce\(x, z\).* is missing in row"):
        fl.glm("y ~ coalesce(x, z)", TRAIN, missing="raise")


def test_the_median_is_of_the_rows_that_are_used():
    used = TRAIN.w > 0
    same(fl.glm("y ~ impute(x)", TRAIN, subset=used), fl.glm("y ~ impute(x)", TRAIN[used]))


def test_a_column_that_was_never_missing_gets_its_median_or_commonest_level():
    complete = TRAIN.dropna()
    model = fl.glm("y ~ log(x) + g", complete, missing="keep")
    same(model, fl.glm("y ~ log(x) + g", complete))
    found = model.predict({"x": [None, complete.x.median()], "g": [None, "b"]})
    assert found[0] == found[1]


def test_columns_that_are_missing_together_share_an_indicator_in_either_order():
    first, second = (
        fl.glm(f"y ~ {terms}", TRAIN, missing="keep") for terms in ("x + twin", "twin + x")
    )
    assert np.isfinite(first.coef).all() and len(first.names) == 4
    assert_allclose(first.predict(NEW), second.predict(NEW))


def test_lump_pools_rare_levels_and_new_ones():
    counts = TRAIN.many.value_counts()
    pooled = TRAIN.many.where(TRAIN.many.map(counts) >= 30, "z")
    model = fl.glm("y ~ lump(many, min_count = 30)", TRAIN)
    same(model, fl.glm("y ~ pooled", TRAIN.assign(pooled=pooled)))
    new, rare = model.predict({"many": ["new", counts.index[-1]]})
    assert new == rare


def test_an_infinity_is_not_missing():
    model = fl.glm("y ~ x", TRAIN, missing="keep")
    with pytest.raises(fl.DataError, match="'x' is inf"):
        model.predict({"x": [np.inf]})


@each_model
def test_every_way_of_scoring_agrees(terms, missing, tmp_path):
    model = fl.glm(f"y ~ {terms}", TRAIN, missing=missing)
    expected = model.predict(NEW).to_numpy()
    assert np.isfinite(expected).mean() > (0.9 if missing == "drop" else 0.999)
    model.save(tmp_path / "model.json")
    loaded = fl.load(tmp_path / "model.json")
    NEW.to_parquet(tmp_path / "new.parquet")
    records = NEW.astype(object).where(NEW.notna(), None).to_dict("records")
    assert_allclose(loaded.scorer().score(records), expected, rtol=0)
    assert_allclose([loaded.scorer().score(record) for record in records], expected, rtol=0)
    assert_allclose(loaded.predict(tmp_path / "new.parquet"), expected, rtol=0)
    assert loaded.leverage(data=TRAIN).sum() == pytest.approx(model.coef.count())


@each_model
@pytest.mark.parametrize("engine", ENGINES)
def test_every_export_agrees(terms, missing, engine):
    model = fl.glm(f"y ~ {terms}", TRAIN, missing=missing)
    for options in [{}, {"table": "data"}][: 1 + (engine in SQL_ENGINES)]:
        assert_allclose(engine(model, NEW, **options), model.predict(NEW), rtol=1e-9)


@each_model
def test_the_order_of_rows_counts_and_batches_do_not_matter(terms, missing, tmp_path):
    data = TRAIN.assign(n=np.resize([1, 2, 0, 3], len(TRAIN)))
    repeated = data.loc[data.index.repeat(data.n)].sort_values(["x", "g"])
    repeated.to_parquet(tmp_path / "rows.parquet", index=False, row_group_size=400)
    expected = fl.glm(f"y ~ {terms}", data, weights="n", missing=missing).predict(NEW)
    for source, options in ((repeated, {}), (tmp_path / "rows.parquet", {"memory": 0})):
        model = fl.glm(f"y ~ {terms}", source, missing=missing, **options)
        assert_allclose(model.predict(NEW), expected, atol=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("unseen", ["nan", "reference", "zero"])
def test_exports_score_new_levels_and_cells_as_predict_does(engine, unseen):
    model = fl.glm("y ~ many*factor(k) + I(z > 0):many:g:poly(w, 2)", TRAIN, penalty=0.01)
    expected = model.predict(NEW, unseen=unseen)
    for options in [{}, {"table": "data"}][: 1 + (engine in SQL_ENGINES)]:
        assert_allclose(engine(model, NEW, unseen=unseen, **options), expected, rtol=1e-9)


def test_under_a_penalty_a_new_level_can_have_no_effect():
    model = fl.glm("y ~ w + many", TRAIN, penalty=0.01)
    found = model.predict({"w": [2.0], "many": ["new"]}, type="link", unseen="zero")
    assert found[0] == pytest.approx(model.coef.iloc[0] + 2 * model.coef["w"])
    with pytest.raises(fl.UnsupportedError, match="lump"):
        fl.glm("y ~ g", TRAIN).predict(NEW, unseen="zero")


@pytest.mark.parametrize(
    "term",
    ["interaction(addNA(g), k)", "I(addNA(g) == 'a')", "bins(impute(x))", "coalesce(x, 'a')"],
)
def test_a_combination_with_no_meaning_is_refused(term):
    with pytest.raises(fl.FormulaError):
        fl.glm(f"y ~ {term}", TRAIN)
