from typing import Any, final

import numpy as np
from numpy.typing import NDArray

__version__: str

@final
class Design:
    @staticmethod
    def from_matrix(matrix: NDArray[Any], intercept: bool) -> Design: ...
    @staticmethod
    def from_csr(
        indptr: NDArray[np.int64],
        indices: NDArray[np.int32],
        data: NDArray[np.float64],
        n_columns: int,
        intercept: bool,
    ) -> Design: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def n_columns(self) -> int: ...
