from string import Formatter

import pytest

from ssdesk.data.edit import with_kinds
from ssdesk.data.notices import TEMPLATES, create_notice, format_notice, format_notices
from tests.data.helpers import build_csv, find_notices, parse_table

SENSITIVE_TEXT = "Okafor"


def create_parameters(template):
    """Values of the types that the format specs need, with SENSITIVE_TEXT in cell parameters."""
    parameters = {}
    for _, name, spec, _ in Formatter().parse(template.text + (template.redacted_text or "")):
        text = SENSITIVE_TEXT if name in template.cell_parameters else "x"
        values = {
            ",": 2,
            "numbers": (3, 4),
            "list": (text,),
            "long_list": (text,),
            "length": ("x",),
        }
        if name and "|" not in spec:
            parameters[name] = values.get(spec, text)
    return parameters


@pytest.mark.parametrize("code", TEMPLATES)
def test_redaction_removes_exactly_the_cell_parameters(code):
    template = TEMPLATES[code]
    notice = create_notice(code, **create_parameters(template))
    text, redacted_text = format_notice(notice), format_notice(notice, is_redacted=True)
    assert (SENSITIVE_TEXT in text) == bool(template.cell_parameters) == (text != redacted_text)
    assert SENSITIVE_TEXT not in redacted_text
    assert "…" not in redacted_text


def test_rereading_a_column_replaces_only_its_own_notices():
    names = ["a", "a” b", *(f"x{index}" for index in range(25))]
    rows = [[row * 1.5 if row else "unknown text"] * len(names) for row in range(30)]
    table = parse_table(build_csv([names, *rows[::-1], *rows[1:]]))
    assert [notice.column_name for notice in find_notices(table, "invalid_numbers")] == names
    table = with_kinds(table, {"a": "category"})
    assert [notice.column_name for notice in find_notices(table, "invalid_numbers")] == names[1:]


def test_surplus_column_notices_are_counted():
    notices = [create_notice("serial_dates", f"x{index}") for index in range(25)]
    last = create_notice("id_columns", names=("id",))
    expected = [*notices[:20], create_notice("omitted_notices", notice_count=5), last]
    assert format_notices([*notices, last]) == tuple(map(format_notice, expected))
