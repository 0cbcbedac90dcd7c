"""Drop-ins for scikit-learn's logistic regressions.

They are subclasses of scikit-learn's own, so their parameters, defaults and checks are those of the
installed release. Only the fitting is replaced.
"""

from typing import TYPE_CHECKING

from ..util.errors import require

if not TYPE_CHECKING:
    require("sklearn", "sklearn")

from .estimator import LogisticRegression
from .onnx import register
from .search import LogisticRegressionCV

__all__ = ["LogisticRegression", "LogisticRegressionCV"]

# Pickles name the public module, so they do not depend on the files within it.
LogisticRegression.__module__ = LogisticRegressionCV.__module__ = __name__
register(LogisticRegression, LogisticRegressionCV)
