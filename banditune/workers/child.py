"""The main loop of a worker process, which serves one search after another.

For each search it says `READY`, and gets the caller's surroundings, a parcel with the job, any
number of tasks, and `RELEASE`. It answers a task with the time at which it began, on the monotonic
clock that processes share, and then with the result.
"""

import gc
import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import psutil

from banditune.support.installed import is_installed
from banditune.workers import parcel
from banditune.workers.calls import Raised, attempt

READY = RELEASE = b""
# As long as joblib keeps its own workers: long enough to read a result and search again.
IDLE_SECONDS = 300


def kill_tree(process: psutil.Process) -> None:
    """Kill a worker and whatever its fits have started."""
    with suppress(psutil.Error):
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                member.kill()
    reused = psutil.pid_exists(process.pid) and not process.is_running()
    if sys.platform != "win32" and not reused:
        # The children of a worker that crashed can be found only by their process group.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def serve(connection: Connection, lifeline: Connection, inherited: Iterable[Any] = ()) -> None:
    """Run searches until the parent dies or leaves this process idle.

    `inherited` are the files that a fork found open for writing.
    """
    # The parent handles Ctrl-C. Here it would look like a failed fit.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The flag has the parent end this process at exit. Here it would bar fits from having children.
    multiprocessing.current_process().daemon = False
    _die_with_parent(lifeline)
    # Collections skip the libraries loaded so far, which makes the one after each search cheap.
    gc.freeze()
    born, first_path = time.time(), None
    with suppress(EOFError, ConnectionError):
        connection.send_bytes(READY)
        while connection.poll(IDLE_SECONDS):
            folder, path, environ, recursion_limit = connection.recv()
            if first_path is not None and (path != first_path or _edited_since(born)):
                # Imported code may be out of date. The parent starts a fresh process.
                break
            first_path = sys.path[:] = path
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environ)
            sys.setrecursionlimit(recursion_limit)
            importlib.invalidate_caches()
            with parcel.cleanup:
                _serve_search(connection, inherited)
            gc.collect()
            connection.send_bytes(READY)
    os._exit(0)


def _die_with_parent(lifeline: Connection) -> None:
    """Nothing is sent down the lifeline, so it becomes readable only when the parent is gone."""
    if sys.platform != "win32":
        os.setsid()
    if sys.platform == "linux":
        import fcntl

        # Has the kernel do the killing, since a fit that holds the GIL would starve the thread.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        with suppress(OSError):
            lifeline.poll(None)
        kill_tree(psutil.Process())

    threading.Thread(target=watch, daemon=True).start()


def _edited_since(moment: float) -> bool:
    """Whether the source of an imported module, installed libraries aside, has been changed."""
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and not is_installed(file):
            with suppress(OSError):
                if os.path.getmtime(file) > moment:
                    return True
    return False


def _serve_search(connection: Connection, inherited: Iterable[Any]) -> None:
    loaded = attempt(parcel.receive(connection))
    # If the job cannot be loaded, every task is answered with the cause.
    job, setting = (lambda _: loaded, None) if isinstance(loaded, Raised) else loaded
    with setting.in_process() if setting else nullcontext():
        while (message := connection.recv_bytes()) != RELEASE:
            task = attempt(cloudpickle.loads, message)
            connection.send(time.monotonic())
            result = task if isinstance(task, Raised) else attempt(job, task)
            # Buffered output would be lost if a later fit is killed.
            parcel.flush([sys.stdout, sys.stderr, *inherited, *parcel.received_writers])
            if isinstance(result, Raised) and isinstance(result.error, SystemExit):
                os._exit(result.error.code if isinstance(result.error.code, int) else 1)
            _reply(connection, result)


def _reply(connection: Connection, message: Any) -> None:
    pickled = attempt(cloudpickle.dumps, message)
    connection.send_bytes(cloudpickle.dumps(pickled) if isinstance(pickled, Raised) else pickled)
