"""`ssdesk append`: add a file's rows to a saved project."""

import argparse

from ssdesk.cli.projects import check_project_argument
from ssdesk.cli.reading import parse_read_options
from ssdesk.cli.terminal import print_json, print_lines, show_progress
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count
from ssdesk.project.append import append_rows, plan_append
from ssdesk.project.inference import get_inherited_options
from ssdesk.project.storage import lock_project, open_project, save_project


def run_append(args: argparse.Namespace) -> None:
    check_project_argument(args)
    # The lock is held from reading to writing, since other rows cannot be merged.
    with show_progress() as reporter, lock_project(args.project, reporter):
        project = open_project(args.project, reporter.create_subrange(0, 0.1))
        options = parse_read_options(args, get_inherited_options(project))
        plan = plan_append(project, args.file, options, reporter.create_subrange(0.1, 0.5))
        if plan.duplicate_count and args.duplicates is None:
            raise UserError(
                f"{args.project.name} already has {plan.duplicate_count:,} of the "
                f"{format_count(plan.file_table.row_count, 'row')} in {args.file.name}.",
                "Add --duplicates skip to leave them out, or --duplicates keep to add them again.",
            )
        result = append_rows(
            project,
            plan,
            skip_duplicates=args.duplicates == "skip",
            reporter=reporter.create_subrange(0.5, 0.9),
        )
        save_project(result.project, args.project, reporter.create_subrange(0.9, 1))
    if args.json:
        print_json(
            {
                "added": result.added_count,
                "skipped": result.skipped_count,
                "rows": result.project.table.row_count,
                "summary": result.summary,
                "warnings": result.warnings,
            }
        )
    else:
        print_lines([result.summary])
        print_lines(result.warnings, "Warning: ")
