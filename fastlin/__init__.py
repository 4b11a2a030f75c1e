"""Fast linear classifiers that prove each answer with a duality gap."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use: scikit-learn takes a second to import, and the command line often needs none of it.
_HOMES = {
    "CollinearityWarning": "errors",
    "GDClassifier": "estimators.gradient_descent",
    "LeastSquaresClassifier": "estimators.least_squares",
    "LinearSVC": "estimators.svm",
    "LinearSVCCV": "estimators.cross_validated",
    "LogisticRegression": "estimators.logistic",
    "LogisticRegressionCV": "estimators.cross_validated",
    "NotSeparableError": "errors",
    "Perceptron": "estimators.perceptron",
    "SGDClassifier": "estimators.sgd",
    "SeparationError": "errors",
    "Summary": "estimators.summary",
    "SvmlightFile": "data.svmlight",
    "cross_entropy": "measures",
    "functional_margins": "measures",
    "geometric_margins": "measures",
    "load": "model_file",
    "load_svmlight": "data.svmlight",
    "plot": "plot",
    "save": "model_file",
    "scaled_cross_entropy": "measures",
    "sigmoid": "measures",
    "squared_error": "measures",
    "zero_one_error": "measures",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastlin' has no attribute {name!r}")
    home = import_module(f"fastlin.{_HOMES[name]}")
    globals()[name] = value = home if _HOMES[name] == name else getattr(home, name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
