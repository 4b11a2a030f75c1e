"""The hard margin against a QP solver, and its proofs checked from their definitions."""

import pickle

import clarabel
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from fastlin import LinearSVC, NotSeparableError


def separable(n, d, seed=0, intercept=True):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    return X, (X @ rng.standard_normal(d) + 0.5 * intercept > 0).astype(int)


def text_like(n, d, seed=0):
    rng = np.random.default_rng(seed)
    columns = (d * rng.random((n, 20)) ** 3).astype(int)
    X = sp.csr_array((rng.random(20 * n), (np.repeat(np.arange(n), 20), columns.ravel())), shape=(n, d))
    return X, rng.integers(2, size=n)


def qp_objective(X, y, intercept=True):
    n, d = X.shape
    rows = sp.diags(1.0 - 2 * y) @ sp.hstack([sp.csr_array(X), np.full((n, 1), float(intercept))])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    cost = sp.diags(np.append(np.ones(d), not intercept)).tocsc()
    cones = [clarabel.NonnegativeConeT(n)]
    return clarabel.DefaultSolver(cost, np.zeros(d + 1), rows.tocsc(), -np.ones(n), cones, settings).solve().obj_val


def assert_certified(model, X, y):
    """Feasible weights and feasible duals whose objectives meet: that is optimality."""
    signs, duals = 2 * y - 1, model.dual_coef_[0]
    assert (signs * model.decision_function(X)).min() >= 1
    assert (duals * signs[model.support_] > 0).all()
    support = X[model.support_]
    if model.fit_intercept:
        assert abs(duals.sum()) <= 1e-12 * np.abs(duals).sum()
        support = support if sp.issparse(X) else support - support[0]
    primal, dual = (model.coef_**2).sum() / 2, np.abs(duals).sum() - ((duals @ support) ** 2).sum() / 2
    assert model.objective_ == pytest.approx(primal, rel=1e-12)
    assert 1 - dual / primal <= model.duality_gap_ + 1e-9
    assert model.converged_ and model.duality_gap_ <= model.tol


def proof_of(X, y, intercept=True, positive=1, sample_weight=None):
    with pytest.raises(NotSeparableError, match="finite C") as caught:
        LinearSVC(C=np.inf, fit_intercept=intercept).fit(X, y, sample_weight)
    weights, side = caught.value.weights, y == positive
    assert weights.shape == y.shape and weights.min() >= 0 and caught.value.label == positive
    totals = [weights[side].sum(), weights[~side].sum()] if intercept else weights.sum()
    np.testing.assert_allclose(totals, 1, rtol=1e-12)
    ranges = (X.max(axis=0) - X.min(axis=0)).toarray().ravel() if sp.issparse(X) else np.ptp(X, axis=0)
    moved = X - X[0] if intercept and not sp.issparse(X) else X
    assert (np.abs((weights * (2 * side - 1)) @ moved) <= 1e-9 * ranges).all()
    return caught.value


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_two_points(loss):
    model = LinearSVC(C=np.inf, loss=loss).fit([[1.0], [3.0]], [0, 1])
    np.testing.assert_allclose([model.coef_[0, 0], model.intercept_[0], model.objective_], [1, -2, 0.5], rtol=1e-12)
    np.testing.assert_allclose(model.dual_coef_, [[-0.5, 0.5]])
    assert model.support_.tolist() == [0, 1]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sp.csr_array, np.float32])
@pytest.mark.parametrize("shape", [(60, 2), (3000, 20), (30, 200)])
def test_equals_a_qp_solver(shape, store, intercept):
    X, y = separable(*shape, intercept=intercept)
    X = X.astype(np.float32).astype(float)
    model = LinearSVC(C=np.inf, fit_intercept=intercept).fit(store(X), y)
    assert_certified(model, X, y)
    assert model.objective_ == pytest.approx(qp_objective(X, y, intercept), rel=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_units_and_redundant_columns(seed):
    X, y = separable(500, 6, seed)
    X = X * [1e4, 1, 1e-3, 1e6, 1, 1] + [0, 1e4, 0, 1.7e9, 0, 0]
    X = np.column_stack([X, X[:, 0], np.full(500, 0.1), np.zeros(500)])
    assert_certified(LinearSVC(C=np.inf).fit(X, y), X, y)
    y[:40] ^= 1
    proof_of(X, y)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_a_common_unit_only_scales_the_answer(scale):
    X, y = separable(200, 4)
    plain, scaled = (LinearSVC(C=np.inf).fit(rows, y) for rows in (X, X * scale))
    np.testing.assert_allclose(scaled.coef_ * scale, plain.coef_, rtol=1e-9)


def test_a_thin_margin_is_found_and_a_thin_overlap_proved():
    X, y = np.array([[-1.0], [0], [1e-9], [1]]), np.array([0, 0, 1, 1])
    assert LinearSVC(C=np.inf).fit(X, y).coef_[0, 0] == pytest.approx(2e9, rel=1e-4)
    proof_of(X, np.array([0, 1, 0, 1]))


@pytest.mark.parametrize("seed", range(10))
def test_ties_and_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(5000, 12)).astype(float)
    y = ((X - 0.5) @ rng.integers(-2, 3, 12) > 0.25).astype(int)
    assert_certified(LinearSVC(C=np.inf).fit(X, y), X, y)
    proof_of(np.vstack([X, X[7]]), np.append(y, 1 - y[7]))


def test_one_late_row_among_many_decides():
    X, y = separable(200_000, 5)
    order = np.argsort(y)
    X, y = X[order], y[order]
    assert_certified(LinearSVC(C=np.inf, n_jobs=2).fit(X, y), X, y)
    y[-1] = 0
    assert proof_of(X, y).weights[-1] > 0


@pytest.mark.parametrize("intercept", [True, False])
def test_wide_sparse_data(intercept):
    X, y = text_like(1500, 30_000)
    model = LinearSVC(C=np.inf, fit_intercept=intercept).fit(X, y)
    assert "active_set" not in model.solver_
    assert_certified(model, X, y)
    proof_of(sp.vstack([X, X[[3]]]).tocsr(), np.append(y, 1 - y[3]), intercept)
    between = sp.csr_array(np.full((1, 3), 1 / 3)) @ X[np.flatnonzero(y)[:3]]
    proof_of(sp.vstack([X, between]).tocsr(), np.append(y, 0), intercept)


def test_wide_data_in_bad_units():
    X, y = separable(400, 2000)
    X[:, 0] *= 1e4
    X[:, 1] += 1e4
    assert_certified(LinearSVC(C=np.inf).fit(X, y), X, y)


def test_more_sparse_rows_than_columns():
    X, _ = text_like(6000, 4200)
    y = (X @ np.random.default_rng(1).standard_normal(4200) > 0).astype(int)
    assert_certified(LinearSVC(C=np.inf).fit(X, y), X, y)


def test_overlap_of_many_sparse_rows():
    proof_of(*text_like(20_000, 5000))


def test_without_an_intercept_the_origin_matters():
    proof_of(np.array([[1.0], [3.0]]), np.array([0, 1]), intercept=False)
    proof_of(np.array([[-1.0], [0.0], [3.0]]), np.array([0, 1, 1]), intercept=False)


def test_rows_of_weight_zero_are_left_out():
    X, y = np.array([[9.0], [1], [3], [0]]), np.array([0, 0, 1, 1])
    model = LinearSVC(C=np.inf).fit(X, y, sample_weight=[0, 5, 0.1, 0])
    assert model.support_.tolist() == [1, 2] and model.coef_[0, 0] == pytest.approx(1)
    assert proof_of(X, y, sample_weight=[1, 1, 1, 0]).weights[-1] == 0


def test_one_against_the_rest():
    y = np.arange(90) % 3
    X = 8 * np.eye(3)[y] + np.random.default_rng(0).standard_normal((90, 3))
    model = LinearSVC(C=np.inf).fit(X, y)
    assert (np.where(np.eye(3)[y], 1, -1) * model.decision_function(X)).min() >= 1
    assert model.objective_ == pytest.approx(sum(qp_objective(X, y == k) for k in range(3)), rel=1e-6)
    proof_of(np.array([[0.0], [1], [2]]), np.arange(3), positive=1)


def test_the_error_survives_pickling():
    error = proof_of(np.ones((4, 2)), np.array([0, 1, 0, 1]))
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, ValueError) and str(copy) == str(error) and (copy.weights == error.weights).all()


def test_a_spent_budget_warns_with_a_true_gap():
    X, y = separable(50_000, 10)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = LinearSVC(C=np.inf, max_iter=1).fit(X, y)
    assert not model.converged_ and model.duality_gap_ == 1 and model.objective_ == np.inf


def test_refusals():
    X, y = separable(20, 2)
    with pytest.raises(ValueError, match="l1_ratio"):
        LinearSVC(C=np.inf, l1_ratio=0.5).fit(X, y)
    X[19, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 19, column 1"):
        LinearSVC(C=np.inf).fit(X, y)
