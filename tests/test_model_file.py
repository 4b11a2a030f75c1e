"""save and load: everything comes back, old files stay readable, and bad files are named."""

import datetime
import decimal
import io
import json
import os
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import fastlin
from fastlin import LinearSVC, LogisticRegression, SGDClassifier, load, save

VERSION_1 = Path(__file__).parent / "models_v1"
ESTIMATORS = [name for name in fastlin.__all__ if hasattr(getattr(fastlin, name), "fit")]
RNG = np.random.default_rng(0)
Y = np.arange(60) % 3
X = RNG.standard_normal((60, 4)) + 2 * np.eye(4)[Y]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastlin"


def reloaded(model, path):
    save(model, path)
    return load(path)


def fitted(name, rows, labels):
    options = {"GDClassifier": {"tol": None, "max_iter": 5}, "Perceptron": {"max_updates": 30}}.get(name, {})
    return getattr(fastlin, name)(**options).fit(rows, labels)


@pytest.mark.parametrize("labels", [Y, Y == 0], ids=["three", "two"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_comes_back_bit_for_bit(name, labels, path):
    frame = pd.DataFrame(X, columns=["a", "größe", "=1+1", "d\n"])
    model = fitted(name, frame, labels)
    copy = reloaded(model, path)
    assert type(copy) is type(model)
    np.testing.assert_equal(vars(copy), vars(model))
    assert copy.decision_function(frame).tobytes() == model.decision_function(frame).tobytes()


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["a", "β", "1"]),
        np.array([b"a", b"b", b"c"]),
        np.array([1, 2, 2**64 - 1], np.uint64),
        np.array([-1, 0, 1], np.float32),
        np.array(["2020", "2021", "2022"], "datetime64[D]"),
        np.array(["01", "1", "nan"], object),
        np.array([1, 2, 10**30], object),
        np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)]),
        np.array([decimal.Decimal(number) for number in (1, 2, 3)]),
    ],
    ids=str,
)
def test_labels_keep_their_type(classes, path):
    model = LogisticRegression().fit(X, classes[Y])
    found, expected = reloaded(model, path).predict(X), model.predict(X)
    assert (found.dtype, repr(found.tolist())) == (expected.dtype, repr(expected.tolist()))


def test_parameters(path):
    weights = {0: 2.0, np.int64(1): 1}
    model = LinearSVC(C=np.inf, class_weight=weights, random_state=np.random.RandomState(3)).fit([[1], [3]], [0, 1])
    copy = reloaded(model, path)
    assert (copy.C, copy.class_weight) == (np.inf, weights)
    assert copy.random_state.rand() == model.random_state.rand()


def test_a_splitter_is_only_described_and_a_new_fit_says_so(path):
    model = fastlin.LogisticRegressionCV(Cs=[0.1, 1.0], cv=KFold(2)).fit(X, Y)
    copy = reloaded(model, path)
    assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match=r"cv of .* NotSaved.*KFold\(n_splits=2"):
        copy.fit(X, Y)


@pytest.mark.parametrize("options", [{}, {"learning_rate": "invscaling", "average": True, "l1_ratio": 0.5}], ids=str)
def test_partial_fit_resumes(options, path):
    model = SGDClassifier(**options).partial_fit(X[:30], Y[:30], classes=[0, 1, 2])
    copy = reloaded(model, path)
    assert copy.partial_fit(X[30:], Y[30:]).coef_.tobytes() == model.partial_fit(X[30:], Y[30:]).coef_.tobytes()


def test_a_wide_model_costs_what_its_columns_in_use_cost(path):
    wide = sp.csr_array((np.ones(60), RNG.integers(10**6, size=60), np.arange(61)), (60, 10**6))
    model = LogisticRegression().fit(wide, np.arange(60) % 30)
    tracemalloc.start()
    copy = reloaded(model, path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.coef_.nbytes / 20
    assert path.stat().st_size < 100_000
    assert copy.coef_.flags.f_contiguous
    assert_array_equal(copy.decision_function(wide), model.decision_function(wide))


def test_every_cut_and_damaged_byte_is_refused_or_harmless(path):
    model = fitted("LeastSquaresClassifier", X, Y)
    save(model, path)
    whole = path.read_bytes()
    for place in range(1, len(whole), 7):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match=r"model\.fastlin is cut off"):
            load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            np.testing.assert_equal(vars(load(path)), vars(model))
        except ValueError as error:
            assert str(path) in str(error)


def test_foreign_and_newer_files(path):
    np.savez(arrays := io.BytesIO(), coef=X)
    for content in (b"", b"1 1:0.5\n", pickle.dumps(LinearSVC()), arrays.getvalue()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"model\.fastlin .* not a fastlin model file"):
            load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("fastlin.json", json.dumps({"version": 2}))
    with pytest.raises(ValueError, match=r"model\.fastlin has format version 2, newer"):
        load(path)


def test_a_failed_save_leaves_the_old_file_and_a_good_one_its_permissions(path, monkeypatch):
    model = LinearSVC().fit(X, Y)
    path.write_bytes(b"old")
    path.chmod(0o600)
    mode = path.stat().st_mode

    def full(_):
        raise OSError(28, "No space left on device")

    with pytest.raises(NotFittedError):
        save(LinearSVC(), path)
    with pytest.raises(TypeError, match="own estimators"):
        save(path, model)
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*model\.fastlin"):
        patch.setattr(os, "fsync", full)
        save(model, path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (b"old", [path.name])
    save(model, path)
    assert path.stat().st_mode == mode


@pytest.mark.parametrize("name", json.loads((VERSION_1 / "expected.json").read_text())["scores"])
def test_files_of_version_1_always_open(name):
    expected = json.loads((VERSION_1 / "expected.json").read_text())
    model, rows = load(VERSION_1 / f"{name}.fastlin"), pd.DataFrame(expected["rows"], columns=list("abcd"))
    assert (type(model).__name__, model.classes_.tolist()) == (name, ["ash", "elm", "oak"])
    assert_allclose(model.decision_function(rows), expected["scores"][name], rtol=1e-12)
    if name == "SGDClassifier":
        assert_allclose(model.partial_fit(rows, ["oak", "elm"]).coef_, expected["resumed"], rtol=1e-9)
