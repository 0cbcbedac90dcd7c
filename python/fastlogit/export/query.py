"""A whole SQL query, which adds results to every row of a table.

Values that several results read are computed once, in stages. Each stage may read the table, its
lookups and the stages before it. The engines differ in how those values are kept out of the output.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

Columns = Mapping[str, str]
"""Expressions, by their quoted names."""


class Query(NamedTuple):
    """The parts of a query, as SQL."""

    table: str
    prefix: str
    """Begins every name that the query makes up, and no input's."""
    inputs: Sequence[str]
    definitions: Sequence[str]
    """The lookup tables."""
    joins: str
    joined_columns: Sequence[str]
    stages: Sequence[Columns]
    results: Columns

    @property
    def source(self) -> str:
        """The table's alias."""
        return f"{self.prefix}source"

    def stage(self, number: int) -> str:
        """A stage's alias."""
        return f"{self.prefix}stage{number}"


def listed(columns: Columns) -> str:
    """The expressions as they stand in a SELECT."""
    return ",\n".join(f"{text} AS {name}" for name, text in columns.items())


def with_lateral_joins(query: Query) -> str:
    """Standard SQL, and with no stages the query for any engine."""
    # The offset stops the engine from copying each value into every place that reads it.
    stages = "".join(
        f"\nCROSS JOIN LATERAL (SELECT\n{listed(columns)}\nOFFSET 0) AS {query.stage(number)}"
        for number, columns in enumerate(query.stages)
    )
    return (
        f"{_with(query.definitions)}SELECT {query.source}.*,\n{listed(query.results)}\n"
        f"FROM {query.table} AS {query.source}{query.joins}{stages}"
    )


def with_exclusions(query: Query) -> str:
    """For DuckDB, where a lateral join is slow, but a star can leave columns out."""
    chain = _chain(query, f"{query.table} AS {query.source}", "")
    made_up = [*query.joined_columns, *(name for columns in query.stages for name in columns)]
    return (
        f"{_with([*query.definitions, *chain])}SELECT * EXCLUDE ({', '.join(made_up)}),\n"
        f"{listed(query.results)}\nFROM {query.stage(len(chain) - 1)} AS {query.source}"
    )


def with_distinct_inputs(query: Query) -> str:
    """For SQLite, which has neither: the distinct inputs are scored, and joined to their rows."""
    source, scores = query.source, f"{query.prefix}scores"
    # A column's own collation might take 'Aa' for 'aa'.
    exact = {name: f"{source}.{name} COLLATE BINARY" for name in query.inputs}
    keys = {f"{query.prefix}input{at}": name for at, name in enumerate(query.inputs)}
    aliases = {name: f"{query.prefix}result{at}" for at, name in enumerate(query.results)}
    values = {aliases[name]: text for name, text in query.results.items()}
    chain = _chain(query, f"(SELECT DISTINCT\n{listed(exact)}\nFROM {source})", "MATERIALIZED ")
    definitions = [
        *query.definitions,
        f"{source} AS (SELECT * FROM {query.table})",
        *chain,
        f"{scores} AS MATERIALIZED (SELECT\n{listed(keys | values)}\n"
        f"FROM {query.stage(len(chain) - 1)})",
    ]
    return (
        f"{_with(definitions)}SELECT {source}.*,\n{listed(aliases)}\nFROM {source}\n"
        f"LEFT JOIN {scores} ON ({', '.join(keys)}) IS ({', '.join(exact.values())})"
    )


def _chain(query: Query, rows: str, hint: str) -> list[str]:
    """The stages as common table expressions, each of which adds its columns to the last."""
    sources = [rows + query.joins, *map(query.stage, range(len(query.stages) - 1))]
    return [
        f"{query.stage(number)} AS {hint}(SELECT *,\n{listed(columns)}\nFROM {source})"
        for number, (columns, source) in enumerate(zip(query.stages, sources, strict=True))
    ]


def _with(definitions: Iterable[str]) -> str:
    text = ",\n".join(definitions)
    return text and f"WITH {text}\n"
