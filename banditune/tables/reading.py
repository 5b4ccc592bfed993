"""Reads a raw table once, into the numbers from which every fold and family starts."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils import _safe_indexing
from sklearn.utils.extmath import randomized_svd

from banditune.space.families import Branch
from banditune.support.arrays import Floats, Ints, count_rows
from banditune.support.warning import warn
from banditune.tables.columns import DATE_PARTS, Reader
from banditune.tables.evidence import (
    DISTINCT_SHARE,
    EITHER,
    MANY_VALUES,
    NAMED,
    SORTED,
    Evidence,
)
from banditune.tables.extraction import (
    AffixReader,
    PresenceReader,
    VectorReader,
    find_vectors,
    holds_containers,
    numbers_in,
    without_numbers,
)
from banditune.tables.formats import (
    DATES,
    EMPTY,
    LEVELS,
    NUMBERS,
    SAMPLE,
    STRAY_SHARE,
    Format,
    find_format,
    guess_format,
)
from banditune.tables.frames import Column, read_columns
from banditune.tables.parsing import sample_of
from banditune.tables.references import needed_columns

TEXT, DROPPED = "text", "dropped"
KINDS = {NUMBERS: "number", DATES: "date", LEVELS: "category", EMPTY: DROPPED}
# A text is read up to this length. Its vocabulary is learnt from about this many characters.
LONGEST_TEXT, LEARNT_CHARACTERS = 2000, 2_000_000
MOST_TERMS, TOPICS = 30_000, 16
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_SIGN = "\u3040-\u9fff"
_WORD, _TERM = re.compile(rf"[{_SIGN}]|\S*[^\W\d]\S*"), rf"[{_SIGN}]|[^\W{_SIGN}]+"
# A column that cannot be read is tested on this many rows, which show any link worth a warning.
PROBED_ROWS = 5000

_SPLIT = "Give each part that matters a column of its own, as numbers, dates or levels."
_LOST = f"is dropped, as its values seldom recur, yet the target depends on them. {_SPLIT}"
_ONLY_PRESENCE = f"is read only as filled or not, yet the target may depend on its values. {_SPLIT}"
_UNREAD_NUMBERS = f"holds numbers that cannot be read, and the target depends on them. {_SPLIT}"
_CONTAINERS = f"holds lists or dicts whose entries cannot be read one by one. {_SPLIT}"
_STRAYS = "has a few numbers in another form, which count as missing. Convert it to numbers."
_AMBIGUOUS = "is read with a decimal point, but may have a decimal comma. Convert it to numbers."
_NEEDED = (
    "looks like an identifier that the target follows, but is kept because your families may "
    "rely on it or on its place. If it is one, drop it, or expected_score_ will be too high."
)


@dataclass(frozen=True)
class Table:
    """Rows as the families get them.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features)
        Numbers, and the codes of levels.
    names, levels : ndarray of shape (n_features,)
        Each feature's name, and its number of levels or else 0.
    terms : sparse matrix of shape (n_rows, n_terms) or None
        The TF-IDF weights of all text columns.
    blocks : ndarray of shape (n_rows,) or None
        Rows of one block must not inform each other's features. By default each row is alone.
    """

    values: Floats
    names: NDArray[Any]
    levels: Ints
    terms: Any = None
    blocks: Ints | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __getitem__(self, key: Any) -> Self:
        # scikit-learn asks for rows as ``table[rows, ...]``.
        rows = key[0] if isinstance(key, tuple) else key
        terms, blocks = (None if part is None else part[rows] for part in (self.terms, self.blocks))
        return replace(self, values=self.values[rows], terms=terms, blocks=blocks)


class Reading(NamedTuple):
    """How a column is to be read, and the rest of a warning that starts with its name."""

    kind: str
    reader: Any = None
    note: str | None = None


class TableReader(BaseEstimator):
    """Turn a raw table into a `Table`.

    Attributes
    ----------
    columns_ : dict
        How each column is read.
    """

    # A reader that version 0.2 pickled takes every column, by position.
    by_name_ = False
    dropped_: frozenset[Any] = frozenset()

    def fit_transform(self, X: Any, y: Any) -> Table:
        """Learn how to read each column. `y` only settles what a column's values leave open."""
        self.readers_: dict[int, Any] = {}
        readings, names, levels, parts = {}, [], [], []
        for index, (column, reading) in enumerate(_readings(X, y)):
            readings[column.name] = reading
            if reading.kind != DROPPED:
                self.readers_[index] = reading.reader
                parts.append(_read(reading.reader, column))
                name = f"x{index}" if isinstance(column.name, int) else str(column.name)
                features = list(_features(reading).items())[: parts[-1][0].shape[1]]
                names += [name + end for end, _ in features]
                levels += [n_levels for _, n_levels in features]
        self._adopt(X, readings)
        self.names_, self.levels_ = np.array(names, object), np.array(levels, np.intp)
        return self._join(parts, len(y))

    def fit(self, X: Any, y: Any) -> Self:
        """Learn how to read each column."""
        self.fit_transform(X, y)
        return self

    def fit_select(self, X: Any, y: Any, branches: list[Branch]) -> Any:
        """Return the raw table for the user's own families, less what they can do without."""
        if sparse.issparse(X):
            self._adopt(X, dict.fromkeys(range(X.shape[1]), Reading("number")))
            return X
        readings, kept = {}, {}
        # How a value would be parsed is of no concern to families that get it as it is.
        with warnings.catch_warnings(action="ignore"):
            for column, reading in _readings(X, y):
                is_told = reading.kind == DROPPED or reading.note == EITHER
                readings[column.name] = reading if is_told else Reading(reading.kind)
                kind = "category" if column.values.dtype == object else "number"
                note = _NEEDED if reading.note in (SORTED, NAMED) else None
                kept[column.name] = Reading(kind, note=note)
        dropped = {name for name in readings if readings[name].kind == DROPPED}
        if dropped:
            n_left = len(readings) - len(dropped)
            needed = needed_columns(branches, list(readings), n_left) if n_left else dropped
            readings |= {name: kept[name] for name in dropped & needed}
        self._adopt(X, readings)
        return self.select(X)

    def select(self, X: Any) -> Any:
        """Return the raw table without the dropped columns, in the training table's order."""
        X = np.array(X, object) if isinstance(X, list | tuple) else X
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        given = list(self.columns_)
        if self.by_name_ and isinstance(frame, nw.DataFrame):
            given = frame.columns
        elif X.shape[1] != len(given):
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{len(given)} features as input."
            )
        wanted = [name for name in self.columns_ if name not in self.dropped_]
        if given == wanted:
            return X
        places = {name: place for place, name in enumerate(given)}
        if missing := [name for name in wanted if name not in places]:
            raise ValueError(
                f"X lacks the columns {missing}, which it had in fit. Add them, if need be "
                "with missing values."
            )
        return _safe_indexing(X, np.array([places[name] for name in wanted], np.intp), axis=1)

    def transform(self, X: Any) -> Table:
        """Read new rows."""
        places = (n for n, name in enumerate(self.columns_) if name not in self.dropped_)
        columns = dict(zip(places, read_columns(self.select(X)), strict=True))
        parts = [_read(reader, columns[index]) for index, reader in self.readers_.items()]
        return self._join(parts, count_rows(X) or 0)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the name of each feature in a `Table`'s values."""
        return self.names_

    def _adopt(self, X: Any, readings: dict[Any, Reading]) -> None:
        """Record how the columns are read, and warn once for each kind of doubt."""
        self.columns_ = {name: reading.kind for name, reading in readings.items()}
        self.dropped_ = frozenset(name for name in readings if readings[name].kind == DROPPED)
        self.by_name_ = isinstance(nw.from_native(X, pass_through=True), nw.DataFrame)
        for note in dict.fromkeys(reading.note for reading in readings.values() if reading.note):
            names = [repr(name) for name in readings if readings[name].note == note]
            warn(f"{'Each of the columns' if names[1:] else 'Column'} {', '.join(names)} {note}")
        if len(self.dropped_) == len(readings):
            warn(
                f"Every column is dropped as a constant or an identifier: {list(readings)}. The "
                "model predicts the same for all rows. Add columns that describe the rows."
            )

    def _join(self, parts: list[tuple[Floats, Any]], n_rows: int) -> Table:
        terms = [part for _, part in parts if part is not None]
        values = np.hstack([np.zeros((n_rows, 0)), *(part for part, _ in parts)])
        joined = sparse.hstack(terms, "csr") if terms else None
        return Table(values, self.names_, self.levels_, joined)


class TextReader:
    """Turns free text into the weights of its words and pairs of words, and into a few topics."""

    def __init__(self, column: Column) -> None:
        texts = self._texts(column.distinct[1])
        texts = sample_of(texts, int(LEARNT_CHARACTERS / np.mean([len(text) for text in texts])))
        self.vectoriser = TfidfVectorizer(
            token_pattern=_TERM,
            ngram_range=(1, 2),
            min_df=2,
            max_features=MOST_TERMS,
            sublinear_tf=True,
            dtype=np.float32,
        )
        terms = self.vectoriser.fit_transform(texts)
        topics = randomized_svd(terms, min(TOPICS, *terms.shape), n_iter=2, random_state=0)[2]
        self.topics = np.ascontiguousarray(topics.T)

    def read(self, column: Column) -> tuple[Floats, Any]:
        """Return each row's topics, and its terms."""
        rows, values = column.distinct
        terms = self.vectoriser.transform([*self._texts(values), ""])[rows]
        return terms @ self.topics, terms

    @staticmethod
    def _texts(values: NDArray[Any]) -> NDArray[Any]:
        return np.array([str(value)[:LONGEST_TEXT] for value in values], object)


def _read(reader: Any, column: Column) -> tuple[Floats, Any]:
    return reader.read(column) if isinstance(reader, TextReader) else (reader.read(column), None)


def _features(reading: Reading) -> dict[str, int]:
    """Return the end of each feature's name, with its number of levels or else 0."""
    kind, reader, _ = reading
    if isinstance(reader, AffixReader) and reader.category:
        return {"_number": 0, "": len(reader.category.levels or ())}
    if isinstance(reader, VectorReader):
        return {f"_{key}": 0 for key in reader.keys}
    if isinstance(reader, PresenceReader):
        return {"_filled": 0}
    if kind == TEXT:
        return {f"_topic{n}": 0 for n in range(TOPICS)}
    if kind == "date":
        return {f"_{part}": 0 for part in DATE_PARTS}
    return {"": len(getattr(reader, "levels", None) or ())}


def _readings(X: Any, y: Any) -> Iterator[tuple[Column, Reading]]:
    evidence = Evidence(y, np.shape(X)[1])
    for column in read_columns(X):
        reading = _choose_reading(column, evidence)
        if reading.kind == DROPPED and pd.isna(column.values).any():
            presence = PresenceReader()
            if evidence.depends_on(presence.read(column)[:, 0]):
                reading = Reading("category", presence, _ONLY_PRESENCE if reading.note else None)
        yield column, reading


def _choose_reading(column: Column, evidence: Evidence) -> Reading:
    is_object = column.values.dtype == object
    if is_object and (vectors := find_vectors(column)):
        return Reading("number", vectors)
    is_text = is_object and _is_text(column)
    format = Format(LEVELS) if is_text else find_format(column)
    if format.kind == LEVELS:
        return _read_affixed(column, evidence) or _read_words(column, evidence, is_text=is_text)
    numbers = format.read(column)
    if np.isnan(numbers).all() or (numbers == numbers[0]).all():
        return Reading(DROPPED)
    is_used, note = True, None
    if format.kind == NUMBERS:
        is_used, note = evidence.judge(column.name, numbers, is_code=False)
    return Reading(KINDS[format.kind] if is_used else DROPPED, Reader(column, format), note)


def _read_affixed(column: Column, evidence: Evidence) -> Reading | None:
    """Read values such as ``USD 12``, ``A-17`` and ``0017``, if the column holds those."""
    rows, values = column.distinct
    if len(values) <= MANY_VALUES or column.declared or not (reader := AffixReader.find(column)):
        return None
    bare = reader.bare(values)
    style, parsed, doubt = reader.format.parse(bare)
    if np.isnan(parsed).mean() > STRAY_SHARE:
        return None
    strays = bare[np.isnan(parsed)]
    reader = replace(reader, format=Format(NUMBERS, style, strays=frozenset(strays)))
    is_used, note = evidence.judge(column.name, np.append(parsed, np.nan)[rows], is_code=True)
    if not _is_distinct(column):
        category = Reader(column, Format(LEVELS))
        if is_used and not note:
            return Reading("category", replace(reader, category=category))
        return Reading("category", category)
    if is_used and not note:
        if doubt is not None:
            note = _AMBIGUOUS
        elif any(re.search(r"\d", str(stray)) for stray in strays):
            note = _STRAYS
    return Reading("number" if is_used else DROPPED, reader, note)


def _read_words(column: Column, evidence: Evidence, *, is_text: bool) -> Reading:
    """Read text or levels, with a warning if those leave out something that matters."""
    rows, values = column.distinct
    reading = Reading(DROPPED)
    if np.ptp(rows) and not _is_distinct(column):
        reading = Reading("category", Reader(column, Format(LEVELS)))
    if is_text:
        # This fails if no word occurs in two different texts.
        with suppress(ValueError):
            reading = Reading(TEXT, TextReader(column))
    filled = np.flatnonzero(rows >= 0)
    if len(values) <= max(MANY_VALUES, len(filled) / 2):
        return reading
    # Each value counts once, as in `Evidence.judge`.
    some = sample_of(filled[np.unique(rows[filled], return_index=True)[1]], PROBED_ROWS)
    texts = [str(value)[:LONGEST_TEXT] for value in values[rows[some]]]
    if holds_containers(column) and (reading.kind != TEXT or numbers_in(texts[:SAMPLE])):
        return reading._replace(note=_CONTAINERS)
    words, probes = without_numbers(texts), []
    if reading.kind == DROPPED:
        backwards = np.array([text[::-1] for text in texts], object)
        probes = [np.array(texts, object), backwards, words, *numbers_in(texts)]
    elif len(set(words)) <= MANY_VALUES:
        probes = numbers_in(texts)
    if probes and evidence.depends_on(*probes, rows=some):
        return reading._replace(note=_LOST if reading.kind == DROPPED else _UNREAD_NUMBERS)
    return reading


def _is_distinct(column: Column) -> bool:
    rows, values = column.distinct
    return bool(len(values) > max(MANY_VALUES, DISTINCT_SHARE * (rows >= 0).sum()))


def _is_text(column: Column) -> bool:
    """Whether a column holds sentences, or shorter phrases that seldom recur."""
    rows, values = column.distinct
    if len(values) <= MANY_VALUES:
        return False
    sample = sample_of(values, SAMPLE)
    words = np.mean([len(_WORD.findall(str(value)[:LONGEST_TEXT])) for value in sample])
    rows_each = (rows >= 0).sum() / len(values)
    is_wordy = words >= (1.5 if rows_each < 2 else 3 if rows_each < 10 else 6)
    return bool(is_wordy) and guess_format(sample).kind == LEVELS
