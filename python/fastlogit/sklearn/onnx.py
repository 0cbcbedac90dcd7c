"""Lets skl2onnx convert the drop-ins. It looks a converter up by the estimator's exact class."""

import warnings


def register(*kinds: type) -> None:
    """Give each class the converter of scikit-learn's own estimator, if skl2onnx can be loaded."""
    try:
        with warnings.catch_warnings(action="ignore"):
            from skl2onnx import _parse, _supported_operators
    # An installed skl2onnx that does not suit this scikit-learn must not stop a fit.
    except Exception:
        return
    for table in (_supported_operators.sklearn_operator_name_map, _parse.sklearn_parsers_map):
        table.update({kind: table[kind.__bases__[-1]] for kind in kinds})
    _supported_operators.sklearn_classifier_list.extend(kinds)
