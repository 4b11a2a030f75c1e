"""The two update rules of SGD, over a state that is a dict of plain arrays.

`totals` holds a row of running numbers for each class. The arrays named in `BY_COLUMN` hold, for each class, an entry
for each column and then the intercept's. The kernels say what the entries mean.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from fastlin._kernels import adaptive, sgd
from fastlin.data.block import Block
from fastlin.solvers.losses import Loss

State = dict[str, np.ndarray]
BY_COLUMN = ("sums", "lags", "cells", "start")
CENTRE_SAMPLE = 1024  # rows
CELL_SIZE, REACH = 6, 2  # the layout of the adaptive kernel's Cell


class Settings(NamedTuple):
    loss: Loss
    l1: float
    l2: float
    adaptive: bool
    eta0: float
    power: float  # a textbook rate is eta0 / step^power
    average: bool
    fit_intercept: bool
    seed: int | None  # None: rows in order


def new_state(block: Block, settings: Settings, n_problems: int, start: np.ndarray | None) -> State:
    """The state before any step. `start` has a column of weights for each problem; None is zeros."""
    shape = (n_problems, block.X.n_columns + 1)
    state: State = {"totals": np.zeros((n_problems, 5)), "epochs": np.zeros((), np.int64)}
    if not settings.adaptive:
        state["totals"][:, 1] = 1  # the scale
        state["sums"] = np.zeros(shape) if start is None else start.T.copy()
        return state | ({"lags": np.zeros(shape)} if settings.average else {})
    state["cells"] = np.zeros((*shape, CELL_SIZE))
    state["centred"], state["centres"] = _far_columns(block, settings)
    if start is not None:
        state["start"] = start.T.copy()
        state["start"][:, -1] += state["centres"] @ start[state["centred"]]
    return state


def _far_columns(block: Block, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The columns whose mean exceeds their deviation, and those means.

    Most rows hold such a column, so centring it keeps the cost of a step. Rows in order are a stream, whose model
    must not depend on how it is cut, so there is no looking ahead at them.
    """
    if settings.seed is None or not settings.fit_intercept or block.n_rows < 2:
        return np.empty(0, np.intp), np.empty(0)
    if block.n_rows > CENTRE_SAMPLE:
        block = block.take(np.random.default_rng(settings.seed).integers(block.n_rows, size=CENTRE_SAMPLE))
    sums, squares = block.moments(np.ones(block.n_rows))[:, :-1]
    with np.errstate(over="ignore", invalid="ignore"):
        far = np.flatnonzero(2 * sums * sums > squares * block.n_rows)
    return far, sums[far] / block.n_rows


def suits(state: State, settings: Settings) -> bool:
    return "cells" in state if settings.adaptive else "sums" in state and ("lags" in state) == settings.average


def with_more_columns(state: State, places: np.ndarray, n_columns: int) -> State:
    """The state among `n_columns` columns, of which its own are at `places`."""
    grown = dict(state)
    for name in state.keys() & BY_COLUMN:
        old = state[name]
        grown[name] = np.zeros((len(old), n_columns + 1, *old.shape[2:]))
        grown[name][:, np.append(places, n_columns)] = old
    if "centred" in state:
        grown["centred"] = places[state["centred"]]
    return grown


def run_rows(
    block: Block, orders: Iterable[np.ndarray], positive: int, settings: Settings, state: State, problem: int
) -> float:
    """Move one problem's state through these pieces of rows. Returns the weighted sum of the losses met, or NaN."""
    step: Callable[..., np.ndarray]
    parts: list[Any]
    totals = state["totals"][problem]
    if settings.adaptive:
        slots = np.full(block.X.n_columns if len(state["centred"]) else 0, -1, np.int32)
        slots[state["centred"]] = np.arange(len(state["centred"]))
        start = state["start"][problem] if "start" in state else None
        step, parts = adaptive.run, [state["cells"][problem], totals, start, state["centred"], state["centres"], slots]
    else:
        step, parts = sgd.run, [state["sums"][problem], state["lags"][problem] if settings.average else None, totals]
    total = 0.0
    for order in orders:
        margins = step(block.X, block.labels, block.weights, order, positive, settings, *parts)
        losses = settings.loss.values(margins)
        total += losses.sum() if block.weights is None else losses @ block.weights[order]
        total += 0 * margins.sum()  # a hinge would hide a score that is not finite
    return total


def steps_taken(state: State, problem: int) -> int:
    return int(state["totals"][problem, 0])


def weights_of(state: State, settings: Settings, problem: int) -> np.ndarray:
    """The model of one problem, with the intercept last."""
    return (_adaptive_weights if settings.adaptive else _textbook_weights)(state, settings, problem)


def _shrink(values: np.ndarray, threshold: float) -> None:
    if threshold:
        values -= values.clip(-threshold, threshold)


def _textbook_weights(state: State, settings: Settings, problem: int) -> np.ndarray:
    steps, scale, threshold, scale_sum, threshold_sum = state["totals"][problem]
    sums = state["sums"][problem]
    if settings.average and steps:
        lags = state["lags"][problem]
        w, threshold = (scale_sum * sums - lags) / steps, threshold_sum / steps
        w[-1] = lags[-1] / steps
    else:
        w, threshold = scale * sums, scale * threshold
        w[-1] = sums[-1]
    _shrink(w[:-1], threshold)
    return w


def _adaptive_weights(state: State, settings: Settings, problem: int) -> np.ndarray:
    w = adaptive.model(state["cells"][problem], state["totals"][problem], settings)
    if "start" in state:
        np.copyto(w, state["start"][problem], where=state["cells"][problem, :, REACH] == 0)  # columns not yet met
    w[-1] -= state["centres"] @ w[state["centred"]]
    return w
