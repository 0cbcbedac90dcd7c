"""The model file round-trips to the bit, and a bad one says how it is bad."""

import copy
import json
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlogit as fl
from fastlogit.results.file import to_json
from fastlogit.storage import from_json
from fastlogit.util.atomic import atomic_path
from reference import r_answers
from serving import RECORD, customers, model, numbers

KINDS = ["formula", "aliased", "separated", "penalised", "matrix"]
ZERO = {"columns": [1], "weights": [1.0], "share": 0, "slack": 0}
KEPT = Path(__file__).parents[1] / "models"
ANY_RECORD = RECORD | {"x1": 41, "x2": 52_000.0, "x3": 2005}


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_round_trips_to_the_bit(kind, tmp_path):
    saved, data = model(kind), numbers() if kind == "matrix" else customers()
    saved.save(tmp_path / "model.json")
    for loaded in fl.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(saved)):
        assert loaded.training is None
        for field in "columns", "formula", "response", "settings":
            assert getattr(loaded, field) == getattr(saved, field)
        assert_array_equal(loaded.statistics, saved.statistics)
        np.testing.assert_equal(loaded.estimates, saved.estimates)
        assert_array_equal(loaded.predict(data), saved.predict(data))
        assert to_json(loaded) == to_json(saved)


def many_levels(levels=300):
    rng = np.random.default_rng(0)
    data = {"g": np.arange(40 * levels) % levels, "x": rng.normal(size=40 * levels)}
    return fl.glm("y ~ x + factor(g)", data | {"y": rng.random(40 * levels) < 0.5}), data


def test_a_large_factor_keeps_its_whole_covariance_in_a_file_that_is_linear_in_its_levels():
    saved, data = many_levels()
    X = np.column_stack([np.ones_like(data["x"]), data["x"], np.eye(300)[data["g"], 1:]])
    covariance = np.linalg.inv(X.T * np.asarray(saved.fitted * (1 - saved.fitted)) @ X)
    for loaded in from_json(to_json(saved)), pickle.loads(pickle.dumps(saved)):
        np.testing.assert_equal(loaded.estimates, saved.estimates)
        assert_allclose(loaded.se, np.sqrt(covariance.diagonal()), rtol=1e-6)
        assert_allclose(loaded.vcov, covariance, rtol=1e-6, atol=1e-10)
    assert len(to_json(many_levels(600)[0])) < 2.2 * len(to_json(saved))


@pytest.mark.parametrize(
    "root",
    [[[2, 2], [1, 1]], [[2], [1, 1]], [[301], [1]], [[-1], [1]], [[2.5], [1]], [[2], [None]]],
)
def test_a_damaged_root_of_levels_is_refused(root):
    document = json.loads(to_json(many_levels()[0])) | {"level_root": root}
    with pytest.raises(fl.FormatError, match="the levels' covariance is not valid"):
        from_json(json.dumps(document))


def test_no_training_rows_are_stored():
    sizes = [len(pickle.dumps(fl.glm("bought ~ age", customers(rows)))) for rows in (50, 50_000)]
    assert max(sizes) < 2000


def test_any_text_survives_as_a_name_or_a_level(tmp_path):
    levels = ['"', "\\", "\n", "\0", "]]", "é😀"]
    data = {'{"': levels * 3, "y": [0] * 6 + [1] * 6 + [0, 1] * 3}
    fitted = fl.glm("y ~ .", data)
    fitted.save(tmp_path / "model.json")
    assert_array_equal(fl.load(tmp_path / "model.json").predict(data), fitted.predict(data))
    content = (tmp_path / "model.json").read_bytes()
    (tmp_path / "model.json").write_bytes(content[: content.index("é".encode()) + 1])
    with pytest.raises(fl.FormatError, match="cut short"):
        fl.load(tmp_path / "model.json")


@pytest.mark.parametrize("path", sorted(KEPT.glob("v*/*.json")), ids=lambda path: path.stem)
def test_the_files_of_every_format_version_still_open(path):
    """These files are never written again: a new version gets a new folder."""
    loaded, refitted = fl.load(path), model(path.stem)
    if (path.parent.name, path.stem) == ("v1", "penalised"):
        # Penalised factors had a reference level then.
        refitted = fl.glm("bought ~ age + C(region, treatment)", customers(), penalty=0.01)
    else:
        assert loaded.names == refitted.names
    assert_allclose(loaded.coef, refitted.coef, rtol=1e-4)
    assert_allclose(*(each.scorer().score(ANY_RECORD) for each in (loaded, refitted)), rtol=1e-4)


@pytest.mark.parametrize("family", ["multinomial", "ordinal", "conditional", "absorbed", "mixed"])
def test_the_saved_file_of_every_family_still_predicts_as_r_does(family):
    """These files are never written again either."""
    loaded, r = fl.load(KEPT / f"v2/families/{family}.json"), r_answers("saved")[family]
    assert_allclose(loaded.predict(r["rows"]), r["predictions"], rtol=1e-5)
    assert loaded.formula in str(loaded.summary())


def test_pickles_of_the_first_release_still_open():
    """The expected values are those that release 0.1.0 gave."""
    script = f"""if True:
        import pickle, sys
        def load(name):
            with open(f"{{sys.argv[1]}}/{{name}}.pickle", "rb") as file:
                return pickle.load(file)
        print(load("descent").predict_proba({numbers()[:1].tolist()})[0, 1])
        for scorer in load("model").scorer(), load("scorer"), load("separated_scorer"):
            print(scorer.score({RECORD}))
    """
    printed = subprocess.check_output([sys.executable, "-c", script, KEPT / "v1/pickles"])
    expected = [0.7753810535379374, 0.6293392023558344, 0.47157326256321697, 0.5062344672294133]
    assert_allclose([float(line) for line in printed.split()], expected, rtol=1e-14)


def test_a_model_that_rust_saved_opens():
    """The crate's `fit` example wrote the file."""
    data = {"dose": [1, 2, 3] * 2, "food": [0] * 3 + [1] * 3, "events": [2, 7, 12, 5, 10, 17]}
    loaded = fl.load(KEPT / "from_rust.json")
    fitted = fl.glm("cbind(events, 20 - events) ~ dose + food", data)
    assert_allclose(loaded.tidy().select_dtypes("number"), fitted.tidy().select_dtypes("number"))
    assert_allclose(loaded.predict(data), fitted.predict(data))
    assert loaded.aic == pytest.approx(fitted.aic)


def test_a_copy_keeps_the_training_rows():
    for duplicate in copy.copy, copy.deepcopy:
        assert_array_equal(duplicate(model()).fitted, model().fitted)


def test_the_current_format_version_has_kept_files():
    assert {path.stem for path in KEPT.glob(f"v{fl._core.FORMAT_VERSION}/*.json")} == set(KINDS)


def test_loading_and_scoring_import_neither_pandas_nor_scipy():
    script = f"""if True:
        import sys, fastlogit
        model = fastlogit.load(sys.argv[1])
        assert model.scorer().score({RECORD}) == model.predict([{RECORD}])[0]
        model.predict_interval([{RECORD}])
        assert not {{"pandas", "scipy"}} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script, KEPT / "v1/formula.json"], check=True)


def test_a_file_that_is_cut_short_anywhere_says_so():
    text = to_json(model("separated")).rstrip()
    for end in range(len(text)):
        with pytest.raises(fl.FormatError, match="cut short"):
            from_json(text[:end])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3, "columns": "of the future"}, r"newer format \(version 3\).*Upgrade"),
        ({"format": "other"}, "not a fastlogit model"),
        ({"coefficients": [1.0]}, "damaged: there are 1 coefficients for 10 columns"),
        ({"coefficients": [np.nan] * 10}, "damaged"),
        ({"covariance_root": [[1.0]]}, "damaged: 'covariance_root' is not"),
        ({"aliased": [ZERO | {"columns": [10]}]}, "damaged: an aliased column does not suit"),
        ({"aliased": [ZERO]}, "damaged: an aliased column has a coefficient"),
        ({"diverging": [[1, 1]]}, "damaged: columns diverge, but in no direction"),
        ({"statistics": {}}, "damaged: .*missing .*'deviance'"),
        ({"smooths": []}, "damaged: unknown field `smooths`"),
        ({"settings": {"link": "cauchit"}}, "damaged: unknown variant `cauchit`"),
    ],
)
def test_an_edited_file_says_what_is_wrong(change, message, tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(json.loads(to_json(model())) | change))
    with pytest.raises(fl.FormatError, match=rf"model\.json: .*{message}"):
        fl.load(tmp_path / "model.json")


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b"[1]", b"[" * 100_000, pickle.dumps(print)])
def test_another_kind_of_file_is_not_taken_for_a_model(content, tmp_path):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(fl.FormatError, match="not a fastlogit model"):
        fl.load(tmp_path / "model.json")


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_a_file_with_random_edits_is_refused_or_works():
    rng = random.Random(0)
    texts = [path.read_text(encoding="utf-8") for path in sorted(KEPT.glob("v1/*.json"))]
    junk = [None, True, 0, 1, -1, 2**64, 0.5, 1e308, "", "age", "text", "full", [], [[]], {}]
    outcomes = set()
    for _ in range(int(os.environ.get("FASTLOGIT_FUZZ_CASES", 1500))):
        document = json.loads(rng.choice(texts))
        (holder, key), (donor, other) = rng.sample(list(places(document)), 2)
        holder[key] = rng.choice([rng.choice(junk), json.loads(json.dumps(donor[other]))])
        if rng.random() < 0.2:
            del holder[key]
        try:
            loaded = from_json(json.dumps(document))
            assert len(loaded.names) == len(loaded.estimates.reported)
            loaded.scorer().contributions(ANY_RECORD)
            loaded.predict([ANY_RECORD], "class")
            loaded.predict_interval([ANY_RECORD])
            outcomes.add("worked")
        except fl.Error as error:
            outcomes.add(type(error))
    assert {"worked", fl.FormatError} <= outcomes


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as scratch:
        Path(scratch).write_text("half")
        raise KeyboardInterrupt
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]
    with pytest.raises(FileNotFoundError, match=r"absent.model\.json"):
        model().save(tmp_path / "absent" / "model.json")


@pytest.mark.skipif(os.name != "posix", reason="links and modes are POSIX's")
def test_saving_again_keeps_a_files_links_and_permissions(tmp_path):
    target, link = tmp_path / "target.json", tmp_path / "link.json"
    target.touch(mode=0o600)
    link.symlink_to(target)
    model().save(link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)
    assert fl.load(target).names == model().names
