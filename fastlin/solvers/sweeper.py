"""The sweeps of dual coordinate ascent: which rows they visit, in what order, and on how many threads.

An intercept adds the constraint t = C * sum(weight * a * y) = 0. Its multiplier b is the intercept: sweeps use
b + rho * t, and then b becomes the mean of that, which the duals have answered: its last value would oscillate.
With momentum it is the last value, since on few rows the mean's noise would grow without bound.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import count, pairwise
from typing import Any

import numpy as np

from fastlin._kernels import dual, pointwise, rows, scan
from fastlin._kernels.momentum import Momentum
from fastlin._kernels.rows import Matrix
from fastlin.data.block import Block, copy_limit, densified
from fastlin.data.dataset import ROW_WORK
from fastlin.solvers.hessian import CALL_COST
from fastlin.solvers.lanes import CACHED_VALUES, Lanes
from fastlin.solvers.losses import HINGE, LOGISTIC
from fastlin.solvers.problem import Problem

RUN_VALUES = 200  # short rows are shuffled in runs of about this many values, which memory delivers together
STEP_WORK = 20  # what a step costs besides its row, in values read
COPIED_VALUES = 2**20  # at a time, of a matrix in Fortran order
TRIAL_ROWS = 3000
RHO = 0.03  # of the median squared row norm; at 1 the intercept slows every step


def _some_rows(block: Block) -> Matrix:
    wanted = min(max(CALL_COST * block.n_rows / (block.X.n_values + 1), 30), 200)
    return block.X.pick(np.arange(0, block.n_rows, block.n_rows // int(wanted) + 1))


def typical_squared_norm(block: Block) -> float:
    return _median_square(_some_rows(block))


def _median_square(X: Matrix) -> float:
    norms = scan.squared_norms(X)
    return float(np.partition(norms, len(norms) // 2)[len(norms) // 2])


def _rho(problem: Problem, block: Block, null_objective: float) -> float:
    """Where the rows share a mean, w can stand in for the intercept, and b settles only if rho is about its square.

    And b oscillates if rho is far below the inverse of the curvature in b. That is about the null objective, but far
    more for the hinge with a rare class, where many common rows lie on the margin.
    """
    sample = block._replace(X=_some_rows(block))
    mean, square = sample.weighted_sum(np.full(sample.n_rows, 1 / sample.n_rows))[:-1], _median_square(sample.X)
    totals = problem.data.class_weights
    evenness = (2 * totals.min() / totals.sum()) ** 2 if problem.loss == HINGE else 1
    return max(RHO * square, float(mean @ mean) / 2, 10 * evenness / null_objective)


def support_share(problem: Problem) -> float:
    """The share of rows that still miss the margin late in one sweep over a sample."""
    whole = problem.data.whole
    assert whole is not None
    sample = whole.take(np.arange(0, whole.n_rows, whole.n_rows // TRIAL_ROWS + 1))
    order, duals = np.arange(sample.n_rows), np.zeros(sample.n_rows)
    ascent = dual.Ascent(sample.labels, sample.weights, duals, HINGE.code, problem.C)
    ascent.constant = RHO * typical_squared_norm(sample) * problem.intercept
    pointwise.shuffle(order, problem.seed)
    dual.sweep(sample.X, ascent, order.copy(), np.empty(len(order), np.float32), problem.zeros())
    return np.count_nonzero(duals[order[len(order) // 2 :]]) / (len(order) - len(order) // 2)


class Sweeper:
    """The duals, the weights that they give, and the rows that are still worth visiting."""

    on_gram = False  # whether the rows are those of X X^T, and w holds the scores

    def __init__(
        self, problem: Problem, state: np.ndarray, duals: np.ndarray, imbalance: Any, null_objective: float
    ) -> None:
        data = problem.data
        assert data.whole is not None
        self._state = state  # w, whose intercept is b + rho * t, and then b
        self.problem, self.w, self.duals = problem, self._state[:-1], duals
        self.whole = self._rows(data.whole)
        self._places = np.zeros(data.n_rows * self.whole.X.strided, np.intp)  # of the rows, in copies
        self._X = self.whole.X  # or a copy that holds only the active rows
        self._ascent = dual.Ascent(self.whole.labels, self.whole.weights, duals.ravel(), problem.loss.code, problem.C)
        self._length = self.whole.X.n_values / data.n_rows + ROW_WORK
        self.visit_cost = self._length / (1 + self.on_gram)
        self._ascent.on_gram = self.on_gram
        self._ascent.scattered = state.size > CACHED_VALUES // 2 or data.n_values > 16 * CACHED_VALUES
        self._run = max(min(int(RUN_VALUES / self._length), 8), 1) if data.n_rows > CACHED_VALUES else 1
        if problem.intercept:
            self._ascent.constant = _rho(problem, data.whole, null_objective)
        self._state[-1] -= self._ascent.constant * imbalance
        self.order = np.arange(data.n_rows)
        self._seeds = count(problem.seed << 20)
        self.lanes = Lanes(data.team)
        self._budget = 0  # visits in one call, when rows are few; it grows, so that a small max_iter means few sweeps
        self._restless = self.order[:0]

    def _rows(self, whole: Block) -> Block:
        return whole.packed() if whole.X.strided else whole

    def weights(self) -> np.ndarray:
        """A copy of v and the intercept, for a proof."""
        return self.w.copy()

    def penalty(self) -> float:
        return self.problem.penalty(self.w)

    @property
    def gap(self) -> float:
        """A guess, for the end of the last sweep."""
        return self._ascent.left

    def sweep(self, enough: float, to_come: float) -> tuple[float, int]:
        """Visit each active row. Returns the sum of their gaps as they were met, and the number of visits.

        `to_come` is about how many more sweeps would be needed.
        """
        w, visits = self.w, len(self.order)
        if self._X.strided and self._X.pick(self.order).n_values <= copy_limit(self._X):
            self._X = _copy_of(self._X, np.sort(self.order), self._places)
        self._consider_momentum(to_come)
        if w.ndim == 1 and visits * (self._length + STEP_WORK) < CALL_COST:
            self._budget = budget = min(max(3 * self._budget, visits), int(2 * CALL_COST / (self._length + STEP_WORK)))
            recall = self._X is self.whole.X and self.whole.n_rows * (self._length + STEP_WORK) < 2 * CALL_COST
            X, ascent, seed = self._X, self._prepared(1), next(self._seeds)
            self.order, gaps, visits = dual.sweep_few(X, ascent, self.order, self._state, budget, enough, recall, seed)
            self._restless = self.order[:0]
            return gaps, visits
        if self._ascent.momentum is not None:
            self._ascent.momentum.coast(self.order)
        w[-1], self._state[-1] = 2 * w[-1] - self._state[-1], np.copy(w[-1])
        if len(self._restless):
            visits += len(self._restless)
            self._visit(self._restless, 1, 1)
        work = len(self.order) * self._length * self.problem.width
        order, met, gaps, unrest, intercepts = self._visit(self.order, self._run, self.lanes.worthwhile(work, w))
        if self.problem.intercept and len(self.order) and self._ascent.momentum is None:
            self._state[-2:] += intercepts / len(self.order) - w[-1]
        if self.problem.loss != LOGISTIC:
            self.order = order
        self._ascent.settle(len(order), gaps, unrest)
        self._restless = dual.restless(self._ascent, order, met)
        return gaps, visits

    def _consider_momentum(self, to_come: float) -> None:
        """It takes a few sweeps to start, and each of its moves reads all the weights."""
        cost = len(self._state) / (max(len(self.order), 1) * (self._length + STEP_WORK))  # in sweeps
        if cost > 2 or self._ascent.astray:
            self._ascent.momentum = None
        elif self._ascent.momentum is None and to_come > 6 + 40 * cost:
            self._ascent.momentum = Momentum(self.duals.reshape(len(self.duals), -1), self._state.ravel())

    def _prepared(self, lanes: int) -> dual.Ascent:
        self._ascent.boost, self._ascent.caution = lanes, self.lanes.caution(lanes)
        return self._ascent

    def _visit(self, order: np.ndarray, run: int, lanes: int) -> tuple[np.ndarray, np.ndarray, float, float, Any]:
        """(the rows that stay active, their gaps, and the sums of those, of squared steps and of the intercepts)"""
        w, ascent = self.w, self._prepared(lanes)
        X, seed, sweep = self._X, next(self._seeds), dual.sweep if w.ndim == 1 else dual.sweep_classes
        values, met = len(order) * self._length, np.empty(len(order), np.float32)
        kernel: Callable[..., Any] = partial(sweep, X, ascent)
        parts = self.lanes.pieces(values * self.problem.width, w, lanes)
        if X.strided:
            order, run = np.sort(order), 64 // X.values.itemsize
            kernel = partial(_sweep_copy, sweep, X, self._places, ascent, seed)
            parts = max(parts, lanes * math.ceil(values / lanes / COPIED_VALUES))
        pointwise.shuffle(order, seed, run)
        cuts = [len(order) * part // parts for part in range(parts + 1)]
        pieces = [(order[start:stop], met[start:stop]) for start, stop in pairwise(cuts)]
        results = self.lanes.run(kernel, pieces, w, lanes)
        actives, gap_sums, unrests, intercepts = zip(*results, strict=True)
        if sum(actives) < len(order):
            order, met = (
                np.concatenate([piece[k][:n] for piece, n in zip(pieces, actives, strict=True)]) for k in (0, 1)
            )
        return order, met, sum(gap_sums), sum(unrests), sum(intercepts)

    def reconsider(self, margins: np.ndarray) -> None:
        """Make active every row that is not safely at a bound."""
        clearance, duals = self._ascent.clearance, self.duals
        settled = (duals == 0) & (margins > 1 + clearance)
        settled |= (duals == self.problem.loss.dual_limit) & (margins < 1 - clearance)
        if self._ascent.momentum is not None:
            settled &= ~self._ascent.momentum.has_moved()
        self.order, self._X = np.flatnonzero(~settled), self.whole.X
        self._restless = self._restless[~settled[self._restless]]  # copies and momentum know only the active rows


def _copy_of(X: Matrix, picks: np.ndarray, places: np.ndarray) -> Matrix:
    """These dense rows next to each other in memory, under their old numbers. Copies of others may share `places`."""
    places[picks] = np.arange(len(picks))
    return rows.dense(densified(X.pick(picks), X.values.dtype)).pick(places)


def _sweep_copy(
    sweep: Callable[..., Any], X: Matrix, places: np.ndarray, ascent: dual.Ascent, seed: int, *piece: np.ndarray
) -> Any:
    """For rows whose values lie apart. The order comes in runs that share cache lines, and is mixed afterwards."""
    copy = _copy_of(X, piece[0], places)
    pointwise.shuffle(piece[0], seed)
    return sweep(copy, ascent, *piece)
