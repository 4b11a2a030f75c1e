"""What speeds sweeps up must leave their answers true: momentum, the rows' Gram matrix, and stretching."""

import numpy as np
import pytest
import scipy.sparse as sp
from certified_oracles import LOSSES, assert_certified, estimator, make, optimum, word_counts
from random_problems import draw, reference

from fastlin import LinearSVC
from fastlin._kernels.momentum import Momentum
from fastlin.data.gram import row_gram
from fastlin.data.matrix import unchecked_matrix
from fastlin.data.sources import open_training
from fastlin.data.team import Team
from fastlin.solvers import gram_sweeper, lanes, sweeper
from fastlin.solvers.balance import balance
from fastlin.solvers.losses import HINGE, LOGISTIC, SQUARED_HINGE
from fastlin.solvers.problem import Problem

KINDS = [*((loss, 2) for loss in LOSSES), ("logistic", 4), ("hinge", 3)]


def test_momentum_follows_the_rate_and_keeps_followers_linear():
    rng = np.random.default_rng(0)
    A, direction, x = rng.normal(size=(7, 40)), rng.normal(size=40), np.zeros(40)
    direction[8:] = 0
    followers, shares = np.zeros(7), []
    momentum = Momentum(x[:, None], followers)
    for move in (1.0, 0.9, -0.9):
        x += move * direction
        followers += move * A @ direction
        assert momentum.has_moved().tolist() == [True] * 8 + [False] * 32
        shares.append(momentum.coast(np.arange(8)))
        np.testing.assert_allclose(followers, A @ x)
    assert shares[0] == shares[2] == 0 and 0.8 < shares[1] < 0.9


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("loss", "classes"), KINDS)
def test_momentum_saves_sweeps_and_the_gap_stays_true(loss, classes, fit_intercept, monkeypatch):
    (X, y), weights = make(150, 100, classes), 1 + np.arange(150) % 3
    monkeypatch.setattr(sweeper, "CALL_COST", 1)  # so that an iteration is one sweep
    options = {"C": 3.0, "solver": "dual_cd", "fit_intercept": fit_intercept, "tol": 1e-7}
    model = estimator(loss, **options).fit(X, y, weights)
    assert_certified(loss, model, X, y, optimum(loss, X, y, 3.0, fit_intercept, weights=weights), weights)
    monkeypatch.setattr(sweeper.Sweeper, "_consider_momentum", lambda *_: None)
    assert model.n_iter_ < 0.8 * estimator(loss, **options).fit(X, y, weights).n_iter_


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_rows_gram_matrix_equals_numpy(order, threads):
    X, picks = np.asarray(make(1300, 1100)[0], order=order), np.arange(1300)[::-1][:1100]
    with Team(threads) as team:
        found = row_gram(unchecked_matrix(X).pick(picks), team)
    np.testing.assert_allclose(found, X[picks] @ X[picks].T, atol=1e-5 * found.max())


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("loss", "classes"), KINDS)
def test_float32_row_products_do_not_reach_the_certificate(loss, classes, fit_intercept, monkeypatch):
    (X, y), weights = make(90, 1500, classes), np.arange(90) % 5 * 0.6
    proofs, weights_of = [], gram_sweeper.dual_weights
    monkeypatch.setattr(gram_sweeper, "dual_weights", lambda *given: proofs.append(1) or weights_of(*given))
    model = estimator(loss, C=0.01, fit_intercept=fit_intercept, tol=1e-10, warm_start=True)
    for C in (0.01, 0.1):
        model.set_params(C=C).fit(np.asfortranarray(X), y, weights)
        reference = estimator(loss, C=C, fit_intercept=fit_intercept, tol=1e-11, solver="newton").fit(X, y, weights)
        assert proofs.pop() and model.solver_ == "dual_cd"
        assert_certified(loss, model, X, y, reference.objective_, weights)
        proofs.clear()


@pytest.mark.parametrize("unit", [1e-25, 1e20])
def test_rows_beyond_float32_keep_to_their_own_values(unit):
    X, y = make(90, 1500)
    plain, scaled = (LinearSVC(C=size**-2.0, tol=1e-9).fit(size * X, y) for size in (1, unit))
    np.testing.assert_allclose(unit * scaled.coef_, plain.coef_, atol=1e-4 * np.abs(plain.coef_).max())


def test_a_nan_in_wide_rows_is_named():
    X, y = make(90, 1500)
    X[7, 1200] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 1200"):
        LinearSVC().fit(X, y)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_intercept_costs_few_sweeps_on_one_hot_columns(loss, monkeypatch):
    levels = np.random.default_rng(0).integers(4, size=(3000, 15))
    X, y = np.eye(4)[levels].reshape(3000, -1), levels[:, :4].sum(axis=1) > 7
    monkeypatch.setattr(sweeper, "CALL_COST", 1)
    fits = [estimator(loss, C=0.01, solver="dual_cd", fit_intercept=fit).fit(X, y) for fit in (True, False)]
    assert fits[0].converged_ and fits[0].n_iter_ <= 1.5 * fits[1].n_iter_


def test_separable_classes_go_to_sweeps_and_stiff_overlapping_ones_do_not():
    separable, overlapping = make(1500, 500, 12, density=0.03), make(6000, 300, density=0.03)
    solvers = [estimator("logistic", C=1e3, tol=1e-4).fit(*data).solver_ for data in (separable, overlapping)]
    assert solvers == ["dual_cd", "newton"]


@pytest.mark.parametrize("threads", [3, 4])
@pytest.mark.parametrize(("loss", "l1_ratio"), [("squared_hinge", 1), ("logistic", 1), *((loss, 0) for loss in LOSSES)])
def test_equal_rows_and_columns_do_not_make_threads_diverge(loss, l1_ratio, threads, monkeypatch):
    monkeypatch.setattr(lanes, "CALL_COST", 100)
    X, y = make(600, 1500, density=0.004)
    X, y = sp.vstack([sp.hstack([X] * 4)] * 4, "csr"), np.tile(y, 4) ^ (np.arange(2400) % 7 == 0)
    options = {"C": 2.0, "l1_ratio": l1_ratio, "tol": 1e-5, "solver": "auto" if l1_ratio else "dual_cd"}
    alone, shared = (estimator(loss, n_jobs=n_jobs, **options).fit(X, y) for n_jobs in (1, threads))
    assert shared.converged_ and shared.objective_ == pytest.approx(alone.objective_, rel=1e-5)
    assert shared.solver_ == alone.solver_


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("loss", [LOGISTIC, HINGE, SQUARED_HINGE])
def test_balanced_duals_are_feasible_whatever_the_imbalance(loss, seed):
    rng, (X, y) = np.random.default_rng(seed), make(3000, 5)
    weights, signs, duals = rng.lognormal(size=3000) ** (1 + seed % 2), 2 * y - 1, rng.random(3000)
    duals = [duals, duals.round(), duals * (y == seed % 2), 0 * duals][seed % 4]
    with open_training(X, y, weights) as training:
        moved = balance(Problem(training.data, loss, 3.0), duals, weights @ (duals * signs), rng.normal(size=3000))
    after = duals.copy()
    after[moved.picks] = moved.duals
    assert after.min() >= 0 and after.max() <= loss.dual_limit and abs(weights @ (after * signs)) < 1e-9
    np.testing.assert_allclose(moved.pull[:-1], 3 * (weights * signs * (after - duals)) @ X, atol=1e-9)
    assert moved.gain == pytest.approx(weights @ (loss.dual_values(after) - loss.dual_values(duals)), abs=1e-9)


def test_the_hinges_intercept_settles_with_a_rare_class_at_a_small_c():
    X, y = word_counts(20_000, 30_000, 9)[0], np.random.default_rng(0).integers(10, size=20_000)
    for rare in range(4):
        model = LinearSVC(loss="hinge", C=0.002, n_jobs=1).fit(X, y == rare)
        assert model.converged_ and model.n_iter_ < 48


@pytest.mark.parametrize("seed", [19919, 33131, 39278, 45605])
def test_momentum_and_the_intercept_do_not_diverge_on_a_few_rows(seed):
    loss, X, y, weights, options = problem = draw(seed)
    model = estimator(loss, **options, solver="dual_cd").fit(X, y, weights)
    assert_certified(loss, model, X, y, reference(problem), 1.0 if weights is None else weights)
