"""20 rules against a 20-leaf tree on TF-IDF features, on the text tables of at most 12 classes.

Each of five draws samples 4,000 rows, keeps 400 uniformly drawn labels, and scores the other rows.
"""

import time

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from ssdesk.data.read import read_table
from ssdesk.methods.ant_rules.classifier import AntRuleClassifier
from ssdesk.methods.base import encode_dataset
from tests.benchmarks.harness import print_scores
from tests.benchmarks.text_script import build_script_features
from tests.shared_data import get_data_path

DRAW_COUNT, ROW_COUNT, LABEL_COUNT, MAX_CLASS_COUNT = 5, 4_000, 400, 12


def score_draw(name, text_columns, seed, path):
    frame = pd.read_csv(get_data_path("real", f"{name}.csv"), dtype=str, keep_default_na=False)
    rng = np.random.default_rng(seed)
    frame.iloc[np.sort(rng.permutation(len(frame))[:ROW_COUNT])].to_csv(path, index=False)
    frame = pd.read_csv(path)
    y_true = frame.pop("class").to_numpy(object)
    is_labelled = rng.permutation(len(frame)) < LABEL_COUNT

    X = build_script_features(frame, text_columns)
    tree = DecisionTreeClassifier(max_leaf_nodes=20, random_state=0)
    y_tree = tree.fit(X[is_labelled], y_true[is_labelled]).predict(X)

    model = AntRuleClassifier()
    y = np.where(is_labelled, y_true, None)
    dataset, classes = encode_dataset(read_table(path).X, y, model.text_model)
    start = time.process_time()
    predictor, diagnostics = model.fit_dataset(dataset)
    seconds = time.process_time() - start
    y_rules = classes[predictor.predict(dataset.values)]
    return {
        "table": name,
        "tree": 100 * np.mean((y_tree == y_true)[~is_labelled]),
        "rules": 100 * np.mean((y_rules == y_true)[~is_labelled]),
        "rule_count": len(diagnostics.rules),
        "max_length": max(map(len, diagnostics.rules)),
        "fit_seconds": seconds,
    }


def test_accuracy_against_tree(tmp_path):
    index = pd.read_csv(get_data_path("real", "index.tsv"), sep="\t")
    tables = index[(index["group"] == "text") & (index["classes"] <= MAX_CLASS_COUNT)]
    draws = pd.DataFrame(
        score_draw(table.name, table.text_columns.split(","), seed, tmp_path / "table.csv")
        for table in tables.itertuples()
        for seed in range(DRAW_COUNT)
    )
    scores = draws.groupby("table").mean()
    print_scores(scores, "Accuracy with 400 labels, and the CPU time of a fit")
    assert scores["rules"].mean() >= scores["tree"].mean() + 3
    assert draws["rule_count"].max() <= 20
    assert draws["max_length"].max() <= 250
