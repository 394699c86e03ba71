"""Each interface names its own remedies: options in the terminal, and controls in the window."""

import ast
import json
import re

import pytest

from ssdesk import read_table
from ssdesk.cli.main import main
from ssdesk.cli.parser import parse_arguments
from ssdesk.core.errors import UserError
from ssdesk.data.notices import TEMPLATES
from ssdesk.data.remedies import OPTION_BY_NOTICE_CODE
from ssdesk.gui.window import SECTIONS
from tests.shared_data import ROOT

PACKAGE = ROOT / "ssdesk"
PAGE_TITLES = "|".join(section.title for section in SECTIONS)
TERMINAL_PATTERN = re.compile(
    r"(?i)\s--[a-z]|\(--[a-z]|on the command line|ssdesk (label|apply|queue|merge|append|select)\b"
)
WINDOW_PATTERN = re.compile(
    rf"\b({PAGE_TITLES}) (page|tab)\b|\b(?i:click|press|untick|drag) |\b(button|menu)\b"
)
# This figure is drawn only in the window's cut editor.
WINDOW_ONLY_PATHS = {PACKAGE / "plots" / "histogram.py"}


def find_strings(pattern, excluded_layer):
    """The string literals that match, outside docstrings and the parsers of stored sentences."""
    matches = []
    for path in sorted(set(PACKAGE.rglob("*.py")) - WINDOW_ONLY_PATHS):
        if {excluded_layer, "migrations"} & set(path.relative_to(PACKAGE).parts):
            continue
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        matches += [
            f"{path.relative_to(PACKAGE)}:{node.lineno}"
            for node in nodes
            if isinstance(node, ast.Constant)
            and isinstance(node.value, str)
            and node not in docstrings
            and pattern.search(node.value)
        ]
    return matches


def test_only_the_terminal_names_options_and_commands():
    assert find_strings(TERMINAL_PATTERN, "cli") == []
    assert find_strings(TERMINAL_PATTERN, "gui")  # The pattern does match the terminal's.


def test_only_the_window_names_pages_and_controls():
    assert find_strings(WINDOW_PATTERN, "gui") == []
    assert find_strings(WINDOW_PATTERN, "cli")


def test_each_remedy_pairs_a_notice_with_an_option():
    assert set(OPTION_BY_NOTICE_CODE) <= set(TEMPLATES)
    assert set(OPTION_BY_NOTICE_CODE.values()) <= set(vars(parse_arguments(["label", "a.csv"])))


def test_a_notice_names_its_option_only_in_the_terminal(tmp_path, capsys):
    path = tmp_path / "latin.csv"
    path.write_bytes(("size,class\n" + "1,café\n2,thé vert\n" * 10).encode("cp1252"))
    (notice,) = read_table(path).notices
    assert "--" not in notice
    assert main(["inspect", str(path), "--json"]) == 0
    (printed_notice,) = json.loads(capsys.readouterr().out)["notices"]
    assert printed_notice.startswith(notice)
    assert printed_notice.endswith("--encoding")


def test_an_error_names_the_option_or_the_parameter(tmp_path, capsys):
    path = tmp_path / "short.csv"
    path.write_text("size,class\n1,a\n2,b\n")
    with pytest.raises(UserError) as caught:
        read_table(path, header_row=9)
    assert "--" not in str(caught.value)
    assert "header_row=" in caught.value.__notes__[0]
    assert main(["inspect", str(path), "--header-row", "9"]) == 2
    assert capsys.readouterr().err.rstrip().endswith("--header-row")
