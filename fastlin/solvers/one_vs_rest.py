"""Two-class problems, one for each class, advanced together so that they share one history."""

from __future__ import annotations

import math
import time
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from fastlin._kernels import passes
from fastlin.data.block import Block
from fastlin.data.blocks import ALONE, THREADED_WORK
from fastlin.data.dataset import Dataset
from fastlin.data.team import Team
from fastlin.solvers.losses import Loss


class Outcome(NamedTuple):
    weights: np.ndarray  # the intercept is last
    converged: bool
    steps: int = 0  # single-row steps or updates


Run = Generator[float, None, Outcome]  # yields its objective after each iteration


class Fit(NamedTuple):
    weights: np.ndarray  # a column for each problem
    converged: bool
    steps: list[int]
    history: dict[str, np.ndarray]  # the objective is summed over the problems

    @property
    def n_iter(self) -> int:
        return int(self.history["iteration"][-1])


def positive_classes(data: Dataset) -> range:
    return range(1, 2) if data.n_classes == 2 else range(data.n_classes)


def share_threads(data: Dataset) -> tuple[Dataset, Team]:
    """(the data for each problem, the team that runs the problems): threads go to classes or to rows, not both."""
    if data.n_classes == 2 or data.work < THREADED_WORK:
        return data, ALONE
    return data.alone(), data.team


def run_together(runs: Sequence[Run], team: Team = ALONE, first_iteration: int = 1) -> Fit:
    """Advance every run until it ends. One that has ended keeps its last objective in the sum."""
    began = time.perf_counter()
    outcomes: dict[int, Outcome] = {}
    latest = [0.0] * len(runs)
    seconds, objectives = [], []

    def advance(index: int) -> None:
        with np.errstate(over="ignore", invalid="ignore"):  # each run checks its own objective
            try:
                latest[index] = next(runs[index])
            except StopIteration as end:
                outcomes[index] = end.value

    while True:
        team.map(advance, [index for index in range(len(runs)) if index not in outcomes])
        if len(outcomes) == len(runs):
            break
        seconds.append(time.perf_counter() - began)
        objectives.append(sum(latest))
    weights, converged, steps = zip(*(outcomes[index] for index in range(len(runs))), strict=True)
    history = {
        "iteration": first_iteration + np.arange(len(seconds)),
        "seconds": np.array(seconds),
        "objective": np.array(objectives),
    }
    return Fit(
        weights[0][:, None] if len(runs) == 1 else np.column_stack(weights), all(converged), list(steps), history
    )


def mean_loss(data: Dataset, positive: int, loss: Loss, w: np.ndarray) -> float:
    return data.blocks.sum(_evaluate, positive, data.n_classes, loss.code, w, False)[0] / data.class_weights.sum()


def loss_and_gradient(
    data: Dataset, positive: int, loss: Loss, w: np.ndarray, alpha: float
) -> tuple[float, np.ndarray]:
    """Of the mean loss plus alpha/2 ‖w‖², where the intercept is not penalised."""
    losses, gradient = data.blocks.sum(_evaluate, positive, data.n_classes, loss.code, w, True)
    total = data.class_weights.sum()
    gradient /= total
    if alpha:
        gradient[:-1] += alpha * w[:-1]
    return losses / total + penalty(w, 0, alpha), gradient


def gram_product(data: Dataset, w: np.ndarray) -> np.ndarray:
    """The mean over the rows of x (x·w), where x ends with a 1."""
    return data.blocks.sum(_gram_product, w) / data.class_weights.sum()


def penalty(w: np.ndarray, l1: float, l2: float) -> float:
    return float((l1 * np.abs(w[:-1]).sum() if l1 else 0) + (l2 / 2 * (w[:-1] @ w[:-1]) if l2 else 0))


def require_finite(value: float, data: Dataset, otherwise: str = "The scores overflowed: rescale X") -> None:
    """Blame a value that is not finite on the NaN or infinity in the data, or else on the given cause."""
    if not math.isfinite(value):
        data.check_finite()
        raise ValueError(otherwise)


def _evaluate(
    block: Block, positive: int, n_classes: int, loss: int, w: np.ndarray, with_gradient: bool
) -> tuple[float, np.ndarray | None]:
    labels = block.labels if n_classes == 2 else (block.labels == positive).astype(np.int32)
    gradient = np.zeros(len(w)) if with_gradient else None
    return passes.evaluate(block.X, labels, block.weights, None, loss, w, gradient), gradient


def _gram_product(block: Block, w: np.ndarray) -> np.ndarray:
    out = np.zeros(len(w))
    passes.add_gram_product(block.X, block.row_weights(), w, out)
    return out
