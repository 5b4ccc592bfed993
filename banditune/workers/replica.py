"""Rebuilds in a worker the modules that `copying` took from the caller, for one search."""

import functools
import sys
import threading
from contextlib import ExitStack
from importlib.util import module_from_spec, spec_from_file_location
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

from banditune.support.installed import is_own

# Closed after each search, which leaves the worker as it was for the next.
undo = ExitStack()
# What fits have asked for in vain. A fit may catch the exception, but cannot clear this.
missed: list[str] = []
# The caller's files that the job holds open for writing.
_writers: list[Any] = []


class NotCopied(BaseException):
    """A fit needs something that only the caller has. No handler of errors should take this."""


def _miss(what: str) -> NoReturn:
    missed.append(what)
    undo.callback(missed.clear)
    raise NotCopied(what)


class Missing:
    """Stands in for an object that cannot be pickled, which most fits never touch."""

    def __init__(self, kind: str) -> None:
        object.__setattr__(self, "kind", kind)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        _miss(f"an object of type {object.__getattribute__(self, 'kind')}")

    def __getattribute__(self, name: str) -> Any:
        # `isinstance` asks for the class of anything that it meets.
        return Missing if name == "__class__" else Missing._refuse(self)

    __setattr__ = __call__ = __bool__ = __len__ = __iter__ = __next__ = __str__ = _refuse
    __getitem__ = __setitem__ = __contains__ = __enter__ = __exit__ = __float__ = _refuse


class _Withheld(frozenset[str]):
    """Bars the import of the caller's modules that were not copied, as they may have changed."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name in self:
            _miss(f"the module {name}, by a computed name")


def begin(places: dict[str, tuple[str | None, list[str] | None]], withheld: set[str]) -> None:
    """Put empty modules, with the given file and package path, in place of any imported ones."""
    undo.callback(_restore, sys.modules.copy())
    for name in withheld:
        sys.modules.pop(name, None)
    sys.meta_path.insert(0, finder := _Withheld(withheld))
    undo.callback(sys.meta_path.remove, finder)
    for name, (file, path) in places.items():
        spec = spec_from_file_location(name, file) if file and name != "__main__" else None
        sys.modules[name] = module_from_spec(spec) if spec else ModuleType(name)
        if path is not None:
            sys.modules[name].__path__ = path


def _restore(before: dict[str, ModuleType]) -> None:
    for name, held in list(sys.modules.items()):
        file = getattr(held, "__dict__", {}).get("__file__") or ".py"
        if name not in before and is_own(name) and file.endswith(".py"):
            del sys.modules[name]
    sys.modules.update(before)


def lend(writers: list[Any]) -> None:
    """Keep the caller's files for `writer` until the search ends."""
    _writers[:] = map(undo.enter_context, writers)


def writer(number: int) -> Any:
    return _writers[number]


def module(name: str) -> ModuleType:
    return sys.modules[name]


def assign(name: str, key: str, value: Any) -> None:
    vars(sys.modules[name])[key] = value


def patch(holder: Any, name: str, value: Any) -> None:
    """Set an attribute until the search ends."""
    if name in vars(holder):
        undo.callback(setattr, holder, name, vars(holder)[name])
    else:
        undo.callback(delattr, holder, name)
    setattr(holder, name, value)


def new_function(code: CodeType, home: str, closure: tuple[CellType, ...] | None) -> FunctionType:
    return FunctionType(code, vars(sys.modules[home]), closure=closure)


def new_cell() -> CellType:
    return CellType()


def new_lock(kind: str) -> Any:
    return threading.RLock() if kind == "RLock" else threading.Lock()


def new_cache(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def fill(obj: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(obj, name, value)
