"""Diagnostics of a feature subset search: its history, snapshots and result table."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.formatting import format_count
from ssdesk.core.progress import ProgressReporter, Snapshot
from ssdesk.core.result_table import ResultTable
from ssdesk.core.serialization import serializable, stored
from ssdesk.methods.feature_selection.discretization import DiscretizedColumns
from ssdesk.methods.feature_selection.fitness import (
    MAX_SUBSET_SIZE,
    FitnessCache,
    Generation,
    Objective,
)
from ssdesk.methods.predictor import Diagnostics

_MAX_SNAPSHOT_COLUMNS = 80
_MAX_SNAPSHOT_STEPS, _MAX_SNAPSHOT_NESTS = 100, 25


@serializable("sized-subset")
class SizedSubset:
    """The best subset of one size. The cross-validated accuracies are None until measured."""

    columns: tuple[str, ...] = stored("columns")
    fitness: float = stored("fitness")
    tree_accuracy: float | None = stored("tree_accuracy", default=None)
    bayes_accuracy: float | None = stored("bayes_accuracy", default=None)


@serializable("cuckoo-snapshot", eq=False)
class CuckooSnapshot(Snapshot):
    feature_names: tuple[str, ...] = stored("feature_names")  # The columns in most nests.
    nests: Bools = stored("nests")  # (nests, names)
    # Fitness initially, after each iteration, then after each local search step.
    best_fitness: tuple[float, ...] = stored("best_fitness")
    mean_fitness: tuple[float, ...] = stored("mean_fitness")
    iteration_count: int = stored("iteration_count")  # Excludes the local search steps.
    evaluation_count: int = stored("evaluation_count")  # Distinct subsets.
    best_subsets: tuple[SizedSubset, ...] = stored("best_subsets")
    # The baseline for the subsets' accuracies.
    all_columns: SizedSubset | None = stored("all_columns", default=None)
    selected_size: int = stored("selected_size", default=0)  # 0 until a subset is selected.
    # (steps, nests) for the latest steps, and nests of evenly spaced rank.
    nest_fitness: Floats | None = stored("nest_fitness", default=None)

    @property
    def best_iteration(self) -> int:
        """The first step with the best fitness. Local search steps count as iterations."""
        return self.best_fitness.index(self.best_fitness[-1])


class SearchHistory:
    """Records the generations of a search, and builds snapshots and diagnostics from them."""

    last_generation: Generation

    def __init__(
        self, dataset: EncodedDataset, discretized: DiscretizedColumns, objective: Objective
    ) -> None:
        self.fitness = FitnessCache(
            objective, len(discretized.columns), len(discretized.row_indices)
        )
        self.fitness.candidates = discretized.candidates
        self._discretized = discretized
        self._names = [dataset.feature_names[column] for column in discretized.columns]
        self._best_fitness: list[float] = []
        self._mean_fitness: list[float] = []
        self._nest_fitness: deque[Floats] = deque(maxlen=_MAX_SNAPSHOT_STEPS)
        self._iteration_count = -1

    def record_iterations(
        self,
        generations: Iterable[Generation],
        step_count: int,
        reporter: ProgressReporter,
        is_local_search: bool = False,
    ) -> None:
        stage = "Adding, dropping and swapping columns" if is_local_search else "Searching"
        start = len(self._best_fitness)

        def report_heartbeat() -> None:
            reporter.report_progress((len(self._best_fitness) - start) / step_count, stage)

        self.fitness.heartbeat = report_heartbeat
        for step, generation in enumerate(generations, 1):
            self.last_generation = generation
            self._iteration_count += not is_local_search
            self._best_fitness.append(self.fitness.best[0])
            self._mean_fitness.append(float(generation.scores.mean()))
            stride = 1 + (len(generation.scores) - 1) // _MAX_SNAPSHOT_NESTS
            self._nest_fitness.append(generation.scores[::stride])
            reporter.report_progress(step / step_count, stage, self.create_snapshot)
        self.fitness.heartbeat = None

    def describe_subset(self, subset: Bools) -> SizedSubset:
        names = tuple(self._names[column] for column in np.flatnonzero(subset))
        return SizedSubset(names, self.fitness(subset))

    def create_snapshot(self) -> CuckooSnapshot:
        best_subsets = self.fitness.best_by_size
        population, candidates = self.last_generation.population, self.fitness.candidates
        order = np.argsort(-population[:, candidates].sum(axis=0), kind="stable")
        columns = np.sort(candidates[order[:_MAX_SNAPSHOT_COLUMNS]])
        return CuckooSnapshot(
            feature_names=tuple(self._names[column] for column in columns),
            nests=population[:, columns],
            best_fitness=tuple(self._best_fitness),
            mean_fitness=tuple(self._mean_fitness),
            nest_fitness=np.array(self._nest_fitness),
            iteration_count=self._iteration_count,
            evaluation_count=self.fitness.evaluation_count,
            best_subsets=tuple(
                self.describe_subset(best_subsets[size][1])
                for size in sorted(best_subsets)
                if size <= MAX_SUBSET_SIZE
            ),
        )

    def get_fittest(self) -> tuple[Bools, CuckooSnapshot]:
        return self.fitness.best[1], self.create_snapshot()

    def build_result(
        self, subset: Bools, snapshot: CuckooSnapshot, notes: tuple[str, ...] = ()
    ) -> tuple[Ints, Diagnostics]:
        """The subset as column indices of the dataset, and the diagnostics."""
        step = snapshot.best_iteration
        step_text = (
            f"iteration {step}" if step <= snapshot.iteration_count else "the finishing moves"
        )
        search_note = (
            f"Scored {format_count(snapshot.evaluation_count, 'subset')}. "
            f"The best fitness, {snapshot.best_fitness[-1]:.4f}, came in {step_text}."
        )
        snapshot = replace(snapshot, selected_size=int(subset.sum()))
        notes = (*self._discretized.notes, search_note, *notes)
        diagnostics = Diagnostics(snapshot, notes, result_tables=_build_size_tables(snapshot))
        return self._discretized.columns[subset], diagnostics


def _build_size_tables(snapshot: CuckooSnapshot) -> tuple[ResultTable, ...]:
    subsets = [subset for subset in snapshot.best_subsets if subset.tree_accuracy is not None]
    if not subsets:
        return ()
    rows = tuple(
        (
            len(subset.columns),
            round(subset.fitness, 4),
            subset.tree_accuracy,
            subset.bayes_accuracy,
            ", ".join(subset.columns),
        )
        for subset in subsets
    )
    header = ("Size", "Fitness", "Tree in the search", "Naive Bayes in the search", "Columns")
    return (ResultTable("Best subset of each size", header, rows, percent_columns=(2, 3)),)
