"""Hinge losses by the augmented Lagrangian, on the rows near the margin.

The solution on an eighth of the rows tells which those are. The others keep their duals at a bound, so each
lower bound holds for the whole problem, and a pass over all rows gives the objective and finds any that crossed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from fastlin._kernels import augmented, passes
from fastlin.data.block import Block
from fastlin.data.blocks import Blocks
from fastlin.solvers.binary import evaluate_block
from fastlin.solvers.certificate import moved_duals, overlay
from fastlin.solvers.hessian import CALL_COST, Spread, column_spread
from fastlin.solvers.lagrangian import Active, Lagrangian, activate, typical_dual
from fastlin.solvers.losses import HINGE, Loss
from fastlin.solvers.monitor import ROUNDING, Monitor
from fastlin.solvers.problem import THINNING, Problem

REACH = 7.0  # standard errors of a row's margin, within which it is active
SHARED_WORK = 2**21  # values in a pass; below it, steps on the rows near the margin are too short for threads
PATIENCE = 150  # steps without a better gap


class Surveyed(NamedTuple):
    """A whole block at one w."""

    block: Block
    margins: np.ndarray
    pull: np.ndarray  # of its slopes
    errors: np.ndarray | None  # how far each margin may be from its final value; None: any distance
    picks: np.ndarray  # the rows that were or must be active
    multipliers: np.ndarray  # theirs


class Survey(NamedTuple):
    w: np.ndarray
    objective: float
    rows: Blocks  # of Surveyed
    loss: float  # C * sum(weight * loss)
    pull: np.ndarray  # minus its gradient


class Start(NamedTuple):
    w: np.ndarray
    sharpness: float
    spread: Spread | None
    reach: float  # in standard errors at unit weights; infinite: every row is active


def solve_hinge(problem: Problem, monitor: Monitor, warm: np.ndarray | None, factored: bool, relieved: bool) -> None:
    """If `relieved`, it gives up where an interior-point method would be quicker."""
    if factored and problem.data.work < SHARED_WORK:
        problem = problem._replace(data=problem.data.alone())
    _refine(problem, _start(problem, monitor.weights, warm, factored), monitor, factored, relieved)


def _start(problem: Problem, null: np.ndarray, warm: np.ndarray | None, factored: bool) -> Start:
    data = problem.data
    tall = factored and problem.loss == HINGE and data.work > 2 * CALL_COST
    coarse = problem.coarse(max(8 * data.n_columns, 250)) if tall else None
    if coarse is None:
        spread = column_spread(data.blocks, problem.intercept) if factored else None
        return Start(0 * null, 0.25, spread, math.inf) if warm is None else Start(warm, 2.0, spread, math.inf)
    if warm is None:
        start = _start(coarse, null, None, True)
        warm, spread = _refine(coarse, start, None, True), start.spread
    else:
        spread = column_spread(coarse.data.blocks, problem.intercept)
    reach = REACH * math.sqrt(THINNING * data.class_weights.sum() / data.n_rows)
    # Smoothing the hinge over about the margins' error gives Newton's method a true picture of the curvature.
    return Start(warm, max(0.3 * math.sqrt(coarse.data.n_rows / len(null)), 1.5), spread, reach)


def _survey(problem: Problem, rows: Blocks, how: Callable, w: np.ndarray, geometry: np.ndarray | None) -> Survey:
    rows, (loss, pull) = rows.step(how, problem.loss, w, geometry)
    return Survey(w, problem.penalty(w) + problem.C * loss, rows, problem.C * loss, problem.C * pull)


def _refine(
    problem: Problem, start: Start, monitor: Monitor | None, factored: bool, relieved: bool = False
) -> np.ndarray:
    """Solve from `start`. Without a monitor, only as well as the rows' sampling error deserves."""
    data, reach, geometry = problem.data, start.reach, None
    if start.spread is not None and reach < math.inf:
        geometry = start.spread.geometry(problem)
    survey = _survey(problem, data.blocks, _survey_block, start.w, geometry)
    if not math.isfinite(survey.objective):
        raise OverflowError
    if monitor is not None:
        monitor.offer(survey.w, survey.objective)
    stretch = None if monitor is None else np.array([monitor.stretch])
    inner = Lagrangian(problem, survey.w, survey.objective, start.sharpness, start.spread, stretch)
    accuracy = min(0.3 * len(start.w) / data.n_rows, 0.01)
    for attempt in count(1):
        middle = typical_dual(problem, survey.objective) / 2
        rows, (n_active, own_loss, own_pull) = survey.rows.step(_choose, problem.loss, reach, middle)
        complete = n_active == data.n_rows
        tilt = 0 * survey.w if complete else problem.C * own_pull - survey.pull
        rest = 0.0 if complete else survey.loss - problem.C * own_loss - float(tilt @ survey.w)
        limit = math.inf if complete else reach
        checks = [] if limit == math.inf else [(_count_strays, limit)]
        inner.work_on(
            rows.expecting(data.work * n_active // data.n_rows // 4), n_active, survey.pull, (rest, tilt), checks
        )
        if monitor is None:
            solved = _iterate_roughly(inner, accuracy, limit)
            if solved:
                break
        else:
            solved = _iterate(inner, monitor, limit, relieved)
            if monitor.done:
                break
            inner.w, expected = inner.stretched()
        survey = _survey(problem, inner.rows.expecting(data.work), _resurvey_block, inner.w, None)
        if monitor is not None:
            monitor.offer(survey.w, survey.objective)
            # At a huge C, rounding in the running margins can hide a loss. The next attempt starts from true ones.
            misled = survey.objective - expected > monitor.allowed_gap(expected) / 20 and attempt < 6
            outmatched = relieved and inner.is_outmatched(monitor.allowed_gap(expected))
            if monitor.end_iteration() or (complete and solved and not misled) or outmatched:
                break
        if solved:
            inner.sharpness /= 4
        reach *= 1.2 if attempt < 4 else 2 if attempt < 12 else math.inf
    return inner.w


def _has_strayed(inner: Lagrangian, reach: float) -> bool:
    """Whether margins have moved so far that rows outside the active ones will have crossed."""
    if reach == math.inf:
        return False
    strays, rows = inner.rows.sum(_count_strays, reach)
    return not (strays <= 0.02 * rows and inner.objective > 0)


def _count_strays(rows: Active, reach: float) -> tuple[int, int]:
    surveyed, every = rows.context, len(rows.margins) // 1000 + 1
    picks = surveyed.picks[::every]
    moves = np.abs(rows.margins[::every] - surveyed.margins[picks])
    return int(np.count_nonzero(moves > reach * surveyed.errors[picks])), len(picks)


def _iterate_roughly(inner: Lagrangian, accuracy: float, reach: float) -> bool:
    for _ in range(PATIENCE):
        inner.advance()
        if _has_strayed(inner, reach):
            return False
        if not inner.estimate > accuracy * inner.objective:
            break
    return True


def _iterate(inner: Lagrangian, monitor: Monitor, reach: float, relieved: bool) -> bool:
    """Step until the active rows' problem is solved (True) or outdated. The caller ends the last iteration."""
    best, least, waited, caution = math.inf, math.inf, 0, 1.0
    while True:
        inner.advance()
        objective = inner.objective
        if _has_strayed(inner, reach) and not monitor.is_last:
            return False
        best, waited = (inner.estimate, 0) if inner.estimate < 0.9 * best else (best, waited + 1)
        reached = inner.stretched()[1]
        estimate = max(inner.estimate - (objective - reached), 0)
        wanted = monitor.allowed_gap(min(reached, monitor.objective), estimate)
        wanted *= 0.95 if reach == math.inf else 0.7  # the other rows may add a little
        if reached < least / 2:  # an early estimate can be far too small
            least, waited = reached, 0
        stuck = waited > (PATIENCE if best > ROUNDING * least else 10) or (relieved and inner.is_outmatched(wanted))
        if estimate * caution <= wanted or monitor.is_last or stuck or waited % 20 == 19:
            gap, moved = inner.gap(wanted + objective - reached)
            monitor.offer_gap(objective, gap, partial(_duals, inner.problem.loss, inner.rows, moved))
            if min(reached, monitor.objective) - monitor.bound <= wanted or monitor.is_last or stuck:
                return True
            caution = min(1.5 * caution, 10)
        if monitor.end_iteration(reached, estimate):
            return True


def _survey_block(block: Block, loss: Loss, w: np.ndarray, geometry: np.ndarray | None) -> tuple[Surveyed, tuple]:
    evaluated, (value, gradient) = evaluate_block(block, loss, w, True, geometry)
    assert evaluated.scores is not None
    errors = None if evaluated.leverage is None else np.sqrt(evaluated.leverage, out=evaluated.leverage)
    margins = _signed(block, evaluated.scores)
    return Surveyed(block, margins, -gradient, errors, np.empty(0, np.intp), np.empty(0)), (value, -gradient)


def _signed(block: Block, values: np.ndarray) -> np.ndarray:
    values *= 2 * block.labels.astype(np.int8) - 1
    return values


def _resurvey_block(rows: Active, loss: Loss, w: np.ndarray, _geometry: None) -> tuple[Surveyed, tuple]:
    """Few of the hinge's slopes change, so their pull is only corrected. Rows that crossed become active."""
    before: Surveyed = rows.context
    block, scores = before.block, np.empty(before.block.n_rows)
    value = passes.evaluate(block.X, block.labels, block.weights, None, loss.code, w, None, scores)
    margins = _signed(block, scores)
    changed = np.flatnonzero((margins < 1) != (before.margins < 1) if loss == HINGE else margins != before.margins)
    moved, slopes = block.take(changed), loss.slopes(before.margins[changed])
    change = (loss.slopes(margins[changed]) - slopes) * moved.row_weights()
    pull = before.pull + moved.weighted_sum(_signed(moved, change))
    late = ~np.isin(changed, before.picks, assume_unique=True, kind="table")
    picks, multipliers = np.append(before.picks, changed[late]), np.append(rows.starts, slopes[late])
    return Surveyed(block, margins, pull, before.errors, picks, multipliers), (value, pull.copy())


def _choose(rows: Surveyed, loss: Loss, reach: float, middle: float) -> tuple[Active, tuple[int, float, np.ndarray]]:
    """The active rows, their number, their loss and their slopes' pull. At first, multipliers are all `middle`."""
    block = rows.block
    if rows.errors is None or reach == math.inf:
        picks = np.arange(block.n_rows)
    else:
        near = augmented.near_margin(rows.margins, rows.errors, reach)
        near[rows.picks] = True
        picks = near.nonzero()[0]
        block = block.take(picks).packed()
    margins = rows.margins[picks]
    slopes = loss.slopes(margins)
    multipliers = slopes.copy() if len(rows.picks) else np.full(len(picks), middle)
    multipliers[np.searchsorted(picks, rows.picks)] = rows.multipliers
    active = activate(block, margins, slopes, multipliers, rows._replace(picks=picks))
    own_pull = block.weighted_sum(active.weights * block.signs() * slopes)
    return active, (len(picks), float(active.weights @ loss.values(margins)), own_pull)


def _held_duals(rows: Active, loss: Loss) -> tuple[Block, np.ndarray]:
    duals = loss.slopes(rows.context.margins)
    duals[rows.context.picks] = rows.duals
    return rows.context.block, duals


def _duals(loss: Loss, rows: Blocks, moved: Blocks, n_rows: int) -> np.ndarray:
    return overlay(n_rows, rows.collect(_held_duals, loss), moved.collect(moved_duals))
