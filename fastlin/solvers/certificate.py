"""Duality gaps from a primal point and a dual point near it.

For weights w, duals a and v = C * sum(weight * a * y * x), the gap is exactly

    |w - v|^2 / 2  +  C * sum(weight * (loss(m) - dual_value(a) + a * m)),

provided that a lies in its box and, with an intercept, that sum(weight * a * y) = 0. Every term is at least 0.
With a at the slopes the sum vanishes, but w - v is the gradient, which on unscaled data is huge even beside the
optimum. Moving the duals of a few rows as a Newton step predicts removes it, and balances the classes as well.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastlin.data.block import Block
from fastlin.data.blocks import ALONE, Blocks, LocalBlocks
from fastlin.solvers.hessian import Curved, FactoredHessian, InterceptHessian, gram_of_change
from fastlin.solvers.losses import Loss
from fastlin.solvers.monitor import ROUNDING, Monitor
from fastlin.solvers.problem import Problem

ATTEMPTS = 10


class Mover(Protocol):
    def move(self, residual: np.ndarray, only_balance: bool) -> tuple[np.ndarray, np.ndarray, float]:
        """Move duals against a residual: (the Newton step, the change of v, the change of the rows' gaps)."""


def tighten(
    problem: Problem,
    mover: Mover,
    w: np.ndarray,
    objective: float,
    gradient: np.ndarray,
    row_gaps: float,
    wanted: float,
    regained: float = 0.0,
) -> float:
    """Move duals until the gap is under `wanted` or stops falling. It is infinite if the classes stay unbalanced.

    `gradient` is ridge * w - v, with minus the imbalance last, and `row_gaps` is the sum over rows. The caller hopes
    to win back the share `regained` of that sum by a primal step.
    """
    residual, leftover, best, only_balance = gradient.copy(), gradient.copy(), math.inf, False
    for _ in range(ATTEMPTS):
        step, pull, gap_change = mover.move(leftover, only_balance)
        if not problem.intercept:
            pull[-1] = 0
        residual -= pull
        leftover -= problem.with_ridge(pull, step)
        row_gaps += gap_change
        gap = gap_at(problem, w, objective, residual, max(row_gaps, 0.0))
        # Once the answer is plain, what is left of the imbalance needs no new factorisation.
        enough = wanted + regained * row_gaps
        only_balance = problem.intercept and (gap <= enough or 0.5 * gap < row_gaps > enough)
        if not is_balanced(residual, objective, gap):
            continue
        solved = not problem.lasso and float(np.vdot(leftover, leftover)) < 0.04 * gap
        if not enough < gap < 0.7 * best or solved:
            return min(gap, best) if gap == gap else best
        best, only_balance = gap, False
    return best


def is_balanced(residual: np.ndarray, objective: float, gap: float) -> bool:
    """Whether the duals balance the classes, down to rounding."""
    return bool(np.abs(residual[-1]).max() <= ROUNDING * (objective - gap if gap < objective else objective))


def gap_at(problem: Problem, w: np.ndarray, objective: float, residual: np.ndarray, row_gaps: float) -> float:
    """The gap at balanced duals whose v is ridge * w - residual."""
    w, residual = w[:-1], residual[:-1]
    if not problem.lasso:
        return row_gaps + float(np.vdot(residual, residual)) / 2
    # The dual is the rows' part less the penalty's conjugate at v. Scaling the duals by s < 1 brings v to where the
    # conjugate is 0, and keeps at least s times the rows' part, which is concave.
    v = problem.ridge * w - residual if problem.ridge else -residual
    rows_part = objective - problem.penalty(np.concatenate([w, 0 * w[:1]])) - row_gaps + float(np.vdot(w, v))
    excess = np.abs(v) - problem.lasso
    bound = rows_part * problem.lasso / (problem.lasso + max(float(excess.max()), 0.0))
    if problem.ridge:
        np.maximum(excess, 0, out=excess)
        bound = max(bound, rows_part - float(np.vdot(excess, excess)) / (2 * problem.ridge))
    return max(objective - bound, 0.0)


class Held(NamedTuple):
    block: Block
    duals: np.ndarray


def offer_duals(problem: Problem, monitor: Monitor, w: np.ndarray, held: Blocks) -> float:
    """Offer w, and the bound at duals inside their box, the heavier class's scaled down. Returns the objective."""
    shares = None
    if problem.intercept:
        totals = held.sum(_class_sums)
        shares = totals.min() / (totals + 1e-300)
    held, (loss, row_gaps, pull) = held.step(_row_terms, problem.loss, w, shares)
    objective = problem.penalty(w) + problem.C * loss
    if not math.isfinite(objective + row_gaps):
        return math.inf
    monitor.offer(w, objective)
    gap = gap_at(problem, w, objective, problem.with_ridge(-problem.C * pull, w), max(problem.C * row_gaps, 0.0))
    monitor.offer_gap(objective, gap, lambda n_rows: overlay(n_rows, held.peek()))
    return objective


def offer_own_duals(problem: Problem, monitor: Monitor, w: np.ndarray, duals: np.ndarray) -> float:
    """`offer_duals`, for rows in this process."""
    assert problem.data.whole is not None
    return offer_duals(problem, monitor, w, LocalBlocks([Held(problem.data.whole, duals)], ALONE))


def _class_sums(held: Held) -> np.ndarray:
    return np.bincount(held.block.labels, held.block.weighted(held.duals), 2).astype(float)


def _row_terms(held: Held, loss: Loss, w: np.ndarray, shares: np.ndarray | None) -> tuple[Held, tuple]:
    block, margins = held.block, held.block.margins(w)
    duals, losses = held.duals if shares is None else held.duals * shares[block.labels], loss.values(margins)
    gaps = losses - loss.dual_values(duals) + duals * margins  # not finite if a dual or a margin is not
    sums = float(block.weighted(losses).sum()), float(block.weighted(gaps).sum())
    return Held(block, duals), (*sums, block.weighted_sum(block.weighted(duals) * block.signs()))


class Movable(NamedTuple):
    """Rows whose duals may move: by curvature / weight times the fall in their margins."""

    block: Block
    curvatures: np.ndarray
    margins: np.ndarray
    duals: np.ndarray
    dropped: np.ndarray | None = None  # the curvatures of rows that have reached a bound, but are still in the Hessian


class BinaryMover:
    """`hessian` must be that of `rows`. A row that reaches its bound stays there, and leaves the Hessian."""

    def __init__(self, problem: Problem, rows: Blocks, hessian: Any) -> None:
        self.problem, self.rows, self._hessian, self._clipped = problem, rows, hessian, False

    def move(self, residual: np.ndarray, only_balance: bool) -> tuple[np.ndarray, np.ndarray, float]:
        C, scale, renew = self.problem.C, self._hessian.scale, self._clipped and not only_balance
        if renew:
            self._hessian, self._clipped = self._hessian.changed(self.rows, _dropped, scale), False
        step = (InterceptHessian(self.rows, scale) if only_balance else self._hessian).solve(residual)
        known = self._hessian
        ahead = [(gram_of_change, _dropped, known.centre, known.dtype)] if isinstance(known, FactoredHessian) else []
        self.rows, (pull, gap_change, clipped) = self.rows.step_ahead(
            ahead, _move, self.problem.loss, step, scale / C, self._clipped
        )
        self._clipped |= clipped > 0
        pull *= C
        return step, pull, C * gap_change


def _dropped(rows: Movable) -> Curved:
    assert rows.dropped is not None
    return Curved(rows.block, -rows.dropped)


def _move(
    rows: Movable, loss: Loss, step: np.ndarray, rate: float, owing: bool
) -> tuple[Movable, tuple[np.ndarray, float, int]]:
    block, curvatures, margins, duals, earlier = rows
    weights = block.row_weights()
    signed = block.signs() * weights
    wanted = block.products(step) if step[:-1].any() else np.full(block.n_rows, step[-1])
    wanted *= curvatures
    wanted *= rate / signed
    moved = np.minimum(np.maximum(duals + wanted, 0.0), loss.dual_limit)
    clipped = moved != duals + wanted
    change = np.where(clipped, moved - duals, wanted)  # a change below the duals' last digit still counts
    gap_change = float(weights @ (change * margins - loss.dual_values(moved) + loss.dual_values(duals)))
    dropped = curvatures * clipped
    state = Movable(block, curvatures - dropped, margins, moved, dropped + earlier if owing else dropped)
    return state, (block.weighted_sum(change * signed), gap_change, int(np.count_nonzero(clipped)))


def overlay(n_rows: int, *layers: list[tuple[Block, np.ndarray]]) -> np.ndarray:
    """Each of the user's rows' weight * dual, from (block, duals) pairs of which later ones win."""
    result = np.zeros(n_rows)
    for layer in layers:
        for block, duals in layer:
            where = slice(block.first, block.first + block.n_rows) if block.positions is None else block.row_numbers()
            result[where] = block.weighted(duals)
    return result


def moved_duals(rows: Movable) -> tuple[Block, np.ndarray]:
    return rows.block, rows.duals
