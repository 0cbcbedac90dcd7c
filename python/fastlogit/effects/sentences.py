"""An odds ratio in words, with what it does to the probability of the group that it names."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress

from ..plan.schema import Plan
from ..results.result import FitResult
from ..text import numbers
from ..util.errors import DataError
from ..util.typing import Label
from . import support, wording
from .comparisons import Comparison
from .grid import ReferenceGrid
from .predictors import Setting
from .rows import is_whole_point

_PARTS = {
    "interaction": "is an interaction",
    "curve": "is in a curve",
    "contrast": "is coded as contrasts",
}


class Narrator:
    """Writes the sentences of one table of odds ratios."""

    def __init__(
        self,
        model: FitResult,
        rows: ReferenceGrid | None,
        point: Mapping[str, Label],
        units: Mapping[str, float],
    ) -> None:
        self._model, self._rows, self._units = model, rows, units
        self._point = dict(point) if point and is_whole_point(model, point) else {}
        places = map(model.estimates.layout.locate, model.estimates.at_bound)
        self._held = {place[1] for place in places if place}
        self._starts: dict[str, float | None] = {}
        # Within a group or a set, or among more classes, no one probability goes with the odds.
        self._has_probabilities = (
            model.offers("two_classes") and model.offers("probabilities") and not model.groups
        )

    @property
    def note(self) -> str:
        """How to read the sentences that have been written."""
        text = f"Each ratio holds the other variables fixed{wording.within(self._model)}."
        if not any(self._starts.values()):
            return text
        if self._point:
            return (
                f"{text} Each probability is that at {wording.setting(self._point)}, but with the "
                "sentence's own variable at its reference."
            )
        return (
            f"{text} Each sentence starts from the average probability of the rows that it "
            "compares with, and shows what the ratio does to that."
        )

    def sentence(self, comparison: Comparison, outcome: str, value: float, error: float) -> str:
        """One row in words. `value` is its log odds ratio."""
        subject, level, reference = comparison.subject, comparison.level, comparison.reference
        if comparison.kind == "evidence":
            return f"{subject} is coded by weights of evidence, so its row compares no two bins."
        if comparison.is_part:
            return f"{subject} {_PARTS[comparison.kind]}, so no row of it is a variable's effect."
        if not math.isfinite(value):
            return self._why_not(comparison, outcome, value)
        ratio = numbers.ratio(math.exp(min(value, 709)))
        event = wording.odds_of(self._model, outcome)
        if self._held and self._held.issuperset(comparison.columns):
            return f"{comparison.name} is held at a bound, so its ratio of {ratio} is no estimate."
        if comparison.kind == "baseline":
            own = f"{subject} = {level.label} and " if level else ""
            return (
                f"Where {own}all other terms are 0, the odds of {event} are {ratio}: these are "
                "odds, not a ratio."
            )
        if level and reference:
            said = f"the odds of {event} for {subject} = {level.label} are {ratio} times those"
            said += f" for {reference.label}"
        else:
            unit = numbers.amount(comparison.units[0][1])
            said = f"each {unit} more of {subject} multiplies the odds of {event} by {ratio}"
        said += self._change(comparison, value) + "."
        if comparison.where:
            said = f"where {wording.where(comparison.where)}, {said} Elsewhere the ratio differs."
        return said[0].upper() + said[1:] + self._better_unit(comparison, value, error)

    def _why_not(self, comparison: Comparison, outcome: str, value: float) -> str:
        estimates = self._model.estimates
        name = f"{outcome}:{comparison.name}" if outcome else comparison.name
        if comparison.where:
            name += f", where {wording.where(comparison.where)},"
        is_aliased = any(set(own.columns) & set(comparison.columns) for own in estimates.relations)
        if math.isinf(value) or not is_aliased:
            return f"{name} has no finite estimate, because some rows are perfectly predicted."
        return (
            f"{name} has no estimate, because the data cannot tell it from other terms: a "
            "combination of levels has no rows, or some columns determine another."
        )

    def _change(self, comparison: Comparison, value: float) -> str:
        """What the ratio does to the probability of its reference group, if that is known."""
        group = (*comparison.where, *([comparison.reference] if comparison.reference else []))
        key = wording.where(group)
        if key not in self._starts:
            self._starts[key] = self._start(group) if self._has_probabilities else None
        if (before := self._starts[key]) is None or not value:
            return ""
        after = 1 / (1 + (1 / before - 1) * math.exp(min(-value, 709)))
        size = min(abs(after - before) or 1, before, 1 - before)
        decimals = min(max(1, -1 - math.floor(math.log10(size))), 8)
        return f": a probability of {before:.{decimals}%} becomes {after:.{decimals}%}"

    def _start(self, group: tuple[Setting, ...]) -> float | None:
        """The group's average probability, unless it is undetermined or at a limit."""
        with suppress(DataError):
            if (grid := self._grid_of(group)) and support.is_determined(grid):
                fitted = self._model.family.link_term("probability", grid.whole.eta[:, 0])
                mean = float(grid.weights @ fitted)
                return mean if 1e-6 < mean < 1 - 1e-6 else None
        return None

    def _grid_of(self, group: tuple[Setting, ...]) -> ReferenceGrid | None:
        """The rows that have the group's levels, with its numbers set; or else one such row."""
        model, rows = self._model, self._rows
        columns = [_raw_column(own, model.plan) for own in group]
        values = {name: own.value for name, own in zip(columns, group, strict=True) if name}
        if self._point or rows is None:
            point = self._point | values
            is_known = all(columns) and is_whole_point(model, point)
            return ReferenceGrid.at_point(model, point) if is_known else None
        if not all(name or own.factor for name, own in zip(columns, group, strict=True)):
            return None
        levels, points = [], {}
        for own in group:
            if own.factor:
                levels.append(own)
            elif own.value in (0, 1) and rows.is_binary(own.name):
                levels.append(Setting.zero_and_one(own.name)[int(own.value)])
            else:
                points[own.name] = own.value
        part, share = rows.subgroup(levels)
        return None if not share else part.with_values(points) if points else part

    def _better_unit(self, comparison: Comparison, value: float, error: float) -> str:
        """Offer a power of ten, where one unit gives a ratio too near 1, or too far, to read."""
        subject = comparison.subject
        if comparison.kind != "unit" or subject in self._units or not value:
            return ""
        power = math.floor(-math.log10(max(abs(value), 2 * error)))
        if error > 0 and power > 0:
            # The error tells roughly how widely the column varies, and a unit should be no wider.
            spread = 2 / (error * math.sqrt(self._model.statistics.sample_size))
            power = min(power, max(math.floor(math.log10(5 * spread)), 0))
        if not ((power > 0 and abs(value) < 0.02) or (power < 0 and abs(value) > 7)):
            return ""
        unit = 10.0**power
        return (
            f" Per {numbers.amount(unit)} the odds ratio is {numbers.ratio(math.exp(value * unit))}"
            f": pass per={{{subject!r}: {unit:.{max(-power, 0)}f}}}."
        )


def _raw_column(setting: Setting, plan: Plan) -> str | None:
    """The raw column that takes this setting's value, if there is one."""
    name = setting.factor["expr"].get("column") if setting.factor else setting.name
    return name if any(name == entry.name for entry in plan.inputs) else None
