"""A proof that w = 0 is the hinge's optimum, as it often is with a rare class and an intercept.

Every row of the common class then lies exactly on the margin, which no iteration resolves quickly. Their duals are
free in [0, 1] and the rare class's are 1, so w = 0 is best if some choice of them leaves v = 0. The choice of greatest
entropy is the slopes of an unpenalised logistic fit, in which an offset holds the rare rows' slopes at 1.
"""

from __future__ import annotations

import numpy as np

from fastlin._kernels import pointwise
from fastlin.data.block import Block
from fastlin.data.blocks import ALONE, LocalBlocks
from fastlin.solvers.binary import BinaryObjective, sample_size
from fastlin.solvers.certificate import BinaryMover, Movable, moved_duals, overlay, tighten
from fastlin.solvers.hessian import FactoredHessian, column_spread
from fastlin.solvers.losses import LOGISTIC
from fastlin.solvers.monitor import ROUNDING, Monitor
from fastlin.solvers.newton import Descent, rough_solution
from fastlin.solvers.problem import Problem

OFFSET = 50.0


def try_no_weights(problem: Problem, monitor: Monitor) -> None:
    """Offer the monitor a bound, if one is found quickly."""
    whole, rare = problem.data.whole, int(problem.data.class_weights.argmin())
    assert whole is not None
    duals = _even_duals(problem, rare)
    if duals is None:
        return
    room = duals * (1 - duals) * whole.row_weights()
    rates = np.full(2, sample_size(problem) / (room.sum() + 1e-300))
    picks, chances = pointwise.draw(whole.labels, rates, room, problem.seed)
    rows = LocalBlocks([Movable(whole.take(picks), room[picks] / chances, np.ones(len(picks)), duals[picks])], ALONE)
    spread = column_spread(rows, True)
    stiff = 1e12 / (np.median(spread.squares) + 1e-100)  # so that the ridge leaves next to nothing of v
    mover = BinaryMover(problem, rows, FactoredHessian.of(problem, rows, spread.centre, stiff))
    gradient = -problem.C * whole.weighted_sum(duals * whole.signs() * whole.row_weights())
    null, objective = problem.null_model()
    gap = tighten(problem, mover, null, objective, gradient, 0.0, ROUNDING / 2 * objective)
    monitor.offer_gap(objective, gap, lambda n_rows: overlay(n_rows, [(whole, duals)], mover.rows.collect(moved_duals)))


def _even_duals(problem: Problem, rare: int) -> np.ndarray | None:
    """The objective is OFFSET times the rare rows' weight, plus the entropy. If it falls lower, there are no duals."""
    data = problem.data.derive(_held_at_one, rare)
    assert data.whole is not None
    logistic = problem._replace(data=data, loss=LOGISTIC, C=1.0, ridge=0.0, has_offsets=True)
    few, many = np.sort(data.class_weights)
    start = problem.zeros()
    start[-1] = (2 * rare - 1) * np.log(few / max(many - few, few))
    objective = BinaryObjective(logistic, True)
    descent = Descent(objective, rough_solution(objective, start))
    while descent.point.objective > OFFSET * few and descent.passes < 30 and not descent.failures:
        if descent.estimate < 1e-5 * few:
            duals = LOGISTIC.slopes(data.whole.margins(descent.point.w))
            duals[data.whole.labels == rare] = 1
            return duals
        descent.advance(0.0)
    return None


def _held_at_one(block: Block, rare: int) -> Block:
    return block._replace(offsets=(1 - 2 * rare) * OFFSET * (block.labels == rare))
