"""Running a study: enumerating its cells, resuming from the cache and reporting progress."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, count, product

import numpy as np

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list, quote_text
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.text.features import describe_text_features
from ssdesk.evaluation.pipeline import get_text_model_name
from ssdesk.evaluation.study.cells import Cell, CellOutcome
from ssdesk.evaluation.study.plan import MAX_CELL_COUNT, METRICS, StudyPlan
from ssdesk.evaluation.study.protocols import find_protocol
from ssdesk.evaluation.study.result import StudyResult, TableMetadata
from ssdesk.evaluation.study.splits import StudyTable
from ssdesk.evaluation.study.store import (
    CellStore,
    compute_cell_key,
    compute_study_key,
    create_legacy_lookup,
    describe_method,
)
from ssdesk.evaluation.study.workers import Backend, SerialBackend
from ssdesk.methods.method import check_dataset

_SNAPSHOT_INTERVAL_SECONDS = 0.5


class Study:
    """If `run` raises, `get_result` still returns the finished cells."""

    def __init__(
        self, tables: Sequence[StudyTable], plan: StudyPlan, notices: Sequence[str] = ()
    ) -> None:
        plan.validate_plan()
        # Cache keys include every hyperparameter, so that a changed default is a cache miss.
        self._methods = {name: describe_method(name) for name in plan.methods}
        _validate_tables(tables, plan)
        self.plan = plan
        protocol = find_protocol(plan.protocol)
        self.tables = _deduplicate_tables(map(protocol.preprocess_table, tables))
        self._metadata = tuple(_describe_table(table, plan) for table in self.tables)
        self._notices = (*notices, *_iter_notices(self.tables))
        cells = self._list_cells()
        self._cell_indices = {cell: index for index, cell in enumerate(cells)}
        self._coordinates = np.array([self._get_coordinates(cell) for cell in cells], dtype=np.intp)
        self._scores = {name: np.full(len(cells), np.nan) for name in METRICS}
        self._is_finished = np.zeros(len(cells), dtype=bool)
        self._errors: dict[int, str] = {}

    @property
    def fingerprint(self) -> str:
        return compute_study_key(self.tables, self.plan)

    def run(
        self,
        backend: Backend | None = None,
        store: CellStore | None = None,
        reporter: ProgressReporter = NULL_REPORTER,
    ) -> StudyResult:
        """Run the cells that `store` lacks. A failed cell is not stored, so a resume retries it."""
        if store is not None:
            self._restore_cells(store, reporter)
        pending_cells = [
            cell for cell, index in self._cell_indices.items() if not self._is_finished[index]
        ]
        # Fold by fold: a partial study then covers every table, and its rate predicts the rest.
        pending_cells.sort(key=lambda cell: (cell.repeat, cell.fold))
        progress = _StudyProgress(self, len(self._cell_indices), len(pending_cells), reporter)
        if pending_cells:
            outcomes = (backend or SerialBackend()).run_cells(
                self.tables, self.plan, pending_cells, progress.report_progress
            )
            with closing(outcomes):
                for cell, outcome in outcomes:
                    self._record_outcome(cell, outcome)
                    if store is not None and not isinstance(outcome, str):
                        store.add_scores(self._compute_key(cell), outcome)
                    progress.finish_cell()
        return self.get_result()

    def get_result(self) -> StudyResult:
        indices = np.flatnonzero(self._is_finished)
        scores = {name: values[indices] for name, values in self._scores.items()}
        errors = sorted(self._errors.items())
        return StudyResult(
            self.plan,
            self._metadata,
            self._coordinates[indices],
            {name: values for name, values in scores.items() if not np.isnan(values).all()},
            tuple((int(indices.searchsorted(index)), message) for index, message in errors),
            self._notices,
        )

    def _list_cells(self) -> list[Cell]:
        methods, repeats = self.plan.methods, range(self.plan.repeat_count)
        return [
            Cell(table_index, method, budget, repeat, fold)
            for table_index, metadata in enumerate(self._metadata)
            for budget, method, repeat, fold in product(
                metadata.label_budgets, methods, repeats, range(metadata.fold_count)
            )
        ]

    def _get_coordinates(self, cell: Cell) -> tuple[int, ...]:
        """Return the cell's row of `StudyResult.cells`."""
        budget_index = self._metadata[cell.table_index].label_budgets.index(cell.budget)
        method_index = self.plan.methods.index(cell.method)
        return cell.table_index, budget_index, method_index, cell.repeat, cell.fold

    def _compute_key(self, cell: Cell) -> str:
        table, method = self.tables[cell.table_index], self._methods[cell.method]
        return compute_cell_key(table, method, self.plan, cell)

    def _restore_cells(self, store: CellStore, reporter: ProgressReporter) -> None:
        stored_scores = store.read_scores()
        if not stored_scores:
            return
        get_legacy_scores = create_legacy_lookup(
            stored_scores, self.tables, self._methods, self.plan
        )
        for cell, index in self._cell_indices.items():
            if index % 1_000 == 0:
                reporter.report_progress(0, "Reading the finished cells")
            if scores := stored_scores.get(self._compute_key(cell)) or get_legacy_scores(cell):
                self._record_outcome(cell, scores)

    def _record_outcome(self, cell: Cell, outcome: CellOutcome) -> None:
        index = self._cell_indices[cell]
        if isinstance(outcome, str):
            self._errors[index] = outcome
        else:
            for name, score in outcome.items():
                self._scores[name][index] = score
        self._is_finished[index] = True


class _StudyProgress:
    """Reports the finished cell count, the estimated remaining time and throttled snapshots."""

    def __init__(
        self, study: Study, total_count: int, pending_count: int, reporter: ProgressReporter
    ) -> None:
        self._study, self._reporter = study, reporter
        self._total_count, self._pending_count = total_count, pending_count
        self._finished_count = 0
        self._start_time = self._snapshot_time = -np.inf
        self._count_at_snapshot = -1

    def finish_cell(self) -> None:
        self._finished_count += 1
        self._pending_count -= 1
        if self._finished_count == 1:  # Excludes the workers' startup from the estimate.
            self._start_time = time.monotonic()
        self.report_progress()

    def report_progress(self) -> None:
        now = time.monotonic()
        stage = f"{self._total_count - self._pending_count:,} of {self._total_count:,} fits done"
        if self._finished_count > 1 and self._pending_count and now - self._start_time > 2:
            seconds_per_cell = (now - self._start_time) / (self._finished_count - 1)
            stage += f", about {_format_duration(seconds_per_cell * self._pending_count)} left"
        needs_snapshot = (
            self._count_at_snapshot != self._finished_count
            and now - self._snapshot_time >= _SNAPSHOT_INTERVAL_SECONDS
        )
        if needs_snapshot:
            self._count_at_snapshot, self._snapshot_time = self._finished_count, now
        fraction = 1 - self._pending_count / self._total_count
        self._reporter.report_progress(
            fraction, stage, self._study.get_result if needs_snapshot else None
        )


def _format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{5 * (1 + int(seconds // 5))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5_400 else f"{seconds / 3_600:.1f} h"


def _validate_tables(tables: Sequence[StudyTable], plan: StudyPlan) -> None:
    if not tables:
        raise UserError("The list of tables is empty.", "Add a labelled table.")
    split_count = sum(
        len(table.get_label_budgets(plan)) * table.get_fold_count(plan) for table in tables
    )
    if (cell_count := split_count * plan.repeat_count * len(plan.methods)) > MAX_CELL_COUNT:
        raise UserError(
            f"The study has {cell_count:,} cells, and the limit is {MAX_CELL_COUNT:,}.",
            "Use fewer folds, repeats or label budgets.",
        )
    errors = [_find_table_error(table, plan) for table in tables]
    if all(errors):  # If any table is valid, an invalid one only fails its own cells.
        raise UserError(f"The table {quote_text(tables[0].name)} cannot be studied.", errors[0])


def _find_table_error(table: StudyTable, plan: StudyPlan) -> str:
    try:
        check_dataset(table.dataset)
    except UserError as error:
        return str(error)
    label_count = len(table.dataset.labelled_indices)
    if plan.scheme == "folds" and not table.partitions and label_count < plan.fold_count:
        return f"It has {label_count} labelled rows for {plan.fold_count} folds. Use fewer folds."
    return ""


def _deduplicate_tables(tables: Iterable[StudyTable]) -> list[StudyTable]:
    """Drop repeated tables, which rank tests would count twice, and number clashing names."""
    tables_by_name: dict[str, StudyTable] = {}
    for table in tables:
        candidates = chain([table.name], (f"{table.name} ({number})" for number in count(2)))
        for name in candidates:
            if name not in tables_by_name:
                tables_by_name[name] = table if name == table.name else replace(table, name=name)
                break
            if tables_by_name[name].fingerprint == table.fingerprint:
                break
    return list(tables_by_name.values())


def _describe_table(table: StudyTable, plan: StudyPlan) -> TableMetadata:
    row_count = len(table.dataset.y)
    if table.partitions:
        row_count = len(table.partitions[0].train_indices) + len(table.partitions[0].test_indices)
    shape = row_count, len(table.dataset.features), len(table.dataset.classes)
    budgets, fold_count = table.get_label_budgets(plan), table.get_fold_count(plan)
    text_model = get_text_model_name(table.dataset.features)
    return TableMetadata(
        table.name, table.source, table.target, shape, budgets, fold_count, text_model
    )


def _iter_notices(tables: Sequence[StudyTable]) -> Iterator[str]:
    yield from dict.fromkeys(
        warning for table in tables for warning in describe_text_features(table.dataset.features)[1]
    )
    if names := [table.name for table in tables if table.partitions]:
        yield (
            f"KEEL's partitions of {format_list(names)} are used as they are: with their own folds "
            "and, where they hide labels, their own labelled rows."
        )
    if names := [
        table.name
        for table in tables
        if not table.partitions and len(table.dataset.unlabelled_indices)
    ]:
        yield (
            f"Some rows of {format_list(names)} have no label. They always train and are never "
            "scored, and a share of labels is a share of the other rows."
        )
