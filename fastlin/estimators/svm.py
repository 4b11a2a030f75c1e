"""The linear support vector machine."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from fastlin.data.sources import Training
from fastlin.errors import NotSeparableError
from fastlin.estimators.certified import CertifiedClassifier
from fastlin.estimators.parameters import one_of
from fastlin.solvers.fit import Result, Settings
from fastlin.solvers.hard_margin import fit_hard_margin
from fastlin.solvers.losses import LOSSES, Loss
from fastlin.solvers.margin_bounds import Overlap, scattered
from fastlin.solvers.problem import Problem


class SupportVectorModel(CertifiedClassifier):
    _rules = {**CertifiedClassifier._rules, "loss": one_of("squared_hinge", "hinge")}
    loss: str

    def _loss(self) -> Loss:
        return LOSSES[self.loss]

    def _solve(self, problem: Problem, settings: Settings, warm: np.ndarray | None) -> Result:
        return fit_hard_margin(problem, settings) if math.isinf(problem.C) else super()._solve(problem, settings, warm)

    @contextmanager
    def _training(self, *args: Any, **options: Any) -> Iterator[Training]:
        """The solver's proof of an overlap leaves the fit in the user's rows and labels."""
        with super()._training(*args, **options) as training:
            try:
                yield training
            except Overlap as overlap:
                raise _not_separable(overlap, training, self.fit_intercept) from None

    def _keep(self, result: Result, training: Training, C: float) -> None:
        super()._keep(result, training, C)
        if math.isinf(self.objective_):  # a hard-margin fit ended before it found a separator
            self.duality_gap_ = 1.0
        C = 1.0 if math.isinf(C) else C
        whole = training.data.whole
        if len(self.classes_) > 2 or whole is None:
            return
        record = result.monitors[0].duals
        duals = np.zeros(training.n_rows) if record is None else record(training.n_rows)
        if whole.positions is not None:
            duals = duals[whole.positions]
        positive = whole.labels.astype(bool)
        active = duals > 0
        negatives, positives = (active & ~positive).nonzero()[0], (active & positive).nonzero()[0]
        support = np.concatenate([negatives, positives])
        self.dual_coef_ = duals[support][None]
        self.dual_coef_[0, : len(negatives)] *= -C
        self.dual_coef_[0, len(negatives) :] *= C
        self.support_ = support if whole.positions is None else whole.positions[support]


def _not_separable(overlap: Overlap, training: Training, intercept: bool) -> NotSeparableError:
    weights = scattered(overlap.numbers, overlap.shares, training.n_rows)
    label = training.classes.tolist()[overlap.positive]
    others = "the rest" if len(training.classes) > 2 else f"class {training.classes.tolist()[0]!r}"
    message = (
        f"No hyperplane{'' if intercept else ' through the origin'} separates class {label!r} from {others}, so there "
        f"is no hard margin: use a finite C. This error's `weights` prove it with {np.count_nonzero(weights)} rows."
    )
    return NotSeparableError(message, weights, label)


class LinearSVC(SupportVectorModel):
    """A linear SVM, one-vs-rest past two classes, fitted to a proved duality gap.

    It minimises (1 - l1_ratio) / 2 |w|² + l1_ratio |w|₁ + C Σ weight · loss. The intercept is not penalised.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss against the penalty. `np.inf` is the hard margin, the same for either loss: every
        y · score is at least 1, or the fit raises `NotSeparableError`.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    l1_ratio : float, default=0.0
        Above 0 it needs the squared hinge.
    tol : float or None, default=1e-4
    fit_intercept, class_weight, max_iter, solver, warm_start, n_jobs, random_state, verbose
        As in `LogisticRegression`.

    Attributes
    ----------
    support_ : ndarray of shape (n_support,)
        For two classes, the rows whose dual variable is not 0: the negative class's first, as in `sklearn.svm.SVC`.
    dual_coef_ : ndarray of shape (1, n_support)
        Their dual variables, signed by class. This is the dual point that proves `duality_gap_`.
    coef_, intercept_, classes_, objective_, duality_gap_, converged_, n_iter_, solver_, history_
        As in `LogisticRegression`.

    Examples
    --------
    >>> model = LinearSVC(loss="hinge", C=10, tol=1e-10).fit([[1.0], [3.0], [5.0]], ["no", "yes", "yes"])
    >>> model.coef_.round(4), model.intercept_.round(4), model.support_
    (array([[1.]]), array([-2.]), array([0, 1]))
    >>> LinearSVC(C=np.inf).fit([[1.0], [3.0]], [0, 1]).dual_coef_.round(9)
    array([[-0.5,  0.5]])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        loss: str = "squared_hinge",
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float | None = 1e-4,
        max_iter: int = 10_000,
        solver: str = "auto",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.C, self.loss, self.l1_ratio, self.fit_intercept = C, loss, l1_ratio, fit_intercept
        self.class_weight, self.tol, self.max_iter, self.solver = class_weight, tol, max_iter, solver
        self.warm_start, self.n_jobs, self.random_state, self.verbose = warm_start, n_jobs, random_state, verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the rows of X."""
        self._fit(X, y, sample_weight)
        return self
