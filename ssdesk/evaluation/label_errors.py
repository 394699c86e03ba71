"""Label error detection: rank the labels by the margin of their out-of-fold probabilities."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ssdesk.core.arrays import Floats, Ints, draw_seed, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.parallel import run_jobs
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.splitting import assign_stratified_folds
from ssdesk.evaluation.cross_validation import is_large_dataset
from ssdesk.methods.ensemble.classifier import AutoClassifier

_MAX_UNLABELLED_ROWS = 2_000
_MAX_FIVE_FOLD_LABELS = 3_000
_MAX_SINGLETON_FRACTION = 0.02
_STAGE = "Checking the labels"


@dataclass(frozen=True, eq=False)
class LabelErrorRanking:
    """Labelled rows, in descending order of `scores`."""

    row_indices: Ints
    suggested_classes: Ints  # The most probable class other than the given one.
    scores: Floats  # From 0 to 1. Above 0.5, the suggested class is more probable than the given.


def rank_label_errors(
    dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter = NULL_REPORTER
) -> LabelErrorRanking:
    """Rank the labels by how strongly a cross-validated AutoClassifier disagrees with them.

    No fold's model can predict a singleton class. If singletons are rare they may be typing errors,
    and are ranked; otherwise they are omitted.
    """
    row_indices, y = dataset.labelled_indices, dataset.y[dataset.labelled_indices]
    if np.count_nonzero(dataset.class_counts) < 2:
        return LabelErrorRanking(row_indices[:0], row_indices[:0], np.empty(0))
    unlabelled_sample = sample_indices(dataset.unlabelled_indices, _MAX_UNLABELLED_ROWS, rng)
    subset = dataset.take_rows(np.concatenate([row_indices, unlabelled_sample]))
    fold_count = min(len(y), 5 if len(y) <= _MAX_FIVE_FOLD_LABELS else 3)
    fold_ids = assign_stratified_folds(y, fold_count, rng)
    suggested_classes, scores = np.empty(len(y), dtype=np.intp), np.empty(len(y))

    def score_fold(validation_indices: Ints, seed: int, reporter: ProgressReporter) -> None:
        training_set = subset.without_labels(validation_indices)
        classifier = AutoClassifier(random_state=seed)
        predictor = classifier.fit_dataset(training_set, reporter.create_subrange(0, 0.9))[0]
        is_trained_class = training_set.class_counts > 0
        for block in predictor.split_into_blocks(len(validation_indices)):
            reporter.report_progress(0.9 + 0.1 * block.start / len(validation_indices), _STAGE)
            indices = validation_indices[block]
            probabilities = np.zeros((len(indices), len(dataset.classes)))
            probabilities[:, is_trained_class] = predictor.predict_proba(subset.values[indices])
            label_cells = np.arange(len(indices)), y[indices]
            label_probabilities = probabilities[label_cells]
            probabilities[label_cells] = probabilities[:, dataset.class_counts == 0] = -1
            suggested_classes[indices] = probabilities.argmax(axis=1)
            scores[indices] = (1 + probabilities.max(axis=1) - label_probabilities) / 2

    jobs = [
        partial(score_fold, np.flatnonzero(fold_ids == fold), draw_seed(rng))
        for fold in range(fold_count)
    ]
    run_jobs(jobs, reporter, _STAGE, use_threads=is_large_dataset(subset))
    order = np.argsort(-scores, kind="stable")
    is_singleton = dataset.class_counts[y] == 1
    if is_singleton.mean() > _MAX_SINGLETON_FRACTION:
        order = order[~is_singleton[order]]
    return LabelErrorRanking(row_indices[order], suggested_classes[order], scores[order])
