"""The hard margin on wide data, as the limit of the squared hinge at rising C.

Each soft solution is a guess at the support vectors. From it, conjugate gradients put the margins of the guessed rows
at 1; rows with negative duals leave and violated rows join. Where that settles, it is far quicker than a higher C.
"""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from fastlin._kernels import scan
from fastlin.data.block import Block
from fastlin.data.blocks import add
from fastlin.data.dataset import Dataset, local_dataset, spans
from fastlin.solvers.choice import solve
from fastlin.solvers.linear import conjugate_gradients
from fastlin.solvers.losses import SQUARED_HINGE
from fastlin.solvers.margin_bounds import MarginMonitor, balanced, class_lows
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.overlap import OverlapSearch
from fastlin.solvers.problem import Problem

STAGES = 14
GUESSES = 200  # after one stage
PATIENCE = 12  # guesses in a row that improve neither bound
DAMPING = 1e-6  # of a row's squared norm, since the guessed rows may be dependent


def solve_wide(problem: Problem, monitor: MarginMonitor, solver: str, relieved: bool) -> None:
    """Ends when the bounds meet or the stages run out. If `relieved` by another method, it gives up sooner."""
    problem = problem._replace(data=problem.data.derive(_unweighted), loss=SQUARED_HINGE)
    overlaps, support = OverlapSearch(problem, monitor.positive), Support(problem, monitor)
    overlaps.among_twins()
    soft, accuracy, warm = problem._replace(C=100 / (float(support.norms.mean()) or 1.0)), 1e-3, None
    for number in range(3 if relieved else STAGES):
        stage = Monitor(soft, accuracy, 30 if number == 0 else 300)
        solve(soft, stage, solver if number else "dual_cd", warm)
        monitor.note_solvers(*stage.solvers)
        duals = np.maximum(1 - support.offer_weights(stage.weights), 0)
        if stage.duals is not None:
            duals = stage.duals(int(support.numbers.max()) + 1)[support.numbers]
        support.offer_duals(duals)
        if monitor.end_iteration() or support.settle(duals * soft.C):
            return
        if monitor.objective < math.inf:  # the gap is of the first order in the slacks, which are duals / 2 C
            rise = min(max(4 * monitor.relative_gap / (monitor.tol or 1e-8), 3), 10)
            accuracy = max(accuracy / 10, 1e-12)
        else:
            rise = 10
            # On separable data the penalty comes to be all of the objective; on others, none of it.
            if soft.penalty(stage.weights) < 0.1 * stage.objective:
                overlaps.near(duals)
        soft, warm = soft._replace(C=rise * soft.C), stage.weights


def _unweighted(block: Block) -> Block:
    return block._replace(weights=None)


class Support:
    """Turns duals, one for each row, into bounds."""

    def __init__(self, problem: Problem, monitor: MarginMonitor) -> None:
        assert problem.data.whole is not None
        self.problem, self.monitor, self.whole = problem, monitor, problem.data.whole
        self.numbers, self.signs = self.whole.row_numbers(), self.whole.signs()
        self.norms = scan.squared_norms(self.whole.X)
        if not self.norms.sum() < 1e300:
            raise OverflowError
        self._ease = 1 / (self.norms + 0.01 * self.norms.mean() + 1e-300)

    def offer_weights(self, w: np.ndarray) -> np.ndarray:
        """Returns the margins."""
        margins = self.whole.margins(w)
        size = math.sqrt(self.norms.max() * (w[:-1] @ w[:-1]))
        self.monitor.offer_direction(w, class_lows(margins, self.whole.labels), size)
        return margins

    def offer_duals(self, duals: np.ndarray) -> None:
        picks = np.flatnonzero(duals > 0)
        rows = self.whole.take(picks)
        if len(np.unique(rows.labels)) > self.problem.intercept:
            shares = balanced(duals[picks], rows.labels, self.problem.intercept)
            self.monitor.offer_shares(self.numbers[picks], shares, rows.weighted_sum(shares * rows.signs())[:-1])

    def settle(self, duals: np.ndarray) -> bool:
        """Improve the guess while that helps. True ends the fit."""
        monitor, guess, idle, nearest = self.monitor, np.flatnonzero(duals > 0), 0, math.inf
        room, joined = len(duals), len(guess)
        for _ in range(GUESSES):
            if not 0 < len(guess) <= 1.5 * self.problem.data.n_columns or idle >= PATIENCE:
                break
            monitor.note_solvers("support_cg")
            start, duals, bound = np.maximum(duals[guess], 0), np.zeros(len(duals)), monitor.bound
            duals[guess], w = self._level(guess, start)
            margins = self.offer_weights(w)
            self.offer_duals(duals)
            if monitor.end_iteration():
                return True
            shortfall = 1 - margins.min()
            idle = 0 if shortfall < 0.9 * nearest or monitor.bound > bound * (1 + 1e-9) else idle + 1
            nearest, violated = min(nearest, shortfall), np.flatnonzero((duals == 0) & (margins < 1))
            if monitor.bound == bound and duals.min() < 0:  # too many joined: let the rest settle, then admit fewer
                room, violated = max(joined // 2, 8) if joined else room, violated[:0]
            violated = violated[margins[violated].argsort()[:room]]
            guess, joined = np.union1d(np.flatnonzero(duals > 0), violated), len(violated)
        return False

    def _level(self, guess: np.ndarray, duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(balanced duals of either sign that bring these rows' margins near 1, their weights)"""
        rows = local_dataset(self.whole.take(guess), 2, self.problem.data.team)
        signs, ease = self.signs[guess], self._ease[guess]
        lever = self.problem.intercept * signs * ease / ease.sum()  # its product with shortfalls is the intercept

        def shortfalls(w: np.ndarray) -> np.ndarray:
            return 1 - signs * _products(rows, w)

        def times(change: np.ndarray) -> np.ndarray:
            return signs * _products(rows, _combined(rows, change * signs)) + DAMPING * change / ease

        def without_intercept(residual: np.ndarray) -> np.ndarray:
            return residual - signs * (lever @ residual)

        duals = duals - lever * (signs @ duals)
        target = without_intercept(shortfalls(_combined(rows, duals * signs)))
        duals += conjugate_gradients(times, lambda r: ease * without_intercept(r), target, 0.01, 300)[0]
        w = _combined(rows, duals * signs)
        w[-1] = lever @ shortfalls(w)
        return duals, w


def _products(rows: Dataset, w: np.ndarray) -> np.ndarray:
    return np.concatenate(rows.blocks.collect(Block.products, w))


def _combined(rows: Dataset, scales: np.ndarray) -> np.ndarray:
    """scales @ X, with an intercept of 0"""
    assert rows.whole is not None
    whole, cuts = rows.whole, spans(rows.whole.X, rows.team.size)
    w = reduce(add, rows.team.map(lambda cut: whole.between(*cut).weighted_sum(scales[cut[0] : cut[1]]), cuts))
    w[-1] = 0
    return w
