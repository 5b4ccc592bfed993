"""Takes features out of cells that are no plain number, date or level."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banditune.support.arrays import Floats
from banditune.tables.columns import Reader
from banditune.tables.formats import LEVELS, NULL, NUMBERS, SAMPLE, STRAY_SHARE, Format
from banditune.tables.frames import Column
from banditune.tables.parsing import sample_of

# A hyphen that follows a letter is no minus sign.
NUMERAL = re.compile(r"(?:(?<!\S)-)?\d+(?:[.,]\d+|['’\s]\d{3})*")
# So many numbers from the start of a cell are tested: enough for a date or a size such as 2x3x4.
PROBED_NUMBERS = 6


def find_affixes(values: NDArray[Any]) -> Format | None:
    """Return the format of values such as ``USD 12``, if nearly all differ only in one number."""
    texts = [str(value).strip() for value in sample_of(values, SAMPLE)]
    [((prefix, *suffix), count)] = Counter(tuple(NUMERAL.split(t, 1)) for t in texts).most_common(1)
    if not suffix or count < (1 - STRAY_SHARE) * len(texts):
        return None
    return Format(NUMBERS, prefix=prefix.strip(), pattern=suffix[0].strip())


def numbers_in(texts: NDArray[Any]) -> list[Floats]:
    """Return each text's first number, its second, and so on, with NaN where it has none."""
    found = [NUMERAL.findall(text)[:PROBED_NUMBERS] for text in texts]
    return [Format(NUMBERS).parse(np.array(place, object))[1] for place in zip_longest(*found)]


class NumberedLevelsReader:
    """Reads recurring values such as ``85 m2`` both as numbers and as levels."""

    def __init__(self, column: Column, format: Format) -> None:
        self.format, self.category = format, Reader(column, Format(LEVELS))
        self.features = {"_number": 0, **self.category.features}

    def read(self, column: Column) -> Floats:
        """Return an array of shape (n_rows, 2)."""
        rows, values = column.distinct
        # A level may be written in any way, so one without a number is no cause for a warning.
        numbers = np.append(self.format.parse(values)[1], np.nan)[rows]
        return np.column_stack([numbers, self.category.read(column)])


class VectorReader:
    """Reads cells that each hold numbers under the same keys: lists, arrays or dicts."""

    def __init__(self, cell: Any) -> None:
        self.keys = tuple(cell if isinstance(cell, Mapping) else range(np.size(cell)))
        self.features = {f"_{key}": 0 for key in self.keys}

    def read(self, column: Column) -> Floats:
        """Return an array of shape (n_rows, n_keys)."""
        numbers = np.full((len(column.values), len(self.keys)), np.nan)
        try:
            for row in np.flatnonzero(~pd.isna(column.values)):
                cell = column.values[row]
                if isinstance(cell, Mapping) and len(cell) == len(self.keys):
                    cell = [cell[key] for key in self.keys]
                numbers[row] = np.reshape(cell, len(self.keys))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"Column {column.name!r} held {len(self.keys)} numbers in each cell of the "
                "training rows. Give each cell the same entries, or None."
            ) from error
        return np.where(np.isfinite(numbers), numbers, np.nan)


def find_vectors(column: Column) -> VectorReader | None:
    """Return a reader if every filled cell holds the same numeric entries."""
    first = column.values[np.argmin(pd.isna(column.values))]
    if isinstance(first, list | tuple | Mapping | np.ndarray):
        with suppress(ValueError):
            if (reader := VectorReader(first)).read(column).size:
                return reader
    return None


class PresenceReader:
    """Reads only whether each cell is filled."""

    features: ClassVar = {"_filled": 0}

    def read(self, column: Column) -> Floats:
        """Return an array of shape (n_rows, 1)."""
        rows, values = column.distinct
        filled = [not NULL.fullmatch(str(value).strip()) for value in values]
        return np.array([*filled, False], float)[rows, None]
