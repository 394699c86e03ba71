"""`ssdesk study`: parses a study plan, runs it, and prints or exports the result."""

import argparse
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from ssdesk.cli.outputs import check_input_sources, check_outputs, export_report
from ssdesk.cli.terminal import print_json, print_lines, print_table, show_progress
from ssdesk.cli.text_model import suggest_text_model
from ssdesk.core.errors import UserError
from ssdesk.data.files import make_write_error
from ssdesk.data.scratch import create_scratch_directory, keep_scratch_directory
from ssdesk.data.text.features import TextFeature
from ssdesk.evaluation.pipeline import get_text_model_name
from ssdesk.evaluation.study.export import check_export_path, export_study, get_cell_records
from ssdesk.evaluation.study.method_names import expand_sweep
from ssdesk.evaluation.study.plan import (
    StudyPlan,
    get_default_budgets,
    parse_budgets,
    parse_fraction,
)
from ssdesk.evaluation.study.protocols import find_protocol
from ssdesk.evaluation.study.result import StudyResult
from ssdesk.evaluation.study.runner import Study
from ssdesk.evaluation.study.splits import StudyTable
from ssdesk.evaluation.study.store import CellStore
from ssdesk.evaluation.study.workers import DaskBackend, create_local_backend
from ssdesk.project.study_tables import load_tables_and_samples


def run_study(args: argparse.Namespace) -> None:
    plan = _parse_plan(args)
    plan.validate_plan()
    backend = DaskBackend(args.scheduler) if args.scheduler else create_local_backend(args.jobs)
    check_outputs(args, *args.files)
    if args.out:
        check_export_path(args.out)
    with show_progress() as reporter:
        tables, notices, input_paths = load_tables_and_samples(
            args.files, plan.protocol, reporter, text_model=args.text_model
        )
    check_input_sources(args, input_paths)
    if args.labelled is None and args.per_class is None and not plan.protocol:
        is_partly_labelled = all(
            len(table.dataset.labelled_indices) < len(table.dataset.unlabelled_indices)
            for table in tables
        )
        plan = replace(plan, label_budgets=get_default_budgets(is_partly_labelled))
    study = Study(tables, plan, notices)
    with _open_cell_directory(args.resume, study) as directory:
        with show_progress() as reporter:
            result = study.run(backend, CellStore(directory), reporter)
        if args.out:
            export_study(result, args.out)
        if args.report:
            export_report(args.report, None, [result])
    _print_result(result, _suggest_text_models(tables), args.json)
    if not result.analysis.methods:
        raise UserError("Every cell failed.", result.errors[0][1])


def _parse_plan(args: argparse.Namespace) -> StudyPlan:
    """Return the protocol's plan, or the default one, with the options' overrides."""
    plan = replace(find_protocol(args.protocol or "").plan, seed=args.seed)
    if args.methods is not None:
        names = (name.strip() for name in args.methods.split(","))
        plan = replace(plan, methods=tuple(filter(None, names)))
    if args.sweep is not None:
        plan = replace(plan, methods=expand_sweep(plan.methods, args.sweep))
    if args.per_class is not None:
        plan = replace(plan, label_budgets=parse_budgets(args.per_class, is_per_class=True))
    elif args.labelled is not None:
        plan = replace(plan, label_budgets=parse_budgets(args.labelled, is_per_class=False))
    if args.test in ("folds", "none"):
        plan = replace(plan, scheme="folds" if args.test == "folds" else "transductive")
    elif args.test is not None:
        test_fraction = parse_fraction(args.test, "--test value")
        plan = replace(plan, scheme="holdout", test_fraction=test_fraction)
    return replace(
        plan,
        fold_count=plan.fold_count if args.folds is None else args.folds,
        repeat_count=plan.repeat_count if args.repeats is None else args.repeats,
    )


@contextmanager
def _open_cell_directory(resume_directory: Path | None, study: Study) -> Iterator[Path]:
    """Without --resume, yield a temporary directory, kept on failure if it holds any cells."""
    with ExitStack() as stack:
        try:
            directory = resume_directory or stack.enter_context(create_scratch_directory())
        except OSError as error:
            raise make_write_error(Path(error.filename or "The temp directory"), error) from error
        try:
            yield directory
        except BaseException:
            if len(study.get_result().cells):
                kept_directory = resume_directory or keep_scratch_directory(
                    directory, "ssdesk-study-"
                )
                option = shlex.join(["--resume", str(kept_directory)])
                print(f"ssdesk: To go on, run the same command with {option}", file=sys.stderr)
            raise


def _suggest_text_models(tables: Sequence[StudyTable]) -> list[str]:
    suggestions = []
    for table in tables:
        features = table.dataset.features
        texts_by_column = {
            feature.name: feature.get_encoded().texts
            for feature in features
            if isinstance(feature, TextFeature)
        }
        suggestions += suggest_text_model(get_text_model_name(features), texts_by_column)
    return list(dict.fromkeys(suggestions))


def _print_result(result: StudyResult, notices: list[str], as_json: bool) -> None:
    if as_json:
        print_json(
            {
                "seed": result.plan.seed,
                "summary": result.summary,
                "warnings": list(result.warnings),
                "notices": notices,
                "cells": get_cell_records(result),
            }
        )
        return
    print_lines([result.summary])
    print_lines(result.warnings, "Warning: ")
    print_lines(notices, "Notice: ")
    primary_tables = list(result.score_tables.values())[:1]
    for table in (*primary_tables, *result.statistics_tables, *result.published_tables):
        print_table(table)
    print_lines(result.published_notes)
