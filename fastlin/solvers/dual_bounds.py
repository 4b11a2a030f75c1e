"""Where dual coordinate ascent starts, and what its duals prove."""

from __future__ import annotations

from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from fastlin._kernels import passes, pointwise
from fastlin.data.block import Block
from fastlin.data.blocks import Blocks, LocalBlocks
from fastlin.solvers.balance import Balance, balance, sharing_rows
from fastlin.solvers.certificate import Held, overlay, tighten
from fastlin.solvers.losses import HINGE, LOGISTIC
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.problem import Problem
from fastlin.solvers.softmax import ClassMover, Sampled, class_probabilities, evaluate_classes
from fastlin.solvers.stretch import best_stretch, stretched_losses

STRETCHES = np.array([0, 1, 2, 3.5])  # in units of the monitor's own


def _held(problem: Problem, duals: np.ndarray) -> Blocks:
    blocks = problem.data.blocks
    assert isinstance(blocks, LocalBlocks)
    ends = accumulate(block.n_rows for block in blocks.values)
    held = [Held(block, duals[end - block.n_rows : end]) for block, end in zip(blocks.values, ends, strict=True)]
    return LocalBlocks(held, blocks.team, blocks.threaded)


def row_dual_values(problem: Problem, duals: np.ndarray) -> np.ndarray:
    if duals.ndim == 1:
        return problem.loss.dual_values(np.ascontiguousarray(duals))
    return pointwise.entropies(duals)


def starting_point(problem: Problem, null: np.ndarray, warm: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, Any]:
    """(weights with a spare last entry, duals, imbalance).

    A warm start takes its slopes as the duals, shrunk until v is nearest to it.
    """
    whole, width = problem.data.whole, problem.width
    assert whole is not None
    w, duals = (np.zeros((size, *null.shape[1:])) for size in (len(null) + 1, whole.n_rows))
    w[-2:] = (null if warm is None else warm)[-1]
    if width > 1:
        duals[np.arange(whole.n_rows), whole.labels] = 1
    if warm is None or problem.loss == HINGE:
        return w, duals, 0.0
    slopes, pull = problem.data.blocks.step(_slopes_and_pull, problem, warm)
    pull *= problem.C
    share = min(float(np.vdot(pull[:-1], warm[:-1])) / (float(np.vdot(pull[:-1], pull[:-1])) + 1e-300), 1.0)
    if not share > 0:
        return w, duals, 0.0
    w[:-2] = share * pull[:-1]
    return w, (1 - share) * duals + share * np.concatenate(slopes.peek()), share * pull[-1]


def _slopes_and_pull(block: Block, problem: Problem, w: np.ndarray) -> tuple[np.ndarray, Any]:
    if w.ndim > 1:
        return class_probabilities(block, w), np.negative(evaluate_classes(block, w, None)[1][1])  # type: ignore
    slopes = problem.loss.slopes(block.margins(w))
    return slopes, block.weighted_sum(slopes * block.signs() * block.row_weights())


def dual_weights(problem: Problem, duals: np.ndarray) -> np.ndarray:
    """v, with the imbalance last."""
    return _held(problem, duals).sum(_pull, problem.C)


def row_factors(block: Block, duals: np.ndarray, C: float) -> np.ndarray:
    """What each row is multiplied by in v."""
    if duals.ndim == 1:
        return C * duals * block.signs() * block.row_weights()
    factors, own = duals * (-C * block.row_weights())[:, None], (np.arange(len(duals)), block.labels)
    factors[own] = 0  # 1 less a row's own dual would lose the digits of the others
    factors[own] = -(factors @ np.ones(duals.shape[1]))
    return factors


def _pull(held: Held, C: float) -> np.ndarray:
    block, factors = held.block, row_factors(*held, C)
    if factors.ndim == 1:
        return block.weighted_sum(factors)
    pull = np.zeros((block.X.n_columns + 1, factors.shape[1]))
    for tile in block.tiles(factors.shape[1]):
        tile.add_transposed(factors[tile.rows], pull)
    return pull


def prove(problem: Problem, monitor: Monitor, w: np.ndarray, duals: np.ndarray) -> tuple[float, np.ndarray | None]:
    """Offer both bounds to the monitor. Returns the gap, and the margins if the loss lets rows rest at a bound."""
    held = _held(problem, duals)
    parts, (loss, dual_sum, imbalance) = held.step(_totals, problem, w)
    penalty = problem.penalty(w)
    objective = penalty + problem.C * loss
    if not np.isfinite(objective):
        raise OverflowError
    margins = None if problem.loss == LOGISTIC else np.concatenate(parts.peek())
    best = _stretched(problem, monitor, w, objective, margins)
    monitor.offer(*best)
    moved = None
    if problem.intercept and w.ndim == 1:
        moved = balance(problem, duals, imbalance, margins)
        dual_sum, penalty = dual_sum + moved.gain, problem.penalty(w + moved.pull)
    gap = objective - (problem.C * dual_sum - penalty)
    if problem.intercept and w.ndim > 1:
        gap = _balanced_class_gap(problem, held, w, objective, problem.C * imbalance, gap)
    record = None if problem.loss == LOGISTIC else partial(_duals, problem.data.whole, duals.copy(), moved)
    monitor.offer_gap(objective, gap, record)
    return max(gap - (objective - best[1]), 0.0), margins


def mean_dual(problem: Problem, objective: float) -> float:
    """Over all rows, by their weights: the hinge's objective is about C * sum(weight * dual) / 2."""
    return 2 * objective / (problem.C * float(problem.data.class_weights.sum()))


def _stretched(
    problem: Problem, monitor: Monitor, w: np.ndarray, objective: float, margins: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """w or a multiple, and its objective. At a huge C, a margin that only rounding keeps above 1 is not trusted."""
    if margins is None or problem.loss != HINGE or mean_dual(problem, objective) > 0.1:
        return w, objective
    assert problem.data.whole is not None
    factors = 1 + (monitor.stretch - 1) * STRETCHES[int(mean_dual(problem, objective) < 2e-5) :]
    losses = stretched_losses(HINGE, margins, problem.data.whole.row_weights(), factors)
    return best_stretch(problem, w, factors, problem.C * losses)


def _totals(held: Held, problem: Problem, w: np.ndarray) -> tuple[np.ndarray | None, tuple[float, float, Any]]:
    block, duals = held
    values, weights = row_dual_values(problem, duals), block.weights
    dual_sum = float(values.sum() if weights is None else values @ weights)
    if w.ndim > 1:
        imbalance = np.ones(len(duals)) @ row_factors(block, duals, 1.0) if problem.intercept else 0.0
        return None, (evaluate_classes(block, w, None, False)[1][0], dual_sum, imbalance)
    scores = None if problem.loss == LOGISTIC else np.empty(block.n_rows)
    loss = passes.evaluate(block.X, block.labels, weights, None, problem.loss.code, w, None, scores)
    if scores is None and not problem.intercept:
        return None, (loss, dual_sum, 0.0)
    signs = block.signs()
    imbalance = float(np.vdot(signs, block.weighted(duals)))
    return None if scores is None else scores * signs, (loss, dual_sum, imbalance)


def _balanced_class_gap(
    problem: Problem, held: Blocks, w: np.ndarray, objective: float, imbalance: np.ndarray, gap: float
) -> float:
    """The gap once a sample of the rows has taken up the imbalance of many classes."""
    residual = problem.zeros()
    residual[-1] = -imbalance
    rows = held.map(_class_sample, w, sharing_rows(problem) / problem.data.n_rows, problem.seed)
    row_gaps = gap + float(w[-1] @ imbalance)
    return tighten(problem, ClassMover(problem, rows, None), w, objective, residual, row_gaps, np.inf)


def _class_sample(held: Held, w: np.ndarray, rate: float, seed: int) -> Sampled:
    picks, _ = pointwise.draw(held.block.labels, np.full(w.shape[1], rate), None, seed)
    block = held.block.take(picks)
    return Sampled(block, block.row_weights(), class_probabilities(block, w), held.duals[picks])


def _duals(whole: Any, duals: np.ndarray, moved: Balance | None, n_rows: int) -> np.ndarray:
    if moved is not None:
        duals[moved.picks] = moved.duals
    return overlay(n_rows, [(whole, duals)])
