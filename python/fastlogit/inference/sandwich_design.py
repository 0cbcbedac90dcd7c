"""Sandwich variances of quantities that depend on absorbed effects as well as on the slopes."""

from collections.abc import Iterable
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
        (cells, _, ways), used = self._cells, self._frame.used
        units = cells.codes[used]
        clusterings = [units] if self._is_stratified else [way.codes[units] for way in ways]
        return any(lies_within(codes[used], clusters) for clusters in clusterings)

    def variances(self, by_slope: Floats, mixes: Floats, influences: Iterable[Floats]) -> Floats:
        """The variances of some quantities, from their Jacobian in the slopes and their influences.

        The part of each row's influence that passes through the absorbed effects is, for each
        quantity, its mix of `influences`.
        """
        of_slopes, root = self._scores
        if self._cells is None:
            repeats = root_frequencies(self._frame)
            scores = np.column_stack([of_slopes, *(own / repeats for own in influences)])
            meat = scores.T @ scores
        else:
            cells, is_used, groups = self._cells
            codes = np.minimum(cells.codes, cells.size)
            sums = (np.bincount(codes, own, cells.size + 1)[:-1] for own in influences)
            by_cell = CellScores(Scores(None, np.column_stack([of_slopes, *sums])), is_used, groups)
            meat = (stratified_meat if self._is_stratified else clustered_meat)(by_cell)
        loadings = np.hstack([by_slope @ root, mixes])
        variances = np.vecdot(loadings @ meat, loadings)
        if self._options.type == "HC1":
            size, rank = self._model.statistics.sample_size, self._model.statistics.rank
            variances *= (size - (self._cells is not None)) / (size - rank)
        return np.where(variances >= 0, variances, np.nan)

    @cached_property
    def _scores(self) -> tuple[Floats, Floats]:
        """Each cell's or row's score along the columns of the covariance root, and that root."""
        training, fit = exact_fit(self._model, None)
        cells = (None, 0) if self._cells is None else self._cells[0]
        return own_scores(training.rows, fit, *cells), fit.covariance_root()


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
