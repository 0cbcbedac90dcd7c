"""Each term's contribution to the linear predictor, for a whole table at once."""

from typing import Any

import numpy as np

from .. import _core
from ..data.table import Table
from ..plan.schema import INTERCEPT, Plan
from ..results.result import FitResult
from ..util.typing import Floats
from .groups import Expanded


def term_values(plan: Plan, coefficients: Floats, table: Table, unseen: str) -> Floats:
    """Each term's part of a weighted sum of the plan's columns, as terms × rows."""
    values = np.empty((len(plan.terms), table.n_rows))
    for position, (term, out) in enumerate(zip(plan.terms, values, strict=True)):
        estimates = np.ascontiguousarray(coefficients[term.columns]), (), None
        scorer = _core.Scorer(plan.only([position]).compiled, estimates, "logit", unseen, [])
        _core.predict_table(scorer, table, (out, True, None, None, table.threads))
    return values


def contributions(
    model: FitResult, rows: Any, links: Floats, offset: Floats | None, unseen: str
) -> tuple[Floats, list[Any]]:
    """The parts of the linear predictors `links`, as rows × parts, and the parts' names.

    `rows` is a Table or a matrix, and `offset` its total offset. A row that has no linear predictor
    has no parts either.
    """
    layout, direction = model.estimates.layout, model.estimates.direction
    has_intercept = model.columns.intercept and not layout.omits_intercept
    first = int(model.columns.intercept)

    def parts_of(coefficients: Floats) -> Floats:
        if isinstance(rows, Table):
            terms = term_values(model.plan, coefficients, rows, unseen)
        else:
            terms = (
                (rows.toarray() if hasattr(rows, "toarray") else rows) * coefficients[first:]
            ).T
        intercept = [np.full(len(links), coefficients[0])] if has_intercept else []
        return np.vstack([*intercept, terms, *([] if offset is None else [np.zeros(len(links))])])

    blocks = []
    for equation, link in enumerate(np.atleast_2d(links.T)):
        parts = parts_of(layout.matrix(model.estimates.coefficients)[:, equation])
        if offset is not None:
            parts[-1] = offset
        if direction is not None:
            # A row that separation takes to its limit owes that to the terms which diverge.
            pushes, rest = parts_of(layout.matrix(direction)[:, equation]), link - parts.sum(axis=0)
            is_moved = (np.abs(rest) > 1e-9 * np.abs(link)) & (pushes.sum(axis=0) != 0)
            parts += pushes * np.divide(rest, pushes.sum(axis=0), where=is_moved, out=0 * rest)
        blocks.append(np.where(np.isnan(link), np.nan, parts))
    names = [INTERCEPT] * has_intercept + [term.name for term in model.plan.terms]
    names += ["(Offset)"] * (offset is not None)
    if isinstance(model, Expanded) and len(model.spread):
        # A random effect's variance has a term of the same name before it, which adds nothing.
        rows_by_name = dict(zip(names, blocks[0], strict=True))
        rest = links - blocks[0].sum(axis=0)
        rows_by_name["(Averaging)"] = np.where(abs(rest) < 1e-12, 0.0, rest)
        return np.column_stack([*rows_by_name.values()]), list(rows_by_name)
    if equations := model.family.equations:
        return np.vstack(blocks).T, [(label, name) for label in equations for name in names]
    return blocks[0].T, list(names)
