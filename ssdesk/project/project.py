"""The immutable project: a table, its label edits, settings and runs."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints
from ssdesk.core.binning import BinningPlan
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.core.splitting import sample_fraction_mask, sample_per_class_mask
from ssdesk.data.encoding import encode_frame, infer_features
from ssdesk.data.limits import MAX_CLASSES
from ssdesk.data.roles import find_text_columns
from ssdesk.data.row_ids import RowIds
from ssdesk.data.table import Column, Table
from ssdesk.data.text.embedding import DEFAULT_TEXT_MODEL
from ssdesk.evaluation.assessment import compute_group_ids
from ssdesk.evaluation.pipeline import EstimatorConfig, PipelineConfig
from ssdesk.evaluation.verification import LabellingState
from ssdesk.methods.predictor import Predictor
from ssdesk.project.label_rules import LabelRule, prepare_query
from ssdesk.project.labels import (
    Annotation,
    LabelEdits,
    LabelOrigin,
    Labels,
    StoredBulkLabel,
    StoredLabelEdits,
    apply_rules,
    get_file_classes,
    resolve_edits,
    resolve_labels,
)
from ssdesk.project.runs import Run, SelectionRun

if TYPE_CHECKING:  # A run needs no study module, and those load slowly.
    from ssdesk.evaluation.study.result import StudyResult

_MIN_APPENDED_FRACTION = 0.1


@serializable("report-notes")
class ReportNotes:
    title: str = stored("title", default="")
    notes: str = stored("notes", default="")
    # Whether rules and cluster descriptions, which can quote words from cells, are in the report.
    includes_words: bool = stored("includes_words", default=True)


@serializable("earlier-predictions", eq=False)
class EarlierPredictions:
    """Predictions that a refresh replaced, kept to find a person's changes in an export of them.

    They are for the table's first rows: those that were appended later have none.
    """

    classes: tuple[str, ...] = stored("classes")
    y_pred: NDArray[np.int16] = stored("y_pred")
    confidence: NDArray[np.float32] = stored("confidence")

    @classmethod
    def from_run(cls, run: Run) -> EarlierPredictions:
        return cls(run.classes, run.predictions.y_pred, run.predictions.confidence)


@serializable("project", eq=False)
class Project:
    table: Table = stored("table")
    stored_edits: StoredLabelEdits = stored("stored_edits", default_factory=StoredLabelEdits)
    binning: BinningPlan = stored("binning", default_factory=BinningPlan)
    # Refitted before every later run, and in each of its folds.
    selector: EstimatorConfig | None = stored("selector", default=None)
    runs: tuple[Run, ...] = stored("runs", default=())
    selections: tuple[SelectionRun, ...] = stored("selections", default=())
    studies: tuple["StudyResult", ...] = stored("studies", default=())  # noqa: UP037
    report: ReportNotes = stored("report", default_factory=ReportNotes)
    # Features that the reader would have ignored.
    restored_features: tuple[str, ...] = stored("restored_features", default=())
    # The acceptance threshold last chosen, which new runs inherit.
    threshold: float | None = stored("threshold", default=None)
    # A model2vec model's name or directory, or "none".
    text_model: str = stored("text_model", default=DEFAULT_TEXT_MODEL)
    # The queries, skips and frozen labels of the Review page's ActiveLabeller.
    labelling_state: LabellingState | None = stored("labelling_state", default=None)
    # The fraction of all rows that its checks are to verify as right.
    target_accuracy: float | None = stored("target_accuracy", default=None)
    earlier_predictions: tuple[EarlierPredictions, ...] = stored("earlier_predictions", default=())

    @classmethod
    def from_table(cls, table: Table) -> Project:
        return cls(table).with_edits(LabelEdits.from_table(table))

    @property
    def edits(self) -> LabelEdits:
        return resolve_edits(self.stored_edits, self.table.row_ids)

    @property
    def labels(self) -> Labels:
        labels = resolve_labels(self.table.row_count, self.table.target, self.edits)
        return apply_rules(labels, self.rules, self.table) if self.rules else labels

    @property
    def rules(self) -> tuple[LabelRule, ...]:
        return self.stored_edits.rules

    @property
    def all_runs(self) -> tuple[Run | SelectionRun, ...]:
        """Labelling runs and selections, which are numbered together."""
        return (*self.runs, *self.selections)

    @property
    def next_run_number(self) -> int:
        return 1 + max((run.number for run in self.all_runs), default=0)

    @cached_property
    def text_columns(self) -> tuple[Column, ...]:
        """The feature columns that become text features, found without encoding them."""
        return tuple(find_text_columns(self.table))

    def split_progress(
        self, reporter: ProgressReporter
    ) -> tuple[ProgressReporter, ProgressReporter]:
        """Subranges for encoding the table and for the work after it, by their expected times."""
        text_count = sum(len(column.levels) for column in self.text_columns)
        fraction = 0.15 + 0.55 * text_count / (text_count + 30_000) if text_count else 0.01
        return reporter.create_subrange(0, fraction), reporter.create_subrange(fraction, 1)

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of canonical JSON that identifies the cells, columns and labels a run reads.

        Runs store it, so a change to this document makes every saved run stale.
        """
        table, edits = self.table, self.stored_edits
        document: dict[str, object] = {
            "sources": [
                {
                    "checksum": source.file.checksum,
                    "sheet": source.used.sheet,
                    "encoding": source.used.encoding,
                    "separator": source.used.separator,
                    "decimal": source.used.decimal,
                    "header_row": source.used.header_row,
                    "missing_values": source.used.missing,
                    "date_order": source.options.date_order,
                }
                for source in table.sources
            ],
            "row_ids": table.row_ids.checksums,
            "spellings": table.options.spellings,
            "columns": [
                [column.name, column.kind, column.role]
                for column in table.columns
                if column.role in ("feature", "target")
            ],
            "group_column": table.group,
            "class_renames": dict(edits.renames),
            "annotations": [
                [label.row_id, label.class_name, label.origin] for label in edits.annotations
            ],
            "hidden_row_ids": edits.hidden_row_ids and edits.hidden_row_ids.checksums,
        }
        if table.options.not_missing:
            document["not_missing"] = table.options.not_missing
        if edits.bulk_labels:
            document["bulk_labels"] = [
                [label.class_name, label.row_ids.checksums] for label in edits.bulk_labels
            ]
        if edits.rules:
            document["rules"] = [[rule.query, rule.class_name] for rule in edits.rules]
            # A rule can also read the columns that are not features.
            document["kinds"] = {column.name: column.kind for column in table.columns}
        if self.text_model != DEFAULT_TEXT_MODEL and self.text_columns:
            document["text_model"] = self.text_model
        text = json.dumps(document, sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()

    def build_pipeline_config(self, method: EstimatorConfig) -> PipelineConfig:
        uses_bins = method.uses_bins or (self.selector is not None and self.selector.uses_bins)
        return PipelineConfig(method, self.selector, self._user_binning if uses_bins else None)

    def get_selector_binning(self, selector: EstimatorConfig) -> BinningPlan | None:
        return self._user_binning if selector.uses_bins else None

    @property
    def _user_binning(self) -> BinningPlan | None:
        return None if self.binning == BinningPlan() else self.binning

    def is_stale(self, run: Run | SelectionRun) -> bool:
        if run.fingerprint != self.fingerprint:
            return True
        if isinstance(run, Run):
            return run.pipeline_config != self.build_pipeline_config(run.pipeline_config.method)
        return run.binning != self.get_selector_binning(run.selector)

    def encode_dataset(self, reporter: ProgressReporter = NULL_REPORTER) -> EncodedDataset:
        """The features and the given labels, encoded exactly as `fit(table.X, table.y)` would."""
        if not self.table.features:
            raise UserError(
                "No column can be learnt from: all are set aside.",
                "Give at least one column the role of feature.",
            )
        frame = self.table.to_frame(column.name for column in self.table.features)
        features, labels = infer_features(frame, self.text_model, reporter), self.labels
        classes = tuple(sorted(np.array(labels.classes, dtype=object)[labels.class_counts > 0]))
        y = recode_classes(labels.given, labels.classes, classes)
        return EncodedDataset(features, encode_frame(frame, features), y, classes)

    def encode_rows(
        self,
        predictor: Predictor,
        rows: slice = slice(None),
        reporter: ProgressReporter = NULL_REPORTER,
    ) -> tuple[Predictor, Floats]:
        """`predictor` bound to the table's texts, and `rows` encoded by its features."""
        names = (feature.name for feature in predictor.features)
        return predictor.encode_rows(self.table.to_frame(names, rows), reporter)

    def get_group_ids(self) -> Ints | None:
        name = self.table.group
        return None if name is None else compute_group_ids(self.table.get_column(name))

    def find_spot_checks(self) -> Bools:
        """The spot-checked rows that are a uniform sample of the present table."""
        labels, table = self.labels, self.table
        row_indices = np.array(self.edits.list_annotated_rows("spot check"), dtype=np.intp)
        # Checks from before an append are no sample of its rows. Those after the first check of an
        # appended row certainly are. A small append hardly changes the population.
        starts = np.cumsum([source.row_count for source in table.sources])[:-1]
        for start in starts[starts < (1 - _MIN_APPENDED_FRACTION) * table.row_count][-1:]:
            row_indices = row_indices[1 + np.argmax(np.append(row_indices >= start, True)) :]
        is_checked = np.zeros(table.row_count, dtype=bool)
        is_checked[row_indices] = True
        # A corrected row is scored on its initial label: omitting it would drop mostly errors.
        return is_checked & np.isin(labels.origin, [LabelOrigin.SPOT_CHECK, LabelOrigin.CORRECTION])

    def with_edits(self, edits: LabelEdits) -> Project:
        return replace(self, stored_edits=edits.to_stored(self.table.row_ids))

    def with_table(self, table: Table) -> Project:
        """`table` has the same rows, with other kinds or roles. A new target resets the edits."""
        old, new = self.table.target, table.target
        has_same_target = old is None or (new is not None and new.name == old.name)
        edits = self.stored_edits if has_same_target else StoredLabelEdits()
        if not edits.annotations and table.reviewed_labels != self.table.reviewed_labels:
            # The new target is the column that an export labelled.
            edits = replace(edits, annotations=Project.from_table(table).stored_edits.annotations)
        excluded_names = {column.name for column in self.table.columns if column.role != "feature"}
        excluded_names.update(self.restored_features)
        return replace(
            self,
            table=table,
            stored_edits=edits,
            labelling_state=self.labelling_state if has_same_target else None,
            target_accuracy=self.target_accuracy if has_same_target else None,
            restored_features=tuple(
                column.name for column in table.features if column.name in excluded_names
            ),
        )

    def hide_labels(
        self, *, fraction: float | None = None, per_class: int | None = None
    ) -> Project:
        """Keep `fraction` of each class's labels, or `per_class` of them, and mask the rest."""
        _, codes = get_file_classes(self.table.target, self.edits)
        if codes is None or not (codes != UNLABELLED).any():
            raise UserError("There are no labels to hide.", "Choose a class column first.")
        rng = np.random.default_rng(0)
        if per_class is not None:
            is_kept = sample_per_class_mask(codes, per_class, rng)
        else:
            is_kept = sample_fraction_mask(codes, 0.1 if fraction is None else fraction, rng)
        is_hidden = ~is_kept & (codes != UNLABELLED)
        row_ids = RowIds.from_array(self.table.row_ids.to_array()[is_hidden])
        edits = replace(self.stored_edits, hidden_row_ids=row_ids)
        # Its frozen labels include those that are now held out.
        return replace(self, stored_edits=edits, labelling_state=None)

    def unhide_labels(self) -> Project:
        return replace(self, stored_edits=replace(self.stored_edits, hidden_row_ids=None))

    def rename_classes(self, names: Iterable[str], new_name: str | None) -> Project:
        """Rename or merge classes. A `new_name` of None makes their rows unlabelled."""
        levels = self.table.target.levels if self.table.target else ()
        new_name = new_name and _normalize_class_name(new_name)
        names, state = tuple(names), self.labelling_state
        edits = self.stored_edits.with_renamed_classes(names, new_name, levels)
        if state is not None and new_name:
            state = state.with_renamed_classes(dict.fromkeys(names, new_name))
        return replace(self, stored_edits=edits, labelling_state=state)

    def with_target_accuracy(self, target_accuracy: float | None) -> Project:
        """The checks so far count toward any target, but the forecast was for the previous one."""
        state = self.labelling_state and replace(self.labelling_state, planned_count=None)
        return replace(self, labelling_state=state, target_accuracy=target_accuracy)

    def with_annotations(self, labels: Iterable[Annotation]) -> Project:
        normalized = tuple(
            replace(label, class_name=_normalize_class_name(label.class_name)) for label in labels
        )
        self._check_class_count(label.class_name for label in normalized)
        added = LabelEdits(annotations=normalized).to_stored(self.table.row_ids).annotations
        annotations = self.stored_edits.annotations + added
        return replace(self, stored_edits=replace(self.stored_edits, annotations=annotations))

    def with_bulk_label(
        self, row_indices: Ints, class_name: str, *, overwrite: bool = False
    ) -> Project:
        """Label many rows at once. Typed labels and the file's stay, unless `overwrite` is set."""
        class_name, labels = _normalize_class_name(class_name), self.labels
        is_selected = np.zeros(self.table.row_count, dtype=bool)
        is_selected[row_indices] = True
        if not overwrite:
            is_selected &= labels.initial == UNLABELLED
        typed_indices = dict.fromkeys(label.row_index for label in self.edits.annotations)
        corrections = [
            Annotation(index, class_name, "correction")
            for index in typed_indices
            if is_selected[index] and labels.format_label(index) != class_name
        ]
        is_selected[list(typed_indices)] = False
        row_ids = RowIds.from_array(self.table.row_ids.to_array()[is_selected])
        edits = self._list_classes([class_name])
        edits = edits.with_bulk_label(StoredBulkLabel(class_name, row_ids))
        project = replace(self, stored_edits=edits)
        return project.with_annotations(corrections) if corrections else project

    def clear_labels(self, row_indices: Ints) -> Project:
        """Remove these rows' typed, bulk and file labels. A matching rule then labels them."""
        is_selected = np.zeros(self.table.row_count, dtype=bool)
        is_selected[row_indices] = True
        ids, edits = self.table.row_ids.to_array(), self.stored_edits
        is_typed_row_selected = is_selected[
            np.searchsorted(ids, [label.row_id for label in edits.annotations])
        ]
        edits = replace(
            edits, annotations=tuple(compress(edits.annotations, ~is_typed_row_selected))
        )
        edits = edits.without_bulk_labels(RowIds.from_array(ids[is_selected]))
        if (target := self.table.target) is not None:
            row_ids = RowIds.from_array(ids[is_selected & ~target.is_missing])
            edits = edits.with_bulk_label(StoredBulkLabel(None, row_ids))
        return replace(self, stored_edits=edits)

    def with_classes(self, names: Iterable[str]) -> Project:
        """List classes that may have no label yet. `rename_classes(names, None)` removes them."""
        return replace(self, stored_edits=self._list_classes(map(_normalize_class_name, names)))

    def with_rules(self, rules: Iterable[LabelRule], *, check: bool = True) -> Project:
        """Replace the rules. With `check`, a new query is prepared, and may raise QueryError."""
        known_queries = {rule.query for rule in self.rules}
        prepared = tuple(
            LabelRule(
                prepare_query(rule.query, self.table)
                if check and rule.query not in known_queries
                else rule.query,
                _normalize_class_name(rule.class_name),
            )
            for rule in rules
        )
        edits = self._list_classes(rule.class_name for rule in prepared)
        return replace(self, stored_edits=replace(edits, rules=tuple(dict.fromkeys(prepared))))

    def with_added_rules(self, rules: Iterable[LabelRule]) -> Project:
        """Add `rules` after the project's own."""
        added = tuple(rules)
        return self.with_rules((*self.rules, *added)) if added else self

    def _list_classes(self, names: Iterable[str]) -> StoredLabelEdits:
        """The edits with `names` after the current classes, whose indices therefore stay."""
        classes = self.labels.classes
        if not (new_names := tuple(name for name in dict.fromkeys(names) if name not in classes)):
            return self.stored_edits
        self._check_class_count(new_names)
        file_class_count = len(get_file_classes(self.table.target, self.edits)[0])
        return replace(self.stored_edits, listed_classes=classes[file_class_count:] + new_names)

    def _check_class_count(self, new_names: Iterable[str]) -> None:
        if (class_count := len({*self.labels.classes, *new_names})) > MAX_CLASSES:
            raise UserError(
                f"These labels make {class_count} classes, and a table can have {MAX_CLASSES}.",
                "Merge some first.",
            )

    def with_run(self, run: Run | SelectionRun) -> Project:
        """Add a run, or replace the one that has its number."""
        if isinstance(run, Run):
            return replace(self, runs=_upsert_run(self.runs, run))
        return replace(self, selections=_upsert_run(self.selections, run))

    def without_run(self, number: int) -> Project:
        return replace(
            self,
            runs=tuple(run for run in self.runs if run.number != number),
            selections=tuple(run for run in self.selections if run.number != number),
        )


def _upsert_run[R: Run | SelectionRun](runs: tuple[R, ...], run: R) -> tuple[R, ...]:
    runs_by_number = {each.number: each for each in (*runs, run)}
    return tuple(runs_by_number[number] for number in sorted(runs_by_number))


def _normalize_class_name(text: str) -> str:
    if not text.strip():
        raise UserError("A class needs a name.", "Type one.")
    return text.strip()


def recode_classes(codes: Ints, classes: tuple[str, ...], new_classes: tuple[str, ...]) -> Ints:
    """Map indices in `classes` to indices in `new_classes`, or to UNLABELLED where it has none."""
    new_codes = {name: code for code, name in enumerate(new_classes)}
    return np.array([*(new_codes.get(name, UNLABELLED) for name in classes), UNLABELLED])[codes]
