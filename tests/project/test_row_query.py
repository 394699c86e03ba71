"""Row search and sorting."""

import numpy as np
import pytest

from ssdesk.data.table import Column
from ssdesk.project.query_parser import format_literal
from ssdesk.project.row_query import evaluate_query, search_rows, sort_rows

GRADE = Column("grade", "category", "target", np.array([0, 1, -1, 2]), ("10", "3", "9"))
NOTE = Column(
    "note",
    "text",
    "feature",
    np.array([0, 1, 2, -1, 3]),
    ("Refund due TODAY 😀", "请退款", "a=b\nSTRASSE", "x" * 1_000_000 + " refund"),
)
DAYS = np.array(["today", "2024-03-05", "2024-03-31T23:00", "NaT", "2024-04-01"], "datetime64[s]")
DAY = Column("day", "date", "feature", DAYS[[1, 0, 2, 3, 4]])


@pytest.mark.parametrize(
    ("query", "expected"),
    [("grade > 5", [0, 3]), ("grade <= 9", [1, 3]), ("grade = 10", [0]), ("grade =", [2])],
)
def test_classes_that_are_numbers_compare_as_numbers(query, expected):
    assert list(np.flatnonzero(search_rows((GRADE,), 4, query).mask)) == expected


def test_classes_that_are_numbers_sort_as_numbers_with_missing_values_last():
    assert list(sort_rows(GRADE, np.arange(4), descending=False)) == [1, 3, 0, 2]
    assert list(sort_rows(GRADE, np.arange(4), descending=True)) == [0, 3, 1, 2]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("refund", [0, 4]),
        ("😀", [0]),
        ("退款", [1]),
        ("straße", [2]),
        ("a=b", [2]),
        ("today", [0]),
        ("99999999999999999999", []),
        ("2024-03-05T00:00Z", []),
        ("note = 请退款", [1]),
        ("note =", [3]),
        ("2024-03", [0, 2]),
        ("2024-03-31T23:00", [2]),
        ("day <= 2024-03-31 22:00", [0]),
    ],
)
def test_text_and_dates_are_searched(query, expected):
    assert list(np.flatnonzero(search_rows((NOTE, DAY), 5, query).mask)) == expected


def test_text_sorts_without_case_and_with_missing_values_last():
    assert list(sort_rows(NOTE, np.arange(5), descending=False)) == [2, 0, 4, 1, 3]


def make_category(name, texts):
    levels = tuple(sorted(set(filter(None, texts))))
    codes = np.array([levels.index(text) if text else -1 for text in texts])
    return Column(name, "category", "feature", codes, levels)


PAYMENTS = (
    make_category("Shop Name", ["Trainline", "Marks and Spencer", "Cafe (UK)", "", "O'Neill rail"]),
    Column("amount", "number", "feature", np.array([20, 150, 3.5, np.nan, 150])),
    make_category("state", ["OR", "not paid", "paid", "paid", "or"]),
    make_category("in or out", ["in", "out", "in", "out", "in"]),
    DAY,
    make_category("ssdesk_status", ["rule", "unsure", "unsure", "given", "predicted"]),
    Column("ssdesk_confidence", "number", "feature", np.array([np.nan, 0.4, 0.3, np.nan, 0.9])),
)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SHOP NAME contains train and AMOUNT < 100", [0]),
        ("shop  name CONTAINS rai AND NOT amount<100", [4]),
        ("amount < 5 or amount > 100 and state = or", [2, 4]),
        ("(amount < 5 or amount > 100) and day < 2024-04", [2]),
        ("not (amount >= 20)", [2, 3]),
        ("amount ≥ 150", [1, 4]),
        ("amount contains .5", [2]),
        ('"shop name" == "marks and spencer" or amount is missing', [1, 3]),
        ("`Shop Name` contains “s and s”", [1]),
        ("shop name = Marks and Spencer", [1]),
        ("shop name != Marks and Spencer", [0, 2, 4]),
        ("(shop name = cafe (uk)) or trainline", [0, 2]),
        ("shop name contains O'Neill and amount = 150", [4]),
        ("shop name does not contain rai", [1, 2, 3]),
        ("shop name = and amount =", [3]),
        ("state = OR and amount > 1", [0, 4]),
        ("state is exactly OR", [0]),
        ("in or out = out", [1, 3]),
        ("not paid", [1]),
        ('not "paid"', [0, 4]),
        ("(UK", [2]),
        ("trainline or cafe", [0, 2]),
        ("day (weekday) = sunday and day (hour) = 23", [2]),
        ("status = unsure and confidence < 35%", [2]),
        ("", [0, 1, 2, 3, 4]),
    ],
)
def test_query_matches_rows(query, expected):
    mask, error = search_rows(PAYMENTS, 5, query)
    assert (list(np.flatnonzero(mask)), error) == (expected, None)


@pytest.mark.parametrize(
    ("query", "code", "suggestion"),
    [
        ("amuont > 5", "unknown_column", "amount"),
        ("amount > 5 and shop contains x", "unknown_column", "Shop Name"),
        ('"shop nme" = x', "unknown_column", "Shop Name"),
        ("amount > five", "invalid_number", None),
        ("day > 31/03/2024", "invalid_date", None),
        ("(amount > 5", "unclosed", None),
        ('state = "paid', "unclosed", None),
        ("amount > 5)", "unexpected_text", None),
        ("amount > 5 and", "missing_condition", None),
        ("(" * 5000, "too_deep", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_query_has_a_hint(query, code, suggestion):
    mask, error = search_rows(PAYMENTS, 5, query)
    assert (mask.any(), error.code, error.suggestion) == (False, code, suggestion)


def test_any_name_and_value_survive_formatting():
    rng = np.random.default_rng(0)
    tokens = [*"\"'`()=<> a\n“", "and", " or ", "not ", " contains ", " is missing", " (x)"]
    for _ in range(500):
        name, value = ("".join(rng.choice(tokens, rng.integers(1, 5))) for _ in range(2))
        test = f"{format_literal(name)} = {format_literal(value)}"
        columns = [make_category(name, [value, "other"])]
        assert list(evaluate_query(columns, 2, f"not ({test}) or {test} and {test}")) == [True] * 2
        assert list(evaluate_query(columns, 2, test)) == [True, False]
        search_rows(columns, 2, name + value)  # Any text is either a query or a QueryError.
