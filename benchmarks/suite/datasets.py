"""Generated data, shared by the asv suite and the comparisons. Labels follow a logistic model of two classes."""

from typing import Any

import numpy as np
import scipy.sparse as sp


def _labels(scores: np.ndarray, rng: np.random.Generator, spread: float = 2.0) -> np.ndarray:
    return (rng.logistic(size=len(scores)) < spread * (scores - scores.mean()) / scores.std()).astype(np.int32)


def dense(n_rows: int, n_columns: int = 20, dtype: type = np.float64) -> tuple[np.ndarray, np.ndarray]:
    """Independent standard normal columns."""
    rng = np.random.default_rng(0)
    w = rng.standard_normal(n_columns, dtype)
    X = rng.standard_normal((n_rows, n_columns), dtype)
    return X, _labels(X @ w, rng)


def unscaled(n_rows: int, n_columns: int = 40) -> tuple[np.ndarray, np.ndarray]:
    """A raw table: correlated, heavy-tailed columns off centre, in units from 0.01 to 10,000."""
    rng = np.random.default_rng(0)
    X = rng.standard_t(6, (n_rows, n_columns)) + rng.standard_normal((n_rows, 1))
    y = _labels(X @ rng.standard_normal(n_columns), rng)
    return (X + rng.uniform(0, 10, n_columns)) * np.geomspace(0.01, 1e4, n_columns), y


def sparse(n_rows: int, n_columns: int = 100_000, row_length: int = 30) -> tuple[sp.csr_array, np.ndarray]:
    """Like text: columns drawn with Zipf frequencies, and rows of about unit length."""
    rng = np.random.default_rng(0)
    ranks = (n_columns ** rng.random(n_rows * row_length, np.float32)).astype(np.int32) - 1
    columns = rng.permutation(n_columns).astype(np.int32)[ranks]
    values = rng.uniform(0.5, 1.5, len(columns)) / np.sqrt(row_length)
    X = sp.csr_array((values, columns, np.arange(n_rows + 1, dtype=np.int32) * row_length), (n_rows, n_columns))
    X.sum_duplicates()
    return X, _labels(X @ rng.standard_normal(n_columns), rng)


def many_classes(X: Any, n_classes: int = 5) -> np.ndarray:
    """Other labels for these rows, from a softmax model."""
    rng = np.random.default_rng(1)
    scores = X @ rng.standard_normal((X.shape[1], n_classes))
    return (2 * (scores - scores.mean(axis=0)) / scores.std(axis=0) + rng.gumbel(size=scores.shape)).argmax(axis=1)


def separable(X: Any) -> np.ndarray:
    """Other labels for these rows, which a plane separates."""
    scores = X @ np.random.default_rng(1).standard_normal(X.shape[1])
    return (scores > np.median(scores)).astype(np.int32)
