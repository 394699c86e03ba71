"""Normalization of spelling variants among levels, such as one "North" among many "north"."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.errors import UserError
from ssdesk.data.notices import Notice, create_notice
from ssdesk.data.table import Column
from ssdesk.data.type_inference.chunks import fold_to_ascii
from ssdesk.data.type_inference.conventions import BOOLEAN_SPELLINGS

type Codes = NDArray[np.int32]

# Programs write 1.0 for 1 once a column has missing values.
_INTEGER_WITH_ZERO_FRACTION = re.compile(r"(-?\d+)[.,]0")
_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\u200b\u2060\ufeff\u00ad"))
_REPEATED_LETTERS = re.compile(r"(?:(.)\1+)+")  # Genotypes and ratings: AaBb, Aaa.
_MAX_BOOLEAN_LEVELS = 30
_SHORT_WORDS = frozenset({"y", "n", "no", "ok", "ja", "si"})


@dataclass(frozen=True)
class SpellingVariants:
    replacements: dict[str, str]  # From each rare variant to its canonical spelling.
    unmerged_groups: list[list[str]]  # Similar spellings that stay distinct levels.

    def create_notices(self, level_counts: Mapping[str, int]) -> list[Notice]:
        if not self.replacements:
            return []
        notice = create_notice(
            "merged_spellings",
            variants=tuple(self.replacements),
            levels=tuple(dict.fromkeys(self.replacements.values())),
            row_count=sum(level_counts[variant] for variant in self.replacements),
        )
        return [notice]


def check_spellings_option(spellings: str | None) -> None:
    if spellings not in (None, "merge", "keep"):
        raise UserError(f"spellings={spellings!r} is invalid.", 'Expected "merge" or "keep".')


def count_levels(column: Column) -> dict[str, int]:
    """The number of rows with each level."""
    row_counts = np.bincount(column.values + 1, minlength=len(column.levels) + 1)[1:]
    return dict(zip(column.levels, row_counts.tolist(), strict=True))


def find_boolean_variants(level_counts: Mapping[str, int]) -> dict[str, str]:
    """In a column of yes and no, map each spelling to the most frequent one of its truth value."""
    if len(level_counts) > _MAX_BOOLEAN_LEVELS:
        return {}
    groups = defaultdict(list)
    for level in sorted(level_counts, key=lambda level: (-level_counts[level], -len(level))):
        groups[_parse_boolean(level)].append(level)
    other_levels = groups.pop(None, [])
    folded = {_fold_level(level) for group in groups.values() for level in group}
    # Among other letters or digits, Y, N, T, F, 0 and 1 are codes.
    has_codes = any(len(level) < 3 for level in other_levels)
    has_words = any(len(text) > 1 for text in folded) or folded <= {"y", "n"}
    if len(groups) < 2 or len(other_levels) > 3 or has_codes or not has_words:
        return {}
    return {variant: canonical for canonical, *variants in groups.values() for variant in variants}


def find_variants(
    level_counts: Mapping[str, int], boolean_variants: Mapping[str, str]
) -> SpellingVariants:
    """A rare variant joins the most frequent spelling, unless letter case may carry meaning."""
    groups = defaultdict(list)
    for level in sorted(level_counts, key=lambda level: -level_counts[level]):
        if level not in boolean_variants:
            groups[_fold_level(level)].append(level)
    replacements, unmerged_groups = dict(boolean_variants), []
    for canonical, *variants in groups.values():
        unmerged = {_normalize_level(canonical): canonical}
        for variant in variants:
            normalized = _normalize_level(variant)
            # Beside two frequent spellings, a third has no unique spelling to join.
            is_typo = (
                len(unmerged) == 1
                and _is_rare_variant(level_counts[variant], level_counts[canonical])
                and not _are_distinct_codes(variant, canonical)
            )
            if normalized in unmerged or is_typo:
                replacements[variant] = unmerged.get(normalized, canonical)
            else:
                unmerged[normalized] = variant
        if len(unmerged) > 1:
            unmerged_groups.append(list(unmerged.values()))
    return SpellingVariants(replacements, unmerged_groups)


def match_spellings(
    texts: Iterable[str], levels: Iterable[str], *, match_codes: bool = False
) -> dict[str, str]:
    """Map each text to the only one of `levels` that equals it but for letter case or ".0".

    Other texts are omitted, and so are case-sensitive codes unless `match_codes` is set. If
    `levels` are a yes and a no, their other spellings match too.
    """
    variants = defaultdict(list)
    levels = list(levels)
    level_by_truth = {_parse_boolean(level): level for level in levels[:3]}
    is_boolean = (
        len(levels) == 2 and level_by_truth.keys() == {True, False} and levels[0][0].isalpha()
    )
    for level in levels:
        variants[strip_zero_fraction(level).casefold()].append(level)
    matches = {}
    for text in texts:
        match variants.get(strip_zero_fraction(text).casefold()):
            case [level] if level != text and (match_codes or not _are_distinct_codes(text, level)):
                matches[text] = level
            case None if is_boolean and (truth := _parse_boolean(text)) is not None:
                matches[text] = level_by_truth[truth]
    return matches


def replace_levels(column: Column, replacements: Mapping[str, str | None]) -> Column:
    """As `recode_levels`, and record the respelled rows."""
    values, levels = recode_levels(column.values, column.levels, replacements)
    is_level_respelled = [replacements.get(level) is not None for level in column.levels]
    respelled_rows = column.respelled_rows
    if any(is_level_respelled):
        is_respelled = np.array([*is_level_respelled, False])[column.values]
        if respelled_rows is not None:
            is_respelled[respelled_rows] = True
        respelled_rows = np.flatnonzero(is_respelled)
    return replace(column, values=values, levels=levels, respelled_rows=respelled_rows)


def recode_levels(
    codes: Codes, levels: Sequence[str], replacements: Mapping[str, str | None]
) -> tuple[Codes, tuple[str, ...]]:
    """New codes and sorted, distinct levels. A level replaced by None becomes a missing value."""
    replaced = [replacements.get(level, level) for level in levels]
    new_levels = tuple(sorted({level for level in replaced if level is not None}))
    code_by_level = {None: -1} | {level: code for code, level in enumerate(new_levels)}
    new_codes = np.array([*(code_by_level[level] for level in replaced), -1], dtype=np.int32)
    return new_codes[codes], new_levels


def strip_zero_fraction(text: str) -> str:
    """'2' for '2.0'. Any other text is unchanged."""
    return match[1] if (match := _INTEGER_WITH_ZERO_FRACTION.fullmatch(text)) else text


def _normalize_level(text: str) -> str:
    """Remove differences of width, whitespace and invisible characters, and a final ".0"."""
    return strip_zero_fraction(
        " ".join(fold_to_ascii(text).translate(_INVISIBLE_CHARACTERS).split())
    )


def _fold_level(text: str) -> str:
    return _normalize_level(text).casefold().removesuffix(".")


def _parse_boolean(text: str) -> bool | None:
    return BOOLEAN_SPELLINGS.get(_fold_level(text))


def _is_rare_variant(variant_count: int, canonical_count: int) -> bool:
    return (3 if variant_count <= 2 else 20) * variant_count <= canonical_count


def _are_distinct_codes(first: str, second: str) -> bool:
    """Whether two variants are codes that differ in letter case, as Aa and AA or mW and MW do."""
    letters = ["".join(filter(str.isalpha, _normalize_level(text))) for text in (first, second)]
    folded = letters[0].casefold()
    if letters[0] == letters[1] or folded in _SHORT_WORDS:
        return False
    return len(folded) <= 2 or _REPEATED_LETTERS.fullmatch(folded) is not None
