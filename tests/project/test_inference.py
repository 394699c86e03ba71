"""Applying a saved run to another file: column matching, parsing, drift and unseen levels."""

import re

import pandas as pd
import pytest

from ssdesk import UserError
from ssdesk.data.edit import with_kinds, with_roles
from ssdesk.data.table import ReadOptions
from ssdesk.project.inference import apply_to_file, get_inherited_options
from ssdesk.project.project import Project
from ssdesk.project.training import run_labeller
from tests.data.helpers import build_xlsx, parse_table
from tests.projects import (
    make_estimator_config,
    make_project,
    make_project_with_run,
    make_tree_frame,
    read_rows,
)


@pytest.fixture
def apply_run(tmp_path):
    def apply_run(frame):
        frame.to_csv(tmp_path / "next.csv", index=False)
        run = make_project_with_run("cluster-label").runs[0]
        result = apply_to_file(run, tmp_path / "next.csv", ReadOptions())
        result.export_labels(tmp_path / "out.csv")
        return result.warnings, read_rows(tmp_path / "out.csv")

    return apply_run


def make_new_frame(row_count=90):
    return make_tree_frame(row_count, seed=1).drop(columns="species")


def test_extra_columns_are_kept_and_never_become_the_target(apply_run):
    warnings, rows = apply_run(make_new_frame().assign(status=["open", "shut", None] * 30))
    assert warnings == ()
    assert [row["status"] for row in rows[:3]] == ["open", "shut", ""]
    assert [row["ssdesk_label"] for row in rows[:3]] == ["ash", "birch", "cedar"]


def test_existing_labels_are_kept(apply_run):
    _, rows = apply_run(make_new_frame(3).assign(species=["yew", None, None]))
    assert [row["ssdesk_status"] for row in rows] == ["given", "predicted", "predicted"]
    assert rows[0]["ssdesk_label"] == "yew"


def test_single_row_is_labelled(apply_run):
    assert [row["ssdesk_label"] for row in apply_run(make_new_frame(1))[1]] == ["ash"]


def test_missing_column_raises(apply_run):
    with pytest.raises(UserError, match="girth"):
        apply_run(make_new_frame().drop(columns="girth"))


def test_an_unseen_category_is_reported_and_unsure(apply_run):
    frame = make_new_frame()
    frame.loc[4, "bark"] = "corky"
    warnings, rows = apply_run(frame)
    assert "bark" in warnings[0]
    assert "corky" in warnings[0]
    assert rows[4]["ssdesk_status"] == "unsure"


def test_a_change_of_units_is_reported_and_unsure(apply_run):
    frame = make_new_frame()
    warnings, rows = apply_run(frame.assign(height=frame.height * 100 + 500))
    assert "“height”" in warnings[0]
    assert {row["ssdesk_status"] for row in rows} == {"unsure"}


def test_levels_match_case_insensitively(apply_run):
    frame = make_new_frame()
    expected, actual = apply_run(frame), apply_run(frame.assign(bark=frame.bark.str.upper()))
    assert actual[0] == ()
    for before, after in zip(expected[1], actual[1], strict=True):
        assert after == before | {"bark": before["bark"].upper()}


def test_unparsable_number_is_reported(apply_run):
    frame = make_new_frame().astype({"height": object})
    frame.loc[3, "height"] = "felled"
    assert "felled" in apply_run(frame)[0][0]


def test_decimal_codes_match_integer_levels_and_classes(tmp_path):
    project = make_project(pd.DataFrame({"ward": [1, 2, 3] * 9, "class": [7, 8, 9] * 9}))
    project = project.with_table(with_kinds(project.table, {"ward": "category"}))
    run = run_labeller(project, make_estimator_config("cluster-label"))
    (tmp_path / "next.csv").write_text("ward,class\n1.0,7.0\n1.0,\n2.0,\n3.0,\n")
    result = apply_to_file(run, tmp_path / "next.csv", ReadOptions())
    result.export_labels(tmp_path / "out.csv")
    assert result.warnings == ()
    assert [row["ssdesk_label"] for row in read_rows(tmp_path / "out.csv")] == list("7789")


@pytest.mark.parametrize(
    ("dates", "expected"), [(["01/02/2024"], "01-02"), (["13/02/2024"], "02-13")]
)
def test_ambiguous_dates_inherit_the_date_order(dates, expected, tmp_path):
    frame = make_tree_frame(90).assign(felled=[f"01/{1 + row % 28:02}/2024" for row in range(90)])
    project = make_project(frame)
    project = project.with_table(with_roles(project.table, {"felled": "feature"}))
    run = run_labeller(project, make_estimator_config("two-phase"))
    make_new_frame(1).assign(felled=dates).to_csv(tmp_path / "new.csv", index=False)
    result = apply_to_file(run, tmp_path / "new.csv", get_inherited_options(project))
    assert result.project.table.get_column("felled").format_cell(0) == f"2024-{expected}"


@pytest.mark.parametrize(
    ("decimal_mark", "separator", "heights", "expected"),
    [
        (",", ";", ["2.345", "1.234"], 1234),
        (",", "\t", ["2,345", "1,234"], 1.234),
        (",", ",", ["2,345", "1,234"], 1.234),
        (".", ";", ["2,345", "1,234"], 1234),
        (",", ";", ["2.5", "1.234"], 1.234),
        (".", ";", ["2,5", "1,234"], 1.234),
        (",", ";", ["1.234"] * 2000 + ["2.5", "1.234"], 1.234),
        (",", ";", ["12"] * 2000 + ["1.234"], 1234),
        (None, ";", ["2,345", "1,234"], 1.234),
    ],
)
def test_ambiguous_numbers_inherit_the_decimal_mark(
    decimal_mark, separator, heights, expected, tmp_path
):
    frame = make_tree_frame()[["height", "bark", "species"]]
    if decimal_mark:
        table = parse_table(frame.to_csv(index=False, sep=";", decimal=decimal_mark))
    else:
        table = parse_table(build_xlsx(data=[list(frame), *frame.fillna("").to_numpy().tolist()]))
    project = Project.from_table(table)
    run = run_labeller(project, make_estimator_config("two-phase"))
    new = pd.DataFrame({"height": heights, "bark": "rough"})
    new.to_csv(tmp_path / "new.csv", index=False, sep=separator)
    result = apply_to_file(run, tmp_path / "new.csv", get_inherited_options(project))
    assert result.project.table.get_column("height").values[-1] == expected


def test_selected_sheet_and_skipped_rows_are_reported(tmp_path):
    with pd.ExcelWriter(tmp_path / "next.xlsx") as workbook:
        make_new_frame().to_excel(workbook, sheet_name="May", index=False)
        workbook.sheets["May"].write(92, 0, "Source: the county survey")
        make_new_frame().to_excel(workbook, sheet_name="June", index=False)
    run = make_project_with_run("cluster-label").runs[0]
    sheet, note, empty_row = apply_to_file(run, tmp_path / "next.xlsx", ReadOptions()).warnings
    assert re.findall("“(.+?)”", sheet) == ["May", "June"]
    assert "93" in note
    assert "92" in empty_row
