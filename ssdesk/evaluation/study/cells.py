"""One cell of a study: building the estimator that it names, fitting it and scoring it.

A cell's scores are a pure function of its table, method, split and seed.
"""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ssdesk.core import metrics
from ssdesk.core.arrays import Ints
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.errors import UserError
from ssdesk.core.out_of_memory import convert_memory_error
from ssdesk.core.parallel import limit_native_threads
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.splitting import assign_stratified_folds
from ssdesk.evaluation.study.plan import LabelBudget, StudyPlan, format_budget
from ssdesk.evaluation.study.protocols import find_protocol
from ssdesk.evaluation.study.splits import Split, StudyTable, get_masked_indices, make_split
from ssdesk.methods.base import BaseLabeller
from ssdesk.methods.baselines import BASELINES
from ssdesk.methods.ensemble.auto import AutoModel
from ssdesk.methods.feature_selection.base import BaseSelector
from ssdesk.methods.feature_selection.cfs import GeneticCfsSelector, SwarmCfsSelector
from ssdesk.methods.feature_selection.search_diagnostics import CuckooSnapshot
from ssdesk.methods.feature_selection.subset_evaluators import (
    SUBSET_EVALUATORS,
    predict_with_subset,
)
from ssdesk.methods.method import check_dataset, parse_estimator
from ssdesk.methods.predictor import Diagnostics
from ssdesk.methods.registry import LABELLERS, SELECTORS
from ssdesk.methods.two_phase.prototypes import PairedClusters

StudyEstimator = BaseLabeller | BaseSelector


@dataclass(kw_only=True, eq=False, repr=False)
class AllColumnsSelector(BaseSelector):
    id = "all"
    title = "All columns"
    summary = "No selection: what the selectors have to match."

    def _select_features(
        self, dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
    ) -> tuple[Ints, Diagnostics]:
        return np.arange(len(dataset.features)), Diagnostics()


def get_study_selectors() -> dict[str, type[BaseSelector]]:
    baselines = GeneticCfsSelector, SwarmCfsSelector, AllColumnsSelector
    return SELECTORS | {baseline.id: baseline for baseline in baselines}


def build_study_estimator(name: str, seed: int = 0) -> StudyEstimator:
    """Parse `ID[:paper][:NAME=VALUE]...`, such as 'ant-rules:paper' or 'tree:max_leaves=20'."""
    method_id, *options = name.split(":")
    registry: dict[str, type[StudyEstimator]] = {**LABELLERS, **BASELINES, **get_study_selectors()}
    if method_id not in registry:
        raise UserError(f"There is no method {method_id!r}.", f"Use one of: {', '.join(registry)}.")
    assignments = [option for option in options if option != "paper"]
    return parse_estimator(
        registry[method_id], assignments, seed, uses_paper_preset="paper" in options
    )


type Scores = dict[str, float]  # By the keys of `METRICS`; each method has a subset.
type CellOutcome = Scores | str  # A string is a failed cell's error message.


class Cell(NamedTuple):
    table_index: int
    method: str
    budget: LabelBudget
    repeat: int
    fold: int


@limit_native_threads()
def score_cell(
    table: StudyTable, plan: StudyPlan, cell: Cell, reporter: ProgressReporter = NULL_REPORTER
) -> CellOutcome:
    try:
        return _fit_and_score(table, plan, cell, reporter)
    except Exception as error:  # One method's exception must not abort a study of hours.
        return describe_failure(error)


def describe_failure(error: BaseException) -> str:
    """Return the error message of a failed cell."""
    error = convert_memory_error(error) or error
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def _fit_and_score(
    table: StudyTable, plan: StudyPlan, cell: Cell, reporter: ProgressReporter
) -> Scores:
    split = make_split(table, plan, cell.budget, cell.repeat, cell.fold)
    assert split.is_labelled is not None
    masked_indices = get_masked_indices(table, split)
    if len(split.test_indices) == 0 and (plan.scheme != "transductive" or len(masked_indices) == 0):
        raise UserError(
            f"A split at {format_budget(cell.budget)} has 0 rows to score.",
            "Use fewer folds or a smaller label budget.",
        )
    dataset = table.dataset
    if not table.partitions:
        dataset = find_protocol(plan.protocol).discretize_dataset(dataset, split.train_indices)
    training_set = dataset.take_rows(split.train_indices).without_labels(~split.is_labelled)
    check_dataset(training_set)
    seed = np.random.SeedSequence([plan.seed, 2, cell.repeat, cell.fold]).generate_state(1)[0]
    estimator = build_study_estimator(cell.method, int(seed) >> 1)
    if isinstance(estimator, BaseLabeller):
        return _score_labeller(estimator, training_set, dataset, split, masked_indices, reporter)
    return _score_selector(estimator, training_set, dataset, split, masked_indices, plan, reporter)


def _score_labeller(
    labeller: BaseLabeller,
    training_set: EncodedDataset,
    dataset: EncodedDataset,
    split: Split,
    masked_indices: Ints,
    reporter: ProgressReporter,
) -> Scores:
    start_time = time.perf_counter()
    predictor, diagnostics = labeller.fit_dataset(training_set, reporter)
    codes_by_class = {name: code for code, name in enumerate(dataset.classes)}
    # The predictor may lack some of the dataset's classes.
    class_codes = np.array([codes_by_class[name] for name in predictor.classes])
    row_indices = np.concatenate([split.test_indices, masked_indices])
    y_pred = class_codes[predictor.predict(dataset.values[row_indices], reporter)]
    scores = {"seconds": time.perf_counter() - start_time}
    scores |= _compute_metrics(dataset, row_indices, y_pred, len(split.test_indices))
    if diagnostics.rules:
        scores["rules"] = len(diagnostics.rules) - 1  # Excludes the default rule.
    if isinstance(predictor.model, AutoModel | PairedClusters):
        columns = predictor.model.columns
        if predictor.expansion is not None:
            columns = np.unique(predictor.expansion.source_columns[columns])
        scores["columns"] = len(columns)
    return scores


def _score_selector(
    selector: BaseSelector,
    training_set: EncodedDataset,
    dataset: EncodedDataset,
    split: Split,
    masked_indices: Ints,
    plan: StudyPlan,
    reporter: ProgressReporter,
) -> Scores:
    """Score a decision tree on the selected columns, and add the accuracy of naive Bayes."""
    start_time = time.perf_counter()
    columns, diagnostics = selector.select_features(training_set, reporter)
    scores = {"seconds": time.perf_counter() - start_time, "columns": len(columns)}
    scores["removed"] = 1 - len(columns) / len(dataset.features)
    if isinstance(diagnostics.snapshot, CuckooSnapshot):
        scores["iterations"] = diagnostics.snapshot.best_iteration
    fold_count = find_protocol(plan.protocol).evaluator_fold_count
    test_count = len(split.test_indices)
    if fold_count and test_count:
        row_indices, rng = split.test_indices, np.random.default_rng(plan.seed)
        predictions = _predict_out_of_fold(dataset, columns, row_indices, fold_count, rng)
    else:
        row_indices = np.concatenate([split.test_indices, masked_indices])
        labelled_indices = split.train_indices[training_set.labelled_indices]
        predictions = predict_with_subset(dataset, columns, labelled_indices, row_indices)
    tree_scores, bayes_scores = (
        _compute_metrics(dataset, row_indices, y_pred, test_count) for y_pred in predictions
    )
    metric = "test_accuracy" if test_count else "transductive_accuracy"
    return {**scores, **tree_scores, "bayes_accuracy": bayes_scores[metric]}


def _compute_metrics(
    dataset: EncodedDataset, row_indices: Ints, y_pred: Ints, test_count: int
) -> Scores:
    """The first `test_count` of `row_indices` are test rows, and the rest masked training rows."""
    scores: Scores = {}
    # The test rows are scored last, so the common metrics are theirs whenever there are any.
    subsets = {"transductive_accuracy": slice(test_count, None), "test_accuracy": slice(test_count)}
    class_count = len(dataset.classes)
    for metric, subset in subsets.items():
        if len(y_true := dataset.y[row_indices[subset]]):
            confusion = metrics.compute_confusion_matrix(y_true, y_pred[subset], class_count)
            scores[metric] = metrics.compute_accuracy(confusion)
            scores["kappa"] = metrics.compute_kappa(confusion)
            scores["macro_f1"] = metrics.compute_macro_f1(confusion)
            scores["balanced_accuracy"] = metrics.compute_balanced_accuracy(confusion)
    return scores


def _predict_out_of_fold(
    dataset: EncodedDataset,
    columns: Ints,
    test_indices: Ints,
    fold_count: int,
    rng: np.random.Generator,
) -> Ints:
    """Cross-validate each subset evaluator within the test rows; returns (evaluators, rows)."""
    if len(test_indices) < fold_count:  # A class's only row is always misclassified.
        raise UserError(
            f"{len(test_indices)} test rows are too few for {fold_count} folds.",
            "Increase the test fraction.",
        )
    fold_ids = assign_stratified_folds(dataset.y[test_indices], fold_count, rng)
    predictions = np.empty((len(SUBSET_EVALUATORS), len(test_indices)), dtype=np.intp)
    for fold in np.unique(fold_ids):
        is_validation = fold_ids == fold
        predictions[:, is_validation] = predict_with_subset(
            dataset, columns, test_indices[~is_validation], test_indices[is_validation]
        )
    return predictions
