"""Threads, forks, Ctrl-C and the choice of instruction set."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from certified_oracles import LOSSES, estimator, make
from joblib import Parallel, cpu_count, delayed
from sklearn.model_selection import GridSearchCV
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from fastlin import LinearSVC, LogisticRegression, LogisticRegressionCV
from fastlin.data.blas import SERIAL_BLAS
from fastlin.data.team import thread_count

JOBS = [
    ("logistic", (30_000, 100, 2, 1.0)),
    ("hinge", (30_000, 20, 2, 1.0)),
    ("squared_hinge", (30_000, 5000, 2, 0.01)),
    ("logistic", (10_000, 40, 4, 1.0)),
]


def weights(job):
    return estimator(job[0], n_jobs=2).fit(*make(*job[1])).coef_.tobytes()


def test_fits_in_threads_equal_serial_fits_and_restore_blas():
    before = threadpool_info()
    serial = [weights(job) for job in JOBS]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(weights, JOBS)) == serial
    assert threadpool_info()[: len(before)] == before


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("classes", [2, 3])
def test_the_threads_of_blas_change_no_bit(loss, classes):
    X, y = make(25_000, 30_000, classes, 0.0005)
    results = []
    for limit in (1, 3):
        with threadpool_limits(limit):
            model = estimator(loss, C=0.1, warm_start=True)
            model.fit(X, y, np.linspace(1, 2, len(y))).set_params(C=0.2).fit(X, y, np.linspace(1, 2, len(y)))
        results.append((model.coef_.tobytes(), model.objective_, model.duality_gap_))
    assert results[0] == results[1] and model.solver_ == "dual_cd"


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_fits_the_same_model():
    parent = weights(JOBS[1])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(weights, (JOBS[1],)).get(120) == parent


def threads_around_a_fit(X, y):
    before, limits = len(os.listdir("/proc/self/task")), threadpool_info()
    estimator("logistic", solver="newton", n_jobs=1).fit(X, y)
    with SERIAL_BLAS:
        held = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
    return len(os.listdir("/proc/self/task")) - before, held, threadpool_info() == limits


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fit_in_a_forked_child_starts_no_thread_of_blas():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        started, held, restored = pool.apply_async(threads_around_a_fit, make(2000, 200)).get(120)
    assert held == {1} and restored
    libraries = ThreadpoolController().select(internal_api="openblas").lib_controllers
    if not all(hasattr(library.dynlib, "blas_cpu_number") for library in libraries):
        pytest.skip("this OpenBLAS has only the setter that starts its threads")
    assert started == 0


def test_joblib_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    share = max(cpu_count() // 2, 1)
    assert Parallel(n_jobs=2)(delayed(thread_count)(None) for _ in range(2)) == [share, share]


class CountingThreads(LogisticRegression):
    def _keep(self, result, training, C):
        super()._keep(result, training, C)
        self.threads_ = training.data.team.size


def test_a_parallel_search_uses_no_more_threads_than_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    search = GridSearchCV(CountingThreads(), {"C": [1, 2]}, scoring=lambda model, *_: model.threads_, n_jobs=2)
    assert 2 * search.fit(*make(100, 3)).best_score_ <= max(cpu_count(), 2)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(
    ("model", "classes"),
    [(LogisticRegression(), 2), (LogisticRegression(), 3), (LinearSVC(), 4), (LogisticRegressionCV(), 2)],
)
def test_ctrl_c_stops_an_endless_fit_and_leaves_no_thread(model, classes):
    X, y = make(40_000, 20, classes)
    before = set(threading.enumerate())
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.set_params(tol=None, max_iter=10**5, n_jobs=2).fit(X, y)
    timer.join()
    assert set(threading.enumerate()) <= before and not hasattr(model, "classes_")
    assert model.set_params(tol=1e-4).fit(X[:300], y[:300]).converged_


def run(code, simd):
    return subprocess.run([sys.executable, "-c", code], env={**os.environ, "FASTLIN_SIMD": simd}, capture_output=True)


def test_the_baseline_kernels_can_be_forced_and_agree():
    code = (
        "import fastlin, fastlin._kernels.passes as passes, sklearn.datasets as data;"
        "X, y = data.load_breast_cancer(return_X_y=True);"
        "print(passes.__file__, fastlin.LogisticRegression(tol=1e-12).fit(X, y).objective_)"
    )
    path, objective = run(code, "baseline").stdout.decode().rsplit(maxsplit=1)
    assert os.path.basename(os.path.dirname(path)) == "baseline"
    assert float(objective) == pytest.approx(float(run(code, "").stdout.split()[-1]), rel=1e-11)
    assert b"FASTLIN_SIMD=mmx is not available" in run("import fastlin._kernels", "mmx").stderr


@pytest.mark.parametrize("loss", LOSSES)
def test_more_threads_than_rows_or_cores(loss):
    X, y = make(20_000, 3000, 2, 0.02)
    many, one = (estimator(loss, n_jobs=n_jobs).fit(X, y) for n_jobs in (7, 1))
    assert many.objective_ == pytest.approx(one.objective_, rel=one.tol)
    assert np.isfinite(estimator(loss, n_jobs=7).fit(make(2, 600_000)[0], [0, 1]).objective_)
