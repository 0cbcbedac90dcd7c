"""Reads a formula into a tree, by R's grammar."""

from collections.abc import Iterator
from typing import NamedTuple

from ..util.errors import FormulaError
from . import limits
from .tokens import BACKTICKS, Place, Token, tokenize

_OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _SPECIAL, _COLON, _SIGN, _POWER = range(10)
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_PRECEDENCE = {
    **dict.fromkeys(("|", "||"), _OR),
    "&": _AND,
    **dict.fromkeys(COMPARISONS, _COMPARE),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/"), _PRODUCT),
    **dict.fromkeys(("%in%", "%%", "%/%"), _SPECIAL),
    ":": _COLON,
    "^": _POWER,
}
KEYWORDS = frozenset(("TRUE", "FALSE", "Inf", "NULL", "NA", "NaN"))
_HINTS = {
    "~": "a formula has only one '~'.",
    "=": "'=' only names an argument. To compare, write '=='.",
    "[": "a column cannot be indexed. To choose rows, pass subset=.",
    ")": "this bracket closes nothing.",
    **dict.fromkeys(("&&", "and"), "write '&' for 'and'."),
    "or": "write '|' for 'or'.",
    "in": "write '%in%' for 'in'.",
}
_PYTHON_OPERATORS = {"~": " For 'not', write '!'.", "/": " For Python's '//', write '%/%'."}


class Node(NamedTuple):
    """A part of a formula.

    ======== ======================== =========================================================
    kind     text                     args, labels
    ======== ======================== =========================================================
    name     a column's name
    number   as it was typed
    text     what the quotes hold
    keyword  ``TRUE``, ``Inf``, ...
    dot      ``.``
    group                             what the brackets hold
    unary    the operator             its operand
    chain    the first operator       operands of equal precedence; the operators between them
    call     the function             the arguments; their names, or ""
    ======== ======================== =========================================================

    Chains are flat, so that a sum of thousands of terms is not a tree of that depth.
    """

    kind: str
    text: str
    place: Place
    args: tuple["Node", ...] = ()
    labels: tuple[str, ...] = ()

    def error(self, message: str) -> FormulaError:
        """An error that points at this part."""
        return self.place.error(message)

    def parts(self) -> Iterator["Node"]:
        """This node and all those inside it."""
        yield self
        for arg in self.args:
            yield from arg.parts()

    @property
    def number(self) -> float:
        """The value of a number."""
        digits = self.text.removesuffix("L")
        if digits[:2] not in ("0x", "0X"):
            return float(digits)
        return float.fromhex(digits) if len(digits) < 200 else float("inf")


def parse(source: str) -> tuple[Node, Node]:
    """The two sides of a formula."""
    parser = _Parser(source)
    example = "as in 'y ~ x1 + x2'"
    if parser.at("~"):
        raise parser.next.place.error(f"the response is missing before '~', {example}.")
    if not any(token[:2] == ("symbol", "~") for token in parser.tokens):
        raise Place(source, 0, len(source)).error(
            f"a formula needs '~' between the response and the predictors, {example}."
        )
    left = parser.expression()
    if not parser.take("~"):
        raise parser.unexpected()
    right = parser.expression()
    if parser.next.kind != "end":
        raise parser.unexpected()
    return left, right


class _Parser:
    def __init__(self, source: str) -> None:
        self.tokens = tokenize(source)
        self.position = 0
        self.depth = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def advance(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def at(self, symbol: str, ahead: int = 0) -> bool:
        return self.tokens[self.position + ahead][:2] == ("symbol", symbol)

    def take(self, symbol: str) -> bool:
        found = self.at(symbol)
        self.position += found
        return found

    def since(self, start: Place) -> Place:
        return start._replace(end=self.tokens[self.position - 1].place.end)

    def precedence(self) -> int:
        return _PRECEDENCE.get(self.next.text, -1) if self.next.kind == "symbol" else -1

    def expression(self, floor: int = _OR) -> Node:
        """Operands joined by operators that bind at least as tightly as `floor`."""
        self.depth += 1
        if self.depth > limits.NESTING:
            raise self.next.place.error(
                f"the formula is nested too deeply: the limit is {limits.NESTING} levels."
            )
        start = self.next.place
        node = self.operand()
        while (level := self.precedence()) >= floor:
            operands = [node]
            operators: list[str] = []
            while self.precedence() == level:
                if operators and level == _COMPARE:
                    raise self.next.place.error("comparisons do not chain: write 'a < x & x < b'.")
                operators.append(self.advance().text)
                operands.append(self.expression(level if level == _POWER else level + 1))
            node = Node("chain", operators[0], self.since(start), tuple(operands), tuple(operators))
        self.depth -= 1
        return node

    def operand(self) -> Node:
        kind, text, place = self.advance()
        if kind == "name" and self.at("("):
            return self.call(text, place, self.advance(), ")")
        if kind == "name":
            return Node(
                "dot" if text == "." else "keyword" if text in KEYWORDS else kind, text, place
            )
        if kind == "quoted":
            return Node("name", text, place)
        if kind in ("number", "text"):
            return Node(kind, text, place)
        if text in ("-", "+", "!"):
            inner = self.expression(_NOT if text == "!" else _SIGN)
            return Node("unary", text, self.since(place), (inner,))
        opening = Token(kind, text, place)
        if text == "(":
            inner = self.expression()
            self.close(opening, ")")
            return Node("group", "", self.since(place), (inner,))
        if text == "[":
            return self.call("c", place, opening, "]")
        if kind == "end":
            raise place.error("the formula ends where a name or a number should follow.")
        hint = _PYTHON_OPERATORS.get(text, "")
        raise place.error(f"a name or a number should come before {text!r}.{hint}")

    def call(self, function: str, start: Place, opening: Token, closing: str) -> Node:
        args: list[Node] = []
        labels = []
        while not self.at(closing) if not args else self.take(","):
            named = self.next.kind in ("name", "quoted", "text") and self.at("=", ahead=1)
            labels.append(self.next.text if named else "")
            self.position += 2 * named
            args.append(self.expression())
        self.close(opening, closing)
        place = self.since(start)
        if function != "Q":
            return Node("call", function, place, tuple(args), tuple(labels))
        if labels != [""] or args[0].kind != "text":
            raise place.error('Q() takes one name in quotes, as in Q("unit price").')
        return Node("name", args[0].text, place)

    def close(self, opening: Token, closing: str) -> None:
        if self.next.kind == "end":
            raise opening.place.error("this bracket is never closed.")
        if not self.take(closing):
            raise self.unexpected()

    def unexpected(self) -> FormulaError:
        """The error for a token that cannot follow an operand."""
        kind, text, place = self.next
        if kind in ("symbol", "name") and text in _HINTS:
            return place.error(_HINTS[text])
        if text == ",":
            return place.error("terms are joined by '+', not by ','.")
        if kind == "symbol" and text != "(":
            return place.error(f"{text!r} cannot be used here.")
        return place.error(f"an operator, such as '+', is missing before this. {BACKTICKS}")
