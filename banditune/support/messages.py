"""Wording shared by error messages."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggest(word: object, options: Iterable[str]) -> str:
    """Return a sentence that names the option nearest to `word`, or else all of them."""
    options = list(options)
    if nearest := get_close_matches(str(word), options, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from {', '.join(map(repr, options))}."
