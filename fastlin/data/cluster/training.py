"""From Dask collections to a data set: on the workers of a Client, or without one in this process."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import numpy as np
import scipy.sparse as sp
from dask.base import get_scheduler

from fastlin.data import targets
from fastlin.data.block import Block
from fastlin.data.blocks import ALONE, Blocks, LocalBlocks
from fastlin.data.cluster import partitions
from fastlin.data.cluster.blocks import (
    ROUND_COST,
    Cluster,
    ClusterBlocks,
    Shard,
    bytes_held,
    large_graphs_allowed,
    plan_shards,
)
from fastlin.data.cluster.lease import Lease
from fastlin.data.dataset import Dataset, class_totals
from fastlin.data.matrix import is_dask, training_matrix
from fastlin.data.row_numbers import rows_counted_from
from fastlin.data.team import Team


class Outline(NamedTuple):
    n_rows: int
    n_columns: int
    sparse: bool
    size: int  # bytes


def cluster_dataset(
    X: Any, y: Any, sample_weight: Any, offset: Any, classes: np.ndarray | None, team: Team, lease: Lease
) -> tuple[Dataset, np.ndarray]:
    """(the data set, its classes). Partitions without rows are left out."""
    partitions.width_of(X)
    vectors = {"y": y, "sample_weight": sample_weight, "offset": offset}
    pieces = _persisted_pieces({"X": X} | {name: value for name, value in vectors.items() if is_dask(value)}, lease)
    parts = pieces.pop("X")
    outlines, lengths, labels = dask.compute(
        [dask.delayed(_outline)(part) for part in parts],
        {name: [dask.delayed(len)(piece) for piece in own] for name, own in pieces.items()},
        [dask.delayed(_classes_in)(piece) for piece in pieces.get("y", ())],
    )
    parts = [part for part, outline in zip(parts, outlines, strict=True) if outline is not None]
    outlines = [outline for outline in outlines if outline is not None]
    if not outlines:
        raise ValueError("X has no rows: all of its partitions are empty")
    if len(widths := sorted({outline.n_columns for outline in outlines})) > 1:
        raise ValueError(f"The partitions of X have different numbers of columns: {widths}")
    firsts = [0, *accumulate(outline.n_rows for outline in outlines)]
    n_rows, sparse = firsts[-1], any(outline.sparse for outline in outlines)

    for name, own in pieces.items():
        vectors[name] = partitions.Column(own, lengths[name])
        if len(vectors[name]) != n_rows:
            raise ValueError(f"X has {n_rows} rows, but {name} has {len(vectors[name])}")
    for name in ("sample_weight", "offset"):
        if name not in pieces:
            vectors[name] = targets.as_row_values(vectors[name], n_rows, name)
    if "y" in pieces:
        found = targets.encode(np.concatenate([own for own in labels if len(own)]))[0]
    else:
        found, codes = targets.encode(targets.as_labels(y, n_rows))
    classes = found if classes is None else classes
    numbers = targets.class_numbers(found, classes)
    if "y" not in pieces:
        vectors["y"] = numbers.astype(np.min_scalar_type(len(classes)))[codes]  # they travel in the graph

    recipes = [
        (part, first, sparse, classes if "y" in pieces else None, *(_cut(own, first, stop) for own in vectors.values()))
        for part, first, stop in zip(parts, firsts, firsts[1:], strict=False)
    ]
    blocks: Blocks
    if (client := _client()) is not None:
        blocks = _on_workers(client, recipes, outlines, lease)
    else:
        blocks = LocalBlocks(dask.compute(dask.delayed(_shard)(recipes))[0].values, team)
    n_values, class_weights = blocks.sum(_totals, len(classes))
    # Also without a Client, so that the solvers' choices, and the model's bits, do not depend on the scheduler.
    data = Dataset(blocks, n_rows, widths[0], n_values, sparse, class_weights, None, team, ROUND_COST)
    return data._replace(blocks=blocks.expecting(data.work)), classes


def _client() -> Any:
    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "who_has") else None


def _persist(collections: list[Any], lease: Lease) -> Sequence[Any]:
    if (client := _client()) is None or not collections:
        return dask.persist(*collections)
    with large_graphs_allowed():
        persisted = client.persist(collections)
    lease.hold(future for collection in persisted for future in client.futures_of(collection))
    return persisted


def _persisted_pieces(collections: dict[str, Any], lease: Lease) -> dict[str, list[Any]]:
    """Each collection's partitions as plain arrays, computed once."""
    # Together, since a shuffle or a join that ran twice could order the rows of X and y differently.
    for frames in (True, False):
        names = [name for name, value in collections.items() if partitions.is_frame(value) == frames]
        collections.update(zip(names, _persist([collections[name] for name in names], lease), strict=True))
    pieces = {
        name: [
            dask.delayed(_rows)(chunks) if name == "X" else dask.delayed(partitions.as_vector)(chunks, name)
            for chunks in partitions.chunk_rows(value)
        ]
        for name, value in collections.items()
    }
    persisted = iter(_persist([piece for own in pieces.values() for piece in own], lease))
    return {name: [next(persisted) for _ in own] for name, own in pieces.items()}


def _on_workers(client: Any, recipes: list[tuple[Any, ...]], outlines: list[Outline], lease: Lease) -> Blocks:
    parts = [client.futures_of(recipe[0])[0] for recipe in recipes]
    holders = client.who_has(parts)
    homes = [min(holders.get(part.key, ()), default="") for part in parts]
    sizes = [outline.size + 8 * outline.n_columns for outline in outlines]  # a task holds its blocks' results too
    members = plan_shards(homes, sizes, client.nthreads())
    with large_graphs_allowed():
        roots = client.compute([dask.delayed(_shard)([recipes[number] for number in own]) for own in members])
    lease.hold(roots)
    return ClusterBlocks(Cluster(client, roots, members, outlines[0].n_columns, lease), roots)


def _cut(vector: Any, start: int, stop: int) -> Any:
    return None if vector is None else vector[start:stop]


def _rows(chunks: list[Any]) -> Any:
    X = partitions.joined(chunks)
    # A frame's columns lie apart. One copy into rows is repaid within a few passes.
    return np.ascontiguousarray(X) if isinstance(X, np.ndarray) and hasattr(chunks[0], "columns") else X


def _outline(X: Any) -> Outline | None:
    if X is None:
        return None
    arrays = (X.data, X.indices, X.indptr) if sp.issparse(X) else X
    return Outline(X.shape[0], X.shape[1], sp.issparse(X), bytes_held(arrays, True))


def _classes_in(y: np.ndarray) -> np.ndarray:
    return targets.encode(y)[0]


def _block(X: Any, first: int, sparse: bool, classes: np.ndarray | None, y: Any, weights: Any, offsets: Any) -> Block:
    """Without `classes`, y holds class numbers already."""
    if classes is not None:
        found, codes = targets.encode(y)
        y = targets.class_numbers(found, classes)[codes]
    with rows_counted_from(first):
        matrix = training_matrix(sp.csr_array(X) if sparse and not sp.issparse(X) else X, ALONE)
        weights, offsets = targets.as_weights(weights, len(y)), targets.as_row_values(offsets, len(y), "offset")
    return Block(matrix, y.astype(np.int32), weights, offsets, first)


def _shard(recipes: list[tuple[Any, ...]]) -> Shard:
    blocks = [_block(*recipe) for recipe in recipes]
    return Shard(blocks, bytes_held(blocks, True))


def _totals(block: Block, n_classes: int) -> tuple[int, np.ndarray]:
    return block.X.n_values, class_totals(block, n_classes)
