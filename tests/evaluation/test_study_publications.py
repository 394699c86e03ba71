"""The papers' published figures, and the tables that set them beside a study's."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from ssdesk.evaluation.study.protocols import PROTOCOLS
from ssdesk.evaluation.study.result import StudyResult, TableMetadata
from tests.evaluation.test_study import find_result_table


def make_result(protocol_id, table_name, accuracies, budget):
    """`accuracies` maps each method to its accuracy in every fold."""
    fold_count = len(next(iter(accuracies.values())))
    plan = replace(PROTOCOLS[protocol_id].plan, methods=tuple(accuracies), label_budgets=(budget,))
    table = TableMetadata(table_name, "", "class", (100, 4, 2), (budget,), fold_count)
    cells = np.array(list(product([0], [0], range(len(accuracies)), [0], range(fold_count))))
    metric = "transductive_accuracy" if plan.scheme == "transductive" else "test_accuracy"
    return StudyResult(plan, (table,), cells, {metric: np.concatenate([*accuracies.values()])})


@pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=PROTOCOLS)
def test_publication_covers_the_tables_and_methods_of_its_protocol(protocol):
    publication = protocol.publication
    assert set(publication.methods) <= set(protocol.plan.methods)
    for (budget, _), figures in publication.scores.items():
        assert budget in (None, *protocol.plan.label_budgets)
        assert set(figures) == {*protocol.table_names, *protocol.sample_ids}
        assert {len(row) for row in figures.values()} == {len(publication.methods)}


def test_published_best_run_stands_beside_our_best_run():
    accuracies = {"two-phase": [0.9, 0.9], "two-phase:paper": [0.7, 0.8]}
    (row,) = make_result("two-phase", "Wine", accuracies, 0.5).published_tables[0].rows
    assert row[2:] == ("82.20", "80.00", "-2.20", "75.00", "90.00")


@pytest.mark.parametrize(("table_name", "budget"), [("other", 1.0), ("chess", 1), ("chess", 0.5)])
def test_other_experiment_is_not_compared(table_name, budget):
    (table,) = make_result("cuckoo", table_name, {"cuckoo:paper": [0.7]}, budget).published_tables
    assert table.rows[0][2] == "96.34"


def test_wilcoxon_tally_is_that_of_the_paper_preset():
    offsets = np.arange(10) / 1000
    accuracies = {
        "ant-rules": 0.9 + offsets,
        "ant-rules:paper": 0.5 + offsets,
        "setred": [0.7] * 10,
    }
    result = make_result("ant-rules", "iris-ssl10", accuracies, 0.1)
    paper_title, default_title = map(result.analysis.titles.get, ("ant-rules:paper", "ant-rules"))
    rows = find_result_table(result, "Wilcoxon's test within").rows
    assert [row[1:] for row in rows] == [
        (paper_title, default_title, 0, 0, 1, None),
        (paper_title, "SETRED", 0, 0, 1, "14 / 10 / 1"),
        (default_title, "SETRED", 1, 0, 0, None),
    ]
    assert result.published_tables[1].rows[1][-3:] == ("91.33", "70.00", "-21.33")
