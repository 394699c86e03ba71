"""Stored projects with text and date features."""

import zipfile
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ssdesk import UserError
from ssdesk.data.edit import with_roles
from ssdesk.data.table import ReadOptions
from ssdesk.data.text import encoder as encoder_module
from ssdesk.data.text import features as features_module
from ssdesk.methods.registry import LABELLERS, SELECTORS
from ssdesk.project.inference import apply_to_file
from ssdesk.project.merge import find_equal_run, is_equal, merge_projects
from ssdesk.project.queue_files import export_queue, read_queue
from ssdesk.project.recovery import recover_project, write_journal
from ssdesk.project.review import ReviewQueue
from ssdesk.project.storage import open_project, save_project
from ssdesk.project.training import run_labeller, run_selector, with_surrogate_rules
from tests.project.documents import list_records, read_document, write_document
from tests.project.fuzzing import check_random_edits
from tests.projects import make_estimator_config, make_project

WORDS = {
    "billing": ["refund", "invoice", "charged", "payment", "receipt", "退款"],
    "delivery": ["parcel", "courier", "late", "address", "tracking", "📦"],
    "account": ["password", "login", "locked", "email", "profile", "contraseña"],
}
COMMON_WORDS = ["please", "help", "my", "the", "again", "today", "thanks", "order"]
TEXT_RECORD_IDS = {
    "auto-text",
    "contains-condition",
    "derived-feature",
    "embedding-reference",
    "feature-expansion",
    "flag-feature",
    "linear-text-model",
    "ngram-vocabulary",
    "text-encoder",
    "text-feature",
    "text-projection",
    "text-scorer",
}


def make_ticket_frame(row_count=180):
    rng, rows = np.random.default_rng(0), []
    for index in range(row_count):
        topic, words = list(WORDS.items())[index % 3]
        message = " ".join(rng.permutation([*rng.choice(words, 3), *rng.choice(COMMON_WORDS, 4)]))
        # The shop and the dates are noisy, so that rules need the message.
        noisy_class = index % 3 if rng.random() < 0.5 else int(rng.integers(3))
        opened = pd.Timestamp("2024-01-01") + pd.Timedelta(days=7 * rng.integers(40) + noisy_class)
        shop_words = [*WORDS.values()][noisy_class]
        rows.append(
            {
                "message": message if index % 25 else None,
                "shop": f"{shop_words[rng.integers(5)]} stores {rng.integers(3)}",
                "opened": opened,
                "closed": opened + pd.Timedelta(days=1 + 4 * noisy_class + rng.integers(3)),
                "amount": round(rng.normal(), 2),
                "topic": topic if index < 45 else None,
            }
        )
    return pd.DataFrame(rows)


def make_ticket_project(frame):
    project = make_project(frame, "tickets.csv")
    roles = dict.fromkeys(frame, "feature") | {"topic": "target"}
    return project.with_table(with_roles(project.table, roles))


@pytest.fixture(scope="module")
def project():
    project = make_ticket_project(make_ticket_frame())
    for method_id in LABELLERS:
        project = project.with_run(run_labeller(project, make_estimator_config(method_id)))
    project = project.with_run(with_surrogate_rules(project, project.runs[0]))
    for method_id in SELECTORS:
        project = project.with_run(run_selector(project, make_estimator_config(method_id)))
    return project


@pytest.fixture
def project_path(project, tmp_path):
    save_project(project, tmp_path / "tickets.ssdesk")
    return tmp_path / "tickets.ssdesk"


def test_a_project_opens_without_a_text_model_or_encoding(project, project_path, monkeypatch):
    def raise_failure(*args, **kwargs):
        pytest.fail("Opening loaded a text model or encoded a text.")

    monkeypatch.setattr(features_module, "load_embedding_model", raise_failure)
    monkeypatch.setattr(encoder_module, "require_embedding_model", raise_failure)
    monkeypatch.setattr(encoder_module, "tokenize_texts", raise_failure)
    opened = open_project(project_path)
    assert is_equal(opened, project)
    assert not any(map(opened.is_stale, opened.all_runs))
    record_ids = {each["type"] for each in list_records(read_document(project_path)[0])}
    assert record_ids >= TEXT_RECORD_IDS


def test_reopened_runs_predict_the_same(project, project_path, tmp_path):
    (tmp_path / "tickets.csv").write_bytes(project.table.source.data)
    for run in open_project(project_path).runs:
        actual = apply_to_file(run, tmp_path / "tickets.csv", ReadOptions()).predictions
        np.testing.assert_array_equal(actual.y_pred, run.predictions.y_pred)
        np.testing.assert_allclose(actual.confidence, run.predictions.confidence, atol=1e-4)


@pytest.mark.parametrize("column_name", ["message", "shop", "opened"])
def test_runs_on_one_text_or_date_column_reopen(tmp_path, column_name):
    project = make_ticket_project(make_ticket_frame(90)[[column_name, "topic"]])
    project = replace(project, text_model="none")
    for method_id in LABELLERS:
        project = project.with_run(run_labeller(project, make_estimator_config(method_id)))
    save_project(project, tmp_path / "tickets.ssdesk")
    assert is_equal(open_project(tmp_path / "tickets.ssdesk"), project)


def test_equal_text_encoders_are_stored_once(project, project_path):
    copies = [open_project(project_path).runs[0] for _ in range(3)]
    runs = tuple(replace(run, number=number) for number, run in enumerate(copies, start=1))
    array_sizes = []
    for run_count in (1, 3):
        save_project(replace(project, runs=runs[:run_count], selections=()), project_path)
        with zipfile.ZipFile(project_path) as archive:
            array_sizes.append(sum(member.compress_size for member in archive.infolist()[1:]))
    assert array_sizes[1] < 1.1 * array_sizes[0]
    assert is_equal(open_project(project_path).runs, runs)


def test_a_merge_ignores_transient_encodings(project, project_path):
    run, stored = project.runs[0], open_project(project_path)
    bound_run = replace(run, predictor=project.encode_rows(run.predictor)[0])
    assert find_equal_run(stored, bound_run).number == run.number
    base = replace(project, runs=())
    assert len(merge_projects(base, project.with_run(bound_run), stored).runs) == len(LABELLERS)


def test_a_recovered_journal_keeps_text_runs_current(project, project_path, tmp_path):
    write_journal(tmp_path, project, project_path)
    recovered = recover_project(tmp_path)
    assert is_equal(recovered.all_runs, project.all_runs)
    assert not any(map(recovered.is_stale, recovered.all_runs))


@pytest.mark.parametrize(
    ("record_id", "key", "edit", "expected_message"),
    [
        ("text-scorer", "anchor_scores", lambda array: array[:1], "anchor scores"),
        ("text-scorer", "dense_weights", lambda array: array + 1e30, "dense weights"),
        ("text-encoder", "anchors", lambda array: array[:0], "anchor count"),
        ("text-encoder", "word_basis", lambda array: array[1:], "basis of words"),
        ("text-encoder", "embedding", lambda _: None, "text model None"),
        ("text-projection", "mean", lambda array: array[1:], "projection's axes"),
        ("ngram-vocabulary", "word_idf", lambda array: array[1:], "IDF of words"),
        ("ngram-vocabulary", "words", lambda words: [words[1], *words[1:]], "duplicates"),
        ("text-feature", "kind", lambda _: "category", "'category'"),
        ("derived-feature", "source_column", lambda _: 99, "value 99"),
        ("derived-feature", "index", lambda _: -1, "value -1"),
        ("derived-feature", "operation", lambda _: "month", "'month'"),
        ("flag-feature", "substrings", lambda _: [], "substrings"),
        ("predictor", "expansion", lambda _: None, "no expansion"),
    ],
)
def test_an_invalid_text_record_is_named(project_path, record_id, key, edit, expected_message):
    document, arrays = read_document(project_path)
    fields = next(each["fields"] for each in list_records(document) if each["type"] == record_id)
    match fields[key]:
        case {"array": name}:
            arrays["edited"], fields[key] = edit(arrays[name]), {"array": "edited"}
        case value:
            fields[key] = edit(value)
    write_document(project_path, document, arrays)
    with pytest.raises(UserError, match=expected_message):
        open_project(project_path)


@pytest.mark.parametrize("run_index", range(len(LABELLERS)), ids=list(LABELLERS))
def test_random_edits_are_refused_or_harmless(project, tmp_path, run_index):
    path, table_path = tmp_path / "edited.ssdesk", tmp_path / "tickets.csv"
    table_path.write_bytes(project.table.source.data)
    save_project(replace(project, runs=(project.runs[run_index],), selections=()), path)
    check_random_edits(path, table_path, seed=run_index, edit_count=20, record_ids=TEXT_RECORD_IDS)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    "prefix",
    ["", "@support ", "=1+1 ", '"Hi",\r\n', "😀 " * 10_000],
    ids=["plain", "mention", "formula", "multiline", "long"],
)
def test_a_queue_of_texts_round_trips(tmp_path, suffix, prefix):
    frame = make_ticket_frame(60)[["message", "topic"]]
    project = make_ticket_project(frame.assign(message=prefix + frame.message))
    path, row_indices = tmp_path / f"queue{suffix}", [52, 50, 47, 57]
    export_queue(project, ReviewQueue("queue", tuple(row_indices)), path)
    if suffix == ".csv":
        pd.read_csv(path, dtype=str).assign(ssdesk_label="Billing").to_csv(path, index=False)
    else:
        workbook = openpyxl.load_workbook(path)
        for row in workbook.active.iter_rows(min_row=2):
            row[-1].value = "Billing"
        workbook.save(path)
    labels = [(each.row_index, each.class_name) for each in read_queue(project, path).agreed]
    assert labels == [(row_index, "billing") for row_index in row_indices]
