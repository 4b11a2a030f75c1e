"""Proofs that two classes of wide data overlap, found without a dense copy of any row."""

from __future__ import annotations

import numpy as np

from fastlin.data.block import Block
from fastlin.solvers.hessian import Curved, IterativeHessian
from fastlin.solvers.margin_bounds import Overlap, balanced, is_proof
from fastlin.solvers.problem import Problem

PROJECTIONS = 40


class OverlapSearch:
    """Its methods raise `Overlap` if they find one, and otherwise prove nothing."""

    def __init__(self, problem: Problem, positive: int) -> None:
        assert problem.data.whole is not None
        self.problem, self.whole, self.positive = problem._replace(ridge=0.0), problem.data.whole, positive
        means, squares = self.whole.moments(np.full(self.whole.n_rows, 1 / self.whole.n_rows))[:, :-1]
        # A range exceeds the standard deviation. Far under the mean, a sum over the column is all rounding.
        variances = squares - problem.intercept * means**2 * (1 + 1e-10)
        self._ranges = np.maximum(np.sqrt(np.maximum(variances, 0)), 1e-5 * np.abs(means))

    def among_twins(self) -> None:
        """One row with both labels is the commonest cause in text. A random projection brings twins together."""
        whole = self.whole
        keys = whole.products(np.append(np.random.default_rng(0).standard_normal(whole.X.n_columns), 0))
        order = np.lexsort((whole.labels, keys))
        for place in np.flatnonzero((np.diff(keys[order]) == 0) & (np.diff(whole.labels[order]) != 0))[:3]:
            self._try(whole.take(order[place : place + 2]), np.ones(2))
        if not self.problem.intercept and (keys == 0).any():
            self._try(whole.take(np.flatnonzero(keys == 0)[:1]), np.ones(1))

    def near(self, duals: np.ndarray) -> None:
        """Move each dual in proportion to itself until p = q. One that would fall below 0 is dropped."""
        rows = self.whole
        for _ in range(PROJECTIONS):
            kept = np.flatnonzero(duals > 1e-14 * duals.max())
            rows = rows.take(kept)
            if len(np.unique(rows.labels)) < 1 + self.problem.intercept:
                return
            shares, difference = self._try(rows, duals[kept])
            weighted = self.problem.data.derive(_given, rows._replace(weights=shares))
            hessian = IterativeHessian(self.problem, weighted.blocks.map(_curved), 1.0)
            factors = 1 - rows.margins(hessian.solve(difference, 1e-6))
            if not shares @ factors > 1e-3:  # these rows are separable
                return
            duals = shares * np.maximum(factors, 0)

    def _try(self, rows: Block, duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shares = balanced(duals, rows.labels, self.problem.intercept)
        difference = rows.weighted_sum(shares * rows.signs())
        if is_proof(difference[:-1], self._ranges):
            raise Overlap(rows.row_numbers(), shares, self.positive)
        return shares, difference


def _given(_: Block, block: Block) -> Block:
    return block


def _curved(block: Block) -> Curved:
    return Curved(block, block.row_weights())
