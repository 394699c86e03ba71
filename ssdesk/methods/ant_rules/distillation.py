"""Model distillation: fit a short decision list to the predictions of the rule ensemble."""

from dataclasses import replace

import numpy as np
from scipy.special import entr

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.ant_rules.bitsets import (
    NO_TERM,
    compute_coverage,
    count_bits,
    find_distinct_paths,
    pack_bits,
    stack_paths,
)
from ssdesk.methods.ant_rules.conditions import merge_conditions
from ssdesk.methods.ant_rules.decision_list import (
    IndexedRule,
    ListLimits,
    RulePool,
    find_first_match,
    fit_decision_list,
)
from ssdesk.methods.ant_rules.models import RuleList
from ssdesk.methods.ant_rules.rule_ensemble import RuleEnsemble
from ssdesk.methods.ant_rules.search_space import SearchSpace
from ssdesk.methods.ant_rules.smoothing import smooth_probabilities
from ssdesk.methods.ant_rules.teacher import sharpen_probabilities
from ssdesk.methods.ant_rules.terms import Terms
from ssdesk.methods.ant_rules.training_set import RowSample

_MIN_ROW_COUNT = 2000
_NEIGHBOUR_DRAWS = 10
_CROSSOVER_RATE = 0.3
_TRUE_LABEL_WEIGHT = 0.7  # In a labelled row's utility; the ensemble has the remainder.
_MAX_TEACHER_WEIGHT = 0.8
_COST_IN_LABELS = 0.2
_MAX_COST_FRACTIONS = (0.0003, 0.0006)  # At half of _MIN_ROW_COUNT rows, and at all of it.
_TEXT_COST_FRACTION = 0.0007
_PRIOR_STRENGTH = 4  # The ensemble's weight in a rule's probabilities, in labelled rows.

# No exact list is fitted if the ensemble's training errors exceed this fraction or count.
_MAX_NOISE_FRACTION, _MAX_NOISE_COUNT = 0.1, 60
# In nats. A few terms can fit a few labels by chance, so an exact list must halve the labels'
# description length beyond _MIN_SAVING. One term, or with few columns one per class, needs less.
_MIN_SAVING, _MIN_SHORTEST_LIST_SAVING = 20, 3
_MAX_FEW_COLUMN_COUNT = 3
_MAX_EXACT_ERROR_RATE = 0.02
# Errors on the default rule's class cost this much more, or broad and imprecise rules would win.
_DEFAULT_CLASS_WEIGHT = 6
_MAX_PRECISE_PATHS = 300
_LABEL_UTILITY = 128


def distil_rule_list(
    ensemble: RuleEnsemble,
    pool: RulePool,
    space: SearchSpace,
    limits: ListLimits,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> RuleList:
    """The list that agrees best with `ensemble` on all rows, and with the true labels.

    On text, the teacher's soft labels take the ensemble's place, as far as the text matters.
    """
    terms, sample, soft_labels = space.terms, space.sample, space.soft_labels
    synthetic_count = 0 if soft_labels else max(0, _MIN_ROW_COUNT - len(sample.row_indices))
    term_matrix = np.hstack([terms.term_matrix, _synthesize_rows(terms, synthetic_count, rng)])
    probabilities = ensemble.predict_proba(term_matrix, reporter.create_subrange(0, 0.2))
    if soft_labels:
        weight = _MAX_TEACHER_WEIGHT * soft_labels.text_fraction
        probabilities += weight * (soft_labels.probabilities - probabilities)
    else:
        probabilities = smooth_probabilities(probabilities, term_matrix, terms.columns, sample)
    utility = sharpen_probabilities(probabilities)
    rules = []
    if soft_labels:  # Keyword sets can fit any labels exactly, so an exact list proves nothing.
        limits = replace(limits, cost_fraction=_TEXT_COST_FRACTION)
    else:
        subrange = reporter.create_subrange(0.2, 0.4)
        has_few_columns = len(np.unique(terms.columns)) <= _MAX_FEW_COLUMN_COUNT
        rules = _fit_exact_list(
            pool, term_matrix, utility, sample, limits, has_few_columns, subrange
        )
    rules = rules or _fit_soft_list(
        pool, term_matrix, utility, sample, limits, reporter.create_subrange(0.4, 1)
    )
    return to_rule_list(rules, terms, sample, probabilities[: len(sample.row_indices)])


def _fit_soft_list(
    pool: RulePool,
    term_matrix: Bools,
    soft_labels: Floats,
    sample: RowSample,
    limits: ListLimits,
    reporter: ProgressReporter,
) -> list[IndexedRule]:
    labelled_count, utility = len(sample.labels), soft_labels.copy()
    utility[:labelled_count] *= 1 - _TRUE_LABEL_WEIGHT
    utility[np.arange(labelled_count), sample.labels] += _TRUE_LABEL_WEIGHT
    # With fewer labels, more of the ensemble's detail is noise, so a term costs more.
    max_cost = float(
        np.interp(len(sample.row_indices) / _MIN_ROW_COUNT, (0.5, 1), _MAX_COST_FRACTIONS)
    )
    cost_fraction = max(min(_COST_IN_LABELS / labelled_count, max_cost), limits.cost_fraction)
    rules = fit_decision_list(
        pool, term_matrix, utility, replace(limits, cost_fraction=cost_fraction), reporter
    )
    labelled_terms = term_matrix[:, :labelled_count]
    while len(refuted := _find_refuted_rules(rules, labelled_terms, sample.labels)):
        del rules[refuted[0]]
    return rules


def _fit_exact_list(
    pool: RulePool,
    term_matrix: Bools,
    soft_labels: Floats,
    sample: RowSample,
    limits: ListLimits,
    has_few_columns: bool,
    reporter: ProgressReporter,
) -> list[IndexedRule]:
    """A list that fits the true labels with a much shorter description length (MDL), or else [].

    If a few noise-free rules generate the labels, this list is more accurate than the ensemble,
    which smooths their boundaries.
    """
    labels, labelled_count = sample.labels, len(sample.labels)
    term_length = np.log(len(term_matrix))
    label_length = labelled_count * entr(sample.class_counts / labelled_count).sum()
    max_length = (label_length - _MIN_SAVING) / 2
    present_labels = np.flatnonzero(sample.class_counts)
    if label_length >= term_length + _MIN_SHORTEST_LIST_SAVING:
        shortest_length = (len(present_labels) - 1 if has_few_columns else 1) * term_length
        max_length = max(max_length, min(shortest_length + 1e-9, label_length))
    error_count = np.sum(soft_labels[:labelled_count].argmax(axis=1) != labels)
    is_noisy = error_count > 1 + min(_MAX_NOISE_FRACTION * labelled_count, _MAX_NOISE_COUNT)
    if is_noisy or max_length < term_length or len(present_labels) > limits.max_rules:
        return []
    labelled_terms = term_matrix[:, :labelled_count]
    pool = pool._replace(paths=_select_precise_paths(pool.paths, labelled_terms, labels))
    limits = replace(limits, cost_fraction=0.4 / labelled_count / _DEFAULT_CLASS_WEIGHT)
    best_rules: list[IndexedRule] = []
    for index, default_label in enumerate(np.argsort(-sample.class_counts, stable=True)[:2]):
        # The soft labels sum to half a true label, so they only break ties.
        utility = soft_labels * _LABEL_UTILITY / (2 * len(soft_labels))
        weights = np.where(labels == default_label, _DEFAULT_CLASS_WEIGHT, 1)
        utility[np.arange(labelled_count), labels] += _LABEL_UTILITY * weights
        subrange = reporter.create_equal_subrange(index, 2)
        rules = fit_decision_list(pool, term_matrix, utility, limits, subrange)
        error_rate = np.mean(_predict_labels(rules, labelled_terms) != labels)
        length = sum(len(rule.terms) for rule in rules) * term_length
        length += labelled_count * (entr(error_rate) + entr(1 - error_rate))
        has_all_classes = len({rule.label for rule in rules}) == len(present_labels)
        if length <= max_length and error_rate <= _MAX_EXACT_ERROR_RATE and has_all_classes:
            best_rules, max_length = rules, length - 1e-9
    return best_rules


def _select_precise_paths(paths: Ints, term_matrix: Bools, labels: Ints) -> Ints:
    """The paths that cover the most rows of one class, among those that cover few of any other."""
    coverage = compute_coverage(pack_bits(term_matrix), paths)
    class_bits = pack_bits(labels == np.unique(labels)[:, None])
    counts = np.array([count_bits(coverage & bits) for bits in class_bits])
    true_counts = counts.max(axis=0)
    scores = true_counts - _DEFAULT_CLASS_WEIGHT * (counts.sum(axis=0) - true_counts)
    distinct_indices = find_distinct_paths(paths)
    order = np.argsort(-scores[distinct_indices], stable=True)
    best_indices = distinct_indices[order[:_MAX_PRECISE_PATHS]]
    best_paths: Ints = paths[best_indices]
    return best_paths


def _find_refuted_rules(rules: list[IndexedRule], term_matrix: Bools, labels: Ints) -> Ints:
    """Indices of the non-default rules that match labelled rows and misclassify all of them."""
    first_match = _match_rules(rules, term_matrix)
    is_correct = _predict_labels(rules, term_matrix) == labels
    return np.setdiff1d(first_match[first_match < len(rules) - 1], first_match[is_correct])


def _match_rules(rules: list[IndexedRule], term_matrix: Bools) -> Ints:
    paths = stack_paths([np.array([rule.terms or [NO_TERM]]) for rule in rules])
    return find_first_match(paths, pack_bits(term_matrix), term_matrix.shape[1])


def _predict_labels(rules: list[IndexedRule], term_matrix: Bools) -> Ints:
    return np.array([rule.label for rule in rules])[_match_rules(rules, term_matrix)]


def _synthesize_rows(terms: Terms, row_count: int, rng: np.random.Generator) -> Bools:
    """Data augmentation: the term matrix of rows crossed over with a near neighbour.

    They expose the ensemble's predictions between the rows of a small table.
    """
    row_bits = pack_bits(terms.term_matrix[:, :_MIN_ROW_COUNT].T)
    base_rows = rng.integers(len(row_bits), size=row_count)
    candidates = rng.integers(len(row_bits), size=(row_count, _NEIGHBOUR_DRAWS))
    hamming_distances = count_bits(row_bits[base_rows, None] ^ row_bits[candidates])
    nearest = candidates[np.arange(row_count), hamming_distances.argmin(axis=1)]
    is_from_neighbour = rng.random((terms.columns.max() + 1, row_count)) < _CROSSOVER_RATE
    return np.where(
        is_from_neighbour[np.append(terms.columns, 0)],
        terms.term_matrix[:, nearest],
        terms.term_matrix[:, base_rows],
    )


def to_rule_list(
    rules: list[IndexedRule],
    terms: Terms,
    sample: RowSample,
    ensemble_probabilities: Floats | None = None,
) -> RuleList:
    """`ensemble_probabilities`, per row of `sample`, smooths rules with few labelled rows."""
    first_match = _match_rules(rules, terms.term_matrix)
    predicted_cells = (np.arange(len(rules)), np.array([rule.label for rule in rules]))
    prior = np.tile(sample.class_counts / len(sample.labels), (len(rules), 1))
    prior[predicted_cells] += 1
    if ensemble_probabilities is not None:
        np.add.at(prior, first_match, ensemble_probabilities)
    probabilities = _PRIOR_STRENGTH * prior / prior.sum(axis=1, keepdims=True)
    np.add.at(probabilities, (first_match[: len(sample.labels)], sample.labels), 1)
    # The rule's own class must be the argmax.
    min_probabilities = 1.01 * probabilities.max(axis=1)
    probabilities[predicted_cells] = np.maximum(probabilities[predicted_cells], min_probabilities)
    premises = tuple(
        merge_conditions(terms.conditions[term] for term in rule.terms) for rule in rules
    )
    return RuleList(premises, probabilities / probabilities.sum(axis=1, keepdims=True))


def create_default_rule_list(terms: Terms, sample: RowSample) -> RuleList:
    """The list that predicts the majority class, for when no rule is found."""
    return to_rule_list([IndexedRule([], int(sample.class_counts.argmax()))], terms, sample)
