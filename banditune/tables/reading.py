"""Reads a raw table once, into the numbers from which every fold and family starts."""

import math
import re
import warnings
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
from banditune.tables import extraction, formats
from banditune.tables.columns import Reader
from banditune.tables.evidence import DISTINCT_SHARE, EITHER, IDENTIFIER, MANY_VALUES, Evidence
from banditune.tables.formats import DATES, LEVELS, NUMBERS, SAMPLE, Format
from banditune.tables.frames import Column, read_columns
from banditune.tables.parsing import sample_of
from banditune.tables.references import needed_columns

NUMBER, DATE, CATEGORY, TEXT, DROPPED = "number", "date", "category", "text", "dropped"
# A text is read up to this length. Its vocabulary is learnt from about this many characters.
LONGEST_TEXT, LEARNT_CHARACTERS = 2000, 2_000_000
MOST_TERMS, TOPICS = 30_000, 16
# Text averages at least this many words, where a value fills under 2 rows, under 10, or more.
TEXT_WORDS = {2: 1.5, 10: 3, math.inf: 6}
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_SIGN = "\u3040-\u9fff"
_WORD, _TERM = re.compile(rf"[{_SIGN}]|\S*[^\W\d]\S*"), rf"[{_SIGN}]|[^\W{_SIGN}]+"
_BRACKETED = re.compile(r"(?s)\s*[\[{(].*[\]})]\s*")
# A column that cannot be read is tested on this many rows, which show any link worth a warning.
PROBED_ROWS = 5000

_UNREAD = (
    "holds codes, numbers or entries that cannot be read, and the target may depend on them. Give "
    "each part that matters a column of its own, as numbers, dates or levels."
)
_UNSURE = (
    "has a few numbers in another form, which count as missing, or a mark that could be a decimal "
    "comma but is not read as one. Convert it to numbers."
)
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
    """How a column is to be read, and the rest of a warning that starts with its name.

    A reader's `features` map the end of each feature's name to its number of levels, or else 0.
    """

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
        columns = list(read_columns(X))
        evidence = Evidence(y, len(columns))
        self.adopt({column.name: _choose_reading(column, evidence) for column in columns}, X)
        return self._read(dict(enumerate(columns)), len(y))

    def fit(self, X: Any, y: Any) -> Self:
        """Learn how to read each column."""
        self.fit_transform(X, y)
        return self

    def fit_formats(self, X: Any, known: list[Format] | None) -> Table:
        """Read every column as it is written, dropping none. The formats may be known already."""
        columns = list(read_columns(X))
        pairs = zip(columns, known or map(formats.find_format, columns), strict=True)
        self.adopt({column.name: plain_reading(Reader(column, form)) for column, form in pairs})
        return self._read(dict(enumerate(columns)), count_rows(X) or 0)

    def fit_select(self, X: Any, y: Any, branches: list[Branch]) -> Any:
        """Return the raw table for the user's own families, less what they can do without."""
        if sparse.issparse(X):
            self.adopt(dict.fromkeys(range(X.shape[1]), Reading(NUMBER)))
            return X
        columns = list(read_columns(X))
        evidence = Evidence(y, len(columns))
        # How a value would be parsed is of no concern to families that get it as it is.
        with warnings.catch_warnings(action="ignore"):
            readings = {column.name: _choose_reading(column, evidence) for column in columns}
        n_left = sum(reading.kind != DROPPED for reading in readings.values())
        needed = needed_columns(branches, list(readings), n_left) if n_left else set(readings)
        for column in columns:
            kind, _, note = readings[column.name]
            if kind == DROPPED and column.name in needed:
                kind = CATEGORY if column.values.dtype == object else NUMBER
            if kind != DROPPED:
                note = {IDENTIFIER: _NEEDED, EITHER: EITHER}.get(note or "")
            readings[column.name] = Reading(kind, note=note)
        return self.adopt(readings, X).select(X)

    def adopt(self, readings: dict[Any, Reading], X: Any = None) -> Self:
        """Take up these readings, and warn once of each doubt. A frame `X` is matched by name."""
        self.columns_ = {name: reading.kind for name, reading in readings.items()}
        self.dropped_ = frozenset(name for name in readings if readings[name].kind == DROPPED)
        self.by_name_ = isinstance(nw.from_native(X, pass_through=True), nw.DataFrame)
        self.readers_ = {n: r.reader for n, r in enumerate(readings.values()) if r.reader}
        stems = [f"x{n}" if isinstance(name, int) else str(name) for n, name in enumerate(readings)]
        self.names_ = self.get_feature_names_out(stems)
        levels = [n for reader in self.readers_.values() for n in reader.features.values()]
        self.levels_ = np.array(levels, np.intp)
        for note in dict.fromkeys(reading.note for reading in readings.values() if reading.note):
            names = [repr(name) for name in readings if readings[name].note == note]
            warn(f"{'Each of the columns' if names[1:] else 'Column'} {', '.join(names)} {note}")
        if len(self.dropped_) == len(readings):
            warn(
                f"Every column is dropped as a constant or an identifier: {list(readings)}. The "
                "model predicts the same for all rows. Add columns that describe the rows."
            )
        return self

    def select(self, X: Any) -> Any:
        """Return the raw table without the dropped columns, in the training table's order."""
        X = X if hasattr(X, "shape") else np.array(X, object)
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
        return self._read(columns, count_rows(X) or 0)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the name of each feature in a `Table`'s values."""
        if input_features is None:
            return self.names_
        stems = dict(zip(range(len(self.columns_)), input_features, strict=True))
        names = [f"{stems[n]}{end}" for n in self.readers_ for end in self.readers_[n].features]
        return np.array(names, object)

    def _read(self, columns: dict[int, Column], n_rows: int) -> Table:
        values, terms = [np.zeros((n_rows, 0))], []
        for index, reader in self.readers_.items():
            part = reader.read(columns[index])
            if isinstance(reader, TextReader):
                terms.append(part)
                part = part @ reader.topics
            values.append(part)
        joined = sparse.hstack(terms, "csr") if terms else None
        return Table(np.hstack(values), self.names_, self.levels_, joined)


class TextReader:
    """Turns free text into the weights of its words and pairs of words, and into a few topics."""

    def __init__(self, column: Column) -> None:
        texts = _as_texts(column.distinct[1])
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

    @property
    def features(self) -> dict[str, int]:
        return {f"_topic{n}": 0 for n in range(self.topics.shape[1])}

    def read(self, column: Column) -> Any:
        """Return a sparse matrix of shape (n_rows, n_terms), which `topics` projects."""
        rows, values = column.distinct
        return self.vectoriser.transform([*_as_texts(values), ""])[rows]


def plain_reading(reader: Reader, note: str | None = None) -> Reading:
    """Return the reading of a column of numbers, dates or levels."""
    return Reading({DATES: DATE, LEVELS: CATEGORY}.get(reader.format.kind, NUMBER), reader, note)


def _choose_reading(column: Column, evidence: Evidence) -> Reading:
    if vectors := extraction.find_vectors(column):
        return Reading(NUMBER, vectors)
    is_text = column.values.dtype == object and _is_text(column)
    format = Format(LEVELS) if is_text else formats.find_format(column)
    if format.kind == LEVELS:
        reading = _as_affixed(column, evidence) or _as_words(column, evidence, is_text=is_text)
    else:
        reading = _as_numbers(column, evidence, format)
    if reading.kind == DROPPED and pd.isna(column.values).any():
        presence = extraction.PresenceReader()
        if evidence.depends_on(presence.read(column)[:, 0]):
            return Reading(CATEGORY, presence, reading.note)
    return reading


def _as_numbers(column: Column, evidence: Evidence, format: Format) -> Reading:
    """Read numbers or dates, unless they are constant or identifiers."""
    numbers = format.read(column)
    is_used, note = not (np.isnan(numbers).all() or (numbers == numbers[0]).all()), None
    if is_used and format.kind == NUMBERS:
        is_used, note = evidence.judge(column.name, numbers, is_code=False)
    return plain_reading(Reader(column, format), note) if is_used else Reading(DROPPED, note=note)


def _as_affixed(column: Column, evidence: Evidence) -> Reading | None:
    """Read values such as ``USD 12``, ``A-17`` and ``0017``, if the column holds those."""
    rows, values = column.distinct
    is_candidate = len(values) > MANY_VALUES and not column.declared
    if not (is_candidate and (format := extraction.find_affixes(values))):
        return None
    style, parsed, doubt = format.parse(values)
    strays = values[np.isnan(parsed)]
    if len(strays) > formats.STRAY_SHARE * len(values):
        return None
    format = replace(format, style=style, strays=frozenset(strays))
    is_used, note = evidence.judge(column.name, np.append(parsed, np.nan)[rows], is_code=True)
    if not _is_distinct(column):
        if is_used and not note:
            return Reading(CATEGORY, extraction.NumberedLevelsReader(column, format))
        return plain_reading(Reader(column, Format(LEVELS)))
    if not is_used:
        return Reading(DROPPED, note=note)
    if doubt is not None or extraction.numbers_in(_as_texts(strays)):
        note = note or _UNSURE
    return plain_reading(Reader(column, format), note)


def _as_words(column: Column, evidence: Evidence, *, is_text: bool) -> Reading:
    """Read text or levels, with a warning if those leave out something that matters."""
    rows, values = column.distinct
    reading = Reading(DROPPED)
    if np.ptp(rows) and not _is_distinct(column):
        reading = plain_reading(Reader(column, Format(LEVELS)))
    if is_text:
        # This fails if no word occurs in two different texts.
        with suppress(ValueError):
            reading = Reading(TEXT, TextReader(column))
    seldom_recur = len(values) > max(MANY_VALUES, np.sum(rows >= 0) / 2)
    if seldom_recur and _loses_signal(column, evidence, reading.kind):
        return reading._replace(note=_UNREAD)
    return reading


def _loses_signal(column: Column, evidence: Evidence, kind: str) -> bool:
    """Whether the target may depend on parts of the cells that this kind of reading leaves out."""
    rows, values = column.distinct
    # Each value counts once, as in `Evidence.judge`.
    some = sample_of(np.flatnonzero((rows >= 0) & ~pd.Index(rows).duplicated()), PROBED_ROWS)
    texts = _as_texts(values[rows[some]])
    # Lists and dicts, also as a file stores them, can hold more than is probed below.
    if np.mean([bool(_BRACKETED.fullmatch(str(value))) for value in values[rows[some]]]) > 0.5:
        return kind != TEXT or bool(extraction.numbers_in(texts[:SAMPLE]))
    words = np.array([extraction.NUMERAL.sub("", text) for text in texts], object)
    if kind != DROPPED and len(set(words)) > MANY_VALUES:
        return False
    probes: list[Any] = extraction.numbers_in(texts)
    if kind == DROPPED:
        probes += [texts, np.array([text[::-1] for text in texts], object), words]
    return bool(probes) and evidence.depends_on(*probes, rows=some)


def _as_texts(values: NDArray[Any]) -> NDArray[Any]:
    return np.array([str(value)[:LONGEST_TEXT] for value in values], object)


def _is_distinct(column: Column) -> bool:
    rows, values = column.distinct
    return bool(len(values) > max(MANY_VALUES, DISTINCT_SHARE * np.sum(rows >= 0)))


def _is_text(column: Column) -> bool:
    """Whether a column holds sentences, or shorter phrases that seldom recur."""
    rows, values = column.distinct
    if len(values) <= MANY_VALUES:
        return False
    sample, rows_each = sample_of(values, SAMPLE), np.sum(rows >= 0) / len(values)
    words = np.mean([len(_WORD.findall(text)) for text in _as_texts(sample)])
    is_wordy = any(rows_each < most and words >= least for most, least in TEXT_WORDS.items())
    return is_wordy and formats.guess_format(sample).kind == LEVELS
