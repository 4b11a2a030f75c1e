"""Labels, row weights and class weights: checked, and turned into what a block holds."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastlin._kernels import scan

SMALL_RANGE = 4096  # numeric labels this close together are counted, not sorted
KERNEL_TYPES = (np.uint8, np.int32, np.int64, np.float64)


def as_labels(y: Any, n_rows: int) -> np.ndarray:
    """y as a vector with one label for each row."""
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
        from sklearn.utils import column_or_1d

        y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: X has {n_rows} rows and y has {len(y)}")
    return y


def encode(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(the sorted classes, each row's int32 class number)"""
    if y.dtype.kind in "biuf" and len(y) and (found := _encode_numbers(y)) is not None:
        return found
    if y.dtype.kind == "O":
        return _encode_objects(y)
    classes, codes = np.unique(y, return_inverse=True)
    _check_classes(classes)
    return classes, codes.astype(np.int32)


def _encode_numbers(y: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    numbers = y.view(np.uint8) if y.dtype == bool else y
    lowest, highest = numbers.min().item(), numbers.max().item()
    if not (highest - lowest < SMALL_RANGE and abs(lowest) < 2**31 and lowest == int(lowest)):
        return None
    if highest - lowest == 1 and y.dtype.kind != "f":
        return np.array([lowest, highest], y.dtype), (numbers != lowest).astype(np.int32)
    numbers = np.require(numbers, numbers.dtype if numbers.dtype in KERNEL_TYPES else np.float64, ["C", "A"])
    codes, counts = np.empty(len(y), np.int32), np.zeros((4, int(highest - lowest) + 1), np.intp)
    if not scan.code_labels(numbers, numbers.dtype.type(lowest).item(), codes, counts):
        return None
    present = counts.sum(axis=0) > 0
    found = present.nonzero()[0]
    if len(found) == 2 < len(present):
        np.minimum(codes, 1, out=codes)
    elif len(found) < len(present):
        codes = (present.cumsum(dtype=np.int32) - 1)[codes]
    return (found + lowest).astype(y.dtype), codes


def _encode_objects(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hashing, since sorting a million Python strings takes longer than the fit."""
    labels = y.tolist()
    try:
        ordered = sorted(set(labels))
    except TypeError as error:
        raise ValueError(f"y has labels that are missing or of mixed types: {error}") from None
    classes = np.fromiter(ordered, object, len(ordered))
    _check_classes(classes)
    numbers = {label: number for number, label in enumerate(ordered)}
    return classes, np.fromiter(map(numbers.__getitem__, labels), np.int32, len(labels))


def _check_classes(classes: np.ndarray) -> None:
    for label in classes.tolist() if classes.dtype.kind in "fO" else ():
        if label is None or (isinstance(label, float) and not np.isfinite(label)):
            raise ValueError(f"y contains {'infinity' if label in (np.inf, -np.inf) else 'NaN or a missing label'}")
        if isinstance(label, float) and label != int(label):
            raise ValueError(f"Unknown label type: y is continuous (it holds {label}), but a classifier needs classes")


def class_numbers(found: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The place of each label among the sorted classes."""
    unknown = found[~np.isin(found, classes)]
    if len(unknown):
        raise ValueError(f"y has the labels {unknown.tolist()}, which are not among the classes {classes.tolist()}")
    return np.searchsorted(classes, found).astype(np.int32)


def as_row_values(values: Any, n_rows: int, name: str) -> np.ndarray | None:
    """One finite float64 for each row; a single number serves every row."""
    if values is None:
        return None
    values = np.asarray(values, np.float64)
    if values.ndim == 0:
        values = np.full(n_rows, values)
    if values.shape != (n_rows,):
        raise ValueError(f"{name} has shape {values.shape}, but X has {n_rows} rows")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} contains NaN or infinity at row {np.isfinite(values).argmin()}")
    return np.require(values, requirements=["C", "A"])


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    weights = as_row_values(sample_weight, n_rows, "sample_weight")
    if weights is not None and len(weights) and weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {weights.argmin()}")
    return weights


def class_factors(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray | None:
    """Each class's weight. `totals` are its sample weights, which "balanced" evens out."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str):
        return totals.sum() / len(totals) / np.where(totals > 0, totals, np.inf)
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    if unknown and any(label not in class_weight for label in labels):  # a fold may lack a class that is named
        raise ValueError(f"class_weight names {unknown}, which are not among the classes {labels}")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], float)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must hold finite weights that are not negative, but it is {class_weight}")
    return factors


def check_class_totals(classes: np.ndarray, totals: np.ndarray) -> None:
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; a classifier needs at least 2 classes")
    if not totals.any():
        raise ValueError("Every row's weight is zero: at least one weight in each class must be a non-zero number")
    if not totals.all():
        raise ValueError(f"Every row of class {classes[totals == 0].tolist()[0]!r} has a weight of zero")
