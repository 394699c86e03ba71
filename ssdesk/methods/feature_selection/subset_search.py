"""The base class of the selectors that run a metaheuristic search over feature subsets."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, cast

import numpy as np

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.binning import Binning, BinningPlan, assign_bins, find_cuts, to_binning_plan
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.feature_selection.base import BaseSelector
from ssdesk.methods.feature_selection.discretization import DiscretizedColumns, discretize_columns
from ssdesk.methods.feature_selection.search_diagnostics import CuckooSnapshot
from ssdesk.methods.hyperparameters import ChoiceSpec, NumericSpec


@dataclass(kw_only=True, eq=False, repr=False)
class SearchSelector(BaseSelector):
    """Searches subsets of discretized columns, using only the labelled rows."""

    bins: Annotated[
        str,
        ChoiceSpec(
            "Bins for numbers",
            {"mdl": "Where the class changes", "width": "Ten of equal width"},
            help="The search compares values for equality, so numbers go into bins first. "
            "The project's own cuts take the place of these.",
        ),
    ] = "mdl"
    most_columns: Annotated[
        int,
        NumericSpec(
            "Most columns to search",
            2,
            100_000,
            help="A wider table is first narrowed to the columns that follow the class best.",
        ),
    ] = 64
    most_rows: Annotated[
        int,
        NumericSpec(
            "Most rows to search on",
            100,
            1_000_000,
            help="If more rows than this have a label, the search uses a sample of them.",
        ),
    ] = 10_000
    binning: BinningPlan | None = None

    @property
    def best_iteration_(self) -> int:
        """After `fit`: the iteration that first reached the best fitness."""
        return cast(CuckooSnapshot, self.findings_.snapshot).best_iteration

    def _get_raw_dates(self) -> Collection[str]:
        """The user's cuts for a date apply to the date itself."""
        return to_binning_plan(self.binning).columns.keys()

    def _discretize_columns(
        self,
        dataset: EncodedDataset,
        columns: Ints,
        max_column_count: int,
        rng: np.random.Generator,
        reporter: ProgressReporter,
        keep_screened_out: bool = False,
    ) -> DiscretizedColumns:
        return discretize_columns(
            dataset,
            columns,
            max_column_count,
            self.most_rows,
            self._bin_column,
            rng,
            reporter,
            keep_screened_out,
        )

    def _bin_column(self, values: Floats, y: Ints, name: str, is_screened_out: bool) -> Ints:
        binning = to_binning_plan(self.binning).get_binning(name)
        if binning is not None:
            return assign_bins(values, find_cuts(values, y, binning))
        binning = Binning("mdl" if self.bins == "mdl" else "width")
        cuts = np.empty(0) if is_screened_out else find_cuts(values, y, binning)
        if not len(cuts):
            # MDL finds no cut with few labels or a pure interaction: split at the median.
            cuts = find_cuts(values, y, Binning("frequency", 2))
        return assign_bins(values, cuts)
