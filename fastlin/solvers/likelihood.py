"""The logistic likelihood of any number of classes, with exact second derivatives. The first class scores 0."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from fastlin._kernels import passes
from fastlin.data.block import Block
from fastlin.data.blocks import Blocks
from fastlin.data.dataset import Dataset
from fastlin.solvers.design import Design
from fastlin.solvers.losses import LOGISTIC
from fastlin.solvers.softmax import class_probabilities, evaluate_classes


class Scored(NamedTuple):
    block: Block
    W: np.ndarray
    scores: np.ndarray | None  # of two classes


class Likelihood(NamedTuple):
    coefficients: np.ndarray
    loss: float  # minus the log-likelihood
    gradient: np.ndarray
    rows: Blocks  # of Scored


def likelihood(data: Dataset, design: Design, coefficients: np.ndarray) -> Likelihood:
    rows, (loss, gradient) = data.blocks.step(_evaluate, design.weights(coefficients))
    return Likelihood(coefficients, loss, design.gradient(gradient), rows)


def with_first_class(W: np.ndarray) -> np.ndarray:
    return np.column_stack([np.zeros(len(W)), W])


def class_scores(block: Block, W: np.ndarray) -> np.ndarray:
    """A row for each class. Offsets are left out."""
    scores = np.zeros((W.shape[1] + 1, block.n_rows))
    if W.shape[1] == 1:
        passes.scores(block.X, W.ravel(), scores[1])
    else:
        for tile in block.tiles(W.shape[1]):
            scores[1:, tile.rows] = tile.times(W).T
    return scores


def _evaluate(block: Block, W: np.ndarray) -> tuple[Scored, tuple[float, np.ndarray]]:
    if W.shape[1] > 1:
        loss, full = evaluate_classes(block, with_first_class(W), None)[1]
        assert full is not None
        return Scored(block, W, None), (loss, full[:, 1:])
    gradient, scores = np.zeros(len(W)), np.empty(block.n_rows)
    loss = passes.evaluate(
        block.X, block.labels, block.weights, block.offsets, LOGISTIC.code, W.ravel(), gradient, scores
    )
    return Scored(block, W, scores), (loss, gradient[:, None])


def information(rows: Scored, design: Design) -> np.ndarray:
    """The Hessian of the loss, in the order of the flattened coefficients."""
    block = rows.block
    if rows.scores is not None:
        curvatures = LOGISTIC.curvatures(LOGISTIC.slopes(np.abs(rows.scores)))  # the small side keeps its digits
        return design.gram(block, curvatures if block.weights is None else curvatures * block.weights)
    p, weights = _probabilities(rows), block.row_weights()

    def part(j: int, k: int) -> np.ndarray:
        if j == k:
            return design.gram(block, weights * p[j] * np.delete(p, j, axis=0).sum(axis=0))
        return -design.gram(block, weights * p[j] * p[k])

    return _by_classes(part, len(design.kept), len(p) - 1)


def gradient_squares(rows: Scored, design: Design, factors: np.ndarray | None) -> np.ndarray:
    """The sum of the rows' gradients' outer products. Sample weights count rows; class `factors` scale gradients."""
    block = rows.block
    weights = block.row_weights() if factors is None else block.row_weights() * factors[block.labels]
    if rows.scores is not None:
        return design.gram(block, weights * LOGISTIC.slopes(rows.scores * block.signs()) ** 2)
    residuals = _probabilities(rows)
    residuals[block.labels, np.arange(block.n_rows)] -= 1

    def part(j: int, k: int) -> np.ndarray:
        return design.gram(block, weights * residuals[j] * residuals[k])

    return _by_classes(part, len(design.kept), len(residuals) - 1)


def _probabilities(rows: Scored) -> np.ndarray:
    return class_probabilities(rows.block, with_first_class(rows.W)).T.copy()


def _by_classes(part: Callable[[int, int], np.ndarray], size: int, width: int) -> np.ndarray:
    matrix = np.empty((size * width, size * width))
    for j, k in combinations_with_replacement(range(width), 2):
        matrix[j::width, k::width] = matrix[k::width, j::width] = part(j + 1, k + 1)
    return matrix


def largest_shift(block: Block, W: np.ndarray) -> float:
    """The most that these weights part two of a row's scores."""
    if W.shape[1] == 1:
        scores = block.products(W.ravel())
        return float(max(scores.max(initial=0), -scores.min(initial=0)))
    return float(np.ptp(class_scores(block, W), axis=0).max(initial=0))
