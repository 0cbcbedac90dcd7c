"""Writes formulas and names as R does. Coefficients are named with these."""

import re

from ..plan.levels import number_text
from .parser import KEYWORDS, Node
from .tokens import ESCAPES

_TIGHT = frozenset(("/", "^", ":", "%%", "%/%"))
_RESERVED = KEYWORDS | {"if", "else", "repeat", "while", "function", "for", "in", "next", "break"}
_BAD_START = re.compile(r"_|\.[0-9]")
_ESCAPED = str.maketrans({character: f"\\{code}" for code, character in ESCAPES.items()})


def deparse(node: Node) -> str:
    """A part of a formula, with R's spacing and quotes."""
    kind, text, _, args, labels = node
    if kind == "name":
        return name_text(text)
    if kind == "number":
        return number_text(node.number)
    if kind == "text":
        return _quote(text, '"')
    parts = [deparse(arg) for arg in args]
    if kind == "group":
        return f"({parts[0]})"
    if kind == "chain":
        joints = [operator if operator in _TIGHT else f" {operator} " for operator in labels]
        return parts[0] + "".join(map(str.__add__, joints, parts[1:]))
    if kind == "call":
        named = (
            f"{name_text(label)} = {part}" if label else part
            for label, part in zip(labels, parts, strict=True)
        )
        return f"{text}({', '.join(named)})"
    return text + "".join(parts)


def name_text(name: str) -> str:
    """A column's name, between backticks if R needs them."""
    plain = name.replace(".", "_").isidentifier() and not _BAD_START.match(name)
    return name if plain and name != "." and name not in _RESERVED else _quote(name, "`")


def _quote(text: str, mark: str) -> str:
    return mark + text.translate(_ESCAPED).replace(mark, f"\\{mark}") + mark
