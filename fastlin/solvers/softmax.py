"""The multinomial loss on blocks: its passes, its Hessian on sampled rows, and the moves of its duals."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlin._kernels import softmax
from fastlin.data.block import Block
from fastlin.data.blocks import Blocks
from fastlin.solvers.linear import Cholesky
from fastlin.solvers.problem import Problem


class Doubted(NamedTuple):
    block: Block
    doubts: np.ndarray  # each row's weighted curvature, roughly


def evaluate_classes(
    block: Block, W: np.ndarray, centre: np.ndarray | None, with_gradient: bool = True
) -> tuple[Doubted, tuple[float, np.ndarray | None]]:
    """The weighted loss and its gradient, in W's type. With `centre`, both W and the gradient are for centred rows."""
    gradient = np.zeros(W.shape) if with_gradient else None
    doubts, value, intercepts = np.empty(block.n_rows), 0.0, np.ascontiguousarray(W[-1])
    with np.errstate(all="ignore"):  # the caller sees a NaN in the value, and finds its cause
        for tile in block.tiles(W.shape[1], centre, W.dtype.type):
            scores, weights = tile.products(W), None if block.weights is None else block.weights[tile.rows]
            value += softmax.residuals(scores, intercepts, block.labels[tile.rows], weights, doubts[tile.rows])
            if gradient is not None:
                tile.add_transposed(scores, gradient)
    return Doubted(block, doubts), (value, gradient)


def class_probabilities(block: Block, W: np.ndarray, centre: np.ndarray | None = None) -> np.ndarray:
    out = np.empty((block.n_rows, W.shape[1]))
    for tile in block.tiles(W.shape[1], centre, W.dtype.type):
        out[tile.rows] = tile.times(W)
    if block.n_rows:
        softmax.probabilities(out)
    return out


class Sampled(NamedTuple):
    """Rows whose Hessian is sum(scale * (diag(p) - p p^T) ⊗ [x, 1] [x, 1]^T), per unit of C."""

    block: Block
    scales: np.ndarray
    probabilities: np.ndarray
    duals: np.ndarray  # a distribution for each row, which a certificate may move

    def class_curvatures(self) -> np.ndarray:
        return self.scales[:, None] * self.probabilities * np.maximum(1 - self.probabilities, 1e-16)


def hessian_product(rows: Sampled, direction: np.ndarray) -> np.ndarray:
    image = np.zeros(direction.shape)
    for tile in rows.block.tiles(direction.shape[1]):
        moves = tile.times(direction)
        softmax.bend(moves, rows.probabilities[tile.rows], rows.scales[tile.rows])
        tile.add_transposed(moves, image)
    return image


def _intercept_hessian(rows: Sampled) -> np.ndarray:
    roots = rows.probabilities * np.sqrt(rows.scales)[:, None]
    hessian = -(roots.T @ roots)
    np.fill_diagonal(hessian, 0)
    np.fill_diagonal(hessian, -hessian.sum(axis=1))  # each row sums to 0; this way nothing cancels
    return hessian


class ClassMover:
    """Moves the duals of sampled rows by `solve`'s step. Unless that is `exact`, the intercepts' step follows it."""

    def __init__(
        self, problem: Problem, rows: Blocks, solve: Callable[[np.ndarray], np.ndarray] | None, exact: bool = False
    ) -> None:
        self.problem, self.rows, self._solve, self._exact = problem, rows, solve, exact
        self._intercepts: Cholesky | None = None

    def move(self, residual: np.ndarray, only_balance: bool) -> tuple[np.ndarray, np.ndarray, float]:
        if self._solve is None or only_balance:
            return self._balance(residual[-1], residual.shape)
        step, pull, gap_change = self._apply(self._solve(residual))
        if self._exact or not self.problem.intercept:
            return step, pull, gap_change
        more_step, more_pull, more_change = self._balance(residual[-1] - pull[-1], residual.shape)
        return step + more_step, pull + more_pull, gap_change + more_change

    def _balance(self, imbalance: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, float]:
        if self._intercepts is None:
            hessian = self.problem.C * self.rows.sum(_intercept_hessian)
            self._intercepts = Cholesky(hessian + hessian.diagonal().min() / len(hessian) + 1e-300)
        step = np.zeros(shape)
        step[-1] = self._intercepts.solve(imbalance)
        return self._apply(step)

    def _apply(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        self.rows, (pull, gap_change) = self.rows.step(_move, step)
        return step, self.problem.C * pull, self.problem.C * gap_change


def _move(rows: Sampled, step: np.ndarray) -> tuple[Sampled, tuple[np.ndarray, float]]:
    pull, duals, gap_change, weights = np.zeros(step.shape), rows.duals.copy(), 0.0, rows.block.row_weights()
    only_intercepts = not step[:-1].any()
    for tile in rows.block.tiles(step.shape[1]):
        span = tile.rows
        moves = np.repeat(step[-1:], span.stop - span.start, axis=0) if only_intercepts else tile.times(step)
        softmax.bend(moves, rows.probabilities[span], rows.scales[span])
        softmax.lower_duals(moves, weights[span], duals[span])
        tile.add_transposed(moves, pull)
        gap_change += _gaps(rows, span, duals, weights) - _gaps(rows, span, rows.duals, weights)
    return rows._replace(duals=duals), (pull, gap_change)


def _gaps(rows: Sampled, span: slice, duals: np.ndarray, weights: np.ndarray) -> float:
    """A row's share of the gap is the divergence of its duals from its probabilities."""
    if duals is rows.probabilities:
        return 0.0
    terms = softmax.divergences(duals[span].ravel(), rows.probabilities[span].ravel())
    return float((weights[span] @ terms.reshape(-1, duals.shape[1])).sum())
