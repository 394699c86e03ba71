"""The label spreading baseline: scikit-learn's, on a k-nearest-neighbour graph."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
from sklearn.semi_supervised import LabelSpreading

from ssdesk.core.arrays import UNLABELLED, Floats, Ints
from ssdesk.core.preprocessing import FeatureEncoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.baselines.base import Baseline, Scorer
from ssdesk.methods.baselines.learners import duplicate_singletons
from ssdesk.methods.hyperparameters import NumericSpec


@dataclass(kw_only=True, eq=False, repr=False)
class Spreading(Baseline):
    id = "spreading"
    title = "Label spreading"
    summary = "Labels flow along a graph that links each row to its nearest rows."
    citation = "Zhou et al. (2004)"

    neighbours: Annotated[int, NumericSpec("Neighbours", 1, 1000, help="Links per row.")] = 7

    def _fit_points(
        self,
        points: Floats,
        y: Ints,
        encoder: FeatureEncoder,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> Scorer:
        points, y, repeat_count = duplicate_singletons(points, y)
        model = LabelSpreading(
            kernel="knn", n_neighbors=min(repeat_count * self.neighbours, len(y))
        )
        return partial(_score_queries, model.fit(points, y), np.bincount(y[y != UNLABELLED]))


def _score_queries(model: Any, class_counts: Ints, queries: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        probabilities = model.predict_proba(queries)
    # A query that is disconnected from every labelled row gets the class priors.
    return np.where(np.isnan(probabilities), class_counts, probabilities)
