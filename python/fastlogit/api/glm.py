"""The two ways to fit a model: from a formula, and from a matrix."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..data import sources
from ..data.table import as_table
from ..design.frame import ModelFrame, prepare_formula, prepare_matrix
from ..fitting.glm import estimate
from ..fitting.options import FitOptions
from ..model import Model
from ..util.errors import NotFiniteError
from ..util.typing import Link

Result = TypeVar("Result")


def glm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    event: object = None,
    link: Link = "logit",
    solver: str = "irls",
    firth: bool = False,
    penalty: float = 0,
    l1_ratio: float = 0,
    weight_type: str | None = None,
    missing: str = "drop",
    start: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
    threads: int | None = None,
    memory: float | str | None = None,
) -> Model:
    """Fit a binomial regression, as R's ``glm(family = binomial)`` does.

    Args:
        formula: In R's notation, such as ``"default ~ balance + student"``.
        data: A pandas, Polars or Arrow table, or a dict of columns. Or rows of any number: CSV or
            Parquet files, a Polars LazyFrame, a DuckDB relation or a Dask DataFrame.
        weights: A column's name or an array. Whole numbers are frequencies; fractions are
            sampling weights, which get sandwich errors. With proportions, they are the trials.
        offset: A column's name or an array, added to the linear predictor.
        subset: True for each row to use.
        event: The response's value to model. By default 1, True or the second level.
        link: "logit", "probit" or "cloglog".
        solver: "irls", or "gd" for accelerated gradient descent. Both give the same answer.
        firth: Reduce the bias by Jeffreys's penalty, which also copes with separation.
        penalty: glmnet's lambda.
        l1_ratio: The lasso's share of the penalty. The rest is the ridge's.
        weight_type: "frequency" or "sampling", to say what the weights are.
        missing: "drop" leaves out rows with a missing value, and "raise" refuses them.
        start: The coefficients to start from.
        tol: R's bound on the last relative change in deviance, by default 1e-8. A looser one
            still leaves the coefficients within 1e-4 standard errors.
        max_iter: By default 200, or 20,000 for gradient descent.
        threads: The most threads to use.
        memory: Files or a query are read once if the columns used fit in this many bytes, and
            otherwise in batches on every pass. By default "1 GB", or half of a Dask cluster's.
    """
    controls = FitOptions(link, solver, firth, penalty, l1_ratio, start, tol, max_iter, threads)
    controls.check()
    if isinstance(formula, str):
        if memory is not None or sources.is_source(data):
            from ..fitting.chunked import RowOptions, fit_source

            choices = RowOptions(weights, offset, subset, event, weight_type, missing)
            source = sources.open_source(data, memory, threads)
            return Model.of(fit_source(formula, source, choices, controls))
        data = as_table(data)
        data.threads = threads
    prepared = prepare_formula(
        formula,
        data,
        weights=weights,
        offset=offset,
        subset=subset,
        event=event,
        weight_type=weight_type,
        missing=missing,
    )
    return Model.of(estimate(prepared, controls))


def glm_fit(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    event: object = None,
    link: Link = "logit",
    solver: str = "irls",
    firth: bool = False,
    penalty: float = 0,
    l1_ratio: float = 0,
    weight_type: str | None = None,
    missing: str = "drop",
    start: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
    threads: int | None = None,
) -> Model:
    """:func:`glm` for a dense or sparse matrix, which is read in place. The intercept comes first.

    `y` is two classes, proportions with `weights`, or two columns of successes and failures.
    An array gives a model whose results are arrays, and a table one whose results are labelled.
    """
    controls = FitOptions(link, solver, firth, penalty, l1_ratio, start, tol, max_iter, threads)
    controls.check()
    return with_matrix(
        lambda prepared: Model.of(estimate(prepared, controls)),
        X,
        y,
        intercept=intercept,
        weights=weights,
        offset=offset,
        subset=subset,
        event=event,
        weight_type=weight_type,
        missing=missing,
    )


def with_matrix(solve: Callable[[ModelFrame], Result], X: Any, y: Any, **options: Any) -> Result:
    """Solve for a matrix, which is searched for missing values only if the solver meets one."""
    try:
        return solve(prepare_matrix(X, y, **options))
    except NotFiniteError:
        pass
    return solve(prepare_matrix(X, y, check_rows=True, **options))
