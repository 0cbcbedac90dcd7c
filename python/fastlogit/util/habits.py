"""Pointing users of R, statsmodels and scikit-learn to our name for what they typed."""

import functools
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from .errors import ArgumentError, listing, suggestion

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Each keyword of another library, with the argument that does its job here and how to give it.
_KEYWORDS = {
    "newdata": ("data", ""),
    "exog": ("data", ""),
    "X": ("data", ""),
    "sample_weight": ("weights", ""),
    "freq_weights": ("weights", 'with weight_type="frequency"'),
    "var_weights": ("weights", "(the numbers of trials)"),
    "test_size": ("train", "(the share of rows to train on, so 0.8 for a test_size of 0.2)"),
    "train_size": ("train", ""),
    "random_state": ("seed", ""),
    "fit_intercept": ("intercept", ""),
    "maxiter": ("max_iter", ""),
    "maxit": ("max_iter", ""),
    "epsilon": ("tol", ""),
    "n_jobs": ("threads", ""),
    "na_action": ("missing", ""),
    "C": ("penalty", "(glmnet's lambda, which is 1 / (C × rows) on unscaled columns)"),
    "conf_level": ("level", ""),
    "cv": ("folds", ""),
    "nfolds": ("cv", ""),
    "groups": ("cluster", ""),
    "cov_type": ("type", ""),
    "pos_label": ("positive", ""),
    "ref": ("reference", ""),
    "nAGQ": ("nodes", ""),
    "alpha": ("level", "(the coverage, so 0.95 for an alpha of 0.05)"),
}
# Keywords whose job is done by another call.
_OTHER_CALLS = {
    **dict.fromkeys(("cov_type", "vcov"), 'Call model.robust("HC1") on the fitted model.'),
    **dict.fromkeys(("cluster", "cov_kwds"), "Call model.robust(cluster=) on the fitted model."),
    **dict.fromkeys(("se_fit", "interval"), "Call model.predict_interval(data)."),
}
_ATTRIBUTES = {
    "params": "coef",
    "coefficients": "coef",
    "coef_": "coef",
    "intercept_": "coef, whose first value is the intercept",
    "bse": "se",
    "tvalues": "z",
    "pvalues": "p_values",
    "cov_params": "vcov",
    "conf_int": "confint()",
    "llf": "log_likelihood",
    "logLik": "log_likelihood",
    "df_resid": "df_residual",
    "prsquared": "pseudo_r2()",
    **dict.fromkeys(("resid", "resid_dev", "resid_pearson", "resid_response"), "residuals(type)"),
    "fittedvalues": "fitted",
    "fitted_values": "fitted",
    "get_margeff": "marginal_effects()",
    "get_prediction": "predict_interval(data)",
    "classes_": "classes",
    "predict_proba": "predict(data), which gives probabilities",
    "decision_function": 'predict(data, type="link")',
    "score": "evaluate(data) for the accuracy, or scorer().score(record) for a prediction",
    "fit": "it as it is: the model is already fitted",
}


def no_such_attribute(name: str) -> AttributeError:
    """The error for an attribute that a model does not have."""
    advice = f" Use {_ATTRIBUTES[name]}." if name in _ATTRIBUTES else ""
    return AttributeError(f"a model has no attribute {name!r}.{advice}")


def explain_arguments(module: dict[str, Any], names: Iterable[str]) -> None:
    """Make a module's public functions, and its classes' methods, explain unknown arguments."""
    for name in names:
        if isinstance(public := module[name], FunctionType):
            module[name] = explaining_arguments(public)
            # Pickle finds a function by its module and name.
            module[name].__module__ = module["__name__"]
        elif isinstance(public, type):
            for key, method in list(vars(public).items()):
                if isinstance(method, FunctionType) and not key.startswith("_"):
                    setattr(public, key, explaining_arguments(method))


def explaining_arguments(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The function, raising ArgumentError in place of TypeError for arguments that it lacks."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except TypeError as error:
            # A traceback of only this frame means that the function was never entered.
            if error.__traceback__ is None or error.__traceback__.tb_next is not None:
                raise
            raise ArgumentError(_explained(function, kwargs) or f"{error}.") from None

    return call


def _explained(function: Callable[..., object], given: dict[str, object]) -> str | None:
    import inspect

    known = [
        name for name in inspect.signature(function).parameters if name not in ("model", "self")
    ]
    return unknown_argument(function.__name__, given, known)


def unknown_argument(function: str, given: Iterable[str], known: list[str]) -> str | None:
    """The message for the first of these arguments that a function lacks, if there is one."""
    unknown = next((name for name in given if name not in known), None)
    if unknown is None:
        return None
    ours, how = _KEYWORDS.get(unknown, ("", ""))
    if ours in known:
        advice = f" Pass {ours}={f' {how}' if how else ' instead'}."
    elif unknown in _OTHER_CALLS:
        advice = f" {_OTHER_CALLS[unknown]}"
    else:
        advice = suggestion(unknown, known) or f" It takes {listing(known, most=30)}." * bool(known)
    return f"{function}() has no argument {unknown!r}.{advice}"
