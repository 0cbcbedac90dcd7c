"""The types of a plan's entries. ``rust/core/src/data/plan/schema.rs`` says what each means."""

from typing import Literal, NotRequired, TypedDict

from .expr import Expr
from .levels import Level


class InputEntry(TypedDict):
    """A raw column."""

    name: str
    kind: str
    optional: NotRequired[bool]


class VariableEntry(TypedDict):
    """A number; a curve, which has pieces; or a factor, which has levels."""

    kind: Literal["number", "curve", "factor"]
    name: str
    expr: Expr
    breaks: NotRequired[list[float]]
    origins: NotRequired[list[float]]
    scale: NotRequired[float]
    coefficients: NotRequired[list[list[list[float]]]]
    levels: NotRequired[list[list[Level | None]]]
    labels: NotRequired[list[str]]
    other: NotRequired[int]
    counts: NotRequired[list[list[float]]]
    monotone: NotRequired[bool]


Coding = Literal["treatment", "full"] | dict[Literal["matrix"], list[list[float]]]


class PartEntry(TypedDict):
    """A variable in a term."""

    variable: int
    coding: NotRequired[Coding]


class TermEntry(TypedDict):
    """The row-wise product of some variables' columns."""

    name: str
    parts: list[PartEntry]
    cells: NotRequired[list[int]]
    columns: list[str]
