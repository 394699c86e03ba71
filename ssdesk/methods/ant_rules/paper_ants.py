"""The ant system of Awan and Shahzad (2021), Algorithms 2 and 3: pheromone per class and edge."""

import numpy as np

from ssdesk.core.arrays import Bools, Floats, Ints, iter_row_blocks
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.ant_rules.ant_system import ColonyHyperparameters, ScoredPaths
from ssdesk.methods.ant_rules.bitsets import NO_TERM, count_bits
from ssdesk.methods.ant_rules.pheromone import PheromoneMatrix
from ssdesk.methods.ant_rules.training_set import RuleSet, TrainingSet


class PaperHeuristic:
    """Eq. 10 for the first term and Eq. 11 after it, with one term per column."""

    def __init__(self, training_set: TrainingSet, columns: Ints) -> None:
        self._training_set, self._columns = training_set, columns
        self._log_heuristic_cache: dict[tuple[int, int], Floats] = {}

    def compute_log_heuristic(self, labels: Ints, paths: Ints) -> Floats:
        """(ants, terms) log(eta), given the ants' partial `paths`. -inf excludes a term."""
        last_terms = paths[:, -1].tolist() if paths.shape[1] else [NO_TERM] * len(labels)
        origins = list(zip(labels.tolist(), last_terms, strict=True))
        for origin in set(origins).difference(self._log_heuristic_cache):
            with np.errstate(divide="ignore"):
                self._log_heuristic_cache[origin] = np.log(self.compute_edge_heuristic(*origin))
        is_column_used = np.zeros((len(labels), self._columns.max() + 1), dtype=bool)
        is_column_used[np.arange(len(labels))[:, None], self._columns[paths]] = True
        log_heuristic = [self._log_heuristic_cache[origin] for origin in origins]
        return np.where(is_column_used[:, self._columns], -np.inf, log_heuristic)

    def compute_edge_heuristic(self, label: int, term: int) -> Floats:
        """eta of every edge from `term`, for the class `label`."""
        training_set = self._training_set
        class_term_counts = training_set.term_sums[0, label]
        if term == NO_TERM:
            return np.asarray(
                (class_term_counts + 1) / (training_set.term_counts + training_set.class_count)
            )
        positives = training_set.term_bits[term] & training_set.class_bits[label]
        cooccurrence_counts = count_bits(training_set.term_bits[:-1] & positives)
        divisor = max(1, class_term_counts[term] * training_set.class_counts[label])
        return np.asarray(cooccurrence_counts * class_term_counts / divisor)


class PaperAntSystem:
    """Each generation's paths are one term longer than the last's, and every rule deposits."""

    def __init__(
        self,
        hyperparameters: ColonyHyperparameters,
        columns: Ints,
        max_path_length: int,
        rng: np.random.Generator,
    ) -> None:
        self._hyperparameters, self._columns, self._rng = hyperparameters, columns, rng
        self._max_path_length, self._path_length = max_path_length, 1
        self.pheromone = PheromoneMatrix(len(columns), hyperparameters.memory)

    def start_round(self, training_set: TrainingSet, is_excluded: Bools) -> int:
        self._heuristic = PaperHeuristic(training_set, self._columns)
        self._training_set, self._is_excluded = training_set, is_excluded
        return max(1, self._max_path_length - 1)

    def construct_paths(self, labels: Ints, reporter: ProgressReporter) -> Ints:
        self._path_length = min(self._path_length + 1, self._max_path_length)
        paths = np.full((len(labels), self._path_length), NO_TERM)
        for block in iter_row_blocks(len(labels), 4 * len(self._columns)):
            self._fill_paths(paths[block], labels[block], reporter)
        return paths

    def _fill_paths(self, paths: Ints, labels: Ints, reporter: ProgressReporter) -> None:
        """Fill `paths` in place, one step for all ants at a time. An ant stops at a dead end."""
        ant_indices = np.arange(len(labels))
        for step in range(paths.shape[1]):
            reporter.report_progress(0, "Ants are building rules")
            ant_labels, prefixes = labels[ant_indices], paths[ant_indices, :step]
            log_weights = self._heuristic.compute_log_heuristic(ant_labels, prefixes)
            is_feasible = (log_weights > -np.inf) & ~self._is_excluded[ant_labels]
            log_weights[~is_feasible] = 0
            if step:  # Eq. 8, in logarithms.
                pheromone = self.pheromone.get_outgoing_levels(ant_labels, prefixes[:, -1])
                alpha, beta = self._hyperparameters.alpha, self._hyperparameters.beta
                log_weights = alpha * pheromone + beta * log_weights
            can_move = is_feasible.any(axis=1)
            ant_indices = ant_indices[can_move]
            if len(ant_indices) == 0:
                return
            log_weights = np.where(is_feasible, log_weights, -np.inf)[can_move]
            paths[ant_indices, step] = sample_categorical(log_weights, self._rng)

    def update_pheromone(self, rules: RuleSet) -> ScoredPaths:
        self.pheromone.update_pheromone(
            rules.paths, rules.labels, rules.confidence, self._hyperparameters.evaporation
        )
        return ScoredPaths(rules.paths, rules.labels, self._training_set.compute_quality(rules))

    def has_converged(self) -> bool:
        return False

    def get_elite_paths(self) -> list[Ints]:
        return []


def sample_categorical(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """One index per row of `log_weights`, with probability proportional to exp(log_weights)."""
    cumulative_weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True)).cumsum(axis=1)
    draws = rng.random((len(log_weights), 1)) * cumulative_weights[:, -1:]
    return np.asarray((cumulative_weights > draws).argmax(axis=1))
