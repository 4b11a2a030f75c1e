"""Logistic regression."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastlin.data import scoring, targets
from fastlin.data.sources import Training, open_training
from fastlin.errors import CollinearityWarning, SeparationError
from fastlin.estimators.certified import CertifiedClassifier
from fastlin.estimators.column_names import check_names
from fastlin.estimators.summary import Summary
from fastlin.solvers.covariance import covariance
from fastlin.solvers.fit import Result, Settings
from fastlin.solvers.losses import LOGISTIC, Loss
from fastlin.solvers.problem import Problem
from fastlin.solvers.separation import Separated
from fastlin.solvers.unpenalised import DecrementMonitor, against_first_class, fit_unpenalised


class LogisticModel(CertifiedClassifier):
    """The predictions of a logistic model. An `offset`, one number a row, is added to the scores of two classes."""

    def _loss(self) -> Loss:
        return LOGISTIC

    def _solve(self, problem: Problem, settings: Settings, warm: np.ndarray | None) -> Result:
        if not math.isinf(problem.C):
            return super()._solve(problem, settings, warm)
        try:
            return fit_unpenalised(problem, settings, warm)
        except Separated as found:
            alone = self._column_names(group[0] for group in found.groups if len(group) == 1)
            culprits = ["each of " * (len(alone) > 1) + _listed(alone)] if alone else []
            culprits += [_listed(self._column_names(group)) + " together" for group in found.groups if len(group) > 1]
            kind = "every row" if found.complete else "some rows"
            hint = " If they encode one category, a rare level of it has only one class: merge that with another."
            raise SeparationError(
                f"The classes are separated by {', and by '.join(culprits)}: the class of {kind} can be "
                f"told without error ({'complete' if found.complete else 'quasi-complete'} separation), so the "
                "unpenalised coefficients would be infinite. Use a finite C for a penalty, or remove those columns."
                + hint
                * any(len(group) > 1 for group in found.groups),
                self._column_names(sorted(column for group in found.groups for column in group)),
            ) from None

    def _keep(self, result: Result, training: Training, C: float) -> None:
        super()._keep(result, training, C)
        if isinstance(monitor := result.monitors[0], DecrementMonitor):
            self.collinear_columns_ = monitor.redundant
            if len(monitor.redundant):
                message = (
                    f"X is collinear in {_listed(self._column_names(monitor.redundant.tolist()))}: each is 0 or a "
                    f"combination of earlier columns{' and the intercept' * bool(self.fit_intercept)}, and gets the "
                    "coefficient 0. Predictions on such rows are unaffected. Remove them, or use a finite C."
                )
                warnings.warn(message, CollinearityWarning, stacklevel=4)

    def _column_names(self, columns: Iterable[int]) -> list[Any]:
        names = getattr(self, "feature_names_in_", None)
        return [column if names is None else str(names[column]) for column in columns]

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


def _listed(columns: list[Any], most: int = 30) -> str:
    shown = ", ".join(map(repr, columns[:most])) + f" and {len(columns) - most} more" * (len(columns) > most)
    return f"column{'s' * (len(columns) > 1)} {shown}"


class LogisticRegression(LogisticModel):
    """Logistic regression, multinomial past two classes, fitted to a proved duality gap.

    It minimises (1 - l1_ratio) / 2 |w|² + l1_ratio |w|₁ + C Σ weight · loss. The intercept is not penalised.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss against the penalty. `np.inf` fits without a penalty, or raises `SeparationError`
        if that has no optimum.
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
    collinear_columns_ : ndarray
        Only with `C=np.inf`: the indices of the columns that earlier ones make redundant. Their coefficients are 0.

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

    def summary(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        robust: bool = False,
        level: float = 0.95,
    ) -> Summary:
        """Standard errors, tests and confidence intervals of a fit with `C=np.inf`, given the data of that fit.

        Sample weights count repeats of a row. `robust` gives sandwich (HC0) errors, which need no correct model.

        Examples
        --------
        >>> X, y = np.repeat([[0.0], [1.0]], 30, axis=0), np.repeat([0, 1, 0, 1], [20, 10, 10, 20])
        >>> table = LogisticRegression(C=np.inf).fit(X, y).summary(X, y)
        >>> table.coef.round(3), table.std_err.round(3)
        (array([-0.693,  1.386]), array([0.387, 0.548]))
        """
        check_is_fitted(self, "coef_")
        if not hasattr(self, "collinear_columns_"):
            raise ValueError("A penalty biases the coefficients, so their p-values are not valid: fit with C=np.inf")
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, but it is {level!r}")
        check_names(self, X, reset=False)
        weights = np.vstack([self.coef_.T, self.intercept_])
        W = weights if len(self.classes_) == 2 else against_first_class(weights)
        with open_training(X, y, sample_weight, offset, n_jobs=self.n_jobs, classes=self.classes_) as training:
            self._check_width(training.data.n_columns)
            factors = targets.class_factors(self.class_weight, self.classes_, training.data.class_weights)
            if factors is not None and not robust:
                raise ValueError("Classical standard errors are not valid with class_weight: pass robust=True")
            problem = self._problem(training, training.data, math.inf, offset is not None)
            estimated, matrix = covariance(problem, W, self.objective_, robust, factors)
        d, width = self.n_features_in_, W.shape[1]
        shown = np.roll(np.arange(d + 1), 1) if self.fit_intercept else np.arange(d)
        places = (np.argsort(shown)[estimated][:, None] + len(shown) * np.arange(width)).ravel()
        full = np.full((len(shown) * width,) * 2, np.nan)
        full[np.ix_(places, places)] = matrix
        names = [*map(str, getattr(self, "feature_names_in_", [f"x{column}" for column in range(d)])), "intercept"]
        coef = W[shown, 0] if width == 1 else W[shown].T
        return Summary(
            [names[row] for row in shown], self.classes_, coef, full, -self.objective_, training.n_rows, level, robust
        )
