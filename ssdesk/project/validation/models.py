"""Validation of stored predictors, by their index arrays and by a trial prediction."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ssdesk.core.dataset import Feature
from ssdesk.core.serialization import FormatError
from ssdesk.core.trees import PackedForest
from ssdesk.data.text.features import TextFeature
from ssdesk.methods.ant_rules.bitsets import NO_TERM
from ssdesk.methods.ant_rules.conditions import Condition, ContainsCondition
from ssdesk.methods.ant_rules.models import RuleList, RuleVoteModel
from ssdesk.methods.cluster_label.model import ClusterModel
from ssdesk.methods.ensemble.auto import AutoModel
from ssdesk.methods.ensemble.base_learners import PaperMethodModel
from ssdesk.methods.ensemble.forests import ForestModel
from ssdesk.methods.ensemble.text_ridge import LinearTextModel, TextRidgeModel
from ssdesk.methods.expansion import FlagFeature
from ssdesk.methods.predictor import Predictor
from ssdesk.project.validation.constraints import (
    require_condition,
    require_finite,
    require_indices,
    require_range,
    require_shape,
    require_unique,
)
from ssdesk.project.validation.features import (
    create_probe,
    require_weights,
    validate_expansion,
    validate_features,
)


def validate_predictor(predictor: Predictor) -> None:
    features, class_count = predictor.features, len(predictor.classes)
    require_condition(features and class_count, "A predictor has no features or no classes.")
    require_unique("the predictor's classes", predictor.classes)
    validate_features(features)
    validate_expansion(predictor.expansion, features)
    text_features = [feature for feature in features if isinstance(feature, TextFeature)]
    require_condition(
        predictor.expansion is not None or not text_features,
        "A predictor has text features, but no expansion.",
    )
    probe_features, probe_rows = create_probe(features)
    probe_predictor = replace(predictor, features=probe_features)
    try:
        _validate_model(predictor.model, predictor.model_features, class_count, text_features)
        probabilities = probe_predictor.predict_proba(probe_rows)
        probe_predictor.assign_groups(probe_rows)
    except FormatError, MemoryError:
        raise
    except Exception as error:  # Inconsistent arrays fail in numpy and scipy in many ways.
        raise FormatError(f"The model cannot predict: {error}") from error
    require_range("the model's probabilities", probabilities, 0, 1.001)
    # A single column of probabilities is broadcast, which would hide a wrong class count.
    require_range("the sums of the model's probabilities", probabilities.sum(axis=1), 0, 1.01)


def _validate_model(
    model: object,
    features: Sequence[Feature],
    class_count: int,
    text_features: Sequence[TextFeature],
) -> None:
    """Check the parts of `model` that only some rows reach, which a trial prediction may miss."""
    match model:
        case AutoModel():
            require_indices("the ensemble's columns", model.columns, len(features), None)
            used_features = [features[column] for column in model.columns]
            for base_model in model.base_models:
                _validate_model(base_model, used_features, class_count, text_features)
        case PaperMethodModel():
            _validate_model(model.model, features, class_count, text_features)
        case TextRidgeModel():
            _validate_text_ridge(model, class_count, text_features)
        case ForestModel():
            _validate_trees(model.trees, class_count)
        case ClusterModel():
            require_shape("the medoids' group indices", model.group_indices, len(model.medoids))
        case RuleList():
            require_condition(model.premises[-1:] == ((),), "A rule list has no default rule.")
            name, probabilities = "the rules' probabilities", model.class_probabilities
            require_shape(name, probabilities, len(model.premises), class_count)
            require_range(name, probabilities, 0, 1.001)
            _validate_conditions([*chain.from_iterable(model.premises)], features)
        case RuleVoteModel():
            _validate_conditions(model.conditions, features)
            max_term = len(model.conditions) - 1
            require_range("the rules' terms", model.ensemble.paths, NO_TERM, max_term)


def _validate_text_ridge(
    model: TextRidgeModel, class_count: int, text_features: Sequence[TextFeature]
) -> None:
    for linear_model in filter(None, (model.ridge, model.names, model.centroids)):
        _validate_linear_text_model(linear_model, class_count, text_features)
    require_weights("the text ridge's log priors", model.log_priors, class_count)
    require_weights("the text ridge's coefficients", model.coefficients, 3)
    require_weights("the weight of the class names", model.name_weight)


def _validate_linear_text_model(
    model: LinearTextModel, class_count: int, text_features: Sequence[TextFeature]
) -> None:
    """Too few anchor scores would make scipy read outside the array."""
    require_range(
        "the text scorer count", len(model.scorers), len(text_features), len(text_features)
    )
    require_weights("the weights of the other columns", model.point_weights, None, class_count)
    require_weights("the text ridge's intercept", model.intercept, class_count)
    for scorer, feature in zip(model.scorers, text_features, strict=True):
        vocabulary = feature.encoder.vocabulary
        for name, weights, row_count in (
            ("dense weights", scorer.dense_weights, None),
            ("anchor scores", scorer.anchor_scores, len(feature.encoder.anchors)),
            ("word weights", scorer.word_weights, len(vocabulary.word_idf)),
            ("character weights", scorer.character_weights, len(vocabulary.character_idf)),
        ):
            if weights is not None:
                require_weights(f"the {name} of {feature.name!r}", weights, row_count, class_count)


def _validate_conditions(conditions: Sequence[Condition], features: Sequence[Feature]) -> None:
    columns = [condition.column for condition in conditions]
    require_indices("the conditions' columns", columns, len(features), None)
    for condition in conditions:
        feature = features[condition.column]
        if isinstance(condition, ContainsCondition) and not isinstance(feature, FlagFeature):
            raise FormatError(f"A text condition reads {feature.name!r}, which has no substrings.")


def _validate_trees(trees: PackedForest, class_count: int) -> None:
    """A leaf assigned to the wrong tree would make scipy read outside a sparse matrix."""
    require_range("the trees' class count", trees.class_count, class_count, class_count)
    require_finite("the leaves' probabilities", trees.distribution_probabilities, None)
    require_shape("the nodes' tests", trees.node_tests, None)
    require_range("the nodes' tests", trees.node_tests, -1, len(trees.test_features) - 1)
    is_leaf = trees.node_tests < 0
    require_indices("the leaves' tree indices", trees.leaf_trees, len(is_leaf), int(is_leaf.sum()))
    levels, node_count = [np.arange(trees.tree_count)], 0
    while len(level := levels[-1]):
        split_trees = level[~is_leaf[node_count : node_count + len(level)]]
        levels.append(np.tile(split_trees, 2))
        node_count += len(level)
    require_condition(
        np.array_equal(np.concatenate(levels)[is_leaf], trees.leaf_trees),
        "The leaves' tree indices do not match the trees' nodes.",
    )
