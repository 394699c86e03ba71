"""Validation accepts what the methods produce, also on degenerate tables."""

import numpy as np
import pandas as pd
import pytest

from ssdesk.data.edit import with_roles
from ssdesk.methods.registry import LABELLERS, SELECTORS
from ssdesk.project.storage import open_project, save_project
from ssdesk.project.training import run_labeller, run_selector
from tests.projects import make_estimator_config, make_project

LABELS = ["a", "b", None, None]
TABLES = {
    "no unlabelled row": ([0.0, 1.0], ["a", "b"]),
    "equal labelled rows": ([1.0, 1, 1, 1, 2, 3], [*"abab", None, None]),
    "empty labelled rows": ([np.nan, np.nan, 1, 2] * 2, LABELS * 2),
    "largest floats": ([1.7e308, -1.7e308, 1.7e308, 1.0] * 2, LABELS * 2),
}


@pytest.mark.parametrize("table_name", TABLES)
def test_runs_on_a_degenerate_table_reopen(tmp_path, table_name):
    values, labels = TABLES[table_name]
    project = make_project(pd.DataFrame({"x": values, "class": labels}))
    project = project.with_table(with_roles(project.table, {"x": "feature", "class": "target"}))
    for method_id in LABELLERS:
        project = project.with_run(run_labeller(project, make_estimator_config(method_id)))
    for method_id in SELECTORS:
        project = project.with_run(run_selector(project, make_estimator_config(method_id)))
    save_project(project, tmp_path / "saved.ssdesk")
    opened = open_project(tmp_path / "saved.ssdesk")
    assert [opened.is_stale(run) for run in opened.all_runs] == [False] * len(project.all_runs)
