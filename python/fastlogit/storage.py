"""The entry point that pickled models name."""

from .model import Model
from .results import file


def from_json(text: str) -> Model:
    """The model whose file holds this text."""
    return Model.of(file.from_json(text))
