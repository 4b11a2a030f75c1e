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
    state: np.ndarray,
    totals: np.ndarray,
    start: np.ndarray | None,
    centred: np.ndarray,
    centres: np.ndarray,
    slots: np.ndarray,
) -> np.ndarray: ...
def model(state: np.ndarray, totals: np.ndarray, settings: Any) -> np.ndarray: ...
