"""The one way in which solvers reach rows: apply a function to every block, and add the results in order.

The functions are pure and are given by name, with their arguments. Per-row state is therefore what a function
returned, and a lost block can be rebuilt by calling the same functions again.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fastlin.data.team import Team, checkpoint

THREADED_WORK = 2**17  # values in a pass; below it, waking a thread costs more than it saves
ALONE = Team(1)

Sum = tuple[Any, ...]  # the arguments of `Blocks.sum`


def add(total: Any, part: Any) -> Any:
    """Add numbers, arrays, or tuples of them; None adds nothing. An array in `total` is reused."""
    if total is None or part is None:
        return part if total is None else total
    if isinstance(total, tuple):
        return tuple(map(add, total, part))
    total += part
    return total


class Blocks(ABC):
    """One value for each block of rows: the block itself, or the block with its per-row state."""

    @abstractmethod
    def step(self, function: Callable[..., tuple[Any, Any]], *args: Any) -> tuple[Blocks, Any]:
        """`function(value, *args)` gives (state, result). The states stay with their rows; the results are added."""

    @abstractmethod
    def collect(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Every block's result, in order."""

    def peek(self, getter: Callable[[Any], Any] = lambda value: value) -> list[Any]:
        """`collect`, for what is ready and not worth a thread."""
        return self.expecting(0).collect(getter)

    def step_ahead(
        self, sums: Sequence[Sum], function: Callable[..., tuple[Any, Any]], *args: Any
    ) -> tuple[Blocks, Any]:
        """`step`, told which sums of the new states will probably follow. A cluster takes them in the same round."""
        return self.step(function, *args)

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.step(_without_state, function, *args)[1]

    def map(self, function: Callable[..., Any], *args: Any) -> Blocks:
        return self.step(_without_result, function, *args)[0]

    def expecting(self, work: int) -> Blocks:
        """The same blocks, told how many values a pass over them reads."""
        return self


def _without_state(value: Any, function: Callable[..., Any], *args: Any) -> tuple[None, Any]:
    return None, function(value, *args)


def _without_result(value: Any, function: Callable[..., Any], *args: Any) -> tuple[Any, None]:
    return function(value, *args), None


class LocalBlocks(Blocks):
    """Blocks in this process's memory, or mapped into it, shared among a team's threads."""

    def __init__(self, values: Sequence[Any], team: Team, threaded: bool = True) -> None:
        self.values, self.team, self.threaded = values, team, threaded

    def _results(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Iterator[Any]:
        team = self.team if self.threaded else ALONE
        for start in range(0, len(self.values), team.size):  # in waves, so that few results are held at once
            yield from team.map(lambda value: function(value, *args), self.values[start : start + team.size])

    def step(self, function: Callable[..., tuple[Any, Any]], *args: Any) -> tuple[Blocks, Any]:
        if len(self.values) == 1:  # small problems feel every call
            checkpoint()
            state, total = function(self.values[0], *args)
            return LocalBlocks([state], self.team, False), total
        states, total = [], None
        for state, result in self._results(function, args):
            states.append(state)
            total = add(total, result)
        return LocalBlocks(states, self.team, self.threaded), total

    def collect(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return list(self._results(function, args))

    def expecting(self, work: int) -> Blocks:
        return LocalBlocks(self.values, self.team, work >= THREADED_WORK)
