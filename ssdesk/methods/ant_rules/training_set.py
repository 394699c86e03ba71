"""The bounded row sample of one fit, its training set, and rules' support and confidence on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints, iter_row_blocks, sample_indices
from ssdesk.core.splitting import sample_fraction_mask, sample_per_class_mask
from ssdesk.methods.ant_rules.bitsets import (
    Bitsets,
    compute_coverage,
    count_bits,
    pack_bits,
    stack_paths,
    subsample_evenly,
    unpack_bits,
)

_MIN_ROWS_PER_CLASS = 8


@dataclass(frozen=True, eq=False)
class RowSample:
    row_indices: Ints  # Into the dataset: labelled rows, then shuffled unlabelled ones.
    labels: Ints  # Of the labelled rows.
    class_count: int

    @cached_property
    def y(self) -> Ints:
        return np.append(self.labels, np.full(len(self.row_indices) - len(self.labels), UNLABELLED))

    @cached_property
    def class_counts(self) -> Ints:
        return np.bincount(self.labels, minlength=self.class_count)

    def balance_classes(self, max_rows: int) -> tuple[RowSample, Ints]:
        """Resample the labelled rows to equal class sizes. Also return each row's source index."""
        present_labels = np.flatnonzero(self.class_counts)
        class_size = max(1, min(int(self.class_counts.max()), max_rows // len(present_labels)))
        # A larger class is subsampled at even intervals, since the table may be sorted.
        members = (
            subsample_evenly(np.flatnonzero(self.labels == label), class_size)
            for label in present_labels
        )
        resampled = [np.resize(indices, class_size) for indices in members]
        source_indices = np.concatenate(
            [*resampled, np.arange(len(self.labels), len(self.row_indices))]
        )
        labels = np.repeat(present_labels, class_size)
        return RowSample(self.row_indices[source_indices], labels, self.class_count), source_indices


def draw_row_sample(
    y: Ints, class_count: int, max_rows: int, is_balanced: bool, rng: np.random.Generator
) -> RowSample:
    """Up to about `max_rows` labelled rows, of every class, and `max_rows` unlabelled ones."""
    labelled = np.flatnonzero(y != UNLABELLED)
    if len(labelled) > max_rows:
        labels, quota = y[labelled], max(1, max_rows // class_count)
        min_count = quota if is_balanced else min(quota, _MIN_ROWS_PER_CLASS)
        is_kept = sample_per_class_mask(labels, min_count, rng)
        if not is_balanced:
            is_kept |= sample_fraction_mask(labels, max_rows / len(labels), rng)
        labelled = labelled[is_kept]
    unlabelled = rng.permutation(sample_indices(np.flatnonzero(y == UNLABELLED), max_rows, rng))
    return RowSample(np.concatenate([labelled, unlabelled]), y[labelled], class_count)


def find_rare_classes(class_counts: Ints, min_fraction: float) -> Ints:
    """Classes with under `min_fraction` of the labels, largest first; never the two largest."""
    smaller = np.argsort(-class_counts, kind="stable")[2:]
    return np.asarray(smaller[class_counts[smaller] < min_fraction * class_counts.sum()])


@dataclass(frozen=True, eq=False)
class RuleSet:
    """Rules as paths of term indices, each with its class."""

    paths: Ints
    labels: Ints
    support: Floats
    confidence: Floats

    def take_rules(self, selection: Ints | Bools) -> RuleSet:
        arrays = (self.paths, self.labels, self.support, self.confidence)
        return RuleSet(*(array[selection] for array in arrays))  # type: ignore[arg-type]

    def sort_by_confidence(self) -> RuleSet:
        """By confidence, then support (Algorithm 1, line 18)."""
        return self.take_rules(np.lexsort((-self.support, -self.confidence)))


def concatenate_rule_sets(rule_sets: list[RuleSet]) -> RuleSet:
    return RuleSet(
        stack_paths([rule_set.paths for rule_set in rule_sets]),
        np.concatenate([rule_set.labels for rule_set in rule_sets]),
        np.concatenate([rule_set.support for rule_set in rule_sets]),
        np.concatenate([rule_set.confidence for rule_set in rule_sets]),
    )


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The paper's extended labelled set, EL: labelled rows, then pseudo-labelled ones."""

    term_matrix: Bools  # (terms + 1, rows)
    labels: Ints
    weights: Floats  # (rows, 2): weights in support and in confidence; 1 for a true label.
    class_count: int
    labelled_count: int  # Excludes pseudo-labelled rows.
    seed_weights: Floats  # Per row, positive: grows with the current rules' error on its label.

    @cached_property
    def term_bits(self) -> Bitsets:
        return pack_bits(self.term_matrix)

    @cached_property
    def class_bits(self) -> Bitsets:
        return pack_bits(self.labels == np.arange(self.class_count)[:, None])

    @cached_property
    def class_counts(self) -> Ints:
        return np.bincount(self.labels, minlength=self.class_count)

    @cached_property
    def term_counts(self) -> Ints:
        return count_bits(self.term_bits[:-1])

    @cached_property
    def term_sums(self) -> Floats:
        """(3, classes, terms): over a class's rows that satisfy a term, the count and 2 weights."""
        row_count = len(self.labels)
        weights = np.vstack([np.ones(row_count), self.weights.T]).astype(np.float32)
        output_rows = self.labels + self.class_count * np.arange(3)[:, None]
        cells = (output_rows.ravel(), np.tile(np.arange(row_count), 3))
        class_weights = csr_array((weights.ravel(), cells), shape=(3 * self.class_count, row_count))
        sums = class_weights @ self.term_matrix[:-1].T.astype(np.float32, order="C")
        return np.asarray(sums, dtype=float).reshape(3, self.class_count, -1)

    def score_rules(self, paths: Ints, labels: Ints) -> RuleSet:
        """Support and confidence by Eqs. 13 to 16.

        Both reduce to the weight of the covered rows of the rule's class: over the number of that
        class's rows for support, and over the number of covered rows for confidence.
        """
        coverage = compute_coverage(self.term_bits, paths)
        true_positives = coverage & self.class_bits[labels]
        sums = np.empty((len(paths), 2))
        for block in iter_row_blocks(len(paths), len(self.labels)):
            sums[block] = unpack_bits(true_positives[block], len(self.labels)) @ self.weights
        support = sums[:, 0] / np.maximum(self.class_counts[labels], 1)
        return RuleSet(paths, labels, support, sums[:, 1] / np.maximum(count_bits(coverage), 1))

    def score_single_terms(self) -> tuple[Floats, Floats]:
        """Support and confidence of every one-term rule, each (classes, terms)."""
        support = self.term_sums[1] / np.maximum(self.class_counts, 1)[:, None]
        return support, self.term_sums[2] / np.maximum(self.term_counts, 1)

    def compute_quality(self, rules: RuleSet) -> Floats:
        """(confidence - class prior) * sqrt(support)."""
        priors = self.class_counts[rules.labels] / len(self.labels)
        return np.asarray((rules.confidence - priors) * np.sqrt(rules.support))
