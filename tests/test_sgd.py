import classical_oracles as oracle
import numpy as np
import pytest
import scipy.sparse as sp
from classical_oracles import noisy, objective, weights_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import chisquare
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score

from fastlin import LeastSquaresClassifier, SGDClassifier
from fastlin._kernels import order

RATES = ["auto", "constant", "invscaling"]


@pytest.mark.parametrize("loss", oracle.VALUES)
@pytest.mark.parametrize(("rate", "power"), [("constant", 0), ("invscaling", 0.5), ("invscaling", 0.3)])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (3.0, 0), (0.05, 0.5), (0.05, 1), (60.0, 0)])
@pytest.mark.parametrize("average", [False, True])
def test_lazy_steps_equal_the_textbook(loss, rate, power, alpha, l1_ratio, average):
    X, y = noisy(60)
    u = np.random.default_rng(1).uniform(0.5, 2, len(y))
    model = SGDClassifier(loss, alpha=alpha, l1_ratio=l1_ratio, learning_rate=rate, eta0=0.02, power_t=power)
    model.set_params(average=average, shuffle=False, max_steps=200, tol=None).fit(sp.csr_array(X), y, u)
    assert_allclose(weights_of(model), oracle.sgd(X, y, u, loss, alpha, l1_ratio, 0.02, power, average, 200), atol=1e-9)
    assert (model.n_steps_, model.n_iter_) == (200, 4)


@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge", "squared_error"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_auto_rate_minimises_the_weighted_objective(loss, l1_ratio):
    X, y = noisy(1000, 8)
    X[:, 0] += 3
    X = np.column_stack([X, 0.1 * noisy(1000, 2, seed=1)[0]])  # two columns for L1 to drop
    problem = (X, y, loss, 0.03, l1_ratio, np.random.default_rng(1).uniform(0, 6, len(y)))
    model = SGDClassifier(loss, alpha=0.03, l1_ratio=l1_ratio, max_iter=200, tol=None).fit(X, y, problem[-1])
    best = oracle.optimum(*problem)
    assert objective(weights_of(model), *problem) < 1.001 * objective(best, *problem)
    assert_allclose(weights_of(model), best, atol=0.01)
    assert_array_equal(model.coef_[0, -2:] == 0, [l1_ratio > 0] * 2)


def test_auto_rate_needs_no_scaling_and_no_shuffled_input():
    X, y = noisy(4000, density=1)
    best = objective(oracle.optimum(X, y), X, y)
    X = X * [1e4, 1, 1e6, 1e-4, 1, 1] + [0, 1e4, 1.7e9, 0, 0, 0]
    X = np.column_stack([X, X[:, 4], np.full(len(X), 0.1), np.zeros(len(X))])
    for rows in (np.arange(len(y)), np.argsort(y)):
        model = SGDClassifier("log_loss", alpha=0).fit(X[rows], y[rows])
        assert objective(weights_of(model), X, y) < 1.002 * best


def test_tiny_units_still_rank():
    X, y = noisy(300)
    best = roc_auc_score(y, X @ oracle.optimum(X, y, alpha=10.0)[:-1])
    assert roc_auc_score(y, SGDClassifier("log_loss").fit(X * 1e-4, y).decision_function(X * 1e-4)) > best - 0.02


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_dense_and_sparse_agree(rate, l1_ratio):
    X, y = noisy(400, shift=3)
    X[:, 0] = np.where(X[:, 0] == 0, 0, 5 + X[:, 0])  # a centred column that some rows lack
    model = SGDClassifier(learning_rate=rate, l1_ratio=l1_ratio, average=True, max_iter=5, tol=None)
    assert_allclose(weights_of(model.fit(sp.csr_array(X), y)), weights_of(model.fit(X, y)), atol=1e-10)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("width", [6, 50_000])
def test_partial_fit_in_any_chunks_equals_fit(rate, width):
    X, y = noisy(90, classes=3, density=0.3)
    X = sp.csr_array(X) @ sp.eye_array(width, format="csr")[np.linspace(0, width - 1, 6).astype(int)]
    u = np.random.default_rng(1).integers(3, size=90)
    options = {"learning_rate": rate, "l1_ratio": 0.3, "average": True, "shuffle": False, "class_weight": {1: 2.0}}
    whole, pieces = SGDClassifier(max_iter=3, tol=None, **options).fit(X, y, u), SGDClassifier(**options)
    for cuts in (range(1, 90), [7, 50], []):
        for rows in np.split(np.arange(90), cuts):
            pieces.partial_fit(X[rows], y[rows], classes=[0, 1, 2], sample_weight=u[rows])
    assert_allclose(weights_of(pieces), weights_of(whole), atol=1e-12)
    assert all(type(part) is np.ndarray and part.dtype.kind in "if" for part in pieces.state_.values())


def test_failed_partial_fit_changes_nothing():
    X, y = noisy()
    model, untouched = (SGDClassifier().partial_fit(X, y, classes=[0, 1]) for _ in range(2))
    with pytest.raises(ValueError, match="NaN at row 200, column 0"):
        model.partial_fit(np.vstack([X, np.full(6, np.nan)]), [*y, 1])
    assert_array_equal(weights_of(model.partial_fit(X, y)), weights_of(untouched.partial_fit(X, y)))


def test_partial_fit_refusals():
    X, y = noisy()
    with pytest.raises(ValueError, match="classes must be passed"):
        SGDClassifier().partial_fit(X, y)
    with pytest.raises(ValueError, match="balanced"):
        SGDClassifier(class_weight="balanced").partial_fit(X, y, classes=[0, 1])
    with pytest.raises(ValueError, match="learning_rate or average has changed"):
        SGDClassifier().fit(X, y).set_params(learning_rate="constant").partial_fit(X, y)


@pytest.mark.parametrize("loss", oracle.VALUES)
@pytest.mark.parametrize("extreme", [5e19, 1e-30, 1e-300])
@pytest.mark.parametrize("row", [0, 150])
def test_one_extreme_value_leaves_a_useful_model(loss, extreme, row):
    X, y = noisy()
    plain = SGDClassifier(loss).fit(X, y).score(X, y)
    X = np.column_stack([X, np.zeros(len(X))])
    X[row, -1] = extreme
    model = SGDClassifier(loss).fit(X, y)
    assert np.isfinite(weights_of(model)).all()
    assert model.score(X, y) > plain - 0.03


@pytest.mark.parametrize("steps", [10, None])
def test_divergence_raises_and_stores_nothing(steps):
    X, y = noisy()
    model = SGDClassifier("squared_error", learning_rate="constant", eta0=10.0, max_steps=steps)
    with pytest.raises(ValueError, match="diverged with eta0=10"):
        model.fit(X, y)
    assert not hasattr(model, "coef_")


def test_stopping_and_history():
    X, y = noisy()
    model = SGDClassifier("log_loss").fit(X, y)
    assert model.converged_ and model.n_iter_ < 100
    assert model.history_["objective"][-1] == pytest.approx(objective(weights_of(model), X, y, alpha=1e-4))
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert not SGDClassifier(max_iter=1).fit(X, y).converged_
    assert SGDClassifier(max_steps=7).fit(X, y).n_steps_ == 7


@pytest.mark.parametrize("rate", RATES)
def test_start_from_least_squares(rate):
    X, y = noisy()
    X[:, 0] += 5
    model = SGDClassifier(alpha=0, learning_rate=rate, eta0=1e-12, max_steps=1, init="least_squares").fit(X, y)
    assert_allclose(weights_of(model), weights_of(LeastSquaresClassifier().fit(X, y)), atol=1e-9)


def test_only_the_logistic_loss_has_probabilities():
    assert not hasattr(SGDClassifier(), "predict_proba")
    assert hasattr(SGDClassifier("log_loss"), "predict_proba")


@pytest.mark.parametrize("n_rows", [1, 2, 255, 256, 257, 40_000, 70_001])
def test_an_epoch_visits_each_row_once(n_rows):
    X, y = sp.eye_array(n_rows, format="csr"), np.ones(n_rows, int)
    model = SGDClassifier(alpha=0, fit_intercept=False, learning_rate="constant", eta0=0.25)
    assert_array_equal(model.partial_fit(X, y, classes=[0, 1]).coef_[0], np.full(n_rows, 0.25))


def test_every_order_of_a_few_rows_is_as_likely():
    orders = np.array([order.permuted(4, 1, 8, seed, 0, 256) for seed in range(12_000)])
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24 and chisquare(counts).pvalue > 1e-3


def test_the_tabulated_logistic_slope_is_exact_to_rounding():
    # The first row sets w to (1/2, 0). The second then has the margin m, and leaves its slope in the second weight.
    for margin in np.concatenate([np.linspace(-20, 20, 203), [16 - 1e-12, 1e-12 - 16]]):
        model = SGDClassifier("log_loss", alpha=0, learning_rate="constant", eta0=1, fit_intercept=False, shuffle=False)
        model.partial_fit([[1.0, 0.0], [2 * margin, 1.0]], [1, 1], classes=[0, 1])
        assert model.coef_[0, 1] == pytest.approx(expit(-margin), rel=2e-15, abs=0)
