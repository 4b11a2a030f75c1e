"""Scales, orders and weights that make other solvers give a wrong answer."""

import numpy as np
import pytest
import scipy.sparse as sp
from certified_oracles import LOSSES, assert_certified, estimator, make, model_objective, optimum, word_counts
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics import roc_auc_score

from fastlin import LinearSVC, LogisticRegression, LogisticRegressionCV
from fastlin.solvers import columns, proximal

KINDS = [*((loss, 0.0) for loss in LOSSES), ("logistic", 1.0), ("logistic", 0.5), ("squared_hinge", 1.0)]


def awkward(X):
    """Columns in wild units, Unix times, and duplicate, constant and empty columns."""
    times = 1.7e9 + np.random.default_rng(0).uniform(0, 3e7, len(X))
    return np.column_stack([X[:, 0] * 1e4, X[:, 1] + 1e4, X[:, 2:], times, X[:, 2], np.full(len(X), 7.0), 0 * times])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("loss", "l1_ratio"), KINDS)
@pytest.mark.usefixtures("either_newton")
def test_awkward_columns_reach_the_optimum(loss, l1_ratio, classes):
    X, y = make(200, 6, classes)
    X = awkward(X)
    # The oracle needs tame units. In them the large columns' weights are penalised, so its objective is an upper bound.
    spread = X.std(axis=0)
    best = optimum(loss, (X - X.mean(axis=0)) / np.where(spread > 100, spread / 100, 1), y, 1.0, True, l1_ratio)
    for stored in (X, sp.csr_matrix(X)):
        model = estimator(loss, l1_ratio=l1_ratio).fit(stored, y)
        assert_certified(loss, model, X, y, best)
        if classes == 2 or not l1_ratio:  # elsewhere the oracle itself ends far above the optimum
            assert model.objective_ == pytest.approx(best, rel=2e-3)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("loss", "l1_ratio", "classes"), [*((*kind, 2) for kind in KINDS), ("logistic", 0.0, 3)])
def test_awkward_columns_converge_on_tall_and_on_wide_data(loss, l1_ratio, classes, fit_intercept):
    X, y = make(40_000, 6, classes)
    assert estimator(loss, l1_ratio=l1_ratio, fit_intercept=fit_intercept).fit(awkward(X), y).converged_
    words, labels = make(400, 3000, classes, density=0.005)
    wide = sp.hstack([words, awkward(X[:400])]).tocsr()
    assert estimator(loss, l1_ratio=l1_ratio, fit_intercept=fit_intercept).fit(wide, labels).converged_


@pytest.mark.parametrize("C", [1e-6, 1e-3, 1.0, 1e3, 1e6])
@pytest.mark.parametrize(("loss", "l1_ratio"), KINDS)
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.usefixtures("either_newton")
def test_raw_real_data_are_certified_with_the_defaults(load, loss, l1_ratio, C):
    model = estimator(loss, C=C, l1_ratio=l1_ratio).fit(*load(return_X_y=True))
    assert model.converged_ and model.duality_gap_ <= model.tol


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("C", [1e3, 1e6])
def test_separable_categories_are_certified_at_a_huge_c(C, loss):
    codes = np.random.default_rng(0).integers(0, 4, (3000, 10))
    X, y = np.eye(4)[codes].reshape(3000, -1), (codes[:, :3] == 0).sum(axis=1) >= 1
    assert LinearSVC(loss=loss, C=C).fit(X, y).converged_


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("C", "unit"), [(1e-7, 1.0), (1.0, 1e-4)])
@pytest.mark.usefixtures("either_newton")
def test_a_tiny_c_or_tiny_units_still_rank(C, unit, loss):
    X, y = make(270, 13)
    X = (X - X.mean(axis=0)) * unit
    model = estimator(loss, C=C).fit(X, y)
    # As C |x|^2 falls, a smooth loss's optimum turns towards the difference of the class means.
    direction = X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)
    assert roc_auc_score(y, model.decision_function(X)) > roc_auc_score(y, X @ direction) - 0.005 > 0.7
    if loss != "hinge":
        assert model.coef_[0] @ direction > 0.99 * np.linalg.norm(model.coef_) * np.linalg.norm(direction)


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(C=1e-7), LogisticRegression(C=1e-7, l1_ratio=1), LogisticRegressionCV(Cs=[1e-7], cv=3)],
)
def test_the_intercept_is_not_penalised(model):
    model.fit(np.random.default_rng(0).normal(size=(10, 3)), [1] * 7 + [0] * 3)
    assert np.abs(model.coef_).max() < 1e-5
    assert model.intercept_[0] == pytest.approx(np.log(7 / 3), abs=1e-4)


@pytest.mark.parametrize("n_rows", [2000, 50_000])
def test_the_hinge_proves_that_no_weights_are_best(n_rows):
    rng = np.random.default_rng(0)
    y = rng.random(n_rows) < 0.05
    model = LinearSVC(loss="hinge").fit(rng.normal(size=(n_rows, 10)), y)
    assert model.objective_ == pytest.approx(2 * y.sum()) and model.intercept_[0] == pytest.approx(-1)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(50_000, 10, 2, 1.0), (3000, 4000, 2, 0.005)])
def test_the_order_of_rows_does_not_matter(shape, loss):
    X, y = make(*shape)
    model = estimator(loss).fit(X, y)
    for order in (np.arange(len(y))[::-1], np.argsort(y)):
        assert estimator(loss).fit(X[order], y[order]).objective_ == pytest.approx(model.objective_, rel=model.tol)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_rare_class_and_a_rare_column_survive_sampling(loss):
    X, _ = make(80_000, 8)
    y = np.zeros(len(X), int)
    y[[5, 40_001, 79_999]] = 1
    X = np.column_stack([X, y])
    model = estimator(loss, C=100.0).fit(X, y)
    assert model.converged_ and (model.predict(X) == y).all()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.usefixtures("either_newton")
def test_balanced_integer_weights_equal_repeated_rows(loss, classes):
    X, y = make(90, 5, classes)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = estimator(loss, class_weight="balanced", tol=1e-11).fit(X, y, counts)
    repeated = estimator(loss, class_weight="balanced", tol=1e-11).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=1e-10)
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-4)


def test_class_weights_multiply_sample_weights():
    X, y = make(100, 4)
    weights = np.random.default_rng(0).random(100)
    model = LogisticRegression(class_weight={"b": 3.0}).fit(X, np.array(["a", "b"])[y], weights)
    weights = weights * np.where(y, 3, 1)
    assert_certified("logistic", model, X, y, optimum("logistic", X, y, 1.0, weights=weights), weights)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("shape", [(30_000, 5, 2, 1.0), (300, 2000, 2, 0.01)])
def test_an_offset_meets_the_optimality_conditions(shape, l1_ratio):
    X, y = make(*shape)
    offset = np.random.default_rng(0).normal(2, 1, len(y))
    model = LogisticRegression(C=5.0, l1_ratio=l1_ratio, tol=1e-11).fit(X, y, offset=offset)
    errors, w = model.predict_proba(X, offset=offset)[:, 1] - y, model.coef_[0]
    residual = 5 * X.T @ errors + (1 - l1_ratio) * w + l1_ratio * np.sign(w)
    assert np.abs(residual[w != 0]).max() < 1e-6 * len(y) and abs(errors.mean()) < 1e-6


@pytest.mark.parametrize(("loss", "l1_ratio"), KINDS)
@pytest.mark.parametrize("X", [np.zeros((6, 2)), sp.csr_matrix((6, 50_000)), np.ones((6, 1))])
@pytest.mark.usefixtures("either_newton")
def test_columns_without_information_give_the_null_model(X, loss, l1_ratio):
    model = estimator(loss, l1_ratio=l1_ratio).fit(X, [0, 1, 1, 1, 0, 1])
    assert np.abs(model.coef_).max() < 1e-6 and (model.predict(X) == 1).all()


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(170, 1200, 2, 1.0), (600, 3000, 2, 0.003)])
def test_few_weighted_rows_of_many_unscaled_columns(shape, loss, fit_intercept):
    X, y = make(*shape)
    rng = np.random.default_rng(0)
    X = X @ sp.diags(10 ** rng.uniform(-2, 3, shape[1]))
    assert estimator(loss, C=5.0, fit_intercept=fit_intercept).fit(X, y, rng.lognormal(0, 2, len(y))).converged_


def test_multinomial_l1_converges_on_few_rows_of_many_classes():
    assert LogisticRegression(C=4.0, l1_ratio=1).fit(*make(111, 505, 8, seed=91)).converged_


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.usefixtures("either_newton")
def test_l1_is_certified_at_a_huge_c_on_huge_columns(loss, l1_ratio, fit_intercept):
    X, y = make(270, 6)
    times = 1.7e9 + np.random.default_rng(0).uniform(0, 3e7, 270)
    for rows, labels in ((np.column_stack([X, times]), y), load_breast_cancer(return_X_y=True)):
        assert estimator(loss, C=1e6, l1_ratio=l1_ratio, fit_intercept=fit_intercept).fit(rows, labels).converged_


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_hinge_converges_on_thousands_of_rare_columns_at_a_large_c(fit_intercept):
    X, y = word_counts(14_000, 2800, 3)
    model = LinearSVC(loss="hinge", C=1e4, fit_intercept=fit_intercept).fit(X, y)
    duals = model.dual_coef_[0]
    bound = np.abs(duals).sum() - ((duals @ X[model.support_]) ** 2).sum() / 2
    assert np.abs(duals).max() <= 1e4 and abs(duals.sum()) * fit_intercept < 1e-9 * bound
    assert model.converged_ and model_objective("hinge", model, X, y) <= bound * (1 + 1.001e-4)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_l1_takes_few_steps_where_rare_columns_lack_curvature(loss):
    X, y = word_counts(30_000, 150, 3)
    y &= X[:, 100:].sum(axis=1) == 0  # these columns then tell one class without error
    model = estimator(loss, C=30, l1_ratio=1, tol=1e-4).fit(X, y)
    assert model.converged_ and model.solver_ == "proximal_newton" and model.n_iter_ < 20


@pytest.mark.parametrize("rare", [0, 1])
@pytest.mark.parametrize("solver", ["dual_cd", "newton"])
def test_no_weights_are_proved_within_a_few_iterations(solver, rare):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(2, 1, (20_000, 10)), rng.uniform(0.5, 2, 20_000)
    y = (X[:, 0] + 2 * rng.normal(size=20_000) > 6) == rare
    model = LinearSVC(loss="hinge", C=0.02, solver=solver).fit(X, y, weights)
    duals = model.dual_coef_[0]
    assert model.converged_ and np.abs(model.coef_).max() < 1e-12 and model.n_iter_ <= 8
    assert np.abs(duals).sum() == pytest.approx(model.objective_, rel=1e-11)
    assert (np.abs(duals) <= 0.02 * weights[model.support_] * (1 + 1e-15)).all()
    assert np.abs(duals @ X[model.support_]).max() < 1e-5 and abs(duals.sum()) < 1e-9


@pytest.mark.parametrize("l1_ratio", [1.0, 0.7])
def test_multinomial_l1_on_columns_that_every_class_uses(l1_ratio, monkeypatch):
    X, y = make(400, 25, 5, density=0.3, noise=3)
    options = {"C": 100.0, "l1_ratio": l1_ratio}
    exact = LogisticRegression(tol=1e-9, **options).fit(X, y)
    monkeypatch.setattr(proximal, "has_small_hessian", lambda _: False)
    monkeypatch.setattr(proximal, "MATRICES", np.inf)
    model = LogisticRegression(**options).fit(X, y)
    assert_certified("logistic", model, X, y, exact.objective_)
    assert model.n_iter_ < 15


def unscaled(n_rows, n_columns, classes):
    X, y = make(n_rows, n_columns, classes)
    return (X + 1.5) * np.geomspace(0.01, 1000, n_columns), y


def test_the_hinge_hands_over_on_almost_separable_unscaled_rows():
    X, y = unscaled(900, 200, 30)
    weights = np.random.default_rng(0).lognormal(size=900)
    models = [LinearSVC(loss="hinge", C=7000).fit(X, y == k, weights) for k in range(4, 14)]
    assert all(model.converged_ for model in models)
    model = next(model for model in models if "interior_point" in model.solver_)
    duals = model.dual_coef_[0]
    bound = np.abs(duals).sum() - ((duals @ X[model.support_]) ** 2).sum() / 2
    assert model.objective_ <= bound * (1 + 1.001e-4)


def test_the_l1_proof_gets_the_sweeps_that_it_needs(monkeypatch):
    monkeypatch.setattr(columns, "MOST_SWEEPS", 20)
    model = LogisticRegression(C=800, l1_ratio=1, fit_intercept=False).fit(*unscaled(100, 700, 5))
    assert model.converged_ and model.duality_gap_ <= 1e-6


def test_multinomial_l1_is_certified_where_rounding_reaches_the_l1_bound():
    model = LogisticRegression(C=1e5, l1_ratio=1).fit(*unscaled(20_000, 6, 10))
    assert model.converged_ and model.duality_gap_ <= 1e-6
