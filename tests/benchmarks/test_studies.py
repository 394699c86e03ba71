"""SETRED against sslearn's, and the time of the ant-colony paper's whole grid."""

import time

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from ssdesk.core.preprocessing import fit_feature_encoder
from ssdesk.evaluation.study.plan import StudyPlan
from ssdesk.evaluation.study.splits import make_split
from ssdesk.methods.baselines.setred import Setred
from tests.benchmarks.harness import (
    compute_mean_scores,
    load_study_table,
    print_scores,
    run_paper_study,
    time_jobs,
)


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")  # sslearn's.
@pytest.mark.parametrize("neighbours", [1, 3])
def test_setred_against_sslearn_on_magic(neighbours):
    """The paper's 1-NN and sslearn's default 3-NN, on the same scaled rows; fit and predict."""
    peer = pytest.importorskip("sslearn.wrapper").Setred
    table = load_study_table("magic")
    split = make_split(table, StudyPlan(("setred",)), 0.1, 0, 0)
    training = table.dataset.take_rows(split.train_indices).without_labels(~split.is_labelled)
    test = table.dataset.take_rows(split.test_indices)
    encoder, predictions = fit_feature_encoder(training, "range"), {}

    def run_ssdesk():
        predictor = Setred(neighbours=neighbours).fit_dataset(training)[0]
        predictions["ssdesk"] = predictor.predict(test.values)

    def run_sslearn():
        model = peer(KNeighborsClassifier(neighbours), random_state=0)
        model.fit(encoder.transform(training.values), training.y)
        predictions["sslearn"] = model.predict(encoder.transform(test.values))

    seconds = time_jobs(round_count=1, ssdesk=run_ssdesk, sslearn=run_sslearn)
    accuracy = {name: 100 * np.mean(y_pred == test.y) for name, y_pred in predictions.items()}
    for name in seconds:
        print(f"\n{name}, {neighbours}-NN: {accuracy[name]:.2f}% in {seconds[name]:.2f} s")
    assert seconds["sslearn"] >= 10 * seconds["ssdesk"]
    assert accuracy["ssdesk"] >= accuracy["sslearn"] - 1.5


def test_ant_colony_paper_grid_on_two_cores(monkeypatch):
    monkeypatch.setenv("SSDESK_JOBS", "2")
    start = time.perf_counter()
    result = run_paper_study("ant-rules")
    minutes = (time.perf_counter() - start) / 60
    for budget in result.plan.label_budgets:
        print_scores(
            compute_mean_scores(result, budget=budget), f"Test accuracy at {budget:.0%} labels"
        )
    print(result.frame.groupby("method")["seconds"].sum().round().to_string())
    print(f"{result.summary}\n{len(result.cells):,} cells in {minutes:.1f} minutes")
    assert len(result.cells) == 25 * 4 * 10 * 7  # With our paper settings too.
    assert minutes < 16
