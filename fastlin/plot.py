"""Pictures of fits. Each function draws on `ax`, or on a new figure, and returns the axes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastlin import measures

GRID = 400  # points along each side of a boundary plot


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("fastlin.plot needs matplotlib: install fastlin[plot]") from error
    return pyplot.subplots(layout="constrained")[1]


def convergence(
    models: Any, *, x: str = "iteration", y: str = "objective", optimum: float | None = None, ax: Any = None
) -> Any:
    """The `history_` of one fitted model, of several, or of a dict of them whose keys label the lines.

    `x` is "iteration" or "seconds", and `y` is "objective" or, for certified fits, "gap". A gap, or the objective's
    distance above a given `optimum`, is drawn on a logarithmic axis.

    >>> from fastlin import GDClassifier
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 1, 0, 1]
    >>> ax = convergence({eta: GDClassifier(eta0=eta, max_iter=50, tol=None).fit(X, y) for eta in (0.1, 1.0)})
    >>> len(ax.lines)
    2
    """
    if isinstance(models, Mapping):
        named = list(models.items())
    else:
        named = [(repr(model), model) for model in (models if isinstance(models, Iterable) else [models])]
    for name, model in named:
        if not hasattr(model, "history_"):
            raise ValueError(f"{name} has no history_: fit it first")
        if missing := {x, y} - model.history_.keys():
            raise ValueError(f"The history of {name} has {list(model.history_)}, but not {sorted(missing)}")
    ax = _axes(ax)
    for name, model in named:
        values = model.history_[y] - (optimum or 0)
        ax.plot(model.history_[x], values, label=str(name), marker="." if len(values) <= 30 else "")
    if optimum is not None or y == "gap":
        ax.set_yscale("log", nonpositive="mask")
    ax.set(xlabel=x, ylabel=y if optimum is None else f"{y} above the optimum")
    ax.legend()
    return ax


def error_measures(*, limit: float = 3.0, ax: Any = None) -> Any:
    """The four error measures of one positive row, against its margin from -limit to limit.

    >>> len(error_measures().lines)
    4
    """
    ax, margins = _axes(ax), np.arange(-300, 301) * (limit / 300)
    for label, measure in {
        "0/1": measures.zero_one_error,
        "squared": measures.squared_error,
        "cross-entropy": measures.cross_entropy,
        "scaled cross-entropy": measures.scaled_cross_entropy,
    }.items():
        ax.plot(margins, [measure(1, margin) for margin in margins], label=label)
    ax.set(xlabel="margin y·s", ylabel="error", xlim=(-limit, limit), ylim=(-0.1, limit + 1.5))
    ax.legend(loc="upper center", bbox_to_anchor=(0.65, 1))  # the one space that no curve crosses
    return ax


def boundary(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Rows with two columns, and the region that the model gives each class.

    For two classes, the boundary s = 0 is solid and the margin s = ±1 is dashed. Support vectors are ringed, if the
    model has `support_`; X must then be the training rows.

    >>> from fastlin import Perceptron
    >>> X, y = [[0.0, 0.0], [1.0, 0.0], [2.0, 2.0], [1.0, 3.0]], [0, 0, 1, 1]
    >>> len(boundary(Perceptron().fit(X, y), X, y).lines)
    3
    """
    if np.shape(X)[1:] != (2,):
        raise ValueError(f"A boundary plot needs two columns, but X has shape {np.shape(X)}")
    measures.functional_margins(model, X, y)  # checks X and y against the model
    points, y = X.toarray() if sp.issparse(X) else np.asarray(X, float), np.ravel(y)
    support = getattr(model, "support_", np.empty(0, int))
    if len(support) and support.max() >= len(points):
        raise ValueError("X must be the training rows, since the model's support vectors are among those")
    ax = _axes(ax)
    padding = 0.1 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 10)
    low, high = points.min(axis=0) - padding, points.max(axis=0) + padding
    _shade_regions(ax, model, low, high)
    for number, label in enumerate(model.classes_):
        ax.scatter(*points[y == label].T, s=18, color=f"C{number}", label=str(label))
    if len(model.coef_) == 1 and model.coef_.any():
        _draw_levels(ax, model.coef_[0], model.intercept_[0], (low + high) / 2, high - low)
    if len(support):
        ax.scatter(*points[support].T, s=110, facecolors="none", edgecolors="black", label="support vectors")
    names = getattr(X, "columns", ("column 0", "column 1"))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel=names[0], ylabel=names[1])
    ax.legend()
    return ax


def _shade_regions(ax: Any, model: Any, low: np.ndarray, high: np.ndarray) -> None:
    from matplotlib.colors import to_rgba_array

    scores = np.stack(np.meshgrid(*np.linspace(low, high, GRID).T), axis=-1) @ model.coef_.T + model.intercept_
    winners = (scores[..., 0] >= 0).astype(int) if len(model.coef_) == 1 else scores.argmax(axis=-1)
    colours = to_rgba_array([f"C{number}" for number in range(len(model.classes_))], alpha=0.12)
    ax.imshow(colours[winners], extent=(low[0], high[0], low[1], high[1]), origin="lower", aspect="auto")


def _draw_levels(ax: Any, w: np.ndarray, b: float, middle: np.ndarray, size: np.ndarray) -> None:
    normal = w * size  # in units of the picture, where the geometry does not depend on the columns' scales
    along = np.array([-normal[1], normal[0]]) / np.hypot(*normal) * size
    for level, style, label in ((0, "-", "boundary"), (1, "--", "margin"), (-1, "--", None)):
        nearest = middle + (level - b - w @ middle) * normal / (normal @ normal) * size
        ax.plot(*np.column_stack([nearest - along, nearest + along]), style, color="black", linewidth=1, label=label)


def path(model: Any, *, y: str = "coef", most: int = 10, ax: Any = None) -> Any:
    """A cross-validated model along its values of C, with the chosen one marked.

    With `y="coef"` it draws the `most` weights that are largest at the chosen C; with `y="score"`, the folds' mean
    score and its standard error.

    >>> from sklearn.datasets import load_breast_cancer
    >>> from fastlin import LogisticRegressionCV
    >>> ax = path(LogisticRegressionCV(l1_ratio=1).fit(*load_breast_cancer(return_X_y=True)))
    >>> ax.get_xscale()
    'log'
    """
    if not hasattr(model, "coef_path_"):
        raise ValueError(f"{model!r} has no path: fit a LogisticRegressionCV or a LinearSVCCV")
    if y not in ("coef", "score"):
        raise ValueError(f'y must be "coef" or "score", but it is {y!r}')
    ax = _axes(ax)
    if y == "score":
        mean, error = model.scores_.mean(axis=0), model.scores_.std(axis=0) / max(len(model.scores_) - 1, 1) ** 0.5
        ax.plot(model.Cs_, mean, marker=".")
        ax.fill_between(model.Cs_, mean - error, mean + error, alpha=0.2)
    else:
        classes, columns = model.coef_.nonzero() if model.coef_.any() else model.coef_path_[-1].nonzero()
        names = getattr(model, "feature_names_in_", None)
        for at in np.argsort(-np.abs(model.coef_[classes, columns]), kind="stable")[:most]:
            k, j = classes[at], columns[at]
            label = f"column {j}" if names is None else str(names[j])
            label += f", class {model.classes_[k]}" * (len(model.coef_) > 1)
            # A name is plain text: matplotlib would read dollars as maths, and hide one that starts with "_".
            label = " " * label.startswith("_") + label.replace("$", r"\$")
            ax.plot(model.Cs_, model.coef_path_[:, k, j], marker=".", label=label)
    ax.axvline(model.C_, color="grey", linestyle="--", label=f"C = {model.C_:.3g}")
    ax.set(xscale="log", xlabel="C", ylabel="weight" if y == "coef" else "score on held-out rows")
    ax.legend(fontsize="small")
    return ax
