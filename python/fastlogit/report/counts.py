"""The rows and events of each level, for a paper's table."""

from __future__ import annotations

import math

import numpy as np

from ..effects.lines import Line
from ..effects.rows import holds_rows, observed_rows
from ..families.response import label_text
from ..results.result import FitResult
from ..text import numbers
from ..util.typing import Floats

_MOST_CLASSES = 6


class Counts:
    """The columns of counts of one model's rows. Without a model there are none."""

    def __init__(self, model: FitResult | None) -> None:
        self.headings: list[str] = []
        self._grid = None if model is None else observed_rows(model)
        if model is None or self._grid is None:
            return
        assert model.training is not None
        frame = model.training.in_memory("counts")
        sizes = frame.row_weights
        if model.settings.weight_type == "sampling":
            sizes = np.where(sizes > 0, 1 if frame.trials is None else frame.trials, 0)
        shares: dict[str, Floats] = {}
        if model.offers("two_classes"):
            shares = {"Events": frame.y}
        elif len(model.classes) <= _MOST_CLASSES:
            for k, label in enumerate(model.classes):
                shares[label_text(label)] = frame.y == k if frame.y.ndim == 1 else frame.y[:, k]
        self.headings = ["n", *(f"{name} (%)" for name in shares)]
        self._counts = [sizes, *(sizes * np.where(sizes > 0, own, 0) for own in shares.values())]

    def cells(self, line: Line) -> list[str]:
        """The counts of a line's rows. A heading, or a point on a scale, has none."""
        own, blanks = line.comparison, [""] * len(self.headings)
        levels = [*line.where, *([line.level] if line.level else [])]
        is_heading = line.level is None and own.kind != "unit"
        if self._grid is None or is_heading or any(level.factor is None for level in levels):
            return blanks
        is_in, plan = self._grid.rows_in(levels), self._grid.model.plan
        if own.kind == "unit" and own.subject in dict(plan.inputs).keys() - plan.required:
            is_in &= ~np.isnan(self._grid.numbers(own.subject))
        total, *parts = (counts.sum(where=is_in) for counts in self._counts)
        shares = (f" ({100 * part / total:.1f})" if total else "" for part in parts)
        cells = (numbers.whole(part) + share for part, share in zip(parts, shares, strict=True))
        return [numbers.whole(total), *cells]


def have_same_rows(models: list[FitResult]) -> bool:
    """Whether the models' likelihoods are of the same outcomes, as far as can be told."""
    first, *others = models
    return all(_same_totals(first, other) and _same_frames(first, other) for other in others)


def _same_totals(a: FitResult, b: FitResult) -> bool:
    is_conditional = [model.family.name == "conditional" for model in (a, b)]
    # The null deviance fingerprints the outcomes, unless an offset or groups enter it.
    is_plain = not any(
        m.groups or m.plan.data["offset"] or m.settings.external_offset or not m.plan.intercept
        for m in (a, b)
    )
    return (
        (a.nobs, a.statistics.sample_size) == (b.nobs, b.statistics.sample_size)
        and (a.response.name, a.classes) == (b.response.name, b.classes)
        and is_conditional[0] == is_conditional[1]
        and (not is_plain or math.isclose(a.null_deviance, b.null_deviance, rel_tol=1e-3))
    )


def _same_frames(a: FitResult, b: FitResult) -> bool:
    if not (a.training and b.training and holds_rows(a) and holds_rows(b)):
        return True
    frames = a.training.in_memory("rows"), b.training.in_memory("rows")
    used = [own.row_weights for own in frames]
    if len(used[0]) == len(used[1]) and not np.array_equal(used[0], used[1]):
        return False
    return np.array_equal(frames[0].y[used[0] > 0], frames[1].y[used[1] > 0])
