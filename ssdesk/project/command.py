"""The command line that reproduces a run."""

import shlex
from collections.abc import Iterator
from dataclasses import fields
from pathlib import PurePath

from ssdesk.core.binning import BinningPlan
from ssdesk.data.text.embedding import NO_TEXT_MODEL
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.methods.hyperparameters import get_hyperparameter_specs
from ssdesk.project.archive import SUFFIX
from ssdesk.project.labels import LabelEdits
from ssdesk.project.project import Project
from ssdesk.project.runs import DEFAULT_THRESHOLD, Run, SelectionRun


def get_read_arguments(
    project: Project, binning: BinningPlan | None, selector: EstimatorConfig | None
) -> tuple[str, ...] | None:
    """The options that reproduce the project's table from its file, or None if no options do."""
    table, edits = project.table, project.edits
    is_edited = (
        edits.renames
        or edits.is_hidden is not None
        or edits.bulk_labels
        or table.options.created_columns
        or edits.annotations != LabelEdits.from_table(table).annotations
    )
    if is_edited or binning or selector or len(table.sources) > 1:
        return None
    return tuple(f"--{name}={value}" for name, value in _iter_read_options(project))


def _iter_read_options(project: Project) -> Iterator[tuple[str, object]]:
    table = project.table
    for option in fields(table.options):
        value = getattr(table.options, option.name)
        if type(value) in (str, int):
            yield option.name.replace("_", "-"), "tab" if value == "\t" else value
    yield from (("missing", text) for text in table.options.missing)
    yield from (("not-missing", text) for text in table.options.not_missing)
    yield from (("kind", f"{name}={kind}") for name, kind in table.options.kinds.items())
    if table.target:
        yield "target", table.target.name
    if table.group:
        yield "group", table.group
    for column in table.columns:
        if column.role in ("id", "ignored") and column.name != table.group:
            yield "ignore", column.name
    text_names = {column.name for column in project.text_columns}
    for column in table.features:
        may_be_ignored = column.kind == "text" and column.name not in text_names
        if may_be_ignored or column.name in project.restored_features:
            yield "use", column.name
    yield from (("rule", rule) for rule in project.rules)


def format_run_command(project: Project, run: Run | SelectionRun) -> str:
    """If no options reproduce the project's edits, the command reads the project file."""
    # Deferred: every run imports this module, and the study modules load slowly.
    from ssdesk.evaluation.study.result import format_path_argument, get_text_model_arguments

    config = run.estimator_configs[-1]
    name = project.table.source.name
    if run.read_arguments is None:
        name = f"{PurePath(name).stem}{SUFFIX}"
    arguments = [
        "ssdesk",
        "label" if isinstance(run, Run) else "select",
        format_path_argument(name),
    ]
    arguments += [
        *(run.read_arguments or ()),
        "--method",
        config.id,
        *["--preset", "paper"] * config.uses_paper_preset,
    ]
    specs = get_hyperparameter_specs(config.estimator_class)
    for key, value in config.changed_hyperparameters.items():
        arguments += ["--set", f"{key}={specs[key].format_value(value)}"]
    if run.read_arguments is None and run.fingerprint != project.fingerprint and run.text_model:
        arguments.append(f"--text-model={run.text_model}")  # The project may name another by now.
    elif run.read_arguments is not None or run.text_model == NO_TEXT_MODEL:
        arguments += get_text_model_arguments(run.text_model)
    if isinstance(run, Run):
        arguments += ["--threshold", f"{run.threshold:.10g}"] * (run.threshold != DEFAULT_THRESHOLD)
        arguments += [f"--total={run.amount_column}"] * (run.amount_column is not None)
        arguments += ["--explain"] * (run.surrogate is not None)
    return shlex.join([*arguments, "--seed", str(config.seed)])
