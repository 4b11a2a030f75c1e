"""Coordinate descent on several threads, with results that repeat.

Each lane steps through its own coordinates with its own copy of the shared vector. The copy moves as many times as
far as there are lanes, in place of the other lanes' moves, and the copies are averaged after each round.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from fastlin._kernels import dual
from fastlin.data.team import Team, checkpoint
from fastlin.solvers.hessian import CALL_COST

MAX_LANES = 4  # beyond this, what each lane misses of the others' moves costs more sweeps than it saves
CACHED_VALUES = 2**17  # doubles that stay close to a core
CAUTION = 1.15  # how much shorter each further lane makes the steps
STABLE = 2 / CAUTION  # the overshoot of two lanes
ROUND_WORK = 4  # the least work in a round, over what averaging the copies costs
CALL_WORK = 2**23  # values in one kernel call, which Ctrl-C has to wait for

Result = TypeVar("Result")


class Lanes:
    """`overshoot` limits how many times too far equal coordinates may carry a copy. From 2 on, they diverge."""

    def __init__(self, team: Team, overshoot: float = math.inf) -> None:
        self._team = team
        self._copies: list[np.ndarray] = []
        self.overshoot = overshoot

    def worthwhile(self, work: float, shared: np.ndarray) -> int:
        """The lanes for a sweep that reads so many values."""
        return max(min(self._team.size, MAX_LANES, int(work / (2 * CALL_COST + 4 * shared.size))), 1)

    def caution(self, lanes: int) -> float:
        """The factor on each step's curvature."""
        return max(CAUTION ** (lanes - 1), lanes / self.overshoot)

    @staticmethod
    def pieces(work: float, shared: np.ndarray, lanes: int) -> int:
        """Into how many equal parts to cut a sweep."""
        rounds = 1 + int(work / (lanes * CALL_WORK))
        if lanes > 1:
            rounds = max(rounds, int(min(work / (ROUND_WORK * (CALL_COST + 2 * shared.size)), 8)))
        return rounds * lanes

    def run(
        self, kernel: Callable[..., Result], pieces: Sequence[tuple[Any, ...]], shared: np.ndarray, lanes: int
    ) -> list[Result]:
        """`kernel(*piece, copy)` for each piece. `shared` ends with all their moves."""
        if len(pieces) == 1:
            checkpoint()
            return [kernel(*pieces[0], shared)]
        self._copies += [np.empty_like(shared) for _ in range(lanes - 1 - len(self._copies))]
        copies, results = [shared, *self._copies[: lanes - 1]], []
        for copy in copies[1:]:
            np.copyto(copy, shared)
        for first in range(0, len(pieces), lanes):
            jobs = [(*piece, copy) for piece, copy in zip(pieces[first : first + lanes], copies, strict=True)]
            results += self._team.map(lambda job: kernel(*job), jobs)
            if lanes > 1:
                self._average(copies)
        return results

    def _average(self, copies: list[np.ndarray]) -> None:
        flat, size = [copy.ravel() for copy in copies], copies[0].size
        parts = len(copies) if size > CACHED_VALUES else 1
        spans = [slice(size * part // parts, size * (part + 1) // parts) for part in range(parts)]
        self._team.map(lambda span: dual.average([copy[span] for copy in flat]), spans)
