"""`ssdesk inspect`: prints a table's read options, columns, classes and notices."""

import argparse
from typing import Any

from ssdesk.cli.notices import format_table_notices
from ssdesk.cli.reading import LAYOUT_OPTIONS, load_table, parse_role_overrides
from ssdesk.cli.terminal import print_json, print_lines, print_table, show_progress
from ssdesk.core.formatting import format_count, quote_text
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.result_table import ResultTable
from ssdesk.data.edit import with_role_overrides
from ssdesk.data.table import Table
from ssdesk.data.target import list_target_candidates
from ssdesk.project.archive import is_project
from ssdesk.project.labels import LabelEdits, Labels, resolve_labels
from ssdesk.project.table_summary import build_column_table, summarize_read_options


def run_inspect(args: argparse.Namespace) -> None:
    with show_progress() as reporter:
        table, edits, run_titles = _load_input(args, reporter)
    description = _describe_table(table, resolve_labels(table.row_count, table.target, edits))
    if args.json:
        print_json(description)
        return
    size_text = (
        f"{format_count(table.row_count, 'row')}, {format_count(len(table.columns), 'column')}"
    )
    lines = [f"{table.source.name}: {size_text}."]
    if summary := summarize_read_options(table):
        lines.append(f"Read with {summary}.")
    if table.target is None:
        lines.append("No class column was found. Name one with --target.")
    else:
        label_count_text = format_count(description["labelled_rows"], "labelled row")
        target_name = quote_text(table.target.name)
        lines.append(f"The class column is {target_name}, with {label_count_text}.")
    print_lines([*lines, *run_titles])
    print_lines(format_table_notices(table), "Notice: ")
    if description["classes"]:
        print_table(
            ResultTable("Classes", ("Class", "Labels"), tuple(description["classes"].items()))
        )
    print_table(build_column_table(table))


def _load_input(
    args: argparse.Namespace, reporter: ProgressReporter
) -> tuple[Table, LabelEdits, list[str]]:
    """Return the table, its label edits and, for a project, the titles of its runs."""
    if not is_project(args.file):
        table = with_role_overrides(
            load_table(args, reporter), parse_role_overrides(args), reporter
        )
        return table, LabelEdits.from_table(table), []
    from ssdesk.cli.projects import load_project  # Imports every estimator.

    project = load_project(args, reporter)
    return project.table, project.edits, [run.title for run in project.all_runs]


def _describe_table(table: Table, labels: Labels) -> dict[str, Any]:
    return {
        "rows": table.row_count,
        "target": table.target_name,
        "target_candidates": list(list_target_candidates(table)),
        "group": table.group,
        "labelled_rows": labels.labelled_count,
        "classes": dict(zip(labels.classes, labels.class_counts.tolist(), strict=True)),
        "columns": [
            {
                "name": column.name,
                "kind": column.kind,
                "role": column.role,
                "missing": int(column.is_missing.sum()),
            }
            for column in table.columns
        ],
        "notices": format_table_notices(table),
        "read": {name: getattr(table.used, name) for name in LAYOUT_OPTIONS},
        "sheets": list(table.sheets),
    }
