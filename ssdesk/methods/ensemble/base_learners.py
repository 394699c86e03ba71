"""The base learners of the ensemble, with their prior weights and when each applies."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ssdesk.core.arrays import Floats
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.core.tree_fitting import MAX_BEST_SPLIT_CLASSES
from ssdesk.methods.ensemble.forests import fit_extra_trees, fit_random_forest
from ssdesk.methods.ensemble.gaussian_process import fit_gaussian_process
from ssdesk.methods.ensemble.label_spreading import MAX_GRAPH_LABELS, fit_label_spreading
from ssdesk.methods.ensemble.naive_bayes import fit_naive_bayes
from ssdesk.methods.ensemble.networks import fit_additive_model, fit_neural_networks
from ssdesk.methods.ensemble.sparse_logistic import fit_sparse_logistic
from ssdesk.methods.ensemble.text_ridge import fit_text_ridge
from ssdesk.methods.ensemble.training_data import FittedLearner, RowBatch, TrainingData
from ssdesk.methods.predictor import Model

_MAX_NETWORK_CLASSES = 200  # With more, the networks take a third of the time for little weight.
# With fewer labels the elastic net selects by noise; with more, nonlinear learners outdo it.
_MIN_SPARSE_LABELS_PER_CLASS, _MAX_SPARSE_LABELS = 20, 500


@dataclass(frozen=True)
class BaseLearnerSpec:
    name: str
    prior_weight: float  # Relative to those of the other base learners.
    fit: Callable[[TrainingData, np.random.Generator, ProgressReporter], FittedLearner]
    uses_unlabelled: bool = False
    needs_folds: bool = False  # Its model is tuned on the out-of-fold predictions.
    is_applicable: Callable[[TrainingData], bool] = lambda training_data: True


@serializable("auto-method", eq=False)
class PaperMethodModel:
    """A method of the papers as a base learner, as projects of format 1 store it."""

    model: Model = stored("model")

    def predict_proba(self, batch: RowBatch) -> Floats:
        return self.model.predict_proba(batch.values)


def _is_within_class_limit(training_data: TrainingData) -> bool:
    return training_data.class_count <= MAX_BEST_SPLIT_CLASSES


def _is_within_network_limit(training_data: TrainingData) -> bool:
    return training_data.class_count <= _MAX_NETWORK_CLASSES


def _is_within_graph_limit(training_data: TrainingData) -> bool:
    return len(training_data.y) <= MAX_GRAPH_LABELS


def _is_within_sparse_limits(training_data: TrainingData) -> bool:
    min_label_count = _MIN_SPARSE_LABELS_PER_CLASS * training_data.class_count
    return min_label_count <= len(training_data.y) <= _MAX_SPARSE_LABELS


_GENERAL_LEARNERS = (
    BaseLearnerSpec("Extra trees", 20, fit_extra_trees),
    BaseLearnerSpec("Gaussian process", 15, fit_gaussian_process),
    BaseLearnerSpec("Additive model", 12, fit_additive_model),
)
_SPARSE_LEARNER = BaseLearnerSpec(
    "Sparse logistic", 40, fit_sparse_logistic, is_applicable=_is_within_sparse_limits
)
_TEXT_LEARNER = BaseLearnerSpec(
    "Text kernel ridge", 60, fit_text_ridge, uses_unlabelled=True, needs_folds=True
)
# Beside the text model, which reads every column, the other learners add time and no accuracy.
TEXT_BASE_LEARNERS = (_TEXT_LEARNER, *_GENERAL_LEARNERS, replace(_SPARSE_LEARNER, prior_weight=80))
BASE_LEARNERS = (
    BaseLearnerSpec("Random forest", 18, fit_random_forest, is_applicable=_is_within_class_limit),
    *_GENERAL_LEARNERS,
    _SPARSE_LEARNER,
    BaseLearnerSpec(
        "Neural networks", 8, fit_neural_networks, is_applicable=_is_within_network_limit
    ),
    BaseLearnerSpec("Naive Bayes with EM", 10, fit_naive_bayes, uses_unlabelled=True),
    BaseLearnerSpec(
        "Label spreading",
        16,
        fit_label_spreading,
        uses_unlabelled=True,
        is_applicable=_is_within_graph_limit,
    ),
)


def select_base_learners(training_data: TrainingData) -> list[BaseLearnerSpec]:
    text_names = {each.feature.name for each in training_data.texts}
    if text_names.issuperset(training_data.dataset.feature_names):
        return [_TEXT_LEARNER]
    specs = TEXT_BASE_LEARNERS if training_data.texts else BASE_LEARNERS
    return [spec for spec in specs if spec.is_applicable(training_data)]
