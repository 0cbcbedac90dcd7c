"""Names for the types that the whole package uses."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Link = Literal["logit", "probit", "cloglog"]
LINKS = ("logit", "probit", "cloglog")
