"""The hard margin: minimise |w|^2 / 2 subject to y * (w.x + b) >= 1, or prove that nothing meets those bounds.

Narrow data are solved exactly, on a working set of rows. Wide data go to the squared hinge at rising C.
"""

from __future__ import annotations

import math

import numpy as np

from fastlin.data.block import Block
from fastlin.data.compact import with_empty_columns, without_empty_columns
from fastlin.solvers.active_set import ActiveSet
from fastlin.solvers.design import TOO_LARGE
from fastlin.solvers.fit import Result, Settings
from fastlin.solvers.margin_bounds import MarginMonitor, Overlap, balanced, class_lows, is_proof
from fastlin.solvers.problem import Problem
from fastlin.solvers.wide_margin import solve_wide
from fastlin.solvers.working_rows import Copied, copied, joined, lowest, spread_rows, working_count

QUICK = 2e8  # rank^2 * columns: up to here the exact method is the quicker on any shape
TALL_COLUMNS = 1000  # and up to here on tall dense data, where it reads few rows
MAX_VALUES = 2**24  # rank * columns, which its basis holds
MAX_ROUNDS = 200


def fit_hard_margin(problem: Problem, settings: Settings) -> Result:
    """Raises `Overlap` for the first class that cannot be separated from the rest."""
    if problem.lasso:
        raise ValueError("l1_ratio > 0 is not offered with the hard margin, C=np.inf: use l1_ratio=0 or a finite C")
    problem.data.check_finite()
    data, used = without_empty_columns(problem.data)
    monitors = []
    for positive in range(data.n_classes == 2, data.n_classes):
        pair = problem._replace(data=data if data.n_classes == 2 else data.one_against_rest(positive), C=1.0)
        monitors.append(MarginMonitor(pair, settings, positive))
        with np.errstate(all="ignore"):  # every bound is checked before it counts
            try:
                _separate(pair, monitors[-1], settings.solver)
            except OverflowError:
                raise ValueError(TOO_LARGE) from None
    weights = monitors[0].weights if len(monitors) == 1 else np.column_stack([each.weights for each in monitors])
    return Result(with_empty_columns(weights, used, problem.data.n_columns), list(monitors))


def _separate(problem: Problem, monitor: MarginMonitor, solver: str) -> None:
    data = problem.data
    rank = min(data.n_rows, data.n_columns)
    tall = data.n_columns <= min(TALL_COLUMNS, data.n_rows / 4) and not data.sparse
    possible = rank * data.n_columns <= MAX_VALUES
    if data.whole is None and not possible:
        limit = math.isqrt(MAX_VALUES)
        raise ValueError(f"The hard margin, C=np.inf, takes at most {limit} columns of a Dask collection")
    if data.whole is not None and (solver == "dual_cd" or not (tall or rank**2 * data.n_columns <= QUICK)):
        solve_wide(problem, monitor, solver, relieved=possible)
    if possible and not monitor.done:
        monitor.note_solvers("active_set")
        _solve_exactly(problem, monitor, rescaled=False)
        if monitor.objective == math.inf and not monitor.done:
            # The columns' units defeated float64. Whether a separator exists does not depend on them.
            _solve_exactly(problem, monitor, rescaled=True)


def _solve_exactly(problem: Problem, monitor: MarginMonitor, rescaled: bool) -> None:
    """Solve on some rows, replace the inactive ones by those with the lowest margins, and repeat."""
    data, d = problem.data, problem.data.n_columns
    count = working_count(d, d)
    found = spread_rows(data, count)
    centre = np.median(found.values, axis=0) if problem.intercept else np.zeros(d)
    reach = np.abs(found.values - centre).max(axis=0)
    if not reach.max() < 1e150:
        raise OverflowError
    units = np.where(reach > 0, reach, 1.0) if rescaled else np.full(d, 2.0 ** np.frexp(reach.max())[1])
    constant = float(np.median((reach / units)[reach > 0])) if reach.any() else 1.0
    system = ActiveSet(d + problem.intercept, data.n_rows, problem.intercept)
    for _ in range(MAX_ROUNDS):
        rows = np.empty((len(found.labels), len(system.v)))
        rows[:, :d], rows[:, d:] = (found.values - centre) / units, constant
        signs = 2 * found.labels - 1
        rows *= signs[:, None]
        moved = system.solve(rows, np.ones(len(rows)), 2 * found.numbers + found.labels)
        if not moved:
            return
        numbers, labels = np.divmod(system.names[system.active], 2)
        shares = balanced(system.duals, labels, problem.intercept)
        difference = shares @ system.rows[system.active, :d]
        if system.infeasible:
            if is_proof(difference, np.abs(system.rows[:, :d]).max(axis=0)):
                raise Overlap(numbers, shares, monitor.positive)
            monitor.end_iteration()
            return
        monitor.offer_shares(numbers, shares, difference * units)
        w = np.append(system.v[:d] / units, 0.0)
        if problem.intercept:
            w[-1] = system.v[-1] * constant - centre @ w[:-1]
        parts, lows = zip(*data.blocks.collect(_nearest, w, count / data.n_rows), strict=True)
        found = joined(parts)
        size = float((np.abs(found.values) @ np.abs(w[:-1])).max())
        monitor.offer_direction(w, np.min(lows, axis=0), size)
        # Meeting `tol` does not end this: a few more rounds make the support vectors exact.
        monitor.end_iteration()
        if monitor.n_iter >= monitor.max_iter:
            return


def _nearest(block: Block, w: np.ndarray, share: float) -> tuple[Copied, np.ndarray]:
    margins = block.margins(w)
    return copied(block, lowest(margins, 1.0, share)), class_lows(margins, block.labels)
