"""Self-training: alternate rule construction and pseudo-labelling (Algorithm 1)."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ssdesk.core.arrays import Bools, Ints
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.ant_rules.bitsets import expand_prefixes, pack_bits, stack_paths
from ssdesk.methods.ant_rules.colony import Colony
from ssdesk.methods.ant_rules.decision_list import RulePool, find_first_match
from ssdesk.methods.ant_rules.diagnostics import ColonyHistory
from ssdesk.methods.ant_rules.rule_ensemble import fit_rule_ensemble
from ssdesk.methods.ant_rules.training_set import (
    RowSample,
    RuleSet,
    TrainingSet,
    concatenate_rule_sets,
)

_MIN_SEED_ERROR = 0.02  # So that a row predicted with certainty can still be an ant's seed.
_INTERIM_SIZE_FACTOR = 0.4  # Of the ensembles that only produce pseudo-labels.


class MinedRules(NamedTuple):
    rules: RuleSet
    elite_paths: list[Ints]  # Per training set. The first has no pseudo-labels.
    training_set: TrainingSet

    def create_pool(self) -> RulePool:
        elite_paths = stack_paths([self.rules.paths[:0], *self.elite_paths])
        return RulePool(elite_paths, expand_prefixes(self.rules.paths))


class PseudoLabeller(Protocol):
    """Pseudo-labels the unlabelled rows of a `RowSample` in their order, which is random."""

    def compute_batch_sizes(self, row_count: int, round_count: int) -> list[int]:
        """How many of the `row_count` unlabelled rows are added in each round."""

    def extend_training_set(
        self, training_set: TrainingSet, rules: RuleSet, batch_size: int, reporter: ProgressReporter
    ) -> TrainingSet:
        """`training_set` plus the next `batch_size` rows, pseudo-labelled by `rules`."""


@dataclass(frozen=True, eq=False)
class FirstMatchPseudoLabeller:
    """As in the paper: the most confident matching rule sets a row's class and weights."""

    term_matrix: Bools
    rng: np.random.Generator

    def compute_batch_sizes(self, row_count: int, round_count: int) -> list[int]:
        """Eq. 12, with mu set so that there are about `round_count` rounds."""
        mu, batch_sizes = -(-2 * row_count // round_count), []
        while row_count:
            batch_sizes.append(row_count if mu >= row_count else int(self.rng.integers(1, mu + 1)))
            row_count -= batch_sizes[-1]
        return batch_sizes

    def extend_training_set(
        self, training_set: TrainingSet, rules: RuleSet, batch_size: int, reporter: ProgressReporter
    ) -> TrainingSet:
        start = len(training_set.labels)
        rules = rules.sort_by_confidence()
        first_match = find_first_match(
            rules.paths, pack_bits(self.term_matrix[:, start : start + batch_size]), batch_size
        )
        # The default rule predicts the majority class, with a support of 1.
        majority_label = training_set.class_counts.argmax()
        labels = np.append(rules.labels, majority_label)[first_match]
        support = np.append(rules.support, 1)[first_match]
        default_confidence = training_set.class_counts[majority_label] / start
        confidence = np.append(rules.confidence, default_confidence)[first_match]
        return TrainingSet(
            self.term_matrix[:, : start + batch_size],
            np.append(training_set.labels, labels),
            np.vstack([training_set.weights, np.column_stack([support, confidence])]),
            training_set.class_count,
            training_set.labelled_count,
            np.ones(start + batch_size),
        )


@dataclass(frozen=True, eq=False)
class VotePseudoLabeller:
    """A rule ensemble relabels all batches so far. A row's weight is its class's probability."""

    term_matrix: Bools

    def compute_batch_sizes(self, row_count: int, round_count: int) -> list[int]:
        return [(row_count + round_index) // round_count for round_index in range(round_count)]

    def extend_training_set(
        self, training_set: TrainingSet, rules: RuleSet, batch_size: int, reporter: ProgressReporter
    ) -> TrainingSet:
        term_matrix = self.term_matrix[:, : len(training_set.labels) + batch_size]
        labelled_count = training_set.labelled_count
        ensemble = fit_rule_ensemble(rules.paths, training_set, reporter, _INTERIM_SIZE_FACTOR)
        probabilities = ensemble.predict_proba(term_matrix, reporter)
        pseudo_labels = probabilities[labelled_count:].argmax(axis=1)
        labels = np.append(training_set.labels[:labelled_count], pseudo_labels)
        label_probabilities = probabilities[np.arange(len(labels)), labels]
        weights = np.ones((len(labels), 2))
        weights[labelled_count:] = label_probabilities[labelled_count:, None]
        seed_weights = (1 + _MIN_SEED_ERROR - label_probabilities) ** 2
        return TrainingSet(
            term_matrix, labels, weights, training_set.class_count, labelled_count, seed_weights
        )


def create_training_set(term_matrix: Bools, sample: RowSample) -> TrainingSet:
    """The initial training set: the labelled rows, which come first in `sample`."""
    labelled_count = len(sample.labels)
    return TrainingSet(
        term_matrix[:, :labelled_count],
        sample.labels,
        np.ones((labelled_count, 2)),
        sample.class_count,
        labelled_count,
        np.ones(labelled_count),
    )


def run_self_training(
    colony: Colony,
    pseudo_labeller: PseudoLabeller,
    training_set: TrainingSet,
    batch_sizes: list[int],
    history: ColonyHistory,
    reporter: ProgressReporter,
) -> MinedRules:
    """Train, then retrain after each batch."""
    rule_sets: list[RuleSet] = []
    for round_index in range(len(batch_sizes) + 1):
        subrange = reporter.create_equal_subrange(round_index, len(batch_sizes) + 1)
        if round_index and (known_rules := concatenate_rule_sets(rule_sets)).paths.size:
            training_set = pseudo_labeller.extend_training_set(
                training_set,
                known_rules,
                batch_sizes[round_index - 1],
                subrange.create_subrange(0, 0),
            )
        history.start_round(training_set.class_counts)
        if not (round_index and colony.hyperparameters.memory):
            rule_sets = [colony.find_single_term_rules(training_set)]
        for generation in colony.iter_generations(training_set, subrange):
            rule_sets.append(generation.rules)
            is_snapshot_due = history.end_generation(colony.ant_system.pheromone, generation)
            subrange.report_progress(
                generation.fraction,
                "Ants are building rules",
                history.create_snapshot if is_snapshot_due else None,
            )
    elite_paths = colony.ant_system.get_elite_paths()
    return MinedRules(concatenate_rule_sets(rule_sets), elite_paths, training_set)
