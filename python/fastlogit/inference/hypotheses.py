"""Linear equations in the coefficients, read from text such as ``2*x1 - x2 = 0.5``.

Names such as ``I(x - 1)`` and ``regionNorth, East`` hold operators, so at each place the longest
name that the model has is taken first.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..formula.tokens import Place, Token
from ..plan.names import find_name
from ..results.result import FitResult
from ..util.errors import FormulaError, suggestion
from ..util.typing import Floats
from .common import positions_of

_DEEPEST = 50
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_SYMBOL = re.compile(r"==|[-+*/=,()]")
_WORD = re.compile(r"[^-+*/=,)\s]*")


def zero_rows(model: FitResult, positions: Iterable[int]) -> Floats:
    """The equations that set these coefficients to 0, aliased ones apart."""
    aliased = set(model.estimates.aliased)
    kept = [position for position in positions if position not in aliased]
    equations = np.zeros((len(kept), len(model.names) + 1))
    equations[np.arange(len(kept)), kept] = 1
    return equations


def equations_of(text: str, model: FitResult) -> Floats:
    """A row for each equation: the coefficients' weights, then the right-hand side."""
    reader = _Reader(text, model)
    equations = [reader.hypothesis()]
    while reader.take(","):
        equations.append(reader.hypothesis())
    if reader.next.kind != "end":
        raise reader.next.place.error("an operator, or ',' between hypotheses, is missing here.")
    return np.vstack(equations)


def combination_of(text: str, model: FitResult) -> Floats:
    """The coefficients' weights in a linear expression, and then its constant."""
    reader = _Reader(text, model)
    place, form = reader.next.place, reader.sum()
    if reader.next.kind != "end":
        raise reader.next.place.error(
            "a combination ends here. Give several as a list, and test equations with wald_test."
        )
    if not np.isfinite(form).all():
        raise place.error("a number in this combination is not finite.")
    return form


def _operand_at(text: str, start: int) -> str:
    """The text up to the next operator that is outside parentheses."""
    depth = 0
    for at in range(start, len(text)):
        depth += (text[at] == "(") - (text[at] == ")")
        if depth < 0 or (depth == 0 and text[at] in "-+*/=,"):
            return text[start:at].rstrip()
    return text[start:].rstrip()


def _tokens(text: str, names: Sequence[str]) -> Iterator[Token]:
    # Backticks tell a column that is called 1 from the number.
    spellings = {f"`{name}`": name for name in names}
    spellings |= {name: name for name in names if name and not _NUMBER.fullmatch(name)}
    longest_first, at = sorted(spellings, key=len, reverse=True), 0

    def word_at(start: int) -> str:
        return match[0] if (match := _WORD.match(text, start)) else ""

    while (at := len(text) - len(text[at:].lstrip())) < len(text):
        found = (s for s in longest_first if text.startswith(s, at) and not word_at(at + len(s)))
        spelt, operand = next(found, ""), _operand_at(text, at)
        is_longer = len(operand) > len(spelt) and not _NUMBER.fullmatch(operand)
        if is_longer and (respelt := find_name(operand, names)):
            kind, meaning, spelt = "name", respelt, operand
        elif spelt:
            kind, meaning = "name", spellings[spelt]
        elif match := _NUMBER.match(text, at) or _SYMBOL.match(text, at):
            spelt = match[0]
            kind, meaning = ("number", spelt) if match.re is _NUMBER else ("symbol", spelt[0])
        else:
            word = operand if "(" in operand else word_at(at)
            raise Place(text, at, at + len(word)).error(
                f"the model has no coefficient or term {word!r}.{suggestion(word, names)}"
            )
        yield Token(kind, meaning, Place(text, at, at + len(spelt)))
        at += len(spelt)
    yield Token("end", "", Place(text, at, at))


class _Reader:
    """A linear form is a weight for each coefficient, then a constant."""

    def __init__(self, text: str, model: FitResult) -> None:
        self.model, self.depth = model, 0
        self.terms = {term.name: positions_of(model, [term]) for term in model.plan.terms}
        self.tokens = list(_tokens(text, [*model.names, *self.terms]))[::-1]

    @property
    def next(self) -> Token:
        return self.tokens[-1]

    def take(self, symbols: str) -> str:
        is_there = self.next.kind == "symbol" and self.next.text in symbols
        return self.tokens.pop().text if is_there else ""

    def hypothesis(self) -> Floats:
        kind, name, place = self.next
        if kind == "name" and name in self.terms and name not in self.model.names:
            following = [token.text for token in self.tokens[-2:-5:-1]]
            for ending in ([], ["=", "0"]):
                if following[: len(ending) + 1] in ([*ending, ""], [*ending, ","]):
                    del self.tokens[-1 - len(ending) :]
                    return zero_rows(self.model, self.terms[name])
        sides = [self.sum()]
        while self.take("="):
            sides.append(self.sum())
        equations = np.diff(sides, axis=0) if len(sides) > 1 else np.array(sides)
        equations[:, -1] *= -1
        if not np.isfinite(equations).all():
            raise place.error("a number in this hypothesis is not finite.")
        return equations

    def sum(self) -> Floats:
        with np.errstate(all="ignore"):
            form = self.product()
            while sign := self.take("+-"):
                form += self.product() * (1 if sign == "+" else -1)
        return form

    def product(self) -> Floats:
        form = self.operand()
        while operator := self.take("*/"):
            place, other = self.next.place, self.operand()
            if not other[:-1].any():
                form = form * other[-1] if operator == "*" else form / other[-1]
            elif operator == "*" and not form[:-1].any():
                form = other * form[-1]
            else:
                raise place.error("this is not linear: multiply and divide only by numbers.")
        return form

    def operand(self) -> Floats:
        sign = -1.0 if self.take("+-") == "-" else 1.0
        kind, text, place = self.tokens.pop()
        names, form = self.model.names, np.zeros(len(self.model.names) + 1)
        if kind == "number":
            form[-1] = sign * float(text)
            # As in "2 x1".
            return form[-1] * self.operand() if self.next.kind == "name" else form
        if (kind, text) == ("symbol", "("):
            self.depth += 1
            if self.depth > _DEEPEST:
                raise place.error(f"the limit is {_DEEPEST} levels of parentheses.")
            form = self.sum()
            if not self.take(")"):
                raise place.error("this parenthesis is never closed.")
            self.depth -= 1
            return sign * form
        if kind != "name":
            raise place.error("a coefficient's name or a number should be here.")
        positions = [at for at, name in enumerate(names) if name == text] or self.terms[text]
        if len(positions) != 1:
            raise self._ambiguous(text, place)
        form[positions] = sign
        return form

    def _ambiguous(self, name: str, place: Place) -> FormulaError:
        if name in self.model.names:
            return place.error("several coefficients have this name. Pass a matrix instead.")
        example = self.model.names[self.terms[name][0]]
        return place.error(
            f"a term of several columns can only be tested against 0. Name one, as {example!r}."
        )
