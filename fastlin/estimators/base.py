"""What every linear classifier shares: reading the input of `fit`, and predicting."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from fastlin.data import scoring, targets
from fastlin.data.matrix import as_array, is_dask
from fastlin.data.results import accuracy, check_width, results_for
from fastlin.data.row_numbers import rows_counted_from
from fastlin.data.sources import Training, open_training
from fastlin.data.svmlight import SvmlightFile
from fastlin.data.svmlight.scoring import aligned, model_blocks
from fastlin.estimators.column_names import check_names, name_column
from fastlin.estimators.parameters import Rule, check_parameters


class LinearClassifier(ClassifierMixin, BaseEstimator):
    """A model with `coef_` (a row for each class, or one row for two classes) and `intercept_`."""

    _rules: Mapping[str, Rule] = {}
    classes_: np.ndarray
    coef_: np.ndarray
    intercept_: np.ndarray
    n_features_in_: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @contextmanager
    def _training(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        classes: np.ndarray | None = None,
        resume: bool = False,
    ) -> Iterator[Training]:
        """The frame of a fit. If the fit fails or is interrupted, the estimator gets its old attributes back.

        Without `resume`, the earlier fit's results are dropped. Class weights are left to the caller.
        """
        check_parameters(self, self._rules)
        before = vars(self).copy()
        try:
            if not resume:
                for name in [name for name in before if name.endswith("_")]:
                    delattr(self, name)
            check_names(self, X, reset=not resume)
            if resume and isinstance(X, SvmlightFile):
                X = aligned(X, self.n_features_in_, getattr(self, "zero_based_", None))
            n_jobs = getattr(self, "n_jobs", None)
            with open_training(X, y, sample_weight, offset, n_jobs=n_jobs, classes=classes, owner=self) as training:
                if resume:
                    self._check_width(training.data.n_columns)
                if classes is None:
                    targets.check_class_totals(training.classes, training.data.class_weights)
                self.classes_, self.n_features_in_ = training.classes, training.data.n_columns
                if training.zero_based is not None:
                    self.zero_based_ = training.zero_based
                yield training
        except BaseException as error:
            name_column(self, error)
            self.__dict__ = before
            raise

    def _keep_weights(self, weights: np.ndarray) -> None:
        """Store a solver's weights: a vector, or a column for each class, with the intercept last."""
        weights = weights.reshape(len(weights), -1)
        self.coef_, self.intercept_ = weights[:-1].T, weights[-1].copy()

    def _check_width(self, n_columns: int) -> None:
        check_width(n_columns, self.n_features_in_, type(self).__name__)

    def _apply(self, X: Any, finish: scoring.Finish, offset: Any = None) -> Any:
        """`finish` of the scores: an array, or for a Dask collection a lazy one."""
        if "coef_" not in self.__dict__:
            check_is_fitted(self, "coef_")
        check_names(self, X, reset=False)
        if offset is not None and len(self.classes_) > 2:
            raise ValueError(f"offset needs two classes, but there are {len(self.classes_)}")
        model = (type(self).__name__, self.coef_, self.intercept_, finish)
        if is_dask(X):
            from fastlin.data.cluster import partitions
            from fastlin.data.cluster.scoring import apply_lazily

            self._check_width(partitions.width_of(X) or self.n_features_in_)
            return apply_lazily(X, offset, partial(results_for, *model, 1), self._no_results(finish))
        n_jobs = getattr(self, "n_jobs", None)
        if not isinstance(X, SvmlightFile):
            try:
                return results_for(*model, n_jobs, as_array(X, self), offset)
            except ValueError as error:
                name_column(self, error)
                raise
        if offset is not None:
            raise ValueError("Predictions from an SvmlightFile take no offset: use load_svmlight")
        return np.concatenate([self._no_results(finish), *(results for results, _ in self._by_block(X, finish))])

    def _no_results(self, finish: scoring.Finish) -> np.ndarray:
        return finish(np.zeros((1, len(self.coef_)) if len(self.coef_) > 1 else 1))[:0]

    def _by_block(self, file: SvmlightFile, finish: scoring.Finish) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(the results, the file's own labels) for each block of the file."""
        n_jobs = getattr(self, "n_jobs", None)
        with closing(model_blocks(file, self.n_features_in_, getattr(self, "zero_based_", None), n_jobs)) as blocks:
            for first, X, y in blocks:
                with rows_counted_from(first):
                    results = scoring.apply_model(X, self.coef_, self.intercept_, None, finish, n_jobs)
                yield results, y

    def _labels(self, X: Any, offset: Any = None) -> np.ndarray:
        classes: Any = getattr(self, "classes_", None)  # `_apply` reports an unfitted model
        return self._apply(X, partial(scoring.labels_of, classes), offset)

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores w·x + b: one for each row, or past two classes one for each row and class."""
        return self._apply(X, scoring.unchanged)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score. Of two classes, a score of 0 gives the positive one."""
        return self._labels(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of rows, or of their weight, predicted rightly. An SvmlightFile holds its own labels."""
        if y is None and isinstance(X, SvmlightFile):
            check_is_fitted(self, "coef_")
            hits = [found == labels for found, labels in self._by_block(X, partial(scoring.labels_of, self.classes_))]
            if not hits:
                raise ValueError("The file holds no rows to score")
            return float(np.average(np.concatenate(hits), weights=sample_weight))
        if not is_dask(X):
            return super().score(X, y, sample_weight)
        check_is_fitted(self, "coef_")
        check_names(self, X, reset=False)
        with open_training(X, y, sample_weight) as training:
            self._check_width(training.data.n_columns)
            return accuracy(training, self.coef_, self.intercept_, self.classes_)
