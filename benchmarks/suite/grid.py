"""The problems of the comparison with peers, and one-row predictions, so that no lead is lost unseen."""

from fastlin import LogisticRegression

from . import SMALL
from .cases import GRID, Case, generate, ours

MENDED = [  # once slow, and beyond the grid: most are too slow for any peer
    Case(20_000, 10_000, 40, loss="squared_hinge", C=1000.0, traits="l1"),
    Case(1000, 6000, 70, C=10.0, traits="l1"),
    Case(20_000, 600, 20, classes=6, C=200.0, traits="l1"),
    Case(2000, 3_000_000, 200, loss="hinge", C=0.2),
    Case(3000, 6000, 20, loss="hinge", C=2000.0),
    Case(16_000, 4000, 3, loss="hinge", C=3000.0, traits="weighted"),
    Case(60_000, 10_000, 200, classes=16, C=8000.0, traits="float32 sorted"),
    Case(900_000, 4000, 20, C=20.0, traits="sorted"),
    Case(1000, 5000, classes=6, loss="hinge", C=0.2, traits="fortran"),
    Case(1000, 3000, loss="squared_hinge", C=7000.0, traits="unscaled"),
    Case(2000, 400, C=5.0),
    Case(300, 10, loss="squared_hinge", traits="l1"),
    Case(700, 700, C=0.3, traits="l1"),
    Case(1000, 500, classes=8, C=0.3, traits="l1"),
    Case(3000, 100_000, 50, classes=30, C=0.02, traits="l1"),
    Case(3000, 500, 10, loss="squared_hinge", C=3000.0),
    Case(20_000, 30_000, 9, classes=10, loss="hinge", C=0.002),
    Case(6000, 1000, 5, loss="hinge", C=10_000.0),
    Case(8000, 1000, loss="squared_hinge", C=100.0, traits="fortran"),
]
CASES = {str(case): case for case in GRID + MENDED if not SMALL or case.rows * case.columns <= 10**5}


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
