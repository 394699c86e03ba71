"""The base class of the feature selectors, and detection of identifier columns."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from ssdesk.core.arrays import Bools, Ints
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list
from ssdesk.core.parallel import limit_native_threads
from ssdesk.core.progress import NULL_REPORTER, ProgressCallback, ProgressReporter
from ssdesk.data.encoding import to_frame
from ssdesk.data.text.embedding import DEFAULT_TEXT_MODEL
from ssdesk.methods.base import BaseMethod
from ssdesk.methods.feature_selection.proxies import create_proxy_view
from ssdesk.methods.method import add_text_notes, check_dataset
from ssdesk.methods.predictor import Diagnostics

_MIN_ID_ROWS = 20
_MAX_ID_ROWS = 20_000


def detect_id_columns(dataset: EncodedDataset) -> Bools:
    """Mask of identifier columns, which leak the target in a table sorted by class.

    An identifier is a categorical column with almost no repeated value, or a column of unique
    integers that is either monotonic or dense in its range.
    """
    is_id = np.zeros(len(dataset.features), dtype=bool)
    if len(dataset.y) < _MIN_ID_ROWS:
        return is_id
    row_indices = np.arange(0, len(dataset.y), 1 + len(dataset.y) // _MAX_ID_ROWS)
    # A small sample excludes most columns cheaply.
    sorted_sample = np.sort(np.nan_to_num(dataset.values[row_indices[:_MIN_ID_ROWS]]), axis=0)
    is_mostly_unique = (sorted_sample[1:] != sorted_sample[:-1]).mean(axis=0) > 0.5
    for column in np.flatnonzero(
        is_mostly_unique & (sorted_sample == np.rint(sorted_sample)).all(axis=0)
    ):
        values = dataset.values[row_indices, column]
        unique_values = np.unique(values)
        if dataset.is_category[column]:
            is_id[column] = len(unique_values) >= 0.9 * len(row_indices)
        elif len(unique_values) == len(row_indices) and dataset.features[column].kind == "number":
            increase_count = np.count_nonzero(values[1:] > values[:-1])
            # Tolerate 5% of inversions, since rows get appended to files.
            is_monotonic = (
                min(increase_count, len(row_indices) - 1 - increase_count) <= len(row_indices) // 20
            )
            half_range = unique_values[-1] / 2 - unique_values[0] / 2  # Halved to avoid overflow.
            is_dense = half_range < 1.1 * len(dataset.y) / 2
            is_id[column] = (values == np.rint(values)).all() and (is_monotonic or is_dense)
    return is_id


def get_usable_columns(dataset: EncodedDataset) -> tuple[Ints, tuple[str, ...]]:
    """Indices of the non-constant, non-identifier columns, and a note on the identifiers."""
    is_id = detect_id_columns(dataset) & dataset.is_varying
    if not is_id.any() or not (dataset.is_varying & ~is_id).any():
        return np.flatnonzero(dataset.is_varying), ()
    names = format_list([dataset.feature_names[column] for column in np.flatnonzero(is_id)])
    note = f"Left out {names}: a column that only names or numbers the rows tells nothing new."
    return np.flatnonzero(dataset.is_varying & ~is_id), (note,)


@dataclass(kw_only=True, eq=False, repr=False)
class BaseSelector(SelectorMixin, BaseMethod):
    """A subclass declares its hyperparameters as fields and implements `_select_features`."""

    text_model: str = DEFAULT_TEXT_MODEL  # A model2vec model's name or directory, or "none".

    def _get_raw_dates(self) -> Collection[str]:
        """The names of the columns that, if they are dates, get no proxy."""
        return ()

    def _select_features(
        self, dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
    ) -> tuple[Ints, Diagnostics]:
        """Return the indices of at least one column, and the diagnostics.

        `dataset` has at least two classes, each with a labelled row, and a non-constant column.
        Its texts and dates are replaced by proxies.
        """
        raise NotImplementedError

    @limit_native_threads()
    def select_features(
        self, dataset: EncodedDataset, reporter: ProgressReporter = NULL_REPORTER
    ) -> tuple[Ints, Diagnostics]:
        """Return the sorted indices of the selected columns, without mutating the estimator."""
        rng, dataset = self._create_rng(), dataset.without_empty_classes()
        # A cross-validation fold can have a single class, or only constant columns.
        if len(dataset.classes) < 2:
            return np.arange(len(dataset.features)), Diagnostics()
        view = create_proxy_view(dataset, reporter.create_subrange(0, 0), self._get_raw_dates())
        if not view.dataset.is_varying.any():
            return np.arange(len(dataset.features)), Diagnostics()
        columns, diagnostics = self._select_features(view.dataset, rng, reporter)
        columns, notes = view.complete_selection(columns)
        diagnostics = replace(diagnostics, notes=(*diagnostics.notes, *notes))
        return columns, add_text_notes(diagnostics, dataset)

    def fit(self, X: Any, y: Any, progress: ProgressCallback | None = None) -> Self:
        """Select columns of X. In y, None, NaN and an integer -1 mean unlabelled."""
        reporter = ProgressReporter(progress)
        encoding = reporter.create_subrange(0, 0)
        dataset, _ = self._encode_training_data(X, y, self.text_model, encoding)
        check_dataset(dataset)
        columns, self.findings_ = self.select_features(dataset, reporter)
        self.support_ = np.isin(np.arange(len(dataset.features)), columns)
        return self

    def transform(self, X: Any) -> Any:
        """Return the selected columns. A DataFrame keeps its type, column names and dtypes."""
        if isinstance(X, list | tuple):  # numpy would coerce a mix of numbers and text to str.
            X = to_frame(X).infer_objects().to_numpy()
        if not isinstance(X, pd.DataFrame):
            return super().transform(X)
        input_names, names = self._to_fitted_frame(X).columns, self.get_feature_names_out()
        if missing_names := [name for name in names if name not in input_names]:
            raise UserError(
                f"X lacks selected columns: {format_list(missing_names)}.", "Add them to X."
            )
        return X.iloc[:, input_names.get_indexer(names)]

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
