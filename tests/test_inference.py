"""Unpenalised logistic regression against statsmodels, and its verdicts on separation against a linear program."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from threadpoolctl import threadpool_limits

from fastlin import CollinearityWarning, LogisticRegression, SeparationError
from fastlin.solvers import unpenalised


@pytest.fixture(autouse=True, scope="module")
def serial_blas():
    """On a busy machine, statsmodels' small products spend their time waiting for BLAS's threads."""
    with threadpool_limits(1):
        yield


def noisy(n, d, seed=0, classes=2):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    return X, (X @ rng.standard_normal((d, classes)) / d**0.5 + rng.gumbel(size=(n, classes))).argmax(axis=1)


def fitted(X, y, *rest, **parameters):
    return LogisticRegression(C=np.inf, **parameters).fit(X, y, *rest)


def glm(X, y, cov_type="nonrobust", **options):
    return sm.GLM(y, X, sm.families.Binomial(), **options).fit(tol=1e-12, cov_type=cov_type)


def assert_same(table, reference):
    pairs = [(table.coef, reference.params), (table.std_err, reference.bse), (table.z, reference.tvalues)]
    for ours, theirs in [*pairs, (table.p_value, reference.pvalues)]:
        np.testing.assert_allclose(ours, np.transpose(theirs), rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(table.conf_int, reference.conf_int(1 - table.level), rtol=1e-5, atol=1e-9)


def separation_of(X, y, **parameters):
    with pytest.raises(SeparationError, match="finite C") as caught:
        fitted(X, y, **parameters)
    return caught.value


def is_separated(X, y):
    sides = np.eye(y.max() + 1)
    rows = np.array([np.kron(sides[k] - rival, np.append(x, 1)) for x, k in zip(X, y, strict=True) for rival in sides])
    return -linprog(-rows.sum(axis=0), -rows, np.zeros(len(rows)), bounds=(-1, 1)).fun > 1e-6


def test_a_two_by_two_table():
    X, y = np.repeat([[0.0], [1.0]], 30, axis=0), np.repeat([0, 1, 0, 1], [20, 10, 10, 20])
    table = fitted(X, y).summary(X, y)
    np.testing.assert_allclose([table.coef[1], table.std_err[1], table.odds_ratio[1]], [np.log(4), 0.3**0.5, 4])
    np.testing.assert_allclose(np.log(table.odds_ratio_conf_int), table.conf_int)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize(("n", "store"), [(300, np.asarray), (300, sp.csr_array), (20_000, np.asfortranarray)])
def test_agrees_with_statsmodels(n, store, robust, intercept):
    X, y = noisy(n, 5)
    offset = np.random.default_rng(1).standard_normal(n)
    model = fitted(store(X), y, None, offset, fit_intercept=intercept)
    reference = glm(sm.add_constant(X) if intercept else X, y, "HC0" if robust else "nonrobust", offset=offset)
    assert_same(model.summary(store(X), y, offset=offset, robust=robust, level=0.9), reference)
    assert model.converged_ and model.objective_ == pytest.approx(-reference.llf, rel=1e-11)


@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_many_classes_agree_with_statsmodels(store, robust):
    X, y = noisy(1000, 3, classes=4)
    reference = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, cov_type="HC0" if robust else "nonrobust")
    model = fitted(store(X), y)
    table = model.summary(store(X), y, robust=robust)
    assert_same(table, reference)
    np.testing.assert_allclose(model.predict_proba(X), reference.predict(), rtol=1e-7)
    np.testing.assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-12)
    assert table.to_frame().loc[(3, "x1"), "z"] == table.z[2, 2] and "Class 3 against 0" in str(table)


@pytest.mark.parametrize("robust", [True, False])
def test_weights_count_repeats(robust):
    X, y = noisy(200, 3)
    weights = np.arange(200) % 4
    reference = glm(sm.add_constant(X).repeat(weights, 0), y.repeat(weights), "HC0" if robust else "nonrobust")
    assert_same(fitted(X, y, weights).summary(X, y, weights, robust=robust), reference)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_unit_of_the_weights_leaves_the_coefficients(scale):
    X, y = noisy(200, 3)
    np.testing.assert_allclose(fitted(X, y, np.full(200, scale)).coef_, fitted(X, y).coef_, rtol=1e-7)


def test_class_weights_need_robust_errors():
    X, y = noisy(300, 2)
    model = fitted(X, y, class_weight={0: 1, 1: 3})
    assert_same(model.summary(X, y, robust=True), glm(sm.add_constant(X), y, "HC0", var_weights=1.0 + 2 * y))
    with pytest.raises(ValueError, match="robust=True"):
        model.summary(X, y)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_units_and_origins_leave_the_tests(store):
    X, y = noisy(3000, 4)
    X = np.column_stack([X, np.eye(40)[np.arange(3000) % 40, 1:]])  # so that sparse rows are short
    moved = X.copy()
    moved[:, :4] = X[:, :4] * [1e4, 1, 1e-8, 1e3] + [0, 1e4, 0, 1.7e9]
    table = fitted(store(moved), y).summary(store(moved), y)
    np.testing.assert_allclose(table.z[1:], glm(sm.add_constant(X), y).tvalues[1:], atol=1e-6)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_collinear_columns_are_named_and_left_out(store):
    X, y = noisy(2000, 2)
    levels = np.eye(40)[np.arange(2000) % 40]
    full = np.column_stack([X, X @ [0.1, 3], np.full(2000, 0.1), np.zeros(2000), levels])
    with pytest.warns(CollinearityWarning, match="columns 2, 3, 4, 44:"):
        model = fitted(store(full), y)
    table, reference = model.summary(store(full), y), glm(sm.add_constant(np.hstack([X, levels[:, :-1]])), y)
    assert model.collinear_columns_.tolist() == [2, 3, 4, 44] and not model.coef_[0, [2, 3, 4, 44]].any()
    np.testing.assert_allclose(table.std_err[~np.isnan(table.std_err)], reference.bse, rtol=1e-6)
    assert str(table).count("collinear") == 4


def test_hundreds_of_columns():
    X, y = noisy(2000, 270)
    assert_same(fitted(X, y).summary(X, y), sm.Logit(y, sm.add_constant(X)).fit(disp=0))


def test_nearly_collinear_columns_stay():
    X, y = noisy(1000, 2)
    close = np.column_stack([X[:, 0], X[:, 0] + 1e-5 * X[:, 1]])
    assert fitted(close, y).objective_ == pytest.approx(fitted(X, y).objective_, rel=1e-9)


def test_nothing_to_estimate():
    with pytest.warns(CollinearityWarning):
        assert fitted(np.zeros((4, 1)), [0, 1, 1, 1], fit_intercept=False).objective_ == pytest.approx(4 * np.log(2))


@pytest.mark.parametrize(
    ("x", "y", "kind"), [([-2, -1, 1, 2], [0, 0, 1, 1], "(complete"), ([0, 0, 1, 1], [0, 1, 1, 1], "(quasi-complete")]
)
def test_separation_names_the_column(x, y, kind):
    error = separation_of(np.array(x, float)[:, None], y)
    assert "column 0:" in str(error) and kind in str(error)
    copy = pickle.loads(pickle.dumps(separation_of(pd.DataFrame({"dose": x}), y)))
    assert "column 'dose'" in str(copy) and copy.columns == ["dose"]


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
def test_only_the_guilty_columns_are_named(store, classes):
    X, y = noisy(30_000, 6, classes=classes)
    X[:, 0] += 1e4
    X[:, [1, 4]] = 0
    X[np.flatnonzero(y == 1)[-1], 1], X[np.flatnonzero(y == 0)[:9], 4] = 1e-3, 1e5
    assert separation_of(store(X), y).columns == [1, 4]


def test_columns_that_separate_only_together():
    X, y = noisy(3000, 8)
    assert separation_of(X, X[:, 2] + X[:, 5] > 0.3).columns == [2, 5]
    X[:, 5] = X[:, 2] + (np.arange(3000) < 10) * y
    assert separation_of(X, y).columns == [2, 5]


@pytest.mark.parametrize("classes", [2, 3])
def test_verdicts_equal_a_linear_program(classes):
    verdicts = []
    for seed in range(60):
        X, y = noisy(8 + 2 * classes, 3, seed, classes)
        X, y = X.round() if seed % 2 else X, np.append(np.arange(classes), y[classes:])
        try:
            with warnings.catch_warnings(action="ignore", category=CollinearityWarning):
                verdicts.append(not fitted(X * [1e-4, 1, 1e5] + [0, 1e3, 0], y).converged_)
        except SeparationError:
            verdicts.append(True)
        assert verdicts[-1] == is_separated(X, y), seed
    assert 5 < sum(verdicts) < 55


@pytest.mark.parametrize("overlap", [1e-2, 1e-6, 1e-10])
def test_nearly_separated_data_are_fitted(overlap):
    x, y = np.array([-2, -1, overlap, -overlap, 1, 2]), np.array([0, 0, 0, 1, 1, 1])
    slope = fitted(x[:, None], y).coef_[0, 0]
    pulls = np.array([2, 1, -overlap]) * expit(-slope * np.array([2, 1, -overlap]))
    assert pulls[:2].sum() == pytest.approx(-pulls[2], rel=1e-6, abs=0)


@pytest.mark.parametrize("far", [1e3, 1e9, 1e14])
def test_a_far_row_is_no_separation(far):
    X, y = noisy(200, 1, seed=2)
    plain = fitted(X, y).coef_[0, 0]
    assert fitted(np.vstack([X, [[far]]]), np.append(y, plain > 0)).coef_[0, 0] == pytest.approx(plain, rel=1e-6)


def test_a_row_that_is_far_in_two_columns_is_no_collinearity():
    X, y = noisy(200, 2)
    plain = fitted(X, y).coef_[0]
    np.testing.assert_allclose(fitted(np.vstack([X, [1e9, 1e9]]), np.append(y, plain.sum() > 0)).coef_[0], plain, 1e-6)


@pytest.mark.parametrize("row", [1, 49_999])
def test_one_nan_among_many_rows(row):
    X, y = noisy(50_000, 2)
    X[row, 1] = np.nan
    with pytest.raises(ValueError, match=f"NaN at row {row}, column 1"):
        fitted(X, y)


def test_ordinary_data_pay_for_no_search(monkeypatch):
    monkeypatch.delattr(unpenalised, "refuse_separation")
    X, y = noisy(80_000, 4)
    rare = np.zeros((80_000, 10))  # each separates in most samples of the rows
    for column in range(10):
        rare[np.flatnonzero(y == 0)[column], column] = rare[np.flatnonzero(y)[5 * column :][:5], column] = 1
    X = np.hstack([X, rare])
    assert_same(fitted(X, y, n_jobs=2).summary(X, y), glm(sm.add_constant(X), y))


def test_a_warm_start_and_a_spent_budget():
    X, y = noisy(500, 3)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = fitted(X, y, max_iter=1, warm_start=True)
    with pytest.raises(ValueError, match="converged"):
        model.summary(X, y)
    assert_same(model.set_params(max_iter=50).fit(X, y).summary(X, y), glm(sm.add_constant(X), y))
    assert model.fit(X, y).n_iter_ == 1


def test_the_table_has_the_names_of_the_frame():
    X, y = noisy(100, 2)
    frame = pd.DataFrame(X, columns=["age", "dose"])
    table = fitted(frame, y).summary(frame, y)
    assert table.names == ["intercept", "age", "dose"] == table.to_frame().index.tolist()
    assert str(table).splitlines()[-1].split()[:3] == ["dose", f"{table.coef[2]:.4g}", f"{table.std_err[2]:.4g}"]


def test_refusals():
    X, y = noisy(100, 2)
    model = fitted(X, y)
    for other in [(X[1:], y[1:]), (X, 1 - y), (X[:, ::-1], y), (X, y, np.full(100, 2)), (X, y, None, 0.1)]:
        with pytest.raises(ValueError, match="of the fit"):
            model.summary(*other)
    with pytest.raises(ValueError, match=r"C=np\.inf"):
        model.set_params(C=1.0).fit(X, y).set_params(C=np.inf).summary(X, y)
    with pytest.raises(NotFittedError):
        LogisticRegression(C=np.inf).summary(X, y)
    with pytest.raises(ValueError, match="at most 2000 coefficients"):
        fitted(sp.eye_array(100, 10**6, format="csr"), y)
    X[99, 1] = np.inf
    with pytest.raises(ValueError, match="infinity at row 99, column 1"):
        fitted(X, y)
