"""The experimental protocols of the four papers: their plans, tables and preprocessing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Floats, Ints
from ssdesk.core.binning import Binning, find_cuts
from ssdesk.core.dataset import EncodedDataset, Feature
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_number
from ssdesk.evaluation.study.plan import StudyPlan
from ssdesk.evaluation.study.publications import (
    ANT_RULES_PUBLICATION,
    CLUSTER_LABEL_PUBLICATION,
    CUCKOO_PUBLICATION,
    TWO_PHASE_PUBLICATION,
    UNPRUNED_CLUSTER_LABEL,
    Publication,
)
from ssdesk.evaluation.study.splits import StudyTable

_MAX_ORDINAL_LEVELS = 10


@dataclass(frozen=True)
class StudyProtocol:
    title: str
    summary: str
    plan: StudyPlan
    table_names: tuple[str, ...] = ()  # The paper's, by the file names in the manual.
    # By table name.
    transforms: Mapping[str, Callable[[EncodedDataset], EncodedDataset]] = field(
        default_factory=dict
    )
    bin_count: int = 0  # If not 0, numeric features get equal-width bins, for all methods.
    has_categorical_ordinals: bool = False
    evaluator_fold_count: int = 0  # If not 0, a subset is cross-validated within the test rows.
    should_report_best_run: bool = False  # As the paper does.
    sample_ids: tuple[str, ...] = ()  # The samples that are generated after tables of the paper.
    publication: Publication | None = None

    def preprocess_table(self, table: StudyTable) -> StudyTable:
        """Apply the paper's preprocessing, except to a table with predefined partitions."""
        if table.partitions:
            return table
        dataset = table.dataset
        if transform := self.transforms.get(table.name.lower()):
            dataset = transform(dataset)
        if self.has_categorical_ordinals:
            dataset = _convert_ordinals_to_categories(dataset)
        groups = table.groups if len(dataset.y) == len(table.dataset.y) else None
        return replace(table, dataset=dataset, groups=groups)

    def discretize_dataset(self, dataset: EncodedDataset, train_indices: Ints) -> EncodedDataset:
        """Replace each number by its bin's index, with cuts fitted to the training rows."""
        if not self.bin_count:
            return dataset
        values, binning = dataset.values.copy(order="F"), Binning("width", self.bin_count)
        for index in np.flatnonzero(~dataset.is_category):
            column = values[:, index]
            y = np.full(len(train_indices), UNLABELLED)
            column[:] = _search_sorted(find_cuts(column[train_indices], y, binning), column)
        features = tuple(
            feature if feature.is_category else Feature(feature.name)
            for feature in dataset.features
        )
        return replace(dataset, features=features, values=values)


def _find_rarest_classes(dataset: EncodedDataset, class_count: int) -> Ints:
    """Return none if fewer than 3 others would remain, as in an already preprocessed table."""
    order = np.argsort(dataset.class_counts, kind="stable")
    return order[: class_count if len(order) >= class_count + 3 else 0]


def _merge_rarest_classes(dataset: EncodedDataset, class_count: int) -> EncodedDataset:
    rare_classes = _find_rarest_classes(dataset, class_count)
    merged_class = rare_classes.min(initial=len(dataset.classes))
    y = np.where(np.isin(dataset.y, rare_classes), merged_class, dataset.y)
    return replace(dataset, y=y).without_empty_classes()


def _drop_rarest_classes(dataset: EncodedDataset, class_count: int) -> EncodedDataset:
    is_rare = np.isin(dataset.y, _find_rarest_classes(dataset, class_count))
    return dataset.take_rows(np.flatnonzero(~is_rare)).without_empty_classes()


def _reverse_classes(dataset: EncodedDataset) -> EncodedDataset:
    y = np.where(dataset.y == UNLABELLED, UNLABELLED, len(dataset.classes) - 1 - dataset.y)
    return replace(dataset, y=y, classes=dataset.classes[::-1])


def _standardize_features(dataset: EncodedDataset) -> EncodedDataset:
    values, is_scaled = dataset.values.copy(), ~dataset.is_category & dataset.is_varying
    values[:, is_scaled] -= np.nanmean(values[:, is_scaled], axis=0)
    values[:, is_scaled] /= np.nanstd(values[:, is_scaled], axis=0, ddof=1)
    return replace(dataset, values=values)


def _convert_ordinals_to_categories(dataset: EncodedDataset) -> EncodedDataset:
    features, values = list(dataset.features), dataset.values.copy(order="F")
    for index in np.flatnonzero(~dataset.is_category):
        column = values[:, index]
        unique_values = np.unique(column[~np.isnan(column)])
        if len(unique_values) <= _MAX_ORDINAL_LEVELS:
            levels = tuple(map(format_number, unique_values))
            features[index] = Feature(features[index].name, "category", levels)
            column[:] = _search_sorted(unique_values, column)
    return replace(dataset, features=tuple(features), values=values)


def _search_sorted(sorted_values: Floats, column: Floats) -> Floats:
    """`np.searchsorted` that propagates NaN."""
    return np.where(np.isnan(column), np.nan, np.searchsorted(sorted_values, column))


_ANT_TABLES = (
    "appendicitis australian automobile banana breast chess cleveland contraceptive crx flare "
    "german glass haberman heart iris led7digit lymphography magic mammographic mushroom nursery "
    "pima saheart tae titanic"
)

_PAPER_PROTOCOLS = (
    StudyProtocol(
        "Ant-colony paper",
        "Ten folds at 10, 20, 30 and 40% labels, with numbers in ten bins, against five rivals.",
        StudyPlan(
            (
                "ant-rules",
                "ant-rules:paper",
                "self-tree",
                "self-bayes",
                "self-svm",
                "setred",
                "apssc",
            ),
            (0.1, 0.2, 0.3, 0.4),
            protocol="ant-rules",
        ),
        tuple(_ANT_TABLES.split()),
        transforms={
            "automobile": partial(_merge_rarest_classes, class_count=3),
            "nursery": partial(_drop_rarest_classes, class_count=2),
        },
        bin_count=10,
        publication=ANT_RULES_PUBLICATION,
    ),
    StudyProtocol(
        "Two-phase paper",
        "Ten runs at 40, 50 and 70% labels, scored on the unlabelled rows.",
        StudyPlan(
            ("two-phase", "two-phase:paper"),
            (0.4, 0.5, 0.7),
            scheme="transductive",
            fold_count=1,
            repeat_count=10,
            protocol="two-phase",
        ),
        ("iris", "wine", "pima", "liver", "wbc", "thyroid", "sonar", "ionosphere"),
        # Signed correlation depends on how the classes are numbered.
        transforms=dict.fromkeys(("sonar", "ionosphere", "two-groups"), _reverse_classes),
        should_report_best_run=True,
        sample_ids=("two-groups",),
        publication=TWO_PHASE_PUBLICATION,
    ),
    StudyProtocol(
        "Cluster-and-label paper",
        "20 splits of 90/10, each with 20 draws of 1 to 30 labels per class, against an SVM.",
        StudyPlan(
            ("cluster-label", "cluster-label:paper", UNPRUNED_CLUSTER_LABEL, "svm"),
            (1, 2, 3, 4, 6, 8, 10, 20, 30),
            scheme="holdout",
            fold_count=20,
            repeat_count=20,
            protocol="cluster-label",
        ),
        ("iris", "wine", "wbc", "pima", "pendigits"),
        transforms={"wine": _standardize_features},
        sample_ids=("gaussians",),
        publication=CLUSTER_LABEL_PUBLICATION,
    ),
    StudyProtocol(
        "Cuckoo-search paper",
        "Five runs that select on 70% of the rows, scored by ten folds on the other 30%.",
        StudyPlan(
            ("cuckoo", "cuckoo:paper", "genetic", "pso", "all"),
            (1.0,),
            scheme="holdout",
            fold_count=5,
            test_fraction=0.3,
            protocol="cuckoo",
        ),
        ("breast-w", "mushroom-full", "dermatology", "soybean", "chess"),
        has_categorical_ordinals=True,
        evaluator_fold_count=10,
        should_report_best_run=True,
        publication=CUCKOO_PUBLICATION,
    ),
)

PROTOCOLS = {protocol.plan.protocol: protocol for protocol in _PAPER_PROTOCOLS}
CUSTOM_PROTOCOL = StudyProtocol(
    "", "", StudyPlan(("auto", "ant-rules", "two-phase", "cluster-label", "forest"))
)


def find_protocol(protocol_id: str) -> StudyProtocol:
    """Return a paper's protocol or, for an empty id, one with no preprocessing."""
    if protocol_id and protocol_id not in PROTOCOLS:
        raise UserError(
            f"There is no protocol {protocol_id!r}.", f"Use one of: {', '.join(PROTOCOLS)}."
        )
    return PROTOCOLS.get(protocol_id, CUSTOM_PROTOCOL)
