"""Parsing of the notices of project format 1, which were stored as sentences."""

import re
from collections.abc import Collection

from ssdesk.data.notices import Notice, Parameter, create_notice

# The wording of format 1, frozen. `<name:type>` is a parameter, and `(a|b)` an alternative.
_TABLE_PATTERNS = {
    "fallback_encoding": "The file is not UTF-8, and was read as Windows-1252. If letters look "
    "wrong, choose another encoding.",
    "default_sheet": "Read the sheet “<sheet:text>”. The workbook also has <other_sheets:list>.",
    "no_header": "The file seems to have no header, so the columns are numbered.",
    "repeated_names": "Some columns repeat an earlier name, and were renamed <names:list>.",
    "skipped_preamble": "Left out <row_count:int> rows? above the table, which starts in row "
    "<row_number:int>.",
    "assumed_decimal_mark": "The mark in numbers like “<cell:text>” was taken as a decimal mark. "
    "If it stands between thousands, choose the other decimal mark.",
    "restored_labels": "Restored the labels of <row_count:int> reviewed rows?.",
    "omitted_notices": "There are <notice_count:int> more notices? like these.",
    "id_columns": "<names:list> (is|are) set aside: an id says nothing about other rows.",
    "constant_columns": "<names:list> (is|are) constant, and cannot tell rows apart.",
    "exported_columns": "<names:list> (is|are) set aside: ssdesk never learns from what an "
    "earlier export added.",
    "empty_columns": "<names:list> (is|are) set aside: an empty column has nothing to learn from.",
    "date_columns": "<names:list> (is|are) set aside: a date is used only if you make it a "
    "feature.",
    "text_columns": "<names:list> (is|are) set aside: free text hardly ever repeats.",
}
# These follow "Column “name” ".
_COLUMN_PATTERNS = {
    "invalid_numbers": "has <cell_count:int> cells? with no number, taken as missing: the first "
    "is “<cell:text>” in row <row_number:int>.",
    "invalid_dates": "has <cell_count:int> cells? with no date, taken as missing: the first is "
    "“<cell:text>” in row <row_number:int>.",
    "infinite_values": "has <cell_count:int> infinite values?, taken as missing.",
    "assumed_thousands_mark": "has numbers like “1<mark:mark>234”, taken as over a thousand. If "
    "that is wrong, choose the other decimal mark.",
    "mixed_units": "mixes the units <units:list>, so it was not read as numbers.",
    "mostly_numbers": "holds mostly numbers, but was not read as such: row <row_number:int> has "
    "“<cell:text>”. If that means a gap, add it to the missing-value markers.",
    "assumed_date_order": "has dates like “<cell:text>”, read with the <order:word> first. If "
    "that is wrong, choose the other order of dates.",
    "serial_dates": "has a spreadsheet's day numbers, which were read as dates.",
    "missing_markers": "has <markers:list>, taken as missing like those among numbers.",
    "merged_spellings": "has <variants:list> in <row_count:int> rows?, taken as <levels:list>.",
    "unlabelled_marker": "has “<marker:text>” in <row_count:int> rows?, taken as unlabelled.",
    "marker_as_class": "has a class named “<marker:text>”. If that means “no label”, add it to "
    "the missing-value markers.",
    "similar_classes": "has the classes <classes:list>, which differ only by letter case or a "
    "full stop. They stay apart: merge them if they are one.",
    "too_many_classes": "has <class_count:int> different values, and a class column may have "
    "<max_class_count:int>. Pick another column, or bin this one into a few ranges.",
}
_PARAMETER_PATTERNS = {
    "int": "[0-9][0-9,]{0,12}",
    "text": ".*",
    "word": "[a-z]+",
    "mark": "[.,]",
    "list": "“.*?”(?: and [0-9][0-9,]{0,6} more)?",
}
_PARAMETER = re.compile(r"<(\w+):(\w+)>")
_LIST = re.compile(r"“(.*)”(?: and ([0-9,]+) more)?", re.DOTALL)
_FINAL_NOTES = re.compile(r"Left out [0-9,]+ rows? of notes or totals below the table")


def parse_notice(sentence: str, column_names: Collection[str]) -> Notice:
    """The record for `sentence`. One that matches no pattern keeps its text."""
    matching_names = (name for name in column_names if sentence.startswith(f"Column “{name}” "))
    column_name = max(matching_names, key=len, default=None)
    patterns = _TABLE_PATTERNS
    if column_name is not None:
        sentence, patterns = sentence.removeprefix(f"Column “{column_name}” "), _COLUMN_PATTERNS
    for code, pattern in patterns.items():
        if (parameters := _match_pattern(pattern, sentence)) is not None:
            return Notice(code, parameters, column_name)
    redacted_text = _redact_sentence(sentence, is_about_column=column_name is not None)
    return create_notice("verbatim", column_name, text=sentence, redacted_text=redacted_text)


def _match_pattern(pattern: str, sentence: str) -> dict[str, Parameter] | None:
    expression = _PARAMETER.sub(
        lambda match: f"(?P<{match[1]}>{_PARAMETER_PATTERNS[match[2]]})",
        pattern.replace(".", r"\."),
    )
    if (match := re.fullmatch(expression, sentence, re.DOTALL)) is None:
        return None
    return {name: _parse_value(match[name], kind) for name, kind in _PARAMETER.findall(pattern)}


def _parse_value(text: str, kind: str) -> Parameter:
    """The items that a list gave only as a count become empty strings, which are never shown."""
    if kind == "list" and (match := _LIST.fullmatch(text)):
        omitted_count = int((match[2] or "0").replace(",", ""))
        return (*re.split("”(?:,| and) “", match[1]), *[""] * omitted_count)
    return int(text.replace(",", "")) if kind == "int" else text


def _redact_sentence(sentence: str, *, is_about_column: bool) -> str:
    """Format 1 quoted every cell that it showed."""
    if "“" not in sentence:
        return sentence
    if match := _FINAL_NOTES.match(sentence):
        return f"{match[0]}."
    subject = "has" if is_about_column else "The table has"
    return f"{subject} a notice that is left out here, since it quotes cells."
