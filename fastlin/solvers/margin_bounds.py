"""The two bounds on a hard margin, and the proof that there is none.

Any w that separates, scaled to margins of 1, bounds the objective from above. Shares >= 0 that sum to 1 in each class
give points p and q of the two convex hulls, and the lower bound 2 / |p - q|^2. With p = q no separator exists.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from fastlin.solvers.fit import Settings
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.problem import Problem

PROOF = 5e-10  # of each column's range: how far apart p and q may be
SCORE_ROUNDING = 2e-15  # of a score's terms: margins keep this much over 1, so that any order of summing finds >= 1


class Overlap(Exception):
    """The shares of some rows with p = q, for the class `positive` against the rest."""

    def __init__(self, numbers: np.ndarray, shares: np.ndarray, positive: int) -> None:
        super().__init__(numbers, shares, positive)
        self.numbers, self.shares, self.positive = numbers, shares, positive


class MarginMonitor(Monitor):
    """Its objective is infinite until a separator is found. Its duals are not in units of C."""

    def __init__(self, problem: Problem, settings: Settings, positive: int) -> None:
        super().__init__(problem, settings.tol, settings.max_iter, settings.report)
        self.objective, self.intercept, self.positive = math.inf, problem.intercept, positive

    @property
    def relative_gap(self) -> float:
        return max(1 - self.bound / self.objective, 0.0)

    @property
    def converged(self) -> bool:
        return self.tol is not None and self.objective < math.inf and self.relative_gap <= self.tol

    def note_solvers(self, *names: str) -> None:
        self.solvers += [name for name in names if name not in self.solvers]

    def offer_direction(self, w: np.ndarray, lows: np.ndarray, size: float) -> None:
        """`lows` are each class's least margin, and `size` bounds |w| . |x| on the rows near them."""
        w, margin = w.copy(), lows.min()
        if self.intercept:
            w[-1] += (lows[0] - lows[1]) / 2
            margin = lows.mean()
        margin -= SCORE_ROUNDING * (size + abs(w[-1]))
        if margin > 0:
            w /= margin
            self.offer(w, float(w[:-1] @ w[:-1]) / 2)
        elif self.objective == math.inf and np.isfinite(w).all():
            self.weights = w

    def offer_shares(self, numbers: np.ndarray, shares: np.ndarray, difference: np.ndarray) -> None:
        """`shares` are balanced, and `difference` is their sum of y * x."""
        total = shares.sum()
        best = total / (difference @ difference)  # the multiple of the shares with the highest dual objective
        self.offer_bound(float(best * total / 2), partial(scattered, numbers, best * shares))


def scattered(numbers: np.ndarray, values: np.ndarray, n_rows: int) -> np.ndarray:
    return np.bincount(numbers, values, n_rows)


def balanced(duals: np.ndarray, labels: np.ndarray, intercept: bool) -> np.ndarray:
    """Duals scaled to sum to 1 in each class, or overall without an intercept."""
    return duals / (np.bincount(labels, duals, 2)[labels] if intercept else duals.sum())


def is_proof(difference: np.ndarray, ranges: np.ndarray) -> bool:
    return bool((np.abs(difference) <= PROOF * ranges).all())


def class_lows(margins: np.ndarray, labels: np.ndarray) -> np.ndarray:
    lows = np.full(2, math.inf)
    np.minimum.at(lows, labels, margins)
    return lows
