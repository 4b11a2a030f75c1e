"""The quadratic model of a wide L1 problem, minimised by coordinate descent on a working set of copied columns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastlin._kernels import lasso, pointwise, products, scan
from fastlin.data.block import Block
from fastlin.data.dataset import Dataset
from fastlin.data.team import checkpoint
from fastlin.solvers.problem import Problem

FIRST_WEIGHTS = 300  # that may leave zero in one step; later, as many as are not zero
HISTORY = 5  # sweeps between extrapolations
MAX_SWEEPS = 2000
SWEEP_VALUES = 2**25  # in one kernel call


class ColumnStore:
    """Float32 copies of the columns that have been asked for. They only steer, so float32 is enough."""

    def __init__(self, data: Dataset) -> None:
        if data.whole is None:
            raise ValueError(
                f"l1_ratio > 0 with {data.n_columns} columns needs the columns in one process, which Dask does not "
                "give: use l1_ratio=0, fewer columns, or rows in memory or in an SvmlightFile"
            )
        self._data = data
        self._blocks: list[Block] = data.blocks.collect(lambda block: block)
        self._counts = data.blocks.collect(_column_counts)
        self.places = np.full(data.n_columns, -1, np.intp)
        self.starts, self._values, self._rows = np.zeros(1, np.intp), np.empty(1, np.float32), np.empty(1, np.int32)
        self.columns = lasso.Columns(self.starts, self._values, self._rows)

    def add(self, wanted: np.ndarray) -> None:
        new = wanted[self.places[wanted] < 0]
        counts = np.array([counts[new] for counts in self._counts])
        self.places[new] = len(self.starts) - 1 + np.arange(len(new))
        used = self.starts[-1]
        self.starts = np.append(self.starts, used + counts.sum(axis=0).cumsum())
        if self.starts[-1] > len(self._values):
            room = min(2 * self.starts[-1], sum(int(counts.sum()) for counts in self._counts))
            values, rows = np.empty(room, np.float32), np.empty(room, np.int32)
            values[:used], rows[:used] = self._values[:used], self._rows[:used]
            self._values, self._rows = values, rows
        order = np.full(len(self.places), -1, np.int32)
        order[new] = np.arange(len(new))
        ends = self.starts[-len(new) - 1 : -1] + counts.cumsum(axis=0) - counts
        firsts = np.cumsum([0] + [block.n_rows for block in self._blocks])

        def copy(b: int) -> None:
            products.copy_columns(self._blocks[b].X, order, ends[b], self._values, self._rows, firsts[b])

        self._data.team.map(copy, range(len(self._blocks)))
        self.columns = lasso.Columns(self.starts, self._values, self._rows)


def _column_counts(block: Block) -> np.ndarray:
    counts = np.zeros(block.X.n_columns, np.intp)
    scan.count_columns(block.X, counts)
    return counts


class Chosen(NamedTuple):
    """One class's share of the working set."""

    columns: np.ndarray
    places: np.ndarray
    terms: np.ndarray
    span: slice  # of the state
    pieces: int  # kernel calls in a sweep


class ColumnModel:
    """`curvatures` has a row for each class. For many classes, `coupling` is (C * weight * p, p), likewise.

    The state is one vector, so that it can be extrapolated: the chosen weights, the intercepts' moves, and for
    each class the rows' curvatures times the moves of their scores.
    """

    def __init__(
        self, problem: Problem, store: ColumnStore, curvatures: np.ndarray, coupling: tuple[np.ndarray, np.ndarray] | None
    ) -> None:
        self.problem, self._store, self._coupling = problem, store, coupling
        self._curvatures = curvatures if coupling is None else np.maximum(curvatures, 1e-200)
        self._masses = self._curvatures.sum(axis=1) + 1e-12 * problem.C * problem.data.class_weights.min()
        self._penalty = np.array([problem.ridge, problem.lasso])
        self._origin: np.ndarray | None = None
        self._sweeps = 0

    def step(self, w: np.ndarray, gradient: np.ndarray, violation: float | None) -> np.ndarray:
        W, G = w.reshape(len(w), -1), gradient.reshape(len(w), -1)
        if w is not self._origin:  # else go on from the rough answer
            self._origin = w
            self._begin(W, G)
        self._descend(violation)
        step = np.zeros(W.shape)
        for k, chosen in enumerate(self._chosen):
            step[chosen.columns, k] = W[chosen.columns, k] - self._state[chosen.span]
        step[-1] = -self._parts(self._state)[1]
        return step.reshape(w.shape)

    def _begin(self, W: np.ndarray, G: np.ndarray) -> None:
        problem, store, width = self.problem, self._store, W.shape[1]
        sizes, in_use = np.abs(G[:-1]).ravel(), np.flatnonzero(W[:-1].ravel() != 0)
        sizes[in_use] = np.inf
        candidates = np.flatnonzero(sizes > 0.5 * problem.lasso)
        count = len(in_use) + max(len(in_use), FIRST_WEIGHTS * width)
        working = _largest(candidates[sizes[candidates] > 0.95 * problem.lasso], sizes, count)
        if (store.places[working // width] < 0).any():  # each copy reads all of X, so take likely columns too
            store.add(np.unique(_largest(candidates, sizes, 4 * count) // width))
        self._chosen, filled = [], 0
        for k in range(width):
            columns = working[working % width == k] // width
            places, terms = store.places[columns], np.zeros((len(columns), 4))
            store.columns.moments(places, self._curvatures[k], terms)
            sums, squares = terms[:, 0].copy(), terms[:, 1].copy()
            means = sums / self._masses[k] * problem.intercept
            terms[:, 0], terms[:, 1], terms[:, 3] = G[columns, k] - problem.ridge * W[columns, k], means, sums
            terms[:, 2] = np.maximum(squares - means * sums, 1e-14 * squares + 1e-100)
            pieces = 1 + int((store.starts[places + 1] - store.starts[places]).sum()) // SWEEP_VALUES
            self._chosen.append(Chosen(columns, places, terms, slice(filled, filled + len(columns)), pieces))
            filled += len(columns)
        self._start = np.concatenate([W[chosen.columns, k] for k, chosen in enumerate(self._chosen)])
        self._slopes = np.concatenate([chosen.terms[:, 0] for chosen in self._chosen])
        self._intercept_slopes = G[-1].copy()
        self._state = np.concatenate([self._start, np.zeros(width + self._curvatures.size)])
        self._fall = 0.0

    def _parts(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size, width = len(self._start), len(self._chosen)
        return state[:size], state[size : size + width], state[size + width :].reshape(width, -1)

    def _descend(self, violation: float | None) -> None:
        history = [self._state.copy()]
        for sweeps in range(1, MAX_SWEEPS):
            fall, worst = self._sweep()
            self._fall += fall
            if sweeps * fall <= 0.03 * self._fall if violation is None else worst <= violation or fall < 1e-26 * self._fall:
                return
            history.append(self._state.copy())
            if len(history) > HISTORY:
                self._extrapolate(history)
                history = [self._state.copy()]

    def _sweep(self) -> tuple[float, float]:
        weights, intercepts, pulls = self._parts(self._state)
        fall, worst = 0.0, 0.0
        if self._coupling is not None:
            weighted, probabilities = self._coupling
            mean_moves = np.einsum("ki,ki->i", probabilities, pulls / self._curvatures)
        for k, chosen in enumerate(self._chosen):
            curvatures, own = self._curvatures[k], pulls[k]
            if self._coupling is not None:  # the other classes' moves act on this one's slopes
                mean_moves -= probabilities[k] * own / curvatures
                others = weighted[k] * mean_moves
                own -= others
            imbalance = self._intercept_slopes[k] + own.sum() if self.problem.intercept else 0.0
            order = np.arange(len(chosen.columns))
            pointwise.shuffle(order, self.problem.seed + self._sweeps // (HISTORY + 1))
            for piece in np.array_split(order, chosen.pieces) if chosen.pieces > 1 else (order,):
                checkpoint()
                imbalance, part, violation = self._store.columns.sweep(
                    chosen.places, chosen.terms, weights[chosen.span], piece, curvatures, own, self._penalty, imbalance
                )
                fall, worst = fall + part, max(worst, violation)
            if self.problem.intercept:
                intercepts[k] -= imbalance / self._masses[k]
                own -= imbalance / self._masses[k] * curvatures
            if self._coupling is not None:
                own += others
                mean_moves += probabilities[k] * own / curvatures
        return fall, worst

    def _value(self, state: np.ndarray) -> float:
        weights, intercepts, pulls = self._parts(state)
        moves = pulls / np.maximum(self._curvatures, 1e-200)
        if self._coupling is None:
            bend = np.vdot(moves, pulls)
        else:
            weighted, probabilities = self._coupling
            bend = np.vdot(weighted, (moves - np.einsum("ki,ki->i", probabilities, moves)) ** 2)
        ridge, threshold = self._penalty
        moved = weights - self._start
        penalty = ridge / 2 * moved @ (weights + self._start) + threshold * (np.abs(weights) - np.abs(self._start)).sum()
        return self._slopes @ moved + self._intercept_slopes @ intercepts + bend / 2 + penalty

    def _extrapolate(self, history: list[np.ndarray]) -> None:
        """Anderson's method: the mix of the last states whose mix of moves is least, if the model is lower there."""
        self._sweeps += HISTORY + 1
        scale = np.sqrt(np.concatenate([chosen.terms[:, 2] for chosen in self._chosen]))
        moves = np.diff([state[: len(scale)] for state in history], axis=0) * scale
        gram = moves @ moves.T
        shares = np.linalg.solve(gram + (1e-10 * gram.trace() + 1e-300) * np.eye(HISTORY), np.ones(HISTORY) * gram.trace())
        if not abs(shares.sum()) > 0:
            return
        mixed = sum(share * state for share, state in zip(shares / shares.sum(), history[1:], strict=True))
        if self._value(mixed) < self._value(self._state):
            self._state = mixed


def _largest(indices: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    return indices if len(indices) <= count else np.sort(indices[np.argpartition(-sizes[indices], count)[:count]])
