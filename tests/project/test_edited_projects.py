"""A hand-edited project is refused with a UserError, or works."""

from dataclasses import replace

import numpy as np
import pytest

from ssdesk import UserError
from ssdesk.cli.main import main
from ssdesk.core.serialization import FormatError
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.methods.ensemble.forests import ForestModel
from ssdesk.project.labels import StoredAnnotation, StoredLabelEdits
from ssdesk.project.recovery import recover_project, write_journal
from ssdesk.project.storage import open_project, save_project
from ssdesk.project.validation.project import validate_project
from tests.project.documents import FORMAT_1_DIRECTORY
from tests.project.fuzzing import check_random_edits

FIXTURE_PATH = FORMAT_1_DIRECTORY / "every-method.ssdesk"


@pytest.fixture(scope="module")
def project():
    return open_project(FIXTURE_PATH)


def replace_run(project, run_number, **changes):
    (run,) = (run for run in project.runs if run.number == run_number)
    return replace(project, runs=(replace(run, **changes),))


@pytest.mark.parametrize("run_number", [4, 7, 8, 10, 12, 13])
def test_random_edits_are_refused_or_harmless(project, tmp_path, run_number):
    path, table_path = tmp_path / "edited.ssdesk", tmp_path / "table.csv"
    table_path.write_bytes(project.table.source.data)
    (run,) = (run for run in project.all_runs if run.number == run_number)
    studies = project.studies if run_number == 8 else ()
    save_project(replace(project, runs=(), selections=(), studies=studies).with_run(run), path)
    check_random_edits(path, table_path, seed=run_number, edit_count=25)


@pytest.mark.parametrize(
    ("config", "expected_name"),
    [
        (EstimatorConfig("boosting"), "'boosting'"),
        (EstimatorConfig("mrmr"), "'mrmr'"),
        (EstimatorConfig("two-phase", {"depth": 3}), "'depth'"),
        (EstimatorConfig("two-phase", {"balance_classes": "yes"}), "balance_classes"),
    ],
)
def test_an_invalid_stored_method_is_named(project, tmp_path, capsys, config, expected_name):
    pipeline_config = replace(project.runs[2].pipeline_config, method=config)
    save_project(
        replace_run(project, 3, pipeline_config=pipeline_config), tmp_path / "edited.ssdesk"
    )
    assert main(["inspect", str(tmp_path / "edited.ssdesk")]) == 2
    message = capsys.readouterr().err
    assert "edited.ssdesk" in message
    assert expected_name in message


@pytest.mark.parametrize(
    "config", [EstimatorConfig("boosting"), EstimatorConfig("auto", {"depth": 3})]
)
def test_building_an_unknown_method_or_hyperparameter_raises_user_error(config):
    with pytest.raises(UserError, match=r"'boosting'|'depth'"):
        config.build_estimator()


def test_a_model_of_other_features_is_refused(project):
    run, other_run = project.runs[3], project.runs[-1]
    predictor = replace(other_run.predictor, model=run.predictor.model)
    with pytest.raises(FormatError, match="cannot predict"):
        validate_project(replace_run(project, other_run.number, predictor=predictor))


def test_an_ensemble_that_reads_a_number_as_a_category_is_refused(project):
    predictor = project.runs[0].predictor
    number_column = [feature.kind for feature in predictor.features].index("number")
    model = replace(predictor.model, columns=np.full_like(predictor.model.columns, number_column))
    with pytest.raises(FormatError, match="cannot predict"):
        validate_project(replace_run(project, 1, predictor=replace(predictor, model=model)))


def test_leaves_in_the_wrong_tree_are_refused_before_predicting(project):
    predictor = project.runs[0].predictor
    forest = next(
        base_model
        for base_model in predictor.model.base_models
        if isinstance(base_model, ForestModel)
    )
    trees = replace(forest.trees, leaf_trees=forest.trees.leaf_trees[::-1])
    model = replace(predictor.model, base_models=(ForestModel(trees),), weights=np.ones(1))
    with pytest.raises(FormatError, match="tree indices"):
        validate_project(replace_run(project, 1, predictor=replace(predictor, model=model)))


@pytest.mark.parametrize("row_id", [-1, 1, 62])
def test_a_journal_with_a_label_outside_the_table_is_refused(project, tmp_path, row_id):
    edits = StoredLabelEdits(annotations=(StoredAnnotation(row_id, "ash", "queue"),))
    write_journal(tmp_path, replace(project, stored_edits=edits), None)
    with pytest.raises(UserError, match=f"value {row_id} "):
        recover_project(tmp_path)
