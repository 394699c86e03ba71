"""The search space of one fit: a row sample, its derived features and its terms.

Texts and dates are expanded for the sampled rows only, and the fitted predictor keeps only the
derived features that its rules read.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ssdesk.core.arrays import Ints
from ssdesk.core.binning import Binning, BinningPlan, find_cuts
from ssdesk.core.dataset import EncodedDataset, Feature
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.text.features import get_text_rows
from ssdesk.methods.ant_rules.keywords import find_keywords, select_keyword_sets
from ssdesk.methods.ant_rules.models import RuleList, RuleVoteModel
from ssdesk.methods.ant_rules.readability import MAX_VALUE_COUNT, ReadabilityCheck
from ssdesk.methods.ant_rules.teacher import SoftLabels, predict_soft_labels, sharpen_probabilities
from ssdesk.methods.ant_rules.terms import TermOptions, Terms, add_contains_terms, build_terms
from ssdesk.methods.ant_rules.training_set import RowSample
from ssdesk.methods.expansion import FeatureExpansion, derive_flag, fit_expansion
from ssdesk.methods.predictor import Predictor


@dataclass(frozen=True, eq=False)
class SearchSpace:
    dataset: EncodedDataset  # All rows, not expanded.
    sample: RowSample
    terms: Terms
    expansion: FeatureExpansion | None = None
    soft_labels: SoftLabels | None = None

    @property
    def features(self) -> tuple[Feature, ...]:
        """The columns that `terms` read."""
        return self.dataset.features if self.expansion is None else self.expansion.features

    @cached_property
    def readability(self) -> ReadabilityCheck:
        return ReadabilityCheck(self.terms.conditions, self.features, self.dataset.classes)

    def balance_classes(self, max_rows: int) -> SearchSpace:
        sample, source_indices = self.sample.balance_classes(max_rows)
        terms = replace(self.terms, term_matrix=self.terms.term_matrix[:, source_indices])
        soft_labels = self.soft_labels and self.soft_labels._replace(
            probabilities=self.soft_labels.probabilities[source_indices]
        )
        return replace(self, sample=sample, terms=terms, soft_labels=soft_labels)

    def create_predictor(self, model: RuleList | RuleVoteModel) -> Predictor:
        expansion = self.expansion
        if expansion is not None:
            model, columns = model.without_unused_columns()
            expansion = FeatureExpansion(tuple(expansion.derived[column] for column in columns))
        return Predictor(self.dataset.features, self.dataset.classes, model, expansion)


def build_search_space(
    dataset: EncodedDataset,
    y: Ints,
    sample: RowSample,
    options: TermOptions,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> SearchSpace:
    """`sample` has its labels from `y`."""
    expansion = fit_expansion(
        replace(dataset, y=y), has_components=False, raw_dates=options.plan.columns.keys()
    )
    if expansion is None:
        return SearchSpace(dataset, sample, build_terms(dataset, sample, options, reporter))
    rows = replace(dataset.take_rows(sample.row_indices), y=sample.y)
    terms = build_terms(
        expansion.expand_dataset(rows),
        replace(sample, row_indices=np.arange(len(sample.row_indices))),
        replace(options, plan=_resolve_plan(options.plan, dataset, reporter.create_subrange(0, 0))),
        reporter.create_subrange(0, 0.1),
    )
    texts = get_text_rows(rows.features, rows.values)
    targets, soft_labels = np.eye(sample.class_count)[sample.labels], None
    if texts and len(sample.labels) < len(sample.row_indices):
        subrange = reporter.create_subrange(0.1, 0.5)
        soft_labels = predict_soft_labels(
            list(texts.values()), terms.term_matrix, sample, rng, subrange
        )
        pseudo_labels = sharpen_probabilities(soft_labels.probabilities[len(targets) :])
        targets = np.vstack([targets, pseudo_labels])
    derived, reporter = list(expansion.derived), reporter.create_subrange(0.5, 1)
    max_size = MAX_VALUE_COUNT if options.use_thresholds else 1
    for index, (column, text) in enumerate(texts.items()):
        subrange = reporter.create_equal_subrange(index, len(texts))
        keywords = find_keywords(text, targets, len(texts), subrange)
        keyword_sets = select_keyword_sets(keywords, targets, max_size, len(texts))
        flags = [
            np.where(keywords.is_missing, np.nan, keywords.matches[list(members)].any(axis=0))
            for members in keyword_sets
        ]
        terms = add_contains_terms(terms, dict(enumerate(flags, len(derived))), options)
        derived += [
            derive_flag(column, text.feature, [keywords.substrings[each] for each in members])
            for members in keyword_sets
        ]
    return SearchSpace(dataset, sample, terms, FeatureExpansion(tuple(derived)), soft_labels)


def _resolve_plan(
    plan: BinningPlan, dataset: EncodedDataset, reporter: ProgressReporter
) -> BinningPlan:
    """`plan` with the cut points that it gives on all rows, which a sample would not reproduce."""
    columns = {}
    for feature, values in zip(dataset.features, dataset.values.T, strict=True):
        if not feature.is_category and (binning := plan.get_binning(feature.name)):
            reporter.report_progress(0, "Making terms")
            cuts = tuple(find_cuts(values, dataset.y, binning).tolist())
            columns[feature.name] = Binning("manual", cuts=cuts)
    return BinningPlan(columns=columns)
