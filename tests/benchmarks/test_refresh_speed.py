"""The time from a label edit to the Label page's provisional predictions."""

import numpy as np
import pytest

from ssdesk.project.labels import Annotation
from ssdesk.project.refresh import fit_provisional_run
from ssdesk.project.training import run_labeller
from tests.benchmarks.harness import time_jobs
from tests.benchmarks.test_finishing import load_sample
from tests.projects import make_estimator_config, make_project


@pytest.mark.parametrize("name", ["airline_tweets", "banking77", "nber_paper_titles"])
def test_provisional_refit_on_10000_rows(name):
    X, y_true = load_sample(name, 10_000)
    order = np.random.default_rng(0).permutation(len(X))
    y = np.where(np.isin(np.arange(len(X)), order[:500]), y_true, None)
    project = make_project(X.assign(**{"class": y}))
    run = run_labeller(project, make_estimator_config("auto"))
    edited = project.with_annotations([Annotation(order[500], y_true[order[500]], "correction")])
    seconds = time_jobs(refit=lambda: fit_provisional_run(edited, run))["refit"]
    print(f"\n{name}: {seconds:.3f} s")
    assert seconds <= 0.5
