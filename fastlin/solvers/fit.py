"""A certified fit from start to end: one problem, or one for each class against the rest."""

from __future__ import annotations

import contextlib
import mmap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlin.data.compact import without_empty_columns
from fastlin.solvers.choice import solve
from fastlin.solvers.losses import LOGISTIC
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.problem import Problem


class Settings(NamedTuple):
    tol: float | None
    max_iter: int
    solver: str = "auto"
    report: Callable[[float], None] | None = None  # told the relative gap after each iteration


class Result(NamedTuple):
    weights: np.ndarray  # a vector, or a column for each class; the intercept last
    monitors: list[Monitor]  # one for each problem solved


def fit(problem: Problem, settings: Settings, warm: np.ndarray | None = None) -> Result:
    n_columns = problem.data.n_columns
    data, used = without_empty_columns(problem.data)
    problem = problem._replace(data=data)
    if warm is not None:
        warm = np.array(warm if used is None else warm[np.append(used, n_columns)], order="C")
        warm[-1] *= problem.intercept
    if problem.width == 1 or problem.loss == LOGISTIC:
        if warm is not None and warm.ndim > 1 and not problem.lasso:
            warm -= warm.mean(axis=1, keepdims=True)
        monitors = [_fit_one(problem, settings, warm)]
        weights = monitors[0].weights
    else:
        monitors = _fit_each_class(problem, settings, warm)
        weights = np.column_stack([monitor.weights for monitor in monitors])
    return Result(weights if used is None else _spread_out(weights, used, n_columns), monitors)


def _fit_one(problem: Problem, settings: Settings, warm: np.ndarray | None) -> Monitor:
    monitor = Monitor(problem, settings.tol, settings.max_iter, settings.report)
    solve(problem, monitor, settings.solver, warm)
    return monitor


def _fit_each_class(problem: Problem, settings: Settings, warm: np.ndarray | None) -> list[Monitor]:
    """Classes run side by side while there is one for every thread; those left over share the threads."""
    data = problem.data

    def fit_class(k: int, alone: bool) -> Monitor:
        rows = (data.alone() if alone else data).one_against_rest(k)
        monitor = _fit_one(problem._replace(data=rows), settings, None if warm is None else warm[:, k].copy())
        monitor.duals = None  # they hold per-row arrays
        return monitor

    side_by_side = 0 if data.whole is None or data.work < 2**16 else data.n_classes - data.n_classes % data.team.size
    monitors = data.team.map(lambda k: fit_class(k, True), range(side_by_side))
    return monitors + [fit_class(k, False) for k in range(side_by_side, data.n_classes)]


def _spread_out(weights: np.ndarray, used: np.ndarray, n_columns: int) -> np.ndarray:
    """Weights for all columns, in memory that costs nothing where they are 0. NumPy would ask for huge pages."""
    shape = (n_columns + 1, *weights.shape[1:])
    options = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
    pages = mmap.mmap(-1, 8 * int(np.prod(shape)), **options)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_NOHUGEPAGE)
    full = np.frombuffer(pages).reshape(shape)
    full[np.append(used, n_columns)] = weights
    return full
