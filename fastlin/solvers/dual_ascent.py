"""Dual coordinate ascent with shrinking, for wide or sparse data.

It maximises C * sum(weight * dual_value(a)) - |v|^2 / 2, with v = C * sum(weight * a * y * x), a row at a time.
An intercept adds the constraint t = C * sum(weight * a * y) = 0. Its multiplier b is the intercept: sweeps use
b + rho * t, and then b += rho * t.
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
from fastlin.solvers.dual_bounds import mean_dual, prove, row_dual_values, starting_point
from fastlin.solvers.hessian import CALL_COST
from fastlin.solvers.lanes import CACHED_VALUES, Lanes
from fastlin.solvers.losses import HINGE, LOGISTIC
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.problem import Problem

RUN_VALUES = 200  # short rows are shuffled in runs of about this many values, which memory delivers together
STEP_WORK = 20  # what a step costs besides its row, in values read
COPIED_VALUES = 2**20  # at a time, of a matrix in Fortran order
RELIEF = 10  # the stretch that clears the worst margin, over the mean miss
TRIAL_ROWS = 3000
RHO = 0.03  # of the median squared row norm; at 1 the intercept slows every step


def _some_rows(block: Block) -> Matrix:
    return block.X.pick(np.arange(0, block.n_rows, block.n_rows // 500 + 1))


def typical_squared_norm(block: Block) -> float:
    norms = scan.squared_norms(_some_rows(block))
    return float(np.partition(norms, len(norms) // 2)[len(norms) // 2])


def _rho(block: Block) -> float:
    """Where the rows share a mean, w can stand in for the intercept, and b settles only if rho is about its square."""
    sample = block._replace(X=_some_rows(block))
    mean = sample.weighted_sum(np.full(sample.n_rows, 1 / sample.n_rows))[:-1]
    return max(RHO * typical_squared_norm(block), float(mean @ mean) / 2)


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

    def __init__(
        self, problem: Problem, state: np.ndarray, duals: np.ndarray, imbalance: Any, null_objective: float
    ) -> None:
        data = problem.data
        assert data.whole is not None
        self._state = state  # w, whose intercept is b + rho * t, and then b
        self.problem, self.w, self.duals = problem, self._state[:-1], duals
        self.whole = data.whole.packed() if data.whole.X.strided else data.whole
        self._X = self.whole.X  # or a copy that holds only the active rows
        self._ascent = dual.Ascent(self.whole.labels, self.whole.weights, duals.ravel(), problem.loss.code, problem.C)
        self._length = data.work / data.n_rows
        self._ascent.scattered = state.size > CACHED_VALUES // 2 or data.n_values > 16 * CACHED_VALUES
        self._run = max(min(int(RUN_VALUES / self._length), 8), 1) if data.n_rows > CACHED_VALUES else 1
        if problem.intercept:
            # The null objective is about the curvature in b. With rho far below its inverse, b oscillates.
            self._ascent.constant = max(_rho(self.whole), 20 / null_objective)
        self._state[-1] -= self._ascent.constant * imbalance
        self.order = np.arange(data.n_rows)
        self._seeds = count(problem.seed << 20)
        self.lanes = Lanes(data.team)
        self._budget = 0  # visits in one call, when rows are few; it grows, so that a small max_iter means few sweeps
        self._restless = self.order[:0]

    def sweep(self, enough: float, to_come: float) -> tuple[float, int]:
        """Visit each active row. Returns the sum of their gaps as they were met, and the number of visits.

        `to_come` is about how many more sweeps would be needed.
        Nearly equal rows undo each other's steps, and soon hold most of the gap. They first get visits of their own.
        """
        w, visits = self.w, len(self.order)
        if self._X.strided and self._X.pick(self.order).n_values <= copy_limit(self._X):
            self._X = _copy_of(self._X, np.sort(self.order))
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
            repeats = np.tile(self._restless, min(int(0.25 * len(self.order)) // len(self._restless), 8))
            visits += len(repeats)
            self._visit(repeats, 1, 1)
        work = len(self.order) * self._length * self.problem.width
        order, met, gaps, unrest = self._visit(self.order, self._run, self.lanes.worthwhile(work, w))
        if self.problem.loss != LOGISTIC:
            self.order = order
            self._ascent.settle(len(order), unrest)
        restless = met > 4 * gaps / max(len(order), 1)
        self._restless = order[restless] if met[restless].sum() > 0.5 * gaps else order[:0]
        return gaps, visits

    def _consider_momentum(self, to_come: float) -> None:
        """It takes a few sweeps to start, and each of its moves reads all the weights."""
        cost = len(self._state) / (max(len(self.order), 1) * (self._length + STEP_WORK))  # in sweeps
        if cost > 2:
            self._ascent.momentum = None
        elif self._ascent.momentum is None and to_come > 6 + 40 * cost:
            self._ascent.momentum = Momentum(self.duals.reshape(len(self.duals), -1), self._state.ravel())

    def _prepared(self, lanes: int) -> dual.Ascent:
        self._ascent.boost, self._ascent.caution = lanes, self.lanes.caution(lanes)
        return self._ascent

    def _visit(self, order: np.ndarray, run: int, lanes: int) -> tuple[np.ndarray, np.ndarray, float, float]:
        """(the rows that stay active, their gaps, the sum of those, the sum of squared steps)"""
        w, ascent = self.w, self._prepared(lanes)
        X, seed, sweep = self._X, next(self._seeds), dual.sweep if w.ndim == 1 else dual.sweep_classes
        values, met = len(order) * self._length, np.empty(len(order), np.float32)
        kernel: Callable[..., Any] = partial(sweep, X, ascent)
        parts = self.lanes.pieces(values * self.problem.width, w, lanes)
        if X.strided:
            order, run, kernel = np.sort(order), 64 // X.values.itemsize, partial(_sweep_copy, sweep, X, ascent, seed)
            parts = max(parts, lanes * math.ceil(values / lanes / COPIED_VALUES))
        pointwise.shuffle(order, seed, run)
        cuts = [len(order) * part // parts for part in range(parts + 1)]
        pieces = [(order[start:stop], met[start:stop]) for start, stop in pairwise(cuts)]
        results = self.lanes.run(kernel, pieces, w, lanes)
        actives, gap_sums, unrests = zip(*results, strict=True)
        if sum(actives) < len(order):
            order, met = (
                np.concatenate([piece[k][:n] for piece, n in zip(pieces, actives, strict=True)]) for k in (0, 1)
            )
        return order, met, sum(gap_sums), sum(unrests)

    def reconsider(self, margins: np.ndarray) -> None:
        """Make active every row that is not safely at a bound."""
        clearance, duals = self._ascent.clearance, self.duals
        settled = (duals == 0) & (margins > 1 + clearance)
        settled |= (duals == self.problem.loss.dual_limit) & (margins < 1 - clearance)
        if self._ascent.momentum is not None:
            settled &= ~self._ascent.momentum.has_moved()
        self.order, self._X = np.flatnonzero(~settled), self.whole.X


def _copy_of(X: Matrix, picks: np.ndarray) -> Matrix:
    """These dense rows next to each other in memory, under their old numbers."""
    places = np.zeros(X.n_rows, np.intp)
    places[picks] = np.arange(len(picks))
    return rows.dense(densified(X.pick(picks), X.values.dtype)).pick(places)


def _sweep_copy(
    sweep: Callable[..., Any], X: Matrix, ascent: dual.Ascent, seed: int, order: np.ndarray, *rest: np.ndarray
) -> Any:
    """For rows whose values lie apart. `order` comes in runs that share cache lines, and is mixed after the copy."""
    copy = _copy_of(X, order)
    pointwise.shuffle(order, seed)
    return sweep(copy, ascent, order, *rest)


def ascend(problem: Problem, monitor: Monitor, warm: np.ndarray | None, patience: float) -> None:
    """Run until the monitor is satisfied, or the rate of progress says that `patience` more passes will not do."""
    data = problem.data
    sweeper = Sweeper(problem, *starting_point(problem, monitor.weights, warm), monitor.null_objective)
    spent = 0.0  # passes so far
    trail: list[tuple[float, float]] = []  # (passes, gap met) after each sweep
    objective, lag, proof_due = monitor.objective, 1.0, math.inf
    allowed = monitor.allowed_gap(objective, objective) / 4
    for sweeps in count(1):
        relief = _relief(problem, objective, len(sweeper.order))
        met, visits = sweeper.sweep(allowed / lag / relief, _sweeps_to_come(trail, allowed))
        spent += (visits * data.work / data.n_rows + CALL_COST / 10) / (data.work + CALL_COST / 10)
        if not math.isfinite(met):
            raise OverflowError
        met = max(met, 0.0)  # rounding
        if trail and met > 1.5 * trail[-1][1] and problem.loss == LOGISTIC:
            sweeper.lanes.safe = True
        # The gaps were met during the sweep; by its end they have fallen further.
        single = visits < 2 * len(sweeper.order)
        estimate = met * (min(met / trail[-1][1], 1) ** 0.5 if single and trail and trail[-1][1] else 1)
        estimate *= relief
        trail.append((spent, met))
        if sweeps in (1, 2, 4) or sweeps % 16 == 0:
            objective = min(sweeper_objective(sweeper) + estimate, monitor.objective)
        allowed = monitor.allowed_gap(max(objective, 0), estimate)
        hopeless = _remaining(trail, allowed) > patience and (spent > patience / 10 or _is_stuck(trail))
        if estimate * lag <= allowed or monitor.is_last or hopeless or spent > proof_due:
            gap, margins = prove(problem, monitor, sweeper.w, sweeper.duals)
            objective, spent = monitor.objective, spent + 1
            before = len(sweeper.order)
            if margins is not None:
                sweeper.reconsider(margins)
            lag = min(max(gap / max(estimate, 1e-300), 0.3), 3.0) if len(sweeper.order) <= 1.02 * before else 1.0
            estimate, proof_due = gap, 1.5 * spent + 5
        elif sweeps == 1 and problem.loss != LOGISTIC:
            proof_due = 30.0
        if monitor.end_iteration(objective, estimate) or hopeless:
            return


def sweeper_objective(sweeper: Sweeper) -> float:
    """The dual objective, from a few thousand rows."""
    problem, whole = sweeper.problem, sweeper.whole
    every = whole.n_rows * problem.width // 20000 + 1
    values = row_dual_values(problem, sweeper.duals[::every])
    total = values.sum() if whole.weights is None else values @ whole.weights[::every]
    return problem.C * total * whole.n_rows / len(values) - problem.penalty(sweeper.w)


def _relief(problem: Problem, objective: float, n_active: int) -> float:
    """The share of the hinge's gap that stretching w leaves: a missed margin then costs its dual, in place of C."""
    if problem.loss != HINGE:
        return 1.0
    return min(max(RELIEF * mean_dual(problem, objective) * problem.data.n_rows / max(n_active, 1), 0.01), 1.0)


def _sweeps_to_come(trail: list[tuple[float, float]], allowed: float) -> float:
    """At the rate of the last one."""
    if len(trail) < 3 or trail[-1][1] <= allowed:
        return 0.0
    before, now = trail[-2][1], trail[-1][1]
    return math.log(now / allowed) / math.log(before / now) if 0 < allowed < now < before else math.inf


def _is_stuck(trail: list[tuple[float, float]]) -> bool:
    """Whether the gap has hardly moved since the first sweep, as when one column dwarfs the rest."""
    return len(trail) >= 8 and min(gap for _, gap in trail[1:]) > 0.5 * trail[0][1]


def _remaining(trail: list[tuple[float, float]], allowed: float) -> float:
    """The passes still needed, at the rate of the last half of the run."""
    if len(trail) < 6:
        return 0.0
    (spent_then, _), (spent, _) = trail[len(trail) // 2], trail[-1]
    then = max(gap for _, gap in trail[len(trail) // 2 - 1 : len(trail) // 2 + 1])
    now = min(gap for _, gap in trail[-3:])
    if now <= allowed:
        return spent / 10  # the proof keeps failing, or it would have ended
    if not 0 < allowed < now < then:
        return math.inf
    return (spent - spent_then) * math.log(now / allowed) / math.log(then / now)
