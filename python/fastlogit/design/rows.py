"""A model frame as the core's solvers take it."""

from .. import _core
from .frame import ModelFrame


def rows_of(frame: ModelFrame, link: str, threads: int | None = None) -> _core.Rows:
    """The likelihood of these rows, under their response's distribution and this link."""
    arrays = frame.y, frame.weights, frame.offset, frame.trials
    return _core.Rows(frame.design, *arrays, link, threads, **frame.response.for_core)
