"""Holds BLAS to one thread during a fit, so that its threads and ours never fight and results repeat."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

Setter = Callable[[int], object]


def _pool_setter(library: Any) -> Setter | None:
    """What limits OpenBLAS's process-wide pool. threadpoolctl lets only one Python thread do that.

    After a fork, OpenBLAS's own function starts the pool's threads, which then spin on our cores for a tenth of a
    second. So where the count that it would set is exported, we set that.
    """
    if library.internal_api != "openblas" or library.threading_layer != "pthreads":
        return None
    if hasattr(library.dynlib, "blas_cpu_number"):
        return partial(setattr, ctypes.c_int.in_dll(library.dynlib, "blas_cpu_number"), "value")
    names = (f"{a}openblas_set_num_threads{b}" for a in ("scipy_", "") for b in ("64_", "_64", ""))
    return next((getattr(library.dynlib, name) for name in names if hasattr(library.dynlib, name)), None)


@cache
def _libraries() -> tuple[list[tuple[Any, Setter]], list[Any]]:
    """Those with one pool for the process, each with its switch, and the others, whose limit may be a thread's own."""
    import scipy.linalg  # noqa: F401 - SciPy brings a BLAS of its own, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    found = [(each, _pool_setter(each)) for each in ThreadpoolController().select(user_api="blas").lib_controllers]
    return [(each, setter) for each, setter in found if setter], [each for each, setter in found if not setter]


def limit_this_thread() -> list[tuple[Setter, int]]:
    """Returns what undoes it."""
    limits = [(library.set_num_threads, library.get_num_threads()) for library in _libraries()[1]]
    for setter, _ in limits:
        setter(1)
    return limits


class SerialBlas:
    """A context that may nest. The pools get their threads back when the last of those that overlap has ended."""

    def __init__(self) -> None:
        self._users, self._lock = 0, threading.Lock()
        self._pool_limits: list[tuple[Setter, int]] = []
        self._thread_limits: dict[int, list[list[tuple[Setter, int]]]] = {}
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.Lock()))

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._pool_limits = [(setter, library.get_num_threads()) for library, setter in _libraries()[0]]
                for setter, _ in self._pool_limits:
                    setter(1)
            self._users += 1
            self._thread_limits.setdefault(threading.get_ident(), []).append(limit_this_thread())

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            held = self._thread_limits[threading.get_ident()]
            for setter, limit in held.pop() + self._pool_limits * (self._users == 0):
                setter(limit)
            if not held:
                del self._thread_limits[threading.get_ident()]


SERIAL_BLAS = SerialBlas()
