"""The perceptron and the pocket algorithm."""

from __future__ import annotations

from typing import Any, Self

from fastlin.estimators import classical
from fastlin.estimators.parameters import BOOLEAN, COUNT, NONE, seed_from
from fastlin.solvers import perceptron


class Perceptron(classical.ClassicalClassifier):
    """The perceptron: add y x to the weights at every row with y s ≤ 0, until there is none.

    Parameters
    ----------
    pocket : bool
        Keep the weights with the fewest training mistakes so far. Each update then costs up to a pass.
    max_updates : int or None
        The most updates, for each class. None is a budget of 100 to 10,000 epochs, and with the pocket of 1,000 to
        20,000 updates; smaller data get more.
    shuffle : bool
        A new random order in each epoch, or the rows in their own order.
    init : "zeros" or "least_squares"

    Attributes
    ----------
    n_updates_ : int
        Summed over the classes.
    converged_ : bool
        Whether the model makes no mistake on the training rows.
    history_ : dict of arrays
        "iteration", "seconds" and "objective" for each epoch: the share of rows corrected, or the pocket's error.

    Examples
    --------
    >>> from fastlin import Perceptron
    >>> model = Perceptron(shuffle=False).fit([[-1.0], [2.0]], [0, 1])
    >>> model.coef_, model.intercept_, model.n_updates_
    (array([[1.]]), array([-1.]), 1)
    """

    _rules = {"pocket": BOOLEAN, "max_updates": COUNT | NONE, "shuffle": BOOLEAN, "init": classical.INIT}

    def __init__(
        self,
        *,
        pocket: bool = False,
        max_updates: int | None = None,
        fit_intercept: bool = True,
        shuffle: bool = True,
        init: str = "zeros",
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.pocket = pocket
        self.max_updates = max_updates
        self.fit_intercept = fit_intercept
        self.shuffle = shuffle
        self.init = init
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Correct mistakes, starting from `init`. A row's weight scales its update and its mistake."""
        with self._training(X, y, sample_weight) as training:
            data, columns = self._rows(training)
            seed = seed_from(self.random_state) if self.shuffle else None
            settings = perceptron.Settings(self.pocket, self.max_updates, self.fit_intercept, seed)
            fit = perceptron.solve(data, settings, self._start(data))
            self.n_updates_ = sum(fit.steps)
            shortfall = (
                f"The perceptron still makes mistakes after {self.n_updates_} updates, so the classes may not be "
                "separable: use pocket=True, or set max_updates"
            )
            self._keep(fit, columns, None if self.pocket or self.max_updates else shortfall)
        return self
