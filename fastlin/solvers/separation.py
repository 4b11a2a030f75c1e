"""The search for a direction along which the likelihood rises for ever, and for the columns that it needs.

Such a direction lowers no row's score against a rival class, and raises some: with a row a = y * x for each such
pair, a . v >= 0 for all of them and sum(a) . v >= 1. The active-set method finds the shortest v, if there is one.
"""

from __future__ import annotations

from bisect import bisect_left

import numpy as np

from fastlin.data.block import Block
from fastlin.data.dataset import Dataset
from fastlin.solvers.active_set import ActiveSet
from fastlin.solvers.design import Design
from fastlin.solvers.likelihood import class_scores
from fastlin.solvers.working_rows import Copied, copied, joined, lowest, working_count

MAX_ROUNDS = 200
SMALL_GROUP = 16  # columns; a larger group is named as it is, without a search for idle members
MAX_GROUPS = 50
MAX_MISSES = 8


class Separated(Exception):
    """Groups of columns, each of which separates by itself. With `complete`, every row is strictly on its side."""

    def __init__(self, groups: list[list[int]], complete: bool) -> None:
        super().__init__(groups, complete)
        self.groups, self.complete = groups, complete


def refuse_separation(data: Dataset, design: Design, coefficients: np.ndarray) -> None:
    """Raise `Separated` if there is such a direction. The `coefficients` reached so far hint at it."""
    search = Search(data, design)
    complete = min(data.blocks.collect(_least_lead, design.weights(coefficients))) > 1e-3
    direction = coefficients if complete else search.direction(design.kept)
    if direction is None:
        return
    sizes = np.abs(direction).max(axis=1) * design.units[design.kept]
    order = (-sizes).argsort()[: np.count_nonzero(sizes > 1e-9 * sizes.max())]
    suspects = [column for column in design.kept[order].tolist() if column < data.n_columns]
    if not suspects:
        return
    groups, misses = [search.least_group(suspects, True)], 0
    suspects = [column for column in suspects if column not in groups[0]]
    while suspects and len(groups) < MAX_GROUPS and misses < MAX_MISSES:  # each rare category separates by itself
        group = search.least_group(suspects[:2], False)
        groups, misses = groups + [group] * bool(group), misses + (not group)
        suspects = [column for column in suspects if column not in (group or suspects[:1])]
    raise Separated(sorted(map(sorted, groups)), complete)


class Search:
    def __init__(self, data: Dataset, design: Design) -> None:
        self.data, self.design = data, design
        self._total = np.zeros((data.n_columns + 1, data.n_classes - 1))
        self._total[design.kept] = design.gradient(data.blocks.sum(_pair_total, data.n_classes))

    def least_group(self, suspects: list[int], known: bool) -> list[int]:
        """Few of the suspects, the early ones if possible, that separate. `known`: together they do."""
        count = 1
        while not (known and count >= len(suspects)) and not self._separates(suspects[:count]):
            if count >= len(suspects):
                return []
            count *= 2
        count = min(count, len(suspects))
        if count <= 4 * SMALL_GROUP:
            count = bisect_left(range(count), True, count // 2 + 1, key=lambda n: self._separates(suspects[:n]))
        group = suspects[:count]
        for column in group[-2::-1] if count <= SMALL_GROUP else ():
            if self._separates(rest := [other for other in group if other != column]):
                group = rest
        return group

    def _separates(self, columns: list[int]) -> bool:
        constant = self.design.kept[self.design.kept == self.data.n_columns]
        return self.direction(np.append(constant, columns)) is not None

    def direction(self, columns: np.ndarray) -> np.ndarray | None:
        """Separating coefficients for these columns of [X, 1]."""
        data, design = self.data, self.design._replace(kept=columns)
        units = design.units[columns, None]
        total = (self._total[columns] / units).ravel()
        if not total.any():
            return None
        system = ActiveSet(len(total), data.n_rows * data.n_classes)
        rows, names = total[None] / np.linalg.norm(total), np.array([-1])
        share = working_count(len(total), data.n_columns) / data.n_rows
        for _ in range(MAX_ROUNDS):
            moved = system.solve(rows, (names < 0) * 1.0, names)
            if system.infeasible:
                return None
            direction = system.v.reshape(len(columns), -1) / units
            if not moved:
                return direction
            parts, rivals = zip(*data.blocks.collect(_closest, design.weights(direction), share), strict=True)
            pairs, numbers = _pairs(joined(parts), np.concatenate(rivals), design, data.n_classes)
            rows, names = np.vstack([total / np.linalg.norm(total), pairs]), np.append(-1, numbers)
        return None


def _pairs(found: Copied, rivals: np.ndarray, design: Design, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row against its rival, at unit length, and a name for each pair."""
    values = np.column_stack([found.values - design.centre, np.ones(len(rivals))])[:, design.kept]
    values /= design.units[design.kept]
    values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-300)
    sides = np.eye(n_classes)[:, 1:]
    pairs = values[:, :, None] * (sides[found.labels] - sides[rivals])[:, None, :]
    return pairs.reshape(len(rivals), -1), found.numbers * n_classes + rivals


def _pair_total(block: Block, n_classes: int) -> np.ndarray:
    return np.column_stack([block.weighted_sum(n_classes * (block.labels == k) - 1.0) for k in range(1, n_classes)])


def _leads(block: Block, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(how far each row's own class leads its best rival, that rival)"""
    if W.shape[1] == 1:
        return block.products(W.ravel()) * block.signs(), 1 - block.labels
    scores, own = class_scores(block, W), (block.labels, np.arange(block.n_rows))
    right = scores[own]
    scores[own] = -np.inf
    return right - scores.max(axis=0), scores.argmax(axis=0)


def _least_lead(block: Block, W: np.ndarray) -> float:
    return float(_leads(block, W)[0].min(initial=np.inf))


def _closest(block: Block, W: np.ndarray, share: float) -> tuple[Copied, np.ndarray]:
    leads, rivals = _leads(block, W)
    picks = lowest(leads, 0.0, share)
    return copied(block, picks), rivals[picks]
