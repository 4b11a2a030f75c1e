"""Time, passes and peak memory of a fit, for every estimator on dense and sparse rows."""

import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

import fastlin

from . import SMALL, datasets

ROWS = 1000 if SMALL else 100_000


class Case(NamedTuple):
    model: Any
    n_rows: int = ROWS
    labels: Callable[[Any], np.ndarray] | None = None  # None: two classes that overlap
    sparse_columns: int = ROWS
    summary: bool = False


CASES = {
    "logistic": Case(fastlin.LogisticRegression()),
    "logistic l1": Case(fastlin.LogisticRegression(l1_ratio=1.0)),
    "logistic elastic net": Case(fastlin.LogisticRegression(l1_ratio=0.5)),
    "multinomial": Case(fastlin.LogisticRegression(), labels=datasets.many_classes),
    "unpenalised with summary": Case(fastlin.LogisticRegression(C=np.inf), sparse_columns=ROWS // 250, summary=True),
    "logistic cv": Case(fastlin.LogisticRegressionCV(), ROWS // 10),
    "svm": Case(fastlin.LinearSVC()),
    "svm hinge": Case(fastlin.LinearSVC(loss="hinge")),
    "svm l1": Case(fastlin.LinearSVC(C=0.1, l1_ratio=1.0)),
    "svm one-vs-rest": Case(fastlin.LinearSVC(), labels=datasets.many_classes),
    "svm cv": Case(fastlin.LinearSVCCV(), ROWS // 10),
    "hard margin": Case(fastlin.LinearSVC(C=np.inf), ROWS // 10, datasets.separable),
    "sgd": Case(fastlin.SGDClassifier()),
    "sgd constant": Case(fastlin.SGDClassifier(learning_rate="constant", max_iter=5, tol=None)),
    "sgd one-vs-rest": Case(fastlin.SGDClassifier(), labels=datasets.many_classes),
    "gd": Case(fastlin.GDClassifier(max_iter=50, tol=None)),
    "perceptron": Case(fastlin.Perceptron(max_updates=ROWS)),
    "pocket": Case(fastlin.Perceptron(pocket=True, max_updates=50)),
    "least squares": Case(fastlin.LeastSquaresClassifier(alpha=1e-4)),
}


class Fits:
    params = [list(CASES), ["dense", "sparse"]]
    param_names = ["estimator", "storage"]
    number, repeat, rounds, warmup_time = 1, (1, 5, 2.0), 1, 0

    def setup(self, estimator: str, storage: str) -> None:
        case = self.case = CASES[estimator]
        if storage == "dense":
            self.X, y = datasets.dense(case.n_rows, 50)
        else:
            self.X, y = datasets.sparse(case.n_rows, case.sparse_columns)
        self.y = y if case.labels is None else case.labels(self.X)
        fastlin.LeastSquaresClassifier().fit([[0.0], [1.0]], [0, 1])  # a process's first fit looks for its BLAS

    def fit(self) -> Any:
        model = clone(self.case.model).fit(self.X, self.y)
        if self.case.summary:
            model.summary(self.X, self.y)
        return model

    def time_fit(self, *_: str) -> None:
        self.fit()

    def track_passes(self, *_: str) -> int:
        """Epochs or outer iterations, as `n_iter_` counts them."""
        return int(self.fit().n_iter_)

    def track_peak_memory(self, *_: str) -> int:
        """What the fit itself allocates. A process's peak would mostly show the data and the imports."""
        tracemalloc.start()
        self.fit()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    track_passes.unit, track_peak_memory.unit = "passes", "bytes"
