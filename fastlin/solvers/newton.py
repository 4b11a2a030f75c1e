"""Quasi-Newton descent on a smooth objective: exact gradients, and L-BFGS seeded by an estimate of the Hessian.

It starts from the solution on a random eighth of the rows, found the same way. The estimate is renewed, and made
better, whenever slow progress has cost as much as that would.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastlin._kernels import linalg
from fastlin.solvers.losses import LOGISTIC, SQUARED_HINGE
from fastlin.solvers.monitor import ROUNDING, Monitor
from fastlin.solvers.problem import Problem

MEMORY = 20  # L-BFGS pairs, or fewer if they would take more than MEMORY_VALUES
MEMORY_VALUES = 2**25
SLOW = 0.05  # a step that leaves more than this share of the estimated gap asks for a better Hessian
BOLDNESS = {LOGISTIC: 2.2, SQUARED_HINGE: 0.7}  # a step's extra length, over its gain's share of the objective
NEAR = 0.02  # the estimated gap, as a share of the objective, from which curvatures hardly change
OUTDATED = 1.15  # the objective where a Hessian was made, over the present one


class Point(NamedTuple):
    w: np.ndarray
    objective: float
    gradient: np.ndarray
    exact: bool  # False: from float32 products, so good for a direction only
    rows: Any  # the per-row state of its pass


class Objective(Protocol):
    """A smooth problem with a model of its Hessian."""

    problem: Problem

    @property
    def linear(self) -> bool:
        """Whether `solve` is one fixed linear map, which L-BFGS can build on."""

    def coarse(self) -> Objective | None: ...
    def learn_from(self, coarse: Any) -> None: ...
    def evaluate(self, w: np.ndarray, for_renewal: bool, exact: bool) -> Point: ...
    def renewal_cost(self, point: Point, passes: float) -> float:
        """The passes to let go by between renewals; 0 if the model is worth renewing at every step."""

    def renew(self, point: Point, passes: float, struggling: bool) -> None:
        """Model the Hessian at `point`, after so many passes."""

    def solve(self, point: Point) -> np.ndarray: ...
    def looseness(self) -> float:
        """A first guess at the proved gap over the true one."""

    def least_gap(self, point: Point, wanted: float) -> float:
        """A cheap guess at what `certify` could prove at best; 0 if there is none."""

    def certify(self, point: Point, monitor: Monitor) -> float:
        """Offer a lower bound to the monitor, and return the gap at `point`."""


class Memory:
    """The L-BFGS two-loop recursion. Each pair keeps its preconditioned change, so a step needs one solve."""

    def __init__(self, size: int) -> None:
        self._room, self._count = min(max(MEMORY_VALUES // (3 * size), 4), MEMORY), 0
        self._pairs = np.empty((0, 3, size))  # a ring of (move, change of the gradient, change of its solution)
        self._last: tuple[Point, np.ndarray] | None = None
        self._scale = 1.0

    def direction(self, point: Point, solved: np.ndarray) -> np.ndarray:
        if self._last is not None:
            before, solved_before = self._last
            self._remember(point.w - before.w, point.gradient - before.gradient, solved - solved_before)
        self._last = (point._replace(rows=None), solved)
        step = -solved
        if self._count:
            step = np.ascontiguousarray(step)
            linalg.two_loops(self._pairs, self._count, self._scale, -point.gradient.ravel(), step.ravel())
        return step

    def _remember(self, moved: np.ndarray, change: np.ndarray, solved_change: np.ndarray) -> None:
        curvature, size = float(np.vdot(moved, change)), float(np.vdot(change, solved_change))
        if not (curvature > 0 and size > 0):
            return
        if not self._count:
            self._pairs = np.empty((self._room, 3, moved.size))
        for row, vector in zip(self._pairs[self._count % self._room], (moved, change, solved_change), strict=True):
            np.divide(vector.ravel(), math.sqrt(curvature), out=row)
        self._count, self._scale = self._count + 1, curvature / size


class Descent:
    """After each `advance`, `direction` leads on from `point`, which is about `estimate` above the optimum."""

    def __init__(self, objective: Objective, start: np.ndarray) -> None:
        self.objective = objective
        self.point = objective.evaluate(start, True, False)
        if not math.isfinite(self.point.objective):
            self.point = objective.evaluate(start, True, True)
        if not math.isfinite(self.point.objective):
            raise OverflowError
        self.passes, self.estimate, self.contraction = 1, math.inf, 0.0
        self.failures = 0  # steps in a row that found nothing lower
        self._renew(False)
        self._aim()

    def _renew(self, struggling: bool) -> None:
        self.objective.renew(self.point, self.passes, struggling)
        self._memory, self._renewed_at = Memory(self.point.w.size), self.passes
        self._renewed_from = self.point.objective

    def _aim(self) -> None:
        solved = self.objective.solve(self.point)
        self.direction = self._memory.direction(self.point, solved) if self.objective.linear else -solved
        self._kink = 0.0  # what the L1 penalty gains over the whole step
        if lasso := self.objective.problem.lasso:
            moving = np.flatnonzero(self.direction[:-1] != 0)
            w, moves = self.point.w.take(moving), self.direction.take(moving)
            self._kink = lasso * float((np.abs(w + moves) - np.abs(w)).sum())
        fall = -float(np.vdot(self.point.gradient, self.direction)) - self._kink
        before, self.estimate = self.estimate, max(fall / 2, 0.0)
        if 0 < before < math.inf:  # L-BFGS's estimates zigzag, so this is a running geometric mean
            ratio = max(self.estimate / before, 1e-12)
            self.contraction = min(
                ratio**0.4 * self.contraction**0.6 if self.contraction > SLOW and ratio > SLOW else ratio, 1.0
            )

    def advance(self, wanted: float) -> None:
        """Take a step. `wanted` is the estimate at which the caller will need an exact objective."""
        cost = self.objective.renewal_cost(self.point, self.passes)
        far = self.estimate * self.contraction ** (cost + 1) > wanted
        renew = cost == 0 or (self.contraction > SLOW and far and self.passes - self._renewed_at >= cost)
        renew = renew or self._is_outdated(cost, wanted)
        exact = self.estimate * (self.contraction or 1) <= max(wanted / 2, 1e-9 * self.point.objective)
        found = self._search(renew, exact or self.failures > 0)
        self.failures = 0 if found is not None else self.failures + 1
        if found is not None:
            self.point = found
        else:
            self.point = self.objective.evaluate(self.point.w, True, True)
        if renew or found is None:
            self._renew(found is None)
        self._aim()

    def _is_outdated(self, cost: float, wanted: float) -> bool:
        """Whether the proof will need a Hessian from nearer the optimum. The last steps may as well gain from it."""
        point = self.point
        if point.w.ndim > 1 or not self.objective.linear or wanted == 0:
            return False
        near = self.estimate < NEAR * point.objective and self._renewed_from > OUTDATED * point.objective
        return near and float(point.gradient @ point.gradient) / 2 * self.contraction**cost > wanted

    def make_exact(self) -> None:
        if not self.point.exact:
            self.point = self.objective.evaluate(self.point.w, False, True)
            self.passes += 1

    def _first_length(self) -> float:
        """Far from the optimum, curvature fades along a step, so Newton's own length falls short."""
        problem, fresh = self.objective.problem, self.objective.linear and self.passes == self._renewed_at
        if not fresh or problem.width > 1 or self.failures or not self.estimate > 0:
            return 1.0
        return 1 + BOLDNESS[problem.loss] * min(self.estimate / self.point.objective, 0.5)

    def _search(self, for_renewal: bool, exact: bool) -> Point | None:
        start, fall, length = self.point, 2 * self.estimate, self._first_length()
        for _ in range(40 if fall > 0 else 0):
            trial = self.objective.evaluate(start.w + length * self.direction, for_renewal, exact)
            self.passes += 1
            rise, slope = trial.objective - start.objective, float(np.vdot(trial.gradient, self.direction)) + self._kink
            noise = start.objective * (ROUNDING if trial.exact and start.exact else 1e-7)
            # Where rounding hides the objective's fall, a flatter slope still shows progress.
            if rise <= -max(1e-4 * length * fall, noise) or (rise <= noise and abs(slope) <= 0.9 * fall):
                return trial
            if length * fall <= noise and not (slope > 0 and length > 1e-3):
                return None
            shrink = (
                fall / (fall + slope) if rise <= noise < slope + noise else fall * length / 2 / (rise + fall * length)
            )
            length *= min(max(shrink, 0.05), 0.7) if math.isfinite(shrink) else 0.01
        return None


def rough_solution(objective: Objective, fallback: np.ndarray) -> np.ndarray:
    """A start for `objective` from its coarse version, solved to within that version's own sampling error."""
    coarse = objective.coarse()
    if coarse is None:
        return fallback
    descent = Descent(coarse, rough_solution(coarse, fallback))
    accuracy = min(0.5 * fallback.size / coarse.problem.data.n_rows, 0.02)
    for _ in range(50):
        if descent.estimate <= accuracy * descent.point.objective or descent.failures:
            break
        descent.advance(0.0)
    objective.learn_from(coarse)
    # Sampling error dwarfs what is left, so the last step is safe to take unchecked.
    return (
        descent.point.w + descent.direction
        if descent.estimate <= accuracy * descent.point.objective
        else descent.point.w
    )


def minimise(objective: Objective, monitor: Monitor, start: np.ndarray | None, patience: float = math.inf) -> None:
    """Run until the monitor is satisfied, no step helps, or `patience` passes are spent."""
    descent = Descent(objective, rough_solution(objective, monitor.weights) if start is None else start)
    looseness = objective.looseness()  # the proved gap over the estimated one, when last tried

    def outlook() -> tuple[float, float]:
        allowed = monitor.allowed_gap(descent.point.objective, descent.estimate)
        return max(descent.estimate * looseness, objective.least_gap(descent.point, allowed)), allowed

    gap, allowed = outlook()
    settled = gap <= allowed and (start is not None or descent.estimate <= ROUNDING * descent.point.objective)
    while True:
        if not settled:
            descent.advance(allowed * descent.estimate / (gap + 1e-300))
        (gap, allowed), settled = outlook(), False
        ending = monitor.is_last or descent.failures >= 3 or descent.passes > patience
        due = gap <= allowed or ending or descent.failures > 0
        if due:
            descent.make_exact()
        if descent.point.exact:
            monitor.offer(descent.point.w, descent.point.objective)
        if due and not monitor.converged:
            gap = objective.certify(descent.point, monitor)
            # One unlucky bound must not put the next attempt off for long.
            looseness = min(gap, 100 * allowed) / max(descent.estimate, 1e-300)
        if monitor.end_iteration(descent.point.objective, gap) or ending:
            return
