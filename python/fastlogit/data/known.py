"""What a model knows of its input columns, which settles how a CSV file's cells are read."""

from collections.abc import Iterator
from typing import Any

from ..plan.expr import columns_of
from ..plan.schema import Plan
from .table import Kinds, KnownLevels


def inputs_of(plan: Plan) -> tuple[Kinds, KnownLevels]:
    """Each input's kind, and the text that the plan takes for its levels or compares it with."""
    levels: dict[str, set[str]] = {}
    for variable in plan.data["variables"]:
        for name in columns_of(variable["expr"]):
            levels.setdefault(name, set()).update(
                _texts([variable["expr"], variable.get("levels")])
            )
    return dict(plan.inputs), levels


def _texts(part: Any) -> Iterator[str]:
    if isinstance(part, str):
        yield part
    elif isinstance(part, dict):
        yield from _texts([value for key, value in part.items() if key != "column"])
    elif isinstance(part, list):
        for item in part:
            yield from _texts(item)
