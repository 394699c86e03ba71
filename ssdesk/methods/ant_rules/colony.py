"""Ant colony optimization (ACO): generations of ants construct rules for every class."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.ant_rules.ant_system import (
    MAX_TERM_COUNT,
    AntSystem,
    ColonyHyperparameters,
    ScoredPaths,
)
from ssdesk.methods.ant_rules.bitsets import NO_TERM, compute_coverage, count_bits
from ssdesk.methods.ant_rules.max_min_ants import MaxMinAntSystem
from ssdesk.methods.ant_rules.paper_ants import PaperAntSystem
from ssdesk.methods.ant_rules.training_set import RuleSet, TrainingSet

_TOTAL_ANT_COUNT = 64  # Divided among the classes when `ants` is None.
_MIN_ANTS_PER_CLASS = 2
_MAX_STALLED_GENERATIONS = 3  # A class with no new rule for this long stops below `min_coverage`.


class Generation(NamedTuple):
    rules: RuleSet  # Those that reach `min_support` and `min_confidence`.
    scored: ScoredPaths
    quality: Floats  # Of every ant's rule.
    fraction: float  # Of the round's maximum generation count.


class Colony:
    def __init__(
        self, hyperparameters: ColonyHyperparameters, columns: Ints, rng: np.random.Generator
    ) -> None:
        """`columns` holds each term's column index."""
        self.hyperparameters, self._columns, self._rng = hyperparameters, columns, rng
        self.ant_system = self._create_ant_system()

    def _create_ant_system(self) -> AntSystem:
        hyperparameters, column_count = self.hyperparameters, int(self._columns.max()) + 1
        max_path_length = hyperparameters.max_terms or min(column_count, MAX_TERM_COUNT)
        system_type = MaxMinAntSystem if hyperparameters.heuristic == "gain" else PaperAntSystem
        return system_type(hyperparameters, self._columns, max_path_length, self._rng)

    def find_single_term_rules(self, training_set: TrainingSet) -> RuleSet:
        """Per term, the most confident rule that reaches `min_support` and `min_confidence`."""
        support, confidence = training_set.score_single_terms()
        is_accepted = self._check_thresholds(support, confidence)
        terms = np.flatnonzero(is_accepted.any(axis=0))
        labels = np.where(is_accepted, confidence, -1).argmax(axis=0)[terms]
        return RuleSet(terms[:, None], labels, support[labels, terms], confidence[labels, terms])

    def iter_generations(
        self, training_set: TrainingSet, reporter: ProgressReporter
    ) -> Iterator[Generation]:
        """One round of generations on `training_set`."""
        hyperparameters = self.hyperparameters
        if not hyperparameters.memory:
            self.ant_system = self._create_ant_system()
        is_excluded = training_set.score_single_terms()[0] < hyperparameters.min_support
        max_generation_count = self.ant_system.start_round(training_set, is_excluded)
        generation_count = hyperparameters.generations or max_generation_count
        uncovered = training_set.class_bits.copy()
        is_active = training_set.class_counts > 0
        last_success = np.full(training_set.class_count, -1)
        ants_per_class = hyperparameters.ants or max(
            _MIN_ANTS_PER_CLASS, -(-_TOTAL_ANT_COUNT // int(is_active.sum()))
        )
        for generation in range(generation_count):
            labels = np.repeat(np.flatnonzero(is_active), ants_per_class)
            subrange = reporter.create_equal_subrange(generation, generation_count)
            paths = self.ant_system.construct_paths(labels, subrange)
            candidates = training_set.score_rules(paths, labels).take_rules(paths[:, 0] != NO_TERM)
            is_accepted = self._check_thresholds(candidates.support, candidates.confidence)
            rules = candidates.take_rules(is_accepted)
            scored = self.ant_system.update_pheromone(rules)
            quality = training_set.compute_quality(candidates)
            fraction = (generation + 1) / generation_count
            yield Generation(rules, scored, quality, fraction)
            if hyperparameters.generations is None and self.ant_system.has_converged():
                return
            if hyperparameters.min_coverage is not None:
                coverage = compute_coverage(training_set.term_bits, rules.paths)
                np.bitwise_and.at(uncovered, rules.labels, ~coverage)
                max_uncovered = (1 - hyperparameters.min_coverage) * training_set.class_counts
                is_active &= count_bits(uncovered) > max_uncovered
                last_success[rules.labels] = generation
                is_active &= generation - last_success < _MAX_STALLED_GENERATIONS
                if not is_active.any():
                    return

    def _check_thresholds(self, support: Floats, confidence: Floats) -> Bools:
        has_support = (support > 0) & (support >= self.hyperparameters.min_support)
        return has_support & (confidence >= self.hyperparameters.min_confidence)
