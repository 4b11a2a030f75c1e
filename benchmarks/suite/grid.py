"""The problems of the comparison with peers, and one-row predictions, so that no lead is lost unseen."""

from fastlin import LogisticRegression

from . import SMALL
from .cases import GRID, Case, generate, ours

WITHOUT_A_PEER = [Case(20_000, 10_000, 40, loss="squared_hinge", C=1000.0, traits="l1")]
CASES = {str(case): case for case in GRID + WITHOUT_A_PEER if not SMALL or case.rows * case.columns <= 10**5}


class Grid:
    params = [list(CASES), [False, True]]
    param_names = ["problem", "intercept"]

    def setup(self, name: str, intercept: bool) -> None:
        self.data, self.model = generate(CASES[name]), ours(CASES[name], fit_intercept=intercept)

    def time_fit(self, name: str, intercept: bool) -> None:
        self.model.fit(*self.data)


class OneRow:
    params = [["dense", "sparse"]]
    param_names = ["storage"]

    def setup(self, storage: str) -> None:
        X, y, _ = generate(Case(1000, 20) if storage == "dense" else Case(1000, 10**6, 30))
        self.model, self.row = LogisticRegression().fit(X, y), X[:1]

    def time_predict_proba(self, storage: str) -> None:
        self.model.predict_proba(self.row)
