"""The certified estimators among scikit-learn's tools."""

import pickle

import numpy as np
import pytest
from certified_oracles import LOSSES, estimator, make
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastlin import LinearSVC, LinearSVCCV, LogisticRegression, LogisticRegressionCV


@parametrize_with_checks(
    [
        LogisticRegression(),
        LogisticRegression(l1_ratio=0.5),
        LinearSVC(),
        LinearSVC(loss="hinge"),
        LogisticRegressionCV(Cs=3, cv=2),
        LinearSVCCV(Cs=2, cv=2),
    ]
)
def test_scikit_learn_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:  # they compare predictions to 1e-7
        estimator = clone(estimator).set_params(tol=None, max_iter=80)
    check(estimator)


@pytest.mark.parametrize("classes", [2, 3])
def test_swapping_the_import_gives_the_same_model(classes):
    X, y = make(200, 5, classes)
    ours = LogisticRegression(C=0.3, tol=1e-12).fit(X, y)
    theirs = linear_model.LogisticRegression(C=0.3, tol=1e-10, solver="newton-cg").fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    ours = LinearSVC(fit_intercept=False, tol=1e-12).fit(X, y)
    np.testing.assert_allclose(ours.coef_, svm.LinearSVC(fit_intercept=False, tol=1e-10).fit(X, y).coef_, atol=1e-5)


def test_support_vectors_are_those_of_svc():
    X, y = make(80, 3)
    ours, theirs = LinearSVC(loss="hinge", tol=1e-11).fit(X, y), svm.SVC(kernel="linear", tol=1e-9).fit(X, y)
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-3)


def test_pipelines_searches_calibration_and_pickle():
    X, y = make(300, 5)
    search = GridSearchCV(make_pipeline(StandardScaler(), LogisticRegression()), {"logisticregression__C": [1e-6, 1]})
    assert search.fit(X, y).best_params_ == {"logisticregression__C": 1}
    calibrated = CalibratedClassifierCV(LinearSVC()).fit(X, y)
    assert calibrated.score(X, y) == pytest.approx(search.score(X, y), abs=0.02)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(calibrated)).predict_proba(X), calibrated.predict_proba(X))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(500, 10, 2, 1.0), (500, 10, 3, 1.0), (500, 3000, 2, 0.01)])
def test_a_warm_start_saves_iterations_and_changes_nothing(shape, loss):
    X, y = make(*shape)
    model = estimator(loss, warm_start=True).fit(X, y)
    cold_iterations, objective = model.n_iter_, model.objective_
    assert model.fit(X, y).objective_ == pytest.approx(objective, rel=model.tol)
    assert model.n_iter_ < cold_iterations or (loss, model.solver_) == ("hinge", "dual_cd")  # w hides those duals
    for rows, labels, C in [(X, y, 30.0), (1e3 * X, 1 - (y > 0), 1e-6), (X[:, :4], y, 1.0)]:
        cold = estimator(loss, C=C).fit(rows, labels)
        assert model.set_params(C=C).fit(rows, labels).objective_ == pytest.approx(cold.objective_, rel=model.tol)


def test_verbose_shows_the_gap_and_history_ends_on_it(capsys):
    model = LogisticRegression(verbose=1).fit(*make(100, 3))
    printed = capsys.readouterr()
    assert f"gap {model.duality_gap_:.1e}" in printed.err and not printed.out
    assert (model.history_["objective"][-1], model.history_["gap"][-1]) == (model.objective_, model.duality_gap_)
