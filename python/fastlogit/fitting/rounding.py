"""Keeping the rounding in a cone of separating directions from misjudging the training rows.

Where an outlier makes the columns nearly collinear, the directions keep few digits. One that seems
to move a row which is not separated would send that row's prediction to 0 or 1.
"""

from functools import partial

import numpy as np

from .. import _core
from ..design.frame import ModelFrame
from ..families.layout import ParameterLayout
from ..results.separation import Block, Direction, Separation
from ..results.training import design_times, eta_at
from ..util.errors import ConvergenceError
from ..util.typing import Floats

# The cone is checked only while that takes a fraction of a second.
_MOST_CHECKED = 20_000_000
# A direction whose addends are smaller than this has digits to spare.
_SAFE_ADDENDS = 1e6
# Scoring ignores moves of twice this size.
_ALLOWED = _core.RAY_TOLERANCE[1] / 2


def above_rounding(
    separation: Separation, coefficients: Floats, layout: ParameterLayout, frame: ModelFrame
) -> Separation:
    """The same cone, with each direction so short that its rounding misjudges no training row.

    A cone that has no such form is refused.
    """
    size = len(frame.y) * layout.equations
    used = frame.used
    at_limit = _margins(frame, layout, coefficients, with_offset=True)[used].ravel()
    sides = np.where(abs(at_limit) < _core.LIMIT, 0.0, np.sign(at_limit))

    def moves(direction: Floats) -> Floats:
        return _margins(frame, layout, direction)[used].ravel()

    def share(direction: Floats, *, is_axis: bool = False) -> float:
        """How much of a direction to keep. A block's axis may move separated rows either way."""
        moved = moves(direction)
        error = np.where(sides == 0, abs(moved), 0 if is_axis else -sides * moved).max(initial=0.0)
        if error > _ALLOWED * max(abs(moved).max(initial=0.0), 1):
            raise ConvergenceError(_core.TOO_FEW_DIGITS)
        return float(_ALLOWED / max(error, _ALLOWED))

    dense = partial(Direction.dense, size=layout.size)

    def has_digits(direction: Floats) -> bool:
        addends = design_times(frame, abs(layout.matrix(direction)))[used]
        return bool((abs(addends) < _SAFE_ADDENDS).all())

    separation = separation._replace(direction=separation.direction * share(separation.direction))
    axes = [axis for block in separation.blocks for axis in block.axes]
    if size * (len(separation.rays) + len(axes)) > _MOST_CHECKED:
        return separation
    is_safe = not axes or all(map(has_digits, [separation.direction, *map(dense, axes)]))
    rays = tuple(Direction.of(own * share(own)) for own in map(dense, separation.rays))
    blocks = []
    for block in separation.blocks:
        least = min(share(dense(axis), is_axis=True) for axis in block.axes)
        shortened = [Direction.of(dense(axis) * least) for axis in block.axes]
        blocks.append(Block(shortened, block.constraints))
        is_safe &= least == 1
    separation = separation._replace(rays=rays, blocks=tuple(blocks))
    # A block judges a row by a linear program, which no sum foretells.
    if not is_safe and size * layout.size <= _MOST_CHECKED:
        rows = np.column_stack([moves(unit) for unit in np.eye(layout.size)])
        limits = separation.limits(rows, are_rows=True)
        if ((limits != 0) & (np.sign(limits) != sides)).any():
            raise ConvergenceError(_core.TOO_FEW_DIGITS)
    return separation


def _margins(
    frame: ModelFrame, layout: ParameterLayout, flat: Floats, *, with_offset: bool = False
) -> Floats:
    """For each row, the linear functions of the coefficients that its own probability rests on."""
    eta = (eta_at if with_offset else design_times)(frame, layout.matrix(flat))
    if frame.response.distribution == "binomial":
        return eta
    # A row that does not count may hold anything.
    y = np.nan_to_num(frame.y).clip(0, len(frame.response.classes) - 1)
    own = (y.argmax(axis=1) if y.ndim == 2 else y.astype(int))[:, None]
    if frame.response.distribution == "multinomial":
        eta = np.pad(eta, ((0, 0), (1, 0)))
        return np.take_along_axis(eta, own, axis=1) - eta
    return np.asarray(layout.extras(flat)[(own - [1, 0]).clip(0, layout.n_extras - 1)] - eta)
