"""What SGD, gradient descent, the perceptron and least squares must all do, whatever the input."""

import _thread
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse as sp
from classical_oracles import noisy, weights_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from fastlin import GDClassifier, LeastSquaresClassifier, Perceptron, SGDClassifier
from fastlin.data import sources
from fastlin.estimators import base

BATCH = [GDClassifier(eta0=0.1, max_iter=10, tol=None), LeastSquaresClassifier()]
ROW_WISE = [
    SGDClassifier("log_loss", max_iter=3, tol=None),
    SGDClassifier(learning_rate="constant", max_steps=50),
    Perceptron(max_updates=20),
    Perceptron(pocket=True, max_updates=20),
]


@pytest.fixture(params=BATCH + ROW_WISE, ids=repr)
def model(request):
    return clone(request.param)


def fitted(model, *args):
    return weights_of(clone(model).fit(*args))


@pytest.mark.parametrize(
    "estimator",
    [SGDClassifier(), GDClassifier(max_iter=100, tol=None), Perceptron(max_updates=5000), BATCH[1]],
    ids=repr,
)
def test_scikit_learn_checks(estimator):
    excused = {f"check_sample_weight_equivalence_on_{kind}_data": "stochastic" for kind in ("dense", "sparse")}
    stochastic = "random_state" in estimator.get_params()
    results = check_estimator(estimator, expected_failed_checks=excused if stochastic else None, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_every_storage_gives_one_model(model, tmp_path):
    X, y = noisy(density=0.3)
    X = X.astype(np.float32).astype(float)
    expected = fitted(model, X, y)
    long = sp.csr_array(X)
    long.indices, long.indptr = long.indices.astype(np.int64), long.indptr.astype(np.int64)
    long.data.flags.writeable = False
    halves = sp.csr_array((np.repeat(long.data / 2, 2), np.repeat(long.indices, 2), 2 * long.indptr), X.shape)
    for stored in (np.asfortranarray(X), X.astype(np.float32), long, halves, sp.csc_array(X.astype(np.float32))):
        assert_allclose(fitted(model, stored, y), expected, atol=1e-10)
    np.save(tmp_path / "rows.npy", X)
    assert_allclose(fitted(model, np.load(tmp_path / "rows.npy", mmap_mode="r"), y), expected, atol=1e-10)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_more_classes_are_one_against_the_rest(model, n_jobs):
    X, y = noisy(8000, 20, classes=3)
    together = fitted(model.set_params(n_jobs=n_jobs), X, y)
    assert_allclose(together, [fitted(model, X, y == label) for label in range(3)], atol=1e-10)


def test_history_is_a_table(model):
    history = model.fit(*noisy(classes=3)).history_
    assert {name: len(values) for name, values in history.items()} == dict.fromkeys(
        ["iteration", "seconds", "objective"], len(history["iteration"])
    )
    assert history["iteration"][-1] == model.n_iter_


def test_class_weights_are_row_weights_and_zero_drops_a_row(model):
    X, y = noisy()
    u = np.random.default_rng(1).integers(3, size=len(y))
    expected = fitted(model, X[u > 0], y[u > 0], (u * (1 + y))[u > 0])
    assert_allclose(fitted(model.set_params(class_weight={1: 2}), X, y, u), expected, atol=1e-10)
    with pytest.raises(ValueError, match="class 1 has a weight of zero"):
        model.set_params(class_weight={1: 0}).fit(X, y)


@pytest.mark.parametrize("model", BATCH, ids=repr)
def test_whole_weights_are_repeated_rows(model):
    X, y = noisy(shift=1)
    u, model = np.random.default_rng(1).integers(4, size=len(y)), clone(model).set_params(class_weight="balanced")
    assert_allclose(fitted(model, X, y, u), fitted(model, X.repeat(u, axis=0), y.repeat(u)), atol=1e-10)


def test_without_an_intercept(model):
    model.set_params(fit_intercept=False).fit(*noisy(shift=2))
    assert model.intercept_ == 0 and model.coef_.any()


@pytest.mark.parametrize(("bad", "kind"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("width", [None, 6, 10**5])
def test_values_that_are_not_finite_are_named(model, bad, kind, width):
    X, y = noisy()
    X[198, 4] = bad
    if width:
        X = sp.hstack([sp.csr_array((200, width)), sp.csr_array(X)], format="csr")
    with pytest.raises(ValueError, match=f"{kind} at row 198, column {4 + (width or 0)}"):
        model.fit(X, y)


def test_memory_follows_the_columns_in_use(model):
    X, y = noisy(classes=4)
    places = np.linspace(0, 10**7 - 1, 6).astype(int)
    narrow = sp.csr_array(X)
    wide = sp.csr_array((narrow.data, places[narrow.indices], narrow.indptr), (200, 10**7))
    expected = fitted(model, X, y)
    tracemalloc.start()
    model.fit(wide, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
    assert_allclose(np.column_stack([model.coef_[:, places], model.intercept_]), expected, atol=1e-10)


def test_fits_in_threads_equal_the_serial_fit(model):
    X, y = noisy(8000, 40)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: fitted(model, X, y), range(4)))
    assert_array_equal(results, [fitted(model, X, y)] * 4)


@pytest.mark.parametrize(
    "endless",
    [SGDClassifier(max_iter=10**9, tol=None), GDClassifier(max_iter=10**9, tol=None), Perceptron(max_updates=10**15)],
    ids=repr,
)
def test_ctrl_c_leaves_no_thread_and_no_model(endless):
    X, y = noisy(8000, 20, classes=3)
    timer = threading.Timer(0.1, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        endless.set_params(n_jobs=2).fit(X, y)
    timer.join()
    assert not [thread for thread in threading.enumerate() if thread.name == "fastlin"]
    assert not hasattr(endless, "classes_")


def test_only_batch_methods_work_from_blocks_alone(monkeypatch):
    @contextmanager
    def blocks_alone(*args, **options):
        with sources.open_training(*args, **options) as training:
            yield training._replace(data=training.data._replace(whole=None))

    X, y = noisy(classes=3)
    expected = [fitted(model, X, y) for model in BATCH]
    monkeypatch.setattr(base, "open_training", blocks_alone)
    assert_array_equal([fitted(model, X, y) for model in BATCH], expected)
    for model in ROW_WISE:
        with pytest.raises(ValueError, match="one row at a time"):
            fitted(model, X, y)


@pytest.mark.parametrize("model", [BATCH[0], ROW_WISE[0]], ids=repr)
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_normalised_sigmoids(model, classes):
    X, y = noisy(classes=classes)
    model = clone(model).fit(X, y)
    scores = model.decision_function(X)
    expected = expit(np.column_stack([-scores, scores]) if classes == 2 else scores)
    expected /= expected.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(X), expected)
    assert_allclose(model.predict_log_proba(X), np.log(expected))
    assert_allclose(model.predict_proba(X * 1e6).sum(axis=1), 1)
