"""The perceptron: w += y x on every row with y s ≤ 0. The pocket keeps the weights with the fewest such rows."""

from __future__ import annotations

import itertools
import math
import sys
from typing import NamedTuple

import numpy as np

from fastlin._kernels import perceptron
from fastlin.data.block import Block
from fastlin.data.dataset import Dataset
from fastlin.solvers import epochs, one_vs_rest
from fastlin.solvers.one_vs_rest import Fit, Outcome, Run


class Settings(NamedTuple):
    pocket: bool
    max_updates: int | None  # None: the default budget
    fit_intercept: bool
    seed: int | None  # None: rows in order


def solve(data: Dataset, settings: Settings, start: np.ndarray) -> Fit:
    epochs.reachable_rows(data, "The perceptron")
    data, team = one_vs_rest.share_threads(data)
    classes = one_vs_rest.positive_classes(data)
    runs = [_correct(data, positive, settings, w.copy()) for positive, w in zip(classes, start.T, strict=True)]
    return one_vs_rest.run_together(runs, team)


def budget(data: Dataset, settings: Settings) -> tuple[int, int]:
    """(epochs, updates). By default small data, on which they are cheap, get more of both."""
    if settings.max_updates is not None:
        return sys.maxsize, settings.max_updates
    max_epochs = min(max(10**8 // data.work, 100), 10_000)
    return max_epochs, min(max(10**9 // data.work, 1000), 20_000) if settings.pocket else sys.maxsize


class Pocket:
    """The first weights that reached the lowest weight of mistakes."""

    def __init__(self, data: Dataset, positive: int, w: np.ndarray) -> None:
        self.data, self.positive, self.weights, self.mistakes = data, positive, w, math.inf
        self.offer(w)

    def offer(self, w: np.ndarray) -> None:
        mistakes = self.data.blocks.sum(_mistakes, self.positive, w, self.mistakes)
        if mistakes < self.mistakes:
            self.weights, self.mistakes = w.copy(), mistakes


def _mistakes(block: Block, positive: int, w: np.ndarray, enough: float) -> float:
    return perceptron.mistakes(block.X, block.labels, block.weights, positive, w, enough)


def run_rows(
    block: Block, order: np.ndarray, positive: int, settings: Settings, max_updates: int, w: np.ndarray
) -> tuple[int, int, float]:
    """Move `w` through these rows: (rows visited, updates, the weight of the rows corrected)."""
    return perceptron.run(block.X, block.labels, block.weights, order, positive, settings.fit_intercept, max_updates, w)


def _correct(data: Dataset, positive: int, settings: Settings, w: np.ndarray) -> Run:
    """Yields the share of rows corrected in each epoch, or the pocket's training error."""
    block, total = epochs.reachable_rows(data, "The perceptron"), data.class_weights.sum()
    max_epochs, max_updates = budget(data, settings)
    pocket = Pocket(data, positive, w) if settings.pocket else None
    updates = 0
    for number in itertools.count():
        corrected = 0.0
        for order in epochs.epoch(block, settings.seed, number):
            while len(order) and updates < max_updates:
                allowed = 1 if pocket else max_updates - updates
                visited, made, weight = run_rows(block, order, positive, settings, allowed, w)
                one_vs_rest.require_finite(weight, data)
                order, updates, corrected = order[visited:], updates + made, corrected + weight
                if pocket and made:
                    pocket.offer(w)
            if updates == max_updates:
                break
        yield (pocket.mistakes if pocket else corrected) / total
        if updates == max_updates or number + 1 == max_epochs:
            break
        if corrected == 0:
            return Outcome(w, True, updates)
    if number == 0:
        data.check_finite()  # some rows may not have been visited
    one_vs_rest.require_finite(w.sum(), data)
    if pocket:
        return Outcome(pocket.weights, pocket.mistakes == 0, updates)
    return Outcome(w, data.blocks.sum(_mistakes, positive, w, sys.float_info.min) == 0, updates)
