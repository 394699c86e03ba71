"""Target inference: which column holds the classes, and which labels an export can restore.

A declared target, or the one from which an export's labels came, takes precedence. Otherwise
columns are scored by name, fraction of missing values and position. A column with no unlabelled
rows needs more evidence than its position: without it, the user is asked.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ssdesk.core.arrays import Bools
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list, quote_text
from ssdesk.data.limits import MAX_CLASSES
from ssdesk.data.notices import Notice, create_notice
from ssdesk.data.readers.cells import Cells, ColumnDeclaration, format_default_name
from ssdesk.data.reopening import find_filled_column, separate_exported_labels
from ssdesk.data.roles import (
    are_integers,
    count_distinct,
    has_id_name,
    has_word,
    is_added_column,
    split_words,
)
from ssdesk.data.table import LABEL_COLUMN, STATUS_COLUMN, Column, ReadOptions, Table
from ssdesk.data.type_inference.category_column import find_unlabelled_levels
from ssdesk.data.type_inference.chunks import CELL_SEPARATOR
from ssdesk.data.type_inference.conventions import (
    FREE_TEXT_WORD,
    GROUPING_WORD,
    LIKELY_TARGET_WORD,
    MONEY_WORD,
    QUANTITY_WORD,
    SYSTEM_FIELD_WORD,
    TARGET_WORD,
)
from ssdesk.data.type_inference.numeric import NumberParser

_QUESTION_CODES = ("ambiguous_target", "undecided_target")
_RESTORATION_CODES = ("restored_labels", "filled_predictions")
_MIN_SCORE = 2.0
_SPARSE_MISSING_FRACTION = 0.3  # From this fraction on, a column counts as partly labelled.
_MIN_UNLABELLED_FRACTION = 0.05  # Fewer missing values are as likely to be omissions.
_MAX_CLASS_CODE = 100  # Larger integers are as likely to be amounts.
_MAX_CANDIDATES = 3
_AMBIGUITY_MARGIN = 1.0  # Scores this close do not decide between two columns.
_LABEL_SAMPLE_SIZE = 2000


def prescreen_targets(cells: Cells, names: Sequence[str]) -> list[int]:
    """The indices of up to two likely targets, whose raw text is worth caching during the scan."""
    scores = {}
    own_indices = (index for index, name in enumerate(names) if not is_added_column(name))
    last_index = max(own_indices, default=0)
    for index, texts in enumerate(zip(*cells.sample, strict=True)):
        missing_count = texts.count("") + texts.count("?") + texts.count("NA")
        is_sparse = missing_count > _SPARSE_MISSING_FRACTION * len(texts)
        score = _score_name(names[index]) + 2.5 * (index == last_index) + 5 * is_sparse
        if score >= _MIN_SCORE and len(set(texts)) <= max(20, len(texts) // 2):
            scores[index] = score
    return sorted(scores, key=scores.__getitem__)[-2:]


def infer_target(
    columns: Mapping[int, Column], cells: Cells, excluded_names: Collection[str]
) -> tuple[str | None, list[Notice]]:
    """The target's name, and a notice if it is ambiguous or has too many classes."""
    added_columns, eligible_columns, declared_targets = [], [], []
    for index, column in columns.items():
        declared_role = cells.declarations.get(index, ColumnDeclaration()).role
        if is_added_column(column.name):
            added_columns.append(column)
        elif column.name not in excluded_names and declared_role != "ignored":
            eligible_columns.append(column)
            if declared_role == "target":
                declared_targets.append(column)
    known_target = next(iter(declared_targets), None) or _find_exported_target(
        [*eligible_columns, *added_columns]
    )
    named_target = next((each for each in eligible_columns if _has_target_name(each)), None)
    if target := known_target or named_target:
        class_count = len(target.levels) or count_distinct(target.values.astype(float))
        if class_count > MAX_CLASSES:
            notice = create_notice(
                "too_many_classes",
                target.name,
                class_count=class_count,
                max_class_count=MAX_CLASSES,
            )
            return None, [notice]
    if known_target is not None:
        return known_target.name, []
    if not (
        candidates := _rank_candidates(eligible_columns, cells.resolved_options, cells.is_sparse)
    ):
        return None, []
    best, *alternatives = candidates
    has_header = any(text.strip() for text in cells.header)
    # By convention, ARFF files and files without a header have their class last.
    is_conventional = not has_header or any(each.kind for each in cells.declarations.values())
    if not (
        is_conventional
        or _has_target_evidence(candidates, eligible_columns, cells.resolved_options)
    ):
        names = tuple(column.name for column in candidates[:_MAX_CANDIDATES])
        return None, [create_notice("undecided_target", names=names)]
    names = tuple(column.name for column in alternatives)
    return best.name, [create_notice("ambiguous_target", best.name, names=names)] if names else []


def list_target_candidates(table: Table) -> tuple[str, ...]:
    """The columns among which the user has yet to choose the class column; empty if none."""
    for notice in table.notice_records:
        if notice.code in _QUESTION_CODES and isinstance(
            names := notice.parameters["names"], tuple
        ):
            return tuple(map(str, filter(None, (notice.column_name, *names))))
    return ()


def create_missing_target_error(table: Table) -> UserError:
    names = list_target_candidates(table)
    candidates_text = f" It could be {format_list(names)}." if names else ""
    return UserError(
        f"No class column was found in {table.source.name}.{candidates_text}",
        "Choose the class column, or create one.",
        read_option="target",
    )


def describe_target(table: Table) -> list[str]:
    """A sentence that names the class column, if the table has one."""
    return [f"The class column is {quote_text(table.target.name)}."] if table.target else []


def remove_ambiguity_notice(table: Table) -> Table:
    """The table after the user has confirmed its class column."""
    notices = tuple(each for each in table.notice_records if each.code not in _QUESTION_CODES)
    return table if notices == table.notice_records else replace(table, notice_records=notices)


def restore_exported_labels(table: Table) -> Table:
    """Separate an export's predictions and reviewed labels from a freshly read class column."""
    notices = [each for each in table.notice_records if each.code not in _RESTORATION_CODES]
    if (target := _find_exported_target(table.columns)) and target.role != "target":
        return replace(table, reviewed_labels=(), notice_records=tuple(notices))
    columns, reviewed_labels, prediction_count = separate_exported_labels(table.columns)
    row_counts = zip(_RESTORATION_CODES, (len(reviewed_labels), prediction_count), strict=True)
    notices += [create_notice(code, row_count=count) for code, count in row_counts if count]
    return replace(
        table, columns=columns, reviewed_labels=reviewed_labels, notice_records=tuple(notices)
    )


def _find_given_labels(columns: Sequence[Column]) -> tuple[Column | None, Bools]:
    """An export's label column, and the mask of the rows that have a given label."""
    added_columns = {column.name: column for column in columns if is_added_column(column.name)}
    labels, statuses = added_columns.get(LABEL_COLUMN), added_columns.get(STATUS_COLUMN)
    if labels is None or statuses is None or "given" not in statuses.levels or not labels.levels:
        return None, np.zeros(0, dtype=bool)
    return labels, (statuses.values == statuses.levels.index("given")) & ~labels.is_missing


def _find_exported_target(columns: Sequence[Column]) -> Column | None:
    """The source column of an export's given labels, even if classes were renamed or merged."""
    labels, is_given = _find_given_labels(columns)
    if labels is None or not is_given.any():
        return find_filled_column(columns)
    row_indices = np.flatnonzero(is_given)
    row_indices = row_indices[:: 1 + len(row_indices) // _LABEL_SAMPLE_SIZE]
    label_codes = labels.values[row_indices]
    label_texts = np.array(labels.levels, dtype=object)[label_codes]
    label_numbers = NumberParser(CELL_SEPARATOR.join(label_texts)).parse_values(".", "")
    best_column, best_score = None, 0.5
    for column in columns:
        if (
            is_added_column(column.name)
            or column.kind == "date"
            or len(column.levels) > MAX_CLASSES
        ):
            continue
        values, is_missing = column.values[row_indices], column.is_missing
        if column.kind == "number":
            is_equal = values == label_numbers
        else:
            is_equal = np.array([*column.levels, ""], dtype=object)[values] == label_texts
        score = float(is_equal.mean())
        # Only the target is present in the given rows, missing in most others, and fixes the label.
        if not is_missing[row_indices].any() and 2 * is_missing.sum() > (~is_given).sum():
            pairs = set(zip(values.tolist(), label_codes.tolist(), strict=True))
            score += 0.6 * (len(pairs) == len(pd.unique(values)))
        if score >= best_score:
            best_column, best_score = column, score
    return best_column


def _has_target_evidence(
    candidates: Sequence[Column], columns: Sequence[Column], options: ReadOptions
) -> bool:
    """Whether more than its position speaks for the first of `candidates`, among `columns`."""
    column = candidates[0]
    name_score, fraction = _score_name(column.name), _compute_missing_fraction(column, options)
    is_unnamed_number = column.kind == "number" and name_score <= 0
    if is_unnamed_number and (np.abs(column.values) > _MAX_CLASS_CODE).any():
        return False
    if fraction >= _MIN_UNLABELLED_FRACTION or has_word(column.name, TARGET_WORD):
        return True
    # Dated rows are a system's records, in which any category may come last.
    if any(other.kind == "date" for other in columns):
        return name_score >= 3 and not has_word(column.name, SYSTEM_FIELD_WORD)
    has_other_categories = any(
        other.kind == "category" and other.role == "feature" and other is not column
        for other in columns
    )
    is_binary = (len(column.levels) or count_distinct(column.values)) == 2
    return name_score > 0 or (len(candidates) == 1 and (is_binary or not has_other_categories))


def _rank_candidates(
    columns: Sequence[Column], options: ReadOptions, is_sparse: bool
) -> list[Column]:
    """The most likely target, then the plausible alternatives by descending score."""
    uses_position = not is_sparse
    missing_fractions = [_compute_missing_fraction(column, options) for column in columns]
    has_one_incomplete_column = sum(0 < fraction < 1 for fraction in missing_fractions) == 1
    category_count = sum(
        column.kind == "category" and column.role != "id" for column in columns if column.levels
    )
    scores: dict[int, float] = {}
    for index, (column, fraction) in enumerate(zip(columns, missing_fractions, strict=True)):
        name_score = _score_name(column.name)
        is_last = uses_position and index == len(columns) - 1
        if fraction == 1:  # No labels yet: only the name and the position are evidence.
            score = name_score + (2.5 if name_score >= 3 else _MIN_SCORE * is_last)
        else:
            score = name_score + _score_missing_fraction(fraction, has_one_incomplete_column)
            score += 2.5 * is_last + (column.kind == "category")
            if uses_position and index == 0:
                score += _score_first_column(column, category_count)
        if (
            score >= _MIN_SCORE
            and not _is_amount_or_comment(column)
            and _has_plausible_classes(column, fraction, name_score)
        ):
            scores[index] = score
    if not scores:
        return []
    best, *others = sorted(scores, key=lambda index: (scores[index], index), reverse=True)
    # Any partly labelled column may be the one to fill in, unless a name such as "label" decides.
    is_decided = (
        _has_target_name(columns[best]) and missing_fractions[best] >= _SPARSE_MISSING_FRACTION
    )
    alternatives = [
        index
        for index in others
        if scores[best] - scores[index] <= _AMBIGUITY_MARGIN
        or _has_target_name(columns[index])
        or (not is_decided and _SPARSE_MISSING_FRACTION <= missing_fractions[index] < 1)
    ]
    return [columns[index] for index in (best, *alternatives)]


def _has_target_name(column: Column) -> bool:
    return TARGET_WORD.fullmatch(column.name.lower()) is not None


def _is_amount_or_comment(column: Column) -> bool:
    """Whether the name rules out `column`. "Payment type" and "Cost class" name categories."""
    last_word = (split_words(column.name) or [""])[-1]
    if any(each.fullmatch(last_word) for each in (TARGET_WORD, LIKELY_TARGET_WORD, GROUPING_WORD)):
        return False
    if column.levels:
        # A survey's question may have any of these words, and a few fixed answers.
        is_question = column.kind == "category" and column.name.endswith("?")
        return has_word(column.name, FREE_TEXT_WORD) and not is_question
    if not any(has_word(column.name, each) for each in (MONEY_WORD, QUANTITY_WORD, FREE_TEXT_WORD)):
        return False
    is_indicator = column.kind == "number" and {0, 1} == set(
        pd.unique(column.values[~column.is_missing])[:3].tolist()
    )
    return not is_indicator  # Such as "paid" or "default payment", with 0 and 1.


def _score_name(name: str) -> float:
    words = split_words(name)
    if any(map(TARGET_WORD.fullmatch, words)):
        return 6 if len(words) == 1 and name.isalpha() else 3
    if LIKELY_TARGET_WORD.fullmatch(name.lower()):
        return 1.5 if name.lower() == "y" else 3
    return 1 if words and words[-1] != "y" and LIKELY_TARGET_WORD.fullmatch(words[-1]) else 0


def _score_missing_fraction(fraction: float, has_one_incomplete_column: bool) -> float:
    """A mostly missing column outscores a complete category in the last position."""
    if fraction >= 0.5:
        return 5
    if fraction >= _SPARSE_MISSING_FRACTION:
        return _MIN_SCORE
    return 1.5 * (has_one_incomplete_column and fraction > 0)


def _score_first_column(column: Column, category_count: int) -> float:
    if column.kind == "category":
        has_large_classes = len(column.values) >= 10 * len(column.levels)
        return _MIN_SCORE if category_count == 1 and has_large_classes else 0.5
    # UCI's files have no header, and the class last or else first.
    return _MIN_SCORE if not category_count and column.name == format_default_name(0) else 0


def _compute_missing_fraction(column: Column, options: ReadOptions) -> float:
    """Markers such as NA count too, if they and the missing values fill most of the column."""
    fraction = np.count_nonzero(column.is_missing) / len(column.values)
    if column.kind != "category" or len(column.levels) > MAX_CLASSES:
        return fraction
    if not (markers := find_unlabelled_levels(column, options)):
        return fraction
    marker_codes = list(map(column.levels.index, markers))
    total_fraction = fraction + float(np.isin(column.values, marker_codes).mean())
    return total_fraction if total_fraction > 0.5 else fraction


def _has_plausible_classes(column: Column, missing_fraction: float, name_score: float) -> bool:
    has_target_name = name_score >= 6
    labelled_count = round(len(column.values) * (1 - missing_fraction))

    def has_repeats(min_mean_count: float, max_sparse_class_count: int) -> bool:
        """Classes repeat, unless only a row or two of each is labelled."""
        if missing_fraction >= _SPARSE_MISSING_FRACTION and class_count <= max_sparse_class_count:
            return True
        return class_count > 1 and labelled_count >= min_mean_count * class_count

    if column.kind == "date":
        return False
    if _is_id_like(column):  # One label for each of many classes, or a name such as class_id.
        class_count = len(column.levels) or count_distinct(column.values)
        return name_score >= 3 and class_count <= min(MAX_CLASSES, len(column.values) // 2)
    if column.kind == "number":
        if not are_integers(column.values):
            return has_target_name and count_distinct(column.values) <= 20
        class_count = count_distinct(column.values)
        if has_target_name:
            return class_count <= MAX_CLASSES
        return class_count <= 30 and has_repeats(3, max_sparse_class_count=10)
    class_count = len(column.levels)
    if has_target_name or not class_count:
        return class_count <= MAX_CLASSES
    has_sentences = np.mean([len(level.split()) for level in column.levels[:100]]) > 4
    if has_sentences and labelled_count < 3 * class_count:
        return False
    return class_count <= MAX_CLASSES and has_repeats(1.3, max_sparse_class_count=30)


def _is_id_like(column: Column) -> bool:
    """Distinct single tokens are unlikely to be classes, even where they are a usable feature."""
    if column.kind == "text" and column.levels:
        return has_id_name(column.name) or not any(" " in level for level in column.levels[:200])
    return column.role == "id"
