"""The fitted-model protocols, blockwise inference, and the diagnostics of a fit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.dataset import Feature
from ssdesk.core.parallel import fill_rows
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter, Snapshot
from ssdesk.core.result_table import ResultTable
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.encoding import bind_features, encode_frame
from ssdesk.data.text.features import TextRows, get_text_rows, unbind_features
from ssdesk.methods.expansion import FeatureExpansion, expand_values

_BLOCK_ROWS = 16_384  # Bounds the cancellation latency of the slowest model.
_BLOCK_CELLS = 2_000_000
_TEXT_CELLS = 200  # About the size of a text's dense vectors.


class Model(Protocol):
    """A serializable dataclass. A row's prediction is independent of the rest of its batch."""

    def predict_proba(self, values: Floats) -> Floats:
        """(n, d) encoded rows give (n, classes), each row summing to 1."""


@runtime_checkable
class GroupingModel(Model, Protocol):
    """A model of rules or clusters, each of which is a row of `Diagnostics.groups`."""

    def assign_groups(self, values: Floats) -> Ints:
        """Return each row's index in that table."""


@runtime_checkable
class TextModel(Model, Protocol):
    """A model that reads the n-grams of the texts, and not only their derived features."""

    def predict_from_texts(self, values: Floats, texts: tuple[TextRows, ...]) -> Floats:
        """As `predict_proba`, with the same rows of each text column."""


@serializable("constant-model", eq=False)
class ConstantModel:
    class_probabilities: Floats = stored("class_probabilities")

    def predict_proba(self, values: Floats) -> Floats:
        return np.tile(self.class_probabilities, (len(values), 1))


@serializable("diagnostics", eq=False)
class Diagnostics:
    """What a fit reports beside its model."""

    # The final snapshot, from which the finished plots are drawn.
    snapshot: Snapshot | None = stored("snapshot", default=None)
    notes: tuple[str, ...] = stored("notes", default=())  # User-facing sentences.
    warnings: tuple[str, ...] = stored("warnings", default=())
    # One row per rule or cluster of a GroupingModel.
    groups: ResultTable | None = stored("groups", default=None)
    result_tables: tuple[ResultTable, ...] = stored("result_tables", default=())
    # A decision list as text, with the default rule last.
    rules: tuple[str, ...] = stored("rules", default=())
    # Takes the labeller and a fold's indices in `labelled_indices`. Returns a labeller that fits
    # that fold faster, by reusing work of this fit. It holds large arrays, so an estimator or a run
    # drops it.
    create_fold_labeller: Callable[[Any, Ints], Any] | None = stored(None, default=None)


@serializable("predictor", eq=False)
class Predictor:
    """`values` must be encoded by `features`, whose texts are bound to one table at a time."""

    features: tuple[Feature, ...] = stored("features")
    classes: tuple[str, ...] = stored("classes")
    model: Model = stored("model")
    expansion: FeatureExpansion | None = stored("expansion", default=None)

    @property
    def model_features(self) -> tuple[Feature, ...]:
        """The columns that `model` reads."""
        return self.features if self.expansion is None else self.expansion.features

    def encode_rows(
        self, frame: pd.DataFrame, reporter: ProgressReporter = NULL_REPORTER
    ) -> tuple[Predictor, Floats]:
        """Return the predictor bound to the texts of `frame`, and the values for it to read."""
        features = bind_features(frame, self.features, reporter)
        return replace(self, features=features), encode_frame(frame, features)

    def without_encoded_texts(self) -> Predictor:
        return replace(self, features=unbind_features(self.features))

    def split_into_blocks(self, row_count: int) -> list[slice]:
        text_count = sum(feature.kind == "text" for feature in self.features)
        column_count = len(self.model_features) + len(self.classes) + _TEXT_CELLS * text_count
        block_size = max(64, min(_BLOCK_ROWS, _BLOCK_CELLS // column_count))
        return [slice(start, start + block_size) for start in range(0, row_count, block_size)]

    def predict_proba(self, values: Floats, reporter: ProgressReporter = NULL_REPORTER) -> Floats:
        """(n, d) rows, encoded by `features`, give (n, classes)."""
        result = np.empty((len(values), len(self.classes)))
        return self._predict_blocks(result, self._predict_block, values, reporter)

    def predict_with_probability(
        self, values: Floats, reporter: ProgressReporter = NULL_REPORTER
    ) -> tuple[Ints, Floats]:
        """Return each row's argmax class and its probability, without the (n, classes) matrix."""

        def predict_top_class(block_values: Floats) -> Floats:
            probabilities = self._predict_block(block_values)
            return np.column_stack([probabilities.argmax(axis=1), probabilities.max(axis=1)])

        result = np.empty((len(values), 2))
        self._predict_blocks(result, predict_top_class, values, reporter)
        return result[:, 0].astype(np.intp), result[:, 1]

    def predict(self, values: Floats, reporter: ProgressReporter = NULL_REPORTER) -> Ints:
        """Return each row's index in `classes`."""
        return self.predict_with_probability(values, reporter)[0]

    def assign_groups(
        self, values: Floats, reporter: ProgressReporter = NULL_REPORTER
    ) -> NDArray[np.int32] | None:
        """Return each row's rule or cluster index; None unless the model is a GroupingModel."""
        model = self.model
        if not isinstance(model, GroupingModel):
            return None

        def assign_block(block_values: Floats) -> Ints:
            return model.assign_groups(expand_values(self.expansion, self.features, block_values))

        return self._predict_blocks(np.empty(len(values), np.int32), assign_block, values, reporter)

    def _predict_block(self, values: Floats) -> Floats:
        expanded = expand_values(self.expansion, self.features, values)
        if not isinstance(self.model, TextModel):
            return self.model.predict_proba(expanded)
        texts = tuple(get_text_rows(self.features, values).values())
        return self.model.predict_from_texts(expanded, texts)

    def _predict_blocks[A: NDArray[Any]](
        self,
        result: A,
        predict_block: Callable[[Floats], Any],
        values: Floats,
        reporter: ProgressReporter,
    ) -> A:
        blocks, stage = self.split_into_blocks(len(values)), "Labelling the rows"
        return fill_rows(
            result, lambda block, _: predict_block(values[block]), blocks, reporter, stage
        )
