from typing import final

import numpy as np

from fastlin._kernels.rows import Matrix

def sweep_gram(
    hessian: np.ndarray, gradient: np.ndarray, w: np.ndarray, thresholds: np.ndarray, sweeps: int
) -> None: ...
def copy_columns(X: Matrix, places: np.ndarray, ends: np.ndarray, entries: np.ndarray, first: int) -> None: ...

@final
class Columns:
    lasso: float
    def __init__(self, entries: np.ndarray, ridge: float, lasso: float) -> None: ...
    def fill(self, terms: np.ndarray, sources: np.ndarray, entries: np.ndarray, roots: np.ndarray) -> None: ...
    def sweep(
        self, terms: np.ndarray, bound: float, boost: float, caution: float, order: np.ndarray, pulls: np.ndarray
    ) -> tuple[float, float]: ...
