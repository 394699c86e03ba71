"""A study's splits, cells, protocols, statistics and exports."""

import csv
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from ssdesk.core.errors import UserError
from ssdesk.evaluation.study.export import export_study, format_latex
from ssdesk.evaluation.study.plan import StudyPlan, parse_budgets
from ssdesk.evaluation.study.protocols import PROTOCOLS
from ssdesk.evaluation.study.result_tables import BEST_MARK
from ssdesk.evaluation.study.runner import Study
from ssdesk.evaluation.study.splits import Split, StudyTable, make_split
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.baselines.supervised import Tree
from ssdesk.plots.study import build_study_figures
from ssdesk.project.study_tables import load_tables
from tests.methods.conformance import copy_by_serialization, make_mixed_table
from tests.shared_data import get_data_path, load_table

STUMP = "tree:max_leaves=2"  # Two leaves cannot separate three classes.
STUMP_TITLE = "Tree (Most leaves: 2)"


def make_study_table(name="trees", seed=0, row_count=120):
    X, _, y_true = make_mixed_table(row_count, seed=seed)
    return StudyTable(name, encode_dataset(X, y_true)[0], f"{name}.csv")


def make_study_tables(table_count):
    return [make_study_table(f"t{seed}", seed) for seed in range(table_count)]


def find_result_table(result, title):
    return next(table for table in result.result_tables if table.title.startswith(title))


@pytest.fixture(scope="module")
def result():
    return Study(
        make_study_tables(12), StudyPlan(("svm", "tree", STUMP), (0.2, 0.4), fold_count=2)
    ).run()


def test_folds_partition_the_rows_and_label_masks_are_nested():
    table, plan = make_study_table(), StudyPlan(("tree",), fold_count=4)
    splits = [make_split(table, plan, 0.1, 0, fold) for fold in range(4)]
    assert sorted(np.concatenate([split.test_indices for split in splits])) == list(range(120))
    small_split, large_split = splits[0], make_split(table, plan, 0.3, 0, 0)
    assert not set(small_split.train_indices) & set(small_split.test_indices)
    assert list(
        np.bincount(table.dataset.y[small_split.train_indices[small_split.is_labelled]])
    ) == [3, 3, 3]
    assert large_split.is_labelled[small_split.is_labelled].all()
    assert set(make_split(table, plan, 0.1, 1, 0).test_indices) != set(small_split.test_indices)


def test_holdout_keeps_test_rows_and_resamples_labels():
    plan = StudyPlan(("tree",), (2,), "holdout", test_fraction=0.25)
    first, second = (make_split(make_study_table(), plan, 2, 0, fold) for fold in range(2))
    assert len(first.test_indices) == 30
    assert list(first.test_indices) == list(second.test_indices)
    assert first.is_labelled.sum() == second.is_labelled.sum() == 6
    assert (first.is_labelled != second.is_labelled).any()


@pytest.mark.parametrize("scheme", ["folds", "holdout"])
def test_group_stays_on_one_side_of_a_split(scheme):
    grouped_table = replace(make_study_table(), groups=np.arange(120) // 4)
    plan = StudyPlan(("tree",), scheme=scheme, fold_count=3, test_fraction=0.3)
    split = make_split(grouped_table, plan, 0.5, 0, 0)
    assert len(split.test_indices)
    assert not set(grouped_table.groups[split.train_indices]) & set(
        grouped_table.groups[split.test_indices]
    )


def test_estimator_receives_no_test_row_and_no_masked_label(monkeypatch):
    datasets, fit_dataset = [], Tree.fit_dataset
    monkeypatch.setattr(
        Tree, "fit_dataset", lambda *args: datasets.append(args[1]) or fit_dataset(*args)
    )
    Study([make_study_table()], StudyPlan(("tree",), (2,), fold_count=4)).run()
    assert [(len(dataset.y), len(dataset.labelled_indices)) for dataset in datasets] == [
        (90, 6)
    ] * 4


def test_unlabelled_rows_train_and_are_never_scored():
    X, y, _ = make_mixed_table(120)
    table = StudyTable("partly", encode_dataset(X, y)[0])
    plan = StudyPlan(("setred",), (1.0,), fold_count=4)
    assert set(make_split(table, plan, 1.0, 0, 0).test_indices) < set(range(24))
    result = Study([table], plan).run()
    assert result.frame["transductive_accuracy"].isna().all()
    assert "“partly”" in result.warnings[0]


def test_cell_is_independent_of_other_cells(result):
    plan = StudyPlan(("tree",), (0.4,), fold_count=2)
    frame = Study([make_study_table("other name", 3)], plan).run().frame
    expected = result.frame.query("table == 't3' and method == 'tree' and labelled == 0.4")
    assert list(frame["kappa"]) == list(expected["kappa"])


def test_summary_states_significant_differences(result):
    assert result.summary.startswith("Over 12 tables, ")
    assert result.summary.endswith(f", and its lead over “Tree” and “{STUMP_TITLE}” is real.")
    plan = StudyPlan(("tree", "tree:max_leaves=auto", STUMP), (0.4,), fold_count=2)
    tied_result = Study(make_study_tables(8), plan).run()
    assert "“Tree” shares first rank with “Tree (Most leaves: Automatic)”" in tied_result.summary
    assert tied_result.summary.endswith(
        f"its lead over “{STUMP_TITLE}” is real, "
        "but that over “Tree (Most leaves: Automatic)” could be chance."
    )
    assert result.warnings == ()
    stump_rows = [
        row for row in find_result_table(result, "Method against").rows if row[2] == STUMP_TITLE
    ]
    assert {(*row[3:6], row[-1]) for row in stump_rows} == {(12, 0, 0, "yes")}


def test_few_tables_are_not_significant_and_repeats_add_no_blocks():
    result = Study(make_study_tables(3), StudyPlan(("svm", STUMP), fold_count=2)).run()
    assert not result.analysis.overall_comparison.rank_test.is_significant.any()
    assert len(result.analysis.overall_comparison.scores) == 3
    plan = StudyPlan(("svm", STUMP), (0.3,), fold_count=6, repeat_count=2)
    result = Study([make_study_table()], plan).run()
    comparison = result.analysis.overall_comparison
    assert (comparison.unit, len(comparison.scores), comparison.rank_test.mean_ranks[0]) == (
        "fold",
        6,
        1,
    )
    assert "“trees”" in result.summary
    assert len(result.warnings) == 1  # The folds of one table are not independent.
    assert find_result_table(result, "Wilcoxon's test within").rows == (
        ("30% labels", "SVM", STUMP_TITLE, 1, 0, 0),
    )


def test_keel_variants_of_one_table_form_one_block():
    study = Study(
        [make_study_table("a-ssl10"), make_study_table("a-ssl20", 1), make_study_table("b", 2)],
        StudyPlan(("svm", STUMP), fold_count=2),
    )
    result = study.run()
    comparison = result.analysis.overall_comparison
    assert (comparison.unit, len(comparison.scores)) == ("table", 2)
    assert find_result_table(result, "Means over all").format_cell(0, 2) in result.summary


def test_table_without_test_rows_is_excluded_with_a_warning():
    partitioned = replace(
        make_study_table("ready"), partitions=(Split(np.arange(90), np.arange(90, 120)),)
    )
    plan = StudyPlan(("svm", STUMP), scheme="transductive", fold_count=2)
    result = Study([partitioned, make_study_table("plain", 1)], plan).run()
    assert set(result.analysis.paired_cells["table"]) == {"ready"}
    assert "“ready”" in result.summary
    assert "“plain”" in result.warnings[0]


def test_failed_cell_reports_its_error_and_excludes_its_split(monkeypatch):
    fit_dataset = Tree.fit_dataset

    def fail_on_small_tables(self, dataset, reporter):
        if len(dataset.y) < 50:
            raise ArithmeticError("overflow")
        return fit_dataset(self, dataset, reporter)

    monkeypatch.setattr(Tree, "fit_dataset", fail_on_small_tables)
    plan = StudyPlan(("svm", "tree"), (0.3,), fold_count=2)
    result = Study([*make_study_tables(2), make_study_table("small", row_count=60)], plan).run()
    assert find_result_table(result, "Failed").rows == (
        ("small", "Tree", 2, "ArithmeticError: overflow"),
    )
    assert result.frame.query("error.notna()")["test_accuracy"].isna().all()
    assert result.summary == Study(make_study_tables(2), plan).run().summary
    assert "“small”" in result.warnings[1]

    small_result = Study([make_study_table("small", row_count=60)], plan).run()
    assert small_result.analysis.methods == ("svm",)
    assert "“SVM”" in small_result.summary
    assert "“Tree”" in small_result.warnings[1]
    assert len(build_study_figures(small_result)) == 1


def test_result_without_cells_can_be_displayed():
    empty_result = Study([make_study_table()], StudyPlan(("svm", "tree"))).get_result()
    assert empty_result.summary
    assert (len(empty_result.cells), empty_result.planned_cell_count) == (0, 20)
    assert "0 of 20" in empty_result.warnings[0]
    assert [table.title for table in empty_result.result_tables] == ["Tables"]
    assert build_study_figures(empty_result) == []
    assert "tabular" not in format_latex(empty_result)


def test_result_survives_serialization(result):
    restored = copy_by_serialization(result)
    assert (restored.summary, restored.result_tables) == (result.summary, result.result_tables)
    assert restored.command.endswith(
        f"t11.csv --methods svm,tree,{STUMP} --labelled 20%,40% --folds 2 --repeats 1 --seed 0"
    )


def test_figures_have_a_variant_per_budget_and_per_table(result):
    variants = [figure.variant for figure in build_study_figures(result)]
    assert variants[:5] == ["All amounts", "20% labels", "40% labels", "Mean of 12 tables", "t0"]


def test_the_tidy_export_has_a_row_per_cell(result, tmp_path):
    export_study(result, tmp_path / "cells.csv")
    with (tmp_path / "cells.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 12 * 3 * 2 * 2
    assert (rows[0]["table"], rows[0]["method"], rows[0]["labelled"]) == ("t0", "svm", "0.2")
    assert [float(row["test_accuracy"]) for row in rows] == list(result.scores["test_accuracy"])
    assert rows[0]["error"] == rows[0]["rules"] == ""


def test_score_tables_mark_the_best_of_each_row(result):
    for metric, choose_best in (("test_accuracy", max), ("seconds", min)):
        for _, _, *texts in result.score_tables[metric].rows:
            scores = [float(text.removeprefix(BEST_MARK).split()[0]) for text in texts]
            is_best = [score == choose_best(scores) for score in scores]
            assert [text.startswith(BEST_MARK) for text in texts] == is_best


def test_latex_escapes_input_text_and_bolds_the_maximum():
    table = make_study_table("[a]_b & \\input{x}\n50%")
    text = format_latex(Study([table], StudyPlan(("svm", STUMP), fold_count=2)).run())
    assert r"{[}a{]}\_b \& \textbackslash{}input\{x\} 50\% & \textbf{" in text
    assert r"Tree (Most leaves: 2) \\" in text
    assert text.count(r"\textbf") == 1


def test_latex_preserves_every_character_of_a_name():
    table = make_study_table('a--b !`"e\u0301" α')
    text = format_latex(Study([table], StudyPlan(("tree",), fold_count=2)).run())
    assert r"a-{}-b !\textasciigrave{}\textquotedbl{}é\textquotedbl{} \ssdeskchar{α}{3B1} &" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_latex_compiles_and_fits_the_page(tmp_path):
    names = ["[a]_b & \\x{#1} 50% $~^<|", "*Łąka «þ» „x“", "χ² ≥ данные 数据 😀\u200b\x85\udce9"]
    methods = ("tree", "1nn", "svm", "self-bayes", STUMP)
    tables = [make_study_table(name, seed) for seed, name in enumerate(names)]
    result = Study(tables, StudyPlan(methods, fold_count=2), names).run()
    export_study(result, tmp_path / "study.tex")
    preamble = (tmp_path / "study.tex").read_text("utf-8").splitlines()[0].removeprefix("% Needs ")
    body = r"\begin{document}\listoftables\input{study}\end{document}"
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}{preamble}{body}")
    for _ in range(2):  # The second pass reads the captions back.
        command = ["pdflatex", "-halt-on-error", "-draftmode", "paper"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True)
        assert process.returncode == 0, process.stdout[-500:]
    assert b"Overfull" not in process.stdout.partition(b"study.tex")[2]


def test_evaluator_fold_count_cannot_exceed_test_row_count():
    plan = replace(PROTOCOLS["cuckoo"].plan, methods=("all",), fold_count=1)
    result = Study([make_study_table(row_count=12)], plan).run()
    assert "10 folds" in result.errors[0][1]


def test_duplicate_table_is_dropped_and_clashing_name_is_numbered():
    study = Study(
        [make_study_table(), make_study_table(), make_study_table(seed=1)], StudyPlan(("tree",))
    )
    assert [entry.name for entry in study.get_result().tables] == ["trees", "trees (2)"]


@pytest.mark.parametrize(
    ("changes", "pattern"),
    [
        ({"methods": ("oak",)}, "method 'oak'"),
        ({"methods": ("tree:paper",)}, "'tree'.*'paper'"),
        ({"methods": ("tree:max_leaves=1",)}, "max_leaves"),
        ({"methods": ("tree", "tree")}, "method 'tree'"),
        ({"label_budgets": (0.1, 0.1)}, "budget 10%"),
        ({"label_budgets": (0.1, 4)}, "budgets 10%,4"),
        ({"label_budgets": (1.5,)}, "budget.*150%"),
        ({"label_budgets": (float("nan"),)}, "budget.*nan"),
        ({"label_budgets": (0,)}, "budget.* 0 per class"),
        ({"fold_count": 1}, "folds.* 1"),
        ({"fold_count": 500}, "120 .* 500 folds"),
        ({"repeat_count": 10**9}, "10,000,000,000 cells"),
        ({"protocol": "oak"}, "protocol 'oak'"),
    ],
)
def test_invalid_plan_is_rejected_before_any_fit(changes, pattern):
    with pytest.raises(UserError, match=pattern):
        Study([make_study_table()], replace(StudyPlan(("tree",)), **changes))


def test_parse_budgets_accepts_fractions_percentages_and_counts():
    assert parse_budgets("10%, 0.2,35,0.5%,100%", is_per_class=False) == (
        0.1,
        0.2,
        0.35,
        0.005,
        1.0,
    )
    assert parse_budgets("1,5,10", is_per_class=False) == (0.01, 0.05, 0.1)
    assert parse_budgets("0.5,1", is_per_class=False) == (0.5, 1.0)
    assert parse_budgets("1,4", is_per_class=True) == (1, 4)
    with pytest.raises(UserError, match=r"per class.*10%"):
        parse_budgets("10%", is_per_class=True)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_protocol_runs_and_reports_best_run_only_if_its_paper_does(protocol):
    plan = PROTOCOLS[protocol].plan
    Study([make_study_table()], plan)
    plan = replace(
        plan,
        methods=plan.methods[-2:],
        label_budgets=plan.label_budgets[:1],
        fold_count=2,
        repeat_count=1,
    )
    result = Study([make_study_table()], plan).run()
    assert result.errors == ()
    has_best_run_table = any(table.title.startswith("Best of") for table in result.result_tables)
    assert has_best_run_table == (protocol in ("two-phase", "cuckoo"))
    assert ("test_accuracy" in result.scores) == (protocol != "two-phase")


def test_selectors_are_scored_by_both_evaluators_against_all_columns():
    result = Study([make_study_table()], StudyPlan(("genetic", "all"), (1.0,), fold_count=2)).run()
    means = result.frame.groupby("method").mean(numeric_only=True)
    assert means.loc["genetic", "columns"] < means.loc["all", "columns"] == 5
    assert means[["test_accuracy", "bayes_accuracy"]].min(axis=None) > 0.85
    assert means.loc["genetic", "iterations"] >= 0
    change = 100 * (means.loc["genetic"] - means.loc["all"])[["test_accuracy", "bayes_accuracy"]]
    assert [figure.title for figure in build_study_figures(result)][1:] == [
        "Accuracy by method",
        "Accuracy against columns removed",
    ]
    *_, tree_change, bayes_change, is_notable = find_result_table(result, "Change from all").rows[0]
    assert [float(tree_change), float(bayes_change)] == pytest.approx(list(change), abs=0.01)
    assert (is_notable == "yes") == (change.min() < -5)


def test_the_ant_colony_protocol_bins_by_the_training_rows():
    dataset = make_study_table().dataset
    dataset.values[0, 0] = 1e6
    binned = PROTOCOLS["ant-rules"].discretize_dataset(dataset, np.arange(1, 120)).values
    assert binned[0, 0] == binned[1:, 0].max() == len(np.unique(binned[:, 0])) - 1 >= 8
    assert (np.isnan(binned) == np.isnan(dataset.values)).all()


@pytest.mark.parametrize(
    ("name", "row_count", "class_count"), [("nursery", 12630, 3), ("automobile", 159, 4)]
)
def test_ant_colony_protocol_merges_or_drops_rare_classes(name, row_count, class_count):
    preprocess_table = PROTOCOLS["ant-rules"].preprocess_table
    table = preprocess_table(StudyTable(name, encode_dataset(*load_table(name))[0]))
    for dataset in (table.dataset, preprocess_table(table).dataset):
        assert (len(dataset.y), len(dataset.classes)) == (row_count, class_count)


def test_apssc_reproduces_keel_scores_on_keel_partitions():
    loaded = load_tables([get_data_path("keel-ssl")])
    result = Study(loaded.tables, StudyPlan(("apssc",), (0.5,), fold_count=3)).run()
    means = result.analysis.compute_table_means("test_accuracy")["apssc"]
    assert (100 * means).round(2).to_dict() == {
        ("cleveland-ssl10", 0.1): 48.58,
        ("glass-ssl10", 0.1): 38.56,
        ("iris-ssl10", 0.1): 94.67,
    }


def write_keel(path, rows):
    header = "@relation toy\n@attribute x real [0, 9]\n@attribute c {a, b, unlabeled}\n"
    lines = "".join(f"{x}, {label}\n" for x, label in rows)
    path.write_text(f"{header}@inputs x\n@outputs c\n@data\n{lines}")


def test_masked_keel_labels_are_joined_by_value_when_rows_are_shifted(tmp_path):
    rows = [(0.5, "a"), (9, "b"), (1, "a"), (1, "a"), (8, "b"), (2, "a"), (7, "b")]
    for fold in (1, 2):
        masked_rows = [(x, "unlabeled") for x, _ in rows[2:]]
        write_keel(tmp_path / f"toy-ssl30-2-{fold}tra.dat", rows[:2] + masked_rows)
        write_keel(tmp_path / f"toy-ssl30-2-{fold}trs.dat", rows[:2] + rows[3:])
        write_keel(tmp_path / f"toy-ssl30-2-{fold}tst.dat", [(3.5, "a"), (6, "a")])
    frame = Study(load_tables([tmp_path]).tables, StudyPlan(("1nn",))).run().frame
    scores = frame[["labelled", "test_accuracy", "transductive_accuracy"]]
    assert scores.to_numpy().tolist() == [[0.3, 0.5, 1.0]] * 2


def test_directory_skips_non_table_files_with_a_notice(tmp_path):
    with pytest.raises(UserError, match=tmp_path.name):
        load_tables([tmp_path])
    X, _, y_true = make_mixed_table(30)
    X.assign(species=y_true).to_csv(tmp_path / "trees.csv", index=False)
    (tmp_path / "notes.txt").write_text("Collected in May.\n")
    tables, notices, _ = load_tables([tmp_path])
    assert [(table.name, table.source) for table in tables] == [("trees", tmp_path.name)]
    assert "notes.txt" in notices[0]
    with pytest.raises(UserError, match=r"notes\.txt"):
        load_tables([tmp_path / "notes.txt"])
