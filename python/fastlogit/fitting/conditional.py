"""Conditional logistic regression, from a model frame to a result."""

from dataclasses import replace

import numpy as np

from ..design.frame import ModelFrame
from ..likelihoods.conditional import ConditionalRows
from ..results.groups import GroupEffects
from ..results.result import FitResult
from ..util.errors import DataError, FormulaError, counted, listing
from .grouped import fit_slopes, rows_left_out
from .options import FitOptions


def estimate_conditional(frame: ModelFrame, options: FitOptions) -> FitResult:
    """Maximise the exact conditional likelihood of the frame's sets."""
    if len(frame.groupings) != 1:
        raise FormulaError(
            "a conditional model needs one strata() term to name its sets, as in "
            "case ~ x + strata(set). For sets that two columns name, write strata(a, b)."
        )
    (sets,), rows = frame.groupings, ConditionalRows(frame, options.threads)
    used = int(np.count_nonzero(rows.informative))
    if not used:
        raise DataError(
            f"no set of {sets.spec.name} has both outcomes of {frame.response.name}, so the sets "
            "say nothing about the coefficients. Check that the rows of a set share its label."
        )
    result, _ = fit_slopes(rows, options, 0)
    remarks = [f"The likelihood is conditional on the cases in each of {counted(used, 'set')}."]
    if left_out := sets.count - used:
        remarks.append(
            f"Left out, for having only one outcome: {counted(left_out, 'set')}, with "
            f"{counted(rows_left_out(frame, result), 'row')}."
        )
    if constant := [own.columns[0] for own in result.estimates.relations if len(own.columns) == 1]:
        names = listing([frame.names[column] for column in constant])
        remarks.append(f"Left out, for being constant within every set: {names}.")
    if frame.weight_type == "frequency":
        unit = "rows within their sets" if rows.set_weights is None else "whole sets"
        remarks.append(f"The weights repeat {unit}.")
    keys = GroupEffects.of(sets, frame.table, np.zeros((0, 1)), slice(0))
    return replace(result, settings=result.settings._replace(remarks=tuple(remarks)), sets=keys)
