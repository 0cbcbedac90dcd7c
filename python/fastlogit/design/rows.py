"""A model frame as the core's solvers take it."""

from .. import _core
from .frame import ModelFrame


def rows_of(prepared: ModelFrame, link: str, threads: int | None = None) -> _core.Rows:
    """The likelihood of these rows, under their response's distribution and this link."""
    arrays = prepared.y, prepared.weights, prepared.offset, prepared.trials
    return _core.Rows(prepared.design, *arrays, link, threads, **prepared.response.for_core)
