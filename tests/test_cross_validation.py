import numpy as np
import pytest
from certified_oracles import make
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, StratifiedKFold

from fastlin import LinearSVC, LinearSVCCV, LogisticRegression, LogisticRegressionCV, plot

GRID = [0.01, 0.3, 10.0]


@pytest.mark.parametrize(
    ("kind", "single", "scoring", "shape", "options"),
    [
        (LogisticRegressionCV, LogisticRegression, None, (300, 6), {}),
        (LogisticRegressionCV, LogisticRegression, None, (20_000, 6), {"n_jobs": 2}),
        (LogisticRegressionCV, LogisticRegression, None, (300, 6, 3), {"class_weight": "balanced"}),
        (LogisticRegressionCV, LogisticRegression, "roc_auc", (300, 90_000, 2, 0.001), {}),
        (LogisticRegressionCV, LogisticRegression, "neg_brier_score", (300, 6), {"l1_ratio": 1.0}),
        (LinearSVCCV, LinearSVC, None, (300, 6, 3), {}),
        (LinearSVCCV, LinearSVC, "f1", (300, 6), {"loss": "hinge"}),
    ],
)
def test_scores_and_paths_equal_separate_fits(kind, single, scoring, shape, options):
    X, y = make(*shape)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    model = kind(Cs=GRID[::-1], cv=3, scoring=scoring, tol=1e-11, **options).fit(X, y, weights)
    scorer = get_scorer(scoring or ("accuracy" if kind is LinearSVCCV else "neg_log_loss"))
    scores, coefs = np.empty((3, 3)), []
    for number, (train, test) in enumerate(StratifiedKFold(3).split(X, y)):
        fits = [single(C=C, tol=1e-11, **options).fit(X[train], y[train], weights[train]) for C in GRID]
        scores[number] = [scorer(fit, X[test], y[test], sample_weight=weights[test]) for fit in fits]
        coefs.append([fit.coef_ for fit in fits])
    np.testing.assert_allclose(model.scores_, scores, atol=1e-4)
    np.testing.assert_allclose(model.coef_path_, np.mean(coefs, axis=0), atol=1e-3)
    assert GRID[scores.mean(axis=0).argmax()] == model.C_
    refit = single(C=model.C_, tol=1e-11, **options).fit(X, y, weights)
    assert model.objective_ == pytest.approx(refit.objective_, rel=1e-10)


def test_any_splitter_works_and_groups_reach_it():
    X, y = make(120, 4)
    groups = np.arange(120) // 10
    for splitter in (GroupKFold(3), ShuffleSplit(2, random_state=0)):
        given = groups if isinstance(splitter, GroupKFold) else None
        listed = LogisticRegressionCV(Cs=GRID, cv=list(splitter.split(X, y, given))).fit(X, y)
        np.testing.assert_array_equal(
            LogisticRegressionCV(Cs=GRID, cv=splitter).fit(X, y, groups=given).scores_, listed.scores_
        )
    with pytest.raises(ValueError, match="ignore groups"):
        LogisticRegressionCV().fit(X, y, groups=groups)


@pytest.mark.parametrize(("l1_ratio", "power"), [(0.0, 2), (1.0, 1)])
def test_the_default_grid_follows_the_units(l1_ratio, power):
    X, y = make(300, 20)
    model, scaled = (LogisticRegressionCV(l1_ratio=l1_ratio).fit(unit * X, y) for unit in (1, 1e4))
    np.testing.assert_allclose(scaled.Cs_ * 1e4**power, model.Cs_, rtol=1e-6)
    assert model.Cs_[0] < model.C_ < model.Cs_[-1]
    assert scaled.C_ * 1e4**power == pytest.approx(model.C_)


@pytest.mark.parametrize("kind", [LogisticRegressionCV, LinearSVCCV])
def test_a_class_smaller_than_the_folds(kind, recwarn):
    X, y = make(60, 3)
    y[:2] = 2
    assert kind(Cs=GRID).fit(X, y).coef_.shape == (3, 3) and not recwarn
    with pytest.raises(ValueError, match="fold 0 lack class 2"):
        kind(cv=KFold(5)).fit(X, y)
    y[1] = 0
    with pytest.raises(ValueError, match="lack class 2"):
        kind().fit(X, y)


@pytest.mark.parametrize("options", [{"Cs": 0}, {"Cs": [1, -1]}, {"Cs": []}, {"cv": 1}, {"scoring": 3}])
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        LogisticRegressionCV(**options).fit(*make(30, 2))


def test_the_progress_bar_and_the_path_plot(capsys):
    from matplotlib.figure import Figure

    model = LogisticRegressionCV(Cs=GRID, cv=2, verbose=1).fit(*make(60, 3))
    assert "7/7" in capsys.readouterr().err
    lines = plot.path(model, ax=Figure().subplots()).lines
    drawn = {tuple(line.get_ydata()) for line in lines}
    assert {tuple(weights) for weights in model.coef_path_[:, 0].T} <= drawn
    lines = plot.path(model, y="score", ax=Figure().subplots()).lines
    np.testing.assert_array_equal(lines[0].get_ydata(), model.scores_.mean(axis=0))
