"""Seeded problems of every kind, each with the answer of an independent solver.

As a script, `python tests/random_problems.py FIRST STOP` checks a range of seeds and counts the faults.
"""

import argparse
import multiprocessing
import warnings
from collections import Counter
from typing import Any, NamedTuple
from unittest import mock

import clarabel
import numpy as np
import scipy.sparse as sp
from certified_oracles import (
    BLAS,
    LOSSES,
    dense,
    estimator,
    interior_point,
    losses_and_slopes,
    make,
    model_objective,
    objective,
    quadratic_solution,
)
from scipy.special import softmax

from fastlin.solvers import small_newton

ROUNDING = 1e-9  # of the objective: columns far from 0 leave the test's own sums no more exact than this
SHAPES = {  # ranges of rows and of columns
    "small": ((6, 300), (1, 60)),
    "wide": ((6, 80), (60, 600)),
    "tall": ((1000, 12_000), (1, 8)),
    "middling": ((400, 1500), (60, 200)),
    "sampled": ((30_000, 50_000), (4, 10)),
}


class Drawn(NamedTuple):
    loss: str
    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    options: dict


def draw(seed):
    rng = np.random.default_rng(seed)

    def between(low, high, size=None):
        return np.exp(rng.uniform(np.log(low), np.log(high), size))

    loss, classes = LOSSES[seed % 3], int(rng.choice([2, 2, 2, 3, 5]))
    l1_ratio = 0.0 if loss == "hinge" else float(rng.choice([0, 0, 0, 0.5, 1]))
    shape = rng.choice(["small", "tall", "wide"], p=[0.8, 0.07, 0.13])
    rows, columns = SHAPES[{97: "middling", 98: "sampled"}.get(seed % 100, shape)]
    n, d = int(between(*rows)), int(between(*columns))
    if n > 300 and (l1_ratio or loss != "logistic"):  # the interior-point solver is slow
        n, classes = n // (1 + 3 * (loss == "logistic")), 2
    density = float(between(0.02, 0.6)) if rng.random() < 0.35 and n * d > 200 else 1.0
    X, y = make(n, d, classes, density, seed, rng.choice([0, 0.3, 1, 10]))
    if rng.random() < 0.15:
        y[rng.random(n) < 0.95] = 0
    y[:classes] = np.arange(classes)
    X = _awkward(dense(X), rng, between, shifted=density == 1)
    X = X.astype(np.float32 if rng.random() < 0.25 else np.float64)
    weights = rng.lognormal(0, rng.choice([0.5, 2]), n) if rng.random() < 0.35 else None
    if weights is not None and rng.random() < 0.3:
        weights[classes:] *= rng.random(n - classes) < 0.7
    X = sp.csr_matrix(X) if density < 1 or rng.random() < 0.1 else np.asfortranarray(X) if rng.random() < 0.2 else X
    options = {"C": float(between(1e-4, 1e4)), "fit_intercept": bool(rng.random() < 0.75), "l1_ratio": l1_ratio}
    return Drawn(loss, X, y, weights, options)


def _awkward(X, rng, between, shifted):
    d = X.shape[1]
    if rng.random() < 0.15:
        X = X.round()  # ties, and repeated rows
    if rng.random() < 0.15:
        X[:, rng.integers(d)] = (X[:, rng.integers(d)], 0, 1)[rng.integers(3)]
    if shifted and rng.random() < 0.25:
        X = X + between(1, 1e3, d) * (rng.random(d) < 0.3)
    scales = (1, 1, between(1e-3, 1e2), between(1e-2, 1e3, d))[rng.integers(4)]
    return X * scales


def reference(problem):
    """An upper bound on the optimum, from solvers that share nothing with fastlin."""
    loss, X, y, weights, options = problem
    weights = np.ones(len(y)) if weights is None else weights
    C, intercept, l1_ratio = options["C"], options["fit_intercept"], options["l1_ratio"]
    X, y, weights = dense(X)[weights > 0], y[weights > 0], weights[weights > 0]
    centre = X.mean(axis=0) * intercept * (np.count_nonzero(X) > X.size / 2)
    job = C, intercept, l1_ratio, weights
    if loss == "logistic":
        coef, b = (_conic_solution if l1_ratio else _newton_solution)(X - centre, y, *job)
    else:
        positives = np.unique(y) if y.max() > 1 else [1]
        coef, b = map(
            np.array, zip(*(quadratic_solution(loss, X - centre, y == k, *job) for k in positives), strict=True)
        )
    return objective(loss, X, y, coef, b - coef @ centre, C, l1_ratio, weights)


def _newton_solution(X, y, C, intercept, _l1_ratio, weights):
    """Damped Newton steps on the whole Hessian, in the span of the rows."""
    basis = np.linalg.svd(X, full_matrices=False)[2]
    A = np.column_stack([X @ basis.T, np.full(len(y), intercept)])
    W, ridge = np.zeros((1 if y.max() == 1 else y.max() + 1, A.shape[1])), np.append(np.ones(len(basis)), 0)

    def value(W):
        return objective("logistic", A[:, :-1], y, W[:, :-1], W[:, -1] * intercept, C, 0, weights)

    for _ in range(200):
        scores = A @ W.T
        gradient = ((C * weights * losses_and_slopes("logistic", scores, y)[1].T) @ A + ridge * W).ravel()
        p = softmax(scores if len(W) > 1 else np.column_stack([scores, 0 * scores]), axis=1)
        bends = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :]) * (C * weights)[:, None, None]
        hessian = np.block([[A.T * bends[:, j, k] @ A for k in range(len(W))] for j in range(len(W))])
        hessian += np.diag(np.tile(ridge, len(W)) + 1e-13 * hessian.diagonal() + 1e-200)
        step, before = np.linalg.solve(hessian, gradient).reshape(W.shape), value(W)
        length = next((t for t in 0.5 ** np.arange(50) if value(W - t * step) < before), 0)
        W -= length * step
        if not value(W) < before * (1 - 1e-14):
            break
    return W[:, :-1] @ basis, W[:, -1] * intercept


def _conic_solution(X, y, C, intercept, l1_ratio, weights):
    """The unknowns are (W, b, bounds on |W|, losses t, shares u): u >= exp(score - own score - t), and sum(u) <= 1."""
    (n, d), classes = X.shape, y.max() + 1
    units = np.abs(X).max(axis=0).clip(min=1)
    to_scores = np.eye(classes) if classes > 2 else np.array([[0.0], [1.0]])
    width = to_scores.shape[1]
    signs = (to_scores[None] - to_scores[y][:, None]).reshape(n * classes, width)
    slopes = sp.csr_matrix((signs[:, :, None] * np.repeat(X / units, classes, axis=0)[:, None]).reshape(len(signs), -1))
    each_row, size = sp.kron(sp.eye(n), np.ones((classes, 1))), width * d
    blocks = [
        [sp.eye(size), None, -sp.eye(size), None, None],
        [-sp.eye(size), None, -sp.eye(size), None, None],
        [None, None, None, None, each_row.T],
        [-slopes, sp.csr_matrix(-signs * intercept), None, each_row, None],
        [sp.csr_matrix((len(signs), size)), None, None, None, None],
        [None, None, None, None, -sp.eye(len(signs))],
    ]
    linear = 2 * size + n
    order = np.append(np.arange(linear), linear + np.arange(3 * len(signs)).reshape(3, -1).T.ravel())
    limits = np.concatenate([np.zeros(2 * size), np.ones(n), np.tile([0.0, 1.0, 0.0], len(signs))])
    units, scale = np.tile(units, width), 1 / min(C, 1)
    curvature = np.concatenate([(1 - l1_ratio) / units**2, np.zeros(width + size + n + len(signs))])
    slope = np.concatenate([np.zeros(size + width), l1_ratio / units, C * weights, np.zeros(len(signs))])
    cones = [clarabel.NonnegativeConeT(linear)] + [clarabel.ExponentialConeT()] * len(signs)
    constraints = sp.bmat(blocks).tocsr()[order].tocsc()
    v = interior_point(sp.diags(scale * curvature).tocsc(), scale * slope, constraints, limits, cones)
    return (v[:size] / units).reshape(width, d), v[size : size + width] * intercept


def verdicts(seed):
    """The faults of a default fit to this seed's problem, and "loose reference" if the check has little force.

    Most of these problems are small, so each is also fitted as a large one would be.
    """
    with warnings.catch_warnings(), BLAS.limit(limits=1):
        problem = draw(seed)
        warnings.filterwarnings("ignore", ".* stopped at a duality gap")
        best = reference(problem)
        found = _faults(problem, best)
        if problem.loss != "hinge":
            with mock.patch.object(small_newton, "MAX_COST", 0):
                found |= _faults(problem, best)
    return sorted(found)


def _faults(problem, best):
    loss, X, y, weights, options = problem
    model = estimator(loss, **options).fit(X, y, weights)
    reached = model_objective(loss, model, dense(X), y, 1.0 if weights is None else weights)
    found = {
        "unconverged": not (model.converged_ and model.duality_gap_ <= model.tol),
        "false certificate": model.objective_ * (1 - model.duality_gap_) > best * (1 + ROUNDING),
        "false objective": abs(model.objective_ - reached) > reached * model.tol / 100,
        "loose reference": not best <= reached * (1 + model.tol / 10),
    }
    return {name for name, holds in found.items() if holds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs=2)
    seeds, counts = range(*parser.parse_args().seeds), Counter()
    with multiprocessing.Pool() as pool:
        for seed, found in zip(seeds, pool.imap(verdicts, seeds, 10), strict=True):
            counts.update(found)
            if set(found) - {"loose reference"}:
                print(seed, *found, flush=True)
    print(f"{len(seeds)} problems; {dict(counts)}")
    raise SystemExit(bool(set(counts) - {"loose reference"}))


if __name__ == "__main__":
    main()
