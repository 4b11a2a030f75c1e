"""An augmented Lagrangian for the hinge and squared hinge, whose inner problems Newton's method solves.

For multipliers `a0` and a penalty `sigma`, the inner problem is smooth: a row's slope is the `a` that maximises
dual_value(a) - a * margin - (a - a0)^2 / (2 sigma). Only the rows strictly inside their box have curvature.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlin._kernels import augmented
from fastlin.data.block import Block
from fastlin.data.blocks import Blocks, Sum
from fastlin.solvers.binary import factored_cost
from fastlin.solvers.certificate import BinaryMover, Movable, tighten
from fastlin.solvers.hessian import (
    CALL_COST,
    Curved,
    FactoredHessian,
    IterativeHessian,
    Spread,
    factor_cost,
    gram_of,
    gram_row_cost,
    gram_type,
    pass_cost,
)
from fastlin.solvers.losses import HINGE, Loss
from fastlin.solvers.problem import Problem
from fastlin.solvers.stretch import best_stretch, stretched_losses

MAX_SHARPNESS = 1e14
DIAGONAL_DAMPING = 0.03  # of a column's curvature, were the free rows typical ones
PATH_STEPS = 30  # of the interior-point method: somewhat more than it needs
INNER_STEPS = 30  # at 8, large C on large columns failed
RUNGS, RUNG = 33, 1.1  # the most lengths in a round of the line search; at this ratio, one of them is near enough


class Active(NamedTuple):
    """The rows of a block that the iteration works on."""

    block: Block
    weights: np.ndarray
    margins: np.ndarray
    duals: np.ndarray
    starts: np.ndarray  # each row's dual at a margin of 1
    curvatures: np.ndarray  # the weights of the free rows, else 0
    curvatures_before: np.ndarray
    changes: np.ndarray | None  # of the margins, along the search direction
    context: Any  # the caller's, for finding these rows again


def activate(block: Block, margins: np.ndarray, duals: np.ndarray, multipliers: np.ndarray, context: Any) -> Active:
    nothing = np.zeros(block.n_rows)
    return Active(block, block.row_weights(), margins, duals, multipliers, nothing, nothing, None, context)


def typical_dual(problem: Problem, objective: float) -> float:
    """The objective is about C * sum(weight * dual), shared among at least as many rows as there are columns."""
    data = problem.data
    sharing = min(data.n_columns + 1, data.n_rows) / data.n_rows * float(data.class_weights.sum())
    return min(objective / (problem.C * sharing), 1.0)


class Lagrangian:
    """Iterates on `rows` alone. Other rows keep their duals, and their loss counts as `rest(w)`, a linear function.

    `pull` is C * sum(weight * dual * y * [x, 1]) over all rows, and `rest` is (its value at 0, its gradient).
    """

    def __init__(
        self,
        problem: Problem,
        w: np.ndarray,
        objective: float,
        sharpness: float,
        spread: Spread | None,
        stretch: np.ndarray | None,
    ) -> None:
        self.problem, self.w, self.sharpness = problem, w, sharpness
        self._stretch = stretch
        self._largest_square = math.inf if spread is None else spread.squares.max() / 8
        self.centre = None if spread is None else spread.centre  # None: conjugate gradients in place of a factorisation
        self._typical = typical_dual(problem, objective)
        self._remembered: np.ndarray | None = None  # a running mean of past Hessians
        self._damping = 0.3
        self._abandoned = 0  # inner problems that conjugate gradients left unsolved
        self._spent = 0.0  # on Newton systems, in values read
        self._inner_steps, self._products, self._iterative_work = 0, 0, 0.0
        # Of more free rows than this, the Hessian takes only every `_thinning`-th.
        self._enough_rows, self._thinning = (
            max(2.5 * len(w), 0.3 * pass_cost(problem) / gram_row_cost(problem.data), 2000),
            1,
        )

    def work_on(
        self, rows: Blocks, n_rows: int, pull: np.ndarray, rest: tuple[float, np.ndarray], checks: list[Sum]
    ) -> None:
        """`checks` are the sums that the caller takes of `self.rows` after each step."""
        self.rows, self.pull, self._rest, self._checks = rows, pull, rest, checks
        self.n_free = self._n_rows = n_rows
        self._row_damping: np.ndarray | None = None
        self._rungs = min(int(self.problem.data.round_cost / (4 * n_rows + 1)) | 1, RUNGS)
        self._hessian: FactoredHessian | IterativeHessian | None = None
        self._churn = 0
        self._linearise(_settle, 0.0, self._rate, None)

    @property
    def _sigma(self) -> float:
        """A row is free within about 1 / sharpness of the margin."""
        return self.sharpness * self._typical

    @property
    def _rate(self) -> float:
        """How fast a free row's dual falls with its margin."""
        return self._sigma if self.problem.loss == HINGE else self._sigma / (1 + self._sigma / 2)

    def _linearise(self, settle: Callable[..., tuple[Active, tuple]], *args: Any) -> None:
        problem, C = self.problem, self.problem.C
        # A Gram matrix that costs less than a round is taken afresh in this one, not updated in the next.
        afresh = self.n_free / self._thinning * gram_row_cost(problem.data) < problem.data.round_cost
        ahead = self._sums_ahead(afresh) if problem.data.round_cost else []
        self.rows, sums = self.rows.step_ahead(ahead, settle, problem.loss, *args, self._thinning)
        loss, row_gaps, moves, pull_change, self.n_free, n_changed = sums
        self.pull = self.pull + C * pull_change
        thinning = 1 if self.centre is None else 2 ** max(int(math.log2(self.n_free / self._enough_rows + 1e-9)), 0)
        if thinning != self._thinning:
            self._thinning, self._hessian = thinning, None
            self.rows = self.rows.step_ahead(ahead, _settle, problem.loss, 0.0, self._rate, None, thinning)[0]
        self.objective = problem.penalty(self.w) + C * loss + self._rest[0] + float(self._rest[1] @ self.w)
        self.row_gaps, self.gradient = C * row_gaps, problem.with_ridge(-self.pull, self.w)
        self._dual_gain = C * moves / self._rate  # about what taking the duals as the multipliers would bring
        self._update_hessian(n_changed, afresh)
        hessian = self._hessian
        if isinstance(hessian, FactoredHessian):
            # A step soon meets rows that are not free yet. Those that were free lately stand in for them.
            now = hessian.gram * hessian.scale
            if self._remembered is not None:
                hessian = hessian.damped(self._damping * self._remembered)
                now *= 0.3
                now += 0.7 * self._remembered
            self._remembered = now
        else:
            assert hessian is not None
            # A rare column may have no free row, and then nothing would hold its weight back.
            if self._row_damping is None:
                squares = Spread.from_moments(self.rows.sum(_weighted_moments), problem.intercept).squares
                self._row_damping = DIAGONAL_DAMPING * squares / self._n_rows
            hessian = hessian.damped(self._damping * hessian.scale * self.n_free * self._row_damping)
        self.direction = -hessian.solve(self.gradient, 0.03)
        self.decrement = max(-float(self.gradient @ self.direction), 0.0)
        self._unsolved = self.decrement  # what the gradient would cost a proof, which no damping helps
        if isinstance(self._hessian, IterativeHessian):
            self._unsolved = max(self.decrement, self._hessian.diagonal_decrement(self.gradient))
        if isinstance(hessian, IterativeHessian):
            # Long runs of short solves, too, earn a factorisation: stopping early is how they fail on bad scales.
            self._products += hessian.products
            self._spent += hessian.setup_cost + hessian.products * (2 * hessian.work + 8 * len(self.w) + CALL_COST / 2)
            self._iterative_work = max(hessian.products, self._products / 20) * 2 * (hessian.work + 8 * len(self.w))

    def _sums_ahead(self, with_gram: bool) -> list[Sum]:
        sums = list(self._checks)
        if with_gram and self.centre is not None:
            sums.append((gram_of, self.centre, self._gram_type))
        if self._stretching:
            sums.append((_stretched_loss, self.problem.loss, self._stretch))
        return sums

    @property
    def _gram_type(self) -> type:
        return gram_type(self.problem, self.problem.C * self._rate * self._largest_square)

    @property
    def _stretching(self) -> bool:
        return self._typical <= 0.01 and self._stretch is not None

    def _update_hessian(self, n_changed: int, afresh: bool) -> None:
        problem, scale = self.problem, self.problem.C * self._rate
        if self.centre is None and self._iterative_work > factor_cost(len(self.w)) + n_changed * gram_row_cost(
            problem.data
        ):
            assert isinstance(self._hessian, IterativeHessian)
            self.centre, self._hessian = self._hessian.spread.centre, None
        self._churn += n_changed
        if self.centre is None:
            self._hessian = IterativeHessian(problem, self.rows, scale, max(self._products / 2, 30))
            return
        known, rows = self._hessian, self.n_free / self._thinning
        self._spent += factor_cost(len(self.w)) + min(n_changed, rows) * gram_row_cost(problem.data)
        dtype = self._gram_type
        if (
            isinstance(known, FactoredHessian)
            and not afresh
            and known.dtype is dtype
            and n_changed < rows / 1.5
            and self._churn < 8 * rows
        ):
            self._hessian = known.changed(self.rows, _curvature_change, scale)
        else:
            self._hessian, self._churn = FactoredHessian.of(problem, self.rows, self.centre, scale, dtype), 0
        self._largest_square = self._hessian.gram.diagonal()[:-1].max()

    @property
    def estimate(self) -> float:
        """About what `gap` would prove."""
        return self.row_gaps + self._unsolved

    def is_outmatched(self, wanted: float) -> bool:
        """Whether the problem is so like a linear programme that an interior-point method would be quicker."""
        path_step = (1 + factored_cost(self.problem, math.inf)) * pass_cost(self.problem) + 10 * CALL_COST
        dear = self._spent > PATH_STEPS * path_step and self.estimate > 3 * wanted
        return dear or self._abandoned > 2

    def advance(self) -> None:
        """One Newton step; then new multipliers, if the inner problem is solved as well as they deserve."""
        self.rows = self.rows.map(_with_changes, self.direction)
        length = self._search()
        self.w = self.w + length * self.direction
        self._inner_steps += 1
        if self._inner_steps % 10 == 0 and self._thinning > 1:  # the Hessian lacks rows that hold some rare column
            self._enough_rows *= 4
        self._damping = min(max(self._damping * min(max(0.5 / max(length, 1e-9), 0.5) ** 1.5, 8), 1e-9), 3.0)
        if (
            self._unsolved * max(length, 0.1) > min(0.3 * self.row_gaps, 0.1 * self._dual_gain)
            and self._inner_steps < INNER_STEPS
        ):
            self._linearise(_settle, length, self._rate, None)
            return
        rate = self._rate
        self._abandoned += self._inner_steps >= INNER_STEPS and self.centre is None
        growth = 4 if self._inner_steps <= 2 else 2.5 if self._inner_steps <= 8 else 1.5
        self.sharpness, self._inner_steps = min(growth * self.sharpness, MAX_SHARPNESS), 0
        typical = typical_dual(self.problem, self.objective)
        if 0 < typical < self._typical:
            if self._remembered is not None and typical < self._typical / 10:  # it would dwarf the new Hessians
                self._remembered *= typical / self._typical
            self._typical = typical
        self._linearise(_settle_and_renew, length, rate, self._rate, self._rate / self._sigma)

    def _search(self) -> float:
        """Bracketed Newton on the piecewise linear derivative along the direction. It never touches X."""
        problem, step = self.problem, self.direction
        bend = problem.ridge * float(step[:-1] @ step[:-1])
        start = problem.ridge * float(self.w[:-1] @ step[:-1]) + float(self._rest[1] @ step)
        low, high, length = 0.0, math.inf, 1.0
        for _ in range(60 if self.decrement > 0 else 0):
            lengths = [length] if self._rungs == 1 else _ladder(low, high, length, self._rungs)
            sums = self.rows.sum(_along_line, self._rate, problem.loss.dual_limit, lengths)
            slope, curvature = math.nan, 0.0
            for trial, (pull, rows_bend) in zip(lengths, sums, strict=True):
                own = start + trial * bend - problem.C * pull
                if not abs(own) >= abs(slope):
                    length, slope, curvature = trial, own, bend + problem.C * self._rate * rows_bend
                if not own < 0:
                    high = trial
                    break
                low = trial
            if abs(slope) <= 0.05 * self.decrement or high - low < 1e-3 * low:
                return length
            length -= slope / max(curvature, 1e-300)
            if not low < length < min(high, 16 * low + 16):
                length = 4 * low if high == math.inf else math.sqrt(low * high) if low else high / 8
        return low

    def stretched(self) -> tuple[np.ndarray, float]:
        """w or `stretch` times w, whichever is better, and its objective. At a huge C even rounding makes a loss."""
        if self._stretch is None or not self._stretching:
            return self.w, self.objective
        losses = self.problem.C * self.rows.sum(_stretched_loss, self.problem.loss, self._stretch)
        losses += self._rest[0] + self._stretch * float(self._rest[1] @ self.w)
        w, objective = best_stretch(self.problem, self.w, self._stretch, losses)
        return (w, objective) if objective < self.objective else (self.w, self.objective)

    def gap(self, wanted: float) -> tuple[float, Blocks]:
        """A proved gap at `w`, and the rows whose duals were moved to prove it."""
        assert self._hessian is not None
        problem, rows, drift = self.problem, self.rows, 0.0
        if self.objective - self.row_gaps < 1e-3 * problem.C * problem.data.class_weights.sum():
            # The running sum and the running margins hold the rounding of far larger duals and steps.
            rows, (pull, drift) = rows.step(_afresh, self.w)
            self.pull = problem.C * pull - self._rest[1]
            self.gradient = problem.with_ridge(-self.pull, self.w)
        mover = BinaryMover(problem, rows.map(_free_rows), self._hessian)
        gap = tighten(problem, mover, self.w, self.objective, self.gradient, self.row_gaps, wanted)
        return gap + problem.C * drift, mover.rows


def _settle(
    rows: Active, loss: Loss, length: float, rate: float, shrink: float | None, thinning: int
) -> tuple[Active, tuple]:
    """Move the margins along the direction; with `shrink`, take the present duals as the multipliers."""
    block, weights = rows.block, rows.weights
    margins = rows.margins + length * rows.changes if length and rows.changes is not None else rows.margins
    starts = rows.starts if shrink is None else rows.duals if shrink == 1 else shrink * rows.duals
    out = np.empty((3, block.n_rows))
    sums = augmented.settle(loss.code, margins, starts, weights, block.labels, rows.duals, rate, loss.dual_limit, out)
    curvatures, n_free = out[2], int(np.count_nonzero(out[2] > 0))
    if thinning > 1:
        curvatures = np.zeros(block.n_rows)
        curvatures[::thinning] = thinning * out[2, ::thinning]
    state = Active(block, weights, margins, out[0], starts, curvatures, rows.curvatures, None, rows.context)
    counts = n_free, int(np.count_nonzero(curvatures != rows.curvatures))
    return state, (*sums, block.weighted_sum(out[1]), *counts)


def _settle_and_renew(
    rows: Active, loss: Loss, length: float, old_rate: float, rate: float, shrink: float, thinning: int
) -> tuple[Active, tuple]:
    """End the inner problem's last step, and start the next problem from its duals."""
    moved, old = _settle(rows, loss, length, old_rate, None, 1)
    state, new = _settle(moved._replace(curvatures=rows.curvatures), loss, 0.0, rate, shrink, thinning)
    return state, (*new[:3], old[3] + new[3], *new[4:])


def _afresh(rows: Active, w: np.ndarray) -> tuple[Active, tuple[np.ndarray, float]]:
    """The rows with their true margins, the duals' pull, and what the margins' errors add to the bound."""
    duals, margins = rows.weights * rows.duals, rows.block.margins(w)
    pull = rows.block.weighted_sum(duals * rows.block.signs())
    return rows._replace(margins=margins), (pull, float(duals @ (margins - rows.margins)))


def _stretched_loss(rows: Active, loss: Loss, factors: np.ndarray) -> np.ndarray:
    return stretched_losses(loss, rows.margins, rows.weights, factors)


def _weighted_moments(rows: Active) -> np.ndarray:
    return rows.block.moments(rows.weights)


def _curvature_change(rows: Active) -> Curved:
    return Curved(rows.block, rows.curvatures - rows.curvatures_before)


def _with_changes(rows: Active, direction: np.ndarray) -> Active:
    return rows._replace(changes=rows.block.products(direction) * rows.block.signs())


def _ladder(low: float, high: float, guess: float, count: int) -> list[float]:
    """Rising lengths between `low` and `high`, around `guess`."""
    reach = RUNG ** ((count + 1) / 2)
    return np.geomspace(max(low, guess / reach), min(high, guess * reach), count + 2)[1:-1].tolist()


def _along_line(rows: Active, rate: float, limit: float, lengths: list[float]) -> tuple[tuple[float, float], ...]:
    assert rows.changes is not None
    line = rows.margins, rows.changes, rows.starts, rows.weights, rate, limit
    return tuple([augmented.along_line(*line, length) for length in lengths])


def _free_rows(rows: Active) -> Movable:
    free = np.flatnonzero(rows.curvatures > 0)
    return Movable(rows.block.take(free), rows.curvatures[free], rows.margins[free], rows.duals[free])
