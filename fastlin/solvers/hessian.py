"""Newton systems of a two-class problem: ridge + scale * sum(curvature * [x, 1] [x, 1]^T), over some rows."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from fastlin._kernels import passes
from fastlin.data.block import Block
from fastlin.data.blocks import Blocks, LocalBlocks
from fastlin.data.dataset import Dataset
from fastlin.data.gram import gram, has_short_rows
from fastlin.solvers.linear import MAX_FACTORED, Cholesky, Operator, conjugate_gradients
from fastlin.solvers.problem import Problem
from fastlin.solvers.row_space import row_space_inverse

SINGLE_COLUMNS = 96  # from here on, float32 Gram matrices are worth their error
HEAVY = 1e7  # times the least curvature of any column
CALL_COST = 2e5  # what the Python around a pass costs, in values read


class Curved(NamedTuple):
    """Rows with their weights in a Hessian, per unit of C."""

    block: Block
    curvatures: np.ndarray


def without_faint_rows(curvatures: np.ndarray, share: float, kept: float = 0.0) -> np.ndarray:
    """Zero the smallest curvatures, up to a share of their sum, but keep the share `kept` of the rows.

    Well-fitted rows are many, and add little.
    """
    ordered = np.sort(curvatures[:: len(curvatures) // 5000 + 1])
    if len(ordered) < 1000 or kept >= 1:
        return curvatures
    least = ordered[min(np.searchsorted(ordered.cumsum(), share * ordered.sum()), int((1 - kept) * (len(ordered) - 1)))]
    return np.where(curvatures >= least, curvatures, 0.0)


def faint_rows_dropped(rows: Curved, share: float, kept: float = 0.0) -> Curved:
    return rows._replace(curvatures=without_faint_rows(rows.curvatures, share, kept))


def gram_row_cost(data: Dataset) -> float:
    """What one row of a Gram matrix costs, in values read."""
    d, length = data.n_columns, data.n_values / max(data.n_rows, 1)
    if data.sparse and has_short_rows(data.n_values, data.n_rows, d):
        return 60 + 10 * length + 0.7 * length**2
    return 60 + 6 * d + d**2 / 25


def gram_type(problem: Problem, largest_entry: float) -> type:
    """Float32 where it pays, and where its rounding of the Hessian stays near the ridge, which bounds any harm."""
    pays = problem.data.n_columns >= SINGLE_COLUMNS and not has_short_rows(
        problem.data.n_values, problem.data.n_rows, problem.data.n_columns
    )
    return np.float32 if pays and largest_entry < 1e7 * problem.ridge and not problem.lasso else np.float64


def factor_cost(size: int) -> float:
    return size**3 / 40 + 12 * size**2 if size <= MAX_FACTORED else np.inf


def pass_cost(problem: Problem) -> float:
    """What a pass costs, in values read. BLAS makes further classes much cheaper than the first."""
    data, width = problem.data, problem.width
    per_class = (data.n_values * (1 if data.sparse else 0.14) + 10 * data.n_rows) if width > 1 else 0
    return data.work * (2 if data.sparse else 1) + width * (per_class + 8 * data.n_columns) + CALL_COST


class Spread(NamedTuple):
    """The columns' weighted means, and their weighted sums of squares about them (the constant's comes last)."""

    centre: np.ndarray
    squares: np.ndarray

    @classmethod
    def from_moments(cls, moments: np.ndarray, centred: bool) -> Spread:
        sums, squares = moments
        if not np.isfinite(squares.sum()):
            raise OverflowError
        centre = sums[:-1] / np.maximum(sums[-1], 1e-300) if centred else np.zeros_like(sums[:-1])
        squares[:-1] = np.maximum(squares[:-1] - centre * sums[:-1], 1e-15 * squares[:-1])
        return cls(centre, squares)

    def geometry(self, problem: Problem) -> np.ndarray:
        """The centre and metric in which a row's spread is its leverage, were the columns uncorrelated."""
        centre = 0 * self.centre if problem.data.sparse else self.centre  # a sparse row's zeros are not visited
        return np.array([np.append(centre, 0), 1 / np.maximum(self.squares + problem.ridge / problem.C, 1e-300)])


def column_spread(rows: Blocks, centred: bool) -> Spread:
    return Spread.from_moments(rows.sum(_moments), centred)


def _moments(rows: Any) -> np.ndarray:
    return rows.moments(rows.row_weights()) if isinstance(rows, Block) else rows.block.moments(rows.curvatures)


def shifted(vector: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """A gradient for the columns [x, 1], as one for [x - centre, 1]."""
    result = vector.copy()
    result[:-1] -= centre * vector[-1] if vector.ndim == 1 else np.outer(centre, vector[-1])
    return result


def solve_centred(solve: Operator, gradient: np.ndarray, centre: np.ndarray, intercept: bool) -> np.ndarray:
    """The step for the columns [x, 1], from a solver for [x - centre, 1], or for x alone without an intercept."""
    if not intercept:
        step = np.zeros(gradient.shape)
        step[:-1] = solve(gradient[:-1])
        return step
    step = solve(shifted(gradient, centre))
    step[-1] -= centre @ step[:-1]
    return step


class FactoredHessian:
    """Holds the Gram matrix of the centred rows, and solves by Cholesky."""

    def __init__(self, problem: Problem, gram: np.ndarray, centre: np.ndarray, scale: float, dtype: type) -> None:
        self.problem, self.gram, self.centre, self.scale, self.dtype = problem, gram, centre, scale, dtype
        self._cholesky: Cholesky | None = None

    def damped(self, extra: np.ndarray) -> FactoredHessian:
        """This Hessian plus `extra`, a Gram matrix that is already scaled."""
        return FactoredHessian(self.problem, self.gram + extra / self.scale, self.centre, self.scale, self.dtype)

    def matrix(self) -> np.ndarray:
        """For the centred columns, and the intercept if there is one."""
        problem = self.problem
        size = len(self.centre) + problem.intercept
        matrix = self.gram[:size, :size] * self.scale
        matrix.ravel()[: len(self.centre) * (size + 1) : size + 1] += problem.ridge
        if problem.intercept:  # perhaps no row has curvature: then a line search finds the length
            matrix[-1, -1] = max(matrix[-1, -1], 1e-12 * self.scale * problem.data.class_weights.min())
        return matrix

    @classmethod
    def of(
        cls, problem: Problem, rows: Blocks, centre: np.ndarray, scale: float, dtype: type = np.float64
    ) -> FactoredHessian:
        return cls(problem, rows.sum(gram_of, centre, dtype), centre, scale, dtype)

    def changed(self, rows: Blocks, change: Callable[[Any], Curved], scale: float) -> FactoredHessian:
        """The Hessian after each row's curvature has moved by `change(rows)`."""
        more = rows.sum(gram_of_change, change, self.centre, self.dtype)
        if more is None and scale == self.scale:
            return self
        total = self.gram if more is None else np.add(more, self.gram, out=more)
        return FactoredHessian(self.problem, total, self.centre, scale, self.dtype)

    def solve(self, gradient: np.ndarray, accuracy: float = 0.0) -> np.ndarray:
        if self._cholesky is None:
            self._cholesky = Cholesky(self.matrix(), self.dtype)
        return solve_centred(self._cholesky.solve, gradient, self.centre, self.problem.intercept)


def gram_of(rows: Any, centre: np.ndarray, dtype: type) -> np.ndarray:
    return gram(rows.block, rows.curvatures, centre, dtype)


def gram_of_change(rows: Any, change: Callable[[Any], Curved], centre: np.ndarray, dtype: type) -> np.ndarray | None:
    moved = change(rows)
    return gram_of(moved, centre, dtype) if np.count_nonzero(moved.curvatures) else None


class IterativeHessian:
    """Solves by conjugate gradients, preconditioned by the diagonal of the centred columns.

    With few rows, it uses the exact inverse instead, if that costs no more than `budget` products. A solve stops
    at `limit` of them.
    """

    def __init__(self, problem: Problem, rows: Blocks, scale: float, budget: float = 0.0, limit: int = 1000) -> None:
        self._limit = limit
        self.problem, self.scale, self.products, self._budget = problem, scale, 0, budget
        self._rows, (moments, work, count) = rows.step(_compacted)
        self._rows = self._rows.expecting(work)
        self.work = work
        self._solved: tuple[np.ndarray, np.ndarray] | None = None
        self.spread = Spread.from_moments(moments, problem.intercept)
        # The full diagonal slows well-scaled sparse problems down; a share of it still evens out the units.
        self._diagonal = problem.ridge + 0.1 * scale * self.spread.squares + 1e-300
        self._heavy = self._diagonal > HEAVY * self._diagonal[:-1].min()
        self._heavy &= np.count_nonzero(self._heavy) <= 32
        self._heavy[-1] = False
        self._mass = max(scale * self.spread.squares[-1], 1e-12 * scale * problem.data.class_weights.min())
        self._inverse: Operator | None = None
        self._damping: np.ndarray | None = None
        cost = factor_cost(count) + work * count / (6 if problem.data.sparse else 25) + 5 * CALL_COST
        affordable = 0 < count < problem.data.n_columns and cost < budget * (2 * work + CALL_COST / 2)
        self.setup_cost = cost if affordable else 0.0
        if affordable and isinstance(self._rows, LocalBlocks):
            self._inverse = row_space_inverse(list(self._rows.values), self.spread.centre, scale, problem.ridge)

    def changed(self, rows: Blocks, change: Callable[[Any], Curved], scale: float) -> IterativeHessian:
        return IterativeHessian(self.problem, rows, scale, self._budget)

    def damped(self, extra: np.ndarray) -> IterativeHessian:
        """This Hessian plus a diagonal, unless that would spoil an exact inverse."""
        if self._inverse is not None:
            return self
        twin = copy(self)
        twin._damping, twin._diagonal, twin._solved = extra, self._diagonal + extra, None
        return twin

    def diagonal_decrement(self, gradient: np.ndarray) -> float:
        """gradient . step, if each weight moved alone."""
        slopes = shifted(gradient, self.spread.centre)[:-1]
        return float(slopes @ (slopes / (self.problem.ridge + self.scale * self.spread.squares[:-1])))

    def _times(self, direction: np.ndarray) -> np.ndarray:
        """The product for the centred columns, which leaves the intercept out."""
        centre, step = self.spread.centre, direction.copy()
        step[-1] = -(centre @ step[:-1]) if self.problem.intercept else 0
        image = self._rows.sum(_gram_product, step)
        image *= self.scale
        if self.problem.intercept:
            image[:-1] -= centre * image[-1]
        if self._damping is not None:
            image += self._damping * direction
        image[-1] = 0
        return self.problem.with_ridge(image, direction)

    def solve(self, gradient: np.ndarray, accuracy: float = 0.02) -> np.ndarray:
        if self._solved is not None and np.array_equal(self._solved[0], gradient):
            return self._solved[1].copy()  # a certificate's first move is the Newton step
        target = shifted(gradient, self.spread.centre)
        target[-1] = 0
        precondition = self._inverse or (lambda r: r / self._diagonal)
        step, products = conjugate_gradients(self._times, precondition, target, accuracy, self._limit)
        self.products += products
        if self._heavy.any():
            # What is left in these columns is nothing to the model's value, but would swamp a duality gap.
            inverse = self._heavy / self._diagonal
            more, products = conjugate_gradients(
                self._times, lambda r: r * inverse, target - self._times(step), 1e-12, 40
            )
            step += more
            self.products += products + 1
        if self.problem.intercept:
            step[-1] = gradient[-1] / self._mass - self.spread.centre @ step[:-1]
        self._solved = gradient.copy(), step.copy()
        return step


def _compacted(rows: Any) -> tuple[Curved, tuple[np.ndarray, int, int]]:
    block, curvatures, picks = rows.block, rows.curvatures, (rows.curvatures > 0).nonzero()[0]
    kept = Curved(block, curvatures) if len(picks) == block.n_rows else Curved(block.take(picks), curvatures[picks])
    if kept.block.X.strided and block.X.picks is None and 6 * len(picks) > block.n_rows:
        kept = Curved(block, curvatures)  # too many to copy, and whole columns are that much quicker to read
    return kept, (kept.block.moments(kept.curvatures), kept.block.X.n_values, kept.block.n_rows)


def _gram_product(rows: Curved, direction: np.ndarray) -> np.ndarray:
    image = np.zeros(len(direction))
    passes.add_gram_product(rows.block.X, rows.curvatures, direction, image)
    return image


class InterceptHessian:
    """Solves for the intercept alone."""

    def __init__(self, rows: Blocks, scale: float) -> None:
        self.scale, self._mass = scale, scale * rows.sum(_total_curvature) + 1e-300

    def changed(self, rows: Blocks, change: Callable[[Any], Curved], scale: float) -> InterceptHessian:
        return InterceptHessian(rows, scale)

    def solve(self, gradient: np.ndarray, accuracy: float = 0.0) -> np.ndarray:
        step = np.zeros(len(gradient))
        step[-1] = gradient[-1] / self._mass
        return step


def _total_curvature(rows: Any) -> float:
    return float(rows.curvatures.sum())
