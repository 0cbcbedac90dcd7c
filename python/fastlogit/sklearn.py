"""Drop-ins for scikit-learn's binary logistic regressions.

They are subclasses of scikit-learn's own, so their parameters, defaults and checks are those of the
installed release. Only the fitting is replaced.
"""

import inspect
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from . import _core
from .errors import DataError, NotFiniteError, listing, require, warn
from .estimates import Floats
from .matrices import as_matrix, design_of

if not TYPE_CHECKING:
    require("sklearn", "sklearn")

from scipy.linalg import solve_triangular
from sklearn import get_config, linear_model
from sklearn.base import _fit_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, assert_all_finite
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, validate_data

__all__ = ["LogisticRegression", "LogisticRegressionCV"]

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_MOST_KERNEL_ROWS = 1000
_L1_RATIOS = {"l2": 0.0, "l1": 1.0, None: 0.0}


class _Sample(NamedTuple):
    X: Any
    y: Any
    events: Floats
    design: _core.Design
    sample_weight: Floats | None
    weights: Floats | None
    """The samples' weights times their classes'."""


class _Binary:
    """What the two estimators share."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.classifier_tags.multi_class = tags.array_api_support = False
        return tags

    def _read(self, X: Any, y: Any, sample_weight: Any) -> _Sample:
        """Check the data, but for NaN and infinity in X, which the solver meets anyway."""
        is_plain = (
            type(X) is type(y) is np.ndarray
            and X.ndim == 2
            and X.size > 0
            and X.dtype in _FLOATS
            and y.shape == X.shape[:1]
            and y.dtype.kind in "biu"
        )
        if is_plain:
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            X, y = validate_data(
                self, X, y, accept_sparse="csr", dtype=list(_FLOATS), ensure_all_finite=False
            )
        self.classes_ = _two_classes(y)
        events = y == self.classes_[1]
        weights = None
        if sample_weight is not None:
            weights = _check_sample_weight(
                sample_weight, X, dtype=np.float64, ensure_non_negative=True
            )
        sample_weight = weights
        if self.class_weight is not None:
            given = {} if weights is None else {"sample_weight": weights}
            by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=y, **given)
            weights = by_class[events.astype(np.intp)] * (1 if weights is None else weights)
        if weights is not None and not weights.all():
            assert_all_finite(X, input_name="X")
        design = design_of(as_matrix(X), bool(self.fit_intercept))
        return _Sample(X, y, events.astype(np.float64), design, sample_weight, weights)

    def _solve(
        self, sample: _Sample, Cs: Any, l1_ratio: float, start: Floats | None = None
    ) -> tuple[Floats, list[int]]:
        """A row of coefficients for each C, intercept first, and the iterations that each took."""
        weights, design, root = sample.weights, sample.design, None
        if l1_ratio == 0 and start is None:
            strength = max(Cs) * (1 if weights is None else weights.max())
            if (root := _kernel_root(sample.X, self.tol / strength)) is not None:
                design = design_of(root, bool(self.fit_intercept))
        factors = np.ones(design.n_columns)
        total = len(sample.events) if weights is None else weights.sum()
        if weights is not None and not weights @ sample.events > 0 < weights @ (1 - sample.events):
            raise DataError("the samples whose weight is not zero must hold both classes.")
        if self.fit_intercept:
            # liblinear's intercept is the penalised coefficient of a constant column.
            power = -1 if l1_ratio == 1 else -2
            factors[0] = self.solver == "liblinear" and float(self.intercept_scaling) ** power
        try:
            _, coefficients, _, iterations, converged = _core.elastic_net(
                _core.Rows(design, sample.events, weights, None, None, "logit", None),
                [1 / (float(C) * total) for C in Cs],
                l1_ratio,
                factors,
                standardize=False,
                tol=min(self.tol, 1e-3) * 1e-4,
                slope_tol=self.tol,
                max_iter=self.max_iter,
                start=start,
            )
        except NotFiniteError:
            assert_all_finite(sample.X, input_name="X")
            raise
        if not all(converged):
            warn(
                f"the fit failed to converge in max_iter={self.max_iter} iterations. Raise "
                "max_iter, or lower C.",
                ConvergenceWarning,
            )
        if self.verbose:
            for C, count in zip(Cs, iterations, strict=True):
                print(f"C={C:.4g}, l1_ratio={l1_ratio:g}: {count} Newton iterations")
        path = coefficients.reshape(len(iterations), -1)
        if root is not None:
            intercepts, slopes = np.hsplit(path, [int(self.fit_intercept)])
            by_row = solve_triangular(root, slopes.T, trans="T", lower=True, check_finite=False)
            path = np.hstack([intercepts, by_row.T @ sample.X])
        return path, iterations

    def _keep(self, coefficients: Floats, dtype: Any = np.float64) -> None:
        self.coef_ = coefficients[None, int(self.fit_intercept) :].astype(dtype)
        self.intercept_ = np.array([coefficients[0] if self.fit_intercept else 0], dtype)

    def _named_penalty(self, instead: str) -> Any:
        """The old `penalty` parameter, or "deprecated" if it is not in use."""
        penalty = getattr(self, "penalty", "deprecated")
        if penalty != "deprecated" and _PENALTY_IS_DEPRECATED:
            warn(
                "'penalty' was deprecated in version 1.8 of scikit-learn and will be removed in "
                f"1.10. Use {instead} instead.",
                FutureWarning,
            )
        return penalty


_PENALTY_IS_DEPRECATED = getattr(linear_model.LogisticRegression(), "penalty", None) == "deprecated"


def _kernel_root(X: Any, most_noise: float) -> Floats | None:
    """For a few very long rows, a square L with LL' = XX', on which the ridge has the same fit.

    None if that would not be quicker, or if rounding in XX' could exceed `most_noise`.
    """
    if type(X) is not np.ndarray or len(X) > min(_MOST_KERNEL_ROWS, X.shape[1] // 4):
        return None
    with np.errstate(all="ignore"):
        X = X.astype(np.float64, copy=False)
        kernel = X @ X.T
    # This much on the diagonal outweighs the rounding, so that dependent rows have a factor too.
    noise = 1e-13 * kernel.diagonal().max()
    if not 0 < noise < most_noise:
        return None
    kernel[np.diag_indices(len(X))] += noise
    try:
        return np.linalg.cholesky(kernel)
    except np.linalg.LinAlgError:
        return None


def _two_classes(y: Any) -> Any:
    if y.dtype.kind in "biuf":
        ends = np.array([y.min(), y.max()])
        if not (ends % 1.0).any() and sum(np.count_nonzero(y == end) for end in ends) == len(y):
            return ends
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


class LogisticRegression(_Binary, linear_model.LogisticRegression):  # type: ignore[misc]
    """:class:`sklearn.linear_model.LogisticRegression` for two classes, with the same parameters.

    One solver fits every `l1_ratio`, so `solver`, `dual` and `random_state` are only hints, except
    that "liblinear" penalises the intercept as it does in scikit-learn.
    """

    @_fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a dense or sparse X and two classes y."""
        C, l1_ratio = self._penalty()
        sample = self._read(X, y, sample_weight)
        task = None
        if getattr(self, "_skl_callbacks", None) or hasattr(self, "_parent_callback_ctx"):
            task = self._init_callback_context(max_subtasks=0)
            task.call_on_fit_task_begin(estimator=self, X=sample.X, y=sample.y)
        coefficients, iterations = self._solve(sample, [C], l1_ratio, self._warm_start())
        self._keep(coefficients[0], np.float64 if self.solver == "liblinear" else sample.X.dtype)
        self.n_iter_ = np.array(iterations, np.int32)
        if task is not None:
            task.call_on_fit_task_end(
                estimator=self, X=sample.X, y=sample.y, reconstruction_attributes={}
            )
        return self

    def _penalty(self) -> tuple[float, float]:
        """C and the lasso's share, from the new parameters or the old."""
        penalty, l1_ratio = self._named_penalty("l1_ratio, or C=np.inf for None,"), self.l1_ratio
        if _PENALTY_IS_DEPRECATED and self.n_jobs is not None:
            warn("'n_jobs' has no effect, and scikit-learn 1.10 removes it.", FutureWarning)
        if penalty == "deprecated" and l1_ratio is None:
            warn("'l1_ratio=None' was deprecated. Use a number from 0 to 1.", FutureWarning)
        if penalty == "elasticnet" and l1_ratio is None:
            raise DataError("l1_ratio must be specified when penalty is elasticnet.")
        if penalty is None and self.C not in (1, np.inf):
            warn("Setting penalty=None will ignore the C and l1_ratio parameters", UserWarning)
        share = _L1_RATIOS.get(penalty, l1_ratio or 0.0)
        if l1_ratio is not None and l1_ratio != share:
            warn(
                f"Inconsistent values: penalty={penalty} with l1_ratio={l1_ratio}. The penalty "
                "is used.",
                UserWarning,
            )
        return np.inf if penalty is None else self.C, share

    def _warm_start(self) -> Floats | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        slopes = self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_
        if slopes.size != self.n_features_in_:
            raise DataError(
                f"warm_start needs the {slopes.size} features of the last fit, but X has "
                f"{self.n_features_in_}."
            )
        return np.append(self.intercept_[: int(self.fit_intercept)], slopes).astype(np.float64)


class LogisticRegressionCV(_Binary, linear_model.LogisticRegressionCV):  # type: ignore[misc]
    """:class:`sklearn.linear_model.LogisticRegressionCV` for two classes, with its parameters.

    The training folds are weights on one matrix, which is not copied. `n_jobs` fits that many at a
    time, on threads.
    """

    @_fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Cross-validate C and `l1_ratio`. `params` are routed to `cv` and `scoring`."""
        from sklearn.utils.parallel import Parallel, delayed

        given, ratios = self._l1_ratios()
        Cs = np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else np.asarray(self.Cs)
        if Cs.ndim != 1 or not len(Cs) or not (Cs > 0).all():
            raise DataError(f"Cs must be a count, or numbers above 0, not {self.Cs!r}.")
        sample = self._read(X, y, sample_weight)
        split_params, score_params = self._routed(sample.sample_weight, params)
        folds = check_cv(self.cv, sample.y, classifier=True).split(
            sample.X, sample.y, **split_params
        )
        results = Parallel(self.n_jobs, require="sharedmem")(
            delayed(self._fit_fold)(sample, train, test, Cs, ratio, score_params)
            for train, test in folds
            for ratio in ratios
        )
        # By fold, then C, then l1_ratio.
        paths, scores, iterations = (
            np.reshape(part, (-1, len(ratios), *np.shape(part[0]))).swapaxes(1, 2)
            for part in zip(*results, strict=True)
        )
        summed = scores.sum(axis=0, keepdims=True) if self.refit else scores
        best = np.unravel_index(summed.reshape(len(summed), -1).argmax(axis=1), scores.shape[1:])
        C, ratio = float(Cs[best[0]].mean()), float(np.take(ratios, best[1]).mean())
        mean = paths[np.arange(len(paths)), *best].mean(axis=0)
        self._keep(self._solve(sample, [C], ratio, mean)[0][0] if self.refit else mean)
        self.Cs_, self.l1_ratios_ = Cs, np.asarray([None] if given is None else given)
        paths = np.roll(paths, -int(self.fit_intercept), axis=-1)
        self._keep_search(C, ratio, paths, scores, iterations.astype(np.int32), given is not None)
        return self

    def _l1_ratios(self) -> tuple[Any, list[float]]:
        """`l1_ratios` as it was given, if it was, and the shares to try."""
        penalty = self._named_penalty("l1_ratios")
        for name, later in (
            ("l1_ratios", "(0,)"),
            ("scoring", "'neg_log_loss'"),
            ("use_legacy_attributes", "False"),
        ):
            if _is_unset(getattr(self, name, None)):
                warn(
                    f"The default value for {name} will change to {later} with scikit-learn's. "
                    "Set it to avoid this warning.",
                    FutureWarning,
                )
        given = None if _is_unset(self.l1_ratios) else self.l1_ratios
        if penalty in _L1_RATIOS:
            if given is not None:
                warn("l1_ratios parameter is only used when penalty is 'elasticnet'.", UserWarning)
            return given, [_L1_RATIOS[penalty]] * (1 if given is None else len(given))
        ratios = [0.0] * (penalty != "elasticnet") if given is None else list(given)
        if not ratios or not all(isinstance(r, Real) and 0 <= float(r) <= 1 for r in ratios):
            raise DataError(f"l1_ratios must be numbers between 0 and 1, not {given!r}.")
        return given, [float(ratio) for ratio in ratios]

    def _routed(self, sample_weight: Any, params: dict[str, Any]) -> tuple[Any, Any]:
        """The arguments for the splitter, and for the scorer."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=sample_weight, **params)
            return routed.splitter.split, routed.scorer.score
        if params:
            raise DataError(
                f"passing {listing(list(params))} to fit is only supported if "
                "enable_metadata_routing=True, which sklearn.set_config sets."
            )
        return {}, {} if sample_weight is None else {"sample_weight": sample_weight}

    def _fit_fold(
        self, sample: _Sample, train: Any, test: Any, Cs: Any, ratio: float, params: dict[str, Any]
    ) -> tuple[Floats, list[float], list[int]]:
        rows = np.arange(len(sample.y))
        counts = np.bincount(rows[train], minlength=len(rows))
        weights: Any = counts * (1.0 if sample.weights is None else sample.weights)
        path, iterations = self._solve(sample._replace(weights=weights), Cs, ratio)

        scorer = get_scorer("accuracy" if _is_unset(self.scoring) else self.scoring or "accuracy")
        params = {
            name: _safe_indexing(value, test) if np.shape(value)[:1] == rows.shape else value
            for name, value in params.items()
        }
        X, y, scores = sample.X[test], sample.y[test], []
        if isinstance(self.scoring, str) and self.scoring.startswith("neg_") and len(set(y)) < 2:
            scorer = _knowing(scorer, self.classes_)
        model = LogisticRegression(fit_intercept=self.fit_intercept)
        model.classes_ = self.classes_
        for C, coefficients in zip(Cs, path, strict=True):
            model.C = C
            model._keep(coefficients)
            scores.append(scorer(model, X, y, **params))
        return path, scores, iterations

    def _keep_search(
        self, C: float, ratio: float, paths: Any, scores: Any, iterations: Any, has_ratios: bool
    ) -> None:
        found: Any
        if getattr(self, "use_legacy_attributes", True):
            if not has_ratios:
                paths, scores, iterations = paths[:, :, 0], scores[:, :, 0], iterations[:, :, 0]
            event, share = self.classes_[1], ratio if has_ratios or not self.refit else None
            found = np.array([C]), np.array([share]), {event: paths}, {event: scores}
            self.n_iter_ = iterations[None]
        else:
            found = C, ratio, paths.swapaxes(1, 2)[:, :, :, None], scores.swapaxes(1, 2)
            self.n_iter_ = iterations.swapaxes(1, 2)
        self.C_, self.l1_ratio_, self.coefs_paths_, self.scores_ = found


def _is_unset(value: object) -> bool:
    return isinstance(value, str) and value == "warn"


def _knowing(scorer: Any, classes: Any) -> Any:
    """A built-in scorer of probabilities that is told both classes, for a fold that has one."""
    if "labels" in inspect.signature(scorer._score_func).parameters:
        scorer._kwargs = {**scorer._kwargs, "labels": classes}
    return scorer
