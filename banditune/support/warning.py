"""Warnings that point at the user's own call, however deep they are raised."""

import inspect
import warnings

# Context managers and scikit-learn's callback wrapper sit between our frames.
_OURS = ("banditune.", "contextlib.", "sklearn.callback.")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the nearest frame outside the library."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and f"{frame.f_globals.get('__name__')}.".startswith(_OURS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
