"""Which solver runs, by the problem's shape, and who takes over when it stalls."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fastlin.solvers.binary import BinaryObjective, factored_cost, sample_size
from fastlin.solvers.dual_ascent import STEP_WORK, ascend, support_share, typical_squared_norm
from fastlin.solvers.hessian import CALL_COST, pass_cost
from fastlin.solvers.hinge import SHARED_WORK, solve_hinge
from fastlin.solvers.interior_point import follow_path, step_cost
from fastlin.solvers.losses import HINGE, LOGISTIC, SQUARED_HINGE
from fastlin.solvers.monitor import ROUNDING, Monitor
from fastlin.solvers.multinomial import MultinomialObjective
from fastlin.solvers.newton import minimise
from fastlin.solvers.no_weights import try_no_weights
from fastlin.solvers.preconditioners import SharedGram
from fastlin.solvers.problem import Problem
from fastlin.solvers.proximal import solve_sparse, solving_cost, try_sparse

NARROW = 25  # passes that a factored Hessian may cost
SHORT_COLUMNS = 8  # the same with L1 on sparse rows, whose columns are quick to sweep
STIFF = {LOGISTIC: 60, SQUARED_HINGE: 2}  # the most C |x|^2 at which sweeps beat Newton's method on many rows
SOFT = {LOGISTIC: 1.5, HINGE: 1.5, SQUARED_HINGE: 0.3}  # the same on narrow data
FEW_ROWS = {LOGISTIC: 1.2, SQUARED_HINGE: 2.5, HINGE: 2.5}  # for each column: about separable, so C matters little
SMALL_COSTS = {LOGISTIC: (5, 3), SQUARED_HINGE: (12, 5), HINGE: (3, 30)}  # see `_suits_sweeps`
CLASS_DUALS = 2**24  # rows times classes that dual ascent may hold, or else as many as X and the model have values

Solver = Callable[[Problem, Monitor, np.ndarray | None, bool], None]  # the flag: another solver can take over


def is_narrow(problem: Problem) -> bool:
    if problem.width > 1:
        return SharedGram.cost(problem) <= NARROW / 3 * pass_cost(problem)
    return factored_cost(problem, sample_size(problem)) <= NARROW


def _stiffness(problem: Problem) -> float:
    """C |x|^2. With more rows than columns, the dual is conditioned like it, and so many more sweeps are needed."""
    data = problem.data
    assert data.whole is not None
    return problem.C * data.class_weights.sum() / data.n_rows * typical_squared_norm(data.whole)


def _has_few_rows(problem: Problem) -> bool:
    return problem.data.n_rows <= FEW_ROWS[problem.loss] * problem.data.n_columns


def _suits_sweeps(problem: Problem) -> bool:
    data = problem.data
    if data.n_rows * problem.width > max(CLASS_DUALS, data.work + data.n_columns * problem.width):
        return False
    if _has_few_rows(problem):
        return True
    if not is_narrow(problem):
        return problem.loss == HINGE or _stiffness(problem) <= STIFF[problem.loss]
    # On narrow data, sweeps win while the Python around Newton's steps would cost more, or where most rows soon rest.
    sweep, (sweeps_per_stiffness, newton_calls) = data.work + STEP_WORK * data.n_rows, SMALL_COSTS[problem.loss]
    if problem.width > 1 or data.work > SHARED_WORK:
        return False
    stiffness = _stiffness(problem)
    if sweeps_per_stiffness * stiffness < newton_calls * CALL_COST / sweep - 8:
        return True
    if problem.loss == LOGISTIC:  # no row rests, so the few sweeps must beat a dear Hessian
        return stiffness <= SOFT[LOGISTIC] and factored_cost(problem, sample_size(problem)) > 8
    if sweep < CALL_COST / 4 or stiffness > 1000:
        return False
    smaller_class = data.class_weights.min() / data.class_weights.sum()
    return stiffness <= SOFT[problem.loss] or support_share(problem) < smaller_class / 2


def _newton_passes(problem: Problem) -> float:
    """About what the solver after the sweeps would cost. On separable rows at a large C, it needs many steps."""
    narrow, data = is_narrow(problem), problem.data
    if problem.loss == HINGE and not narrow:
        return 5000
    if not _has_few_rows(problem) or _stiffness(problem) <= STIFF[LOGISTIC]:
        return 150 if problem.loss == HINGE else 60
    if problem.loss == LOGISTIC:
        return 60 if narrow else 300
    return min(max(1000 * data.n_rows / data.n_columns, 100), 1000)


def _dual_cd(problem: Problem, monitor: Monitor, warm: np.ndarray | None, relieved: bool) -> None:
    ascend(problem, monitor, warm, _newton_passes(problem) if relieved else math.inf)


def _newton(problem: Problem, monitor: Monitor, warm: np.ndarray | None, relieved: bool) -> None:
    objective = MultinomialObjective(problem) if problem.width > 1 else BinaryObjective(problem, is_narrow(problem))
    minimise(objective, monitor, warm, 60 if relieved else math.inf)


def _lagrangian(problem: Problem, monitor: Monitor, warm: np.ndarray | None, relieved: bool) -> None:
    solve_hinge(problem, monitor, warm, is_narrow(problem))


def _proximal(problem: Problem, monitor: Monitor, warm: np.ndarray | None, relieved: bool) -> None:
    cost = factored_cost(problem, sample_size(problem))
    cheap = cost + solving_cost(problem) <= SHORT_COLUMNS if problem.data.sparse else cost <= NARROW
    factored = cheap or (problem.data.whole is None and cost < math.inf)
    if relieved:
        try_sparse(problem, monitor, warm, factored, 4 * step_cost(problem))
    else:
        solve_sparse(problem, monitor, warm, factored)


def _interior_point(problem: Problem, monitor: Monitor, warm: np.ndarray | None, relieved: bool) -> None:
    follow_path(problem, monitor)


SOLVERS: dict[str, Solver] = {
    "dual_cd": _dual_cd,
    "newton": _newton,
    "augmented_lagrangian": _lagrangian,
    "proximal_newton": _proximal,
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
                warm = monitor.weights if monitor.objective < monitor.null_objective else None
    except OverflowError:
        problem.data.check_finite()
        raise ValueError("X, C or the weights are so large that float64 overflows: give them smaller units") from None
    finally:
        monitor.if_gainless = None  # it holds the rows
