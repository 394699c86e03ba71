"""Small projects and runs for the tests of the upper layers."""

import csv
from functools import cache

from ssdesk.data.read import read_source
from ssdesk.data.table import Source
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.methods.registry import LABELLERS, SELECTORS
from ssdesk.project.labels import Annotation
from ssdesk.project.project import Project
from ssdesk.project.training import run_labeller, run_selector
from tests.methods.conformance import make_mixed_table
from tests.shared_data import ROOT

AWKWARD_DIRECTORY = ROOT / "tests" / "data" / "awkward"


def make_tree_frame(row_count=120, labels_per_class=5, seed=0):
    X, y, _ = make_mixed_table(row_count, labels_per_class, seed)
    return X.round(2).assign(species=y)


def make_project(frame, name="woods.csv"):
    return Project.from_table(read_source(Source(name, frame.to_csv(index=False).encode())))


def add_label(project, row_index, class_name):
    return project.with_annotations([Annotation(row_index, class_name, "queue")])


def make_estimator_config(method_id="two-phase", **hyperparameters):
    return EstimatorConfig.from_estimator({**LABELLERS, **SELECTORS}[method_id](**hyperparameters))


@cache
def make_project_with_run(method_id="two-phase"):
    project = make_project(make_tree_frame())
    run_method = run_labeller if method_id in LABELLERS else run_selector
    return project.with_run(run_method(project, make_estimator_config(method_id)))


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
