"""The hinge by Mehrotra's interior-point method, with conjugate gradients: slow, but sure whatever C is.

With many rare columns and a large C the problem is almost a linear programme, and other methods meet its kinks a few
at a time. Here every row keeps some curvature. Each has a dual a in (0, 1), a loss and a slack, with

    w = C * sum(weight * a * y * x),    margin + loss - 1 = slack,

while a * slack and (1 - a) * loss go to 0 together.
"""

from __future__ import annotations

import math

import numpy as np

from fastlin.data.block import Block
from fastlin.data.blocks import ALONE, LocalBlocks
from fastlin.solvers.certificate import offer_duals
from fastlin.solvers.hessian import Curved, IterativeHessian
from fastlin.solvers.interior_point import room
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.problem import Problem

MAX_STEPS = 200
ROUGH, FINE = 1e-3, 1e-5  # accuracies of the predictor and the corrector; looser ones cost more steps than they save
PRODUCTS = 5000  # in one solve


class HingePath:
    """`values` has the rows a and 1 - a, and `partners` the slacks and the losses."""

    def __init__(self, problem: Problem, whole: Block) -> None:
        self.problem, self._whole, self.w = problem, whole, problem.zeros()
        self._weights, self._signs = whole.row_weights(), whole.signs()
        self.values = np.full((2, whole.n_rows), 0.5)
        self.partners = np.repeat([[1.0], [2.0]], whole.n_rows, axis=1)

    def mean_product(self, length: float = 0.0, *moves: np.ndarray) -> float:
        values, partners = self.values, self.partners
        products = (values + length * moves[0]) * (partners + length * moves[1]) if moves else values * partners
        return float((products @ self._weights).mean() / self._weights.sum())

    def advance(self, fine: float) -> None:
        problem, whole, values, partners = self.problem, self._whole, self.values, self.partners
        rates = 1 / (partners / values).sum(axis=0)  # how fast each dual falls with its margin
        hessian = IterativeHessian(problem, self._curved(self._weights * rates), problem.C, limit=PRODUCTS)
        shortfalls = 1 - whole.margins(self.w)

        def direction(products: np.ndarray, accuracy: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            aims = products / values
            free = rates * (shortfalls + aims[0] - aims[1])  # each dual's move, if its margin stayed
            pull = problem.C * whole.weighted_sum((values[0] + free) * self._weights * self._signs)
            step = -hessian.solve(problem.with_ridge(-pull, self.w), accuracy)
            move = free - rates * whole.products(step) * self._signs
            moves = np.array([move, -move])
            return step, moves, aims - partners * (1 + moves / values)

        _, *moves = direction(np.zeros(values.shape), ROUGH)
        now = self.mean_product()
        share = self.mean_product(min(room(values, partners, *moves), 1), *moves) / now
        step, *moves = direction(share**3 * now - moves[0] * moves[1], fine)
        length = min(0.97 * room(values, partners, *moves), 1)
        self.w = self.w + length * step
        self.values, self.partners = values + length * moves[0], partners + length * moves[1]

    def _curved(self, curvatures: np.ndarray) -> LocalBlocks:
        blocks = self.problem.data.blocks.peek()
        parts = np.split(curvatures, np.cumsum([block.n_rows for block in blocks[:-1]], dtype=np.intp))
        return LocalBlocks(list(map(Curved, blocks, parts)), self.problem.data.team if len(blocks) > 1 else ALONE)

    def rounded_duals(self) -> np.ndarray:
        """With exact zeros for the rows that are plainly no support vectors."""
        duals = np.minimum(self.values[0], 1)
        return np.where(duals < 0.01 * (duals @ self._weights) / self._weights.sum() * self.partners[0], 0, duals)


def follow_hinge_path(problem: Problem, monitor: Monitor) -> None:
    """Run until the monitor is satisfied, or rounding stops the progress."""
    whole = problem.data.whole
    assert whole is not None
    path, caps = HingePath(problem, whole), problem.C * whole.row_weights()
    for _ in range(MAX_STEPS):
        path.advance(min(FINE, max(monitor.tol or 0, 1e-10) / 10))  # what a solve leaves stays in the gap
        finite = math.isfinite(offer_duals(problem, monitor, path.w, caps * path.rounded_duals()))
        if monitor.end_iteration() or not finite or path.mean_product() * caps.sum() < 1e-13 * monitor.objective:
            return
