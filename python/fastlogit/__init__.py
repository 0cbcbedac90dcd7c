"""Logistic regression with R's formulas and R's answers, on a Rust core."""

from ._core import __version__ as __version__
from .descent import LogisticRegressionGD as LogisticRegressionGD
from .errors import ConvergenceError as ConvergenceError
from .errors import ConvergenceWarning as ConvergenceWarning
from .errors import DataError as DataError
from .errors import DataWarning as DataWarning
from .errors import Error as Error
from .errors import FormatError as FormatError
from .errors import FormulaError as FormulaError
from .errors import SeparationError as SeparationError
from .errors import SeparationWarning as SeparationWarning
from .errors import UnsupportedError as UnsupportedError
from .fit import glm as glm
from .fit import glm_fit as glm_fit
from .model import Model as Model
from .storage import load as load
