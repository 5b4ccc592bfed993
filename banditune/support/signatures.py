"""Reads the signatures of the user's functions."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return a signature, even if its annotations name types that only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)
