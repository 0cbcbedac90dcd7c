"""The solver's passes over a source: requests go out to the chunks, and sums come back."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial

from .. import _core
from ..data.sources.base import Result, Source, Total
from ..data.sources.chunks import Chunk, empty_table
from ..data.types import ColumnType
from ..plan.schema import Plan
from ..util.errors import Error
from .frame import DesignSpec, ModelFrame
from .rows import rows_of

Job = Callable[[_core.Rows], object]

# Answers that come before they are asked for wait in memory, so only up to this many bytes.
_MOST_WAITING = 1 << 26


class _UnansweredError(Exception):
    """Stops a rehearsal of the solver at the first request that needs the rows."""


class Passes:
    """A source with the specification that makes a design of each chunk."""

    def __init__(
        self, source: Source, spec: DesignSpec, link: str, sample: _core.Rows | None = None
    ) -> None:
        self.source, self._link, self._sample = source, link, sample
        self._spec = pickle.dumps(spec)
        kinds = {name: ColumnType(own.kind) for name, own in source.types.items()}
        self.described = spec.prepare(empty_table(source.names, kinds))
        """What all the chunks have in common, with no rows."""
        self._answers: dict[bytes, list[bytes]] = {}
        self._foreseen: list[bytes] = []
        self._is_fitting = False

    def rows(self) -> _core.Rows:
        """The rows as the solver takes them."""
        return self._remote(self._broadcast)

    def _remote(self, broadcast: Callable[[bytes], Iterable[bytes]]) -> _core.Rows:
        design, family = self.described.design, self.described.response.for_core
        return _core.Rows.remote(design, broadcast, self._link, self._sample, **family)

    def with_plan(self, plan: Plan) -> Passes:
        """The same rows under another plan of the same raw columns."""
        return Passes(self.source, _unpickled(self._spec)._replace(plan=plan), self._link)

    def reduce(
        self,
        work: Callable[[ModelFrame], Result],
        gather: Callable[[Iterator[Result]], Total],
        more: Sequence[str],
        title: str,
    ) -> Total:
        """One read, in which `work` gets each chunk's design, whose table has `more` columns."""
        source, kinds = self.source, {name: own.kind for name, own in self.source.types.items()}
        if not set(more).issubset(source.columns):
            source = source.select([*source.columns, *more], kinds)
        return source.reduce(partial(_on_design, self._spec, work), gather, title)

    @contextmanager
    def sharing_reads(self, job: Job) -> Iterator[None]:
        """Save reads of the fit `job` by answering requests before they are made.

        Its first step and the null model's are taken along with the survey, if they are those that
        the sample would ask for, and each later read takes the null model one step further.
        """
        if (sample := self._sample) is not None:
            (survey,) = self._next_request(job, {})
            guessed = {survey: [sample.serve(survey)]}
            for own in job, _core.Rows.baseline:
                self._foreseen += self._next_request(own, guessed)
        self._is_fitting = True
        try:
            yield
        finally:
            self._is_fitting, self._foreseen, self._answers = False, [], {}

    def _next_request(self, job: Job, known: Mapping[bytes, list[bytes]]) -> list[bytes]:
        """The first request of `job` whose answers are not known, if there is one."""

        def replay(request: bytes) -> list[bytes]:
            if request not in known:
                raise _UnansweredError(request)
            return known[request]

        try:
            with suppress(Error):
                job(self._remote(replay))
        except _UnansweredError as stop:
            return list(stop.args)
        return []

    def _broadcast(self, request: bytes) -> Iterator[bytes]:
        if request in self._answers:
            yield from self._answers[request]
            return
        early, self._foreseen = self._foreseen, []
        if self._is_fitting:
            early += self._next_request(_core.Rows.baseline, self._answers)
        requests = list(dict.fromkeys([request, *early]))
        waiting: dict[bytes, list[bytes]] = {key: [] for key in early}
        room = _MOST_WAITING
        serve = partial(_serve, self._spec, self._link, requests)
        for answers in self.source.map(serve, f"Pass {self.source.reads + 1}"):
            for key, answer in zip(requests, answers, strict=True):
                if key in waiting:
                    waiting[key].append(answer)
                    room -= len(answer)
            if room < 0:
                waiting.clear()
            yield answers[0]
        self._answers |= waiting


@lru_cache(maxsize=4)
def _unpickled(spec: bytes) -> DesignSpec:
    """So that a process compiles the plan once, not for every chunk."""
    found: DesignSpec = pickle.loads(spec)
    return found


def _prepared(spec: bytes, chunk: Chunk) -> ModelFrame:
    """A chunk that is held keeps its design, so its text is coded only once."""
    if spec not in chunk.memo:
        chunk.memo[spec] = _unpickled(spec).prepare(chunk.table)
    frame: ModelFrame = chunk.memo[spec]
    return frame


def _on_design(spec: bytes, work: Callable[[ModelFrame], Result], chunk: Chunk) -> Result:
    return work(_prepared(spec, chunk))


def _serve(spec: bytes, link: str, requests: Sequence[bytes], chunk: Chunk) -> list[bytes]:
    rows = rows_of(_prepared(spec, chunk), link, chunk.threads)
    return [rows.serve(request) for request in requests]
