"""What `fastlin train` and `fastlin predict` do."""

from __future__ import annotations

import errno
import os
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import fastlin
from fastlin.data import scoring
from fastlin.data.svmlight import Parsed, SvmlightFile, read_files
from fastlin.data.svmlight.text import name_of
from fastlin.estimators import classical
from fastlin.estimators.parameters import check_parameters
from fastlin.estimators.progress import Bar

PARAMETERS = ("C", "cv", "loss", "alpha", "l1_ratio", "class_weight", "tol", "max_iter", "random_state")
PRINTED_VALUES = 2**16  # turned into text at once


def train(estimator: str, options: Namespace) -> None:
    started = time.perf_counter()
    model = _new_model(estimator, options)
    _check_destination(options.data, options.path)
    with _parsed(options) as parsed:
        try:
            model.fit(parsed.X, parsed.y)
        except ValueError as error:
            error.args = (f"{name_of(options.data)}: {error}",)
            raise
        model.zero_based_ = parsed.zero_based
        accuracy = np.nan if options.quiet else np.mean(model.predict(parsed.X) == parsed.y)
        n_rows, n_columns = parsed.X.shape
    # How this run was watched, and on how many threads, is no part of the model.
    vars(model).update({"n_jobs": None} | ({"verbose": 0} if hasattr(model, "verbose") else {}))
    fastlin.save(model, options.path)
    lines = [f"{type(model).__name__} on {n_rows:,} rows, {n_columns:,} columns and {len(model.classes_)} classes"]
    if hasattr(model, "C_"):
        lines.append(f"C = {model.C_:.4g}, with a cross-validated score of {model.scores_.mean(axis=0).max():.4g}")
    if hasattr(model, "duality_gap_"):
        lines.append(f"objective {model.objective_:.9g}, duality gap {model.duality_gap_:.1e}")
    lines.append(f"training accuracy {accuracy:.2%}")
    _report(options, *lines, f"wrote {options.path} after {time.perf_counter() - started:.1f} s")


def predict(options: Namespace) -> None:
    """Nothing is printed until the whole file has been read, so a bad line leaves no partial output."""
    model = fastlin.load(options.path)
    model.n_jobs = options.threads
    check_parameters(model, {})
    if options.probabilities and not hasattr(model, "predict_proba"):
        raise ValueError(f"{options.path} holds a {type(model).__name__} without probabilities: use --scores")
    scores, hits = [], 0
    with Bar(desc="predicting", unit=" rows", leave=False, disable=not _shows_progress(options)) as bar:
        for block, labels in model._by_block(_file(options), scoring.unchanged):
            scores.append(block)
            hits += int(np.count_nonzero(scoring.labels_of(model.classes_, block) == labels))
            bar.update(len(block))
    names = np.array([_label_text(label) for label in model.classes_.tolist()], object)
    height = max(PRINTED_VALUES // len(names), 1)
    for part in (block[start : start + height] for block in scores for start in range(0, len(block), height)):
        sys.stdout.write("\n".join(_lines(part, model, names, options)) + "\n")
    sys.stdout.flush()
    if options.probabilities:
        _report(options, f"the columns are the classes {' '.join(names)}")
    if (n_rows := sum(map(len, scores))) and model.classes_.dtype.kind in "biuf":
        _report(options, f"accuracy {hits / n_rows:.2%} ({hits:,} of {n_rows:,})")


def _lines(scores: np.ndarray, model: Any, names: np.ndarray, options: Namespace) -> list[str]:
    if options.probabilities:
        scores = (classical if isinstance(model, classical.ClassicalClassifier) else scoring).probabilities(scores)
    elif not options.scores:
        return scoring.labels_of(names, scores).tolist()
    return [" ".join(map(repr, row)) for row in scores.reshape(len(scores), -1).tolist()]


def _label_text(label: Any) -> str:
    return str(int(label) if isinstance(label, float) else label)


def _new_model(estimator: str, options: Namespace) -> Any:
    if options.cv is not None and f"{estimator}CV" in fastlin.__all__:
        estimator += "CV"
    model = getattr(fastlin, estimator)(fit_intercept=not options.no_intercept, n_jobs=options.threads)
    for name in PARAMETERS:
        if (value := getattr(options, name)) is not None:
            if name not in model.get_params():
                raise ValueError(f"--{name.replace('_', '-')} does not apply to --model {options.model}")
            setattr(model, name, value)
    if hasattr(model, "verbose"):
        model.verbose = int(_shows_progress(options))
    check_parameters(model, model._rules)  # before a long read
    return model


def _check_destination(data: str, path: str) -> None:
    """Fail before the fit, not after it."""
    if os.path.isdir(path):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if os.path.isfile(path) and os.path.samestat(os.fstat(0) if data == "-" else os.stat(data), os.stat(path)):
        raise ValueError(f"{path} is the data file, which the model would overwrite")
    folder = os.path.dirname(os.path.realpath(path))
    if (os.path.isfile(path) or not os.path.exists(path)) and not os.access(folder, os.W_OK):
        raise ValueError(f"cannot write {path}: its folder {'is read-only' if os.path.isdir(folder) else 'is missing'}")


def _file(options: Namespace) -> SvmlightFile:
    file = SvmlightFile(options.data, dtype=np.float32 if options.float32 else np.float64)
    if options.base is not None:
        file.zero_based = options.base == 0
    return file


@contextmanager
def _parsed(options: Namespace) -> Iterator[Parsed]:
    file = _file(options)
    if _shows_progress(options):
        _report(options, f"reading {name_of(file.path)}")
    if options.stream or options.cache_dir:
        file.cache_dir = options.cache_dir
        with file.mapped(options.threads) as parsed:
            yield parsed
        return
    (parsed,) = read_files(file.path, dtype=file.dtype, zero_based=file.zero_based, n_jobs=options.threads)
    if not len(parsed.y):
        raise ValueError(f"{name_of(file.path)} holds no rows")
    yield parsed


def _shows_progress(options: Namespace) -> bool:
    return sys.stderr.isatty() and not options.quiet


def _report(options: Namespace, *lines: str) -> None:
    if not options.quiet:
        print(*lines, sep="\n", file=sys.stderr)
