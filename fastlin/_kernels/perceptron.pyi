import numpy as np

from fastlin._kernels.rows import Matrix

def run(
    X: Matrix,
    labels: np.ndarray,
    weights: np.ndarray | None,
    order: np.ndarray,
    positive: int,
    fit_intercept: bool,
    max_updates: int,
    w: np.ndarray,
) -> tuple[int, int, float]: ...
def mistakes(
    X: Matrix, labels: np.ndarray, weights: np.ndarray | None, positive: int, w: np.ndarray, enough: float
) -> float: ...
