import os
import signal

import pytest

from fastlin.solvers import small_newton

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(autouse=True)
def _ctrl_c_interrupts():
    """A shell's background job starts out ignoring SIGINT, and so would the processes that tests start."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["small", "as if large"])
def either_newton(request, monkeypatch):
    """Small problems have a Newton method of their own, which would hide the general one from small tests."""
    if request.param != "small":
        monkeypatch.setattr(small_newton, "MAX_COST", 0)
