"""Minimum-redundancy maximum-relevance (mRMR) ranking, with its snapshot and result tables."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.preprocessing import fit_feature_encoder
from ssdesk.core.progress import Snapshot
from ssdesk.core.relevance import standardize_columns
from ssdesk.core.result_table import ResultTable
from ssdesk.core.serialization import serializable, stored
from ssdesk.methods.feature_selection.knn_search import Subset

_MAX_CANDIDATE_COLUMNS = 40  # The ranking depth that forward selection considers.
_MAX_SNAPSHOT_SUBSETS = 2_000


def compute_signed_redundancy(values: Floats) -> Floats:
    """Pearson's correlation of each pair of columns, (d, d)."""
    z_scores = standardize_columns(values)
    return np.asarray(z_scores.T @ z_scores / len(z_scores))


def compute_redundancy(dataset: EncodedDataset) -> Floats:
    """(d, d) absolute correlations in [0, 1], from labelled and unlabelled rows.

    A categorical column is one-hot encoded. Each dimension takes its maximum correlation with the
    other column's dimensions, and these are averaged by variance, so only a duplicate reaches 1.
    """
    encoder = fit_feature_encoder(dataset, clip=True)
    redundancy = np.eye(len(dataset.features))
    if not len(encoder.source_columns):
        return redundancy
    order = np.argsort(encoder.source_columns, kind="stable")
    columns, starts = np.unique(encoder.source_columns[order], return_index=True)
    points = encoder.transform(dataset.values)[:, order]
    max_correlations = np.maximum.reduceat(
        np.abs(compute_signed_redundancy(points)), starts, axis=1
    )
    weights = points.var(axis=0)[:, None] + 1e-12
    mean = np.add.reduceat(max_correlations * weights, starts) / np.add.reduceat(weights, starts)
    redundancy[np.ix_(columns, columns)] = np.minimum((mean + mean.T) / 2, 1)
    return redundancy


def find_least_correlated_pairs(correlations: Floats, pair_count: int) -> Ints:
    """(pair_count, 2) column indices, by ascending correlation."""
    pairs = np.column_stack(np.triu_indices(len(correlations), 1))
    return pairs[np.argsort(correlations[pairs[:, 0], pairs[:, 1]], kind="stable")[:pair_count]]


@serializable("mrmr-snapshot", eq=False)
class MrmrSnapshot(Snapshot):
    """Columns are indices into `feature_names`: the top columns by descending relevance."""

    feature_names: tuple[str, ...] = stored("feature_names")
    relevance: Floats = stored("relevance")
    redundancy: Floats = stored("redundancy")
    is_signed: bool = stored("is_signed")
    shortlist: tuple[int, ...] = stored("shortlist")
    subsets: tuple[tuple[int, ...], ...] = stored("subsets", default=())  # In evaluation order.
    scores: tuple[float, ...] = stored("scores", default=())
    # Empty until the search ends.
    selected_subset: tuple[int, ...] = stored("selected_subset", default=())


@dataclass(frozen=True, eq=False)
class FeatureRanking:
    """Algorithm 1 of Saxena et al. `shortlist`, `pairs` and subsets index into `columns`."""

    columns: Ints  # By descending relevance.
    names: tuple[str, ...]
    relevance: Floats
    redundancy: Floats
    is_signed: bool
    shortlist: list[int]  # F_Sup_red
    pairs: Ints  # F_UnSup_red

    @property
    def overlap(self) -> list[int]:
        """F_best: the relevant columns that are in one of the least correlated pairs."""
        return [column for column in self.shortlist if column in self.pairs]

    @property
    def candidates(self) -> list[int]:
        """The shortlist, then the next most relevant columns."""
        return list(
            dict.fromkeys([*self.shortlist, *range(len(self.columns))[:_MAX_CANDIDATE_COLUMNS]])
        )

    def compute_merit(self, subset: Subset) -> float:
        """The CFS merit (Hall, 1999), in [0, 1]: high for high relevance and low redundancy."""
        columns = list(subset)
        redundancy_sum = self.redundancy[columns][:, columns].sum()
        return float(self.relevance[columns].sum() / np.sqrt(redundancy_sum))

    def create_snapshot(self, scores: dict[Subset, float], selected: Subset = ()) -> MrmrSnapshot:
        subsets = list(scores)[:: ceil(len(scores) / _MAX_SNAPSHOT_SUBSETS)]
        if selected and selected not in subsets:
            subsets.append(selected)
        column_count = max(self.candidates) + 1
        return MrmrSnapshot(
            feature_names=self.names[:column_count],
            relevance=self.relevance[:column_count],
            redundancy=self.redundancy[:column_count, :column_count],
            is_signed=self.is_signed,
            shortlist=tuple(self.shortlist),
            subsets=tuple(subsets),
            scores=tuple(scores[subset] for subset in subsets),
            selected_subset=selected,
        )

    def build_result_tables(self, selected: Subset) -> tuple[ResultTable, ResultTable]:
        outcomes = dict.fromkeys(self.shortlist, "shortlisted") | dict.fromkeys(selected, "kept")
        column_rows = tuple(
            (self.names[index], round(float(self.relevance[index]), 3), outcomes.get(index))
            for index in sorted(self.candidates)
        )
        pair_rows = tuple(
            (self.names[left], self.names[right], round(float(self.redundancy[left, right]), 3))
            for left, right in self.pairs.tolist()
        )
        return (
            ResultTable("Columns by relevance", ("Column", "Relevance", "Outcome"), column_rows),
            ResultTable(
                "Least correlated pairs", ("Column", "Other column", "Correlation"), pair_rows
            ),
        )
