"""Decides whether a column holds numbers, dates or levels, and reads the first two."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banditune.support.arrays import Floats, Mask
from banditune.support.warning import warn
from banditune.tables import parsing
from banditune.tables.frames import Column

NUMBERS, DATES, LEVELS, EMPTY = "numbers", "dates", "levels", "empty"
# A column's commonest levels get a column each. One with more is also encoded by its target.
ONE_HOT_LEVELS = 12
# Readings are tried on this many distinct values first, so that names and prose cost little.
SAMPLE = 100
# Up to this share of the rows may be unreadable, and count as missing.
STRAY_SHARE = 0.1
DAY = 86400
YEAR = 365.2425 * DAY
# Databases write the years 1 and 9999 for "no date".
CALENDAR = (2 - 1970) * YEAR, (9998 - 1970) * YEAR
# Text that mostly parses to other years, such as "4821-07", is a code.
LIKELY_DATES = (1000 - 1970) * YEAR, (2300 - 1970) * YEAR

# How programs write a missing value, and how people and spreadsheets do.
NULL = re.compile(r"(?i)|#?n/?a|<na>|nan|nat|null|none|\\n")
_PLACEHOLDER = re.compile(
    rf"{NULL.pattern}|[-–—?.*_/:0\s]+|#[a-z/0]+[!?]|n\.[ad]\.?|nil|missing|unknown"
)
_CODE = re.compile(r"\s*(0\d+|\d{16,})\s*")
_MEASURE = re.compile(r"[-+]?\d[\d.,]*\s*([°%]?[^\W\d]{1,8}(/[^\W\d]{1,3})?)")
_COMPACT_DATE = re.compile(r"(19|20)\d{6}(\.0)?")
_SHORT_DATE = re.compile(r"(?P<first>\d\d)([/.-])\d\d\2(?P<last>\d\d)")
_STYLES = {
    NUMBERS: ("with a decimal point", "with a decimal comma"),
    DATES: ("month first", "day first"),
}
_REMEDY = "To settle it, convert the column with pandas.to_numeric or pandas.to_datetime"


@dataclass(frozen=True)
class Format:
    """How a column is written. It holds nothing that a model could learn from.

    Attributes
    ----------
    style : bool or None
        Whether text has decimal commas, or the day first. None if it has made no difference.
    zone : str, tzinfo or None
        The clock to which dates with an offset are moved. Without one, each keeps its own.
    strays : frozenset
        Unreadable values that are known to count as missing.
    limits : tuple of float
        Dates outside these, in seconds since 1970, count as missing.
    pattern : str
        The unit that follows each number, or the layout of dates that look like something else.
    prefix : str
        The text that stands before each number.
    plain_offsets : bool
        Whether ``GMT+9`` is ahead of UTC. Models from version 0.2 learnt it as behind.
    """

    kind: str
    style: bool | None = None
    zone: Any = None
    strays: frozenset[Any] = frozenset()
    limits: tuple[float, float] = CALENDAR
    pattern: str = ""
    prefix: str = ""
    plain_offsets: bool = True

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"plain_offsets": False} | state)

    def read(self, column: Column) -> Floats:
        """Return numbers, or dates as seconds since 1970, with NaN for what is missing."""
        held = column.values.dtype.kind
        if self.kind == EMPTY:
            return np.full(len(column.values), np.nan)
        if (self.kind, held) == (NUMBERS, "f"):
            values = column.values
        elif (self.kind, held) != (DATES, "M"):
            values = self._read_text(column)
        elif self.zone is None or column.zone is None:
            values = parsing.as_seconds(column.values)
        else:
            values = parsing.on_clock(column.utc, self.zone)
        low, high = self.limits if self.kind == DATES else (-np.inf, np.inf)
        return np.where((low < values) & (values < high), values, np.nan)

    def _read_text(self, column: Column) -> Floats:
        rows, values = column.distinct
        _, parsed, doubt = self.parse(values)
        if doubt is not None:
            _warn_of_doubt(column, self.kind, doubt)
        if new := [v for v in values[_unread(values, parsed)] if v not in self.strays]:
            problem = (
                f"Column {column.name!r} held {self.kind} in the training rows, but "
                f"{new[0]!r} cannot be read as they were."
            )
            if np.isnan(parsed).all():
                raise ValueError(f"{problem} Give the whole column one type.")
            warn(f"{problem} Such values count as missing. {_REMEDY}.")
        return np.append(parsed, np.nan)[rows]

    def parse(self, values: NDArray[Any]) -> tuple[bool | None, Floats, Any]:
        """Return the style that reads the most values, and what it makes of them.

        The third result is a value that the other style, if it is as good, reads differently.
        """
        styles = [False, True] if self.style is None else [self.style]
        readings: dict[bool, Floats] = {}
        try_sample = len(styles) > 1 and len(values) > SAMPLE
        for part in [parsing.sample_of(values, SAMPLE), values] if try_sample else [values]:
            readings = {style: self._parse(part, style) for style in styles}
            unread = {style: np.isnan(readings[style]).sum() for style in styles}
            styles = [style for style in styles if unread[style] == min(unread.values())]
        parsed = readings[styles[0]]
        if len(styles) == 1:
            return styles[0], parsed, None
        differ = (parsed != readings[True]) & ~(np.isnan(parsed) & np.isnan(readings[True]))
        if not differ.any():
            return None, parsed, None
        # Points that stand in every number are decimal points, as any program would take them.
        points = self.kind == NUMBERS and all("." in str(v) for v in values[np.isfinite(parsed)])
        return False, parsed, None if points else values[differ][0]

    def _parse(self, values: NDArray[Any], style: bool) -> Floats:
        if self.pattern and self.kind == DATES:
            return parsing.parse_laid_out(values, self.pattern)
        if self.kind == NUMBERS:
            bare = parsing.without_affixes(values, self.prefix, self.pattern)
            return parsing.parse_numbers(bare, style)
        texts = parsing.with_plain_offsets(values) if self.plain_offsets else values
        return parsing.parse_dates(texts, style, self.zone)


def find_format(column: Column) -> Format:
    """Return how a column is written, with a warning if its values leave that open."""
    if column.values.dtype != object:
        if np.isnan(column.values).all():
            return Format(EMPTY)
        if column.values.dtype.kind == "M":
            return Format(DATES, zone=column.zone)
        ends = np.nanmin(column.values), np.nanmax(column.values)
        could_be_dates = all(_COMPACT_DATE.fullmatch(str(end)) for end in ends)
        return (could_be_dates and _laid_out(column)) or Format(NUMBERS)
    rows, values = column.distinct
    if all(NULL.fullmatch(str(value).strip()) for value in values):
        return Format(EMPTY)
    if format := _laid_out(column):
        return format
    guess = guess_format(parsing.sample_of(values, SAMPLE))
    if guess.kind == LEVELS or (guess.kind == NUMBERS and column.declared):
        return Format(LEVELS)
    style, parsed, doubt = guess.parse(values)
    if guess.kind == NUMBERS and _are_codes(values, parsed):
        return Format(LEVELS)
    unread = _unread(values, parsed)
    strays = values[unread]
    # A word such as "pending" stands for no value, but "<5" or "31/02/2020" was meant as one.
    meant = [value for value in strays if re.search(r"[^\D0]", str(value))]
    if meant or len(strays) > 1:
        if len(values) <= ONE_HOT_LEVELS and guess.kind == NUMBERS:
            return Format(LEVELS)
        mixed = f"Column {column.name!r} mixes {guess.kind} with {(meant or strays)[0]!r}"
        if len(strays) > 1 and unread[rows[rows >= 0]].mean() > STRAY_SHARE:
            if not column.declared:
                warn(f"{mixed}, so it is read as levels. {_REMEDY}, or to the category type.")
            return Format(LEVELS)
        if meant:
            warn(f"{mixed}. Such values count as missing. {_REMEDY}, or to the category type.")
    if doubt is not None:
        _warn_of_doubt(column, guess.kind, doubt)
    return replace(guess, style=style, strays=frozenset(strays))


def guess_format(sample: NDArray[Any]) -> Format:
    """Return the kind that reads most of a sample, with its style left open."""
    for kind in (NUMBERS, DATES):
        style, parsed, _ = Format(kind).parse(sample)
        low, high = LIKELY_DATES if kind == DATES else (-np.inf, np.inf)
        unlikely = (parsed < low) | (parsed > high)
        if (~np.isnan(parsed) & ~unlikely).sum() > (_unread(sample, parsed) | unlikely).sum():
            zone = parsing.find_zone(sample, bool(style)) if kind == DATES else None
            return Format(kind, zone=zone)
    units = {match and match[1] for match in map(_MEASURE.fullmatch, _filled(sample))}
    if len(sample) > ONE_HOT_LEVELS and len(units) == 1 and (unit := units.pop()):
        return Format(NUMBERS, pattern=unit)
    return Format(LEVELS)


def _laid_out(column: Column) -> Format | None:
    """Return the format of dates such as 20240301 and 24-03-01, if every value is one."""
    values = column.distinct[1]
    texts = _filled(parsing.sample_of(values, SAMPLE))
    if len(texts) <= ONE_HOT_LEVELS:
        return None
    if all(map(_COMPACT_DATE.fullmatch, texts)):
        pattern = "%Y%m%d"
    elif all(matches := [_SHORT_DATE.fullmatch(text) for text in texts]):
        first, last = ([int(m[end]) for m in filter(None, matches)] for end in ("first", "last"))
        # Days run from 1 to 31. Years go beyond that, or else mostly span less.
        is_sure = max(first) > 31
        if not (is_sure or 2 * np.ptp(first) < np.ptp(last)):
            return None
        pattern = "%y{0}%m{0}%d".format(texts[0][2])
    else:
        return None
    if _unread(values, parsing.parse_laid_out(values, pattern)).any():
        return None
    if pattern.startswith("%y") and not is_sure:
        warn(f"Column {column.name!r} is ambiguous: {texts[0]!r} is read year first. {_REMEDY}.")
    return Format(DATES, style=False, pattern=pattern)


def _filled(values: NDArray[Any]) -> list[str]:
    texts = (str(value).strip() for value in values)
    return [text for text in texts if not _PLACEHOLDER.fullmatch(text)]


def _are_codes(values: NDArray[Any], parsed: Floats) -> bool:
    """Whether whole numbers have leading zeros, or more digits than a float keeps."""
    whole = not (parsed[np.isfinite(parsed)] % 1).any()
    return whole and any(isinstance(value, str) and _CODE.fullmatch(value) for value in values)


def _unread(values: NDArray[Any], parsed: Floats) -> Mask:
    """Mark the values that were not parsed and are no usual placeholder."""
    unread = np.isnan(parsed)
    unread[unread] = [not _PLACEHOLDER.fullmatch(str(value).strip()) for value in values[unread]]
    return unread


def _warn_of_doubt(column: Column, kind: str, value: Any) -> None:
    warn(
        f"Column {column.name!r} is ambiguous: {value!r} can be read {' or '.join(_STYLES[kind])}, "
        f"and no other value tells which. It is read {_STYLES[kind][0]}. {_REMEDY}."
    )
