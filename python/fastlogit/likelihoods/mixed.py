"""A mixed model's likelihood, ready to be fitted with coefficients or a variance held."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .. import _core
from ..design.frame import ModelFrame
from ..design.random import RandomDesign, random_designs
from ..design.rows import rows_of
from ..util.typing import Floats
from .marginal import ParameterShape, maximise

LATENT_VARIANCES = {"logit": math.pi**2 / 3, "probit": 1.0, "cloglog": math.pi**2 / 6}
"""The variance of the latent error that each link stands for."""

# The widest effects that a fit may have, in standard deviations of that error. Where most groups
# have one outcome, Laplace's approximation has maxima far out that the likelihood does not.
_WIDEST_FOR_LAPLACE, _WIDEST = 8.0, 500.0
# The standard deviations start here, and are rescaled this many times before the climb.
_FIRST_SD = 0.7
_RESCALINGS = 2
# An entry of the covariance root that is within this many standard errors of 0 is 0.
_ZERO = 1e-3


class HeldSd(NamedTuple):
    """A standard deviation that a fit does not estimate."""

    grouping: int
    column: int
    value: float


class FittedGrouping(NamedTuple):
    """One grouping's estimates. The effects are `factor` times standard normal variables."""

    factor: Floats
    modes: Floats
    """Of the effects given the data, with a row for each level."""
    errors: Floats
    mean_variance: float
    """The variance that the effects add to a row's linear predictor, averaged over the rows."""


@dataclass(frozen=True, eq=False)
class MixedOptimum:
    """A maximum of the marginal likelihood."""

    plain: _core.Fit
    """The fit without random effects, which has the same aliased and separated columns."""
    coefficients: Floats
    deviance: float
    root: Floats
    groupings: list[FittedGrouping]
    nodes: int
    iterations: int

    @property
    def aliased(self) -> list[int]:
        """The free columns that depend linearly on earlier ones."""
        return self.plain.aliased

    @property
    def separation(self) -> tuple[Floats, Floats, Floats] | None:
        """A direction that separates rows does so whatever their random effects are."""
        return self.plain.separation

    @property
    def objective(self) -> float:
        """The deviance."""
        return self.deviance

    def covariance_root(self) -> Floats:
        """A root of the coefficients' covariance, which allows for the variances' uncertainty."""
        return self.root


class MixedLikelihood:
    """The training rows of a mixed model. `nodes` is None for as many as each fit needs."""

    def __init__(
        self, frame: ModelFrame, link: str, nodes: int | None, threads: int | None
    ) -> None:
        self._frame, self._link, self._threads = frame, link, threads
        self.plain, self.designs = rows_of(frame, link, threads), random_designs(frame, threads)
        self.is_scalar = sum(len(design.columns) for design in self.designs) == 1
        self.nodes = nodes if self.is_scalar else 1
        is_laplace_by_default = nodes is None and not self.is_scalar
        widest = _WIDEST_FOR_LAPLACE if is_laplace_by_default else _WIDEST
        self._widest = widest * math.sqrt(LATENT_VARIANCES[link])
        weights = frame.row_weights
        self._shares = weights / weights.sum()

    @property
    def n_variances(self) -> int:
        """The number of variances and covariances."""
        blocks = (block for design in self.designs for block in design.blocks)
        return sum(len(block) * (len(block) + 1) // 2 for block in blocks)

    def fit(
        self,
        method: str = "irls",
        start: Floats | None = None,
        *,
        fixed: Sequence[tuple[int, float]] = (),
        omitted: Sequence[int] = (),
        threads: int | None = None,
        held: HeldSd | None = None,
    ) -> MixedOptimum:
        """Maximise over the variances and the free coefficients.

        Every fit starts from the same fit without random effects, so `start` is not used.
        """
        threads = threads or self._threads
        plain = self.plain.fit(fixed=fixed, omitted=omitted, threads=threads)
        plain_root = plain.covariance_root()
        rank, factor = plain_root.shape[1], _CovarianceRoot(self.designs, self._shares, held)
        core = _core.Marginal(
            self.plain, plain, factor.groupings, factor.free, factor.held, threads
        )
        diagonal = [rank + position for position in factor.diagonal]
        best = maximise(
            core, factor.start(core, rank), ParameterShape(rank, diagonal, self._widest), self.nodes
        )

        at = best.parameters
        at[rank:] = factor.with_exact_zeros(at[rank:], np.linalg.norm(best.root[rank:], axis=1))
        return MixedOptimum(
            plain,
            plain.coefficients + plain_root @ at[:rank],
            best.deviance,
            # The triangle of a QR factorisation is a root with no more columns than it needs.
            plain_root @ np.linalg.qr(best.root[:rank].T).R.T,
            factor.estimates(at[rank:], core.effects(at)),
            best.nodes,
            best.iterations,
        )

    def unit_of(self, grouping: int, column: int) -> float:
        """The standard deviation at which an effect adds about 1 to the linear predictor's."""
        return float(self.designs[grouping].orthonormal(self._shares, column)[1][column, column])

    def given_effects(self, fit: MixedOptimum) -> _core.Rows:
        """The rows with their groups' conditional modes added to the offset."""
        frame = self._frame
        offset = np.zeros(len(frame.y)) if frame.offset is None else frame.offset.copy()
        for design, found in zip(self.designs, fit.groupings, strict=True):
            for column, modes in zip(design.columns, found.modes.T, strict=True):
                offset += column * modes[design.codes]
        return rows_of(replace(frame, offset=offset), self._link, self._threads)

    def baseline(self) -> tuple[float, float, int, float]:
        """As for the rows without random effects, whose null model has none either."""
        return self.plain.baseline()

    def recheck(self, fit: MixedOptimum) -> tuple[float, float]:
        """A change to the rows shows in the fit without random effects."""
        deviance, distance = self.plain.recheck(fit.plain)
        return fit.deviance + deviance - fit.plain.deviance, distance


class _CovarianceRoot:
    """The triangular root Λ of the working effects' covariance, over all the groupings' columns."""

    def __init__(self, designs: list[RandomDesign], shares: Floats, held: HeldSd | None) -> None:
        # The core eliminates its first grouping at little cost, so that one is the largest.
        sizes = [design.grouping.count * len(design.columns) for design in designs]
        self._order = sorted(range(len(designs)), key=lambda index: -sizes[index])
        ends = list(accumulate(len(designs[index].columns) for index in self._order))
        self._spans = [slice(a, b) for a, b in zip([0, *ends], ends, strict=False)]
        self._basis = np.zeros((ends[-1], ends[-1]))
        self.groupings, self.free, self.held = [], [], list[tuple[int, int, float]]()
        for index, span in zip(self._order, self._spans, strict=True):
            design, last = designs[index], held.column if held and held.grouping == index else None
            columns, self._basis[span, span] = design.orthonormal(shares, last)
            self.groupings.append((design.codes, design.grouping.count, columns))
            for block in design.blocks:
                # The held column comes first in the triangle, so its row has a single entry.
                order = [span.start + k for k in sorted(block, key=lambda k: k != last)]
                self.free += [(row, column) for k, column in enumerate(order) for row in order[k:]]
            if held and last is not None:
                self._hold(span.start + last, held.value)
        self.diagonal = [at for at, (row, column) in enumerate(self.free) if row == column]

    def _hold(self, column: int, sd: float) -> None:
        self.held.append((column, column, sd / self._basis[column, column]))
        # An effect with no variance has no correlations either.
        self.free = [(j, k) for j, k in self.free if k != column or (j != column and sd > 0)]

    def start(self, core: _core.Marginal, rank: int) -> Floats:
        """Uncorrelated effects, with variances from a few of MacKay's (1992) fixed-point steps."""
        at, positions = np.zeros(rank + len(self.free)), rank + np.array(self.diagonal, int)
        columns = [self.free[position][0] for position in self.diagonal]
        at[positions] = _FIRST_SD
        for _ in range(_RESCALINGS):
            effects = core.effects(at)
            spread = np.concatenate([np.nansum(modes**2, axis=0) for modes, _ in effects])
            learnt = np.concatenate([np.nansum(1 - own.diagonal(0, 1, 2), 0) for _, own in effects])
            at[positions] *= np.sqrt(spread / np.maximum(learnt, 1e-12)).clip(0.3, 5)[columns]
        return at

    def with_exact_zeros(self, values: Floats, errors: Floats) -> Floats:
        """The free entries, with 0 in each column of Λ that differs from it only by rounding."""
        columns = np.array([column for _, column in self.free], int)
        kept = [*columns[abs(values) > _ZERO * errors], *(column for _, column, _ in self.held)]
        return np.where(np.isin(columns, kept), values, 0.0)

    def estimates(
        self, values: Floats, effects: list[tuple[Floats, Floats]]
    ) -> list[FittedGrouping]:
        """Each grouping's estimates for its own columns, in the formula's order."""
        triangle = np.zeros_like(self._basis)
        for (row, column), value in zip(self.free, values, strict=True):
            triangle[row, column] = value
        for row, column, value in self.held:
            triangle[row, column] = value
        found = {}
        for index, span, (modes, spread) in zip(self._order, self._spans, effects, strict=True):
            factor = (self._basis @ triangle)[span, span]
            # A level whose rows have no weight keeps the distribution that all levels have.
            spread = np.where(np.isnan(spread), np.eye(len(factor)), spread)
            variances = np.einsum("jk,gkl,jl->gj", factor, spread, factor)
            errors = np.sqrt(variances.clip(min=0))
            modes, mean_variance = np.nan_to_num(modes) @ factor.T, (triangle[span] ** 2).sum()
            found[index] = FittedGrouping(factor, modes, errors, float(mean_variance))
        return [found[index] for index in sorted(found)]
