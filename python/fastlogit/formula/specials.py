"""The parts of a formula that name groups of rows: strata, absorbed effects and random effects."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from .deparse import deparse
from .parser import Node

GroupKind = Literal["strata", "absorbed", "random"]

_OR = "For a logical 'or', write I(a | b)."
_REFUSALS = {
    "strata": "strata() is for matched sets, which fl.conditional fits.",
    "absorbed": f"'|' absorbs fixed effects, which only fl.glm does, from rows in memory. {_OR}",
    "random": f"this is a random effect, which fl.mixed fits. {_OR}",
}


class Special(NamedTuple):
    """One way in which a formula groups the rows."""

    kind: GroupKind
    keys: tuple[Node, ...]
    """The variables whose combinations are the groups."""
    node: Node
    """The part of the formula that asks for it."""
    effects: Node | None = None
    """For a random effect, what stands before the bar."""
    correlated: bool = True

    @property
    def name(self) -> str:
        """The grouping's name, such as ``firm`` or ``class:school``."""
        return ":".join(map(deparse, self.keys))


def is_bar(node: Node) -> bool:
    """Whether the node is ``a | b`` or ``a || b``."""
    return node.kind == "chain" and node.text in ("|", "||")


def split_absorbed(right: Node) -> tuple[Node, list[Special]]:
    """Split ``x | firm + year`` into the ordinary terms and the absorbed groupings."""
    if not is_bar(right):
        return right, []
    if right.labels != ("|",):
        raise right.error(
            "absorbed effects follow one '|', as in y ~ x | firm + year, and a random effect goes "
            f"in brackets, as in y ~ x + (1 | firm). {_OR}"
        )
    ordinary, groups = right.args
    return ordinary, [Special("absorbed", keys, right) for keys in _groupings(groups)]


def specials_in(term: Node) -> list[Special]:
    """The groupings of a term such as ``strata(set)`` or ``(1 | a/b)``: none for any other."""
    if term.kind == "call" and term.text in ("strata", "survival::strata"):
        if not term.args or any(term.labels):
            raise term.error("strata() takes the columns that name the sets, as in strata(set).")
        return [Special("strata", tuple(key for arg in term.args for key in _keys(arg)), term)]
    if term.kind != "group" or not is_bar(bar := term.args[0]):
        return []
    if len(bar.args) > 2:
        raise bar.error(f"a random effect has one bar, as in (1 + x | g). {_OR}")
    effects, groups = bar.args
    return [Special("random", keys, term, effects, bar.text == "|") for keys in _groupings(groups)]


def check_specials(specials: Collection[Special], allowed: Collection[str]) -> None:
    """Refuse groupings of a kind that the model does not take, and name the one that does."""
    for special in specials:
        if special.kind not in allowed:
            raise special.node.error(_REFUSALS[special.kind])


def _groupings(node: Node) -> Iterator[tuple[Node, ...]]:
    """The keys of each grouping in ``a + b:c + d/e``."""
    operators = set(node.labels) if node.kind == "chain" else set()
    if node.kind == "group":
        yield from _groupings(node.args[0])
    elif operators == {"+"}:
        for arg in node.args:
            yield from _groupings(arg)
    elif operators == {"/"}:
        # lme4 names the inner grouping of a/b "b:a".
        keys: tuple[Node, ...] = ()
        for arg in node.args:
            keys = (*_keys(arg), *keys)
            yield keys
    else:
        yield tuple(_keys(node))


def _keys(node: Node) -> Iterator[Node]:
    """The variables in ``a:b``, which fixest writes as ``a^b``."""
    is_cross = node.kind == "chain" and set(node.labels) <= {":", "^"}
    if is_cross or node.kind == "group" or (node.kind, node.text) == ("call", "interaction"):
        for arg in node.args:
            yield from _keys(arg)
    elif node.kind in ("name", "call"):
        yield node
    else:
        raise node.error(f"after a bar come columns that name groups, as in firm + a:b. {_OR}")
