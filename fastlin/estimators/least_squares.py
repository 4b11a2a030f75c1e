"""Linear regression on ±1 labels."""

from __future__ import annotations

from typing import Any, Self

from fastlin.estimators import classical
from fastlin.estimators.parameters import NOT_NEGATIVE
from fastlin.solvers import least_squares


class LeastSquaresClassifier(classical.ClassicalClassifier):
    """Minimise the mean of (y - s)² over labels y = ±1, plus alpha/2 ‖w‖².

    Columns may be in any units. Where several w fit equally well, the shortest is chosen.

    Examples
    --------
    >>> from fastlin import LeastSquaresClassifier
    >>> model = LeastSquaresClassifier().fit([[1.0], [3.0]], [0, 1])
    >>> model.coef_, model.intercept_
    (array([[1.]]), array([-2.]))
    """

    _rules = {"alpha": NOT_NEGATIVE}

    def __init__(
        self, alpha: float = 0.0, *, fit_intercept: bool = True, class_weight: Any = None, n_jobs: int | None = None
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Solve the normal equations."""
        with self._training(X, y, sample_weight) as training:
            data, columns = self._rows(training)
            fit = least_squares.solve(data, least_squares.Settings(self.alpha, self.fit_intercept))
            shortfall = (
                f"Least squares is not solved after {fit.n_iter} passes: the columns are nearly dependent, raise alpha"
            )
            self._keep(fit, columns, shortfall)
        return self
