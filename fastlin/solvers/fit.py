"""A certified fit from start to end: one problem, or one for each class against the rest."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlin.data.block import TILE_VALUES
from fastlin.data.compact import with_empty_columns, without_empty_columns
from fastlin.data.dataset import Dataset
from fastlin.data.team import Team
from fastlin.solvers.choice import solve, with_row_gram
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
    problem = with_row_gram(problem._replace(data=data), settings.solver, warm is not None)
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
        weights = _stacked([monitor.weights for monitor in monitors], data.team)
    return Result(with_empty_columns(weights, used, n_columns), monitors)


def _stacked(columns: list[np.ndarray], team: Team) -> np.ndarray:
    """`np.column_stack`, in stretches that stay in cache."""
    out, height = np.empty((len(columns[0]), len(columns))), TILE_VALUES // len(columns) + 1

    def fill(start: int) -> None:
        out[start : start + height] = np.array([column[start : start + height] for column in columns]).T

    team.map(fill, range(0, len(out), height))
    return out


def _fit_one(problem: Problem, settings: Settings, warm: np.ndarray | None) -> Monitor:
    monitor = Monitor(problem, settings.tol, settings.max_iter, settings.report)
    solve(problem, monitor, settings.solver, warm)
    return monitor


def _fit_each_class(problem: Problem, settings: Settings, warm: np.ndarray | None) -> list[Monitor]:
    def fit_class(rows: Dataset, k: int) -> Monitor:
        start = None if warm is None else warm[:, k].copy()
        monitor = _fit_one(problem._replace(data=rows.one_against_rest(k)), settings, start)
        monitor.duals = None  # they hold per-row arrays
        return monitor

    return problem.data.side_by_side(fit_class, problem.data.n_classes)
