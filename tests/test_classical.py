"""Gradient descent, the perceptron and least squares, each against its definition."""

import classical_oracles as oracle
import numpy as np
import pytest
import scipy.sparse as sp
from classical_oracles import noisy, objective, weights_of, with_ones
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from fastlin import GDClassifier, LeastSquaresClassifier, Perceptron

WEIGHTS = np.random.default_rng(1).uniform(0.5, 2, 200)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_descent_equals_the_textbook(normalize, alpha):
    X, y = noisy()
    model = GDClassifier(eta0=0.03, normalize=normalize, alpha=alpha, max_iter=30, tol=None).fit(X, y, WEIGHTS)
    trail = oracle.gradient_descent(X, y, WEIGHTS, 0.03, alpha, normalize, 30)
    assert_allclose(weights_of(model), trail[-1], atol=1e-12)
    assert_allclose(model.history_["objective"], [objective(w, X, y, alpha=alpha, u=WEIGHTS) for w in trail])
    assert model.n_iter_ == 30


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
def test_auto_rate_always_descends(scale):
    X, y = noisy(shift=1)
    model = GDClassifier(max_iter=50, tol=None).fit((X + 1) * scale, y)
    assert (np.diff(model.history_["objective"]) < 1e-15).all()
    A = with_ones((X + 1) * scale)
    first = oracle.gradient_descent(A[:, :-1], y, np.ones(200), 800 / np.linalg.norm(A, 2) ** 2, 0, False, 1)[1]
    assert model.history_["objective"][1] == pytest.approx(objective(first, A[:, :-1], y))


def test_descent_stops_at_the_optimum_or_says_why_not():
    X, y = noisy()
    assert_allclose(weights_of(GDClassifier(tol=1e-9).fit(X, y)), oracle.optimum(X, y), atol=1e-5)
    with pytest.warns(ConvergenceWarning, match="gradient's norm"):
        assert not GDClassifier(max_iter=1).fit(X, y).converged_
    with pytest.raises(ValueError, match="diverged"):
        GDClassifier(eta0=100.0, alpha=1.0).fit(X, y)


def test_normalised_descent_survives_a_zero_gradient():
    model = GDClassifier(eta0=0.1, normalize=True, max_iter=3, tol=None).fit([[1.0], [1.0]], [0, 1])
    assert_array_equal(weights_of(model), [0, 0])


def test_perceptron_equals_the_textbook_on_separable_rows():
    X = noisy()[0]
    y = (X.sum(axis=1) > 0.3).astype(int)
    trail = oracle.perceptron(X, y, np.ones(200), 10**6)
    for pocket in (False, True):
        model = Perceptron(pocket=pocket, shuffle=False).fit(X, y)
        assert_allclose(weights_of(model), trail[-1], atol=1e-10)
        assert model.converged_ and model.n_updates_ == len(trail) - 1
    assert Perceptron(shuffle=False, max_updates=len(trail) - 1).fit(X, y).converged_
    assert Perceptron().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("u", [np.ones(200), WEIGHTS])
def test_pocket_keeps_the_fewest_mistakes(u):
    X, y = noisy()
    trail = oracle.perceptron(X, y, u, 300)
    mistakes = [u[(2 * y - 1) * (with_ones(X) @ w) <= 0].sum() for w in trail]
    model = Perceptron(pocket=True, max_updates=300, shuffle=False).fit(X, y, u)
    assert_allclose(weights_of(model), trail[np.argmin(mistakes)], atol=1e-10)
    assert model.history_["objective"][-1] == pytest.approx(min(mistakes) / u.sum())
    assert_allclose(weights_of(model.set_params(pocket=False).fit(X, y, u)), trail[-1], atol=1e-10)


def test_perceptron_ends_on_rows_that_cannot_be_separated():
    X, y = noisy()
    with pytest.warns(ConvergenceWarning, match="pocket=True"):
        assert not Perceptron().fit(X, y).converged_
    assert not Perceptron(pocket=True).fit(X, y).converged_


def test_starts_from_least_squares():
    X, y = noisy()
    start = oracle.least_squares(X, y)
    descent = GDClassifier(init="least_squares", max_iter=1, tol=None).fit(X, y)
    assert descent.history_["objective"][0] == pytest.approx(objective(start, X, y))
    pocket = Perceptron(pocket=True, init="least_squares", max_updates=1).fit(X, y)
    assert_allclose(weights_of(pocket), start)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize(("d", "density"), [(6, 0.6), (40, 0.1), (300, 0.5), (2500, 0.01)])
def test_least_squares_is_the_shortest_solution(storage, alpha, d, density):
    X, y = noisy(200, d, density)
    X = np.column_stack([X, X[:, 0], 3 * X[:, 1] - X[:, 2], np.full(200, 0.1), np.zeros(200)])
    model = LeastSquaresClassifier(alpha).fit(storage(X), y, WEIGHTS)
    assert_allclose(weights_of(model), oracle.least_squares(X, y, alpha, WEIGHTS), atol=1e-8)
    assert model.history_["objective"][-1] == pytest.approx(
        objective(weights_of(model), X, y, "squared_error", alpha, u=WEIGHTS), abs=1e-12
    )


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("empty_columns", [0, 60, 2500])
@pytest.mark.parametrize("seed", [0, 1, 2, 32])
def test_least_squares_does_not_depend_on_units(storage, empty_columns, seed):
    X, y = noisy(density=1, seed=seed)
    expected = with_ones(X) @ oracle.least_squares(X, y)
    X = X * [1e8, 1, 1e4, 1e-8, 1, 1] + [0, 1e4, 1.7e9, 0, 0, 0]
    X = storage(np.column_stack([X, X[:, :4], np.full(200, 1e6 / 3), np.zeros((200, empty_columns))]))
    assert_allclose(LeastSquaresClassifier().fit(X, y).decision_function(X), expected, atol=1e-7)


def test_least_squares_interpolates_wide_unscaled_rows():
    X, y = noisy(150, 3000, 0.02)
    X = sp.csr_array(X * 10.0 ** np.random.default_rng(2).uniform(-6, 6, 3000))
    assert_allclose(LeastSquaresClassifier().fit(X, y).decision_function(X), 2 * y - 1, atol=1e-6)


def test_least_squares_resolves_nearly_dependent_columns():
    X, y = noisy(density=1)
    expected = with_ones(X) @ oracle.least_squares(X, y)
    X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
    assert_allclose(LeastSquaresClassifier().fit(X, y).decision_function(X), expected, atol=1e-8)


def test_least_squares_without_an_intercept():
    X, y = noisy(shift=2)
    model = LeastSquaresClassifier(fit_intercept=False).fit(X + 1, y)
    assert_allclose(weights_of(model), [*np.linalg.lstsq(X + 1, 2 * y - 1)[0], 0], atol=1e-12)
