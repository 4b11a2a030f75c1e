"""Slow, obvious statements of the certified problems, and independent solvers for them."""

import clarabel
import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from threadpoolctl import ThreadpoolController

from fastlin import LinearSVC, LogisticRegression

BLAS = ThreadpoolController()
LOSSES = ["logistic", "hinge", "squared_hinge"]


def estimator(loss, **options):
    return LogisticRegression(**options) if loss == "logistic" else LinearSVC(loss=loss, **options)


def make(n_rows, n_columns, classes=2, density=1.0, seed=0, noise=1.0):
    """Correlated, uncentred columns and noisy labels. With a density below 1, X is CSR."""
    rng = np.random.default_rng(seed)
    if density < 1:
        X = sp.random(n_rows, n_columns, density, format="csr", random_state=rng)
    else:
        X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1)) + rng.random(n_columns)
    scores = X @ rng.normal(size=(n_columns, classes))
    scores = 2 * (scores - scores.mean(axis=0)) / scores.std(axis=0) + np.linspace(0, 0.7, classes)
    return X, (scores + noise * rng.gumbel(size=scores.shape)).argmax(axis=1)


def word_counts(n_rows, n_columns, length, seed=0):
    """Zipf frequencies, so most columns are rare."""
    rng = np.random.default_rng(seed)
    columns = (n_columns ** rng.random(n_rows * length)).astype(int) - 1
    X = sp.csr_array((rng.uniform(0.2, 1, len(columns)), (np.arange(len(columns)) // length, columns)))
    return X, X @ rng.normal(size=X.shape[1]) + rng.logistic(size=n_rows) > 0


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, float)


def losses_and_slopes(loss, scores, y):
    """Each row's loss, and its derivatives in the scores, which have a column for each weight vector."""
    if loss == "logistic" and scores.shape[1] > 1:
        own = y[:, None] == np.arange(scores.shape[1])
        # Each is built from the other classes alone, since 1 - p would lose a tiny loss.
        others, slopes = np.where(own, -np.inf, scores - scores[own][:, None]), softmax(scores, axis=1) * ~own
        return np.logaddexp(0, logsumexp(others, axis=1)), slopes - own * slopes.sum(axis=1, keepdims=True)
    signs = np.where(y[:, None] == (np.arange(scores.shape[1]) if scores.shape[1] > 1 else 1), 1.0, -1.0)
    if loss == "logistic":
        return np.logaddexp(0, -signs * scores).sum(axis=1), -signs * np.exp(-np.logaddexp(0, signs * scores))
    slack = np.maximum(1 - signs * scores, 0)
    return (
        (slack.sum(axis=1), -signs * (slack > 0)) if loss == "hinge" else ((slack**2).sum(axis=1), -2 * signs * slack)
    )


def objective(loss, X, y, coef, intercept, C, l1_ratio=0.0, weights=1.0):
    losses, _ = losses_and_slopes(loss, X @ coef.T + intercept, y)
    return (1 - l1_ratio) / 2 * (coef**2).sum() + l1_ratio * np.abs(coef).sum() + C * np.sum(weights * losses)


def model_objective(loss, model, X, y, weights=1.0):
    return objective(loss, X, y, model.coef_, model.intercept_, model.C, model.l1_ratio, weights)


def optimum(loss, X, y, C, fit_intercept=True, l1_ratio=0.0, weights=None):
    """The objective at an independent solver's answer: an upper bound on the optimum, and very near it."""
    weights = np.ones(len(y)) if weights is None else weights
    if loss == "logistic":
        coef, intercept = _smooth_solution(X, y, C, fit_intercept, l1_ratio, weights)
    else:
        positives = np.unique(y) if y.max() > 1 else [1]
        solutions = [quadratic_solution(loss, X, y == k, C, fit_intercept, l1_ratio, weights) for k in positives]
        coef, intercept = np.array([w for w, _ in solutions]), np.array([b for _, b in solutions])
    return objective(loss, X, y, coef, intercept, C, l1_ratio, weights)


def _smooth_solution(X, y, C, fit_intercept, l1_ratio, weights):
    """L-BFGS-B on w = plus - minus, both at least 0, which makes the L1 penalty smooth."""
    shape = (1 if y.max() == 1 else y.max() + 1, X.shape[1])
    size = shape[0] * shape[1]

    def unpack(v):
        return (v[:size] - v[size : 2 * size]).reshape(shape), v[2 * size :]

    def value_and_gradient(v):
        coef, intercept = unpack(v)
        losses, slopes = losses_and_slopes("logistic", X @ coef.T + intercept, y)
        slopes = C * weights[:, None] * slopes
        gradient = ((X.T @ slopes).T + (1 - l1_ratio) * coef).ravel()
        value = C * weights @ losses + (1 - l1_ratio) / 2 * (coef**2).sum() + l1_ratio * v[: 2 * size].sum()
        return value, np.concatenate([l1_ratio + gradient, l1_ratio - gradient, slopes.sum(axis=0)])

    bounds = [(0 if l1_ratio else None, None)] * (2 * size) + [(None, None) if fit_intercept else (0, 0)] * shape[0]
    options = {"ftol": 1e-15, "gtol": 1e-12, "maxiter": min(3_000_000 // len(y), 3000), "maxcor": 30}
    start = np.zeros(len(bounds))
    with BLAS.limit(limits=1):  # NumPy's and SciPy's threads would fight
        found = minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return unpack(found.x)


def quadratic_solution(loss, X, positive, C, fit_intercept, l1_ratio, weights):
    """An interior-point solver on the unknowns (w, b, slacks, bounds on |w|)."""
    n, d = X.shape
    signs, rows, columns = np.where(positive, 1.0, -1.0), sp.eye(n), sp.eye(d)
    squared = loss == "squared_hinge"
    curvature = np.concatenate([np.full(d, 1 - l1_ratio), [not fit_intercept], 2 * C * weights * squared, np.zeros(d)])
    slope = np.concatenate([np.zeros(d + 1), C * weights * (not squared), np.full(d, l1_ratio)])
    constraints = [
        [-sp.diags(signs) @ sp.csr_matrix(X), sp.csr_matrix(-signs[:, None] * fit_intercept), -rows, None],
        [None, None, -rows * (not squared), None],
        [columns * bool(l1_ratio), None, None, -columns],
        [-columns * bool(l1_ratio), None, None, -columns],
    ]
    if not l1_ratio:
        slope[-d:] = 1
    limits = np.concatenate([-np.ones(n), np.full(n, float(squared)), np.zeros(2 * d)])
    scale = 1 / min(C, 1)  # the solver's tolerances are absolute for objectives below 1
    problem = (sp.diags(scale * curvature).tocsc(), scale * slope, sp.bmat(constraints).tocsc(), limits)
    v = interior_point(*problem, [clarabel.NonnegativeConeT(len(limits))])
    return v[:d], v[d] * fit_intercept


def interior_point(*problem):
    """Where the solver stalls short of the optimum, it tries again with less regularisation."""
    attempts = []
    for regularisation in (1e-8, 1e-12):
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.max_threads, settings.static_regularization_constant = False, 1, regularisation
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-13
        found = clarabel.DefaultSolver(*problem, settings).solve()
        doubt = abs(found.obj_val - found.obj_val_dual) + found.r_prim + found.r_dual
        attempts.append((doubt, found.x))
        if doubt < 1e-10 * abs(found.obj_val):
            break
    return np.array(min(attempts)[1])


def assert_certified(loss, model, X, y, best, weights=1.0):
    """The fit converged, states its objective truly, and its gap covers its distance from `best`."""
    assert model.converged_ and model.duality_gap_ <= model.tol
    assert_honest(loss, model, X, y, best, weights)


def assert_honest(loss, model, X, y, best, weights=1.0):
    reached = model_objective(loss, model, X, y, weights)
    np.testing.assert_allclose(model.objective_, reached, rtol=1e-9)
    assert reached * (1 - model.duality_gap_) <= best * (1 + 1e-11)
