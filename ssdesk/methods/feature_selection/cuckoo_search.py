"""Binary cuckoo search with Lévy flights, and local search by hill climbing.

Yang and Deb (2009); Rodrigues et al. (2013). Equations and sections are those of Alia and Taweel
(2017).
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.methods.feature_selection.fitness import (
    MAX_SUBSET_SIZE,
    FitnessCache,
    Generation,
    sample_subsets,
)
from ssdesk.methods.feature_selection.interactions import InteractionFinder

_LEVY_INDEX = 1.5
_LEVY_SIGMA = 0.6966  # Mantegna's sigma_u for that index.
_EXTRA_SIZE_COUNT = 4
_HILL_CLIMB_COUNT = 3
LOCAL_SEARCH_STEP_COUNT = _HILL_CLIMB_COUNT + 1


def sample_levy_steps(shape: int | tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Heavy-tailed Lévy steps by Mantegna's algorithm."""
    return rng.normal(0, _LEVY_SIGMA, shape) / np.abs(rng.normal(size=shape)) ** (1 / _LEVY_INDEX)


def apply_sigmoid_flight(nests: Bools, step_size: float, rng: np.random.Generator) -> Bools:
    """Eqs. 4 and 5. A set bit is set again with probability about 0.7, a clear bit with 0.5."""
    return np.asarray(
        expit(nests + step_size * sample_levy_steps(nests.shape, rng)) > rng.random(nests.shape)
    )


def apply_bit_flip_flight(nests: Bools, step_size: float, rng: np.random.Generator) -> Bools:
    """Flip a Lévy-distributed number of bits, at least one.

    Adding a column is as likely as removing one, so that small subsets stay small.
    """
    flip_counts = np.ceil(2 * step_size * np.abs(sample_levy_steps((len(nests), 1), rng)))
    sizes = nests.sum(axis=1, keepdims=True)
    sort_keys = rng.exponential(size=nests.shape) * np.where(nests, sizes, nests.shape[1] - sizes)
    return np.asarray(nests ^ (sort_keys.argsort(axis=1).argsort(axis=1) < flip_counts))


def iter_cuckoo_search(
    fitness: FitnessCache,
    rng: np.random.Generator,
    *,
    use_bit_flips: bool,
    nest_count: int,
    iteration_count: int,
    step_size: float,
    abandon_fraction: float,
    interaction_finder: InteractionFinder | None = None,
) -> Iterator[Generation]:
    """Yield the initial nests and those after each iteration, fittest first (Section II-B).

    With `interaction_finder`, a detected interaction replaces an abandoned nest, and its columns
    join `fitness.candidates`. A flight from the fittest subset replaces another, so that a
    discovery spreads through the population.
    """
    apply_flight = apply_bit_flip_flight if use_bit_flips else apply_sigmoid_flight
    survivor_count = max(1, nest_count - round(abandon_fraction * nest_count))

    def widen_masks(masks: Bools) -> Bools:
        subsets = np.zeros((len(masks), fitness.column_count), dtype=bool)
        subsets[:, fitness.candidates] = masks
        return subsets

    density = 0.5
    if interaction_finder is not None:  # In a wider nest every row is a singleton and scores 0.
        density *= interaction_finder.get_max_density(fitness.candidates)
    population = widen_masks(sample_subsets(nest_count, len(fitness.candidates), density, rng))
    scores = fitness.score_subsets(population)
    for iteration in range(iteration_count + 1):
        if iteration:
            moved = widen_masks(
                apply_flight(population[:survivor_count, fitness.candidates], step_size, rng)
            )
            moved_scores = fitness.score_subsets(moved)
            improved_indices = np.flatnonzero(moved_scores > scores[:survivor_count])
            population[improved_indices] = moved[improved_indices]
            scores[improved_indices] = moved_scores[improved_indices]
            # The paper's density is 0.5. The survivors' density gives fitter new nests.
            if use_bit_flips:
                density = float(population[:survivor_count, fitness.candidates].mean())
            population[survivor_count:] = widen_masks(
                sample_subsets(nest_count - survivor_count, len(fitness.candidates), density, rng)
            )
            if interaction_finder is not None and survivor_count < nest_count:
                best_mask = fitness.best[1][None, fitness.candidates]
                population[survivor_count] = widen_masks(apply_flight(best_mask, step_size, rng))[0]
                columns = interaction_finder.find_interaction(fitness.best[1])
                if columns is not None:
                    fitness.candidates = np.union1d(fitness.candidates, columns)
                    population[-1] = _merge_with_best(fitness, columns)
            scores[survivor_count:] = fitness.score_subsets(population[survivor_count:])
        order = np.argsort(-scores, kind="stable")
        population, scores = population[order], scores[order]
        yield Generation(population.copy(), scores.copy())


def _merge_with_best(fitness: FitnessCache, columns: Ints) -> Bools:
    """`columns`, and those columns of the fittest subset that raise their fitness."""
    best_columns = np.flatnonzero(fitness.best[1])
    subset = np.isin(np.arange(fitness.column_count), columns)
    merged = subset | fitness.best[1]
    while len(removable := best_columns[(merged & ~subset)[best_columns]]):
        neighbours = _list_flip_neighbours(merged, removable)
        scores = fitness.score_subsets(neighbours)
        if scores.max() < fitness(merged):
            break
        merged = neighbours[scores.argmax()]
    return max(subset, merged, key=fitness)


def _list_flip_neighbours(subset: Bools, columns: Ints) -> Bools:
    """The subsets that differ from `subset` in exactly one of `columns`."""
    return np.asarray(subset ^ (columns[:, None] == np.arange(len(subset))))


def _list_swap_neighbours(subset: Bools, columns: Ints) -> Bools:
    neighbours, is_member = _list_flip_neighbours(subset, columns), subset[columns]
    swaps = neighbours[is_member, None] ^ neighbours[~is_member] ^ subset
    return np.asarray(swaps).reshape(-1, len(subset))


def run_hill_climbing(fitness: FitnessCache, subset: Bools) -> Bools:
    """Steepest ascent over additions, removals and swaps of one column, to a local optimum."""
    while True:
        score = fitness(subset)
        for list_neighbours in (_list_flip_neighbours, _list_swap_neighbours):
            neighbours = list_neighbours(subset, fitness.candidates)
            scores = fitness.score_subsets(neighbours)
            if scores.max(initial=-np.inf) > score:
                subset = neighbours[scores.argmax()]
                break
        else:
            return subset


def iter_local_search(fitness: FitnessCache, last_generation: Generation) -> Iterator[Generation]:
    """Hill-climb from the fittest nests, then refine the best subset of each size."""
    population, scores = last_generation.population.copy(), last_generation.scores.copy()

    def replace_nest(nest_index: int, subset: Bools) -> Generation:
        population[nest_index], scores[nest_index] = subset, fitness(subset)
        return Generation(population.copy(), scores.copy())

    for nest_index in range(min(_HILL_CLIMB_COUNT, len(population))):
        yield replace_nest(nest_index, run_hill_climbing(fitness, population[nest_index]))
    refine_best_by_size(fitness)
    yield replace_nest(0, run_hill_climbing(fitness, fitness.best[1]))


def refine_best_by_size(fitness: FitnessCache) -> None:
    """Score the one-flip neighbours of the best subset of each size, until none improves."""
    empty_subset = np.zeros(fitness.column_count, dtype=bool)
    fitness.score_subsets(_list_flip_neighbours(empty_subset, fitness.candidates))
    max_size = min(MAX_SUBSET_SIZE, int(fitness.best[1].sum()) + _EXTRA_SIZE_COUNT)
    expanded_scores: dict[int, float] = {}
    while sizes := [
        size
        for size, (score, _) in fitness.best_by_size.items()
        if size <= max_size and expanded_scores.get(size) != score
    ]:
        size = min(sizes)
        expanded_scores[size], subset = fitness.best_by_size[size]
        fitness.score_subsets(_list_flip_neighbours(subset, fitness.candidates))
