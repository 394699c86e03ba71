"""Cache keys and metrics do not depend on Python names, and stored cells stay usable."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ssdesk
from ssdesk.core.dataset import EncodedDataset, Feature
from ssdesk.evaluation.study import workers
from ssdesk.evaluation.study.plan import StudyPlan
from ssdesk.evaluation.study.runner import Study
from ssdesk.evaluation.study.splits import StudyTable
from ssdesk.evaluation.study.store import CellStore
from ssdesk.project.study_tables import load_tables

# Written by `ssdesk study table.csv --resume .` of release 0.1.0, once for each of LEGACY_PLANS.
LEGACY_DIRECTORY = Path(__file__).with_name("stored_cells_0_1_0")
BASELINES = "self-tree self-bayes self-svm setred apssc spreading forest tree svm 1nn"
METHODS = f"auto ant-rules two-phase cluster-label {BASELINES} cuckoo mrmr genetic pso all"
CHANGED_METHODS = "tree:max_leaves=2 cluster-label:paper:prune=false mrmr:class_order=frêne"
STALE_METHODS = {"auto", "ant-rules", "two-phase", "cuckoo", "mrmr", "mrmr:class_order=frêne"}
LEGACY_PLANS = {
    "defaults": StudyPlan(tuple(METHODS.split()), (0.3,), fold_count=2),
    "hyperparameters": StudyPlan(
        tuple(CHANGED_METHODS.split()), (4,), "holdout", 2, 2, 0.25, seed=7
    ),
    "protocol": StudyPlan(("tree",), (1.0,), fold_count=2, protocol="ant-rules"),
}


@pytest.fixture(scope="module")
def tables():
    """Without the date column, which release 0.1.0 ignored."""
    (table,) = load_tables([LEGACY_DIRECTORY / "table.csv"]).tables
    columns = np.flatnonzero([feature.kind != "date" for feature in table.dataset.features])
    return [replace(table, dataset=table.dataset.take_columns(columns))]


@pytest.fixture(scope="module")
def computed_frames(tables):
    return {name: Study(tables, plan).run().frame for name, plan in LEGACY_PLANS.items()}


@pytest.fixture
def legacy_store(tmp_path):
    shutil.copy(LEGACY_DIRECTORY / "cells.jsonl", tmp_path)
    return CellStore(tmp_path)


@pytest.fixture
def computed_cells(monkeypatch):
    cells = []

    def record_cell(table, plan, cell, reporter):
        cells.append(cell)
        return {"test_accuracy": 0.5}

    monkeypatch.setattr(workers, "score_cell", record_cell)
    return cells


@pytest.mark.parametrize("name", LEGACY_PLANS)
def test_legacy_cells_are_reused_and_equal_fresh_ones(
    name, tables, computed_frames, legacy_store, computed_cells
):
    """If a method's scores change, exclude it in `create_legacy_lookup`: its cells are stale."""
    frame = Study(tables, LEGACY_PLANS[name]).run(store=legacy_store).frame
    stale_methods = {cell.method for cell in computed_cells}
    assert stale_methods == STALE_METHODS & set(LEGACY_PLANS[name].methods)
    actual, expected = (
        each[~each["method"].isin(stale_methods)].drop(columns="seconds")
        for each in (frame, computed_frames[name])
    )
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize(
    "changes", [{"seed": 1}, {"methods": ("tree:max_leaves=3",)}, {"label_budgets": (1,)}]
)
def test_another_plan_finds_no_legacy_cell(changes, tables, legacy_store, computed_cells):
    for _ in range(2):  # The second run finds the new keys beside the legacy ones.
        Study(tables, replace(LEGACY_PLANS["protocol"], **changes)).run(store=legacy_store)
    assert len(computed_cells) == 2


def test_keys_have_fixed_values(tmp_path, monkeypatch, computed_cells):
    monkeypatch.setattr(ssdesk, "__version__", "1.0")
    features = (Feature("colour", "category", ("red", "é")),)
    dataset = EncodedDataset(
        features, np.array([[0.0], [1.0]] * 2), np.array([0, 1] * 2), ("a", "b")
    )
    study = Study([StudyTable("table", dataset)], StudyPlan(("tree",), fold_count=2))
    study.run(store=CellStore(tmp_path))
    first_line = (tmp_path / "cells.jsonl").read_text("utf-8").strip().splitlines()[0]
    assert (study.fingerprint, json.loads(first_line)[0]) == (
        "1ac746374e6914449102e7695cf483a4",
        "95dca1de36889a7316f9840319b58ef5feaf5f544dd3cc7a5c67e4271a7eab73",
    )


@pytest.mark.parametrize(
    ("metric", "expected_methods"),
    [
        ("rules", "ant-rules"),
        ("columns", "auto two-phase cuckoo mrmr genetic pso all"),
        ("iterations", "cuckoo genetic pso"),
    ],
)
def test_each_method_reports_its_optional_metrics(metric, expected_methods, computed_frames):
    frame = computed_frames["defaults"]
    assert set(frame["method"][frame[metric].notna()]) == set(expected_methods.split())
