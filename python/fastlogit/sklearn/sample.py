"""Checks the data of a fit, and puts it in the solver's form."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, validate_data

from .. import _core
from ..data.matrix import as_matrix, design_of
from ..util.errors import DataError
from ..util.typing import Floats


class CheckedData(NamedTuple):
    """The checked data."""

    X: Any
    y: Any
    classes: Any
    codes: Floats
    """Each row's position in `classes`."""
    design: _core.Design
    sample_weight: Floats | None
    weights: Floats | None
    """The samples' weights times their classes'."""


def read_sample(model: Any, X: Any, y: Any, sample_weight: Any) -> CheckedData:
    """Check the data, but for NaN and infinity in X, which the solver meets anyway."""
    X, y = validate_data(
        model, X, y, accept_sparse="csr", dtype=[np.float64, np.float32], ensure_all_finite=False
    )
    if y.dtype.kind not in "biu":
        check_classification_targets(y)
    model.classes_ = classes = np.unique(y)
    if len(classes) == 1:
        raise DataError(f"a fit needs at least 2 classes, but y has only one class: {classes[0]}.")
    codes = classes.searchsorted(y)
    if sample_weight is not None:
        sample_weight = _check_sample_weight(
            sample_weight, X, dtype=np.float64, ensure_non_negative=True
        )
    weights = sample_weight
    if model.class_weight is not None:
        # A class whose samples all have weight 0 gets an infinite balancing weight.
        with np.errstate(divide="ignore"):
            by_class = compute_class_weight(
                model.class_weight, classes=classes, y=y, sample_weight=weights
            )
        weights = np.nan_to_num(by_class, posinf=0)[codes] * (1 if weights is None else weights)
    if weights is not None and not weights.all():
        assert_all_finite(X, input_name="X")
    design = design_of(as_matrix(X), bool(model.fit_intercept))
    return CheckedData(X, y, classes, codes.astype(np.float64), design, sample_weight, weights)
