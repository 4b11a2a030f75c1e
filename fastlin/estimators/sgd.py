"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from fastlin.data import targets
from fastlin.data.dataset import Dataset
from fastlin.estimators import classical
from fastlin.estimators.parameters import BOOLEAN, COUNT, NONE, NOT_NEGATIVE, POSITIVE, one_of, seed_from
from fastlin.solvers import epochs, sgd, sgd_rules
from fastlin.solvers.losses import LOSSES
from fastlin.solvers.one_vs_rest import positive_classes

DEFAULT_ETA0 = {"auto": 1.0, "constant": 0.01, "invscaling": 0.01}


def _has_probabilities(model: SGDClassifier) -> bool:
    if model.loss != "log_loss":
        raise AttributeError(f"Probabilities need loss='log_loss', but the loss is {model.loss!r}")
    return True


class SGDClassifier(classical.ClassicalClassifier):
    """Stochastic gradient descent on the mean loss plus `alpha` times the elastic-net penalty.

    Parameters
    ----------
    loss : "hinge", "log_loss", "squared_hinge" or "squared_error"
    alpha, l1_ratio : float
        The penalty is alpha * (l1_ratio ‖w‖₁ + (1 - l1_ratio)/2 ‖w‖²).
    learning_rate : "auto", "constant" or "invscaling"
        "auto" needs no tuning and no scaled columns. The others are the textbook step, at the rate `eta0` or
        `eta0 / step ** power_t`.
    eta0 : float or "auto"
        "auto" is 0.01 for the textbook rates. Under `learning_rate="auto"` it multiplies the rate, and is 1.
    max_iter, max_steps : int
        Budgets of epochs and of single-row steps, for each class. Whichever is spent first ends the fit.
    tol : float or None
        Stop once five epochs together have lowered the objective by no more than this. None never stops early.
    average : bool or "auto"
        Whether the model is an average over the steps. "auto" averages under `learning_rate="auto"`.
    init : "zeros" or "least_squares"

    Attributes
    ----------
    n_iter_, n_steps_ : int
        Epochs of the last call and steps of all calls, for the class that took the most.
    history_ : dict of arrays
        "iteration", "seconds" and "objective" after each epoch. With `tol=None` the objective is an estimate,
        from the losses met during the epoch.
    state_ : dict of arrays
        What `partial_fit` resumes from.

    Examples
    --------
    >>> from fastlin import SGDClassifier
    >>> model = SGDClassifier(loss="log_loss").fit([[1000.0], [1001.0], [1003.0], [1004.0]], [0, 0, 1, 1])
    >>> model.predict([[1000.5], [1003.5]])
    array([0, 1])
    """

    _rules = {
        "loss": one_of(*LOSSES),
        "alpha": NOT_NEGATIVE,
        "learning_rate": one_of(*DEFAULT_ETA0),
        "eta0": POSITIVE | one_of("auto"),
        "power_t": NOT_NEGATIVE,
        "max_iter": COUNT,
        "max_steps": COUNT | NONE,
        "tol": NOT_NEGATIVE | NONE,
        "shuffle": BOOLEAN,
        "average": BOOLEAN | one_of("auto"),
        "init": classical.INIT,
    }
    state_: sgd_rules.State

    def __init__(
        self,
        loss: str = "hinge",
        *,
        alpha: float = 1e-4,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        learning_rate: str = "auto",
        eta0: float | str = "auto",
        power_t: float = 0.5,
        max_iter: int = 1000,
        max_steps: int | None = None,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        average: bool | str = "auto",
        init: str = "zeros",
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.loss = loss
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.max_iter = max_iter
        self.max_steps = max_steps
        self.tol = tol
        self.shuffle = shuffle
        self.average = average
        self.init = init
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from the start."""
        with self._training(X, y, sample_weight) as training:
            data, columns = self._rows(training)
            settings = self._settings()
            state = self._new_state(data, settings, columns)
            fit = sgd.solve(data, settings, sgd.Budget(self.max_iter, self.max_steps, self.tol), state)
            self.state_, self.n_steps_ = state, max(fit.steps)
            shortfall = f"SGD's objective was still falling after max_iter={self.max_iter} epochs: raise it, or tol"
            self._keep(fit, columns, None if self.tol is None or self.n_steps_ == self.max_steps else shortfall)
        return self

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """One step on each of these rows. The first call names all the `classes`; a failed call changes nothing."""
        resume = hasattr(self, "state_")
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all the rows at once: give partial_fit a dict of weights")
        with self._training(X, y, sample_weight, classes=self._all_classes(classes, resume), resume=resume) as training:
            known = self.state_.get("columns") if resume else None
            data, columns = self._rows(training, known, narrow=known is not None or not resume, complete=False)
            settings = self._settings()
            state = self._resumed_state(settings, columns) if resume else self._new_state(data, settings, columns)
            fit = sgd.solve(data, settings, sgd.Budget(max_iter=1), state)
            self.state_, self.n_steps_ = state, max(fit.steps)
            self._keep(fit, columns)
        return self

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability, for `loss="log_loss"`."""
        return self._apply(X, classical.probabilities)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, without underflow."""
        return self._apply(X, classical.log_probabilities)

    def _settings(self) -> sgd_rules.Settings:
        adaptive = self.learning_rate == "auto"
        return sgd_rules.Settings(
            loss=LOSSES[self.loss],
            l1=self.alpha * self.l1_ratio,
            l2=self.alpha * (1 - self.l1_ratio),
            adaptive=adaptive,
            eta0=DEFAULT_ETA0[self.learning_rate] if isinstance(self.eta0, str) else self.eta0,
            power=self.power_t if self.learning_rate == "invscaling" else 0.0,
            average=adaptive if isinstance(self.average, str) else bool(self.average),
            fit_intercept=bool(self.fit_intercept),
            seed=seed_from(self.random_state) if self.shuffle else None,
        )

    def _all_classes(self, classes: Any, resume: bool) -> np.ndarray:
        if classes is None:
            if not resume:
                raise ValueError("classes must be passed on the first call to partial_fit")
            return self.classes_
        classes = targets.encode(np.ravel(classes))[0]
        if resume and not np.array_equal(classes, self.classes_):
            raise ValueError(f"classes={classes.tolist()} is not the same as before: {self.classes_.tolist()}")
        if len(classes) < 2:
            raise ValueError(f"A classifier needs at least 2 classes, but classes={classes.tolist()}")
        return classes

    def _new_state(self, data: Dataset, settings: sgd_rules.Settings, columns: np.ndarray | None) -> sgd_rules.State:
        block = epochs.reachable_rows(data, "SGD")
        start = None if self.init == "zeros" else self._start(data, self.alpha)
        state = sgd_rules.new_state(block, settings, len(positive_classes(data)), start)
        return state if columns is None else state | {"columns": columns}

    def _resumed_state(self, settings: sgd_rules.Settings, columns: np.ndarray | None) -> sgd_rules.State:
        """A copy, so that a call that fails leaves the stored state whole."""
        if not sgd_rules.suits(self.state_, settings):
            raise ValueError("learning_rate or average has changed since the last call: start again with fit")
        state = {name: np.array(values) for name, values in self.state_.items()}
        if columns is None:
            return state
        places = np.searchsorted(columns, state["columns"])
        return sgd_rules.with_more_columns(state, places, len(columns)) | {"columns": columns}
