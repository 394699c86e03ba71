"""The elite archive: for each training row, the best pruned rule that classifies it correctly."""

import numpy as np
from scipy.special import rel_entr

from ssdesk.core.arrays import Floats, Ints, iter_row_blocks
from ssdesk.methods.ant_rules.bitsets import (
    NO_TERM,
    Bitsets,
    compute_coverage,
    count_bits,
    count_terms,
    find_first_occurrences,
    unpack_bits,
)
from ssdesk.methods.ant_rules.training_set import TrainingSet

_TERM_COST = 1.0  # In nats of log-likelihood ratio.
_MIN_SIGNIFICANCE = 6.0  # Of an elite path. The best of a colony's rules reaches this by chance.


class EliteArchive:
    def __init__(self, training_set: TrainingSet, max_path_length: int) -> None:
        self._training_set, row_count = training_set, len(training_set.labels)
        self._priors = training_set.class_counts / row_count
        self._paths = np.full((row_count, max_path_length), NO_TERM)
        self._significance = np.zeros(row_count)
        self.row_scores = np.zeros(row_count)  # Of each row's rule; 0 if it has none.

    def add_rules(self, paths: Ints, labels: Ints) -> tuple[Ints, Floats]:
        """Prune the rules and archive the best. Return the pruned paths and their significance.

        Significance is the log-likelihood ratio against the class prior, less a cost per term.
        """
        training_set, paths = self._training_set, self._prune_paths(paths, labels)
        coverage = compute_coverage(training_set.term_bits, paths)
        ratios, divergences = self._compute_likelihood_ratios(coverage, labels)
        significance = np.maximum(ratios - _TERM_COST * count_terms(paths), 0)
        scores = np.sqrt(significance * divergences)  # A row prefers a precise rule to a broad one.
        order = np.argsort(-scores, kind="stable")
        true_positives = (coverage & training_set.class_bits[labels])[order]
        true_positives[1:] &= ~np.bitwise_or.accumulate(true_positives)[:-1]
        for block in iter_row_blocks(len(order), len(self.row_scores)):
            is_best = unpack_bits(true_positives[block], len(self.row_scores))
            ranks, rows = np.divmod(np.flatnonzero(is_best), len(self.row_scores))
            is_better = scores[order[block][ranks]] > self.row_scores[rows]
            rules, rows = order[block][ranks[is_better]], rows[is_better]
            self._paths[rows], self.row_scores[rows] = paths[rules], scores[rules]
            self._significance[rows] = significance[rules]
        return paths, significance

    def get_paths(self) -> Ints:
        """The distinct significant paths."""
        paths = -np.sort(-self._paths[self._significance > _MIN_SIGNIFICANCE], axis=1)
        return paths[find_first_occurrences(paths)]

    def _prune_paths(self, paths: Ints, labels: Ints) -> Ints:
        """Drop each term, last first, that adds less than its cost to the log-likelihood ratio."""
        term_bits, paths = self._training_set.term_bits, paths.copy()
        prefixes = np.bitwise_and.accumulate(term_bits[paths.T])
        ratios, _ = self._compute_likelihood_ratios(prefixes[-1], labels)
        suffix = term_bits[np.full(len(paths), NO_TERM)]
        for step in reversed(range(paths.shape[1])):
            coverage = prefixes[step - 1] & suffix if step else suffix
            pruned_ratios, _ = self._compute_likelihood_ratios(coverage, labels)
            is_dropped = pruned_ratios > np.maximum(ratios - _TERM_COST, 1e-9)
            paths[is_dropped, step], ratios[is_dropped] = NO_TERM, pruned_ratios[is_dropped]
            suffix &= term_bits[paths[:, step]]
        return np.take_along_axis(paths, np.argsort(paths == NO_TERM, axis=1, stable=True), axis=1)

    def _compute_likelihood_ratios(self, coverage: Bitsets, labels: Ints) -> tuple[Floats, Floats]:
        """The one-sided log-likelihood ratios of smoothed confidence, in total and per row."""
        covered_counts, priors = count_bits(coverage), self._priors[labels]
        true_counts = count_bits(coverage & self._training_set.class_bits[labels])
        confidence = np.maximum((true_counts + priors) / (covered_counts + 1), priors)
        divergences = rel_entr(confidence, priors) + rel_entr(1 - confidence, 1 - priors)
        divergences = np.maximum(divergences, 0)
        return covered_counts * divergences, divergences
