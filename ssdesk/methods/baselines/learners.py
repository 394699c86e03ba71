"""Base learners of the baselines: decision tree, k-NN, naive Bayes and SVM."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.grouping import build_membership_matrix
from ssdesk.core.svm import fit_svm
from ssdesk.methods.baselines.base import Scorer


def duplicate_singletons(points: Floats, y: Ints) -> tuple[Floats, Ints, int]:
    """Return the rows, each once or twice, and that repeat count, by which to scale row counts.

    If most classes have a single row, scikit-learn would warn that `y` is a regression target.
    """
    if len(y) <= 20 or 2 * len(np.unique(y)) <= len(y):
        return points, y, 1
    return np.repeat(points, 2, axis=0), np.repeat(y, 2), 2


class _Learner(ClassifierMixin, BaseEstimator):
    def predict(self, points: Floats) -> Ints:
        return np.asarray(self.classes_[self.predict_proba(points).argmax(axis=1)])


@dataclass(eq=False, repr=False)
class EntropyTree(_Learner):
    """C4.5's criterion and minimum leaf size. Single-row leaves would be overconfident."""

    seed: int

    def fit(self, points: Floats, y: Ints) -> Self:
        points, y, repeat_count = duplicate_singletons(points, y)
        self.tree_ = DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=2 * repeat_count, random_state=self.seed
        ).fit(points, y)
        self.classes_ = self.tree_.classes_
        return self

    def predict_proba(self, points: Floats) -> Floats:
        return np.asarray(self.tree_.predict_proba(points))


def fit_knn(points: Floats, y: Ints, neighbour_count: int) -> Scorer:
    """Return a scorer of the class proportions among a query's nearest `points`."""
    points, y, repeat_count = duplicate_singletons(points, y)
    knn = KNeighborsClassifier(min(repeat_count * neighbour_count, len(y)), algorithm="brute")
    scorer: Scorer = knn.fit(points, y).predict_proba
    return scorer


@dataclass(eq=False, repr=False)
class MixedNaiveBayes(_Learner):
    """Gaussian on the first `numeric_count` dimensions, multinomial on the one-hot remainder.

    scikit-learn's GaussianNB and MultinomialNB give the same values but loop over the classes, and
    feature selection fits hundreds of these.
    """

    numeric_count: int

    def fit(self, points: Floats, y: Ints) -> Self:
        self.classes_, class_indices, class_counts = np.unique(
            y, return_inverse=True, return_counts=True
        )
        # Centring prevents catastrophic cancellation.
        self.centre_ = points[:, : self.numeric_count].mean(axis=0)
        membership = build_membership_matrix(class_indices, len(class_counts))
        numeric, one_hot = self._split_dimensions(points)
        means = membership @ numeric / class_counts[:, None]
        level_counts = membership @ one_hot + 1
        variances = membership @ np.square(numeric - means[class_indices]) / class_counts[:, None]
        # Variance smoothing: few rows or few distinct values often give a class zero variance.
        variances += 0.1 * numeric.var(axis=0).max() if np.ptp(numeric, axis=0).any() else 1
        # Each class's log density, as a polynomial in the point.
        log_normalizers = (means**2 / variances + np.log(variances)).sum(axis=1) / 2
        self.constant_ = np.log(class_counts) - log_normalizers
        self.linear_, self.quadratic_ = (means / variances).T, -0.5 / variances.T
        self.log_level_probabilities_ = np.log(
            level_counts / level_counts.sum(axis=1, keepdims=True)
        ).T
        return self

    def _split_dimensions(self, points: Floats) -> tuple[Floats, Floats]:
        return points[:, : self.numeric_count] - self.centre_, points[:, self.numeric_count :]

    def predict_proba(self, points: Floats) -> Floats:
        numeric, one_hot = self._split_dimensions(points)
        log_joint = self.constant_ + numeric @ self.linear_ + np.square(numeric) @ self.quadratic_
        return np.asarray(softmax(log_joint + one_hot @ self.log_level_probabilities_, axis=1))


class MarginSvm(_Learner):
    """The SVM of cluster-and-label. Its probabilities are a softmax of its decision values."""

    def fit(self, points: Floats, y: Ints) -> Self:
        self.classes_ = np.unique(y)
        self.svm_ = fit_svm(points, y, len(self.classes_), np.random.default_rng(0))
        return self

    def predict_proba(self, points: Floats) -> Floats:
        return self.svm_.predict_proba(points)
