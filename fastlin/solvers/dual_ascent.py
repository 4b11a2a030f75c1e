"""Dual coordinate ascent with shrinking, for wide or sparse data.

It maximises C * sum(weight * dual_value(a)) - |v|^2 / 2, with v = C * sum(weight * a * y * x), a row at a time.
An intercept adds the constraint t = C * sum(weight * a * y) = 0. Its multiplier b is the intercept: sweeps use
b + rho * t, and then b += rho * t.

Threads sweep their own rows with their own copies of v, which are averaged after each round.
"""

from __future__ import annotations

import math
from itertools import count
from typing import Any

import numpy as np

from fastlin._kernels import dual, pointwise, scan
from fastlin.data.dataset import BLOCK_WORK
from fastlin.solvers.dual_bounds import prove, row_dual_values, starting_point
from fastlin.solvers.hessian import CALL_COST
from fastlin.solvers.losses import LOGISTIC
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.problem import Problem

MAX_LANES = 4  # beyond this, what each thread misses of the others' moves costs more sweeps than it saves
CACHED_VALUES = 2**17  # doubles that stay close to a core
RUN_VALUES = 200  # short rows are shuffled in runs of about this many values, which memory delivers together

import os
CAUTION = float(os.environ.get("CAUTION", 1.2)); ROUNDV = float(os.environ.get("ROUNDV", 4)); CLEAR = float(os.environ.get("CLEAR", 3)); RHO = float(os.environ.get("RHO", 0.03))


class Sweeper:
    """The duals, the weights that they give, and the rows that are still worth visiting."""

    def __init__(self, problem: Problem, w: np.ndarray, duals: np.ndarray, imbalance: Any) -> None:
        data = problem.data
        assert data.whole is not None
        self.problem, self.whole, self.w, self.duals = problem, data.whole, w, duals
        self._ascent = dual.Ascent(self.whole.labels, self.whole.weights, duals.ravel(), problem.loss.code, problem.C)
        self._length = data.work / data.n_rows
        self._ascent.scattered = data.sparse and w.size > CACHED_VALUES and self._length < 100
        self._run = max(min(int(RUN_VALUES / self._length), 8), 1) if data.n_rows > CACHED_VALUES else 1
        if problem.intercept:
            norms = scan.squared_norms(self.whole.X.pick(np.arange(0, data.n_rows, data.n_rows // 500 + 1)))
            self._ascent.constant = max(RHO * float(norms.mean()), 30 / (problem.C * data.class_weights.sum()))
        self._multiplier = w[-1] - self._ascent.constant * imbalance  # so that w[-1] is always b + rho * t
        self.order = np.arange(data.n_rows)
        self._seeds = count(problem.seed << 20)
        self._copies: list[np.ndarray] = []
        self._safe = False

    def _lanes(self, work: float) -> int:
        worthwhile = work * self.problem.width / (CALL_COST + 2 * self.w.size)
        return max(min(self.problem.data.team.size, MAX_LANES, int(worthwhile / 2)), 1)

    def distrust_threads(self) -> None:
        """From now on, take steps that are safe however alike the threads' rows are."""
        self._safe = True

    def sweep(self) -> float:
        """Visit each active row once. Returns the sum of their gaps as they were met."""
        w, ascent, order = self.w, self._ascent, self.order
        w[-1], self._multiplier = 2 * w[-1] - self._multiplier, np.copy(w[-1])
        pointwise.shuffle(order, next(self._seeds), self._run)
        work = len(order) * self._length
        lanes = self._lanes(work)
        rounds = 1 + int(work * self.problem.width / (lanes * BLOCK_WORK / 4))
        if lanes > 1:
            rounds = max(rounds, int(min(work * self.problem.width / (ROUNDV * (CALL_COST + 2 * w.size)), 8)))
        ascent.boost, ascent.caution = lanes, lanes if self._safe else CAUTION ** (lanes - 1)
        self._copies += [np.empty_like(w) for _ in range(lanes - 1 - len(self._copies))]
        copies, kernel = [w, *self._copies[: lanes - 1]], dual.sweep if w.ndim == 1 else dual.sweep_classes
        pieces = np.array_split(order, rounds * lanes) if rounds * lanes > 1 else [order]
        kept, gaps, unrest = [], 0.0, 0.0
        for first in range(0, len(pieces), lanes):
            jobs = list(zip(pieces[first : first + lanes], copies, strict=True))
            for copy in copies[1:] if first == 0 else ():
                np.copyto(copy, w)
            results = self.problem.data.team.map(lambda job: kernel(self.whole.X, ascent, *job), jobs)
            if lanes > 1:
                self._average(copies)
            for (piece, _), (active, gap, squares) in zip(jobs, results, strict=True):
                kept.append(piece[:active])
                gaps, unrest = gaps + gap, unrest + squares
        if self.problem.loss != LOGISTIC:
            self.order = np.concatenate(kept) if len(kept) > 1 else kept[0]
            ascent.clearance = CLEAR * math.sqrt(unrest / max(len(self.order), 1))
        return gaps

    def _average(self, copies: list[np.ndarray]) -> None:
        flat, size = [copy.ravel() for copy in copies], copies[0].size
        parts = len(copies) if size > CACHED_VALUES else 1
        spans = [slice(size * part // parts, size * (part + 1) // parts) for part in range(parts)]
        self.problem.data.team.map(lambda span: dual.average([copy[span] for copy in flat]), spans)

    def reconsider(self, margins: np.ndarray) -> None:
        """Make active every row that is not safely at a bound."""
        clearance, duals = self._ascent.clearance, self.duals
        settled = (duals == 0) & (margins > 1 + clearance)
        settled |= (duals == self.problem.loss.dual_limit) & (margins < 1 - clearance)
        self.order = np.flatnonzero(~settled)


def ascend(problem: Problem, monitor: Monitor, warm: np.ndarray | None, patience: float) -> None:
    """Run until the monitor is satisfied, or the rate of progress says that `patience` more passes will not do."""
    data = problem.data
    sweeper = Sweeper(problem, *starting_point(problem, monitor.weights, warm))
    spent, trail = 0.0, []  # passes so far, and (passes, estimated gap) after each sweep
    objective, lag, proof_due = monitor.objective, 1.0, math.inf
    for sweeps in count(1):
        spent += (len(sweeper.order) * data.work / data.n_rows + CALL_COST / 10) / (data.work + CALL_COST / 10)
        met = sweeper.sweep()
        if not math.isfinite(met):
            raise OverflowError
        if trail and met > 1.5 * trail[-1][1] and problem.loss == LOGISTIC:
            sweeper.distrust_threads()
        # The gaps were met during the sweep; by its end they have fallen further.
        estimate = met * (min(met / trail[-1][1], 1) ** 0.5 if trail and met else 1)
        trail.append((spent, met))
        if sweeps in (1, 2, 4) or sweeps % 16 == 0:
            objective = min(sweeper_objective(sweeper) + estimate, monitor.objective)
        allowed = monitor.allowed_gap(max(objective, 0), estimate)
        hopeless = _remaining(trail, allowed) > patience and spent > patience / 10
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
        if os.environ.get("DBG"): print(sweeps, round(spent,1), len(sweeper.order), met, estimate, allowed)
        if monitor.end_iteration(objective, estimate) or hopeless:
            return


def sweeper_objective(sweeper: Sweeper) -> float:
    """The dual objective, from a few thousand rows."""
    problem, whole = sweeper.problem, sweeper.whole
    every = whole.n_rows * problem.width // 20000 + 1
    values = row_dual_values(problem, sweeper.duals[::every])
    total = values.sum() if whole.weights is None else values @ whole.weights[::every]
    return problem.C * total * whole.n_rows / len(values) - problem.penalty(sweeper.w)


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
