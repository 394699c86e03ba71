"""Validation of diagnostics: result tables and the data of its plots."""

import numpy as np

from ssdesk.core.result_table import ResultTable
from ssdesk.core.serialization import FormatError
from ssdesk.evaluation.study.result import StudyResult
from ssdesk.methods.ant_rules.diagnostics import ColonySnapshot
from ssdesk.methods.cluster_label.diagnostics import ClusterSnapshot
from ssdesk.methods.ensemble.diagnostics import AutoSnapshot
from ssdesk.methods.feature_selection.mrmr_ranking import MrmrSnapshot
from ssdesk.methods.feature_selection.search_diagnostics import CuckooSnapshot
from ssdesk.methods.predictor import Diagnostics
from ssdesk.methods.two_phase.diagnostics import TwoPhaseSnapshot
from ssdesk.project.validation.constraints import (
    require_condition,
    require_indices,
    require_plottable,
    require_range,
    require_shape,
)

MAX_COUNT = 2**31


def validate_diagnostics(diagnostics: Diagnostics) -> None:
    for table in filter(None, (diagnostics.groups, *diagnostics.result_tables)):
        _validate_result_table(table)
    match snapshot := diagnostics.snapshot:
        case AutoSnapshot():
            _validate_auto_snapshot(snapshot)
        case ColonySnapshot():
            _validate_colony_snapshot(snapshot)
        case ClusterSnapshot():
            _validate_cluster_snapshot(snapshot)
        case CuckooSnapshot():
            _validate_cuckoo_snapshot(snapshot)
        case MrmrSnapshot():
            _validate_mrmr_snapshot(snapshot)
        case TwoPhaseSnapshot():
            _validate_two_phase_snapshot(snapshot)
        case StudyResult():
            raise FormatError("A study is stored as a method's snapshot.")


def _validate_result_table(table: ResultTable) -> None:
    name, column_count = f"the table {table.title!r}", len(table.header)
    require_condition(column_count, f"There is no column in {name}.")
    require_range(f"the row lengths of {name}", [*map(len, table.rows)], column_count, column_count)
    require_indices(f"the percentage columns of {name}", table.percent_columns, column_count, None)
    for index in table.percent_columns:
        cells = [row[index] for row in table.rows]
        fractions = [cell for cell in cells if isinstance(cell, int | float)]
        require_range(f"a percentage column of {name}", np.nan_to_num(fractions), -10, 10)


def _validate_auto_snapshot(snapshot: AutoSnapshot) -> None:
    learner_count = len(snapshot.learner_names)
    require_condition(learner_count, "An ensemble has no base learners.")
    require_shape("the base learners' flags", snapshot.uses_unlabelled, learner_count)
    for weights in (snapshot.prior_weights, snapshot.weights):
        require_shape("the base learners' weights", weights, learner_count)
        require_range("the base learners' weights", weights, 0, 1.001)
    for counts in (snapshot.scored_counts, snapshot.correct_counts):
        require_indices("the base learners' row counts", counts, MAX_COUNT, learner_count)


def _validate_colony_snapshot(snapshot: ColonySnapshot) -> None:
    class_count, generation_count = len(snapshot.classes), len(snapshot.generations)
    require_plottable("the pheromone", snapshot.pheromone, class_count, None, generation_count)
    require_condition(snapshot.pheromone.size, "The pheromone history is empty.")
    term_counts, term_count = [*map(len, snapshot.terms)], snapshot.pheromone.shape[1]
    require_indices("the classes' term counts", term_counts, term_count + 1, class_count)
    for indices in (snapshot.generations, snapshot.rounds):
        require_indices("the colony's history", indices, MAX_COUNT, generation_count)
    for values in (snapshot.entropy, snapshot.best_quality, snapshot.mean_quality):
        require_plottable("the colony's history", values, generation_count)
    require_indices(
        "the labelled row counts", snapshot.labelled_counts, MAX_COUNT, None, class_count + 1
    )
    require_range("the colony's row count", snapshot.row_count, 0, MAX_COUNT)
    for path in snapshot.paths:
        require_range("a path's class", path.class_index, 0, class_count - 1)
        require_condition(path.terms, "A path of the colony is empty.")
        require_indices("a path's terms", path.terms, term_counts[path.class_index], None)
        require_shape("a path's pheromone", path.pheromone, len(path.terms))
        require_range("a path's pheromone", path.pheromone, 0, 1)


def _validate_cluster_snapshot(snapshot: ClusterSnapshot) -> None:
    class_count, cluster_count = len(snapshot.classes), len(snapshot.medoids)
    row_count = len(snapshot.points)
    for points in (snapshot.points, snapshot.labelled_points, snapshot.medoids):
        require_plottable("the cluster map", points, None, 2)
    require_plottable("the medoid swaps", snapshot.swaps, None, 2, 2)
    for costs in (snapshot.costs, snapshot.refined_costs):
        require_plottable("the clustering costs", costs, None)
    require_indices("the rows' clusters", snapshot.cluster_indices, cluster_count, row_count)
    require_indices("the map's labels", snapshot.labels, class_count, len(snapshot.labelled_points))
    require_indices("the clusters' classes", snapshot.cluster_classes, class_count, cluster_count)
    require_indices(
        "the clusters' label counts", snapshot.label_counts, MAX_COUNT, cluster_count, class_count
    )
    require_shape("the pruning thresholds", snapshot.pruning_thresholds, None)
    if len(snapshot.pruning_thresholds):
        require_shape("the pruning thresholds", snapshot.pruning_thresholds, cluster_count)
        require_plottable("the silhouettes", snapshot.silhouettes, row_count)


def _validate_cuckoo_snapshot(snapshot: CuckooSnapshot) -> None:
    require_shape("the nests", snapshot.nests, None, len(snapshot.feature_names))
    require_condition(snapshot.best_fitness and snapshot.nests.size, "The search history is empty.")
    for fitness in (snapshot.best_fitness, snapshot.mean_fitness):
        require_plottable("the fitness history", fitness, len(snapshot.best_fitness))
    if snapshot.nest_fitness is not None:
        require_plottable("the nests' fitness", snapshot.nest_fitness, None, None)
        step_count = len(snapshot.best_fitness)
        require_range("the nests' step count", len(snapshot.nest_fitness), 1, step_count)
        require_condition(snapshot.nest_fitness.size, "The nests' fitness is empty.")
    require_range("the iteration count", snapshot.iteration_count, 0, MAX_COUNT)
    for subset in filter(None, (*snapshot.best_subsets, snapshot.all_columns)):
        require_plottable("a subset's fitness", subset.fitness)
        require_range(
            "a subset's accuracy", [subset.tree_accuracy or 0, subset.bayes_accuracy or 0], 0, 1
        )
        require_condition(
            subset.tree_accuracy is None or subset.bayes_accuracy is not None,
            "A subset lacks an accuracy.",
        )


def _validate_mrmr_snapshot(snapshot: MrmrSnapshot) -> None:
    column_count = len(snapshot.feature_names)
    require_condition(column_count, "A feature ranking has no columns.")
    require_plottable("the relevance", snapshot.relevance, column_count)
    require_plottable("the redundancy", snapshot.redundancy, column_count, column_count)
    require_plottable("the subsets' scores", snapshot.scores, len(snapshot.subsets))
    indices = [index for subset in (snapshot.shortlist, *snapshot.subsets) for index in subset]
    require_indices("the subsets' columns", indices, column_count, None)
    require_condition(
        snapshot.selected_subset in ((), *snapshot.subsets), "The chosen subset was never scored."
    )


def _validate_two_phase_snapshot(snapshot: TwoPhaseSnapshot) -> None:
    _validate_mrmr_snapshot(snapshot.selection)
    labelled, unlabelled = snapshot.labelled, snapshot.unlabelled
    class_count = len(snapshot.classes)
    if labelled is None or unlabelled is None:
        return
    for history in (labelled, unlabelled):
        require_plottable("the centroid map", history.points, None, 2)
        require_plottable("the centroids' paths", history.trajectories, None, None, 2)
        require_plottable("the clustering objective", history.objective, None)
    require_condition(
        len(labelled.trajectories) and (len(unlabelled.trajectories) or snapshot.partners is None),
        "The centroids' paths are empty.",
    )
    centroid_count = labelled.trajectories.shape[1]
    if snapshot.labels is not None:
        require_indices("the map's labels", snapshot.labels, class_count, len(labelled.points))
    if snapshot.cluster_classes is not None:
        require_indices(
            "the centroids' classes", snapshot.cluster_classes, class_count, centroid_count
        )
    if snapshot.partners is not None:
        require_indices(
            "the centroid pairs",
            snapshot.partners,
            centroid_count,
            unlabelled.trajectories.shape[1],
        )
    if snapshot.distances is not None:
        require_plottable("the centroid distances", snapshot.distances, None, None)
