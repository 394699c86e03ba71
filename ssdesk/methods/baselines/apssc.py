"""APSSC: classes as ant colonies that lay pheromone around their rows (Halder et al., 2010).

As KEEL runs it: the distance is not squared, and pseudo-labels are assigned in one pass.
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Floats, Ints, iter_row_blocks
from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.preprocessing import FeatureEncoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.baselines.base import Baseline, Scorer
from ssdesk.methods.hyperparameters import NumericSpec


def compute_affinities(queries: Floats, points: Floats, y: Ints, spread: float) -> Floats:
    """Return (n, classes) affinities, normalized per query. Every class needs a row in `y`.

    The affinity to a class is the mean of exp(-d / (2 spread^2)) over its rows.
    """
    order, class_counts = np.argsort(y, kind="stable"), np.bincount(y)
    points, starts = points[order], np.cumsum(class_counts) - class_counts
    affinities = np.empty((len(queries), len(class_counts)))
    for block in iter_row_blocks(len(queries), len(points)):
        squared_distances = compute_squared_distances(queries[block], points)
        pheromone = np.sqrt(squared_distances, out=squared_distances)
        # Otherwise a distant query would underflow to 0 for every class.
        pheromone -= pheromone.min(axis=1, keepdims=True)
        pheromone *= -1 / (2 * spread**2)
        np.exp(pheromone, out=pheromone)
        affinities[block] = np.add.reduceat(pheromone, starts, axis=1) / class_counts
    affinities /= affinities.sum(axis=1, keepdims=True)
    return affinities


def assign_pseudo_labels(points: Floats, y: Ints, spread: float, threshold: float) -> Ints:
    """Return `y`, with pseudo-labels where a class's normalized affinity exceeds `threshold`."""
    is_labelled = y != UNLABELLED
    affinities = compute_affinities(
        points[~is_labelled], points[is_labelled], y[is_labelled], spread
    )
    pseudo_labels = y.copy()
    is_confident = affinities.max(axis=1) > threshold
    pseudo_labels[~is_labelled] = np.where(is_confident, affinities.argmax(axis=1), UNLABELLED)
    return pseudo_labels


@dataclass(kw_only=True, eq=False, repr=False)
class Apssc(Baseline):
    id = "apssc"
    title = "APSSC"
    summary = "Each class lays pheromone around its rows; a row joins the strongest scent."
    citation = "Halder, Ghosh and Ghosh (2010)"
    scaling = "range"

    spread: Annotated[
        float,
        NumericSpec("Spread", 0.01, 10, 2, help="How far a row's pheromone reaches.", symbol="δ"),
    ] = 0.3
    threshold: Annotated[
        float,
        NumericSpec("Share needed", 0, 1, 2, help="A row joins a class with more of its affinity."),
    ] = 0.75

    def _fit_points(
        self,
        points: Floats,
        y: Ints,
        encoder: FeatureEncoder,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> Scorer:
        points = _rescale_one_hot(points, encoder)
        y = assign_pseudo_labels(points, y, self.spread, self.threshold)
        is_labelled = y != UNLABELLED
        return partial(_score_queries, encoder, points[is_labelled], y[is_labelled], self.spread)


def _rescale_one_hot(points: Floats, encoder: FeatureEncoder) -> Floats:
    """Put two levels of a category 1 apart, as the ends of a range-scaled number are."""
    is_numeric = np.arange(encoder.dimension_count) < len(encoder.numeric_columns)
    return points * np.where(is_numeric, 1, np.sqrt(0.5))


def _score_queries(
    encoder: FeatureEncoder, points: Floats, y: Ints, spread: float, queries: Floats
) -> Floats:
    return compute_affinities(_rescale_one_hot(queries, encoder), points, y, spread)
