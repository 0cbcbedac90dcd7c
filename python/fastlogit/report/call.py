"""The call that fits a model again. Its arguments are quoted, so it can be typed in Python."""

import json

from ..fitting.dispersion import QUASIBINOMIAL
from ..plan.levels import in_order
from ..results.result import FitResult


def call_of(model: FitResult) -> str:
    """The call, with the arguments that the result remembers."""
    settings, function = model.settings, _function_of(model)
    arguments: dict[str, object] = {}
    if function == "glm":
        arguments["family"] = QUASIBINOMIAL if settings.covariance == QUASIBINOMIAL else "binomial"
    if model.link != "logit":
        arguments["link"] = model.link
    arguments |= _classes(model)
    texts = {name: _literal(value) for name, value in arguments.items()}
    if model.formula is not None:
        texts = {"formula": _literal(model.formula), **texts, "data": "data"}
    column = settings.weights_column or model.response.trials_column
    if column or settings.weight_type:
        texts["weights"] = _literal(column) if column else "weights"
    if settings.weight_type:
        texts["weight_type"] = _literal(settings.weight_type)
    if settings.offset_column or settings.external_offset:
        texts["offset"] = _literal(settings.offset_column) if settings.offset_column else "offset"
    if settings.subset:
        texts["subset"] = "subset" if settings.subset is True else _literal(settings.subset)
    if model.formula is not None and model.plan.keeps_missing:
        texts["missing"] = _literal("keep")
    if model.formula is None and not model.columns.intercept:
        texts["intercept"] = "False"
    options = {"firth": settings.firth, "penalty": settings.penalty, "l1_ratio": settings.l1_ratio}
    options["nodes"] = settings.nodes or 0
    texts |= {name: repr(value) for name, value in options.items() if value}
    if settings.standardize is not True:
        texts["standardize"] = _literal(settings.standardize)
    if settings.bounds:
        texts["bounds"] = settings.bounds
    if settings.has_penalty_factors:
        texts["penalty_factors"] = "penalty_factors"
    parts = [f"{name} = {text}" for name, text in texts.items()]
    if model.formula is None:
        function, parts = f"{function}_fit", ["X", "y", *parts]
    return f"{function}({', '.join(parts)})"


def _function_of(model: FitResult) -> str:
    if model.is_mixed:
        return "mixed"
    return "glm" if model.family.name == "binomial" else model.family.name


def _classes(model: FitResult) -> dict[str, object]:
    """The argument that orders the classes, where sorting them would not."""
    classes = list(model.classes)
    is_text = isinstance(classes[0], str)
    by_default = in_order(classes, "text" if is_text else "number")
    if model.family.name == "ordinal":
        return {"order": classes} if is_text or classes != by_default else {}
    if classes[0] == by_default[0] or model.response.grouped:
        return {}
    return {"event": classes[1]} if model.offers("two_classes") else {"reference": classes[0]}


def _literal(value: object) -> str:
    return repr(value) if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)
