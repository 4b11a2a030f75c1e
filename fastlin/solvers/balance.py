"""Moves a few of the sweeps' dual variables, so that the classes balance as an intercept demands."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastlin._kernels import pointwise
from fastlin.data.block import Block
from fastlin.solvers.hessian import CALL_COST
from fastlin.solvers.losses import HINGE, SQUARED_HINGE
from fastlin.solvers.problem import Problem


class Balance(NamedTuple):
    picks: np.ndarray
    duals: np.ndarray  # theirs, after the move
    pull: np.ndarray  # the change of v
    gain: float  # the change of sum(weight * dual_value)


def sharing_rows(problem: Problem) -> float:
    """How many share the move. Its cost to the gap falls with their number."""
    data = problem.data
    return max(data.n_rows / 16, min(CALL_COST / 4 * data.n_rows / data.work, 2000), 100, 40 * problem.width)


def balance(problem: Problem, duals: np.ndarray, imbalance: float, margins: np.ndarray | None) -> Balance:
    """For two classes, where `imbalance` is sum(weight * dual * y). Only the hinge needs the margins."""
    whole, loss = problem.data.whole, problem.loss
    assert whole is not None
    room = whole.weighted(duals if loss == SQUARED_HINGE else duals * (1 - duals))
    rate = sharing_rows(problem) / (float(room.sum()) + 1e-300)
    picks = pointwise.draw(whole.labels, np.array([rate, rate]), room, problem.seed)[0]
    room = room[picks]
    if not (total := float(room.sum())) >= abs(imbalance):
        picks, room = _to_bounds(whole, duals, imbalance, margins if loss == HINGE else None)
        total = float(room.sum())
    rows, before = whole.take(picks), duals[picks]
    moves = room * (-imbalance / total if total else 0.0)  # of weight * dual * y
    weights = rows.row_weights()
    after = np.minimum(np.maximum(before + moves * rows.signs() / weights, 0.0), loss.dual_limit)
    gain = float(weights @ (loss.dual_values(after) - loss.dual_values(before)))
    return Balance(picks, after, rows.weighted_sum(problem.C * moves), gain)


def _to_bounds(
    whole: Block, duals: np.ndarray, imbalance: float, margins: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows that surely have enough room, and that room: the heavier class's, or the hinge's cheapest to move."""
    heavy = whole.labels == (imbalance > 0)
    if margins is None:
        picks = heavy.nonzero()[0]
        return picks, whole.weighted(duals)[picks]
    room = whole.weighted(np.where(heavy, duals, 1 - duals))
    picks = (room > 0).nonzero()[0]
    prices = np.where(heavy, 1 - margins, margins - 1)[picks]
    few = int(4 * abs(imbalance) * len(picks) / room.sum()) + 100
    order = np.argpartition(prices, few)[:few] if few < len(picks) else picks[:0]
    order = order[prices[order].argsort()] if room[picks[order]].sum() >= abs(imbalance) else prices.argsort()
    picks = picks[order]
    picks = picks[: np.searchsorted(room[picks].cumsum(), abs(imbalance)) + 1]
    return picks, room[picks]
