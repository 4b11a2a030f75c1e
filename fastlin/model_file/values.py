"""Python values as JSON plus a list of plain arrays, and back. What JSON lacks is an object {kind: content}."""

from __future__ import annotations

import datetime
import decimal
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fastlin.data.compact import with_empty_columns

MANY_VALUES = 2**16  # from here on, an array of mostly zeros is stored without them
SCAN_VALUES = 2**22  # searched at once, so that the scratch memory stays small


@dataclass(frozen=True)
class NotSaved:
    """Stands in for a parameter that was code, such as a scorer. A new fit refuses it."""

    description: str


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """The JSON for `value`, whose arrays are appended to `arrays`. Raises TypeError for what has no form."""

    def stored(array: np.ndarray) -> int:
        arrays.append(array)
        return len(arrays) - 1

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays) for item in items]

    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if isinstance(value, np.generic):
        return {"scalar": stored(np.asarray(value))}
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OT":
            return {"objects": [value.shape, each(value.ravel().tolist())]}
        order: Literal["C", "F"] = "F" if value.flags.f_contiguous else "C"
        if value.dtype == np.float64 and value.size >= MANY_VALUES:
            flat = value.ravel(order)
            if (places := _few_nonzeros(flat)) is not None:
                return {"sparse": [value.shape, order, stored(places), stored(flat[places])]}
        return {"array": stored(value)}
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, Mapping):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, decimal.Decimal):
        return {"decimal": str(value)}
    if isinstance(value, datetime.date):
        return {"datetime" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    if isinstance(value, np.random.RandomState) and (state := value.get_state(False))["bit_generator"] == "MT19937":
        return {"random_state": encode(state, arrays)}
    if isinstance(value, NotSaved):
        return {"not_saved": value.description}
    raise TypeError(f"a model file cannot hold a value of type {type(value).__name__}")


def decode(node: Any, array: Callable[[int], np.ndarray]) -> Any:
    """The value for a result of `encode`. `array` reads an array by its number."""
    if isinstance(node, list):
        return [decode(item, array) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    content = decode(content, array)
    readers: dict[str, Callable[[Any], Any]] = {
        "float": float,
        "scalar": lambda number: array(number)[()],
        "array": array,
        "objects": lambda parts: np.fromiter(parts[1], object).reshape(parts[0]),
        "sparse": lambda parts: _with_zeros(parts[0], parts[1], array(parts[2]), array(parts[3])),
        "tuple": tuple,
        "dict": dict,
        "bytes": bytes.fromhex,
        "decimal": decimal.Decimal,
        "date": datetime.date.fromisoformat,
        "datetime": datetime.datetime.fromisoformat,
        "random_state": _random_state,
        "not_saved": NotSaved,
    }
    return readers[kind](content)


def _few_nonzeros(flat: np.ndarray) -> np.ndarray | None:
    """Their places, unless they are over a quarter of the values. -0.0 counts, so that every bit comes back."""
    bits, found, count = flat.view(np.int64), [], 0
    for start in range(0, len(bits), SCAN_VALUES):
        found.append(start + np.flatnonzero(bits[start : start + SCAN_VALUES] != 0))
        if (count := count + len(found[-1])) > len(bits) / 4:
            return None
    return np.concatenate(found)


def _with_zeros(shape: list[int], order: Literal["C", "F"], places: np.ndarray, values: np.ndarray) -> np.ndarray:
    return with_empty_columns(np.append(values, 0.0), places, math.prod(shape))[:-1].reshape(shape, order=order)


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    random_state = np.random.RandomState()
    random_state.set_state(state)
    return random_state
