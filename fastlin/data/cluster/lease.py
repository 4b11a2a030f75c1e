"""What a fit holds on the workers, given back when it ends."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from weakref import WeakValueDictionary


class Lease:
    """Dask frees a result when its future is collected, but a traceback or a cycle can put that off for ever."""

    def __init__(self) -> None:
        self._futures: WeakValueDictionary[int, Any] = WeakValueDictionary()  # weak: old states go during the fit

    def hold(self, futures: Iterable[Any]) -> None:
        self._futures.update({id(future): future for future in futures})

    def release(self) -> None:
        """Futures are counted, so the user's own futures of the same keys keep their data."""
        for future in list(self._futures.values()):
            future.release()
