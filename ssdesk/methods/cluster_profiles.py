"""Cluster profiles: typical words, and the features whose cluster mean has the largest z-score."""

from collections.abc import Sequence

import numpy as np

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.dataset import Feature
from ssdesk.core.formatting import format_list, format_percent, quote_text
from ssdesk.core.grouping import build_membership_matrix
from ssdesk.core.preprocessing import FeatureEncoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.text.features import TextRows
from ssdesk.methods.typical_words import find_typical_words

_MAX_FEATURE_COUNT = 3
_MAX_TEXT_COUNT = 2


def describe_clusters(
    features: tuple[Feature, ...],
    encoder: FeatureEncoder,
    points: Floats,
    cluster_ids: Ints,
    cluster_count: int,
    texts: Sequence[TextRows],
    reporter: ProgressReporter,
) -> list[str]:
    """Per cluster, describe the few columns whose mean is furthest from the overall mean.

    `texts` has the rows of `points`. A text column is described by its words, not its components.
    """
    cluster_sizes = np.bincount(cluster_ids, minlength=cluster_count)
    sums = build_membership_matrix(cluster_ids, cluster_count) @ points
    means = sums / np.maximum(cluster_sizes, 1)[:, None]
    z_scores = (means - points.mean(axis=0)) / np.maximum(points.std(axis=0), 1e-300)
    effect_sizes = np.abs(z_scores) * (cluster_sizes > 0)[:, None]
    # Describe a category by a level that the cluster has, not by one that it lacks.
    one_hot = slice(len(encoder.numeric_columns), len(encoder.source_columns))
    effect_sizes[:, one_hot] *= (z_scores[:, one_hot] > 0) & (means[:, one_hot] > 0.5)
    level_counts = [len(features[column].levels) for column in encoder.level_columns]
    effect_sizes[:, one_hot] *= encoder.level_codes < level_counts
    dimension_features = [features[column] for column in encoder.source_columns]
    effect_sizes[:, np.flatnonzero([each.kind == "component" for each in dimension_features])] = 0
    typical_words = {
        rows.feature.name: find_typical_words(rows, cluster_ids, cluster_count, reporter)
        for rows in texts
    }
    # Per text column, each cluster's squared distance from the overall mean.
    text_distances = {
        name: ((means - points.mean(axis=0)) ** 2)[
            :, np.flatnonzero([each.name == name for each in dimension_features])
        ].sum(axis=1)
        for name in typical_words
    }
    default_profile = "no typical words" if texts else "near the average in every column"
    profiles = []
    for cluster, mean in enumerate(means):
        cluster_z_scores, cluster_effects = z_scores[cluster], effect_sizes[cluster]
        dimensions = np.argsort(-cluster_effects)[:_MAX_FEATURE_COUNT]
        dimensions = dimensions[cluster_effects[dimensions] >= 0.4]
        described_names = {dimension_features[dimension].name for dimension in dimensions}
        text_names = sorted(typical_words, key=lambda name: -text_distances[name][cluster])
        phrases = [
            f"{name} often has {format_list(words)}"
            for name in text_names
            if name not in described_names and (words := typical_words[name][cluster])
        ][:_MAX_TEXT_COUNT]
        phrases += [
            _describe_dimension(
                features, encoder, dimension, mean[dimension], cluster_z_scores[dimension] > 0
            )
            for dimension in dimensions
        ]
        profiles.append("; ".join(phrases) or default_profile)
    return profiles


def _describe_dimension(
    features: tuple[Feature, ...],
    encoder: FeatureEncoder,
    dimension: int,
    mean: float,
    is_high: bool,
) -> str:
    feature = features[encoder.source_columns[dimension]]
    if feature.is_category:
        code = int(encoder.level_codes[dimension - len(encoder.numeric_columns)])
        level = "empty" if code < 0 else quote_text(feature.levels[code])
        return f"{feature.name} is {level} ({format_percent(min(mean, 1))})"
    value = encoder.centre[dimension] + mean * encoder.scale[dimension]
    if feature.kind == "date":
        day = np.datetime64(round(value), "D")
        return f"{'late' if is_high else 'early'} {feature.name} (about {day})"
    # Enough significant digits to distinguish the value from the column's mean, as for years.
    relative_digits = np.log10(max(abs(value / (value - encoder.centre[dimension] or 1.0)), 1))
    rounded = float(f"{value:.{max(3, int(relative_digits) + 2)}g}")
    return f"{'high' if is_high else 'low'} {feature.name} (about {rounded:,.15g})"
