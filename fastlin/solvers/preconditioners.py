"""Models of the multinomial Hessian, from the cheapest to the exact one.

Adding one vector to every class's weights changes no probability, and the optimum's weights sum to 0 over the
classes. Each model keeps its steps in that subspace.
"""

from __future__ import annotations

import numpy as np

from fastlin._kernels import pointwise, products
from fastlin.data.blocks import Blocks
from fastlin.data.gram import gram
from fastlin.data.team import checkpoint
from fastlin.solvers.hessian import CALL_COST, SINGLE_COLUMNS, Spread, factor_cost, gram_row_cost, solve_centred
from fastlin.solvers.linear import Cholesky
from fastlin.solvers.problem import Problem, block_seed
from fastlin.solvers.softmax import Sampled

MAX_CLASS_GRAMS = 2**27  # float32 values in all the classes' factors together
CLASS_ROWS = 4  # for each column, in one class's sample
ROWS = 8  # for each unknown, in other samples
SHARED_ROWS = 2000  # the fewest for one covariance


def _balanced(step: np.ndarray) -> np.ndarray:
    step -= (step @ np.full(step.shape[1], 1 / step.shape[1]))[:, None]
    return step


def _resample(rows: Sampled, importance: np.ndarray, rate: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    labels = np.zeros(len(importance), np.int32)
    return pointwise.draw(labels, np.array([rate]), np.ascontiguousarray(importance), block_seed(seed, rows.block))


class Diagonal:
    """Each class's own diagonal, with the columns centred for that class."""

    @staticmethod
    def cost(problem: Problem) -> float:
        return 0.0

    def __init__(self, problem: Problem, rows: Blocks, spread: Spread) -> None:
        self.intercept = problem.intercept
        sums, squares = problem.C * rows.sum(_class_moments)
        mass = sums[-1] + 1e-300
        self._centres = sums[:-1] / mass if problem.intercept else None
        if self._centres is not None:
            squares[:-1] = np.maximum(squares[:-1] - self._centres * sums[:-1], 1e-15 * squares[:-1])
        squares[:-1] *= 0.3
        squares[:-1] += problem.ridge
        squares[-1] = mass if problem.intercept else np.inf
        self._inverse = np.reciprocal(squares, out=squares)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        if self._centres is None:
            return _balanced(gradient * self._inverse)
        step = gradient.copy()
        step[:-1] -= self._centres * gradient[-1]
        step *= self._inverse
        step[-1] -= np.einsum("jk,jk->k", self._centres, step[:-1])
        return _balanced(step)


def _class_moments(rows: Sampled, squares: bool = True) -> np.ndarray:
    curvatures = rows.class_curvatures()
    out = np.zeros((1 + squares, rows.block.X.n_columns + 1, curvatures.shape[1]))
    for tile in rows.block.tiles(curvatures.shape[1]):
        tile.add_transposed(curvatures[tile.rows], out[0])
        if squares:
            tile.add_transposed(curvatures[tile.rows], out[1], squared=True)
    return out


def _row_masses(rows: Sampled) -> np.ndarray:
    return rows.scales * np.maximum(1 - np.einsum("ik,ik->i", rows.probabilities, rows.probabilities), 1e-16)


def _gram_type(problem: Problem, spread: Spread) -> type:
    return np.float32 if problem.data.n_columns >= SINGLE_COLUMNS and spread.squares.max() < 1e30 else np.float64


def _pooled_gram(rows: Sampled, centre: np.ndarray, dtype: type, share: float, seed: int) -> np.ndarray:
    """The sum of the classes' Gram matrices. The rows were drawn by leverage, so an even thinning keeps that."""
    picks, chances = _resample(rows, np.ones(rows.block.n_rows), share, seed)
    return gram(rows.block.take(picks), _row_masses(rows)[picks] / chances, centre, dtype)


def _n_rows(rows: Sampled) -> int:
    return rows.block.n_rows


class SharedGram:
    """One covariance for all classes. Each has its own mean and mass, and classes of like mass share a factor."""

    @staticmethod
    def cost(problem: Problem) -> float:
        data = problem.data
        rows = min(data.n_rows, max(ROWS * data.n_columns, SHARED_ROWS))
        return rows * gram_row_cost(data) + 3 * factor_cost(data.n_columns + 1) + 8 * CALL_COST

    def __init__(self, problem: Problem, rows: Blocks, spread: Spread) -> None:
        self.intercept, size = problem.intercept, problem.data.n_columns
        share = max(ROWS * size, SHARED_ROWS) / rows.sum(_n_rows)
        dtype = _gram_type(problem, spread)
        sums = rows.sum(_class_moments, False)[0]
        centre = sums[:-1].sum(axis=1) / (sums[-1].sum() + 1e-300)
        pooled = rows.sum(_pooled_gram, centre, dtype, share, problem.seed)
        self._masses = problem.C * sums[-1] + 1e-300
        self._centres = sums[:-1] / (sums[-1] + 1e-300)
        covariance = pooled[:-1, :-1] / (pooled[-1, -1] + 1e-300)
        levels = np.round(np.log(self._masses / np.median(self._masses)) / np.log(3)).clip(-4, 4)
        self._groups = [np.flatnonzero(levels == level) for level in np.unique(levels)]
        self._factors = []
        for members in self._groups:
            matrix = covariance * np.exp(np.log(self._masses[members]).mean())
            matrix.ravel()[:: size + 1] += problem.ridge
            self._factors.append(Cholesky(matrix, dtype))
        if not problem.intercept:  # then a class's mean is a term of rank one, for the Sherman-Morrison formula
            self._solved = self._solve_each(self._centres)
            self._shares = 1 / (1 / self._masses + np.einsum("jk,jk->k", self._centres, self._solved))

    def _solve_each(self, columns: np.ndarray) -> np.ndarray:
        if len(self._factors) == 1:
            return self._factors[0].solve_each(columns)
        out = np.empty(columns.shape)
        for members, factor in zip(self._groups, self._factors, strict=True):
            out[:, members] = factor.solve_each(columns[:, members])
        return out

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        step = np.zeros(gradient.shape)
        if self.intercept:
            step[:-1] = self._solve_each(gradient[:-1] - self._centres * gradient[-1])
            step[-1] = gradient[-1] / self._masses - np.einsum("jk,jk->k", self._centres, step[:-1])
        else:
            along = self._shares * np.einsum("jk,jk->k", self._solved, gradient[:-1])
            step[:-1] = self._solve_each(gradient[:-1]) - self._solved * along
        return _balanced(step)


class ClassGrams:
    """The Hessian's diagonal blocks, each from rows drawn by that class's curvature."""

    @staticmethod
    def cost(problem: Problem) -> float:
        data, size = problem.data, problem.data.n_columns + 1
        if problem.width * size**2 > MAX_CLASS_GRAMS:
            return np.inf
        rows = min(data.n_rows, ClassGrams.rows(size))
        return problem.width * (rows * gram_row_cost(data) + factor_cost(size) / 2 + 5 * CALL_COST)

    @staticmethod
    def rows(size: int) -> int:
        return max(CLASS_ROWS * size, 1500)

    def __init__(self, problem: Problem, rows: Blocks, spread: Spread) -> None:
        self.intercept, self._centre, self._team = problem.intercept, spread.centre, problem.data.team
        size, dtype = problem.data.n_columns + 1, _gram_type(problem, spread)
        count = self.rows(size)
        rows, masses = rows.step(_by_class)
        self._factors: list[Cholesky] = []

        def factor(matrix: np.ndarray) -> Cholesky:
            matrix *= problem.C
            matrix.ravel()[: -1 : size + 1] += problem.ridge
            return Cholesky(matrix if problem.intercept else matrix[:-1, :-1], dtype)

        for first in range(0, problem.width, 2 * self._team.size):
            jobs = [
                rows.sum(_class_gram, k, count / (masses[k] + 1e-300), spread.centre, dtype, problem.seed + k)
                for k in range(first, min(first + 2 * self._team.size, problem.width))
            ]
            self._factors += self._team.map(factor, jobs)

    def _solve_each(self, gradient: np.ndarray) -> np.ndarray:
        return np.column_stack([factor.solve(column) for factor, column in zip(self._factors, gradient.T, strict=True)])

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return _balanced(solve_centred(self._solve_each, gradient, self._centre, self.intercept))


def _by_class(rows: Sampled) -> tuple[tuple[Sampled, np.ndarray], np.ndarray]:
    curvatures = np.ascontiguousarray(rows.class_curvatures().T)
    return (rows, curvatures), curvatures.sum(axis=1)


def _class_gram(
    state: tuple[Sampled, np.ndarray], k: int, rate: float, centre: np.ndarray, dtype: type, seed: int
) -> np.ndarray:
    rows, curvatures = state
    picks, chances = _resample(rows, curvatures[k], rate, seed)
    return gram(rows.block.take(picks), curvatures[k, picks] / chances, centre, dtype)


class FullHessian:
    """Every pair of weights, in the order of `W.ravel()`."""

    @staticmethod
    def row_cost(problem: Problem) -> float:
        size = (problem.data.n_columns + 1) * problem.width
        return size**2 / 12 + 10 * size

    @staticmethod
    def cost(problem: Problem) -> float:
        size = (problem.data.n_columns + 1) * problem.width
        return min(problem.data.n_rows, ROWS * size) * FullHessian.row_cost(problem) + factor_cost(size) + 3 * CALL_COST

    def __init__(self, problem: Problem, rows: Blocks, spread: Spread) -> None:
        self.problem, self.centre = problem, spread.centre
        size, width = problem.data.n_columns + problem.intercept, problem.width
        blocks = problem.C * rows.sum(_full_hessian, spread.centre)[:size, :, :size]
        columns = np.arange(size)
        diagonal = blocks[columns, :, columns]
        diagonal[: problem.data.n_columns] += problem.ridge * np.eye(width)
        # The gradient has no part along the sum over classes. Curvature there only keeps the matrix definite.
        free = slice(problem.data.n_columns if problem.lasso else 0, None)
        diagonal[free] += np.einsum("jkk->jk", diagonal[free]).min(axis=1)[:, None, None] / width + 1e-300
        blocks[columns, :, columns] = diagonal
        self._matrix = blocks.reshape(size * width, -1)
        self._cholesky: Cholesky | None = None

    def matrix(self) -> np.ndarray:
        return self._matrix

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        if self._cholesky is None:
            self._cholesky = Cholesky(self._matrix)
        return _balanced(solve_centred(self._cholesky.solve, gradient, self.centre, self.problem.intercept))


def _full_hessian(rows: Sampled, centre: np.ndarray) -> np.ndarray:
    block, width, size = rows.block, rows.probabilities.shape[1], len(centre) + 1
    hessian, roots, height = (
        np.zeros((size * width, size * width)),
        np.sqrt(rows.scales),
        max(2**17 // size // width, 512),
    )
    for start in range(0, block.n_rows, height):
        checkpoint()
        tile = np.empty((min(height, block.n_rows - start), size))
        products.densify(block.X, start, centre, roots, tile)
        tile = (tile[:, None, :] * rows.probabilities[start : start + height, :, None]).reshape(len(tile), -1)
        hessian -= tile.T @ tile
    hessian = hessian.reshape(width, size, width, size).transpose(1, 0, 3, 2).copy()
    own = np.einsum("ikjk->ikj", hessian)
    own[:] = 0
    own[:] = -hessian.sum(axis=3)  # p (1 - p) is p times the other classes' probabilities: nothing cancels
    return hessian


Preconditioner = Diagonal | SharedGram | ClassGrams | FullHessian
LADDER: tuple[type[Preconditioner], ...] = (Diagonal, SharedGram, ClassGrams, FullHessian)
