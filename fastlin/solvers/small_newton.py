"""Plain Newton steps on a dense copy of a small two-class problem, where samples and estimates would save nothing.

The duals that an exact step predicts prove that step's end, so the last Hessian is never needed.
"""

from __future__ import annotations

import numpy as np

from fastlin._kernels import products
from fastlin._kernels.expansion import Expansion
from fastlin.solvers.certificate import offer_own_duals
from fastlin.solvers.lasso import solve_lasso
from fastlin.solvers.linear import Cholesky
from fastlin.solvers.losses import LOGISTIC, SQUARED_HINGE
from fastlin.solvers.monitor import ROUNDING, Monitor
from fastlin.solvers.problem import Problem

MAX_COST = 1e6  # of a step; beyond it, samples and L-BFGS repay their Python
MAX_STEPS = 30


def small_step_cost(problem: Problem) -> float:
    """In values read."""
    size = problem.data.n_columns + 1
    return (problem.data.n_rows + size) * (20 + 3 * size + size**2 / 15)


def is_small(problem: Problem) -> bool:
    plain = problem.width == 1 and problem.loss in (LOGISTIC, SQUARED_HINGE) and not problem.has_offsets
    return plain and problem.data.whole is not None and small_step_cost(problem) <= MAX_COST


def solve_small(problem: Problem, monitor: Monitor, warm: np.ndarray | None) -> None:
    """Run until the monitor is satisfied or the steps stall. Nothing is centred, so columns far from 0 may do that."""
    whole, d = problem.data.whole, problem.data.n_columns
    assert whole is not None
    size = d + problem.intercept
    rows, thresholds = np.empty((whole.n_rows, size)), np.zeros(size)
    products.densify(whole.X, 0, thresholds, whole.signs(), rows)
    thresholds[:d] = problem.lasso
    model = Expansion(rows, problem.C * whole.row_weights(), problem.loss.code, d, problem.ridge, problem.lasso)
    w, caution, limit = monitor.weights if warm is None else warm, 1.0, problem.loss.dual_limit
    for steps in range(1, MAX_STEPS + 1):
        objective = model.move_to(w)
        if not model.hessian[-1, -1] > 0 or not objective < np.inf:
            return
        if problem.lasso:
            step = solve_lasso(model.hessian, model.gradient, w[:size], thresholds) - w[:size]
        else:
            step = -Cholesky(model.hessian).solve(model.gradient)
        length, fall, gap = model.search(w, step)
        w = w.copy()
        w[:size] += length * step
        objective -= length * fall / 2
        stalled = not fall > ROUNDING * objective or steps == MAX_STEPS
        if stalled or monitor.is_last or gap * caution <= monitor.allowed_gap(objective, gap):
            objective, caution = offer_own_duals(problem, monitor, w, np.minimum(model.duals, limit)), 30 * caution
        if not objective < np.inf or monitor.end_iteration(objective, gap) or stalled:
            return
