import numpy as np
import pytest
from classical_oracles import noisy
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.svm import SVC

import fastlin
from fastlin import plot

MEASURES = [fastlin.zero_one_error, fastlin.squared_error, fastlin.cross_entropy, fastlin.scaled_cross_entropy]


@pytest.mark.parametrize("negative", [0, -1])
def test_measures_equal_scikit_learn(negative):
    rng = np.random.default_rng(0)
    y, scores = rng.integers(2, size=100), np.append(rng.normal(size=96), np.zeros(4))
    entropy = metrics.log_loss(y, 1 / (1 + np.exp(-scores)))
    squared = metrics.mean_squared_error(2 * y - 1, scores)
    expected = [metrics.zero_one_loss(y, scores >= 0), squared, entropy, entropy / np.log(2)]
    assert_allclose([measure(np.where(y, 1, negative), scores) for measure in MEASURES], expected)


def test_extreme_scores_do_not_overflow():
    assert_array_equal(fastlin.sigmoid(np.array([-np.inf, -1e4, 0, 1e4, np.inf])), [0, 0, 0.5, 1, 1])
    assert fastlin.cross_entropy([1, 1, 1], [-3e4, 1e4, np.inf]) == 1e4


def test_scaled_cross_entropy_bounds_the_error():
    for score in np.linspace(-2, 2, 41):
        assert fastlin.scaled_cross_entropy([0], [score]) >= fastlin.zero_one_error([0], [score])


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(
    ("y", "scores", "cause"),
    [([1, 2], [0, 0], "must hold"), ([0, -1], [0, 0], "must hold"), ([1], [0, 0], "length"), ([1], [np.nan], "NaN")],
)
def test_measures_refuse_bad_input(measure, y, scores, cause):
    with pytest.raises(ValueError, match=cause):
        measure(y, scores)


@pytest.mark.parametrize("classes", [2, 3])
def test_margins(classes):
    X, y = noisy(classes=classes)
    names = np.array(["a", "b", "c"])[y]
    model = fastlin.LeastSquaresClassifier().fit(X, names)
    expected = (2 * np.eye(classes)[y][:, -len(model.coef_) :] - 1) * (X @ model.coef_.T + model.intercept_)
    assert_allclose(fastlin.functional_margins(model, X, names), expected.squeeze())
    distances = expected / np.sqrt((model.coef_**2).sum(axis=1))
    assert_allclose(fastlin.geometric_margins(model, X, names), distances.squeeze())
    with pytest.raises(ValueError, match="not among"):
        fastlin.functional_margins(model, X, y)


def test_convergence_plot_draws_each_history():
    models = {eta: fastlin.GDClassifier(eta0=eta, max_iter=9, tol=None).fit(*noisy()) for eta in (0.1, 1.0)}
    ax = plot.convergence(models, optimum=0.25, ax=Figure().subplots())
    for line, model in zip(ax.lines, models.values(), strict=True):
        assert_array_equal(line.get_ydata(), model.history_["objective"] - 0.25)
    with pytest.raises(ValueError, match=r"not \['gap'\]"):
        plot.convergence(models, y="gap")


def test_error_plot_draws_each_measure():
    ax = plot.error_measures(ax=Figure().subplots())
    assert_allclose([np.interp(0, *line.get_data()) for line in ax.lines], [0, 1, np.log(2), 1])


def test_boundary_plot_draws_levels_and_support_vectors():
    X, y = noisy(d=2, density=1)
    model = SVC(kernel="linear").fit(X, y)
    ax = plot.boundary(model, X, y, ax=Figure().subplots())
    levels = [model.decision_function(line.get_xydata()) for line in ax.lines]
    assert_allclose(levels, [[0, 0], [1, 1], [-1, -1]], atol=1e-9)
    assert_array_equal(ax.collections[-1].get_offsets(), X[model.support_])
    with pytest.raises(ValueError, match="two columns"):
        plot.boundary(model, *noisy())
