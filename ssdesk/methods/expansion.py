"""Feature expansion: the numbers and categories that a method sees in place of texts and dates.

Text gives principal components, the category of its repeated values, or flags for words. A date
gives its weekday, hour and month, and the interval to each other date, where the labels show that
those say something about the class.
"""

import calendar
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, repeat
from operator import contains
from typing import Literal

import numpy as np

from ssdesk.core.arrays import Bools, Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset, Feature, sample_labelled
from ssdesk.core.formatting import MONTHS, WEEKDAYS
from ssdesk.core.relevance import compute_noise_threshold, compute_relevance
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.text.features import TextFeature, TextRows, get_text_rows

type Operation = Literal[
    "copy", "level", "component", "contains", "weekday", "hour", "month", "interval", "time"
]

_EPOCH_WEEKDAY = calendar.THURSDAY
_MAX_COMPONENTS_PER_COLUMN, _MAX_COMPONENT_COUNT, _MIN_COMPONENTS_PER_COLUMN = 32, 64, 4
_COMPONENT_SCALE = 3.0  # In a distance, a text column then counts as much as several numbers.
_MAX_PAIRED_DATES = 8
_MIN_SEASONAL_DAYS = 550  # Within a shorter span, the month only says how late a row is.
_MAX_UNCOVERED_FRACTION = 0.1
_PERIOD_DAYS = {"hour": 1, "weekday": 7, "month": 365}
_MIN_PERIOD_COUNT = 3
_SAMPLE_SIZE = 5_000


@serializable("flag-feature")
class FlagFeature(Feature):
    """1 if the whole text contains any of `substrings`, in any case; NaN if it is empty; else 0."""

    substrings: tuple[str, ...] = stored("substrings", default=())


class SubstringMatcher:
    """Case-insensitive substring search in some rows. Each distinct text is case-folded once."""

    def __init__(self, rows: TextRows) -> None:
        indices, self._inverse = np.unique(rows.indices, return_inverse=True)
        texts = rows.encoded.texts
        self.texts = [texts[index].casefold() for index in indices.tolist()]
        self.is_missing: Bools = rows.indices == len(texts) - 1

    def match_substring(self, substring: str) -> Bools:
        matches = map(contains, self.texts, repeat(substring.casefold()))
        return np.fromiter(matches, bool, len(self.texts))[self._inverse]

    def compute_flag(self, substrings: Iterable[str]) -> Floats:
        is_match = np.any([self.match_substring(each) for each in substrings], axis=0)
        return np.where(self.is_missing, np.nan, is_match)


@serializable("derived-feature")
class DerivedFeature:
    feature: Feature = stored("feature")
    operation: Operation = stored("operation")
    source_column: int = stored("source_column")
    # The component's index, or the column at which an interval ends.
    index: int = stored("index", default=0)
    max_value: float = stored("max_value", default=np.inf)  # A later "time" counts as missing.


@dataclass(frozen=True, eq=False)
class ExpandedDataset(EncodedDataset):
    """Derived features, beside the same rows of their source."""

    source: EncodedDataset
    derived: tuple[DerivedFeature, ...]

    def take_rows(self, row_indices: Ints) -> ExpandedDataset:
        source = self.source.take_rows(row_indices)
        return replace(self, values=self.values[row_indices], y=self.y[row_indices], source=source)


def get_texts(dataset: EncodedDataset) -> tuple[TextRows, ...]:
    if not isinstance(dataset, ExpandedDataset):
        return ()
    return tuple(get_text_rows(dataset.source.features, dataset.source.values).values())


@serializable("feature-expansion", eq=False)
class FeatureExpansion:
    derived: tuple[DerivedFeature, ...] = stored("derived")

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(each.feature for each in self.derived)

    @property
    def source_columns(self) -> Ints:
        return np.array([each.source_column for each in self.derived], dtype=np.intp)

    def transform(self, features: Sequence[Feature], values: Floats) -> Floats:
        """(n, d) `values` of the bound `features` give (n, derived features)."""
        texts = get_text_rows(features, values)
        expanded = np.empty((len(values), len(self.derived)), order="F")
        components: dict[int, Floats] = {}
        get_matcher = cache(lambda source: SubstringMatcher(texts[source]))
        for column, derived in enumerate(self.derived):
            source = derived.source_column
            if derived.operation == "component":
                if source not in components:
                    table = texts[source].encoded.components[:, :_MAX_COMPONENTS_PER_COLUMN]
                    components[source] = np.asfortranarray(table[texts[source].indices], np.float32)
                expanded[:, column] = _COMPONENT_SCALE * components[source][:, derived.index]
            elif isinstance(derived.feature, FlagFeature):
                expanded[:, column] = get_matcher(source).compute_flag(derived.feature.substrings)
            else:
                expanded[:, column] = _derive_values(derived, values)
        return expanded

    def expand_dataset(self, dataset: EncodedDataset) -> EncodedDataset:
        values = self.transform(dataset.features, dataset.values)
        return ExpandedDataset(
            self.features, values, dataset.y, dataset.classes, dataset, self.derived
        )


def needs_expansion(features: Iterable[Feature]) -> bool:
    return any(feature.kind in ("text", "date") for feature in features)


def fit_expansion(
    dataset: EncodedDataset,
    *,
    has_components: bool = True,
    raw_dates: Collection[str] | None = None,
) -> FeatureExpansion | None:
    """The expansion for a model to learn from, or None if `dataset` needs none. It uses labels.

    Without `has_components`, text gives only its level, and the caller adds flags. With
    `raw_dates`, only the named dates are used as they are.
    """
    if not needs_expansion(dataset.features):
        return None
    derived = []
    for column, feature in enumerate(dataset.features):
        if isinstance(feature, TextFeature):
            if feature.levels or not has_components:  # With no levels, it tells empty cells apart.
                category = Feature(feature.name, "category", feature.levels)
                derived.append(DerivedFeature(category, "level", column))
            if has_components:
                derived += _derive_components(column, dataset.features)
        elif feature.kind != "date" or feature.name in (raw_dates or ()):
            derived.append(DerivedFeature(feature, "copy", column))
    candidates = _derive_date_parts(dataset, with_time=raw_dates is None)
    has_other_features = any(dataset.is_varying[each.source_column] for each in derived)
    derived += _select_date_parts(dataset, candidates, has_other_features)
    return FeatureExpansion(tuple(derived))


def create_distance_expansion(features: Sequence[Feature]) -> FeatureExpansion | None:
    """The label-free expansion in which rows are compared, or None if `features` need none.

    It has no dates and no levels of text, so a later row or a new merchant is not far for that.
    """
    if not needs_expansion(features):
        return None
    derived = []
    for column, feature in enumerate(features):
        if isinstance(feature, TextFeature):
            derived += _derive_components(column, features)
        elif feature.kind != "date":
            derived.append(DerivedFeature(feature, "copy", column))
    weekday = Feature(f"{features[0].name} (weekday)", "category", WEEKDAYS)
    return FeatureExpansion(tuple(derived or [DerivedFeature(weekday, "weekday", 0)]))


def expand_dataset(dataset: EncodedDataset, expansion: FeatureExpansion | None) -> EncodedDataset:
    return dataset if expansion is None else expansion.expand_dataset(dataset)


def expand_values(
    expansion: FeatureExpansion | None, features: Sequence[Feature], values: Floats
) -> Floats:
    return values if expansion is None else expansion.transform(features, values)


def derive_flag(column: int, feature: TextFeature, substrings: Iterable[str]) -> DerivedFeature:
    flag = FlagFeature(feature.name, substrings=tuple(substrings))
    return DerivedFeature(flag, "contains", column)


def _derive_values(derived: DerivedFeature, values: Floats) -> Floats:
    column = values[:, derived.source_column]
    match derived.operation:
        case "level":
            return np.minimum(column, len(derived.feature.levels))
        case "weekday":
            return np.asarray((np.floor(column) + _EPOCH_WEEKDAY) % 7)
        case "hour":
            return np.asarray(np.round(column % 1 * 86_400) // 3_600)
        case "month":
            days = np.floor(np.nan_to_num(column)).astype("datetime64[D]")
            months = days.astype("datetime64[M]").astype(int) % 12
            return np.asarray(np.where(np.isnan(column), np.nan, months))
        case "interval":
            return np.asarray(np.round(values[:, derived.index] - column, 8))
        case "time":
            return np.where(column > derived.max_value, np.nan, column)
    return column


def _derive_components(column: int, features: Sequence[Feature]) -> list[DerivedFeature]:
    feature = features[column]
    assert isinstance(feature, TextFeature)
    budget = _MAX_COMPONENT_COUNT // sum(each.kind == "text" for each in features)
    count = min(max(budget, _MIN_COMPONENTS_PER_COLUMN), _MAX_COMPONENTS_PER_COLUMN)
    component = Feature(feature.name, "component")
    indices = range(min(count, feature.encoder.anchors.shape[1]))
    return [DerivedFeature(component, "component", column, index) for index in indices]


def _derive_date_parts(dataset: EncodedDataset, with_time: bool) -> Iterator[DerivedFeature]:
    names = dataset.feature_names
    columns = [
        column
        for column, feature in enumerate(dataset.features)
        if feature.kind == "date" and not np.isnan(dataset.values[:, column]).all()
    ]
    for column in columns:
        name, dates = names[column], dataset.values[:, column]
        yield DerivedFeature(Feature(f"{name} (weekday)", "category", WEEKDAYS), "weekday", column)
        yield DerivedFeature(Feature(f"{name} (hour)"), "hour", column)
        if np.nanmax(dates) - np.nanmin(dates) >= _MIN_SEASONAL_DAYS:
            yield DerivedFeature(Feature(f"{name} (month)", "category", MONTHS), "month", column)
        if with_time:
            yield DerivedFeature(Feature(name), "time", column, max_value=float(np.nanmax(dates)))
    for start, end in combinations(columns[:_MAX_PAIRED_DATES], 2):
        if np.nansum(dataset.values[:, end] - dataset.values[:, start]) < 0:
            start, end = end, start
        feature = Feature(f"days from {names[start]} to {names[end]}")
        yield DerivedFeature(feature, "interval", start, end)


def _select_date_parts(
    dataset: EncodedDataset, candidates: Iterable[DerivedFeature], has_other_features: bool
) -> list[DerivedFeature]:
    """Those that are relevant, and whose values the labelled rows cover.

    Where the labels end in April, a time or a month would decide all later rows alike.
    """
    expansion = FeatureExpansion(tuple(each for each in candidates if _is_recurring(each, dataset)))
    if not expansion.derived:
        return []
    rng = np.random.default_rng(0)
    labelled_indices = sample_labelled(dataset, _SAMPLE_SIZE, rng)
    row_indices = np.append(
        labelled_indices, sample_indices(dataset.unlabelled_indices, _SAMPLE_SIZE, rng)
    )
    sample = expansion.expand_dataset(dataset.take_rows(row_indices))
    labelled_indices = sample.labelled_indices
    is_usable = sample.is_varying & [
        _is_covered(values[labelled_indices], values, feature)
        for values, feature in zip(sample.values.T, sample.features, strict=True)
    ]
    relevance = compute_relevance(sample, labelled_indices, sample.y[labelled_indices])
    threshold = compute_noise_threshold(len(labelled_indices), 1) * has_other_features
    return [
        expansion.derived[each] for each in np.flatnonzero(is_usable & (relevance >= threshold))
    ]


def _is_recurring(derived: DerivedFeature, dataset: EncodedDataset) -> bool:
    """Whether the labels span several periods of a cyclic part, or most of the table's dates.

    Within one week of labels, the weekday is only the order in which they were given.
    """
    if derived.operation not in _PERIOD_DAYS:
        return True
    dates = dataset.values[:, derived.source_column]
    labelled_span, span = (
        np.fmax.reduce(each) - np.fmin.reduce(each)
        for each in (dates[dataset.labelled_indices], dates)
    )
    min_span = min(_MIN_PERIOD_COUNT * _PERIOD_DAYS[derived.operation], 0.75 * span)
    return bool(labelled_span >= min_span)


def _is_covered(labelled_values: Floats, values: Floats, feature: Feature) -> bool:
    if feature.is_category:
        is_outside = ~np.isin(values, labelled_values) & ~np.isnan(values)
        expected_count = len(feature.levels) / 4
    else:
        low, high = np.fmin.reduce(labelled_values), np.fmax.reduce(labelled_values)
        is_outside, expected_count = (values < low) | (values > high), 2
    # Random labels leave about `expected_count / labels` of the rows outside.
    allowance = min(2 * expected_count / len(labelled_values), 1 / 3)
    return bool(is_outside.mean() <= max(_MAX_UNCOVERED_FRACTION, allowance))
