"""Content detection, and the default roles of texts, dates, identifiers and contact details."""

import base64
import string
import subprocess
import sys
import uuid
from dataclasses import replace

import numpy as np
import pytest

from ssdesk.data.edit import with_kinds, with_roles
from ssdesk.data.notices import create_notice
from ssdesk.data.read import read_source
from ssdesk.data.sample_tables import generate_sample_source
from ssdesk.data.text.detection import are_contacts, classify_content
from tests.data.helpers import build_csv, has_notice, parse_table

ROW_COUNT = 120
RNG = np.random.default_rng(0)
MERCHANTS = ["Tesco", "Aldi", "Shell", "Trainline", "Uber", "Greggs", "Costa", "Screwfix", "Boots"]


def fill_template(*templates):
    """Values of random `templates`, in which # is a random digit and ~ a random capital."""
    alphabets = {"#": list(string.digits), "~": list(string.ascii_uppercase)}
    return [
        "".join(RNG.choice(alphabets.get(character, [character])) for character in template)
        for template in RNG.choice(templates, ROW_COUNT)
    ]


def generate_strings(alphabet, min_length, max_length):
    lengths = RNG.integers(min_length, max_length + 1, ROW_COUNT)
    return ["".join(RNG.choice(list(alphabet), length)) for length in lengths]


def read_column(values, name="x", **options):
    rows = [[value, index % 7 / 2, "ab"[index % 2]] for index, value in enumerate(values)]
    return parse_table(build_csv([[name, "size", "class"], *rows]), **options)


WORDS = {
    "chinese": generate_strings("这个产品很好用我们不喜欢快递太慢了", 4, 20),
    "chinese with digits": fill_template("买了###个苹果", "退款###元", "第###号房间很干净"),
    "thai with digits": fill_template("ซื้อข้าว###บาท", "ค่าน้ำมัน###บาท"),
    "russian with digits": fill_template("Магазин ####", "Аптека ####"),
    "single words": generate_strings("aeioulnrst", 4, 12),
    "merchants with branches": fill_template("TESCO STORES ####", "SHELL ####", "UBER *TRIP ####"),
    "unspaced merchants": fill_template(*(f"{name}####" for name in MERCHANTS)),
    "one sentence template": fill_template("Called back on day ####"),
    "addresses": fill_template("### High Street", "### Mill Lane"),
    "sentences with contacts": fill_template("Write to a###@example.com or call 020 7946 ####"),
    "very long": [f"{index} " + "word " * 2_000 for index in range(ROW_COUNT)],
}
IDENTIFIERS = {
    "uuid": [str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(ROW_COUNT)],
    "hash": [RNG.bytes(20).hex() for _ in range(ROW_COUNT)],
    "base64": [base64.urlsafe_b64encode(RNG.bytes(9)).decode() for _ in range(ROW_COUNT)],
    "token": generate_strings(string.ascii_letters + string.digits, 12, 24),
    "invoice": fill_template("INV-2024-####", "CRN-2024-#####"),
    "spaced order": fill_template("Order #####", "Order ####"),
    "chinese order": fill_template("订单########"),
    "booking": fill_template("~~~~~~"),
    "masked card": fill_template("************####"),
    "branded card": fill_template("Visa **** ####", "Mastercard XXXX-XXXX-####"),
    "iban": fill_template("GB## ~~~~ #### #### #### ##"),
    "long number": fill_template("7#################"),
}
CONTACTS = {
    "e-mail": fill_template("~~~~.~~@example.com", "~~~##@mail.example.org"),
    "named e-mail": fill_template("~~~ ~~~~ <~~~@example.com>", "~~@example.com; ~~@example.org"),
    "international": fill_template("+44 20 7946 ####", "+1-202-555-####", "0049 30 ######"),
    "american": fill_template("(202) 555-####", "202.555.####", "202-555-#### x##"),
    "trunk prefix": fill_template("07700 90####", "0770090####", "01 99 00 ## ##", "030/23125###"),
}


@pytest.mark.parametrize("case", WORDS)
def test_words_are_features(case):
    table = read_column(WORDS[case])
    assert classify_content(table.get_column("x").levels) == "words"
    assert table.get_column("x").role == "feature"


@pytest.mark.parametrize("case", IDENTIFIERS)
def test_identifiers_are_excluded(case):
    assert has_notice(read_column(IDENTIFIERS[case]), "id_columns", names=("x",))


@pytest.mark.parametrize("case", CONTACTS)
@pytest.mark.parametrize(("distinct_count", "kind"), [(ROW_COUNT, "text"), (6, "category")])
def test_contacts_are_excluded(case, distinct_count, kind):
    table = read_column(CONTACTS[case][:distinct_count] * (ROW_COUNT // distinct_count))
    assert (table.get_column("x").kind, table.get_column("x").role) == (kind, "ignored")
    assert has_notice(table, "contact_columns", names=("x",))
    assert not has_notice(with_roles(table, {"x": "feature"}), "contact_columns")


@pytest.mark.parametrize(
    ("name", "template", "role"),
    [
        ("Phone number", "+44770090####", "ignored"),
        ("手机号", "138########", "ignored"),
        ("tel", "555-####", "ignored"),
        ("revenue", "138########", "feature"),
        ("phone", "#", "feature"),
        ("phone", "Model ~#", "feature"),
    ],
)
def test_name_identifies_phone_numbers_without_prefix(name, template, role):
    assert read_column(fill_template(template)[:12] * 10, name).get_column(name).role == role


@pytest.mark.parametrize(
    "template", ["10000-2####", "2024-01-1#", "01.02.202#", "192.168.10.1##", "00000#####", "@~~~"]
)
def test_ranges_dates_and_codes_are_not_contacts(template):
    assert not are_contacts(fill_template(template))


def test_repeated_identifiers_are_a_category_feature():
    column = read_column(IDENTIFIERS["masked card"][:40] * 3).get_column("x")
    assert (column.kind, column.role) == ("category", "feature")


@pytest.mark.parametrize(
    ("values", "kind", "role"),
    [
        (MERCHANTS * 3, "text", "feature"),
        ([20240101, 20240301] * 9, "date", "feature"),
        (fill_template("1####.5"), "text", "id"),
    ],
)
def test_changed_kind_has_the_role_of_a_requested_kind(values, kind, role):
    assert with_kinds(read_column(values), {"x": kind}).get_column("x").role == role
    assert read_column(values, kinds={"x": kind}).get_column("x").role == role


def test_format_1_notice_stays_until_its_column_is_a_feature():
    table = with_roles(read_column(WORDS["addresses"]), {"x": "ignored"})
    assert not table.notice_records
    table = replace(table, notice_records=(create_notice("text_columns", names=("x",)),))
    assert with_roles(table, {"size": "ignored"}).notice_records == table.notice_records
    assert not with_roles(table, {"x": "feature"}).notice_records


def test_payments_sample_has_text_and_date_features():
    table = read_source(generate_sample_source("payments"))
    assert list(table.X) == ["date", "merchant", "note", "amount"]
    assert (table.target.name, len(table.target.levels), table.notices) == ("category", 6, ())


def test_reader_does_not_import_scikit_learn():
    script = "import sys, ssdesk.data.read; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
