"""Whatever is passed to a public function, the outcome is a result or one of our errors."""

import inspect
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import fastlogit as fl
import reference_pages

JUNK = [object(), "junk", [object()], np.array([0.1, 0.2]), -1, np.nan, {"x": object()}, None]
SECTIONS = reference_pages.sections()
FUNCTIONS = {
    name: function
    for title in ("Functions", "Model", "Plots")
    for name, function in SECTIONS[title].items()
    if inspect.isfunction(function)
}


@cache
def table():
    rng = np.random.default_rng(0)
    x, g, site = rng.normal(size=80), rng.choice(["a", "b"], 80), np.arange(80) // 8
    latent = x + site % 3 - 1 + rng.logistic(size=80)
    return pd.DataFrame(
        {"x": x, "g": g, "site": site, "y": (latent > 0) * 1, "k": np.digitize(latent, [-1, 1])}
    )


@cache
def model(name):
    if name in ("random_effects", "variance_components", "icc", "caterpillar"):
        return fl.mixed("y ~ x + (1 | site)", table())
    if name == "fixed_effects":
        return fl.glm("y ~ x | site", table())
    if name == "parallel_test":
        return fl.ordinal("k ~ x", table())
    if name == "missing_information":
        return fl.pool([fl.glm("y ~ x", table().assign(x=table().x + j / 9)) for j in range(3)])
    if name in ("scorecard", "bins"):
        return fl.glm("y ~ bins(x) + g", table())
    return fl.glm("y ~ x + g", table())


def good_arguments(name, function):
    """A value for each argument that has no default."""
    data, short = table(), name.rpartition(".")[2]
    p, is_of_classes = model("").predict(data), short.startswith(("multinomial", "ordinal"))
    formulas = {"mixed": "y ~ x + (1 | site)", "conditional": "y ~ x + strata(site)"}
    paths = {"report": "out.html", "load": "saved.json"}
    evaluation = model("").evaluate(data)
    known = {
        **dict.fromkeys(["score", "probability", "first", "second", "expected", "p"], p),
        **dict.fromkeys(["actual", "predicted"], data.y),
        **dict.fromkeys(["variable", "x", "hypothesis", "expression", "combination"], "x"),
        **dict.fromkeys(["result", "results"], model("") if short == "forest" else evaluation),
        **dict.fromkeys(["model", "source"], model(short)),
        "models": [model(""), model("")],
        "formula": formulas.get(short, "k ~ x" if is_of_classes else "y ~ x"),
        "data": data,
        "X": data[["x"]].to_numpy(),
        "y": data.k if is_of_classes else data.y,
        "response": "y",
        "path": paths.get(short, "out"),
        "odds_ratio": 2,
        "prevalence": 0.1,
    }
    parameters = inspect.signature(function).parameters.values()
    required = (
        each.name
        for each in parameters
        if each.default is each.empty and each.kind != each.VAR_KEYWORD
    )
    return {parameter: known.get(parameter) for parameter in required}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_bad_argument_gets_one_of_our_errors(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model("").save("saved.json")
    function, foreign = FUNCTIONS[name], {}
    good = good_arguments(name, function)
    if name.startswith("plots."):
        good["ax"] = pyplot.subplots()[1]
    for parameter in list(inspect.signature(function).parameters)[name.startswith("model.") :]:
        for junk in JUNK:
            try:
                with warnings.catch_warnings(action="ignore"):
                    function(**good | {parameter: junk})
            except (fl.Error, FileNotFoundError):
                pass
            except Exception as error:
                foreign.setdefault(parameter, f"{junk!r:.20}: {error!r:.70}")
    pyplot.close("all")
    assert not foreign, f"{name}: {foreign}"
