"""The model that is refitted while the user labels: a quick subset of Auto's base learners."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import softmax

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints, iter_row_blocks, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.grouping import build_membership_matrix, rank_within_groups
from ssdesk.core.parallel import limit_native_threads
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.text.features import TextFeature, get_text_rows
from ssdesk.data.text.ngrams import Matrix
from ssdesk.methods.ensemble.auto import AutoModel
from ssdesk.methods.ensemble.base_learners import BaseLearnerSpec
from ssdesk.methods.ensemble.forests import fit_extra_trees
from ssdesk.methods.ensemble.networks import fit_additive_model
from ssdesk.methods.ensemble.stacking import fit_stacking_weights
from ssdesk.methods.ensemble.text_kernels import TextDesign, TextScorer, TextVectors
from ssdesk.methods.ensemble.text_ridge import fit_text_ridge, split_class_names
from ssdesk.methods.ensemble.training_data import prepare_training_data
from ssdesk.methods.expansion import expand_dataset, fit_expansion
from ssdesk.methods.predictor import ConstantModel, Predictor

_TEXT_RIDGE = BaseLearnerSpec("Text kernel ridge", 4, partial(fit_text_ridge, is_quick=True))
_EXTRA_TREES = BaseLearnerSpec("Extra trees", 1, fit_extra_trees)
_ADDITIVE_MODEL = BaseLearnerSpec("Additive model", 1, fit_additive_model)
_MIN_WEAK_LABELS_PER_CLASS = 40
_MAX_LABELS_PER_EMPTY_CLASS = 20  # Per class. A class that so many labels miss is rare or absent.
_MIN_OTHER_COLUMNS_PER_TEXT = 2  # With fewer, trees add time to the ridge and no accuracy.
_NAME_SHARPNESS = 13.0
_MIN_REPEATED_LABELS = 20  # With fewer, the ridge cannot cross-validate the names' weight.
_MAX_CACHED_CELLS = 4_000_000
_MAX_CACHED_ROWS = 20_000
_MAX_VOTER_COUNT = 2_000
_VOTE_SHARPNESS = 10.0  # A vote falls by a factor of e for each 0.1 of cosine distance.
_MIN_CELLS_PER_ROW = 16  # Bounds a block's rows, and so the cancellation latency.


@dataclass(frozen=True, eq=False)
class FastModel:
    """Probabilities of all classes of `dataset` for its rows, from its labels and class names."""

    dataset: EncodedDataset
    is_weak: Bools
    predictor: Predictor | None  # None without a label.

    @property
    def has_predictions(self) -> bool:
        return self.predictor is not None or self._name_weight > 0

    @property
    def is_discriminative(self) -> bool:
        """Whether the labels tell rows apart."""
        return self.predictor is not None and not isinstance(self.predictor.model, ConstantModel)

    def is_fitted_on(self, dataset: EncodedDataset, is_weak: Bools) -> bool:
        return (
            dataset.values is self.dataset.values
            and dataset.classes == self.dataset.classes
            and np.array_equal(dataset.y, self.dataset.y)
            and np.array_equal(is_weak, self.is_weak)
        )

    def predict_rows(self, row_indices: Ints, reporter: ProgressReporter = NULL_REPORTER) -> Floats:
        """(rows, classes) probabilities. Those of a small table are computed once."""
        if self._is_small:
            return self._all_probabilities[row_indices]
        return self._compute_probabilities(row_indices, reporter)

    def count_votes(self, row_indices: Ints, reporter: ProgressReporter = NULL_REPORTER) -> Floats:
        """(rows, classes) counts of the verified rows, weighted by the similarity of their texts.

        An identical text counts 1. The votes show where similar rows have different classes, which
        the softmax of the ridge understates. They are zero for a large table, or without text.
        """
        dataset = self.dataset
        votes = np.zeros((len(row_indices), len(dataset.classes)))
        voters = np.flatnonzero((dataset.y != UNLABELLED) & ~self.is_weak)
        if not self._is_small or not self._has_text or not len(voters):
            return votes
        voters = sample_indices(voters, _MAX_VOTER_COUNT, np.random.default_rng(0))
        membership = build_membership_matrix(dataset.y[voters], len(dataset.classes))
        voter_vectors = self._compute_unit_vectors(voters)
        for block in iter_row_blocks(len(row_indices), len(voters) + voter_vectors.shape[1]):
            reporter.report_progress(block.start / len(row_indices), "Comparing the texts")
            cosines = voter_vectors @ self._compute_unit_vectors(row_indices[block]).T
            votes[block] = (membership @ np.exp(_VOTE_SHARPNESS * (cosines - 1))).T
        return votes

    def iter_predictions(
        self, row_indices: Ints, reporter: ProgressReporter
    ) -> Iterator[tuple[slice, Floats]]:
        """`predict_rows` for each slice of `row_indices`, in bounded memory."""
        cell_count = max(len(self.dataset.classes), _MIN_CELLS_PER_ROW)
        blocks = list(iter_row_blocks(len(row_indices), cell_count))
        for index, block in enumerate(blocks):
            subrange = reporter.create_equal_subrange(index, len(blocks))
            yield block, self.predict_rows(row_indices[block], subrange)

    @property
    def _is_small(self) -> bool:
        max_row_count = min(_MAX_CACHED_ROWS, _MAX_CACHED_CELLS // len(self.dataset.classes))
        return len(self.dataset.y) <= max_row_count

    @property
    def _has_text(self) -> bool:
        return any(feature.kind == "text" for feature in self.dataset.features)

    def _compute_unit_vectors(self, row_indices: Ints) -> Matrix:
        texts = get_text_rows(self.dataset.features, self.dataset.values[row_indices]).values()
        designs = (TextDesign(TextVectors(text.encoded, text.indices)) for text in texts)
        vectors = np.hstack([design.smoothed_dense for design in designs])
        unit_vectors: Matrix = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
        return unit_vectors

    @cached_property
    def _all_probabilities(self) -> Floats:
        return self._compute_probabilities(np.arange(len(self.dataset.y)), NULL_REPORTER)

    @cached_property
    def _name_weight(self) -> float:
        """The weight of the zero-shot prediction, which fades as classes get a second label."""
        counts = self.dataset.class_counts
        if not len(counts) or not self._has_text:
            return 0
        if self.predictor is None:
            return 1
        return max(0, 1 - int(counts[counts > 1].sum()) / _MIN_REPEATED_LABELS) / 2

    @cached_property
    def _name_scorers(self) -> list[tuple[TextScorer, Floats]]:
        features = (each for each in self.dataset.features if isinstance(each, TextFeature))
        return [_create_name_scorer(each, self.dataset.classes) for each in features]

    @limit_native_threads()
    def _compute_probabilities(self, row_indices: Ints, reporter: ProgressReporter) -> Floats:
        dataset, values = self.dataset, self.dataset.values[row_indices]
        probabilities = np.zeros((len(values), len(dataset.classes)))
        if self.predictor:
            class_codes = {name: code for code, name in enumerate(dataset.classes)}
            codes = [class_codes[name] for name in self.predictor.classes]
            predicted = self.predictor.predict_proba(values, reporter)
            probabilities[:, codes] = (1 - self._name_weight) * predicted
        if self._name_weight:
            reporter.report_progress(1, "Matching the class names")
            texts = get_text_rows(dataset.features, values).values()
            cosines = [
                scorer.compute_scores(TextVectors(text.encoded, text.indices)) - mean
                for text, (scorer, mean) in zip(texts, self._name_scorers, strict=True)
            ]
            logits = _NAME_SHARPNESS * np.mean(cosines, axis=0)
            probabilities += self._name_weight * softmax(logits, axis=1)
        return probabilities


def fit_fast_model(
    dataset: EncodedDataset, is_weak: Bools, seed: int, reporter: ProgressReporter
) -> FastModel:
    if (dataset.y == UNLABELLED).all():
        return FastModel(dataset, is_weak, None)
    predictor = fit_fast_predictor(dataset, reporter, is_weak=is_weak, seed=seed)
    return FastModel(dataset, is_weak, predictor)


@limit_native_threads()
def fit_fast_predictor(
    dataset: EncodedDataset,
    reporter: ProgressReporter = NULL_REPORTER,
    *,
    is_weak: Bools | None = None,
    seed: int = 0,
) -> Predictor:
    """Fit on `dataset`, which has a label. The predictor's classes are a subset of the dataset's.

    `is_weak` marks bulk and rule labels. Only a sample of those is used, so that they cannot
    outvote the others.
    """
    rng = np.random.default_rng(seed)
    if is_weak is not None and is_weak.any():
        dataset = _sample_weak_labels(dataset, is_weak, rng)
    text_count = sum(feature.kind == "text" for feature in dataset.features)
    label_count = len(dataset.labelled_indices)
    present_count = np.count_nonzero(dataset.class_counts)
    # The text model can predict a class that has no label from its name.
    if not text_count or label_count > _MAX_LABELS_PER_EMPTY_CLASS * len(dataset.classes):
        dataset = dataset.without_empty_classes()
    expansion = fit_expansion(dataset) if present_count > 1 else None
    expanded = expand_dataset(dataset, expansion)
    if present_count < 2 or not expanded.is_varying.any():
        priors = dataset.class_counts / label_count
        return Predictor(dataset.features, dataset.classes, ConstantModel(priors))

    specs = [_TEXT_RIDGE] if text_count else [_EXTRA_TREES, _ADDITIVE_MODEL]
    is_mixed = len(dataset.features) - text_count >= _MIN_OTHER_COLUMNS_PER_TEXT * text_count
    if text_count and is_mixed and dataset.class_counts.all():
        specs.append(_EXTRA_TREES)
    data = prepare_training_data(expanded, rng, reporter.create_subrange(0, 0.1))
    reporter = reporter.create_subrange(0.1, 1)
    learners = [
        spec.fit(data, rng, reporter.create_equal_subrange(index, len(specs)))
        for index, spec in enumerate(specs)
    ]
    y, prior_weights = data.y[data.scored_indices], np.array([spec.prior_weight for spec in specs])
    out_of_fold = np.array([learner.out_of_fold_probabilities for learner in learners])
    weights = fit_stacking_weights(
        out_of_fold, y, prior_weights / prior_weights.sum(), np.ones(len(y))
    )
    base_models = tuple(learners[index].model for index in np.flatnonzero(weights))
    model = AutoModel(
        data.columns, data.scaler, base_models, weights[weights > 0], np.ones(len(dataset.classes))
    )
    return Predictor(dataset.features, dataset.classes, model, expansion)


def _sample_weak_labels(
    dataset: EncodedDataset, is_weak: Bools, rng: np.random.Generator
) -> EncodedDataset:
    weak_indices = rng.permutation(np.flatnonzero(is_weak))
    weak_indices = weak_indices[np.argsort(dataset.y[weak_indices], kind="stable")]
    codes = dataset.y[weak_indices]
    verified_counts = dataset.class_counts - np.bincount(codes, minlength=len(dataset.classes))
    quotas = np.maximum(verified_counts // 2, _MIN_WEAK_LABELS_PER_CLASS)
    return dataset.without_labels(weak_indices[rank_within_groups(codes) >= quotas[codes]])


def _create_name_scorer(feature: TextFeature, classes: Sequence[str]) -> tuple[TextScorer, Floats]:
    """The scorer of a text's cosine with each class's name, and its mean over the table."""
    names = split_class_names(classes)
    design = TextDesign(TextVectors(feature.get_encoded(), np.empty(0, dtype=np.intp)))
    encoded = feature.encoder.encode_texts(names)
    scales = design.get_dense_scales(*((0, 1) if encoded.embeddings.size else (0.7, 0)))
    scorer = design.create_dense_scorer(
        scales * TextVectors(encoded, np.arange(len(names))).dense.T
    )
    return scorer, scorer.anchor_scores.mean(axis=0, dtype=float)
