"""Fits and predictions on Dask, against the in-memory model and objectives computed here."""

import os
import pickle
import signal
import subprocess
import sys
import time
from functools import partial
from itertools import count

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.base import clone

import fastlin
from fastlin import GDClassifier, LeastSquaresClassifier, LinearSVC, LogisticRegression
from fastlin.data.cluster import blocks as cluster_blocks, training as cluster_training
from fastlin.data.sources import open_training
from fastlin.solvers import choice

CHUNKS = (150, 0, 1, 249, 200)  # with rows sorted by class, most hold one class
LOSSES = {
    "log_loss": lambda margins: np.logaddexp(0, -margins),
    "hinge": lambda margins: np.maximum(1 - margins, 0),
    "squared_hinge": lambda margins: np.maximum(1 - margins, 0) ** 2,
}


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, silence_logs=50) as local, Client(local, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(cluster):
    with cluster.as_current():
        yield cluster


@pytest.fixture(params=["workers", "threads"])
def anywhere(request):
    if request.param == "workers":
        request.getfixturevalue("client")


def problem(n_classes=2, n_rows=600, n_columns=6):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.6)
    y = (X @ rng.standard_normal((n_columns, n_classes)) + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)
    order = y.argsort(kind="stable")
    return X[order], y[order]


def chunked(X, rows=CHUNKS, columns=-1):
    return da.from_array(X, (rows, columns)[: X.ndim])


def objective(model, X, y, weights=1.0, offset=0.0):
    W, codes = model.coef_, np.searchsorted(model.classes_, y)
    scores, loss = X @ W.T + model.intercept_, getattr(model, "loss", "log_loss")
    if len(W) == 1:
        losses = LOSSES[loss]((scores[:, 0] + offset) * (2 * codes - 1))
    elif loss == "log_loss":
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), codes]
    else:
        losses = LOSSES[loss](scores * (2 * np.eye(len(W))[codes] - 1)).sum(axis=1)
    penalty = (1 - model.l1_ratio) / 2 * (W**2).sum() + model.l1_ratio * np.abs(W).sum()
    return penalty + model.C * np.sum(weights * losses)


def assert_optimal(model, X, y, weights=1.0):
    reference = clone(model).set_params(tol=1e-9).fit(X, y, weights * np.ones(len(y)))
    assert model.converged_
    assert model.objective_ == pytest.approx(objective(model, X, y, weights), rel=1e-9)
    assert model.objective_ == pytest.approx(objective(reference, X, y, weights), rel=1.01 * model.tol)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (LogisticRegression(), 2),
        (LogisticRegression(), 3),
        (LogisticRegression(l1_ratio=1, C=0.05), 2),
        (LogisticRegression(l1_ratio=0.5, C=0.05), 3),
        (LinearSVC(), 3),
        (LinearSVC(l1_ratio=1, C=0.01), 2),
        (LinearSVC(loss="hinge", C=0.1), 2),
    ],
    ids=str,
)
def test_every_loss_with_empty_and_one_class_partitions(anywhere, model, n_classes):
    X, y = problem(n_classes)
    assert_optimal(clone(model).fit(chunked(X), chunked(y)), X, y)


@pytest.mark.parametrize(
    "model", [LeastSquaresClassifier(), GDClassifier(init="least_squares", max_iter=3, tol=None)], ids=str
)
def test_classical_estimators(anywhere, model):
    X, y = problem()
    assert_allclose(clone(model).fit(chunked(X), chunked(y)).coef_, clone(model).fit(X, y).coef_, atol=1e-10)


def test_sparse_column_chunks_and_vectors_chunked_their_own_way(anywhere):
    X, y = problem()
    labels, weights = np.array(["no", "yes"])[y], np.arange(600.0) % 4
    weights[:150] *= np.arange(150) > 200  # a whole partition drops out
    model = LogisticRegression().fit(
        chunked(X, columns=4).map_blocks(sp.csr_matrix), chunked(labels, (7, 0, 400, 193)), chunked(weights, 77)
    )
    assert model.classes_.tolist() == ["no", "yes"]
    assert_optimal(model, X, labels, weights)


def test_unknown_chunk_sizes_with_labels_weights_and_offsets_in_memory(anywhere):
    X, y = problem()
    lazy, kept = chunked(X.astype(np.float32), columns=4), X[:, 0] > -0.5
    lazy, X, y = lazy[chunked(kept)], X.astype(np.float32)[kept], y[kept]
    offset, model = np.linspace(-1, 1, len(y)), LogisticRegression(class_weight="balanced")
    fitted, expected = (clone(model).fit(rows, y, 1 + y, offset) for rows in (lazy, X))
    assert fitted.objective_ == pytest.approx(expected.objective_, rel=1e-6)
    for own in (offset, chunked(offset, 100)):
        assert_allclose(fitted.predict_proba(lazy, own).compute(), fitted.predict_proba(X, offset), rtol=1e-12)


def test_wide_sparse_rows(client):
    rng = np.random.default_rng(0)
    X, y = sp.random(200, 20_000, 0.001, "csr", random_state=rng), rng.integers(2, size=200)
    lazy = da.from_array(X, (50, -1), asarray=False)
    assert_optimal(LogisticRegression(C=0.1, tol=1e-4).fit(lazy, y), X, y)
    with pytest.raises(ValueError, match=r"l1_ratio > 0 with 20000 columns .* Dask"):
        LogisticRegression(l1_ratio=1).fit(lazy, y)


def test_frames_keep_names_and_their_labels_through_a_shuffle(anywhere):
    X, y = problem(3)
    names = list("abcdef")
    frame = pd.DataFrame(X, columns=names).assign(y=np.array(["p", "q", "r"])[y], key=np.arange(600) % 7)
    lazy = dd.from_pandas(frame, npartitions=4)
    shuffled = lazy.shuffle("key", ignore_index=True)
    model = LogisticRegression().fit(shuffled[names], shuffled.y)
    assert model.feature_names_in_.tolist() == names
    assert_optimal(model, X, frame.y.to_numpy())
    assert_array_equal(model.predict(lazy[names]).compute(), model.predict(frame[names]))
    assert model.score(shuffled[names], shuffled.y) == pytest.approx(model.score(frame[names], frame.y))
    with pytest.raises(ValueError, match="b is where a was"):
        model.predict(lazy[list("bacdef")])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_predictions_are_lazy_and_right(anywhere, n_classes):
    X, y = problem(n_classes)
    model = LogisticRegression().fit(X, y)
    for method in (model.predict, model.decision_function, model.predict_proba, model.predict_log_proba):
        result, expected = method(chunked(X, columns=4)), method(X)
        assert isinstance(result, da.Array)
        assert (result.shape, result.dtype, result.chunks[0]) == (expected.shape, expected.dtype, CHUNKS)
        assert_allclose(result.compute(), expected, rtol=1e-12, atol=1e-14)


def test_errors_count_rows_from_the_start(anywhere):
    X, y = problem()
    model, bad = LogisticRegression().fit(X, y), X.copy()
    bad[555, 5] = np.nan
    for call in (
        partial(LogisticRegression().fit, chunked(bad, columns=4), y),
        partial(model.score, chunked(bad), y),
        model.predict(chunked(bad, columns=4)).compute,
    ):
        with pytest.raises(ValueError, match="NaN at row 555, column 5"):
            call()
    with pytest.raises(ValueError, match="NaN at row 155 of partition 4, column 5"):
        model.predict(chunked(bad)[chunked(y) >= 0]).compute()
    with pytest.raises(ValueError, match="sample_weight is negative at row 444"):
        model.fit(chunked(X), y, chunked(np.where(np.arange(600) == 444, -1.0, 1.0), 100))
    with pytest.raises(ValueError, match="X has 600 rows, but y has 599"):
        model.fit(chunked(X), chunked(y)[1:])
    with pytest.raises(ValueError, match="X has no rows"):
        model.fit(chunked(X)[:0], y[:0])
    with pytest.raises(ValueError, match="X has 5 features"):
        model.predict(chunked(X)[:, 1:])
    with pytest.raises(ValueError, match="only one class"):
        model.fit(chunked(X), chunked(0 * y))


def test_sums_have_the_same_bits_wherever_the_blocks_lie(client, monkeypatch):
    monkeypatch.setattr(cluster_blocks, "SPAN", 3)
    X, y = problem()
    parts = [part.sum(axis=0) for part in np.split(X, 12)]
    spans = [sum(parts[start : start + 3]) for start in range(0, 12, 3)]
    for workers in (None, list(client.nthreads())[:1]):
        with open_training(client.persist(chunked(X, 50), workers=workers), y) as training:
            rows = training.data.blocks.map(lambda block: block.X.values)
            assert_array_equal(rows.sum(lambda values: values.sum(axis=0)), sum(spans[:3]) + spans[3])
            assert_array_equal(rows.collect(lambda values: values.sum(axis=0)), parts)


def test_a_foreseen_sum_costs_no_round(client, monkeypatch):
    def scaled(block, factor):
        return factor * block.X.values, block.n_rows

    X, y = problem()
    run, rounds = cluster_blocks.Cluster.run, []
    with open_training(chunked(X), y) as training:
        monkeypatch.setattr(cluster_blocks.Cluster, "run", lambda *args: rounds.append(1) or run(*args))
        rows, n_rows = training.data.blocks.step_ahead([(np.sum, 0)], scaled, 2)
        assert_allclose(rows.sum(np.sum, None), 2 * X.sum())  # other arguments
        assert (n_rows, len(rounds)) == (600, 2)
        for expected_rounds in (2, 3):
            total = rows.sum(np.sum, 0)
            assert_allclose(total, 2 * X.sum(axis=0))
            assert len(rounds) == expected_rounds
            total[:] = 0


def test_the_hinge_from_coarse_levels_in_few_rounds(client, monkeypatch):
    monkeypatch.setattr(cluster_training, "ROUND_COST", 1e6)  # so that these rows have one coarse level
    X, y = problem(n_rows=100_000)
    run, rounds = cluster_blocks.Cluster.run, []
    monkeypatch.setattr(cluster_blocks.Cluster, "run", lambda *args: rounds.append(1) or run(*args))
    assert_optimal(LinearSVC(loss="hinge").fit(chunked(X, 25_000), y), X, y)
    assert len(rounds) < 60


def test_rows_stay_put_and_nothing_is_left_behind(client):
    def received(dask_worker):
        return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)

    def leftovers(dask_scheduler):
        return [key for key in dask_scheduler.tasks if "fastlin" in str(key) or "_shard" in str(key)]

    X = da.random.default_rng(0).standard_normal((200_000, 20), chunks=(50_000, -1)).persist()
    y = (X[:, 0] + da.random.default_rng(1).logistic(size=200_000, chunks=50_000) > 0).compute()
    before = sum(client.run(received).values())
    model = LogisticRegression().fit(X, y)
    assert sum(client.run(received).values()) - before < X.nbytes / 20
    assert_optimal(model, X.compute(), y)
    for _ in range(200):  # keys are released in the background
        if not client.run_on_scheduler(leftovers):
            break
        time.sleep(0.05)
    assert not client.run_on_scheduler(leftovers)


@pytest.mark.parametrize("frame", [False, True])
@pytest.mark.parametrize("fault", ["Ctrl-C", "NaN", "short y"])
def test_a_failed_fit_frees_the_workers_while_its_traceback_lives(client, monkeypatch, fault, frame):
    def keys():
        return client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))

    def interrupted(futures):
        if next(rounds) == 6:
            raise KeyboardInterrupt
        return gather(futures)

    X, y = problem()
    X[555, 5] = np.nan if fault == "NaN" else 0
    lazy = (dd.from_pandas(pd.DataFrame(X), npartitions=3) if frame else chunked(X)).persist()
    lazy.compute()
    before, gather, rounds = keys(), client.gather, count()
    with monkeypatch.context() as patch:
        if fault == "Ctrl-C":
            patch.setattr(client, "gather", lambda futures, **options: (gather if options else interrupted)(futures))
        with pytest.raises(KeyboardInterrupt if fault == "Ctrl-C" else ValueError) as caught:
            LogisticRegression().fit(lazy, chunked(y)[int(fault == "short y") :])
    for _ in range(200):
        if keys() <= before:
            break
        time.sleep(0.05)
    assert keys() <= before
    assert caught.tb is not None
    assert_array_equal(lazy.compute(), X)  # the user's own copy stays


@pytest.mark.parametrize("model", [LinearSVC(loss="hinge", C=0.1)], ids=str)
def test_a_worker_killed_during_the_fit(client, model, monkeypatch):
    X, y = problem()
    run, rounds, killed = cluster_blocks.Cluster.run, [], []

    def run_and_kill(self, sources, *rest):
        rounds.append(1)
        if len(rounds) == 15:
            (worker, *_), *_ = client.who_has(sources).values()
            killed.append(client.run(os.getpid, workers=[worker])[worker])
            os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))
        return run(self, sources, *rest)

    monkeypatch.setattr(cluster_blocks.Cluster, "run", run_and_kill)
    fitted = clone(model).fit(chunked(X), chunked(y))
    client.wait_for_workers(2)  # Dask hangs if it is closed while it replaces a worker
    assert len(rounds) > 15
    assert killed[0] not in client.run(os.getpid).values()
    with dask.config.set(scheduler="threads"):
        assert_array_equal(fitted.coef_, clone(model).fit(chunked(X), chunked(y)).coef_)
    assert_optimal(fitted, X, y)


def test_a_shard_that_moves_between_workers_keeps_its_arrays_aligned():
    buffers, values = [], np.arange(5.0)
    message = pickle.dumps(cluster_blocks.Shard([values], 40, [values + 1]), 5, buffer_callback=buffers.append)
    moved = pickle.loads(message, buffers=[memoryview(b"." + bytes(buffer.raw()))[1:] for buffer in buffers])
    assert_array_equal([*moved.values, *moved.states], [values, values + 1])
    assert moved.values[0].flags.aligned and moved.states[0].flags.aligned


@pytest.mark.parametrize("name", ["SGDClassifier", "Perceptron", "LogisticRegressionCV", "LinearSVCCV"])
def test_what_needs_all_rows_at_hand_is_refused(name):
    X, y = problem()
    with pytest.raises(ValueError, match=r"(SGD|perceptron|CV) .* Dask"):
        getattr(fastlin, name)().fit(chunked(X), chunked(y))


def test_no_penalty_and_the_hard_margin(anywhere):
    X, y = problem()
    found, expected = (LogisticRegression(C=np.inf).fit(rows, y).summary(rows, y) for rows in (chunked(X), X))
    assert_allclose([found.coef, found.std_err], [expected.coef, expected.std_err], atol=1e-5)
    X[:, 0] += 8 * y
    found, expected = (LinearSVC(C=np.inf).fit(rows, y) for rows in (chunked(X), X))
    assert found.objective_ == pytest.approx(expected.objective_, rel=1e-4)


def test_fitting_an_array_does_not_import_dask():
    script = (
        "import sys, fastlin; fastlin.LinearSVC().fit([[0], [1]], [0, 1]).predict([[2]]); print('dask' in sys.modules)"
    )
    root = os.path.dirname(os.path.dirname(fastlin.__file__))
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).strip() == "False"


@pytest.mark.usefixtures("anywhere")
def test_the_hinges_interior_point_method_runs_on_partitions(monkeypatch):
    X, y = problem()
    weights, best = 1 + np.arange(600) % 3, LinearSVC(loss="hinge", C=100, tol=1e-9)
    monkeypatch.setattr(choice, "is_narrow", lambda _: False)
    monkeypatch.setitem(choice.SOLVERS, "augmented_lagrangian", lambda *_: None)  # as if it had given up
    model = LinearSVC(loss="hinge", C=100).fit(chunked(X).map_blocks(sp.csr_array), chunked(y), chunked(weights))
    monkeypatch.undo()
    assert model.converged_ and model.solver_ == "augmented_lagrangian+interior_point"
    assert objective(model, X, y, weights) == pytest.approx(model.objective_)
    assert model.objective_ * (1 - model.duality_gap_) <= best.fit(X, y, weights).objective_ <= model.objective_


@pytest.mark.parametrize("collection", ["array", "dataframe"])
def test_a_program_that_never_imports_distributed_can_fit_and_predict(collection):
    script = f"""if True:
        import dask.{collection}, numpy as np, fastlin
        rows = np.random.default_rng(0).normal(size=(100, 3))
        X, y = dask.{collection}.from_array(rows, 50), rows[:, 0] > 0
        model = fastlin.LinearSVC(C=100).fit(X, y)
        print(model.score(X, y), (np.asarray(model.predict(X).compute()) == y).mean())"""
    root = os.path.dirname(os.path.dirname(fastlin.__file__))
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).split() == ["1.0", "1.0"]
