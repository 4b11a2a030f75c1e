"""Rounds of sweeps over a working set of columns: many in one kernel call, or each shared among threads."""

from __future__ import annotations

from functools import partial
from itertools import count

import numpy as np

from fastlin._kernels import columns, pointwise
from fastlin._kernels.momentum import Momentum
from fastlin.data.dataset import equal_spans
from fastlin.data.team import checkpoint
from fastlin.solvers.column_store import ColumnStore, largest
from fastlin.solvers.hessian import CALL_COST
from fastlin.solvers.lanes import CALL_WORK, STABLE, Lanes
from fastlin.solvers.lasso import best_shifts, solve_lasso
from fastlin.solvers.problem import Problem

EXACT_WEIGHTS, EXACT_EVERY = 150, 4  # so many weights are solved for exactly, at most every so many sweeps
LANE_WEIGHTS = 200  # fewer are too alike to share among threads
THRIFT = 6  # slow sweeps must have cost so many times as much as an exact solve
WORTH = 3  # sweeps that a shift must gain as much as, since it costs the momentum
STEP_COST = 30  # besides its entries


class ColumnSweeps:
    """`state` has a row of pulls for each class, as `columns.Sweeps` describes, and any that the coupling needs.

    `full` has a row of term numbers for each column that has a term for every one of many classes.
    """

    def __init__(
        self,
        problem: Problem,
        store: ColumnStore,
        terms: np.ndarray,
        firsts: np.ndarray,
        state: np.ndarray,
        coupling: columns.Coupling | None,
        full: np.ndarray,
    ) -> None:
        self._full = full
        self.problem, self._store, self._terms, self._firsts, self._state = problem, store, terms, firsts, state
        self._seeds, self._lanes = count(problem.seed << 20), Lanes(problem.data.team, STABLE)
        self.kernel = columns.Sweeps(
            store.scratch, terms, firsts, state, coupling, problem.ridge, problem.lasso, next(self._seeds)
        )
        self._costs = (terms["stop"] - terms["start"]) * store.entry_cost + STEP_COST
        entries = int(self._costs.sum())
        self._work = 2 * entries + state.size * (1 if coupling is None else 4)  # of a sweep
        self._shared = self._work > CALL_WORK or self._lanes.worthwhile(2 * entries / (len(firsts) - 1), state[0]) > 1
        self.count, self.fall, self._exact_at = 0, 0.0, 0
        self.restart()

    def restart(self, bound: float = 0.0) -> None:
        """Forget the momentum, since the model or the point has changed. Steps against a `bound` have none."""
        terms, self.kernel.bound = self._terms, bound
        self.kernel.momentum = (
            None if bound else Momentum(terms["weight"][:, None], self._state.ravel(), terms["curvature"])
        )

    def advance(self, most: int, enough: float) -> None:
        """One sweep or more, up to `most` or until one's fall is `enough`."""
        store, kernel = self._store, self.kernel
        if kernel.slow and not kernel.bound and self.count >= self._exact_at + EXACT_EVERY:
            self._exact_at = self.count
            if sum(self._solve_restless(k) for k in range(len(self._firsts) - 1)):
                self.restart()
        if len(self._full) and not kernel.bound:
            self._shift_classes()
        checkpoint()
        made, fall = self._shared_sweep() if self._shared else kernel.run(min(most, CALL_WORK // self._work), enough)
        self.count, self.fall = self.count + made, self.fall + fall
        store.allowance -= made * self._work + CALL_COST
        store.credit += made * self._work * kernel.slow

    def _shift_classes(self) -> None:
        """Moving a column's weights together changes no probability, and single steps would only creep that way."""
        weights = self._terms["weight"]
        shifts, fall = best_shifts(weights[self._full], self.problem.ridge, self.kernel.lasso)
        if fall > WORTH * self.kernel.fall:
            weights[self._full] += shifts
            self._terms["origin"][self._full] += shifts
            self.fall += fall
            self.restart()

    def _shared_sweep(self) -> tuple[int, float]:
        kernel = self.kernel
        kernel.begin()
        for k in range(len(self._firsts) - 1):
            kernel.enter(k)
            self._visit(*kernel.hot_terms(k), self._state[k])
            self._visit(np.arange(*self._firsts[k : k + 2]), 1, self._state[k])
            kernel.leave(k)
        return 1, kernel.fall

    def _visit(self, which: np.ndarray, repeats: int, pulls: np.ndarray) -> None:
        """Step each of these weights so many times, in random order. A weight keeps to one lane."""
        if repeats == 0 or len(which) == 0:
            return
        lanes, kernel = self._lanes, self.kernel
        pointwise.shuffle(which, next(self._seeds))
        ends = self._costs[which].cumsum()
        work = 2 * repeats * int(ends[-1])
        width = lanes.worthwhile(work, pulls) if len(which) >= LANE_WEIGHTS else 1
        parts = lanes.pieces(work, pulls, width)
        if repeats == 1:
            pieces = [which[span] for span in equal_spans(ends, parts)]
        else:
            shares = [np.tile(which[span], repeats) for span in equal_spans(ends, width)]
            for share in shares:
                pointwise.shuffle(share, next(self._seeds))
            rounds = zip(*(np.array_split(share, parts // width) for share in shares), strict=True)
            pieces = [piece for side_by_side in rounds for piece in side_by_side]
        steps = partial(kernel.steps, width, lanes.caution(width))
        for fall, violation in lanes.run(steps, [(piece,) for piece in pieces], pulls, width):
            kernel.fall, kernel.violation = kernel.fall + fall, max(kernel.violation, violation)

    def _solve_restless(self, k: int) -> bool:
        """Minimise exactly over the weights that gained most, which ill-conditioning keeps moving for ever."""
        ridge, store, pulls = self.problem.ridge, self._store, self._state[k, :-1]
        if store.credit < 8 * CALL_COST:
            return False
        terms = self._terms[self._firsts[k] : self._firsts[k + 1]]
        block = largest(np.flatnonzero(terms["fall"] > 0), terms["fall"], EXACT_WEIGHTS)
        if len(block) < 2 or terms["fall"][block].sum() < 0.7 * terms["fall"].sum():
            return False
        part = terms[block]
        entries = int((part["stop"] - part["start"]).sum())
        cost = 8 * CALL_COST + entries * (12 + 2 * min(entries / len(pulls), len(block) / 8))
        if cost * THRIFT > store.credit:
            return False
        store.credit -= cost * THRIFT
        self.kernel.enter(k)
        matrix = store.gather(part["start"], part["stop"], len(pulls) - 1)
        products = matrix.T @ matrix
        hessian = products if isinstance(products, np.ndarray) else products.toarray(order="C")
        hessian -= np.outer(part["mean"], part["total"])
        np.fill_diagonal(hessian, part["curvature"] + ridge + part["damping"])
        weights = part["weight"].copy()
        slopes = part["slope"] + pulls[:-1] @ matrix - part["mean"] * pulls[-1] + ridge * weights
        slopes += part["damping"] * (weights - part["origin"])
        terms["weight"][block] = solved = solve_lasso(hessian, slopes, weights, np.full(len(block), self.kernel.lasso))
        moves = solved - weights
        pulls[:-1] += matrix @ moves
        pulls[-1] += part["total"] @ moves
        self.kernel.leave(k)
        self.fall += moves @ hessian @ moves / 2
        return True
