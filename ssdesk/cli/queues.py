"""The commands `queue` and `merge`: the review queues as files for a person to fill in."""

import argparse

from ssdesk.cli.outputs import check_outputs, check_project_source
from ssdesk.cli.projects import check_project_argument
from ssdesk.cli.terminal import print_json, print_lines, print_table, show_progress
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, quote_text
from ssdesk.data.table import LABEL_COLUMN
from ssdesk.project.final_labels import find_latest_compatible_run
from ssdesk.project.labels import Annotation, AnnotationOrigin
from ssdesk.project.queue_files import (
    build_conflict_table,
    export_queue,
    find_similar_classes,
    read_queue,
)
from ssdesk.project.review import build_queue, build_unsure_queue, summarize_spot_checks
from ssdesk.project.runs import SPOT_CHECK_SIZE
from ssdesk.project.storage import lock_project, open_project, save_project

_ORIGINS: dict[str, AnnotationOrigin] = {
    "next": "queue",
    "spot-check": "spot check",
    "doubtful": "correction",
}
_DEFAULT_QUEUE_SIZE = 20


def run_queue(args: argparse.Namespace) -> None:
    check_project_argument(args)
    check_outputs(args, args.project)
    with show_progress() as reporter:
        project = open_project(args.project, reporter.create_subrange(0, 0.1))
        check_project_source(args, project, args.project)
        if args.kind == "unsure":
            queue = build_unsure_queue(project, args.count, args.class_name)
        else:
            default_size = SPOT_CHECK_SIZE if args.kind == "spot-check" else _DEFAULT_QUEUE_SIZE
            queue = build_queue(
                project,
                _ORIGINS[args.kind],
                args.count or default_size,
                reporter=reporter.create_subrange(0.1, 0.9),
                class_name=args.class_name,
                seed=args.seed,
            )
        if not queue.row_indices:
            raise UserError(f"{args.project.name} has no rows for --kind {args.kind}.")
        export_queue(project, queue, args.out, reporter.create_subrange(0.9, 1))
    if args.json:
        print_json({"kind": args.kind, "rows": [index + 1 for index in queue.row_indices]})
    else:
        summary = f"Wrote {format_count(len(queue.row_indices), 'row')} to {args.out.name}."
        print_lines([f"{summary} Fill in {LABEL_COLUMN}, then give the file to ssdesk merge."])


def run_merge(args: argparse.Namespace) -> None:
    check_project_argument(args)
    with show_progress() as reporter, lock_project(args.project, reporter):
        project = open_project(args.project, reporter.create_subrange(0, 0.4))
        imported = read_queue(project, args.file, reporter.create_subrange(0.4, 0.6))
        similar_classes = {} if args.replace else find_similar_classes(project, imported)
        accepted: list[Annotation] = []
        conflicts: list[Annotation] = []
        for label in imported.agreed:
            (conflicts if label.class_name in similar_classes else accepted).append(label)
        for label in imported.conflicts:  # A doubtful label is sent out in order to be replaced.
            is_expected = label.origin == "correction" and label.class_name not in similar_classes
            (accepted if args.replace or is_expected else conflicts).append(label)
        merged = project.with_annotations(accepted)
        if accepted:
            save_project(merged, args.project, reporter.create_subrange(0.6, 1))
    run = find_latest_compatible_run(merged)
    check_summary = summarize_spot_checks(merged, run) if run else ""
    conflict_table = build_conflict_table(project, conflicts)
    summary = f"Merged {format_count(len(accepted), 'label')}. {check_summary}".strip()
    warnings = [
        f"The class {quote_text(name)} is new, and close to {quote_text(similar_name)}. Correct "
        "the file, or add it with --replace."
        for name, similar_name in similar_classes.items()
    ]
    warnings += imported.warnings
    if args.json:
        keys = "row", "project", "file"
        conflict_records = [dict(zip(keys, row, strict=True)) for row in conflict_table.rows]
        print_json(
            {
                "summary": summary,
                "merged": len(accepted),
                "conflicts": conflict_records,
                "warnings": warnings,
            }
        )
        return
    print_lines([summary, *warnings])
    if conflicts:
        print_table(conflict_table)
        print_lines(["", "These rows keep your class. With --replace they take the file's."])
