"""The ant colony rule estimator: builds terms, self-trains, then fits a decision list or vote."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ssdesk.core.arrays import UNLABELLED, Ints
from ssdesk.core.binning import BinningPlan, to_binning_plan
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.parallel import limit_native_threads
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.methods.ant_rules.ant_system import ColonyHyperparameters
from ssdesk.methods.ant_rules.colony import Colony
from ssdesk.methods.ant_rules.decision_list import (
    ListLimits,
    build_sorted_list,
    fit_decision_list,
)
from ssdesk.methods.ant_rules.diagnostics import (
    ColonyHistory,
    describe_long_names,
    describe_rare_classes,
    describe_rules,
)
from ssdesk.methods.ant_rules.distillation import (
    create_default_rule_list,
    distil_rule_list,
    to_rule_list,
)
from ssdesk.methods.ant_rules.hyperparameters import AntHyperparameters
from ssdesk.methods.ant_rules.models import Rule, RuleList, RuleVoteModel
from ssdesk.methods.ant_rules.rule_ensemble import fit_rule_ensemble
from ssdesk.methods.ant_rules.search_space import SearchSpace, build_search_space
from ssdesk.methods.ant_rules.self_training import (
    FirstMatchPseudoLabeller,
    MinedRules,
    PseudoLabeller,
    VotePseudoLabeller,
    create_training_set,
    run_self_training,
)
from ssdesk.methods.ant_rules.terms import TermOptions
from ssdesk.methods.ant_rules.training_set import (
    draw_row_sample,
    find_rare_classes,
)
from ssdesk.methods.hyperparameters import ChoiceSpec, NumericSpec
from ssdesk.methods.method import add_text_notes
from ssdesk.methods.predictor import Diagnostics, Predictor

_MAX_RULE_COUNT = 200


@dataclass(kw_only=True, eq=False, repr=False)
class AntRuleClassifier(AntHyperparameters):
    """An ordered list of if-then rules. After `fit`, `rules_` holds them, the default last.

    `binning` holds user-defined cut points: rules on those columns use no others.
    """

    id: ClassVar[str] = "ant-rules"
    title: ClassVar[str] = "Ant-colony rules"
    summary: ClassVar[str] = "A short list of if-then rules that you can read and apply by hand."
    citation: ClassVar[str] = (
        "Awan and Shahzad (2021). Semi-supervised associative classification using ant colony "
        "optimization algorithm. PeerJ Computer Science 7:e676."
    )
    paper_hyperparameters: ClassVar[Mapping[str, object]] = {
        "max_rules": None,
        "model": "sorted",
        "max_terms": None,
        "terms": "bins",
        "pseudo_labels": "first-match",
        "rounds": 12,
        "ants": 30,
        "generations": None,
        "heuristic": "paper",
        "alpha": 1.0,
        "beta": 1.0,
        "memory": False,
        "min_support": 0.05,
        "min_confidence": 0.45,
        "min_coverage": 1.0,
        "max_rows": 20_000,
    }

    max_rules: Annotated[
        int | None,
        NumericSpec(
            "Most rules",
            2,
            _MAX_RULE_COUNT,
            allows_auto=True,
            help="The most rules that you will read, the closing “Otherwise” included. "
            "Auto keeps every rule that is of use.",
            is_advanced=False,
        ),
    ] = 20
    model: Annotated[
        str,
        ChoiceSpec(
            "Label rows by",
            {
                "list": "A short list of rules",
                "vote": "A vote of all rules",
                "sorted": "All rules, surest first",
            },
            help="In a list, the first rule that a row meets gives its label. A vote of hundreds "
            "of rules is often a little more accurate, but cannot be followed by hand.",
            is_advanced=False,
        ),
    ] = "list"
    binning: BinningPlan | None = None

    @property
    def rules_(self) -> list[Rule]:
        check_is_fitted(self)
        predictor = self.predictor_
        assert isinstance(predictor.model, RuleList | RuleVoteModel)
        return predictor.model.format_rules(predictor.model_features, predictor.classes)

    @limit_native_threads()
    def fit_dataset(
        self, dataset: EncodedDataset, reporter: ProgressReporter = NULL_REPORTER
    ) -> tuple[Predictor, Diagnostics]:
        """Unlike the base class, this expands only a sample, and learns the expansion's flags."""
        dataset = dataset.without_empty_classes()
        if len(dataset.classes) < 2 or not dataset.is_varying.any():
            return super().fit_dataset(dataset, reporter)  # It predicts the class priors.
        rng = self._create_rng()
        y, notes = self._handle_rare_classes(dataset)
        space = self._build_search_space(dataset, y, rng, reporter.create_subrange(0, 0.2))
        model: RuleList | RuleVoteModel
        if len(space.terms):
            history = ColonyHistory(space)
            mined = self._mine_rules(space, history, rng, reporter.create_subrange(0.2, 0.75))
            model = self._build_model(mined, space, rng, reporter.create_subrange(0.75, 1))
            snapshot = history.create_snapshot()
        else:
            model, snapshot = create_default_rule_list(space.terms, space.sample), None
        predictor, diagnostics = self._describe_model(model, space, reporter)
        diagnostics = replace(diagnostics, snapshot=snapshot, notes=(*diagnostics.notes, *notes))
        return predictor, add_text_notes(diagnostics, dataset)

    def fit_surrogate(
        self, dataset: EncodedDataset, labels: Ints, reporter: ProgressReporter = NULL_REPORTER
    ) -> tuple[Predictor, Diagnostics]:
        """The decision list that best reproduces `labels`, one per row, assumed free of noise."""
        rng = self._create_rng()
        space = self._build_search_space(dataset, labels, rng, reporter.create_subrange(0, 0.2))
        sample, terms = space.sample, space.terms
        if len(terms) == 0:
            return self._describe_model(create_default_rule_list(terms, sample), space, reporter)
        history = ColonyHistory(space)
        mined = self._mine_rules(space, history, rng, reporter.create_subrange(0.2, 0.6))
        pool, utility = mined.create_pool(), np.eye(sample.class_count)[sample.labels]
        limits = self._create_list_limits(space)
        decision_list = fit_decision_list(
            pool, terms.term_matrix, utility, limits, reporter.create_subrange(0.6, 1)
        )
        return self._describe_model(to_rule_list(decision_list, terms, sample), space, reporter)

    def _describe_model(
        self, model: RuleList | RuleVoteModel, space: SearchSpace, reporter: ProgressReporter
    ) -> tuple[Predictor, Diagnostics]:
        predictor = space.create_predictor(model)
        diagnostics = describe_rules(predictor, space.dataset, reporter.create_subrange(1, 1))
        long_names = space.readability.find_long_names() if self.model == "list" else []
        warnings = (*diagnostics.warnings, *describe_long_names(long_names))
        return predictor, replace(diagnostics, warnings=warnings)

    def _create_list_limits(self, space: SearchSpace) -> ListLimits:
        return ListLimits(
            self.max_rules or _MAX_RULE_COUNT,
            is_allowed=space.readability.is_readable,
        )

    def _handle_rare_classes(self, dataset: EncodedDataset) -> tuple[Ints, list[str]]:
        """The training labels after merging or dropping rare classes, and notes on the change."""
        rare_labels = find_rare_classes(dataset.class_counts, self.rare_share)
        is_merged = self.rare_classes == "merge"
        if self.rare_classes == "keep" or len(rare_labels) == 0:
            return dataset.y, []
        replacement = rare_labels[0] if is_merged else UNLABELLED
        y = np.where(np.isin(dataset.y, rare_labels), replacement, dataset.y)
        names = [dataset.classes[label] for label in rare_labels]
        return y, describe_rare_classes(names, is_merged)

    def _build_search_space(
        self, dataset: EncodedDataset, y: Ints, rng: np.random.Generator, reporter: ProgressReporter
    ) -> SearchSpace:
        """Sample the training rows, with their labels from `y`, and build their terms."""
        sample = draw_row_sample(y, len(dataset.classes), self.max_rows, self.balance_classes, rng)
        options = TermOptions(
            to_binning_plan(self.binning),
            use_thresholds=self.terms == "thresholds",
            has_small_sets=self.model == "list",
        )
        space = build_search_space(dataset, y, sample, options, rng, reporter)
        return space.balance_classes(self.max_rows) if self.balance_classes else space

    def _mine_rules(
        self,
        space: SearchSpace,
        history: ColonyHistory,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> MinedRules:
        sample, terms = space.sample, space.terms
        hyperparameters = {
            field.name: getattr(self, field.name) for field in fields(ColonyHyperparameters)
        }
        colony = Colony(ColonyHyperparameters(**hyperparameters), terms.columns, rng)
        pseudo_labeller: PseudoLabeller = VotePseudoLabeller(terms.term_matrix)
        if self.pseudo_labels == "first-match":
            pseudo_labeller = FirstMatchPseudoLabeller(terms.term_matrix, rng)
        unlabelled_count = len(sample.row_indices) - len(sample.labels)
        batch_sizes: list[int] = []
        if self.rounds:
            batch_sizes = pseudo_labeller.compute_batch_sizes(unlabelled_count, self.rounds)
        training_set = create_training_set(terms.term_matrix, sample)
        return run_self_training(
            colony, pseudo_labeller, training_set, batch_sizes, history, reporter
        )

    def _build_model(
        self,
        mined: MinedRules,
        space: SearchSpace,
        rng: np.random.Generator,
        reporter: ProgressReporter,
    ) -> RuleList | RuleVoteModel:
        sample, terms = space.sample, space.terms
        rules, training_set = mined.rules, mined.training_set
        if len(rules.paths) == 0:
            return create_default_rule_list(terms, sample)
        if self.model == "sorted":
            rules = training_set.score_rules(rules.paths, rules.labels)
            decision_list = build_sorted_list(rules, training_set, self.max_rules, reporter)
            return to_rule_list(decision_list, terms, sample)
        ensemble = fit_rule_ensemble(
            rules.paths,
            training_set,
            reporter.create_subrange(0, 0.3),
            elite_paths=mined.elite_paths[:1],
        )
        if self.model == "vote":
            return RuleVoteModel(terms.conditions, ensemble)
        limits = self._create_list_limits(space)
        return distil_rule_list(
            ensemble, mined.create_pool(), space, limits, rng, reporter.create_subrange(0.3, 1)
        )
