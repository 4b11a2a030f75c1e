"""The smooth two-class objective, with a Hessian from rows sampled by their leverage."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastlin._kernels import passes, pointwise
from fastlin.data.block import Block
from fastlin.data.blocks import Blocks
from fastlin.solvers.certificate import BinaryMover, Movable, gap_at, is_balanced, moved_duals, overlay, tighten
from fastlin.solvers.hessian import (
    CALL_COST,
    SINGLE_COLUMNS,
    Curved,
    FactoredHessian,
    InterceptHessian,
    IterativeHessian,
    Spread,
    column_spread,
    factor_cost,
    faint_rows_dropped,
    gram_row_cost,
    pass_cost,
)
from fastlin.solvers.losses import LOGISTIC, Loss
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.newton import Point
from fastlin.solvers.problem import Problem, block_seed

CG_ACCURACIES = 0.1, 0.03  # for the first steps, and later: on ill-conditioned data loose solves zigzag
FAINT = 0.01  # the share of all curvature that conjugate gradients do without
CURVED = 3  # a sample is worth drawing from so many times its size of rows with curvature
ROWS_PER_COLUMN = 8  # in the smallest sample: its Hessian leaves about 1 / 8 of the gap at each step


class Evaluated(NamedTuple):
    block: Block
    scores: np.ndarray | None
    leverage: np.ndarray | None


def evaluate_block(
    block: Block, loss: Loss, w: np.ndarray, keep_scores: bool, geometry: np.ndarray | None
) -> tuple[Evaluated, tuple[float, np.ndarray]]:
    gradient = np.zeros(len(w))
    scores = np.empty(block.n_rows) if keep_scores else None
    leverage = None if geometry is None else np.empty(block.n_rows)
    value = passes.evaluate(
        block.X, block.labels, block.weights, block.offsets, loss.code, w, gradient, scores, geometry, leverage
    )
    return Evaluated(block, scores, leverage), (value, gradient)


def total_loss(block: Block, loss: Loss, w: np.ndarray) -> float:
    return passes.evaluate(block.X, block.labels, block.weights, block.offsets, loss.code, w)


def sample_size(problem: Problem) -> float:
    """Enough rows to steer by, and more while they cost little beside a pass."""
    data, row_cost = problem.data, gram_row_cost(problem.data)
    return max(ROWS_PER_COLUMN * (data.n_columns + 1), (0.15 * pass_cost(problem) + 4 * CALL_COST) / row_cost)


def factored_cost(problem: Problem, rows: float) -> float:
    """In passes."""
    data = problem.data
    return (min(rows, data.n_rows) * gram_row_cost(data) + factor_cost(data.n_columns + 1)) / pass_cost(problem)


class BinaryObjective:
    """With `factored` False the Newton systems are solved by conjugate gradients, until that proves dearer."""

    rows: Blocks  # of Curved: those in the Hessian
    _regained = 0.0  # see `tighten`

    def __init__(self, problem: Problem, factored: bool) -> None:
        self.problem, self.factored = problem, factored
        self.size = sample_size(problem)
        self._spread: Spread | None = None
        self._renewals, self._products = 0, 0
        self._curved = problem.data.n_rows  # the fewest rows that have had curvature
        self._dtype: type = np.float32 if problem.data.n_columns >= SINGLE_COLUMNS else np.float64

    @property
    def linear(self) -> bool:
        return self.factored

    @property
    def _sampling(self) -> bool:
        return self.factored and self.size < self._curved / CURVED

    @property
    def _counting(self) -> bool:
        return self.factored and self.problem.loss != LOGISTIC and self.problem.data.work > CALL_COST

    def coarse(self) -> BinaryObjective | None:
        data = self.problem.data
        small = data.work < 4 * CALL_COST
        problem = None if small or not self.factored else self.problem.coarse(max(8 * data.n_columns, 500))
        return None if problem is None else type(self)(problem, True)

    def learn_from(self, coarse: BinaryObjective) -> None:
        self._spread = coarse._spread

    def evaluate(self, w: np.ndarray, for_renewal: bool, exact: bool) -> Point:
        problem, geometry = self.problem, None
        if for_renewal and self._sampling:
            if self._spread is None:
                self._spread = column_spread(problem.data.blocks, problem.intercept)
            geometry = self._spread.geometry(problem)
        keep_scores = not self._sampling or problem.loss != LOGISTIC
        ahead = [(_total_leverage,)] * (geometry is not None) + [(_count_curved,)] * (for_renewal and self._counting)
        rows, (value, gradient) = problem.data.blocks.step_ahead(
            ahead, evaluate_block, problem.loss, w, keep_scores, geometry
        )
        gradient *= problem.C
        return Point(w, problem.penalty(w) + problem.C * value, problem.with_ridge(gradient, w), True, rows)

    def renewal_cost(self, point: Point, passes: float) -> float:
        if not self.factored:
            return 0.0
        cost = factored_cost(self.problem, self.size if self._sampling else self._curved)
        cost /= 1 + (2 * len(point.w) ** 2 + CALL_COST) / pass_cost(self.problem)  # a step is more than its pass
        return cost if self._sampling or cost > 3 else 0.0

    def renew(self, point: Point, passes: float, struggling: bool) -> None:
        problem = self.problem
        if not self.factored and self._products > factored_cost(problem, np.inf) * 3:
            self.factored, self.size = True, np.inf
        if struggling or self._renewals >= 8:
            self._dtype = np.float64
        if self._renewals and self.factored:
            self.size *= 8 if struggling else 1.5
        self._renewals += 1
        if self._counting:
            self._curved = min(self._curved, point.rows.sum(_count_curved))
        self._choose_rows(point)
        if not self.factored:
            if problem.loss == LOGISTIC and not struggling and self._renewals <= 20:
                self.rows = self.rows.map(faint_rows_dropped, FAINT, 3 * problem.data.n_columns / problem.data.n_rows)
            budget = max(self._products / 2, 15)
            self.hessian: FactoredHessian | IterativeHessian = IterativeHessian(problem, self.rows, problem.C, budget)
            return
        if self._spread is None or self._sampling or self._dtype is np.float32:
            self._spread = column_spread(self.rows, problem.intercept)
        in_range = self._spread.squares.max() < 1e30 and problem.C < 1e25
        dtype = self._dtype if in_range and problem.ridge and not problem.lasso else np.float64
        self.hessian = FactoredHessian.of(problem, self.rows, self._spread.centre, problem.C, dtype)

    def _choose_rows(self, point: Point) -> None:
        problem = self.problem
        if self._sampling:
            rate = self.size / (point.rows.sum(_total_leverage) + 1e-300)
            self.rows = point.rows.map(_sampled, problem.loss, point.w, rate, problem.seed + self._renewals)
            self.rows = self.rows.expecting(int(self.size * gram_row_cost(problem.data) / 8))
        else:
            self.rows = point.rows.map(_all_curved, problem.loss, point.w)

    def solve(self, point: Point) -> np.ndarray:
        step = self.hessian.solve(point.gradient, CG_ACCURACIES[self._renewals > 6])
        if isinstance(self.hessian, IterativeHessian):
            self._products += self.hessian.products
        return step

    def looseness(self) -> float:
        """Only the sampled rows' duals move, so each moves that many times too far. A cheap try is worth the risk."""
        dear = self._sampling and factored_cost(self.problem, self.size) > 0.5
        return 1.5 * self.problem.data.n_rows / self.size if dear else 2.0

    def least_gap(self, point: Point, wanted: float) -> float:
        return 0.0

    def _dual_system(self, point: Point, rows: Blocks, plain_gap: float, wanted: float) -> Any:
        """What moves the duals."""
        return self.hessian if self.factored or plain_gap > wanted / 2 else InterceptHessian(rows, self.problem.C)

    def certify(self, point: Point, monitor: Monitor) -> float:
        problem, wanted = self.problem, monitor.allowed_gap(point.objective)
        gap = plain = gap_at(problem, point.w, point.objective, point.gradient, 0.0)
        moved: Blocks | None = None
        if plain > wanted or not is_balanced(point.gradient, point.objective, plain):
            rows = self.rows.map(_movable, problem.loss, point.w)
            mover = BinaryMover(problem, rows, self._dual_system(point, rows, plain, wanted))
            gap = tighten(problem, mover, point.w, point.objective, point.gradient, 0.0, wanted, self._regained)
            moved = mover.rows

        def duals(n_rows: int) -> np.ndarray:
            slopes = point.rows.collect(_slopes, problem.loss, point.w)
            return overlay(n_rows, slopes, [] if moved is None else moved.collect(moved_duals))

        monitor.offer_gap(point.objective, gap, duals)
        return gap


def _total_leverage(rows: Evaluated) -> float:
    assert rows.leverage is not None
    return float(rows.leverage.sum())


def _count_curved(rows: Evaluated) -> int:
    assert rows.scores is not None
    return int(np.count_nonzero(rows.scores * rows.block.signs() < 1))


def _curvatures(block: Block, loss: Loss, slopes: np.ndarray) -> np.ndarray:
    return block.weighted(loss.curvatures(slopes))


def _sampled(rows: Evaluated, loss: Loss, w: np.ndarray, rate: float, seed: int) -> Curved:
    picks, chances = pointwise.draw(rows.block.labels, np.full(2, rate), rows.leverage, block_seed(seed, rows.block))
    block = rows.block.take(picks)
    return Curved(block, _curvatures(block, loss, loss.slopes(block.margins(w))) / chances)


def _slopes(rows: Evaluated, loss: Loss, w: np.ndarray) -> tuple[Block, np.ndarray]:
    margins = rows.block.margins(w) if rows.scores is None else rows.scores * rows.block.signs()
    return rows.block, loss.slopes(margins)


def _all_curved(rows: Evaluated, loss: Loss, w: np.ndarray) -> Curved:
    block, slopes = _slopes(rows, loss, w)
    return Curved(block, _curvatures(block, loss, slopes))


def _movable(rows: Curved, loss: Loss, w: np.ndarray) -> Movable:
    margins = rows.block.margins(w)
    return Movable(rows.block, rows.curvatures, margins, loss.slopes(margins))
