"""Pickles a job together with the user's modules as they are now.

A plain pickle names a module, and the worker imports it anew: that repeats the module's side
effects, and loses whatever the script has set in it. This pickle rebuilds the modules as it loads.
"""

import builtins
import functools
import io
import marshal
import os
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from enum import EnumType
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import call, getitem, methodcaller
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

import cloudpickle
from sklearn.utils import check_random_state

from banditune.support.installed import is_own, mentioned, own_modules, patches
from banditune.workers import parcel

MAIN = "__main__"
# A script often holds much data, so only what its code names is copied, unless it names these.
REFLECTION = frozenset({MAIN, "eval", "exec", "globals", "modules"})
# What the import system keeps in a module. A copy gets its own.
MACHINERY = frozenset({"__builtins__", "__loader__", "__spec__"})
# Annotations are copied unevaluated, since they may name types that only a type checker imports.
LABELS = ("__module__", "__name__", "__qualname__", "__doc__", "__annotate__")
FUNCTION_ATTRIBUTES = (*LABELS, "__defaults__", "__kwdefaults__", "__dict__")
LOCKS = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}
CACHED_FUNCTION = type(functools.cache(len))

# cloudpickle has one list of the modules to pickle by value, for all threads.
_registry_lock = threading.RLock()
# In a worker: what fits have asked for in vain. A fit may catch `NotCopied`, but not clear this.
missed: list[str] = []


class ModulePickler(parcel.ArrayPickler):
    """Pickles the user's code by value, and what cannot be pickled as a `_Missing`."""

    modules: dict[str, ModuleType]

    def dump(self, obj: Any) -> None:
        with _registry_lock, ExitStack() as stack:
            scout = _Scout(stack)
            steps, self.modules = scout.steps(obj), scout.modules
            super().dump(_Call(getitem, [*steps, obj], -1))

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if issubclass(kind, ModuleType) and self.modules.get(obj.__name__) == obj:
            return import_module, (obj.__name__,)
        if kind is FunctionType:
            name = obj.__globals__.get("__name__")
            if name in self.modules and vars(self.modules[name]) is obj.__globals__:
                # Unlike cloudpickle's copy, this one has its module's namespace for its globals.
                namespace = _Call(vars, _Call(import_module, name))
                attributes = {key: getattr(obj, key) for key in FUNCTION_ATTRIBUTES}
                parts = obj.__code__, namespace, None, None, obj.__closure__
                return FunctionType, parts, (None, attributes)
        if issubclass(kind, type | FunctionType | ModuleType):
            return super().reducer_override(obj)
        try:
            return self._reduce_instance(obj)
        except Exception:
            # Connections, generators and the like each refuse in their own way.
            return _Missing, (kind.__name__,)

    def _reduce_instance(self, obj: Any) -> Any:
        kind = type(obj)
        if kind in LOCKS:
            return methodcaller(LOCKS[kind]), (threading,)
        if kind is CodeType:
            # cloudpickle may drop the file's name, which tracebacks need.
            return marshal.loads, (marshal.dumps(obj),)
        if kind is CellType:
            # A state of (None, attributes) is set last, since a closure may hold its own function.
            with suppress(ValueError):  # The cell is empty.
                return kind, (), (None, {"cell_contents": obj.cell_contents})
            return kind, ()
        if _is_writer(obj):
            self.writers.append(obj)
            return getitem, (_Call(getattr, parcel, "received_writers"), len(self.writers) - 1)
        # ``from random import random`` holds the global generator itself.
        if obj is check_random_state(None):
            return check_random_state, (None,)
        if obj is random.seed.__self__:  # type: ignore[attr-defined]
            return getattr, (_Call(getattr, random, "seed"), "__self__")
        if (recipe := super().reducer_override(obj)) is NotImplemented:
            reducer = self.dispatch_table.get(kind)
            recipe = reducer(obj) if reducer else obj.__reduce_ex__(5)
        if not (isinstance(recipe, str) and self._copies(getattr(obj, "__module__", None))):
            return recipe
        # It pickles as its name in a module that the worker is not to import.
        if kind is CACHED_FUNCTION:
            decorator = _Call(functools.partial(functools.lru_cache, **obj.cache_parameters()))
            return call, (decorator, obj.__wrapped__)
        return _Missing, (kind.__name__,)

    def _copies(self, name: Any) -> bool:
        return name in self.modules


class _Scout(ModulePickler):
    """Pickles only to find the modules that an object leads to, and the patches to libraries."""

    def __init__(self, stack: ExitStack) -> None:
        super().__init__(io.BytesIO(), lambda _: False)
        self._stack, self._own, self.modules = stack, own_modules(), {}
        self._words: set[str] = set()
        self._patches: dict[tuple[int, str], _Call] = {}

    def steps(self, content: Any) -> list[_Call]:
        """Return the calls that rebuild the modules, name by name as an import would."""
        parcel.ArrayPickler.dump(self, content)
        while True:
            count = len(self.modules), len(self._words), len(self._patches)
            steps = [*self._assignments(), *self._patches.values()]
            parcel.ArrayPickler.dump(self, steps)
            if count == (len(self.modules), len(self._words), len(self._patches)):
                return steps

    def _assignments(self) -> Iterator[_Call]:
        if not self.modules:
            return
        # A function may import a module only when it runs.
        for name in self._own:
            if {name, name.rpartition(".")[2]} & self._words:
                self._copies(name)
        copied = sorted((name for name in self._own if name in self.modules), key=MAIN.__eq__)
        files = {name: vars(self._own[name]).get("__file__") for name in copied}
        on_disk = {name for name, module in self._own.items() if "__file__" in vars(module)}
        yield _Call(_replace_modules, files, on_disk - {*copied, MAIN})
        for name in copied:
            module, is_whole = _Call(import_module, name), name != MAIN or self._words & REFLECTION
            for key, value in vars(self._own[name]).copy().items():
                if key not in MACHINERY and (is_whole or key in self._words):
                    yield _Call(setattr, module, key, list(value) if key == "__path__" else value)

    def _copies(self, name: Any) -> bool:
        """Take in a module with its parents, if it is the user's."""
        if isinstance(name, str) and name in self._own and name not in self.modules:
            module = self.modules[name] = self._own[name]
            self._copies(name.rpartition(".")[0])
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                self._stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return name in self.modules

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        # Arrays and frames are slow to pickle, and seldom hold code.
        if hasattr(kind, "shape") and not is_own(kind.__module__):
            return int, ()
        if issubclass(kind, ModuleType) and self._copies(obj.__name__):
            self._words.add(obj.__name__)
        if kind is FunctionType and self._copies(obj.__globals__.get("__name__")):
            self._words |= mentioned(obj.__code__)
        elif issubclass(kind, type | FunctionType | ModuleType):
            changes = list(patches(obj))
            if self._copies(getattr(obj, "__module__", None)) and issubclass(kind, EnumType):
                # cloudpickle keeps only the name and the value of a member.
                held = ((member, *pair) for member in obj for pair in vars(member).items())
                changes += [change for change in held if not change[1].endswith("_")]
            for holder, name, value in changes:
                self._patches[id(holder), name] = _Call(_patch, holder, name, value)
        return super().reducer_override(obj)


class _Call:
    """Loads as the result of a call."""

    def __init__(self, function: Any, *args: Any) -> None:
        self._recipe = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe


def _is_writer(obj: Any) -> bool:
    """Whether an object is a plain file, open only for writing, that has no state but a buffer."""
    if type(obj) not in parcel.BUFFERED_FILES or obj.closed or obj.readable():
        return False
    raw = getattr(getattr(obj, "buffer", obj), "raw", None)
    return type(raw) is io.FileIO and os.path.isfile(str(raw.name))


class NotCopied(BaseException):
    """A fit needs something that only the caller has. ``except Exception`` must not catch this."""


def _miss(what: str) -> NoReturn:
    missed.append(what)
    parcel.cleanup.callback(missed.clear)
    raise NotCopied(what)


class _Missing:
    """Stands in for an object that cannot be pickled, which most fits never touch."""

    def __init__(self, kind: str) -> None:
        object.__setattr__(self, "kind", kind)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        _miss(f"an object of type {object.__getattribute__(self, 'kind')}")

    def __getattribute__(self, name: str) -> Any:
        # `isinstance` asks for the class of anything that it meets.
        return _Missing if name == "__class__" else _Missing._refuse(self)

    __setattr__ = __call__ = __bool__ = __len__ = __iter__ = __next__ = __str__ = _refuse
    __getitem__ = __setitem__ = __contains__ = __enter__ = __exit__ = __float__ = _refuse


class _Withheld(frozenset[str]):
    """Bars the import of the caller's modules that were not copied, as they may have changed."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name in self:
            _miss(f"the module {name}, by a computed name")


def _replace_modules(files: dict[str, str | None], withheld: set[str]) -> None:
    """Put empty modules in place of any imported ones, until the search ends."""
    parcel.cleanup.callback(_restore_modules, sys.modules.copy())
    for name in withheld:
        sys.modules.pop(name, None)
    sys.meta_path.insert(0, finder := _Withheld(withheld))
    parcel.cleanup.callback(sys.meta_path.remove, finder)
    for name, file in files.items():
        spec = spec_from_file_location(name, file) if file and name != MAIN else None
        sys.modules[name] = module_from_spec(spec) if spec else ModuleType(name)
        # C code that imports, such as ``time.strptime``, looks for this in its caller's globals.
        vars(sys.modules[name])["__builtins__"] = vars(builtins)


def _restore_modules(before: dict[str, ModuleType]) -> None:
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ".py"
        if name not in before and is_own(name) and file.endswith(".py"):
            del sys.modules[name]
    sys.modules.update(before)


def _patch(holder: Any, name: str, value: Any) -> None:
    """Set an attribute until the search ends."""
    if name in vars(holder):
        parcel.cleanup.callback(setattr, holder, name, vars(holder)[name])
    else:
        parcel.cleanup.callback(delattr, holder, name)
    setattr(holder, name, value)
