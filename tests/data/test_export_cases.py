"""The invented exports of banks, surveys and laboratories, against their stated results."""

import json
from pathlib import Path

import pytest

from ssdesk.cli.main import main
from ssdesk.core.errors import UserError
from ssdesk.data.read import read_table
from tests.data.helpers import format_column

CASES_DIRECTORY = Path(__file__).parent / "cases"
CASES = json.loads((CASES_DIRECTORY / "expected.json").read_bytes())
REFUSED_NAMES = ["shifted_row.csv", "encoding_refused.csv", "markup_xls.xls"]


@pytest.mark.parametrize("name", sorted(CASES.keys() - REFUSED_NAMES))
def test_case_has_its_stated_result(name, capsys):
    expected = CASES[name]
    assert main(["inspect", str(CASES_DIRECTORY / name), "--json"]) == 0
    actual = json.loads(capsys.readouterr().out)
    for key in ("rows", "target", "labelled_rows", "classes"):
        assert actual[key] == expected[key]
    for key, field in (("kinds", "kind"), ("missing", "missing"), ("roles", "role")):
        fields = {column["name"]: column[field] for column in actual["columns"]}
        assert expected.get(key, {}).items() <= fields.items()
    if name == "censored_values.csv":
        assert expected["message_must_contain"] in " ".join(actual["notices"])
    for column_name, values in expected.get("values", {}).items():
        cells = format_column(read_table(CASES_DIRECTORY / name), column_name)
        assert list(map(type(values[0]), cells[: len(values)])) == values


@pytest.mark.parametrize("name", REFUSED_NAMES)
def test_refusal_names_the_cause(name):
    with pytest.raises(UserError, match=CASES[name]["message_must_contain"]):
        read_table(CASES_DIRECTORY / name)


@pytest.mark.parametrize(
    "header", ["UNIT PRICE,SALES CHANNEL,Category", "unit_price,salesChannel,CATEGORY"]
)
def test_apply_matches_a_header_in_another_spelling(header, tmp_path):
    lines = (CASES_DIRECTORY / "header_case_next.csv").read_text().splitlines()
    next_path, project_path, out_path = (tmp_path / each for each in ("n.csv", "p.ssdesk", "o.csv"))
    next_path.write_text("\n".join([header, *lines[1:], "5.0,south,premium"]))
    base_path = str(CASES_DIRECTORY / "header_case_base.csv")
    assert main(["label", base_path, "--method", "two-phase", "--save", str(project_path)]) == 0
    assert main(["apply", str(project_path), str(next_path), "--out", str(out_path)]) == 0
    assert out_path.read_text().startswith(f"{header},ssdesk_label")
    exported = read_table(out_path)
    assert not exported.get_column("ssdesk_label").is_missing.any()
    is_given = [status == "given" for status in format_column(exported, "ssdesk_status")]
    assert is_given == [False] * 20 + [True]
