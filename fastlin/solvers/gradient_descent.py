"""Full-batch gradient descent on the mean logistic loss plus alpha/2 ‖w‖²."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastlin.data.dataset import Dataset
from fastlin.solvers import one_vs_rest
from fastlin.solvers.losses import LOGISTIC
from fastlin.solvers.one_vs_rest import Fit, Outcome, Run

POWER_STEPS = 20


class Settings(NamedTuple):
    eta0: float | None  # None: derived from the data
    normalize: bool
    alpha: float
    fit_intercept: bool
    max_iter: int
    tol: float | None


def solve(data: Dataset, settings: Settings, start: np.ndarray) -> Fit:
    rate = settings.eta0 or safe_rate(data, settings)
    classes = one_vs_rest.positive_classes(data)
    runs = [_descend(data, positive, settings, rate, w.copy()) for positive, w in zip(classes, start.T, strict=True)]
    return one_vs_rest.run_together(runs, first_iteration=0)


def safe_rate(data: Dataset, settings: Settings) -> float:
    """1 / L, where L = λ/4 + alpha bounds the curvature and λ is the top eigenvalue of the mean of x xᵀ.

    Every rate below 2 / L descends, so power iteration need only find λ to within a factor of two.
    """
    direction = np.random.default_rng(0).standard_normal(data.n_columns + 1)
    direction /= np.linalg.norm(direction)
    for _ in range(POWER_STEPS):
        direction[-1] *= settings.fit_intercept
        with np.errstate(over="ignore", invalid="ignore"):
            direction = one_vs_rest.gram_product(data, direction)
            direction[-1] *= settings.fit_intercept
            eigenvalue = float(np.linalg.norm(direction))
        one_vs_rest.require_finite(eigenvalue, data)
        if eigenvalue == 0:
            return 1 / (settings.alpha or 1)
        direction /= eigenvalue
    return 1 / (eigenvalue / 4 + settings.alpha)


def _descend(data: Dataset, positive: int, settings: Settings, rate: float, w: np.ndarray) -> Run:
    diverged = f"Gradient descent diverged at a rate of {rate:g}: lower eta0, or use eta0='auto'"
    for step in range(settings.max_iter + 1):
        objective, gradient = one_vs_rest.loss_and_gradient(data, positive, LOGISTIC, w, settings.alpha)
        gradient[-1] *= settings.fit_intercept
        norm = float(np.sqrt(gradient @ gradient))
        one_vs_rest.require_finite(objective + norm, data, diverged)
        yield objective
        if settings.tol is not None and norm <= settings.tol:
            return Outcome(w, True)
        if step == 0 and settings.normalize and settings.eta0 is None:
            rate *= norm  # the length of the first safe step
        if step < settings.max_iter and norm > 0:
            w = w - (rate / norm if settings.normalize else rate) * gradient
    return Outcome(w, False)
