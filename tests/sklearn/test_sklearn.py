import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import FitCallback
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import make_scorer, recall_score
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import sklearn
from fastlogit.sklearn import LogisticRegression, LogisticRegressionCV
from fastlogit.util.errors import UnsupportedError
from sklearn import linear_model
from texts import tate_words

X, Y = make_classification(200, 6, n_redundant=0, weights=[0.7], flip_y=0.1, random_state=0)
MANY = (X[:, :4] + np.random.default_rng(0).gumbel(size=(200, 4))).argmax(axis=1)
WEIGHTS = np.arange(200) % 4 / 2
EXACT = {"tol": 1e-11, "max_iter": 20_000, "random_state": 0}
HAS_ALPHA = hasattr(linear_model.LogisticRegression(), "alpha")
STRENGTH = "alpha" if HAS_ALPHA else "C"
NO_PENALTY = {"alpha": 0} if HAS_ALPHA else {"C": np.inf}
SETTLED = {"l1_ratios": (0,), "scoring": "neg_log_loss"}
if not HAS_ALPHA:
    SETTLED["use_legacy_attributes"] = False

before_alpha = pytest.mark.skipif(HAS_ALPHA, reason="needs scikit-learn 1.9")
since_alpha = pytest.mark.skipif(not HAS_ALPHA, reason="needs scikit-learn 1.10")
allow_deprecated = pytest.mark.filterwarnings("ignore::FutureWarning")


def in_this_release(kind, cases):
    return [case for case in cases if set(case) <= set(kind().get_params())]


def twin(model):
    return getattr(linear_model, type(model).__name__)(**model.get_params())


def fitted_names(model):
    return {name for name in vars(model) if name.endswith("_")}


def assert_same(ours, theirs, *names):
    for name in ("coef_", "intercept_", *names):
        mine, expected = getattr(ours, name), getattr(theirs, name)
        if isinstance(expected, dict):
            mine, expected = mine[theirs.classes_[1]], expected[theirs.classes_[1]]
        assert_allclose(mine, expected, atol=2e-6, strict=True, err_msg=name)
    assert fitted_names(ours) == fitted_names(theirs)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert_array_equal(ours.classes_, theirs.classes_, strict=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(), LogisticRegressionCV(**{f"{STRENGTH}s": 3}, cv=3, **SETTLED)],
    ids=type,
)
def test_scikit_learns_own_checks_pass(estimator):
    results = check_estimator(estimator)
    assert sum(result["status"] == "passed" for result in results) > 50


@allow_deprecated
@pytest.mark.parametrize("as_given", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize(
    "options",
    in_this_release(
        LogisticRegression,
        [
            {"alpha": 0},
            {"alpha": 7},
            {"alpha": 7, "l1_ratio": 0.5, "solver": "auto"},
            {},
            {"C": np.inf},
            {"C": 0.05, "fit_intercept": False},
            {"class_weight": "balanced"},
            {"class_weight": {1: 3}},
            {"C": 0.1, "l1_ratio": 1, "solver": "saga"},
            {"C": 0.1, "l1_ratio": 0.5, "solver": "saga"},
            {"C": 0.1, "solver": "liblinear", "intercept_scaling": 2},
            {"C": 0.1, "solver": "liblinear", "intercept_scaling": 2, "l1_ratio": 1},
        ],
    ),
    ids=str,
)
def test_the_answer_is_scikit_learns(options, as_given):
    options = {"solver": "newton-cholesky"} | options
    # On sparse data, saga damps the intercept's steps and stops short of the minimum.
    theirs = linear_model.LogisticRegression(**options, **EXACT).fit(X, Y, WEIGHTS)
    ours = LogisticRegression(**options).fit(as_given(X), Y, WEIGHTS)
    assert_same(ours, theirs)
    assert_allclose(ours.predict_proba(as_given(X)), theirs.predict_proba(X), atol=2e-6)


@pytest.mark.parametrize("shape", [(60, 500), (3000, 400)])
def test_tol_bounds_the_gradient_of_a_wide_fit(shape):
    X, y = make_classification(*shape, random_state=0)
    for tol in (1e-4, 1e-9):
        model = LogisticRegression(tol=tol).fit(X, y)
        gradient = X.T @ (model.predict_proba(X)[:, 1] - y) + model.coef_[0]
        assert abs(gradient).max() / len(y) < 2 * tol


@allow_deprecated
@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, {"solver": "liblinear"}], ids=str
)
def test_a_few_long_rows_give_scikit_learns_answer_even_if_some_repeat(options):
    X, y = make_classification(20, 100, random_state=0)
    X, y, weights = np.r_[X, X[:4]], np.r_[y, 1 - y[:4]], WEIGHTS[:24]
    theirs = linear_model.LogisticRegression(**{"solver": "newton-cholesky"} | options, **EXACT)
    assert_same(LogisticRegression(**options).fit(X, y, weights), theirs.fit(X, y, weights))


@allow_deprecated
@pytest.mark.parametrize(
    "grid",
    in_this_release(LogisticRegressionCV, [{"Cs": [0.1, 0.3, 1.0]}, {"alphas": [10, 3, 1]}]),
    ids=str,
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "roc_auc", "refit": False, "class_weight": "balanced"},
        {"scoring": "f1", "class_weight": {"yes": 3}},
        SETTLED | {"refit": False},
        SETTLED | {"n_jobs": 2, "fit_intercept": False},
        SETTLED | {"l1_ratios": (0.2, 1), "solver": "saga"},
        SETTLED | {"l1_ratios": (0.2, 1), "solver": "saga", "use_legacy_attributes": True},
    ],
    ids=str,
)
def test_the_search_is_scikit_learns(options, grid):
    options = {"cv": 3, "solver": "newton-cholesky"} | grid | options
    labels = np.array(["no", "yes"])[Y]
    theirs = linear_model.LogisticRegressionCV(**options | EXACT | {"n_jobs": None})
    theirs.fit(X, labels, WEIGHTS)
    ours = LogisticRegressionCV(**options).fit(X, labels, WEIGHTS)
    assert_same(ours, theirs, "C_", "Cs_", "scores_", "coefs_paths_")
    if HAS_ALPHA:
        assert_same(ours, theirs, "alpha_", "alphas_")
    assert_array_equal(ours.l1_ratio_, theirs.l1_ratio_, strict=True)
    assert_array_equal(ours.l1_ratios_, theirs.l1_ratios_, strict=True)


@pytest.mark.parametrize("cv", [GroupKFold(3), LeaveOneOut()], ids=type)
def test_metadata_is_routed_and_a_fold_may_hold_one_class(cv):
    options = {
        f"{STRENGTH}s": [0.1, 1.0],
        "cv": cv,
        "solver": "newton-cholesky",
        **SETTLED,
        **EXACT,
    }
    params = {"groups": np.arange(20) % 5} if isinstance(cv, GroupKFold) else {}
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (
            kind(**options).fit(X[:20], Y[:20], **params)
            for kind in (LogisticRegressionCV, linear_model.LogisticRegressionCV)
        )
    assert_same(ours, theirs, "scores_")


@pytest.mark.parametrize("shape", [(600, 130), (1500, 60)])
def test_many_classes_beside_sentinels_reach_the_minimum(shape):
    def objective(model):
        eta, slopes = model.decision_function(X), model.coef_
        loss = (special.logsumexp(eta, axis=1) - eta[np.arange(len(y)), y]).sum()
        return model.C * loss + 0.05 * abs(slopes).sum() + 0.95 / 2 * (slopes**2).sum()

    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=shape)
        y = (X[:, :4] + rng.gumbel(size=(len(X), 4))).argmax(axis=1)
        X[[0, 1, 2], [10, 11, 12]] = -99_999_999
        options = {"C": 100, "l1_ratio": 0.05, "tol": 1e-8, "max_iter": 300}
        # The minimum is one, so an order of the columns that rounds otherwise must find it too.
        found = objective(LogisticRegression(**options).fit(X, y))
        X = X[:, ::-1]
        assert objective(LogisticRegression(**options).fit(X, y)) == pytest.approx(found, rel=1e-6)


def test_a_scorers_event_is_named_by_its_label():
    def scores(y, scoring):
        return LogisticRegressionCV(cv=2, **SETTLED | {"scoring": scoring}).fit(X, y).scores_

    assert_array_equal(scores(Y + 1, "recall"), scores(Y, "recall"))
    of_the_first = make_scorer(recall_score, pos_label=1)
    assert_array_equal(scores(Y + 1, of_the_first), scores(1 - Y, "recall"))


def test_it_serves_in_pipelines_searches_and_calibration():
    def run(kind):
        pipeline = make_pipeline(StandardScaler(), kind(solver="newton-cholesky", tol=1e-10))
        grid = {f"logisticregression__{STRENGTH}": [0.01, 1]}
        search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", n_jobs=2, cv=3).fit(X, Y)
        return CalibratedClassifierCV(search.best_estimator_, cv=3).fit(X, Y).predict_proba(X)

    assert_allclose(run(LogisticRegression), run(linear_model.LogisticRegression), atol=1e-6)


def test_names_and_single_precision_are_kept():
    model = LogisticRegression().fit(pd.DataFrame(X, columns=list("abcdef"), dtype="f4"), Y)
    assert list(model.feature_names_in_) == list("abcdef")
    assert model.coef_.dtype == model.intercept_.dtype == np.float32
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


@before_alpha
def test_the_old_penalty_parameter_works():
    old = LogisticRegression(penalty=None).fit(X, Y)
    assert_array_equal(old.coef_, LogisticRegression(C=np.inf).fit(X, Y).coef_)
    with pytest.warns(UserWarning, match="Inconsistent"):
        old = LogisticRegression(penalty="l1").fit(X, Y)
    assert_array_equal(old.coef_, LogisticRegression(l1_ratio=1).fit(X, Y).coef_)


def test_max_iter_warns_and_a_warm_start_goes_on():
    model = LogisticRegression(max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model.fit(X, Y)
    cold = LogisticRegression().fit(X, Y)
    assert model.set_params(max_iter=100).fit(X, Y).n_iter_ < cold.n_iter_
    assert_allclose(model.coef_, cold.coef_, atol=1e-7)


def test_separated_classes_without_a_penalty_give_a_finite_fit():
    model = LogisticRegression(**NO_PENALTY).fit(X, X[:, 0] > 0)
    assert model.score(X, X[:, 0] > 0) == 1


@pytest.mark.parametrize("width", [6, 300, 900])
@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_nan_is_an_error_wherever_it_is(l1_ratio, as_given, width):
    holed = np.resize(X, (200, width))
    holed[100, 2] = np.nan
    for weights in (None, WEIGHTS):
        with pytest.raises(ValueError, match="contains NaN"):
            LogisticRegression(l1_ratio=l1_ratio).fit(as_given(holed), Y, weights)


@pytest.mark.parametrize("dtype", [object, str])
def test_text_labels_are_sorted_and_counted(dtype):
    labels = np.array(["yes", "no", "maybe"], dtype)
    model = LogisticRegression().fit(X, labels[(Y[0] != Y).astype(int)])
    assert_array_equal(model.classes_, labels[[1, 0]], strict=True)
    assert_array_equal(model.fit(X, np.resize(labels, 200)).classes_, labels[::-1], strict=True)


@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [{}, NO_PENALTY, {"fit_intercept": False}, {"class_weight": "balanced"}, {"l1_ratio": 0.5}],
    ids=str,
)
def test_the_answer_for_many_classes_is_scikit_learns(options, as_given):
    solver = "saga" if "l1_ratio" in options else "newton-cg"
    theirs = linear_model.LogisticRegression(solver=solver, **options, **EXACT)
    ours = LogisticRegression(**options).fit(as_given(X), MANY, WEIGHTS)
    assert_same(ours, theirs.fit(X, MANY, WEIGHTS))
    assert_allclose(ours.predict_proba(as_given(X)), theirs.predict_proba(X), atol=2e-6)


@allow_deprecated
@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("layout", [SETTLED, {"use_legacy_attributes": True}], ids=["new", "old"])
def test_the_search_for_many_classes_is_scikit_learns(layout, refit):
    options = {"cv": 3, "solver": "newton-cg", "Cs": [0.01, 0.3], "refit": refit} | layout
    theirs = linear_model.LogisticRegressionCV(**options | EXACT).fit(X, MANY)
    ours = LogisticRegressionCV(**options).fit(X, MANY)
    assert_same(ours, theirs, "C_", "scores_", "coefs_paths_")
    assert_array_equal(ours.l1_ratio_, theirs.l1_ratio_, strict=True)


@pytest.mark.parametrize(
    "y", [np.arange(200) < 10, np.arange(200).clip(0, 20) // 10], ids=["two", "three"]
)
def test_a_bag_may_lack_a_class(y):
    options = {"n_estimators": 20, "max_samples": 0.1, "random_state": 0}
    ours, theirs = (
        BaggingClassifier(kind(), **options).fit(X, y).predict_proba(X)
        for kind in (LogisticRegression, linear_model.LogisticRegression)
    )
    assert_allclose(ours, theirs, atol=0.01)


@pytest.mark.parametrize("y", [Y, MANY], ids=["two", "many"])
@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRegressionCV(cv=2)], ids=type)
def test_it_deploys_as_scikit_learns_own_does(model, y):
    import onnxruntime
    import skl2onnx

    pipeline = make_pipeline(StandardScaler(), model).fit(X, y)
    rows = X.astype(np.float32)
    graph = skl2onnx.to_onnx(pipeline, rows, options={id(model): {"zipmap": False}})
    _, found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})
    assert_allclose(found, pipeline.predict_proba(X), atol=1e-5)
    plain = model.to_sklearn()
    assert b"fastlogit" not in pickle.dumps(plain)
    assert plain.get_params() == model.get_params()
    assert_array_equal(plain.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("C", [1, 1000])
@allow_deprecated
def test_a_lasso_on_text_gets_at_least_as_far_as_liblinear(C):
    X, y = tate_words()

    def objective(kind):
        model = kind(C=C, l1_ratio=1, solver="liblinear", random_state=0).fit(X, y)
        loss = np.logaddexp(0, (1 - 2 * y) * model.decision_function(X)).sum()
        return C * loss + abs(model.coef_).sum() + abs(model.intercept_).sum()

    assert objective(LogisticRegression) <= objective(linear_model.LogisticRegression)


def test_pickles_of_the_first_release_still_open():
    """The expected values are those that release 0.1.0 gave."""
    script = """if True:
        import pickle, sys
        for name in "drop_in", "drop_in_search":
            with open(f"{sys.argv[1]}/{name}.pickle", "rb") as file:
                print(pickle.load(file).predict_proba([[1, 32]])[0, 1])
    """
    folder = Path(__file__).parents[1] / "models/v1/pickles"
    printed = subprocess.check_output([sys.executable, "-W", "ignore", "-c", script, folder])
    assert_allclose([float(line) for line in printed.split()], [0.47875736, 0.47362937], rtol=1e-7)


@allow_deprecated
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_default_search_has_scikit_learns_grid_and_types(dtype):
    ours = LogisticRegressionCV(cv=2, **SETTLED).fit(X.astype(dtype), Y)
    theirs = twin(ours).fit(X.astype(dtype), Y)
    assert_allclose(ours.Cs_, theirs.Cs_, rtol=1e-6)
    for name in fitted_names(theirs):
        mine, expected = getattr(ours, name), getattr(theirs, name)
        assert type(mine) is type(expected), name
        assert np.asarray(mine).dtype == np.asarray(expected).dtype, name


@since_alpha
def test_a_search_may_choose_no_penalty():
    search = LogisticRegressionCV(alphas=[1e4, 0], **SETTLED).fit(X, Y)
    assert search.alpha_ == 0
    assert_allclose(search.coef_, LogisticRegression(alpha=0).fit(X, Y).coef_, atol=1e-6)
    with pytest.warns(FutureWarning, match="C_ was deprecated"):
        assert np.isposinf(search.C_)


@since_alpha
@pytest.mark.parametrize(
    "options", [{}, {"l1_ratio": 1}, {"l1_ratio": 1, "alpha": 0}, {"solver": "newton-cg"}], ids=str
)
@pytest.mark.parametrize("rows", [5, 200])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_solver_is_named_as_scikit_learn_names_it(options, rows):
    data = X[:rows], np.arange(rows) % 2
    ours = LogisticRegression(**options).fit(*data)
    assert ours.solver_ == twin(ours).fit(*data).solver_


@since_alpha
def test_alpha_and_c_together_are_refused():
    for model in (LogisticRegression(alpha=2, C=2), LogisticRegressionCV(alphas=[10], Cs=2)):
        with pytest.raises(ValueError, match="but not both"):
            model.fit(X, Y)


@pytest.mark.parametrize("values", [[], [-1], [np.nan], [[1]]], ids=str)
def test_a_bad_grid_is_refused(values):
    with pytest.raises(ValueError, match=f"{STRENGTH}s must be a count"):
        LogisticRegressionCV(**{f"{STRENGTH}s": values}, **SETTLED).fit(X, Y)


@pytest.mark.parametrize(
    ("kind", "options"), [(LogisticRegression, {}), (LogisticRegressionCV, SETTLED | {"cv": 2})]
)
def test_a_later_releases_parameter_is_refused_unless_at_its_default(kind, options, monkeypatch):
    parent = getattr(linear_model, kind.__name__)
    init, signature = parent.__init__, inspect.signature(parent.__init__)

    def later(self, *, positive=False, **known):
        init(self, **known)
        self.positive = positive

    added = inspect.signature(later).parameters["positive"]
    later.__signature__ = signature.replace(parameters=[*signature.parameters.values(), added])
    monkeypatch.setattr(parent, "__init__", later)
    assert kind(**options).fit(X, Y).coef_.shape == (1, 6)
    with pytest.raises(UnsupportedError, match="cannot fit positive=True"):
        kind(positive=True, **options).fit(X, Y)


def test_a_subclass_may_have_parameters_of_its_own():
    class Labelled(LogisticRegression):
        def __init__(self, label=None):
            super().__init__()
            self.label = label

    assert_array_equal(Labelled("a").fit(X, Y).coef_, LogisticRegression().fit(X, Y).coef_)


def test_metadata_that_nothing_takes_is_refused():
    for routing in (False, True):
        with (
            sklearn.config_context(enable_metadata_routing=routing),
            pytest.raises((TypeError, ValueError), match="groups"),
        ):
            LogisticRegression().fit(X, Y, groups=Y)


def test_callbacks_hear_of_the_start_and_the_end():
    heard = []

    class Listener(FitCallback):
        def setup(self, estimator, context): ...

        def teardown(self, estimator, context): ...

        def on_fit_task_begin(self, estimator, context, *, X=None):
            heard.append(X.shape)

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            heard.append(fitted_estimator.coef_.shape)

    LogisticRegression(solver="lbfgs").set_callbacks(Listener()).fit(X, Y, WEIGHTS)
    assert heard == [(200, 6), (1, 6)]


def test_a_pickle_names_the_public_module():
    assert b"cfastlogit.sklearn\nLogisticRegression\n" in pickle.dumps(LogisticRegression(), 0)
