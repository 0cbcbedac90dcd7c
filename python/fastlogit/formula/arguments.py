"""Matches a call's arguments to a function's parameters, as R does."""

from collections.abc import Callable
from typing import NamedTuple

from ..plan.expr import Expr
from ..util.errors import FormulaError, listing, suggestion
from .deparse import deparse
from .parser import Node
from .values import Column, Constant, Scope, Value


def bind(node: Node, signature: str) -> dict[str, Node]:
    """A call's arguments by parameter. In the signature, those after ``*`` must be named."""
    positional, _, named_only = (part.split() for part in signature.partition("*"))
    parameters = positional + named_only
    if parameters == ["..."]:
        for label, arg in zip(node.labels, node.args, strict=True):
            if label:
                raise arg.error(f"{node.text}() has no argument {label!r}.")
        return {str(position): arg for position, arg in enumerate(node.args)}
    bound: dict[str, Node] = {}
    for label, arg in zip(node.labels, node.args, strict=True):
        if not label:
            continue
        matches = [label] if label in parameters else [p for p in parameters if p.startswith(label)]
        if len(matches) != 1:
            hint = suggestion(label, parameters) or f" It takes {listing(parameters)}."
            raise _label_error(node, label, arg, f"{node.text}() has no argument {label!r}.{hint}")
        if matches[0] in bound:
            raise _label_error(node, label, arg, f"{matches[0]!r} is given twice.")
        bound[matches[0]] = arg
    free = (parameter for parameter in positional if parameter not in bound)
    for label, arg in zip(node.labels, node.args, strict=True):
        if label:
            continue
        if (parameter := next(free, None)) is None:
            raise arg.error(
                f"this is one argument too many for {node.text}({', '.join(positional)})."
            )
        bound[parameter] = arg
    return bound


def _label_error(node: Node, label: str, arg: Node, message: str) -> FormulaError:
    source = arg.place.source
    start = source.rfind(label, node.place.start, arg.place.start)
    return (arg.place._replace(start=start, end=start + len(label)) if start >= 0 else arg).error(
        message
    )


class Call:
    """A call's evaluated arguments, each checked as it is taken. ``NULL`` is as if not given."""

    def __init__(self, node: Node, signature: str, scope: Scope, evaluate: "Evaluate") -> None:
        self.node, self.scope, self.evaluate = node, scope, evaluate
        self.nodes = bind(node, signature)
        # `contr` names a kind of contrast, and is not a value.
        names = [name for name in self.nodes if name != "contr"]
        values = scope.each(lambda name: evaluate(self.nodes[name], scope), names)
        self.values = {
            name: value for name, value in zip(names, values, strict=True) if value != Constant(())
        }

    def __contains__(self, name: str) -> bool:
        return name in self.values

    @property
    def label(self) -> str:
        """The call, as messages show it."""
        return deparse(self.node)

    def error(self, name: str, message: str) -> FormulaError:
        """An error that points at an argument."""
        return self.nodes.get(name, self.node).error(message)

    def value(self, name: str) -> Value:
        """An argument that must be given."""
        if name not in self.values:
            raise self.node.error(f"{self.node.text}() needs the argument {name!r}.")
        return self.values[name]

    def column(self, name: str) -> Column:
        """An argument that depends on the row."""
        if isinstance(value := self.value(name), Constant):
            raise self.error(name, f"{self.node.text}() needs a column here, without quotes.")
        return self.scope.per_row(value, self.nodes[name])

    def numeric(self, name: str) -> Expr:
        """A column of numbers."""
        return self.scope.number(self.column(name), self.nodes[name])

    def constant(self, name: str) -> Constant:
        """An argument that is the same for every row."""
        if not isinstance(value := self.value(name), Constant):
            raise self.error(name, f"{name!r} must be a constant, not a column.")
        return value

    def numbers(self, name: str, *, finite: bool = True) -> list[float]:
        """Constant numbers."""
        constant = self.constant(name)
        if constant.kind != "number":
            raise self.error(name, f"{name!r} must be numeric.")
        numbers = list(map(float, constant.values))
        if finite and float("inf") in map(abs, numbers):
            raise self.error(name, f"{name!r} must be finite.")
        return numbers

    def number(self, name: str) -> float:
        """One constant number."""
        if len(numbers := self.numbers(name)) != 1:
            raise self.error(name, f"{name!r} must be one number.")
        return numbers[0]

    def whole(self, name: str, least: int, most: int, default: int | None = None) -> int:
        """One whole number within limits."""
        if default is not None and name not in self:
            return default
        number = self.number(name)
        if number % 1 or not least <= number <= most:
            raise self.error(name, f"{name!r} must be a whole number from {least} to {most:,}.")
        return int(number)

    def within(self, name: str, least: float, most: float, default: float) -> float:
        """One number within limits."""
        number = self.number(name) if name in self else default
        if not least <= number <= most:
            limit = f"from {least} to {most}" if most < float("inf") else f"at least {least}"
            raise self.error(name, f"{name!r} must be {limit}.")
        return number

    def flag(self, name: str, default: bool) -> bool:
        """``TRUE`` or ``FALSE``."""
        if name not in self:
            return default
        values = self.constant(name).values
        if values not in ((0,), (1,)):
            raise self.error(name, f"{name!r} must be TRUE or FALSE.")
        return bool(values[0])


Evaluate = Callable[[Node, Scope], Value]


class Function(NamedTuple):
    """A function of the formula language."""

    signature: str
    apply: Callable[[Call], Value]
