"""Slow, obvious versions of the classical methods, and data to try them on. Weights have the intercept last."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from threadpoolctl import threadpool_limits

VALUES = {
    "log_loss": lambda m: np.logaddexp(0, -m),
    "hinge": lambda m: np.maximum(1 - m, 0),
    "squared_hinge": lambda m: np.maximum(1 - m, 0) ** 2,
    "squared_error": lambda m: (1 - m) ** 2,
}
SLOPES = {
    "log_loss": lambda m: expit(-m),
    "hinge": lambda m: 1.0 * (m < 1),
    "squared_hinge": lambda m: 2 * np.maximum(1 - m, 0),
    "squared_error": lambda m: 2 * (1 - m),
}


def noisy(n=200, d=6, density=0.6, shift=0.0, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    if classes == 2:
        return X, (X @ rng.normal(size=d) + shift > rng.logistic(size=n)).astype(int)
    return X, (X @ rng.normal(size=(d, classes)) + rng.gumbel(size=(n, classes))).argmax(axis=1)


def weights_of(model):
    return np.column_stack([model.coef_, model.intercept_]).squeeze()


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def objective(w, X, y, loss="log_loss", alpha=0.0, l1_ratio=0.0, u=None):
    penalty = l1_ratio * np.abs(w[:-1]).sum() + (1 - l1_ratio) / 2 * w[:-1] @ w[:-1]
    return np.average(VALUES[loss]((2 * y - 1) * (X @ w[:-1] + w[-1])), weights=u) + alpha * penalty


def optimum(X, y, loss="log_loss", alpha=0.0, l1_ratio=0.0, u=None):
    """With w split into its positive and negative parts, the L1 penalty is smooth."""
    size = X.shape[1] + 1

    def split(v):
        smooth = objective(v[:size] - v[size:], X, y, loss, alpha * (1 - l1_ratio), 0, u)
        return smooth + alpha * l1_ratio * v.reshape(2, size)[:, :-1].sum()

    v = minimize(split, np.zeros(2 * size), bounds=[(0, None)] * (2 * size), tol=1e-13).x
    return v[:size] - v[size:]


def sgd(X, y, u, loss, alpha, l1_ratio, eta0, power, average, steps):
    """Every weight is touched at every step. L1 is the penalty owed so far, taken off the unpenalised weights."""
    w, b, owed, trail = np.zeros(X.shape[1]), 0.0, 0.0, []

    def paid(w, owed):
        return np.sign(w) * np.maximum(np.abs(w) - owed, 0)

    for step in range(steps):
        i = step % len(X)
        sign, rate = 2 * y[i] - 1, u[i] * eta0 / (step + 1) ** power
        pull = rate * sign * SLOPES[loss](sign * (X[i] @ paid(w, owed) + b))
        decay = max(1 - rate * alpha * (1 - l1_ratio), 0)
        w, b, owed = decay * w + pull * X[i], b + pull, decay * owed + rate * alpha * l1_ratio
        trail.append([*w, b, owed])
    *w, b, owed = np.mean(trail, axis=0) if average else trail[-1]
    return np.append(paid(np.array(w), owed), b)


def gradient_descent(X, y, u, eta0, alpha, normalize, steps):
    A, signs, w = with_ones(X), 2 * y - 1, np.zeros(X.shape[1] + 1)
    trail = [w]
    for _ in range(steps):
        gradient = -(u * signs * expit(-signs * (A @ w))) @ A / u.sum() + alpha * np.append(w[:-1], 0)
        w = w - eta0 * gradient / (np.linalg.norm(gradient) if normalize else 1)
        trail.append(w)
    return trail


def perceptron(X, y, u, max_updates):
    """The weights at the start and after each update."""
    A = with_ones(X) * (2 * y - 1)[:, None]
    trail, i = [np.zeros(A.shape[1])], 0
    while len(trail) <= max_updates and (A @ trail[-1] <= 0).any():
        if A[i] @ trail[-1] <= 0:
            trail.append(trail[-1] + u[i] * A[i])
        i = (i + 1) % len(A)
    return trail


def least_squares(X, y, alpha=0.0, u=None):
    u = np.ones(len(X)) if u is None else u
    signs, roots = 2.0 * y - 1, np.sqrt(u / u.sum())
    centre, level = np.average(X, axis=0, weights=u), np.average(signs, weights=u)
    A, target = (X - centre) * roots[:, None], (signs - level) * roots
    with threadpool_limits(1):  # on a busy machine, BLAS threads spend seconds waiting for each other
        left, values, right = np.linalg.svd(A, full_matrices=False)
    kept = values > 1e-12 * values[0]
    w = (target @ left[:, kept] * values[kept] / (values[kept] ** 2 + alpha / 2)) @ right[kept]
    return np.append(w, level - centre @ w)
