"""A study's tables, and the train/test splits and label masks that are common to all methods."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Bools, Ints
from ssdesk.core.dataset import EncodedDataset, Feature
from ssdesk.core.splitting import (
    assign_grouped_folds,
    assign_stratified_folds,
    sample_fraction_mask,
    sample_per_class_mask,
)
from ssdesk.data.text.features import TextFeature
from ssdesk.evaluation.study.plan import LabelBudget, StudyPlan


class Split(NamedTuple):
    train_indices: Ints
    test_indices: Ints
    is_labelled: Bools | None = None  # Per training row. None: `make_split` samples the mask.


@dataclass(frozen=True, eq=False)
class StudyTable:
    """`dataset.y` holds every known label. An unlabelled row always trains, and is never scored."""

    name: str
    dataset: EncodedDataset
    source: str = ""  # The name of the file or directory that it was read from.
    target: str = ""  # The name of the target column.
    groups: Ints | None = None  # Rows of one group stay on one side of a split.
    partitions: tuple[Split, ...] = ()  # Predefined folds.
    labelled_fraction: float | None = None  # Of the predefined folds, if they mask any labels.

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all the content that a score depends on."""
        features = list(map(_describe_feature, self.dataset.features))
        return self.compute_digest(json.dumps([features, self.dataset.classes]))

    def compute_digest(self, schema: str) -> str:
        """Return the SHA-256 of `schema`, the values, the labels, the groups and the partitions."""
        digest = hashlib.sha256(schema.encode())
        split_arrays = [
            array
            for split in self.partitions
            for array in (split.train_indices, split.test_indices, split.is_labelled)
        ]
        for array in (*self.dataset.values.T, self.dataset.y, self.groups, *split_arrays):
            digest.update(b"|" if array is None else array.tobytes() + b"|")
        return digest.hexdigest()

    def get_label_budgets(self, plan: StudyPlan) -> tuple[LabelBudget, ...]:
        return plan.label_budgets if self.labelled_fraction is None else (self.labelled_fraction,)

    def get_fold_count(self, plan: StudyPlan) -> int:
        return len(self.partitions) or plan.fold_count


def _describe_feature(feature: Feature) -> list[object]:
    """The values of a text feature are only indices, so this adds its texts and its model."""
    description: list[object] = [feature.name, feature.kind, feature.levels]
    if isinstance(feature, TextFeature):
        digest, embedding = hashlib.sha256(), feature.encoder.embedding
        for text in feature.get_encoded().texts:
            digest.update(text.encode("utf-8", "surrogatepass") + b"\xff")  # Never in UTF-8.
        description += [digest.hexdigest(), embedding and embedding.checksum]
    return description


def make_split(
    table: StudyTable, plan: StudyPlan, budget: LabelBudget, repeat: int, fold: int
) -> Split:
    """Return one cell's split. A larger budget's labelled rows include a smaller one's."""
    if table.partitions:
        split = table.partitions[fold]
    else:
        is_test = _sample_test_mask(table, plan, repeat, fold)
        split = Split(np.flatnonzero(~is_test), np.flatnonzero(is_test))
    if split.is_labelled is not None:
        return split
    rng = np.random.default_rng([plan.seed, 1, repeat, fold])
    y = table.dataset.y[split.train_indices]
    if isinstance(budget, int):
        return split._replace(is_labelled=sample_per_class_mask(y, budget, rng))
    return split._replace(is_labelled=sample_fraction_mask(y, budget, rng))


def get_masked_indices(table: StudyTable, split: Split) -> Ints:
    """Return the training rows whose label is known, but masked from the method."""
    assert split.is_labelled is not None
    has_label = table.dataset.y[split.train_indices] != UNLABELLED
    return np.extract(~split.is_labelled & has_label, split.train_indices)


def _sample_test_mask(table: StudyTable, plan: StudyPlan, repeat: int, fold: int) -> Bools:
    is_test = np.zeros(len(table.dataset.y), dtype=bool)
    if plan.scheme == "transductive":
        return is_test
    rng = np.random.default_rng([plan.seed, 0, repeat])
    indices = table.dataset.labelled_indices
    y = table.dataset.y[indices]
    groups = None if table.groups is None else table.groups[indices]
    if plan.scheme == "holdout":
        is_test[indices] = _sample_holdout_mask(y, groups, plan.test_fraction, rng)
    elif groups is None:
        is_test[indices] = assign_stratified_folds(y, plan.fold_count, rng) == fold
    else:
        is_test[indices] = assign_grouped_folds(y, groups, plan.fold_count, rng) == fold
    return is_test


def _sample_holdout_mask(
    y: Ints, groups: Ints | None, test_fraction: float, rng: np.random.Generator
) -> Bools:
    if groups is None:
        return ~sample_fraction_mask(y, 1 - test_fraction, rng)
    _, first_indices, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    return ~sample_fraction_mask(y[first_indices], 1 - test_fraction, rng)[group_indices]
