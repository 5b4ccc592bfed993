"""Keeps a paused training loop apart from the others in its process.

Each run has a thread of its own, which gives it its own PyTorch grad mode, scikit-learn
configuration and any other thread-local state. Only one is awake at a time, and what the whole
process shares is swapped at each pause.
"""

import contextvars
import ctypes
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.process import BaseProcess
from operator import length_hint
from queue import SimpleQueue
from subprocess import Popen
from types import GeneratorType, ModuleType
from typing import Any

import psutil
from joblib.parallel import get_active_backend

from banditune.support.process_state import ProcessState, seed_globally
from banditune.workers.calls import Setting

# After Ctrl-C, a run gets this long to unwind. One that is stuck in a library is left behind.
UNWIND_SECONDS = 2.0
# Ctrl-C is noticed within this time.
SIGNAL_SECONDS = 0.1
RANGE_ITERATOR = type(iter(range(0)))


class LiveRun:
    """The live training loop of one arm.

    Parameters
    ----------
    begin : callable
        Returns the iterator of scores.
    seed : int or None
        Seeds the run's global generators. If None, other runs are awake in this process at the
        same time, and nothing can be swapped.
    threaded : bool
        Whether it gets a thread of its own.

    Attributes
    ----------
    steps : int
        How many scores it has yielded.
    has_more : bool
        Whether it is paused in a loop over a range that has room for another step.
    """

    def __init__(self, begin: Callable[[], Iterator[Any]], seed: int | None, *, threaded: bool):
        self._begin, self._seed = begin, seed
        self._scores: Iterator[Any] | None = None
        self._state: ProcessState | None = None
        self._thread = _Coroutine() if threaded else None
        self._given: set[int] = set()
        self.steps, self.has_more, self._rounds_left = 0, False, 0

    def step(self) -> Any:
        """Return the next score, or raise `StopIteration`."""
        score = self._awake(self._next)
        self.steps += 1
        left = sum(length_hint(v) for v in self._variables() if type(v) is RANGE_ITERATOR)
        used = self._rounds_left - left if self.steps > 1 else 1
        self.has_more, self._rounds_left = 0 < used <= left, left
        return score

    def programs(self) -> list[psutil.Process]:
        """Return the live child processes that the loop holds in a variable or in its attribute."""
        found = []
        for value in self._variables():
            if id(value) in self._given or isinstance(value, type | ModuleType):
                continue
            for part in (value, *getattr(value, "__dict__", {}).values()):
                if issubclass(type(part), Popen | BaseProcess):
                    with suppress(psutil.Error, ValueError):  # It has ended.
                        if part.pid and (child := psutil.Process(part.pid)).status() != "zombie":
                            found.append(child)
        return found

    def close(self) -> None:
        """Run the loop's ``finally`` blocks, and end the programs that they leave running."""
        programs = self.programs()
        # A run that fails to tidy up has still given its scores.
        with suppress(Exception):
            self._awake(getattr(self._scores, "close", lambda: None))
        if self._thread:
            self._thread.stop()
        for program in programs:
            with suppress(psutil.Error):
                for process in (*program.children(recursive=True), program):
                    process.kill()

    def _next(self) -> Any:
        if self._scores is None:
            self._scores = self._begin()
            # What the loop was handed, such as its `self`, outlives it.
            self._given = set(map(id, self._variables()))
        return next(self._scores)

    def _awake(self, function: Callable[[], Any]) -> Any:
        with ExitStack() as stack:
            if self._seed is not None:
                stack.enter_context(self._own_state(self._seed))
            return self._thread.call(function) if self._thread else function()

    @contextmanager
    def _own_state(self, seed: int) -> Iterator[None]:
        outside = ProcessState()
        try:
            if self._state is None:
                seed_globally(seed)
            else:
                self._state.restore()
            yield
            self._state = ProcessState()
        finally:
            outside.restore()

    def _variables(self) -> list[Any]:
        """List the local variables and loop iterators of the generator, and of those it reads."""
        found = {id(self._scores): self._scores}
        waiting = [self._scores]
        while waiting:
            if type(holder := waiting.pop()) is GeneratorType:
                new = {id(v): v for v in gc.get_referents(holder) if id(v) not in found}
                found |= new
                waiting += new.values()
        return list(found.values())


class _Coroutine:
    """A thread that runs only while its caller waits, and starts with the caller's settings."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._is_stuck = False
        arguments = self._serve, Setting.here(*get_active_backend()), _torch_settings()
        # A daemon, so that a stuck run cannot hold up the program's exit.
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=arguments, daemon=True
        )
        self._thread.start()

    def call(self, function: Callable[[], Any]) -> Any:
        """Return or raise what `function` does in the thread."""
        if self._is_stuck:
            raise RuntimeError("The run is still busy with an interrupted step.")
        answer: Future[Any] = Future()
        try:
            self._calls.put((function, answer))
            # A signal that reaches another thread ends no wait, so the waits are short.
            while not wait([answer], SIGNAL_SECONDS).done:
                pass
            return answer.result()
        except BaseException:
            if not answer.done():
                # Python raises Ctrl-C in the main thread alone, so it is passed on.
                ident = ctypes.c_ulong(self._thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ident, ctypes.py_object(KeyboardInterrupt)
                )
                self._is_stuck = True
                with suppress(TimeoutError):
                    answer.exception(UNWIND_SECONDS)
            raise

    def stop(self) -> None:
        """End the thread, and wait for it unless it is stuck."""
        self._calls.put(None)
        self._thread.join(0 if self._is_stuck else None)

    def _serve(self, setting: Setting, torch_settings: list[tuple[Any, Any]]) -> None:
        with suppress(KeyboardInterrupt), setting.in_thread():
            for setter, value in torch_settings:
                setter(value)
            for function, answer in iter(self._calls.get, None):
                try:
                    answer.set_result(function())
                except BaseException as error:
                    answer.set_exception(error)


def _torch_settings() -> list[tuple[Any, Any]]:
    """Return the setters and values of what PyTorch keeps for each thread."""
    if not (torch := sys.modules.get("torch")):
        return []
    settings = [(torch.set_grad_enabled, torch.is_grad_enabled())]
    # Setting a default device slows every operation, so the CPU is left unsaid.
    if (device := torch.get_default_device()).type != "cpu":
        settings.append((torch.set_default_device, device))
    if torch.cuda.is_initialized():
        settings.append((torch.cuda.set_device, torch.cuda.current_device()))
    return settings
