"""Comparisons on the link scale, each with an interval and a p-value that agree."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np

from ..families.response import label_text
from ..inference.deviance import has_deviance_tests
from ..inference.estimand import delta_method, linear
from ..inference.profile import Profiles
from ..results.result import FitResult
from ..text import numbers
from ..util.errors import ConvergenceError, check_choice
from ..util.typing import Floats
from . import wording
from .comparisons import Comparison
from .rows import holds_rows

Method = Literal["profile", "wald"]

# A profile refits the model several times for each coefficient. Past this much work, in rows ×
# coefficients × the columns that a pass reads, it would take more than about a second.
_MOST_PROFILING = 1e8
# The link costs a pass as much as this many columns.
_LINK_COST = 16
# How many times longer a refit takes than a plain one.
_FIRTH_COST, _SEPARATION_COST, _GROUPS_COST = 10, 10, 30


class LogOdds(NamedTuple):
    """Estimated comparisons. A multinomial model has each of them for each class in turn."""

    comparisons: list[Comparison]
    outcomes: list[str]
    """Each row's class, or "" where the model has one equation."""
    values: Floats
    errors: Floats | None = None
    bounds: Floats | None = None
    p_values: Floats | None = None
    method: Method | None = None
    basis: str = "from a penalised fit"
    """The intervals and tests, in words."""

    @property
    def names(self) -> list[str]:
        """The rows' names, made as the coefficients' are."""
        pairs = zip(self.outcomes, self.comparisons, strict=True)
        return [f"{outcome}:{own.name}" if outcome else own.name for outcome, own in pairs]

    @property
    def without_errors(self) -> list[str]:
        """The variables whose comparisons have no errors, because they are binned."""
        return [own.subject for own in self.comparisons if not own.has_error]

    def rows(self) -> Iterator[tuple[Comparison, str, float, float]]:
        """Each row's comparison, class, value and standard error."""
        errors = np.zeros(len(self.values)) if self.errors is None else self.errors
        figures = self.values.tolist(), errors.tolist()
        return zip(self.comparisons, self.outcomes, *figures, strict=True)

    def by_row(self, reference: str) -> dict[tuple[str, str], tuple[Comparison, str]]:
        """Each comparison and any pair of classes, under the name and description of its row."""
        pairs = (f"{outcome} vs {reference}" if outcome else "" for outcome in self.outcomes)
        rows = zip(self.names, self.comparisons, pairs, strict=True)
        return {(name, own.description): (own, pair) for name, own, pair in rows}


def estimate(
    model: FitResult, comparisons: list[Comparison], level: float, method: Method | None, data: Any
) -> LogOdds:
    """Estimate the comparisons. What the data does not determine is NaN."""
    check_choice("method", method, (None, "profile", "wald"))
    layout, (labels, signs) = model.estimates.layout, _equations(model)
    repeated = comparisons * len(labels), [label for label in labels for _ in comparisons]
    if not model.offers("standard_errors") and method is None:
        matrix = layout.matrix(model.estimates.coefficients) @ signs.T
        sums = [np.dot(own.weights, matrix[list(own.columns)]) for own in comparisons]
        return LogOdds(*repeated, np.array(sums).T.ravel())

    model.require("standard_errors", "an interval")
    weights = np.zeros((len(labels) * len(comparisons), layout.size))
    for row, (equation, own) in zip(weights, product(range(len(labels)), comparisons), strict=True):
        row[layout.positions(own.columns, equation)] = own.weights
    combined, has_error = linear(model, weights), np.array([own.has_error for own in repeated[0]])
    if not has_error.all():
        combined = combined.without_errors(~has_error)
    values, errors, _, p_values, *limits = delta_method(model, combined, level)
    bounds, is_chosen = np.column_stack(limits), method is not None
    method = method or default_method(model, data)
    basis = f"with {wording.wald_intervals(model, level)}"
    is_combined = np.count_nonzero(weights, axis=1) != 1
    is_single = np.logical_and(~is_combined, has_error)
    if not is_single.any():
        method = "wald"
    if method == "profile":
        # A coefficient that separation leaves open has a profile, but an aliased one has none.
        rows = np.flatnonzero(is_single & ~(np.isnan(values) & bool(model.estimates.relations)))
        positions, profiles = np.nonzero(weights[rows])[1].tolist(), Profiles(model, data)
        try:
            scaled = profiles.bounds(positions, level) * weights[rows, positions][:, None]
        except ConvergenceError:
            if is_chosen:
                raise
            return LogOdds(*repeated, values, errors, bounds, p_values, "wald", basis)
        bounds[rows], p_values[rows] = np.sort(scaled, axis=1), profiles.p_values(positions)
        basis = f"with {numbers.percent(level)} profile-likelihood intervals"
        basis += " and likelihood-ratio p-values"
        basis += " (Wald's where coefficients combine)" * bool(is_combined.any())
    return LogOdds(*repeated, values, errors, bounds, p_values, method, basis)


def default_method(model: FitResult, data: Any) -> Method:
    """Profiles where they are valid, possible and quick, and otherwise Wald intervals."""
    if not _can_refit(model, data):
        return "wald"
    terms, width = model.plan.data["terms"], len(model.names)
    dense = sum(len(term["columns"]) for term in terms if not _is_coded(term))
    per_row = (_LINK_COST + len(terms) + dense + dense**2 / 50) * (len(model.classes) - 1)
    work = width * (model.nobs * per_row + width**3 / 200)
    work *= _FIRTH_COST if model.settings.firth else 1
    work *= _SEPARATION_COST if model.estimates.diverging else 1
    work *= _GROUPS_COST if model.groups or model.sets else 1
    return "profile" if work <= _MOST_PROFILING else "wald"


def default_test(model: FitResult) -> Literal["lr", "wald"]:
    """The test of whole variables. Under separation only the likelihood ratio gives one."""
    is_needed = bool(model.estimates.diverging) and _can_refit(model, None)
    return "lr" if is_needed or default_method(model, None) == "profile" else "wald"


def _can_refit(model: FitResult, data: Any) -> bool:
    has_rows = (holds_rows(model) or data is not None) and not model.settings.intercept_shift
    return has_rows and has_deviance_tests(model)


def _equations(model: FitResult) -> tuple[list[str], Floats]:
    """The classes that are compared with the first, and the equations that make up each."""
    if not (equations := model.family.equations):
        return [""], np.ones((1, 1))
    labels, signs = [label_text(own) for own in model.classes[1:]], np.eye(len(equations))
    # Under a penalty the first class has an equation too.
    return labels, signs if len(equations) == len(labels) else signs[1:] - signs[0]


def _is_coded(term: dict[str, Any]) -> bool:
    return any(isinstance(part.get("coding"), str) for part in term["parts"])
