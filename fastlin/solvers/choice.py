"""Which solver runs, by the problem's shape, and who takes over when it stalls."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastlin.data.gram import row_gram
from fastlin.solvers.barrier import follow_hinge_path
from fastlin.solvers.binary import BinaryObjective, factored_cost, sample_size
from fastlin.solvers.dual_ascent import ascend
from fastlin.solvers.hessian import CALL_COST
from fastlin.solvers.hinge import solve_hinge
from fastlin.solvers.interior_point import follow_path, step_cost
from fastlin.solvers.losses import HINGE, LOGISTIC, SQUARED_HINGE
from fastlin.solvers.monitor import ROUNDING, Monitor
from fastlin.solvers.multinomial import MultinomialObjective
from fastlin.solvers.newton import minimise
from fastlin.solvers.no_weights import try_no_weights
from fastlin.solvers.problem import Problem
from fastlin.solvers.proximal import solve_sparse, solving_cost, try_sparse
from fastlin.solvers.small_newton import is_small, small_step_cost, solve_small
from fastlin.solvers.sweeper import STEP_WORK, support_share, typical_squared_norm

TINY = 1e5  # a step's cost, up to which Newton's method ends before sweeps have been chosen and set up
NARROW = 25  # passes that a factored Hessian may cost
NARROW_SPARSE = 8  # the same for a smooth loss on sparse rows, where iterative solves are quick
TRIAL_WORK = 2**23  # values in a pass; beyond it, Newton's start from a sample beats sweeps on separable rows too
GRAM_ROWS = 4096  # the most for X X^T, which then takes 64 MB
CLASS_DUALS = 2**24  # rows times classes that dual ascent may hold, or else as many as X and the model have values


class Limits(NamedTuple):
    """Up to where sweeps win, by timings of both families on several hundred generated and real problems."""

    bits: float  # of labels for each weight: so few can be told without error, and C then matters little
    stiffness: float  # at one bit, if a Hessian and Python cost nothing


LIMITS = {LOGISTIC: Limits(1.5, 0.4), SQUARED_HINGE: Limits(3.5, 0.5), HINGE: Limits(2.5, 10)}
MULTINOMIAL_LIMITS = Limits(2.0, 0.1)

Solver = Callable[[Problem, Monitor, np.ndarray | None, bool], None]  # the flag: another solver can take over


def is_narrow(problem: Problem) -> bool:
    return factored_cost(problem, sample_size(problem)) <= NARROW


def _stiffness(problem: Problem) -> float:
    """C |x|^2. With more rows than columns, the dual is conditioned like it, and so many more sweeps are needed."""
    data = problem.data
    assert data.whole is not None
    return problem.C * data.class_weights.sum() / data.n_rows * typical_squared_norm(data.whole)


def _limits(problem: Problem) -> Limits:
    return LIMITS[problem.loss] if problem.width == 1 else MULTINOMIAL_LIMITS


def _bits(problem: Problem) -> float:
    """The labels' entropy for each weight. A rare class lowers it only if the model can move its boundary off 0."""
    data = problem.data
    totals = data.class_weights.tolist() if problem.intercept or data.sparse else [1.0] * data.n_classes
    total = sum(totals)
    entropy = sum(part / total * (math.log2(total) - math.log2(part)) for part in totals)
    return data.n_rows * entropy / (data.n_columns * (data.n_classes - 1))


def _has_few_bits(problem: Problem) -> bool:
    return _bits(problem) <= _limits(problem).bits


def _suits_sweeps(problem: Problem) -> bool:
    data = problem.data
    if data.n_rows * problem.width > max(CLASS_DUALS, data.work + data.n_columns * problem.width):
        return False
    if is_small(problem):
        return small_step_cost(problem) > TINY and _has_few_bits(problem)
    if _has_few_bits(problem):
        return True
    sweep = (data.work + STEP_WORK * data.n_rows) * max(problem.width / 4, 1)
    hessian = min(factored_cost(problem, sample_size(problem)), 100 if problem.loss == HINGE else NARROW)
    newton_step = (1 + hessian) * (1 + 3 * CALL_COST / sweep)
    if problem.loss == HINGE and data.sparse:
        newton_step *= 4  # a sample says little about which rows with rare columns are near the margin
    if _stiffness(problem) * math.sqrt(_bits(problem)) <= _limits(problem).stiffness * newton_step:
        return True
    if problem.width > 1 or not CALL_COST / 4 < sweep < TRIAL_WORK:
        return False
    return support_share(problem) < 0.4 * data.class_weights.min() / data.class_weights.sum()


def with_row_gram(problem: Problem, solver: str, warm: bool) -> Problem:
    """The problem with X X^T, if that takes at most half of X's memory and the sweeps of all classes will repay it."""
    data = problem.data
    if data.whole is None or data.sparse or problem.lasso or problem.has_offsets or solver == "newton":
        return problem
    X = data.whole.X
    if data.n_rows > min(GRAM_ROWS, data.n_columns * X.values.itemsize / 8) or data.work < CALL_COST / 2:
        return problem
    sweeps = min(3 + 6 * math.sqrt(_stiffness(problem)), 15 if problem.loss == LOGISTIC else 25) / (1 + warm)
    repeats = max(problem.width / 4, 1) if problem.loss == LOGISTIC else problem.width
    saved = sweeps * repeats * (1 + 2 * X.strided - data.n_rows / data.n_columns / 2)
    if not saved > 4 + data.n_rows / 100:  # what the products cost, in sweeps
        return problem
    products = row_gram(X, data.team)
    squares = products.diagonal()
    return problem._replace(row_gram=products) if np.median(squares) > 1e-20 and squares.max() < 1e30 else problem


def _newton_passes(problem: Problem) -> float:
    """About what the solver after the sweeps would cost. On separable rows at a large C, it needs many steps."""
    step = 3 + factored_cost(problem, sample_size(problem))
    if problem.loss == HINGE:
        return 100 + (min(80 * step, 5000) if _has_few_bits(problem) else min(20 * step, 1500))
    if not _has_few_bits(problem) or _stiffness(problem) <= 60:
        return 60
    return (10 if problem.loss == LOGISTIC else 80) * min(step, 50)


def _dual_cd(problem: Problem, monitor: Monitor, warm: np.ndarray | None, relieved: bool) -> None:
    ascend(problem, monitor, warm, lambda: _newton_passes(problem) if relieved else math.inf)


def _small_first(solver: Solver) -> Solver:
    """A small problem tries plain Newton steps first, unless it has already been through them."""

    def both(problem: Problem, monitor: Monitor, warm: np.ndarray | None, relieved: bool) -> None:
        if is_small(problem) and "interior_point" not in monitor.solvers:
            solve_small(problem, monitor, warm)
            warm = _gainful_weights(monitor)
        if not monitor.done:
            solver(problem, monitor, warm, relieved)

    return both


def _gainful_weights(monitor: Monitor) -> np.ndarray | None:
    return monitor.weights if monitor.objective < monitor.null_objective else None


def _newton(problem: Problem, monitor: Monitor, warm: np.ndarray | None, relieved: bool) -> None:
    limit = NARROW_SPARSE if problem.data.sparse and not problem.data.round_cost else NARROW
    factored = factored_cost(problem, sample_size(problem)) <= limit
    objective = MultinomialObjective(problem) if problem.width > 1 else BinaryObjective(problem, factored)
    minimise(objective, monitor, warm, 60 if relieved else math.inf)


def _lagrangian(problem: Problem, monitor: Monitor, warm: np.ndarray | None, relieved: bool) -> None:
    solve_hinge(problem, monitor, warm, is_narrow(problem), relieved)


def _proximal(problem: Problem, monitor: Monitor, warm: np.ndarray | None, relieved: bool) -> None:
    cost = factored_cost(problem, sample_size(problem))
    cheap = cost + solving_cost(problem) <= (NARROW_SPARSE if problem.data.sparse else NARROW)
    factored = cheap or (problem.data.whole is None and cost < math.inf)
    if relieved:
        try_sparse(problem, monitor, warm, factored, 4 * step_cost(problem))
    else:
        solve_sparse(problem, monitor, warm, factored)


def _interior_point(problem: Problem, monitor: Monitor, warm: np.ndarray | None, relieved: bool) -> None:
    if problem.lasso:
        follow_path(problem, monitor)
    else:
        follow_hinge_path(problem, monitor)


SOLVERS: dict[str, Solver] = {
    "dual_cd": _dual_cd,
    "newton": _small_first(_newton),
    "augmented_lagrangian": _lagrangian,
    "proximal_newton": _small_first(_proximal),
    "interior_point": _interior_point,
}


def plan(problem: Problem, solver: str) -> list[str]:
    """The solvers to try, in order."""
    data = problem.data
    if problem.lasso:
        relief = problem.loss == SQUARED_HINGE and step_cost(problem) < math.inf
        return ["proximal_newton", "interior_point"] * relief + ["proximal_newton"]
    by_rows = data.whole is not None and not problem.has_offsets
    if solver == "dual_cd":
        if not by_rows:
            raise ValueError('solver="dual_cd" takes neither Dask collections nor an offset: use solver="auto"')
        return ["dual_cd"]
    names = ["newton"] * (problem.loss != HINGE) + ["augmented_lagrangian"] * (problem.loss != LOGISTIC)
    if problem.loss == HINGE:
        names += ["interior_point", "augmented_lagrangian"]
    return ["dual_cd", *names] if solver == "auto" and by_rows and _suits_sweeps(problem) else names


def solve(problem: Problem, monitor: Monitor, solver: str = "auto", warm: np.ndarray | None = None) -> None:
    """Leave the best weights and bounds in the monitor."""
    names = plan(problem, solver)
    if problem.loss == HINGE and problem.intercept and problem.data.whole is not None and is_narrow(problem):
        monitor.if_gainless = partial(try_no_weights, problem)
    try:
        with np.errstate(all="ignore"):  # a trial step may overflow; the line search rejects it
            while not monitor.done and names:
                name = names[0]
                if name not in monitor.solvers:
                    monitor.solvers.append(name)
                SOLVERS[name](problem, monitor, warm, len(names) > 1)
                if monitor.tol is not None or (len(names) > 1 and monitor.relative_gap > ROUNDING):
                    del names[0]  # without a tol the budget is spent, by the last solver that can do any good
                lost = name == "dual_cd" and monitor.relative_gap > 0.9  # such weights mislead about the duals' size
                warm = None if lost else _gainful_weights(monitor)
    except OverflowError:
        problem.data.check_finite()
        raise ValueError("X, C or the weights are so large that float64 overflows: give them smaller units") from None
    finally:
        monitor.if_gainless = None  # it holds the rows
