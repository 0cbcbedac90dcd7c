"""One model's columns of a paper's table: its estimates, and the tests of its variables."""

from __future__ import annotations

from collections import Counter
from typing import Any, Literal, NamedTuple

import numpy as np

from ..effects import wording
from ..effects.comparisons import Comparison, numeric_names
from ..effects.lines import REFERENCE, raw_names
from ..effects.log_odds import LogOdds, Method, default_test, estimate
from ..effects.predictors import raw_predictors
from ..effects.rows import observed_rows, read_point
from ..effects.variables import By, comparisons_of
from ..families.response import label_text
from ..inference.likelihood import anova, drop1, outermost_of, variables_of
from ..inference.stepwise import submodel
from ..plan.schema import INTERCEPT
from ..results.result import FitResult
from ..text import numbers
from ..util.typing import Label

PART = "†"
Test = Literal["lr", "wald"]


class TableOptions(NamedTuple):
    """What the user asked the table to show."""

    by: By
    units: dict[str, float]
    point: dict[str, Label]
    intercept: bool
    exponentiate: bool
    digits: int
    p_values: Literal["variable", "row", False]
    data: Any
    """Rows that show the quartiles, for a model that holds none."""


class Columns(NamedTuple):
    """A column of estimates for each class that is compared with the first, and p-values."""

    name: str
    model: FitResult
    options: TableOptions
    found: LogOdds
    comparisons: list[Comparison]
    estimates: list[list[tuple[str, str]]]
    """For each comparison and class, the text of its estimate and of its own p-value."""
    tests: dict[str, float]
    """The p-value of each variable."""
    interactions: dict[tuple[str, ...], float]
    test: Test
    is_crude: bool = False

    @property
    def p_values(self) -> Literal["variable", "row", False]:
        return self.options.p_values if self.found.p_values is not None else False

    @property
    def outcomes(self) -> list[str]:
        """The classes that have a column each, or one blank."""
        model = self.model
        return [label_text(own) for own in model.classes[1:]] if model.family.equations else [""]

    @property
    def width(self) -> int:
        return len(self.cells(None, None))

    def headings(self, level: float) -> list[str]:
        measure = "Odds ratio" if self.options.exponentiate else "Coefficient"
        if self.name in ("Crude", "Adjusted") and self.options.exponentiate:
            measure = f"{self.name} OR"
        elif self.name:
            measure = self.name
        interval = "" if self.found.bounds is None else f" ({numbers.percent(level)} CI)"
        versus, prefix = label_text(self.model.classes[0]), f"{self.name}: " * bool(self.name)
        titles = [
            f"{prefix}{own} vs {versus}" if own else measure + interval for own in self.outcomes
        ]
        return self._with_tests([(title, "p") for title in titles], "p")

    def cells(self, row: int | None, subject: str | None) -> list[str]:
        """The cells of one line. `subject` is given on a variable's own line, for its test."""
        pairs = [("reference" if row == REFERENCE else "", "")] * len(self.outcomes)
        test = numbers.journal_p_value(self.tests[subject]) if subject in self.tests else ""
        if row is not None and row != REFERENCE:
            pairs = self.estimates[row]
            test = test or (pairs[0][1] if self._has_own_test(self.comparisons[row]) else "")
        return self._with_tests(pairs, test)

    def test_only(self, p_value: float | None) -> list[str]:
        """The cells of a line that has a test and no estimate."""
        test = "" if p_value is None else numbers.journal_p_value(p_value)
        return self._with_tests([("", "")] * len(self.outcomes), test)

    def note(self) -> str:
        """What the estimates, the intervals and the tests are."""
        model, found = self.model, self.found
        measure = (
            "Odds ratios" if self.options.exponentiate else f"{model.link.title()} coefficients"
        )
        sentences = [
            f"{measure} for {wording.odds_of(model)}{wording.within(model)}, {found.basis}."
        ]
        test = "likelihood-ratio" if self.test == "lr" else "Wald"
        if self.p_values == "variable":
            sentences.append(f"Each p-value is the {test} test of a variable with all its terms.")
            if self.test == "lr" and found.method == "wald":
                sentences.append("That of a variable with one estimate is Wald's.")
        elif self.p_values and found.method == "wald":
            sentences.append("The p-values are Wald's.")
        sentences += ["The fit is Firth's."] * model.settings.firth
        return " ".join([*sentences, *wording.weights_note(model)])

    def _has_own_test(self, comparison: Comparison) -> bool:
        return len(self.outcomes) == 1 and (comparison.is_part or comparison.name == INTERCEPT)

    def _with_tests(self, pairs: list[tuple[str, str]], test: str) -> list[str]:
        if self.p_values == "row":
            return [cell for pair in pairs for cell in pair]
        return [cell for cell, _ in pairs] + [test] * bool(self.p_values)


def model_columns(
    name: str, model: FitResult, options: TableOptions, level: float, method: Method | None
) -> Columns:
    """Estimate and test what the table shows of one model."""
    units = {own: options.units[own] for own in numeric_names(model.plan) if own in options.units}
    point = {own: options.point[own] for own, _ in model.plan.inputs if own in options.point}
    rows = observed_rows(model, options.data)
    every = comparisons_of(model, options.by, units, read_point(model, point), rows)
    comparisons = [own for own in every if options.intercept or own.name != INTERCEPT]
    found = estimate(model, comparisons, level, method, None)
    texts = [_texts(found, row, options) for row in range(len(found.values))]
    estimates = [texts[row :: len(comparisons)] for row in range(len(comparisons))]
    tests: tuple[Any, Any] = {}, {}
    test: Test = "lr" if found.method == "profile" else "wald" if method else default_test(model)
    if options.p_values == "variable" and found.p_values is not None:
        tests = _variable_tests(model, found, test), _interaction_tests(model, found, test)
    return Columns(name, model, options, found, comparisons, estimates, *tests, test)


def crude_columns(adjusted: Columns, options: TableOptions, level: float) -> Columns:
    """The columns of the models that each have one variable's main effects alone."""
    model, method = adjusted.model, adjusted.found.method
    if model.training is not None:
        model.training.in_memory("crude=True")
    terms, options = model.plan.terms, options._replace(intercept=False)
    main_effects = dict.fromkeys(
        tuple(terms[at].name for at in predictor.terms if len(terms[at].variables) == 1)
        for predictor in raw_predictors(model.plan).values()
    )
    crude = adjusted._replace(
        name="Crude", comparisons=[], estimates=[], tests={}, interactions={}, is_crude=True
    )
    for names in filter(None, main_effects):
        own = model_columns("", submodel(model, names), options, level, method)
        crude.comparisons.extend(own.comparisons)
        crude.estimates.extend(own.estimates)
        crude.tests.update(own.tests)
    return crude


def _texts(found: LogOdds, row: int, options: TableOptions) -> tuple[str, str]:
    figures = np.array([found.values[row], *([] if found.bounds is None else found.bounds[row])])
    with np.errstate(over="ignore"):
        value, *bounds = (np.exp(figures) if options.exponentiate else figures).tolist()
    own = found.comparisons[row]
    mark = PART if own.is_part or (own.kind == "baseline" and own.level) else ""
    text = mark + numbers.with_interval(value, bounds, options.digits, options.exponentiate)
    return text, "" if found.p_values is None else numbers.journal_p_value(found.p_values[row])


def _variable_tests(model: FitResult, found: LogOdds, test: Test) -> dict[str, float]:
    """A variable with one estimate takes its p-value, so that the interval cannot contradict it."""
    assert found.p_values is not None
    raw = raw_names(model.plan)
    every = zip(found.comparisons, found.p_values, strict=True)
    rows = [(own, p_value) for own, p_value in every if own.subject in raw and not own.is_part]
    sizes = Counter(own.subject for own, _ in rows)
    tests, joint = {}, None
    for own, p_value in rows:
        if sizes[own.subject] == len(own.columns) == 1 and not own.where:
            tests[own.subject] = p_value
            continue
        if joint is None:
            table = anova(model, by="variable", test=test)
            is_whole = np.asarray(table["part"]) == "all"
            joint = dict(zip(table["variable"][is_whole], table["p_value"][is_whole], strict=True))
        tests[own.subject] = joint[raw[own.subject]]
    return tests


def _interaction_tests(
    model: FitResult, found: LogOdds, test: Test
) -> dict[tuple[str, ...], float]:
    """The tests of the outermost interactions that have no rows of their own.

    Without all its margins, as in ``a / x``, a term's test would not be one of interaction.
    """
    shown = {own.subject for own in found.comparisons if own.is_part}
    every = [variables_of(term) for term in model.plan.terms]
    terms = {
        term.name: [variable["name"] for variable in term.variables]
        for term, own in zip(model.plan.terms, every, strict=True)
        if len(own) > 1 and term.name not in shown and own in outermost_of(every)
        if all(own - {name} in every for name in own)
    }
    if not terms:
        return {}
    raw, tests = raw_names(model.plan), drop1(model, list(terms), test=test)
    names = [tuple(raw[variable] for variable in own) for own in terms.values()]
    return dict(zip(names, tests["p_value"], strict=True))
