"""The default ant system: bounded pheromone on a graph of columns, deposited by the best rules.

All classes share the pheromone. One good rule therefore draws the ants to its columns, where they
find other rules whose terms look useless one at a time, so that no heuristic leads to them.
"""

import numpy as np

from ssdesk.core.arrays import Bools, Floats, Ints, iter_row_blocks
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.ant_rules.ant_system import ColonyHyperparameters, ScoredPaths
from ssdesk.methods.ant_rules.bitsets import (
    NO_TERM,
    Bitsets,
    count_bits,
    find_distinct_paths,
    pack_bits,
)
from ssdesk.methods.ant_rules.elite import EliteArchive
from ssdesk.methods.ant_rules.pheromone import ColumnPheromone
from ssdesk.methods.ant_rules.training_set import RuleSet, TrainingSet

_ROW_SAMPLING_RATE = 0.7
_ROW_SAMPLE_COUNT = 16  # Per generation. The ants share them in turn.
_PSEUDO_LABEL_WEIGHT = 0.3  # Scales the sampling probability of a pseudo-labelled row.
_MIN_COLUMN_SAMPLING_RATE = 0.15
_SAMPLED_TERM_COUNT = 40  # A small graph is sampled at a higher rate, to reach this many.
_HEURISTIC_FLOOR = 0.5  # As a z-score. Among terms with no effect of their own, pheromone decides.
_DEPOSITOR_COUNT = 12
_CHANCE_SIGNIFICANCE = 10  # Rules that are this significant deposit half of the maximum.

# Few labels cannot tell an interaction from chance, so a longer search would only overfit.
_LABELS_PER_GENERATION = 20
_MIN_GENERATION_COUNT, _MAX_GENERATION_COUNT = 4, 40
_LATER_GENERATION_COUNT = 3  # In a round that starts from the pheromone of an earlier one.
_CONVERGENCE_WINDOW, _CONVERGENCE_TOLERANCE = 4, 0.01


class MaxMinAntSystem:
    """Each ant keeps one seed row of its class covered, preferring rows that have no good rule.

    The ensemble needs diverse rules, so an ant also samples the rows and, per step, the columns.
    """

    def __init__(
        self,
        hyperparameters: ColonyHyperparameters,
        columns: Ints,
        max_path_length: int,
        rng: np.random.Generator,
    ) -> None:
        self._hyperparameters, self._columns, self._rng = hyperparameters, columns, rng
        self._max_path_length = max_path_length
        self.pheromone = ColumnPheromone(columns)
        self._archives: list[EliteArchive] = []

    def start_round(self, training_set: TrainingSet, is_excluded: Bools) -> int:
        self._training_set, self._is_excluded = training_set, is_excluded
        self._row_probabilities = _ROW_SAMPLING_RATE * training_set.weights[:, 1]
        self._row_probabilities[training_set.labelled_count :] *= _PSEUDO_LABEL_WEIGHT
        self._class_order = np.argsort(training_set.labels, kind="stable")
        self._total_scores: list[float] = []
        is_first_round = not self._archives
        if is_first_round or len(self._archives[-1].row_scores) < len(training_set.labels):
            self._archives.append(EliteArchive(training_set, self._max_path_length))
        if not is_first_round:
            return _LATER_GENERATION_COUNT
        count = training_set.labelled_count // _LABELS_PER_GENERATION
        return min(max(count, _MIN_GENERATION_COUNT), _MAX_GENERATION_COUNT)

    def construct_paths(self, labels: Ints, reporter: ProgressReporter) -> Ints:
        training_set, ant_indices = self._training_set, np.arange(len(labels))
        seed_rows = self._draw_seed_rows(labels)
        draws = self._rng.random((_ROW_SAMPLE_COUNT, len(training_set.labels)), dtype=np.float32)
        coverage = pack_bits(draws < self._row_probabilities)[ant_indices % _ROW_SAMPLE_COUNT]
        seed_bits = (128 >> seed_rows % 8).astype(np.uint8)
        coverage.view(np.uint8)[ant_indices, seed_rows // 8] |= seed_bits
        paths = np.full((len(labels), self._max_path_length), NO_TERM)
        for block in iter_row_blocks(
            len(labels), len(self._columns) * (4 + coverage.shape[1] // 8)
        ):
            is_allowed = training_set.term_matrix[:-1, seed_rows[block]].T
            is_allowed = is_allowed & ~self._is_excluded[labels[block]]
            class_bits = training_set.class_bits[labels[block]]
            for step in range(self._max_path_length):
                reporter.report_progress(0, "Ants are building rules")
                terms = self._choose_terms(
                    paths[block, :step], coverage[block], class_bits, is_allowed
                )
                if (terms == NO_TERM).all():
                    break
                paths[block, step] = terms
                coverage[block] &= training_set.term_bits[terms]
                is_allowed[terms == NO_TERM] = False
        return paths

    def _draw_seed_rows(self, labels: Ints) -> Ints:
        training_set = self._training_set
        weights = self._row_probabilities * training_set.seed_weights
        weights /= (1 + self._archives[-1].row_scores) ** 2
        stops = np.cumsum(training_set.class_counts)[labels]
        starts = stops - training_set.class_counts[labels]
        return self._class_order[
            _sample_segments(weights[self._class_order], starts, stops, self._rng)
        ]

    def _choose_terms(
        self, prefixes: Ints, coverage: Bitsets, class_bits: Bitsets, is_allowed: Bools
    ) -> Ints:
        """Each ant's next term, or NO_TERM at a dead end or once it covers only its own class.

        eta is the z-score of the class's excess among the covered rows that satisfy the term.
        """
        positives = coverage & class_bits
        covered_counts, positive_counts = count_bits(coverage), count_bits(positives)
        attraction = self.pheromone.get_attraction(prefixes) ** self._hyperparameters.alpha
        draws = self._rng.random(attraction.shape)
        rate = max(_MIN_COLUMN_SAMPLING_RATE, _SAMPLED_TERM_COUNT / len(self._columns))
        is_sampled = draws <= np.maximum(rate, draws.min(axis=1, keepdims=True))
        is_sampled[covered_counts == positive_counts] = False
        is_candidate = is_allowed & is_sampled[:, self._columns]
        ants, terms = np.divmod(np.flatnonzero(is_candidate), len(self._columns))
        term_bits = self._training_set.term_bits.take(terms, axis=0)
        match_counts = count_bits(term_bits & coverage.take(ants, axis=0))
        true_counts = count_bits(term_bits & positives.take(ants, axis=0))
        totals, confidence = covered_counts[ants], (positive_counts / covered_counts)[ants]
        balance = (match_counts + 0.5) * (totals - match_counts + 0.5) / totals
        deviations = np.sqrt(confidence * (1 - confidence) * balance)
        z_scores = (true_counts - match_counts * confidence) / deviations
        is_useful = z_scores > 1e-9
        ants, terms = ants[is_useful], terms[is_useful]
        weights = (z_scores[is_useful] + _HEURISTIC_FLOOR) ** self._hyperparameters.beta
        weights *= attraction[ants, self._columns[terms]]
        weights /= np.bincount(ants, weights)[ants]
        bounds = ants.searchsorted(np.arange(len(prefixes) + 1))
        can_move = bounds[1:] > bounds[:-1]
        chosen = np.full(len(prefixes), NO_TERM)
        starts, stops = bounds[:-1][can_move], bounds[1:][can_move]
        chosen[can_move] = terms[_sample_segments(weights, starts, stops, self._rng)]
        return chosen

    def update_pheromone(self, rules: RuleSet) -> ScoredPaths:
        training_set, archive = self._training_set, self._archives[-1]
        paths, significance = archive.add_rules(rules.paths, rules.labels)
        self._total_scores.append(float(archive.row_scores.sum()))
        order = np.argsort(-significance, kind="stable")
        order = order[find_distinct_paths(paths[order])]
        best = order[:_DEPOSITOR_COUNT]
        # Pseudo-labels repeat what the rules already say, so they add no significance.
        amounts = (significance[best] * training_set.labelled_count / len(training_set.labels)) ** 2
        amounts /= amounts.sum() + _DEPOSITOR_COUNT * _CHANCE_SIGNIFICANCE**2
        self.pheromone.update_pheromone(paths[best], amounts, self._hyperparameters.evaporation)
        return ScoredPaths(paths[order], rules.labels[order], significance[order])

    def has_converged(self) -> bool:
        if len(scores := self._total_scores) <= _CONVERGENCE_WINDOW:
            return False
        return scores[-1] <= (1 + _CONVERGENCE_TOLERANCE) * scores[-1 - _CONVERGENCE_WINDOW]

    def get_elite_paths(self) -> list[Ints]:
        return [archive.get_paths() for archive in self._archives]


def _sample_segments(weights: Floats, starts: Ints, stops: Ints, rng: np.random.Generator) -> Ints:
    """One index from each non-empty range(start, stop), with probability proportional to weight."""
    cumulative_weights = np.concatenate([[0], weights.cumsum()])
    lows, highs = cumulative_weights[starts], cumulative_weights[stops]
    indices = cumulative_weights[1:].searchsorted(lows + (highs - lows) * rng.random(len(starts)))
    return np.asarray(np.minimum(np.maximum(indices, starts), stops - 1))
