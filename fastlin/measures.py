"""The sigmoid, error measures of scores, and the margins of a model."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import expit

from fastlin.solvers.losses import LOGISTIC, SQUARED_ERROR


def sigmoid(s: Any) -> Any:
    """1 / (1 + e⁻ˢ), without overflow.

    >>> sigmoid([-1000, 0, 1000])
    array([0. , 0.5, 1. ])
    """
    return expit(s)


def zero_one_error(y: Any, scores: Any) -> float:
    """The share of rows that are misclassified. y is 0/1 or ±1, and a score of 0 predicts the positive class.

    >>> zero_one_error([1, 1, 0, 0], [2.0, 0.0, 0.0, -1.0])
    0.25
    """
    signs, scores = _signs_and_scores(y, scores)
    return float(np.mean((scores >= 0) != (signs > 0)))


def squared_error(y: Any, scores: Any) -> float:
    """The mean of (y - s)², with y taken as ±1.

    >>> squared_error([1, 0], [1.0, 1.0])
    2.0
    """
    return float(SQUARED_ERROR.values(np.multiply(*_signs_and_scores(y, scores))).mean())


def cross_entropy(y: Any, scores: Any) -> float:
    """The mean of ln(1 + exp(-y s)), with y taken as ±1.

    >>> round(cross_entropy([1, 0], [0.0, 0.0]), 4)
    0.6931
    """
    return float(LOGISTIC.values(np.multiply(*_signs_and_scores(y, scores))).mean())


def scaled_cross_entropy(y: Any, scores: Any) -> float:
    """The cross-entropy in bits, which is never below `zero_one_error`.

    >>> scaled_cross_entropy([1, 0], [0.0, 0.0])
    1.0
    """
    return cross_entropy(y, scores) / math.log(2)


def functional_margins(model: Any, X: Any, y: Any) -> np.ndarray:
    """y s for each row, where y is +1 for the second of the model's two classes.

    Past two classes there is a column for each class against the rest.

    >>> from fastlin import LeastSquaresClassifier
    >>> model = LeastSquaresClassifier().fit([[0.0], [4.0]], ["no", "yes"])
    >>> functional_margins(model, [[0.0], [1.0]], ["no", "yes"])
    array([ 1. , -0.5])
    """
    scores, y = model.decision_function(X), np.ravel(y)
    if len(y) != len(scores):
        raise ValueError(f"X has {len(scores)} rows, but y has {len(y)} labels")
    matches = y[:, None] == model.classes_
    if not (known := matches.any(axis=1)).all():
        raise ValueError(f"y has the label {y[~known].tolist()[0]!r}, which is not among {model.classes_.tolist()}")
    return np.where(matches[:, 1] if scores.ndim == 1 else matches, scores, -scores)


def geometric_margins(model: Any, X: Any, y: Any) -> np.ndarray:
    """y s / ‖w‖ for each row: its distance from the boundary, negative on the wrong side.

    >>> from fastlin import LeastSquaresClassifier
    >>> model = LeastSquaresClassifier().fit([[0.0], [4.0]], ["no", "yes"])
    >>> geometric_margins(model, [[0.0], [1.0]], ["no", "yes"])
    array([ 2., -1.])
    """
    margins, norms = functional_margins(model, X, y), np.linalg.norm(model.coef_, axis=1)
    if not norms.all():
        raise ValueError("The model's weights are all zero, so it has no boundary to measure from")
    return margins / norms


def _signs_and_scores(y: Any, scores: Any) -> tuple[np.ndarray, np.ndarray]:
    y, scores = np.atleast_1d(np.squeeze(y)), np.atleast_1d(np.squeeze(np.asarray(scores, float)))
    if y.ndim != 1 or y.shape != scores.shape or not len(y):
        raise ValueError(f"y and scores must be vectors of one length above 0, but are {y.shape} and {scores.shape}")
    positive = y == 1
    if not ((positive | (y == 0)).all() or (positive | (y == -1)).all()):
        raise ValueError(f"y must hold 0 and 1, or -1 and +1, but it holds {list(dict.fromkeys(y.tolist()))[:5]}")
    if np.isnan(scores).any():
        raise ValueError(f"scores contains NaN at row {np.isnan(scores).argmax()}")
    return 2.0 * positive - 1, scores
