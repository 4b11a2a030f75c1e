import numpy as np

from fastlin._kernels.rows import Matrix

def scores(X: Matrix, coef: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, bool]: ...
