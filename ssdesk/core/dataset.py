"""The encoded dataset that every method is fitted on, and stratified subsampling of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints, sample_indices
from ssdesk.core.serialization import serializable, stored

_MIN_CLASS_ROWS = 25  # Kept per class in a stratified sample, if the sample size permits.


@serializable("feature")
class Feature:
    """The encoding of one column. A missing value is NaN for every `kind`.

    A number is unchanged and a date is days since 1970. A category is its index in `levels`, or
    `len(levels)` if it was not seen in fitting. Text is a category whose other values each have an
    index of their own (see TextFeature). A component is one dimension of a text's vector.
    """

    name: str = stored("name")
    kind: Literal["number", "category", "date", "text", "component"] = stored(
        "kind", default="number"
    )
    levels: tuple[str, ...] = stored("levels", default=())

    @property
    def is_category(self) -> bool:
        return self.kind in ("category", "text")


@dataclass(frozen=True, eq=False)
class EncodedDataset:
    """`values` is (n, d) with no infinities; `y` is (n,), an index in `classes` or UNLABELLED."""

    features: tuple[Feature, ...]
    values: Floats
    y: Ints
    classes: tuple[str, ...]

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @cached_property
    def is_category(self) -> Bools:
        return np.array([feature.is_category for feature in self.features], dtype=bool)

    @cached_property
    def labelled_indices(self) -> Ints:
        return np.flatnonzero(self.y != UNLABELLED)

    @cached_property
    def unlabelled_indices(self) -> Ints:
        return np.flatnonzero(self.y == UNLABELLED)

    @cached_property
    def class_counts(self) -> Ints:
        return np.bincount(self.y[self.labelled_indices], minlength=len(self.classes))

    @cached_property
    def is_varying(self) -> Bools:
        """Per column, whether any two rows differ. NaN differs from every number."""
        low, high = np.fmin.reduce(self.values), np.fmax.reduce(self.values)
        has_missing = np.isnan(np.minimum.reduce(self.values))
        return np.asarray((low < high) | (has_missing & ~np.isnan(low)))

    def take_rows(self, row_indices: Ints) -> EncodedDataset:
        return replace(self, values=self.values[row_indices], y=self.y[row_indices])

    def take_columns(self, column_indices: Sequence[int] | Ints) -> EncodedDataset:
        features = tuple(self.features[column] for column in column_indices)
        return replace(self, features=features, values=self.values[:, column_indices])

    def without_labels(self, row_indices: Ints | Bools) -> EncodedDataset:
        y = self.y.copy()
        y[row_indices] = UNLABELLED
        return replace(self, y=y)

    def without_empty_classes(self) -> EncodedDataset:
        is_present = self.class_counts > 0
        if is_present.all():
            return self
        new_codes = np.append(np.cumsum(is_present) - 1, UNLABELLED)
        classes = tuple(compress(self.classes, is_present))
        return replace(self, y=new_codes[self.y], classes=classes)


def sample_by_class(y: Ints, sample_size: int, rng: np.random.Generator) -> Ints:
    """Draw a stratified sample of about `sample_size` indices of `y` that keeps every class."""
    if len(y) <= sample_size:
        return np.arange(len(y))
    class_counts = np.bincount(y)
    min_count = np.clip(sample_size // (2 * len(class_counts)), 1, _MIN_CLASS_ROWS)
    reserved = np.minimum(class_counts, min_count)
    remaining = class_counts - reserved
    quotas = reserved + remaining * max(0, sample_size - reserved.sum()) // max(1, remaining.sum())
    strata = np.split(np.argsort(y, kind="stable"), np.cumsum(class_counts)[:-1])
    samples = [
        sample_indices(stratum, quota, rng) for stratum, quota in zip(strata, quotas, strict=True)
    ]
    return np.sort(np.concatenate(samples))


def sample_labelled(dataset: EncodedDataset, sample_size: int, rng: np.random.Generator) -> Ints:
    """Draw a sorted, stratified sample of about `sample_size` labelled row indices."""
    labelled_indices = dataset.labelled_indices
    return labelled_indices[sample_by_class(dataset.y[labelled_indices], sample_size, rng)]


def take_subset(dataset: EncodedDataset, row_indices: Ints, column_indices: Ints) -> EncodedDataset:
    """Select rows and columns at once, without an intermediate copy."""
    features = tuple(dataset.features[column] for column in column_indices)
    values = dataset.values[np.ix_(row_indices, column_indices)]
    return EncodedDataset(features, values, dataset.y[row_indices], dataset.classes)
