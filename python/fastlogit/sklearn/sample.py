"""Checks the data of a fit, and puts it in the solver's form."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, validate_data

from .. import _core
from ..data.matrix import as_matrix, design_of
from ..util.errors import DataError, listing
from ..util.typing import Floats

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class Sample(NamedTuple):
    """The checked data."""

    X: Any
    y: Any
    classes: Any
    events: Floats
    design: _core.Design
    sample_weight: Floats | None
    weights: Floats | None
    """The samples' weights times their classes'."""


def is_plain(X: Any) -> bool:
    """Whether scikit-learn's checks would leave this as it is, unless it holds NaN or infinity."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in _FLOATS


def read_sample(model: Any, X: Any, y: Any, sample_weight: Any) -> Sample:
    """Check the data, but for NaN and infinity in X, which the solver meets anyway."""
    if is_plain(X) and type(y) is np.ndarray and y.shape == X.shape[:1] and y.dtype.kind in "biu":
        model.n_features_in_ = X.shape[1]
        model.__dict__.pop("feature_names_in_", None)
    else:
        X, y = validate_data(
            model, X, y, accept_sparse="csr", dtype=list(_FLOATS), ensure_all_finite=False
        )
    model.classes_ = _two_classes(y)
    events = y == model.classes_[1]
    weights = None
    if sample_weight is not None:
        weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    sample_weight = weights
    if model.class_weight is not None:
        by_class = compute_class_weight(
            model.class_weight, classes=model.classes_, y=y, sample_weight=weights
        )
        weights = by_class[events.astype(np.intp)] * (1 if weights is None else weights)
    if weights is not None and not weights.all():
        assert_all_finite(X, input_name="X")
    design = design_of(as_matrix(X), bool(model.fit_intercept))
    return Sample(X, y, model.classes_, events.astype(np.float64), design, sample_weight, weights)


def _two_classes(y: Any) -> Any:
    if y.dtype.kind in "biuf":
        ends = np.array([y.min(), y.max()])
        if not (ends % 1.0).any() and sum(np.count_nonzero(y == end) for end in ends) == len(y):
            return ends
    elif isinstance(y[0], str):
        # Sorting text would take longer than the fit.
        others = y[y != y[0]]
        if len(others) and isinstance(others[0], str) and (others == others[0]).all():
            return np.array(sorted([y[0], others[0]]), y.dtype)
    check_classification_targets(y)
    classes = np.unique(y)
    if len(classes) == 1:
        raise DataError(f"a fit needs two classes, but y has only one class: {classes[0]}.")
    if len(classes) > 2:
        raise DataError(
            f"Only binary classification is supported. y has {len(classes)} classes: "
            f"{listing(classes.tolist())}. Wrap the estimator in OneVsRestClassifier, or use "
            "scikit-learn's own."
        )
    return classes
