"""Supervised baselines, fitted on the labelled rows only: random forest, tree, SVM and 1-NN."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from ssdesk.core.arrays import Floats, Ints, draw_seed
from ssdesk.core.dataset import sample_by_class
from ssdesk.core.preprocessing import FeatureEncoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.baselines.base import Baseline, Scorer
from ssdesk.methods.baselines.learners import duplicate_singletons, fit_knn
from ssdesk.methods.hyperparameters import NumericSpec

_MAX_SVM_ROWS = 10_000  # Fit time is quadratic in the row count.


class Supervised(Baseline):
    max_unlabelled_rows = 0


class Forest(Supervised):
    id = "forest"
    title = "Forest"
    summary = "A random forest of 100 trees, on the labelled rows alone."

    def _fit_points(
        self,
        points: Floats,
        y: Ints,
        encoder: FeatureEncoder,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> Scorer:
        points, y, repeat_count = duplicate_singletons(points, y)
        forest = RandomForestClassifier(
            max_samples=len(y) // repeat_count, random_state=draw_seed(rng)
        )
        scorer: Scorer = forest.fit(points, y).predict_proba
        return scorer


@dataclass(kw_only=True, eq=False, repr=False)
class Tree(Supervised):
    id = "tree"
    title = "Tree"
    summary = "A decision tree, on the labelled rows alone."

    max_leaves: Annotated[
        int | None,
        NumericSpec(
            "Most leaves", 2, 100_000, allows_auto=True, help="Automatic grows the whole tree."
        ),
    ] = None

    def _fit_points(
        self,
        points: Floats,
        y: Ints,
        encoder: FeatureEncoder,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> Scorer:
        tree = DecisionTreeClassifier(max_leaf_nodes=self.max_leaves, random_state=draw_seed(rng))
        scorer: Scorer = tree.fit(*duplicate_singletons(points, y)[:2]).predict_proba
        return scorer


class Svm(Supervised):
    id = "svm"
    title = "SVM"
    summary = "A support vector machine (RBF, C = 1), on the labelled rows alone."

    def _fit_points(
        self,
        points: Floats,
        y: Ints,
        encoder: FeatureEncoder,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> Scorer:
        row_indices = sample_by_class(y, _MAX_SVM_ROWS, rng)
        points, y, repeat_count = duplicate_singletons(points[row_indices], y[row_indices])
        svm = SVC(C=1 / repeat_count).fit(points, y)
        return lambda queries: np.asarray(svm.predict(queries)[:, None] == svm.classes_, float)


class NearestNeighbour(Supervised):
    id = "1nn"
    title = "1-NN"
    summary = "Each row takes the class of the nearest labelled row."

    def _fit_points(
        self,
        points: Floats,
        y: Ints,
        encoder: FeatureEncoder,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> Scorer:
        return fit_knn(points, y, 1)
