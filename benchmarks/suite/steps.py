"""The headline: a step of SGD costs the same whatever the number of rows N, while a step of GD reads them all."""

import time
from typing import Any

import numpy as np

from fastlin import GDClassifier, LogisticRegression, SGDClassifier, cross_entropy

from . import SMALL, datasets

SIZES = [10**3, 10**4] if SMALL else [10**3, 10**4, 10**5, 10**6, 10**7]
METHODS = ["SGD", "GD"]
REPEATS = 3
EXCESS = 0.01  # the loss to reach, as a share above the lowest

Times = dict[str, tuple[float, float]]  # for each method, the seconds of a step and the seconds to the loss


def model(method: str, steps: int, **options: Any) -> Any:
    if method == "GD":
        return GDClassifier(max_iter=steps, tol=None, n_jobs=1, **options)
    return SGDClassifier("log_loss", alpha=0, max_steps=steps, max_iter=steps, tol=None, n_jobs=1, **options)


def fit_seconds(estimator: Any, X: np.ndarray, y: np.ndarray) -> float:
    seconds = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        estimator.fit(X, y)
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def seconds_per_step(method: str, X: np.ndarray, y: np.ndarray) -> float:
    """The difference between two step counts, so that the set-up of a fit cancels."""
    if method == "GD":
        few, extra, options = 1, max(10**7 // len(y), 4), {"eta0": 0.1}
    else:
        few, extra, options = len(y), max(len(y), 2 * 10**6), {"eta0": 0.001, "learning_rate": "constant"}
    short, long = (fit_seconds(model(method, steps, **options), X, y) for steps in (few, few + extra))
    return (long - short) / extra


def seconds_to_loss(method: str, X: np.ndarray, y: np.ndarray, target: float) -> float:
    """A whole fit at the default rate, with the fewest steps that reach the target (for SGD, to within a quarter)."""
    if method == "GD":
        steps = int(np.flatnonzero(model(method, 20).fit(X, y).history_["objective"] <= target)[0])
        return fit_seconds(model(method, steps), X, y)
    steps = 100
    while cross_entropy(y, model(method, steps).fit(X, y).decision_function(X)) > target:
        steps += steps // 4 + 1
    return fit_seconds(model(method, steps), X, y)


def steps_on(n_rows: int) -> Times:
    X, y = datasets.dense(n_rows)
    lowest = cross_entropy(y, LogisticRegression(C=np.inf).fit(X, y).decision_function(X))
    return {m: (seconds_per_step(m, X, y), seconds_to_loss(m, X, y, (1 + EXCESS) * lowest)) for m in METHODS}


class Steps:
    timeout = 1200

    def setup_cache(self) -> dict[int, Times]:
        return {n_rows: steps_on(n_rows) for n_rows in SIZES}

    def track_time_per_step(self, measured: dict[int, Times], method: str, n_rows: int) -> float:
        return measured[n_rows][method][0]

    def track_time_to_loss(self, measured: dict[int, Times], method: str, n_rows: int) -> float:
        return measured[n_rows][method][1]

    def track_exponent(self, measured: dict[int, Times], method: str) -> float:
        """The p of the power law N^p that best fits the time per step."""
        return float(np.polyfit(np.log(SIZES), np.log([measured[n_rows][method][0] for n_rows in SIZES]), 1)[0])

    track_time_per_step.params = track_time_to_loss.params = [METHODS, SIZES]
    track_time_per_step.param_names = track_time_to_loss.param_names = ["method", "rows"]
    track_time_per_step.unit = track_time_to_loss.unit = "seconds"
    track_exponent.params, track_exponent.param_names, track_exponent.unit = [METHODS], ["method"], "exponent"
