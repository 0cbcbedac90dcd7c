"""docs/api.md names everything that is public, and nothing that is not there."""

import inspect
import re
from pathlib import Path

import pytest

import fastlogit as fl
import fastlogit.sklearn
from fastlogit.api import cross_validation
from fastlogit.api import elastic_net as path
from fastlogit.inference.common import ChiSquared
from fastlogit.metrics import calibration as reliability
from fastlogit.metrics import delong
from fastlogit.metrics import gains as targeting
from fastlogit.report.table import PaperTable

DOCS = Path(__file__).parents[1] / "docs"
TEXT = (DOCS / "api.md").read_text(encoding="utf-8")
SECTIONS = dict(section.split("\n", 1) for section in TEXT.split("\n## ")[1:])
# For each class, the names without an underscore that only the library's modules use.
MODEL_INTERNALS = (
    "by_coefficient columns covariance_root estimates plan response settings standard_errors "
    "statistics training"
)
RESULTS = {
    "a scorer": (fl._core.Scorer, ""),
    "a penalised path": (path.Path, ""),
    "a `LogisticRegressionGD`": (fl.LogisticRegressionGD, ""),
    "a test": (ChiSquared, "of count index"),
    "a table for a paper": (PaperTable, "cells first_statistic notes"),
    "an `Evaluation`": (fl.Evaluation, "of sample description"),
    "a `ConfusionMatrix`": (fl.ConfusionMatrix, "of classes squares table_lines"),
    "a `Roc`": (fl.Roc, "of classes squares placements"),
    "DeLong's test": (delong.DeLongTest, ""),
    "precision and recall": (targeting.PrecisionRecall, "roc"),
    "gains": (targeting.Gains, "roc"),
    "a calibration": (reliability.Calibration, "roc bins"),
    "a cross-validation": (cross_validation.CrossValidation, ""),
}


def public(owner, internal=""):
    names = {*dir(owner), *(inspect.get_annotations(owner) if inspect.isclass(owner) else ())}
    own = {name for name in names if not inspect.ismodule(getattr(owner, name, None))}
    return {name for name in own if not name.startswith("_")} - set(internal.split())


def listed(*sections):
    """Each name in the first column, with the arguments that are shown."""
    cells = (re.findall(r"^\| \[(.*?)\]\(", SECTIONS[name], re.MULTILINE) for name in sections)
    found = re.findall(r"`([\w.]+)(?:\((.*?)\))?`", " ".join(map(" ".join, cells)))
    return {name: re.findall(r"\w+", arguments) for name, arguments in found}


@pytest.mark.parametrize(
    ("owner", "internal", "sections"),
    [
        (fl, "", ["Functions", "Classes", "Errors and warnings"]),
        (fl.Model, MODEL_INTERNALS, ["A model"]),
        (fl.plots, "", ["Plots"]),
    ],
    ids=["package", "model", "plots"],
)
def test_the_public_names_are_listed_with_their_own_arguments(owner, internal, sections):
    shown = {name: arguments for name, arguments in listed(*sections).items() if "." not in name}
    assert set(shown) == public(owner, internal)
    for name, arguments in shown.items():
        if arguments:
            assert set(arguments) <= set(inspect.signature(getattr(owner, name)).parameters), name


def test_the_scikit_learn_estimators_are_listed():
    module = fastlogit.sklearn
    classes = (name for name in public(module) if inspect.isclass(getattr(module, name)))
    own = {name for name in classes if getattr(module, name).__module__ == module.__name__}
    assert {name for name in listed("Classes") if "." in name} == {
        f"{module.__name__}.{name}" for name in own
    }


@pytest.mark.parametrize("result", RESULTS)
def test_a_result_s_attributes_are_listed(result):
    (row,) = (line for line in SECTIONS["Other results"].splitlines() if f"[{result}]" in line)
    shown, (owner, internal) = re.findall(r"`(\w+)`", row.split("|")[2]), RESULTS[result]
    # A name that ends in an underscore exists only after a fit.
    assert {name for name in shown if not name.endswith("_")} == {
        name for name in public(owner, internal) if not name.endswith("_")
    }


def test_the_links_lead_to_headings():
    for page, anchor in set(re.findall(r"\]\(([\w.-]+)#([\w-]+)\)", TEXT)):
        headings = re.findall(r"^#+ (.*)", (DOCS / page).read_text(encoding="utf-8"), re.MULTILINE)
        slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        assert anchor in slugs, page
