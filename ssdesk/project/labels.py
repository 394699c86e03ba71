"""Label edits, and the labels that result from them.

In descending precedence, a row's label is typed, set in bulk, read from the file, or set by a rule.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import UNLABELLED, Bools, Ints
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.row_ids import RowIds
from ssdesk.data.table import Column, Table
from ssdesk.project.label_rules import LabelRule, find_first_rules

AnnotationOrigin = Literal["queue", "spot check", "correction"]

_MIN_CLASS_SIMILARITY = 0.8
_MIN_TYPO_LENGTH = 4  # Shorter names, such as "AB" and "ABC", are codes.


class LabelOrigin(IntEnum):
    NONE = 0
    FILE = 1
    QUEUE = 2
    SPOT_CHECK = 3
    CORRECTION = 4
    BULK = 5
    RULE = 6


_ORIGINS = {"queue": LabelOrigin.QUEUE, "spot check": LabelOrigin.SPOT_CHECK}


@dataclass(frozen=True)
class Annotation:
    row_index: int
    class_name: str
    origin: AnnotationOrigin


@serializable("annotation")
class StoredAnnotation:
    row_id: int = stored("row_id")
    class_name: str = stored("class_name")
    origin: AnnotationOrigin = stored("origin")


@serializable("bulk-label")
class StoredBulkLabel:
    class_name: str | None = stored("class_name")  # None clears the file's label.
    row_ids: RowIds = stored("row_ids")


@dataclass(frozen=True, eq=False)
class BulkLabels:
    """The StoredBulkLabels of a project, resolved to the rows of its table."""

    class_names: tuple[str | None, ...]
    codes: NDArray[np.int16]  # Per row, an index in `class_names`, or -1.

    def to_stored(self, row_ids: RowIds) -> tuple[StoredBulkLabel, ...]:
        ids = row_ids.to_array()
        return _unite_bulk_labels(
            StoredBulkLabel(name, RowIds.from_array(ids[self.codes == code]))
            for code, name in enumerate(self.class_names)
        )


@dataclass(frozen=True, eq=False)
class LabelEdits:
    """StoredLabelEdits, resolved to the row indices of one table."""

    renames: Mapping[str, str | None] = field(default_factory=dict)
    is_hidden: Bools | None = None
    annotations: tuple[Annotation, ...] = ()
    bulk_labels: BulkLabels | None = None
    rules: tuple[LabelRule, ...] = ()
    listed_classes: tuple[str, ...] = ()

    @classmethod
    def from_table(cls, table: Table) -> LabelEdits:
        """The reviewed rows of an export, which does not record their origin."""
        annotations = (Annotation(index, name, "queue") for index, name in table.reviewed_labels)
        return cls(annotations=tuple(annotations))

    def list_annotated_rows(self, origin: AnnotationOrigin) -> list[int]:
        return [label.row_index for label in self.annotations if label.origin == origin]

    def to_stored(self, row_ids: RowIds) -> StoredLabelEdits:
        has_rows = self.is_hidden is not None or self.annotations
        ids = row_ids.to_array() if has_rows else np.empty(0, np.int64)
        return StoredLabelEdits(
            self.renames,
            None if self.is_hidden is None else RowIds.from_array(ids[self.is_hidden]),
            tuple(
                StoredAnnotation(int(ids[label.row_index]), label.class_name, label.origin)
                for label in self.annotations
            ),
            self.bulk_labels.to_stored(row_ids) if self.bulk_labels else (),
            self.rules,
            self.listed_classes,
        )


@serializable("label-edits", eq=False)
class StoredLabelEdits:
    """Small, so that each undo state and each write of the recovery journal is cheap."""

    # From a former class name to the current one, or to None if it means "unlabelled".
    renames: Mapping[str, str | None] = stored("renames", default_factory=dict)
    # Rows whose label in the file is held out.
    hidden_row_ids: RowIds | None = stored("hidden_row_ids", default=None)
    # In chronological order.
    annotations: tuple[StoredAnnotation, ...] = stored("annotations", default=())
    # Disjoint sets of rows.
    bulk_labels: tuple[StoredBulkLabel, ...] = stored("bulk_labels", default=())
    # The first rule that matches a row labels it.
    rules: tuple[LabelRule, ...] = stored("rules", default=())
    # Classes that exist even without a label, in display order.
    listed_classes: tuple[str, ...] = stored("listed_classes", default=())

    def with_bulk_label(self, label: StoredBulkLabel) -> StoredLabelEdits:
        """Add `label`, which replaces the earlier bulk labels of its rows."""
        others = (replace(each, row_ids=each.row_ids - label.row_ids) for each in self.bulk_labels)
        return replace(self, bulk_labels=_unite_bulk_labels([*others, label]))

    def without_bulk_labels(self, row_ids: RowIds) -> StoredLabelEdits:
        others = (replace(each, row_ids=each.row_ids - row_ids) for each in self.bulk_labels)
        return replace(self, bulk_labels=_unite_bulk_labels(others))

    def with_renamed_classes(
        self, old_names: Iterable[str], new_name: str | None, levels: Iterable[str]
    ) -> StoredLabelEdits:
        """Rename the classes `old_names`, which merges them. `levels` are the file's names."""
        old_names, renames = set(old_names), {}
        for original_name in sorted({*levels, *self.renames, *old_names}):
            current_name = self.renames.get(original_name, original_name)
            final_name = new_name if current_name in old_names else current_name
            if final_name != original_name:
                renames[original_name] = final_name
        annotations = tuple(
            replace(label, class_name=new_name)
            if new_name and label.class_name in old_names
            else label
            for label in self.annotations
            if new_name or label.class_name not in old_names
        )
        bulk_labels = (
            replace(label, class_name=new_name) if label.class_name in old_names else label
            for label in self.bulk_labels
        )
        rules = (
            replace(rule, class_name=new_name)
            if new_name and rule.class_name in old_names
            else rule
            for rule in self.rules
            if new_name or rule.class_name not in old_names
        )
        listed_classes = (new_name if name in old_names else name for name in self.listed_classes)
        return replace(
            self,
            renames=renames,
            annotations=annotations,
            bulk_labels=_unite_bulk_labels(bulk_labels),
            rules=tuple(rules),
            listed_classes=tuple(dict.fromkeys(filter(None, listed_classes))),
        )


def _unite_bulk_labels(labels: Iterable[StoredBulkLabel]) -> tuple[StoredBulkLabel, ...]:
    """One record per class that has rows, sorted, so that equal labels have equal fingerprints."""
    rows_by_class: dict[str | None, RowIds] = {}
    for label in labels:
        if label.row_ids.bitmaps:
            previous = rows_by_class.get(label.class_name)
            rows_by_class[label.class_name] = (
                previous | label.row_ids if previous else label.row_ids
            )
    names = sorted(rows_by_class, key=lambda name: name or "")
    return tuple(StoredBulkLabel(name, rows_by_class[name]) for name in names)


@lru_cache(maxsize=4)  # As with `resolve_labels`, no undo state retains the result.
def resolve_edits(edits: StoredLabelEdits, row_ids: RowIds) -> LabelEdits:
    """`edits` for the table that has `row_ids`, without those of rows that it lacks."""
    row_indices = row_ids.find_indices([label.row_id for label in edits.annotations])
    annotations = tuple(
        Annotation(row_index, label.class_name, label.origin)
        for label, row_index in zip(edits.annotations, row_indices.tolist(), strict=True)
        if row_index >= 0
    )
    hidden_row_ids = edits.hidden_row_ids
    is_hidden = None if hidden_row_ids is None else _compute_row_mask(hidden_row_ids, row_ids)
    bulk_labels = resolve_bulk_labels(edits.bulk_labels, row_ids) if edits.bulk_labels else None
    return LabelEdits(
        edits.renames, is_hidden, annotations, bulk_labels, edits.rules, edits.listed_classes
    )


@lru_cache(maxsize=4)
def resolve_bulk_labels(labels: tuple[StoredBulkLabel, ...], row_ids: RowIds) -> BulkLabels:
    ids = row_ids.to_array()
    codes = np.full(len(ids), -1, np.int16)
    for code, label in enumerate(labels):
        codes[np.searchsorted(ids, (label.row_ids & row_ids).to_array())] = code
    return BulkLabels(tuple(label.class_name for label in labels), codes)


@lru_cache(maxsize=4)  # Adding an annotation keeps the identity of the mask.
def _compute_row_mask(subset: RowIds, row_ids: RowIds) -> Bools:
    return np.isin(row_ids.to_array(), subset.to_array())


@dataclass(frozen=True, eq=False)
class Labels:
    """Each label array has, per row, an index in `classes` or UNLABELLED."""

    classes: tuple[str, ...]  # The file's, then added ones, so that indices and colours are stable.
    given: Ints
    initial: Ints  # The value before any correction. UNLABELLED for a weak label.
    origin: NDArray[np.int8]
    is_reviewed: Bools  # Typed or confirmed by the user.
    hidden: Ints | None  # Held out: only the final score may read these.
    respelled_rows: Ints | None = None  # Rows whose label in the file has another spelling.
    # The first rule that matches each row, or -1, even where another label overrides the rule.
    rule_indices: NDArray[np.int32] | None = None

    @property
    def is_weak(self) -> Bools:
        """Rows labelled in bulk or by a rule. They train the model, but must enter no fold."""
        return self.origin >= LabelOrigin.BULK

    @cached_property
    def class_counts(self) -> Ints:
        return np.bincount(self.given + 1, minlength=len(self.classes) + 1)[1:]

    @property
    def labelled_count(self) -> int:
        return int(self.class_counts.sum())

    @property
    def y_scored(self) -> Ints:
        """Rows from a queue are a biased sample: they are trained on, but never scored."""
        return np.where(self.origin == LabelOrigin.QUEUE, UNLABELLED, self.initial)

    def format_label(self, row_index: int) -> str:
        class_index = self.given[row_index]
        return self.classes[class_index] if class_index != UNLABELLED else ""


def get_file_classes(target: Column | None, edits: LabelEdits) -> tuple[list[str], Ints | None]:
    """The classes after renaming, and each row's class index, including hidden labels."""
    if target is None:
        return [], None
    names = [edits.renames.get(level, level) for level in target.levels]
    classes = sorted({name for name in names if name is not None})
    codes = {name: code for code, name in enumerate(classes)}
    lookup = np.array(
        [*(UNLABELLED if name is None else codes[name] for name in names), UNLABELLED]
    )
    return classes, lookup[target.values]


@lru_cache(maxsize=1)  # Not cached on the project: each undo state would retain these arrays.
def resolve_labels(row_count: int, target: Column | None, edits: LabelEdits) -> Labels:
    classes, file_labels = get_file_classes(target, edits)
    given = np.full(row_count, UNLABELLED) if file_labels is None else file_labels
    hidden = None
    if edits.is_hidden is not None:
        hidden = np.where(edits.is_hidden, given, UNLABELLED)
        given = np.where(edits.is_hidden, UNLABELLED, given)
    initial, is_reviewed = given.copy(), np.zeros(row_count, dtype=bool)
    origin = (given != UNLABELLED).astype(np.int8)
    codes = {
        name: code for code, name in enumerate(dict.fromkeys([*classes, *edits.listed_classes]))
    }
    if bulk := edits.bulk_labels:
        lookup = [
            UNLABELLED if name is None else codes.setdefault(name, len(codes))
            for name in bulk.class_names
        ]
        bulk_codes, is_bulk = np.array([*lookup, UNLABELLED])[bulk.codes], bulk.codes >= 0
        is_reviewed = bulk_codes != UNLABELLED
        is_cleared = is_bulk & ~is_reviewed
        # A replaced label of the file is still scored, as after a typed correction.
        np.putmask(origin, is_reviewed & (bulk_codes != given), LabelOrigin.CORRECTION)
        np.putmask(origin, is_reviewed & (given == UNLABELLED), LabelOrigin.BULK)
        np.putmask(origin, is_cleared, LabelOrigin.NONE)
        np.putmask(initial, is_cleared, UNLABELLED)
        given = np.where(is_bulk, bulk_codes, given)
    for annotation in edits.annotations:
        row_index, code = annotation.row_index, codes.setdefault(annotation.class_name, len(codes))
        if initial[row_index] == UNLABELLED:
            initial[row_index] = code
            origin[row_index] = _ORIGINS.get(annotation.origin, LabelOrigin.QUEUE)
        elif code != given[row_index] and origin[row_index] != LabelOrigin.QUEUE:
            origin[row_index] = LabelOrigin.CORRECTION
        given[row_index], is_reviewed[row_index] = code, True
    respelled_rows = target.respelled_rows if target else None
    return Labels(tuple(codes), given, initial, origin, is_reviewed, hidden, respelled_rows)


@lru_cache(maxsize=1)
def apply_rules(labels: Labels, rules: tuple[LabelRule, ...], table: Table) -> Labels:
    """`labels`, with each unlabelled row in the class of the first rule that matches it."""
    classes = tuple(dict.fromkeys([*labels.classes, *(rule.class_name for rule in rules)]))
    rule_indices = find_first_rules(rules, table)
    rule_codes = np.array([classes.index(rule.class_name) for rule in rules])
    is_taken = (labels.given == UNLABELLED) & (rule_indices >= 0)
    return replace(
        labels,
        classes=classes,
        given=np.where(is_taken, rule_codes[rule_indices], labels.given),
        origin=np.where(is_taken, np.int8(LabelOrigin.RULE), labels.origin),
        rule_indices=rule_indices,
    )


def find_similar_class(name: str, classes: Collection[str]) -> str | None:
    """The class that `name` may misspell; None if `name` is a class, or is unlike all of them.

    Names with different digits, such as "Grade 1" and "Grade 2", are never similar.
    """
    if name.strip() in classes:
        return None

    def fold_name(text: str) -> str:
        return "".join(filter(str.isalnum, text.casefold())) or text.strip()

    def get_digits(text: str) -> list[str]:
        return list(filter(str.isdigit, text))

    key = fold_name(name)
    candidates = {fold_name(each): each for each in classes if get_digits(each) == get_digits(name)}
    cutoff = _MIN_CLASS_SIMILARITY if len(key) >= _MIN_TYPO_LENGTH else 1
    matches = get_close_matches(key, candidates, n=1, cutoff=cutoff) or [
        each  # A transposition, which scores low in a short name.
        for each in candidates
        if cutoff < 1
        and sorted(each) == sorted(key)
        and sum(map(str.__ne__, each, key, strict=True)) == 2
    ]
    return candidates[matches[0]] if matches else None
