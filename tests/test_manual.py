"""Run the manual's examples, compare their output with the documented one, and check its links.

A `text` block directly after a `python` or `sh` block is that example's expected standard output.
"""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from ssdesk.cli.main import main
from ssdesk.cli.parser import build_parser
from ssdesk.data.sample_tables import generate_sample_source
from ssdesk.methods.hyperparameters import get_hyperparameter_specs
from ssdesk.methods.registry import LABELLERS, SELECTORS
from tests.shared_data import ROOT

MANUAL_DIRECTORY = ROOT / "docs"
README_PATH = ROOT / "README.md"
INDEX_PATH = MANUAL_DIRECTORY / "index.md"
MANUAL_PATHS = sorted(MANUAL_DIRECTORY.rglob("*.md"))
PAGE_PATHS = [README_PATH, *MANUAL_PATHS]

EXAMPLE_PATTERN = re.compile(
    r"^```(?P<language>\w*)\n(?P<source>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
# An escape sequence, a number with optional thousands separators, or any other character.
TOKEN_PATTERN = re.compile(r"\\u\w{4}|(?P<number>\d+(?:,\d{3})*(?:\.(?P<decimals>\d+))?)(%?)|\S")
RELATIVE_TOLERANCE = 0.01


class Example(NamedTuple):
    language: str
    source: str
    expected_output: str | None


def parse_examples(page_path: Path) -> list[Example]:
    matches = EXAMPLE_PATTERN.finditer(page_path.read_text("utf-8"))
    return [Example(*match.groups()) for match in matches]


def parse_commands(source: str) -> list[list[str]]:
    """The arguments of each `ssdesk` command in a shell block."""
    lines = re.findall(r"^ssdesk (.*)", source.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def tokenize_output(output: str, *, is_approximate: bool = False) -> list[object]:
    """Split `output` into numbers and characters, ignoring whitespace.

    If `is_approximate`, a number matches within RELATIVE_TOLERANCE, and a decimal or percentage
    also within one unit of its last digit, since rounding varies between BLAS builds.
    """
    tokens: list[object] = []
    for match in TOKEN_PATTERN.finditer(output):
        number_text, decimals, percent_sign = match.groups(default="")
        if not number_text:
            tokens.append(match[0])
            continue
        number = float(number_text.replace(",", ""))
        absolute_tolerance = 1.001 * 10 ** -len(decimals) if decimals or percent_sign else 0
        approximation = pytest.approx(number, rel=RELATIVE_TOLERANCE, abs=absolute_tolerance)
        tokens += [approximation if is_approximate else number, percent_sign]
    return tokens


def is_matching_output(actual: str, expected: str) -> bool:
    return tokenize_output(actual) == tokenize_output(expected, is_approximate=True)


def run_example(example: Example, namespace: dict[str, object]) -> None:
    if example.language == "python":
        exec(example.source, namespace)
        return
    for arguments in parse_commands(example.source):
        if arguments[0] == "study":  # These take minutes, and need tables that are not bundled.
            build_parser().parse_args(arguments)
        else:
            assert main(arguments) == 0, arguments


def write_input_files(directory: Path) -> None:
    data = generate_sample_source("customers").data
    header, *lines = data.splitlines(keepends=True)
    (directory / "customers.csv").write_bytes(data)
    (directory / "next-month.csv").write_bytes(b"".join([header, *lines[500:600]]))


def list_anchors(page_path: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page_path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.usefixtures("qapp")
@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_examples_print_documented_output(page_path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_input_files(tmp_path)
    if page_path.name == "project-format.md":  # Its example reads an existing project.
        assert main(shlex.split("label customers.csv --save customers.ssdesk")) == 0
    namespace = {"__name__": __name__}
    for example in parse_examples(page_path):
        capsys.readouterr()
        run_example(example, namespace)
        output = capsys.readouterr().out
        if example.expected_output is not None:
            assert is_matching_output(output, example.expected_output), (
                f"{example.source}\nprinted:\n{output}\nexpected:\n{example.expected_output}"
            )


@pytest.mark.parametrize(
    ("actual", "expected", "is_match"),
    [
        ("2,520 rows  at 77%", "2,522 rows at 76%", True),
        ("[0.1  0.9 ]", "[0.11 0.89]", True),
        ("2,520 rows at 79%", "2,522 rows at 76%", False),
        ("Kept 3 columns", "Kept 4 columns", False),
        ("at risk", "steady", False),
        ("steady\nsteady", "steady", False),
    ],
)
def test_output_comparison_tolerates_only_last_digits(actual, expected, is_match):
    assert is_matching_output(actual, expected) == is_match


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_links_resolve(page_path):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page_path.read_text("utf-8")):
        relative_path, _, anchor = link.partition("#")
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.is_file(), link
        assert not anchor or anchor in list_anchors(target_path), link


@pytest.mark.parametrize("index_path", [INDEX_PATH, README_PATH], ids=lambda path: path.name)
def test_index_links_every_page(index_path):
    text = index_path.read_text("utf-8")
    for page_path in set(MANUAL_PATHS) - {INDEX_PATH}:
        assert f"({page_path.relative_to(index_path.parent).as_posix()})" in text


@pytest.mark.parametrize("method", [*LABELLERS.values(), *SELECTORS.values()])
def test_every_hyperparameter_is_documented(method):
    page_path = MANUAL_DIRECTORY / "methods" / f"{method.id.replace('mrmr', 'two-phase')}.md"
    text = page_path.read_text("utf-8")
    assert [name for name in get_hyperparameter_specs(method) if f"`{name}`" not in text] == []
