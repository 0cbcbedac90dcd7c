"""The table of a model that needs all its rows in memory."""

from typing import Any

from ..data import sources
from ..data.table import Table, as_table
from ..formula.terms import lay_out
from ..util.errors import UnsupportedError
from .arguments import RowOptions


def whole_table(
    formula: str,
    data: Any,
    rows: RowOptions,
    memory: float | str | None,
    threads: int | None,
    model: str,
) -> Table:
    """`data` itself, or the columns of a source that the formula and the other arguments name.

    `model` names the kind in a refusal.
    """
    if not isinstance(formula, str):
        # The fit explains this mistake, which is usually a swap of the two arguments.
        return data
    if memory is None and not sources.is_source(data):
        table = as_table(data)
        table.threads = threads
        return table
    source = sources.open_source(data, memory, threads)
    named = [name for name in (rows.weights, rows.offset, rows.subset) if isinstance(name, str)]
    layout = lay_out(formula, tuple(source.names), (*named, *source.index_names))
    whole = source.select([*layout.columns, *named]).in_memory()
    if whole is None:
        raise UnsupportedError(
            f"{model} needs all its rows in memory, and those of {source.label} are not. "
            f"{source.how_to_load}, or fit a sample of the groups."
        )
    return whole
