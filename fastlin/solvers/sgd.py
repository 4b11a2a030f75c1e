"""Stochastic gradient descent on the mean loss plus l1 ‖w‖₁ + l2/2 ‖w‖²: epochs, stopping and resuming."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlin.data.dataset import Dataset
from fastlin.solvers import epochs, one_vs_rest, sgd_rules
from fastlin.solvers.one_vs_rest import Fit, Outcome, Run
from fastlin.solvers.sgd_rules import Settings, State

PATIENCE = 5  # epochs
RUNAWAY = 1e12  # a mean squared loss, which starts at 1


class Budget(NamedTuple):
    max_iter: int
    max_steps: int | None = None
    tol: float | None = None


def solve(data: Dataset, settings: Settings, budget: Budget, state: State) -> Fit:
    """Run on from `state`, which is changed in place."""
    data, team = one_vs_rest.share_threads(data)
    classes = enumerate(one_vs_rest.positive_classes(data))
    fit = one_vs_rest.run_together([_descend(data, *problem, settings, budget, state) for problem in classes], team)
    state["epochs"] += fit.n_iter
    return fit


def _first_rows(pieces: Iterator[np.ndarray], count: int) -> Iterator[np.ndarray]:
    while count > 0 and (piece := next(pieces, None)) is not None:
        yield piece[:count]
        count -= len(piece)


def _descend(data: Dataset, problem: int, positive: int, settings: Settings, budget: Budget, state: State) -> Run:
    """Yields each epoch's objective. Without `tol` no pass is spent on it: the losses met on the way stand in."""
    block = epochs.reachable_rows(data, "SGD")
    steps_left = budget.max_steps or sys.maxsize
    if steps_left < block.n_rows:
        data.check_finite()  # some rows will not be visited
    failure = "SGD overflowed: rescale X" if settings.adaptive else _divergence(settings)
    mean_weight = data.class_weights.sum() / max(block.n_rows, 1)
    lowest: list[float] = []
    converged = False
    for number in range(budget.max_iter):
        pieces = epochs.epoch(block, settings.seed, int(state["epochs"]) + number)
        losses = sgd_rules.run_rows(block, _first_rows(pieces, steps_left), positive, settings, state, problem)
        loss = losses and losses / (mean_weight * min(steps_left, block.n_rows))
        steps_left -= block.n_rows
        if loss > RUNAWAY and settings.loss.dual_limit == math.inf and not settings.adaptive:
            loss = math.inf
        w = sgd_rules.weights_of(state, settings, problem)
        one_vs_rest.require_finite(loss + w.sum(), data, failure)
        if budget.tol is not None:
            loss = one_vs_rest.mean_loss(data, positive, settings.loss, w)
        objective = loss + one_vs_rest.penalty(w, settings.l1, settings.l2)
        yield objective
        lowest.append(min([objective, *lowest[-1:]]))
        converged = budget.tol is not None and number >= PATIENCE and lowest[-1 - PATIENCE] - lowest[-1] <= budget.tol
        if converged or steps_left <= 0:
            break
    return Outcome(w, converged, sgd_rules.steps_taken(state, problem))


def _divergence(settings: Settings) -> str:
    return f"SGD diverged with eta0={settings.eta0:g}: lower it, scale the columns, or use learning_rate='auto'"
