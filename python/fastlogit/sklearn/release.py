"""What differs between scikit-learn's releases. The other modules ask `RELEASE`."""

import inspect
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.metadata_routing import process_routing

from sklearn import get_config, linear_model

from ..util.errors import DataError, UnsupportedError, listing, warn
from ..util.typing import Floats
from .sample import CheckedData

_KNOWN = {
    *("self", "alpha", "alphas", "C", "Cs", "class_weight", "cv", "dual", "fit_intercept"),
    *("intercept_scaling", "l1_ratio", "l1_ratios", "max_iter", "n_jobs", "penalty"),
    *("random_state", "refit", "scoring", "solver", "tol", "use_legacy_attributes", "verbose"),
    "warm_start",
}
_L1_RATIOS = {"l2": 0.0, "l1": 1.0, None: 0.0}


class Grid(NamedTuple):
    """What a search is asked to try."""

    name: str
    """The parameter that holds the strengths: `Cs` or `alphas`."""
    values: Any
    l1_ratios: Any
    """None if they were left out, in which case the legacy attributes have no axis for them."""
    shares: Any
    """The values of `l1_ratio` to fit."""
    is_legacy: bool


class Release19:
    """1.9 has `C`, and still takes `penalty`."""

    def penalty(self, model: Any) -> tuple[float, float]:
        """alpha and the lasso's share."""
        penalty, l1_ratio = model.penalty, model.l1_ratio
        if penalty == "elasticnet" and l1_ratio is None:
            raise DataError("l1_ratio must be specified when penalty is elasticnet.")
        if penalty is None and model.C not in (1, np.inf):
            warn("Setting penalty=None will ignore the C and l1_ratio parameters", UserWarning)
        share = _L1_RATIOS.get(penalty, l1_ratio or 0.0)
        if l1_ratio is not None and l1_ratio != share:
            warn(
                f"Inconsistent values: penalty={penalty} with l1_ratio={l1_ratio}. The penalty "
                "is used.",
                UserWarning,
            )
        return 0.0 if penalty is None else 1 / float(model.C), share

    def grid(self, model: Any) -> Grid:
        """The search's candidates."""
        given = shares = model.l1_ratios if is_set(model, "l1_ratios") else None
        if model.penalty in _L1_RATIOS:
            if given is not None:
                warn("l1_ratios parameter is only used when penalty is 'elasticnet'.", UserWarning)
            shares = [_L1_RATIOS[model.penalty]] * (1 if given is None else len(given))
        elif given is None and model.penalty != "elasticnet":
            shares = [0.0]
        return Grid("Cs", model.Cs, given, shares, bool(model.use_legacy_attributes))

    def name_solver(self, model: Any, has_lasso: bool, sample: CheckedData) -> None:
        """There is no `solver_`."""

    def callback_metadata(self, model: Any, sample: CheckedData, params: Any) -> tuple[Any, Any]:
        """What callbacks are told at the start of a fit, and at its end."""
        if params:
            raise TypeError(f"fit() got the unexpected keyword arguments {listing(list(params))}.")
        told = None if sample.sample_weight is None else {"sample_weight": sample.sample_weight}
        return told, told

    def as_scored(self, sample: CheckedData) -> CheckedData:
        """The sample as a search's splitter and scorer see it."""
        return sample

    def search_dtype(self, sample: CheckedData) -> Any:
        """The type of a search's fitted numbers."""
        return np.float64

    def keep_grid(self, model: Any, grid: Grid, values: Floats, best: Any) -> None:
        """Set the attributes for the candidates, and for the best strength among them."""
        model.Cs_, model.C_ = values, best
        model.l1_ratios_ = np.asarray([None] if grid.l1_ratios is None else grid.l1_ratios)


class Release110:
    """1.10 has `alpha`, and still takes `C`."""

    def penalty(self, model: Any) -> tuple[float, float]:
        has_C = self._uses_old(model, "C", "alpha", 1)
        alpha = 1 / float(model.C) if has_C else float(model.alpha)
        return alpha, model.l1_ratio if alpha else 0.0

    def grid(self, model: Any) -> Grid:
        name = "Cs" if self._uses_old(model, "Cs", "alphas", 10) else "alphas"
        is_legacy = is_set(model, "use_legacy_attributes") and bool(model.use_legacy_attributes)
        return Grid(name, getattr(model, name), model.l1_ratios, model.l1_ratios, is_legacy)

    def name_solver(self, model: Any, has_lasso: bool, sample: CheckedData) -> None:
        for_lasso = "newton-cd-gram" if sample.X.shape[0] >= sample.X.shape[1] else "newton-cd"
        automatic = for_lasso if has_lasso else "lbfgs"
        model.solver_ = automatic if model.solver == "auto" else model.solver

    def callback_metadata(self, model: Any, sample: CheckedData, params: Any) -> tuple[Any, Any]:
        if is_routing(params):
            told = process_routing(model, "fit", sample_weight=sample.weights, **params).callback
        else:
            told = model._get_manual_callback_params(sample.weights)
        return told["on_fit_task_begin"], told["on_fit_task_end"]

    def as_scored(self, sample: CheckedData) -> CheckedData:
        y = sample.codes.astype(sample.X.dtype, copy=False)
        classes = np.arange(len(sample.classes), dtype=y.dtype)
        return sample._replace(y=y, classes=classes, sample_weight=sample.weights)

    def search_dtype(self, sample: CheckedData) -> Any:
        return sample.X.dtype

    def keep_grid(self, model: Any, grid: Grid, values: Floats, best: Any) -> None:
        with np.errstate(divide="ignore"):
            inverse = 1 / values, (1 / best if grid.is_legacy else float(np.divide(1, best)))
        alphas, Cs = (inverse, (values, best)) if grid.name == "Cs" else ((values, best), inverse)
        # `Cs_` and `C_` are properties that warn, and read these.
        (model.alphas_, model.alpha_), (model._Cs_, model._C_) = alphas, Cs
        model.l1_ratios_ = np.asarray(grid.l1_ratios, values.dtype)

    def _uses_old(self, model: Any, old: str, new: str, default: int) -> bool:
        if not is_set(model, old):
            return False
        if not np.isscalar(value := getattr(model, new)) or value != default:
            raise DataError(f"You must set either '{new}' or the deprecated '{old}', but not both.")
        return True


RELEASE = Release110() if hasattr(linear_model.LogisticRegression(), "alpha") else Release19()


def is_set(model: Any, name: str) -> bool:
    """Whether the release has this parameter, and its value is not a placeholder."""
    value = getattr(model, name, "deprecated")
    return not (isinstance(value, str) and value in ("deprecated", "warn"))


def is_routing(params: dict[str, Any]) -> bool:
    """Whether metadata is routed. If not, `fit` can take no `params`."""
    enabled: bool = get_config()["enable_metadata_routing"]
    if params and not enabled:
        raise DataError(
            f"passing {listing(list(params))} to fit is only supported if "
            "enable_metadata_routing=True, which sklearn.set_config sets."
        )
    return enabled


def refuse_unknown(model: Any, parent: Any) -> None:
    """Refuse to ignore a parameter that a later release has added to the class `parent`."""
    for name, default in _unknown_defaults(parent.__init__).items():
        value = getattr(model, name, default)
        if value is not default and not np.array_equal(value, default):
            raise UnsupportedError(
                f"fastlogit does not know scikit-learn's parameter {name!r}, so it cannot fit "
                f"{name}={value!r}. Leave it at {default!r}, upgrade fastlogit, or use "
                "scikit-learn's own estimator."
            )


@cache
def _unknown_defaults(init: Any) -> dict[str, Any]:
    parameters = inspect.signature(init).parameters
    return {name: parameters[name].default for name in parameters if name not in _KNOWN}
