"""Least squares on ±1 labels: minimise the mean of (y - s)² plus alpha/2 ‖w‖².

The columns are centred implicitly, which removes the intercept and leaves (covariance + alpha/2) w = cov(x, y).
Narrow data factor that matrix and refine; wide data use conjugate gradients. Of several solutions, both seek the
one with the shortest w.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fastlin.data.block import Block
from fastlin.data.dataset import Dataset
from fastlin.data.gram import gram
from fastlin.solvers import one_vs_rest
from fastlin.solvers.losses import SQUARED_ERROR
from fastlin.solvers.one_vs_rest import Fit, Outcome, Run

MAX_FACTORED = 2048  # columns
MAX_REFINEMENTS = 6
PLAIN_STEPS = 2000  # of conjugate gradients, before columns are rescaled
CENTRING_ERROR = 1e-14  # of a column's root mean square
RANK_TOLERANCE = 1e-13  # the share of a column's variance that the others must leave unexplained

Operator = Callable[[np.ndarray], np.ndarray]


class Settings(NamedTuple):
    alpha: float
    fit_intercept: bool
    tol: float = 1e-10
    max_iter: int = 20_000


class Problem(NamedTuple):
    data: Dataset
    settings: Settings
    centre: np.ndarray

    def with_intercept(self, w: np.ndarray, level: float = 0) -> np.ndarray:
        """The weights whose score at the centre is `level`."""
        return np.append(w, level - self.centre @ w)

    def centred(self, gradient: np.ndarray) -> np.ndarray:
        return gradient[:-1] - gradient[-1] * self.centre

    def mean_label(self, positive: int) -> float:
        totals = self.data.class_weights
        return (2 * totals[positive] / totals.sum() - 1) * self.settings.fit_intercept

    def residual(self, positive: int, w: np.ndarray) -> tuple[float, np.ndarray]:
        """(the objective, minus half its gradient)"""
        full = self.with_intercept(w, self.mean_label(positive))
        objective, gradient = one_vs_rest.loss_and_gradient(
            self.data, positive, SQUARED_ERROR, full, self.settings.alpha
        )
        one_vs_rest.require_finite(objective, self.data)
        return objective, self.centred(gradient) / -2

    def times(self, w: np.ndarray) -> np.ndarray:
        return self.centred(one_vs_rest.gram_product(self.data, self.with_intercept(w))) + self.settings.alpha / 2 * w


def solve(data: Dataset, settings: Settings) -> Fit:
    means, squares = data.blocks.sum(_moments)[:, :-1] / data.class_weights.sum()
    one_vs_rest.require_finite(squares.sum(), data)
    problem = Problem(data, settings, means * settings.fit_intercept)
    variances = squares - problem.centre**2
    classes = one_vs_rest.positive_classes(data)
    if data.n_columns <= MAX_FACTORED:
        inverse = _pseudo_inverse(_covariance(problem))
        runs = [_refine(problem, positive, inverse) for positive in classes]
    else:
        # Rounding hides a variance this far below the mean square; a constant column must not be magnified.
        diagonal = np.maximum(variances, 1e-12 * squares) + settings.alpha / 2
        scales = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
        noise = CENTRING_ERROR**2 * float(squares @ scales)
        runs = [_conjugate_gradients(problem, positive, scales, noise) for positive in classes]
    return one_vs_rest.run_together(runs, first_iteration=0)


def _moments(block: Block) -> np.ndarray:
    return block.moments(block.row_weights())


def _gram(block: Block, centre: np.ndarray) -> np.ndarray:
    return gram(block, block.row_weights(), centre)


def _covariance(problem: Problem) -> np.ndarray:
    means = problem.data.blocks.sum(_gram, problem.centre) / problem.data.class_weights.sum()
    covariance, drift = means[:-1, :-1], means[-1, :-1]
    if problem.settings.fit_intercept:
        covariance -= np.outer(drift, drift)  # what rounding left of the means
    constant = covariance.diagonal() <= (1e-15 * problem.centre) ** 2 + 1e-10 * drift**2
    covariance[constant] = covariance[:, constant] = 0
    covariance[np.diag_indices_from(covariance)] += problem.settings.alpha / 2 * ~constant
    return covariance


def _pseudo_inverse(matrix: np.ndarray) -> Operator:
    """By pivoted Cholesky on a unit diagonal, so that the rank does not depend on the columns' units."""
    varying = np.flatnonzero(matrix.diagonal() > 0)
    if not len(varying):
        return np.zeros_like
    scales = matrix.diagonal()[varying] ** -0.5
    unit = matrix[np.ix_(varying, varying)] * scales * scales[:, None]
    factor, pivots, rank, _ = linalg.lapack.dpstrf(unit.T, tol=RANK_TOLERANCE, overwrite_a=True)
    order, scales = varying[pivots - 1], scales[pivots - 1]
    triangle = np.asfortranarray(factor[:rank, :rank])
    relations = linalg.solve_triangular(triangle, factor[:rank, rank:])
    relations[relations**2 < RANK_TOLERANCE] = 0  # rounding, which a column in small units would magnify
    null = np.vstack([-relations, np.eye(len(order) - rank)]) * scales[:, None]
    basis, upper = linalg.qr(null, mode="economic") if rank < len(order) else (null, null)

    def apply(vector: np.ndarray) -> np.ndarray:
        step, result = np.zeros(len(order)), np.zeros_like(vector)
        step[:rank] = linalg.cho_solve((triangle, False), (vector[order] * scales)[:rank], check_finite=False)
        step *= scales
        if rank < len(order):  # unlike the basis, `null` keeps its zeros, so no error in its shares changes a score
            step -= null @ linalg.solve_triangular(upper, step @ basis, check_finite=False)
        result[order] = step
        return result

    return apply


def _refine(problem: Problem, positive: int, inverse: Operator) -> Run:
    """Newton's step solves the problem; repeating it on true residuals wins back what the squaring of X lost."""
    w, last_gain = np.zeros(len(problem.centre)), np.inf
    for _ in range(MAX_REFINEMENTS):
        objective, residual = problem.residual(positive, w)
        yield objective
        step = inverse(residual)
        gain = step @ residual
        if gain > last_gain / 2:
            break
        w, last_gain = w + step, gain
        if gain <= problem.settings.tol**2:
            break
    return Outcome(problem.with_intercept(w, problem.mean_label(positive)), True)


def _conjugate_gradients(problem: Problem, positive: int, scales: np.ndarray, noise: float) -> Run:
    """`scales` are the inverse diagonal. They would change which solution is found, so wide data first go without.

    A scaled residual below `noise` is rounding, and to chase it would blow up the weights of dependent columns.
    """
    settings, w = problem.settings, np.zeros(len(scales))
    objective, residual = problem.residual(positive, w)
    yield objective
    goal = max(settings.tol**2 * (residual @ (scales * residual)), noise * objective)
    plain_steps = PLAIN_STEPS if problem.data.n_rows <= np.count_nonzero(scales) else 0
    direction, energy = np.zeros_like(w), np.inf
    for step in range(settings.max_iter):
        scaled = scales * residual
        if converged := bool(residual @ scaled <= goal):
            break
        if step == plain_steps > 0:
            (objective, residual), energy = problem.residual(positive, w), np.inf
            scaled = scales * residual
        descent = residual if step < plain_steps else scaled
        last_energy, energy = energy, residual @ descent
        direction = descent + energy / last_energy * direction
        image = problem.times(direction)
        curvature = direction @ image
        if not curvature > 0:
            break
        length = energy / curvature
        w += length * direction
        residual = residual - length * image
        objective = max(objective - length * energy, 0)
        yield objective
    return Outcome(problem.with_intercept(w, problem.mean_label(positive)), converged)
