"""Starts processes for the tests from a server that has already imported the large libraries.

A new interpreter spends a second or two on them. banditune itself is imported anew by each process.
"""

import gc
import multiprocessing.forkserver
import os
import runpy
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

HAS_SERVER = sys.platform == "linux"
# Only a broken program takes this long, so it can be generous to a busy machine.
PATIENCE = 600
needs_posix = pytest.mark.skipif(os.name != "posix", reason="Needs POSIX signals or files.")

context = multiprocessing.get_context("forkserver" if HAS_SERVER else "spawn")
if HAS_SERVER:
    context.set_forkserver_preload(
        [
            *("lightgbm", "matplotlib.pyplot", "optuna", "pandas", "pytest"),
            *("sklearn.datasets", "sklearn.ensemble", "sklearn.neural_network", "xgboost"),
        ]
    )


def run_script(source, folder):
    """Run a script in `folder` as a program of its own, and return what it printed."""
    path = folder / "script.py"
    path.write_text(source, "utf-8")
    with tempfile.TemporaryDirectory() as outputs:
        streams = [Path(outputs, name) for name in ("stdout", "stderr")]
        process = context.Process(target=_as_main, args=(path, streams))
        process.start()
        try:
            process.join(PATIENCE)
        finally:
            process.kill()
            process.join()
        out, errors = (stream.read_text("utf-8", "replace") for stream in streams)
    assert process.exitcode == 0, errors
    assert "Traceback" not in errors, errors
    return out


@contextmanager
def dask_client(n_workers):
    """Yield the client of a local cluster whose workers are processes."""
    import dask
    import distributed

    if HAS_SERVER:
        # Otherwise Dask would start the server, with its own list of imports.
        multiprocessing.forkserver.ensure_running()
    settings = {
        "distributed.worker.multiprocessing-method": context.get_start_method(),
        # Dask's own retries would only add restarts to wait for.
        "distributed.scheduler.allowed-failures": 0,
    }
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(settings),
        distributed.LocalCluster(n_workers=n_workers, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def _as_main(path, streams):
    # Collections then skip the libraries.
    gc.freeze()
    for number, stream in enumerate(streams, 1):
        os.dup2(os.open(stream, os.O_WRONLY | os.O_CREAT), number)
    os.chdir(path.parent)
    sys.path.insert(0, str(path.parent))
    runpy.run_path(str(path), run_name="__main__")
