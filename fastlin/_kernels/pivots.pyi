from typing import final

import numpy as np

@final
class Pivots:
    def __init__(self, hessian: np.ndarray, gradient: np.ndarray, w: np.ndarray, thresholds: np.ndarray) -> None: ...
    def run(self, pivots: int) -> bool: ...
