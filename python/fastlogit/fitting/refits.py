"""Refits of a model's likelihood, from warm starts and in parallel."""

from __future__ import annotations

import copy
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from .. import _core
from ..results.covariance import CovarianceFactor
from ..results.likelihood import Likelihood, Optimum
from ..results.result import FitResult
from ..results.training import Training, check_unchanged, training_of
from ..util.errors import ConvergenceError, DataError
from ..util.progress import progress
from ..util.typing import Floats

Job = TypeVar("Job")
Result = TypeVar("Result")

# Shorter jobs do not repay a thread. Longer fits stay on the calling thread, the only one that
# Ctrl-C reaches, and share their rows between the threads instead.
_SHORTEST_JOB_SECONDS = 2e-3
_LONGEST_FIT_SECONDS = 0.25


def exact_fit(model: FitResult, data: Any = None) -> tuple[Training, Optimum]:
    """The training rows, and their fit with the information at the estimate itself.

    For a binary model, one pass takes that and shows whether the rows have changed.
    """
    model.require("standard_errors", "this")
    training = training_of(model, data, check=False)
    fit, sums = training.fit, list[float]()
    assert fit is not None, "only a penalised model has none"
    if isinstance(fit, _core.Fit) and isinstance(training.rows, _core.Rows):
        with suppress(DataError):
            fit, *sums = _core.at_estimate(training.rows, fit)
    check_unchanged(model, training, *sums)
    if not (model.offers("two_classes") or fit.separation):
        # Other families factorise their information only within a fit.
        fit = training.rows.fit(start=fit.coefficients, omitted=fit.aliased)
    return training, fit


class Refits:
    """A model's rows, ready to be fitted again with coefficients held or left out."""

    def __init__(self, model: FitResult, data: Any = None) -> None:
        model.require("standard_errors", "this")
        self.model, self.training = model, training_of(model, data)
        assert self.training.fit is not None, "only a penalised model has none"
        self.full = self.training.fit
        self.method = "firth" if model.settings.firth else "irls"
        self.threads = self.training.threads
        """The cap on each fit, which is 1 while fits run side by side."""
        self._root: Floats | None = None
        self._longest_fit = 0.0
        self._stopped = threading.Event()

    @property
    def root(self) -> Floats:
        """The likelihood's own covariance root, whatever the model's covariance is."""
        if self._root is None:
            self._root = self.full.covariance_root()
        return self._root

    def on(
        self, training: Training, start: Floats | None = None, omitted: Sequence[int] = ()
    ) -> Refits:
        """Refits of other rows or columns, which are first fitted from this start."""
        other = copy.copy(self)
        other.training, other._root = training, None
        other.full = other.fit(start, omitted=omitted)
        return other

    def fit(
        self,
        start: Floats | None = None,
        *,
        fixed: Sequence[tuple[int, float]] = (),
        omitted: Sequence[int] = (),
        rows: Likelihood | None = None,
    ) -> Optimum:
        """One fit, to these rows or else the model's. If the start fails, the default is tried."""
        if self._stopped.is_set():
            raise KeyboardInterrupt
        solve, began = (rows or self.training.rows).fit, time.perf_counter()
        try:
            if start is not None and np.isfinite(start).all():
                with suppress(ConvergenceError):
                    return solve(
                        self.method, start, fixed=fixed, omitted=omitted, threads=self.threads
                    )
            return solve(self.method, fixed=fixed, omitted=omitted, threads=self.threads)
        finally:
            self._longest_fit = max(self._longest_fit, time.perf_counter() - began)

    def without(self, columns: Collection[int]) -> Optimum:
        """The fit of the model that lacks these columns."""
        if set(columns).issubset(self.full.aliased):
            return self.full
        return self.fit(self.start_without(columns), omitted=list(columns))

    def start_without(self, columns: Collection[int]) -> Floats | None:
        """Where the likelihood would peak with these coefficients at 0, if it were quadratic."""
        if self.full.separation:
            return None
        held = sorted(set(columns).difference(self.full.aliased))
        own = self.root[held]
        if (factor := CovarianceFactor(own)).is_singular:
            return None
        shares = factor.solve(self.full.coefficients[held, None])[:, 0]
        moved: Floats = self.full.coefficients - self.root @ (shares @ own)
        return moved

    def each(self, work: Callable[[Job], Result], jobs: Sequence[Job], title: str) -> list[Result]:
        """`work` on each job, in order. The first job's time decides how the rest are run."""
        results: list[Result] = []
        count = min(_core.thread_count(self.threads), len(jobs) - 1)
        with progress(title, len(jobs), "jobs") as advance:
            for job in jobs:
                began = time.perf_counter()
                results.append(work(job))
                advance(1)
                if (
                    len(results) == 1 < count
                    and self.training.frame is not None
                    and time.perf_counter() - began > _SHORTEST_JOB_SECONDS
                    and self._longest_fit * count < _LONGEST_FIT_SECONDS
                ):
                    return results + self._side_by_side(work, jobs[1:], count, advance)
        return results

    def _side_by_side(
        self,
        work: Callable[[Job], Result],
        jobs: Sequence[Job],
        count: int,
        advance: Callable[[int], object],
    ) -> list[Result]:
        from concurrent.futures import ThreadPoolExecutor, wait

        results, pool = [], ThreadPoolExecutor(count, "fastlogit-refit")
        self.threads = 1
        try:
            for future in [pool.submit(work, job) for job in jobs]:
                # On Windows, Ctrl-C cannot break into a wait that has no end.
                while not wait([future], timeout=0.1).done:
                    pass
                results.append(future.result())
                advance(1)
        except BaseException:
            self._stopped.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
            self.threads = self.training.threads
        return results
