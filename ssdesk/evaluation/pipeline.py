"""Pipeline configuration: every supervised step, so that cross-validation refits all of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from ssdesk.core.arrays import Bools, Ints
from ssdesk.core.binning import BinningPlan
from ssdesk.core.dataset import EncodedDataset, Feature
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.text.embedding import NO_TEXT_MODEL
from ssdesk.data.text.features import TextFeature
from ssdesk.methods.ensemble.auto import Auto
from ssdesk.methods.hyperparameters import get_hyperparameter_specs
from ssdesk.methods.method import Labeller, Method
from ssdesk.methods.predictor import Diagnostics, Predictor

_MAX_TITLE_CHANGES = 2


@serializable("estimator-config")
class EstimatorConfig:
    """A labeller or selector by its id, with the value of every hyperparameter."""

    id: str = stored("id")
    hyperparameters: Mapping[str, Any] = stored("hyperparameters", default_factory=dict)
    seed: int = stored("seed", default=0)

    @classmethod
    def from_estimator(cls, estimator: Method) -> EstimatorConfig:
        names = get_hyperparameter_specs(type(estimator))
        hyperparameters = {name: getattr(estimator, name) for name in names}
        return cls(estimator.id, hyperparameters, estimator.random_state or 0)

    @property
    def estimator_class(self) -> type[Method]:
        if self.id == Auto.id:
            return Auto
        from ssdesk.methods.registry import LABELLERS, SELECTORS  # It imports scikit-learn.

        registry: dict[str, type[Method]] = {**LABELLERS, **SELECTORS}
        if self.id not in registry:
            raise UserError(
                f"There is no method {self.id!r}.", f"Use one of {', '.join(registry)}."
            )
        return registry[self.id]

    @property
    def uses_bins(self) -> bool:
        return any(field.name == "binning" for field in fields(self.estimator_class))

    @property
    def uses_paper_preset(self) -> bool:
        """Whether fewer hyperparameters differ from the paper's preset than from the defaults."""
        paper_overrides = self._find_overrides(self.estimator_class.paper())
        return len(paper_overrides) < len(self._find_overrides(self.estimator_class()))

    @property
    def changed_hyperparameters(self) -> dict[str, Any]:
        """The hyperparameters that differ from the nearer preset."""
        preset = self.estimator_class.paper() if self.uses_paper_preset else self.estimator_class()
        return self._find_overrides(preset)

    @property
    def title(self) -> str:
        qualifiers = ["paper settings"] if self.uses_paper_preset else []
        specs = get_hyperparameter_specs(self.estimator_class)
        changes = list(self.changed_hyperparameters.items())
        for name, value in changes[:_MAX_TITLE_CHANGES]:
            text = specs[name].describe_setting(value)
            qualifiers.append(text[0].lower() + text[1:])
        if other_count := len(changes[_MAX_TITLE_CHANGES:]):
            qualifiers.append(format_count(other_count, "more change"))
        return self.estimator_class.title + (f" ({'; '.join(qualifiers)})" if qualifiers else "")

    def build_estimator(self, binning: BinningPlan | None = None) -> Any:
        known_names = get_hyperparameter_specs(self.estimator_class)
        if unknown_names := self.hyperparameters.keys() - known_names.keys():
            raise UserError(
                f"The method {self.id!r} has no setting {min(unknown_names)!r}.",
                f"Use one of {', '.join(known_names)}.",
            )
        binning_kwargs = {"binning": binning} if self.uses_bins else {}
        return self.estimator_class(
            random_state=self.seed, **self.hyperparameters, **binning_kwargs
        )

    def _find_overrides(self, preset: Method) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.hyperparameters.items()
            if value != getattr(preset, name)
        }


class FittedPipeline(NamedTuple):
    columns: Ints  # The dataset's columns that the predictor reads.
    predictor: Predictor
    diagnostics: Diagnostics
    selection_diagnostics: Diagnostics | None
    create_fold_labeller: Callable[[Labeller, Ints], Labeller] | None  # As in Diagnostics.


@serializable("pipeline-config")
class PipelineConfig:
    method: EstimatorConfig = stored("method")
    selector: EstimatorConfig | None = stored("selector", default=None)
    binning: BinningPlan | None = stored("binning", default=None)

    def fit(
        self,
        dataset: EncodedDataset,
        reporter: ProgressReporter = NULL_REPORTER,
        is_spot_check: Bools | None = None,
        labeller: Labeller | None = None,
    ) -> FittedPipeline:
        """`labeller` replaces the method's own, and comes from `create_fold_labeller`."""
        columns, selection_diagnostics = np.arange(len(dataset.features)), None
        if self.selector is not None:
            selector = self.selector.build_estimator(self.binning)
            columns, selection_diagnostics = selector.select_features(
                dataset, reporter.create_equal_subrange(0, 2)
            )
            dataset, reporter = dataset.take_columns(columns), reporter.create_equal_subrange(1, 2)
        labeller = labeller or self.build_labeller()
        if is_spot_check is not None and is_spot_check.any():
            labeller = labeller.with_spot_checks(dataset, is_spot_check)
        predictor, diagnostics = labeller.fit_dataset(dataset, reporter)
        return FittedPipeline(
            columns,
            predictor,
            replace(diagnostics, create_fold_labeller=None),
            selection_diagnostics,
            # A selector has seen every label, and gives each fold other columns.
            None if self.selector else diagnostics.create_fold_labeller,
        )

    def build_labeller(self) -> Labeller:
        labeller: Labeller = self.method.build_estimator(self.binning)
        return labeller


def get_text_model_name(features: Iterable[Feature]) -> str | None:
    """The embedding model of the text features, "none" for n-grams alone, or None without text."""
    for feature in features:
        if isinstance(feature, TextFeature):
            embedding = feature.encoder.embedding
            return embedding.name if embedding else NO_TEXT_MODEL
    return None
