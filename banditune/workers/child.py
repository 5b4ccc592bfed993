"""The life of a worker process.

It says `UP`, and then serves one search after another. A search is a `Surroundings`, a parcel,
any number of tasks, and `RELEASE`. Each task is answered by a `Began` and then its result.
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
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import cloudpickle
import psutil

from banditune.support.installed import is_installed
from banditune.workers import files, parcel, replica
from banditune.workers.calls import Raised, attempt

UP = RELEASE = b""
# As long as joblib keeps its own workers: long enough to read a result and search again.
IDLE_SECONDS = 300


class Surroundings(NamedTuple):
    """What may have changed in the parent since a worker started."""

    cwd: str
    path: list[str]
    environ: dict[str, str]
    recursion_limit: int


class Began(NamedTuple):
    """The moment at which a call began, on the monotonic clock that processes share."""

    at: float


def kill_tree(process: psutil.Process) -> None:
    """Kill a worker and whatever its fits have started."""
    with suppress(psutil.Error):
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                member.kill()
    reused = psutil.pid_exists(process.pid) and not process.is_running()
    if sys.platform != "win32" and not reused:
        # The children of a worker that crashed are known by their group alone.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def serve(connection: Connection, lifeline: Connection, inherited: Iterable[Any] = ()) -> None:
    """Run searches until the parent dies or leaves this process idle.

    `inherited` are the files that a fork found open for writing.
    """
    # Ctrl-C is the parent's to handle. Here it would pass for a failed fit.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The flag has the parent end this process at exit. Here it would bar fits from having children.
    multiprocessing.current_process().daemon = False
    _die_with_parent(lifeline)
    # Collections skip the libraries loaded so far, which makes the one after each search cheap.
    gc.freeze()
    born, path = time.time(), None
    with suppress(EOFError, ConnectionError):
        connection.send_bytes(UP)
        while connection.poll(IDLE_SECONDS):
            surroundings = connection.recv()
            if path is not None and (path != surroundings.path or _edited_since(born)):
                # Imported code may be out of date. The parent starts a fresh process.
                break
            path = surroundings.path
            _adopt(surroundings)
            with replica.undo:
                _serve_search(connection, inherited)
            gc.collect()
    os._exit(0)


def _die_with_parent(lifeline: Connection) -> None:
    """Nothing is ever sent down the lifeline: it stirs only when the parent's end closes."""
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


def _adopt(surroundings: Surroundings) -> None:
    os.chdir(surroundings.cwd)
    sys.path[:] = surroundings.path
    os.environ.clear()
    os.environ.update(surroundings.environ)
    sys.setrecursionlimit(surroundings.recursion_limit)
    importlib.invalidate_caches()


def _serve_search(connection: Connection, inherited: Iterable[Any]) -> None:
    parts, writers = parcel.receive(connection)
    replica.lend(writers)
    loaded = attempt(parcel.unpack, parts)
    if isinstance(loaded, Raised):
        while connection.recv_bytes() != RELEASE:
            _reply(connection, loaded)
        return
    job, setting = loaded
    with setting.in_process():
        while (message := connection.recv_bytes()) != RELEASE:
            task = attempt(cloudpickle.loads, message)
            _reply(connection, Began(time.monotonic()))
            result = task if isinstance(task, Raised) else attempt(job, task)
            # Output would be lost to a later kill.
            files.flush([sys.stdout, sys.stderr, *inherited, *writers])
            if isinstance(result, Raised) and isinstance(result.error, SystemExit):
                os._exit(result.error.code if isinstance(result.error.code, int) else 1)
            _reply(connection, result)


def _reply(connection: Connection, message: Any) -> None:
    pickled = attempt(cloudpickle.dumps, message)
    connection.send_bytes(cloudpickle.dumps(pickled) if isinstance(pickled, Raised) else pickled)
