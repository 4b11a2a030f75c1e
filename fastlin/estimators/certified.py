"""What logistic regression and the SVM share: a fit that ends on a duality gap."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastlin.data import targets
from fastlin.data.dataset import Dataset
from fastlin.data.sources import Training, with_class_weights
from fastlin.estimators.base import LinearClassifier
from fastlin.estimators.parameters import COUNT, INFINITY, NONE, NOT_NEGATIVE, POSITIVE, one_of, seed_from
from fastlin.solvers.fit import Result, Settings, fit
from fastlin.solvers.losses import HINGE, Loss
from fastlin.solvers.monitor import ROUNDING, Monitor
from fastlin.solvers.problem import Problem


class CertifiedClassifier(LinearClassifier):
    _rules = {
        "C": POSITIVE | INFINITY,
        "tol": NOT_NEGATIVE | NONE,
        "max_iter": COUNT,
        "solver": one_of("auto", "dual_cd", "newton"),
    }
    C: float
    l1_ratio: float
    fit_intercept: bool
    class_weight: Any
    tol: float | None
    max_iter: int
    solver: str
    warm_start: bool
    random_state: Any
    verbose: int

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> None:
        earlier = self._earlier_model()
        with self._training(X, y, sample_weight, offset) as training, self._progress() as report:
            problem = self._problem(training, training.data, self.C, offset is not None)
            warm = None
            if (
                earlier is not None
                and np.array_equal(earlier[0], self.classes_)
                and len(earlier[1]) == len(problem.zeros())
            ):
                warm = earlier[1]
            self._keep(
                self._solve(problem, Settings(self.tol, self.max_iter, self.solver, report), warm), training, self.C
            )

    def _earlier_model(self) -> tuple[np.ndarray, np.ndarray] | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        weights = np.vstack([self.coef_.T, self.intercept_])
        return self.classes_, weights[:, 0] if len(self.coef_) == 1 else weights

    def _problem(self, training: Training, data: Dataset, C: float, has_offsets: bool = False) -> Problem:
        """The problem on `data`, which is the training data or a part of it."""
        loss, lasso = self._loss(), float(self.l1_ratio)
        if lasso and loss == HINGE:
            raise ValueError('l1_ratio > 0 is not offered with loss="hinge": use loss="squared_hinge" or l1_ratio=0')
        if lasso and self.solver == "dual_cd":
            raise ValueError('l1_ratio > 0 is not offered with solver="dual_cd": use solver="auto"')
        if has_offsets and data.n_classes > 2:
            raise ValueError(f"offset needs two classes, but there are {data.n_classes}")
        if self.class_weight is not None:
            data = with_class_weights(data, training.classes, self.class_weight)
            targets.check_class_totals(training.classes, data.class_weights)
        seed = seed_from(self.random_state)
        return Problem(data, loss, float(C), 1 - lasso, lasso, bool(self.fit_intercept), seed, has_offsets)

    def _solve(self, problem: Problem, settings: Settings, warm: np.ndarray | None) -> Result:
        return fit(problem, settings, warm)

    @contextmanager
    def _progress(self) -> Iterator[Callable[[float], None] | None]:
        if not self.verbose:
            yield None
            return
        from fastlin.estimators.progress import gap_bar

        with gap_bar(type(self).__name__, self.tol) as report:
            yield report

    def _keep(self, result: Result, training: Training, C: float) -> None:
        monitors = result.monitors
        self._keep_weights(result.weights)
        self.n_iter_ = max(monitor.n_iter for monitor in monitors)
        self.objective_ = sum(monitor.objective for monitor in monitors)
        gap = sum(monitor.relative_gap * monitor.objective for monitor in monitors)
        self.duality_gap_ = gap / self.objective_ if gap else 0.0
        self.converged_ = all(monitor.converged for monitor in monitors)
        self.solver_ = "+".join(dict.fromkeys(name for monitor in monitors for name in monitor.solvers))
        self.history_ = _joint_history(monitors, self.n_iter_)
        if not self.converged_ and self.tol is not None:
            self._warn_of_gap([monitor for monitor in monitors if not monitor.converged])

    def _warn_of_gap(self, unfinished: list[Monitor]) -> None:
        worst = max(unfinished, key=lambda monitor: monitor.relative_gap)
        assert self.tol is not None
        if self.tol < ROUNDING:
            cause = f"float64 can seldom prove a gap below {ROUNDING:g}; raise tol"
        elif worst.n_iter < self.max_iter:
            cause = "rounding stopped the progress; C, the weights or the columns' units are probably extreme"
        elif self.solver == "dual_cd":
            cause = f'max_iter={self.max_iter} ran out; dual_cd is slow on unscaled data, so try solver="auto"'
        else:
            cause = f"max_iter={self.max_iter} ran out"
        reached = f"a duality gap of {worst.relative_gap:.2g}"
        short = f"above tol={self.tol:g}" if worst.relative_gap > self.tol else "over 1% of what it gains on w = 0"
        warnings.warn(
            f"{type(self).__name__} stopped at {reached}, {short}: {cause}.", ConvergenceWarning, stacklevel=5
        )


def _joint_history(monitors: list[Monitor], n_iter: int) -> dict[str, np.ndarray]:
    """One-vs-rest problems add up; one that has ended keeps its last values."""
    padded = np.array([monitor.history + monitor.history[-1:] * (n_iter - monitor.n_iter) for monitor in monitors])
    seconds, objectives, gaps = padded[0].T if len(monitors) == 1 else padded.sum(axis=0).T
    if len(monitors) > 1:
        gaps = (padded[..., 1] * padded[..., 2]).sum(axis=0) / np.maximum(objectives, 1e-300)
    return {"iteration": np.arange(1, n_iter + 1), "seconds": seconds, "objective": objectives, "gap": gaps}
