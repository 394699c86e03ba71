"""Self-training baselines: scikit-learn's wrapper over a decision tree, naive Bayes or an SVM."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from sklearn.semi_supervised import SelfTrainingClassifier

from ssdesk.core.arrays import UNLABELLED, Floats, Ints, draw_seed
from ssdesk.core.preprocessing import FeatureEncoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.baselines.base import Baseline, Scorer
from ssdesk.methods.baselines.learners import EntropyTree, MarginSvm, MixedNaiveBayes
from ssdesk.methods.hyperparameters import NumericSpec

RoundsHyperparameter = Annotated[
    int, NumericSpec("Rounds", 1, 1000, help="How often rows are added at most.")
]


@dataclass(kw_only=True, eq=False, repr=False)
class SelfTraining(Baseline):
    citation = "Yarowsky (1995)"

    rounds: RoundsHyperparameter = 10
    threshold: Annotated[
        float,
        NumericSpec(
            "Confidence needed", 0, 0.99, decimals=2, help="Surer rows join the labelled ones."
        ),
    ] = 0.75

    def _create_learner(self, encoder: FeatureEncoder, seed: int) -> Any:
        raise NotImplementedError

    def _fit_points(
        self,
        points: Floats,
        y: Ints,
        encoder: FeatureEncoder,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> Scorer:
        learner = self._create_learner(encoder, draw_seed(rng))
        if (y == UNLABELLED).any():
            learner = SelfTrainingClassifier(learner, self.threshold, max_iter=self.rounds)
        scorer: Scorer = learner.fit(points, y).predict_proba
        return scorer


class SelfTree(SelfTraining):
    id = "self-tree"
    title = "Self-training, tree"
    summary = "A decision tree that learns from its own surest answers."

    def _create_learner(self, encoder: FeatureEncoder, seed: int) -> Any:
        return EntropyTree(seed)


class SelfBayes(SelfTraining):
    id = "self-bayes"
    title = "Self-training, naive Bayes"
    summary = "Naive Bayes that learns from its own surest answers."

    def _create_learner(self, encoder: FeatureEncoder, seed: int) -> Any:
        return MixedNaiveBayes(len(encoder.numeric_columns))


@dataclass(kw_only=True, eq=False, repr=False)
class SelfSvm(SelfTraining):
    id = "self-svm"
    title = "Self-training, SVM"
    summary = "A support vector machine that learns from its own surest answers."
    # The SVM subsamples its rows, and more pseudo-labels would displace the real labels.
    max_unlabelled_rows = 2_000

    rounds: RoundsHyperparameter = 3

    def _create_learner(self, encoder: FeatureEncoder, seed: int) -> Any:
        return MarginSvm()
