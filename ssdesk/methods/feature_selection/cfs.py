"""Correlation-based feature selection (CFS; Hall, 1999) by genetic and particle swarm search.

These are the baselines of the cuckoo-search paper.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import entr, expit

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.feature_selection.fitness import FitnessCache, Generation, sample_subsets
from ssdesk.methods.feature_selection.search_diagnostics import SearchHistory
from ssdesk.methods.feature_selection.subset_search import SearchSelector
from ssdesk.methods.hyperparameters import NumericSpec
from ssdesk.methods.predictor import Diagnostics

_ACCELERATION = 2.0  # Kennedy and Eberhart's cognitive and social coefficient.
_MAX_VELOCITY = 4.0
_MAX_CFS_COLUMNS = 500  # The merit needs a correlation for each pair of columns.


def _compute_entropy(codes: Ints) -> float:
    is_dense = codes.max() < 4 * len(codes)
    counts = np.bincount(codes) if is_dense else np.unique(codes, return_counts=True)[1]
    return float(entr(counts / len(codes)).sum())


class CfsMerit:
    """k r_cf / sqrt(k + k (k - 1) r_ff), with symmetrical uncertainty as the correlation."""

    def __init__(self, codes: Sequence[Ints], y: Ints) -> None:
        self._codes = [*codes, y]
        self._entropies = [_compute_entropy(column) for column in self._codes]
        self._correlations: Floats = np.where(np.eye(len(self._codes)), 1.0, np.nan)  # Lazy.

    def __call__(self, columns: list[int]) -> float:
        indices = [*columns, -1]
        for left, right in np.argwhere(
            np.triu(np.isnan(self._correlations[np.ix_(indices, indices)]))
        ):
            first, second = indices[left], indices[right]
            self._correlations[first, second] = self._correlations[second, first] = (
                self._compute_symmetrical_uncertainty(first, second)
            )
        relevance_sum = self._correlations[columns, -1].sum()
        return float(relevance_sum / np.sqrt(self._correlations[np.ix_(columns, columns)].sum()))

    def _compute_symmetrical_uncertainty(self, first: int, second: int) -> float:
        entropy_sum = self._entropies[first] + self._entropies[second]
        joint_entropy = _compute_entropy(
            self._codes[first] * (self._codes[second].max() + 1) + self._codes[second]
        )
        return max(0.0, 2 * (entropy_sum - joint_entropy) / entropy_sum) if entropy_sum > 0 else 0.0


def iter_genetic_search(
    fitness: FitnessCache,
    rng: np.random.Generator,
    *,
    population_size: int,
    iteration_count: int,
    crossover_rate: float,
    mutation_rate: float,
) -> Iterator[Generation]:
    """Goldberg's simple genetic algorithm: roulette selection, one-point crossover, elitism."""
    column_count = fitness.column_count
    population = sample_subsets(
        population_size, column_count, rng.random((population_size, 1)), rng
    )
    for _ in range(iteration_count + 1):
        scores = fitness.score_subsets(population)
        yield Generation(population, scores)
        weights = scores - scores.min() + 1e-12
        parent_indices = rng.choice(
            population_size, (2, population_size), p=weights / weights.sum()
        )
        first_parents, second_parents = population[parent_indices]
        crossover_points = rng.integers(column_count, size=(population_size, 1))
        is_crossed = (np.arange(column_count) > crossover_points) & (
            rng.random((population_size, 1)) < crossover_rate
        )
        is_mutated = rng.random(population.shape) < mutation_rate
        children = np.where(is_crossed, second_parents, first_parents) ^ is_mutated
        children[0] = population[scores.argmax()]
        population = children


def iter_swarm_search(
    fitness: FitnessCache,
    rng: np.random.Generator,
    *,
    population_size: int,
    iteration_count: int,
    inertia: float,
) -> Iterator[Generation]:
    """Binary particle swarm (Kennedy and Eberhart, 1997): a velocity is a bit's log-odds."""
    population = sample_subsets(population_size, fitness.column_count, 0.5, rng)
    velocities = np.zeros(population.shape)
    personal_best, personal_best_scores = population.copy(), np.full(population_size, -np.inf)
    for _ in range(iteration_count + 1):
        scores = fitness.score_subsets(population)
        yield Generation(population, scores)
        is_improved = scores > personal_best_scores
        personal_best[is_improved], personal_best_scores[is_improved] = (
            population[is_improved],
            scores[is_improved],
        )
        velocities *= inertia
        for target in (personal_best, personal_best[personal_best_scores.argmax()]):
            velocities += (
                _ACCELERATION * rng.random(population.shape) * (target.astype(float) - population)
            )
        np.clip(velocities, -_MAX_VELOCITY, _MAX_VELOCITY, out=velocities)
        population = expit(velocities) > rng.random(population.shape)


@dataclass(kw_only=True, eq=False, repr=False)
class _CfsSelector(SearchSelector):
    """Selects the subset with the highest CFS merit: high relevance and low redundancy."""

    population: Annotated[
        int, NumericSpec("Population", 2, 200, help="How many subsets are held at a time.")
    ] = 20
    iterations: Annotated[
        int, NumericSpec("Iterations", 1, 2_000, help="How often they change.", is_advanced=False)
    ] = 20

    def _iter_generations(
        self, fitness: FitnessCache, rng: np.random.Generator
    ) -> Iterator[Generation]:
        raise NotImplementedError

    def _select_features(
        self, dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
    ) -> tuple[Ints, Diagnostics]:
        max_column_count = min(self.most_columns, _MAX_CFS_COLUMNS)
        columns = np.flatnonzero(dataset.is_varying)
        discretized = self._discretize_columns(
            dataset, columns, max_column_count, rng, reporter.create_subrange(0, 0.2)
        )
        history = SearchHistory(dataset, discretized, CfsMerit(discretized.codes, discretized.y))
        generations = self._iter_generations(history.fitness, rng)
        history.record_iterations(
            generations, self.iterations + 1, reporter.create_subrange(0.2, 1)
        )
        return history.build_result(*history.get_fittest())


@dataclass(kw_only=True, eq=False, repr=False)
class GeneticCfsSelector(_CfsSelector):
    """Maximizes the CFS merit with a genetic algorithm."""

    id = "genetic"
    title = "Genetic search"
    summary = "Breeds subsets whose columns follow the class but not each other."

    crossover: Annotated[
        float,
        NumericSpec("Crossover", 0, 1, decimals=2, help="The chance that a child has two parents."),
    ] = 0.6
    mutation: Annotated[
        float,
        NumericSpec("Mutation", 0, 1, decimals=3, help="Each column's chance to flip in a child."),
    ] = 0.033

    def _iter_generations(
        self, fitness: FitnessCache, rng: np.random.Generator
    ) -> Iterator[Generation]:
        return iter_genetic_search(
            fitness,
            rng,
            population_size=self.population,
            iteration_count=self.iterations,
            crossover_rate=self.crossover,
            mutation_rate=self.mutation,
        )


@dataclass(kw_only=True, eq=False, repr=False)
class SwarmCfsSelector(_CfsSelector):
    """Maximizes the CFS merit with binary particle swarm optimization (PSO)."""

    id = "pso"
    title = "Particle swarm"
    summary = "Moves a swarm towards subsets whose columns follow the class but not each other."

    inertia: Annotated[
        float,
        NumericSpec(
            "Inertia", 0, 1, decimals=2, help="The share of its speed that a particle keeps."
        ),
    ] = 1.0

    def _iter_generations(
        self, fitness: FitnessCache, rng: np.random.Generator
    ) -> Iterator[Generation]:
        return iter_swarm_search(
            fitness,
            rng,
            population_size=self.population,
            iteration_count=self.iterations,
            inertia=self.inertia,
        )
