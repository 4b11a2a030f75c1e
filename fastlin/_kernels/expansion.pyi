from typing import final

import numpy as np

@final
class Expansion:
    gradient: np.ndarray
    hessian: np.ndarray
    duals: np.ndarray
    def __init__(
        self, rows: np.ndarray, caps: np.ndarray, loss: int, penalised: int, ridge: float, lasso: float
    ) -> None: ...
    def move_to(self, w: np.ndarray) -> float: ...
    def search(self, w: np.ndarray, step: np.ndarray) -> tuple[float, float, float]: ...
