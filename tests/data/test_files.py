import gc
import gzip
import tempfile

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl
from fastlogit.data.files.delimited import CsvFile
from fastlogit.data.sources import open_source
from fastlogit.data.table import as_table

FORMULA = "y ~ x + n + g + flag"


def sample(rows=120):
    rng = np.random.default_rng(4)
    x = rng.normal(size=rows).round(3)
    return pd.DataFrame(
        {
            "g": rng.choice(["#1", "'tis", 'café, "noir"', "None"], rows),
            "x": x,
            "n": rng.integers(0, 50, rows),
            "flag": rng.choice(["TRUE", "FALSE"], rows),
            "y": np.where(rng.random(rows) < 1 / (1 + np.exp(-x)), "Yes", "No"),
        }
    )


def text(**options):
    return sample().to_csv(**{"index": False, "lineterminator": "\n", **options})


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def assert_same_fit(data, table, formula=FORMULA):
    model, expected = fl.glm(formula, data), fl.glm(formula, table)
    pd.testing.assert_series_equal(model.coef, expected.coef, rtol=1e-12)
    assert (model.nobs, model.event) == (expected.nobs, expected.event)


def cells(data, *names, **kinds):
    table = open_source(data).select(names, kinds).in_memory()
    return [table.to_numpy(name).tolist() for name in names]


def clean():
    return sample().assign(flag=sample().flag == "TRUE")


SAME = {
    "plain": text(),
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "mixed line ends": text().replace("\n", "\r\n", 9),
    "byte-order mark": "\ufeff" + text(quoting=1),
    "blank lines": "\n\n" + text().replace("\n", "\n\n"),
    "lines of spaces": text().replace("\n", "\n  \n"),
    "spaces after separators": text(sep=";").replace(";", "; "),
    "no last line end": text().rstrip(),
    "separator at each end": text().replace("\n", ",\n"),
    "spaces before quotes": text(sep=";", quoting=2).replace(";", "; "),
    "a comma in a name": sample().assign(**{"cost, net": 1}).to_csv(sep=";", index=False),
    "a semicolon in a name": sample().assign(**{"cost; net": 1}).to_csv(index=False),
    "inches": sample().assign(size="SIZE").to_csv(index=False).replace("SIZE", '5" pipe'),
    "a separator after the header alone": text().replace("\n", ",\n", 1),
    "a separator after the rows alone": text().replace("\n", ",\n").replace(",\n", "\n", 1),
    "spaces under a plain header": text(sep=";").replace(";", "; ").replace("; ", ";", 4),
    "row names": text(index=True),
    "spaces round names": text().replace("g,x,n", "g, x , n", 1),
    "a name on two lines": sample()
    .assign(**{"two\nlines": 1})
    .to_csv(index=False, lineterminator="\r\n"),
}


@pytest.mark.parametrize("form", SAME)
def test_an_ordinary_file_gives_the_same_fit(save, form):
    assert_same_fit(save(SAME[form]), clean())


SETTLED = {
    "decimal commas": (text(sep=";", decimal=","), "decimal=','", {"decimal": ","}),
    "a title": ("Loans of 2020\n\n" + text(), "skip=2", {"skip": 2}),
    "a padded title": ('"Loans, 5"" wide",,,,\n,,,,\n' + text(), "skip=2", {"skip": 2}),
    "Excel's sep line": ("sep=;\n" + text(sep=";"), "skip=1", {"skip": 1}),
    "cp1252": (text().encode("cp1252"), "encoding='cp1252'", {"encoding": "cp1252"}),
    "utf-16": (text(sep="\t").encode("utf-16"), "utf-16", {"encoding": "utf-16"}),
    "spaces": (text(sep=" "), "sep=' '", {"sep": " "}),
    "aligned": (text(sep="|").replace("|", "   "), "sep='whitespace'", {"sep": "whitespace"}),
    "single quotes": (text(quotechar="'", quoting=1), 'quote="\'"', {"quote": "'"}),
    "totals": (text() + "\n\nTotal lent: 123\n", "rows=120", {"rows": 120}),
}


@pytest.mark.parametrize("form", SETTLED)
def test_a_message_names_the_option_that_settles_a_file(save, form):
    content, advice, options = SETTLED[form]
    with pytest.raises(fl.Error, match=advice):
        as_table(save(content)).column("x")
    assert_same_fit(fl.csv(save(content), **options), clean())


def test_a_file_without_a_header_has_numbered_columns(save):
    path = save(text(header=False))
    with pytest.raises(fl.Error, match="header=False"):
        as_table(path).column("x")
    numbered = clean().set_axis(["V1", "V2", "V3", "V4", "V5"], axis=1)
    assert_same_fit(fl.csv(path, header=False), numbered, "V5 ~ .")
    assert as_table(fl.csv(save("1,5;2,5\n"), header=False)).names == ["V1", "V2"]


def test_a_few_values_with_decimal_commas_are_not_taken_for_levels(save):
    path = save(sample().assign(n=sample().n % 3 + 0.5).to_csv(sep=";", decimal=",", index=False))
    with pytest.raises(fl.DataError, match="decimal commas"):
        fl.glm("y ~ n", path)
    assert fl.glm("y ~ n", fl.csv(path, decimal=".")).names == ("(Intercept)", "n1,5", "n2,5")


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("n", "2.6"),
        ("n", "3+"),
        ("n", "1_0"),
        ("flag", "maybe"),
        ("flag", "1"),
        ("n", "NA"),
        ("g", "NA"),
    ],
)
def test_a_late_cell_counts_as_it_does_in_pandas(save, column, cell):
    data = sample(5000).assign(n=lambda table: table.n % 3).astype(str)
    data.loc[4980:, column] = cell
    path = save(data.to_csv(index=False))
    missing = {"keep_default_na": False, "na_values": ["NA"]}
    assert_same_fit(path, pd.read_csv(path, low_memory=False, **missing))


def test_numbers_are_the_nearest_floats(save):
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-8, 12, 3000)
    texts = [f"{x:.{j % 18}{'fe'[j % 7 == 0]}}" for j, x in enumerate(values)]
    texts += ["+1", ".5", "5.", " 2 ", "-0", "1E300", "5e-324", "9007199254740993", "0" * 40 + ".1"]
    for mark in ".,":
        path = save("\n".join(["x", *texts]).replace(".", mark))
        assert cells(fl.csv(path, ";", mark), "x") == [list(map(float, texts))]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_file_is_read_as_a_short_one_is(save, threads):
    data = sample(60_000).assign(note=lambda table: table.g + "\n1,2,3,TRUE,No,\n")
    # Only a cell far beyond the first block shows that this column is text.
    data["n"] = [*data.n[:-1].astype(str), "3+"]
    path, names = save(data.to_csv(index=False)), ["note", "x", "n"]
    table = open_source(path, threads=threads).select(names).in_memory()
    assert {name: table.to_numpy(name).tolist() for name in names} == data[names].to_dict("list")
    with pytest.raises(fl.DataError, match=r"'3\+' in row 59999"):
        cells(path, "n", n="number")


def test_the_rough_count_allows_for_gzip_and_blank_lines(save):
    content = gzip.compress(b"x,y\n" + b"1,2\n\n" * 10_000)
    rows, _ = open_source(save(content, "a.csv.gz")).select(["x"]).rough_shape()
    assert rows == pytest.approx(10_000, 0.01)


def test_stray_text_among_numbers_is_named(save):
    data = sample(5000).astype(str)
    data.loc[4990, "x"] = "oops"
    with pytest.raises(fl.DataError, match="oops"):
        fl.glm(FORMULA, save(data.to_csv(index=False)))


def test_na_replaces_the_markers_of_missing_values(save):
    path = save("g,x\nNA,-99\n?,1\n,?\n")
    g, x = cells(fl.csv(path, na=["?", -99]), "g", "x")
    assert g == ["NA", None, None]
    np.testing.assert_array_equal(x, [np.nan, 1, np.nan])


def test_gzip_and_parquet_give_the_same_fit(save, tmp_path):
    assert_same_fit(save(gzip.compress(text().encode()), "data.csv.gz"), clean())
    data = (
        clean()
        .astype({"y": pd.CategoricalDtype(["Yes", "No"])})
        .iloc[::-1]
        .sample(frac=1, random_state=1)
    )
    data.to_parquet(tmp_path / "data.parquet")
    assert_same_fit(tmp_path / "data.parquet", data, "y ~ .")


def test_a_name_with_brackets_or_quotes_is_not_a_pattern(save):
    save("y,x\n0,1\n", "it's 1.csv")
    assert_same_fit(save(text(), "it's [1].csv"), clean())


def test_names_that_differ_in_case_stay_apart_and_repeated_ones_are_refused(save):
    table = as_table(save("a,A,b,b\n1,x,2,3\n"))
    assert (table.kind("a"), table.kind("A")) == ("number", "text")
    with pytest.raises(fl.DataError, match="2 columns named 'b'"):
        table.column("b")


def test_codes_keep_their_zeros_when_the_model_knows_them_as_text(save):
    data = clean().assign(g=np.resize(["007", "7", "A1"], 120))
    model = fl.glm("y ~ g", data)
    codes = save("g,other\n007,1\n7,1\n")
    np.testing.assert_array_equal(model.predict(codes), model.predict({"g": ["007", "7"]}))


@pytest.mark.parametrize("memory", [None, 0])
def test_a_late_code_with_a_leading_zero_makes_its_column_text(save, memory):
    data = sample(3000).assign(g=[*np.resize(["7", "12"], 2900), *["007"] * 100])
    path = save(data.to_csv(index=False))
    assert fl.glm("y ~ g", path, memory=memory).names == ("(Intercept)", "g12", "g7")
    assert fl.glm("y ~ g", fl.csv(path, numbers="g"), memory=memory).names[1:] == ("g",)


@pytest.mark.parametrize(
    ("decimal", "texts"),
    [
        (".", ["5.25%", "$1,200.5", " (3) ", "007", "NA"]),
        (",", ["5,25 %", "1.200,5 €", "−3", "7", ""]),
    ],
)
def test_numbers_drops_signs_and_the_marks_between_thousands(save, decimal, texts):
    path = save("x;z\n" + "".join(f"{cell};a\n" for cell in texts))
    (found,) = cells(fl.csv(path, decimal=decimal, numbers="x"), "x")
    np.testing.assert_array_equal(found, [5.25, 1200.5, -3, 7, np.nan])
    with pytest.raises(fl.DataError, match="'1,5' in row 0"):
        cells(fl.csv(save("x;z\n1,5;a\n"), numbers="x"), "x")


def test_ids_too_long_for_a_float_can_be_read_as_text(save):
    ids, events = [2**53] * 4 + [2**53 + 1] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
    path = save("id,y\n" + "".join(f"{id},{y}\n" for id, y in zip(ids, events, strict=True)))
    with pytest.raises(fl.DataError, match=r"cannot be told apart.* text"):
        fl.glm("y ~ factor(id)", path)
    model = fl.glm("y ~ factor(id)", fl.csv(path, text="id"))
    np.testing.assert_allclose(model.predict(path), [0.25] * 4 + [0.75] * 4)
    assert "2 clusters" in str(
        fl.glm("y ~ 1", fl.csv(path, text="id")).robust(cluster="id").summary()
    )
    with pytest.raises(fl.DataError, match="no column 'ID'"):
        fl.glm("y ~ 1", fl.csv(path, text="ID"))
    with pytest.raises(fl.DataError, match="both name 'id'"):
        fl.csv(path, numbers="id", text="id")


def test_a_column_of_cells_in_single_quotes_is_no_factor(save):
    path = save("".join(f"'{i % 3}','{'ny'[i % 2]}'\n" for i in range(12)))
    with pytest.raises(fl.DataError, match="single quotes"):
        fl.glm("V2 ~ V1", fl.csv(path, header=False))
    assert fl.glm("V2 ~ V1", fl.csv(path, header=False, quote="'")).names[1:] == ("V1",)


@pytest.mark.parametrize("spelling", ["{}.5%", "${}.50"])
def test_a_few_numbers_with_signs_are_not_taken_for_levels(save, spelling):
    path = save("x,y\n" + "".join(f"{spelling.format(i % 3)},{i % 2}\n" for i in range(12)))
    with pytest.raises(fl.DataError, match="numbers='x'"):
        fl.glm("y ~ x", path)
    assert fl.glm("y ~ x", fl.csv(path, numbers="x")).names[1:] == ("x",)
    assert len(fl.glm("y ~ x", fl.csv(path, decimal=".")).names) == 3


@pytest.mark.parametrize("cell", ["(2.5)", "2.5-", "−2.5", "-$2.5"])
def test_a_negative_number_in_new_rows_is_not_taken_for_a_missing_value(save, cell):
    model, path = fl.glm("y ~ x", {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1]}), save(f"x\n1\n{cell}\n")
    with pytest.raises(fl.DataError, match="numbers='x'"):
        model.predict(path)
    assert as_table(fl.csv(path, numbers="x")).to_numpy("x").tolist() == [1, -2.5]
    assert len(model.predict(fl.csv(path, numbers="x"))) == 2


def test_a_row_of_totals_does_not_turn_numbers_into_levels(save):
    path = save("x,y\n" + "".join(f"{i % 3},{i % 2}\n" for i in range(12)) + "Total,\n")
    with pytest.raises(fl.DataError, match=r"'Total'.*rows="):
        fl.glm("y ~ x", path)
    assert fl.glm("y ~ x", fl.csv(path, rows=12)).names[1:] == ("x",)


@pytest.mark.parametrize("label", ["Total", '"GRAND TOTAL"'])
def test_a_row_of_totals_is_not_fitted_when_its_label_is_in_an_unused_column(save, label):
    table = "group,dose,dead,alive\r\na,0,1,3\r\nb,1,3,1\r\n"
    formula, path = "cbind(dead, alive) ~ dose", save(f"{table}{label},1,4,4\r\n")
    with pytest.raises(fl.DataError, match=r"rows=2\).*rows=3\)"):
        fl.glm(formula, path)
    with pytest.raises(fl.DataError, match="rows=2"):
        fl.glm(formula, path, memory=0)
    model = fl.glm(formula, fl.csv(path, rows=2))
    assert model.coef["dose"] == pytest.approx(np.log(9))
    assert len(model.predict(path)) == fl.glm(formula, fl.csv(path, rows=3)).nobs == 3
    assert fl.glm(formula, save(f"{table}{label},,4,4\r\n")).nobs == 2
    assert fl.glm(formula, save(table + f"{label},1,4,4\r\n" * 2)).nobs == 4


def test_aligned_columns_are_not_split_at_each_space(save):
    path = save("".join(f"{i % 3:4d}{i % 2:4d} \n" for i in range(12)))
    with pytest.raises(fl.DataError, match=r"aligned.*sep='whitespace'"):
        fl.glm("V2 ~ V1", fl.csv(path, header=False, sep=" "))
    assert fl.glm("V2 ~ V1", fl.csv(path, header=False, sep="whitespace")).nobs == 12


def test_a_file_of_one_column_keeps_its_missing_rows(save):
    np.testing.assert_array_equal(cells(save("x\n1\n\n2\n\n"), "x"), [[1, np.nan, 2, np.nan]])


def test_a_level_that_the_model_knows_is_not_missing(save):
    data = clean().assign(g=np.resize(["NA", "EU", "EU"], 120), h=np.resize(list("abcd"), 120))
    model, path = fl.glm("y ~ g + h", data), save("g,h\nNA,a\nEU,NA\n")
    expected = model.predict({"g": ["NA", "EU"], "h": ["a", None]})
    np.testing.assert_array_equal(model.predict(path), expected)
    assert np.isnan(model.predict(fl.csv(path, na="NA"))).all()


@pytest.mark.parametrize(
    "fit",
    [fl.glm, fl.elastic_net, lambda *given, **more: fl.cross_validate(*given, folds=3, **more)],
)
def test_a_fit_reads_only_its_columns_and_in_one_pass(save, monkeypatch, fit):
    passes, read = [], CsvFile.cells
    monkeypatch.setattr(CsvFile, "cells", lambda *given: passes.append(given[1]) or read(*given))
    fit("y ~ x + g", save(text()), weights="n", weight_type="frequency")
    assert list(map(sorted, passes)) == [[0, 1, 2, 4]]


def test_text_where_the_model_needs_a_number_is_named_with_its_row(save):
    with pytest.raises(fl.DataError, match=r"'x'.*'\?' in row 3000.*na='\?'"):
        cells(save("x,z\n" + "1,a\n" * 3000 + "?,a\n"), "x", x="number")


@pytest.mark.parametrize(("cell", "remedy"), [("1,5", "decimal=','"), ("1,234.5", "thousands")])
def test_a_number_with_commas_gets_the_remedy_that_suits_it(save, cell, remedy):
    with pytest.raises(fl.DataError, match=remedy):
        cells(save(f"x;z\n{cell};a\n"), "x", x="number")


LONG = "y,x,z\n" + "1,2,3\n0,1,3\n0,2,3\n1,1,3\n" * 2000
BROKEN = {
    "long row": (LONG + "1,2,3,4\n1,2,3\n", "data.csv", "line 8002.*more cells.*'1,2,3,4'"),
    "short row": (LONG + "1,2\n1,2,3\n", "data.csv", "line 8002.*fewer cells"),
    "open quote": (LONG + '1,2,"3\n1,2,3\n', "data.csv", "line 8002.*quote"),
    "two stray quotes": (LONG + '1,2,"3\n1,2,"3\n', "data.csv", "line 8002.*quote"),
    "open quote in the header": ('y,x,"z\n' + LONG[6:], "data.csv", "line 1 .*quote"),
    "cut row": ("\n" + LONG.replace("\n", "\r") + "1,2", "data.csv", "line 8003.*fewer cells"),
    "late encoding": ((LONG + "1,é,3\n").encode("cp1252"), "data.csv", "encoding"),
    "empty": ("\n", "data.csv", "is empty"),
    "cut gzip": (gzip.compress(sample(9000).to_csv().encode())[:-2000], "data.csv.gz", "gzip"),
    "false parquet": (LONG, "data.parquet", "cannot be read as Parquet"),
    "zip": ("PK", "data.csv.zip", "Unpack"),
    "spreadsheet": ("PK", "data.xlsx", "spreadsheet"),
}


@pytest.mark.parametrize("form", BROKEN)
def test_a_broken_file_is_refused_with_its_cause(save, form):
    content, name, cause = BROKEN[form]
    with pytest.raises(fl.DataError, match=cause):
        fl.glm("y ~ x", save(content, name))


@pytest.mark.parametrize(
    "options",
    [{"sep": ";;"}, {"decimal": ";"}, {"encoding": "klingon"}, {"header": 0}, {"skip": -1}],
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(fl.DataError, match=f"{next(iter(options))} must be"):
        fl.csv("data.csv", **options)


def test_an_absent_file_is_not_found(tmp_path):
    for name in ("absent.csv", "absent.parquet"):
        with pytest.raises(FileNotFoundError):
            as_table(tmp_path / name)


def test_a_temporary_copy_goes_with_its_reader(save, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    reader = as_table(fl.csv(save(text().encode("cp1252")), encoding="cp1252"))
    assert len(list(scratch.iterdir())) == 1
    del reader
    gc.collect()
    assert not list(scratch.iterdir())
