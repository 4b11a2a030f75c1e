"""Objectives and gaps against independent solvers, on every solver's path."""

from functools import cache, partial

import numpy as np
import pytest
import scipy.sparse as sp
from certified_oracles import (
    LOSSES,
    assert_certified,
    assert_honest,
    dense,
    estimator,
    losses_and_slopes,
    make,
    model_objective,
    optimum,
)
from sklearn.exceptions import ConvergenceWarning

from fastlin import LinearSVC, LogisticRegression
from fastlin.data import block
from fastlin.data.sources import open_training
from fastlin.solvers import choice, newton, sweeper
from fastlin.solvers.losses import SQUARED_HINGE
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.multipliers import shift_margins
from fastlin.solvers.problem import Problem
from fastlin.solvers.proximal import SparseBinaryObjective

SHAPES = {
    "narrow": lambda classes: make(150, 8, classes),
    "wide": lambda classes: make(120, 900, classes, density=0.02),
    "tall": lambda classes: make(42_000, 12, classes),
}


@cache
def case(shape, loss, C, fit_intercept, classes=2, l1_ratio=0.0):
    X, y = SHAPES[shape](classes)
    return X, y, optimum(loss, X, y, C, fit_intercept, l1_ratio)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("C", "l1_ratio"), [(0.3, 1.0), (1e4, 1.0), (100.0, 0.5)])
@pytest.mark.parametrize("shape", [(60, 150), (90, 40), (80, 400, 2, 0.05), (300, 120, 2, 0.05)])
def test_the_interior_point_method_alone_reaches_the_optimum(shape, C, l1_ratio, fit_intercept, monkeypatch):
    monkeypatch.setattr(choice, "plan", lambda *_: ["interior_point"])
    (X, y), weights = make(*shape), np.arange(shape[0]) % 4 * 0.7
    model = LinearSVC(C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=1e-7).fit(X, y, weights)
    best = optimum("squared_hinge", X, y, C, fit_intercept, l1_ratio, weights)
    assert_certified("squared_hinge", model, X, y, best, weights)
    pulls = np.abs(model.dual_coef_ @ dense(X)[model.support_])
    assert not model.coef_[pulls < 0.99 * l1_ratio].any() and len(model.support_) <= np.count_nonzero(weights)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("C", [0.1, 1e4])
@pytest.mark.parametrize("shape", [(200, 20), (80, 400, 2, 0.05), (400, 120, 2, 0.02)])
def test_the_hinges_interior_point_method_alone_reaches_the_optimum(shape, C, fit_intercept, monkeypatch):
    monkeypatch.setattr(choice, "plan", lambda *_: ["interior_point"])
    (X, y), weights = make(*shape), np.arange(shape[0]) % 4 * 0.7
    model = LinearSVC(C=C, loss="hinge", fit_intercept=fit_intercept, tol=1e-6).fit(X, y, weights)
    assert_certified("hinge", model, X, y, optimum("hinge", X, y, C, fit_intercept, 0.0, weights), weights)
    margins = (2 * y - 1) * model.decision_function(X)
    assert margins[model.support_].max() < 1.05


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.9])
@pytest.mark.parametrize("shape", [(60, 150), (150, 900, 2, 0.02)])
def test_shifted_margins_prove_the_true_problem(shape, l1_ratio, fit_intercept):
    (X, y), weights = make(*shape), 1 + np.arange(shape[0]) % 4 * 0.7
    start = LinearSVC(C=5, l1_ratio=l1_ratio, fit_intercept=fit_intercept).fit(X, y, weights)
    with open_training(X, y, weights) as training:
        problem = Problem(training.data, SQUARED_HINGE, 1e3, 1 - l1_ratio, l1_ratio, fit_intercept)
        monitor = Monitor(problem, 1e-4, 1000)
        monitor.weights = np.append(start.coef_, start.intercept_)
        shift_margins(problem, monitor, partial(SparseBinaryObjective, factored=False))
    best = optimum("squared_hinge", X, y, 1e3, fit_intercept, l1_ratio, weights)
    assert monitor.converged and monitor.bound <= best * (1 + 1e-11) and best <= monitor.objective * (1 + 1e-7)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_the_small_newton_method_alone_reaches_the_optimum(loss, l1_ratio, fit_intercept, monkeypatch):
    monkeypatch.setattr(newton, "Descent", None)
    (X, y), weights = make(300, 15), np.arange(300) % 4 * 0.7
    model = estimator(loss, C=0.2, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=1e-9).fit(X, y, weights)
    assert_certified(loss, model, X, y, optimum(loss, X, y, 0.2, fit_intercept, l1_ratio, weights), weights)
    assert model.n_iter_ <= 8


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("loss", "classes"), [("logistic", 2), ("logistic", 3), ("squared_hinge", 2)])
def test_l1_on_dense_columns_equals_that_on_sparse_ones(loss, classes, order):
    X, y = make(200, 1500, classes)
    for weights in (None, np.arange(200) % 4 * 0.7):
        model = estimator(loss, C=0.05, l1_ratio=1, tol=1e-7).fit(np.asarray(X, order=order), y, weights)
        best = estimator(loss, C=0.05, l1_ratio=1, tol=1e-9).fit(sp.csr_array(X), y, weights).objective_
        assert_certified(loss, model, X, y, best, 1.0 if weights is None else weights)
        assert model.coef_.any() and model.n_iter_ < 20


def test_l1_on_separable_rows_at_a_large_c_hands_over():
    X, y = make(200, 500)
    model = LinearSVC(C=1000, l1_ratio=1).fit(X, y)
    assert model.solver_ == "proximal_newton+interior_point" and model.converged_
    assert np.count_nonzero(model.coef_) <= len(model.support_) < 200


@pytest.mark.parametrize(("loss", "classes"), [("logistic", 2), ("logistic", 3), ("hinge", 2)])
def test_sweeps_copy_a_large_fortran_matrix_in_pieces(loss, classes, monkeypatch):
    monkeypatch.setattr(block, "SMALL_COPY", 150_000 * 8)
    monkeypatch.setattr(sweeper, "COPIED_VALUES", 30_000)
    X, y = make(2500, 100, classes)
    model = estimator(loss, C=0.003, solver="dual_cd").fit(np.asfortranarray(X), y)
    assert_certified(loss, model, X, y, estimator(loss, C=0.003, solver="newton", tol=1e-9).fit(X, y).objective_)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("C", [1e-3, 1.0, 1e3])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", ["narrow", "wide"])
@pytest.mark.usefixtures("either_newton")
def test_two_classes_reach_the_optimum_in_any_storage(shape, loss, C, fit_intercept):
    X, y, best = case(shape, loss, C, fit_intercept)
    for stored in (dense(X), np.asfortranarray(dense(X)), sp.csr_array(X)):
        for solver in ("auto", "newton"):
            model = estimator(loss, C=C, fit_intercept=fit_intercept, solver=solver).fit(stored, y)
            assert_certified(loss, model, X, y, best)
            assert best <= model.objective_ * (1 + 1e-7)  # the oracle is good enough to judge by


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("shape", "C"), [("narrow", 1e-3), ("narrow", 0.3), ("wide", 1e-3), ("wide", 1e3)])
def test_dual_coordinate_descent_alone_reaches_the_optimum(shape, C, loss, fit_intercept):
    X, y, best = case(shape, loss, C, fit_intercept)
    model = estimator(loss, C=C, fit_intercept=fit_intercept, solver="dual_cd").fit(X, y)
    assert model.solver_ == "dual_cd"
    assert_certified(loss, model, X, y, best)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("C", [1e-3, 1.0, 1e3])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.parametrize("shape", ["narrow", "wide"])
def test_many_classes_reach_the_optimum(shape, loss, C, fit_intercept):
    X, y, best = case(shape, loss, C, fit_intercept, 4)
    for solver in ("auto", "newton"):
        model = estimator(loss, C=C, fit_intercept=fit_intercept, solver=solver).fit(X, y)
        assert model.coef_.shape == (4, X.shape[1])
        assert_certified(loss, model, X, y, best)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize(("loss", "classes"), [("logistic", 2), ("logistic", 3), ("squared_hinge", 2)])
@pytest.mark.parametrize(("shape", "C"), [("narrow", 0.05), ("narrow", 100.0), ("wide", 3.0), ("wide", 100.0)])
def test_l1_reaches_the_optimum(shape, C, loss, classes, l1_ratio, fit_intercept):
    X, y, best = case(shape, loss, C, fit_intercept, classes, l1_ratio)
    model = estimator(loss, C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept).fit(X, y)
    assert_certified(loss, model, X, y, best)


@pytest.mark.parametrize(("loss", "classes"), [("logistic", 2), ("logistic", 3), ("squared_hinge", 2)])
@pytest.mark.parametrize("shape", ["narrow", "wide"])
def test_l1_meets_the_optimality_conditions_with_exact_zeros(shape, loss, classes):
    X, y = SHAPES[shape](classes)

    def gradient(model):
        return model.C * (X.T @ losses_and_slopes(loss, X @ model.coef_.T + model.intercept_, y)[1]).T

    null = estimator(loss, C=1e-6, l1_ratio=1).fit(X, y)
    threshold = null.C / np.abs(gradient(null)).max()
    for factor in (0.99, 1.05, 3, 30):
        model = estimator(loss, C=factor * threshold, l1_ratio=1, tol=1e-11).fit(X, y)
        slopes, used = gradient(model), model.coef_ != 0
        assert used.any() == (factor > 1)
        assert np.abs(slopes[~used]).max(initial=0) <= 1 + 1e-4
        np.testing.assert_allclose(slopes[used], -np.sign(model.coef_[used]), atol=1e-4)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("classes", "l1_ratio"), [(2, 0.0), (2, 1.0), (3, 0.0), (3, 1.0)])
def test_sampled_hessians_prove_true_gaps(classes, l1_ratio, fit_intercept):
    X, y, best = case("tall", "logistic", 0.1, fit_intercept, classes, l1_ratio)
    for tol in (1e-3, 1e-7):
        model = LogisticRegression(C=0.1, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=tol, n_jobs=2)
        assert_certified("logistic", model.fit(X, y), X, y, best)


def dual_objective(model, X, y, weights):
    """Checks that `dual_coef_` is feasible, and works out its dual objective afresh."""
    signed, caps = model.dual_coef_[0], model.C * weights[model.support_]
    duals = signed * np.where(y[model.support_] == 1, 1, -1)
    assert (duals > 0).all() and (model.loss != "hinge" or (duals <= caps * (1 + 1e-12)).all())
    assert not model.fit_intercept or abs(signed.sum()) <= 1e-10 * duals.sum()
    w = X[model.support_].T @ signed
    return duals.sum() - w @ w / 2 - (model.loss != "hinge") * (duals**2 / caps).sum() / 4


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("shape", [(60_000, 12, 2, 1.0), (20_000, 130, 2, 1.0), (30_000, 20_000, 2, 0.002)])
def test_large_svms_return_the_dual_point_that_proves_their_gap(shape, loss, fit_intercept):
    X, y = make(*shape)
    weights = np.random.default_rng(1).integers(0, 4, len(y)).astype(float)
    model = LinearSVC(C=0.1, loss=loss, fit_intercept=fit_intercept, n_jobs=2).fit(X, y, weights)
    bound = dual_objective(model, X, y, weights)
    assert model_objective(loss, model, X, y, weights) * (1 - model.duality_gap_) == pytest.approx(bound, rel=1e-9)
    assert model.duality_gap_ <= 1e-4
    assert list(y[model.support_]) == sorted(y[model.support_])


@pytest.mark.parametrize("classes", [2, 5])
def test_threaded_dual_ascent_is_certified(classes):
    X, y = make(20_000, 5000, classes, density=0.01)
    model = LogisticRegression(solver="dual_cd", n_jobs=3).fit(X, y)
    assert_certified("logistic", model, X, y, optimum("logistic", X, y, 1.0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float32_products_do_not_reach_the_certificate(dtype):
    X, y = make(8000, 110, 25)
    X = (X / 10).astype(dtype)
    model = LogisticRegression(tol=1e-8).fit(X, y)
    assert_certified("logistic", model, X, y, optimum("logistic", X.astype(float), y, 1.0))


@pytest.mark.parametrize("C", [1e-6, 1e-3, 1.0, 1e3, 1e6])
def test_a_tight_hinge_fit_equals_the_qp(C):
    X, y = make(60, 4)
    model = LinearSVC(loss="hinge", C=C, tol=1e-10).fit(X, y)
    assert model.objective_ == pytest.approx(optimum("hinge", X, y, C), rel=1e-9)


@pytest.mark.parametrize("max_iter", [1, 2, 3])
@pytest.mark.parametrize("shape", ["narrow", "wide"])
@pytest.mark.parametrize(
    ("loss", "classes", "l1_ratio"),
    [*((loss, 2, 0.0) for loss in LOSSES), ("logistic", 4, 0.0), ("logistic", 2, 1.0), ("logistic", 3, 0.5)],
)
def test_a_fit_that_is_cut_short_warns_and_its_gap_is_still_true(loss, classes, l1_ratio, shape, max_iter):
    C = 100.0 if l1_ratio else 1e3
    X, y, best = case(shape, loss, C, True, classes, l1_ratio)
    if loss == "squared_hinge":  # Newton's method can end it exactly within three steps
        max_iter = min(max_iter, estimator(loss, C=C, tol=1e-12).fit(X, y).n_iter_ - 1)
    with pytest.warns(ConvergenceWarning, match=r"duality gap of .*max_iter"):
        model = estimator(loss, C=C, l1_ratio=l1_ratio, max_iter=max_iter, tol=1e-12).fit(X, y)
    assert not model.converged_ and model.n_iter_ == max_iter == len(model.history_["gap"])
    assert_honest(loss, model, X, y, best)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", ["narrow", "wide"])
def test_without_a_tol_the_budget_is_spent_in_silence(shape, loss):
    X, y, best = case(shape, loss, 1.0, True)
    model = estimator(loss, tol=None, max_iter=90).fit(X, y)
    assert model.n_iter_ == 90 and model.duality_gap_ < 1e-7
    assert_honest(loss, model, X, y, best)
