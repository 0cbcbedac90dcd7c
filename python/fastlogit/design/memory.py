"""Whether a plan's design fits in memory."""

import math
import os
from contextlib import suppress
from typing import Any

from ..plan.schema import Plan, width_of
from ..util.errors import DataError


def check_memory(plan: Plan, n_rows: int) -> None:
    """Refuse a design whose computed columns alone would not fit in memory.

    The system may lend more than it has, and end the process when the columns are filled.
    """
    if n_rows * len(plan.names) < 1 << 24 or not hasattr(os, "sysconf"):
        return
    memory = _memory_limit()
    stored = {term["name"]: _stored(term, plan.data["variables"]) for term in plan.data["terms"]}
    if (needed := 8 * n_rows * sum(stored.values())) > memory:
        raise DataError(
            f"the design needs {needed / 2**30:,.1f} GiB, and the limit is the memory allowed, "
            f"{memory / 2**30:,.1f} GiB. Use fewer terms: the largest is "
            f"{max(stored, key=stored.__getitem__)}."
        )


def _memory_limit() -> int:
    """The least of the machine's memory, the container's and the process's."""
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as container:
        limits.append(int(container.read()))
    return min(limit for limit in limits if limit > 0)


def _stored(term: dict[str, Any], variables: list[dict[str, Any]]) -> float:
    """How many columns of float64 a term takes. Raw numbers are borrowed, and factors are codes."""
    parts = [(variables[part["variable"]], part.get("coding")) for part in term["parts"]]
    dense = [part for part in parts if not isinstance(part[1], str)]
    (first, _), *others = parts
    if not others and first["kind"] == "number" and "column" in first["expr"]:
        return 0
    return bool(dense) * math.prod(width_of(*part) for part in dense) + (dense != parts) / 2
