"""Starts the one worker of a search as a fork, which spares it a second or two of imports.

A fork shares its parent's open files and copies every library's state. That is faithful while the
parent only waits, but wrong among several workers, which are therefore new interpreters.

A fork copies the locks of other threads but not the threads, so a library that has any, as OpenMP
does once it has run in parallel, would hang in the copy. So only a process without them is forked.
"""

import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import ThreadpoolController, threadpool_limits

from banditune.workers import parcel

# The allocator that PyArrow loads, with pandas. Its own fork handlers look after this thread.
HARMLESS_THREAD = "jemalloc_bg_thd"


def fork(target: Callable[..., None], args: tuple[Any, ...], caps: dict[str, str]) -> Any:
    """Return a started process that calls `target`, or None if a fork would not be safe.

    After `args`, the target gets the inherited files that it may be writing to.
    """
    # Numba ends a fork that calls a parallel function, even if no thread has been started yet.
    if sys.platform != "linux" or threading.active_count() > 1 or "numba" in sys.modules:
        return None
    if others := _count_other_threads():
        # OpenBLAS ends its threads before a fork, so these may all be gone by then.
        pools = ThreadpoolController().select(internal_api="openblas").info()
        if others > sum(pool["num_threads"] - 1 for pool in pools):
            return None
    # Text that is waiting in a buffer would be written by both processes.
    writers = []
    if any(file.mode != "r" for file in psutil.Process().open_files()):
        writers = [obj for obj in gc.get_objects() if type(obj) in parcel.BUFFERED_FILES]
    parcel.flush(writers)
    process = multiprocessing.get_context("fork").Process(
        target=_begin, args=(target, (*args, writers), caps), daemon=True
    )
    # Python's warning about threads counts the harmless one too.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        process.start()
    if _count_other_threads():
        process.kill()
        process.join()
        return None
    return process


def _count_other_threads() -> int:
    names = []
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # The thread has just ended.
            names.append((thread / "comm").read_text(errors="replace").strip())
    return len(names) - names.count(HARMLESS_THREAD) - 1


def _begin(target: Callable[..., None], args: tuple[Any, ...], caps: dict[str, str]) -> None:
    """Make the copy behave as a new process would."""
    os.environ.update(caps)
    faulthandler.disable()
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    # Reopening gives the fork its own position in each file that is open for reading.
    for file in psutil.Process().open_files():
        if file.mode == "r":
            with open(f"/proc/self/fd/{file.fd}", "rb", buffering=0) as own:
                own.seek(file.position)
                os.dup2(own.fileno(), file.fd, inheritable=False)
    # The libraries read their variables when they were loaded, so they must be told.
    wanted = {"blas": caps["OPENBLAS_NUM_THREADS"], "openmp": caps["OMP_NUM_THREADS"]}
    threadpool_limits({api: int(cap) for api, cap in wanted.items() if cap.isdigit()})
    target(*args)
