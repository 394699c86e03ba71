"""Encoding of X and y as the matrix and the class codes that methods are fitted on."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from ssdesk.core.arrays import UNLABELLED, Floats, Ints, iter_row_blocks
from ssdesk.core.dataset import Feature
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list, format_number, quote_text
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.text.detection import is_read_as_words
from ssdesk.data.text.features import (
    StringColumn,
    TextFeature,
    bind_text_feature,
    find_texts,
    fit_text_features,
)

_NUMBER_TYPES = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}
_DATE_TYPES = {"date", "datetime", "datetime64"}


def to_frame(X: Any) -> pd.DataFrame:
    """X with distinct strings as column names. An array's columns are x0, x1 and so on."""
    if isinstance(X, pd.DataFrame):
        if 0 in X.shape:
            raise UserError(f"X has shape {X.shape}.", "Give it at least one row and one column.")
        if all(isinstance(name, str) for name in X.columns):
            if X.columns.has_duplicates:
                duplicates = X.columns[X.columns.duplicated()].unique().tolist()
                raise UserError(
                    f"X repeats the column name {format_list(duplicates)}.", "Rename it."
                )
            return X
    else:
        from sklearn.utils import check_array

        if isinstance(X, list | tuple):
            X = np.array(X, dtype=object)  # numpy would turn the numbers beside text into text.
        X = pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False), copy=False)
    return X.set_axis([f"x{index}" for index in range(X.shape[1])], axis="columns")


def infer_features(
    frame: pd.DataFrame, text_model: str | None = None, reporter: ProgressReporter = NULL_REPORTER
) -> tuple[Feature, ...]:
    """A feature per column. Without a `text_model`, even "none", text is only a category."""
    if not isinstance(text_model, str | None):
        raise UserError(f"text_model={text_model!r} is invalid.", 'Use a name, a path or "none".')
    features, text_columns = {}, []
    for name, dtype in frame.dtypes.items():
        inferred_type = "floating" if dtype.kind in "iuf" else types.infer_dtype(frame[name])
        if inferred_type in _NUMBER_TYPES | _DATE_TYPES:
            features[name] = Feature(name, "date" if inferred_type in _DATE_TYPES else "number")
            continue
        column = _to_string_column(frame[name])
        if text_model is not None and is_read_as_words(column.texts, column.codes):
            text_columns.append(column)
        else:
            features[name] = Feature(name, "category", tuple(sorted(column.texts)))
    if text_model is not None and text_columns:
        text_features = fit_text_features(text_columns, text_model, reporter)
        features |= {feature.name: feature for feature in text_features}
    return tuple(features[name] for name in frame.columns)


def bind_features(
    frame: pd.DataFrame, features: Sequence[Feature], reporter: ProgressReporter = NULL_REPORTER
) -> tuple[Feature, ...]:
    """`features`, with the texts of `frame` encoded for `encode_frame` and for a model."""
    bound = list(features)
    text_indices = [index for index, each in enumerate(features) if isinstance(each, TextFeature)]
    frame_indices = _find_columns(frame, features)
    for done_count, index in enumerate(text_indices):
        column = _to_string_column(frame.iloc[:, frame_indices[index]])
        subrange = reporter.create_equal_subrange(done_count, len(text_indices))
        bound[index] = bind_text_feature(cast(TextFeature, bound[index]), column, subrange)
    return tuple(bound)


def encode_frame(frame: pd.DataFrame, features: Sequence[Feature]) -> Floats:
    """The (n, d) matrix of `features`, whose columns are found in `frame` by name."""
    frame_indices = _find_columns(frame, features)
    values = np.empty((len(frame), len(features)), order="F")
    is_numeric = np.array([dtype.kind in "iuf" for dtype in frame.dtypes])[frame_indices]
    is_numeric &= np.array([feature.kind == "number" for feature in features], dtype=bool)
    # In batches, since pandas has a high overhead per column, and one batch would copy the table.
    columns = np.flatnonzero(is_numeric)
    for block in iter_row_blocks(len(columns), len(frame)):
        batch = frame.iloc[:, frame_indices[columns[block]]].to_numpy(float, na_value=np.nan)
        for column, cells in zip(columns[block].tolist(), batch.T, strict=True):
            values[:, column] = cells
    for column in np.flatnonzero(~is_numeric).tolist():
        values[:, column] = _encode_column(frame.iloc[:, frame_indices[column]], features[column])
    values[np.isinf(values)] = np.nan
    return values


def _find_columns(frame: pd.DataFrame, features: Sequence[Feature]) -> Ints:
    names = [feature.name for feature in features]
    frame_indices = frame.columns.get_indexer(names)
    if (frame_indices < 0).any():
        missing_names = [names[column] for column in np.flatnonzero(frame_indices < 0)]
        raise UserError(
            f"The model needs {format_list(missing_names)}, which the table lacks.", "Add it."
        )
    return np.asarray(frame_indices)


def _encode_column(column: pd.Series, feature: Feature) -> Any:
    if feature.is_category:
        _, texts, codes = _to_string_column(column)
        if isinstance(feature, TextFeature):
            return np.append(find_texts(feature, texts), np.nan)[codes]
        level_codes = {level: code for code, level in enumerate(feature.levels)}
        text_codes = [level_codes.get(text, len(level_codes)) for text in texts]
        return np.array([*text_codes, np.nan])[codes]
    try:
        if feature.kind == "date":
            elapsed = pd.to_datetime(column, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
            return elapsed.dt.total_seconds().to_numpy(float) / 86_400
        return pd.to_numeric(column.astype(object)).to_numpy(float, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise UserError(
            f"Column {quote_text(feature.name)} held {feature.kind}s at fitting, but now: {error}.",
            "Correct or empty that cell.",
        ) from error


def _to_string_column(column: pd.Series) -> StringColumn:
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # Lists and dicts cannot be hashed.
        codes, distinct = pd.factorize(column.map(str, na_action="ignore"))
    values = distinct.tolist()
    if set(map(type, values)) == {str} and "" not in values:
        return StringColumn(column.name, values, codes)
    # Different values, such as 1 and "1", can have the same text.
    texts = np.array([format_label(value) or None for value in values], dtype=object)
    text_codes, texts = pd.factorize(texts)
    return StringColumn(column.name, texts.tolist(), np.append(text_codes, -1)[codes])


def format_label(value: object) -> str:
    """A class or a level as text. Missing values turn integers into floats, so 1.0 is '1'."""
    return format_number(value) if isinstance(value, float) else str(value)


def encode_labels(y: Any) -> tuple[NDArray[Any], Ints]:
    """The sorted classes, and each row's index among them or UNLABELLED.

    None, NaN and empty text mean unlabelled. So does -1 among integers or beside text, as
    in scikit-learn.
    """
    if y is None:
        raise UserError("fit requires y to be passed, but the target y is None.", "Pass labels.")
    is_integer_dtype = types.is_integer_dtype(getattr(y, "dtype", None))
    if isinstance(y, list | tuple) and any(isinstance(label, str) for label in y):
        y = np.array(y, dtype=object)  # numpy would turn NaN and -1 into text.
    labels = np.asarray(y)
    if labels.ndim != 1:
        from sklearn.utils import column_or_1d

        labels = column_or_1d(labels, warn=True)
    codes, distinct = pd.factorize(labels)
    has_text = any(isinstance(label, str) for label in distinct)
    has_sentinel = is_integer_dtype or has_text or labels.dtype.kind == "i"
    class_indices = np.flatnonzero(
        [label != "" and not (has_sentinel and label == -1) for label in distinct.tolist()]
    )
    classes = _normalize_classes(distinct[class_indices], has_text)
    classes, class_codes = np.unique(classes, return_inverse=True)
    lookup = np.full(len(distinct) + 1, UNLABELLED)
    lookup[class_indices] = class_codes
    return classes, lookup[codes]


def _normalize_classes(classes: NDArray[Any], has_text: bool) -> NDArray[Any]:
    if has_text:
        return np.array([format_label(label) for label in classes], dtype=classes.dtype)
    if not all(isinstance(label, Real) and float(label).is_integer() for label in classes.tolist()):
        raise UserError(
            "Unknown label type: y holds continuous numbers, not classes.",
            "Bin them, or pass the classes as text.",
        )
    return np.array(classes.tolist()) if classes.dtype == object else classes
