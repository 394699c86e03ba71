"""--keep-workbook, --fill and the suffix of --out."""

import pytest

from ssdesk.cli.main import main
from tests.project.test_workbook_copy import TRUE_LABELS, build_workbook, read_cells


@pytest.fixture(autouse=True)
def enter_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "book.xlsx").write_bytes(build_workbook())


def test_label_and_apply_write_a_filled_copy(tmp_path):
    options = ["--keep-workbook", "--fill", "--out"]
    label = ["label", "book.xlsx", "--method", "cluster-label", "--save", "a.ssdesk"]
    assert main([*label, *options, "a.xlsx"]) == 0
    assert main(["apply", "a.ssdesk", "book.xlsx", *options, "b.xlsx"]) == 0
    for name in ("a.xlsx", "b.xlsx"):
        assert read_cells(tmp_path / name, "C4:C43") == TRUE_LABELS


@pytest.mark.parametrize(
    "arguments",
    [
        "label book.xlsx --fill",
        "label book.xlsx --keep-workbook --out a.csv",
        "label book.xlsx --keep-workbook --out book.xlsx",
        "label book.xlsx --out a.json",
        "select book.xlsx --out a.sav",
        "study book.xlsx --out a.json",
    ],
)
def test_impossible_output_is_refused(arguments, tmp_path, capsys):
    assert main(arguments.split()) != 0
    assert "usage" not in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["book.xlsx"]
