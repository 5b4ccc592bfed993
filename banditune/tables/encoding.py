"""The portfolio's preprocessing."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from banditune.support.arrays import Floats
from banditune.tables.formats import ONE_HOT_LEVELS, Format, find_format
from banditune.tables.frames import read_columns
from banditune.tables.reading import TableReader, plain_reading

# Scaled values are clipped here, so that one wild value cannot swamp a distance or a gradient.
MAX_DEVIATIONS = 8.0


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table of numbers, booleans, dates and categories into a dense array.

    Parameters
    ----------
    scale : bool, default=False
        Whether to impute, flag and standardise numbers. Trees take them as they are.
    regression : bool, default=False
        Whether the target is a quantity, even where it is held as integers.
    """

    def __init__(self, *, scale: bool = False, regression: bool = False) -> None:
        self.scale = scale
        self.regression = regression

    @staticmethod
    def find_formats(X: Any) -> list[Format]:
        """Return how each column of a table is written."""
        return [find_format(column) for column in read_columns(X)]

    def expect_formats(self, formats: list[Format]) -> None:
        """Have the next fit, of this encoder or a clone, take these formats as found."""
        self._formats = formats

    def __sklearn_clone__(self) -> Self:
        copy: Self = super().__sklearn_clone__()
        if hasattr(self, "_formats"):
            copy.expect_formats(self._formats)
        return copy

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "readers_" in state:
            # Pickled by version 0.1 or 0.2, which held the columns' readers itself.
            readings = map(plain_reading, state.pop("readers_"))
            state["reader_"] = TableReader().adopt(dict(enumerate(readings)))
        super().__setstate__(state)

    def fit(self, X: Any, y: Any) -> Self:
        """Learn each column's kind and encoding."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any) -> Floats:
        """Fit and encode, never letting a row's own target into its features."""
        self.reader_ = TableReader()
        # The formats are used up, so that a fitted model can be fitted again on another table.
        read = self.reader_.fit_formats(X, self.__dict__.pop("_formats", None))
        validate_data(self, X, skip_check_array=True)
        table, levels = read.values, read.levels
        numbers = np.flatnonzero((levels == 0) & ~np.isnan(table).all(axis=0))
        one_hot = OneHotEncoder(
            max_categories=ONE_HOT_LEVELS, handle_unknown="infrequent_if_exist", sparse_output=False
        )
        parts = [("numbers", "passthrough", numbers), ("levels", one_hot, np.flatnonzero(levels))]
        if np.ndim(y) == 1:
            kind, folds = (
                "continuous" if self.regression else "auto",
                KFold(shuffle=True, random_state=0),
            )
            by_target = make_pipeline(TargetEncoder(target_type=kind, cv=folds), StandardScaler())
            parts.append(("targets", by_target, np.flatnonzero(levels > ONE_HOT_LEVELS + 1)))
        if self.scale:
            imputer = SimpleImputer(strategy="median")
            parts[0] = ("numbers", make_pipeline(imputer, StandardScaler()), numbers)
            parts.append(("missing", MissingIndicator(error_on_new=False), numbers))
        self.encoder_ = ColumnTransformer(parts).set_output(transform="default")
        return self._finish(self.encoder_.fit_transform(table, y))

    def transform(self, X: Any) -> Floats:
        """Encode new rows. A category never seen before counts as a rare one."""
        check_is_fitted(self)
        validate_data(self, X, reset=False, skip_check_array=True)
        return self._finish(self.encoder_.transform(self.reader_.transform(X).values))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the name of each feature: its column's, with its level or its part of a date."""
        check_is_fitted(self)
        own = getattr(self, "feature_names_in_", [f"x{n}" for n in range(self.n_features_in_)])
        names = self.reader_.get_feature_names_out(
            own if input_features is None else input_features
        )
        categories = [reader for reader in self.reader_.readers_.values() if reader.levels]
        levels = {
            f"levels__{name}_{code}": f"levels__{name}_{level or 'missing'}"
            for name, reader in zip(names[self.reader_.levels_ > 0], categories, strict=True)
            for level, code in reader.levels.items()
        }
        found = [levels.get(name, name) for name in self.encoder_.get_feature_names_out(names)]
        return np.array(found or ["constant"], object)

    def _finish(self, table: Floats) -> Floats:
        if not table.shape[1]:
            # Every column was empty in the training rows, and models need at least one.
            return np.zeros((len(table), 1))
        return table.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS) if self.scale else table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


class NumberedClasses(ClassifierMixin, BaseEstimator):
    """Lets a classifier that needs classes numbered from 0, as XGBoost does, take any labels."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a clone of the estimator on numbered classes."""
        encoder = LabelEncoder().fit(y)
        self.classes_ = encoder.classes_
        self.estimator_ = clone(self.estimator).fit(
            X, encoder.transform(y), sample_weight=sample_weight
        )
        return self

    def predict(self, X: Any) -> Any:
        """Return each row's label."""
        return self.classes_[np.ravel(self.estimator_.predict(X))]

    def predict_proba(self, X: Any) -> Any:
        """Return each row's probabilities, in the order of `classes_`."""
        return self.estimator_.predict_proba(X)
