"""Time fastlin beside every scikit-learn solver that suits a problem, at equal accuracy.

A fit counts once its objective is within 1e-4 of the optimum. Each peer runs at the loosest tolerance that gets it
there, which is found by trial and not timed; fastlin runs at tol=1e-4. There is no intercept, since LIBLINEAR would
penalise it. Prints a Markdown table.
"""

import argparse
import math
import multiprocessing
import statistics
import warnings
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from scipy.special import logsumexp
from sklearn import linear_model, svm

import fastlin
from benchmarks.chart import draw_leads
from benchmarks.suite.cases import ACCURACY, GRID, Case, drawn, generate, ours

TOLERANCES = [10 ** (-step / 2) for step in range(19)]
DATA: dict[str, Any] = {}  # a forked worker finds X, y and the weights here


def peers(case: Case) -> dict[str, Any]:
    """Functions from a tolerance to an estimator."""
    common, l1 = {"C": case.C, "fit_intercept": False, "max_iter": 10**6, "random_state": 0}, "l1" in case.traits
    if case.loss != "logistic":
        svc = partial(svm.LinearSVC, loss=case.loss, penalty="l1" if l1 else "l2", **common)
        forms = {"dual": not l1, "primal": case.loss != "hinge"}
        return {f"liblinear {form}": partial(svc, dual=form == "dual") for form, suits in forms.items() if suits}
    logistic = partial(linear_model.LogisticRegression, l1_ratio=float(l1), **common)
    solvers = {
        "newton-cholesky": not l1 and case.columns * (1 if case.classes == 2 else case.classes) <= 2000,
        "lbfgs": not l1,
        "newton-cg": not l1,
        "liblinear": case.classes == 2,
        "saga": l1 or case.length > 0,
    }
    found = {solver: partial(logistic, solver=solver) for solver, suits in solvers.items() if suits}
    if case.classes == 2 and not l1:
        found = {"liblinear dual": partial(logistic, solver="liblinear", dual=True), **found}
    return found


def objective(case: Case, coef: np.ndarray) -> float:
    X, y, weights = DATA["X"], DATA["y"], DATA["weights"]
    coef = coef.astype(float)
    scores = X @ coef.T
    if case.loss == "logistic" and case.classes > 2:
        losses = logsumexp(scores, axis=1) - np.take_along_axis(scores, y[:, None], axis=1)[:, 0]
    else:
        margins = scores * np.where(y[:, None] == (np.arange(case.classes) if case.classes > 2 else 1), 1, -1)
        power = 1 if case.loss == "hinge" else 2
        losses = (np.logaddexp(0, -margins) if case.loss == "logistic" else (1 - margins).clip(0) ** power).sum(axis=1)
    penalty = np.abs(coef).sum() if "l1" in case.traits else (coef**2).sum() / 2
    return float(penalty + case.C * (losses.sum() if weights is None else losses @ weights))


def best_time(model: Any, budget: float = 0.5) -> tuple[float, np.ndarray]:
    """The least of up to 20 fits, as many as the budget in seconds allows, and the coefficients."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < 20):
        start = perf_counter()
        model.fit(DATA["X"], DATA["y"], DATA["weights"])
        times.append(perf_counter() - start)
    return min(times), model.coef_


def timed(case: Case, models: list[Any], line: float, limit: float) -> float:
    """The time of the first model that crosses the line. It is infinite once a fit passes the limit."""
    with multiprocessing.get_context("fork").Pool(1, warnings.simplefilter, ("ignore",)) as worker:
        for model in models:
            try:
                seconds, coef = worker.apply_async(best_time, (model, 0)).get(1.2 * limit + 0.5)
            except multiprocessing.TimeoutError:
                break
            if objective(case, coef) <= line:
                return min(seconds, worker.apply(best_time, (model,))[0]) if seconds < 1 else seconds
            if seconds > limit + 0.01:
                break
    return math.inf


def compare(case: Case, patience: float, choices: bool) -> tuple[float, bool]:
    """Print a row. Returns the lead, and whether it is only a lower bound."""
    exact = ours(case, tol=ACCURACY / 30).fit(DATA["X"], DATA["y"], DATA["weights"])
    line = exact.objective_ * (1 + ACCURACY)
    own, coef = best_time(ours(case), 1.0)
    if objective(case, coef) > line * (1 + ACCURACY**2):
        raise SystemExit(f"fastlin missed the optimum on {case}")
    theirs, winner = patience * own, ""
    for name, peer in peers(case).items():
        seconds = timed(case, [peer(tol=tol) for tol in TOLERANCES], line, theirs)
        theirs, winner = min((theirs, winner), (seconds, name))
    more = "" if winner else "> "
    cells = [str(case), f"{1000 * own:.3g}", f"{more}{1000 * theirs:.3g}", winner, f"{more}{theirs / own:.1f}x"]
    cells = [cell if "e+" not in cell else f"{more * ('>' in cell)}{float(cell.strip('> ')):,.0f}" for cell in cells]
    if choices:
        forced = [] if "l1" in case.traits else [ours(case, solver=solver) for solver in ("newton", "dual_cd")]
        least = min([own] + [timed(case, [model], line * (1 + ACCURACY**2), own) for model in forced])
        cells += [f"{own / least:.2f}", f"{best_time(ours(case, fit_intercept=True), 1.0)[0] / own:.2f}"]
    print("|", " | ".join(cells), "|", flush=True)
    return theirs / own, not winner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases whose name holds one of these")
    parser.add_argument("--file", help="an svmlight file, in place of the generated grid")
    parser.add_argument("-C", type=float, default=1.0, help="for --file")
    parser.add_argument("--patience", type=float, default=10, help="stop a peer at this many times fastlin's time")
    parser.add_argument("--choices", action="store_true", help="also time the forced solvers and the intercept")
    parser.add_argument("--chart", help="where to save a picture")
    parser.add_argument("--seeds", type=int, nargs=2, help="in place of the grid, draw a problem for this range")
    args = parser.parse_args()
    cases = GRID if args.seeds is None else [drawn(seed) for seed in range(*args.seeds)]
    cases = [case for case in cases if not args.only or any(part in str(case) for part in args.only)]
    if args.file:
        X, labels = fastlin.load_svmlight(args.file)
        classes, y = np.unique(labels, return_inverse=True)
        DATA.update(X=sp.csr_matrix(X), y=y, weights=None)
        shape = (*X.shape, max(round(X.nnz / X.shape[0]), 1), len(classes))
        cases = [Case(*shape, loss, args.C) for loss in ("logistic", "squared_hinge", "hinge")]
    titles = ["problem", "fastlin, ms", "best peer, ms", "its solver", "lead"]
    titles += ["auto / best solver", "intercept / none"] * args.choices
    print(f"fastlin {fastlin.__version__}, scikit-learn {sklearn.__version__}\n")
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    leads = {}
    for case in cases:
        if not args.file:
            DATA.update(zip(("X", "y", "weights"), generate(case), strict=True))
            case = case._replace(classes=int(DATA["y"].max()) + 1)
        leads[str(case)] = compare(case, args.patience, args.choices)
    ratios = [lead for lead, _ in leads.values()]
    print(f"\nWorst lead {min(ratios):.1f}x; geometric mean {statistics.geometric_mean(ratios):.1f}x")
    if args.chart:
        draw_leads(leads, args.chart)


if __name__ == "__main__":
    main()
