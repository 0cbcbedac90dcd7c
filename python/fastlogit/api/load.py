"""Opening a saved model."""

import os

from ..model import Model
from ..results import file


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save` wrote, in this release or an earlier one. It runs no code."""
    return Model.of(file.load(path))
