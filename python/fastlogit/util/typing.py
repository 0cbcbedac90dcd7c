"""Names for the types that the whole package uses."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Label = bool | int | float | str
"""A class of the response, as the user wrote it."""
Link = Literal["logit", "probit", "cloglog"]
LINKS = ("logit", "probit", "cloglog")
