"""The shortest vector v with rows @ v >= targets, by the dual active-set method of Goldfarb and Idnani.

v is always the shortest vector that meets the active rows with equality, and a combination of them with duals >= 0.
A violated row enters; an active row leaves when its dual reaches 0. |v| only grows, so no set comes back. A violated
row that is a combination of active ones with no positive share proves that there is no solution.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import qr_delete
from scipy.linalg.lapack import dtrtrs

from fastlin.data.team import checkpoint

NOISE = 2e-14  # of the terms of a sum: anything smaller may be rounding
DEPENDENT = 1e-13  # of each column's reach: a row this close to the span of others lies in it


class ActiveSet:
    """With `free`, the last entry of v is an intercept: it costs nothing, and the duals balance in its column."""

    def __init__(self, size: int, most_rows: int, free: bool = False) -> None:
        self.v, self.free = np.zeros(size), free
        self.rows, self.targets, self.names = np.empty((0, size)), np.empty(0), np.empty(0, np.intp)
        self.active: list[int] = []
        self.duals = np.empty(0)
        self.steps = 0
        self.infeasible = False  # then the duals weigh the active rows to a sum of 0
        room = min(size, most_rows) + 1
        self._Q = np.zeros((size, room), order="F")  # rows[active].T = Q R, in the leading columns
        self._R = np.zeros((room, room), order="F")
        self._reach = np.zeros(size)

    def solve(self, rows: np.ndarray, targets: np.ndarray, names: np.ndarray) -> bool:
        """Go on with these rows in place of the slackest old ones. Returns whether any of them was violated."""
        slacks = self.rows @ self.v - self.targets
        slacks[self.active] = math.inf
        spare = slacks.argsort()[: min(len(rows), len(slacks) - len(self.active))]
        kept = np.append(np.array(self.active, np.intp), spare)
        new = ~np.isin(names, self.names[kept])
        self.rows = np.concatenate([self.rows[kept], rows[new]])
        self.targets = np.concatenate([self.targets[kept], targets[new]])
        self.names = np.concatenate([self.names[kept], names[new]])
        self.active = list(range(len(self.active)))
        self._reach = np.maximum(self.rows.max(axis=0), -self.rows.min(axis=0))
        excused: list[int] = []
        began, refined = self.steps, True
        for _ in range(200 + 100 * len(self._R)):  # only rounding could make it cycle
            checkpoint()
            shortfalls = self.targets - self.rows @ self.v
            shortfalls[self.active + excused] = 0
            worst, noise = int(shortfalls.argmax()), NOISE * float(self._reach @ np.abs(self.v))
            if shortfalls[worst] > noise:
                if not self._enter(worst, float(shortfalls[worst]), noise):
                    excused.append(worst)
                refined = False
                if self.infeasible:
                    break
            elif refined:
                break
            else:
                self._refine()
                refined = True
        return self.steps > began

    def _enter(self, index: int, shortfall: float, noise: float) -> bool:
        """Raise a row's dual until the row is met. False if its shortfall was only rounding."""
        row, dual = self.rows[index], 0.0
        while True:
            inside, outside = self._split(row)
            if self.free and not self.active:  # the intercept alone meets the first row
                self.v[-1] += shortfall / row[-1]
                break
            direction, shares = self._direction(row, inside, outside)
            slack = 1 + float(np.abs(shares).sum())
            dependent = len(self.active) == len(row) or (np.abs(outside) <= DEPENDENT * slack * self._reach).all()
            if dependent and dual == 0 and self.targets[index] - shares @ self.targets[self.active] <= noise * slack:
                return False
            costly = direction[:-1] if self.free else direction
            gain = 0.0 if dependent else float(costly @ costly)
            full = shortfall / gain if gain > 0 else math.inf
            falling = np.flatnonzero(shares > (NOISE * slack if dependent else 0))
            limits = self.duals[falling] / shares[falling]
            length = min(full, float(limits.min(initial=math.inf)))
            self.steps += 1
            if length == math.inf:
                self.active.append(index)
                self.duals, self.infeasible = np.append(np.maximum(-shares, 0), 1.0), True
                return True
            self.duals = np.maximum(self.duals - length * shares, 0)
            dual += length
            if gain > 0:
                self.v += length * direction
                shortfall -= length * gain
            if length == full:
                break
            self._leave(int(falling[limits.argmin()]))
        k, norm = len(self.active), math.sqrt(outside @ outside)
        self._Q[:, k], self._R[:k, k], self._R[k, k] = outside / norm, inside, norm
        self.active.append(index)
        self.duals = np.append(self.duals, dual)
        return True

    def _split(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(coordinates in Q, what is left outside it), projected again for as long as that cancels much."""
        Q = self._Q[:, : len(self.active)]
        inside, outside, before = np.zeros(Q.shape[1]), vector, vector @ vector
        for _ in range(4):
            more = outside @ Q
            inside += more
            outside = outside - Q @ more
            left = outside @ outside
            if left >= 0.1 * before:
                break
            before = left
        return inside, outside

    def _direction(self, row: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How v moves, and how the active duals fall, for each unit of the entering row's dual."""
        if not self.free:
            return outside, self._solve(inside)
        axis = np.zeros(len(row))
        axis[-1] = 1
        axis_inside, axis_outside = self._split(axis)
        shift = outside[-1] / (axis_inside @ axis_inside)  # keeps the duals balanced
        return outside + shift * axis_outside, self._solve(inside + shift * axis_inside)

    def _solve(self, vector: np.ndarray, transposed: bool = False) -> np.ndarray:
        return dtrtrs(self._R[:, : len(vector)], vector, trans=transposed)[0] if len(vector) else vector

    def _leave(self, place: int) -> None:
        k = len(self.active)
        if place < k - 1:
            Q, R = qr_delete(self._Q[:, :k], self._R[:k, :k], place, which="col", overwrite_qr=True, check_finite=False)
            self._Q[:, : k - 1], self._R[: k - 1, : k - 1] = Q[:, : k - 1], R[: k - 1]
        self._R[k - 1] = 0
        del self.active[place]
        self.duals = np.delete(self.duals, place)

    def _refine(self) -> None:
        """Take out the rounding that the steps have gathered in v and in the duals."""
        rows, Q = self.rows[self.active], self._Q[:, : len(self.active)]
        change = self._solve(self.targets[self.active] - rows @ self.v, transposed=True)
        shift = (Q[-1] @ change) / (Q[-1] @ Q[-1]) if self.free else 0.0
        self.v += Q @ (change - shift * Q[-1])
        self.v[-1] += shift
        wanted = np.append(self.v[:-1], 0) if self.free else self.v
        self.duals = np.maximum(self.duals + self._solve((wanted - self.duals @ rows) @ Q), 0)
