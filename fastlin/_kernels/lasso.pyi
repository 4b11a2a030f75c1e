import numpy as np

def sweep_gram(
    hessian: np.ndarray, gradient: np.ndarray, w: np.ndarray, thresholds: np.ndarray, sweeps: int
) -> float: ...
