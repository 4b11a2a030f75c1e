"""The quadratic model of a wide L1 problem, minimised by coordinate descent on a working set of copied columns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastlin._kernels import columns
from fastlin.data.blocks import ALONE, THREADED_WORK
from fastlin.data.dataset import equal_spans
from fastlin.solvers.column_store import ColumnStore, largest
from fastlin.solvers.column_sweeps import ColumnSweeps
from fastlin.solvers.hessian import without_faint_rows
from fastlin.solvers.lasso import pushes
from fastlin.solvers.problem import Problem

FIRST_WEIGHTS = 1000  # that may leave zero in one step; later, three times as many as are not zero
MOST_SWEEPS = 300  # in one solve; a proof's may take a quarter of what the steps have, if that is more
MOSTLY = 0.7  # of the classes; a column that so many use gets a term for each, so that all can shift together
AHEAD = 5  # columns copied for each one that is needed now

FIELDS = ("weight", "origin", "slope", "total", "mean", "curvature", "damping", "fall")
TERM = np.dtype([("start", np.intp), ("stop", np.intp), *((name, float) for name in FIELDS)])


class Classes(NamedTuple):
    """What couples many classes."""

    scales: np.ndarray  # C * weight
    probabilities: np.ndarray  # a row for each class
    faint: float  # the share of each class's curvature that its columns may do without


class ColumnModel:
    """`curvatures` has a row for each class."""

    def __init__(
        self,
        problem: Problem,
        store: ColumnStore,
        curvatures: np.ndarray,
        coupling: Classes | None = None,
    ) -> None:
        self.problem, self._store, self._coupling = problem, store, coupling
        self._roots = np.sqrt(curvatures if coupling is None else np.maximum(curvatures, 1e-200))
        # Only the rows with curvature get a number, so that their pulls stay in cache.
        self._numbers = (self._roots[0] != 0).cumsum(dtype=np.int32) - 1
        self._masses = curvatures.sum(axis=1) + 1e-12 * problem.C * problem.data.class_weights.min()
        self._origin: np.ndarray | None = None

    def step(self, w: np.ndarray, gradient: np.ndarray, violation: float | None) -> np.ndarray:
        W = w.reshape(len(w), -1)
        if w is not self._origin:  # else go on from the rough answer
            self._origin = w
            self._begin(W, gradient.reshape(W.shape))
        if violation is None:
            self._descend()
            self._store.rough_sweeps += self._sweeps.count
        else:
            self._polish(violation)
        step = np.zeros(W.shape)
        step.ravel()[self._working] = W.take(self._working) - self._terms["weight"]
        if self.problem.intercept:
            step[-1] = self._pulls[:, -2] / self._masses - self._pulls[:, -1]
        if violation is None:
            self._store.aim, self._store.last_fall = w - step.reshape(w.shape), self._sweeps.fall
        return step.reshape(w.shape)

    def _working_set(self, W: np.ndarray, G: np.ndarray) -> np.ndarray:
        """The weights that are not zero, and those nearest to leaving it, as indices into W.ravel()."""
        lasso, store, width = self.problem.lasso, self._store, W.shape[1]
        sizes, in_use = np.abs(G[:-1]).ravel(), (W[:-1].ravel() != 0).nonzero()[0]
        sizes[in_use] = np.inf
        candidates = (sizes > 0.6 * lasso).nonzero()[0]
        size = len(in_use) + max(3 * len(in_use), FIRST_WEIGHTS * width)
        working = largest(candidates[sizes[candidates] > 0.9 * lasso], sizes, size)
        missing = store.places[working // width] < 0
        if (sizes[working[missing]] > lasso).any():  # each copy reads all of X, so take likely columns too
            store.add(_distinct(largest(candidates, sizes, AHEAD * size) // width))
            return working
        return working[~missing]

    def _begin(self, W: np.ndarray, G: np.ndarray) -> None:
        problem, store, width = self.problem, self._store, W.shape[1]
        working = self._working_set(W, G)
        full = _mostly_used(working[W.take(working) != 0], width)
        if len(full):
            working = np.union1d(working, (width * full[:, None] + np.arange(width)).ravel())
        self._working = working = working[np.argsort(working % width, kind="stable")] if width > 1 else working
        places, classes = store.places[working // width], working % width
        firsts = np.searchsorted(classes, np.arange(width + 1))
        self._terms = terms = self._copied(places, firsts)
        terms["weight"] = terms["origin"] = weights = W.take(working)
        slopes, totals, squares = G.take(working), terms["total"], terms["curvature"]
        terms["slope"] = slopes - problem.ridge * weights
        if problem.intercept:
            terms["mean"] = means = totals / self._masses[classes]
            slopes -= means * G[-1, classes]
        terms["curvature"] = np.maximum(squares - terms["mean"] * totals, 1e-14 * squares + 1e-100)
        misses = pushes(weights, slopes, problem.lasso)
        self._push = float(np.abs(weights) @ misses)
        terms["damping"] = misses * store.reaches[places] / store.trusted_move
        state, coupling = np.zeros((width + (width > 1), self._numbers[-1] + 3)), None
        self._pulls = state[:width]
        if self._coupling is None:
            state[0, -2] = G[-1, 0]
        else:
            (scales, probabilities, _), masses = self._coupling, self._masses if problem.intercept else None
            shares = probabilities / self._roots
            coupling = columns.Coupling(self._roots, shares, scales, masses, G[-1].copy(), state[-1])
        shifted = np.isin(working // width, full).nonzero()[0] if len(full) else full
        self._sweeps = ColumnSweeps(problem, store, terms, firsts, state, coupling, shifted.reshape(width, -1).T)

    def _copied(self, places: np.ndarray, firsts: np.ndarray) -> np.ndarray:
        """Terms for these columns of the store, with their entries in its scratch memory."""
        store, team, terms = self._store, self.problem.data.team, np.zeros(len(places), TERM)
        sources = store.starts[places]
        sparse, kept = self.problem.data.sparse, self._roots[0].nonzero()[0]
        lengths = store.starts[places + 1] - sources if sparse else np.full(len(places), len(kept))
        terms["stop"] = ends = lengths.cumsum()
        terms["start"] = ends - lengths
        store.reserve(int(lengths.sum()))

        def copy(job: tuple[int, slice]) -> None:
            roots, span = self._roots[job[0]], job[1]
            if self._coupling is not None:
                roots = np.sqrt(without_faint_rows(roots**2, self._coupling.faint))
            source = terms[span], sources[span], store.entries
            if sparse:
                columns.scale_columns(*source, roots, self._numbers, store.scratch)
            else:
                columns.scale_full_columns(
                    *source, roots[kept], kept if len(kept) < len(roots) else None, store.scratch
                )

        shared = lengths.sum() * store.entry_cost > THREADED_WORK
        if len(firsts) > 2:
            jobs = [(k, slice(*firsts[k : k + 2])) for k in range(len(firsts) - 1)]
        else:
            jobs = [(0, span) for span in equal_spans(ends, team.size if shared else 1)]
        (team if shared else ALONE).map(copy, jobs)
        return terms

    def _descend(self) -> None:
        sweeps, forcing = self._sweeps, self._store.forcing
        while sweeps.count < MOST_SWEEPS:
            most = sweeps.count // 2 + 2
            sweeps.advance(most, forcing * sweeps.fall / (sweeps.count + most))
            if sweeps.count * sweeps.kernel.fall <= forcing * sweeps.fall or self._store.allowance < 0:
                return

    def _polish(self, violation: float) -> None:
        """Aim `violation` inside the L1 bound. Only the mean need be that near: a second stage pushes the rest in."""
        problem, terms, sweeps, kernel = self.problem, self._terms, self._sweeps, self._sweeps.kernel
        terms["damping"] = 0
        kernel.lasso = problem.lasso - (0 if problem.ridge else violation)
        allowed = self._store.leniency * violation * float(np.abs(terms["weight"]).sum())
        resting = not problem.ridge and not sweeps.count and self._push <= 2 * allowed
        first, most, enough = sweeps.count, 1, 0.0
        sweeps.restart()
        while not resting and sweeps.count < first + max(MOST_SWEEPS, self._store.rough_sweeps // 4):
            sweeps.advance(most, enough)
            mean = float(np.abs(terms["weight"]) @ np.sqrt(2 * terms["fall"] * terms["curvature"]))
            if kernel.violation <= violation or kernel.fall < 1e-26 * sweeps.fall or self._store.allowance < 0:
                return
            if mean <= allowed:
                break
            most, enough = sweeps.count - first + 4, 0.8 * kernel.fall * (allowed / mean) ** 2
        if not problem.ridge:
            sweeps.restart(problem.lasso - 2 * violation)
            last = sweeps.count + 20
            while sweeps.count < last:
                sweeps.advance(last - sweeps.count, 0.0)
                if kernel.violation == 0:
                    return
            if kernel.violation > 3 * violation:
                self._store.leniency /= 8


def _mostly_used(in_use: np.ndarray, width: int) -> np.ndarray:
    """The columns in which most of many classes have a weight."""
    return (np.bincount(in_use // width) > MOSTLY * width).nonzero()[0] if width > 1 else in_use[:0]


def _distinct(ordered: np.ndarray) -> np.ndarray:
    return ordered[np.diff(ordered, prepend=-1) > 0]
