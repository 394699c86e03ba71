"""The colony's figures: the graph of best paths, and the names of terms."""

from dataclasses import replace

import numpy as np
import pytest

from ssdesk.methods.ant_rules.classifier import AntRuleClassifier
from ssdesk.methods.ant_rules.diagnostics import ColonyPath
from ssdesk.plots.ant_rules import build_colony_figures
from ssdesk.plots.figure import Segments
from tests.planted_rules import make_planted_table


@pytest.fixture(scope="module")
def snapshot():
    X, y, _ = make_planted_table("parity", seed=0)
    return AntRuleClassifier().fit(X, y).findings_.snapshot


def test_best_paths_are_planted_rules_with_most_pheromone(snapshot):
    column_sets = {
        frozenset(snapshot.terms[path.class_index][term].split()[0] for term in path.terms)
        for path in snapshot.paths
    }
    assert [len(columns) for columns in column_sets] == [3]
    assert [path.class_index for path in snapshot.paths] == [0, 0, 0, 1, 1, 1]
    assert min(min(path.pheromone) for path in snapshot.paths) > 0.9


def test_paths_share_edges_whose_width_is_proportional_to_pheromone(snapshot):
    paths = (ColonyPath(0, (0, 1), (1.0, 0.5)), ColonyPath(0, (0, 2), (1.0, 0.25)))
    figure = build_colony_figures(replace(snapshot, paths=paths))[0]
    (edges,) = (layer for layer in figure.layers if isinstance(layer, Segments))
    assert (edges.widths / np.max(edges.widths)).tolist() == [1, 1, 0.5, 0.5, 0.25, 0.25]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("x ≤ 2", "x ≤ 2"),
        (
            "note has refund, invoice, overcharged, payment, £",
            "note has refund, invoice, …",
        ),
        (f"monthly {'very ' * 9}long name > 10.5", "monthly very very very very… > 10.5"),
    ],
)
def test_long_terms_keep_whole_words_and_limits(snapshot, term, expected):
    figure = build_colony_figures(replace(snapshot, terms=((term,), (term,)), paths=()))[0]
    assert figure.y.tick_labels == [expected]
