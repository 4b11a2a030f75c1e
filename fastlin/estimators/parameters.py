"""What each parameter may be. A rule is a test and the words for it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    accepts: Callable[[Any], bool]
    wording: str

    def __or__(self, other: Rule) -> Rule:
        return Rule(lambda value: self.accepts(value) or other.accepts(value), f"{self.wording} or {other.wording}")


def _is_real(value: Any) -> bool:
    return type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))


def _is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def one_of(*options: str) -> Rule:
    return Rule(lambda value: isinstance(value, str) and value in options, " or ".join(map(repr, options)))


NONE = Rule(lambda value: value is None, "None")
BOOLEAN = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
POSITIVE = Rule(lambda value: _is_real(value) and 0 < value < math.inf, "a finite number above 0")
INFINITY = Rule(lambda value: _is_real(value) and value == math.inf, "np.inf")
NOT_NEGATIVE = Rule(lambda value: _is_real(value) and 0 <= value < math.inf, "a finite number of at least 0")
FRACTION = Rule(lambda value: _is_real(value) and 0 <= value <= 1, "a number from 0 to 1")
COUNT = Rule(lambda value: _is_whole(value) and value >= 1, "a whole number of at least 1")
NATURAL = Rule(lambda value: _is_whole(value) and value >= 0, "a whole number of at least 0")

# Parameters that mean the same in every estimator that has them.
SHARED = {
    "class_weight": NONE | one_of("balanced") | Rule(lambda value: isinstance(value, Mapping), "a dict"),
    "fit_intercept": BOOLEAN,
    "l1_ratio": FRACTION,
    "n_jobs": NONE | Rule(lambda value: _is_whole(value) and value != 0, "a whole number other than 0"),
    "random_state": NATURAL | NONE | Rule(lambda value: isinstance(value, np.random.RandomState), "a RandomState"),
    "verbose": NATURAL | BOOLEAN,
    "warm_start": BOOLEAN,
}


def check_parameters(estimator: Any, rules: Mapping[str, Rule]) -> None:
    """Apply `rules`, and the shared rules, to the parameters that the estimator has."""
    for name, value in vars(estimator).items():
        rule = rules.get(name) or SHARED.get(name)
        if rule is not None and not rule.accepts(value):
            raise ValueError(f"{name} of {type(estimator).__name__} must be {rule.wording}, but it is {value!r}")


def seed_from(random_state: Any) -> int:
    """A seed below 2^32, read from `random_state` as scikit-learn reads it."""
    if _is_whole(random_state):
        return int(random_state) % 2**32
    return int((np.random if random_state is None else random_state).randint(2**32, dtype=np.uint32))
