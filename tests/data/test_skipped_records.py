"""Which records are rows, and how exports keep the others in place."""

import csv
import io
from itertools import chain
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ssdesk.core.errors import UserError
from ssdesk.data.edit import with_kinds
from ssdesk.data.export import write_table
from ssdesk.data.read import read_preview, read_table
from ssdesk.data.readers import delimited
from tests.data.helpers import build_csv, build_xlsx, describe_columns, format_column, parse_table

FAULTS = Path(__file__).parent / "faults"
HEADER = ["company", "spend", "visits", "age", "label"]
SERIALIZERS = [build_csv, lambda rows: build_xlsx(data=rows)]


def make_rows(row_count, name=None, seed=0):
    rng = np.random.default_rng(seed)
    return [
        [
            name or f"Firm{index}",
            int(rng.integers(500, 1500)) / 10,
            int(rng.integers(10, 40)),
            int(rng.integers(20, 60)),
            ["keep", "", "churn", ""][index % 4],
        ]
        for index in range(row_count)
    ]


def make_total(name, rows):
    return [name, *(round(sum(row[index] for row in rows), 1) for index in (1, 2, 3)), ""]


def get_skipped(table):
    return table.sources[0].layout.skipped_records.tolist()


def read_csv_rows(path):
    return list(csv.reader(io.StringIO(path.read_text("utf-8"), newline="")))


def export_labels(table, path):
    added = {
        "ssdesk_label": pd.Categorical([label or "keep" for label in table.y]),
        "ssdesk_status": pd.Categorical(np.where(table.target.is_missing, "predicted", "given")),
        "ssdesk_confidence": np.where(table.target.is_missing, 0.75, np.nan),
    }
    write_table(table, path, added=added)


def assert_round_trip(table, path):
    export_labels(table, path)
    exported = read_table(path)
    assert get_skipped(exported) == get_skipped(table)
    assert describe_columns(exported)[:-3] == describe_columns(table)


@pytest.mark.parametrize(
    ("name", "row_count", "skipped"),
    [
        ("trailing_rows.csv", 102, []),
        ("trailing_total.csv", 101, []),
        ("first_row_tbd.csv", 100, []),
        ("empty_rows.csv", 198, [20, 90]),
        ("subtotals.csv", 120, [30, 61, 92, 123]),
        ("subtotals_de.csv", 120, [30, 61, 92, 123]),
    ],
)
def test_fault_file_is_exported_in_place(name, row_count, skipped, tmp_path):
    table = read_table(FAULTS / name)
    assert (table.row_count, get_skipped(table)) == (row_count, skipped)
    listed = [each.parameters.get("row_numbers", ()) for each in table.notice_records]
    assert sorted(chain(*listed)) == [record + 2 for record in skipped]
    assert_round_trip(table, tmp_path / "out.csv")
    assert_round_trip(table, tmp_path / "out.xlsx")
    exported = read_csv_rows(tmp_path / "out.csv")
    assert [row[:-3] for row in exported] == read_csv_rows(FAULTS / name)
    assert [index for index, row in enumerate(exported[1:]) if not any(row[-3:])] == skipped


@pytest.mark.parametrize(
    "row",
    [
        ["Acme Tool and Die Co.", "", "", "", ""],
        ["Mission: Impossible", "", "", "", ""],
        ["Printed Circuits Ltd", "", "", "", ""],
        ["Total", "", "", "", ""],
        ["Total", 9120.5, 831, 44, ""],
        ["Average", 55.5, 12, 21, ""],
        ["Acme Co", "TBD", "TBD", "TBD", ""],
        ["", "tbd", "pending", "(redacted)", ""],
        ["Acme Co", "ask Bob", "see file", "", ""],
        ["", "-", "-", "-", ""],
    ],
    ids=str,
)
@pytest.mark.parametrize("index", [0, 10, 30])
def test_possible_data_is_a_row(row, index):
    rows = make_rows(30)
    rows.insert(index, row)
    table = parse_table(build_csv([HEADER, *rows]))
    assert (table.row_count, list(table.columns_by_name)) == (31, HEADER)


@pytest.mark.parametrize(
    ("before", "inside", "after"),
    [
        ([["", "EUR", "1/day", "years"]], [], []),
        ([["Firma", "Umsatz", "Besuche", "Alter", "Klasse"]], [], []),
        ([[]], [[], HEADER, [""] * 5], [HEADER]),
        ([], [["Note: the next rows are estimates"]], []),
        ([], [], [["All figures are provisional and unaudited."]]),
        ([], [], [["Thanks"], ["", "for reading this"], ["", "", "far!"]]),
        ([], [], [[], ["Source: our survey"], ["Rows:", 30], ["(30 rows affected)"]]),
    ],
    ids=["units", "descriptions", "headers", "inner note", "sentence", "scattered", "footer"],
)
@pytest.mark.parametrize("serialize", SERIALIZERS, ids=["csv", "xlsx"])
def test_non_data_is_skipped_and_exported(before, inside, after, serialize, tmp_path):
    rows = make_rows(30)
    records = [*before, *rows[:10], *inside, *rows[10:], *after]
    table = parse_table(serialize([["Title"], [], HEADER, *records]))
    assert describe_columns(table) == describe_columns(parse_table(build_csv([HEADER, *rows])))
    assert (
        read_preview(table.source).table.rows
        == read_preview(parse_table(build_csv([HEADER, *rows])).source).table.rows
    )
    assert_round_trip(table, tmp_path / "out.xlsx")
    assert_round_trip(table, tmp_path / "out.csv")
    assert [row[0] for row in read_csv_rows(tmp_path / "out.csv")[1:]] == [
        [*record, ""][0] for record in records
    ]


@pytest.mark.parametrize("name", ["{} Total", "{} Yhteensä", "Välisumma", "", "{}"])
@pytest.mark.parametrize("is_above", [False, True])
def test_subtotals_with_any_name_are_skipped(name, is_above, tmp_path):
    records, rows = [], []
    for seed, key in enumerate(["north", "south", "east"]):
        group = make_rows(6 + seed, key, seed)
        records += [*group, make_total(name.format(key), group)]
        rows += group
    records.append(make_total(name.format("All"), rows))
    step = -1 if is_above else 1
    table = parse_table(build_csv([HEADER, *records[::step]]))
    assert describe_columns(table) == describe_columns(
        parse_table(build_csv([HEADER, *rows[::step]]))
    )
    assert_round_trip(table, tmp_path / "out.csv")


def test_a_company_named_total_stays_among_subtotals():
    first, second = make_rows(8), make_rows(8, seed=1)
    second[3][0] = "Total"
    records = [*first, make_total("Subtotal", first), *second, make_total("Subtotal", second)]
    records.append(make_total("Grand total", first + second))
    assert get_skipped(parse_table(build_csv([HEADER, *records]))) == [8, 17, 18]


def test_a_final_mean_is_skipped():
    rows = make_rows(20)
    mean = ["Average", *(round(total / 20, 1) for total in make_total("", rows)[1:4]), ""]
    assert get_skipped(
        parse_table(build_csv([HEADER, *rows, make_total("Total", rows), mean]))
    ) == [20, 21]


def test_formatted_numbers_add_up():
    amounts = [1200.5, 3400.25, 980.1, 2210.0]
    rows = [[f"c{n}", f"${amount:,.2f}"] for n, amount in enumerate([*amounts, sum(amounts)])]
    rows[-1][0] = "Итого"
    assert get_skipped(parse_table(build_csv([["name", "amount"], *rows]))) == [4]


@pytest.mark.parametrize("seed", range(40))
def test_chance_sums_are_data(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(4, 150), rng.integers(1, 5)
    values = [
        rng.integers(0, 4, shape),
        rng.integers(-20, 20, shape),
        rng.normal(size=shape).round(2),
        rng.integers(1, 4, (shape[0], 1)) * np.array([19.99, 1.65, 21.64]),
    ][seed % 4].round(2)
    names = rng.choice(["Total Wine", "Shell", "Shell Oil", ""], shape[0], p=[0.2, 0.5, 0.2, 0.1])
    rows = [
        [name, *row, "ab"[n % 2]] for n, (name, row) in enumerate(zip(names, values, strict=True))
    ]
    header = ["shop", *(f"x{n}" for n in range(values.shape[1])), "class"]
    assert parse_table(build_csv([header, *rows])).row_count == shape[0]


@pytest.mark.parametrize("first", ["Note: this one was late", "A sentence is a value here."])
def test_an_all_text_table_keeps_its_first_and_last_rows(first):
    rows = [[f"This is review number {n}", "ab"[n % 2]] for n in range(20)]
    table = parse_table(build_csv([["review", "label"], [], [first, "rare"], *rows, [first, ""]]))
    assert (table.row_count, list(table.columns_by_name)) == (22, ["review", "label"])


def test_a_note_keeps_its_unquoted_separators(tmp_path):
    data = build_csv([HEADER, *make_rows(20)])
    table = parse_table(data + "Source: a, b, c, d, e, f, g\r\n")
    write_table(table, tmp_path / "out.csv")
    assert ",".join(read_csv_rows(tmp_path / "out.csv")[-1]) == "Source: a, b, c, d, e, f, g"
    with pytest.raises(UserError, match="Line 22 "):
        parse_table(data + "Firm,1,2,3,keep,surplus\r\n")


def test_a_total_keeps_its_name_in_an_unnamed_column(tmp_path):
    rows = make_rows(20)
    records = [*(["", *row] for row in rows), ["Total", *make_total("", rows)]]
    write_table(parse_table(build_csv([["", *HEADER], *records])), tmp_path / "out.csv")
    assert read_csv_rows(tmp_path / "out.csv")[-1] == list(map(str, records[-1]))


def test_chosen_rows_omit_skipped_records_and_replaced_columns_keep_them(tmp_path):
    table, source = read_table(FAULTS / "subtotals.csv"), read_csv_rows(FAULTS / "subtotals.csv")
    write_table(table, tmp_path / "out.csv", row_indices=[30, 29])
    assert read_csv_rows(tmp_path / "out.csv")[1:] == [source[32], source[30]]
    write_table(table, tmp_path / "out.csv", replaced={"spend": pd.Categorical(["low"] * 120)})
    assert [row[1] for row in read_csv_rows(tmp_path / "out.csv")[30:33]] == [
        "low",
        "2958.4",
        "low",
    ]


def test_a_copy_of_a_workbook_keeps_empty_rows(tmp_path):
    rows = make_rows(12)
    export_labels(
        parse_table(build_xlsx(data=[HEADER, *rows[:5], [], *rows[5:]])), tmp_path / "out.xlsx"
    )
    exported = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)
    assert (set(exported[6]), exported[7][0], len(exported)) == ({None}, "Firm5", 14)


def test_later_reads_detect_nothing(monkeypatch, tmp_path):
    table = read_table(FAULTS / "subtotals.csv")
    monkeypatch.delattr(delimited, "read_dialect")
    monkeypatch.delattr(delimited, "find_layout")
    reread = with_kinds(table, {"visits": "category"})
    assert (
        list(map(float, format_column(reread, "visits")))
        == table.get_column("visits").values.tolist()
    )
    export_labels(reread, tmp_path / "out.csv")
    assert len(read_csv_rows(tmp_path / "out.csv")) == 125


@pytest.mark.parametrize("difference", [-1, 1])
def test_a_layout_that_does_not_fit_is_refused(difference, tmp_path):
    table = parse_table(build_csv([HEADER, *make_rows(20 + difference)]))
    table = parse_table(build_csv([HEADER, *make_rows(20)])).with_first_source(file=table.source)
    with pytest.raises(UserError, match="20 records"):
        export_labels(table, tmp_path / "out.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_long_file_stays_aligned(newline, monkeypatch, tmp_path):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 20_000)
    rows = make_rows(11_000)
    records = [*rows[:7000], [], HEADER, *rows[7000:], make_total("Kaikki", rows)]
    table = parse_table(build_csv([HEADER, *records], lineterminator=newline))
    assert get_skipped(table) == [7000, 7001, 11_002]
    write_table(table, tmp_path / "out.csv", added={"n": np.arange(table.row_count)})
    assert [(row[0], row[-1]) for row in read_csv_rows(tmp_path / "out.csv")[1:] if row[-1]] == [
        (f"Firm{n}", str(n)) for n in range(11_000)
    ]


def test_unlabelled_rows_that_repeat_a_number_are_no_totals():
    assert parse_table("x,word,class\n0,w,\n1,w,\n1,w,\n1,w,a\n").row_count == 4
