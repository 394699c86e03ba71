"""The scikit-learn interface of the methods: it encodes X and y, and keeps the fitted state."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ssdesk.core.arrays import UNLABELLED, Floats
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER, ProgressCallback, ProgressReporter
from ssdesk.data.encoding import encode_frame, encode_labels, format_label, infer_features, to_frame
from ssdesk.data.text.features import unbind_features
from ssdesk.methods.method import Labeller, Method, check_dataset


@dataclass(kw_only=True, eq=False, repr=False)
class BaseMethod(Method, BaseEstimator):
    def _encode_training_data(
        self,
        X: Any,
        y: Any,
        text_model: str | None = None,
        reporter: ProgressReporter = NULL_REPORTER,
    ) -> tuple[EncodedDataset, NDArray[Any]]:
        """Call `encode_dataset`, and record the fitted features on the estimator."""
        dataset, classes = encode_dataset(X, y, text_model, reporter)
        self._features = unbind_features(dataset.features)
        self.n_features_in_ = len(dataset.features)
        self.__dict__.pop("feature_names_in_", None)
        if isinstance(X, pd.DataFrame) and tuple(X.columns) == dataset.feature_names:
            self.feature_names_in_ = np.array(dataset.feature_names, dtype=object)
        return dataset, classes

    def _to_fitted_frame(self, X: Any) -> pd.DataFrame:
        """Give `X` the fitted column names. Named columns match by name, others by position."""
        check_is_fitted(self)
        frame = to_frame(X)
        if hasattr(self, "feature_names_in_") and frame is X:
            return frame
        # scikit-learn rejects mixed string and non-string names, which `fit` treats as unnamed.
        validated_input = X if frame is X else frame.set_axis(range(frame.shape[1]), axis="columns")
        validate_data(self, validated_input, reset=False, skip_check_array=True)
        return frame.set_axis([feature.name for feature in self._features], axis="columns")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def encode_dataset(
    X: Any, y: Any, text_model: str | None = None, reporter: ProgressReporter = NULL_REPORTER
) -> tuple[EncodedDataset, NDArray[Any]]:
    """Return the encoded dataset, and the classes in the dtype of `y`.

    `text_model` is as in `infer_features`.
    """
    frame = to_frame(X)
    classes, codes = encode_labels(y)
    if len(codes) != len(frame):
        raise UserError(
            f"X has {len(frame):,} rows and y has {len(codes):,}.",
            "Give one label per row, with None where it is unknown.",
        )
    features = infer_features(frame, text_model, reporter)
    names = tuple(format_label(name) for name in classes.tolist())
    return EncodedDataset(features, encode_frame(frame, features), codes, names), classes


@dataclass(kw_only=True, eq=False, repr=False)
class BaseLabeller(Labeller, ClassifierMixin, BaseMethod):
    def fit(self, X: Any, y: Any, progress: ProgressCallback | None = None) -> Self:
        """Fit on all rows of X. In y, None, NaN and an integer -1 mean unlabelled."""
        reporter = ProgressReporter(progress)
        encoding = reporter.create_subrange(0, 0.2)
        dataset, classes = self._encode_training_data(X, y, self.text_model, encoding)
        check_dataset(dataset)
        predictor, diagnostics = self.fit_dataset(dataset, reporter.create_subrange(0.2, 0.9))
        self.findings_ = replace(diagnostics, create_fold_labeller=None)
        predictions = predictor.predict(dataset.values, reporter.create_subrange(0.9, 1))
        self.predictor_ = predictor.without_encoded_texts()
        self.classes_ = classes
        self.transduction_ = classes[np.where(dataset.y == UNLABELLED, predictions, dataset.y)]
        reporter.report_progress(1, "Done")
        return self

    def predict_proba(self, X: Any) -> Floats:
        frame = self._to_fitted_frame(X)
        predictor, values = self.predictor_.encode_rows(frame)
        return predictor.predict_proba(values)

    def predict(self, X: Any) -> NDArray[Any]:
        frame = self._to_fitted_frame(X)
        predictor, values = self.predictor_.encode_rows(frame)
        return np.asarray(self.classes_[predictor.predict(values)])
