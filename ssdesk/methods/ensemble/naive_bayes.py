"""Semi-supervised naive Bayes by expectation-maximization, EM (Nigam et al., 2000).

Numeric features are Gaussian, with a variance pooled over the classes. Categorical features are
counted per level, so this base learner can use a column with thousands of levels.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.grouping import build_membership_matrix
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.methods.ensemble.training_data import FittedLearner, RowBatch, TrainingData

_EM_ITERATION_COUNT = 3
_UNLABELLED_WEIGHT = 3.0  # Per class, all unlabelled rows together count as this many labels.
_PSEUDOCOUNT_PER_LEVEL = 4.0  # In every class, distributed by the levels' overall frequencies.
_MAX_SMOOTHED_LEVELS = 8
_MAX_CELL_COUNT = 500_000
_STAGE = "Counting"


class _DesignMatrix(NamedTuple):
    numeric: Floats  # (n, numeric features)
    one_hot: Any  # Sparse (n, levels)


@serializable("level-vocabulary", eq=False)
class LevelVocabulary:
    """The levels that the model counts. A missing value is a level; others are ignored."""

    numeric_count: int = stored("numeric_count")  # The leading dimensions of the points.
    columns: Ints = stored("columns")  # (categorical columns,)
    # Per categorical column, its offset in `level_indices`: the missing value, then its codes.
    offsets: Ints = stored("offsets")
    level_indices: Ints = stored("level_indices")  # Each level's index in the vocabulary, or -1.

    def build_design_matrix(self, batch: RowBatch) -> _DesignMatrix:
        indices = self.level_indices[_compute_flat_codes(batch.values, self.columns, self.offsets)]
        is_known = indices >= 0
        indptr = np.append(0, np.cumsum(is_known.sum(axis=1)))
        shape = (len(indices), self.level_indices.max(initial=-1) + 1)
        one_hot = sparse.csr_array((np.ones(indptr[-1]), indices[is_known], indptr), shape=shape)
        return _DesignMatrix(batch.points[:, : self.numeric_count].astype(float), one_hot)


@serializable("auto-naive-bayes", eq=False)
class NaiveBayesModel:
    vocabulary: LevelVocabulary = stored("vocabulary")
    numeric_coefficients: Floats = stored("numeric_coefficients")  # (numeric features, classes)
    level_log_probabilities: Floats = stored("level_log_probabilities")  # (levels, classes)
    bias: Floats = stored("bias")  # (classes,)

    def predict_proba(self, batch: RowBatch) -> Floats:
        logits = self.compute_logits(self.vocabulary.build_design_matrix(batch))
        return np.asarray(softmax(logits, axis=0).T)

    def compute_logits(self, design: _DesignMatrix) -> Floats:
        """(classes, n)."""
        logits = self.numeric_coefficients.T @ design.numeric.T + self.bias[:, None]
        logits += (design.one_hot @ self.level_log_probabilities).T
        return np.asarray(logits)


class _SufficientStatistics(NamedTuple):
    class_counts: Floats  # (classes, 1)
    sums: Floats  # (classes, numeric features)
    square_sums: Floats  # (classes, numeric features)
    level_counts: Floats  # (classes, levels)

    def add_rows(self, weights: Any, design: _DesignMatrix) -> _SufficientStatistics:
        """A negative weight removes a row."""
        increments = _compute_statistics(weights, design)
        return _SufficientStatistics(*map(np.add, self, increments, strict=True))


class _Prior(NamedTuple):
    vocabulary: LevelVocabulary
    level_frequencies: Floats  # Over labelled and unlabelled rows.
    pseudocounts: Floats  # Per level, the total pseudocount of its column.
    log_class_counts: Floats

    def estimate_model(self, statistics: _SufficientStatistics) -> NaiveBayesModel:
        """The M step."""
        class_counts, sums, square_sums, level_counts = statistics
        means = sums / (class_counts + 0.5)
        scatter = (square_sums - 2 * means * sums + class_counts * means**2).sum(axis=0)
        variances = (scatter + 2) / (max(0, class_counts.sum() - len(means)) + 2)
        smoothed_counts = level_counts + self.pseudocounts * self.level_frequencies
        log_probabilities = np.log(smoothed_counts / (class_counts + self.pseudocounts))
        bias = self.log_class_counts - (means**2 / variances).sum(axis=1) / 2
        return NaiveBayesModel(
            self.vocabulary, (means / variances).T.copy(), log_probabilities.T.copy(), bias
        )


def fit_naive_bayes(
    training_data: TrainingData, rng: np.random.Generator, reporter: ProgressReporter
) -> FittedLearner:
    y, class_count = training_data.y, training_data.class_count
    vocabulary, level_columns = _build_vocabulary(training_data)
    unlabelled_rows = slice(len(y), len(y) + _MAX_CELL_COUNT // (5 * class_count))
    labelled = vocabulary.build_design_matrix(training_data.get_batch(slice(len(y))))
    unlabelled = vocabulary.build_design_matrix(training_data.get_batch(unlabelled_rows))
    unlabelled_count = len(unlabelled.numeric)
    level_counts = labelled.one_hot.sum(axis=0) + unlabelled.one_hot.sum(axis=0)
    smoothed_level_counts = np.bincount(level_columns).clip(max=_MAX_SMOOTHED_LEVELS)
    prior = _Prior(
        vocabulary,
        level_frequencies=level_counts / (len(y) + unlabelled_count),
        pseudocounts=_PSEUDOCOUNT_PER_LEVEL * smoothed_level_counts[level_columns],
        log_class_counts=np.log(training_data.dataset.class_counts),
    )

    def run_em(statistics: _SufficientStatistics, reporter: ProgressReporter) -> NaiveBayesModel:
        model = prior.estimate_model(statistics)
        for iteration in range(_EM_ITERATION_COUNT if unlabelled_count else 0):
            reporter.report_progress(iteration / _EM_ITERATION_COUNT, _STAGE)
            # The likelihood is tempered: correlated features make naive Bayes overconfident.
            logits = (model.compute_logits(unlabelled) + prior.log_class_counts[:, None]) / 2
            responsibilities = softmax(logits, axis=0)
            responsibilities *= min(1, _UNLABELLED_WEIGHT * class_count / unlabelled_count)
            model = prior.estimate_model(statistics.add_rows(responsibilities, unlabelled))
        return model

    statistics = _compute_statistics(build_membership_matrix(y, class_count), labelled)
    out_of_fold = np.empty(training_data.out_of_fold_shape)
    fold_count = training_data.fold_count if len(out_of_fold) else 0
    for fold in range(fold_count):
        reporter.report_progress(fold / (fold_count + 1), _STAGE)
        validation_indices = np.flatnonzero(training_data.fold_ids == fold)
        validation = vocabulary.build_design_matrix(training_data.get_batch(validation_indices))
        membership = build_membership_matrix(y[validation_indices], class_count)
        subrange = reporter.create_equal_subrange(fold, fold_count + 1)
        model = run_em(statistics.add_rows(-membership, validation), subrange)
        probabilities = softmax(model.compute_logits(validation), axis=0).T
        out_of_fold[training_data.get_fold_positions(fold)] = probabilities
    model = run_em(statistics, reporter.create_equal_subrange(fold_count, fold_count + 1))
    return FittedLearner(model, out_of_fold)


def _compute_statistics(weights: Any, design: _DesignMatrix) -> _SufficientStatistics:
    """`weights` is (classes, n), dense or sparse."""
    level_counts = weights @ design.one_hot
    return _SufficientStatistics(
        weights.sum(axis=1)[:, None],
        weights @ design.numeric,
        weights @ design.numeric**2,
        level_counts.toarray() if sparse.issparse(level_counts) else level_counts,
    )


def _build_vocabulary(training_data: TrainingData) -> tuple[LevelVocabulary, Ints]:
    """The most frequent levels that occur at least twice, and the categorical column of each."""
    dataset = training_data.dataset
    columns = np.flatnonzero(dataset.is_category)
    code_counts = np.array(
        [len(dataset.features[column].levels) + 2 for column in columns], dtype=np.intp
    )
    offsets = np.cumsum(code_counts) - code_counts
    flat_codes = _compute_flat_codes(dataset.values, columns, offsets)
    row_counts = np.bincount(flat_codes.ravel(), minlength=code_counts.sum())
    max_level_count = _MAX_CELL_COUNT // training_data.class_count
    frequent_codes = np.argsort(-row_counts, kind="stable")[:max_level_count]
    frequent_codes = frequent_codes[row_counts[frequent_codes] > 1]
    level_indices = np.full(len(row_counts), -1)
    level_indices[frequent_codes] = np.arange(len(frequent_codes))
    vocabulary = LevelVocabulary(len(training_data.scaler.knots), columns, offsets, level_indices)
    return vocabulary, np.repeat(np.arange(len(columns)), code_counts)[frequent_codes]


def _compute_flat_codes(values: Floats, columns: Ints, offsets: Ints) -> Ints:
    return np.asarray(np.fmax(values[:, columns], -1).astype(np.intp) + 1 + offsets)
