"""Logistic regression."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from fastlin.data import scoring
from fastlin.estimators.certified import CertifiedClassifier
from fastlin.solvers.losses import LOGISTIC, Loss


class LogisticModel(CertifiedClassifier):
    """The predictions of a logistic model. An `offset`, one number a row, is added to the scores of two classes."""

    def _loss(self) -> Loss:
        return LOGISTIC

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """The scores w·x + b + offset: one for each row, or past two classes one for each row and class."""
        return self._apply(X, scoring.unchanged, offset)

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The likeliest class. Of two classes, a tie gives the positive one."""
        return self._labels(X, offset)

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Each row's probabilities, in the order of `classes_`."""
        return self._apply(X, scoring.probabilities, offset)

    def predict_log_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """The logarithms of `predict_proba`, exact even where that underflows."""
        return self._apply(X, scoring.log_probabilities, offset)


class LogisticRegression(LogisticModel):
    """Logistic regression, multinomial past two classes, fitted to a proved duality gap.

    It minimises (1 - l1_ratio) / 2 |w|² + l1_ratio |w|₁ + C Σ weight · loss. The intercept is not penalised.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss against the penalty. `np.inf` fits without a penalty.
    l1_ratio : float, default=0.0
        0 is the L2 penalty, 1 is L1, and anything between is the elastic net.
    fit_intercept : bool, default=True
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights. "balanced" gives every class the same total weight.
    tol : float or None, default=1e-6
        The relative duality gap at which the fit stops. None runs all `max_iter` iterations.
    max_iter : int, default=10000
    solver : {"auto", "dual_cd", "newton"}, default="auto"
        "auto" chooses by the data's shape and the progress made. The others force one family.
    warm_start : bool, default=False
        Start from the last fit, if that had the same classes and columns.
    n_jobs : int or None, default=None
        Threads. None uses every core that the process may use.
    random_state : int, RandomState or None, default=0
        Seeds the sampling and the order of rows. It moves the answer only within `tol`.
    verbose : int, default=0
        Show a progress bar with the gap.

    Attributes
    ----------
    coef_, intercept_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    objective_ : float
        The objective at `coef_` and `intercept_`.
    duality_gap_ : float
        The optimum is at least `objective_ * (1 - duality_gap_)`.
    converged_ : bool
    n_iter_ : int
    solver_ : str
        The solvers that ran, joined by "+".
    history_ : dict of arrays
        "iteration", "seconds", "objective" and "gap". Before the last entry the last two may be estimates.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = LogisticRegression().fit(X, y)
    >>> round(model.objective_, 2), model.duality_gap_ <= 1e-6
    (53.79, True)
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float | None = 1e-6,
        max_iter: int = 10_000,
        solver: str = "auto",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.C, self.l1_ratio, self.fit_intercept, self.class_weight = C, l1_ratio, fit_intercept, class_weight
        self.tol, self.max_iter, self.solver, self.warm_start = tol, max_iter, solver, warm_start
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to the rows of X. For two classes, `offset` is a fixed part of each row's score."""
        self._fit(X, y, sample_weight, offset)
        return self
