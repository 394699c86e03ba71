"""Helpers that run accuracy benchmarks as studies, and time competing implementations.

    result = run_study(ANT_TABLES, ["ant-rules", "tree:max_leaves=20"], [0.1])
    scores = compute_mean_scores(result)  # Tables by methods, in percent.
    assert scores["ant-rules"].mean() > scores["tree:max_leaves=20"].mean()

SSDESK_JOBS sets the number of processes, 1 by default.
"""

import os
import time
from functools import cache

from threadpoolctl import threadpool_limits

from ssdesk.data.read import read_table
from ssdesk.evaluation.study.plan import METRICS, StudyPlan
from ssdesk.evaluation.study.protocols import PROTOCOLS
from ssdesk.evaluation.study.runner import Study
from ssdesk.evaluation.study.splits import StudyTable
from ssdesk.evaluation.study.workers import create_local_backend
from ssdesk.methods.base import encode_dataset
from tests.shared_data import get_data_path

ANT_TABLES = PROTOCOLS["ant-rules"].table_names
TWO_PHASE_TABLES = PROTOCOLS["two-phase"].table_names
CLUSTER_TABLES = PROTOCOLS["cluster-label"].table_names
CUCKOO_TABLES = PROTOCOLS["cuckoo"].table_names
HELD_OUT_TABLES = (  # The twelve that the ant-colony paper does not use.
    *("wine", "liver", "wbc", "thyroid", "sonar", "ionosphere", "wdbc", "pendigits"),
    *("breast-w", "mushroom-full", "dermatology", "soybean"),
)


@cache
def load_study_table(name):
    table = read_table(get_data_path("tables", f"{name}.csv"))
    return create_study_table(name, table.X, table.y)


def create_study_table(name, X, y):
    return StudyTable(name, encode_dataset(X, y)[0], f"{name}.csv")


def run_study(tables, methods, label_budgets=(0.1,), **plan_fields):
    """Run `methods` on `tables`, which are names or `StudyTable`s. A failed cell fails the test.

    `label_budgets` are fractions (floats) or labels per class (integers). `plan_fields` go to
    `StudyPlan`, whose default is ten-fold cross-validation.
    """
    return _run_plan(tables, StudyPlan(tuple(methods), tuple(label_budgets), **plan_fields))


def run_paper_study(protocol, tables=None, **overrides):
    """Run a paper's protocol, by default on its tables. `overrides` are `StudyPlan` fields."""
    paper = PROTOCOLS[protocol]
    overrides = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in overrides.items()
    }
    return _run_plan(tables or paper.table_names, StudyPlan(**vars(paper.plan) | overrides))


def _run_plan(tables, plan):
    tables = [load_study_table(table) if isinstance(table, str) else table for table in tables]
    result = Study(tables, plan).run(create_local_backend(int(os.environ.get("SSDESK_JOBS", "1"))))
    assert not result.errors, result.warnings
    return result


def compute_mean_scores(result, metric=None, budget=None):
    """Return a frame of tables by methods, at one `budget` or over all. Fractions are in percent.

    `metric` is test accuracy by default, or transductive accuracy where nothing is held out.
    """
    metric = metric or result.analysis.primary_metric
    scores = result.analysis.compute_table_means(metric) * (
        100 if METRICS[metric].is_fraction else 1
    )
    if budget is not None:
        scores = scores.xs(budget, level="labelled")
    return scores.groupby("table", observed=True).mean()


def print_scores(scores, title=""):
    """Print `scores`, with the mean over the tables."""
    table = scores.set_axis(list(scores.index)).T.assign(mean=scores.mean()).T
    print(f"\n{title}\n{table.round(2).to_string()}")


def time_jobs(round_count=3, **jobs):
    """Return each job's minimum time in seconds, over interleaved single-threaded rounds."""
    seconds = dict.fromkeys(jobs, float("inf"))
    with threadpool_limits(1):
        for _ in range(round_count):
            for name, job in jobs.items():
                start = time.perf_counter()
                job()
                seconds[name] = min(seconds[name], time.perf_counter() - start)
    return seconds
