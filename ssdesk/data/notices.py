"""Notices: records of how a table was read, their message templates, and their redaction."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from string import Formatter
from typing import Any, NamedTuple

from ssdesk.core.formatting import format_list, quote_text
from ssdesk.core.serialization import serializable, stored

type Parameter = int | str | tuple[str, ...] | tuple[int, ...]

MAX_LISTED_ROWS = 10
_MAX_COLUMN_NOTICES = 20


@serializable("notice")
class Notice:
    code: str = stored("code")  # A key of TEMPLATES.
    parameters: Mapping[str, Parameter] = stored("parameters", default_factory=dict)
    # Reading this column again replaces the notice.
    column_name: str | None = stored("column_name", default=None)
    # None for the table as a whole, and for its first source.
    source_name: str | None = stored("source_name", default=None)


class Template(NamedTuple):
    """Format strings for `_NoticeFormatter`. For a column, they continue "Column “name” "."""

    text: str
    cell_parameters: tuple[str, ...] = ()  # The parameters that hold cell contents.
    redacted_text: str | None = None  # Replaces `text` where cells must not be shown.


def _create_skipped_template(nouns: str) -> Template:
    """`nouns` is "singular|plural"."""
    return Template(
        f"Left out {{row_count:,}} {{row_count:{nouns}}} ({{row_count:row|rows}} "
        "{row_numbers:numbers} of the file). Exports keep such rows in place, with no label."
    )


def _create_failures_template(noun: str) -> Template:
    prefix = f"has {{cell_count:,}} {{cell_count:cell|cells}} with no {noun}, taken as missing: "
    return Template(
        prefix + "the first is {cell:quoted} in row {row_number:,}.",
        ("cell",),
        prefix + "the first is in row {row_number:,}.",
    )


_ROLE_PREDICATES = {
    "id_columns": "set aside: an id says nothing about other rows",
    "constant_columns": "constant, and cannot tell rows apart",
    "exported_columns": "set aside: ssdesk never learns from what an earlier export added",
    "empty_columns": "set aside: an empty column has nothing to learn from",
    "contact_columns": "set aside: e-mail addresses and phone numbers are used only if you make "
    "them features",
    # Only in projects of format 1, in which these kinds were not features by default.
    "date_columns": "set aside: a date is used only if you make it a feature",
    "text_columns": "set aside: free text hardly ever repeats",
}
ROLE_CODES = frozenset({*_ROLE_PREDICATES, "undecided_target"})

# Codes and parameter names are part of the project format. The wording is not.
TEMPLATES: Mapping[str, Template] = {
    # Sources
    "fallback_encoding": Template(
        "The file is not UTF-8, and was read as Windows-1252. If letters look wrong, choose "
        "another encoding."
    ),
    "default_sheet": Template(
        "Read the sheet {sheet:quoted}. The workbook also has {other_sheets:list}."
    ),
    "hidden_columns": Template(
        "The sheet hides {names:length} {names:column|columns}: {names:long_list}. Hidden columns "
        "are not learnt from unless you make them features. They stay hidden in an xlsx export, "
        "and are omitted from CSV exports and queue files."
    ),
    "hidden_rows": Template(
        "The sheet hides {row_count:,} {row_count:row|rows}. Hidden rows are read and labelled. "
        "They stay hidden in an xlsx export and are omitted from queue files, but a CSV export "
        "shows them."
    ),
    "no_header": Template("The file seems to have no header, so the columns are numbered."),
    "repeated_names": Template(
        "Some columns repeat an earlier name, and were renamed {names:list}."
    ),
    "skipped_preamble": Template(
        "Left out {row_count:,} {row_count:row|rows} above the table, which starts in row "
        "{row_number:,}."
    ),
    "skipped_units": _create_skipped_template(
        "row of units or descriptions|rows of units or descriptions"
    ),
    "skipped_headers": _create_skipped_template("repeated header|repeated headers"),
    "skipped_totals": _create_skipped_template("total|totals"),
    "skipped_notes": _create_skipped_template("note|notes"),
    "skipped_empty_rows": _create_skipped_template("empty row|empty rows"),
    "assumed_decimal_mark": Template(
        "The mark in numbers like {cell:quoted} was taken as a decimal mark. If it stands between "
        "thousands, choose the other decimal mark.",
        ("cell",),
        "The mark in some numbers was taken as a decimal mark. If it stands between thousands, "
        "choose the other decimal mark.",
    ),
    "restored_labels": Template(
        "Restored the labels of {row_count:,} reviewed {row_count:row|rows}."
    ),
    "filled_predictions": Template(
        "{row_count:,} {row_count:cell|cells} of the class column {row_count:holds|hold} "
        "predictions of an earlier export, and {row_count:counts|count} as unlabelled."
    ),
    "extra_columns": Template(
        "{names:list} {names:is|are} left out: the table has no such {names:column|columns}."
    ),
    "merged_cells": Template(
        "The sheet merges cells over several rows. Each of those rows has the merged cell's value."
    ),
    "two_level_header": Template(
        "The header has two rows, {upper_row_number:,} and {lower_row_number:,}, whose names were "
        "combined."
    ),
    "unaligned_source": Template(
        "An earlier version split this file into other rows or columns. Exports hold the values "
        "that it stored, not the file's own cells. To read the file correctly, open it again."
    ),
    # Numbers and dates
    "invalid_numbers": _create_failures_template("number"),
    "invalid_dates": _create_failures_template("date"),
    "infinite_values": Template(
        "has {cell_count:,} infinite {cell_count:value|values}, taken as missing."
    ),
    "assumed_thousands_mark": Template(
        "has numbers like “1{mark}234”, taken as over a thousand. If that is wrong, choose the "
        "other decimal mark."
    ),
    "mixed_units": Template(
        "mixes the units {units:list}, so it was not read as numbers.",
        ("units",),
        "mixes several units, so it was not read as numbers.",
    ),
    "mostly_numbers": Template(
        "holds mostly numbers, but was not read as such: row {row_number:,} has {cell:quoted}. If "
        "that means a gap, add it to the missing-value markers.",
        ("cell",),
        "holds mostly numbers, but was not read as such: row {row_number:,} has other text. If "
        "that means a gap, add it to the missing-value markers.",
    ),
    "assumed_date_order": Template(
        "has dates like {cell:quoted}, read with the {order} first. If that is wrong, choose the "
        "other order of dates.",
        ("cell",),
        "has ambiguous dates, read with the {order} first. If that is wrong, choose the other "
        "order of dates.",
    ),
    "serial_dates": Template("has a spreadsheet's day numbers, which were read as dates."),
    "possible_serial_dates": Template(
        "has numbers that may be a spreadsheet's dates. If they are, change its kind to date."
    ),
    "durations": Template("has times or durations, which were read as numbers of seconds."),
    "signed_amounts": Template("marks debits or credits. Its {negative_side} were made negative."),
    "censored_values": Template(
        "has {cell_count:,} {cell_count:value|values} beyond a limit, such as {cell:quoted} in row "
        "{row_number:,}. A value below a limit was taken as half of it (as 0 if none is given), "
        "and one above a limit as the limit.",
        ("cell",),
        "has {cell_count:,} {cell_count:value|values} beyond a limit. A value below a limit was "
        "taken as half of it (as 0 if none is given), and one above a limit as the limit.",
    ),
    "sentinel_values": Template(
        "has {marker} in {cell_count:,} {cell_count:cell|cells}, taken as missing. If it is a real "
        "value, list it as not missing."
    ),
    "possible_sentinel": Template(
        "has {marker} in {cell_count:,} {cell_count:cell|cells}. If that means a gap, add it to "
        "the missing-value markers."
    ),
    # Categories and classes. Markers come from ssdesk's own lists, and reports show classes.
    "missing_markers": Template("has {markers:list}, taken as missing like those among numbers."),
    "merged_spellings": Template(
        "has {variants:list} in {row_count:,} {row_count:row|rows}, taken as {levels:list}.",
        ("variants", "levels"),
        "has a rare spelling in {row_count:,} {row_count:row|rows}, taken as the usual one.",
    ),
    "unlabelled_marker": Template(
        "has {marker:quoted} in {row_count:,} {row_count:row|rows}, taken as unlabelled. If it is "
        "a class, list it as not missing."
    ),
    "filled_with_label": Template(
        "is set aside: it has one value in nearly all unlabelled rows, so it seems to be filled in "
        "along with the label. To use it, make it a feature."
    ),
    "marker_as_class": Template(
        "has a class named {marker:quoted}. If that means “no label”, add it to the missing-value "
        "markers."
    ),
    "similar_classes": Template(
        "has the classes {classes:list}, which differ only by letter case or a full stop. They "
        "stay apart: merge them if they are one."
    ),
    "too_many_classes": Template(
        "has {class_count:,} different values, and a class column may have {max_class_count}. "
        "Pick another column, or bin this one into a few ranges."
    ),
    "ambiguous_target": Template(
        "was guessed to be the class column, but {names:list} "
        "{names:is also a candidate|are also candidates}. Choose the class column."
    ),
    "undecided_target": Template(
        "Which column holds the classes? {names:list} could, but nothing in the file says so. "
        "Choose the class column, or create one."
    ),
    **{
        code: Template(f"{{names:list}} {{names:is|are}} {predicate}.")
        for code, predicate in _ROLE_PREDICATES.items()
    },
    "omitted_notices": Template(
        "There are {notice_count:,} more {notice_count:notice|notices} like these."
    ),
    # A sentence from an earlier project format that has no code.
    "verbatim": Template("{text}", ("text",), "{redacted_text}"),
}


class _NoticeFormatter(Formatter):
    """Adds specs for quoting and lists, and "singular|plural", chosen by a count or a length."""

    def format_field(self, value: Any, format_spec: str) -> str:
        match format_spec.split("|"):
            case [singular, plural]:
                count = value if isinstance(value, int) else len(value)
                return singular if count == 1 else plural
            case ["quoted"]:
                return quote_text(value)
            case ["length"]:
                return f"{len(value):,}"
            case ["list"]:
                return format_list(value)
            case ["long_list"]:
                return format_list(value, limit=20)
            case ["numbers"]:
                ellipsis = ", …" if len(value) > MAX_LISTED_ROWS else ""
                return ", ".join(map(str, value[:MAX_LISTED_ROWS])) + ellipsis
        return format(value, format_spec)


def create_notice(code: str, column_name: str | None = None, **parameters: Parameter) -> Notice:
    return Notice(code, parameters, column_name)


def assign_column(notices: Iterable[Notice], column_name: str) -> list[Notice]:
    return [replace(notice, column_name=column_name) for notice in notices]


def assign_source(notices: Iterable[Notice], source_name: str) -> list[Notice]:
    return [replace(notice, source_name=source_name) for notice in notices]


def format_notice(notice: Notice, *, is_redacted: bool = False) -> str:
    """With `is_redacted`, the parameters that hold cell contents never reach the formatter."""
    template = TEMPLATES[notice.code]
    text, parameters = template.text, dict(notice.parameters)
    if is_redacted:
        text = template.redacted_text or text
        for name in template.cell_parameters:
            del parameters[name]
    sentence = _NoticeFormatter().vformat(text, (), parameters)
    if notice.column_name is not None:
        sentence = f"Column {quote_text(notice.column_name)} {sentence}"
    return sentence if notice.source_name is None else f"{notice.source_name}: {sentence}"


def format_notices(notices: Sequence[Notice], *, is_redacted: bool = False) -> tuple[str, ...]:
    """One sentence per notice, except that a count replaces surplus notices about columns."""
    indices = [index for index, notice in enumerate(notices) if notice.column_name is not None]
    if len(surplus := indices[_MAX_COLUMN_NOTICES:]) > 1:
        notices = [
            *notices[: surplus[0]],
            create_notice("omitted_notices", notice_count=len(surplus)),
            *(notice for notice in notices[surplus[0] :] if notice.column_name is None),
        ]
    return tuple(format_notice(notice, is_redacted=is_redacted) for notice in notices)
