"""`ssdesk report`, and the first page alone from `ssdesk label`."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from pypdf import PdfReader

from ssdesk.cli.main import main
from ssdesk.project.storage import save_project
from tests.projects import make_project_with_run, make_tree_frame

pytestmark = pytest.mark.usefixtures("qapp")


@pytest.fixture(autouse=True)
def create_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = make_project_with_run()
    save_project(project.with_run(replace(project.runs[0], number=2)), Path("work.ssdesk"))
    make_tree_frame().to_csv("woods.csv", index=False)


@pytest.mark.parametrize(("option", "number"), [("", 2), ("--run 1", 1)])
def test_report_is_of_the_chosen_run_and_changes_no_project(option, number, capsys):
    before = Path("work.ssdesk").read_bytes()
    arguments = (
        f"report work.ssdesk --out r.pdf --summary --total height --title Northwood {option}"
    )
    assert main([*arguments.split(), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"run": number, "stale": False}
    (page,) = PdfReader("r.pdf").pages
    assert all(word in page.extract_text() for word in ("height", "Northwood"))
    assert Path("work.ssdesk").read_bytes() == before


def test_label_writes_the_first_page_alone():
    arguments = "label woods.csv --method two-phase --report r.pdf --report-summary"
    assert main(arguments.split()) == 0
    assert len(PdfReader("r.pdf").pages) == 1


@pytest.mark.parametrize(
    "arguments",
    [
        "report woods.csv --out r.pdf",
        "report work.ssdesk --out r.doc",
        "report work.ssdesk --out r.pdf --run 7",
        "report work.ssdesk --out r.pdf --total species",
        "label woods.csv --report-summary",
    ],
)
def test_bad_arguments_write_nothing(arguments):
    assert main(arguments.split()) == 2
    assert not list(Path().glob("r.*"))
