"""The fitted cluster-and-label model: a weighted feature encoder, the medoids and an SVM."""

from collections.abc import Iterator

import numpy as np

from ssdesk.core.arrays import Floats, Ints, iter_row_blocks
from ssdesk.core.preprocessing import FeatureEncoder
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.core.svm import RbfSvm
from ssdesk.methods.cluster_label.pam import find_nearest_medoid


@serializable("weighted-encoder", eq=False)
class WeightedEncoder:
    encoder: FeatureEncoder = stored("encoder")
    weights: Floats = stored("weights")  # (w,)

    def transform(self, values: Floats) -> Floats:
        points = self.encoder.transform(values)
        points *= self.weights
        return points

    def transform_rows(
        self, values: Floats, row_indices: Ints, reporter: ProgressReporter
    ) -> Floats:
        points = np.empty((len(row_indices), self.encoder.dimension_count))
        for block in iter_row_blocks(
            len(row_indices), max(self.encoder.dimension_count, values.shape[1])
        ):
            reporter.report_progress(block.start / len(row_indices), "Measuring distances")
            points[block] = self.transform(values[row_indices[block]])
        return points

    def iter_transformed_blocks(
        self, values: Floats, reporter: ProgressReporter = NULL_REPORTER
    ) -> Iterator[Floats]:
        """Yield at least one block. One-hot encoding can make points far wider than `values`."""
        block_size = max(64, min(32_768, 2_000_000 // self.encoder.dimension_count))
        for start in range(0, max(1, len(values)), block_size):
            reporter.report_progress(start / max(1, len(values)), "Sorting the rows into clusters")
            yield self.transform(values[start : start + block_size])

    def find_nearest_medoids(
        self, values: Floats, medoids: Floats, reporter: ProgressReporter = NULL_REPORTER
    ) -> Ints:
        blocks = self.iter_transformed_blocks(values, reporter)
        return np.concatenate([find_nearest_medoid(points, medoids) for points in blocks])


@serializable("cluster-model", eq=False)
class ClusterModel:
    encoder: WeightedEncoder = stored("encoder")
    medoids: Floats = stored("medoids")  # (k, w)
    group_indices: Ints = stored("group_indices")  # (k,) each medoid's row in the cluster table
    svm: RbfSvm = stored("svm")

    def predict_proba(self, values: Floats) -> Floats:
        blocks = self.encoder.iter_transformed_blocks(values)
        return np.concatenate([self.svm.predict_proba(points) for points in blocks])

    def assign_groups(self, values: Floats) -> Ints:
        return self.group_indices[self.encoder.find_nearest_medoids(values, self.medoids)]
