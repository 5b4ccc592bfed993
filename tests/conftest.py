"""Settings that keep the whole suite quick, and the same with and without xdist."""

import gc
import os
from types import SimpleNamespace

import pytest

from tests import programs

# Libraries read these as they load. Their threads would spin while another test has the core.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")
os.environ |= {"MPLBACKEND": "agg", "PYTHONUTF8": "1"}


def pytest_collection_finish():
    # Collections then skip the libraries and the tests themselves.
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _quick_workers():
    """Take workers from the server of `programs`. They are kept warm as spawned ones are.

    Scripts start theirs as users do, and so do the tests that ask for `spawned_workers`.
    """
    from banditune.workers import forking, pool

    def from_server(target, args, env, daemon):
        args = target, args, env
        return programs.context.Process(target=forking._begin, args=args, daemon=daemon)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forking, "fork", lambda *_: None)
        if programs.HAS_SERVER:
            patch.setattr(pool, "get_context", lambda _: SimpleNamespace(Process=from_server))
            # The server serves this process alone.
            os.register_at_fork(after_in_child=patch.undo)
        yield


@pytest.fixture
def spawned_workers(monkeypatch):
    """Start the test's workers as new interpreters, as a program with threads does."""
    from joblib.externals.loky.backend import get_context

    from banditune.workers import pool

    monkeypatch.setattr(pool, "get_context", get_context)
    monkeypatch.setattr(pool, "_idle", idle := [])
    yield
    for worker in idle:
        worker.kill()
