"""Float32 copies of the columns that an L1 fit asks for. They only steer, so float32 is enough."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from fastlin._kernels import columns, products, rows, scan
from fastlin.data.block import TILE_VALUES, Block, densified
from fastlin.data.dataset import equal_spans
from fastlin.solvers.problem import Problem

ENTRY = np.dtype([("value", np.float32), ("row", np.int32)])
TRUSTED_MOVE = 5.0  # of a score, by one weight on its own
FORCING = 0.25  # a rough solve ends when a sweep adds this share of its gain, over the sweeps so far
COLUMN_COST = 10  # of copying a column, in entries
FULL_COST = 0.3  # of a dense column's value, which vector instructions read, beside a sparse one's entry
FAINT = 0.02  # the share of all curvature that a model may do without


class ColumnStore:
    """Column c, once added, has the entries from starts[places[c]] to starts[places[c] + 1].

    Dense columns have one for every row, so theirs are bare values.
    """

    def __init__(self, problem: Problem, allowance: float) -> None:
        data = problem.data
        if data.whole is None:
            raise ValueError(
                f"l1_ratio > 0 with {data.n_columns} columns needs the columns in one process, which Dask does not "
                "give: use l1_ratio=0, fewer columns, or rows in memory or in an SvmlightFile"
            )
        self._problem = problem
        self._blocks: list[Block] = data.blocks.peek()
        self._counts = data.blocks.collect(_column_counts)
        self.places = np.full(data.n_columns, -1, np.intp)
        self.starts, self.entries = np.zeros(1, np.intp), np.empty(1, ENTRY if data.sparse else np.float32)
        self.entry_cost = 1.0 if data.sparse else FULL_COST
        self.reaches = np.empty(0)  # how far a unit of each place's weight can move a score
        self.trusted_move, self.faint, self.forcing = TRUSTED_MOVE, FAINT, FORCING
        self._whole_steps = 0
        self.leniency = 1.0  # of a proof's first stage; it falls whenever the second cannot finish the job
        self.rough_sweeps = 0  # of all steps so far
        self.aim: np.ndarray | None = None  # where the last step led
        self.last_fall = np.inf  # of the model, along that step
        self.allowance = allowance  # what sweeps may still cost before another method takes over
        self.credit = 0.0  # what slow sweeps have cost, less the exact solves that it has paid for
        self.scratch = self.entries[:0]

    def note_arrival(self, w: np.ndarray) -> None:
        """Be bolder if the last step was taken whole. If it was cut, the model left out too much."""
        if self.aim is not None and np.array_equal(w, self.aim):
            self._whole_steps += 1
            if self._whole_steps > 6:  # Newton's method would have ended by now, had the model been exact and solved
                self.trusted_move, self.forcing = 2 * self.trusted_move, max(self.forcing / 2, 1e-3)
        elif self.aim is not None:
            self.trusted_move, self.faint = max(self.trusted_move / 4, TRUSTED_MOVE), self.faint / 5

    def reserve(self, size: int) -> None:
        """Make room for so many entries in `scratch`. Every model uses the same memory, since fresh pages are slow."""
        if size >= len(self.scratch):
            self.scratch = np.empty(max(2 * size, self.starts[-1]) + 1, self.entries.dtype)

    def gather(self, starts: np.ndarray, stops: np.ndarray, n_rows: int) -> sp.csc_array | np.ndarray:
        """These stretches of the scratch memory, as columns: an array, if BLAS would be quicker on it."""
        ends = np.append(0, (stops - starts).cumsum())
        entries = self.scratch.take(np.arange(ends[-1]) + np.repeat(starts - ends[:-1], stops - starts))
        if not self._problem.data.sparse:
            return entries.reshape(len(starts), n_rows).T.astype(float)
        matrix = sp.csc_array(
            (entries["value"].astype(float), entries["row"].astype(np.intp), ends), (n_rows, len(starts))
        )
        return matrix.toarray() if 8 * matrix.nnz > n_rows * len(starts) else matrix

    def add(self, wanted: np.ndarray) -> None:
        problem, new = self._problem, wanted[self.places[wanted] < 0]
        first, left = len(self.starts) - 1, problem.data.n_values - self.starts[-1]
        asked = sum(int(counts[new].sum()) for counts in self._counts) + COLUMN_COST * len(new)
        if left + COLUMN_COST * (len(self.places) - first) < 1.5 * (asked + problem.data.n_values / 4):
            new = (self.places < 0).nonzero()[0]  # the rest costs little more, and saves reading X again
        counts = np.array([counts[new] for counts in self._counts])
        lengths, used = counts.sum(axis=0), self.starts[-1]
        self.places[new] = first + np.arange(len(new))
        self.starts = np.append(self.starts, used + lengths.cumsum())
        if self.starts[-1] >= len(self.entries):
            room = min(4 * self.starts[-1], sum(int(counts.sum()) for counts in self._counts)) + 1
            entries = np.empty(room, self.entries.dtype)
            entries[:used] = self.entries[:used]
            self.entries = entries
        reaches = self._copy_entries(new, counts) if problem.data.sparse else self._copy_values(new)
        self.reaches = np.append(self.reaches, reaches)
        if not np.isfinite(reaches).all():
            raise OverflowError

    def _copy_values(self, new: np.ndarray) -> np.ndarray:
        """Fill the last places from dense rows, and return their reaches."""
        data, intercept = self._problem.data, self._problem.intercept
        assert data.whole is not None
        X, out = data.whole.X, self.entries[self.starts[-1 - len(new)] : self.starts[-1]].reshape(-1, data.n_rows)
        transposed, count = rows.dense(X.values.T), max(2 * TILE_VALUES // len(X.values), 16)

        def copy(first: int) -> np.ndarray:
            picked, part = transposed.pick(new[first : first + count]), out[first : first + count]
            if X.picks is None:
                products.densify(picked, 0, np.zeros(data.n_rows), None, part)
            else:
                densified(picked, np.float32).take(X.picks, axis=1, out=part, mode="clip")
            high, low = part.max(axis=1).astype(float), part.min(axis=1)
            return high - low if intercept else np.maximum(high, -low)

        return np.concatenate([np.empty(0), *data.team.map(copy, range(0, len(new), count))])

    def _copy_entries(self, new: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The same from sparse rows. `counts` has a row for each block."""
        problem, team, first = self._problem, self._problem.data.team, len(self.starts) - 1 - len(new)
        order = np.full(len(self.places), -1, np.int32)
        order[new] = np.arange(len(new))
        starts = self.starts[first:-1]
        ends = starts + counts.cumsum(axis=0) - counts
        firsts = np.cumsum([0] + [block.n_rows for block in self._blocks])

        def copy(b: int) -> None:
            columns.copy_columns(self._blocks[b].X, order, ends[b], self.entries, firsts[b])

        team.map(copy, range(len(self._blocks)))
        reaches = np.empty(len(new))
        full = problem.data.n_rows if problem.intercept else -1
        team.map(
            lambda span: columns.find_reaches(self.entries, self.starts[first + span.start :], full, reaches[span]),
            equal_spans(counts.sum(axis=0).cumsum(), len(self._blocks)),
        )
        return reaches


def largest(indices: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """Those `count` of the indices whose sizes are greatest, in order."""
    return indices if len(indices) <= count else np.sort(indices[np.argpartition(-sizes[indices], count)[:count]])


def _column_counts(block: Block) -> np.ndarray:
    counts = np.zeros(block.X.n_columns, np.intp)
    scan.count_columns(block.X, counts)
    return counts
