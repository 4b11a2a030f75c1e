"""The bounds that a fit has proved so far, and the rule that ends it."""

from __future__ import annotations

import math
from collections.abc import Callable
from time import perf_counter

import numpy as np

from fastlin.solvers.problem import Problem

ROUNDING = 1e-12  # of the objective: sums over many rows are no more exact than this
SIGNAL_SHARE = 0.01  # of what w gains over w = 0: the most that the gap may be

Duals = Callable[[int], np.ndarray]  # given the user's number of rows, each one's dual variable


class Monitor:
    """Keeps the best weights and the best lower bound from any solver. `tol=None` never stops early."""

    def __init__(
        self, problem: Problem, tol: float | None, max_iter: int, report: Callable[[float], None] | None = None
    ) -> None:
        self.tol, self.max_iter, self._report = tol, max_iter, report
        self.weights, self.null_objective = problem.null_model()
        self.objective, self.bound = self.null_objective, 0.0
        self.duals: Duals | None = None
        self.if_gainless: Callable[[Monitor], None] | None = None  # called once, if w = 0 seems to be best
        self.n_iter = 0
        self.solvers: list[str] = []
        self.history: list[tuple[float, float, float]] = []  # seconds, objective, relative gap
        self._started = perf_counter()

    def offer(self, weights: np.ndarray, objective: float) -> None:
        """An exact objective. Of two that only rounding tells apart, the later is the better."""
        if objective <= self.objective * (1 + ROUNDING / 16):
            self.weights, self.objective = weights, objective

    def offer_bound(self, bound: float, duals: Duals | None = None) -> None:
        """The dual objective at a feasible point."""
        if self.bound < bound < math.inf:
            self.bound, self.duals = bound, duals

    def offer_gap(self, objective: float, gap: float, duals: Duals | None = None) -> None:
        """A bound as a difference, less its rounding: at a huge C, both terms can dwarf it."""
        self.offer_bound(objective - gap - ROUNDING / 100 * objective, duals)

    @property
    def stretch(self) -> float:
        """A factor on w that takes the hinge's rows clear of their margins' rounding, for a small part of tol."""
        return 1 + (self.tol or 0) / 8

    @property
    def relative_gap(self) -> float:
        return max(self.objective - self.bound, 0.0) / self.objective if self.objective > 0 else 0.0

    def allowed_gap(self, objective: float, gap: float = 0.0) -> float:
        """The gap that would end the fit at this objective."""
        signal = SIGNAL_SHARE * (self.null_objective - objective + gap)
        return min((self.tol or 0.0) * objective, max(signal, ROUNDING * objective))

    @property
    def converged(self) -> bool:
        gap = self.objective - self.bound
        return self.tol is not None and gap <= self.allowed_gap(self.objective, gap)

    @property
    def is_last(self) -> bool:
        """Whether the iteration under way is the last that the budget allows."""
        return self.n_iter + 1 >= self.max_iter

    @property
    def done(self) -> bool:
        return self.n_iter >= self.max_iter or (self.n_iter > 0 and self.converged)

    def _seems_gainless(self, objective: float | None, gap: float | None) -> bool:
        if objective is None or gap is None or self.converged:
            return False
        null = self.null_objective
        return self.objective >= null and objective > 0.99 * null and objective - gap > 0.9 * null

    def end_iteration(self, objective: float | None = None, gap: float | None = None) -> bool:
        """Record an iteration, with the solver's estimates where nothing was proved. True ends the fit."""
        self.n_iter += 1
        if self.if_gainless is not None and self._seems_gainless(objective, gap):
            attempt, self.if_gainless = self.if_gainless, None
            attempt(self)
        done = self.done
        if done or objective is None or not objective > 0:
            objective, gap = self.objective, None
        shown = self.relative_gap if gap is None else min(gap / objective, self.relative_gap)
        self.history.append((perf_counter() - self._started, objective, shown))
        if self._report is not None:
            self._report(shown)
        return done
