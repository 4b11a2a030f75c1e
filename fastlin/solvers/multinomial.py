"""The multinomial objective: float32 products until the last digits, and the best Hessian model that it can afford."""

from __future__ import annotations

import numpy as np

from fastlin._kernels import passes, pointwise
from fastlin.data.blocks import Blocks
from fastlin.solvers.certificate import gap_at, is_balanced, tighten
from fastlin.solvers.hessian import CALL_COST, Spread, column_spread, pass_cost, shifted
from fastlin.solvers.linear import conjugate_gradients
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.newton import Point
from fastlin.solvers.preconditioners import LADDER, ROWS, ClassGrams, Diagonal, FullHessian, Preconditioner, SharedGram
from fastlin.solvers.problem import Problem, block_seed
from fastlin.solvers.softmax import (
    ClassMover,
    Doubted,
    Sampled,
    class_probabilities,
    evaluate_classes,
    hessian_product,
)

SAMPLED_PROBABILITIES = 2**23  # rows times classes that a sample may hold, or else a few times the model
BADLY_SCALED = 2000  # the gradient's bound over the wanted gap, when the objective is near enough
FIRST_BUDGET = 8  # passes that a Hessian model may cost before slow progress has earned more


class MultinomialObjective:
    linear = True

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._spread: Spread | None = None
        self._model: Preconditioner | None = None
        self._renewed_at: tuple[float, Point | None] = (0.0, None)
        self._renewals, self._struggles = 0, 0
        self._pass_cost, self._costs = pass_cost(problem), {kind: kind.cost(problem) for kind in LADDER}
        self._single = not problem.data.sparse and problem.data.n_values * problem.width > 100 * CALL_COST

    @property
    def spread(self) -> Spread:
        if self._spread is None:
            self._spread = column_spread(self.problem.data.blocks, self.problem.intercept)
        return self._spread

    def coarse(self) -> MultinomialObjective | None:
        problem, data = self.problem, self.problem.data
        small = pass_cost(problem) < 8 * CALL_COST
        coarse = None if small else problem.coarse(max(8 * data.n_columns, 30 * problem.width, 500))
        return None if coarse is None else type(self)(coarse)

    def learn_from(self, coarse: MultinomialObjective) -> None:
        self._spread = coarse._spread

    def evaluate(self, w: np.ndarray, for_renewal: bool, exact: bool) -> Point:
        problem = self.problem
        weights, centre = self._for_products(w, exact)
        rows, (value, gradient) = problem.data.blocks.step(evaluate_classes, weights, centre)
        if centre is not None:
            gradient = shifted(gradient, -centre)
        gradient *= problem.C
        value = problem.penalty(w) + problem.C * value
        return Point(w, value, problem.with_ridge(gradient, w), weights is w, rows)

    def _for_products(self, w: np.ndarray, exact: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """The weights to multiply by, and the centre that they are for: float32 needs centred columns."""
        if exact or not self._single or not 1e-20 < self.spread.squares.max() < 1e30:
            return w, None
        weights = w.astype(np.float32)
        if not self.problem.intercept:
            whole = self.problem.data.whole
            return weights, None if whole is not None and whole.X.values.dtype == np.float32 else self.spread.centre
        weights[-1] = w[-1] + self.spread.centre @ w[:-1]
        return weights, self.spread.centre

    def _affordable(self, passes: float) -> type[Preconditioner]:
        budget = max(FIRST_BUDGET, passes * 2) * self._pass_cost * 10**self._struggles + 10 * CALL_COST
        kinds = [kind for kind, cost in self._costs.items() if cost <= budget * (4 if kind is SharedGram else 1)]
        if kinds[-1] is ClassGrams and passes <= 1:
            return SharedGram  # often as good, for a fraction of the cost
        return kinds[-1]

    def renewal_cost(self, point: Point, passes: float) -> float:
        kind, (passes_then, then) = self._affordable(passes + 1), self._renewed_at
        cost = self._costs[kind] / self._pass_cost
        if kind is FullHessian:
            return cost if cost > 0.5 else 0.0
        # A renewal forgets what L-BFGS has learnt, so it needs a better kind of model or a point far from the last.
        if isinstance(self._model, kind) and then is not None and then.objective < 1.03 * point.objective:
            return cost + 4 * passes_then + 20
        return max(cost + 1, 3)

    def renew(self, point: Point, passes: float, struggling: bool) -> None:
        self._struggles += struggling
        self._single &= not struggling
        self._model = None  # frees its memory
        kind, problem = self._affordable(passes), self.problem
        self._renewals += 1
        if kind is FullHessian:
            size = max(ROWS * point.w.size, 2 * CALL_COST / FullHessian.row_cost(problem))
            size *= 1.3 ** (self._renewals - 1) * 4**self._struggles
        else:
            size = max(10 * ROWS * point.w.size, problem.data.n_rows / 16)
        self.rows = self._sample(point, size, kind is not Diagonal, kind is FullHessian)
        self._model = kind(problem, self.rows, self.spread)
        self._renewed_at = (passes, point._replace(rows=None))

    def _sample(self, point: Point, size: float, by_leverage: bool, exact: bool) -> Blocks:
        problem, data = self.problem, self.problem.data
        size = min(size, max(SAMPLED_PROBABILITIES / problem.width, 4 * data.n_columns))
        if size >= data.n_rows:
            return self._all_rows(point, exact)
        geometry = self.spread.geometry(problem) if by_leverage else None
        rows, total = point.rows.step(_with_leverage, geometry)
        rate = size / (total + 1e-300)
        return rows.map(_sampled, *self._for_products(point.w, exact), rate, problem.seed + self._renewals)

    def _all_rows(self, point: Point, exact: bool = True) -> Blocks:
        return point.rows.map(_sampled, *self._for_products(point.w, exact), np.inf, 0)

    def solve(self, point: Point) -> np.ndarray:
        assert self._model is not None
        return self._model.solve(point.gradient)

    def _plain_gap(self, point: Point) -> float:
        """The gap if only the intercepts' step moves the duals."""
        gradient = shifted(point.gradient, self.spread.centre) if self.problem.intercept else point.gradient
        return gap_at(self.problem, point.w, point.objective, gradient, 0.0)

    def looseness(self) -> float:
        return 2.0

    def least_gap(self, point: Point, wanted: float) -> float:
        if self.problem.lasso or isinstance(self._model, FullHessian):
            return 0.0
        plain = self._plain_gap(point)
        return plain if plain <= BADLY_SCALED * wanted else 0.0

    def _mover(self, point: Point, plain_gap: float, wanted: float) -> ClassMover | None:
        problem, model = self.problem, self._model
        assert model is not None
        if isinstance(model, FullHessian) and plain_gap > wanted / 2:
            if self._renewed_at[1] is None or self._renewed_at[1].w is not point.w:
                self.renew(point, max(self._renewed_at[0], 2), False)
            assert self._model is not None
            return ClassMover(problem, self.rows, self._model.solve, exact=True)
        if plain_gap > BADLY_SCALED * wanted:  # descent alone would take long to shrink the gradient
            rows = self._sample(point, max(ROWS * point.w.size, problem.data.n_rows / 8), True, True)

            def times(direction: np.ndarray) -> np.ndarray:
                return problem.with_ridge(problem.C * rows.sum(hessian_product, direction), direction)

            return ClassMover(problem, rows, lambda r: conjugate_gradients(times, model.solve, r, 1e-4, 30)[0])
        if not problem.intercept:
            return None
        return ClassMover(
            problem, self._sample(point, max(problem.data.n_rows / 8, 5 * problem.width, 2000), False, True), None
        )

    def certify(self, point: Point, monitor: Monitor) -> float:
        problem, wanted = self.problem, monitor.allowed_gap(point.objective)
        gap = gap_at(problem, point.w, point.objective, point.gradient, 0.0)
        proved = gap <= wanted and is_balanced(point.gradient, point.objective, gap)
        mover = None if proved else self._mover(point, self._plain_gap(point), wanted)
        if mover is not None:
            gap = tighten(problem, mover, point.w, point.objective, point.gradient, 0.0, wanted)
        monitor.offer_gap(point.objective, gap)
        return gap


def _with_leverage(rows: Doubted, geometry: np.ndarray | None) -> tuple[Doubted, float]:
    if geometry is not None:
        spreads = np.empty(rows.block.n_rows)
        passes.spreads(rows.block.X, geometry[0], geometry[1], spreads)
        rows = rows._replace(doubts=np.fmin(rows.doubts * spreads, 1))
    return rows, float(rows.doubts.sum())


def _sampled(rows: Doubted, W: np.ndarray, centre: np.ndarray | None, rate: float, seed: int) -> Sampled:
    block, scales = rows.block, rows.block.row_weights()
    if rate < np.inf:
        picks, chances = pointwise.draw(block.labels, np.full(W.shape[1], rate), rows.doubts, block_seed(seed, block))
        block, scales = block.take(picks), scales[picks] / chances
    probabilities = class_probabilities(block, W, centre)
    return Sampled(block, scales, probabilities, probabilities)
