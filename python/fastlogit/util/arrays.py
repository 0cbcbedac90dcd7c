"""Arrays that results share."""

from .typing import Floats


def read_only(values: Floats) -> Floats:
    """The same array, which can no longer be changed."""
    values.setflags(write=False)
    return values
