import numpy as np

from fastlin._kernels.rows import Matrix

def scores(X: Matrix, w: np.ndarray, out: np.ndarray) -> None: ...
def add_weighted(X: Matrix, scales: np.ndarray, out: np.ndarray) -> None: ...
def add_gram_product(X: Matrix, scales: np.ndarray, w: np.ndarray, out: np.ndarray) -> None: ...
def spreads(X: Matrix, centre: np.ndarray, metric: np.ndarray, out: np.ndarray) -> None: ...
def evaluate(
    X: Matrix,
    labels: np.ndarray,
    weights: np.ndarray | None,
    offsets: np.ndarray | None,
    loss: int,
    w: np.ndarray,
    gradient: np.ndarray | None = None,
    scores: np.ndarray | None = None,
    geometry: np.ndarray | None = None,
    leverage: np.ndarray | None = None,
) -> float: ...
