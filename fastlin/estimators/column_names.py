"""A frame's column names: kept by a fit, checked afterwards, and given in errors."""

from __future__ import annotations

import re
from types import SimpleNamespace
from typing import Any

import sklearn
from sklearn.utils.validation import validate_data

from fastlin.data.matrix import is_dask, is_plain

# Older versions find names only through the interchange protocol, which Polars 2 has dropped.
NEEDS_INTERCHANGE = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9)


def check_names(estimator: Any, X: Any, reset: bool) -> None:
    if is_plain(X) and "feature_names_in_" not in estimator.__dict__:
        return
    names = getattr(X, "columns", None)
    if is_dask(X) and names is not None:
        X = X._meta  # an empty pandas frame with the same columns
    elif NEEDS_INTERCHANGE and isinstance(names, list):
        X = SimpleNamespace(__dataframe__=lambda: SimpleNamespace(column_names=lambda: names))
    try:
        validate_data(estimator, X, "no_validation", reset=reset, skip_check_array=True, ensure_2d=False)
    except ValueError as error:
        if names is None or "same order" not in str(error):
            raise
        pairs = zip(names, estimator.feature_names_in_, strict=False)
        moved = [f"- {found} is where {wanted} was" for found, wanted in pairs if found != wanted]
        raise ValueError(str(error) + "\n".join(moved[:5] + ["- ..."] * (len(moved) > 5))) from None


def name_column(estimator: Any, error: BaseException) -> None:
    """Add the frame's name for a column that the error gives by number."""
    found = re.search(r"column (\d+) \(counted from 0\)$", str(error)) if type(error) is ValueError else None
    if found and hasattr(estimator, "feature_names_in_"):
        error.args = (f"{error}, which is {estimator.feature_names_in_[int(found[1])]!r}",)
