"""The hinge by Mehrotra's interior-point method: slow, but sure whatever C is.

With many rare columns and a large C the problem is almost a linear programme, and other methods meet its kinks a few
at a time. Here every row keeps some curvature. Each has a dual a in (0, 1), a loss and a slack, with

    w = C * sum(weight * a * y * x),    margin + loss - 1 = slack,

while a * slack and (1 - a) * loss go to 0 together.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastlin.data.block import Block
from fastlin.solvers.binary import factored_cost
from fastlin.solvers.certificate import Held, offer_duals
from fastlin.solvers.hessian import Curved, FactoredHessian, IterativeHessian, column_spread
from fastlin.solvers.interior_point import room
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.problem import Problem

MAX_STEPS = 200
ROUGH, FINE = 1e-3, 1e-5  # accuracies of the predictor and the corrector; looser ones cost more steps than they save
PRODUCTS = 5000  # in one solve
FACTORED = 300  # passes that a factored Hessian may cost: about what conjugate gradients would


class Inside(NamedTuple):
    """A block's rows on the path, and their moves along the last direction."""

    block: Block
    values: np.ndarray  # two rows: a and 1 - a
    partners: np.ndarray  # the slacks and the losses
    moves: np.ndarray
    partner_moves: np.ndarray

    def rates(self) -> np.ndarray:
        """How fast each dual falls with its margin."""
        return 1 / (self.partners / self.values).sum(axis=0)


class HingePath:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.w, self.rows = problem, problem.zeros(), problem.data.blocks.map(_start)
        self._total_weight = float(problem.data.class_weights.sum())
        self.mean_product = 0.75

    def _hessian(self) -> FactoredHessian | IterativeHessian:
        problem, rows = self.problem, self.rows.map(_curved)
        if factored_cost(problem, math.inf) > FACTORED:
            return IterativeHessian(problem, rows, problem.C, limit=PRODUCTS)
        return FactoredHessian.of(problem, rows, column_spread(rows, problem.intercept).centre, problem.C)

    def advance(self, fine: float) -> None:
        problem = self.problem
        hessian = self._hessian()

        def direction(product: float, accuracy: float) -> tuple[np.ndarray, float]:
            """The step that aims every product at this, and the length at which it first meets a bound."""
            aimed, pull = self.rows.step(_aim, self.w, product)
            step = -hessian.solve(problem.with_ridge(-problem.C * pull, self.w), accuracy)
            self.rows = aimed.map(_follow, step)
            return step, min(self.rows.collect(_room))

        _, length = direction(0.0, ROUGH)
        reached = self.rows.sum(_product_along, min(length, 1)) / self._total_weight
        step, length = direction(reached**3 / self.mean_product**2, fine)
        length = min(0.97 * length, 1)
        self.w = self.w + length * step
        self.rows, products = self.rows.step(_moved, length)
        self.mean_product = products / self._total_weight

    def offer(self, monitor: Monitor) -> float:
        mean_dual = self.rows.sum(_dual_sum) / self._total_weight
        return offer_duals(self.problem, monitor, self.w, self.rows.map(_rounded, mean_dual))


def follow_hinge_path(problem: Problem, monitor: Monitor) -> None:
    """Run until the monitor is satisfied, or rounding stops the progress."""
    path, caps = HingePath(problem), problem.C * problem.data.class_weights.sum()
    for _ in range(MAX_STEPS):
        path.advance(min(FINE, max(monitor.tol or 0, 1e-10) / 10))  # what a solve leaves stays in the gap
        finite = math.isfinite(path.offer(monitor))
        if monitor.end_iteration() or not finite or path.mean_product * caps < 1e-13 * monitor.objective:
            return


def _start(block: Block) -> Inside:
    still = np.zeros((2, block.n_rows))
    return Inside(block, still + 0.5, np.add(still, [[1.0], [2.0]]), still, still)


def _curved(rows: Inside) -> Curved:
    return Curved(rows.block, rows.block.row_weights() * rows.rates())


def _aim(rows: Inside, w: np.ndarray, product: float) -> tuple[tuple[Inside, np.ndarray, np.ndarray], np.ndarray]:
    """The last direction's moves correct the aim. Returns the duals' pull, if the margins stayed where they are."""
    block, aims = rows.block, (product - rows.moves * rows.partner_moves) / rows.values
    free = rows.rates() * (1 - block.margins(w) + aims[0] - aims[1])
    return (rows, aims, free), block.weighted_sum((rows.values[0] + free) * block.row_weights() * block.signs())


def _follow(aimed: tuple[Inside, np.ndarray, np.ndarray], step: np.ndarray) -> Inside:
    rows, aims, free = aimed
    move = free - rows.rates() * rows.block.products(step) * rows.block.signs()
    moves = np.array([move, -move])
    return rows._replace(moves=moves, partner_moves=aims - rows.partners * (1 + moves / rows.values))


def _room(rows: Inside) -> float:
    return room(*rows[1:])


def _moved(rows: Inside, length: float) -> tuple[Inside, float]:
    """Also the weighted sum of each row's mean product."""
    values, partners = rows.values + length * rows.moves, rows.partners + length * rows.partner_moves
    still, products = np.zeros(values.shape), (values * partners) @ rows.block.row_weights()
    return Inside(rows.block, values, partners, still, still), float(products.mean())


def _product_along(rows: Inside, length: float) -> float:
    return _moved(rows, length)[1]


def _dual_sum(rows: Inside) -> float:
    return float(rows.values[0] @ rows.block.row_weights())


def _rounded(rows: Inside, mean_dual: float) -> Held:
    """With exact zeros for the rows that are plainly no support vectors."""
    duals = np.minimum(rows.values[0], 1)
    return Held(rows.block, np.where(duals < 0.01 * mean_dual * rows.partners[0], 0, duals))
