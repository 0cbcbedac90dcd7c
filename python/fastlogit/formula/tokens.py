"""Splits a formula into tokens, and points at places in it."""

import re
import unicodedata
from typing import NamedTuple

from ..data.column import has_surrogate
from ..util.errors import FormulaError
from . import limits

# Any character beyond ASCII may be in a name here: `\w` leaves out the vowel signs of many scripts.
_LETTER = r"[^\s\x00-\x2d\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f]"
_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>(?:0[xX][0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?)
    | (?P<name>{_LETTER}+(?:::{_LETTER}+)?)
    | (?P<quoted>`(?:[^`\\]|\\.)*+`)
    | (?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
    | (?P<symbol>%[a-z*/]*%|\*\*|[<>=!]=|&&|\|\||[-+*/^:~<>=!&|,()\[\]])
    | (?P<end>\Z)
    | (?P<stray>.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|.)", re.DOTALL)
ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}
BACKTICKS = "A name with spaces or signs in it goes between backticks: `like this`."
_STRAY_HINTS = {
    **dict.fromkeys("\"'`", "this quote is never closed."),
    "$": "'$' is not needed: write the column's name alone.",
    "%": f"'%' is not an operator: the remainder is '%%'. {BACKTICKS}",
}
_SHOWN = 60


class Place(NamedTuple):
    """A stretch of a formula."""

    source: str
    start: int
    end: int

    def error(self, message: str) -> FormulaError:
        """An error whose message ends with the formula, and carets under this stretch."""
        end = min(self.end, self.start + _SHOWN)
        first, last = max(0, self.start - _SHOWN), end + _SHOWN // 2
        before = "..." * (first > 0) + _printable(self.source[first : self.start])
        marked = _printable(self.source[self.start : end])
        after = _printable(self.source[end:last]) + "..." * (last < len(self.source))
        carets = " " * _width(before) + "^" * max(1, _width(marked))
        return FormulaError(f"{message}\n  {before}{marked}{after}\n  {carets}")


class Token(NamedTuple):
    """A number, a name, a quoted name, text, a symbol, or the end."""

    kind: str
    text: str
    place: Place


def tokenize(source: str) -> list[Token]:
    """The formula's tokens. The last has the kind "end"."""
    if len(source) > limits.LENGTH:
        raise FormulaError(
            f"the formula has {len(source):,} characters, and the limit is {limits.LENGTH:,}. "
            "Write '.' for all other columns, or pass a matrix to glm_fit."
        )
    tokens = []
    for match in _TOKEN.finditer(source):
        kind = match.lastgroup or ""
        text, place = match[kind], Place(source, *match.span(kind))
        if kind == "stray":
            raise _stray(source, place.start)
        if kind == "name" and not text.isascii():
            for position, character in enumerate(text, place.start):
                if character not in ".:" and not f"a{character}".isidentifier():
                    raise _stray(source, position)
        elif kind in ("quoted", "text"):
            text = _unescape(text[1:-1], place)
        tokens.append(Token(kind, "^" if kind == "symbol" and text == "**" else text, place))
        if kind == "end":
            break
    return tokens


def _stray(source: str, position: int) -> FormulaError:
    character = source[position]
    described = "" if character.isascii() else f" ({unicodedata.name(character, 'no name')})"
    message = f"{character!r}{described} has no meaning in a formula. {BACKTICKS}"
    return Place(source, position, position + 1).error(_STRAY_HINTS.get(character, message))


def _unescape(body: str, place: Place) -> str:
    def replace(match: re.Match[str]) -> str:
        code = match[1]
        if len(code) > 1:
            return chr(int(code[1:], 16))
        if code not in ESCAPES and code not in "\"'`":
            raise place.error(f"{match[0]!r} is not an escape. Double a backslash to keep it.")
        return ESCAPES.get(code, code)

    text = _ESCAPE.sub(replace, body)
    if has_surrogate(text):
        raise place.error("this is not valid Unicode text.")
    return text


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _width(text: str) -> int:
    """The cells that the text takes on a terminal."""
    return sum(
        1 + (unicodedata.east_asian_width(character) in "WF")
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me")
    )
