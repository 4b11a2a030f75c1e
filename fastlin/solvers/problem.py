"""What a certified solver minimises: penalty(w) + C * sum(weight * loss)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastlin._kernels import pointwise
from fastlin.data.block import Block
from fastlin.data.dataset import Dataset
from fastlin.solvers.losses import HINGE, LOGISTIC, Loss

THINNING = 8  # rows of a problem for each row of its coarse version


class Problem(NamedTuple):
    """Weights are a vector, or past two classes a column for each class. The intercept comes last, 0 if unused."""

    data: Dataset
    loss: Loss  # past two classes, the logistic loss is multinomial
    C: float
    ridge: float = 1.0  # the penalty is ridge / 2 * |w|^2 + lasso * |w|_1
    lasso: float = 0.0
    intercept: bool = True
    seed: int = 0
    has_offsets: bool = False
    row_gram: np.ndarray | None = None  # X X^T in float32, where sweeps gain from it

    @property
    def width(self) -> int:
        """The number of weight vectors."""
        return 1 if self.data.n_classes == 2 else self.data.n_classes

    def zeros(self) -> np.ndarray:
        size = self.data.n_columns + 1
        return np.zeros(size if self.width == 1 else (size, self.width))

    def penalty(self, w: np.ndarray) -> float:
        value = self.ridge / 2 * float(np.vdot(w[:-1], w[:-1])) if self.ridge else 0.0
        return value + self.lasso * float(np.abs(w[:-1]).sum()) if self.lasso else value

    def with_ridge(self, loss_gradient: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Turn the gradient of C * sum(weight * loss) into that of the smooth part of the objective, in place."""
        if self.ridge:
            loss_gradient[:-1] += w[:-1] if self.ridge == 1 else self.ridge * w[:-1]
        if not self.intercept:
            loss_gradient[-1] = 0
        return loss_gradient

    def null_model(self) -> tuple[np.ndarray, float]:
        """w = 0 with the best intercept, and its objective."""
        totals, w = self.data.class_weights, self.zeros()
        if self.width > 1:
            logs = np.log(totals / totals.sum()) if self.intercept else np.full(self.width, -math.log(self.width))
            w[-1] = logs - logs.mean() if self.intercept else 0
            return w, -self.C * float(totals @ logs)
        negative, positive = totals.tolist()
        if self.intercept and self.loss == LOGISTIC:
            w[-1] = math.log(positive / negative)
        elif self.intercept:
            w[-1] = (
                np.sign(positive - negative) if self.loss == HINGE else (positive - negative) / (positive + negative)
            )
        if self.has_offsets:
            return self._null_model_with_offsets(w)
        return w, self.C * float(totals @ self.loss.values(np.array([-w[-1], w[-1]])))

    def _null_model_with_offsets(self, w: np.ndarray) -> tuple[np.ndarray, float]:
        from scipy.optimize import brentq

        def terms(b: float) -> np.ndarray:
            return self.data.blocks.sum(_offset_terms, self.loss, b)

        if self.intercept:
            reach = max(self.data.blocks.collect(_largest_offset)) + 1
            w[-1] = brentq(lambda b: terms(b)[1], w[-1] - reach, w[-1] + reach)
        return w, self.C * float(terms(w[-1])[0])

    def coarse(self, least_rows: float) -> Problem | None:
        """The problem on a random eighth of the rows, reweighted, if that leaves `least_rows` and saves time.

        Small classes keep more of their rows, and heavy rows are likelier to stay.
        """
        data = self.data
        if data.n_rows < THINNING * least_rows or data.work * self.width < data.round_cost:
            return None
        kept = data.n_rows / THINNING
        wanted = np.maximum(kept * data.class_weights / data.class_weights.sum(), kept / (4 * data.n_classes))
        sample = data.select(data.blocks, _thin, wanted / data.class_weights, self.seed)
        if not sample.class_weights.all() or sample.n_rows > data.n_rows / 2:
            return None
        return self._replace(data=sample, seed=self.seed + 1, row_gram=None)


def block_seed(seed: int, block: Block) -> int:
    return (seed * 0x9E3779B1 + block.first * 0x85EBCA77 + block.n_rows) % 2**64


def _thin(block: Block, rates: np.ndarray, seed: int) -> Block:
    picks, chances = pointwise.draw(block.labels, rates, block.weights, block_seed(seed, block))
    sample = block.take(picks)
    return sample._replace(weights=sample.row_weights() / chances)


def _largest_offset(block: Block) -> float:
    return 0.0 if block.offsets is None else float(np.abs(block.offsets).max(initial=0))


def _offset_terms(block: Block, loss: Loss, b: float) -> np.ndarray:
    assert block.offsets is not None
    margins, weights = block.signs() * (block.offsets + b), block.row_weights()
    return np.array([weights @ loss.values(margins), (weights * block.signs()) @ loss.slopes(margins)])
