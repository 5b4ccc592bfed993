"""Turns a column into floats: a number, the parts of a date, or the code of a level."""

from calendar import THURSDAY
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from banditune.support.arrays import Floats
from banditune.support.warning import warn
from banditune.tables.formats import DATES, DAY, LEVELS, NULL, NUMBERS, Format
from banditune.tables.frames import Column

UNSEEN = -1.0
_DATE_PARTS = ("_days", "_day_of_year", "_weekday", "_hour")
_ANSWERS = {"true": 1, "yes": 1, "false": 0, "no": 0}


class Reader:
    """Learns the levels of one column from training rows, and turns such a column into floats.

    Attributes
    ----------
    format : Format
    levels : dict or None
        For a column of categories, the code of each, in an order that no dtype affects.
    aliases : dict
        The same codes by `_meaning`, for levels that come back in another spelling or type.
    """

    def __init__(self, column: Column, format: Format) -> None:
        self.format = format
        self.levels: dict[str | None, float] | None = None
        self.aliases: dict[Any, float] = {}
        if format.kind != LEVELS:
            return
        rows, values = column.distinct
        names = {_level(value).strip() for value in values}
        # pandas reads "NA" as missing and polars does not, so a lone such name is the missing
        # level. Beside true gaps it must mean something else.
        nulls = set(filter(NULL.fullmatch, names))
        names -= nulls if len(nulls) == 1 and (rows >= 0).all() else {""}
        self.levels = {name: float(code) for code, name in enumerate([*sorted(names), None])}
        for name, code in self.levels.items():
            if name is not None and (meaning := _meaning(name)) not in (name, None):
                self.aliases.setdefault(meaning, code)
        self.aliases[None] = self.levels[None]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "format" not in state:
            # Pickled by version 0.1, which matched levels exactly and kept dates of any year.
            kind = DATES if state.pop("_is_date") else LEVELS if state["levels"] else NUMBERS
            style = False if kind == NUMBERS else None
            state |= {"format": Format(kind, style, limits=(-np.inf, np.inf)), "aliases": {}}
        vars(self).update(state)

    @property
    def features(self) -> dict[str, int]:
        """The end of each feature's name, with its number of levels or else 0."""
        ends = _DATE_PARTS if self.format.kind == DATES else [""]
        return dict.fromkeys(ends, len(self.levels or ()))

    def read(self, column: Column) -> Floats:
        """Return an array of shape (n_rows, n_features): one feature, or a few for a date."""
        if self.levels is None:
            values = self.format.read(column)
            return _date_features(values) if self.format.kind == DATES else values[:, None]
        rows, values = column.distinct
        codes = [self._code(self.levels, _level(value)) for value in values]
        if column.values.dtype.kind == "M" and UNSEEN in codes:
            warn(
                f"Column {column.name!r} held levels in the training rows, but dates here, which "
                "count as unseen levels. Convert it with pandas.to_datetime before fitting too."
            )
        return np.array([*codes, self.levels[None]])[rows, None]

    def _code(self, levels: dict[str | None, float], name: str) -> float:
        if self.aliases and (name := name.strip()) not in levels:
            return self.aliases.get(_meaning(name), UNSEEN)
        return levels.get(name, UNSEEN)


def _level(value: Any) -> str:
    """Name a category; a missing value elsewhere in the column may have turned 3 into 3.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _meaning(name: str) -> Any:
    """Return what is left of a level once a file has been read as numbers: 7 of "007"."""
    if NULL.fullmatch(name):
        return None
    if not name[0].isalpha():
        with suppress(InvalidOperation):
            if (number := Decimal(name)).is_finite():
                return number
    return _ANSWERS.get(name.lower(), name)


def _date_features(seconds: Floats) -> Floats:
    """Return days since 1970, the day of the year, the day of the week and the hour."""
    moments, days = seconds.astype("datetime64[s]"), seconds / DAY
    in_year = (moments - moments.astype("datetime64[Y]")) / np.timedelta64(1, "D")
    # Day 0 was a Thursday, and Monday comes first so that the weekend is one range.
    return np.column_stack([days, in_year, (np.floor(days) + THURSDAY) % 7, days % 1 * 24])
