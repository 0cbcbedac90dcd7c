"""The effects of groups of rows, absorbed or random, and their block of the model file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.table import Table
from ..formula.groups import Grouping, GroupSpec
from ..formula.values import Column
from ..plan.expr import Expr, columns_of
from ..plan.levels import Level, label_of
from ..plan.schema import INTERCEPT, Input, Plan
from ..util.arrays import read_only
from ..util.typing import Floats

if TYPE_CHECKING:
    import pandas as pd

LevelValues = tuple[NDArray[Any], ...]
"""For each key, its value at each level: float64, or objects for text."""


class GroupKey(NamedTuple):
    """One of the factors whose combinations are the groups. Most groupings have only one."""

    name: str
    expr: Expr
    kind: str
    """"number", "logical" or "text"."""
    renamed: tuple[tuple[Level, str], ...] = ()
    """The values that have labels of their own, as the intervals of ``cut`` do."""

    def labels(self, values: list[Level]) -> list[str]:
        """These values as R shows them."""
        own = dict(self.renamed)
        return [own.get(value) or label_of(value, self.kind) for value in values]


@dataclass(frozen=True, eq=False, repr=False)
class GroupEffects:
    """One grouping's effects, with a row for each level and a column for each kind of effect."""

    name: str
    """As the formula has it, such as ``firm`` or ``school:class``."""
    keys: tuple[GroupKey, ...]
    inputs: tuple[Input, ...]
    """The raw columns that the keys read."""
    read_levels: Callable[[], LevelValues]
    """Called once, and only if the levels are needed: there may be millions."""
    effects: Floats
    """Always finite. For random effects, these are the conditional modes."""
    terms: tuple[Plan, ...] = ()
    """What the effects multiply: the left side of each bar. Absorbed effects multiply 1."""
    covariance: Floats | None = None
    """The covariance of random effects among groups. None for absorbed effects."""
    errors: Floats | None = None
    """The conditional standard deviation of each random effect."""
    blocks: tuple[int, ...] = ()
    """The sizes of the runs of random effects that may be correlated."""
    mean_variance: float = 0.0
    """The variance that random effects add to the linear predictor, over the training rows."""
    shifts: dict[int, Floats] = field(default_factory=dict)
    """For each aliased or diverging coefficient, by position: the change in the absorbed effects
    that makes up for a rise of 1 in it."""
    redundant: Floats | None = None
    """A change in the absorbed effects that, with the other groupings', alters no training row, but
    alters any row whose levels the training rows do not connect."""

    @classmethod
    def of(
        cls, grouping: Grouping, table: Table, effects: Floats, kept: Any = ..., **others: Any
    ) -> GroupEffects:
        """The effects of a grouping's levels, or of those that `kept` picks out."""
        keys = []
        for name, (expr, kind, factor) in grouping.spec.keys.items():
            pairs = zip(factor.order or (), factor.labels or (), strict=False) if factor else ()
            keys.append(GroupKey(name, expr, kind, tuple(pairs)))
        columns = dict.fromkeys(name for key in keys for name in columns_of(key.expr))
        inputs, levels = tuple(Input(name, table.kind(name)) for name in columns), grouping.levels

        def read_levels() -> LevelValues:
            return tuple(values[kept] for values in levels)

        return cls(grouping.spec.name, tuple(keys), inputs, read_levels, effects, **others)

    @property
    def is_random(self) -> bool:
        """Whether the effects are draws from a distribution, rather than absorbed parameters."""
        return self.covariance is not None

    @property
    def count(self) -> int:
        """The number of levels."""
        return len(self.effects)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns of `effects`."""
        return tuple(name for term in self.terms for name in term.names) or (INTERCEPT,)

    @property
    def block_columns(self) -> list[range]:
        """The columns of each block."""
        return [range(*ends) for ends in pairwise(accumulate(self.blocks, initial=0))]

    @property
    def sds(self) -> Floats:
        """The standard deviations of random effects among groups."""
        sds: Floats = np.sqrt(np.asarray(self.covariance).diagonal())
        return sds

    @property
    def correlations(self) -> Floats:
        """Their correlation matrix, with NaN for an effect that does not vary."""
        scales = np.where(self.sds > 0, self.sds, np.nan)
        ratios: Floats = np.asarray(self.covariance) / scales / scales[:, None]
        return ratios.clip(-1, 1)

    @cached_property
    def levels(self) -> LevelValues:
        """For each key, its value at each level."""
        return self.read_levels()

    @cached_property
    def labels(self) -> list[str]:
        """The levels as R shows them, with a colon between the keys."""
        by_key = map(GroupKey.labels, self.keys, (values.tolist() for values in self.levels))
        return [":".join(parts) for parts in zip(*by_key, strict=True)]

    def index(self) -> pd.Index[Any]:
        """The levels as a table had them, or their labels where there are several keys."""
        import pandas as pd

        (key, *others), values = self.keys, self.levels[0]
        if others or key.renamed:
            return pd.Index(self.labels, name=self.name)
        if key.kind != "text" and (values == values.round()).all() and abs(values).max() < 2**53:
            values = values.astype(bool if key.kind == "logical" else np.int64)
        return pd.Index(values, name=self.name)

    @property
    def required(self) -> tuple[str, ...]:
        """The raw columns without which a row has no effect of its own."""
        of_terms = (name for term in self.terms for name in term.required)
        return (*(entry.name for entry in self.inputs), *of_terms)

    def specs(self) -> list[GroupSpec]:
        """How to find the groups, and what their effects multiply, in the training rows."""
        keys = {key.name: Column(key.expr, key.kind) for key in self.keys}
        if not self.is_random:
            return [GroupSpec("absorbed", self.name, keys)]
        # A term is correlated if its first block is wider than one column.
        widths = [size for size in self.blocks for _ in range(size)]
        starts = accumulate((len(term.names) for term in self.terms), initial=0)
        return [
            GroupSpec("random", self.name, keys, term, widths[start] > 1)
            for term, start in zip(self.terms, starts, strict=False)
        ]

    def to_data(self) -> dict[str, Any]:
        """The grouping's entry in the model file, where matrices are written column by column."""
        return {
            "name": self.name,
            "keys": [key._asdict() for key in self.keys],
            "inputs": [entry._asdict() for entry in self.inputs],
            "levels": [values.tolist() for values in self.levels],
            "terms": [term.data for term in self.terms],
            "effects": self.effects.T.tolist(),
            "errors": None if self.errors is None else self.errors.T.tolist(),
            "covariance": None if self.covariance is None else self.covariance.tolist(),
            "blocks": list(self.blocks),
            "shifts": [[position, own.tolist()] for position, own in self.shifts.items()],
            "redundant": None if self.redundant is None else self.redundant.tolist(),
            "mean_variance": self.mean_variance,
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> GroupEffects:
        """The inverse of `to_data`. A damaged entry raises ValueError, KeyError or TypeError."""
        if unknown := data.keys() - {own.name for own in fields(cls)} - {"levels"}:
            raise ValueError(f"{min(unknown)!r} is unknown")
        name, blocks = data["name"], tuple(data["blocks"])
        keys = tuple(
            GroupKey(**key | {"renamed": tuple(map(tuple, key["renamed"]))}) for key in data["keys"]
        )
        inputs = tuple(Input(**entry) for entry in data["inputs"])
        terms = tuple(map(Plan, data["terms"]))
        levels = tuple(map(_level_values, keys, data["levels"]))
        if not (isinstance(name, str) and 0 < len(keys) == len(data["levels"])):
            raise ValueError("a grouping has no name, or lacks its levels")
        count, width = len(levels[0]), sum(len(term.names) for term in terms) or 1
        effects = _matrix(data["effects"], (width, count)).T
        covariance = errors = None
        if data["covariance"] is not None:
            covariance = _matrix(data["covariance"], (width, width))
            errors = _matrix(data["errors"], (width, count)).T
            if sum(blocks) != width or not _is_covariance(covariance):
                raise ValueError(f"the covariance of {name!r} is not valid")
        if any(len(values) != count for values in levels):
            raise ValueError(f"the keys of {name!r} differ in their numbers of levels")
        random = terms, covariance, errors, blocks, float(data["mean_variance"])
        shifts = {int(at): _matrix([own], (1, count))[0] for at, own in data["shifts"]}
        redundant = data["redundant"] and _matrix([data["redundant"]], (1, count))[0]
        return cls(name, keys, inputs, lambda: levels, effects, *random, shifts, redundant)


def _level_values(key: GroupKey, values: list[Any]) -> NDArray[Any]:
    allowed = {str} if key.kind == "text" else {int, float}
    if not allowed.issuperset(map(type, values)):
        raise ValueError(f"a level of {key.name!r} is not of its kind, {key.kind}")
    return np.array(values, object if key.kind == "text" else np.float64)


def _matrix(rows: Any, shape: tuple[int, int]) -> Floats:
    values: Floats = np.array(rows)
    if values.shape != shape or values.dtype.kind not in "if" or not np.isfinite(values).all():
        raise ValueError(f"a grouping lacks a matrix of {shape[0]} by {shape[1]} finite numbers")
    return read_only(values.astype(np.float64, copy=False))


def _is_covariance(matrix: Floats) -> bool:
    smallest = np.linalg.eigvalsh(matrix)[0]
    return bool(np.allclose(matrix, matrix.T) and smallest >= -1e-12 * np.trace(matrix))
