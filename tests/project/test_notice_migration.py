"""Sentences as ssdesk 0.1.0 stored them."""

import pytest

from ssdesk.data.notices import create_notice, format_notice
from ssdesk.project.migrations.notices import parse_notice
from ssdesk.project.storage import open_project
from tests.project.documents import FORMAT_1_PATHS, read_document

COLUMN_NAMES = ["height", "height” x"]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        (
            "Column “height” x” has 1,200 cells with no number, taken as missing: the first is "
            "“6” by\nOkafor” in row 6.",
            create_notice(
                "invalid_numbers", "height” x", cell_count=1200, cell="6” by\nOkafor", row_number=6
            ),
        ),
        (
            "Column “height” has “A”, “B” and “C” in 5 rows, taken as “a”.",
            create_notice(
                "merged_spellings", "height", variants=("A", "B", "C"), row_count=5, levels=("a",)
            ),
        ),
        (
            "“a”, “b”, “c”, “d”, “e” and 2 more are set aside: free text hardly ever repeats.",
            create_notice("text_columns", names=(*"abcde", "", "")),
        ),
    ],
)
def test_a_known_sentence_becomes_a_record(sentence, expected):
    assert parse_notice(sentence, COLUMN_NAMES) == expected


@pytest.mark.parametrize(
    "sentence",
    [
        "Left out 2 rows of notes or totals below the table, from “Checked by Okafor” on.",
        "Column “height” is odd: “Okafor”.",
        "Column “gone” has “Okafor” in 5 rows, taken as “okafor”.",
        "Row 2 holds units or notes, and was left out.",
    ],
)
def test_another_sentence_keeps_its_text_and_is_redacted(sentence):
    notice = parse_notice(sentence, COLUMN_NAMES)
    assert (notice.code, format_notice(notice)) == ("verbatim", sentence)
    redacted_text = format_notice(notice, is_redacted=True)
    assert "Okafor" not in redacted_text
    assert (redacted_text == sentence) == ("Okafor" not in sentence)


@pytest.mark.parametrize("path", FORMAT_1_PATHS, ids=lambda p: p.stem)
def test_stored_notices_survive_the_migration(path):
    sentences = read_document(path)[0]["content"]["fields"]["table"]["fields"]["notices"]
    assert open_project(path).table.notices == tuple(sentences)
