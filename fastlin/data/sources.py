"""From the arguments of `fit` to a data set, wherever the rows are."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from fastlin.data import targets
from fastlin.data.blas import SERIAL_BLAS
from fastlin.data.block import Block
from fastlin.data.dataset import Dataset, local_dataset
from fastlin.data.labelled import labelled_block
from fastlin.data.matrix import is_dask
from fastlin.data.svmlight import SvmlightFile
from fastlin.data.team import Team, thread_count


class Training(NamedTuple):
    data: Dataset  # it carries the sample weights; rows of weight zero are left out
    classes: np.ndarray
    n_rows: int  # as the user counts them
    zero_based: bool | None = None  # how an svmlight file numbered its columns


@contextmanager
def open_training(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    n_jobs: int | None = None,
    classes: np.ndarray | None = None,
    owner: Any = None,
) -> Iterator[Training]:
    """Check the input and hold what a fit needs (threads, a file's cache, workers' memory) until the block ends.

    `classes`, sorted, may name more classes than y holds. X is not yet searched for NaN: a solver's first pass
    finds that for free, or it calls `Dataset.check_finite`.
    """
    if isinstance(X, SvmlightFile):
        if y is not None:
            raise ValueError("An SvmlightFile holds its own labels: pass it to fit without y")
        with (
            X.mapped(n_jobs) as parsed,
            open_training(parsed.X, parsed.y, sample_weight, offset, n_jobs=n_jobs, classes=classes) as training,
        ):
            yield training._replace(zero_based=parsed.zero_based)
        return
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    with Team(thread_count(n_jobs)) as team, SERIAL_BLAS, ExitStack() as held:
        if is_dask(X):
            from fastlin.data.cluster.lease import Lease
            from fastlin.data.cluster.training import cluster_dataset

            lease = Lease()
            held.callback(lease.release)
            data, classes = cluster_dataset(X, y, sample_weight, offset, classes, team, lease)
        else:
            whole, classes = labelled_block(X, y, sample_weight, offset, classes, team, owner)
            data = local_dataset(whole, len(classes), team)
        yield Training(data if sample_weight is None else without_weightless_rows(data), classes, data.n_rows)


def with_class_weights(data: Dataset, classes: np.ndarray, class_weight: Any) -> Dataset:
    factors = targets.class_factors(class_weight, classes, data.class_weights)
    return data if factors is None else without_weightless_rows(data.derive(_weigh_classes, factors))


def without_weightless_rows(data: Dataset) -> Dataset:
    if not data.blocks.sum(_count_weightless):
        return data
    data.check_finite()  # no solver will read the rows that are dropped
    return data.derive(_drop_weightless)


def _weigh_classes(block: Block, factors: np.ndarray) -> Block:
    weights = factors[block.labels]
    return block._replace(weights=weights if block.weights is None else weights * block.weights)


def _count_weightless(block: Block) -> int:
    return 0 if block.weights is None else block.n_rows - int(np.count_nonzero(block.weights))


def _drop_weightless(block: Block) -> Block:
    return block.take(np.flatnonzero(block.row_weights()))
