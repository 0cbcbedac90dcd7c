"""A binomial model with absorbed effects, from a model frame to a result."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..design.frame import ModelFrame
from ..likelihoods.absorbed import AbsorbedRows
from ..results.groups import GroupEffects
from ..results.result import FitResult
from ..util.errors import DataError, FormulaError, UnsupportedError, counted, listing
from ..util.typing import Floats
from .bias import bias_remark
from .grouped import fit_slopes, rows_left_out
from .options import FitOptions

# Redundant effects are from 1 to 2 in size, and known to better than this.
_ROUNDING = 1e-6


def estimate_absorbed(frame: ModelFrame, options: FitOptions) -> FitResult:
    """Fit the slopes together with an effect for each level of the frame's groupings."""
    _check(frame, options)
    rows = AbsorbedRows(frame, options.link, options.threads)
    if not rows.core.kept().any():
        names = " and ".join(grouping.spec.name for grouping in frame.groupings)
        raise DataError(
            f"no rows remain once the levels of {names} that have one outcome of "
            f"{frame.response.name} are left out. Absorb fewer or coarser factors."
        )
    n_effects = rows.core.rank()
    result, fit = fit_slopes(rows, options._replace(family="absorbed"), n_effects)
    separated, has_rows = rows.core.remaining(fit)
    # For each grouping, each level's place among the effects. One that has none is past the end.
    places = [np.minimum(own, len(has_rows)) for own in rows.core.places_of_levels()]
    kept = [np.append(has_rows, False)[own] for own in places]
    null = None
    if len(places) > 2 or (len(places) == 2 and (separated or n_effects < len(has_rows) - 1)):
        null = rows.core.null_effects(fit, options.threads)
    remaining = [own[is_kept] for own, is_kept in zip(places, kept, strict=True)]
    groups = tuple(
        GroupEffects.of(grouping, frame.table, kept=is_kept, **parts)
        for grouping, is_kept, parts in zip(
            frame.groupings, kept, _effects(fit, remaining, null), strict=True
        )
    )
    dropped = [int(np.count_nonzero(own == len(has_rows))) for own in places]
    remarks = [*_remarks(frame, result, groups, dropped, separated)]
    remarks += bias_remark(result, rows.frame, n_effects, max(groups, key=lambda g: g.count).name)
    return replace(result, settings=result.settings._replace(remarks=tuple(remarks)), groups=groups)


def _check(frame: ModelFrame, options: FitOptions) -> None:
    plain = FitOptions(options.link, family=options.family)
    steering = {"start", "tol", "max_iter", "threads"}
    for name in (name for name in options._fields if name not in steering):
        if not np.array_equal(getattr(options, name), getattr(plain, name)):
            raise UnsupportedError(
                f"{name}= cannot be combined with absorbed effects. Write the factors as terms, "
                "as in y ~ x + factor(firm), or leave it out."
            )
    if not frame.intercept:
        raise FormulaError(
            "absorbed effects take the intercept's place, so it cannot be left out. Remove the 0 "
            "or the - 1 from the formula."
        )


def _effects(
    fit: _core.GroupedFit, places: list[NDArray[np.uint32]], null: Floats | None
) -> Iterator[dict[str, Any]]:
    """Each grouping's effects and what ties them to others, as `GroupEffects` takes them."""
    redundant = None if null is None else [null[own] for own in places]
    if redundant and all(np.ptp(own) < _ROUNDING for own in redundant):
        redundant = None
    width, effects = len(fit.coefficients), _with_references(fit.effects(), places, redundant)
    shifts = {}
    for position, weights in fit.dependences():
        parts = _with_references(weights[width:], places, redundant)
        least = 1e-9 * np.median(abs(weights[width:]))
        shifts[position] = [np.where(abs(own) > least, own, 0.0) for own in parts]
    for index, own in enumerate(effects):
        yield {
            "effects": own[:, None],
            "shifts": {position: parts[index] for position, parts in shifts.items()},
            "redundant": redundant and redundant[index],
        }


def _with_references(
    effects: Floats, places: list[NDArray[np.uint32]], redundant: list[Floats] | None
) -> list[Floats]:
    """The effects by grouping, moved so that the first level of each later one has 0.

    Of two groupings, each set of levels that rows connect gets a reference of its own.
    """
    first, *later = (effects[own] for own in places)
    if redundant is not None and len(later) == 1:
        labels, references = np.unique(abs(redundant[1]), return_index=True)
        of_first, of_later = (
            later[0][references[labels.searchsorted(abs(own))]] for own in redundant
        )
        return [first + of_first, later[0] - of_later]
    return [first + sum(own[0] for own in later), *(own - own[0] for own in later)]


def _remarks(
    frame: ModelFrame,
    result: FitResult,
    groups: tuple[GroupEffects, ...],
    dropped: list[int],
    separated: int,
) -> Iterator[str]:
    if any(dropped):
        pairs = zip(groups, dropped, strict=True)
        levels = [f"{counted(count, 'level')} of {own.name}" for own, count in pairs if count]
        yield (
            f"Left out, for having only one outcome: {' and '.join(levels)}, with "
            f"{counted(rows_left_out(frame, result), 'row')}. Such levels have no predictions."
        )
    if separated and not result.estimates.diverging:
        yield (
            f"The effects together predict {counted(separated, 'row')} perfectly. Such rows have "
            "no bearing on the slopes."
        )
    if explained := [own.columns[0] for own in result.estimates.relations if len(own.columns) == 1]:
        yield f"The absorbed effects explain {listing([frame.names[at] for at in explained])}."
    if len(groups) > 2:
        yield "With more than two factors absorbed, the residual degrees of freedom may be too few."
