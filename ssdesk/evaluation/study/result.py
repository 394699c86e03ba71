"""The serializable result of a finished or partial study, and the command that reproduces it."""

import shlex
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.formatting import format_count, quote_text
from ssdesk.core.progress import Snapshot
from ssdesk.core.result_table import ResultTable
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.text.embedding import DEFAULT_TEXT_MODEL
from ssdesk.evaluation.study.analysis import StudyAnalysis, collect_study_warnings, summarize_study
from ssdesk.evaluation.study.plan import (
    METRICS,
    LabelBudget,
    StudyPlan,
    format_budgets,
    format_fraction,
)
from ssdesk.evaluation.study.protocols import find_protocol
from ssdesk.evaluation.study.published_tables import build_published_tables, describe_publication
from ssdesk.evaluation.study.result_tables import build_score_table, build_statistics_tables

CELL_KEYS = ("table", "method", "labelled", "repeat", "fold")  # The first columns of `frame`.


@serializable("study-table")
class TableMetadata:
    name: str = stored("name")
    source: str = stored("source")  # The base name of the file or directory.
    target: str = stored("target")
    shape: tuple[int, int, int] = stored("shape")  # Row, feature and class counts.
    label_budgets: tuple[LabelBudget, ...] = stored("label_budgets")
    fold_count: int = stored("fold_count")
    text_model: str | None = stored("text_model", default=None)  # None without text.


@serializable("study", eq=False)
class StudyResult(Snapshot):
    """The arrays have one row per finished cell, in the order of the plan."""

    plan: StudyPlan = stored("plan")
    tables: tuple[TableMetadata, ...] = stored("tables")
    # (n, 5): the indices of the table, its label budget, the method, the repeat and the fold.
    cells: Ints = stored("cells")
    scores: dict[str, Floats] = stored("scores")  # (n,) per metric; NaN where a cell has none.
    errors: tuple[tuple[int, str], ...] = stored("errors", default=())  # (cell index, message)
    notices: tuple[str, ...] = stored("notices", default=())  # From reading the tables.

    @property
    def planned_cell_count(self) -> int:
        split_count = sum(len(table.label_budgets) * table.fold_count for table in self.tables)
        return split_count * self.plan.repeat_count * len(self.plan.methods)

    @property
    def is_finished(self) -> bool:
        return len(self.cells) == self.planned_cell_count

    @cached_property
    def frame(self) -> pd.DataFrame:
        """One row per cell, with the columns `CELL_KEYS`, the metrics and "error"."""
        table_indices, budget_indices, method_indices, repeats, folds = self.cells.T
        table_names = [table.name for table in self.tables]
        budgets = [budget for table in self.tables for budget in table.label_budgets]
        offsets = np.cumsum([0, *(len(table.label_budgets) for table in self.tables)])
        errors = np.full(len(self.cells), None, dtype=object)
        for index, message in self.errors:
            errors[index] = message
        return pd.DataFrame(
            {
                "table": pd.Categorical.from_codes(table_indices, table_names),
                "method": pd.Categorical.from_codes(method_indices, list(self.plan.methods)),
                "labelled": _create_budget_column(budgets, offsets[table_indices] + budget_indices),
                "repeat": repeats,
                "fold": folds,
                **{name: self.scores.get(name, np.full(len(folds), np.nan)) for name in METRICS},
                "error": pd.Series(errors, dtype=object),
            }
        )

    @cached_property
    def analysis(self) -> StudyAnalysis:
        return StudyAnalysis(self.plan, self.frame)

    @property
    def title(self) -> str:
        if len(self.tables) > 1:
            scope = format_count(len(self.tables), "table")
        else:
            scope = quote_text(self.tables[0].name)
        title = f"{format_count(len(self.plan.methods), 'method')} on {scope}"
        protocol_title = find_protocol(self.plan.protocol).title
        return f"{protocol_title}: {title}" if protocol_title else title

    @cached_property
    def summary(self) -> str:
        return summarize_study(self.analysis)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        return collect_study_warnings(self.analysis, self.planned_cell_count) + self.notices

    @cached_property
    def score_tables(self) -> dict[str, ResultTable]:
        """By metric, for each metric that any cell has."""
        return {name: build_score_table(self.analysis, name) for name in self.analysis.metrics}

    @cached_property
    def statistics_tables(self) -> tuple[ResultTable, ...]:
        header = ("Table", "Rows", "Columns", "Classes", "Class column")
        rows = tuple((table.name, *table.shape, table.target) for table in self.tables)
        return (*build_statistics_tables(self.analysis), ResultTable("Tables", header, rows))

    @cached_property
    def published_tables(self) -> tuple[ResultTable, ...]:
        """The figures of the protocol's paper beside this study's."""
        return build_published_tables(self.analysis)

    @property
    def published_notes(self) -> tuple[str, ...]:
        return describe_publication(self.analysis) if self.published_tables else ()

    @property
    def result_tables(self) -> tuple[ResultTable, ...]:
        return (*self.published_tables, *self.statistics_tables, *self.score_tables.values())

    @property
    def command(self) -> str:
        # Different text models can only come from projects, which name their own.
        text_models = {table.text_model for table in self.tables} - {None}
        text_model = text_models.pop() if len(text_models) == 1 else None
        return format_study_command(self.plan, (table.source for table in self.tables), text_model)


def _create_budget_column(budgets: list[LabelBudget], indices: Ints) -> pd.Categorical:
    """The object dtype keeps a budget of 4 per class an int beside a fraction of 0.1."""
    categories, codes = np.unique(np.array(budgets, dtype=object), return_inverse=True)
    return pd.Categorical.from_codes(codes[indices], pd.Index(categories, dtype=object))


def format_study_command(
    plan: StudyPlan, sources: Iterable[str], text_model: str | None = None
) -> str:
    defaults = find_protocol(plan.protocol).plan
    arguments = ["ssdesk", "study", *map(format_path_argument, dict.fromkeys(sources))]
    if plan.protocol:
        arguments += ["--protocol", plan.protocol]
    arguments += ["--methods", ",".join(plan.methods)]
    budget_option = "--per-class" if isinstance(plan.label_budgets[0], int) else "--labelled"
    arguments += [budget_option, format_budgets(plan.label_budgets)]
    if (plan.scheme, plan.test_fraction) != (defaults.scheme, defaults.test_fraction):
        keyword = {"folds": "folds", "transductive": "none"}.get(plan.scheme)
        arguments += ["--test", keyword or format_fraction(plan.test_fraction)]
    arguments += ["--folds", str(plan.fold_count), "--repeats", str(plan.repeat_count)]
    return shlex.join([*arguments, *get_text_model_arguments(text_model), "--seed", str(plan.seed)])


def get_text_model_arguments(text_model: str | None) -> list[str]:
    return [] if text_model in (None, DEFAULT_TEXT_MODEL) else [f"--text-model={text_model}"]


def format_path_argument(name: str) -> str:
    """Prefix a file name that would otherwise be parsed as an option."""
    return f"./{name}" if name.startswith("-") else name
