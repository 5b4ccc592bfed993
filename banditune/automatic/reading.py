"""Reads a raw table once, into the numbers from which every fold and family starts."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.extmath import randomized_svd

from banditune.automl.columns import DATE_PARTS, Reader
from banditune.automl.formats import (
    DATES,
    EMPTY,
    LEVELS,
    NUMBERS,
    SAMPLE,
    Format,
    find_format,
    guess_format,
)
from banditune.automl.parsing import sample_of
from banditune.automl.tables import Column, read_columns
from banditune.space.dimensions import Floats

TEXT, DROPPED = "text", "dropped"
KINDS = {NUMBERS: "number", DATES: "date", LEVELS: "category", EMPTY: DROPPED}
# With fewer distinct values than this, a column is neither text nor an identifier.
MANY_VALUES = 20
# A text is read up to this length. Its vocabulary is learnt from about this many characters.
LONGEST_TEXT, LEARNT_CHARACTERS = 2000, 2_000_000
MOST_TERMS, TOPICS = 30_000, 16
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_SIGN = "\u3040-\u9fff"
_WORD, _TERM = re.compile(rf"[{_SIGN}]|\S*[^\W\d]\S*"), rf"[{_SIGN}]|[^\W{_SIGN}]+"
_ID_NAME = re.compile(r"(?i:(^|[\W_])(u?u?id|key|index|row_?names?)$|^unnamed: 0$)|[a-z]I[dD]$")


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
    levels: NDArray[np.intp]
    terms: Any = None
    blocks: NDArray[np.intp] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __getitem__(self, key: Any) -> Self:
        # scikit-learn asks for rows as ``table[rows, ...]``.
        rows = key[0] if isinstance(key, tuple) else key
        terms, blocks = (None if part is None else part[rows] for part in (self.terms, self.blocks))
        return replace(self, values=self.values[rows], terms=terms, blocks=blocks)


class TableReader(BaseEstimator):
    """Turn a raw table into a `Table`.

    Attributes
    ----------
    columns_ : dict
        How each column is read.
    """

    def fit_transform(self, X: Any, y: Any) -> Table:
        """Learn how to read each column. `y` only tells a row number from a quantity."""
        self.columns_: dict[Any, str] = {}
        self.readers_: dict[int, Any] = {}
        names, levels, parts = [], [], []
        for index, column in enumerate(read_columns(X)):
            kind, reader = _choose_reader(column, y)
            self.columns_[column.name] = kind
            if kind != DROPPED:
                self.readers_[index] = reader
                parts.append(_read(reader, column))
                name = f"x{index}" if isinstance(column.name, int) else str(column.name)
                ends = {"date": DATE_PARTS, TEXT: [f"topic{n}" for n in range(TOPICS)]}.get(kind)
                own = [f"{name}_{end}" for end in ends] if ends else [name]
                names += own[: parts[-1][0].shape[1]]
                levels += [len(getattr(reader, "levels", None) or ())] * parts[-1][0].shape[1]
        self.names_, self.levels_ = np.array(names, object), np.array(levels, np.intp)
        return self._join(parts, len(y))

    def fit(self, X: Any, y: Any) -> Self:
        """Learn how to read each column."""
        self.fit_transform(X, y)
        return self

    def transform(self, X: Any) -> Table:
        """Read new rows, whose columns are in the order of the training rows'."""
        columns = list(read_columns(X))
        parts = [_read(reader, columns[index]) for index, reader in self.readers_.items()]
        return self._join(parts, len(columns[0].values))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the name of each feature in a `Table`'s values."""
        return self.names_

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


def _choose_reader(column: Column, y: Any) -> tuple[str, Any]:
    if column.values.dtype == object and _is_text(column):
        try:
            return TEXT, TextReader(column)
        except ValueError:
            # No word occurs in two different texts.
            format = Format(LEVELS)
    else:
        format = find_format(column)
    if format.kind == LEVELS:
        rows, values = column.distinct
        is_useless = np.ptp(rows) == 0 or len(values) > max(MANY_VALUES, 0.95 * (rows >= 0).sum())
    else:
        numbers = format.read(column)
        is_useless = np.isnan(numbers).all() or (numbers == numbers[0]).all()
        is_useless = is_useless or (format.kind == NUMBERS and _is_serial(column.name, numbers, y))
    return (DROPPED, None) if is_useless else (KINDS[format.kind], Reader(column, format))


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


def _is_serial(name: Any, numbers: Floats, y: Any) -> bool:
    """Whether whole numbers, all different, are named as identifiers or merely count the rows."""
    if len(numbers) <= MANY_VALUES or (numbers[:SAMPLE] % 1).any():
        return False
    is_named = bool(_ID_NAME.search(str(name)))
    if not (is_named or np.ptp(numbers) < 2 * len(numbers)):
        return False
    order = numbers.argsort()
    if not (np.diff(numbers[order]) >= 1).all():
        return False
    # A count may be a year or a step in time, which the target would follow.
    ranks = stats.rankdata(np.unique(y, return_inverse=True)[1])
    stretches = np.array_split(ranks[order], min(len(y) // 10, 10))
    return is_named or bool(np.ptp(ranks) and stats.f_oneway(*stretches).pvalue > 1e-3)
