"""Expands a formula's operators into terms, in R's order."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from ..util.errors import FormulaError, suggestion
from . import limits
from .deparse import deparse, name_text
from .parser import Node, parse
from .specials import Special, is_bar, specials_in, split_absorbed
from .values import CONSTANTS

Terms = dict[frozenset[int], None]
"""An ordered set of terms, each a set of variables."""

HANDLE_MISSING = frozenset(("is.na", "np.isnan", "addNA", "coalesce", "impute", "bins"))
_OPERATORS = frozenset(("+", "-", "*", "/", ":", "^", "%in%"))


@dataclass(frozen=True, eq=False)
class TermList:
    """The expanded terms of a formula's right side, or of a random effect."""

    variables: dict[str, Node]
    """By name, in order of first mention."""
    terms: list[tuple[str, ...]]
    intercept: bool
    offsets: list[Node]


@dataclass(frozen=True, eq=False)
class ExpandedFormula(TermList):
    """What a formula says, given only the names of the table's columns."""

    text: str
    response: Node
    specials: list[Special]
    random_terms: list[TermList | None]
    """For each special that is a random effect, the terms before its bar."""
    columns: tuple[str, ...]
    """The table's columns that all of these read."""
    required: frozenset[str]
    """Those that a row always needs: of the response, the offsets and the groups."""
    unhandled: dict[str, tuple[str, ...]]
    """For each variable, the columns that it reads with no provision for a missing value."""
    warnings: list[str]


@lru_cache(maxsize=128)
def lay_out(
    formula: str, names: tuple[str, ...], spoken_for: tuple[object, ...]
) -> ExpandedFormula:
    """Read a formula. Its ``.`` is the `names` other than response, groups and `spoken_for`."""
    response, right = parse(formula)
    _refuse_added_counts(response)
    known = dict.fromkeys(names)
    ordinary, specials = split_absorbed(right)
    specials = [*_added_specials(ordinary), *specials]
    in_response = list(_columns(response, known))
    in_keys = [
        name for special in specials for key in special.keys for name in _columns(key, known)
    ]
    taken = {*in_response, *in_keys, *spoken_for}
    others, warnings = [name for name in names if name not in taken], list[str]()

    def expand(node: Node) -> TermList:
        return _Expander(others, known, specials, warnings).term_list(node)

    fixed = expand(ordinary)
    if not (fixed.terms or fixed.intercept or specials):
        raise right.error("this leaves no coefficient to estimate.")
    random_terms = [expand(special.effects) if special.effects else None for special in specials]
    for special, own in zip(specials, random_terms, strict=True):
        if own and (own.offsets or not (own.terms or own.intercept)):
            raise special.node.error("an intercept or slopes go before the bar, as in (1 + x | g).")
    if (left := deparse(response)) in fixed.variables:
        raise fixed.variables[left].error("the response cannot also be a predictor.")
    lists = [fixed, *filter(None, random_terms)]
    variables = {name: node for own in lists for name, node in own.variables.items()}
    in_offsets = [name for node in fixed.offsets for name in _columns(node, known)]
    read = [name for node in variables.values() for name in _columns(node, known)] + in_offsets
    return ExpandedFormula(
        **vars(fixed),
        text=f"{left} ~ {deparse(right)}",
        response=response,
        specials=specials,
        random_terms=random_terms,
        columns=tuple(dict.fromkeys(in_response + read + in_keys)),
        required=frozenset([*in_response, *in_keys, *in_offsets]),
        unhandled={name: _unhandled(node, known) for name, node in variables.items()},
        warnings=warnings,
    )


def _added_specials(node: Node) -> Iterator[Special]:
    """The groupings among the terms that are added. Anywhere else, one is an error."""
    yield from specials_in(node)
    if node.kind == "chain" and node.text in "+-":
        for operator, operand in zip(("+", *node.labels), node.args, strict=True):
            if operator == "+":
                yield from _added_specials(operand)


def _refuse_added_counts(response: Node) -> None:
    """Refuse ``yes + no ~ x``, which patsy reads as two columns of counts and R as their sum."""
    if response.kind == "group":
        _refuse_added_counts(response.args[0])
    elif response.kind == "chain" and set(response.labels) == {"+"}:
        parts = [deparse(arg) for arg in response.args if arg.kind != "number"]
        if len(parts) > 1:
            raise response.error(
                f"for counts of successes and failures, write cbind({', '.join(parts)}). "
                f"For their sum, write I({deparse(response)})."
            )


def _swallows_terms(node: Node) -> bool:
    """Whether a bare comparison or logical operator has taken terms as its operand."""
    return node.kind in ("chain", "unary") and any(
        (arg.kind == "chain" and arg.text in ("+", "-", "*", ":")) or _swallows_terms(arg)
        for arg in node.args
    )


def _bare_comparison(node: Node) -> FormulaError:
    return node.error(
        f"{node.text!r} binds less tightly than '+', '*' and ':', so all of this would be one "
        "term. Put a condition inside I(), as in y ~ x + I(age > 50)."
    )


def _unhandled(node: Node, known: Collection[str]) -> tuple[str, ...]:
    """The columns of a variable, other than those whose missing values it deals with itself."""
    calls = (part for part in node.parts() if part.kind == "call")
    handlers = (call for call in calls if call.text.rpartition("::")[2] in HANDLE_MISSING)
    handled = {part.text for call in handlers for part in call.parts() if part.kind == "name"}
    return tuple(dict.fromkeys(name for name in _columns(node, known) if name not in handled))


def _is_offset(node: Node) -> bool:
    return node.kind == "call" and node.text == "offset"


def _columns(node: Node, known: Collection[str]) -> Iterator[str]:
    """The columns that a variable reads. An unknown name is an error."""
    if node.kind == "name" and node.text in known:
        yield node.text
    elif node.kind == "name" and node.text not in CONSTANTS:
        raise _unknown_column(node, known)
    elif node.kind == "call" and node.text == "C":
        # Its other arguments are constants, or name contrasts, as `sum` does.
        for position, (label, arg) in enumerate(zip(node.labels, node.args, strict=True)):
            if label == "object" or (position == 0 and not label):
                yield from _columns(arg, known)
    else:
        for arg in node.args:
            yield from _columns(arg, known)


def _unknown_column(node: Node, known: Collection[str]) -> FormulaError:
    source, start, end = node.place
    hint = suggestion(node.text, known)
    table, _, column = node.text.partition(".")
    if table and column in known:
        hint = f" Write {name_text(column)}, without the table's name."
    for name in known:
        if len(name) > end - start and source.startswith(name, start):
            hint = f" Write {name_text(name)}, with the backticks."
    return node.error(f"the data has no column {node.text!r}.{hint}")


class _Expander:
    """Expands one list of terms, numbering its variables as they are met."""

    def __init__(
        self,
        others: list[str],
        known: Collection[str],
        specials: list[Special],
        warnings: list[str],
    ) -> None:
        self.others, self.known, self.warnings = others, known, warnings
        self.special_places = {special.node.place for special in specials}
        self.positions: dict[str, int] = {}
        self.nodes: list[Node] = []
        self.intercept = True
        self.formed = 0

    def term_list(self, right: Node) -> TermList:
        """The terms in R's order: main effects, then interactions of two, and so on."""
        if _swallows_terms(right) and not _OPERATORS.issuperset(right.labels or [right.text]):
            raise _bare_comparison(right)
        expanded = sorted(self.expand(right), key=len)
        labels = list(self.positions)
        offsets, terms = [], []
        for term in expanded:
            offset = next(filter(_is_offset, (self.nodes[position] for position in term)), None)
            if offset is None:
                terms.append(tuple(labels[position] for position in sorted(term)))
            elif len(term) == 1:
                offsets.append(offset)
            else:
                raise offset.error("an offset cannot be part of an interaction.")
        used = {name for term in terms for name in term}
        named = zip(labels, self.nodes, strict=True)
        variables = {name: node for name, node in named if name in used}
        return TermList(variables, terms, self.intercept, offsets)

    def expand(self, node: Node, adding: bool = True) -> Terms:
        """The terms of a part of the formula, which is being added or else taken away."""
        if node.kind in ("group", "call") and node.place in self.special_places:
            return {}
        if is_bar(node):
            raise node.error(
                "a random effect is added to the other terms, as in y ~ x + (1 | g). "
                "For a logical 'or', write I(a | b)."
            )
        if node.kind == "group":
            return self.expand(node.args[0], adding)
        if node.kind == "dot":
            columns = (Node("name", name, node.place) for name in self.others)
            return self.gather({}, map(self.variable, columns), node)
        if node.kind == "number":
            if node.number not in (0, 1):
                raise node.error(
                    "only 0 and 1 can be terms. Arithmetic goes inside I(), as in I(x/100)."
                )
            self.intercept = adding == (node.number == 1)
            return {}
        if node.kind == "unary" and node.text != "!":
            terms = self.expand(node.args[0], adding == (node.text == "+"))
            return terms if node.text == "+" else {}
        if node.kind != "chain" or not _OPERATORS.issuperset(node.labels):
            if _is_offset(node) and not adding:
                raise node.error("an offset cannot be taken away. To subtract, write offset(-x).")
            if node.kind == "unary" and _swallows_terms(node):
                raise _bare_comparison(node)
            return {self.variable(node): None}
        if node.text == "^":
            return self.power(node, adding)
        terms = self.expand(node.args[0], adding)
        for operator, operand in zip(node.labels, node.args[1:], strict=True):
            right = self.expand(operand, adding != (operator == "-"))
            if operator not in "+-" and not (terms and right):
                empty = operand if terms else node.args[0]
                raise empty.error(
                    f"{operator!r} needs a term on each side. Arithmetic goes inside I()."
                )
            terms = self.combine(terms, operator, right, node)
        return terms

    def variable(self, node: Node) -> frozenset[int]:
        position = self.positions.setdefault(deparse(node), len(self.nodes))
        if position == len(self.nodes):
            # A name that is only taken away must exist too, or the slip would keep a column in.
            list(_columns(node, self.known))
            self.nodes.append(node)
        return frozenset((position,))

    def combine(self, left: Terms, operator: str, right: Terms, node: Node) -> Terms:
        if operator == "+":
            return self.gather(left, right, node)
        if operator == "-":
            for term in right:
                left.pop(term, None)
            return left
        if operator == "/":
            outer = frozenset().union(*left)
            return self.gather(left, (outer | term for term in right), node)
        if operator == "%in%":
            outer = frozenset().union(*right)
            return self.gather({}, (outer | term for term in left), node)
        margins = left | right if operator == "*" else {}
        return self.gather(margins, (first | second for first in left for second in right), node)

    def power(self, node: Node, adding: bool) -> Terms:
        base, exponent = node.args
        if exponent.kind != "number" or exponent.number < 1 or exponent.number % 1 != 0:
            raise exponent.error(
                "'^' crosses terms, so it needs a whole number from 1 up. "
                "A power of a column goes inside I(), as in I(x^0.5)."
            )
        terms = crossed = self.expand(base, adding)
        if len(terms) == 1 and base.kind != "dot":
            self.warnings.append(
                f"in a formula, {deparse(node)} crosses {deparse(base)} with itself, which leaves "
                f"it as it is. For the power, write I({deparse(node)})."
            )
        for _ in range(min(int(exponent.number), len(terms)) - 1):
            crossed = self.combine(terms, ":", crossed, node)
        return crossed

    def gather(self, terms: Terms, more: Iterable[frozenset[int]], node: Node) -> Terms:
        """Add to `terms`, stopping as soon as a limit is passed."""
        for term in more:
            terms[term] = None
            self.formed += 1
            if len(term) > limits.INTERACTION:
                raise node.error(f"the limit is {limits.INTERACTION} variables in one term.")
            if len(terms) > limits.TERMS or self.formed > limits.EXPANSION:
                raise node.error(
                    f"this expands to too many terms: the limit is {limits.TERMS:,}, "
                    f"or {limits.EXPANSION:,} before repeats are removed."
                )
        return terms
