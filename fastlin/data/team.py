"""A pool of Python threads that lives for one call, over kernels that release the GIL."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import cache
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from fastlin.data.blas import limit_this_thread

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _usable_cores() -> int:
    from joblib import cpu_count  # it knows affinity masks and container quotas

    return cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for; negative values count back from all cores, as in joblib."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = _usable_cores()
    if n_jobs is not None:
        return max(cores + 1 + int(n_jobs), 1)
    limit = os.environ.get("OMP_NUM_THREADS", "")  # joblib and Dask set it in their worker processes
    return min(cores, int(limit)) if limit.isdigit() and int(limit) > 0 else cores


class _ThisThread(threading.local):
    team: Team | None = None


_THREAD = _ThisThread()


def checkpoint() -> None:
    """Stop a worker whose team has been left: Ctrl-C itself reaches only the main thread."""
    if _THREAD.team is not None and _THREAD.team.cancelled:
        raise CancelledError


class Team:
    """The calling thread and `size - 1` workers, which start on first use and end with the `with` block.

    With `blas`, the workers may call BLAS, so each limits its own threads there.
    """

    def __init__(self, size: int, blas: bool = True) -> None:
        self.size = size
        self._blas = blas
        self.cancelled = False
        self._workers: list[threading.Thread] = []
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancelled = True
        for _worker in self._workers:
            self._jobs.put(None)
        for worker in self._workers:
            worker.join()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply `function` to each item, side by side. Results keep the order of the items."""
        helpers = min(self.size, len(items)) - 1
        if helpers <= 0:
            checkpoint()
            return [function(item) for item in items]
        results: list[Any] = [None] * len(items)
        tickets = itertools.count()

        def work() -> None:
            while (index := next(tickets)) < len(items):
                checkpoint()
                results[index] = function(items[index])

        reports: SimpleQueue[BaseException | None] = SimpleQueue()

        def work_and_report() -> None:
            try:
                work()
                reports.put(None)
            except BaseException as error:
                reports.put(error)

        while len(self._workers) < helpers:
            worker = threading.Thread(target=self._serve, name="fastlin", daemon=True)
            worker.start()
            self._workers.append(worker)
        for _ in range(helpers):
            self._jobs.put(work_and_report)
        work()
        for _ in range(helpers):
            if (error := reports.get()) is not None:
                raise error
        return results

    def _serve(self) -> None:
        _THREAD.team = self
        if self._blas:
            limit_this_thread()
        while (job := self._jobs.get()) is not None:
            job()
            del job  # it holds the last results
