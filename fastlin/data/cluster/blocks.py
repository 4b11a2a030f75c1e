"""Blocks on the workers of a Dask cluster. Each call is one round: a small graph, sent and awaited.

A shard is some blocks that lie on one worker and share a task, since tasks are what a round costs. States are the
results of tasks, so the scheduler rebuilds those of a dead worker. Results are added block by block within a span of
consecutive blocks, and then span by span, so the sum does not depend on where the blocks lie.
"""

from __future__ import annotations

import pickle
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import cloudpickle
import dask
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from fastlin._kernels.rows import Matrix
from fastlin.data.blocks import Blocks, Sum, add
from fastlin.data.cluster.lease import Lease

ROUND_COST = 4e7  # what waiting for a round costs, in values read
SPAN = 32  # blocks, or sums of them, that one task adds
SHARD_BYTES = 2**28  # past this, a task's own cost no longer shows
INLINE_BYTES = 2**16  # larger arguments are a node of their own, which each worker fetches once
DIRECT_VALUES = 2**12  # blocks times columns up to which the client adds the results itself, to save a hop

Call = bytes  # a pickled function with its arguments, so that the solver may go on changing its arrays
Message = bytes  # pickled results; each reader gets its own arrays to add into


@dataclass
class Shard:
    """What a task leaves on its worker."""

    values: list[Any]  # after the pending maps
    size: int  # bytes that no earlier task holds
    states: Sequence[Any] = ()
    message: Message = b""

    def __sizeof__(self) -> int:  # Dask spills and moves data by this figure
        return self.size

    def __reduce__(self) -> tuple[Any, ...]:
        # Left to Dask, arrays arrive at any address inside one message, where kernels may not read them.
        return _unpacked, (pickle.dumps(vars(self)),)


def _unpacked(fields: bytes) -> Shard:
    return Shard(**pickle.loads(fields))


def bytes_held(value: Any, with_rows: bool) -> int:
    if isinstance(value, Matrix):
        return bytes_held((value.picks, (value.values, value.columns, value.starts) if with_rows else None), False)
    if isinstance(value, tuple | list):
        return sum(bytes_held(item, with_rows) for item in value)
    return value.nbytes if isinstance(value, np.ndarray) else 0


def plan_shards(homes: Sequence[str], sizes: Sequence[int], threads: dict[str, int]) -> list[list[int]]:
    """Group the blocks' numbers by span and worker, into at least a shard for each of the worker's threads."""
    neighbours = defaultdict(list)
    for number, home in enumerate(homes):
        neighbours[number // SPAN, home].append(number)
    shards = []
    for (_, home), numbers in neighbours.items():
        lanes = threads.get(home, 1)
        count = lanes * -(-sum(sizes[number] for number in numbers) // (lanes * SHARD_BYTES))
        shards += [part.tolist() for part in np.array_split(numbers, min(count, len(numbers)))]
    return shards


@contextmanager
def large_graphs_allowed() -> Iterator[None]:
    """Dask advises scattering what is large, but scattered data cannot be rebuilt when a worker dies.

    Only for use with a Client: were `distributed` first imported inside, leaving would erase all its settings.
    """
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        yield


@dataclass
class Cluster:
    client: Any
    roots: list[Any]  # a future of each shard's rows
    members: list[list[int]]  # the numbers of each shard's blocks
    n_columns: int
    lease: Lease

    def run(self, sources: list[Any], slot: str, calls: list[Call], mode: str, keep: bool) -> tuple[list[Any], Any]:
        """One round: (futures of the new shards if they are to be kept, the result)."""
        token = uuid.uuid4().hex
        graph: dict[Any, Any] = {}

        def task(name: str, function: Callable[..., Any], *args: Any) -> TaskRef:
            key = (f"fastlin-{name}-{token}", len(graph))
            graph[key] = Task(key, function, *args)
            return TaskRef(key)

        request: Any = pickle.dumps(calls)
        if large := len(request) > INLINE_BYTES:
            key = f"fastlin-arguments-{token}"
            graph[key], request = DataNode(key, request), TaskRef(key)
        # The root is a dependency because its size is what keeps the task beside its rows.
        shards = [
            task("pass", _visit, TaskRef(root.key), TaskRef(source.key), slot, request, mode, keep)
            for root, source in zip(self.roots, sources, strict=True)
        ]
        messages = [task("result", _message_of, shard) for shard in shards] if keep else shards
        numbers = self.members
        n_blocks = sum(map(len, numbers))
        if mode != "collect" and (n_blocks > SPAN or n_blocks * self.n_columns > DIRECT_VALUES):
            while len(numbers) > 1 or len(numbers[0]) > 1:
                spans = defaultdict(list)
                for own, message in zip(numbers, messages, strict=True):
                    spans[own[0] // SPAN].append((own, message))
                numbers, messages = [[span] for span in spans], []
                for span in spans.values():
                    owns, parts = zip(*span, strict=True)
                    messages.append(task("sum", _added, pickle.dumps(owns), *parts))
        keys = [[ref.key for ref in refs] for refs in (shards if keep else [], messages)]
        if large:
            with large_graphs_allowed():
                kept, awaited = self.client.get(graph, keys, sync=False)
        else:
            kept, awaited = self.client.get(graph, keys, sync=False)
        self.lease.hold([*kept, *awaited])
        results = _in_order(numbers, self.client.gather(list(awaited)))
        return list(kept), results if mode == "collect" else reduce(add, results)


class ClusterBlocks(Blocks):
    """`map` costs no round: it is carried out, and its outcome kept, by the first call that needs it."""

    def __init__(self, cluster: Cluster, shards: list[Any], slot: str = "values", maps: Sequence[Call] = ()) -> None:
        self._cluster, self._shards, self._slot, self._maps = cluster, shards, slot, list(maps)
        self._foreseen: dict[Call, Any] = {}

    def _round(self, mode: str, function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[list[Any], Any]:
        calls = [*self._maps, cloudpickle.dumps((function, args))]
        shards, result = self._cluster.run(self._shards, self._slot, calls, mode, mode == "step" or bool(self._maps))
        if self._maps:
            self._shards, self._slot, self._maps = shards, "values", []
        return shards, result

    def step(self, function: Callable[..., tuple[Any, Any]], *args: Any) -> tuple[ClusterBlocks, Any]:
        shards, total = self._round("step", function, args)
        return ClusterBlocks(self._cluster, shards, "states"), total

    def step_ahead(
        self, sums: Sequence[Sum], function: Callable[..., tuple[Any, Any]], *args: Any
    ) -> tuple[Blocks, Any]:
        states, (total, *totals) = self.step(_with_sums, sums, function, *args)
        states._foreseen = {cloudpickle.dumps((own[0], own[1:])): sum_ for own, sum_ in zip(sums, totals, strict=True)}
        return states, total

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        if self._foreseen and (call := cloudpickle.dumps((function, args))) in self._foreseen:
            return self._foreseen.pop(call)  # once, since the caller may change it
        return self._round("sum", function, args)[1]

    def collect(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return self._round("collect", function, args)[1]

    def map(self, function: Callable[..., Any], *args: Any) -> Blocks:
        maps = [*self._maps, cloudpickle.dumps((function, args))]
        return ClusterBlocks(self._cluster, self._shards, self._slot, maps)


def _with_sums(value: Any, sums: Sequence[Sum], function: Callable[..., Any], *args: Any) -> tuple[Any, tuple]:
    state, result = function(value, *args)
    return state, (result, *(own[0](state, *own[1:]) for own in sums))


def _visit(_root: Shard, source: Shard, slot: str, request: bytes, mode: str, keep: bool) -> Shard | Message:
    calls = [pickle.loads(call) for call in pickle.loads(request)]
    values = results = getattr(source, slot)
    with np.errstate(all="ignore"):  # solvers judge overflow by the totals
        for function, args in calls:
            values, results = results, [function(value, *args) for value in results]
    states, results = zip(*results, strict=True) if mode == "step" else ((), results)
    message = pickle.dumps(results)
    if not keep:
        return message
    values = values if len(calls) > 1 else []
    return Shard(values, bytes_held((values, states), False) + len(message), states, message)


def _message_of(shard: Shard) -> Message:
    return shard.message


def _in_order(numbers: Sequence[list[int]], messages: Sequence[Message]) -> list[Any]:
    results: dict[int, Any] = {}
    for own, message in zip(numbers, messages, strict=True):
        results.update(zip(own, pickle.loads(message), strict=True))
    return [results[number] for number in sorted(results)]


def _added(numbers: bytes, *messages: Message) -> Message:
    return pickle.dumps([reduce(add, _in_order(pickle.loads(numbers), messages))])
