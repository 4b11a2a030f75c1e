"""Multiples of w a little over 1. At a large C, clearing the margin costs less in penalty than missing it in loss."""

from __future__ import annotations

import numpy as np

from fastlin.solvers.losses import Loss
from fastlin.solvers.problem import Problem


def stretched_losses(loss: Loss, margins: np.ndarray, weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The weighted sum of a hinge loss, for each factor on the margins."""
    short = (margins < 1).nonzero()[0]
    margins, weights = margins[short], weights[short]
    return np.array([weights @ loss.values(factor * margins) for factor in factors])


def best_stretch(problem: Problem, w: np.ndarray, factors: np.ndarray, losses: np.ndarray) -> tuple[np.ndarray, float]:
    """The multiple of w with the lowest objective, and that objective. `losses` is the rest of it, for each factor."""
    ridge_part = problem._replace(lasso=0.0).penalty(w)
    objectives = losses + factors**2 * ridge_part + factors * problem._replace(ridge=0.0).penalty(w)
    best = objectives.argmin()
    return factors[best] * w, float(objectives[best])
