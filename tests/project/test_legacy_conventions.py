"""A project and a journal that ssdesk 0.1.0 wrote for a file full of today's conventions."""

from ssdesk.data.edit import clear_target, with_roles
from ssdesk.data.read import read_source
from ssdesk.project.recovery import recover_project
from ssdesk.project.storage import open_project
from tests.data.helpers import describe_columns
from tests.project.documents import FORMATS_DIRECTORY

DIRECTORY = FORMATS_DIRECTORY / "format-1-conventions"


def test_format_1_sources_are_read_as_they_were():
    table = open_project(DIRECTORY / "conventions.ssdesk").table
    expected = describe_columns(table)
    assert table.sources[0].layout is not None
    assert "Uncategorized" in table.target.levels
    assert describe_columns(recover_project(DIRECTORY / "journal").table) == expected
    assert describe_columns(with_roles(clear_target(table), {"Category": "target"})) == expected
    current = describe_columns(read_source(table.source))
    assert all(new != old for new, old in zip(current, expected, strict=True))
