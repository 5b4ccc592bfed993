"""Pickles a job together with the user's modules as they are now.

A plain pickle names a module, and the worker imports it anew: that repeats the module's side
effects, and loses whatever the script has set in it. `replica` rebuilds such copies in the worker.
"""

import functools
import io
import marshal
import random
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from enum import EnumType
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
from sklearn.utils import check_random_state

from banditune.support.installed import is_own, mentioned, own_modules, patches
from banditune.workers import files, replica
from banditune.workers.parcel import Pickler

MAIN = "__main__"
# A script often holds much data, so only what its code names is copied, unless it names these.
REFLECTION = frozenset({MAIN, "eval", "exec", "globals", "modules"})
# What the import system keeps in a module. A copy gets its own.
MACHINERY = frozenset({"__builtins__", "__loader__", "__path__", "__spec__"})
FUNCTION_ATTRIBUTES = (
    "__module__",
    "__name__",
    "__qualname__",
    "__doc__",
    "__annotations__",
    "__defaults__",
    "__kwdefaults__",
    "__dict__",
)
LOCKS = (type(threading.Lock()), type(threading.RLock()))
CACHED_FUNCTION = type(functools.cache(len))

# cloudpickle has one list of the modules to pickle by value, for all threads.
_registry_lock = threading.RLock()


class _Call:
    """Loads as the result of a call."""

    def __init__(self, function: Any, *args: Any) -> None:
        self._recipe = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe


def dump(content: Any, file: Any, **options: Any) -> list[Any]:
    """Pickle a list that ends in `content`, and whose other items rebuild what it needs.

    Return the files that it holds open for writing, which the worker must be given.
    """
    with _registry_lock, ExitStack() as stack:
        reach = _Reach(stack)
        _Copier(reach, file, **options).dump([*reach.steps(content), content])
        return reach.writers


class _Reach:
    """The user's modules that an object leads to, and the user's patches to libraries."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.modules: set[str] = set()
        self.names: set[str] = set()
        self.patches: dict[tuple[int, str], _Call] = {}
        self.writers: list[Any] = []

    @functools.cached_property
    def _copyable(self) -> dict[str, ModuleType]:
        return own_modules()

    def add(self, name: Any) -> ModuleType | None:
        """Take in a module with its parents, and return it, if it is one to copy."""
        if not (isinstance(name, str) and name and is_own(name) and name in self._copyable):
            return None
        module = self._copyable[name]
        if name not in self.modules:
            self.modules.add(name)
            self.add(name.rpartition(".")[0])
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                self._stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return module

    def repeat(self, changes: Iterable[tuple[Any, str, Any]]) -> None:
        """Have the worker set each holder's attribute to its value."""
        for holder, name, value in changes:
            self.patches[id(holder), name] = _Call(replica.patch, holder, name, value)

    def steps(self, content: Any) -> list[_Call]:
        """Return the calls that rebuild the modules, name by name as an import would."""
        scout = _Scout(self, io.BytesIO(), protocol=5, buffer_callback=lambda _: None)
        scout.dump(content)
        while True:
            count = len(self.modules), len(self.names), len(self.patches)
            steps = list(self._assignments()) if self.modules else []
            steps += self.patches.values()
            scout.dump(steps)
            if count == (len(self.modules), len(self.names), len(self.patches)):
                return steps

    def _assignments(self) -> Iterator[_Call]:
        # A function may import a module only when it runs.
        for name in self._copyable:
            if {name, name.rpartition(".")[2]} & self.names:
                self.add(name)
        on_disk = [name for name, module in self._copyable.items() if "__file__" in vars(module)]
        copied = sorted((n for n in self._copyable if n in self.modules), key=MAIN.__eq__)
        places = {name: _place(self._copyable[name]) for name in copied}
        yield _Call(replica.begin, places, set(on_disk) - self.modules - {MAIN})
        for name in copied:
            whole = name != MAIN or self.names & REFLECTION
            for key, value in vars(self._copyable[name]).copy().items():
                if key not in MACHINERY and (whole or key in self.names):
                    yield _Call(replica.assign, name, key, value)


def _place(module: ModuleType) -> tuple[str | None, list[str] | None]:
    path = vars(module).get("__path__")
    return vars(module).get("__file__"), None if path is None else list(path)


class _Copier(Pickler):
    """Pickles the user's code by value, and what cannot be pickled as a `replica.Missing`."""

    def __init__(self, reach: _Reach, file: Any, **options: Any) -> None:
        super().__init__(file, **options)
        self._reach = reach

    def reducer_override(self, obj: Any) -> Any:
        reach, kind = self._reach, type(obj)
        if issubclass(kind, ModuleType) and reach.add(obj.__name__) == obj:
            reach.names.add(obj.__name__)
            return replica.module, (obj.__name__,)
        if kind is FunctionType:
            home = reach.add(obj.__globals__.get("__name__"))
            if home and vars(home) is obj.__globals__:
                reach.names |= mentioned(obj.__code__)
                return _reduce_function(obj, home)
        if issubclass(kind, type | FunctionType | ModuleType):
            reach.add(getattr(obj, "__module__", None))
            reach.repeat(patches(obj))
            if issubclass(kind, EnumType) and obj.__module__ in reach.modules:
                # cloudpickle keeps only the name and the value of a member.
                held = ((member, *pair) for member in obj for pair in vars(member).items())
                reach.repeat(change for change in held if not change[1].endswith("_"))
            return super().reducer_override(obj)
        try:
            return self._reduce_instance(obj)
        except Exception:
            # Connections, generators and the like each refuse in their own way.
            return replica.Missing, (kind.__name__,)

    def _reduce_instance(self, obj: Any) -> Any:
        kind = type(obj)
        if kind in LOCKS:
            return replica.new_lock, (kind.__name__,)
        if kind is CodeType:
            # cloudpickle may drop the file's name, which tracebacks need.
            return marshal.loads, (marshal.dumps(obj),)
        if kind is CellType:
            # Filled afterwards, since a closure may hold its own function.
            return replica.new_cell, (), _contents(obj), None, None, replica.fill
        if files.is_writer(obj):
            if obj not in (writers := self._reach.writers):
                writers.append(obj)
            return replica.writer, (writers.index(obj),)
        # ``from random import random`` holds the global generator itself.
        if obj is check_random_state(None):
            return check_random_state, (None,)
        if obj is random.seed.__self__:  # type: ignore[attr-defined]
            return getattr, (_Call(getattr, random, "seed"), "__self__")
        if (recipe := super().reducer_override(obj)) is NotImplemented:
            reducer = self.dispatch_table.get(kind)
            recipe = reducer(obj) if reducer else obj.__reduce_ex__(5)
        if not (isinstance(recipe, str) and self._reach.add(getattr(obj, "__module__", None))):
            return recipe
        # It pickles as its name in a module that the worker is not to import.
        if kind is CACHED_FUNCTION:
            return replica.new_cache, (obj.__wrapped__, obj.cache_parameters())
        return replica.Missing, (kind.__name__,)


class _Scout(_Copier):
    """Pickles only to see what is reached, and so passes over the data."""

    def reducer_override(self, obj: Any) -> Any:
        if hasattr(type(obj), "shape") and not is_own(type(obj).__module__):
            return int, ()
        return super().reducer_override(obj)


def _contents(cell: CellType) -> dict[str, Any]:
    with suppress(ValueError):  # The cell is empty.
        return {"cell_contents": cell.cell_contents}
    return {}


def _reduce_function(function: FunctionType, home: ModuleType) -> tuple[Any, ...]:
    """Unlike cloudpickle's copy, this one has its module's namespace for its globals."""
    parts = function.__code__, home.__name__, function.__closure__
    state = {n: getattr(function, n) for n in FUNCTION_ATTRIBUTES}
    return replica.new_function, parts, state, None, None, replica.fill
