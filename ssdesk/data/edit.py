"""Change the kinds and roles of columns, create a class column, and concatenate tables."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list, quote_text
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.column_names import match_column_names
from ssdesk.data.leakage import LEAKAGE_CODE, exclude_leaking_columns
from ssdesk.data.limits import MAX_CLASSES
from ssdesk.data.notices import (
    ROLE_CODES,
    Notice,
    assign_column,
    assign_source,
    create_notice,
)
from ssdesk.data.readers.cells import Cells, ColumnDeclaration, build_column_names
from ssdesk.data.readers.dispatch import open_source_cells
from ssdesk.data.roles import (
    assign_role,
    count_distinct,
    create_role_notices,
    infer_role,
    is_added_column,
)
from ssdesk.data.table import (
    ADDED_PREFIX,
    Column,
    Kind,
    Role,
    Table,
    TableSource,
    create_empty_column,
)
from ssdesk.data.target import remove_ambiguity_notice, restore_exported_labels
from ssdesk.data.type_inference.category_column import convert_to_target, create_class_count_error
from ssdesk.data.type_inference.column_reader import ColumnReader, TypedColumn, check_kinds
from ssdesk.data.type_inference.spellings import recode_levels


@dataclass(frozen=True)
class RoleOverrides:
    """The columns that a user names, on the command line or in `read_table`."""

    target: str | None = None
    ignore: Sequence[str] = ()
    group: str | None = None
    use: Sequence[str] = ()


def with_role_overrides(
    table: Table, overrides: RoleOverrides, reporter: ProgressReporter = NULL_REPORTER
) -> Table:
    """An id that is ignored stays an id, and so stays in an export of chosen columns."""
    roles: dict[str, Role] = dict.fromkeys(overrides.use, "feature")
    roles |= {name: "ignored" for name in overrides.ignore if table.get_column(name).role != "id"}
    if overrides.target is not None:
        roles[overrides.target] = "target"
    table = with_roles(table, roles, reporter)
    return table if overrides.group is None else with_group(table, overrides.group)


def with_kinds(
    table: Table, kinds: Mapping[str, Kind], reporter: ProgressReporter = NULL_REPORTER
) -> Table:
    """Read these columns again. Roles stay, unless a feature becomes text of ids or contacts."""
    check_kinds(kinds)
    changed = {name: kind for name, kind in kinds.items() if table.get_column(name).kind != kind}
    if table.target is not None and table.target.name in changed:
        raise UserError(
            f"{quote_text(table.target.name)} is the class column, which is always a category.",
            "Choose another class column first.",
        )
    typed = _reread_columns(table, changed, reporter)
    columns = []
    for name, result in typed.items():
        role = table.get_column(name).role
        if role == "feature" and result.column.kind == "text":
            role = infer_role(result.column)
        columns.append(replace(result.column, role=role))
    table = _replace_columns(
        table, columns, {name: result.notices for name, result in typed.items()}
    )
    sources = tuple(
        replace(source, options=replace(source.options, kinds={**table.options.kinds, **kinds}))
        for source in table.sources
    )
    return replace(table, sources=sources)


def with_roles(
    table: Table, roles: Mapping[str, Role], reporter: ProgressReporter = NULL_REPORTER
) -> Table:
    """A new class column replaces the old one, whose kind and role are inferred again."""
    if table.target is not None and roles.get(table.target.name) == "target":
        table = remove_ambiguity_notice(table)
    requested_names = list(roles)
    roles = {name: role for name, role in roles.items() if table.get_column(name).role != role}
    _check_roles(table, roles)
    new_target = next((name for name, role in roles.items() if role == "target"), None)
    kinds: dict[str, Kind | None] = {}
    if table.target is not None and (new_target is not None or table.target.name in roles):
        kinds[table.target.name] = table.options.kinds.get(table.target.name)
        table = _restore_leaking_columns(table, excluded_names=requested_names)
    if new_target is not None:
        kinds[new_target] = "category"
    typed = _reread_columns(table, kinds, reporter, target_name=new_target)
    notices = {name: result.notices for name, result in typed.items()}
    columns = {name: result.column for name, result in typed.items()}
    for name, role in roles.items():
        columns[name] = replace(columns.get(name, table.get_column(name)), role=role)
    table = _replace_columns(table, columns.values(), notices)
    if typed:
        table = exclude_leaking_columns(restore_exported_labels(table), requested_names)
    if roles.get(table.group or "") in ("feature", "target"):
        return replace(table, group=None)
    return table


def clear_target(table: Table, reporter: ProgressReporter = NULL_REPORTER) -> Table:
    """Give the class column the kind and role that the reader gives any other column."""
    if table.target is None:
        return table
    name = table.target.name
    typed = _reread_columns(table, {name: table.options.kinds.get(name)}, reporter)[name]
    table = _replace_columns(_restore_leaking_columns(table), [typed.column], {name: typed.notices})
    return restore_exported_labels(table)


def create_target(table: Table, name: str, reporter: ProgressReporter = NULL_REPORTER) -> Table:
    """Append an empty class column, which is in no source but in every export."""
    name = " ".join(unicodedata.normalize("NFC", name).replace("\0", "").split())
    if not name:
        raise UserError("The class column needs a name.", "Type one, such as Category.")
    if name.startswith((ADDED_PREFIX, "=", "'")):
        raise UserError(
            f"The name {quote_text(name)} is invalid.",
            f"Type one that does not start with {ADDED_PREFIX}, = or an apostrophe.",
        )
    existing_name = match_column_names([name], table.columns_by_name).get(name, name)
    if existing_name in table.columns_by_name:
        raise UserError(
            f"The table already has a column named {quote_text(existing_name)}.",
            "Choose it as the class column, or type another name.",
        )
    table = _append_empty_columns(clear_target(table, reporter), [name])
    return _replace_columns(table, [replace(table.get_column(name), role="target")], {})


def with_group(table: Table, name: str | None) -> Table:
    """The group column is never learnt from."""
    if name is not None and table.get_column(name).role == "target":
        raise UserError(
            f"{quote_text(name)} is the class column, so it cannot be the group.",
            "Group by a column such as a patient's or a customer's id.",
        )
    if name is not None and table.get_column(name).role == "feature":
        table = with_roles(table, {name: "ignored"})
    return replace(table, group=name)


def concatenate_tables(
    first: Table, second: Table, reporter: ProgressReporter = NULL_REPORTER
) -> Table:
    """The rows of `first`, then those of `second`, with the columns' kinds and roles in `first`.

    Columns are matched as by `match_column_names`. Those that only `second` has are left out, and
    it may lack any but a feature. The rows of `first` keep their ids and indices.
    """
    matches = match_column_names(second.columns_by_name, first.columns_by_name)
    second_names = [matches.get(name, name) for name in second.columns_by_name]
    absent_names = [name for name in first.columns_by_name if name not in second_names]
    if absent_features := [each.name for each in first.features if each.name in absent_names]:
        raise UserError(
            f"{second.source.name} lacks {format_list(absent_features, limit=12)}, which "
            f"{first.source.name} has.",
            "Add or rename the column, or set it aside first.",
        )
    extra_names = [name for name in second_names if name not in first.columns_by_name]
    # An export's own columns tell its predictions from its labels, so they stay.
    first = _append_empty_columns(first, list(filter(is_added_column, extra_names)))
    extra_names = [name for name in extra_names if not is_added_column(name)]
    second_sources = _with_created_columns(second.sources, absent_names)
    if matches:
        second_sources = tuple(
            replace(each, options=replace(each.options, known_names=tuple(first.columns_by_name)))
            for each in second_sources
        )
    for source in (sources := (*first.sources, *second_sources)):
        if source.layout is None:
            raise UserError(
                f"The project's rows cannot be aligned with {source.file.name}.",
                "Open that file again.",
            )
    source_notices = [
        replace(notice, source_name=notice.source_name or second.source.name)
        for notice in second.notice_records
        if notice.column_name is None and notice.code not in ROLE_CODES
    ]
    if extra_names:
        notice = create_notice("extra_columns", names=tuple(extra_names))
        source_notices += assign_source([notice], second.source.name)
    table = replace(first, sources=sources, notice_records=(*first.notice_records, *source_notices))
    kinds = {column.name: column.kind for column in first.columns}
    typed = _reread_columns(table, kinds, reporter, first.target_name)
    columns = [replace(typed[column.name].column, role=column.role) for column in first.columns]
    table = _replace_columns(
        table, columns, {name: result.notices for name, result in typed.items()}
    )
    return restore_exported_labels(table)


def _append_empty_columns(table: Table, names: Sequence[str]) -> Table:
    columns = (*table.columns, *(create_empty_column(name, table.row_count) for name in names))
    return replace(table, sources=_with_created_columns(table.sources, names), columns=columns)


def _with_created_columns(
    sources: Sequence[TableSource], names: Sequence[str]
) -> tuple[TableSource, ...]:
    def add_names(source: TableSource) -> TableSource:
        created_columns = tuple(dict.fromkeys([*source.options.created_columns, *names]))
        return replace(source, options=replace(source.options, created_columns=created_columns))

    return tuple(map(add_names, sources))


def _restore_leaking_columns(table: Table, excluded_names: Collection[str] = ()) -> Table:
    """Make features of the columns that were set aside for leaking the present target."""
    columns = [
        replace(table.get_column(notice.column_name), role="feature")
        for notice in table.notice_records
        if notice.code == LEAKAGE_CODE
        and notice.column_name
        and notice.column_name not in (*excluded_names, table.group)
    ]
    return _replace_columns(table, columns, {})


def _check_roles(table: Table, roles: Mapping[str, Role]) -> None:
    targets = [name for name, role in roles.items() if role == "target"]
    if len(targets) > 1:
        raise UserError(f"{format_list(targets)} cannot all be the class column.", "Choose one.")
    for name, role in roles.items():
        column = table.get_column(name)
        if role not in get_args(Role):
            raise UserError(
                f"Column {quote_text(name)} cannot have the role {quote_text(str(role))}.",
                f"Use one of {format_list(get_args(Role))}.",
            )
        if role == "feature" and is_added_column(name):
            raise UserError(
                f"{quote_text(name)} was added by an earlier export, and would leak the labels.",
                "Leave it set aside.",
            )
        if (
            role == "target"
            and column.kind == "number"
            and (class_count := count_distinct(column.values)) > MAX_CLASSES
        ):
            raise create_class_count_error(name, class_count)


def _reread_columns(
    table: Table,
    kinds: Mapping[str, Kind | None],
    reporter: ProgressReporter,
    target_name: str | None = None,
) -> dict[str, TypedColumn]:
    """The columns of `kinds` with their default roles, and `target_name` as the class column."""
    if not kinds:
        return {}
    fraction = 1 / len(table.sources)
    cells, typed = _read_source_columns(
        table, table.sources[0], kinds, reporter.create_subrange(0, fraction)
    )
    for source_index, source in enumerate(table.sources[1:], start=1):
        first_kinds = {name: result.column.kind for name, result in typed.items()}
        subrange = reporter.create_equal_subrange(source_index, len(table.sources))
        for name, result in _read_source_columns(table, source, first_kinds, subrange)[1].items():
            typed[name] = TypedColumn(
                _concatenate_columns(typed[name].column, result.column),
                typed[name].notices + assign_source(result.notices, source.file.name),
            )
    for index, name in enumerate(build_column_names(cells)[0]):
        if name not in typed:
            continue
        result = typed[name]
        if name == target_name:
            levels = cells.declarations.get(index, ColumnDeclaration()).levels
            column, notices = convert_to_target(result.column, table.options, levels)
        else:
            is_first = name == table.columns[0].name
            column = assign_role(result.column, index, cells, is_first, table.options.kinds)
            notices = []
        typed[name] = replace(result, column=column, notices=result.notices + notices)
    return typed


def _read_source_columns(
    table: Table, source: TableSource, kinds: Mapping[str, Kind | None], reporter: ProgressReporter
) -> tuple[Cells, dict[str, TypedColumn]]:
    cells = open_source_cells(table, source, reporter.create_subrange(0, 0.2))
    names, _ = build_column_names(cells)
    requested = {index: kinds[name] for index, name in enumerate(names) if name in kinds}
    reader = ColumnReader(source.file.name, cells, names, table.options.spellings)
    typed = reader.read_columns(requested, reporter.create_subrange(0.2, 1))
    return cells, {names[index]: result for index, result in typed.items()}


def _concatenate_columns(first: Column, second: Column) -> Column:
    if first.kind in ("number", "date"):
        return replace(first, values=np.concatenate([first.values, second.values]))
    second_codes = np.where(second.values < 0, -1, second.values + len(first.levels))
    codes = np.concatenate([first.values, second_codes])
    values, levels = recode_levels(codes, first.levels + second.levels, {})
    respelled_parts = [
        column.respelled_rows + offset
        for column, offset in ((first, 0), (second, len(first.values)))
        if column.respelled_rows is not None
    ]
    respelled_rows = np.concatenate(respelled_parts) if respelled_parts else None
    return replace(first, values=values, levels=levels, respelled_rows=respelled_rows)


def _replace_columns(
    table: Table, changed: Iterable[Column], notices_by_name: Mapping[str, Sequence[Notice]]
) -> Table:
    """Replace columns, the notices of those in `notices_by_name`, and all notices of roles."""
    by_name = {column.name: column for column in changed}
    if not by_name:
        return table
    columns = tuple(by_name.get(column.name, column) for column in table.columns)
    ignored_names = {column.name for column in columns if column.role == "ignored"}
    has_target = any(column.role == "target" for column in columns)

    def is_current(notice: Notice) -> bool:
        if notice.code == LEAKAGE_CODE:
            return notice.column_name in ignored_names
        if notice.code == "undecided_target":
            return not has_target
        return notice.code not in ROLE_CODES and notice.column_name not in notices_by_name

    notices = list(filter(is_current, table.notice_records))
    for name, column_notices in notices_by_name.items():
        notices += assign_column(column_notices, name)
    notices += create_role_notices(columns) + _update_format_1_notices(table, columns)
    return replace(table, columns=columns, notice_records=tuple(notices))


def _update_format_1_notices(table: Table, columns: Sequence[Column]) -> list[Notice]:
    """The notices of dates and texts that format 1 set aside, without those that changed since."""
    notices = []
    for notice in table.notice_records:
        if kind := {"date_columns": "date", "text_columns": "text"}.get(notice.code):
            names = tuple(
                new.name
                for old, new in zip(table.columns, columns, strict=True)
                if old.role == new.role == "ignored" and old.kind == new.kind == kind
            )
            notices += [create_notice(notice.code, names=names)] if names else []
    return notices
