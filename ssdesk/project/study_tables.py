"""Loading files, directories, projects and samples as a study's tables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import quote_text
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.files import make_read_error
from ssdesk.data.read import SUFFIXES, read_source
from ssdesk.data.samples import SAMPLES
from ssdesk.evaluation.study import keel
from ssdesk.evaluation.study.protocols import find_protocol
from ssdesk.evaluation.study.result import CELL_KEYS
from ssdesk.evaluation.study.splits import StudyTable
from ssdesk.project.archive import SUFFIX
from ssdesk.project.opening import open_file, open_sample
from ssdesk.project.project import Project

SAMPLE_PREFIX = "sample:"
_MAX_SEARCH_DEPTH = 2  # KEEL has a directory per table inside a directory per labelled fraction.


class LoadedTables(NamedTuple):
    tables: list[StudyTable]
    notices: list[str]
    files: list[Path]  # Those read as whole tables, which no output may overwrite.


def to_study_table(project: Project, reporter: ProgressReporter = NULL_REPORTER) -> StudyTable:
    """The project's dataset with its hidden labels restored, since a study masks its own."""
    table, source = project.table, project.table.source.name
    if tuple(table.columns_by_name)[: len(CELL_KEYS)] == CELL_KEYS:
        raise UserError("It holds the cells of a study.", "Choose the tables themselves.")
    dataset = project.unhide_labels().encode_dataset(reporter)
    if len(dataset.labelled_indices) == 0:
        raise UserError("No row has a label.", "Use a table whose rows have their classes.")
    target = table.target.name if table.target else ""
    return StudyTable(PurePath(source).stem, dataset, source, target, project.get_group_ids())


def to_open_study_table(project: Project, reporter: ProgressReporter = NULL_REPORTER) -> StudyTable:
    """As `to_study_table`, with the project as the source if its file gives another table."""
    table = to_study_table(project, reporter)
    with suppress(UserError):
        file_table = read_source(project.table.source, reporter=reporter.create_subrange(1, 1))
        unedited = replace(Project.from_table(file_table), text_model=project.text_model)
        if unedited.fingerprint == project.unhide_labels().fingerprint:
            return table
    return replace(table, source=f"{table.name}{SUFFIX}")


def load_tables_and_samples(
    paths: Sequence[Path],
    protocol_id: str,
    reporter: ProgressReporter,
    *,
    text_model: str | None = None,
) -> LoadedTables:
    """As `load_tables`, but a path `sample:ID` names a sample.

    If `paths` hold all the other tables of the protocol's paper, its generated ones are added.
    """
    sample_paths = [path for path in paths if str(path).startswith(SAMPLE_PREFIX)]
    file_paths = [path for path in paths if path not in sample_paths]
    loaded = load_tables(file_paths, protocol_id, reporter, text_model=text_model)
    sample_ids = [str(path).removeprefix(SAMPLE_PREFIX) for path in sample_paths]
    protocol, samples = find_protocol(protocol_id), {sample.id: sample for sample in SAMPLES}
    if set(protocol.table_names) <= {*sample_ids, *(table.name.lower() for table in loaded.tables)}:
        sample_ids += protocol.sample_ids
    for sample_id in dict.fromkeys(sample_ids):
        if sample_id not in samples:
            raise UserError(
                f"There is no sample {sample_id!r}.", f"Use one of: {', '.join(samples)}."
            )
        project = open_sample(samples[sample_id])
        table = to_study_table(replace(project, text_model=text_model or project.text_model))
        loaded.tables.append(replace(table, name=sample_id, source=SAMPLE_PREFIX + sample_id))
    return loaded


def load_tables(
    paths: Sequence[Path],
    protocol: str = "",
    reporter: ProgressReporter = NULL_REPORTER,
    *,
    text_model: str | None = None,
) -> LoadedTables:
    """An unusable file raises UserError, but one in a directory is skipped with a notice.

    If a directory has all the tables of the protocol's paper, only those are loaded. `text_model`
    overrides the default model, and that of a project.
    """
    loaded = LoadedTables([], [], [])
    # A shell expands DIRECTORY/*.dat to its files. A single training file is an ordinary table.
    partitions = {
        key: files for key, files in keel.find_partitions(paths).items() if len(files) > 1
    }
    paths = [*partitions, *(path for path in paths if keel.get_table_key(path) not in partitions)]
    for index, path in enumerate(paths):
        subrange = reporter.create_equal_subrange(index, len(paths))
        if path in partitions:
            table = keel.read_partitions(path.name, partitions[path], subrange)
            loaded.tables.append(replace(table, source=path.resolve().parent.name))
        elif path.is_dir():
            _load_directory(path, find_protocol(protocol).table_names, text_model, loaded, subrange)
        else:
            loaded.tables.append(_load_file(path, text_model, subrange))
            loaded.files.append(path)
    return loaded


def _load_file(path: Path, text_model: str | None, reporter: ProgressReporter) -> StudyTable:
    project = open_file(path, reporter=reporter.create_subrange(0, 0.3))
    project = replace(project, text_model=text_model or project.text_model)
    try:
        table = to_study_table(project, reporter.create_subrange(0.3, 1))
    except UserError as error:
        raise UserError(f"{path.name} cannot be studied.", *error.args) from error
    return replace(table, name=path.stem, source=path.name)


def _load_directory(
    directory: Path,
    paper_table_names: Sequence[str],
    text_model: str | None,
    loaded: LoadedTables,
    reporter: ProgressReporter,
) -> None:
    files = _list_table_files(directory, _MAX_SEARCH_DEPTH)
    partitions = keel.find_partitions(files)
    table_files = [file for file in files if keel.get_table_key(file) not in partitions]
    if paper_table_names and set(paper_table_names) <= {file.stem.lower() for file in table_files}:
        table_files, partitions = (
            [file for file in table_files if file.stem.lower() in paper_table_names],
            {},
        )
    initial_count = len(loaded.tables)
    entries = sorted([*table_files, *partitions])
    for index, path in enumerate(entries):
        stage = f"Reading {path.name}"
        subrange = reporter.create_equal_subrange(index, len(entries)).without_snapshots(stage)
        try:
            if path in partitions:
                table = keel.read_partitions(path.name, partitions[path], subrange)
            else:
                table = _load_file(path, text_model, subrange)
                loaded.files.append(path)
        except UserError as error:
            loaded.notices.append(f"{quote_text(path.name)} is left out: {error}")
        else:
            loaded.tables.append(replace(table, source=directory.resolve().name))
    if len(loaded.tables) == initial_count:
        raise UserError(
            f"The folder {directory} holds no table that can be studied.",
            *loaded.notices[-1:] or ["Choose a folder of tables whose rows have their classes."],
        )


def _list_table_files(directory: Path, depth: int) -> list[Path]:
    try:
        paths = sorted(
            path for path in directory.iterdir() if not path.name.startswith((".", "~$"))
        )
        files = [path for path in paths if path.suffix.lower() in SUFFIXES and path.is_file()]
        subdirectories = [path for path in paths if depth and path.is_dir()]
    except OSError as error:
        raise make_read_error(directory, error, "Check that you may read it.") from error
    return files + [
        file for child in subdirectories for file in _list_table_files(child, depth - 1)
    ]
