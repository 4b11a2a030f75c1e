import numpy as np

def sweep_gram(
    hessian: np.ndarray, gradient: np.ndarray, w: np.ndarray, thresholds: np.ndarray, sweeps: int
) -> None: ...

class Columns:
    def __init__(self, values: np.ndarray, rows: np.ndarray, ridge: float, lasso: float) -> None: ...
    def fill(
        self, terms: np.ndarray, sources: np.ndarray, values: np.ndarray, rows: np.ndarray, roots: np.ndarray
    ) -> None: ...
    def sweep(
        self, terms: np.ndarray, order: np.ndarray, pulls: np.ndarray, imbalance: float, bound: float
    ) -> tuple[float, float, float]: ...
