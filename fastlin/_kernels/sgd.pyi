from typing import Any

import numpy as np

from fastlin._kernels.rows import Matrix

def run(
    X: Matrix,
    labels: np.ndarray,
    weights: np.ndarray | None,
    order: np.ndarray,
    positive: int,
    settings: Any,
    sums: np.ndarray,
    lags: np.ndarray | None,
    totals: np.ndarray,
) -> np.ndarray: ...
