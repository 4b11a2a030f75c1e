"""The hard margin on wide data, as the limit of the squared hinge: its slacks are its duals over 2 C."""

from __future__ import annotations

import math

import numpy as np

from fastlin._kernels import scan
from fastlin.data.block import Block
from fastlin.data.dataset import Dataset
from fastlin.solvers.choice import solve
from fastlin.solvers.hessian import Curved, IterativeHessian
from fastlin.solvers.losses import SQUARED_HINGE
from fastlin.solvers.margin_bounds import MarginMonitor, Overlap, balanced, class_lows, is_proof
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.problem import Problem

STAGES = 14
PROJECTIONS = 40


def raise_c(problem: Problem, monitor: MarginMonitor, solver: str, relieved: bool) -> None:
    """Ends when the bounds meet or a stage fails. If `relieved` by another method, it gives up sooner."""
    data = problem.data.derive(_unweighted)
    whole = data.whole
    assert whole is not None
    numbers, signs = whole.row_numbers(), whole.signs()
    norms = scan.squared_norms(whole.X)
    soft = problem._replace(data=data, loss=SQUARED_HINGE, C=10 / (float(norms.mean()) or 1.0))
    goal, accuracy, warm = monitor.tol or 1e-8, 1e-3, None
    for _ in range(STAGES // 2 if relieved else STAGES):
        stage = Monitor(soft, accuracy, 300 if relieved else 3000)
        solve(soft, stage, solver, warm)
        monitor.solvers += [name for name in stage.solvers if name not in monitor.solvers]
        w = stage.weights
        margins = whole.margins(w)
        monitor.offer_direction(w, class_lows(margins, whole.labels), math.sqrt(norms.max() * (w[:-1] @ w[:-1])))
        duals = np.maximum(1 - margins, 0) if stage.duals is None else stage.duals(int(numbers.max()) + 1)[numbers]
        shares = balanced(duals, whole.labels, problem.intercept)
        monitor.offer_shares(numbers, shares, whole.weighted_sum(shares * signs)[:-1])
        # On separable data the penalty comes to be all of the objective; on others, none of it.
        if monitor.objective == math.inf and soft.penalty(w) < 0.1 * stage.objective:
            _seek_overlap(soft, shares, monitor.positive)
        if monitor.end_iteration() or (relieved and not stage.converged):
            return
        if monitor.objective == math.inf:
            soft, warm = soft._replace(C=10 * soft.C), w
        else:  # the gap is of the first order in the slacks, and those of half an order in the stage's own gap
            soft = soft._replace(C=soft.C * min(max(4 * monitor.relative_gap / goal, 3), 1e5))
            accuracy, warm = max(min(accuracy / 10, goal / 10), 1e-12), None


def _unweighted(block: Block) -> Block:
    return block._replace(weights=None)


def _seek_overlap(problem: Problem, shares: np.ndarray, positive: int) -> None:
    """Move each share in proportion to itself until p = q. A share that would fall below 0 is dropped."""
    rows = problem.data.whole
    assert rows is not None
    ranges = _least_ranges(problem.data, problem.intercept)
    for _ in range(PROJECTIONS):
        kept = np.flatnonzero(shares > 1e-14 * shares.max())
        rows = rows.take(kept)
        if len(np.unique(rows.labels)) < 1 + problem.intercept:
            return
        shares = balanced(shares[kept], rows.labels, problem.intercept)
        difference = rows.weighted_sum(shares * rows.signs())
        if is_proof(difference[:-1], ranges):
            raise Overlap(rows.row_numbers(), shares, positive)
        weighted = problem.data.derive(_given, rows._replace(weights=shares))
        hessian = IterativeHessian(problem._replace(ridge=0.0), weighted.blocks.map(_curved), 1.0)
        factors = 1 - rows.margins(hessian.solve(difference, 1e-6))
        if not shares @ factors > 1e-3:  # these rows are separable
            return
        shares = shares * np.maximum(factors, 0)


def _given(_: Block, block: Block) -> Block:
    return block


def _curved(block: Block) -> Curved:
    return Curved(block, block.row_weights())


def _least_ranges(data: Dataset, centred: bool) -> np.ndarray:
    """The columns' standard deviations, which their ranges exceed."""
    assert data.whole is not None
    means, squares = data.whole.moments(np.full(data.n_rows, 1 / data.n_rows))[:, :-1]
    deviations = np.sqrt(np.maximum(squares - centred * means**2 * (1 + 1e-10), 0))
    return np.maximum(deviations, 1e-5 * np.abs(means))  # below that, a sum over the column is all rounding
