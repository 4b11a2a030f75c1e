"""The quadratic model of a wide L1 problem, minimised by coordinate descent on a working set of copied columns."""

from __future__ import annotations

from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from fastlin._kernels import pointwise
from fastlin.data.blocks import THREADED_WORK
from fastlin.data.dataset import equal_spans
from fastlin.solvers.column_store import ColumnStore
from fastlin.solvers.hessian import CALL_COST, without_faint_rows
from fastlin.solvers.lasso import solve_lasso
from fastlin.solvers.problem import Problem

FIRST_WEIGHTS = 1000  # that may leave zero in one step; later, three times as many as are not zero
EXACT_WEIGHTS, EXACT_EVERY = 150, 4  # so many weights are solved for exactly, every so many sweeps
MOMENTUM = 0.65
HOT = 0.7  # of a sweep's cost, spent on the weights that gain most
SLOW = 0.3  # a sweep that gains more than this share of the last one's gain calls for those aids
MAX_SWEEPS = 300
AHEAD = 5  # columns copied for each one that is needed now
LANE_WEIGHTS = 200  # fewer are too alike to share among threads

FIELDS = ("weight", "origin", "slope", "total", "mean", "curvature", "damping", "fall")
TERM = np.dtype([("start", np.intp), ("stop", np.intp), *((name, float) for name in FIELDS)])


class Chosen(NamedTuple):
    """One class's share of the working set."""

    columns: np.ndarray
    terms: np.ndarray
    costs: np.ndarray  # of each weight's step, in values read


class ColumnModel:
    """`curvatures` has a row for each class. For many classes, `coupling` is (C * weight * p, p), likewise."""

    def __init__(
        self,
        problem: Problem,
        store: ColumnStore,
        curvatures: np.ndarray,
        coupling: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.problem, self._store, self._coupling = problem, store, coupling
        self._roots = np.sqrt(curvatures if coupling is None else np.maximum(curvatures, 1e-200))
        self._masses = curvatures.sum(axis=1) + 1e-12 * problem.C * problem.data.class_weights.min()
        self._origin: np.ndarray | None = None
        self._seeds = count(problem.seed << 20)

    def step(self, w: np.ndarray, gradient: np.ndarray, violation: float | None) -> np.ndarray:
        W = w.reshape(len(w), -1)
        if w is not self._origin:  # else go on from the rough answer
            self._origin = w
            self._begin(W, gradient.reshape(W.shape))
        if violation is None:
            self._descend()
        else:
            self._polish(violation)
        step = np.zeros(W.shape)
        for k, chosen in enumerate(self._chosen):
            step[chosen.columns, k] = chosen.terms["origin"] - chosen.terms["weight"]
        step[-1] = -self._intercepts
        if violation is None:
            self._store.aim, self._store.last_fall = w - step.reshape(w.shape), self._fall
        return step.reshape(w.shape)

    def _working_set(self, W: np.ndarray, G: np.ndarray) -> np.ndarray:
        """The weights that are not zero, and those nearest to leaving it, as indices into W.ravel()."""
        lasso, store, width = self.problem.lasso, self._store, W.shape[1]
        sizes, in_use = np.abs(G[:-1]).ravel(), np.flatnonzero(W[:-1].ravel() != 0)
        sizes[in_use] = np.inf
        candidates = np.flatnonzero(sizes > 0.6 * lasso)
        size = len(in_use) + max(3 * len(in_use), FIRST_WEIGHTS * width)
        working = _largest(candidates[sizes[candidates] > 0.9 * lasso], sizes, size)
        missing = store.places[working // width] < 0
        if (sizes[working[missing]] > lasso).any():  # each copy reads all of X, so take likely columns too
            store.add(_distinct(_largest(candidates, sizes, AHEAD * size) // width))
            return working
        return working[~missing]

    def _begin(self, W: np.ndarray, G: np.ndarray) -> None:
        problem, store, width = self.problem, self._store, W.shape[1]
        working = self._working_set(W, G)
        self._chosen, self._push, filled = [], 0.0, 0
        self._columns = store.scratch(int(np.diff(store.starts)[store.places[working // width]].sum()))
        for k in range(width):
            columns = working[working % width == k] // width
            places, terms = store.places[columns], np.zeros(len(columns), TERM)
            sources = store.starts[places]
            lengths = store.starts[places + 1] - sources
            terms["stop"] = filled + lengths.cumsum()
            terms["start"], filled = terms["stop"] - lengths, filled + int(lengths.sum())
            terms["weight"] = terms["origin"] = weights = W[columns, k]
            terms["slope"] = G[columns, k] - problem.ridge * weights
            self._fill(terms, sources, lengths, self._roots[k])
            costs = terms["stop"] - terms["start"] + 30
            terms["mean"] = terms["total"] / self._masses[k] * problem.intercept
            squares = terms["curvature"]
            terms["curvature"] = np.maximum(squares - terms["mean"] * terms["total"], 1e-14 * squares + 1e-100)
            slopes = G[columns, k] - terms["mean"] * G[-1, k]
            pushes = np.where(
                weights == 0, np.abs(slopes) - problem.lasso, np.abs(slopes + problem.lasso * np.sign(weights))
            )
            self._push += float(np.abs(weights) @ pushes)
            terms["damping"] = np.maximum(pushes, 0) * store.reaches[places] / store.trusted_move
            self._chosen.append(Chosen(columns, terms, costs))
        self._intercept_slopes, self._intercepts = G[-1].copy(), np.zeros(width)
        # The roots of the rows' curvatures times the moves of their scores, and last the intercept's slope.
        self._pulls = np.zeros((width, self._roots.shape[1] + 1))
        self._mean_moves = np.zeros(self._roots.shape[1])  # over the classes, by their probabilities
        self._fall, self._sweeps = 0.0, 0
        self._falls: list[float] = []
        self._before: list[np.ndarray] = []

    def _fill(self, terms: np.ndarray, sources: np.ndarray, lengths: np.ndarray, roots: np.ndarray) -> None:
        store, team = self._store, self.problem.data.team
        if self._coupling is not None:
            roots = np.sqrt(without_faint_rows(roots**2, store.faint / 10))
        parts = team.size if lengths.sum() > THREADED_WORK else 1
        team.map(
            lambda span: self._columns.fill(terms[span], sources[span], store.entries, roots),
            equal_spans(lengths.cumsum(), parts),
        )

    def _descend(self) -> None:
        for sweeps in range(1, MAX_SWEEPS):
            fall, _ = self._sweep(0.0)
            self._fall += fall
            if sweeps * fall <= self._store.forcing * self._fall or self._store.allowance < 0:
                return

    def _polish(self, violation: float) -> None:
        """Aim `violation` inside the L1 bound. Only the mean need be that near: a second stage pushes the rest in."""
        problem = self.problem
        for chosen in self._chosen:
            chosen.terms["damping"] = 0
        terms = [chosen.terms for chosen in self._chosen]
        self._columns.lasso = problem.lasso - (0 if problem.ridge else violation)
        size = sum(float(np.abs(part["weight"]).sum()) for part in terms)
        resting = not problem.ridge and not self._sweeps and self._push <= 2 * violation * size
        for _ in range(0 if resting else MAX_SWEEPS):
            fall, worst = self._sweep(0.0)
            mean = sum(np.abs(part["weight"]) @ np.sqrt(2 * part["fall"] * part["curvature"]) for part in terms)
            if worst <= violation or fall < 1e-26 * self._fall or self._store.allowance < 0:
                return
            if mean <= violation * size and self._sweeps % EXACT_EVERY:  # an exact solve's moves are not in the mean
                break
        for _ in range(0 if problem.ridge else 20):
            fall, worst = self._sweep(problem.lasso - 2 * violation)
            if worst == 0:
                return

    def _sweep(self, bound: float) -> tuple[float, float]:
        """Every class in turn. Returns the model's fall and the largest violation met."""
        fall, worst = 0.0, 0.0
        self._sweeps += 1
        if not bound:
            self._coast()
        for k, chosen in enumerate(self._chosen):
            roots, pulls = self._roots[k], self._pulls[k, :-1]
            if self._coupling is not None:  # the other classes' moves act on this one's slopes
                weighted, probabilities = self._coupling[0][k], self._coupling[1][k]
                self._mean_moves -= probabilities * pulls / roots
                others = weighted * self._mean_moves / roots
                pulls -= others
            self._pulls[k, -1] = self._intercept_slopes[k] + pulls @ roots if self.problem.intercept else 0.0
            if self._sweeps % EXACT_EVERY == 0 and self._is_slow() and not bound:
                part, violation = self._solve_restless(chosen, self._pulls[k])
                if part:
                    self._before = []  # that move is complete, so coasting must not repeat it
                fall, worst = fall + part, max(worst, violation)
            part, violation = self._sweep_class(chosen, self._pulls[k], bound)
            fall, worst = fall + part, max(worst, violation)
            if self.problem.intercept:
                move = -self._pulls[k, -1] / self._masses[k]
                self._intercepts[k] += move
                pulls += move * roots
            if self._coupling is not None:
                pulls += others
                self._mean_moves += probabilities * pulls / roots
        self._falls.append(fall)
        return fall, worst

    def _is_slow(self) -> bool:
        return len(self._falls) > 2 and self._falls[-1] > SLOW * self._falls[-2]

    def _coast(self) -> None:
        """Go on by a share of the last sweep's move: slow directions stay the same from sweep to sweep."""
        state = [self._pulls, self._mean_moves, self._intercepts, *(chosen.terms["weight"] for chosen in self._chosen)]
        before, self._before = self._before, [part.copy() for part in state]
        if before and self._is_slow() and self._falls[-1] < 1.5 * self._falls[-2]:
            for part, earlier in zip(state, before, strict=True):
                part += MOMENTUM * (part - earlier)

    def _solve_restless(self, chosen: Chosen, pulls: np.ndarray) -> tuple[float, float]:
        """Minimise exactly over the weights that gained most, which ill-conditioning keeps moving for ever."""
        problem, terms = self.problem, chosen.terms
        block = _largest(np.flatnonzero(terms["fall"] > 0), terms["fall"], EXACT_WEIGHTS)
        part = terms[block]
        if len(block) < 2 or part["fall"].sum() < 0.7 * terms["fall"].sum():
            return 0.0, 0.0
        entries = int((part["stop"] - part["start"]).sum())
        cost = 6 * CALL_COST + entries * (12 + 2 * min(entries / len(pulls), len(block) / 8))
        if cost > self._store.credit:
            return 0.0, 0.0
        self._store.credit -= cost
        columns = self._store.gather(part["start"], part["stop"])
        products = columns.T @ columns
        hessian = products if isinstance(products, np.ndarray) else products.toarray(order="C")
        hessian -= np.outer(part["mean"], part["total"])
        np.fill_diagonal(hessian, part["curvature"] + problem.ridge + part["damping"])
        weights = part["weight"].copy()
        slopes = part["slope"] + pulls[:-1] @ columns - part["mean"] * pulls[-1] + problem.ridge * weights
        slopes += part["damping"] * (weights - part["origin"])
        terms["weight"][block] = solved = solve_lasso(
            hessian, slopes, weights, np.full(len(block), self._columns.lasso)
        )
        moves = solved - weights
        pulls[:-1] += columns @ moves
        pulls[-1] += part["total"] @ moves
        return moves @ hessian @ moves / 2, np.abs(hessian @ moves).max()

    def _sweep_class(self, chosen: Chosen, pulls: np.ndarray, bound: float) -> tuple[float, float]:
        """Every weight, but first those that gained most for their cost: nearly equal columns need many steps."""
        terms, costs = chosen.terms, chosen.costs
        total, hot_fall = int(costs.sum()), 0.0
        self._store.allowance -= 2 * total + CALL_COST
        if self._is_slow():
            self._store.credit += 2 * total + CALL_COST
            hot = np.flatnonzero(terms["fall"] / costs > terms["fall"].sum() / max(total, 1))
            repeats = min(int(HOT * total / (costs[hot].sum() + 1)), 30)
            hot_fall = self._visit(chosen, hot, repeats, pulls, bound)[0]
        fall, worst = self._visit(chosen, np.arange(len(terms)), 1, pulls, bound)
        return hot_fall + fall, worst

    def _visit(
        self, chosen: Chosen, which: np.ndarray, repeats: int, pulls: np.ndarray, bound: float
    ) -> tuple[float, float]:
        """Step each of these weights so many times, in random order. A weight keeps to one lane."""
        if repeats == 0 or len(which) == 0:
            return 0.0, 0.0
        lanes = self._store.lanes
        pointwise.shuffle(which, next(self._seeds))
        ends = chosen.costs[which].cumsum()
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
        kernel = partial(self._columns.sweep, chosen.terms, bound, width, lanes.caution(width))
        falls, violations = zip(*lanes.run(kernel, [(piece,) for piece in pieces], pulls, width), strict=True)
        return sum(falls), max(violations)


def _largest(indices: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    return indices if len(indices) <= count else np.sort(indices[np.argpartition(-sizes[indices], count)[:count]])


def _distinct(ordered: np.ndarray) -> np.ndarray:
    return ordered[np.diff(ordered, prepend=-1) > 0]
