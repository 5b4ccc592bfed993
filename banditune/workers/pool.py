"""Starts and ends worker processes, and keeps idle ones warm between searches."""

import multiprocessing
import os
import signal
import sys
import threading
import weakref
from contextlib import suppress
from typing import Any

import joblib
import psutil
from joblib.externals.loky.backend import get_context

from banditune.support.scratch import remove_scratch
from banditune.workers import child, forking

# Environment variables that cap the threads of numerical libraries, which read them only once.
ThreadCaps = dict[str, str]


class Worker:
    """One process with its own pipe, so that its death says which fit to blame and harms no other.

    Neither forks nor loky's processes import ``__main__``, which is why scripts need no guard.
    """

    def __init__(self, caps: ThreadCaps, *, may_fork: bool) -> None:
        self.caps = caps
        self.has_job = self.is_reused = False
        self.connection, their_connection = multiprocessing.Pipe()
        their_lifeline, self._lifeline = multiprocessing.Pipe(duplex=False)
        _everyone.add(self)
        args = their_connection, their_lifeline
        # multiprocessing bars a daemon's children as possible orphans. These die with the parent.
        parent = multiprocessing.current_process()
        with _lock, their_connection, their_lifeline:
            was_daemon, parent.daemon = parent.daemon, False
            try:
                self.process: Any = forking.fork(child.serve, args, caps) if may_fork else None
                self.is_fork = self.process is not None
                if not self.is_fork:
                    self.process = get_context("loky").Process(
                        target=child.serve, args=args, env=caps, daemon=True
                    )
                    self.process.start()
            finally:
                parent.daemon = was_daemon
            self._handle = psutil.Process(self.process.pid)

    def kill(self) -> str:
        """End the process and its children, and say how it ended."""
        child.kill_tree(self._handle)
        self.process.join()
        self.disconnect()
        remove_scratch(self.process.pid)
        code = self.process.exitcode or 0
        if code >= 0:
            return f"exit code {code}"
        with suppress(ValueError):
            return signal.Signals(-code).name
        return f"signal {-code}"

    def disconnect(self) -> None:
        self.connection.close()
        self._lifeline.close()


_lock = threading.Lock()
_idle: list[Worker] = []
_everyone: weakref.WeakSet[Worker] = weakref.WeakSet()


def thread_caps(backend: joblib.ParallelBackendBase, size: int) -> ThreadCaps:
    """Share the cores among the workers, unless the user has set a cap, as joblib does."""
    share, chosen = max(joblib.cpu_count() // size, 1), backend.inner_max_num_threads
    caps = {
        name: str(chosen or os.environ.get(name, share)) for name in backend.MAX_NUM_THREADS_VARS
    }
    # LightGBM, and ``n_jobs=-1`` in an estimator, ignore those variables and ask joblib.
    return caps | {"LOKY_MAX_CPU_COUNT": str(chosen or share)}


def hire(caps: ThreadCaps, *, may_fork: bool) -> Worker:
    """Return a warm worker if there is one, and otherwise one that is starting."""
    with _lock:
        for worker in list(_idle):
            if not worker.process.is_alive():
                _idle.remove(worker)
                worker.disconnect()
            elif worker.caps == caps:
                _idle.remove(worker)
                return worker
    return Worker(caps, may_fork=may_fork)


def release(worker: Worker) -> None:
    """Have an idle worker drop its job, and keep it for a later search.

    A fork is ended instead: it is quick to make, and holds on to the caller's memory and files.
    """
    if worker.is_fork:
        worker.kill()
        return
    if worker.has_job:
        with suppress(OSError):
            worker.connection.send_bytes(child.RELEASE)
    worker.has_job, worker.is_reused = False, True
    with _lock:
        _idle.append(worker)


def _disown() -> None:
    """A forked copy must neither use its parent's workers nor keep their lifelines open."""
    global _lock
    _lock = threading.Lock()
    _idle.clear()
    for worker in _everyone:
        worker.disconnect()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
