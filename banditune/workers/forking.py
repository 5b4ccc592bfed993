"""Starts a worker as a fork of this process, which spares it a second or two of imports.

A fork copies the locks of other threads but not the threads, so a library that has any, as OpenMP
does once it has run in parallel, would hang in the copy. So only a process without them is forked.
"""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController, threadpool_limits

from banditune.support.installed import own_modules

# The allocator that PyArrow loads, with pandas. Its own fork handlers look after this thread.
HARMLESS_THREAD = "jemalloc_bg_thd"


def fork(target: Callable[..., None], args: tuple[Any, ...], caps: dict[str, str]) -> Any:
    """Return a started process that calls `target`, or None if a fork would not be safe."""
    if sys.platform != "linux" or threading.active_count() > 1:
        return None
    if others := _count_other_threads():
        # OpenBLAS ends its threads before a fork, so these may all be gone by then.
        pools = ThreadpoolController().select(internal_api="openblas").info()
        if others > sum(pool["num_threads"] - 1 for pool in pools):
            return None
    process: BaseProcess = multiprocessing.get_context("fork").Process(
        target=_begin, args=(target, args, caps), daemon=True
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
    np.random.seed()  # noqa: NPY002
    # The libraries read their variables when they were loaded, so they must be told.
    wanted = {"blas": caps["OPENBLAS_NUM_THREADS"], "openmp": caps["OMP_NUM_THREADS"]}
    threadpool_limits({api: int(cap) for api, cap in wanted.items() if cap.isdigit()})
    # The user's modules may hold files and connections, which processes must not share. They are
    # imported anew if needed, and the old ones are held here so that nothing of theirs is closed.
    _held = [sys.modules.pop(name) for name in own_modules() if name != "__main__"]
    target(*args)
