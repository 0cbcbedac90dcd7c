"""Running work on Dask's chunks in few tasks, since each costs about as much as a short pass."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from ...util.errors import require
from ...util.progress import progress
from .base import BUDGET, Result
from .chunks import Chunk

dask = require("dask", "dask")

# More would leave too little to share out when a worker is slow or lost.
_MOST_IN_A_TASK = 4


def current_client() -> Any:
    """The client that Dask would use, if any."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def half_the_memory() -> float:
    """Of the workers, or else the default budget."""
    if (client := current_client()) is None:
        return BUDGET
    workers = client.run_on_scheduler(_memory_limits)
    return sum(limit or 2 * BUDGET for limit in workers) / 2 or BUDGET


def _memory_limits(dask_scheduler: Any) -> list[int | None]:
    return [worker.memory_limit for worker in dask_scheduler.workers.values()]


def persisted_parts(frame: Any) -> list[Any]:
    """The partitions' futures, if this frame is just what ``persist`` gave."""
    if (client := current_client()) is None or type(frame.expr).__name__ != "FromGraph":
        return []
    futures = {future.key: future for future in client.futures_of(frame)}
    keys = frame.expr.operand("keys")
    return [futures[key] for key in keys] if futures.keys() >= set(keys) else []


def bytes_held(futures: Sequence[Any]) -> float:
    """Their size on the workers, which is infinite until all are computed."""
    keys = [future.key for future in futures]
    return float(current_client().run_on_scheduler(_bytes_held, keys)) if keys else math.inf


def _bytes_held(keys: Sequence[Any], dask_scheduler: Any) -> float:
    sizes = (getattr(dask_scheduler.tasks.get(key), "nbytes", -1) for key in keys)
    return sum(size if size >= 0 else math.inf for size in sizes)


def run(
    work: Callable[[Chunk], Result], chunks: Sequence[Any], title: str, beside: Sequence[Any] = ()
) -> list[Result]:
    """The results in the partitions' order, whichever worker gave them and however many tries.

    Chunks are delayed or, with `beside`, futures: each will be made where its future there lies.
    """
    with progress(title, len(chunks), "partitions") as advance:
        client = current_client()
        if client is not None and beside:
            groups = _neighbours(client, chunks, beside)
            each = [[chunks[at] for at in group] for group in groups]
            futures = client.map(_on_each, each, work=work, key="fastlogit", pure=False)
        else:
            groups = [[at] for at in range(len(chunks))]
            task = dask.delayed(_on_each, name="fastlogit", pure=False)
            tasks = [task([chunk], work) for chunk in chunks]
            if client is None:
                return [own for (own,) in dask.compute(*tasks, optimize_graph=len(tasks) == 1)]
            futures = client.compute(tasks, optimize_graph=len(tasks) == 1)
        sizes = dict(zip(futures, map(len, groups), strict=True))
        for future in require("distributed", "dask").as_completed(futures, loop=client.loop):
            advance(sizes[future])
        results: dict[int, Result] = {}
        for group, found in zip(groups, client.gather(futures), strict=True):
            results.update(zip(group, found, strict=True))
        return [results[at] for at in range(len(chunks))]


def _neighbours(client: Any, chunks: Sequence[Any], beside: Sequence[Any]) -> list[list[int]]:
    """Positions in groups that lie on one worker, with as many groups for each of its threads."""
    holders, threads = client.who_has([*chunks, *beside]), client.nthreads()
    by_worker = defaultdict[str | None, list[int]](list)
    for at, (chunk, part) in enumerate(zip(chunks, beside, strict=True)):
        by_worker[min(holders.get(chunk.key) or holders.get(part.key, ()), default=None)].append(at)
    groups = [[at] for at in by_worker.pop(None, [])]
    for worker, own in by_worker.items():
        lanes = threads.get(worker, 1)
        count = min(len(own), lanes * -(-len(own) // (lanes * _MOST_IN_A_TASK)))
        groups += [own[first::count] for first in range(count)]
    return groups


def _on_each(chunks: Sequence[Chunk], work: Callable[[Chunk], Result]) -> list[Result]:
    return [work(chunk) for chunk in chunks]
