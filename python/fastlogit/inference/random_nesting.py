"""Likelihood-ratio tests between models whose random effects may differ."""

from typing import cast

import numpy as np

from ..design.random import RandomDesign, have_same_groups
from ..likelihoods.mixed import MixedLikelihood
from ..results.result import FitResult
from ..results.training import Training
from ..util.errors import DataError
from .common import HypothesisTest


def mixed_test(
    larger: FitResult, smaller: FitResult, outer: Training, inner: Training
) -> HypothesisTest:
    """Test two models whose rows are the same and whose fixed effects are nested."""
    if not larger.is_mixed or not _are_nested(outer, inner, smaller):
        raise DataError(
            "the models are not nested: the smaller has a grouping, a random effect or a "
            "correlation that the larger lacks. Compare them by AIC."
        )
    deviance = smaller.deviance
    rows = cast(MixedLikelihood, outer.rows)
    if smaller.is_mixed and cast(MixedLikelihood, inner.rows).nodes != rows.nodes:
        # Otherwise the difference between two approximations would count as evidence.
        frame = inner.in_memory("this test")
        deviance = MixedLikelihood(frame, larger.link, rows.nodes, inner.threads).fit().deviance
    df = larger.statistics.rank - smaller.statistics.rank
    counts = [sum(len(own.columns) for own in model.groups) for model in (larger, smaller)]
    # A variance of 0 is at the edge of its range, where chi-squared overstates the p-value.
    title = "Likelihood-ratio test" + " (conservative for a variance)" * (counts[0] > counts[1])
    return HypothesisTest.of(deviance - larger.deviance, df, title)


def _are_nested(outer: Training, inner: Training, smaller: FitResult) -> bool:
    if not smaller.is_mixed:
        return not smaller.groups
    own, others = (cast(MixedLikelihood, each.rows).designs for each in (inner, outer))
    return all(any(_is_within(inner, a, outer, b) for b in others) for a in own)


def _is_within(inner: Training, own: RandomDesign, outer: Training, other: RandomDesign) -> bool:
    """Whether the groups are the same, and each block of `own` is part of a block of `other`."""
    if not have_same_groups(inner.used(own.codes), outer.used(other.codes)):
        return False

    def has_column(block: range, column: int) -> bool:
        values = inner.used(own.columns[column])
        return any(np.allclose(values, outer.used(other.columns[k]), 1e-12, 0) for k in block)

    return all(
        any(all(has_column(block, column) for column in wanted) for block in other.blocks)
        for wanted in own.blocks
    )
