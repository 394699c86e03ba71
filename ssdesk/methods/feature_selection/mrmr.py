"""mRMR feature selection, Phase I of the two-phase method (Saxena et al., 2020).

A filter shortlists the most relevant columns, and a 1-NN wrapper selects their best subset.
"""

from dataclasses import dataclass, replace
from math import ceil, comb
from typing import Annotated, ClassVar

import numpy as np

from ssdesk.core.arrays import Bools, Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset, sample_labelled, take_subset
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, format_list
from ssdesk.core.preprocessing import fit_feature_encoder, get_max_dimension_count
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.relevance import (
    compute_noise_threshold,
    compute_relevance,
    compute_signed_relevance,
)
from ssdesk.methods.feature_selection.base import BaseSelector, get_usable_columns
from ssdesk.methods.feature_selection.knn_search import (
    KnnSubsetScorer,
    Subset,
    add_features,
    add_plausible_features,
    remove_features,
    search_exhaustively,
    search_forward_with_swaps,
    sort_subset,
)
from ssdesk.methods.feature_selection.mrmr_ranking import (
    FeatureRanking,
    compute_redundancy,
    compute_signed_redundancy,
    find_least_correlated_pairs,
)
from ssdesk.methods.hyperparameters import (
    BooleanSpec,
    ChoiceSpec,
    NameListSpec,
    NumericSpec,
    ScalingHyperparameter,
)
from ssdesk.methods.predictor import Diagnostics

_MAX_RELEVANCE_CELLS = 5_000_000
_MAX_REDUNDANCY_CELLS = 2_000_000
_MAX_RANKED_COLUMNS = 100  # The pair count is quadratic, so only the most relevant columns pair up.
_KNN_ROW_BOUNDS = (800, 2_400)  # More classes need more rows to have neighbours.
_MAX_SCALING_ROWS = 5_000
_MIN_REDUCED_SIZE = 3  # One or two columns can tie with more by chance.
_SCORING_STAGE = "Scoring subsets"
_DUPLICATE_CORRELATION = 0.98

CITATION = (
    "Saxena et al. (2020). A two-phase approach for semi-supervised feature selection. "
    "Algorithms 13(9), 215."
)
PAPER_HYPERPARAMETERS = {"measure": "signed", "scaling": "none", "adjust_size": False}


@dataclass(kw_only=True, eq=False, repr=False)
class PhaseOneHyperparameters:
    subset_size: Annotated[
        int | None,
        NumericSpec(
            "Columns to keep",
            1,
            100,
            allows_auto=True,
            help="The size of the subsets to try. Automatic follows the rule for the size.",
            symbol="r",
            is_advanced=False,
        ),
    ] = None
    shortlist: Annotated[
        int | None,
        NumericSpec(
            "Columns on the shortlist",
            1,
            100,
            allows_auto=True,
            help="How many of the most relevant columns the subsets are drawn from. "
            "Automatic takes half of the columns, and 10 at most.",
            symbol="g",
        ),
    ] = None
    size_rule: Annotated[
        str,
        ChoiceSpec(
            "Rule for the size",
            {"half": "Half of the shortlist", "overlap": "Relevant and little correlated"},
            help="The paper gives two rules: half of the shortlist, rounded up, or the number of "
            "its columns that are in the least correlated pairs.",
            symbol="F_best",
        ),
    ] = "half"
    adjust_size: Annotated[
        bool,
        BooleanSpec(
            "Adjust the size to the labels",
            help="Adds columns that clearly raise the accuracy, and drops those that add nothing.",
        ),
    ] = True
    measure: Annotated[
        str,
        ChoiceSpec(
            "Correlation",
            {"strength": "Strength only", "signed": "Signed, with numbered classes"},
            help="A signed correlation ranks a column that falls as the class's number rises "
            "last, however much it tells. It is there to repeat the paper.",
            symbol="rho",
        ),
    ] = "strength"
    class_order: Annotated[
        tuple[str, ...],
        NameListSpec(
            "Order of the classes",
            help="For signed correlation: the classes to number first. The rest follow, sorted.",
        ),
    ] = ()
    scaling: ScalingHyperparameter = "standard"
    most_subsets: Annotated[
        int,
        NumericSpec(
            "Subsets to try",
            10,
            100_000,
            help="If there are more subsets than this, a search that adds and swaps columns "
            "takes the place of trying them all.",
        ),
    ] = 300


@dataclass(kw_only=True, eq=False, repr=False)
class PhaseOne(PhaseOneHyperparameters):
    """The feature selection that MrmrSelector and TwoPhaseClassifier share."""

    def rank_features(
        self,
        dataset: EncodedDataset,
        usable_columns: Ints,
        rng: np.random.Generator,
        reporter: ProgressReporter = NULL_REPORTER,
    ) -> FeatureRanking:
        """Compute relevance on the labelled rows, and redundancy on all rows."""
        row_limit = max(500, _MAX_RELEVANCE_CELLS // len(dataset.features))
        row_indices = sample_labelled(dataset, row_limit, rng)
        is_signed = self.measure == "signed"
        if is_signed:
            class_numbers = self._get_class_numbers(dataset.classes)[dataset.y[row_indices]]
            relevance = compute_signed_relevance(dataset.values[row_indices], class_numbers)
        else:
            relevance = compute_relevance(dataset, row_indices, dataset.y[row_indices], reporter)
        order = np.argsort(-relevance[usable_columns].round(12), kind="stable")
        columns = usable_columns[order][:_MAX_RANKED_COLUMNS]
        reporter.report_progress(1, "Comparing the columns")
        dimension_count = get_max_dimension_count(dataset.features[column] for column in columns)
        row_limit = max(500, _MAX_REDUNDANCY_CELLS // dimension_count)
        row_indices = sample_indices(len(dataset.y), row_limit, rng)
        sample = take_subset(dataset, row_indices, columns)
        redundancy = (
            compute_signed_redundancy(sample.values) if is_signed else compute_redundancy(sample)
        )
        size = self.subset_size or 0
        default_size = max(min(ceil(len(usable_columns) / 2), 10), 2 * size)
        shortlist_size = max(size, self.shortlist or default_size)
        # A near-duplicate of a more relevant column goes last, as it adds no information.
        is_duplicate = np.triu(redundancy > _DUPLICATE_CORRELATION, 1).any(axis=0) & (not is_signed)
        shortlist = np.argsort(is_duplicate, kind="stable")[:shortlist_size].tolist()
        pairs = find_least_correlated_pairs(redundancy, shortlist_size)
        return FeatureRanking(
            columns,
            sample.feature_names,
            relevance[columns],
            redundancy,
            is_signed,
            shortlist,
            pairs,
        )

    def _get_class_numbers(self, classes: tuple[str, ...]) -> Floats:
        leading_classes = [name for name in self.class_order if name in classes]
        if self.class_order and not leading_classes:
            raise UserError(
                f"class_order={self.class_order!r} names no class of the labelled rows.",
                f"Use {format_list(classes)}.",
            )
        ordered_classes = dict.fromkeys([*leading_classes, *classes])
        order = {name: number for number, name in enumerate(ordered_classes)}
        return np.array([order[name] for name in classes], dtype=np.float64)

    def select_subset(
        self,
        dataset: EncodedDataset,
        usable_columns: Ints,
        rng: np.random.Generator,
        reporter: ProgressReporter,
        *,
        balance_classes: bool = False,
    ) -> tuple[Ints, Diagnostics]:
        """Select the best subset of `usable_columns`, or of all columns if measure="signed"."""
        if self.measure == "signed":
            usable_columns = np.arange(len(dataset.features))
        ranking = self.rank_features(dataset, usable_columns, rng, reporter.create_subrange(0, 0.2))
        size, shortlist_size = self._get_subset_size(ranking), len(ranking.shortlist)
        subset_count = comb(shortlist_size, size)
        should_adjust_size = self.adjust_size and self.subset_size is None
        adjustment_count = 4 * len(ranking.candidates) if should_adjust_size else 0
        expected_count = min(subset_count, self.most_subsets) + adjustment_count

        def report_scores(subset_scores: dict[Subset, float]) -> None:
            fraction = 0.2 + 0.8 * len(subset_scores) / expected_count
            reporter.report_progress(
                fraction, _SCORING_STAGE, lambda: ranking.create_snapshot(subset_scores)
            )

        scorer_inputs = self._sample_scorer_inputs(dataset, ranking.columns, balance_classes, rng)
        scorer = KnnSubsetScorer(
            *scorer_inputs, None if ranking.is_signed else ranking.compute_merit, report_scores
        )
        if subset_count <= self.most_subsets:
            best_subset = search_exhaustively(scorer, ranking.shortlist, size)
            search_note = f"Tried all {format_count(subset_count, 'subset')} of {size}"
        else:
            best_subset = search_forward_with_swaps(
                scorer, ranking.shortlist, size, self.most_subsets
            )
            search_note = (
                f"There were too many subsets of {size} to try them all, "
                f"so a bounded search tried {len(scorer.scores):,}"
            )
        notes = [f"{search_note} among the {format_count(shortlist_size, 'most relevant column')}."]
        if self.size_rule == "overlap" and not ranking.overlap and self.subset_size is None:
            notes.append("No relevant column is in a least correlated pair, so the size is half.")
        if should_adjust_size:
            threshold = compute_noise_threshold(len(dataset.labelled_indices), len(usable_columns))
            is_significant = np.abs(ranking.relevance) > threshold
            best_subset = add_features(
                scorer, best_subset, ranking.candidates, set(np.flatnonzero(is_significant))
            )
            best_subset = remove_features(scorer, best_subset, min(size, _MIN_REDUCED_SIZE))
            best_subset = add_plausible_features(
                scorer, best_subset, ranking.candidates, ranking.relevance, _MIN_REDUCED_SIZE
            )
        if len(best_subset) != size:
            is_larger = len(best_subset) > size
            change = "More columns were better" if is_larger else "Fewer did as well"
            notes.append(f"{change}, so the subset has {len(best_subset)}.")
        best_subset = sort_subset(best_subset)
        selected_names = [ranking.names[index] for index in best_subset]
        notes.append(f"The columns kept: {format_list(selected_names, limit=12)}.")
        snapshot = ranking.create_snapshot(scorer.scores, best_subset)
        reporter.report_progress(1, _SCORING_STAGE, lambda: snapshot)
        tables = ranking.build_result_tables(best_subset)
        diagnostics = Diagnostics(snapshot, tuple(notes), result_tables=tables)
        return ranking.columns[list(best_subset)], diagnostics

    def _get_subset_size(self, ranking: FeatureRanking) -> int:
        overlap_size = len(ranking.overlap) if self.size_rule == "overlap" else 0
        size = self.subset_size or overlap_size or ceil(len(ranking.shortlist) / 2)
        return min(size, len(ranking.shortlist))

    def _sample_scorer_inputs(
        self,
        dataset: EncodedDataset,
        columns: Ints,
        balance_classes: bool,
        rng: np.random.Generator,
    ) -> tuple[Floats, Bools, Ints, Floats]:
        """Scaled values, categorical mask, classes and weights of shuffled labelled rows."""
        row_limit = int(np.clip(6 * len(dataset.classes), *_KNN_ROW_BOUNDS))
        row_indices = rng.permutation(sample_labelled(dataset, row_limit, rng))
        sample = take_subset(dataset, row_indices, columns)
        scaling_indices = sample_indices(len(dataset.y), _MAX_SCALING_ROWS, rng)
        scaling_sample = take_subset(dataset, scaling_indices, columns)
        encoder = fit_feature_encoder(scaling_sample, self.scaling, clip=True)
        values = np.where(sample.is_category, np.fmax(sample.values, -1), 0.0)
        numeric_count = len(encoder.numeric_columns)
        values[:, encoder.numeric_columns] = encoder.transform(sample.values)[:, :numeric_count]
        weights = 1 / sample.class_counts[sample.y] if balance_classes else np.ones(len(sample.y))
        return values, sample.is_category, sample.y, weights


@dataclass(kw_only=True, eq=False, repr=False)
class MrmrSelector(PhaseOne, BaseSelector):
    """Shortlists the most relevant columns, and selects their best subset by 1-NN accuracy."""

    id = "mrmr"
    title = "Relevance and redundancy"
    summary = "Shortlists the columns that follow the class, then tries their subsets."
    citation = CITATION
    paper_hyperparameters: ClassVar = PAPER_HYPERPARAMETERS

    def _select_features(
        self, dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
    ) -> tuple[Ints, Diagnostics]:
        usable_columns, notes = get_usable_columns(dataset)
        notes = () if self.measure == "signed" else notes
        columns, diagnostics = self.select_subset(dataset, usable_columns, rng, reporter)
        return columns, replace(diagnostics, notes=(*notes, *diagnostics.notes))
