"""Methods of encoded datasets: presets, seeding, validation and the template of a fit.

`base.py` adds scikit-learn's interface. Importing that takes as long as a run on a small table, so
a run of Auto needs only this module.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from ssdesk.core.arrays import Bools, Floats
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import quote_text
from ssdesk.core.parallel import limit_native_threads
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.text.embedding import DEFAULT_TEXT_MODEL
from ssdesk.data.text.features import describe_text_features
from ssdesk.methods.expansion import expand_dataset, fit_expansion
from ssdesk.methods.hyperparameters import (
    BooleanSpec,
    check_hyperparameters,
    parse_hyperparameter,
)
from ssdesk.methods.predictor import ConstantModel, Diagnostics, Model, Predictor


@dataclass(kw_only=True, eq=False, repr=False)  # Keeps hashing and scikit-learn's repr.
class Method:
    id: ClassVar[str]  # Stable: it is typed on the command line and stored in projects.
    title: ClassVar[str]
    summary: ClassVar[str]  # One line, for a user who does not know the method.
    citation: ClassVar[str] = ""
    paper_hyperparameters: ClassVar[Mapping[str, object]] = {}

    random_state: int | None = 0

    @classmethod
    def paper(cls, **hyperparameters: Any) -> Self:
        """Create the estimator with the hyperparameters that its paper specifies."""
        return cls(**{**cls.paper_hyperparameters, **hyperparameters})

    def _create_rng(self) -> np.random.Generator:
        """Validate the hyperparameters, and create the generator for all random draws of a fit."""
        check_hyperparameters(self)
        seed: Any = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        if not (seed is None or (isinstance(seed, int | np.integer) and seed >= 0)):
            raise UserError(f"random_state={seed!r} is invalid.", "Use an integer, 0 or more.")
        return np.random.default_rng(seed)


@dataclass(kw_only=True, eq=False, repr=False)
class Labeller(Method):
    """A semi-supervised classifier. Subclasses add hyperparameter fields and `_fit_model`."""

    balance_classes: Annotated[
        bool,
        BooleanSpec(
            "Rare classes count as much as common ones",
            help="Finds more rows of the rare classes, at some cost in overall accuracy.",
            is_advanced=False,
        ),
    ] = False
    text_model: str = DEFAULT_TEXT_MODEL  # A model2vec model's name or directory, or "none".

    def get_class_prior(self, dataset: EncodedDataset) -> Floats | None:
        """The class proportions that the labeller assumes for the unlabelled rows, if any."""
        return None

    def with_spot_checks(self, dataset: EncodedDataset, is_spot_check: Bools) -> Self:
        """The labeller for a dataset in which `is_spot_check` marks a uniform random sample."""
        return self

    def _fit_model(
        self, dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
    ) -> tuple[Model, Diagnostics]:
        """`dataset` has two or more classes, each with a label, and a non-constant column."""
        raise NotImplementedError

    @limit_native_threads()
    def fit_dataset(
        self, dataset: EncodedDataset, reporter: ProgressReporter = NULL_REPORTER
    ) -> tuple[Predictor, Diagnostics]:
        """Fit on an encoded dataset, without mutating the estimator.

        A cross-validation fold may lack a class, which the predictor then lacks too. With one class
        or only constant columns, the model predicts the class priors.
        """
        rng, dataset = self._create_rng(), dataset.without_empty_classes()
        if len(dataset.classes) > 1:
            expansion = fit_expansion(dataset)
            expanded = expand_dataset(dataset, expansion)
            if expanded.is_varying.any():
                model, diagnostics = self._fit_model(expanded, rng, reporter)
                predictor = Predictor(dataset.features, dataset.classes, model, expansion)
                return predictor, add_text_notes(diagnostics, dataset)
        class_priors = dataset.class_counts / len(dataset.labelled_indices)
        predictor = Predictor(dataset.features, dataset.classes, ConstantModel(class_priors))
        return predictor, Diagnostics()


def check_dataset(dataset: EncodedDataset) -> None:
    """Raise UserError unless `dataset` has two labelled classes and a non-constant column."""
    present_codes = np.flatnonzero(dataset.class_counts)
    if len(present_codes) == 0:
        raise UserError("No row has a label.", "Label a few rows of at least two classes.")
    if len(present_codes) == 1:
        class_name = quote_text(dataset.classes[present_codes[0]])
        raise UserError(
            f"The labelled rows hold only one class, {class_name}.",
            "Label some rows of another class.",
        )
    if not dataset.is_varying.any():
        raise UserError(
            "No column can be learnt from: each is set aside, empty or the same in all rows.",
            "Use at least one column that differs between rows as a feature.",
        )


def add_text_notes(diagnostics: Diagnostics, dataset: EncodedDataset) -> Diagnostics:
    notes, warnings = describe_text_features(dataset.features)
    return replace(
        diagnostics, notes=diagnostics.notes + notes, warnings=diagnostics.warnings + warnings
    )


def parse_estimator[E: Method](
    estimator_class: type[E], assignments: Iterable[str], seed: int, *, uses_paper_preset: bool
) -> E:
    """Build an estimator from a preset and the `NAME=VALUE` hyperparameters that override it."""
    if uses_paper_preset and not estimator_class.paper_hyperparameters:
        raise UserError(
            f"The method {estimator_class.id!r} has no preset 'paper'.",
            "Omit the preset, or choose a method from a paper.",
        )
    hyperparameters: dict[str, Any] = dict(
        parse_hyperparameter(estimator_class, assignment) for assignment in assignments
    )
    if uses_paper_preset:
        return estimator_class.paper(random_state=seed, **hyperparameters)
    return estimator_class(random_state=seed, **hyperparameters)
