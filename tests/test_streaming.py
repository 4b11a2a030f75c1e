"""Fits and predictions from svmlight files and memory maps equal those from memory."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file

from fastlin import LinearSVC, LogisticRegression, SGDClassifier, SvmlightFile
from fastlin.data.svmlight import text

MODELS = [LogisticRegression(), LinearSVC(), LinearSVC(loss="hinge"), SGDClassifier()]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "PIECE_BYTES", 256)


def problem(n_columns=8):
    rng = np.random.default_rng(0)
    X = rng.integers(-8, 9, (400, n_columns)) / 4 * (rng.random((400, n_columns)) < 5 / n_columns)
    X[0, [0, -1]] = 1
    return X, (X @ rng.standard_normal(n_columns) + rng.logistic(size=400) > 0).astype(float)


def as_file(X, y, zero_based=False, **options):
    dump_svmlight_file(X, y, stream := io.BytesIO(), zero_based=zero_based)
    return SvmlightFile(io.BytesIO(stream.getvalue()), **options)


def assert_same_model(found, expected):
    assert found.coef_.shape == expected.coef_.shape
    if isinstance(found, SGDClassifier):
        assert_allclose(found.coef_, expected.coef_, atol=1e-9)
    else:
        assert found.objective_ == pytest.approx(expected.objective_, rel=found.tol)


@pytest.mark.parametrize("n_columns", [8, 3000])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_files_and_memory_maps(model, n_columns, tmp_path):
    X, y = problem(n_columns)
    np.save(tmp_path / "X.npy", X)
    expected = clone(model).fit(X, y)
    assert_same_model(clone(model).fit(as_file(X, y)), expected)
    assert_same_model(clone(model).fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y), expected)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_last_line_brings_index_0_the_highest_index_and_the_second_class(model):
    X, y = problem()[0], np.arange(400) // 399
    X[:, [0, -1]] = y[:, None]
    streamed = clone(model).fit(as_file(X, y, zero_based=True))
    assert streamed.zero_based_
    assert_same_model(streamed, clone(model).fit(X, y))


def test_predictions_use_the_recorded_base_and_skip_new_columns():
    X, y = problem()
    model = LogisticRegression().fit(as_file(X, y, zero_based=True))
    X[:, 0] = 0
    assert_allclose(model.predict_proba(as_file(np.hstack([X, X]), y, True)), model.predict_proba(X))
    X[:, 5:] = 0
    assert_array_equal(model.predict(as_file(X[:, :5], y, True)), model.predict(X))
    assert model.score(as_file(X, y, True)) == model.score(X, y)
    with pytest.raises(ValueError, match="NaN at row 900, column 2"):
        model.predict(SvmlightFile(io.BytesIO(b"1 1:1 2:1\n" * 900 + b"1 2:nan\n")))
    with pytest.raises(ValueError, match="ambiguous"):
        LogisticRegression().fit(X, y).predict(as_file(X, y, True))


def test_partial_fit_keeps_the_first_file_s_columns():
    X, y = problem()
    X[200:, [0, -1]] = 0
    model = SGDClassifier(shuffle=False).partial_fit(as_file(X[:200], y[:200], True), classes=[0, 1])
    model.partial_fit(as_file(X[200:], y[200:], True))
    assert_same_model(model, SGDClassifier(shuffle=False).partial_fit(X, y, classes=[0, 1]))
