"""Whether reasons are faithful: the deletion test on the real tables, with 200 random labels."""

import numpy as np
import pytest

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.data.edit import RoleOverrides
from ssdesk.data.read import read_file
from ssdesk.data.table import ReadOptions
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.project.occlusion import RowOccluder
from ssdesk.project.project import Project
from ssdesk.project.row_explanation import compute_reasons
from ssdesk.project.training import run_labeller
from tests.benchmarks.test_real_tables import list_tables, write_draw

ROW_COUNT = 30
RANDOM_DRAW_COUNT = 10


def measure_probability_drops(project, run, row_index, rng):
    """Without the named parts, and without as many random words and as many random columns."""
    reasons = compute_reasons(project, run, row_index)
    occluder = RowOccluder.from_table(run.predictor, project.table, row_index)
    word_count = sum(each.word is not None for each in reasons.attributions)
    pools = (
        (occluder.list_words(), word_count),
        (occluder.list_columns(), len(reasons.attributions) - word_count),
    )
    random_parts = [
        [pool[index] for pool, count in pools for index in rng.permutation(len(pool))[:count]]
        for _ in range(RANDOM_DRAW_COUNT)
    ]
    probabilities = occluder.predict_without([reasons.attributions, *random_parts])
    drops = reasons.probability - probabilities[:, run.predictions.y_pred[row_index]]
    return drops[0], drops[1:].mean()


@pytest.mark.parametrize(("group", "min_ratio"), [("text", 2), ("mixed", 1.5)])
def test_named_parts_matter_more_than_random_ones(group, min_ratio, tmp_path):
    drops, path = [], tmp_path / "table.csv"
    for name in list_tables(group):
        row_indices = write_draw(name, 0, path).index[:ROW_COUNT]
        project = Project.from_table(
            read_file(path, ReadOptions(), RoleOverrides("class"), NULL_REPORTER)
        )
        run, rng = run_labeller(project, EstimatorConfig("auto")), np.random.default_rng(0)
        rows = [measure_probability_drops(project, run, index, rng) for index in row_indices]
        drops.append(np.mean(rows, axis=0))
        print(f"{name}: named {drops[-1][0]:.3f}, random {drops[-1][1]:.3f}")
    named_drop, random_drop = np.mean(drops, axis=0)
    print(f"{group}: named {named_drop:.3f}, random {random_drop:.3f}")
    assert named_drop > min_ratio * random_drop
