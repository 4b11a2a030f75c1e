"""What every linear classifier shares: reading the input of `fit`, and predicting."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastlin.data import scoring, targets
from fastlin.data.matrix import as_array, is_plain
from fastlin.data.sources import Training, open_training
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
            self._check_names(X, reset=not resume)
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
        except BaseException:
            self.__dict__ = before
            raise

    def _keep_weights(self, weights: np.ndarray) -> None:
        """Store a solver's weights: a vector, or a column for each class, with the intercept last."""
        weights = weights.reshape(len(weights), -1)
        self.coef_, self.intercept_ = weights[:-1].T, weights[-1].copy()

    def _check_names(self, X: Any, reset: bool) -> None:
        if is_plain(X) and "feature_names_in_" not in self.__dict__:
            return
        try:
            validate_data(self, X, "no_validation", reset=reset, skip_check_array=True, ensure_2d=False)
        except ValueError as error:
            if "same order" not in str(error):
                raise
            pairs = zip(X.columns, self.feature_names_in_, strict=False)
            moved = [f"- {found} is where {wanted} was" for found, wanted in pairs if found != wanted]
            raise ValueError(str(error) + "\n".join(moved[:5] + ["- ..."] * (len(moved) > 5))) from None

    def _check_width(self, n_columns: int) -> None:
        if n_columns != self.n_features_in_:
            raise ValueError(
                f"X has {n_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def _apply(self, X: Any, finish: scoring.Finish, offset: Any = None) -> np.ndarray:
        if "coef_" not in self.__dict__:
            check_is_fitted(self, "coef_")
        self._check_names(X, reset=False)
        X = as_array(X, self)
        self._check_width(X.shape[1])
        offsets = None if offset is None else self._offsets(offset, X.shape[0])
        return scoring.apply_model(X, self.coef_, self.intercept_, offsets, finish, getattr(self, "n_jobs", None))

    def _offsets(self, offset: Any, n_rows: int) -> np.ndarray | None:
        if len(self.classes_) > 2:
            raise ValueError(f"offset needs two classes, but there are {len(self.classes_)}")
        return targets.as_row_values(offset, n_rows, "offset")

    def _labels(self, X: Any, offset: Any = None) -> np.ndarray:
        return self._apply(X, partial(scoring.labels_of, getattr(self, "classes_", None)), offset)

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores w·x + b: one for each row, or past two classes one for each row and class."""
        return self._apply(X, scoring.unchanged)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score. Of two classes, a score of 0 gives the positive one."""
        return self._labels(X)
