"""Turns text into numbers or dates, in a given style. What cannot be read becomes NaN."""

import re
import warnings
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

import numpy as np
import pandas as pd
from dateutil import parser
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from banditune.support.arrays import Floats

# Below this many dates, parsing each is quicker than asking pandas for their format.
FEW_DATES = 24
_TRUTHS = {"true": 1.0, "false": 0.0}
_SIGNS = str.maketrans({"−": "-"} | dict.fromkeys("$€£¥₹%"))
# pandas drops thousands separators wherever they stand, so it would read "1,5" as 15.
_GROUPED = {
    mark: re.compile(
        rf"([-+]?)\s*([1-9]\d{{0,2}}(?:,\d\d)*(?:[{other}'’\s]\d{{3}})+|\d*)"
        rf"(?:[{mark}](\d*))?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_DURATION = re.compile(r"-?\d+ days?|(-?\d+ days?,? \+?)?\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?")
# Only where a date starts with two small numbers does the order of day and month matter.
_LEADING = re.compile(r"(?<![\d/.:-])(\d\d?)( ?[/.-] ?| )\d\d?\2\d")
_SHORT_YEAR = re.compile(r"(?<=[/.-])\d\d(?=[\s,]|$)")
# Spreadsheets write March 2024 as "Mar-24", in which dateutil would see a day.
_MONTH = re.compile(r"\s*[A-Za-z]{3}-\d\d\s*")
# dateutil reverses the sign of GMT+0900, as POSIX does, and ignores the offset of GMT +0900. So
# only the offset is kept, without the name before it or the one that JavaScript puts after it.
_ZONE = re.compile(r"(?:[A-Z]{3,5}|UT|gmt|utc)")
_NAMED_OFFSET = re.compile(
    rf"(:\d\d(?:[.,]\d+)?(?:\s?[AaPp][Mm])?|\d\s?[AaPp][Mm])\s*\(?{_ZONE.pattern}\s?"
    r"([-+−])(\d\d?)(?::?(\d\d))?\)?(?:\s*\(.*\))?\s*$"
)
_EPOCH = datetime(1970, 1, 1)


def sample_of(values: NDArray[Any], most: int) -> NDArray[Any]:
    """Return up to `most` of the values, the same ones on every call."""
    return np.random.default_rng(0).choice(values, min(most, len(values)), replace=False)


def parse_numbers(values: NDArray[Any], decimal_comma: bool) -> Floats:
    """Read numbers, truth values and durations, the last in seconds."""
    plain = ~pd.isna(pd.to_numeric(values, errors="coerce"))
    if decimal_comma:
        plain[plain] = [not (isinstance(v, str) and "." in v) for v in values[plain]]
    numbers = np.empty(len(values))
    # Python rounds the last digit correctly, which `to_numeric` does not always.
    numbers[plain] = values[plain].astype(float)
    mark = "," if decimal_comma else "."
    numbers[~plain] = [_number(str(value).strip(), mark) for value in values[~plain]]
    return numbers


def without_affixes(values: NDArray[Any], prefix: str, suffix: str) -> NDArray[Any]:
    """Return the values with a prefix and a suffix, such as a unit, taken off each text."""

    def bare(text: str) -> str:
        return text.strip().removeprefix(prefix).removesuffix(suffix)

    if not (prefix or suffix):
        return values
    return np.array([bare(v) if isinstance(v, str) else v for v in values], object)


def _number(text: str, mark: str) -> float:
    bare = text.translate(_SIGNS).strip()
    if bare.startswith("(") and bare.endswith(")"):
        bare = f"-{bare[1:-1]}"
    with suppress(ValueError):
        if match := _GROUPED[mark].fullmatch(bare):
            sign, whole, fraction, power = match.groups("")
            number = float(f"{sign}{''.join(filter(str.isdigit, whole))}.{fraction}{power}")
            return number / 100 if "%" in text else number
        if _DURATION.fullmatch(text):
            seconds = ":00" if text.count(":") == 1 else ""
            return float(pd.Timedelta(text + seconds).total_seconds())
    return _TRUTHS.get(text.lower(), np.nan)


def with_plain_offsets(values: NDArray[Any]) -> NDArray[Any]:
    """Return the values with each named offset, such as ``UTC+9``, written as ``+09:00``."""

    def plain(match: re.Match[str]) -> str:
        time, sign, hours, minutes = match.groups("00")
        return f"{time} {sign.translate(_SIGNS)}{hours:0>2}:{minutes}"

    texts = map(str, values)
    return np.array([_NAMED_OFFSET.sub(plain, t) if _ZONE.search(t) else t for t in texts], object)


def parse_dates(values: NDArray[Any], day_first: bool, zone: Any = None) -> Floats:
    """Read dates as seconds since 1970, moving those with an offset to the clock of `zone`.

    dateutil says what a text means. It is slow, so pandas reads the bulk, with formats that
    agree with dateutil on a sample.
    """

    def one_by_one(texts: NDArray[Any]) -> Floats:
        return np.array([_seconds(_moment(str(text), day_first), zone) for text in texts])

    seconds = np.full(len(values), np.nan)
    if len(values) > FEW_DATES:
        # pandas takes these two words for the present moment.
        pending = np.flatnonzero((values != "now") & (values != "today"))
        while len(pending) > FEW_DATES:
            sample = sample_of(values[pending], FEW_DATES)
            expected = one_by_one(sample)
            for form in _guess_formats(sample[~np.isnan(expected)], day_first):
                found = _with_format(sample, form, zone)
                read = ~np.isnan(found)
                if read.any() and (found == expected)[read].all():
                    seconds[pending] = _with_format(values[pending], form, zone)
                    pending = pending[np.isnan(seconds[pending])]
                    break
            else:
                break
    left = np.isnan(seconds)
    seconds[left] = one_by_one(values[left])
    return seconds


def parse_laid_out(values: NDArray[Any], layout: str) -> Floats:
    """Read dates in a layout of `strptime`, or else those that are written out in full."""
    texts = np.array([str(value).strip().removesuffix(".0") for value in values], object)
    seconds = _with_format(texts, layout, None)
    left = np.isnan(seconds)
    seconds[left] = _with_format(texts[left], "ISO8601", None)
    return seconds


def find_zone(values: NDArray[Any], day_first: bool) -> timezone | None:
    """Return the least offset that the dates state, which under daylight saving is winter's."""
    moments = filter(None, (_moment(text, day_first) for text in with_plain_offsets(values)))
    offsets = [offset for moment in moments if (offset := moment.utcoffset()) is not None]
    return timezone(min(offsets)) if offsets else None


def on_clock(utc: Any, zone: Any) -> Floats:
    """Return what the clock of `zone` shows at moments in UTC, as seconds since 1970."""
    local = pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).tz_localize(None)
    return as_seconds(local.to_numpy())


def as_seconds(moments: NDArray[Any]) -> Floats:
    """Return whole seconds since 1970."""
    return (moments.astype("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")


class _Calendar(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Choose the century as ``%y`` does. dateutil's own choice moves with today's date."""
        return year if century_specified or year > 99 else year + (1900 if year > 68 else 2000)


_PARSER = parser.parser(_Calendar())


def _moment(text: str, day_first: bool) -> datetime | None:
    if _MONTH.fullmatch(text):
        text = f"1-{text.strip()}"
    leading = _LEADING.search(text)
    options: dict[str, Any] = {
        "dayfirst": day_first and bool(leading),
        # A zone's bare name, such as IST, is ambiguous, and is ignored.
        "tzinfos": lambda name, offset: offset,
    }
    try:
        # dateutil fills in what a text leaves out. Two defaults show which parts those are.
        one, other = (_PARSER.parse(text, datetime(n, n, n), **options) for n in (1, 3))
        one.utcoffset()
    except ValueError, ArithmeticError:
        return None
    if (one.year, one.month) != (other.year, other.month):
        return None
    # Neither the range "10-50" nor the version "1.2.3" is a date.
    year = f"{one.year:04}"
    if (year[2:] if one.day == other.day else year) not in text:
        return None
    # dateutil swaps day and month where the order asked for is impossible.
    if leading and int(leading[1]) != (one.day if day_first else one.month):
        return None
    return one


def _seconds(moment: datetime | None, zone: Any) -> float:
    if moment is None:
        return np.nan
    if moment.tzinfo and zone is not None:
        # Placeholders at the ends of the calendar cannot be moved.
        with suppress(ValueError, OverflowError):
            moment = pd.Timestamp(moment).tz_convert(zone).to_pydatetime()
    return (moment.replace(tzinfo=None, microsecond=0) - _EPOCH).total_seconds()


def _guess_formats(sample: NDArray[Any], day_first: bool) -> list[str]:
    forms = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        for text in map(str, sample):
            first = day_first and bool(_LEADING.search(text))
            # pandas guesses only where the year has four digits.
            longer = _SHORT_YEAR.sub(r"20\g<0>", text, count=1)
            forms.append(
                guess_datetime_format(text, dayfirst=first)
                or (guess_datetime_format(longer, dayfirst=first) or "").replace("%Y", "%y")
            )
    return [form for form in dict.fromkeys(forms) if form]


def _with_format(texts: NDArray[Any], form: str, zone: Any) -> Floats:
    aware = "%z" in form.lower()
    if aware and zone is None:
        return np.full(len(texts), np.nan)
    moments = pd.to_datetime(texts, format=form, errors="coerce", utc=True, cache=False)
    return on_clock(moments, zone if aware else "UTC")
