"""Every way of storing X and y gives the same model, and bad input names its cause."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from certified_oracles import LOSSES, estimator, make
from scipy.special import expit, softmax

from fastlin import LinearSVC, LinearSVCCV, LogisticRegression, LogisticRegressionCV


def counts(classes=2, n_rows=300, n_columns=21):
    """Small whole numbers, which every type holds exactly; some rows are empty."""
    X, y = make(n_rows, n_columns, classes)
    X = np.clip(X.round(), 0, 5)
    X[::17] = 0
    return X, y


def raw_csr(X, values=np.float64, indices=np.int32):
    X = sp.csr_matrix(X, dtype=values)
    X.indices, X.indptr = X.indices.astype(indices), X.indptr.astype(indices)
    return X


def unsorted(X):
    X = sp.csr_matrix(X[:, ::-1])
    return sp.csr_matrix((X.data, X.shape[1] - 1 - X.indices, X.indptr), X.shape)


def repeated(X):
    X = sp.csr_matrix(X)
    return sp.csr_matrix((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


STORAGES = {
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "fortran32": lambda X: np.asfortranarray(X, np.float32),
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": unaligned,
    "uint8": lambda X: X.astype(np.uint8),
    "int64": lambda X: X.astype(np.int64),
    "list": lambda X: X.tolist(),
    "pandas": lambda X: pd.DataFrame(X).astype({0: int, 1: "Int64"}),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "csr32": lambda X: raw_csr(X, np.float32),
    "csr-long": lambda X: raw_csr(X, indices=np.int64),
    "csr32-long": lambda X: raw_csr(X, np.float32, np.int64),
    "csr-int8": lambda X: raw_csr(X, np.int8),
    "unsorted": unsorted,
    "repeated": repeated,
    "csc": sp.csc_array,
    "coo": sp.coo_matrix,
    "bsr": sp.bsr_matrix,
    "lil": sp.lil_array,
}
MODELS = [
    *((loss, 2, {"solver": solver}) for loss in LOSSES for solver in ("newton", "dual_cd")),
    ("logistic", 3, {"solver": "newton"}),
    ("logistic", 3, {"solver": "dual_cd"}),
    ("logistic", 2, {"l1_ratio": 1.0}),
]


@pytest.mark.parametrize("storage", STORAGES)
def test_storage_does_not_change_the_model(storage):
    for loss, classes, options in MODELS:
        X, y = counts(classes)
        stored = STORAGES[storage](X)
        for part in (stored.data, stored.indices, stored.indptr) if getattr(stored, "format", "") == "csr" else ():
            part.flags.writeable = False
        before = pickle.dumps(stored)
        clean, model = (estimator(loss, C=0.02, tol=1e-9, **options).fit(rows, y) for rows in (X, stored))
        assert model.objective_ == pytest.approx(clean.objective_, rel=2e-9)
        expected = np.squeeze(X @ model.coef_.T + model.intercept_)
        np.testing.assert_allclose(model.decision_function(stored), expected, atol=1e-12)
        assert storage in ("pandas", "polars") or pickle.dumps(stored) == before


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("storage", ["float32", "fortran", "fortran32", "strided", "csr32-long"])
def test_storage_does_not_change_a_sampled_threaded_fit(storage, loss):
    X, y = counts(2, 50_001, 13)
    model = estimator(loss, n_jobs=2).fit(STORAGES[storage](X), y)
    assert model.objective_ == pytest.approx(estimator(loss).fit(X, y).objective_, rel=model.tol)


@pytest.mark.parametrize("solver", ["newton", "dual_cd"])
def test_values_that_are_all_one_need_not_be_read(solver):
    X, y = counts()
    sparse, model = (LogisticRegression(solver=solver, tol=1e-9).fit(rows, y) for rows in (sp.csr_array(X > 1), X > 1))
    assert sparse.objective_ == pytest.approx(model.objective_, rel=2e-9)


def extra_memory(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("order", ["C", "F"])
def test_dense_rows_are_not_copied(order, loss):
    X, y = make(120_000, 100)
    X = np.asarray(X, np.float32, order)
    assert extra_memory(lambda: estimator(loss, n_jobs=2).fit(X, y)) < X.nbytes


def test_bytes_are_never_widened_to_float64():
    X, y = counts(2, 60_000, 100)
    X = X.astype(np.uint8)
    assert extra_memory(lambda: LogisticRegression().fit(X, y)) < 6 * X.size


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC(), LogisticRegressionCV(Cs=[1.0], cv=2)])
def test_memory_follows_the_columns_in_use(model):
    rng, width = np.random.default_rng(0), 10**7
    X = sp.csr_matrix((rng.random(3900), rng.integers(0, width, 3900), np.arange(301) * 13), (300, width))
    y = np.arange(300) % 20
    assert extra_memory(lambda: model.fit(X, y)) < 8 * width  # a twentieth of the dense weights
    assert model.coef_.shape == (20, width) and (model.predict(X) == y).all()


@pytest.mark.parametrize(
    "classes",
    [[-1, 1], [False, True], [1.0, 2.0], ["no", "yes"], [7, 10**12], [-5, 0, 3], np.array(["a", "b", "c"], object)],
)
def test_any_labels_come_back(classes):
    X, y = make(100, 3, len(classes))
    labels, plain = np.asarray(classes)[y], LogisticRegression().fit(X, y)
    for given in (labels, labels.tolist(), pd.Series(labels), pd.Series(labels, dtype="category")):
        model = LogisticRegression().fit(X, given)
        assert model.classes_.tolist() == list(classes)
        assert model.predict(X).tolist() == np.asarray(classes)[plain.predict(X)].tolist()


@pytest.mark.parametrize("n_rows", [1, 9, 70_000])
@pytest.mark.parametrize("classes", [2, 5])
def test_predictions_follow_their_definitions(classes, n_rows):
    model = LogisticRegression(n_jobs=2).fit(*make(200, 7, classes))
    X = 30 * make(max(n_rows, 2), 7, seed=1)[0][:n_rows]
    scores = X @ model.coef_.T + model.intercept_
    expected = softmax(scores, axis=1) if classes > 2 else expit(scores * [-1, 1])
    for stored in (X, np.asfortranarray(X), sp.csr_matrix(X)):
        np.testing.assert_allclose(model.predict_proba(stored), expected, rtol=1e-10, atol=1e-300)
        np.testing.assert_allclose(np.exp(model.predict_log_proba(stored)), expected, rtol=1e-10, atol=1e-300)
        np.testing.assert_array_equal(model.predict(stored), expected.argmax(axis=1))
    assert np.isfinite(model.predict_log_proba(1e4 * X)).all()


def test_a_score_of_zero_is_positive():
    assert LinearSVC(fit_intercept=False).fit([[-1.0], [1.0]], ["a", "b"]).predict([[0.0]]) == ["b"]


@pytest.mark.parametrize(("bad", "kind"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
@pytest.mark.parametrize("store", [np.array, np.asfortranarray, sp.csr_matrix])
def test_a_value_that_is_not_finite_is_located(store, bad, kind):
    message = f"{kind} at row 39998, column 4"
    for loss, classes, options in [*MODELS, ("hinge", 3, {})]:
        X, y = make(40_000, 9, classes)
        fitted = estimator(loss, C=1e-3, **options).fit(X[:100], y[:100])
        X[39_998, 4] = bad
        for call, arguments in [(fitted.predict, ()), (fitted.fit, (y,)), (fitted.fit, (y, np.arange(40_000) % 2))]:
            with pytest.raises(ValueError, match=message):
                call(store(X), *arguments)
    for model in (LogisticRegressionCV(), LinearSVCCV(Cs=[1.0])):
        with pytest.raises(ValueError, match=message):
            model.fit(store(X), y)


@pytest.mark.parametrize("n_rows", [50, 30_000])
@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize(
    ("part", "place", "value"),
    [
        ("indices", 7, 10**6),
        ("indices", -1, -1),
        ("indptr", 3, 10**9),
        ("indptr", 3, -4),
        ("indptr", -1, 10**9),
        ("indptr", 0, -9),
        ("indptr", -2, 0),
    ],
)
def test_corrupt_sparse_matrices_are_refused(part, place, value, form, n_rows):
    X, y = make(n_rows, 12)
    model = LinearSVC(n_jobs=2).fit(X, y)
    X = sp.csr_matrix(X).asformat(form)
    getattr(X, part)[place] = value
    for call in (lambda: model.fit(X, y), lambda: model.predict(X)):
        with pytest.raises(ValueError, match="corrupt"):
            call()


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC, LogisticRegressionCV])
@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([1, 1, 1, 1], None, "only one class"),
        ([0, 0, 1, 1], [1, 1, 0, 0], "class 1 has a weight of zero"),
        ([0.5, 1.5, 0.1, 2.0], None, "continuous"),
        ([0, 1, np.nan, 1], None, "NaN"),
        (["a", None, "b", "a"], None, "missing"),
        ([0, 1, 0], None, "4 rows and y has 3"),
        ([0, 1, 0, 1], [1, 1, 1], "sample_weight has shape"),
        ([0, 1, 0, 1], [1, -1, 1, 1], "negative at row 1"),
        ([0, 1, 0, 1], [1, 1, np.nan, 1], "NaN or infinity at row 2"),
    ],
)
def test_bad_targets_name_their_cause(y, weights, message, kind):
    with pytest.raises(ValueError, match=message):
        kind().fit(np.eye(4), y, weights)


@pytest.mark.parametrize(
    "options",
    [
        {"C": 0},
        {"C": np.nan},
        {"C": "1"},
        {"tol": -1},
        {"max_iter": 0},
        {"l1_ratio": 2},
        {"loss": "log"},
        {"solver": "lbfgs"},
        {"n_jobs": 0},
        {"fit_intercept": "no"},
        {"class_weight": "auto"},
        {"class_weight": {5: 1}},
        {"class_weight": {0: -1}},
        {"l1_ratio": 1, "loss": "hinge"},
        {"l1_ratio": 1, "solver": "dual_cd"},
    ],
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        LinearSVC(**options).fit(np.eye(2), [0, 1])


@pytest.mark.parametrize(("loss", "classes", "options"), MODELS)
def test_values_that_overflow_are_refused(loss, classes, options):
    X, y = make(50, 3, classes)
    with pytest.raises(ValueError, match="overflows"):
        estimator(loss, **options).fit(X * 1e200, y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_moved_or_renamed_columns_are_named(frame):
    X, y = make(50, 3)
    columns = dict(zip(["age", "pay", "debt"], X.T, strict=True))
    model = LogisticRegression().fit(frame(columns), y)
    with pytest.raises(ValueError, match="debt is where pay was"):
        model.predict(frame(columns)[["age", "debt", "pay"]])
    with pytest.raises(ValueError, match=r"(?s)loan.*debt"):
        model.predict(frame(dict(zip(["age", "pay", "loan"], X.T, strict=True))))


def test_a_failed_fit_keeps_the_last_model():
    X, y = make(50, 3)
    model = LogisticRegression().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((4, 5), np.nan), ["a", "b", "c", "a"])
    np.testing.assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_s_bad_columns_are_named(frame):
    good, y = {"age": [30.0, 40.0, 50.0], "town": [1.0, 2.0, 1.0]}, [0, 1, 1]
    model = LogisticRegression().fit(frame(good), y)
    for town, message in ((["a", "b", "a"], r"columns \['town'\]"), ([1.0, None, 2.0], "row 1, column 1 .* 'town'")):
        with pytest.raises(ValueError, match=message):
            model.predict(frame({**good, "town": town}))
        with pytest.raises(ValueError, match=message):
            LogisticRegression().fit(frame({**good, "town": town}), y)
    with pytest.raises(ValueError, match=r"columns \['when'\]"):
        model.fit(pd.DataFrame({**good, "when": pd.Timestamp("2020-01-01")}), y)


@pytest.mark.parametrize("classes", [2, 5])
def test_predicting_one_sparse_row_touches_no_more_of_a_wider_model(classes):
    X = sp.csr_matrix((np.ones(50), np.arange(50) * 20_000, np.arange(51)), (50, 10**6))
    model, row = LogisticRegression().fit(X, np.arange(50) % classes), X[7]
    expected = model.decision_function(row)
    model.coef_[:, 1] = np.nan  # which any pass over the weights would meet
    assert extra_memory(lambda: model.predict_proba(row)) < 20_000
    np.testing.assert_array_equal(model.decision_function(row), expected)


def test_weights_at_an_odd_address_predict_the_same():
    X, y = make(50, 20)
    model = LogisticRegression().fit(X, y)
    expected = model.decision_function(X)
    model.coef_ = np.frombuffer(b"." + model.coef_.tobytes(), offset=1).reshape(1, -1)
    np.testing.assert_array_equal(model.decision_function(X), expected)
