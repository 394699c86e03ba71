"""Selection of the subset size by cross-validation of the best subset of each size."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ssdesk.core.arrays import Bools, Floats
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.preprocessing import fit_feature_encoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.relevance import compute_noise_threshold, compute_relevance
from ssdesk.core.splitting import assign_stratified_folds
from ssdesk.methods.feature_selection.subset_evaluators import (
    SubsetEvaluator,
    fit_bayes_evaluator,
    fit_tree,
    fit_tree_evaluator,
)

SIZE_SELECTION_STAGE = "Measuring the best subset of each size"

_FOLD_COUNT = 5
_TARGET_PREDICTION_COUNT = 600  # With fewer rows, cross-validation is repeated to reduce variance.
_MAX_REPEAT_COUNT = 2
_MIN_INTERACTION_GAIN = 0.05
_RELEVANCE_ROWS = 60  # With this many rows of two classes, relevance weighs as much as importance.
_MAX_TIE_ROWS = 200
_MAX_TIED_SUBSET_SIZE = 4
_TIE_STANDARD_ERRORS = 1.5
_MATCH_NOTE = (
    "Kept the smallest subset on which a tree and naive Bayes did about as well as on any."
)
_INTERACTION_NOTE = "Kept the fittest subset: its columns tell more together than a tree finds."
_TIE_NOTE = " Added columns that so few labels cannot rank below those."
_BAYES_TOLERANCE_FACTOR = 3  # Naive Bayes gains from every weak column.


class SubsetScore(NamedTuple):
    subset: Bools
    tree_accuracy: float
    bayes_accuracy: float


class SubsetSizeSelector:
    """Cross-validates feature subsets of a fully labelled dataset, all on the same folds."""

    def __init__(
        self,
        dataset: EncodedDataset,
        tolerance: float,
        min_size: int,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> None:
        """`tolerance` is the acceptable loss of accuracy; `min_size` bounds the selected size."""
        self._encoder, self._y = fit_feature_encoder(dataset, clip=True), dataset.y
        self._relevance = compute_relevance(dataset, dataset.labelled_indices, dataset.y)
        self._points = self._encoder.transform(dataset.values)
        self._min_size, self._reporter, self._progress = min_size, reporter, 0.0
        repeat_count = np.clip(_TARGET_PREDICTION_COUNT // len(dataset.y), 1, _MAX_REPEAT_COUNT)
        fold_assignments = [
            assign_stratified_folds(dataset.y, _FOLD_COUNT, rng) for _ in range(repeat_count)
        ]
        self._validation_masks = [
            fold_ids == fold for fold_ids in fold_assignments for fold in np.unique(fold_ids)
        ]
        self.scores: list[SubsetScore] = []
        self._interaction: SubsetScore | None = None
        self.baseline = self._score_subset(np.ones(len(dataset.features), dtype=bool))
        # With few labels, all columns can win by chance: allow one standard error.
        standard_error = self._compute_standard_error(self.baseline.tree_accuracy)
        tolerance = max(tolerance, standard_error) if tolerance else 0
        # Under class imbalance, scale the tolerance by the majority classifier's error rate.
        baseline_error = 1 - dataset.class_counts.max() / len(dataset.y)
        self._tolerance = tolerance * min(1, 3 * baseline_error) + 1e-9

    def iter_size_evaluations(self, subsets: Iterable[Bools], fitness: float) -> Iterator[float]:
        """Evaluate `subsets`, then larger ones until one matches, yielding the progress fraction.

        The last of `subsets` is the fittest, with `fitness`. Beyond its size, the equivalence
        classes are too small to separate relevant from irrelevant columns, so columns are added by
        decision-tree importance.
        """
        for subset in subsets:
            yield self._record_subset(subset)
        # The fitness estimates a lookup table's accuracy. A greedy tree that is far below it has
        # missed an interaction, and cannot judge the subset.
        fittest = self.scores[-1]
        margin = _MIN_INTERACTION_GAIN + 2 * self._compute_standard_error(fittest.tree_accuracy)
        if fitness > fittest.tree_accuracy + margin:
            self._interaction = fittest
        if self._find_smallest_match() is not None:
            return
        subset = self.scores[-1].subset
        for column in np.argsort(-self._compute_importances(), kind="stable"):
            if not subset[column]:
                subset = subset | (np.arange(len(subset)) == column)
                yield self._record_subset(subset)
                if self._find_smallest_match() is not None:
                    return

    def select_subset(self) -> tuple[Bools, str]:
        """The smallest match, with the columns that few labels cannot rank below its best one.

        Which of those tied columns the search prefers changes from sample to sample. Returns a
        note on the choice too.
        """
        score = self._find_smallest_match() or self.baseline
        match, note = score.subset, _INTERACTION_NOTE if score is self._interaction else _MATCH_NOTE
        if len(self._y) >= _MAX_TIE_ROWS:
            return match, note
        relevance, subset = self._relevance, match.copy()
        fisher_z = np.arctanh(np.minimum(relevance, 0.999))  # Its standard error is 1 / sqrt(n).
        is_tied = fisher_z > fisher_z[match].max() - _TIE_STANDARD_ERRORS / np.sqrt(len(self._y))
        is_tied &= relevance > compute_noise_threshold(len(self._y), len(relevance))
        for column in np.argsort(-relevance, kind="stable"):
            is_copy = np.isclose(relevance[subset], relevance[column], rtol=1e-9).any()
            subset[column] |= (
                is_tied[column] and not is_copy and subset.sum() < _MAX_TIED_SUBSET_SIZE
            )
        if subset.sum() > match.sum():
            self._record_subset(subset)
            note += _TIE_NOTE
        return subset, note

    def _find_smallest_match(self) -> SubsetScore | None:
        """The smallest subset within the tolerance of all columns and of every other subset."""
        if self._interaction is not None and self._interaction.subset.sum() >= self._min_size:
            return self._interaction
        best = max([self.baseline, *self.scores], key=lambda score: score.tree_accuracy)
        min_tree_accuracy = best.tree_accuracy - self._tolerance
        min_bayes_accuracy = (
            min(best.bayes_accuracy, self.baseline.bayes_accuracy)
            - _BAYES_TOLERANCE_FACTOR * self._tolerance
        )
        for score in self.scores:
            is_accurate = (
                score.tree_accuracy >= min_tree_accuracy
                and score.bayes_accuracy >= min_bayes_accuracy
            )
            if (score.subset.all() or is_accurate) and score.subset.sum() >= self._min_size:
                return score
        return None

    def _compute_standard_error(self, accuracy: float) -> float:
        return float(np.sqrt(accuracy * (1 - accuracy) / len(self._y)))

    def _record_subset(self, subset: Bools) -> float:
        self.scores.append(self._score_subset(subset))
        self._progress = 1 - 0.85 ** len(self.scores)  # The total is not known in advance.
        return self._progress

    def _score_subset(self, subset: Bools) -> SubsetScore:
        dimensions = np.flatnonzero(subset[self._encoder.source_columns])
        points = self._points[:, dimensions] if len(dimensions) else np.zeros((len(self._y), 1))
        numeric_count = int(subset[self._encoder.numeric_columns].sum())
        tree_accuracy = self._cross_validate(fit_tree_evaluator, points, numeric_count)
        bayes_accuracy = self._cross_validate(fit_bayes_evaluator, points, numeric_count)
        return SubsetScore(subset, tree_accuracy, bayes_accuracy)

    def _cross_validate(
        self, fit_evaluator: SubsetEvaluator, points: Floats, numeric_count: int
    ) -> float:
        is_correct = []
        for is_validation in self._validation_masks:
            self._reporter.report_progress(self._progress, SIZE_SELECTION_STAGE)
            predict = fit_evaluator(points[~is_validation], self._y[~is_validation], numeric_count)
            is_correct.append(predict(points[is_validation]) == self._y[is_validation])
        return float(np.concatenate(is_correct).mean())

    def _compute_importances(self) -> Floats:
        dimensions = self._encoder.source_columns
        importances = fit_tree(self._points, self._y).feature_importances_[: len(dimensions)]
        importances = np.bincount(dimensions, importances, len(self._relevance))
        # With few rows a tree's importances are mostly noise, so relevance has more weight.
        weight = _RELEVANCE_ROWS / len(self._y) / self._y.max()
        return np.asarray(importances + weight * self._relevance**2)
