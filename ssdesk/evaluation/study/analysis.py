"""Statistical comparison of a study's methods (Friedman, Wilcoxon), and its summary in text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ssdesk.core.arrays import Floats
from ssdesk.core.formatting import format_count, format_list, quote_text
from ssdesk.core.significance import MIN_PAIR_COUNT, RankTest, run_rank_test
from ssdesk.evaluation.study.method_names import format_method_titles
from ssdesk.evaluation.study.plan import METRICS, LabelBudget, StudyPlan, format_budget

_SPLIT_KEYS = ["table", "labelled", "repeat", "fold"]
_BLOCK_KEYS = {"folds": ["fold"], "holdout": ["repeat"], "transductive": ["repeat", "fold"]}


@dataclass(frozen=True, eq=False)
class Comparison:
    budget: LabelBudget | None  # None: each block's mean over all budgets.
    unit: str  # The blocking unit: "table", "fold" or "split".
    method_titles: tuple[str, ...]
    scores: Floats  # (blocks, methods)

    @property
    def title(self) -> str:
        return "All amounts" if self.budget is None else format_budget(self.budget)

    @cached_property
    def rank_test(self) -> RankTest:
        return run_rank_test(self.scores)


@dataclass(frozen=True, eq=False)
class StudyAnalysis:
    plan: StudyPlan
    cells: pd.DataFrame  # One row per finished cell: `StudyResult.frame`.

    @cached_property
    def scored_cells(self) -> pd.DataFrame:
        return self.cells[self.cells["error"].isna()]

    @cached_property
    def failed_cells(self) -> pd.DataFrame:
        return self.cells[self.cells["error"].notna()]

    @cached_property
    def metrics(self) -> tuple[str, ...]:
        return tuple(name for name in METRICS if self.scored_cells[name].notna().any())

    @property
    def primary_metric(self) -> str:
        """The metric by which methods are ranked."""
        return "test_accuracy" if "test_accuracy" in self.metrics else "transductive_accuracy"

    @cached_property
    def methods(self) -> tuple[str, ...]:
        """The methods with any score. One that always fails must not prevent the comparison."""
        scored_methods = set(self.scored_cells["method"].unique())
        return tuple(method for method in self.plan.methods if method in scored_methods)

    @cached_property
    def titles(self) -> dict[str, str]:
        """The title of each method of the plan, as in the Compare form."""
        return format_method_titles(self.plan.methods)

    @cached_property
    def paired_cells(self) -> pd.DataFrame:
        """The cells of the splits on which every method has a score."""
        cells = self.scored_cells[self.scored_cells[self.primary_metric].notna()]
        method_counts = cells.groupby(_SPLIT_KEYS, observed=True)["method"].transform("size")
        return cells[method_counts == len(self.methods)]

    @cached_property
    def label_budgets(self) -> tuple[LabelBudget, ...]:
        return tuple(self.paired_cells["labelled"].drop_duplicates().sort_values())

    def compute_table_means(self, metric: str) -> pd.DataFrame:
        """Average the paired cells into (table, labelled) rows, with a column per method."""
        means = self.paired_cells.groupby(["table", "labelled", "method"], observed=True)[
            metric
        ].mean()
        return means.unstack().reindex(columns=list(self.methods))

    def compute_method_means(self, metric: str) -> pd.Series:
        """Tables have equal weights, whatever their number of label budgets."""
        return _average_by_base_table(self.compute_table_means(metric)).mean()

    def compute_split_means(self, cells: pd.DataFrame, metric: str | None = None) -> pd.DataFrame:
        """Average `cells` into (table, labelled, split) rows, with a column per method.

        Repeats of a fold, and label samples within a holdout, are tested on the same rows.
        Counting each as a block would be pseudoreplication, and make any difference significant.
        """
        keys = ["table", "labelled", *_BLOCK_KEYS[self.plan.scheme], "method"]
        means = cells.groupby(keys, observed=True)[metric or self.primary_metric].mean()
        return means.unstack().reindex(columns=list(self.methods))

    @cached_property
    def best_runs(self) -> pd.DataFrame:
        """The paired cell with the highest primary metric per label budget, table and method."""
        groups = self.paired_cells.groupby(["labelled", "table", "method"], observed=True)
        best_cells = self.paired_cells.loc[groups[self.primary_metric].idxmax()]
        return best_cells.assign(run_count=groups.size().to_numpy())

    @cached_property
    def overall_comparison(self) -> Comparison | None:
        return self._compare_methods(
            self.label_budgets[0] if len(self.label_budgets) == 1 else None
        )

    @cached_property
    def comparisons(self) -> tuple[Comparison, ...]:
        """Those with two or more blocks: overall, then per budget if there are several budgets."""
        per_budget = (
            map(self._compare_methods, self.label_budgets) if len(self.label_budgets) > 1 else ()
        )
        candidates = (self.overall_comparison, *per_budget)
        return tuple(each for each in candidates if each and len(each.scores) > 1)

    def _compare_methods(self, budget: LabelBudget | None) -> Comparison | None:
        cells = (
            self.paired_cells
            if budget is None
            else self.paired_cells[self.paired_cells["labelled"] == budget]
        )
        if len(self.methods) < 2 or cells.empty:
            return None
        split_means = self.compute_split_means(cells)
        budget_means = split_means.groupby(["table", "labelled"], observed=True).mean()
        blocks = _average_by_base_table(budget_means)
        titles = tuple(self.titles[method] for method in self.methods)
        if len(blocks) > 1:
            return Comparison(budget, "table", titles, blocks.to_numpy())
        blocks = split_means.groupby(split_means.index.names[2:]).mean()
        unit = "fold" if self.plan.scheme == "folds" else "split"
        return Comparison(budget, unit, titles, blocks.to_numpy())


def get_base_table_name(name: str) -> str:
    """KEEL's iris-ssl10 and iris-ssl20 hold the same rows, and so count as one table."""
    return re.sub(r"-ssl\d+$", "", name)


def _average_by_base_table(means: pd.DataFrame) -> pd.DataFrame:
    return means.groupby(lambda key: get_base_table_name(key[0])).mean()


def summarize_study(analysis: StudyAnalysis) -> str:
    """State which method ranks first, and which of its differences are significant."""
    if not analysis.methods:
        return "No cell has been scored."
    if analysis.paired_cells.empty:
        return "No split has been scored by every method, so they cannot be compared."
    metric_title = METRICS[analysis.primary_metric].title.lower()
    means = analysis.compute_method_means(analysis.primary_metric).to_numpy()
    comparison = analysis.overall_comparison
    if comparison is None:
        title = analysis.titles[analysis.methods[0]]
        return f"{quote_text(title)} has a mean {metric_title} of {means[0]:.1%}."
    order = np.lexsort((-means, comparison.rank_test.mean_ranks))
    scope = format_count(len(comparison.scores), comparison.unit)
    if comparison.unit != "table":
        scope += f" of {quote_text(analysis.paired_cells['table'].iloc[0])}"
    ranks = comparison.rank_test.mean_ranks[order]
    tied_methods = _format_methods(comparison, order[np.isclose(ranks, ranks[0])][1:].tolist())
    rank_text = f"shares first rank with {tied_methods}" if tied_methods else "ranks first"
    return (
        f"Over {scope}, {quote_text(comparison.method_titles[order[0]])} {rank_text}, "
        f"with a mean {metric_title} of {means[order[0]]:.1%}"
        f"{_describe_significance(comparison, order.tolist())}."
    )


def _describe_significance(comparison: Comparison, order: Sequence[int]) -> str:
    best_index, *other_indices = order
    is_significant = comparison.rank_test.is_significant[best_index]
    significant = _format_methods(comparison, [i for i in other_indices if is_significant[i]])
    insignificant = _format_methods(comparison, [i for i in other_indices if not is_significant[i]])
    if not insignificant:
        return f", and its lead over {significant} is real"
    if significant:
        return (
            f"; its lead over {significant} is real, but that over {insignificant} could be chance"
        )
    if len(comparison.scores) < MIN_PAIR_COUNT:
        return f", but that is too few {comparison.unit}s to tell a real lead from chance"
    other_methods = insignificant if len(other_indices) < 3 else "each of the others"
    return f", but its lead over {other_methods} could be chance"


def _format_methods(comparison: Comparison, indices: Sequence[int]) -> str:
    methods = [comparison.method_titles[index] for index in indices]
    return format_list(methods, limit=len(methods))


def collect_study_warnings(analysis: StudyAnalysis, planned_cell_count: int) -> tuple[str, ...]:
    warnings = []
    if len(analysis.cells) < planned_cell_count:
        warnings.append(
            f"The study is unfinished: {len(analysis.cells):,} of "
            f"{format_count(planned_cell_count, 'cell')} have been run. "
            "Methods are compared on the splits that all of them have finished."
        )
    if len(analysis.failed_cells):
        warnings += _describe_failed_cells(analysis)
    unranked_cells = analysis.scored_cells[analysis.scored_cells[analysis.primary_metric].isna()]
    if len(unranked_cells):  # Predefined partitions have test rows even in a transductive scheme.
        table_names = format_list(list(unranked_cells["table"].unique()))
        warnings.append(
            f"The statistics leave out {table_names}, for lack of test rows, which the other "
            "tables have. Study the two kinds apart, or test on folds."
        )
    comparison = analysis.overall_comparison
    if comparison and comparison.unit != "table" and comparison.rank_test.is_significant.any():
        warnings.append(
            "The splits of one table share rows, so these tests see a real difference too "
            "readily, and say nothing of other tables. Six tables or more give a firmer answer."
        )
    return tuple(warnings)


def _describe_failed_cells(analysis: StudyAnalysis) -> list[str]:
    cells = analysis.failed_cells
    method, table, error = cells.iloc[0][["method", "table", "error"]]
    warnings = [
        f"{format_count(len(cells), 'cell')} failed, the first with "
        f"{quote_text(analysis.titles[method])} on {quote_text(table)}: {error.rstrip('.')}. "
        "A failed cell has no score."
    ]
    failed_methods = cells["method"].unique()
    if unscored := [
        analysis.titles[name] for name in failed_methods if name not in analysis.methods
    ]:
        warnings.append(f"The statistics leave out {format_list(unscored)}, for lack of any score.")
    if cells["method"].isin(analysis.methods).any():
        paired_tables = set(analysis.paired_cells["table"].unique())
        excluded_tables = [name for name in cells["table"].unique() if name not in paired_tables]
        suffix = f", and with that all of {format_list(excluded_tables)}" if excluded_tables else ""
        warnings.append(
            "A split on which one method failed is left out of the statistics for all methods"
            f"{suffix}."
        )
    return warnings
