"""Local attributions by occlusion: how far a prediction falls without a word or a column.

Only `predict_proba` is called, so they hold for any method.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from ssdesk.core.arrays import Floats, Ints, sample_indices
from ssdesk.core.dataset import Feature
from ssdesk.core.parallel import limit_native_threads
from ssdesk.data.encoding import encode_frame
from ssdesk.data.table import Table
from ssdesk.data.text.encoder import MAX_TEXT_LENGTH
from ssdesk.data.text.features import TextFeature
from ssdesk.methods.predictor import Predictor

_BACKGROUND_SIZE = 16
_MAX_PART_COUNT = 100  # Words and columns that are occluded one at a time.
_GROUP_COUNT, _KEPT_GROUP_COUNT = 48, 10
_MIN_PROBABILITY = 1e-6
_MIN_WEIGHT = 0.05
_MIN_RELATIVE_WEIGHT = 1 / 3  # Of the strongest part. In a short text, every word has some weight.


class Attribution(NamedTuple):
    column_name: str
    word: str | None  # None for the whole cell.
    weight: float = 0.0  # The fall in the log-odds of the explained class.


@dataclass(frozen=True, eq=False)
class RowOccluder:
    """One row, for prediction without some of its parts.

    A word is deleted from its text. Any other cell is marginalized over `background`.
    """

    predictor: Predictor
    texts: dict[int, str]  # By feature index.
    values: Floats  # (features,), arbitrary for the texts.
    background: Floats  # (rows, features)

    @classmethod
    def from_table(cls, predictor: Predictor, table: Table, row_index: int) -> RowOccluder:
        sampled = sample_indices(table.row_count, _BACKGROUND_SIZE, np.random.default_rng(0))
        values = encode_without_texts(table, predictor.features, np.append(row_index, sampled))
        texts = {
            index: table.get_column(feature.name).format_cell(row_index)
            for index, feature in enumerate(predictor.features)
            if isinstance(feature, TextFeature)
        }
        return cls(predictor, texts, values[0], values[1:])

    def list_words(self) -> list[Attribution]:
        """The distinct words of each text, as far as the model reads it."""
        return [
            Attribution(self.predictor.features[index].name, word)
            for index, text in self.texts.items()
            for word in dict.fromkeys(text[:MAX_TEXT_LENGTH].split())
        ]

    def list_columns(self) -> list[Attribution]:
        """The columns that are not text."""
        features = enumerate(self.predictor.features)
        return [Attribution(each.name, None) for index, each in features if index not in self.texts]

    @limit_native_threads()
    def predict_without(self, occlusions: Sequence[Iterable[Attribution]]) -> Floats:
        """(occlusions, classes) probabilities, each without all parts of one occlusion."""
        indices = {feature.name: index for index, feature in enumerate(self.predictor.features)}
        blocks, variants = [], {index: list[str]() for index in self.texts}
        for parts in map(list, occlusions):
            columns = [indices[part.column_name] for part in parts if part.word is None]
            block = np.tile(self.values, (len(self.background) if columns else 1, 1))
            block[:, columns] = self.background[: len(block), columns]
            blocks.append(block)
            for index, text in self.texts.items():
                words = {part.word for part in parts if indices[part.column_name] == index}
                kept_words = (word for word in text.split() if word not in words)
                variants[index].append(" ".join(kept_words) if words else text)
        values, sizes = np.concatenate(blocks), np.array([len(block) for block in blocks])
        features = list(self.predictor.features)
        for index, feature in enumerate(self.predictor.features):
            if isinstance(feature, TextFeature):
                features[index], codes = _bind_texts(feature, variants[index])
                values[:, index] = np.repeat(codes, sizes)
        probabilities = replace(self.predictor, features=tuple(features)).predict_proba(values)
        return np.asarray(np.add.reduceat(probabilities, np.cumsum(sizes) - sizes) / sizes[:, None])

    def compute_attributions(self, class_index: int) -> tuple[Floats, list[Attribution]]:
        """The row's class probabilities, and the parts that favour a class, strongest first.

        Among many parts, groups are occluded first, and only the strongest groups are divided.
        """
        parts = [*self.list_words(), *self.list_columns()]
        while len(parts) > _MAX_PART_COUNT:
            size = -(-len(parts) // _GROUP_COUNT)
            groups = [parts[start : start + size] for start in range(0, len(parts), size)]
            _, weights = self._weigh_groups(groups, class_index)
            strongest = np.argsort(-weights, kind="stable")[:_KEPT_GROUP_COUNT]
            parts = [part for index in np.sort(strongest) for part in groups[index]]
        probabilities, weights = self._weigh_groups([[part] for part in parts], class_index)
        min_weight = max(_MIN_WEIGHT, _MIN_RELATIVE_WEIGHT * weights.max(initial=0))
        return probabilities, [
            parts[index]._replace(weight=float(weights[index]))
            for index in np.argsort(-weights, kind="stable")
            if weights[index] >= min_weight
        ]

    def _weigh_groups(
        self, groups: list[list[Attribution]], class_index: int
    ) -> tuple[Floats, Floats]:
        probabilities = self.predict_without([[], *groups])
        clipped = np.clip(probabilities[:, class_index], _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        return probabilities[0], logit(clipped[0]) - logit(clipped[1:])


def encode_without_texts(table: Table, features: Sequence[Feature], row_indices: Ints) -> Floats:
    """Encode some rows by `features`, with NaN for each text, which needs no embedding model."""
    indices = [index for index, feature in enumerate(features) if feature.kind != "text"]
    values = np.full((len(row_indices), len(features)), np.nan)
    if plain_features := [features[index] for index in indices]:
        frame = table.to_frame(feature.name for feature in plain_features).take(row_indices)
        values[:, indices] = encode_frame(frame, plain_features)
    return values


def _bind_texts(feature: TextFeature, texts: list[str]) -> tuple[TextFeature, Floats]:
    """`feature` bound to `texts`, and their values.

    Unlike `bind_text_feature`, it does not encode the thousands of levels that no row has: their
    entries are copies of the empty text's.
    """
    distinct = {text: index for index, text in enumerate([*filter(None, dict.fromkeys(texts)), ""])}
    encoded = feature.encoder.encode_texts(list(distinct))
    bound_texts = list(dict.fromkeys([*feature.levels, *distinct]))
    rows = np.array([distinct.get(text, distinct[""]) for text in bound_texts])
    arrays: dict[str, Any] = {
        name: value[rows] for name, value in vars(encoded).items() if isinstance(value, np.ndarray)
    }
    encoded = replace(encoded, texts=bound_texts, ngrams=encoded.ngrams.take_rows(rows), **arrays)
    codes = {text: code for code, text in enumerate(bound_texts) if text}
    return replace(feature, encoded=encoded), np.array([codes.get(each, np.nan) for each in texts])
