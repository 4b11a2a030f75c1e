"""An augmented Lagrangian for the hinge and squared hinge, whose inner problems Newton's method solves.

For multipliers `a0` and a penalty `sigma`, the inner problem is smooth: a row's slope is the `a` that maximises
dual_value(a) - a * margin - (a - a0)^2 / (2 sigma). Only the rows strictly inside their box have curvature.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastlin._kernels import augmented
from fastlin.data.block import Block
from fastlin.data.blocks import Blocks
from fastlin.solvers.certificate import BinaryMover, Movable, tighten
from fastlin.solvers.hessian import Curved, FactoredHessian, IterativeHessian, factor_cost, gram_row_cost
from fastlin.solvers.losses import HINGE, Loss
from fastlin.solvers.problem import Problem

MAX_SIGMA = 1e14
INNER_STEPS = 30  # at 8, large C on large columns failed


class Active(NamedTuple):
    """The rows of a block that the iteration works on."""

    block: Block
    weights: np.ndarray
    margins: np.ndarray
    duals: np.ndarray
    starts: np.ndarray  # each row's dual at a margin of 1
    curvatures: np.ndarray  # the weights of the free rows, else 0
    curvatures_before: np.ndarray
    changes: np.ndarray | None  # of the margins, along the search direction
    context: Any  # the caller's, for finding these rows again


def activate(block: Block, margins: np.ndarray, duals: np.ndarray, context: Any) -> Active:
    nothing = np.zeros(block.n_rows)
    return Active(block, block.row_weights(), margins, duals, duals, nothing, nothing, None, context)


class Lagrangian:
    """Iterates on `rows` alone. Other rows keep their duals, and their loss counts as `rest(w)`, a linear function.

    `pull` is C * sum(weight * dual * y * [x, 1]) over all rows, and `rest` is (its value at 0, its gradient).
    """

    def __init__(
        self,
        problem: Problem,
        rows: Blocks,
        w: np.ndarray,
        pull: np.ndarray,
        rest: tuple[float, np.ndarray],
        sigma: float,
        centre: np.ndarray | None,
    ) -> None:
        self.problem, self.rows, self.w, self.pull, self._rest, self.sigma = problem, rows, w, pull, rest, sigma
        self.centre = centre  # None: conjugate gradients in place of a factorisation
        self._hessian: FactoredHessian | IterativeHessian | None = None
        self._inner_steps, self._churn, self._iterative_work = 0, 0, 0.0
        self._linearise(0.0, True)

    @property
    def _rate(self) -> float:
        """How fast a free row's dual falls with its margin."""
        return self.sigma if self.problem.loss == HINGE else self.sigma / (1 + self.sigma / 2)

    def _linearise(self, length: float, new_multipliers: bool) -> None:
        problem, C = self.problem, self.problem.C
        shrink = self._rate / self.sigma if new_multipliers else None
        self.rows, sums = self.rows.step(_settle, problem.loss, length, self._rate, shrink)
        loss, row_gaps, pull_change, self.n_free, n_changed = sums
        self.pull = self.pull + C * pull_change
        self.objective = problem.penalty(self.w) + C * loss + self._rest[0] + float(self._rest[1] @ self.w)
        self.row_gaps, self.gradient = C * row_gaps, problem.with_ridge(-self.pull, self.w)
        self._update_hessian(n_changed)
        assert self._hessian is not None
        self.direction = -self._hessian.solve(self.gradient, 0.03)
        self.decrement = max(-float(self.gradient @ self.direction), 0.0)
        if isinstance(self._hessian, IterativeHessian):
            self._iterative_work = self._hessian.products * 2 * (self._hessian.work + 8 * len(self.w))

    def _update_hessian(self, n_changed: int) -> None:
        problem, scale = self.problem, self.problem.C * self._rate
        if self.centre is None and self._iterative_work > factor_cost(len(self.w)) + n_changed * gram_row_cost(problem.data):
            assert isinstance(self._hessian, IterativeHessian)
            self.centre, self._hessian = self._hessian.spread.centre, None
        self._churn += n_changed
        if self.centre is None:
            self._hessian = IterativeHessian(problem, self.rows, scale)
        elif self._hessian is None or n_changed > self.n_free / 2 or self._churn > 8 * self.n_free:
            self._hessian, self._churn = FactoredHessian.of(problem, self.rows, self.centre, scale), 0
        else:
            self._hessian = self._hessian.changed(self.rows, _curvature_change, scale)

    @property
    def estimate(self) -> float:
        """About what `gap` would prove."""
        return self.row_gaps + self.decrement

    def advance(self) -> None:
        """One Newton step; then new multipliers, if the inner problem is solved as well as they deserve."""
        self.rows = self.rows.map(_with_changes, self.direction)
        length = self._search()
        self.w = self.w + length * self.direction
        self._inner_steps += 1
        if self.decrement * max(length, 0.1) > 0.3 * self.row_gaps and self._inner_steps < INNER_STEPS:
            self._linearise(length, False)
            return
        self.rows, pull_change = self.rows.step(_settled_pull, self.problem.loss, length, self._rate)
        self.pull = self.pull + self.problem.C * pull_change
        growth = 4 if self._inner_steps <= 2 else 2.5 if self._inner_steps <= 8 else 1.5
        self.sigma, self._inner_steps = min(growth * self.sigma, MAX_SIGMA), 0
        self._linearise(0.0, True)

    def _search(self) -> float:
        """Bracketed Newton on the piecewise linear derivative along the direction. It never touches X."""
        problem, step = self.problem, self.direction
        bend = problem.ridge * float(step[:-1] @ step[:-1])
        start = problem.ridge * float(self.w[:-1] @ step[:-1]) + float(self._rest[1] @ step)
        low, high, length = 0.0, math.inf, 1.0
        for _ in range(60 if self.decrement > 0 else 0):
            pull, rows_bend = self.rows.sum(_along_line, self._rate, problem.loss.dual_limit, length)
            slope = start + length * bend - problem.C * pull
            if abs(slope) <= 0.05 * self.decrement or high - low < 1e-3 * low:
                return length
            low, high = (length, high) if slope < 0 else (low, length)
            length -= slope / max(bend + problem.C * self._rate * rows_bend, 1e-300)
            if not low < length < min(high, 16 * low + 16):
                length = 4 * low if high == math.inf else math.sqrt(low * high) if low else high / 8
        return low

    def gap(self, wanted: float) -> tuple[float, Blocks]:
        """A proved gap at `w`, and the rows whose duals were moved to prove it."""
        assert self._hessian is not None
        mover = BinaryMover(self.problem, self.rows.map(_free_rows), self._hessian)
        return tighten(self.problem, mover, self.w, self.objective, self.gradient, self.row_gaps, wanted), mover.rows


def _settle(rows: Active, loss: Loss, length: float, rate: float, shrink: float | None) -> tuple[Active, tuple]:
    """Move the margins along the direction; with `shrink`, take the present duals as the multipliers."""
    block, weights = rows.block, rows.weights
    margins = rows.margins + length * rows.changes if length and rows.changes is not None else rows.margins
    starts = rows.starts if shrink is None else rows.duals if shrink == 1 else shrink * rows.duals
    out = np.empty((3, block.n_rows))
    total, gaps = augmented.settle(
        loss.code, margins, starts, weights, block.labels, rows.duals, rate, loss.dual_limit, out
    )
    state = Active(block, weights, margins, out[0], starts, out[2], rows.curvatures, None, rows.context)
    counts = int(np.count_nonzero(out[2] > 0)), int(np.count_nonzero(out[2] != rows.curvatures))
    return state, (total, gaps, block.weighted_sum(out[1]), *counts)


def _settled_pull(rows: Active, loss: Loss, length: float, rate: float) -> tuple[Active, np.ndarray]:
    state, sums = _settle(rows, loss, length, rate, None)
    return state._replace(curvatures=rows.curvatures), sums[2]


def _curvature_change(rows: Active) -> Curved:
    return Curved(rows.block, rows.curvatures - rows.curvatures_before)


def _with_changes(rows: Active, direction: np.ndarray) -> Active:
    return rows._replace(changes=rows.block.products(direction) * rows.block.signs())


def _along_line(rows: Active, rate: float, limit: float, length: float) -> tuple[float, float]:
    assert rows.changes is not None
    return augmented.along_line(rows.margins, rows.changes, rows.starts, rows.weights, rate, limit, length)


def _free_rows(rows: Active) -> Movable:
    free = np.flatnonzero(rows.curvatures > 0)
    return Movable(rows.block.take(free), rows.curvatures[free], rows.margins[free], rows.duals[free])
