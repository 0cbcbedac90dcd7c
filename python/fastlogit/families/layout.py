"""Where each parameter lies in a model's flat vector of coefficients."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..util.typing import Floats


class ParameterLayout(NamedTuple):
    """The flat vector holds each equation's coefficients in turn, and then the extra parameters."""

    width: int
    """The design's columns, with the intercept if the plan has one."""
    equations: int = 1
    omits_intercept: bool = False
    """Whether the intercept has no coefficient, as thresholds or group effects take its place."""
    n_extras: int = 0

    @property
    def equation_size(self) -> int:
        """The coefficients of one equation."""
        return self.width - self.omits_intercept

    @property
    def size(self) -> int:
        """The length of the flat vector."""
        return self.equations * self.equation_size + self.n_extras

    @property
    def extra_positions(self) -> range:
        """The positions of the extra parameters."""
        return range(self.size - self.n_extras, self.size)

    def positions(self, columns: slice | Iterable[int], equation: int | None = None) -> list[int]:
        """The positions of these design columns' coefficients, in one equation or in all."""
        columns = range(self.width)[columns] if isinstance(columns, slice) else columns
        skipped = int(self.omits_intercept)
        within = [column - skipped for column in columns if column >= skipped]
        equations = range(self.equations) if equation is None else [equation]
        return [number * self.equation_size + at for number in equations for at in within]

    def locate(self, position: int) -> tuple[int, int] | None:
        """A position's equation and design column, or None for an extra parameter."""
        if position >= self.size - self.n_extras:
            return None
        equation, at = divmod(position, self.equation_size)
        return equation, at + self.omits_intercept

    def matrix(self, flat: Floats) -> Floats:
        """The coefficients as design columns × equations, with 0 for an omitted intercept."""
        matrix = np.zeros((self.equations, self.width))
        shape = self.equations, self.equation_size
        matrix[:, int(self.omits_intercept) :] = flat[: self.size - self.n_extras].reshape(shape)
        return matrix.T

    def extras(self, flat: Floats) -> Floats:
        """The extra parameters."""
        return flat[self.size - self.n_extras :]

    def flatten(self, matrix: Floats, extras: Floats | None = None) -> Floats:
        """The inverse of `matrix` and `extras`. Without `extras` those are 0."""
        extras = np.zeros(self.n_extras) if extras is None else extras
        return np.concatenate([matrix[int(self.omits_intercept) :].T.ravel(), extras])
