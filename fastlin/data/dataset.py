"""Labelled rows as a solver sees them: their blocks, and the few totals that guide its choices."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastlin._kernels import scan
from fastlin._kernels.rows import Matrix
from fastlin.data.block import Block
from fastlin.data.blocks import ALONE, THREADED_WORK, Blocks, LocalBlocks
from fastlin.data.team import Team

BLOCK_WORK = 2**25  # values in one kernel call, which Ctrl-C has to wait for
SPAN_WORK = 2**18  # sparse values for each thread; with fewer, a fit's many short calls lose what its passes gain
ROW_WORK = 8  # a row's loss costs about as much as this many values

Result = TypeVar("Result")


class Dataset(NamedTuple):
    blocks: Blocks  # of Block; every row's weight is positive
    n_rows: int
    n_columns: int
    n_values: int
    sparse: bool
    class_weights: np.ndarray  # the total weight of each class
    whole: Block | None = None  # all the rows as one block, if this process can reach them in any order
    team: Team = ALONE
    round_cost: float = 0.0  # the wait for any call on the blocks, in values read

    @property
    def n_classes(self) -> int:
        return len(self.class_weights)

    @property
    def work(self) -> int:
        """The cost of a pass with one weight vector, in values read."""
        return self.n_values + ROW_WORK * self.n_rows

    def derive(self, function: Callable[..., Block], *args: Any, n_classes: int | None = None) -> Dataset:
        """The data set of `function(block, *args)`, which may drop, reweight or relabel rows."""
        if self.whole is not None:
            return local_dataset(function(self.whole, *args), n_classes or self.n_classes, self.team)
        return self.select(self.blocks, function, *args, n_classes=n_classes)

    def select(
        self, source: Blocks, function: Callable[..., Block], *args: Any, n_classes: int | None = None
    ) -> Dataset:
        """Like `derive`, but from blocks with state. The result has no `whole`."""
        blocks, totals = source.step(_with_totals, function, n_classes or self.n_classes, *args)
        n_rows, n_values, class_weights = totals
        blocks = blocks.expecting((n_values + ROW_WORK * n_rows) * _width(len(class_weights)))
        return self._replace(blocks=blocks, n_rows=n_rows, n_values=n_values, class_weights=class_weights, whole=None)

    def one_against_rest(self, positive: int) -> Dataset:
        return self.derive(_against_rest, positive, n_classes=2)

    def alone(self) -> Dataset:
        """The same rows without threads, for a fit that runs beside others."""
        return self if self.whole is None else local_dataset(self.whole, self.n_classes, ALONE, self.class_weights)

    def side_by_side(self, job: Callable[[Dataset, int], Result], count: int) -> list[Result]:
        """`job(rows, number)` for each number: a thread each while all threads have one, and then all threads each."""
        least = THREADED_WORK / (1 if self.n_rows > self.n_columns else 5)  # wide fits spend less time in Python
        shared = 0 if self.whole is None or self.work < least else count - count % self.team.size
        rows = self.alone() if shared else self
        results = self.team.map(lambda number: job(rows, number), range(shared))
        return results + [job(self, number) for number in range(shared, count)]

    def check_finite(self) -> None:
        """Raise a ValueError that names the first NaN or infinity, if there is one."""
        for found in self.blocks.collect(_first_not_finite):
            if found is not None:
                raise not_finite_error(*found)


def not_finite_error(row: int, column: int, value: float) -> ValueError:
    kind = "NaN" if np.isnan(value) else "infinity"
    return ValueError(f"X contains {kind} at row {row}, column {column} (counted from 0)")


def _first_not_finite(block: Block) -> tuple[int, int, float] | None:
    found = scan.first_not_finite(block.X)
    return None if found is None else (int(block.row_numbers()[found[0]]), found[1], found[2])


def _against_rest(block: Block, positive: int) -> Block:
    return block._replace(labels=(block.labels == positive).astype(np.int32))


def _width(n_classes: int) -> int:
    """A pass with this many classes, in passes with two."""
    return max(n_classes // 3, 1)


def class_totals(block: Block, n_classes: int) -> np.ndarray:
    if block.weights is None and n_classes == 2:
        positives = np.count_nonzero(block.labels)
        return np.array([block.n_rows - positives, positives], float)
    return np.bincount(block.labels, block.weights, n_classes).astype(float)


def _with_totals(value: Any, function: Callable[..., Block], n_classes: int, *args: Any) -> tuple[Block, Any]:
    block = function(value, *args)
    return block, (block.n_rows, block.X.n_values, class_totals(block, n_classes))


def equal_spans(ends: np.ndarray, count: int) -> list[slice]:
    """Cut items into spans of equal cost, some perhaps empty. `ends` is the running total of their costs."""
    cuts = np.searchsorted(ends, ends[-1] * np.arange(1, count) // count).tolist() if count > 1 else []
    return [slice(*cut) for cut in pairwise([0, *cuts, len(ends)])]


def spans(X: Matrix, threads: int, width: int = 1) -> list[tuple[int, int]]:
    """Cut rows into spans of equal work: one for each thread, or more if they would be too long."""
    work = X.n_values + ROW_WORK * X.n_rows
    count = max(min(threads, work * width // (SPAN_WORK * (1 if X.sparse else 4))), 1)
    count *= -(-work // (BLOCK_WORK * count))
    if count <= 1:
        return [(0, X.n_rows)]
    cuts = [X.n_rows * part // count for part in range(count + 1)]
    if X.sparse and X.picks is None and X.n_values > X.n_rows:
        marks = np.linspace(X.starts[0], X.starts[-1], count + 1)[1:-1].astype(X.starts.dtype)
        cuts[1:-1] = np.searchsorted(X.starts, marks).clip(0, X.n_rows).tolist()
    return [(start, stop) for start, stop in pairwise(cuts) if start < stop]


def local_dataset(whole: Block, n_classes: int, team: Team, class_weights: np.ndarray | None = None) -> Dataset:
    X = whole.X
    cuts = spans(X, team.size, _width(n_classes))
    blocks = LocalBlocks([whole] if len(cuts) == 1 else [whole.between(*cut) for cut in cuts], team, len(cuts) > 1)
    if class_weights is None:
        class_weights = class_totals(whole, n_classes)
    return Dataset(blocks, X.n_rows, X.n_columns, X.n_values, X.sparse, class_weights, whole, team)
