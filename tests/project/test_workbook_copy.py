"""The copy of a workbook, filled class columns, and opening either again."""

import io
import re
import zipfile
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
import xlsxwriter

from ssdesk.core.errors import UserError
from ssdesk.core.progress import Cancelled, ProgressReporter
from ssdesk.data.edit import concatenate_tables
from ssdesk.data.read import read_source, read_table
from ssdesk.data.table import ReadOptions, Source
from ssdesk.data.workbook_export import get_copy_suffix
from ssdesk.data.writers.workbook_copy.package import PREDICTED_TINT, UNSURE_TINT
from ssdesk.project.export import export_columns, export_labels
from ssdesk.project.inference import apply_to_file
from ssdesk.project.labels import Annotation, LabelEdits
from ssdesk.project.project import Project
from ssdesk.project.training import run_labeller, run_selector
from tests.data.helpers import build_csv, build_minimal_ods, build_xlsx
from tests.data.workbook_builders import build_ods_row, edit_archive
from tests.projects import make_estimator_config, read_rows

SHEET = "xl/worksheets/sheet1.xml"
HEADER = ["width", "height", "class"]
ADDED = ["ssdesk_label", "ssdesk_status", "ssdesk_confidence"]
CLASSES = ("R&D <1>", "Büro")
ROW_COUNT, LABEL_COUNT = 40, 12
TRUE_LABELS = [CLASSES[index % 2] for index in range(ROW_COUNT)]


def make_rows(classes=CLASSES):
    noise = np.random.default_rng(0).normal(size=(ROW_COUNT, 2)).round(2).tolist()
    return [
        [
            x + 20 * (index % 2),
            y + 9 * (index % 2),
            classes[index % 2] if index < LABEL_COUNT else None,
        ]
        for index, (x, y) in enumerate(noise)
    ]


def build_workbook(customize=None, rows=None, **options):
    """The sheet has a title in row 1, the header in row 3, and data from row 4."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"strings_to_formulas": False, **options}) as book:
        sheet = book.add_worksheet("Data")
        sheet.write("A1", "Measurements")
        sheet.write_row("A3", HEADER, book.add_format({"bold": True}))
        for index, row in enumerate(rows or make_rows()):
            sheet.write_row(3 + index, 0, row)
        if customize:
            customize(book, sheet)
    return file.getvalue()


def open_project(data, name="book.xlsx", **options):
    return Project.from_table(read_source(Source(name, data), ReadOptions(**options)))


def train(project):
    return run_labeller(project, make_estimator_config("cluster-label"))


def export_copy(data, path, **options):
    project = open_project(data)
    options = {"fill": True, "keep_workbook": True} | options
    warnings = export_labels(project, train(project), path, **options)
    for name, content in read_parts(path.read_bytes()).items():
        if name.endswith((".xml", ".rels")):
            ElementTree.fromstring(content)
    return warnings


def read_parts(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def read_cells(path, reference):
    return [cell.value for row in openpyxl.load_workbook(path).active[reference] for cell in row]


def count_labels(path):
    return sum(label is not None for label in read_table(path).y)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "copy.xlsx"


@pytest.mark.filterwarnings("ignore:Sparkline")
def test_chart_text_box_and_other_sheets_are_identical(path):
    def customize(book, sheet):
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Data!$A$4:$A$43"})
        sheet.insert_chart("J3", chart)
        sheet.insert_textbox("J20", "A note")
        sheet.write_comment("A4", "A comment")
        sheet.add_sparkline("B1", {"range": "A4:A43"})
        sheet.data_validation("C4:C43", {"validate": "list", "source": ["a", "b"]})
        sheet.protect()
        book.add_worksheet("Summary").write_formula("A1", "=SUM(Data!A4:B43)", None, 12)
        book.add_worksheet("Empty")

    data = build_workbook(customize)
    export_copy(data, path)
    old, new = read_parts(data), read_parts(path.read_bytes())
    assert old.keys() == new.keys()
    assert {"xl/charts/chart1.xml", "xl/drawings/drawing1.xml"} <= old.keys()
    assert b"A note" in old["xl/drawings/drawing1.xml"]
    assert {name for name in old if old[name] != new[name]} == {SHEET, "xl/styles.xml"}
    assert old[SHEET].partition(b"</sheetData>")[2] == new[SHEET].partition(b"</sheetData>")[2]
    assert read_cells(path, "A1:A1") == ["Measurements"]
    assert read_cells(path, "A3:F3") == HEADER + ADDED
    assert read_cells(path, "C4:C43") == read_cells(path, "D4:D43") == TRUE_LABELS


def test_only_dependent_formulas_lose_their_stored_values(path):
    dependent = [
        "=COUNTA(Data!C4:C43)",
        "=SUMIF('Data'!$C:$C,\"a\",Data!A:A)",
        "=A1*2",
        "=COUNTA(classes)",
        "=COUNTA(Table1[class])",
        "=COUNTA(Data:Summary!C30)",
        "=COUNTA(Data!30:30)",
        "=Data!J1",
    ]
    independent = [
        "=SUM(Data!A:B)",
        "=Data!C4",
        "=SUM(Table1[[width]:[height]])",
        '=LOG10(C30)&"Data!C30"',
        "=B1",
    ]

    def customize(book, sheet):
        sheet.add_table("A3:C43", {"columns": [{"header": name} for name in HEADER]})
        book.define_name("classes", "=Data!$C$4:$C$43")
        sheet.write_formula("J1", "=Summary!A3", None, 7)
        summary = book.add_worksheet("Summary")
        for column, formulas in enumerate((dependent, independent)):
            for row, formula in enumerate(formulas):
                summary.write_formula(row, column, formula, None, "old")

    export_copy(build_workbook(customize), path)
    book = openpyxl.load_workbook(path, data_only=True)
    assert book["Data"]["J1"].value is None
    assert [cell.value for cell in book["Summary"]["A"]] == [None] * len(dependent)
    assert [cell.value for cell in book["Summary"]["B"]][: len(independent)] == ["old"] * 5
    assert [cell.value for cell in openpyxl.load_workbook(path)["Summary"]["A"]] == dependent


def test_shared_formula_depends_on_the_rows_of_all_its_cells(path):
    def customize(book, _):
        summary = book.add_worksheet("Summary")
        for row in range(40):
            summary.write_formula(row, 0, "=Data!C4", None, "old")

    def share_formula(xml):
        xml = xml.replace(b"<f>", b'<f t="shared" ref="A1:A40" si="0">', 1)
        return xml.replace(b"<f>Data!C4</f>", b'<f t="shared" si="0"/>')

    edits = {"xl/worksheets/sheet2.xml": share_formula}
    export_copy(edit_archive(build_workbook(customize), edits), path)
    assert openpyxl.load_workbook(path, data_only=True)["Summary"]["A40"].value is None


def test_predictions_are_tinted_and_keep_their_format(path):
    def customize(book, sheet):
        sheet.set_column("C:H", 20, book.add_format({"italic": True}))

    project = open_project(build_workbook(customize))
    run = train(project)
    run.predictions.confidence[LABEL_COUNT:] = [0.1] + [1] * (ROW_COUNT - LABEL_COUNT - 1)
    export_labels(project, run, path, fill=True, keep_workbook=True)
    sheet = openpyxl.load_workbook(path).active
    for column in "CD":
        colors = [sheet[f"{column}{row}"].fill.fgColor.rgb for row in (15, 16, 17)]
        assert colors == ["00000000", UNSURE_TINT, PREDICTED_TINT]
    assert sheet["C16"].font.italic
    assert sheet["F3"].font.bold
    assert [(each.min, each.max) for each in sheet.column_dimensions.values()][-1] == (7, 8)


def test_class_column_is_unchanged_without_fill(path):
    export_copy(build_workbook(), path, fill=False)
    assert read_cells(path, "C4:C43") == [row[2] for row in make_rows()]


def test_filter_and_table_grow(path):
    export_copy(build_workbook(lambda _, sheet: sheet.autofilter("A3:C43")), path)
    assert openpyxl.load_workbook(path).active.auto_filter.ref == "A3:F43"
    assert b"Data!$A$3:$F$43" in read_parts(path.read_bytes())["xl/workbook.xml"]
    options = {"columns": [{"header": name} for name in HEADER]}
    export_copy(build_workbook(lambda _, sheet: sheet.add_table("A3:C43", options)), path)
    table = openpyxl.load_workbook(path).active.tables["Table1"]
    assert (table.ref, table.autoFilter.ref) == ("A3:F43", "A3:F43")
    assert [(each.id, each.name) for each in table.tableColumns] == list(
        enumerate(HEADER + ADDED, 1)
    )


@pytest.mark.parametrize(("occupied", "expected"), [("E5", "F3:H3"), ("J5", "D3:F3")])
def test_cells_beside_the_table_are_kept(occupied, expected, path):
    export_copy(
        build_workbook(lambda _, sheet: sheet.write_formula(occupied, "=1+1", None, "")), path
    )
    assert read_cells(path, f"{occupied}:{occupied}") == ["=1+1"]
    assert read_cells(path, expected) == ADDED
    assert count_labels(path) == LABEL_COUNT


def test_skipped_and_hidden_rows(path):
    rows = make_rows()
    totals = ["Total", sum(row[1] for row in rows), None]
    data = build_workbook(
        lambda _, sheet: sheet.set_row(30, options={"hidden": True}),
        [*rows[:20], [], *rows[20:], totals],
    )
    export_copy(data, path)
    assert read_cells(path, "C4:C45") == [*TRUE_LABELS[:20], None, *TRUE_LABELS[20:], None]
    assert openpyxl.load_workbook(path).active.row_dimensions[31].hidden


def test_formulas_and_merged_cells_in_the_class_column_are_kept(path):
    def customize(book, sheet):
        sheet.merge_range("C20:C21", "", book.add_format())
        for row in range(22, 44):
            sheet.write_formula(f"C{row}", '=""', None, "")

    def share_formula(xml):
        xml = xml.replace(b'<f>""</f>', b'<f t="shared" ref="C22:C43" si="0">""</f>', 1)
        return xml.replace(b'<f>""</f>', b'<f t="shared" si="0"/>')

    assert export_copy(edit_archive(build_workbook(customize), {SHEET: share_formula}), path)
    assert read_cells(path, "C16:C22") == [*TRUE_LABELS[12:16], None, None, '=""']
    assert read_parts(path.read_bytes())[SHEET].count(b't="shared"') == 22
    assert count_labels(path) == LABEL_COUNT


def add_prefix(xml):
    return re.sub(rb"<(/?)(?=[a-zA-Z])", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")


def make_strict(xml):
    old = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    return xml.replace(old, b"http://purl.oclc.org/ooxml/spreadsheetml/main")


def remove_references(xml):
    return re.sub(rb' r="[A-Z]*(?!3")\d+"', b"", xml)


def reformat(xml):
    xml = re.sub(rb'<c (r="\w+") (t="s")', rb"<c \2 \1", xml).replace(b"><row", b">\n  <row")
    return xml.replace(b"<sheetData>", b"<sheetData><!-- <row> -->").replace(b'"', b"'")


def add_control_anchor(xml):
    anchor = b"<controls><from><col>1</col><row>2</row></from></controls>"
    return xml.replace(b"</worksheet>", anchor + b"</worksheet>")


@pytest.mark.parametrize(
    "edit", [add_prefix, make_strict, remove_references, reformat, add_control_anchor]
)
def test_variants_of_the_markup(edit, path):
    parts = (
        (SHEET, "xl/styles.xml", "xl/workbook.xml")
        if edit in (add_prefix, make_strict)
        else [SHEET]
    )
    data = edit_archive(build_workbook(), dict.fromkeys(parts, edit))
    export_copy(data, path)
    table = read_table(path)
    assert list(table.columns_by_name) == HEADER + ADDED
    assert list(table.to_frame(ADDED)["ssdesk_label"]) == TRUE_LABELS
    assert count_labels(path) == LABEL_COUNT
    old, new = read_parts(data), read_parts(path.read_bytes())
    assert old[SHEET].partition(b"sheetData>")[2][-60:] == new[SHEET][-60:]
    for part in parts:
        tags = (element.tag for element in ElementTree.fromstring(new[part]).iter())
        assert len({tag.partition("}")[0] for tag in tags}) == 1


def test_recalculation_is_requested(path):
    edits = {"xl/workbook.xml": lambda xml: re.sub(rb"<calcPr[^>]*>", b"", xml)}
    export_copy(edit_archive(build_workbook(), edits), path)
    assert (
        b'</sheets><calcPr fullCalcOnLoad="1"/>' in read_parts(path.read_bytes())["xl/workbook.xml"]
    )


def test_pivot_cache_of_the_sheet_is_refreshed(path):
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    edits, relationships = {}, ""
    for name in ("Data", "Other"):
        source = f'<cacheSource><worksheetSource sheet="{name}"/></cacheSource>'
        edits[f"xl/{name}.xml"] = f"<pivotCacheDefinition>{source}</pivotCacheDefinition>"
        relationships += (
            f'<Relationship Id="{name}" Type="{kind}/pivotCacheDefinition" Target="{name}.xml"/>'
        )
    edits["xl/_rels/workbook.xml.rels"] = lambda xml: xml.replace(
        b"</", f"{relationships}</".encode()
    )
    export_copy(edit_archive(build_workbook(), edits), path)
    parts = read_parts(path.read_bytes())
    assert b'refreshOnLoad="1"' in parts["xl/Data.xml"]
    assert parts["xl/Other.xml"].decode() == edits["xl/Other.xml"]


def test_package_without_styles(path):
    parts, file = read_parts(build_xlsx(Data=[HEADER, *make_rows()])), io.BytesIO()
    del parts["xl/styles.xml"]
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, re.sub(rb"<[^>]*styles\.xml[^>]*>", b"", content))
    export_copy(file.getvalue(), path)
    assert openpyxl.load_workbook(path).active["C41"].fill.fgColor.rgb in (
        PREDICTED_TINT,
        UNSURE_TINT,
    )


def test_macros_need_their_suffix(tmp_path):
    data = build_workbook(lambda book, _: book.add_vba_project(io.BytesIO(b"code"), is_stream=True))
    with pytest.raises(UserError, match="xlsm"):
        export_copy(data, tmp_path / "copy.xlsx")
    export_copy(data, tmp_path / "copy.xlsm")
    assert read_parts((tmp_path / "copy.xlsm").read_bytes())["xl/vbaProject.bin"] == b"code"


def test_impossible_copies_are_refused():
    table = open_project(build_workbook()).table
    ods = build_minimal_ods("".join(map(build_ods_row, [HEADER, *make_rows("ab")[:9]])))
    for other in (
        concatenate_tables(table, table),
        open_project(ods, "book.ods").table,
        open_project(build_csv([HEADER, *make_rows()]).encode(), "table.csv").table,
        open_project(build_xlsx(Data=make_rows()), header_row=0).table,
    ):
        with pytest.raises(UserError):
            get_copy_suffix(other)


def test_cancellation_leaves_no_file(path):
    def cancel_late(step):
        if step.fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        export_copy(build_workbook(), path, reporter=ProgressReporter(cancel_late))
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("keep_workbook", [True, False])
@pytest.mark.parametrize("classes", [(1, 2), ("1", "2"), (True, False)])
def test_filled_cells_have_the_type_of_the_labels(classes, keep_workbook, path):
    data = build_xlsx(Data=[HEADER, *make_rows(classes)])
    export_copy(data, path, keep_workbook=keep_workbook)
    assert list(map(repr, read_cells(path, "C40:C41"))) == list(map(repr, classes))
    assert count_labels(path) == LABEL_COUNT


def test_created_class_column_is_added(path):
    data = build_xlsx(Data=[HEADER[:2], *(row[:2] for row in make_rows())])
    table = read_source(
        Source("book.xlsx", data), ReadOptions(created_columns=("topic",)), target="topic"
    )
    annotations = tuple(Annotation(row, TRUE_LABELS[row], "queue") for row in range(LABEL_COUNT))
    project = Project.from_table(table).with_edits(LabelEdits(annotations=annotations))
    export_labels(project, train(project), path, fill=True, keep_workbook=True)
    assert read_cells(path, "C1:F1") == ["topic", *ADDED]
    assert read_cells(path, "C2:C41") == TRUE_LABELS
    assert read_table(path).target.name == "topic"
    assert count_labels(path) == LABEL_COUNT


@pytest.mark.parametrize("keep_workbook", [True, False])
def test_applied_run_adds_the_class_column(keep_workbook, path):
    source_path = path.with_name("next.xlsx")
    source_path.write_bytes(build_xlsx(Data=[HEADER[:2], *(row[:2] for row in make_rows())]))
    result = apply_to_file(train(open_project(build_workbook())), source_path, ReadOptions())
    result.export_labels(path, fill=True, keep_workbook=keep_workbook)
    assert read_cells(path, "C1:C41") == ["class", *TRUE_LABELS]
    assert count_labels(path) == 0


def test_changed_cells_are_corrections_and_a_second_copy_reuses_the_columns(path):
    export_copy(build_workbook(), path, probabilities=True)
    book = openpyxl.load_workbook(path)
    book.active["C4"], book.active["C20"], book.active["C21"] = CLASSES[1], CLASSES[1], None
    book.save(path)
    table = read_table(path)
    assert table.reviewed_labels == ((0, CLASSES[1]), (16, CLASSES[1]))
    assert count_labels(path) == LABEL_COUNT + 1
    second_path = path.with_name("second.xlsx")
    export_copy(path.read_bytes(), second_path, fill=False)
    assert read_cells(second_path, "A3:I3") == read_cells(path, "A3:I3")
    assert read_cells(second_path, "C20:H20") == [CLASSES[1], CLASSES[1], "reviewed", *[None] * 3]
    assert read_cells(second_path, "C4:C43") == read_cells(second_path, "D4:D43")
    assert openpyxl.load_workbook(second_path).active["C20"].fill.fill_type is None
    assert list(read_table(second_path).y) == list(table.y)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "parquet"])
def test_filled_plain_export_opens_with_its_labels(suffix, tmp_path):
    project = open_project(build_csv([HEADER, *make_rows()]).encode(), "table.csv")
    annotations = Annotation(0, CLASSES[1], "correction"), Annotation(20, CLASSES[0], "queue")
    project, path = (
        project.with_edits(LabelEdits(annotations=annotations)),
        tmp_path / f"a.{suffix}",
    )
    export_labels(project, train(project), path, fill=True)
    expected = [project.labels.format_label(row) or None for row in range(ROW_COUNT)]
    assert list(read_table(path).y) == expected
    reopened = Project.from_table(read_table(path))
    selection = run_selector(reopened, make_estimator_config("mrmr"))
    export_columns(reopened, selection, tmp_path / "columns.csv")
    assert [row["class"] or None for row in read_rows(tmp_path / "columns.csv")] == expected


def test_labels_typed_into_an_unfilled_export_are_labels(path):
    export_copy(build_workbook(), path, fill=False)
    book = openpyxl.load_workbook(path)
    book.active["C20"] = book.active["D20"].value
    book.save(path)
    assert count_labels(path) == LABEL_COUNT + 1


@pytest.mark.parametrize("fill", [True, False])
def test_held_out_labels_are_not_taken_for_predictions(fill, path):
    rows = [[*row[:2], label] for row, label in zip(make_rows(), TRUE_LABELS, strict=True)]
    project = open_project(build_workbook(rows=rows))
    project = project.with_edits(replace(project.edits, is_hidden=np.arange(ROW_COUNT) >= 12))
    export_labels(project, train(project), path, fill=fill)
    assert list(read_table(path).y) == TRUE_LABELS
