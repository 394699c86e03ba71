"""The output files of a command: validating their paths, and writing --report."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from ssdesk.core.errors import UserError
from ssdesk.data.files import check_output, get_table_format
from ssdesk.data.table import Table
from ssdesk.project.archive import SUFFIX, is_project
from ssdesk.project.project import Project
from ssdesk.project.runs import Run, SelectionRun
from ssdesk.project.source_guard import check_not_input, check_not_table_source

if TYPE_CHECKING:  # It imports scikit-learn, which a run of Auto does not need.
    from ssdesk.evaluation.study.result import StudyResult


def check_outputs(args: argparse.Namespace, *input_paths: Path) -> None:
    """Reject an unwritable output before any work is done."""
    paths = _get_output_paths(args)
    requirements = {
        "probabilities": "out",
        "fill": "out",
        "keep-workbook": "out",
        "report-rows": "report",
        "report-without-words": "report",
        "report-summary": "report",
    }
    for flag, option in requirements.items():
        if getattr(args, flag.replace("-", "_"), False) and option not in paths:
            raise UserError(f"--{flag} needs --{option}.", f"Add --{option} FILE.")
    for option, path in paths.items():
        # Saving a project over itself only adds the run to it.
        protected = (each for each in input_paths if not (option == "save" and is_project(each)))
        check_output(path, *protected)
    for (option, path), (other_option, other_path) in combinations(paths.items(), 2):
        if path.resolve() == other_path.resolve():
            raise UserError(
                f"--{option} and --{other_option} both name {path.name}.", "Use different files."
            )
    # A study has its own formats, and the suffix of a workbook's copy depends on the workbook.
    if "out" in paths and args.command != "study" and not getattr(args, "keep_workbook", False):
        get_table_format(paths["out"])
    if "report" in paths:
        from ssdesk.report.blocks import check_report_path

        check_report_path(paths["report"])
    if "save" in paths and not is_project(paths["save"]):
        raise UserError(
            f"--save {paths['save'].name} has an unsupported extension.", f"Use {SUFFIX}."
        )


def check_export(args: argparse.Namespace, table: Table) -> None:
    """Reject --keep-workbook if `table` has no workbook that can be copied to --out."""
    if args.keep_workbook:
        from ssdesk.data.workbook_export import check_copy_path

        check_copy_path(table, args.out)


def check_project_source(args: argparse.Namespace, project: Project, project_path: Path) -> None:
    """Reject an output that is the source file of the opened `project`."""
    for path in _get_output_paths(args).values():
        check_not_table_source(path, project.table, project_path)


def check_input_sources(args: argparse.Namespace, input_paths: Sequence[Path]) -> None:
    """Reject an --out or --report that is in `input_paths`, or the source of a project there."""
    for option, path in _get_output_paths(args).items():
        if option != "save":
            check_not_input(path, input_paths)


def _get_output_paths(args: argparse.Namespace) -> dict[str, Path]:
    options = ("out", "report", "save")
    return {option: path for option in options if (path := getattr(args, option, None))}


def export_run_report(
    args: argparse.Namespace, path: Path, project: Project, run: Run | SelectionRun
) -> None:
    """Write the report of `run` with the options --report-* in `args`."""
    if args.report_without_words:
        project = replace(project, report=replace(project.report, includes_words=False))
    with_rows = getattr(args, "report_rows", False)
    with_details = not getattr(args, "report_summary", False)
    export_report(path, project, [run], with_rows=with_rows, with_details=with_details)


def export_report(
    path: Path,
    project: Project | None,
    items: Sequence[Run | SelectionRun | StudyResult],
    *,
    with_rows: bool = False,
    with_details: bool = True,
) -> None:
    """`project` may be None if `items` are studies. Qt is imported only here."""
    from ssdesk.report.build import build_report
    from ssdesk.report.writing import write_report_headless

    report = build_report(project, items, with_rows=with_rows, with_details=with_details)
    write_report_headless(report, path)
