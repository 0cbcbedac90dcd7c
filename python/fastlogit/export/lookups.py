"""Long tables of effects, which a whole SQL query joins and does not search by CASE."""

from collections.abc import Sequence
from itertools import product
from typing import Any, Protocol

import numpy as np

from ..util.errors import DataError
from .query import Columns, Query
from .steps import Keyed, LevelKey, Step

# A CASE tries each level in turn, which beyond about this many is slower than a join.
MANY_LEVELS = 32
# A join's keys are computed before any guard, so they may use only steps that cannot fail.
_SAFE = {"column", "parsed", "typed", "digits", "constant", "where", "in", "select"}
_SAFE |= {"==", "<", "and", "abs", "floor", "absent", "or", "coalesce"}


class Writer(Protocol):
    """What lookups need of a dialect."""

    def name(self, identifier: str) -> str: ...
    def literal(self, value: float | str) -> str: ...
    def compared(self, step: Step) -> str: ...
    def select(self, keyed: list[Keyed], table: Any) -> str: ...


class Lookups:
    """Gathers a query's lookup tables: one for each set of keys, with a column for each use."""

    def __init__(self, writer: Writer, inputs: Sequence[str]) -> None:
        self.writer, self.inputs, self.prefix = writer, inputs, "lookup_"
        while any(name.lower().startswith(self.prefix) for name in inputs):
            self.prefix += "_"
        self.tables: dict[tuple[tuple[str, tuple[Any, ...]], ...], list[Any]] = {}
        """For each set of keys, as SQL with their levels, the columns of effects."""

    def select(self, keyed: list[Keyed], table: Any) -> str | None:
        """A row's entry of the table as SQL, or None if it has no key that is worth a join."""
        is_long = [
            isinstance(key, LevelKey) and len(key.values) >= MANY_LEVELS and _is_safe(value)
            for value, key in keyed
        ]
        if not is_long[0] or np.asarray(table).dtype != float:
            return None
        # The short keys go first, and choose by CASE among the columns of the long keys' table.
        if not all(is_long):
            order = np.argsort(is_long, kind="stable").tolist()
            return self.writer.select([keyed[at] for at in order], table.transpose(order))
        keys = tuple((self.writer.compared(value), tuple(key[0])) for value, key in keyed)
        columns = self.tables.setdefault(keys, [])
        columns.append(np.ravel(table))
        return self._column(list(self.tables).index(keys), f"value{len(columns) - 1}")

    def query(self, table: object, stages: Sequence[Columns], results: Columns) -> Query:
        """The query that adds the `results` to every row of a table."""
        if not isinstance(table, str) or not table:
            raise DataError(f"table must be the name of the table to score, not {table!r}.")
        definitions, joins, joined = [], "", []
        for number, (keys, columns) in enumerate(self.tables.items()):
            name = f"{self.prefix}{number}"
            key_names = [self._column(number, f"key{at}") for at in range(len(keys))]
            names = key_names + [self._column(number, f"value{at}") for at in range(len(columns))]
            cells = zip(product(*(levels for _, levels in keys)), *columns, strict=True)
            rows = (", ".join(map(self.writer.literal, (*key, *values))) for key, *values in cells)
            values = "),\n  (".join(rows)
            definitions.append(f"{name} ({', '.join(names)}) AS (VALUES\n  ({values})\n)")
            tests = (f"{value} = {key}" for (value, _), key in zip(keys, key_names, strict=True))
            joins += f"\nLEFT JOIN {name} ON {' AND '.join(tests)}"
            joined += names
        quoted = ".".join(map(self.writer.name, table.split(".")))
        inputs = list(map(self.writer.name, self.inputs))
        return Query(quoted, self.prefix, inputs, definitions, joins, joined, stages, results)

    def _column(self, table: int, name: str) -> str:
        return f"{self.prefix}{table}_{name}"


def _is_safe(value: Step) -> bool:
    is_cell = value.op == "+" and value.detail == "cell"
    return (is_cell or value.op in _SAFE) and all(map(_is_safe, value.args))
