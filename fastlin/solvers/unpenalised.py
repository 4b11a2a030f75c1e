"""Maximum likelihood for logistic regression, by Newton's method with exact Hessians.

The maximum exists exactly if some positive duals make the gradient vanish. A Newton step predicts such duals, and
they are positive if it parts no row's scores by 1 or more. So an ordinary fit proves existence by its last step, and
only a fit whose steps stay long pays for the search for a separating direction.
"""

from __future__ import annotations

import math

import numpy as np

from fastlin.data.dataset import Dataset
from fastlin.solvers.design import TOO_LARGE, Design, inverse_root
from fastlin.solvers.fit import Result, Settings
from fastlin.solvers.likelihood import Likelihood, information, largest_shift, likelihood, with_first_class
from fastlin.solvers.linear import Cholesky
from fastlin.solvers.monitor import ROUNDING, Monitor
from fastlin.solvers.one_vs_rest import require_finite
from fastlin.solvers.problem import Problem
from fastlin.solvers.separation import refuse_separation

EXACT = 1e-8  # the squared decrement at which coefficients are exact beside their standard errors
SHORT_STEP = 0.5  # in scores; under 1 it proves that the maximum exists
LONG_STEP = 30.0  # in scores; a row that is thrown further has no curvature left to bring it back
LAST_STEP = 1e-3  # in scores; Newton's method leaves about its square
SUSPICIOUS = 25  # iterations
IDLE = 100  # iterations in which the loss falls by no more than rounding


class DecrementMonitor(Monitor):
    """Half the squared Newton decrement stands in for the gap."""

    finished = False
    redundant = np.empty(0, np.intp)  # the columns left out as collinear

    @property
    def converged(self) -> bool:
        return self.finished and self.tol is not None


class Newton:
    """After each `advance`, `step` leads on from `point`. A Hessian is kept for as long as it works well."""

    def __init__(self, data: Dataset, design: Design, point: Likelihood, hessian: np.ndarray | None = None) -> None:
        self.data, self.design, self.point = data, design, point
        self.renew(hessian)

    def renew(self, hessian: np.ndarray | None = None) -> None:
        self.fresh = hessian is None
        self.hessian = self.point.rows.sum(information, self.design) if hessian is None else hessian
        require_finite(self.point.loss + self.hessian.trace(), self.data, TOO_LARGE)
        self._cholesky = Cholesky(self.hessian)
        self._aim()

    def _aim(self) -> None:
        self.step = -self._cholesky.solve(np.ascontiguousarray(self.point.gradient))
        self.decrement = max(-float(np.vdot(self.step, self.point.gradient)), 0.0)  # squared

    def step_length(self) -> float:
        return max(self.data.blocks.collect(largest_shift, self.design.weights(self.step)))

    def advance(self, keep_hessian: bool = True) -> bool:
        """False if no step helps, even with an exact Hessian."""
        before, found = self.decrement, self._search()
        if found is None and self.fresh:
            return False
        self.point, self.fresh = found or self.point, False
        self._aim()
        if not (keep_hessian and self.decrement < 0.05 * before):
            self.renew()
        return True

    def _search(self) -> Likelihood | None:
        start, length = self.point, 1.0
        units = self.design.units[self.design.kept, None]
        typical, longest = np.abs(self.step * units).max(), max(LONG_STEP, np.abs(start.coefficients * units).max())
        if typical > longest:
            length = longest / max(min(typical, self.step_length()), longest)
        for _ in range(50 if self.decrement > 0 else 0):
            trial = likelihood(self.data, self.design, start.coefficients + length * self.step)
            rise, slope = trial.loss - start.loss, float(np.vdot(trial.gradient, self.step))
            # Where rounding hides the loss's fall, the slope still shows progress.
            hidden = rise <= 1e-9 * start.loss and slope <= 0.9 * self.decrement
            if hidden or rise <= -max(0.1 * length * self.decrement, ROUNDING * start.loss):
                return trial
            length /= 3
            if length * self.decrement <= ROUNDING * start.loss:
                break
        return None


def fit_unpenalised(problem: Problem, settings: Settings, warm: np.ndarray | None) -> Result:
    """Raises `Separated` if the likelihood has no maximum."""
    if settings.solver == "dual_cd":
        raise ValueError('solver="dual_cd" needs a penalty: with C=np.inf use solver="auto"')
    problem = problem._replace(C=1.0, ridge=0.0, lasso=0.0)
    design = Design.of(problem)
    monitor = DecrementMonitor(problem, settings.tol, settings.max_iter, settings.report)
    monitor.solvers, monitor.redundant = ["exact_newton"], design.redundant()
    if len(design.kept):
        with np.errstate(all="ignore"):  # a trial step may overflow; the line search rejects it
            _maximise(_start(problem, design, monitor.weights, warm), monitor)
    else:
        monitor.bound, monitor.finished = monitor.objective, True
        monitor.end_iteration()
    return Result(monitor.weights, [monitor])


def against_first_class(weights: np.ndarray) -> np.ndarray:
    return weights[:, None] if weights.ndim == 1 else weights[:, 1:] - weights[:, :1]


def _start(problem: Problem, design: Design, null: np.ndarray, warm: np.ndarray | None) -> Newton:
    """From the warm weights, or a rough fit to an eighth of the rows, if that beats the null model."""
    data, guess, hessian = problem.data, None, None
    origin = design.coefficients(against_first_class(null))
    if warm is not None:
        guess = design.coefficients(against_first_class(warm))
    elif (coarse := problem.coarse(max(40 * origin.size, 1000))) is not None:
        rough = _start(coarse, design, null, None)
        sampling_error = origin.size * data.class_weights.sum() / coarse.data.n_rows
        for _ in range(12):
            if rough.decrement <= 0.1 * sampling_error or not rough.advance():
                break
        guess, hessian = rough.point.coefficients, rough.hessian
    if guess is not None:
        point = likelihood(data, design, guess)
        if point.loss < problem.null_model()[1]:
            return Newton(data, design, point, hessian if _is_regular(hessian) else None)
    return Newton(data, design, likelihood(data, design, origin))


def _is_regular(hessian: np.ndarray | None) -> bool:
    return hessian is not None and inverse_root(hessian) is not None


def _maximise(newton: Newton, monitor: DecrementMonitor) -> None:
    data, design = newton.data, newton.design
    exact = EXACT * min(data.class_weights.sum() / data.n_rows, 1.0)  # tiny weights must not end it early
    searched, idle = False, 0

    def is_close() -> bool:
        tol = max(monitor.tol or 0.0, ROUNDING**2)
        return newton.decrement <= min(exact, 2 * tol * newton.point.loss)

    while True:
        before = newton.point.loss
        stuck = not newton.advance(keep_hessian=not searched) or idle > IDLE
        idle += newton.point.loss >= before * (1 - ROUNDING)
        if (is_close() or monitor.is_last) and not newton.fresh:
            newton.renew()
        length = newton.step_length() if is_close() else math.inf
        exists = length < SHORT_STEP and _is_regular(newton.hessian)
        suspect = is_close() or stuck or monitor.n_iter >= SUSPICIOUS or newton.point.loss < 0.1 * exact / EXACT
        if suspect and not exists and not searched:
            refuse_separation(data, design, newton.point.coefficients)
            searched = True
        # The decrement alone would not do: a far row holds it small until that row's curvature has died away.
        monitor.finished = length < LAST_STEP or (is_close() and stuck)
        coefficients = newton.point.coefficients + newton.step if exists else newton.point.coefficients
        W = design.weights(coefficients)
        monitor.weights = W[:, 0] if W.shape[1] == 1 else with_first_class(W) - W.sum(1, keepdims=True) / data.n_classes
        monitor.objective = newton.point.loss - exists * newton.decrement / 2
        monitor.bound = max(monitor.objective - newton.decrement / 2, 0.0) if math.isfinite(newton.decrement) else 0.0
        if monitor.end_iteration() or monitor.finished or stuck:
            return
