"""Logistic regression with R's formulas and R's answers, on a Rust core.

`glm` fits two classes, `multinomial` and `ordinal` more, and `conditional` and `mixed` rows in
groups. Each gives a `Model`, whose methods summarise, test, explain, validate and serve it.
"""

from . import plots
from . import storage as storage
from ._core import Scorer, __version__
from .api.conditional import conditional
from .api.cross_validation import CrossValidation, cross_validate
from .api.descent import LogisticRegressionGD
from .api.elastic_net import Path, elastic_net, elastic_net_fit
from .api.glm import glm, glm_fit
from .api.load import load
from .api.mixed import mixed
from .api.multinomial import multinomial, multinomial_fit
from .api.ordinal import ordinal, ordinal_fit
from .api.pool import pool
from .data.files import csv
from .data.split import split
from .inference.common import HypothesisTest
from .metrics.calibration import Calibration, calibration
from .metrics.confusion import ConfusionMatrix, confusion_matrix
from .metrics.decision import DecisionCurve, decision_curve
from .metrics.delong import DeLongTest, delong_test
from .metrics.gains import Gains, PrecisionRecall, gains, precision_recall
from .metrics.losses import brier_score, log_loss
from .metrics.multiclass import MulticlassConfusionMatrix
from .metrics.odds import shift_odds, shift_odds_table
from .metrics.roc import Roc, auc, roc
from .model import Model
from .report.summary import Summary
from .report.table import table
from .scorecard.bins import information_value
from .scorecard.card import Scorecard
from .scorecard.drift import psi
from .text.paper import PaperTable
from .util.errors import (
    ConvergenceError,
    ConvergenceWarning,
    DataError,
    DataWarning,
    Error,
    FormatError,
    FormulaError,
    SeparationError,
    SeparationWarning,
    UnsupportedError,
)
from .util.habits import explain_arguments as _explain_arguments
from .validation.comparison import compare
from .validation.evaluation import Evaluation
from .validation.multiclass import MulticlassEvaluation

__all__ = [
    "Calibration",
    "ConfusionMatrix",
    "ConvergenceError",
    "ConvergenceWarning",
    "CrossValidation",
    "DataError",
    "DataWarning",
    "DeLongTest",
    "DecisionCurve",
    "Error",
    "Evaluation",
    "FormatError",
    "FormulaError",
    "Gains",
    "HypothesisTest",
    "LogisticRegressionGD",
    "Model",
    "MulticlassConfusionMatrix",
    "MulticlassEvaluation",
    "PaperTable",
    "Path",
    "PrecisionRecall",
    "Roc",
    "Scorecard",
    "Scorer",
    "SeparationError",
    "SeparationWarning",
    "Summary",
    "UnsupportedError",
    "__version__",
    "auc",
    "brier_score",
    "calibration",
    "compare",
    "conditional",
    "confusion_matrix",
    "cross_validate",
    "csv",
    "decision_curve",
    "delong_test",
    "elastic_net",
    "elastic_net_fit",
    "gains",
    "glm",
    "glm_fit",
    "information_value",
    "load",
    "log_loss",
    "mixed",
    "multinomial",
    "multinomial_fit",
    "ordinal",
    "ordinal_fit",
    "plots",
    "pool",
    "precision_recall",
    "psi",
    "roc",
    "shift_odds",
    "shift_odds_table",
    "split",
    "table",
]

_explain_arguments(globals(), __all__)
