"""The compiled arithmetic against NumPy, SciPy and finite differences."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import entr, expit, kl_div, log_softmax

from fastlin._kernels import column_sets, passes, pointwise, softmax
from fastlin._kernels.expansion import Expansion
from fastlin.data.block import Block
from fastlin.data.blocks import ALONE
from fastlin.data.gram import gram
from fastlin.data.matrix import training_matrix
from fastlin.solvers import newton
from fastlin.solvers.lasso import best_shifts, solve_lasso
from fastlin.solvers.losses import LOGISTIC, LOSSES


def test_the_polynomials_are_exact_to_rounding():
    margins = np.concatenate([np.linspace(-700, 700, 20_001), np.geomspace(1e-20, 40, 5000), [0.0]])
    np.testing.assert_allclose(LOGISTIC.values(margins), np.logaddexp(0, -margins), rtol=2e-15)
    np.testing.assert_allclose(LOGISTIC.slopes(margins), expit(-margins), rtol=2e-15)
    np.testing.assert_array_equal(LOGISTIC.values(np.array([1e4, -1e4, 1e300])), [0, 1e4, 0])
    duals = np.concatenate([np.linspace(0, 1, 1001), np.geomspace(1e-300, 1, 1000)])
    np.testing.assert_allclose(LOGISTIC.dual_values(duals), entr(duals) + entr(1 - duals), rtol=1e-12, atol=3e-16)


@pytest.mark.parametrize("loss", LOSSES.values())
def test_derivatives_and_conjugates_agree_with_the_loss(loss):
    margins, step = np.random.default_rng(0).normal(0, 3, 500), 1e-6
    slopes = loss.slopes(margins)
    np.testing.assert_allclose(slopes, (loss.values(margins - step) - loss.values(margins + step)) / 2e-6, atol=1e-7)
    bends = (loss.slopes(margins - step) - loss.slopes(margins + step)) / 2e-6
    np.testing.assert_allclose(loss.curvatures(slopes), bends, atol=1e-7)
    np.testing.assert_allclose(loss.values(margins), loss.dual_values(slopes) - slopes * margins, atol=1e-13)
    duals = np.random.default_rng(1).random(500)
    assert (loss.values(margins) >= loss.dual_values(duals) - duals * margins).all()


@pytest.mark.parametrize("seed", range(40))
def test_block_products_equal_numpy(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(1, 2500), rng.integers(1, 40)
    X = (rng.normal(size=(n, d)) * (rng.random((n, d)) < rng.choice([0.1, 1]))).astype(["f4", "f8"][seed % 2])
    stored = [np.array, np.asfortranarray, sp.csr_matrix][seed % 3](X)
    block = Block(training_matrix(stored, ALONE), rng.integers(0, 2, n, np.int32), rng.random(n))
    if seed % 5 < 2:
        picks = rng.integers(0, n, n // 2 + 1)
        block, X = block.take(picks), X[picks]
    A, w, scales = np.column_stack([X, np.ones(len(X))]), rng.normal(size=d + 1), block.weights
    centred = A - np.append(w[:-1], 0)
    gradient, signs = np.zeros(d + 1), block.signs()
    value = passes.evaluate(block.X, block.labels, scales, None, LOGISTIC.code, w, gradient)
    for ours, expected in [
        (block.products(w), A @ w),
        (block.weighted_sum(scales), scales @ A),
        (block.moments(scales), [scales @ A, scales @ A**2]),
        (gram(block, scales, w[:-1]), centred.T * scales @ centred),
        (np.vstack([tile.times(np.outer(w, [1, 2, 3])) for tile in block.tiles(3)]), np.outer(A @ w, [1, 2, 3])),
        (value, scales @ np.logaddexp(0, -signs * (A @ w))),
        (gradient, -(signs * scales * expit(-signs * (A @ w))) @ A),
    ]:
        np.testing.assert_allclose(ours, expected, rtol=1e-10, atol=1e-10)


def test_draws_are_nearly_unbiased_and_follow_no_period():
    labels, importance = np.zeros(200_000, np.int32), np.tile([0.01, 0.05, 0.1, 3.0], 50_000)
    picks, chances = pointwise.draw(labels, np.ones(1), importance, 0)
    np.testing.assert_allclose(np.bincount(picks % 4, 1 / chances), 50_000, rtol=0.1)


@pytest.mark.parametrize(("rows", "size"), [(3, 20), (40, 20), (10, 150), (400, 150)])
@pytest.mark.parametrize("warm", [False, True])
def test_the_lasso_meets_its_optimality_conditions_even_when_singular(rows, size, warm):
    rng = np.random.default_rng(size + rows)
    A = (rng.normal(size=(rows, size)) + 3) * np.geomspace(0.1, 100, size)
    A[:, 2] = A[:, 1]
    start, thresholds = warm * rng.normal(size=size), np.append(np.full(size - 1, 0.01), 0)
    target = rng.normal(size=rows)
    w = solve_lasso(A.T @ A, A.T @ (A @ start - target), start, thresholds)
    slopes = A.T @ (A @ w - target)
    np.testing.assert_allclose(slopes[w != 0], -(thresholds * np.sign(w))[w != 0], atol=2e-5)
    assert (np.abs(slopes) <= thresholds + 2e-5).all()


@pytest.mark.parametrize("scales", ["signed", "some zero"])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_a_gram_matrix_keeps_columns_that_lie_far_from_zero(storage, scales):
    rng = np.random.default_rng(0)
    X = rng.random((900, 60)) * (rng.random((900, 60)) < 0.03)
    X[:, 4], X[:, 9] = 1.7e9 + rng.random(900), rng.random(900) - 1e6
    scales = rng.normal(1, size=900).clip(min=-np.inf if scales == "signed" else 0)
    centred = np.column_stack([X - X.mean(axis=0), np.ones(900)])
    block = Block(training_matrix(storage(X), ALONE), np.zeros(900, np.int32))
    np.testing.assert_allclose(gram(block, scales, X.mean(axis=0)), centred.T * scales @ centred, atol=1e-3)


def test_entropies_keep_the_digits_of_tiny_duals():
    tiny = np.geomspace(1e-30, 0.4, 50)
    exact = -tiny * np.log(tiny) - (1 - tiny) * np.log1p(-tiny)
    np.testing.assert_allclose(LOGISTIC.dual_values(tiny), exact, rtol=1e-13)
    np.testing.assert_allclose(pointwise.entropies(np.column_stack([tiny, 0 * tiny, 1 - tiny])), exact, rtol=1e-13)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(("size", "n_columns"), [(0, 5), (300, 64), (50, 129), (2000, 100_000)])
def test_column_sets_equal_numpy(size, n_columns, dtype):
    columns = np.random.default_rng(size).integers(n_columns, size=size).astype(dtype)
    used, places = column_sets.distinct(columns, n_columns), np.empty_like(columns)
    column_sets.places(columns, used.astype(np.int64), n_columns, places)
    assert (used.tolist(), places.tolist()) == tuple(part.tolist() for part in np.unique(columns, return_inverse=True))


@pytest.mark.parametrize("steps", [2, 5, 30])
def test_the_two_loops_equal_the_bfgs_formula(steps):
    rng = np.random.default_rng(steps)
    hessian, first = (np.cov(rng.normal(size=(25, 60))) for _ in range(2))
    points, memory = rng.normal(size=(steps, 25)), newton.Memory(25)
    for w in points:
        found = memory.direction(newton.Point(w, 0.0, hessian @ w, True, None), first @ hessian @ w)
    moves = np.diff(points, axis=0)[-newton.MEMORY :]
    last = hessian @ moves[-1]
    inverse = first * (moves[-1] @ last) / (last @ first @ last)
    for move in moves:
        change = hessian @ move
        left = np.eye(25) - np.outer(move, change) / (move @ change)
        inverse = left @ inverse @ left.T + np.outer(move, move) / (move @ change)
    np.testing.assert_allclose(found, -inverse @ hessian @ points[-1], atol=1e-9)


@pytest.mark.parametrize("width", [3, 4, 9])
@pytest.mark.parametrize("ridge", [0.0, 0.1, 0.9])
def test_the_best_shifts_beat_a_fine_grid(ridge, width):
    W = np.random.default_rng(width).normal(0.5, 1, (20, width))

    def penalties(moved):
        return ((1 - ridge) * np.abs(moved) + ridge / 2 * moved**2).sum(axis=-1)

    shifts, fall = best_shifts(W, ridge, 1 - ridge)
    assert (penalties(W + shifts) <= penalties(W + np.linspace(-3, 3, 601)[:, None, None]) + 1e-12).all()
    assert fall == pytest.approx((penalties(W) - penalties(W + shifts)).sum())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [3, 4, 5, 6, 13, 3000])
def test_the_multinomial_residuals_equal_scipy(width, dtype):
    rng, n = np.random.default_rng(width), 300
    scores = (rng.normal(size=(n, width)) * np.geomspace(0.01, 100, n)[:, None]).astype(dtype)
    intercepts, labels, weights = rng.normal(size=width).astype(dtype), rng.integers(0, width, n, "i4"), rng.random(n)
    logs, doubts = log_softmax((scores + intercepts).astype(float), axis=1), np.empty(n)
    value, error = softmax.residuals(scores, intercepts, labels, weights, doubts), 100 * float(np.finfo(dtype).eps)
    assert value == pytest.approx(-weights @ logs[np.arange(n), labels], rel=error)
    np.testing.assert_allclose(scores, weights[:, None] * (np.exp(logs) - np.eye(width)[labels]), atol=error)
    np.testing.assert_allclose(doubts, -weights * np.expm1(logs.max(axis=1)), atol=error)
    for place in range(min(width, 6)):
        scores = np.zeros((1, width), dtype)
        scores[0, place] = np.nan
        assert np.isnan(softmax.residuals(scores, intercepts, labels[:1], None, doubts[:1]))


@pytest.mark.parametrize("width", [3, 9])
def test_moved_duals_stay_distributions_and_their_divergence_equals_scipy(width):
    rng = np.random.default_rng(width)
    p, moves, weights = rng.dirichlet(np.full(width, 0.5), 200), rng.normal(size=(200, width)), rng.random(200) + 0.1
    expected = weights[:, None] * (p * moves - p * (p * moves).sum(axis=1, keepdims=True))
    softmax.bend(moves, p, weights)
    np.testing.assert_allclose(moves, expected, atol=1e-14)
    duals, inside = p.copy(), (expected < weights[:, None] * p).all(axis=1)
    softmax.lower_duals(moves, weights, duals)
    assert 0 < inside.sum() < 200 and duals.min() >= 0
    np.testing.assert_allclose(moves[inside], expected[inside], atol=1e-14)
    np.testing.assert_allclose(moves, weights[:, None] * (p - duals), atol=1e-14)
    np.testing.assert_allclose(duals.sum(axis=1), 1)
    np.testing.assert_allclose(softmax.divergences(duals.ravel(), p.ravel()), kl_div(duals, p).ravel(), atol=1e-14)


@pytest.mark.parametrize("loss", [LOGISTIC, LOSSES["squared_hinge"]])
def test_the_small_expansion_agrees_with_finite_differences(loss):
    rng = np.random.default_rng(0)
    A, caps, w = rng.normal(size=(50, 4)), rng.random(50), rng.normal(size=4)
    model = Expansion(A, caps, loss.code, 3, 0.7, 0.0)

    def at(point):
        return np.append(model.move_to(point), model.gradient)

    slopes = np.array([at(w + move) - at(w - move) for move in 1e-6 * np.eye(4)]) / 2e-6
    assert model.move_to(w) == pytest.approx(caps @ loss.values(A @ w) + 0.35 * w[:3] @ w[:3])
    np.testing.assert_allclose(np.column_stack([model.gradient, model.hessian]), slopes, atol=1e-6)
    step = -np.linalg.solve(model.hessian, model.gradient)
    length, fall, _ = model.search(w, step)
    assert abs(at(w + length * step)[1:] @ step) <= 0.03 * fall
