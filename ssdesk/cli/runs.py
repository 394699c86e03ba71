"""The commands that create or apply a run: `ssdesk label`, `ssdesk select` and `ssdesk apply`."""

import argparse
import math
from dataclasses import replace

import numpy as np

from ssdesk.cli.notices import format_table_notices
from ssdesk.cli.outputs import check_export, check_outputs, check_project_source, export_run_report
from ssdesk.cli.projects import SaveTarget, check_project_argument, find_run, load_project
from ssdesk.cli.reading import parse_read_options
from ssdesk.cli.terminal import print_json, print_lines, print_table, show_progress
from ssdesk.cli.text_model import suggest_text_model
from ssdesk.core.arrays import Floats
from ssdesk.core.formatting import format_exact_percent
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.target import describe_target
from ssdesk.evaluation.accuracy import AccuracyEstimate
from ssdesk.evaluation.accuracy_tables import build_class_table, compute_class_scores
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.evaluation.selection_bias import SelectionBias
from ssdesk.methods.method import parse_estimator
from ssdesk.project.archive import is_project
from ssdesk.project.export import export_columns, export_labels
from ssdesk.project.final_labels import get_final_labels
from ssdesk.project.inference import apply_to_file, get_inherited_options
from ssdesk.project.project import Project
from ssdesk.project.runs import DEFAULT_THRESHOLD, Run, SelectionRun
from ssdesk.project.storage import open_project
from ssdesk.project.totals import check_amount_column, compute_totals
from ssdesk.project.training import run_labeller, run_selector, with_surrogate_rules
from ssdesk.project.verified_labels import describe_verification, get_verified_accuracy

_SPOT_CHECK_HINT = (
    "To check them: --save a project, then use ssdesk queue --kind spot-check and ssdesk merge."
)


def run_label(args: argparse.Namespace) -> None:
    config = _parse_estimator_config(args)
    check_outputs(args, args.file)
    with show_progress() as reporter:
        project = load_project(args, reporter.create_subrange(0, 0.1))
        check_export(args, project.table)
        if args.total is not None:
            check_amount_column(project.table, args.total)
        if args.threshold is not None:
            project = replace(project, threshold=args.threshold)
        run = run_labeller(project, config, reporter.create_subrange(0.1, 0.85))
        run = replace(run, amount_column=args.total or run.amount_column)
        if args.explain and not run.diagnostics.rules:
            run = with_surrogate_rules(project, run, reporter.create_subrange(0.85, 0.9))
        export_warnings = []
        if args.out:
            export_warnings = export_labels(
                project,
                run,
                args.out,
                probabilities=args.probabilities,
                fill=args.fill,
                keep_workbook=args.keep_workbook,
                reporter=reporter.create_subrange(0.9, 1),
            )
        run = _save_and_report(args, project, run, reporter.create_subrange(1, 1))
    warnings = [*filter(None, [run.unlabelled_group_summary]), *run.warnings, *export_warnings]
    (_print_run_json if args.json else _print_run_text)(project, run, warnings)
    if not (args.json or args.out or args.save or args.report):
        print_lines(["", "Nothing was written: add --out FILE to get the labels."])


def _list_notices(project: Project, run: Run | SelectionRun) -> list[str]:
    texts_by_column = {column.name: column.levels for column in project.text_columns}
    return [
        *format_table_notices(project.table),
        *suggest_text_model(run.text_model, texts_by_column),
    ]


def _serialize_estimate(estimate: AccuracyEstimate) -> dict[str, float]:
    return {
        "accuracy": estimate.accuracy,
        "low": estimate.low,
        "high": estimate.high,
        "labels_only": estimate.baseline_accuracy,
        "majority": estimate.majority_accuracy,
    }


def _serialize_bias(bias: SelectionBias) -> dict[str, object]:
    return {
        "reason": bias.difference.code,
        "columns": bias.difference.column_names,
        "accuracy_on_labels": bias.estimate.accuracy,
    }


def _serialize_classes(project: Project, run: Run) -> list[dict[str, object]]:
    """Per class: its counts, and those figures for the unlabelled rows that can be stated."""
    totals = compute_totals(project, run)
    given_counts, predicted_counts = (
        counts[: len(run.classes)] for counts in totals.count_rows_per_class()
    )
    records: list[dict[str, object]] = [
        {"class": name, "given": int(given_count), "filled_in": int(predicted_count)}
        for name, given_count, predicted_count in zip(
            run.classes, given_counts, predicted_counts, strict=True
        )
    ]
    figures: dict[str, Floats] = {}
    if run.estimate is not None:
        precisions, recalls = compute_class_scores(run.estimate, run.classes)
        figures = {"precision": precisions, "recall": recalls}
    for key, measure in zip(("rows", "total"), totals.measures, strict=False):
        if measure.corrected is not None:
            figures[key] = np.column_stack(measure.corrected)[: len(records)]
    for key, matrix in figures.items():
        for record, row in zip(records, matrix.tolist(), strict=True):
            interval = dict(zip(("value", "low", "high"), row, strict=True))
            record[key] = None if math.isnan(row[0]) else interval
    return records


def _print_run_json(project: Project, run: Run, warnings: list[str]) -> None:
    estimate, rules = run.estimate, run.rule_list[0]
    print_json(
        {
            "method": run.pipeline_config.method.id,
            "seed": run.pipeline_config.method.seed,
            "run": run.number,
            "target": run.target,
            "threshold": run.threshold,
            "text_model": run.text_model,
            "summary": run.summary,
            "estimate": estimate and _serialize_estimate(estimate),
            "selection_bias": run.selection_bias and _serialize_bias(run.selection_bias),
            "classes": _serialize_classes(project, run),
            "true_accuracy": run.true_accuracy,
            "warnings": warnings,
            "notices": _list_notices(project, run),
            "findings": list(run.diagnostics.notes),
            "rules": list(rules.rules if rules else ()),
        }
    )


def _print_run_text(project: Project, run: Run, warnings: list[str]) -> None:
    if verified := get_verified_accuracy(project):
        print_lines([f"{verified} {describe_verification(verified)}"])
    print_lines([run.summary])
    if run.labelled_count < project.table.row_count:
        print_lines([get_final_labels(project, run).acceptance_summary])
    if run.selection_bias is not None:
        print_lines([_SPOT_CHECK_HINT])
    print_lines(describe_target(project.table))
    if run.threshold != DEFAULT_THRESHOLD:
        print_lines([f"The acceptance threshold is {format_exact_percent(run.threshold)}."])
    print_lines(warnings, "Warning: ")
    print_lines(_list_notices(project, run), "Notice: ")
    print_table(build_class_table(run.estimate, run.classes, *run.count_rows_per_class()))
    totals = compute_totals(project, run)
    for table in totals.build_tables()[not totals.has_intervals :]:
        print_table(table)
    print_lines(["", *run.diagnostics.notes])
    if rules := run.rule_list[0]:
        from ssdesk.methods.ant_rules.diagnostics import annotate_rules  # A slow import.

        print_lines(["", run.rules_summary])
        print_lines(
            f"{number:3}. {rule}" for number, rule in enumerate(annotate_rules(rules), start=1)
        )


def run_select(args: argparse.Namespace) -> None:
    config = _parse_estimator_config(args)
    check_outputs(args, args.file)
    with show_progress() as reporter:
        project = load_project(args, reporter.create_subrange(0, 0.1))
        run = run_selector(project, config, reporter.create_subrange(0.1, 0.9))
        if args.out:
            export_columns(project, run, args.out, reporter.create_subrange(0.9, 1))
        _save_and_report(args, project, run, reporter.create_subrange(1, 1))
    result = run.result
    if args.json:
        print_json(
            {
                "method": config.id,
                "seed": config.seed,
                "target": project.table.target.name if project.table.target else None,
                "text_model": run.text_model,
                "summary": result.summary,
                "features": list(result.columns),
                "warnings": list(result.warnings),
                "notices": _list_notices(project, run),
            }
        )
        return
    print_lines([result.summary, *result.diagnostics.notes])
    print_lines(describe_target(project.table))
    print_lines(result.warnings, "Warning: ")
    print_lines(_list_notices(project, run), "Notice: ")
    for table in result.result_tables:
        print_table(table)


def run_apply(args: argparse.Namespace) -> None:
    if is_project(args.file):  # The arguments may be swapped.
        check_project_argument(args)
    check_outputs(args, args.file, args.project)
    with show_progress() as reporter:
        project = open_project(args.project, reporter.create_subrange(0, 0.1))
        check_project_source(args, project, args.project)
        run = find_run(project, args)
        if args.threshold is not None:
            run = replace(run, threshold=args.threshold)
        options = parse_read_options(args, get_inherited_options(project))
        result = apply_to_file(
            run, args.file, options, reporter.create_subrange(0.1, 0.8), rules=project.rules
        )
        export_warnings = result.export_labels(
            args.out,
            args.probabilities,
            reporter.create_subrange(0.8, 1),
            fill=args.fill,
            keep_workbook=args.keep_workbook,
        )
    warnings = [*result.warnings, *export_warnings]
    if args.json:
        print_json({"run": run.number, "summary": result.summary, "warnings": warnings})
    else:
        print_lines([result.summary])
        print_lines(warnings, "Warning: ")


def _parse_estimator_config(args: argparse.Namespace) -> EstimatorConfig:
    estimator_class = EstimatorConfig(args.method).estimator_class
    estimator = parse_estimator(
        estimator_class, args.set, args.seed, uses_paper_preset=args.preset == "paper"
    )
    return EstimatorConfig.from_estimator(estimator)


def _save_and_report[R: Run | SelectionRun](
    args: argparse.Namespace, project: Project, run: R, reporter: ProgressReporter
) -> R:
    """Write --save and --report. Return `run` with its number in the saved project."""
    if args.save:
        target: SaveTarget = args.save_target
        run = target.save_run(project, run, reporter)
    if args.report:
        export_run_report(args, args.report, project.with_run(run), run)
    return run
