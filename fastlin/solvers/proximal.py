"""L1 and elastic net by proximal Newton: each step minimises a quadratic model plus the L1 penalty.

With few weights the model is a matrix; with many, it lives in copies of the columns in play. The duals that a
step predicts satisfy the L1 bound as exactly as the step was solved, which gives the certificate.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import numpy as np

from fastlin._kernels import scan
from fastlin.data.block import Block
from fastlin.data.blocks import Blocks
from fastlin.data.gram import has_short_rows
from fastlin.solvers.binary import BinaryObjective, factored_cost, total_loss
from fastlin.solvers.column_store import TRUSTED_MOVE, ColumnStore
from fastlin.solvers.columns import Classes, ColumnModel
from fastlin.solvers.hessian import Curved, FactoredHessian, factor_cost, faint_rows_dropped, pass_cost, solve_centred
from fastlin.solvers.lasso import precise_move, pushes, solve_lasso
from fastlin.solvers.losses import LOGISTIC, Loss
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.multinomial import MultinomialObjective
from fastlin.solvers.multipliers import shift_margins
from fastlin.solvers.newton import Point, minimise
from fastlin.solvers.preconditioners import FullHessian, Preconditioner
from fastlin.solvers.problem import Problem
from fastlin.solvers.softmax import ClassMover

PATIENT = 300  # the wanted gap over a step's gain, before the squared hinge tries for a certificate
SLACK = 0.05  # the share of a step's gain that a rough solve may leave
MATRICES = 8  # about as many as a fit needs
SWEEP_BUDGET = 1000  # passes, before the squared hinge is taken to need a gentler C


class Model(Protocol):
    def step(self, w: np.ndarray, gradient: np.ndarray, violation: float | None) -> np.ndarray:
        """w less the minimiser: roughly, or until no weight's optimality condition is off by `violation`."""


class MatrixModel:
    """`reaches` are how far a unit of each weight can move a score, where a column may lack curvature."""

    fading = 1.0  # by which a rough step expects the curvature to fall

    def __init__(
        self, problem: Problem, hessian: FactoredHessian | FullHessian, reaches: np.ndarray | None = None
    ) -> None:
        self.problem, self._centre, self._matrix, self._reaches = problem, hessian.centre, hessian.matrix(), reaches

    def step(self, w: np.ndarray, gradient: np.ndarray, violation: float | None) -> np.ndarray:
        problem, size = self.problem, self.problem.data.n_columns
        # A proof aims inside the L1 bound, which rounding would otherwise cross.
        lasso = problem.lasso - (0 if violation is None or problem.ridge else violation)

        def solve(slopes: np.ndarray) -> np.ndarray:
            start, thresholds = w[: len(slopes)].copy(), np.full(slopes.shape, lasso)
            start[size:] = thresholds[size:] = 0
            matrix = self._matrix
            if violation is None and self._reaches is not None:
                matrix, damping = matrix.copy(), pushes(start[:size], slopes[:size], problem.lasso) * self._reaches
                matrix.ravel()[: size * (len(matrix) + 1) : len(matrix) + 1] += damping / TRUSTED_MOVE
            boost = self.fading if violation is None else 1.0
            job = matrix, boost * slopes.ravel(), start.ravel(), boost * thresholds.ravel()
            end = solve_lasso(*job, SLACK * (violation is None))
            move = end - start.ravel() if violation is None else precise_move(*job, end, violation)
            return -move.reshape(start.shape)

        return solve_centred(solve, gradient, self._centre, problem.intercept)


class ProximalSystem:
    """A model in the guise of a Hessian, for moving duals: each solve goes on from where the last one led."""

    def __init__(self, problem: Problem, model: Model, w: np.ndarray, violation: float) -> None:
        self.scale, self._model, self.w, self._violation = problem.C, model, w, violation
        self.remodel: Callable[[Blocks], Model] | None = None

    def changed(self, rows: Blocks, *_: Any) -> ProximalSystem:
        if self.remodel is not None:
            self._model = self.remodel(rows)
        return self

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        step = self._model.step(self.w, gradient, self._violation)
        self.w = self.w - step
        return step


def _system(problem: Problem, model: Model, point: Point, wanted: float) -> ProximalSystem:
    # Duals that stay inside the L1 bound by v cost v |w|. With a ridge, those outside cost only its square.
    if problem.ridge:
        violation = 0.3 * problem.lasso * wanted / point.objective
        violation = max(violation, 0.3 * np.sqrt(problem.ridge * wanted / (np.count_nonzero(point.w) + 1)))
    else:
        violation = min(0.25 * wanted / (float(np.abs(point.w[:-1]).sum()) + 1e-300), 0.01 * problem.lasso)
    return ProximalSystem(problem, model, point.w, violation)


class BudgetSpent(Exception):
    pass


class SparseBinaryObjective(BinaryObjective):
    """Once sweeps have cost as much as a few matrices, those take over; or, given a `budget`, the caller does."""

    linear = False

    def __init__(self, problem: Problem, factored: bool, budget: float | None = None) -> None:
        super().__init__(problem, factored)
        self._budget, self._last_objective = budget, np.inf
        allowance = budget or MATRICES * factored_cost(problem, np.inf) * pass_cost(problem)
        self._store = None if factored else ColumnStore(problem, allowance)
        self._system: ProximalSystem | None = None
        data = problem.data
        rare_columns = factored and has_short_rows(data.n_values, data.n_rows, data.n_columns)
        self._reaches = np.max(data.blocks.collect(_reaches), axis=0) if rare_columns else None
        self._regained = 0.0 if factored else 0.8

    def renewal_cost(self, point: Point, passes: float) -> float:
        """There is no L-BFGS memory to make up for a stale model, and solving one may cost more than making it."""
        cost = super().renewal_cost(point, passes)
        return 0.0 if cost < solving_cost(self.problem) else min(cost, 1)

    def renew(self, point: Point, passes: float, struggling: bool) -> None:
        if self._store is not None and self._store.allowance < 0:
            if self._budget is not None:
                raise BudgetSpent
            self._store, self.factored, self.size, self._regained = None, True, np.inf, 0.0
        if self._store is None:
            super().renew(point, passes, struggling)
            assert isinstance(self.hessian, FactoredHessian)
            self._quadratic: Model = MatrixModel(self.problem, self.hessian, self._reaches)
        else:
            self.rows = point.rows.map(_curved_ahead, self.problem.loss, self._store.last_fall / point.objective)
            self._store.note_arrival(point.w)
            self.rows = self.rows.map(faint_rows_dropped, self._store.faint)
            self._quadratic = self._column_model(self.rows)

    def _column_model(self, rows: Blocks) -> ColumnModel:
        assert self._store is not None
        return ColumnModel(self.problem, self._store, self.problem.C * np.concatenate(rows.peek(_curvatures))[None])

    def least_gap(self, point: Point, wanted: float) -> float:
        """The squared hinge's rows leave their box along a long step, and each costs the certificate a new solve."""
        if self._store is None or self.problem.loss == LOGISTIC:
            return 0.0
        return PATIENT * self._store.last_fall

    def solve(self, point: Point) -> np.ndarray:
        if isinstance(self._quadratic, MatrixModel) and self.problem.loss == LOGISTIC:
            self._quadratic.fading = _fading(max(self._last_objective / point.objective - 1, 0))
        self._last_objective = point.objective
        return self._quadratic.step(point.w, point.gradient, None)

    def _dual_system(self, point: Point, rows: Blocks, plain_gap: float, wanted: float) -> ProximalSystem:
        self._system = _system(self.problem, self._quadratic, point, wanted)
        self._system.remodel = None if self._store is None else self._column_model
        return self._system

    def certify(self, point: Point, monitor: Monitor) -> float:
        """The moves of the duals come with a finely solved step. Its end is the better primal point."""
        problem = self.problem
        self._system = None
        gap = super().certify(point, monitor)
        if self._system is None or self._store is None or monitor.converged:
            return gap
        w = self._system.w
        objective = problem.penalty(w) + problem.C * problem.data.blocks.sum(total_loss, problem.loss, w)
        monitor.offer(w, objective)
        return gap - max(point.objective - objective, 0)


class SparseMultinomialObjective(MultinomialObjective):
    linear = False

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._single = False
        self._store = None if has_small_hessian(problem) else ColumnStore(problem, MATRICES * FullHessian.cost(problem))

    def coarse(self) -> MultinomialObjective | None:
        return super().coarse() if self._store is None else None

    def _affordable(self, passes: float) -> type[Preconditioner]:
        return FullHessian

    def renewal_cost(self, point: Point, passes: float) -> float:
        return 0.0

    def renew(self, point: Point, passes: float, struggling: bool) -> None:
        if self._store is not None and self._store.allowance < 0:
            self._store = None
        if self._store is None:
            super().renew(point, passes, struggling)
            assert isinstance(self._model, FullHessian)
            self._quadratic: Model = MatrixModel(self.problem, self._model)
        else:
            self._store.note_arrival(point.w)
            self.rows = self._all_rows(point)
            scales, probabilities = (np.concatenate(part) for part in zip(*self.rows.peek(_sampled), strict=True))
            probabilities = np.ascontiguousarray(probabilities.T)
            scales = self.problem.C * scales
            # Faint rows come back as the steps shrink, since the proof needs them all.
            faint = min(self._store.faint / 4, 0.3 * self._store.last_fall / point.objective)
            curvatures = scales * probabilities * np.maximum(1 - probabilities, 1e-16)
            self._quadratic = ColumnModel(self.problem, self._store, curvatures, Classes(scales, probabilities, faint))

    def solve(self, point: Point) -> np.ndarray:
        return self._quadratic.step(point.w, point.gradient, None)

    def _mover(self, point: Point, plain_gap: float, wanted: float) -> ClassMover:
        system = _system(self.problem, self._quadratic, point, wanted)
        return ClassMover(self.problem, self.rows, system.solve, exact=self._store is None)


def try_sparse(problem: Problem, monitor: Monitor, warm: np.ndarray | None, factored: bool, budget: float) -> None:
    """For two classes, until the steps are many or the sweeps have read `budget` values."""
    with suppress(BudgetSpent):
        minimise(SparseBinaryObjective(problem, factored, budget), monitor, warm, 60 if factored else 30)


def solve_sparse(problem: Problem, monitor: Monitor, warm: np.ndarray | None, factored: bool) -> None:
    if problem.width > 1:
        minimise(SparseMultinomialObjective(problem), monitor, warm)
        return
    if problem.loss != LOGISTIC:  # at a large C the squared hinge bends so sharply that steps stay short
        try_sparse(problem, monitor, warm, factored, SWEEP_BUDGET * pass_cost(problem))
        if not monitor.done:
            shift_margins(problem, monitor, partial(SparseBinaryObjective, factored=factored))
        warm = monitor.weights
    if not monitor.done:
        minimise(SparseBinaryObjective(problem, factored), monitor, warm)


def solving_cost(problem: Problem) -> float:
    """Of a model that is a matrix, in passes."""
    return 4 * factor_cost(problem.data.n_columns + 1) / pass_cost(problem)


def has_small_hessian(problem: Problem) -> bool:
    """Whether the whole multinomial Hessian is cheap beside the sweeps that columns would need."""
    limit = 300 if problem.data.whole is not None else np.inf
    return FullHessian.cost(problem) < limit * pass_cost(problem)


def _fading(gain: float) -> float:
    """The logistic loss's curvature mostly fades along a long step: by this, after one that gained this share."""
    return 1 + 3 * min(gain, 0.4) ** 1.5 if gain < np.inf else 1.0


def _curved_ahead(rows: Any, loss: Loss, gain: float) -> Curved:
    """The curvatures that a step will meet, if the last one took the share `gain` off the objective.

    A badly wrong row has a steep logistic loss and no curvature, so without a floor its score would move without limit.
    """
    slopes = loss.slopes(rows.scores * rows.block.signs())
    curvatures = loss.curvatures(slopes)
    if loss == LOGISTIC:
        curvatures = np.maximum(curvatures, min(0.3, 20 * gain) * slopes) / _fading(gain)
    return Curved(rows.block, curvatures * rows.block.row_weights())


def _reaches(block: Block) -> np.ndarray:
    return scan.largest_values(block.X)


def _curvatures(rows: Any) -> np.ndarray:
    return rows.curvatures


def _sampled(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    return rows.scales, rows.probabilities
