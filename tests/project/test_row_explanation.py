"""The reasons for a prediction, and similar rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ssdesk.methods.predictor import Predictor
from ssdesk.project.occlusion import RowOccluder
from ssdesk.project.row_explanation import compute_reasons, find_similar_rows
from ssdesk.project.training import run_labeller
from tests.project.payments import SHOPS, make_payments
from tests.projects import make_estimator_config, make_project

FRAME = make_payments()
PROJECT = replace(make_project(FRAME), text_model="none")
CLASS_WORDS = {name: set(" ".join(shops).split()) for name, shops in SHOPS.items()}


@pytest.mark.parametrize("method_id", ["auto", "ant-rules"])
def test_reasons_name_the_shop_and_come_from_the_runs_model(method_id):
    run = run_labeller(PROJECT, make_estimator_config(method_id))
    predictor, values = PROJECT.encode_rows(run.predictor)
    probabilities, named_shop_count = predictor.predict_proba(values), 0
    for row_index in range(100, 110):
        reasons = compute_reasons(PROJECT, run, row_index)
        runner_up_probability = probabilities[row_index, run.classes.index(reasons.runner_up_class)]
        expected = np.sort(probabilities[row_index])[[-1, -2]]
        assert [reasons.probability, runner_up_probability] == pytest.approx(expected, 1e-3)
        assert reasons.runner_up_class != reasons.predicted_class
        assert max(reasons.neighbour_indices) < 60
        words = {each.word for each in reasons.attributions[:1]}
        named_shop_count += bool(words & CLASS_WORDS[reasons.predicted_class])
    assert named_shop_count >= (9 if method_id == "auto" else 4)


def test_decisive_column_is_found_among_hundreds():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(len(FRAME), 300))).add_prefix("x").join(FRAME["class"])
    project = make_project(frame)
    dataset = project.encode_dataset()

    class ThresholdModel:
        def predict_proba(self, values):
            is_high = values[:, 217] > 1
            return np.column_stack([is_high, ~is_high]) * 0.8 + 0.1

    predictor = Predictor(dataset.features, ("high", "low"), ThresholdModel())
    occluder = RowOccluder.from_table(predictor, project.table, int(frame["x217"].argmax()))
    assert [each.column_name for each in occluder.compute_attributions(0)[1]] == ["x217"]


def test_similar_rows_share_the_shop():
    shops = FRAME["shop name"].str[:5].to_numpy()
    for row_index in (0, 150):
        row_indices = find_similar_rows(PROJECT, row_index, 6)
        assert row_indices[0] == row_index
        assert np.count_nonzero(shops[row_indices] == shops[row_index]) >= 5
