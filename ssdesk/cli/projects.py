"""Opening FILE as a project, and --save: a three-way merge of a run into a locked project file."""

import argparse
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count as count_from
from pathlib import Path

from ssdesk.cli.outputs import check_project_source
from ssdesk.cli.reading import parse_kinds, parse_read_options, parse_role_overrides
from ssdesk.cli.terminal import print_diagnostic
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.edit import with_kinds, with_role_overrides
from ssdesk.data.files import build_file_name
from ssdesk.project.archive import is_project
from ssdesk.project.label_rules import parse_rule
from ssdesk.project.labels import LabelEdits
from ssdesk.project.merge import (
    SaveConflictError,
    count_lost_labels,
    describe_work,
    find_equal_run,
    has_same_rows,
    is_equal,
    merge_projects,
)
from ssdesk.project.opening import reread_source
from ssdesk.project.project import Project
from ssdesk.project.runs import Run, SelectionRun
from ssdesk.project.source_guard import check_not_table_source
from ssdesk.project.storage import (
    Checkout,
    check_out_project,
    lock_project,
    open_project,
    read_revision,
    save_project,
)

_RENAME_REMEDY = "Save under another name."


def load_project(args: argparse.Namespace, reporter: ProgressReporter) -> Project:
    """Open FILE and apply the options. Raises if an output would cause data loss.

    With --save, sets `args.save_target`.
    """
    checkout = None
    if is_project(args.file):
        checkout = check_out_project(args.file, reporter)
        project = checkout.project
        check_project_source(args, project, args.file)
        options = parse_read_options(args, project.table.options)
        if options != project.table.options:
            project = reread_source(project, options, reporter)
        table = with_kinds(project.table, parse_kinds(args), reporter)
    else:
        table = args.wait_for_table(reporter)
        project = Project.from_table(table)
    project = project.with_table(with_role_overrides(table, parse_role_overrides(args), reporter))
    project = project.with_added_rules(map(parse_rule, args.rule))
    if text_model := getattr(args, "text_model", None):
        project = replace(project, text_model=text_model)
    if getattr(args, "save", None):
        args.save_target = _prepare_save(args, project, checkout, reporter.create_subrange(1, 1))
    return project


def find_run(project: Project, args: argparse.Namespace) -> Run:
    """The labelling run that --run names, or else the latest."""
    runs = {run.number: run for run in project.runs}
    if not runs:
        raise UserError(
            f"{args.project.name} holds no labelling run.", "Create one with ssdesk label --save."
        )
    if args.run not in (None, *runs):
        raise UserError(
            f"--run {args.run} is not a labelling run of {args.project.name}.",
            f"Use one of: {', '.join(map(str, runs))}.",
        )
    return runs[args.run or max(runs)]


@dataclass(frozen=True)
class SaveTarget:
    path: Path
    checkout: Checkout | None  # Set if `path` is also the command's input.

    def save_run[R: Run | SelectionRun](
        self, project: Project, run: R, reporter: ProgressReporter
    ) -> R:
        """Add `run` to the file's current content, and return it with its number there."""
        with lock_project(self.path, reporter):
            try:
                merged = self._merge_with_stored(project, reporter)
            except UserError as error:
                copy_path = _save_copy(self.path, project.with_run(run), reporter)
                raise SaveConflictError(
                    f"{self.path.name} was changed during the run, and is left as it is.",
                    error.args[0],
                    f"The run is saved in {copy_path} instead.",
                ) from error
            duplicate = None if self.checkout else find_equal_run(merged, run)
            run = duplicate or replace(run, number=merged.next_run_number)
            save_project(merged.with_run(run), self.path, reporter)
        if merged.is_stale(run):
            print_diagnostic(
                f"Run {run.number} is stale in {self.path.name}, whose labels or settings differ "
                "from the run's and were kept."
            )
        return run

    def _merge_with_stored(self, project: Project, reporter: ProgressReporter) -> Project:
        revision = read_revision(self.path)
        if revision is None or (self.checkout and revision == self.checkout.revision):
            return project
        stored = open_project(self.path, reporter)
        if self.checkout is None:
            return _merge_without_base(project, stored)
        if has_same_rows(project, stored):
            # The local changes are only the command's options, which the run records.
            with suppress(SaveConflictError):
                return merge_projects(self.checkout.project, project, stored)
            return stored
        raise SaveConflictError(f"It now holds {describe_work(stored)}.")


def _prepare_save(
    args: argparse.Namespace,
    project: Project,
    checkout: Checkout | None,
    reporter: ProgressReporter,
) -> SaveTarget:
    """Reject, before the run, a --save that would lose content. `checkout` is FILE as opened."""
    path: Path = args.save
    if read_revision(path) is None:
        return SaveTarget(path, None)
    if checkout is not None and path.samefile(args.file):
        _check_losses(path, _list_losses(checkout.project, project))
        return SaveTarget(path, checkout)
    try:
        stored = open_project(path, reporter)
    except UserError as error:
        raise UserError(
            f"--save cannot replace {path.name}.", error.args[0], _RENAME_REMEDY
        ) from error
    add_remedy = f"To add a run to it, give {path.name} as FILE."
    if not has_same_rows(project, stored):
        _check_losses(path, [f"another project: {describe_work(stored)}"], add_remedy)
    _check_losses(path, _list_lost_labels(stored, project), add_remedy)
    if stored.table.source.name != project.table.source.name:  # FILE is a copy of its source.
        for output_path in filter(None, (args.out, args.report)):
            check_not_table_source(output_path, stored.table, path)
    try:
        _merge_without_base(project, stored)
    except SaveConflictError as error:
        raise UserError(
            f"--save cannot replace {path.name}.", *error.args, _RENAME_REMEDY, add_remedy
        ) from error
    return SaveTarget(path, None)


def _merge_without_base(local: Project, stored: Project) -> Project:
    """Merge two projects of one table that have no known common ancestor."""
    is_reproducible = is_equal(stored.edits, LabelEdits.from_table(stored.table)) and any(
        run.read_arguments is not None and run.fingerprint == stored.fingerprint
        for run in stored.all_runs
    )
    # The stored column settings are overridden only if a stored run records them as options.
    superseded = stored if is_reproducible else local
    base = replace(
        Project.from_table(superseded.table),
        restored_features=superseded.restored_features,
        text_model=superseded.text_model,
    )
    if local.threshold is not None:  # Each stored run keeps its own threshold.
        base = replace(base, threshold=stored.threshold)
    return merge_projects(base, local, stored)


def _list_lost_labels(old: Project, new: Project) -> list[str]:
    lost_count = count_lost_labels(old, new)
    return [format_count(lost_count, "typed label")] if lost_count else []


def _list_losses(old: Project, new: Project) -> list[str]:
    """List the content that the command's read options dropped from the opened project."""
    run_count = len(old.all_runs) - len(new.all_runs)
    losses = {
        format_count(run_count, "run"): run_count > 0,
        "the renamed classes": old.edits.renames != new.edits.renames,
        "the choice of hidden labels": not is_equal(old.edits.is_hidden, new.edits.is_hidden),
        "the rules": not set(old.rules) <= set(new.rules),
        "the cuts": old.binning != new.binning,
        "the feature selection": old.selector != new.selector,
    }
    return _list_lost_labels(old, new) + [title for title, is_lost in losses.items() if is_lost]


def _check_losses(path: Path, losses: list[str], *remedies: str) -> None:
    if losses:
        message = f"Saving over {path.name} would lose {' and '.join(losses)}."
        raise UserError(message, _RENAME_REMEDY, *remedies)


def _save_copy(path: Path, project: Project, reporter: ProgressReporter) -> Path:
    """Save `project` as the first free `STEM-conflict-N.ssdesk` beside `path`."""
    names = (build_file_name(path.stem, f"-conflict-{n}{path.suffix}") for n in count_from(1))
    while True:
        copy_path = path.with_name(next(names))
        with lock_project(copy_path, reporter):
            if not copy_path.exists():
                save_project(project, copy_path, reporter)
                return copy_path


def check_project_argument(args: argparse.Namespace) -> None:
    if args.project.is_file() and not is_project(args.project):
        raise UserError(
            f"The argument PROJECT is {args.project.name}, which is not a project.",
            "Create one with ssdesk label --save, and give it first.",
        )
