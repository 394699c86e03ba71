"""Proxy columns, by which a feature selector keeps or drops a text or date column whole.

A proxy is one category: the class that ridge regression predicts from a text's components, or from
a date's derived parts. A training row gets its leave-one-out prediction, as in stacking.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ssdesk.core.arrays import Floats, Ints, iter_row_blocks
from ssdesk.core.dataset import EncodedDataset, Feature, sample_labelled, take_subset
from ssdesk.core.formatting import format_list
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.relevance import compute_noise_threshold, compute_relevance
from ssdesk.data.text.features import TextRows, get_text_rows
from ssdesk.methods.expansion import DerivedFeature, FeatureExpansion, fit_expansion

_MAX_TRAINING_ROWS = 5_000
_REGULARIZATION = 1.0  # For vectors of about unit length.
_MIN_Z_SCORE = 2.0
_QUANTILES = np.linspace(0, 1, 25)[1:-1]
_STAGE = "Preparing the columns"

type Vectorizer = Callable[[Ints | slice], Floats]  # Maps row indices to (rows, dimensions).


@dataclass(frozen=True, eq=False)
class ProxyView:
    """`dataset` has the columns of its source, with proxies in place of texts and dates."""

    dataset: EncodedDataset
    # Their proxies are constant, since they predict no better than chance.
    irrelevant_columns: tuple[int, ...] = ()
    interval_columns: tuple[tuple[int, int], ...] = ()  # The two dates of each relevant interval.

    def complete_selection(self, columns: Ints) -> tuple[Ints, tuple[str, ...]]:
        """The sorted `columns` with the other date of each of their intervals, and notes."""
        selected = set(columns.tolist())
        paired = {each for pair in self.interval_columns if selected & {*pair} for each in pair}
        templates = {
            "Left out {}: no better than chance at predicting the class.": self.irrelevant_columns,
            "Also kept {}, for the days between dates.": sorted(paired),
        }
        notes = []
        for template, candidates in templates.items():
            names = [
                self.dataset.feature_names[each] for each in candidates if each not in selected
            ]
            if names:
                notes.append(template.format(format_list(names)))
        return np.array(sorted(selected | paired), dtype=np.intp), tuple(notes)


class _Proxy(NamedTuple):
    codes: Floats
    is_significant: bool


def create_proxy_view(
    dataset: EncodedDataset, reporter: ProgressReporter, raw_dates: Collection[str] = ()
) -> ProxyView:
    """Every class of `dataset` has a label. The dates named in `raw_dates` get no proxy."""
    columns = [
        column
        for column, feature in enumerate(dataset.features)
        if feature.kind == "text" or (feature.kind == "date" and feature.name not in raw_dates)
    ]
    if not columns:
        return ProxyView(dataset)
    reporter.report_progress(0, _STAGE)
    train_indices = sample_labelled(dataset, _MAX_TRAINING_ROWS, np.random.default_rng(0))
    expansion = fit_expansion(dataset, raw_dates=raw_dates)
    assert expansion is not None
    texts = get_text_rows(dataset.features, dataset.values)
    features, values = list(dataset.features), dataset.values.copy(order="F")
    levels = tuple(map(str, range(len(dataset.classes) + 1)))
    irrelevant_columns = []
    for done_count, column in enumerate(columns):
        subrange = reporter.create_equal_subrange(done_count, len(columns))
        vectorize: Vectorizer = (
            partial(_get_components, texts[column])
            if column in texts
            else _create_date_vectorizer(dataset, expansion, column, train_indices)
        )
        values[:, column], is_significant = _fit_proxy(dataset, vectorize, train_indices, subrange)
        features[column] = Feature(features[column].name, "category", levels)
        if not is_significant:
            irrelevant_columns.append(column)
    other_columns = np.setdiff1d(np.arange(len(features)), columns)
    # Where labels are too few for any column to pass a test, failing it says nothing.
    if len(irrelevant_columns) == len(columns) and not _has_relevant_column(
        dataset, other_columns, train_indices
    ):
        irrelevant_columns = []
    values[:, irrelevant_columns] = 0
    intervals = [each for each in expansion.derived if each.operation == "interval"]
    pairs = tuple((each.source_column, each.index) for each in intervals)
    view = EncodedDataset(tuple(features), values, dataset.y, dataset.classes)
    return ProxyView(view, tuple(irrelevant_columns), pairs)


def get_source_columns(derived: DerivedFeature) -> set[int]:
    is_interval = derived.operation == "interval"
    return {derived.source_column, derived.index} if is_interval else {derived.source_column}


def _has_relevant_column(dataset: EncodedDataset, columns: Ints, row_indices: Ints) -> bool:
    if not len(columns):
        return False
    sample = take_subset(dataset, row_indices, columns)
    relevance = compute_relevance(sample, sample.labelled_indices, sample.y)
    return bool(relevance.max() > compute_noise_threshold(len(row_indices), len(columns)))


def _get_components(texts: TextRows, row_indices: Ints | slice) -> Floats:
    return np.asarray(texts.encoded.components[texts.indices[row_indices]], dtype=np.float64)


def _create_date_vectorizer(
    dataset: EncodedDataset, expansion: FeatureExpansion, column: int, train_indices: Ints
) -> Vectorizer:
    """One-hot encodes each part of the date, with a number in quantile bins and NaN in the last."""
    parts = FeatureExpansion(
        tuple(each for each in expansion.derived if column in get_source_columns(each))
    )
    train_values = parts.transform(dataset.features, dataset.values[train_indices])
    quantiles = _QUANTILES[:: 1 + 200 // len(train_indices)]
    edges = [
        np.unique(values if feature.is_category else _compute_quantiles(values, quantiles))
        for feature, values in zip(parts.features, train_values.T, strict=True)
    ]

    def vectorize_dates(row_indices: Ints | slice) -> Floats:
        values = parts.transform(dataset.features, dataset.values[row_indices])
        blocks = [
            np.searchsorted(part_edges, part_values)[:, None] == np.arange(len(part_edges) + 1)
            for part_edges, part_values in zip(edges, values.T, strict=True)
        ]
        return np.hstack([np.empty((len(values), 0)), *blocks])

    return vectorize_dates


def _compute_quantiles(values: Floats, quantiles: Floats) -> Floats:
    """Of the numbers among `values`, followed by infinity."""
    numbers = np.append(np.sort(values[~np.isnan(values)]), np.inf)
    return np.append(numbers[(quantiles * (len(numbers) - 1)).astype(np.intp)], np.inf)


def _fit_proxy(
    dataset: EncodedDataset, vectorize: Vectorizer, train_indices: Ints, reporter: ProgressReporter
) -> _Proxy:
    reporter.report_progress(0, _STAGE)
    targets = 1.0 * (dataset.y[train_indices, None] == np.arange(len(dataset.classes)))
    priors = targets.mean(axis=0)
    targets -= priors
    vectors = vectorize(train_indices)
    mean = vectors.mean(axis=0)
    vectors = vectors - mean
    gram = vectors.T @ vectors + _REGULARIZATION * np.eye(len(mean))
    solution = np.linalg.solve(gram, vectors.T)
    weights = solution @ targets
    codes = np.empty(len(dataset.y))
    for block in iter_row_blocks(len(codes), len(mean) + len(priors)):
        reporter.report_progress(block.start / len(codes), _STAGE)
        codes[block] = _predict_codes((vectorize(block) - mean) @ weights, priors)
    leverages = np.einsum("ij,ji->i", vectors, solution)[:, None]
    held_out_scores = (vectors @ weights - leverages * targets) / (1 - leverages)
    codes[train_indices] = _predict_codes(held_out_scores, priors)
    # Each pair of rows is in this sum twice, which doubles its variance under the null hypothesis.
    agreements = np.einsum("ij,ij->i", held_out_scores, targets)
    z_score = agreements.sum() / np.sqrt(2 * agreements @ agreements + 1e-12)
    return _Proxy(codes, bool(z_score > _MIN_Z_SCORE))


def _predict_codes(scores: Floats, priors: Floats) -> Ints:
    """The predicted class, or `len(priors)` where the prior overrules the centred `scores`.

    Without that extra code, a column that marks only a rare class could have a constant proxy.
    """
    classes = (scores + priors).argmax(axis=1)
    return np.where(classes == scores.argmax(axis=1), classes, len(priors))
