"""Bringing a run up to date with label edits: a fast provisional refit, then a full one."""

from dataclasses import replace

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Ints
from ssdesk.core.parallel import limit_native_threads
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.evaluation.drift import fit_ood_detector
from ssdesk.evaluation.fast_model import fit_fast_predictor
from ssdesk.methods.ensemble.auto import Auto
from ssdesk.methods.method import check_dataset
from ssdesk.project.label_rules import check_rules
from ssdesk.project.project import EarlierPredictions, Project, recode_classes
from ssdesk.project.runs import Predictions, Run, get_calibration
from ssdesk.project.training import run_labeller, with_surrogate_rules

_MAX_EARLIER_PREDICTIONS = 8


def get_run_settings(project: Project, run: Run) -> tuple[object, ...]:
    """A key of all that `run` depends on but labels and appended rows.

    A run under other settings is another experiment, which a refresh must not overwrite.
    """
    table = project.table
    return (
        table.options,
        [(column.name, column.kind, column.role) for column in table.columns],
        table.group,
        project.text_model,
        project.stored_edits.hidden_row_ids,
        project.build_pipeline_config(run.pipeline_config.method),
    )


def has_fast_refit(run: Run) -> bool:
    """The fast model approximates Auto alone: for another method, labels would change twice."""
    config = run.pipeline_config
    return config.method.id == Auto.id and config.selector is None


@limit_native_threads()
def fit_provisional_run(
    project: Project, run: Run, reporter: ProgressReporter = NULL_REPORTER
) -> Run:
    """`run` with the fast model's predictions, which have no estimate and no calibration.

    It is for display only. Its diagnostics, map and anomaly flags are still those of `run`.
    """
    check_rules(project.rules, project.table)
    dataset, seed = project.encode_dataset(reporter), run.pipeline_config.method.seed
    check_dataset(dataset)
    predictor = fit_fast_predictor(dataset, reporter, is_weak=project.labels.is_weak, seed=seed)
    y_pred, max_probability = predictor.predict_with_probability(dataset.values, reporter)
    confidence = get_calibration(None).compute_confidence(max_probability, len(predictor.classes))
    return replace(
        run,
        fingerprint=project.fingerprint,
        renames=project.edits.renames,
        given=recode_classes(dataset.y, dataset.classes, predictor.classes).astype(np.int16),
        predictor=predictor.without_encoded_texts(),
        ood_detector=fit_ood_detector(dataset, np.random.default_rng(seed), reporter),
        predictions=Predictions.from_arrays(y_pred, confidence, run.predictions.anomaly_reason),
        estimate=None,
        selection_bias=None,
        true_accuracy=None,
        surrogate=None,
        surrogate_groups=None,
    )


def repeat_run(project: Project, run: Run, reporter: ProgressReporter = NULL_REPORTER) -> Run:
    """A new run of the method of `run`, with surrogate rules if that has them."""
    stop = 1 if run.surrogate is None else 0.8
    new = run_labeller(project, run.pipeline_config.method, reporter.create_subrange(0, stop))
    if run.surrogate is None:
        return new
    return with_surrogate_rules(project, new, reporter.create_subrange(stop, 1))


def with_refreshed_run(project: Project, old: Run, new: Run, *, may_be_exported: bool) -> Project:
    """Put `new` in the place of `old`, with its number and what the user chose for it."""
    run = replace(new, number=old.number, threshold=old.threshold, amount_column=old.amount_column)
    earlier = project.earlier_predictions
    if may_be_exported:
        earlier += (EarlierPredictions.from_run(old),)
    return replace(project.with_run(run), earlier_predictions=earlier[-_MAX_EARLIER_PREDICTIONS:])


def find_replaced_predictions(project: Project, old: Run, new: Run) -> Ints:
    """Per row, the index in `old.classes` of a prediction that `new` changed, or UNLABELLED."""
    if old.row_ids != new.row_ids or old.renames != new.renames or old is new:
        return np.full(project.table.row_count, UNLABELLED)
    y_old = old.predictions.y_pred.astype(np.intp)
    is_changed = recode_classes(y_old, old.classes, new.classes) != new.predictions.y_pred
    is_changed &= (project.labels.given == UNLABELLED) & (old.given == UNLABELLED)
    return np.where(is_changed, y_old, UNLABELLED)
