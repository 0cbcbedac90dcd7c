"""Pictures. Each function draws on `ax`, or on a new figure, and returns the matplotlib Axes."""

from ..util import habits as _habits
from .bins import bins
from .caterpillar import caterpillar
from .curves import calibration, decision_curve, gains, ks, lift, precision_recall, roc
from .data import class_counts, response_against
from .effects import effect
from .forest import forest
from .matrix import confusion_matrix
from .path import coefficient_path, validation_curve
from .predictions import decision_boundary, fitted_curve, probabilities
from .residuals import binned_residuals
from .textbook import cost_history, sigmoid

__all__ = [
    "binned_residuals",
    "bins",
    "calibration",
    "caterpillar",
    "class_counts",
    "coefficient_path",
    "confusion_matrix",
    "cost_history",
    "decision_boundary",
    "decision_curve",
    "effect",
    "fitted_curve",
    "forest",
    "gains",
    "ks",
    "lift",
    "precision_recall",
    "probabilities",
    "response_against",
    "roc",
    "sigmoid",
    "validation_curve",
]

_habits.explain_arguments(globals(), __all__)
