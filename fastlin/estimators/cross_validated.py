"""Logistic regression and the linear SVM with C chosen by cross-validation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer

from fastlin.data.block import Block, as_scipy
from fastlin.data.compact import with_empty_columns, without_empty_columns
from fastlin.data.dataset import Dataset
from fastlin.data.sources import Training
from fastlin.estimators import folds
from fastlin.estimators.certified import CertifiedClassifier
from fastlin.estimators.logistic import LogisticModel, LogisticRegression
from fastlin.estimators.parameters import COUNT, NONE, Rule
from fastlin.estimators.progress import count_bar
from fastlin.estimators.svm import LinearSVC, SupportVectorModel
from fastlin.solvers.fit import Settings
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.path import default_grid, fit_path


def _is_grid(value: Any) -> bool:
    grid = np.asarray(value)
    return (
        grid.ndim == 1 and grid.size > 0 and grid.dtype.kind in "iuf" and bool((np.isfinite(grid) & (grid > 0)).all())
    )


def _is_splitter(value: Any) -> bool:
    if isinstance(value, Integral | str):
        return not isinstance(value, str) and int(value) >= 2
    return hasattr(value, "split") or hasattr(value, "__iter__")


RULES = {
    "Cs": COUNT | Rule(_is_grid, "a list of finite numbers above 0"),
    "cv": NONE | Rule(_is_splitter, "at least 2 folds, a splitter or a list of (train, test) indices"),
    "scoring": NONE | Rule(lambda value: isinstance(value, str) or callable(value), "a scorer or its name"),
}


class CrossValidated(CertifiedClassifier):
    Cs: Any
    cv: Any
    scoring: Any
    _single: type[CertifiedClassifier]  # the estimator for one C, which a scorer is shown
    _default_score: str

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every C on every fold, then fit all rows with the best. `groups` goes to the splitter."""
        with self._training(X, y, sample_weight) as training:
            if training.data.whole is None:
                raise ValueError(f"{type(self).__name__} does not take Dask collections: fit one C at a time")
            splits = folds.make_folds(5 if self.cv is None else self.cv, training, X, y, groups)
            problem = self._problem(training, training.data, 1.0)
            if isinstance(self.Cs, Integral):
                self.Cs_ = default_grid(problem, int(self.Cs))
            else:
                self.Cs_ = np.unique(np.asarray(self.Cs, float))
            settings = Settings(self.tol, self.max_iter, self.solver)
            with count_bar(type(self).__name__, len(splits) * len(self.Cs_) + 1, bool(self.verbose)) as count:
                path, unfinished = self._score_folds(training, splits, settings, count)
                best = int(self.scores_.mean(axis=0).argmax())
                self.C_ = float(self.Cs_[best])
                warm = path[..., best] if problem.width > 1 else path[:, 0, best]
                self._keep(self._solve(problem._replace(C=self.C_), settings, warm), training, self.C_)
                count()
            self.coef_path_, self.intercept_path_ = path[:-1].T, path[-1].T.copy()
            if unfinished and self.tol is not None:
                self._warn_of_gap(unfinished)
        return self

    def _score_folds(
        self, training: Training, splits: list[folds.Fold], settings: Settings, count: Callable[[], object]
    ) -> tuple[np.ndarray, list[Monitor]]:
        """Sets `scores_`. Returns the folds' mean weights (column, class, C) and the fits that fell short."""
        data, used = without_empty_columns(folds.in_row_order(training.data))
        n_columns, whole = training.data.n_columns, training.data.whole
        assert whole is not None
        problems = [self._problem(training, data.derive(Block.take, fold.train), 1.0) for fold in splits]
        self.scores_ = np.empty((len(splits), len(self.Cs_)))
        total = np.zeros((len(self.Cs_), data.n_columns + 1, problems[0].width))
        unfinished: list[Monitor] = []

        def run(first: int, rows: Dataset, later: int) -> list[np.ndarray]:
            number = first + later
            problem, test, path = problems[number], splits[number].test, []
            if rows.team is not data.team:
                problem = problem._replace(data=problem.data.alone())
            score = self._own_score(rows.derive(Block.take, test))
            if score is None:
                score = self._scorer_on(whole.take(test), lambda w: with_empty_columns(w, used, n_columns))
            for place, result in enumerate(fit_path(problem, self.Cs_, settings)):
                self.scores_[number, place] = score(result.weights)
                unfinished.extend(monitor for monitor in result.monitors if not monitor.converged)
                path.append(result.weights.reshape(len(result.weights), -1))
                count()
            return path

        for first in range(0, len(splits), data.team.size):  # in waves, so that few paths are held at once
            for path in data.side_by_side(partial(run, first), min(data.team.size, len(splits) - first)):
                for place, weights in enumerate(path):
                    total[place] += weights / len(splits)
        if not np.isfinite(self.scores_).all():
            number = int(np.isfinite(self.scores_).all(axis=1).argmin())
            raise ValueError(f"scoring={self.scoring!r} is not finite on fold {number}, which may lack a class")
        return with_empty_columns(total.transpose(1, 2, 0), used, n_columns), unfinished

    def _own_score(self, rows: Dataset) -> folds.Score | None:
        """The two usual scores need no copy of the rows, and no class need be among them."""
        name = self._default_score if self.scoring is None else self.scoring
        if name not in ("accuracy", self._default_score):
            return None
        return folds.mean_score(rows, folds.hits if name == "accuracy" else folds.minus_log_loss)

    def _scorer_on(self, test: Block, widen: Callable[[np.ndarray], np.ndarray]) -> folds.Score:
        scorer, X, y = get_scorer(self.scoring), as_scipy(test.X), self.classes_[test.labels]
        weighting = {} if test.weights is None else {"sample_weight": test.weights}
        model = self._single().set_params(n_jobs=1)
        model.classes_, model.n_features_in_ = self.classes_, self.n_features_in_

        def score(weights: np.ndarray) -> float:
            model._keep_weights(widen(weights))
            return float(scorer(model, X, y, **weighting))

        return score


class LogisticRegressionCV(CrossValidated, LogisticModel):
    """`LogisticRegression` with C chosen by cross-validation, along warm-started paths.

    Parameters
    ----------
    Cs : int or array of floats, default=10
        The values to try, or how many. A count spreads them over a range that follows the data's scale.
    cv : int, splitter or list of (train, test) indices, default=5
        A count gives stratified folds.
    scoring : str, callable or None, default=None
        Any scikit-learn scorer. None is "neg_log_loss".
    l1_ratio, fit_intercept, class_weight, tol, max_iter, solver, n_jobs, random_state, verbose
        As in `LogisticRegression`.

    Attributes
    ----------
    C_ : float
        The C with the best mean score; of equals, the smallest.
    Cs_ : ndarray of shape (n_Cs,)
        The values tried, rising.
    scores_ : ndarray of shape (n_folds, n_Cs)
    coef_path_, intercept_path_ : ndarrays
        `coef_` and `intercept_` for each C, averaged over the folds.
    coef_, intercept_, classes_, objective_, duality_gap_, converged_, n_iter_, solver_, history_
        Of the fit to all rows with `C_`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> model = LogisticRegressionCV(Cs=[0.001, 0.1]).fit(*load_wine(return_X_y=True))
    >>> model.C_, model.scores_.shape, model.coef_path_.shape
    (0.1, (5, 2), (2, 3, 13))
    """

    _rules = {**LogisticModel._rules, **RULES}
    _single = LogisticRegression
    _default_score = "neg_log_loss"

    def __init__(
        self,
        *,
        Cs: Any = 10,
        cv: Any = 5,
        scoring: Any = None,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float | None = 1e-6,
        max_iter: int = 10_000,
        solver: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.Cs, self.cv, self.scoring, self.l1_ratio, self.fit_intercept = Cs, cv, scoring, l1_ratio, fit_intercept
        self.class_weight, self.tol, self.max_iter, self.solver = class_weight, tol, max_iter, solver
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose


class LinearSVCCV(CrossValidated, SupportVectorModel):
    """`LinearSVC` with C chosen by cross-validation. It is like `LogisticRegressionCV`, but scores by accuracy.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> model = LinearSVCCV().fit(*load_breast_cancer(return_X_y=True))
    >>> bool(model.scores_.mean(axis=0).max() > 0.95)
    True
    """

    _rules = {**SupportVectorModel._rules, **RULES}
    _single = LinearSVC
    _default_score = "accuracy"

    def __init__(
        self,
        *,
        Cs: Any = 10,
        cv: Any = 5,
        scoring: Any = None,
        loss: str = "squared_hinge",
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float | None = 1e-4,
        max_iter: int = 10_000,
        solver: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.Cs, self.cv, self.scoring, self.loss, self.l1_ratio = Cs, cv, scoring, loss, l1_ratio
        self.fit_intercept, self.class_weight, self.tol, self.max_iter = fit_intercept, class_weight, tol, max_iter
        self.solver, self.n_jobs, self.random_state, self.verbose = solver, n_jobs, random_state, verbose
