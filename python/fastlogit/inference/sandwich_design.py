"""Sandwich variances of quantities that depend on absorbed effects as well as on the slopes."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..design.random import lies_within
from ..fitting.refits import exact_fit
from ..fitting.sandwich import own_scores
from ..likelihoods.grouped import root_frequencies
from ..results.result import FitResult
from ..results.training import Training
from ..util.errors import UnsupportedError
from ..util.typing import Floats
from .clusters import CellScores, Scores, cells_in
from .sandwich import SandwichOptions, clustered_meat, stratified_meat, survey_groupings, ways_of


class SandwichDesign:
    """The clusters, strata and correction of a sandwich, for a model with absorbed effects."""

    def __init__(self, model: FitResult) -> None:
        assert model.training is not None
        self._model, training = model, model.training
        self._frame = frame = training.in_memory("robust errors of effects")
        self._options = options = _options_of(model, training)
        ways, self._is_stratified = ways_of(options.cluster, training), options.strata is not None
        if self._is_stratified:
            ways = survey_groupings(model, training, options.strata, ways)
        self._cells = cells_in(frame, ways, self._is_stratified) if ways else None

    def holds_whole_levels(self, codes: NDArray[np.intp]) -> bool:
        """Whether each level of a factor lies in one cluster, where its scores sum to 0."""
        if self._cells is None:
            return False
        (cells, _, ways), weights = self._cells, self._frame.weights
        used = slice(None) if weights is None else weights > 0
        units = cells.codes[used]
        clusterings = [units] if self._is_stratified else [way.codes[units] for way in ways]
        return any(lies_within(codes[used], clusters) for clusters in clusterings)

    def variance(self, by_slope: Floats, by_row: Floats) -> float:
        """The variance of a quantity, from its Jacobian in the slopes and each row's influence.

        `by_row` is the part of each row's influence that passes through the absorbed effects.
        """
        if self._cells is None:
            by_row = by_row / root_frequencies(self._frame)
            variance = float(np.sum((self._scores @ by_slope + by_row) ** 2))
        else:
            cells, is_used, groups = self._cells
            sums = np.bincount(np.minimum(cells.codes, cells.size), by_row, cells.size + 1)[:-1]
            scores = Scores(None, (self._scores @ by_slope + sums)[:, None])
            meat = stratified_meat if self._is_stratified else clustered_meat
            variance = meat(CellScores(scores, is_used, groups)).item()
        if self._options.type == "HC1":
            size, rank = self._model.statistics.sample_size, self._model.statistics.rank
            variance *= (size - (self._cells is not None)) / (size - rank)
        return variance if variance >= 0 else math.nan

    @cached_property
    def _scores(self) -> Floats:
        """Each cell's or row's influence on the slopes."""
        training, fit = exact_fit(self._model, None)
        cells = (None, 0) if self._cells is None else self._cells[0]
        return own_scores(training.rows, fit, *cells) @ fit.covariance_root().T


def _options_of(model: FitResult, training: Training) -> SandwichOptions:
    if isinstance(training.with_covariance, SandwichOptions):
        return training.with_covariance
    # Sampling weights give HC0 without a call of `robust`, and a loaded model keeps only the name.
    if (covariance := model.settings.covariance) in ("HC0", "HC1"):
        return SandwichOptions("HC0" if covariance == "HC0" else "HC1")
    raise UnsupportedError(
        f"with absorbed effects, the errors of averages ({covariance}) need each row's cluster and "
        "stratum, which data= does not give back. Call robust again with those and with data=, "
        "and then leave data= out of this call."
    )
