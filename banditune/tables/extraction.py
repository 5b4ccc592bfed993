"""Takes features out of cells that are no plain number, date or level."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banditune.support.arrays import Floats
from banditune.tables.columns import Reader
from banditune.tables.formats import NULL, NUMBERS, SAMPLE, STRAY_SHARE, Format
from banditune.tables.frames import Column
from banditune.tables.parsing import sample_of

# A hyphen that follows a letter is no minus sign.
_NUMBER = re.compile(r"(?:(?<!\S)-)?\d+(?:[.,]\d+|['’\s]\d{3})*")
_CONTAINERS = (list, tuple, set, frozenset, Mapping, np.ndarray)
# So many numbers from the start of a cell are tested: enough for a date or a size such as 2x3x4.
PROBED_NUMBERS = 6


@dataclass(frozen=True)
class AffixReader:
    """Reads the number between a prefix and a suffix that the cells share, such as ``USD 12``.

    With a reader of `category`, the cell's level is a second feature.
    """

    prefix: str
    suffix: str
    format: Format
    category: Reader | None = None

    @classmethod
    def find(cls, column: Column) -> Self | None:
        """Return a reader if nearly all the values differ only in one number."""
        texts = [str(value).strip() for value in sample_of(column.distinct[1], SAMPLE)]
        [(affixes, count)] = Counter(tuple(_NUMBER.split(t, 1)) for t in texts).most_common(1)
        if len(affixes) != 2 or count < (1 - STRAY_SHARE) * len(texts):
            return None
        return cls(affixes[0].strip(), affixes[1].strip(), Format(NUMBERS))

    def bare(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the values without the prefix and the suffix."""

        def strip(text: str) -> str:
            return text.strip().removeprefix(self.prefix).removesuffix(self.suffix).strip()

        return np.array([strip(v) if isinstance(v, str) else v for v in values], object)

    def read(self, column: Column) -> Floats:
        """Return an array of shape (n_rows, 1), or with the level (n_rows, 2)."""
        rows, values = column.distinct
        if self.category is None:
            cells = np.append(self.bare(values), np.array([None]))[rows]
            return self.format.read(replace(column, values=cells))[:, None]
        # A level may be written in any way, so one without a number is no cause for a warning.
        numbers = np.append(self.format.parse(self.bare(values))[1], np.nan)[rows]
        return np.column_stack([numbers, self.category.read(column)])


@dataclass(frozen=True)
class VectorReader:
    """Reads cells that each hold numbers under the same `keys`: lists, arrays or dicts."""

    keys: tuple[Any, ...]

    def read(self, column: Column) -> Floats:
        """Return an array of shape (n_rows, n_keys)."""
        filled = np.flatnonzero(~pd.isna(column.values))
        try:
            vectors = np.array([self._entries(cell) for cell in column.values[filled]], float)
            vectors = vectors.reshape(len(filled), len(self.keys))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"Column {column.name!r} held {len(self.keys)} numbers in each cell of the "
                "training rows. Give each cell the same entries, or None."
            ) from error
        numbers = np.full((len(column.values), len(self.keys)), np.nan)
        numbers[filled] = np.where(np.isfinite(vectors), vectors, np.nan)
        return numbers

    def _entries(self, cell: Any) -> Any:
        if isinstance(cell, Mapping) and len(cell) == len(self.keys):
            return [cell[key] for key in self.keys]
        return np.ravel(cell)


def find_vectors(column: Column) -> VectorReader | None:
    """Return a reader if every filled cell holds the same numeric entries."""
    cells = column.values[~pd.isna(column.values)]
    if not (len(cells) and isinstance(cells[0], _CONTAINERS)):
        return None
    first: Any = cells[0]
    try:
        reader = VectorReader(tuple(first if isinstance(first, Mapping) else range(np.size(first))))
        reader.read(column)
    except ValueError:
        return None
    return reader if reader.keys else None


class PresenceReader:
    """Reads only whether each cell is filled."""

    def read(self, column: Column) -> Floats:
        """Return an array of shape (n_rows, 1)."""
        rows, values = column.distinct
        filled = [not NULL.fullmatch(str(value).strip()) for value in values]
        return np.array([*filled, False], float)[rows, None]


def holds_containers(column: Column) -> bool:
    """Whether most values are lists, dicts or the like, also as a text file stores them."""
    texts = [str(value).strip() for value in sample_of(column.distinct[1], SAMPLE)]
    return bool(np.mean([text[:1] + text[-1:] in ("[]", "{}", "()") for text in texts]) > 0.5)


def numbers_in(texts: list[str]) -> list[Floats]:
    """Return each text's first number, its second, and so on, with NaN where it has none."""
    found = [_NUMBER.findall(text)[:PROBED_NUMBERS] for text in texts]
    return [Format(NUMBERS).parse(np.array(place, object))[1] for place in zip_longest(*found)]


def without_numbers(texts: list[str]) -> NDArray[Any]:
    """Return what is left of each text without its numbers."""
    return np.array([_NUMBER.sub("", text) for text in texts], object)
