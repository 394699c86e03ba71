import numpy as np
import pandas as pd
import pytest

from ssdesk.project import row_map as row_map_module
from ssdesk.project.row_map import assign_rows_to_dots, compute_row_map
from ssdesk.project.training import run_labeller
from tests.projects import make_estimator_config, make_project


def test_every_row_gets_a_dot_of_equal_rows(monkeypatch):
    monkeypatch.setattr(row_map_module, "MAX_MAP_ROWS", 200)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.choice(["p", "q", "r"], 1_000) for name in ("a", "b")})
    project = make_project(frame.assign(**{"class": frame.a.where(frame.index % 10 == 0)}))
    run = run_labeller(project, make_estimator_config())
    row_map = compute_row_map(project, run)
    assert len(np.unique(row_map.positions, axis=0)) == 200
    np.testing.assert_array_equal(row_map.positions, compute_row_map(project, run).positions)

    dot_indices = assign_rows_to_dots(project, run, row_map)
    assert list(dot_indices[row_map.row_indices]) == list(range(200))
    cells = frame.to_numpy()
    np.testing.assert_array_equal(cells[row_map.row_indices[dot_indices]], cells)
    assert np.median(np.bincount(dot_indices)) == pytest.approx(5, abs=1)
