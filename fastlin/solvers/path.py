"""Fits along a grid of C, each started from the last, and a grid that follows the data's scale."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from fastlin.solvers.binary import BinaryObjective
from fastlin.solvers.fit import Result, Settings, fit
from fastlin.solvers.hessian import column_spread
from fastlin.solvers.losses import LOGISTIC
from fastlin.solvers.multinomial import MultinomialObjective
from fastlin.solvers.problem import Problem

WIDEST_GRID = 1e12  # the largest C over the smallest


def default_grid(problem: Problem, count: int) -> np.ndarray:
    """From a C at which the penalty rules every column to one at which it hardly touches any."""
    problem.data.check_finite()
    squares = column_spread(problem.data.blocks, problem.intercept).squares
    weight, squares = squares[-1], squares[:-1]
    varying = squares[squares > 1e-12 * squares.mean() / WIDEST_GRID]
    if len(varying) == 0:
        return np.geomspace(1e-4, 1e4, count)
    small = float(np.quantile(varying, 0.1))
    low, high = 10 / squares.sum(), max(100 / small, 1000 * weight / squares.sum())
    if problem.lasso and (steepest := _steepest_slope(problem)) > 1e-12 * math.sqrt(weight * squares.max()):
        low = problem.lasso / steepest  # below it every weight is 0
        high = max(1e4 * low, 30 / math.sqrt(small))
    high = min(high, WIDEST_GRID * low)
    return np.geomspace(low, high, count) if count > 1 else np.array([math.sqrt(low * high)])


def _steepest_slope(problem: Problem) -> float:
    """The largest derivative of the summed loss at the null model."""
    data, problem = problem.data, problem._replace(C=1.0)
    if problem.width > 1 and problem.loss != LOGISTIC:
        return max(_steepest_slope(problem._replace(data=data.one_against_rest(k))) for k in range(data.n_classes))
    objective = MultinomialObjective(problem) if problem.width > 1 else BinaryObjective(problem, False)
    return float(np.abs(objective.evaluate(problem.null_model()[0], False, True).gradient[:-1]).max())


def fit_path(problem: Problem, grid: np.ndarray, settings: Settings) -> Iterator[Result]:
    """`grid` must rise."""
    warm = None
    for C in grid.tolist():
        result = fit(problem._replace(C=C), settings, warm)
        warm = result.weights
        yield result
