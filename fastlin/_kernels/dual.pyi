from typing import Any, final

import numpy as np

from fastlin._kernels.momentum import Momentum
from fastlin._kernels.rows import Matrix

@final
class Ascent:
    constant: float
    boost: float
    caution: float
    clearance: float
    left: float
    astray: bool
    momentum: Momentum | None
    on_gram: bool
    scattered: bool
    def __init__(
        self, labels: np.ndarray, weights: np.ndarray | None, duals: np.ndarray, loss: int, C: float
    ) -> None: ...
    def settle(self, active: int, gaps: float, unrest: float) -> None: ...

def sweep(
    X: Matrix, ascent: Ascent, order: np.ndarray, met: np.ndarray, w: np.ndarray
) -> tuple[int, float, float, Any]: ...
def restless(ascent: Ascent, order: np.ndarray, met: np.ndarray) -> np.ndarray: ...
def sweep_few(
    X: Matrix,
    ascent: Ascent,
    active: np.ndarray,
    w: np.ndarray,
    visits: int,
    enough: float,
    recall: bool,
    seed: int,
) -> tuple[np.ndarray, float, int]: ...
def sweep_classes(
    X: Matrix, ascent: Ascent, order: np.ndarray, met: np.ndarray, W: np.ndarray
) -> tuple[int, float, float, Any]: ...
def average(copies: list[np.ndarray]) -> None: ...
