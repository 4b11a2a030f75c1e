"""Dual coordinate ascent with shrinking, for wide or sparse data: when to prove, and when to give up.

It maximises C * sum(weight * dual_value(a)) - |v|^2 / 2, with v = C * sum(weight * a * y * x), a row at a time.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import count

import numpy as np

from fastlin.solvers.dual_bounds import mean_dual, prove, row_dual_values, starting_point
from fastlin.solvers.gram_sweeper import GramSweeper
from fastlin.solvers.hessian import CALL_COST
from fastlin.solvers.lanes import STABLE
from fastlin.solvers.losses import HINGE, LOGISTIC
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.problem import Problem
from fastlin.solvers.sweeper import Sweeper

TRIED, STUCK = 0.3, 0.05  # the share of their patience that sweeps spend in any case; if they get nowhere
TREND = 6  # sweeps, before their rate of progress means anything
MOST_SWEEPS = 4000  # however cheap, so that the next solver has most of max_iter
RELIEF = 10  # the stretch that clears the worst margin, over the mean miss


def ascend(problem: Problem, monitor: Monitor, warm: np.ndarray | None, patience: Callable[[], float]) -> None:
    """Run until the monitor is satisfied, or the rate of progress says that `patience()` more passes will not do."""
    data = problem.data
    kind = Sweeper if problem.row_gram is None else GramSweeper
    sweeper = kind(problem, *starting_point(problem, monitor.weights, warm), monitor.null_objective)
    spent = 0.0  # passes so far
    trail: list[tuple[float, float]] = []  # (passes, gap met) after each sweep
    objective, lag, proof_due, limit = monitor.objective, 1.0, math.inf, math.inf
    allowed = monitor.allowed_gap(objective, objective) / 4
    for sweeps in count(1):
        relief = _relief(problem, objective, len(sweeper.order))
        met, visits = sweeper.sweep(allowed / lag / relief, _sweeps_to_come(trail, allowed))
        spent += (visits * sweeper.visit_cost + CALL_COST / 10) / (data.work + CALL_COST / 10)
        if not math.isfinite(met):
            raise OverflowError
        met = max(met, 0.0)  # rounding
        if trail and met > (1.5 if problem.loss == LOGISTIC else 0.9) * trail[-1][1]:
            sweeper.lanes.overshoot = 1 if problem.loss == LOGISTIC else STABLE
        estimate = sweeper.gap * relief
        trail.append((spent, met))
        if sweeps in (1, 2, 4) or sweeps % 16 == 0:
            objective = min(_rough_objective(sweeper, estimate, monitor.null_objective), monitor.objective)
        allowed = monitor.allowed_gap(max(objective, 0), estimate)
        if sweeps == TREND:
            limit = patience()
        tried = spent > limit * (STUCK if _is_stuck(trail) else TRIED)
        hopeless = (tried and _remaining(trail, allowed) > limit) or (sweeps >= MOST_SWEEPS and limit < math.inf)
        if estimate * lag <= allowed or monitor.is_last or hopeless or spent > proof_due:
            gap, margins = prove(problem, monitor, sweeper.weights(), sweeper.duals)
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


def _rough_objective(sweeper: Sweeper, gap: float, null: float) -> float:
    """From a few thousand rows' duals. They can hide a small gain on w = 0, but the optimum gains its penalty."""
    problem, whole, penalty = sweeper.problem, sweeper.whole, sweeper.penalty()
    every = whole.n_rows * problem.width // 20000 + 1
    values = row_dual_values(problem, sweeper.duals[::every])
    total = values.sum() if whole.weights is None else values @ whole.weights[::every]
    return min(problem.C * total * whole.n_rows / len(values) - penalty + gap, null - min(penalty, null / 2))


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
    (spent_then, _), (spent, _) = trail[len(trail) // 2], trail[-1]
    then = max(gap for _, gap in trail[len(trail) // 2 - 1 : len(trail) // 2 + 1])
    now = min(gap for _, gap in trail[-3:])
    if now <= allowed:
        return spent / 10  # the proof keeps failing, or it would have ended
    if not 0 < allowed < now < then:
        return math.inf
    return (spent - spent_then) * math.log(now / allowed) / math.log(then / now)
