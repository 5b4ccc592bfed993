"""Tells installed libraries from the user's own code, which may change from run to run."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_STANDARD = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")


def is_installed(file: str) -> bool:
    """Whether a source file belongs to Python or to an installed package."""
    return file.startswith(_STANDARD) or any(folder in file for folder in _FOLDERS)


def is_own(name: str) -> bool:
    """Whether the module of this name is the user's, and not Python's, a library's or ours."""
    package = name.partition(".")[0]
    if package == "banditune" or package in sys.builtin_module_names:
        return False
    held = getattr(sys.modules.get(package), "__dict__", {})
    place = held.get("__file__") or next(iter(held.get("__path__", ())), "")
    return package == "__main__" or not is_installed(place)


def own_modules() -> dict[str, ModuleType]:
    """Return the user's modules, in the order in which their imports ended."""
    own = {n: m for n, m in sys.modules.copy().items() if isinstance(m, ModuleType) and is_own(n)}
    libraries = {name.partition(".")[0] for name in own if _marks_library(own[name])}
    return {name: own[name] for name in own if name.partition(".")[0] not in libraries}


def _marks_library(module: ModuleType) -> bool:
    """Whether a module shows its package to be a library that lies outside site-packages."""
    file = Path(vars(module).get("__file__") or "")
    if file.name == "__init__.py":
        return any(file.parent.parent.glob(f"{file.parent.name}-*.dist-info"))
    return file.name.endswith(tuple(EXTENSION_SUFFIXES))


def patches(obj: Any) -> Iterator[tuple[Any, str, Any]]:
    """Yield each holder, name and function that the user has put into a library's module, or
    into a library's class, its bases and their modules.
    """
    if isinstance(obj, type):
        bases = [base for base in obj.__mro__ if not is_own(str(base.__module__))]
        holders = [*bases, *filter(None, (sys.modules.get(base.__module__) for base in bases))]
    else:
        holders = [obj] if isinstance(obj, ModuleType) and not is_own(obj.__name__) else []
    for holder in holders:
        for name, value in list(vars(holder).items()):
            if type(value) is FunctionType and not is_installed(value.__code__.co_filename):
                # Libraries generate functions too, in namespaces that are no module.
                home = value.__globals__.get("__name__")
                if home in sys.modules and is_own(home):
                    yield holder, name, value


def blocks(code: CodeType) -> Iterator[CodeType]:
    """Yield a piece of code and all that is nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from blocks(constant)


def mentioned(code: CodeType) -> set[str]:
    """Return the globals, attributes, modules and strings that a piece of code spells out."""
    words = (word for block in blocks(code) for word in (*block.co_names, *block.co_consts))
    return {word for word in words if isinstance(word, str)}
