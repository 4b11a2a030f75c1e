"""Sweeps over the rows of X X^T in float32, where those are shorter than X's own.

The scores then stand in for w: a step reads its own and moves them all. They only steer. A proof takes v from the
duals and X, and the scores are then taken afresh.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fastlin._kernels import rows
from fastlin.data.block import Block
from fastlin.solvers.dual_bounds import dual_weights, row_factors
from fastlin.solvers.problem import Problem
from fastlin.solvers.sweeper import Sweeper


class GramSweeper(Sweeper):
    on_gram = True

    def __init__(self, problem: Problem, state: np.ndarray, duals: np.ndarray, *rest: Any) -> None:
        scores = np.zeros((len(duals) + 2, *duals.shape[1:]))
        scores[-2:] = state[-2:]
        self._proved: np.ndarray | None = state[:-1] if state[:-2].any() else None
        super().__init__(problem, scores, duals, *rest)

    def _rows(self, whole: Block) -> Block:
        assert self.problem.row_gram is not None
        return whole._replace(X=rows.dense(self.problem.row_gram))

    def weights(self) -> np.ndarray:
        self._proved = dual_weights(self.problem, self.duals)
        self._proved[-1] = self.w[-1]
        return self._proved

    def penalty(self) -> float:
        return float(np.vdot(row_factors(self.whole, self.duals, self.problem.C), self.w[:-1])) / 2

    def sweep(self, enough: float, to_come: float) -> tuple[float, int]:
        if self._proved is not None:
            self.w[:-1] = np.concatenate(self.problem.data.blocks.collect(_scores, self._proved)) - self._proved[-1]
            self._proved = self._ascent.momentum = None  # it would take the correction for a move
        return super().sweep(enough, to_come)


def _scores(block: Block, w: np.ndarray) -> np.ndarray:
    return block.products(w) if w.ndim == 1 else np.concatenate([tile.times(w) for tile in block.tiles(w.shape[1])])
