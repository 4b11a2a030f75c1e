"""Float32 copies of the columns that an L1 fit asks for. They only steer, so float32 is enough."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from fastlin._kernels import lasso, scan
from fastlin.data.block import Block
from fastlin.solvers.lanes import Lanes
from fastlin.solvers.problem import Problem

ENTRY = np.dtype([("value", np.float32), ("row", np.int32)])
TRUSTED_MOVE = 5.0  # of a score, by one weight on its own
FORCING = 0.25  # a rough solve ends when a sweep adds this share of its gain, over the sweeps so far
FAINT = 0.05  # the share of all curvature that a model may do without


class ColumnStore:
    """Column c, once added, has the entries from starts[places[c]] to starts[places[c] + 1]."""

    def __init__(self, problem: Problem, allowance: float) -> None:
        data = problem.data
        if data.whole is None:
            raise ValueError(
                f"l1_ratio > 0 with {data.n_columns} columns needs the columns in one process, which Dask does not "
                "give: use l1_ratio=0, fewer columns, or rows in memory or in an SvmlightFile"
            )
        self._problem = problem
        self._blocks: list[Block] = data.blocks.collect(lambda block: block)
        self._counts = data.blocks.collect(_column_counts)
        self.places = np.full(data.n_columns, -1, np.intp)
        self.starts, self.entries = np.zeros(1, np.intp), np.empty(1, ENTRY)
        self.reaches = np.empty(0)  # how far a unit of each place's weight can move a score
        self.trusted_move, self.faint, self.forcing = TRUSTED_MOVE, FAINT, FORCING
        self._whole_steps, self.lanes = 0, Lanes(data.team)
        self.aim: np.ndarray | None = None  # where the last step led
        self.last_fall = np.inf  # of the model, along that step
        self.allowance = allowance  # what sweeps may still cost before another method takes over
        self.credit = 0.0  # what slow sweeps have cost, less the exact solves that it has paid for
        self._scratch = np.empty(0, ENTRY)

    def note_arrival(self, w: np.ndarray) -> None:
        """Be bolder if the last step was taken whole. If it was cut, the model left out too much."""
        if self.aim is not None and np.array_equal(w, self.aim):
            self._whole_steps += 1
            if self._whole_steps > 6:  # Newton's method would have ended by now, had the model been exact and solved
                self.trusted_move, self.forcing = 2 * self.trusted_move, max(self.forcing / 2, 1e-3)
        elif self.aim is not None:
            self.trusted_move, self.faint = max(self.trusted_move / 4, TRUSTED_MOVE), self.faint / 5

    def scratch(self, size: int) -> lasso.Columns:
        """Room for so many entries. Each call hands out the same memory, since fresh pages are slow."""
        if size >= len(self._scratch):
            self._scratch = np.empty(max(2 * size, self.starts[-1]) + 1, ENTRY)
        return lasso.Columns(self._scratch, self._problem.ridge, self._problem.lasso)

    def gather(self, starts: np.ndarray, stops: np.ndarray) -> sp.csc_array | np.ndarray:
        """These stretches of the scratch memory, as columns: an array, if BLAS would be quicker on it."""
        ends = np.append(0, (stops - starts).cumsum())
        entries = self._scratch.take(np.arange(ends[-1]) + np.repeat(starts - ends[:-1], stops - starts))
        shape = self._problem.data.n_rows, len(starts)
        columns = sp.csc_array((entries["value"].astype(float), entries["row"].astype(np.intp), ends), shape)
        return columns.toarray() if 8 * columns.nnz > shape[0] * shape[1] else columns

    def add(self, wanted: np.ndarray) -> None:
        problem, team, new = self._problem, self._problem.data.team, wanted[self.places[wanted] < 0]
        counts = np.array([counts[new] for counts in self._counts])
        lengths, used = counts.sum(axis=0), self.starts[-1]
        self.places[new] = len(self.starts) - 1 + np.arange(len(new))
        self.starts = np.append(self.starts, used + lengths.cumsum())
        if self.starts[-1] >= len(self.entries):
            room = min(4 * self.starts[-1], sum(int(counts.sum()) for counts in self._counts)) + 1
            entries = np.empty(room, ENTRY)
            entries[:used] = self.entries[:used]
            self.entries = entries
        order = np.full(len(self.places), -1, np.int32)
        order[new] = np.arange(len(new))
        starts = self.starts[-len(new) - 1 : -1]
        ends = starts + counts.cumsum(axis=0) - counts
        firsts = np.cumsum([0] + [block.n_rows for block in self._blocks])

        def copy(b: int) -> None:
            lasso.copy_columns(self._blocks[b].X, order, ends[b], self.entries, firsts[b])

        team.map(copy, range(len(self._blocks)))
        self.entries[self.starts[-1]] = 0  # so that an empty last column has something to reduce
        stored = self.entries["value"][: self.starts[-1] + (lengths[-1] == 0)]
        highs, lows = np.array(team.map(lambda end: end.reduceat(stored, starts), (np.maximum, np.minimum)), float)
        centred = problem.intercept & (lengths == problem.data.n_rows)
        self.reaches = np.append(self.reaches, np.where(centred, highs - lows, np.maximum(highs, -lows)))
        if not np.isfinite(self.reaches).all():
            raise OverflowError


def _column_counts(block: Block) -> np.ndarray:
    counts = np.zeros(block.X.n_columns, np.intp)
    scan.count_columns(block.X, counts)
    return counts
