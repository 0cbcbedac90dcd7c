"""Refits of a model on its own design: warm, in parallel, and open to Ctrl-C."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .. import _core
from ..inference.common import normalised
from ..results.training import training_of
from ..util.errors import ConvergenceError
from ..util.progress import progress
from ..util.typing import Floats

if TYPE_CHECKING:
    from ..results.result import FitResult

Job = TypeVar("Job")
Result = TypeVar("Result")

# Shorter jobs do not repay a thread. Longer fits stay on the calling thread, the only one that
# Ctrl-C reaches, and share their rows between the threads instead.
_SHORTEST_JOB_SECONDS = 2e-3
_LONGEST_FIT_SECONDS = 0.25
_MOST_STARTS = 48
# In rows × coefficients², summed over the starts.
_STARTS_BUDGET = 2_000_000


class Refits:
    """A model's rows, ready to be fitted again with coefficients held or left out."""

    def __init__(self, model: FitResult, data: Any = None) -> None:
        self.model, self.root = model, model.covariance_root()
        self.training = training_of(model, data)
        assert self.training.fit is not None, "only a penalised model has none"
        self.full = self.training.fit
        self.method = "firth" if model.settings.firth else "irls"
        self.threads = self.training.threads
        """The cap on each fit, which is 1 while fits run side by side."""
        self._longest_fit = 0.0
        self._stopped = threading.Event()

    def fit(
        self,
        start: Floats | None = None,
        *,
        fixed: Sequence[tuple[int, float]] = (),
        omitted: Sequence[int] = (),
        rows: _core.Rows | None = None,
    ) -> _core.Fit:
        """One fit, to these rows or else the model's. A start that misleads is given up."""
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

    def exact(self) -> _core.Fit:
        """The model's fit with the information at the very estimate, where R's is a step behind.

        Only then is a leverage of 1 told from one that is nearly 1.
        """
        if self.model.estimates.diverging:
            return self.full
        return self.fit(self.full.coefficients, omitted=self.full.aliased)

    def deepest(
        self, fit: _core.Fit, fixed: Sequence[tuple[int, float]], omitted: Sequence[int]
    ) -> _core.Fit:
        """The best of a Firth fit and others from scattered starts.

        Where a few rows decide a coefficient, the penalised likelihood can have several peaks.
        That is a trait of small data, so the number of starts falls as the data grows.
        """
        count = min(_MOST_STARTS, _STARTS_BUDGET // (self.model.nobs * len(self.root) ** 2))
        random, held = np.random.default_rng(0), [column for column, _ in fixed]
        values = np.array([value for _, value in fixed])
        for attempt in range(count):
            scatter = self.root @ random.normal(0, 2, self.root.shape[1])
            start = self._moved(
                random.uniform(0, 3) * self.full.coefficients + scatter, held, values
            )
            with suppress(ConvergenceError):
                other = self.fit(start if attempt else None, fixed=fixed, omitted=omitted)
                fit = other if other.objective < fit.objective - 1e-7 else fit
        return fit

    def without(self, columns: Collection[int]) -> _core.Fit:
        """The fit of the model that lacks these columns."""
        if set(columns).issubset(self.full.aliased):
            return self.full
        return self.fit(self.start_without(columns), omitted=list(columns))

    def start_without(self, columns: Collection[int]) -> Floats | None:
        """Where the likelihood would peak with these coefficients at 0, if it were quadratic."""
        if self.model.estimates.diverging:
            return None
        held = sorted(set(columns).difference(self.full.aliased))
        return self._moved(self.full.coefficients, held, np.zeros(len(held)))

    def _moved(self, coefficients: Floats, held: list[int], values: Floats) -> Floats | None:
        """The nearest point, by the covariance, where the held coefficients have these values."""
        root, errors = normalised(self.root[held])
        with suppress(np.linalg.LinAlgError):
            shares = np.linalg.solve(root @ root.T, (values - coefficients[held]) / errors)
            return coefficients + self.root @ (shares @ root)
        return None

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
                    and self.training.prepared is not None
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
