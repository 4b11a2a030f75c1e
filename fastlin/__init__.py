"""Fast linear classifiers that prove each answer with a duality gap."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # editors and type checkers cannot follow the lazy imports below
    from fastlin import plot as plot
    from fastlin.data.svmlight import SvmlightFile as SvmlightFile, load_svmlight as load_svmlight
    from fastlin.errors import (
        CollinearityWarning as CollinearityWarning,
        NotSeparableError as NotSeparableError,
        SeparationError as SeparationError,
    )
    from fastlin.estimators.cross_validated import (
        LinearSVCCV as LinearSVCCV,
        LogisticRegressionCV as LogisticRegressionCV,
    )
    from fastlin.estimators.gradient_descent import GDClassifier as GDClassifier
    from fastlin.estimators.least_squares import LeastSquaresClassifier as LeastSquaresClassifier
    from fastlin.estimators.logistic import LogisticRegression as LogisticRegression
    from fastlin.estimators.perceptron import Perceptron as Perceptron
    from fastlin.estimators.sgd import SGDClassifier as SGDClassifier
    from fastlin.estimators.summary import Summary as Summary
    from fastlin.estimators.svm import LinearSVC as LinearSVC
    from fastlin.measures import (
        cross_entropy as cross_entropy,
        functional_margins as functional_margins,
        geometric_margins as geometric_margins,
        scaled_cross_entropy as scaled_cross_entropy,
        sigmoid as sigmoid,
        squared_error as squared_error,
        zero_one_error as zero_one_error,
    )
    from fastlin.model_file import load as load, save as save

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
