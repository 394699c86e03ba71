"""The baselines' base class: feature encoding, subsampling of unlabelled rows, class weighting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ssdesk.core.arrays import Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset, Feature
from ssdesk.core.preprocessing import FeatureEncoder, Scaling, fit_feature_encoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.base import BaseLabeller
from ssdesk.methods.predictor import Diagnostics, Model

# Maps (n, w) points to (n, classes) unnormalized probabilities.
Scorer = Callable[[Floats], Floats]


@dataclass(frozen=True)
class RangedFeature(Feature):
    """A numeric feature whose range is declared by its file, as in KEEL's partitions."""

    declared_range: float = 1.0


@dataclass(frozen=True, eq=False)
class PointModel:
    encoder: FeatureEncoder
    scorer: Scorer
    class_weights: Floats

    def predict_proba(self, values: Floats) -> Floats:
        weights = self.scorer(self.encoder.transform(values)) * self.class_weights
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))


@dataclass(kw_only=True, eq=False, repr=False)
class Baseline(BaseLabeller):
    """Subclasses implement `_fit_points`."""

    scaling: ClassVar[Scaling] = "standard"
    max_unlabelled_rows: ClassVar[int] = 20_000

    def _fit_points(
        self,
        points: Floats,
        y: Ints,
        encoder: FeatureEncoder,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> Scorer:
        """`points` holds every labelled row, then at most `max_unlabelled_rows` others."""
        raise NotImplementedError

    def _fit_model(
        self, dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
    ) -> tuple[Model, Diagnostics]:
        encoder = fit_feature_encoder(
            dataset, self.scaling, reporter=reporter.create_subrange(0, 0)
        )
        if self.scaling == "range":
            encoder = _with_declared_ranges(encoder, dataset)
        sampled_indices = sample_indices(dataset.unlabelled_indices, self.max_unlabelled_rows, rng)
        row_indices = np.concatenate([dataset.labelled_indices, sampled_indices])
        points = encoder.transform(dataset.values[row_indices])
        scorer = self._fit_points(points, dataset.y[row_indices], encoder, rng, reporter)
        class_counts = dataset.class_counts
        class_weights = 1 / class_counts if self.balance_classes else np.ones(len(class_counts))
        return PointModel(encoder, scorer, class_weights), Diagnostics()


def _with_declared_ranges(encoder: FeatureEncoder, dataset: EncodedDataset) -> FeatureEncoder:
    features = [dataset.features[column] for column in encoder.numeric_columns]
    ranges = [
        feature.declared_range if isinstance(feature, RangedFeature) else observed_range
        for feature, observed_range in zip(features, encoder.scale, strict=True)
    ]
    return replace(encoder, scale=np.array(ranges))
