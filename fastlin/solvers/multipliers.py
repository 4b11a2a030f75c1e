"""The squared hinge with an L1 penalty at a large C, as a series of problems at a moderate one.

This is the method of multipliers. For any shifts s and any G, with 1 / soft = 1 / C + 1 / G,

    C * loss(m)  >=  soft * loss(m - s) - G * s^2,

with equality at G * s = C * max(1 - m, 0). So the shifted problem's bound serves the true one, and its solution
gives the next shifts.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fastlin.data.block import Block
from fastlin.solvers.losses import SQUARED_HINGE
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.newton import Descent, Objective, minimise
from fastlin.solvers.problem import Problem
from fastlin.solvers.stretch import best_stretch, stretched_losses

TYPICAL_SHIFT = 0.15  # smaller shifts need fewer rounds, of harder problems
ROUNDS = 100
STRETCHES = 1 + np.append(0, np.geomspace(1e-7, 0.3, 20))


def _gentle_c(problem: Problem, w: np.ndarray) -> float:
    """The duals, 2 G s, add up to about the penalty, and are shared among as many rows as there are weights."""
    data = problem.data
    sharing = min(np.count_nonzero(w) / data.n_rows, 1) * float(data.class_weights.sum())
    return problem.penalty(w) / (2 * TYPICAL_SHIFT * sharing) if sharing else 0.0


def shift_margins(problem: Problem, monitor: Monitor, objective_of: Callable[[Problem], Objective]) -> None:
    """Go on from the monitor's weights, unless C is moderate already."""
    w, data, soft = monitor.weights, problem.data, 0.0
    for _ in range(ROUNDS):
        gentle = _gentle_c(problem, w)
        if not 0 < gentle < problem.C / 2:
            return
        data = data.derive(_shifted, w, soft / gentle)
        soft, price = 1 / (1 / problem.C + 1 / gentle), gentle * data.blocks.sum(_squared_shifts)
        objective = objective_of(problem._replace(data=data, C=soft, has_offsets=True))
        descent = Descent(objective, w)
        first = descent.estimate
        for _step in range(30):
            descent.advance(0.0)
            if descent.estimate < 0.1 * first or descent.failures:
                break
        w = descent.point.w
        _offer_stretched(problem, monitor, w)
        gap, allowed = monitor.objective - (descent.point.objective - price), monitor.allowed_gap(monitor.objective)
        if gap < allowed / 2 or monitor.is_last:
            inner = Monitor(objective.problem, allowed / 2 / descent.point.objective, 5)
            minimise(objective, inner, w)
            w = inner.weights
            _offer_stretched(problem, monitor, w)
            _offer_bound(monitor, inner, price, soft / problem.C)
        if monitor.end_iteration(monitor.objective, abs(gap)):
            return


def _offer_stretched(problem: Problem, monitor: Monitor, w: np.ndarray) -> None:
    monitor.offer(*best_stretch(problem, w, STRETCHES, problem.C * problem.data.blocks.sum(_stretched_losses, w)))


def _offer_bound(monitor: Monitor, inner: Monitor, price: float, scale: float) -> None:
    if (duals := inner.duals) is not None:
        monitor.offer_bound(inner.bound - price, lambda n_rows: scale * duals(n_rows))


def _shifted(block: Block, w: np.ndarray, share: float) -> Block:
    return block._replace(offsets=share * block.signs() * np.minimum(block.margins(w) - 1, 0))


def _squared_shifts(block: Block) -> float:
    assert block.offsets is not None
    return float(block.row_weights() @ block.offsets**2)


def _stretched_losses(block: Block, w: np.ndarray) -> np.ndarray:
    return stretched_losses(SQUARED_HINGE, block.margins(w), block.row_weights(), STRETCHES)
