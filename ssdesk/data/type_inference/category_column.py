"""Categorical columns: dictionary encoding, level clean-up, and conversion to the class column."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import quote_text
from ssdesk.data.limits import MAX_CLASSES
from ssdesk.data.notices import Notice, create_notice
from ssdesk.data.table import Column, ReadOptions
from ssdesk.data.type_inference.chunks import ScannedColumn
from ssdesk.data.type_inference.conventions import UNLABELLED_MARKERS
from ssdesk.data.type_inference.missing_values import NULL_WORDS, are_regions, are_uppercase_codes
from ssdesk.data.type_inference.spellings import (
    Codes,
    count_levels,
    find_boolean_variants,
    find_variants,
    recode_levels,
    replace_levels,
)

# Sorting holds the GIL, and nobody reads more levels than these in order.
_MAX_SORTED_LEVELS = 50_000
_MAX_COMPARED_LEVELS = 1000
_LEVEL_SAMPLE_SIZE = 500
_UNLABELLED_WORDS = ("unlabeled", "unlabelled")


def read_levels(
    column: ScannedColumn, check_cancelled: Callable[[], None]
) -> tuple[Codes, tuple[str, ...]]:
    """Each row's index among the levels, and the levels."""
    codes = np.full(column.row_count, -1, dtype=np.int32)
    if levels := _collect_unique_texts(column, check_cancelled):
        offset = 0
        for chunk in column.chunks:
            codes[chunk.row_slice] = np.where(chunk.codes < 0, -1, chunk.codes + offset)
            offset += chunk.text_count
        return codes, levels
    code_by_text: dict[str, int] = {}
    for chunk in column.chunks:
        check_cancelled()
        text_codes = [code_by_text.setdefault(text, len(code_by_text)) for text in chunk.texts]
        codes[chunk.row_slice] = np.array([*text_codes, -1], dtype=np.int32)[chunk.codes]
    levels = tuple(code_by_text)
    return (codes, levels) if len(levels) > _MAX_SORTED_LEVELS else recode_levels(codes, levels, {})


def _collect_unique_texts(
    column: ScannedColumn, check_cancelled: Callable[[], None]
) -> tuple[str, ...]:
    """A long column's texts if none repeats. Sorted hashes test that much faster than a dict."""
    if sum(chunk.text_count for chunk in column.chunks) <= max(
        _MAX_SORTED_LEVELS, column.row_count // 2
    ):
        return ()
    texts: list[str] = []
    hashes = []
    for chunk in column.chunks:
        check_cancelled()
        texts += (chunk_texts := chunk.texts)
        hashes.append(np.fromiter(map(hash, chunk_texts), np.int64, len(chunk_texts)))
    return tuple(texts) if np.diff(np.sort(np.concatenate(hashes))).all() else ()


def is_text(codes: Codes, levels: Sequence[str]) -> bool:
    """Whether values rarely repeat, as in names and ids, or are sentences."""
    if len(levels) < 8:
        return False
    cell_count = int((codes >= 0).sum())
    sample = levels[:: 1 + len(levels) // _LEVEL_SAMPLE_SIZE]
    mean_word_count = sum(len(level.split()) for level in sample) / len(sample)
    if len(levels) >= 0.9 * cell_count:
        may_be_labels = len(levels) <= 30 and 2 * cell_count < len(codes) and mean_word_count < 3
        return not may_be_labels
    return len(levels) > 20 and mean_word_count >= (4 if 2 * len(levels) > cell_count else 8)


def clean_levels(
    column: Column, null_words: Collection[str], options: ReadOptions
) -> tuple[Column, list[Notice]]:
    """The category without spelling variants and `null_words`, and notices of both."""
    if len(column.levels) > _MAX_SORTED_LEVELS:
        return column, []
    markers = [
        level for level in column.levels if level in null_words and level not in options.not_missing
    ]
    other_levels = [level for level in column.levels if level not in markers]
    if "NA" in markers and are_uppercase_codes(other_levels):
        markers.remove("NA")
    notices = [create_notice("missing_markers", markers=tuple(markers))] if markers else []
    replacements: dict[str, str | None] = dict.fromkeys(markers)
    # In short codes, and among very many levels, letter case is likely to be significant.
    compared_levels = [level for level in other_levels if len(level) > 2]
    if options.spellings != "keep" and len(compared_levels) <= _MAX_COMPARED_LEVELS:
        level_counts = count_levels(column)
        variants = find_variants(
            {level: level_counts[level] for level in compared_levels},
            find_boolean_variants(
                {
                    level: level_counts[level]
                    for level in other_levels
                    if options.applies_conventions
                }
            ),
        )
        replacements |= variants.replacements
        notices += variants.create_notices(level_counts)
    if not replacements:
        return column, []
    return replace_levels(column, replacements), notices


def convert_to_target(
    column: Column, options: ReadOptions, declared_levels: Collection[str] = ()
) -> tuple[Column, list[Notice]]:
    """The column as the target, and notices of the levels that were merged or mean unlabelled.

    `declared_levels`, from the file's header, are exact classes, except for KEEL's "unlabeled".
    """
    if len(column.levels) > 2 * MAX_CLASSES:
        raise create_class_count_error(column.name, len(column.levels))
    level_counts = count_levels(column)
    markers = [
        level
        for level in find_unlabelled_levels(column, options)
        if level not in declared_levels or level.lower() in _UNLABELLED_WORDS
    ]
    notices = [
        create_notice("unlabelled_marker", marker=marker, row_count=level_counts[marker])
        for marker in markers
        if marker.lower() not in _UNLABELLED_WORDS
    ]
    if "NA" in level_counts and "NA" not in (*markers, *options.not_missing):
        notices.append(create_notice("marker_as_class", marker="NA"))
    class_counts = {level: count for level, count in level_counts.items() if level not in markers}
    if options.spellings == "keep" or declared_levels:
        class_counts = {}
    boolean_variants = find_boolean_variants(class_counts) if options.applies_conventions else {}
    variants = find_variants(class_counts, boolean_variants)
    column = replace_levels(column, variants.replacements | dict.fromkeys(markers))
    if len(column.levels) > MAX_CLASSES:
        raise create_class_count_error(column.name, len(column.levels))
    notices += variants.create_notices(level_counts)
    for group in variants.unmerged_groups:
        notices.append(create_notice("similar_classes", classes=tuple(group)))
    return replace(column, kind="category", role="target"), notices


def find_unlabelled_levels(column: Column, options: ReadOptions) -> list[str]:
    """The levels that mean "no label". NA among regions is a class, unless it fills most rows."""
    markers = [
        level
        for level in column.levels
        if level in NULL_WORDS or level.lower() in (*_UNLABELLED_WORDS, "n/a")
    ]
    for pattern, counterpart, min_class_count in UNLABELLED_MARKERS * options.applies_conventions:
        levels = [level for level in column.levels if level not in markers]
        matches = list(filter(pattern.fullmatch, levels))
        is_class = matches and counterpart and any(map(counterpart.fullmatch, levels))
        if not is_class and len(levels) - len(matches) >= min_class_count:
            markers += matches
    markers = [marker for marker in markers if marker not in options.not_missing]
    if "NA" in markers and are_regions([level for level in column.levels if level not in markers]):
        row_count = np.count_nonzero(column.values == column.levels.index("NA"))
        if 2 * row_count <= len(column.values):
            markers.remove("NA")
    return markers


def create_class_count_error(column_name: str, class_count: int) -> UserError:
    return UserError(
        f"Column {quote_text(column_name)} has {class_count:,} different values, and a class "
        f"column may have {MAX_CLASSES}.",
        "Pick another column, or bin this one into a few ranges.",
    )
