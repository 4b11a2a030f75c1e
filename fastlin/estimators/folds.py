"""Cross-validation's folds, as views of the training rows, and the scores of a model on them."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from fastlin._kernels import rows
from fastlin.data import scoring
from fastlin.data.block import Block, densified
from fastlin.data.dataset import Dataset
from fastlin.data.sources import Training
from fastlin.data.svmlight import SvmlightFile
from fastlin.solvers.binary import total_loss
from fastlin.solvers.losses import LOGISTIC
from fastlin.solvers.softmax import evaluate_classes

REORDER_LIMIT = 2**29  # bytes

Score = Callable[[np.ndarray], float]  # of a solver's weights; higher is better


class Fold(NamedTuple):
    train: np.ndarray  # indices into the data set's rows
    test: np.ndarray


def make_folds(cv: Any, training: Training, X: Any, y: Any, groups: Any) -> list[Fold]:
    """Every fold, checked before any is fitted."""
    whole = training.data.whole
    assert whole is not None
    places = np.full(training.n_rows, -1)  # rows of weight 0 are not in the data set
    places[whole.row_numbers()] = np.arange(whole.n_rows)
    if isinstance(X, SvmlightFile):
        X, y = np.empty((training.n_rows, 0)), whole.labels[places]
    if isinstance(cv, Integral) and groups is not None:
        raise ValueError(f"cv={cv} would ignore groups: pass a splitter such as StratifiedGroupKFold({cv})")
    if isinstance(cv, Integral) and np.bincount(whole.labels).min() < int(cv):
        splits = _dealt_folds(whole, int(cv))
    else:
        labels = whole.labels if isinstance(cv, Integral) and whole.n_rows == training.n_rows else np.ravel(y)
        shown = np.empty((training.n_rows, 0)) if isinstance(cv, Integral) else X
        splitter = check_cv(cv, training.classes[[0, 1, 0, 1]], classifier=True)
        splits = [Fold(*(_kept(places[part]) for part in split)) for split in splitter.split(shown, labels, groups)]
    if not splits:
        raise ValueError("cv gave no folds")
    for number, fold in enumerate(splits):
        missing = training.classes[np.bincount(whole.labels[fold.train], minlength=len(training.classes)) == 0]
        if len(missing):
            raise ValueError(
                f"The training rows of fold {number} lack class {missing.tolist()[0]!r}: "
                "each class needs at least 2 rows, in different folds"
            )
        if len(fold.test) == 0:
            raise ValueError(f"Fold {number} has no rows to test on: use fewer folds")
    return splits


def in_row_order(data: Dataset) -> Dataset:
    """Picked rows of a Fortran-ordered array are slow to read, so one copy that all folds share pays for itself."""
    assert data.whole is not None
    X = data.whole.X
    if not X.strided or X.n_values * X.values.itemsize > REORDER_LIMIT:
        return data
    return data.derive(lambda block: block._replace(X=rows.dense(densified(X, X.values.dtype))))


def _kept(places: np.ndarray) -> np.ndarray:
    return np.sort(places[places >= 0])


def _dealt_folds(whole: Block, count: int) -> list[Fold]:
    """Stratified folds for classes with fewer rows than folds, which scikit-learn warns of or refuses."""
    numbers = np.empty(whole.n_rows, int)
    numbers[np.argsort(whole.labels, kind="stable")] = np.arange(whole.n_rows) % count
    return [Fold(np.flatnonzero(numbers != k), np.flatnonzero(numbers == k)) for k in range(count)]


def mean_score(data: Dataset, total: Callable[[Block, np.ndarray], float]) -> Score:
    return lambda weights: data.blocks.sum(total, weights) / data.class_weights.sum()


def minus_log_loss(block: Block, weights: np.ndarray) -> float:
    if weights.ndim > 1:
        return -evaluate_classes(block, weights, None, False)[1][0]
    return -total_loss(block, LOGISTIC, weights)


def hits(block: Block, weights: np.ndarray) -> float:
    numbers = np.arange(2 if weights.ndim == 1 else weights.shape[1])
    if weights.ndim == 1:
        guesses = scoring.labels_of(numbers, block.products(weights))
    else:
        guesses = np.concatenate(
            [scoring.labels_of(numbers, tile.times(weights)) for tile in block.tiles(len(numbers))]
        )
    return float(block.row_weights() @ (guesses == block.labels))
