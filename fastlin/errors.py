"""What a fit with `C=np.inf` reports when the data leave it without an answer, or with many."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np


class NotSeparableError(ValueError):
    """No hyperplane separates the classes, so there is no hard margin.

    Attributes
    ----------
    weights : ndarray of shape (n_samples,)
        The proof. They are at least 0 and sum to 1 in each class, and both classes' weighted means are the same point.
        Without an intercept they sum to 1 overall, and the weighted sum of y · x is 0.
    label : object
        The class on the positive side. All others are on the negative side.

    Examples
    --------
    >>> from fastlin import LinearSVC
    >>> try:
    ...     LinearSVC(C=np.inf).fit([[0.0], [1.0], [4.0]], [0, 1, 0])
    ... except NotSeparableError as error:
    ...     print(error.weights.round(6))
    [0.75 1.   0.25]
    """

    def __init__(self, message: str, weights: np.ndarray | None = None, label: Any = None) -> None:
        super().__init__(message)
        self.weights, self.label = weights, label


class SeparationError(ValueError):
    """Some columns predict the class without error, so the likelihood has no maximum.

    Attributes
    ----------
    columns : list
        Their names, or their zero-based indices if X has no names.
    """

    def __init__(self, message: str, columns: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.columns = list(columns)


class CollinearityWarning(UserWarning):
    """An unpenalised fit gave the coefficient 0 to columns that are combinations of earlier ones."""
