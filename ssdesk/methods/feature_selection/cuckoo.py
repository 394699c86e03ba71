"""FS-BCS: feature selection by binary cuckoo search on rough-set dependency."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.dataset import EncodedDataset, sample_by_class, take_subset
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.relevance import compute_relevance
from ssdesk.methods.feature_selection.base import get_usable_columns
from ssdesk.methods.feature_selection.cuckoo_search import (
    LOCAL_SEARCH_STEP_COUNT,
    iter_cuckoo_search,
    iter_local_search,
)
from ssdesk.methods.feature_selection.discretization import DiscretizedColumns
from ssdesk.methods.feature_selection.fitness import Objective
from ssdesk.methods.feature_selection.interactions import InteractionFinder
from ssdesk.methods.feature_selection.rough_sets import (
    RowPartitioner,
    compute_dependency,
    compute_discounted_dependency,
)
from ssdesk.methods.feature_selection.search_diagnostics import (
    CuckooSnapshot,
    SearchHistory,
    SizedSubset,
)
from ssdesk.methods.feature_selection.subset_evaluators import get_max_evaluator_rows
from ssdesk.methods.feature_selection.subset_search import SearchSelector
from ssdesk.methods.feature_selection.subset_size import (
    SIZE_SELECTION_STAGE,
    SubsetScore,
    SubsetSizeSelector,
)
from ssdesk.methods.hyperparameters import BooleanSpec, ChoiceSpec, NumericSpec
from ssdesk.methods.predictor import Diagnostics

_SIZE_PENALTY = 0.002  # Per column, which must therefore explain one row in 500.
_MAX_LOCAL_SEARCH_COLUMNS = 200  # The swap neighbourhood is quadratic in the column count.
_MAX_VALIDATION_ROWS = 3_000
_MAX_VALIDATION_CLASSES = 50  # The cost of a tree grows with the square of the class count.
_MIN_SCREENED_SUBSET_SIZE = 3
_IRRELEVANCE_PENALTY_ROWS = 10


@dataclass(kw_only=True, eq=False, repr=False)
class CuckooHyperparameters(SearchSelector):
    tolerance: Annotated[
        float,
        NumericSpec(
            "Accuracy to give up (points)",
            0,
            20,
            decimals=1,
            help="A subset matches all columns if a decision tree loses no more than this with "
            "it. A higher figure keeps fewer columns.",
            is_advanced=False,
        ),
    ] = 1.0
    iterations: Annotated[
        int,
        NumericSpec(
            "Iterations", 1, 2_000, help="How often the nests move.", symbol="T", is_advanced=False
        ),
    ] = 40
    nests: Annotated[
        int, NumericSpec("Nests", 2, 200, help="How many subsets are held at a time.", symbol="N")
    ] = 20
    abandon: Annotated[
        float,
        NumericSpec(
            "Share of nests abandoned",
            0,
            1,
            decimals=2,
            help="In each iteration, this share of the worst nests is drawn anew.",
            symbol="p_a",
        ),
    ] = 0.25
    step: Annotated[
        float,
        NumericSpec(
            "Step size", 0.01, 10, decimals=2, help="Scales each flight's length.", symbol="alpha"
        ),
    ] = 1.0
    flight: Annotated[
        str,
        ChoiceSpec(
            "A flight",
            {"flips": "Changes a few columns", "sigmoid": "Redraws every column"},
            help="The paper's sigmoid redraws every column, which is close to a random search.",
        ),
    ] = "flips"
    objective: Annotated[
        str,
        ChoiceSpec(
            "Fitness",
            {
                "discounted": "Dependency, lone rows discounted",
                "paper": "Dependency × share left out",
            },
            help="The paper's fitness counts a row that equals no other as certain, and so favours "
            "columns that merely tell the rows apart.",
            symbol="F",
        ),
    ] = "discounted"
    finish: Annotated[
        bool,
        BooleanSpec(
            "Finish with single moves",
            help="After the last iteration, adds, drops and swaps columns while that helps.",
        ),
    ] = True
    keep: Annotated[
        str,
        ChoiceSpec(
            "Keep",
            {"matching": "The smallest subset that matches", "fittest": "The fittest subset"},
            help="A subset matches if a tree and naive Bayes do about as well with it as with all "
            "columns, by cross-validation.",
        ),
    ] = "matching"
    skip_ids: Annotated[
        bool,
        BooleanSpec(
            "Leave out ids and constant columns",
            help="A row number predicts the class in a sorted table, but only by accident.",
        ),
    ] = True


@dataclass(kw_only=True, eq=False, repr=False)
class CuckooSelector(CuckooHyperparameters):
    """Searches for a small subset of columns that determines the class."""

    id = "cuckoo"
    title = "Cuckoo search"
    summary = "Searches for the fewest columns that do as well as all of them."
    citation = (
        "Alia and Taweel (2017). Feature selection based on hybrid binary cuckoo search and rough "
        "set theory in classification for nominal datasets. IJITCS 9(4), 63–72."
    )
    paper_hyperparameters: ClassVar = {
        "objective": "paper",
        "flight": "sigmoid",
        "iterations": 20,
        "finish": False,
        "keep": "fittest",
        "skip_ids": False,
        "bins": "width",
        "most_columns": 100_000,
    }

    def _select_features(
        self, dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
    ) -> tuple[Ints, Diagnostics]:
        if self.skip_ids:
            columns, notes = get_usable_columns(dataset)
        else:
            columns, notes = np.arange(len(dataset.feature_names)), ()
        max_column_count = (
            min(self.most_columns, _MAX_LOCAL_SEARCH_COLUMNS) if self.finish else self.most_columns
        )
        search_reporter = reporter if self.keep == "fittest" else reporter.create_subrange(0, 0.5)
        seeks_interactions = self.flight == "flips" and self.objective == "discounted"
        discretized = self._discretize_columns(
            dataset,
            columns,
            max_column_count,
            rng,
            search_reporter.create_subrange(0, 0.2),
            keep_screened_out=seeks_interactions,
        )
        objective = self._create_objective(dataset, discretized)
        history = SearchHistory(dataset, discretized, objective)
        generations = iter_cuckoo_search(
            history.fitness,
            rng,
            use_bit_flips=self.flight == "flips",
            nest_count=self.nests,
            iteration_count=self.iterations,
            step_size=self.step,
            abandon_fraction=self.abandon,
            interaction_finder=(
                InteractionFinder(discretized.codes, discretized.y, len(columns), rng)
                if seeks_interactions
                else None
            ),
        )
        search_end = 0.7 if self.finish else 1
        history.record_iterations(
            generations, self.iterations + 1, search_reporter.create_subrange(0.2, search_end)
        )
        if self.finish:
            steps = iter_local_search(history.fitness, history.last_generation)
            history.record_iterations(
                steps,
                LOCAL_SEARCH_STEP_COUNT,
                search_reporter.create_subrange(search_end, 1),
                is_local_search=True,
            )
        if self.keep == "fittest":
            return history.build_result(*history.get_fittest(), notes)
        subset, snapshot, note = self._select_subset_size(
            dataset, discretized, history, rng, reporter.create_subrange(0.5, 1)
        )
        return history.build_result(subset, snapshot, (*notes, note))

    def _create_objective(
        self, dataset: EncodedDataset, discretized: DiscretizedColumns
    ) -> Objective:
        partitioner = RowPartitioner(discretized.codes, discretized.y)
        column_count = len(dataset.features)

        def compute_paper_fitness(columns: list[int]) -> float:  # Eq. 6
            dependency = compute_dependency(partitioner.compute_partition(columns))
            return dependency * (column_count - len(columns)) / column_count

        if self.objective == "paper":
            return compute_paper_fitness
        penalties = _compute_column_penalties(dataset, discretized).tolist()

        def compute_discounted_fitness(columns: list[int]) -> float:
            dependency = compute_discounted_dependency(partitioner.compute_partition(columns))
            return dependency - sum(penalties[column] for column in columns)

        return compute_discounted_fitness

    def _select_subset_size(
        self,
        dataset: EncodedDataset,
        discretized: DiscretizedColumns,
        history: SearchHistory,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> tuple[Bools, CuckooSnapshot, str]:
        candidates, best_by_size = history.fitness.candidates, history.fitness.best_by_size
        columns, row_indices = discretized.columns[candidates], discretized.row_indices
        fittest_size = int(history.fitness.best[1].sum())
        # After screening many columns, the top one or two have optimistic scores.
        min_size = min(_MIN_SCREENED_SUBSET_SIZE, discretized.significant_count, len(columns))
        if history.fitness.best[1][np.setdiff1d(candidates, discretized.candidates)].any():
            min_size = 0  # An interaction passed its own test, which corrects for the screening.
        sizes = [size for size in sorted(best_by_size) if size <= fittest_size]
        if len(dataset.classes) > _MAX_VALIDATION_CLASSES:
            row_indices = _sample_classes(row_indices, discretized.y, rng)
            sizes = [fittest_size]  # Fewer columns may separate the sampled classes, but not all.
        class_count = min(len(dataset.classes), _MAX_VALIDATION_CLASSES)
        features = [dataset.features[column] for column in columns]
        row_limit = get_max_evaluator_rows(features, class_count, _MAX_VALIDATION_ROWS)
        row_indices = row_indices[sample_by_class(dataset.y[row_indices], row_limit, rng)]
        sample = take_subset(dataset, row_indices, columns).without_empty_classes()
        size_selector = SubsetSizeSelector(sample, self.tolerance / 100, min_size, rng, reporter)
        search_snapshot = history.create_snapshot()

        def widen_mask(mask: Bools) -> Bools:
            return np.isin(np.arange(len(discretized.columns)), candidates[mask])

        def describe_score(score: SubsetScore) -> SizedSubset:
            return replace(
                history.describe_subset(widen_mask(score.subset)),
                tree_accuracy=score.tree_accuracy,
                bayes_accuracy=score.bayes_accuracy,
            )

        def create_snapshot() -> CuckooSnapshot:
            subsets = (*search_snapshot.best_subsets, *map(describe_score, size_selector.scores))
            by_size = {len(subset.columns): subset for subset in subsets}
            best_subsets = tuple(by_size[size] for size in sorted(by_size))
            return replace(
                search_snapshot,
                best_subsets=best_subsets,
                all_columns=describe_score(size_selector.baseline),
            )

        subsets = [best_by_size[size][1][candidates] for size in sizes]
        for fraction in size_selector.iter_size_evaluations(subsets, history.fitness.best[0]):
            reporter.report_progress(fraction, SIZE_SELECTION_STAGE, create_snapshot)
        subset, note = size_selector.select_subset()
        return widen_mask(subset), create_snapshot(), note


def _sample_classes(row_indices: Ints, y: Ints, rng: np.random.Generator) -> Ints:
    """The rows of _MAX_VALIDATION_CLASSES classes, drawn in proportion to their row counts."""
    classes, first_indices = np.unique(rng.permutation(y), return_index=True)
    sampled_classes = classes[np.argsort(first_indices)[:_MAX_VALIDATION_CLASSES]]
    return row_indices[np.isin(y, sampled_classes)]


def _compute_column_penalties(dataset: EncodedDataset, discretized: DiscretizedColumns) -> Floats:
    """The fitness that each column costs: a constant, and a prior against irrelevant columns.

    Among few labels, a cut that separates one more row is noise. Relevance varies far less between
    samples, so it decides between such subsets. Its weight falls with the row count, and with the
    class count, since a column that marks one class of many has little relevance.
    """
    row_count = len(discretized.y)
    columns = discretized.columns[discretized.candidates]
    sample = take_subset(dataset, discretized.row_indices, columns)
    relevance = np.zeros(len(discretized.columns))
    relevance[discretized.candidates] = compute_relevance(sample, np.arange(row_count), sample.y)
    deficits = relevance.max() ** 2 - relevance**2
    weight = _IRRELEVANCE_PENALTY_ROWS / row_count / (len(dataset.classes) - 1)
    return np.asarray(_SIZE_PENALTY + weight * deficits)
