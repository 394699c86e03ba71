"""Auto: a stacked ensemble of supervised and semi-supervised classifiers."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.formatting import format_count
from ssdesk.core.parallel import run_jobs
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.text.features import TextRows
from ssdesk.methods.ensemble.base_learners import BaseLearnerSpec, select_base_learners
from ssdesk.methods.ensemble.class_prior import (
    fit_discriminant,
    fit_exponent,
    match_class_prior,
    resolve_class_prior,
    update_class_prior,
)
from ssdesk.methods.ensemble.diagnostics import (
    AutoSnapshot,
    build_learner_table,
    describe_class_prior,
    describe_unlabelled_effect,
    describe_weights,
)
from ssdesk.methods.ensemble.rank_scaler import RankScaler
from ssdesk.methods.ensemble.stacking import combine_probabilities, fit_stacking_weights
from ssdesk.methods.ensemble.training_data import (
    BaseModel,
    FittedLearner,
    RowBatch,
    TrainingData,
    get_candidate_columns,
    normalize_probabilities,
    prepare_training_data,
)
from ssdesk.methods.expansion import needs_expansion
from ssdesk.methods.hyperparameters import ProportionsSpec, check_hyperparameters
from ssdesk.methods.method import Labeller
from ssdesk.methods.predictor import Diagnostics, Model, Predictor

# Averaged probabilities are underconfident: at 1, noise alone would assign rows to rare classes.
_CLASS_BALANCE_EXPONENT = 0.75
_MIN_PARALLEL_TARGET_CELLS = 200_000  # Labels times classes. Threads give no live plots.
_MAX_EXPANDED_ROWS = 100_000  # Unlabelled ones. A text expands to dozens of columns.
_DISCRIMINANT_WEIGHT = 0.3
_MAX_DISCRIMINANT_LABELS_PER_CLASS = 10  # With more, the other base learners outdo a linear model.


@serializable("auto-model", eq=False)
class AutoModel:
    columns: Ints = stored("columns")
    scaler: RankScaler = stored("scaler")
    base_models: tuple[BaseModel, ...] = stored("base_models")
    weights: Floats = stored("weights")  # (base models,)
    class_weights: Floats = stored("class_weights")  # (classes,)
    exponent: float = stored("exponent", default=1.0)  # Of the blend, before `class_weights`.

    def predict_proba(self, values: Floats) -> Floats:
        return self.predict_from_texts(values, ())

    def predict_from_texts(self, values: Floats, texts: tuple[TextRows, ...]) -> Floats:
        values = values[:, self.columns]
        return self.predict_batch(RowBatch(values, self.scaler.transform(values), texts))

    def predict_batch(self, batch: RowBatch) -> Floats:
        blend = np.zeros((len(batch.values), len(self.class_weights)))
        for weight, base_model in zip(self.weights, self.base_models, strict=True):
            blend += weight * base_model.predict_proba(batch)
        return normalize_probabilities(blend**self.exponent * self.class_weights)


class _StackingSet(NamedTuple):
    """The base learners' out-of-fold predictions, from which the blend is fitted."""

    specs: list[BaseLearnerSpec]
    probabilities: Floats  # (learners, rows, classes)
    y: Ints
    label_indices: Ints  # In the dataset's `labelled_indices`.
    sample_weight: Floats

    def fit_weights(self) -> Floats:
        prior_weights = np.array([spec.prior_weight for spec in self.specs], dtype=float)
        return fit_stacking_weights(self.probabilities, self.y, prior_weights, self.sample_weight)

    def take_learners(self, mask: Bools) -> _StackingSet:
        specs = [self.specs[index] for index in np.flatnonzero(mask).tolist()]
        return self._replace(specs=specs, probabilities=self.probabilities[mask])

    def without_rows(self, label_indices: Ints) -> _StackingSet:
        mask = ~np.isin(self.label_indices, label_indices)
        return _StackingSet(
            self.specs,
            self.probabilities[:, mask],
            self.y[mask],
            self.label_indices[mask],
            self.sample_weight[mask],
        )


@dataclass(kw_only=True, eq=False, repr=False)
class Auto(Labeller):
    """The weights are regularized toward fixed priors: model selection on few labels overfits."""

    id = "auto"
    title = "Auto"
    summary = "Tries several methods and blends them. The best choice for most tables."

    class_prior: Annotated[
        Any,
        ProportionsSpec(
            "Class proportions",
            help="If you know roughly how common each class is among the rows to label, say so "
            "(class priors). It helps most when the labels are few, or not a random sample.",
            is_advanced=False,
        ),
    ] = None

    def get_class_prior(self, dataset: EncodedDataset) -> Floats | None:
        if self.class_prior is None:
            return None
        return resolve_class_prior(self.class_prior, dataset.classes, dataset.class_counts)

    def with_spot_checks(self, dataset: EncodedDataset, is_spot_check: Bools) -> Self:
        y = dataset.y[is_spot_check & (dataset.y != UNLABELLED)]
        counts = np.bincount(y, minlength=len(dataset.classes))
        stated_prior = self.get_class_prior(dataset)
        priors = update_class_prior(stated_prior, counts, dataset.class_counts - counts)
        return self if priors is None else replace(self, class_prior=priors)

    def fit_dataset(
        self, dataset: EncodedDataset, reporter: ProgressReporter = NULL_REPORTER
    ) -> tuple[Predictor, Diagnostics]:
        check_hyperparameters(self)
        labeller = self
        if (priors := self.get_class_prior(dataset)) is not None:
            # Resolved here, since the model's dataset lacks the classes that have no label.
            labeller = replace(self, class_prior=priors[dataset.class_counts > 0])
        if (
            needs_expansion(dataset.features)
            and len(dataset.unlabelled_indices) > _MAX_EXPANDED_ROWS
        ):
            sample = sample_indices(
                dataset.unlabelled_indices, _MAX_EXPANDED_ROWS, self._create_rng()
            )
            dataset = dataset.take_rows(np.union1d(dataset.labelled_indices, sample))
        return Labeller.fit_dataset(labeller, dataset, reporter)

    def _fit_model(
        self, dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
    ) -> tuple[Model, Diagnostics]:
        data = prepare_training_data(dataset, rng, reporter.create_subrange(0, 0.05))
        specs = select_base_learners(data)
        learners = _fit_base_learners(specs, data, rng, reporter.create_subrange(0.05, 1))
        y = data.y[data.scored_indices]
        class_weights = self._get_balance_weights(dataset.class_counts)
        stacking_set = _StackingSet(
            specs,
            np.array([learner.out_of_fold_probabilities for learner in learners]),
            y,
            dataset.labelled_indices.searchsorted(data.row_indices[data.scored_indices]),
            sample_weight=class_weights[y] * len(y) / (class_weights[y].sum() or 1),
        )
        weights = stacking_set.fit_weights()
        snapshot = replace(_build_snapshot(specs, learners, data), weights=weights)
        reporter.report_progress(1, "Weighing the members", lambda: snapshot)
        base_models = [learners[index].model for index in np.flatnonzero(weights)]
        model = self._build_model(dataset, data, base_models, stacking_set, weights)

        notes = ["Every row has a label, so there were no unlabelled rows to learn from."]
        if data.texts:
            notes = []  # The text model's n-grams would confound the comparison.
        elif len(dataset.unlabelled_indices):
            supervised = stacking_set.take_learners(~snapshot.uses_unlabelled)
            blends = (
                combine_probabilities(each.probabilities, each.fit_weights())
                for each in (stacking_set, supervised)
            )
            is_correct = ((blend * class_weights).argmax(axis=1) == y for blend in blends)
            notes = [describe_unlabelled_effect(*is_correct)]
        notes.append(describe_weights(snapshot))
        if (priors := self.get_class_prior(dataset)) is not None:
            notes.append(describe_class_prior(priors, dataset.classes))
        if len(data.columns) < (candidate_count := len(get_candidate_columns(dataset))):
            columns_text = format_count(len(data.columns), "column")
            notes.append(
                f"Of {candidate_count:,}, it uses the {columns_text} that say most of the class."
            )
        return model, Diagnostics(
            snapshot,
            tuple(notes),
            result_tables=(build_learner_table(snapshot),),
            create_fold_labeller=partial(_create_fold_labeller, stacking_set),
        )

    def _get_balance_weights(self, class_sizes: Floats | Ints) -> Floats:
        exponent = -_CLASS_BALANCE_EXPONENT if self.balance_classes else 0
        weights: Floats = class_sizes.astype(float) ** exponent
        return weights

    def _build_model(
        self,
        dataset: EncodedDataset,
        data: TrainingData,
        base_models: list[BaseModel],
        stacking_set: _StackingSet,
        weights: Floats,
    ) -> AutoModel:
        """`base_models` are those of the nonzero `weights`."""
        uniform = np.ones(data.class_count)
        model = AutoModel(
            data.columns, data.scaler, tuple(base_models), weights[weights > 0], uniform
        )
        if (priors := self.get_class_prior(dataset)) is None:
            return replace(model, class_weights=self._get_balance_weights(dataset.class_counts))
        out_of_fold = combine_probabilities(stacking_set.probabilities, weights)
        exponent = fit_exponent(out_of_fold, stacking_set.y)
        model = _apply_class_prior(model, data, priors, dataset.class_counts, exponent)
        return replace(model, class_weights=model.class_weights * self._get_balance_weights(priors))


def _apply_class_prior(
    model: AutoModel, data: TrainingData, priors: Floats, class_counts: Ints, exponent: float
) -> AutoModel:
    """`model` is the plain blend, which the result raises to `exponent` and matches to `priors`."""
    if len(data.points) == len(data.y):
        return replace(model, exponent=exponent, class_weights=priors / class_counts)
    batch = data.get_batch(slice(len(data.y), None))
    blend = model.predict_batch(batch)
    if not data.texts and class_counts.mean() <= _MAX_DISCRIMINANT_LABELS_PER_CLASS:
        scores = blend**exponent * match_class_prior(blend**exponent, priors, class_counts)
        discriminant = fit_discriminant(data, normalize_probabilities(scores))
        blend += _DISCRIMINANT_WEIGHT * (discriminant.predict_proba(batch) - blend)
        weights = np.append((1 - _DISCRIMINANT_WEIGHT) * model.weights, _DISCRIMINANT_WEIGHT)
        model = replace(model, base_models=(*model.base_models, discriminant), weights=weights)
    class_weights = match_class_prior(blend**exponent, priors, class_counts)
    return replace(model, exponent=exponent, class_weights=class_weights)


@dataclass(kw_only=True, eq=False, repr=False)
class _FoldAuto(Auto):
    """Auto for a cross-validation fold, without inner folds of its own.

    The base learners are refitted. The blend is fitted on the out-of-fold predictions of the full
    fit, less those of the fold's own rows (cross-fitting).
    """

    stacking_set: _StackingSet

    def _fit_model(
        self, dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
    ) -> tuple[Model, Diagnostics]:
        data = prepare_training_data(dataset, rng, reporter.create_subrange(0, 0.05))
        data_without_folds, weights = data.without_folds(), self.stacking_set.fit_weights()
        specs = self.stacking_set.take_learners(weights > 0).specs
        reporter = reporter.create_subrange(0.05, 1)
        base_models = [
            spec.fit(
                data if spec.needs_folds else data_without_folds,
                rng,
                reporter.create_equal_subrange(index, len(specs)),
            ).model
            for index, spec in enumerate(specs)
        ]
        model = self._build_model(
            dataset, data_without_folds, base_models, self.stacking_set, weights
        )
        return model, Diagnostics()


def _create_fold_labeller(
    stacking_set: _StackingSet, labeller: Auto, held_out_indices: Ints
) -> _FoldAuto:
    hyperparameters = {field.name: getattr(labeller, field.name) for field in fields(labeller)}
    return _FoldAuto(**hyperparameters, stacking_set=stacking_set.without_rows(held_out_indices))


def _fit_base_learners(
    specs: list[BaseLearnerSpec],
    training_data: TrainingData,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> list[FittedLearner]:
    pairs = list(zip(specs, rng.spawn(len(specs)), strict=True))
    if len(training_data.y) * training_data.class_count >= _MIN_PARALLEL_TARGET_CELLS:
        jobs = [partial(spec.fit, training_data, learner_rng) for spec, learner_rng in pairs]
        return run_jobs(jobs, reporter, "Trying the members", use_threads=True)
    learners: list[FittedLearner] = []
    build_snapshot = partial(_build_snapshot, specs, learners, training_data)
    for index, (spec, learner_rng) in enumerate(pairs):
        stage, subrange = f"Trying {spec.name}", reporter.create_equal_subrange(index, len(specs))
        subrange.report_progress(0, stage, build_snapshot)
        learners.append(spec.fit(training_data, learner_rng, subrange.without_snapshots(stage)))
    return learners


def _build_snapshot(
    specs: list[BaseLearnerSpec], learners: list[FittedLearner], training_data: TrainingData
) -> AutoSnapshot:
    y = training_data.y[training_data.scored_indices]
    out_of_fold = np.reshape(
        [learner.out_of_fold_probabilities for learner in learners],
        (len(learners), *training_data.out_of_fold_shape),
    )
    is_scored = ~np.isnan(out_of_fold[..., 0])
    prior_weights = np.array([spec.prior_weight for spec in specs])
    return AutoSnapshot(
        learner_names=tuple(spec.name for spec in specs),
        uses_unlabelled=np.array([spec.uses_unlabelled for spec in specs]),
        prior_weights=prior_weights / prior_weights.sum(),
        scored_counts=is_scored.sum(axis=1),
        correct_counts=(is_scored & (out_of_fold.argmax(axis=2) == y)).sum(axis=1),
        weights=np.empty(0),
    )
