"""Steps as SQL."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from ..plan.schema import Input, Plan
from ..util.errors import UnsupportedError, check_choice
from .lookups import MANY_LEVELS, Lookups
from .program import translate
from .query import Columns, listed, with_distinct_inputs, with_exclusions, with_lateral_joins
from .steps import Keyed, LevelKey, Program, Step, Target, constant

if TYPE_CHECKING:
    from ..results.result import FitResult

LOGIC, COMPARISON, SUM, PRODUCT, ATOM = range(5)
OPERATORS = {
    "and": ("AND", LOGIC),
    "or": ("OR", LOGIC),
    "==": ("=", COMPARISON),
    "!=": ("<>", COMPARISON),
    **{op: (op, COMPARISON) for op in ("<", "<=", ">", ">=")},
    **{op: (op, SUM) for op in "+-"},
    **{op: (op, PRODUCT) for op in "*/"},
}
LONGEST_TEXT = 100_000_000
# A SELECT can have 1,664 columns in PostgreSQL, and 2,000 in SQLite, where they include the inputs.
MOST_SHARED = 1000


class Code(NamedTuple):
    text: str
    precedence: int = ATOM


def too_long() -> UnsupportedError:
    return UnsupportedError(
        f"the model needs over {LONGEST_TEXT:,} characters of SQL. "
        "Compute its most deeply nested terms as columns, and fit to those."
    )


class Dialect:
    """Spells steps in the SQL that the engines share."""

    target: ClassVar[Target]
    functions: ClassVar[dict[str, str]] = {}
    quote = '"'
    exact_collation = '"binary"'
    with_stages = staticmethod(with_lateral_joins)
    most_repeats = 0
    """Stages are worth their cost if the results times the shared steps are more than this."""

    def __init__(self) -> None:
        self.spelt: dict[Step, Code] = {}
        self.lookups: Lookups | None = None
        """Where long tables go, if the SQL is a whole query."""

    def number(self, value: float) -> str:
        raise NotImplementedError

    def numeric_column(self, name: str, kind: str) -> str:
        raise NotImplementedError

    def text_column(self, name: str) -> str:
        # The cast lets an enum be compared with a level that it does not have.
        return f"CAST({name} AS TEXT)"

    def parsed(self, name: str, kind: str) -> str:
        """A column of any type as a number, with no error where it is not one."""
        return self.numeric_column(name, kind)

    def typed(self, name: str, is_text: bool) -> str:
        """A test that is false for the types that a cast would wrongly pass as text, or numbers."""
        raise NotImplementedError

    def present(self, name: str, kind: str) -> str | None:
        """A test that a column holds a value, where the test of its size is not one."""
        return f"{name} IS NOT NULL" if kind == "text" else None

    def absent(self, name: str, kind: str) -> str:
        """A test that a column is NULL or, where the engine has one, NaN."""
        return f"{name} IS NULL"

    def identity(self, name: str) -> object:
        """What the engine tells column names apart by."""
        return name.encode().lower()

    def text(self, value: str) -> str:
        return self.quoted(value, "'")

    def name(self, identifier: str) -> str:
        return self.quoted(identifier, self.quote)

    def quoted(self, text: str, quote: str) -> str:
        if "\0" in text:
            raise UnsupportedError(f"SQL cannot hold the NUL character in {text!r}.")
        return quote + text.replace(quote, quote * 2) + quote

    def check_names(self, inputs: Sequence[Input]) -> None:
        seen: dict[object, str] = {}
        for name, _ in inputs:
            if (other := seen.setdefault(self.identity(name), name)) != name:
                raise UnsupportedError(
                    f"{self.target.name} cannot tell the columns {other!r} and {name!r} apart. "
                    "Rename one, and fit again."
                )

    def guarded(self, tests: Iterable[str], values: Mapping[str, Step]) -> dict[str, str]:
        """Each value as an expression that is NULL unless the row passes every test."""
        exits = "".join(f"  WHEN ({test}) IS NOT TRUE THEN NULL\n" for test in tests)
        texts = {name: self.spell(value).text for name, value in values.items()}
        if len(texts) * len(exits) + sum(map(len, texts.values())) > LONGEST_TEXT:
            raise too_long()
        return {
            name: f"CASE\n{exits}  ELSE {text}\nEND" if exits else f"({text})"
            for name, text in texts.items()
        }

    def staged(self, program: Program, prefix: str) -> tuple[list[Columns], dict[str, str]]:
        """Stages that compute the guards and the shared steps once, and results that read them."""
        stages: list[Columns] = []

        def passing(passed: list[str], guards: Sequence[Step]) -> list[str]:
            if not (tests := self.tests(guards)):
                return passed
            name = f"{prefix}passes{len(stages)}"
            stages.append(self.guarded([*passed, *tests], {name: constant(True)}))
            return [name]

        passed = passing([], program.guards[: program.guards_of_shared])
        steps = [step for step in program.shared if not step.is_constant][:MOST_SHARED]
        if shared := {f"{prefix}shared{at}": step for at, step in enumerate(steps)}:
            stages.append(self.guarded(passed, shared))
            self.spelt = {step: Code(name) for name, step in shared.items()}
        passed = passing(passed, program.guards[program.guards_of_shared :])
        return stages, self.guarded(passed, program.results)

    def tests(self, guards: Sequence[Step]) -> list[str]:
        """The distinct guards that can fail here, in order."""
        return list(filter(None, dict.fromkeys(map(self.guard, guards))))

    def guard(self, test: Step) -> str:
        """A guard, or "" if it always holds here."""
        if test.op == "where" and test.args[1].is_constant and test.args[1].detail is True:
            inner = self.guard(test.args[2])
            # Only CASE promises not to compute the guard for the rows that it does not bind.
            return inner and f"CASE WHEN {self.spell(test.args[0]).text} THEN TRUE ELSE {inner} END"
        return self.spell(test).text

    def literal(self, value: float | str) -> str:
        if isinstance(value, bool):
            return str(value).upper()
        return self.text(value) if isinstance(value, str) else self.number(float(value))

    def compared(self, step: Step) -> str:
        """A step as one side of a comparison."""
        return self.operand(step, SUM)

    def operand(self, step: Step, least: int) -> str:
        text, precedence = self.spell(step)
        return text if precedence >= least else f"({text})"

    def spell(self, step: Step) -> Code:
        if step not in self.spelt:
            self.spelt[step] = self.code(step)
            if len(self.spelt[step].text) > LONGEST_TEXT:
                raise too_long()
        return self.spelt[step]

    def code(self, step: Step) -> Code:
        op, args, detail = step.op, step.args, step.detail
        if op in OPERATORS:
            return self.infix(op, args)
        match op:
            case "constant":
                return Code(self.literal(detail))
            case "column":
                name = self.name(detail.name)
                if detail.kind != "text":
                    return Code(self.numeric_column(name, detail.kind))
                # The column's own collation might take 'Aa' for 'aa'.
                return Code(f"({self.text_column(name)} COLLATE {self.exact_collation})")
            case "parsed":
                return Code(self.parsed(self.name(detail.name), detail.kind))
            case "digits":
                return Code(f"CAST(CAST({self.spell(args[0]).text} AS BIGINT) AS TEXT)")
            case "present":
                name = self.name(detail.name)
                return Code(self.present(name, detail.kind) or "", COMPARISON)
            case "absent":
                return Code(self.absent(self.name(detail[0].name), detail[0].kind), LOGIC)
            case "typed":
                name = self.name(detail.name)
                return Code(self.typed(name, detail.kind == "text"), COMPARISON)
            case "negate":
                return Code(f"-({self.spell(args[0]).text})", PRODUCT)
            case "not":
                return Code(f"NOT {self.operand(args[0], ATOM)}", LOGIC)
            case "in":
                values = ", ".join(map(self.literal, detail))
                return Code(f"{self.compared(args[0])} IN ({values})", COMPARISON)
            case "named":
                return Code(self.named(detail))
            case "scope":
                named = {own.detail: self.spell(own.args[0]).text for own in args[1:]}
                return Code(self.scope(self.spell(args[0]).text, named))
            case "where":
                return Code(self.where(step))
            case "select":
                return Code(self.select(list(zip(args, detail[0], strict=True)), detail[1]))
        arguments = ", ".join(self.spell(arg).text for arg in args)
        return Code(f"{self.functions.get(op, op)}({arguments})")

    def named(self, name: str) -> str:
        return f"fastlogit_row.{name}"

    def scope(self, body: str, values: dict[str, str]) -> str:
        # The offset stops the engine from copying each value into every place that reads it.
        columns = ", ".join(f"{value} AS {name}" for name, value in values.items())
        return f"(SELECT {body} FROM (SELECT {columns} LIMIT 1 OFFSET 0) AS fastlogit_row)"

    def infix(self, op: str, args: Sequence[Step]) -> Code:
        symbol, precedence = OPERATORS[op]
        first = self.operand(args[0], precedence + (precedence < SUM))
        rest = [self.operand(arg, precedence + 1) for arg in args[1:]]
        space = "\n    " if len(args) > 2 else " "
        return Code(f"{space}{symbol} ".join([first, *rest]), precedence)

    def where(self, step: Step) -> str:
        # The longer branch continues one flat CASE, since SQLite's parser has a shallow stack.
        cases = ""
        while step.op == "where":
            test, yes, no = (self.spell(arg).text for arg in step.args)
            if step.args[1].op == "where" and len(yes) > len(no):
                cases, step = f"{cases}WHEN ({test}) IS NOT TRUE THEN {no} ", step.args[1]
            else:
                cases, step = f"{cases}WHEN {test} THEN {yes} ", step.args[2]
        return f"CASE {cases}ELSE {self.spell(step).text} END"

    def select(self, keyed: list[Keyed], table: Any) -> str:
        if not keyed:
            return self.spell(constant(table)).text
        if self.lookups is not None and (found := self.lookups.select(keyed, table)):
            return found
        (value, key), *rest = keyed
        x, entries = self.compared(value), [self.select(rest, entry) for entry in table]
        if isinstance(key, LevelKey):
            return self.by_level(x, list(map(self.literal, key.values)), entries, not rest)
        below = "<=" if key.right else "<"
        pairs = zip(map(self.number, key.breaks), entries, strict=False)
        cases = "".join(f"WHEN {x} {below} {end} THEN {entry} " for end, entry in pairs)
        return f"CASE {cases}ELSE {entries[-1]} END" if cases else f"({entries[0]})"

    def by_level(self, x: str, levels: list[str], entries: list[str], are_constants: bool) -> str:
        """The entry of the level that `x` equals, or NULL."""
        pairs = zip(levels, entries, strict=True)
        return f"CASE {x} {' '.join(f'WHEN {level} THEN {entry}' for level, entry in pairs)} END"


class DuckDB(Dialect):
    target = Target("DuckDB", ("log2", "log10"), branches=True)
    functions: ClassVar = {"min": "least", "max": "greatest"}
    with_stages = staticmethod(with_exclusions)

    def number(self, value: float) -> str:
        if math.isnan(value):
            return "CAST(NULL AS DOUBLE)"
        # Without an exponent it would be a DECIMAL.
        return repr(value) if "e" in repr(value) else repr(value).removesuffix(".0") + "e0"

    def scope(self, body: str, values: dict[str, str]) -> str:
        # A subquery would be computed also for the rows that a guard has turned away.
        fields = ", ".join(f"'{name}': {value}" for name, value in values.items())
        return f"[{body} FOR fastlogit_row IN [{{{fields}}}]][1]"

    def by_level(self, x: str, levels: list[str], entries: list[str], are_constants: bool) -> str:
        if len(levels) < MANY_LEVELS or not are_constants:
            return super().by_level(x, levels, entries, are_constants)
        # DuckDB copies a CASE's operand into every WHEN, and for a cross that operand is long.
        return f"[{', '.join(entries)}][list_position([{', '.join(levels)}], {x})]"

    def numeric_column(self, name: str, kind: str) -> str:
        return f"TRY_CAST({name} AS DOUBLE)"

    def absent(self, name: str, kind: str) -> str:
        is_nan = f" OR isnan({self.numeric_column(name, kind)}) IS TRUE"
        return super().absent(name, kind) + is_nan * (kind != "text")

    def typed(self, name: str, is_text: bool) -> str:
        return f"typeof({name}) {'' if is_text else 'NOT '}SIMILAR TO '(VARCHAR|ENUM)(?s).*'"


class SQLite(Dialect):
    target = Target("SQLite", branches=True)
    # In double quotes, the name of a column that is absent would be taken for text.
    quote = "`"
    with_stages = staticmethod(with_distinct_inputs)
    # The join costs a row about as much as 5 classes do that each repeat 4 linear predictors.
    most_repeats = 20

    def number(self, value: float) -> str:
        if math.isnan(value):
            return "NULL"
        # SQLite reads some shorter spellings as a neighbouring float.
        text = f"{value:.17g}"
        return text + ".0" if text.lstrip("-").isdigit() else text

    def numeric_column(self, name: str, kind: str) -> str:
        return f"CAST({name} AS REAL)"

    def typed(self, name: str, is_text: bool) -> str:
        return f"typeof({name}) " + ("= 'text'" if is_text else "IN ('integer', 'real')")

    def present(self, name: str, kind: str) -> str | None:
        # Any column can hold text, which a cast makes 0 if it is not a number.
        return super().present(name, kind) or f"CAST({name} AS NUMERIC) = {name}"


class PostgreSQL(Dialect):
    target = Target("PostgreSQL", ("log10",), branches=True, raises=True)
    # Unlike least and greatest, these keep a NULL.
    functions: ClassVar = {"min": "float8smaller", "max": "float8larger", "log10": "log"}
    exact_collation = '"C"'

    def number(self, value: float) -> str:
        return ("NULL" if math.isnan(value) else repr(value).removesuffix(".0")) + "::float8"

    def numeric_column(self, name: str, kind: str) -> str:
        if kind == "number":
            return f"{name}::float8"
        return self.parsed(name, kind)

    def text_column(self, name: str) -> str:
        # A cast would drop the padding of char(n), which the rows keep when they are fetched.
        padded = f"pg_typeof({name}) = 'bpchar'::regtype AND {name} IS NOT NULL"
        return f"CASE WHEN {padded} THEN concat({name}) ELSE {name}::text END"

    def parsed(self, name: str, kind: str) -> str:
        # A cast of other text, or of a number that overflows, would abort the query.
        text, truths = f"{name}::text", ""
        number = "^[-+]?([0-9]{1,99}[.]?|[.][0-9])[0-9]{0,99}(e[-+]?[0-9]{1,2})?$"
        if kind == "logical":
            truths = f"WHEN lower({text}) = 'true' THEN 1 WHEN lower({text}) = 'false' THEN 0 "
        return f"CASE {truths}WHEN {text} ~* '{number}' THEN {text}::float8 END"

    def typed(self, name: str, is_text: bool) -> str:
        # Enums and domains have no fixed names, so the wrong types are listed.
        numbers = "int2,int4,int8,float4,float8,numeric,bool,date,timestamp,timestamptz"
        wrong = numbers if is_text else "text,varchar,bpchar"
        return f"pg_typeof({name}) <> ALL ('{{{wrong}}}'::regtype[])"

    def absent(self, name: str, kind: str) -> str:
        return super().absent(name, kind) + f" OR {name}::text = 'NaN'" * (kind != "text")

    def identity(self, name: str) -> object:
        return name.encode()[:63]

    def text(self, value: str) -> str:
        # What a backslash means in a plain literal depends on a setting of the server.
        plain = super().text(value)
        return "E" + plain.replace("\\", "\\\\") if "\\" in value else plain


DIALECTS = {"duckdb": DuckDB, "sqlite": SQLite, "postgresql": PostgreSQL, "postgres": PostgreSQL}


def expression(model: FitResult, dialect: str, type: str, table: str | None, unseen: str) -> str:
    """One expression, a list of them with names, or with `table` a whole query."""
    program_for = partial(translate, model, type=type, unseen=unseen)
    return program_as_sql(program_for, model.plan, dialect, table)


def program_as_sql(
    program_for: Callable[[Target], Program], plan: Plan, dialect: str, table: str | None
) -> str:
    """The SQL of any program over a plan's raw columns."""
    check_choice("dialect", dialect, DIALECTS)
    writer = DIALECTS[dialect]()
    writer.check_names(plan.inputs)
    program = program_for(writer.target)
    is_single = list(program.results) == [program.name]
    writer.check_names([Input(name, "number") for name in program.results])
    if table is not None:
        writer.lookups = Lookups(writer, [name for name, _ in plan.inputs])
    repeats = len(program.results) * len(program.shared) if len(program.results) > 1 else 0
    if writer.lookups is not None and plan.inputs and repeats > writer.most_repeats:
        stages, results = writer.staged(program, writer.lookups.prefix)
    else:
        stages, results = [], writer.guarded(writer.tests(program.guards), program.results)
    named = {writer.name(name): text for name, text in results.items()}
    if writer.lookups is None:
        return results[program.name] if is_single else listed(named)
    query = writer.lookups.query(table, stages, named)
    return writer.with_stages(query) if stages else with_lateral_joins(query)
