"""What the likelihoods with absorbed effects and with matched sets have in common."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _core
from ..data.table import Mask
from ..design.frame import ModelFrame
from ..util.typing import Floats


class OwnRows:
    """A likelihood that keeps its own copy of the rows, in the order of their groups."""

    frame: ModelFrame
    """The model frame, with weight 0 in the rows of groups that have one outcome."""
    given: ModelFrame
    """The model frame before those rows were left out."""
    threads: int | None

    def fit(
        self,
        method: str = "irls",
        start: Floats | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        *,
        fixed: Sequence[tuple[int, float]] = (),
        omitted: Sequence[int] = (),
        threads: int | None = None,
    ) -> _core.GroupedFit:
        """Maximise with the `fixed` positions held at their values, and the `omitted` at 0."""
        first = None if start is None else start.tolist()
        steering = first, tol, max_iter, list(fixed), list(omitted)
        return self._maximise(steering, threads or self.threads)

    def _maximise(self, steering: "_core._Steering", threads: int | None) -> _core.GroupedFit:
        raise NotImplementedError

    def recheck(self, fit: Any) -> tuple[float, float]:
        """The copy cannot have changed."""
        return fit.deviance, 0.0


def restricted(frame: ModelFrame, kept: Mask) -> ModelFrame:
    """The frame with weight 0 in the rows that are not `kept`."""
    if frame.weights is None:
        return frame if kept.all() else replace(frame, weights=kept.astype(float))
    return replace(frame, weights=frame.weights * kept)


def prior_weights(frame: ModelFrame) -> Floats | None:
    """The rows' weights without their trials, if the user gave any. They are 0 in unused rows."""
    if frame.weight_type is None or frame.weights is None:
        return None
    if frame.trials is None:
        return frame.weights
    is_used = frame.weights > 0
    return np.divide(frame.weights, frame.trials, np.zeros(len(is_used)), where=is_used)


def root_frequencies(frame: ModelFrame) -> Floats:
    """What divides each row's weighted score, so that its square is the sum over its repeats."""
    if frame.weight_type != "frequency" or (repeats := prior_weights(frame)) is None:
        return np.ones(len(frame.y))
    return np.sqrt(np.where(repeats > 0, repeats, 1.0))
