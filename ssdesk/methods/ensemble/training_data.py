"""The base learners' shared training data: subsampling, fold assignment and feature screening."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset, take_subset
from ssdesk.core.grouping import build_membership_matrix
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.splitting import assign_stratified_folds, sample_per_class_mask
from ssdesk.core.trees import Points
from ssdesk.data.text.features import TextRows
from ssdesk.methods.ensemble.rank_scaler import RankScaler, fit_pruned_encoder, fit_rank_scaler
from ssdesk.methods.expansion import get_texts

FOLD_COUNT = 5
MAX_SCORED_ROWS = 2_000

_MAX_LABELLED_ROWS = 100_000
_MAX_UNLABELLED_ROWS = 2_000
_MAX_UNLABELLED_TEXT_ROWS = 4_000
_MAX_DIMENSION_COUNT = 400
_MAX_CELL_COUNT = 4_000_000
_MIN_REDUCED_SET_ROWS = 50_000  # From here on, prediction takes far longer than the reduction.
_VALIDATION_ROW_COUNT = 2_000
_STAGE = "Preparing the columns"


class RowBatch(NamedTuple):
    values: Floats  # Encoded, as in the dataset.
    points: Points  # The same rows after RankScaler.
    texts: tuple[TextRows, ...] = ()


class BaseModel(Protocol):
    """A base learner's fitted model: a serializable dataclass."""

    def predict_proba(self, batch: RowBatch) -> NDArray[Any]:
        """(n, classes), each row summing to 1."""


class FittedLearner(NamedTuple):
    model: BaseModel
    # (scored rows, classes): predicted without the row's own label, or NaN.
    out_of_fold_probabilities: NDArray[Any]


@dataclass(frozen=True, eq=False)
class TrainingData:
    """A bounded sample of a dataset, with the labelled rows first.

    Those start with a few of every class and continue in random order, so a base learner with a
    row limit takes a prefix.
    """

    dataset: EncodedDataset
    columns: Ints  # Indices in the full dataset.
    scaler: RankScaler
    fold_ids: Ints  # Per labelled row; -1 if it is never held out.
    table_row_count: int  # The number of rows that the model will predict.
    row_indices: Ints  # In the full dataset.
    texts: tuple[TextRows, ...] = ()
    fold_count: int = FOLD_COUNT

    def without_folds(self) -> TrainingData:
        """For a fit that needs no out-of-fold predictions: its one fold holds out no row."""
        return replace(self, fold_ids=np.full(len(self.fold_ids), -1), fold_count=1)

    @cached_property
    def points(self) -> Points:
        return self.scaler.transform(self.dataset.values)

    @cached_property
    def y(self) -> Ints:
        return self.dataset.y[: len(self.fold_ids)]

    @cached_property
    def scored_indices(self) -> Ints:
        """The rows that are in a fold. Each index is below MAX_SCORED_ROWS."""
        return np.flatnonzero(self.fold_ids >= 0)

    @property
    def class_count(self) -> int:
        return len(self.dataset.classes)

    @property
    def out_of_fold_shape(self) -> tuple[int, int]:
        return len(self.scored_indices), self.class_count

    @property
    def validation_batch(self) -> RowBatch | None:
        """Rows for a reduced-set approximation, or None if the table is too small to need one."""
        if self.table_row_count < _MIN_REDUCED_SET_ROWS:
            return None
        return self.get_batch(slice(-_VALIDATION_ROW_COUNT, None))

    def get_fold_positions(self, fold: int) -> Ints:
        """The positions of the rows of `fold` in `scored_indices`."""
        return np.flatnonzero(self.fold_ids[self.scored_indices] == fold)

    def get_batch(self, row_indices: Ints | slice) -> RowBatch:
        texts = tuple(each.take_rows(row_indices) for each in self.texts)
        return RowBatch(self.dataset.values[row_indices], self.points[row_indices], texts)


def prepare_training_data(
    dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
) -> TrainingData:
    class_count = len(dataset.classes)
    labelled_indices = rng.permutation(dataset.labelled_indices)
    is_leading = sample_per_class_mask(dataset.y[labelled_indices], 3, rng)
    labelled_indices = labelled_indices[np.argsort(~is_leading, kind="stable")]
    y = dataset.y[labelled_indices]
    max_scored_count = min(MAX_SCORED_ROWS, _MAX_CELL_COUNT // (4 * class_count))
    scored_indices = np.flatnonzero(dataset.class_counts[y[:max_scored_count]] > 1)
    fold_ids = np.full(len(y), -1)
    fold_ids[scored_indices] = assign_stratified_folds(y[scored_indices], FOLD_COUNT, rng)
    texts = get_texts(dataset)
    max_unlabelled_count = _MAX_UNLABELLED_TEXT_ROWS if texts else _MAX_UNLABELLED_ROWS
    unlabelled_indices = rng.permutation(
        sample_indices(dataset.unlabelled_indices, max_unlabelled_count, rng)
    )

    columns, dimension_count = _screen_features(
        dataset, labelled_indices[fold_ids != 0], unlabelled_indices, reporter
    )
    if dimension_count > _MAX_DIMENSION_COUNT:
        fold_ids[fold_ids > 0] = -1  # Screening used these folds, so their scores would be biased.
    row_width = min(max(dimension_count, len(columns)), _MAX_DIMENSION_COUNT)
    max_label_count = max(min(_MAX_LABELLED_ROWS, _MAX_CELL_COUNT // row_width), 3 * class_count)
    row_indices = np.concatenate([labelled_indices[:max_label_count], unlabelled_indices])
    subset = take_subset(dataset, row_indices, columns)
    reporter.report_progress(0.7, _STAGE)
    scaler_indices = sample_indices(len(row_indices), 2 * _MAX_UNLABELLED_ROWS, rng)
    scaler = fit_rank_scaler(subset.take_rows(scaler_indices), len(labelled_indices))
    texts = tuple(each.take_rows(row_indices) for each in texts)
    fold_ids = fold_ids[:max_label_count]
    return TrainingData(subset, columns, scaler, fold_ids, len(dataset.y), row_indices, texts)


def get_candidate_columns(dataset: EncodedDataset) -> Ints:
    """All but the components of text, which the text model reads and other learners overfit.

    If there are only components, the first remains, since a dataset needs a column.
    """
    columns = np.flatnonzero([feature.kind != "component" for feature in dataset.features])
    return columns if len(columns) else np.zeros(1, np.intp)


def _screen_features(
    dataset: EncodedDataset,
    labelled_indices: Ints,
    unlabelled_indices: Ints,
    reporter: ProgressReporter,
) -> tuple[Ints, int]:
    """The most relevant columns within _MAX_DIMENSION_COUNT, and the dimension count of all."""
    candidates = get_candidate_columns(dataset)
    column_count = len(candidates)
    max_row_count = int(np.clip(_MAX_CELL_COUNT // column_count, 400, MAX_SCORED_ROWS))
    row_indices = np.concatenate([labelled_indices[:max_row_count], unlabelled_indices])
    row_indices = row_indices[:max_row_count]
    scores, dimension_counts = np.zeros(column_count), np.zeros(column_count, dtype=np.intp)
    for start in range(0, column_count, _MAX_DIMENSION_COUNT):
        reporter.report_progress(0.7 * start / column_count, _STAGE)
        block = slice(start, start + _MAX_DIMENSION_COUNT)
        subset = take_subset(dataset, row_indices, candidates[block])
        encoder = fit_pruned_encoder(subset, len(dataset.labelled_indices))
        if len(source_columns := encoder.source_columns):
            points = encoder.transform(subset.values[subset.labelled_indices])
            scores[start + source_columns] = compute_between_class_variance_ratio(
                points, subset.y[subset.labelled_indices], source_columns
            )
            dimension_counts[block] = np.bincount(source_columns, minlength=len(subset.features))
    order = np.argsort(-scores, kind="stable")
    cumulative_counts = np.cumsum(np.maximum(dimension_counts[order], 1))
    columns = candidates[order[cumulative_counts <= _MAX_DIMENSION_COUNT]]
    return np.sort(columns), int(cumulative_counts[-1])


def compute_between_class_variance_ratio(
    points: NDArray[Any], y: Ints, source_columns: Ints
) -> Floats:
    """Per dimension, the fraction of its source column's variance that is between classes (η²)."""
    centred = points - points.mean(axis=0)
    class_counts = np.maximum(np.bincount(y), 1)
    class_sums = build_membership_matrix(y, len(class_counts)) @ centred
    between = np.bincount(source_columns, (class_sums**2 / class_counts[:, None]).sum(axis=0))
    total = np.bincount(source_columns, (centred**2).sum(axis=0))
    return np.asarray(between / (total + 1e-9))[source_columns]


def normalize_probabilities(scores: NDArray[Any]) -> Floats:
    """Clip (n, classes) `scores` at zero, and scale each row to sum to 1."""
    positive = np.maximum(scores, 1e-12, dtype=float)
    return np.asarray(positive / np.einsum("ij->i", positive)[:, None])
