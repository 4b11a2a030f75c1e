import numpy as np

def along_line(
    margins: np.ndarray,
    changes: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    rate: float,
    limit: float,
    length: float,
) -> tuple[float, float]: ...
def settle(
    loss: int,
    margins: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    before: np.ndarray,
    rate: float,
    limit: float,
    out: np.ndarray,
) -> tuple[float, float, float]: ...
def near_margin(margins: np.ndarray, errors: np.ndarray, reach: float) -> np.ndarray: ...
