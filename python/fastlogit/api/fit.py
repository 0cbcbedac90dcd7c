"""What the fitting functions of every family share: from their arguments to a Model."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..data import sources
from ..data.table import as_table
from ..design.arguments import RowOptions
from ..design.frame import ModelFrame, prepare_formula, prepare_matrix
from ..design.whole import whole_table
from ..fitting.absorbed import estimate_absorbed
from ..fitting.glm import estimate
from ..fitting.options import FitOptions
from ..formula.parser import parse
from ..formula.specials import split_absorbed
from ..model import Model
from ..util.errors import NotFiniteError

Result = TypeVar("Result")


def fit_formula(
    formula: str, data: Any, rows: RowOptions, options: FitOptions, memory: float | str | None
) -> Model:
    """Fit to a table, or to rows that are read in batches if they exceed `memory`."""
    options.check()
    if isinstance(formula, str):
        if "|" in formula and options.family == "binomial" and split_absorbed(parse(formula)[1])[1]:
            table = whole_table(formula, data, rows, memory, options.threads, "absorbing effects")
            frame = prepare_formula(formula, table, *rows, specials=("absorbed",))
            return Model.of(estimate_absorbed(frame, options))
        if memory is not None or sources.is_source(data):
            from ..fitting.chunked import fit_source

            source = sources.open_source(data, memory, options.threads)
            return Model.of(fit_source(formula, source, rows, options))
        data = as_table(data)
        data.threads = options.threads
    frame = prepare_formula(formula, data, *rows, full_coding=bool(options.penalty))
    return Model.of(estimate(frame, options))


def fit_matrix(X: Any, y: Any, intercept: bool, rows: RowOptions, options: FitOptions) -> Model:
    """Fit to a dense or sparse matrix."""
    options.check()
    return Model.of(with_matrix(lambda frame: estimate(frame, options), X, y, intercept, rows))


def with_matrix(
    solve: Callable[[ModelFrame], Result], X: Any, y: Any, intercept: bool, rows: RowOptions
) -> Result:
    """Solve for a matrix, which is searched for missing values only if the solver meets one."""
    try:
        return solve(prepare_matrix(X, y, intercept, *rows))
    except NotFiniteError:
        pass
    return solve(prepare_matrix(X, y, intercept, *rows, check_rows=True))
