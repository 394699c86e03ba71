"""`ssdesk report`: the report of a saved run. It fits no model, and leaves the project as it is."""

import argparse
from dataclasses import replace

from ssdesk.cli.outputs import check_outputs, check_project_source, export_run_report
from ssdesk.cli.projects import check_project_argument, find_run
from ssdesk.cli.terminal import print_json, print_lines, show_progress
from ssdesk.project.storage import open_project
from ssdesk.project.totals import check_amount_column


def run_report(args: argparse.Namespace) -> None:
    check_project_argument(args)
    check_outputs(args, args.project)
    with show_progress() as reporter:
        project = open_project(args.project, reporter)
        check_project_source(args, project, args.project)
        run = find_run(project, args)
        if args.total is not None:
            check_amount_column(project.table, args.total)
            run = replace(run, amount_column=args.total)
        if args.title is not None:
            project = replace(project, report=replace(project.report, title=args.title))
        export_run_report(args, args.report, project, run)
    is_stale = project.is_stale(run)
    if args.json:
        print_json({"run": run.number, "stale": is_stale})
    else:
        print_lines([f"Wrote the report of run {run.number}{', which is stale' * is_stale}."])
