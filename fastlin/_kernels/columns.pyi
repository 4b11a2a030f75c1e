from typing import final

import numpy as np

from fastlin._kernels.momentum import Momentum
from fastlin._kernels.rows import Matrix

def copy_columns(X: Matrix, places: np.ndarray, ends: np.ndarray, entries: np.ndarray, first: int) -> None: ...
def find_reaches(entries: np.ndarray, starts: np.ndarray, full: int, out: np.ndarray) -> None: ...
def scale_columns(
    terms: np.ndarray, sources: np.ndarray, entries: np.ndarray, roots: np.ndarray, numbers: np.ndarray, out: np.ndarray
) -> None: ...
def scale_full_columns(
    terms: np.ndarray,
    sources: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    rows: np.ndarray | None,
    out: np.ndarray,
) -> None: ...

@final
class Coupling:
    def __init__(
        self,
        roots: np.ndarray,
        shares: np.ndarray,
        scales: np.ndarray,
        masses: np.ndarray | None,
        intercept_slopes: np.ndarray,
        means: np.ndarray,
    ) -> None: ...

@final
class Sweeps:
    momentum: Momentum | None
    lasso: float
    bound: float
    fall: float
    violation: float
    @property
    def slow(self) -> bool: ...
    def __init__(
        self,
        entries: np.ndarray,
        terms: np.ndarray,
        firsts: np.ndarray,
        pulls: np.ndarray,
        coupling: Coupling | None,
        ridge: float,
        lasso: float,
        seed: int,
    ) -> None: ...
    def begin(self) -> None: ...
    def enter(self, k: int) -> None: ...
    def leave(self, k: int) -> None: ...
    def hot_terms(self, k: int) -> tuple[np.ndarray, int]: ...
    def run(self, most: int, enough: float) -> tuple[int, float]: ...
    def steps(self, boost: float, caution: float, order: np.ndarray, pulls: np.ndarray) -> tuple[float, float]: ...
