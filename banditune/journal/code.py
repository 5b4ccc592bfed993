"""What determines the behaviour of a function, a class or a module.

Installed code is known by its name and version. The user's own is known by its bytecode and the
values that it reads, so moving it or editing a comment changes nothing.
"""

import dis
import hashlib
import importlib
import importlib.util
import sys
from collections import deque
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from banditune.support.installed import blocks, is_installed
from banditune.support.moved import released_name

# A call of one of these changes the container that it is called on.
MUTATORS = frozenset({"add", "append", "appendleft", "extend", "insert", "setdefault", "update"})
# What a log, a counter or a cache is made of.
TALLIES = (int, float, list, dict, set, deque)


def describe_code(obj: Any) -> tuple[Any, ...] | None:
    """Return simpler values that determine a piece of code, or None for anything else."""
    if isinstance(obj, CodeType):
        signature = obj.co_argcount, obj.co_kwonlyargcount, obj.co_varnames
        return "code", obj.co_code, obj.co_consts, obj.co_names, obj.co_exceptiontable, signature
    if isinstance(obj, ModuleType):
        return "module", obj.__name__, _release(obj.__name__) if _is_library(obj) else None
    if isinstance(obj, type | FunctionType) and _is_exported(obj):
        return "library", *released_name(obj), _release(obj.__module__)
    if isinstance(obj, type):
        return "class", obj.__name__, obj.__bases__, _members(obj)
    if isinstance(obj, FunctionType):
        return "function", *_function(obj)
    if isinstance(obj, property):
        return "property", obj.fget, obj.fset
    if isinstance(obj, staticmethod | classmethod):
        return type(obj), obj.__func__
    if callable(obj) and "__wrapped__" in getattr(obj, "__dict__", ()):
        # A caching or compiling decorator, which pickles by name or with a random id.
        return type(obj), obj.__wrapped__
    return None


def _is_library(module: ModuleType) -> bool:
    package = module.__name__.partition(".")[0]
    if package == "banditune" or package in sys.builtin_module_names:
        return True
    return package != "__main__" and is_installed(getattr(module, "__file__", None) or "")


def _is_exported(obj: type | FunctionType) -> bool:
    """Whether a library holds the object under its name, rather than having made it on request."""
    found: Any = sys.modules.get(obj.__module__)
    if found is None or found.__name__ != obj.__module__ or not _is_library(found):
        return False
    if obj.__module__ == "builtins":
        return True
    for name in obj.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is obj


@cache
def _release(name: str) -> tuple[str, str] | None:
    """Return a library module's version, and its content in case the version was not raised."""
    package = name.partition(".")[0]
    # The journal's own version covers banditune, so that an upgrade can finish a search.
    if package == "banditune" or package in sys.stdlib_module_names:
        return None
    file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    source = file.read_bytes() if file.suffix == ".py" and file.is_file() else b""
    version = getattr(sys.modules.get(package), "__version__", "")
    return str(version), hashlib.sha256(source).hexdigest()


def _members(cls: type) -> list[tuple[str, Any]]:
    methods = [getattr(member, "__func__", member) for member in vars(cls).values()]
    written = {name for m in methods if isinstance(m, FunctionType) for name in _written(m)}
    # Python adds special attributes of its own, some only once the class has been pickled.
    members = {
        name: member
        for name, member in vars(cls).items()
        if isinstance(member, FunctionType | staticmethod | classmethod)
        or not (name.startswith("__") and name.endswith("__"))
    }
    return _inputs(members, written)


def _function(function: FunctionType) -> tuple[Any, ...]:
    code, defaults = function.__code__, (function.__defaults__, function.__kwdefaults__)
    written = set() if is_installed(code.co_filename) else _written(function)
    return code, defaults, _inputs(values_read(function), written)


def values_read(function: FunctionType) -> dict[str, Any]:
    """Return a function's closure, its globals, and what it names in the user's modules."""
    code = function.__code__
    values: dict[str, Any] = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            values[name] = cell.cell_contents
    if is_installed(code.co_filename):
        # Made by a library, as by a decorator. What the user gave it is in the closure.
        return values
    names: set[str] = set()
    for block in blocks(code):
        names.update(block.co_names)
        steps = [step for step in dis.get_instructions(block) if step.opname != "EXTENDED_ARG"]
        for index, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
                values[step.argval] = function.__globals__[step.argval]
            elif step.opname == "IMPORT_NAME":
                name = "." * steps[index - 2].argval + step.argval
                values[f"import {name}"] = _own_module(name, function)
    _add_attributes(values, names)
    return values


def _own_module(name: str, function: FunctionType) -> ModuleType | None:
    """Return the module that a function imports when it runs, if it is the user's own."""
    with suppress(ImportError, ValueError):
        name = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
        spec = importlib.util.find_spec(name.partition(".")[0])
        if spec and spec.has_location and not is_installed(spec.origin or ""):
            return importlib.import_module(name)
    return None


def _add_attributes(values: dict[str, Any], names: set[str]) -> None:
    """Follow uses such as ``helpers.loss`` into the user's own modules."""
    pending, seen = sorted(values), set()
    for path in pending:
        module = values[path]
        if isinstance(module, ModuleType) and module not in seen and not _is_library(module):
            seen.add(module)
            for name in sorted(names & vars(module).keys()):
                values[f"{path}.{name}"] = vars(module)[name]
                pending.append(f"{path}.{name}")


def _inputs(values: dict[str, Any], written: set[str]) -> list[tuple[str, Any]]:
    """Leave out the logs, counters and caches that the code fills: they differ after any run."""
    return [
        (name, values[name])
        for name in sorted(values)
        if not (name.rpartition(".")[2] in written and isinstance(values[name], TALLIES))
    ]


def _written(function: FunctionType) -> set[str]:
    """Return the outer variables and the attributes that a function assigns or adds to."""
    names = set()
    for block in blocks(function.__code__):
        steps = list(dis.get_instructions(block))
        # Each step of a chain such as ``self.calls[key]`` starts at the same place in the source.
        targets = {
            _start(step)
            for step in steps
            if step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR")
            or (step.opname == "LOAD_ATTR" and step.argval in MUTATORS)
        } - {None}
        names |= {s.argval for s in steps if isinstance(s.argval, str) and _start(s) in targets}
    return names


def _start(step: dis.Instruction) -> tuple[int | None, int] | None:
    place = step.positions
    return None if not place or place.col_offset is None else (place.lineno, place.col_offset)
