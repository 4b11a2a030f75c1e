"""Full-batch gradient descent."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from fastlin.estimators import classical
from fastlin.estimators.parameters import BOOLEAN, COUNT, NONE, NOT_NEGATIVE, POSITIVE, one_of
from fastlin.solvers import gradient_descent


class GDClassifier(classical.ClassicalClassifier):
    """Full-batch gradient descent on the mean cross-entropy plus alpha/2 ‖w‖².

    Parameters
    ----------
    eta0 : float or "auto"
        The rate. "auto" is one over the largest curvature that the data allow, at which every step descends.
    normalize : bool
        Take steps of length `eta0`; "auto" is then the length of the first plain step.
    max_iter : int
        The most steps, for each class.
    tol : float or None
        Stop at this gradient norm. None never stops early.
    init : "zeros" or "least_squares"

    Attributes
    ----------
    history_ : dict of arrays
        "iteration", "seconds" and "objective", at the start (iteration 0) and after each step.

    Examples
    --------
    >>> from fastlin import GDClassifier
    >>> model = GDClassifier().fit([[0.0], [0.0], [0.0], [1.0], [1.0], [1.0]], [0, 0, 1, 0, 1, 1])
    >>> model.predict_proba([[1.0]]).round(3)
    array([[0.333, 0.667]])
    """

    _rules = {
        "eta0": POSITIVE | one_of("auto"),
        "normalize": BOOLEAN,
        "alpha": NOT_NEGATIVE,
        "max_iter": COUNT,
        "tol": NOT_NEGATIVE | NONE,
        "init": classical.INIT,
    }

    def __init__(
        self,
        *,
        eta0: float | str = "auto",
        normalize: bool = False,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = 10_000,
        tol: float | None = 1e-5,
        init: str = "zeros",
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eta0 = eta0
        self.normalize = normalize
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.init = init
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Descend from `init`."""
        with self._training(X, y, sample_weight) as training:
            data, columns = self._rows(training)
            eta0 = None if isinstance(self.eta0, str) else self.eta0
            settings = gradient_descent.Settings(
                eta0, self.normalize, self.alpha, self.fit_intercept, self.max_iter, self.tol
            )
            fit = gradient_descent.solve(data, settings, self._start(data, self.alpha))
            shortfall = (
                f"The gradient's norm is still above tol={self.tol} after {self.max_iter} steps. Plain descent is slow "
                "on unscaled columns and on classes that can be separated; LogisticRegression is not"
            )
            self._keep(fit, columns, None if self.tol is None else shortfall)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability."""
        return self._apply(X, classical.probabilities)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, without underflow."""
        return self._apply(X, classical.log_probabilities)
