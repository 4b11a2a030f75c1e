"""What the one-vs-rest estimators with a mean loss share: their data, their start and their results."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy.special import log_expit
from sklearn.exceptions import ConvergenceWarning

from fastlin.data import scoring, targets
from fastlin.data.compact import with_empty_columns, without_empty_columns
from fastlin.data.dataset import Dataset
from fastlin.data.sources import Training, with_class_weights
from fastlin.estimators.base import LinearClassifier
from fastlin.estimators.parameters import one_of
from fastlin.solvers import least_squares
from fastlin.solvers.one_vs_rest import Fit, positive_classes

INIT = one_of("zeros", "least_squares")
START_TOL = 1e-6  # a start needs less accuracy than an answer


class ClassicalClassifier(LinearClassifier):
    class_weight: Any
    fit_intercept: bool
    init: str

    def _rows(
        self, training: Training, known: np.ndarray | None = None, *, narrow: bool = True, complete: bool = True
    ) -> tuple[Dataset, np.ndarray | None]:
        """(the weighted rows, the columns that they were narrowed to, or None). `complete` rows hold every class."""
        data = with_class_weights(training.data, training.classes, self.class_weight)
        if complete:
            targets.check_class_totals(training.classes, data.class_weights)
        return without_empty_columns(data, known, on_dask=True) if narrow else (data, None)

    def _start(self, data: Dataset, alpha: float = 0.0) -> np.ndarray:
        if self.init == "zeros" or not data.n_rows:
            return np.zeros((data.n_columns + 1, len(positive_classes(data))))
        return least_squares.solve(data, least_squares.Settings(alpha, self.fit_intercept, START_TOL)).weights

    def _keep(self, fit: Fit, columns: np.ndarray | None, shortfall: str | None = None) -> None:
        """Store the results. `shortfall` is the warning for a fit that did not converge; None keeps it silent."""
        self._keep_weights(with_empty_columns(fit.weights, columns, self.n_features_in_))
        self.n_iter_, self.converged_, self.history_ = fit.n_iter, fit.converged, fit.history
        if shortfall and not fit.converged:
            warnings.warn(shortfall, ConvergenceWarning, stacklevel=3)


def probabilities(scores: np.ndarray) -> np.ndarray:
    """Past two classes, each class's sigmoid, divided by their sum."""
    return scoring.probabilities(scores if scores.ndim == 1 else log_expit(scores))


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    return scoring.log_probabilities(scores if scores.ndim == 1 else log_expit(scores))
